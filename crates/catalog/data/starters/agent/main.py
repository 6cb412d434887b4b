"""A model with a shell, over OpenAI Chat Completions. Run it with `-m PROVIDER/MODEL`."""

import json
import os
import subprocess
import sys
import urllib.request
from typing import Any

SHELL = {
    "name": "bash",
    "description": "Runs a shell command.",
    "parameters": {"type": "object", "properties": {"command": {"type": "string"}}},
}


def ask(messages: list[Any]) -> Any:
    tools = [{"type": "function", "function": SHELL}]
    body = {"model": os.environ["TRIALRUN_MODEL"], "messages": messages, "tools": tools}
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps(body).encode(),
        {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
    )
    with urllib.request.urlopen(request) as answer:
        return json.load(answer)["choices"][0]["message"]


def main() -> None:
    if "TRIALRUN_MODEL" not in os.environ:
        sys.exit("error: no model; give -m PROVIDER/MODEL")
    messages = [{"role": "user", "content": sys.stdin.read()}]
    while (reply := ask(messages)).get("tool_calls"):
        messages.append(reply)
        for call in reply["tool_calls"]:
            command = json.loads(call["function"]["arguments"])["command"]
            done = subprocess.run(["bash", "-c", command], capture_output=True, check=False)
            output = (done.stdout + done.stderr).decode(errors="replace")
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
    print(reply["content"])


if __name__ == "__main__":
    main()
