"""Large stores, for the scripts that time reading them."""

import argparse
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from measure import RELEASE, BenchError

SMOKE_TASKS = 6


def trialrun(binary: Path, folder: Path, *arguments: str) -> tuple[float, bytes]:
    """The milliseconds that a command takes, and what it prints."""
    command = [str(binary), *arguments, "--store", str(folder / "store")]
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    elapsed = (time.perf_counter() - began) * 1000
    if done.returncode != 0:
        raise BenchError(f"`{' '.join(arguments)}` failed:\n{done.stderr.decode()}")
    return elapsed, done.stdout


def lock_tasks(binary: Path, folder: Path, count: int) -> list[dict[str, Any]]:
    """Stores that many different tasks, each made from a smoke task, in turn."""
    trialrun(binary, folder, "convert", "builtin:smoke", "-o", "smoke")
    originals = sorted((folder / "smoke").iterdir())
    for number in range(count):
        original, task = originals[number % SMOKE_TASKS], folder / f"tasks/task-{number}"
        own = shutil.ignore_patterns("instruction.md")
        shutil.copytree(original, task, ignore=own, copy_function=os.link)
        text = (original / "instruction.md").read_text()
        (task / "instruction.md").write_text(f"{text}\nThis is task {number}.\n")
    locked = json.loads(trialrun(binary, folder, "lock", "tasks", "-a", "oracle", "--json")[1])
    for made in ("smoke", "tasks"):
        shutil.rmtree(folder / made)
    return sorted(locked["tasks"], key=lambda it: int(it["name"].removeprefix("task-")))


def clone(
    ledger: sqlite3.Connection, locked: list[dict[str, Any]], attempts_of_runs: list[int]
) -> None:
    """Adds runs of one agent, whose trials are copies of the real run's passes and failures."""
    real, text = ledger.execute("SELECT id, plan FROM runs WHERE name = 'real'").fetchone()
    plan = json.loads(text)
    plan["tasks"] = [{key: it[key] for key in plan["tasks"][0]} for it in locked]
    tasks = len(locked)
    plan["agents"] = plan["agents"][:1]
    for run, attempts in enumerate(attempts_of_runs):
        plan["waves"] = [{"tasks": tasks, "attempts": attempts}]
        plan["id"] = f"run-{run}"
        added = ledger.execute(
            "INSERT INTO runs (name, plan) VALUES (?, ?)",
            (plan["id"], json.dumps(plan, separators=(",", ":"))),
        )
        for table in ("tries", "verdicts"):
            columns = [row[1] for row in ledger.execute(f"PRAGMA table_info({table})")]
            copied = ", ".join(name for name in columns if name not in ("run", "number"))
            # In the real run, each task has the oracle's trial and then nop's.
            ledger.execute(
                f"""WITH RECURSIVE slots (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM slots LIMIT :size)
                INSERT INTO {table} (run, number, {copied})
                SELECT :new, n + 1, {copied} FROM slots CROSS JOIN {table}
                WHERE run = :real AND number = 1 + 2 * (n / :attempts % {SMOKE_TASKS})
                    + (n * (2 * :run + 7) % 101 >= 50 + :run % 2)""",
                {
                    "size": tasks * attempts,
                    "new": added.lastrowid,
                    "real": real,
                    "attempts": attempts,
                    "run": run,
                },
            )
    ledger.commit()


def fill(binary: Path, folder: Path, tasks: int, attempts_of_runs: list[int]) -> Path:
    """Makes the real run and its clones, and gives the ledger's file."""
    trialrun(binary, folder, "run", "builtin:smoke", "-a", "oracle", "-a", "nop", "--name", "real")
    file = folder / "store" / "ledger.sqlite"
    locked = lock_tasks(binary, folder, tasks)
    with closing(sqlite3.connect(file)) as ledger:
        clone(ledger, locked, attempts_of_runs)
    return file


class Model(BaseHTTPRequestHandler):
    """Calls a tool at each turn if it is told to, and otherwise only speaks."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        message: dict[str, Any] = {"role": "assistant", "content": "Done."}
        if messages[0]["content"] == "Use your tools.":
            step = len(messages) // 2 + 2
            command = json.dumps({"command": f"sed -n 1,80p src/file_{step}.py"})
            call = {"name": "bash", "arguments": command}
            message["content"] = f"Step {step}: " + "I will read the next file closely. " * 6
            message["tool_calls"] = [{"id": f"call-{step}", "type": "function", "function": call}]
        usage = {"prompt_tokens": 600 * len(messages), "completion_tokens": 60}
        body = json.dumps({"choices": [{"index": 0, "message": message}], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def record(binary: Path, folder: Path, talk: str, attempts: int = 1) -> None:
    """As the run `recorded`, whose agent is web_talker.py with those arguments."""
    agent = folder / "talker"
    agent.mkdir()
    shutil.copy(Path(__file__).with_name("web_talker.py"), agent)
    command = f"python3 /agent/web_talker.py {talk}"
    (agent / "agent.toml").write_text(f'name = "talker"\ncommand = "{command}"\n')
    os.environ["OPENAI_API_KEY"] = "for-the-scripted-server"
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        task = ("builtin:smoke/count-errors", "--max-time", "900", "--name", "recorded")
        address = f"http://127.0.0.1:{server.server_port}/v1"
        who = ("-a", str(agent), "-m", "openai/m", "--base-url", address)
        trialrun(binary, folder, "run", *task, *who, "-k", str(attempts))
        server.shutdown()


def sizes(description: str | None) -> argparse.Namespace:
    """The arguments of a script that works on 100,000 trials."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--binary", type=Path, default=RELEASE)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--tasks", type=int, default=2000, help="in each run")
    parser.add_argument("--attempts", type=int, default=5)
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir()))
    args = parser.parse_args()
    if not args.binary.is_file():
        parser.error(f"there is no {args.binary}; run `cargo build --release`")
    return args


def conclude(slowest_ms: float, limit_ms: int) -> None:
    print(f"{'under' if slowest_ms < limit_ms else 'OVER'} the limit of {limit_ms} ms")
    sys.exit(int(slowest_ms >= limit_ms))
