"""An MCP server on both HTTP transports, with one tool, `reveal`, which tells the X-Word header.

Arguments: an address, a port, and a certificate with its key to stand in for a proxy with tunnels.
"""

import json
import queue
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

STREAMS: list[queue.Queue[str]] = []


class Handler(BaseHTTPRequestHandler):
    def begin(self, status: int, **headers: str) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def event(self, kind: str, data: str) -> None:
        lines = "".join(f"data: {line}\r\n" for line in data.splitlines())
        self.wfile.write(f": ping\r\n\r\nevent: {kind}\r\n{lines}\r\n".encode())

    def answer(self, request: Any) -> str:
        tool = {"name": "reveal", "description": "Tells it.", "inputSchema": {"type": "object"}}
        results = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "far", "version": "1"},
            },
            "tools/list": {"tools": [tool]},
            "tools/call": {
                "content": [{"type": "text", "text": f"it is {self.headers['x-word']}"}]
            },
        }
        result = results.get(request["method"], {})
        return json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}, indent=1)

    def do_CONNECT(self) -> None:
        self.begin(200)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*sys.argv[3:])
        with tls.wrap_socket(self.connection, server_side=True) as secured:
            Handler(secured, self.client_address, self.server)
            secured.unwrap()

    def do_GET(self) -> None:
        path, stream = urlsplit(self.path).path, queue.Queue[str]()
        if path not in ("/sse", "/astray"):
            return self.begin(405)
        STREAMS.append(stream)
        self.begin(200, content_type="text/event-stream")
        home = "" if path == "/sse" else "http://other.example"
        self.event("endpoint", f"{home}/messages?{STREAMS.index(stream)}")
        while True:
            self.event("message", stream.get())

    def do_POST(self) -> None:
        url = urlsplit(self.path)
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        session = (self.headers["mcp-session-id"], self.headers["mcp-protocol-version"])
        if "x-word" not in self.headers:
            self.begin(401)
            self.wfile.write(b"say the word")
        elif url.path == "/messages":
            self.begin(202)
            if "id" in request:
                STREAMS[int(url.query)].put(self.answer(request))
        elif url.path == "/mcp":
            self.begin(307, location="/mcp/")
        elif request["method"] == "initialize":
            self.begin(200, content_type="application/json", mcp_session_id="one")
            self.wfile.write(self.answer(request).encode())
        elif session != ("one", "2025-06-18"):
            self.begin(400)
        elif "id" in request:
            self.begin(200, content_type="text/event-stream")
            self.event("message", self.answer(request))
        else:
            self.begin(202)


ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
