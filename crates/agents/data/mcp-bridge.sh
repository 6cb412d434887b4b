# shellcheck shell=bash disable=SC2154
# Stands in for an MCP server over HTTP. The harness, at $bridge, speaks HTTP, but every connection
# to $server is made here, so that the sandbox's own names and network policy hold.

# Each is given the number of a connection that the harness waits for.
messages() {
    exec 4<>"$bridge" && echo "$1" >&4 || return
    cat <&4 &
    cat >&4
    printf '\nbye\n' >&4
}
wire() {
    exec 4<>"$bridge" || return
    if exec 5<>"$server"; then echo "$1" >&4; else echo "$1 failed" >&4 && return; fi
    cat <&4 >&5 &
    cat <&5 >&4
    kill $! 2>/dev/null
}

# Job control makes one process group of all this, to be ended as one.
set -m
{
    set +m
    # A service may still be starting.
    until (: <>"$server") 2>/dev/null || ((SECONDS >= 30)); do sleep 0.2; done
    exec 3<>"$bridge" && echo new >&3
    while read -r job number <&3; do
        case $job in
        messages) messages "$number" <&0 & ;;
        wire) wire "$number" >/dev/null & ;;
        esac
    done
    kill 0
} &
echo "-$!" >>"$pids"
wait 2>/dev/null
