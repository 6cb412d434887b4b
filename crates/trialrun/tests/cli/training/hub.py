"""Stands for Prime's platform: serves the samples in a file, and keeps the evaluation asked for."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

PAGE = 4


class Platform(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        if url.path == "/api/v1/environmentshub/me/trialrun-sums/@latest":
            self.answer({"data": {"id": "env-1"}})
        elif url.path == "/api/v1/evaluations/ev-1":
            self.answer({"evaluation_id": "ev-1", "status": "TIMEOUT"})
        elif url.path == "/api/v1/evaluations/ev-1/samples":
            samples = json.loads(Path(sys.argv[2]).read_text())
            start = (int(parse_qs(url.query)["page"][0]) - 1) * PAGE
            self.answer({"samples": samples[start : start + PAGE], "total": len(samples)})
        elif url.path == "/":
            self.answer({})
        else:
            self.send_error(404)

    def do_POST(self):
        Path("asked.json").write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
        self.answer({"evaluation_id": "ev-1"})

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


HTTPServer(("127.0.0.1", int(sys.argv[1])), Platform).serve_forever()
