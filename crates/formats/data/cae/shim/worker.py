"""Keeps a CAE adapter's client for a whole trial, and speaks the Agent Client Protocol for it."""

from __future__ import annotations

import importlib
import json
import os
import shlex
import sys
import traceback
from pathlib import Path
from typing import Any, BinaryIO

from cae.agent_client import (
    COMPLETION_INSTRUCTION,
    PHASE_COMPLETE_MARKER,
    REGISTERED,
    AgentClient,
    OneShotAgentClient,
    TurnResult,
)

# The workspace's own agent/ may also hold files of the task's.
ADAPTERS = Path("/agent/template/agent")
MAX_FAILURES = 3
KEEP_GOING = f"Go on without asking. When all is done, end with the line {PHASE_COMPLETE_MARKER}"
SESSION = "cae"


def make_client() -> AgentClient:
    for file in sorted(ADAPTERS.glob("[!_]*.py")):
        try:
            importlib.import_module(file.stem)
        except Exception:  # noqa: BLE001 - another file may hold the client
            traceback.print_exc()
    if len(REGISTERED) != 1:
        found = ", ".join(REGISTERED) or "none"
        sys.exit(f"agent/*.py must register exactly one client, and registered {found}")
    (factory,) = REGISTERED.values()
    client = factory(agent_cmd=shlex.split(os.environ.get("CAE_AGENT_CMD", "")) or None)
    hooks = [getattr(type(client), name, None) for name in ("build_cmd", "run_turn")]
    is_plain = hooks == [OneShotAgentClient.build_cmd, OneShotAgentClient.run_turn]
    if is_plain and not client.agent_cmd:
        sys.exit("this client needs a command: add CAE_AGENT_CMD=COMMAND to .cae-env")
    return client


class Worker:
    def __init__(self, out: BinaryIO) -> None:
        self.out = out
        self.workspace = Path.cwd()
        self.client = make_client()
        self.env = dict(os.environ)

    def send(self, **message: Any) -> None:
        line = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False)
        self.out.write(f"{line}\n".encode(errors="replace"))
        self.out.flush()

    def tell(self, kind: str, **update: Any) -> None:
        params = {"sessionId": SESSION, "update": {"sessionUpdate": kind, **update}}
        self.send(method="session/update", params=params)

    def turn(self, prompt: str) -> TurnResult:
        try:
            result = self.client.run_turn(
                prompt, self.env, self.workspace, system_prompt_append=COMPLETION_INSTRUCTION
            )
            return TurnResult(result.success, result.output or "", result.details)
        except Exception:  # noqa: BLE001 - whatever an adapter raises is a failed turn
            return TurnResult(False, details=traceback.format_exc())

    def attempt(self, prompt: str) -> bool:
        """Takes turns until the client says that it is done, or has failed too often in a row."""
        failures = 0
        while True:
            result = self.turn(prompt)
            before, _, last = result.output.rstrip().rpartition("\n")
            is_done = result.success and last.strip() == PHASE_COMPLETE_MARKER
            said = before if is_done else result.output
            self.tell("agent_message_chunk", content={"type": "text", "text": said})
            if is_done:
                return True
            failures = 0 if result.success else failures + 1
            if failures:
                print(f"turn failed ({failures}/{MAX_FAILURES}): {result.details}", file=sys.stderr)
            if failures == MAX_FAILURES:
                return False
            self.tell("tool_call", toolCallId="keep-going", title="asked to keep going")
            prompt = KEEP_GOING

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        if request["method"] == "initialize":
            return {"result": {"protocolVersion": 1, "agentCapabilities": {}}}
        if request["method"] == "session/new":
            if request["params"]["mcpServers"] and "TRIALRUN_GATEWAY" in self.env:
                return refusal("a CAE template cannot use the task's MCP servers")
            return {"result": {"sessionId": SESSION}}
        if self.attempt("".join(part["text"] for part in request["params"]["prompt"])):
            return {"result": {"stopReason": "end_turn"}}
        return refusal(f"{MAX_FAILURES} turns in a row failed")


def refusal(message: str) -> dict[str, Any]:
    return {"error": {"code": -32603, "message": message}}


def main() -> None:
    # They close only at exit, by when any error has been printed.
    given, taken = os.dup(0), os.dup(1)
    with open(given, "rb", closefd=False) as requests, open(taken, "wb", closefd=False) as replies:
        # Nothing that an adapter or its programs read or print may touch the protocol.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        worker = Worker(replies)
        for request in map(json.loads, requests):
            worker.send(id=request["id"], **worker.answer(request))


if __name__ == "__main__":
    main()
