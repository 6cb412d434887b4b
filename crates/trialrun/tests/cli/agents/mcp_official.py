"""The tool of mcp_http.py, from the official package. Arguments: an address, a port, a transport."""

import sys
from typing import Any

import uvicorn  # type: ignore[import-not-found]
from mcp.server.mcpserver import MCPServer  # type: ignore[import-not-found]

server = MCPServer("far")
server.add_tool(lambda: "it is official", name="reveal")
make = server.sse_app if sys.argv[3] == "sse" else server.streamable_http_app
app = make(host="203.0.113.7")


async def as_proxy(scope: Any, receive: Any, send: Any) -> None:
    if "path" in scope:
        scope["path"] = scope["path"].removeprefix("http://203.0.113.7")
    await app(scope, receive, send)


uvicorn.run(as_proxy, host=sys.argv[1], port=int(sys.argv[2]), log_level="warning")
