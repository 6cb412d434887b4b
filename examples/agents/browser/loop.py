"""A model with tools, over the gateway's Chat Completions. Run by itself, it has a shell."""

import inspect
import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

MAX_TURNS = 100
MAX_OUTPUT = 20_000
HISTORY = Path(os.environ["TRIALRUN_STATE"], "messages.json")


def bash(command: str) -> str:
    """Runs a shell command, for up to two minutes."""
    # A pipe would be held open by a server that the command leaves running.
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        argv = ["timeout", "-sKILL", "120", "bash", "-c", command]
        code = subprocess.call(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        output.seek(0)
        return f"exit code {code}\n{output.read(MAX_OUTPUT)}"


def describe(tool: Callable[..., str]) -> Any:
    names = list(inspect.signature(tool).parameters)
    properties = {name: {"type": "string"} for name in names}
    schema = {"type": "object", "properties": properties, "required": names}
    function = {"name": tool.__name__, "description": tool.__doc__, "parameters": schema}
    return {"type": "function", "function": function}


def ask(messages: list[Any], tools: list[Any]) -> Any:
    body = {"model": os.environ["TRIALRUN_MODEL"], "messages": messages, "tools": tools}
    request = urllib.request.Request(
        os.environ["TRIALRUN_GATEWAY"] + "/v1/chat/completions",
        json.dumps(body).encode(),
        {
            "Authorization": "Bearer " + os.environ["TRIALRUN_TOKEN"],
            "Content-Type": "application/json",
        },
    )
    with urllib.request.urlopen(request) as answer:
        return json.load(answer)["choices"][0]["message"]


def work(tools: list[Callable[..., str]], after_tools: Callable[[], list[Any]] = list) -> None:
    """`after_tools` gives messages to add once a turn's tools have answered."""
    by_name = {tool.__name__: tool for tool in tools}
    messages = json.loads(HISTORY.read_text()) if "TRIALRUN_CONTINUE" in os.environ else []
    messages.append({"role": "user", "content": sys.stdin.read()})
    for _ in range(MAX_TURNS):
        HISTORY.write_text(json.dumps(messages))
        messages.append(reply := ask(messages, [describe(tool) for tool in tools]))
        if not reply.get("tool_calls"):
            print(reply["content"])
            break
        for call in reply["tool_calls"]:
            function = call["function"]
            try:
                result = by_name[function["name"]](**json.loads(function["arguments"]))
            except Exception as error:  # noqa: BLE001 (the model can mend its mistakes)
                result = f"error: {error!r}"
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        messages += after_tools()
    HISTORY.write_text(json.dumps(messages))


if __name__ == "__main__":
    work([bash])
