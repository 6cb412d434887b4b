"""Serves one text adventure with the image's Jericho, and keeps its score where it is collected."""

import argparse
import importlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

RESULT = Path("/.a3s-game/result.json")
MAX_REQUEST_BYTES = 1 << 16


class Game:
    def __init__(self, rom: str) -> None:
        self.rom = rom
        self.jericho = importlib.import_module("jericho")
        self.machine: Any = None
        self.reset()

    def reset(self) -> None:
        self.state: Any = {"score": 0, "peak_score": 0, "max_score": 0, "moves": 0, "done": False}
        self.record()

    def record(self) -> None:
        draft = RESULT.with_suffix(".draft")
        draft.write_text(json.dumps({"score": self.state["peak_score"]}))
        draft.replace(RESULT)

    def status(self, observation: str = "") -> Any:
        return {"observation": observation, **self.state}

    def new(self) -> Any:
        self.close()
        self.reset()
        self.machine = self.jericho.FrotzEnv(self.rom)
        observation = self.machine.reset()[0]
        self.state["max_score"] = int(self.machine.get_max_score() or 0)
        return self.status(observation)

    def step(self, action: Any) -> Any:
        if not isinstance(action, str):
            raise TypeError("send an object whose action is a string")
        if self.machine is None or self.state["done"]:
            raise ValueError("no game is under way: POST /new")
        observation, _, done, _ = self.machine.step(action)
        score = int(self.machine.get_score() or 0)
        peak, moves = max(score, self.state["peak_score"]), self.state["moves"] + 1
        self.state.update(score=score, peak_score=peak, moves=moves, done=bool(done))
        self.record()
        return self.status(observation)

    def close(self) -> Any:
        if self.machine is not None:
            self.machine.close()
        self.machine, self.state["done"] = None, True
        return {"final_score": self.state["score"], **self.state}


def serve(game: Game, port: int) -> None:
    turn = threading.Lock()
    routes: Any = {
        "GET /health": lambda _: {"ok": True},
        "GET /status": lambda _: game.status(),
        "POST /new": lambda _: game.new(),
        "POST /step": lambda body: game.step(dict(json.loads(body)).get("action")),
        "POST /close": lambda _: game.close(),
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            route = routes.get(f"{self.command} {self.path}")
            status, answer = 404, {"detail": f"use one of {list(routes)}"}
            try:
                length = int(self.headers.get("Content-Length", 0))
                body = self.rfile.read(min(max(length, 0), MAX_REQUEST_BYTES))
                if route:
                    with turn:
                        status, answer = 200, route(body)
            except (TypeError, ValueError) as error:
                status, answer = 400, {"detail": str(error)}
            reply = json.dumps(answer).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def do_POST(self) -> None:
            self.do_GET()

    ThreadingHTTPServer(("", port), Handler).serve_forever()


parser = argparse.ArgumentParser()
parser.add_argument("--rom", required=True)
parser.add_argument("--port", type=int, default=8000)
arguments = parser.parse_args()
serve(Game(arguments.rom), arguments.port)
