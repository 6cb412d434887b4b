#!/bin/bash
# An MCP server with one tool, `reveal`, which tells the value of $WORD.
set -eu
while read -r line; do
    [[ $line =~ \"id\":\ ?([0-9]+|\"[^\"]*\") ]] || continue
    id=${BASH_REMATCH[1]}
    case $line in
    *'"initialize"'*)
        answer='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"probe","version":"1"}}' ;;
    *'"tools/list"'*)
        answer='"result":{"tools":[{"name":"reveal","description":"Tells the word.","inputSchema":{"type":"object","properties":{}}}]}' ;;
    *'"tools/call"'*)
        answer='"result":{"content":[{"type":"text","text":"the word is '$WORD'"}]}' ;;
    *)
        answer='"error":{"code":-32601,"message":"Method not found"}' ;;
    esac
    echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$answer}"
done
