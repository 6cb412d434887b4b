#!/usr/bin/env python3
"""Time the rollouts of an exported environment under the real verifiers, with an instant model.

Needs `scripts/agent-peers verifiers`. Two evaluations of different sizes are timed, and their
difference is given, so that Python's start is left out. CPU time covers every process but the
model's server.
"""

import argparse
import json
import resource
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from measure import CACHE, BenchError, describe_machine, run_script, scratch_folder

FILES = {
    "instruction.md": "Write 42 to /app/out.txt.",
    "task.toml": """\
environment = { docker_image = "host", workdir = "/app", network_mode = "no-network" }
trialrun.reply_file = "/app/out.txt"
""",
    "tests/test.sh": "#!/bin/sh\ngrep -cx 42 /app/out.txt >/logs/verifier/reward.txt\n",
}
CALL = {"name": "bash", "arguments": json.dumps({"command": "echo 42 >/app/out.txt"})}


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message: dict[str, Any] = {"role": "assistant", "content": "42"}
        if request.get("tools") and request["messages"][-1]["role"] == "user":
            message["tool_calls"] = [{"id": "1", "type": "function", "function": CALL}]
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        answer = {"id": "1", "object": "chat.completion", "created": 0, "model": "m"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({**answer, "choices": [choice]}).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trialrun", type=Path)
    parser.add_argument("--rollouts", type=int, default=200)
    parser.add_argument("--concurrency", type=int, default=64)
    parser.add_argument("--scratch", type=Path, default=Path("/var/tmp"))
    args = parser.parse_args()
    server = Server(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with scratch_folder(args.scratch) as folder:
        print(describe_machine(folder))
        for name, text in FILES.items():
            (folder / "task" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "task" / name).write_text(text)
        path = f"{CACHE}/trialrun-testbed/verifiers/bin:/usr/bin:/bin"
        env = {"PATH": path, "HOME": str(folder / "home"), "OPENAI_API_KEY": "dummy"}

        def trialrun(line: str) -> Any:
            command = [args.trialrun.resolve(), *line.split(), "--json"]
            ran = subprocess.run(
                command, check=False, cwd=folder, env=env, capture_output=True, text=True
            )
            if ran.returncode:
                raise BenchError(f"`{line}` failed: {ran.stderr[-2000:]}{ran.stdout[:2000]}")
            return json.loads(ran.stdout)

        def seconds(kind: str, rollouts: int) -> tuple[float, float]:
            began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
            url = f"http://127.0.0.1:{server.server_port}/v1"
            size = f"-k {rollouts} -n {args.concurrency}"
            (summary,) = trialrun(f"prime eval {kind} -m m --base-url {url} {size}")["summary"]
            if (summary["scored"], summary["mean"]) != (rollouts, 1):
                raise BenchError(f"not every rollout got the reward 1: {summary}")
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            return time.monotonic() - began, sum(after[:2]) - sum(before[:2])

        for kind, flag in [("single-turn", "--single-turn"), ("stateful", "")]:
            trialrun(f"export task -f verifiers -o {kind} --eval-share 1 {flag}")
            seconds(kind, 1)
            one, many = seconds(kind, 1), seconds(kind, 1 + args.rollouts)
            wall, cpu = ((b - a) * 1000 / args.rollouts for a, b in zip(one, many, strict=True))
            print(
                f"{kind}: {wall:.0f} ms and {cpu:.0f} ms of CPU for each rollout, "
                f"{args.concurrency} at once; {one[1]:.1f} s of CPU to start"
            )


if __name__ == "__main__":
    run_script(main)
