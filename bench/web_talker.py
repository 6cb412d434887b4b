"""An agent that makes as many model calls as its argument says.

With `tools` after that, it holds one growing conversation, and each tool gives about 2 KB.
"""

import json
import os
import random
import sys
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

# Without tools it then begins afresh, as an agent does whose context is full.
CONVERSATION_CALLS = 50


def output(number: int) -> str:
    """Most are short and a few are long. Some files are read again."""
    if random.random() < 0.1:
        return f"Exit code 1: sed: cannot read src/file_{number}.py: No such file or directory"
    file = random.Random(random.randrange(1000))
    lines = range(int(file.lognormvariate(3.3, 1)))
    return "".join(f'{it}: value_{file.getrandbits(32):x} = load("part", {it})\n' for it in lines)


url = urlsplit(os.environ["OPENAI_BASE_URL"])
connection = HTTPConnection(url.netloc)
headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
has_tools = sys.argv[2:] == ["tools"]
messages: list[dict[str, Any]] = [{"role": "user", "content": "Use your tools."}]
for number in range(int(sys.argv[1])):
    if not has_tools:
        if number % CONVERSATION_CALLS == 0:
            messages.clear()
        messages.append({"role": "user", "content": f"Line {number} of the file matches.\n" * 4})
    body = json.dumps({"model": "m", "messages": messages}).encode()
    connection.request("POST", f"{url.path}/chat/completions", body, headers)
    messages.append(json.load(connection.getresponse())["choices"][0]["message"])
    for call in messages[-1].get("tool_calls", []):
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output(number)})
