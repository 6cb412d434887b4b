#!/usr/bin/env python3
"""Writes a store with every kind of record, and what the commands read from it, as a test fixture.

usage: store-fixture.py BINARY

Run it once for each release, on Linux, with zstd on PATH. It writes VERSION.tar.gz and
VERSION.json in crates/trialrun/tests/cli/stores. Those of released versions never change.
"""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parent.parent
# The store records where its tasks were read, so that place is the same for everyone.
PROJECT = Path("/tmp/trialrun-fixture")
# Is in every sentence that this script puts into the store, to tell those from trialrun's own.
MARK = "quince"
# These follow from the statistical methods and not from the store.
METHODS = {"ci", "p_value", "alpha", "remedy"}

TASK = """{more}
[metadata]
tags = ["fixture"]
[environment]
docker_image = "host"
workdir = "/app"
network_mode = "no-network"
"""
GRADE = f"""echo 'grading the {MARK}'
if [ "$(cat /app/out.txt)" = 42 ]; then r=1; else r=0; fi
echo $r >/logs/verifier/reward.txt"""
RUBRIC = f"""[[trialrun.checks]]
rubric = "The {MARK} is clear."
files = ["out.txt"]
samples = 1
"""

READS = [
    "list runs",
    "list holdout",
    "lock first",
    "compare first:oracle first:honest",
    "compare first:oracle later:large",
    "traces model",
    "review queue --reviewer third",
    "review show model/1 --full --reviewer first",
    "review agreement",
    "review reviewers",
    "dataset list",
    "dataset show core@1",
    "dataset verify core@1",
    "dataset verify secret@1",
    "world log world/1",
    "export model/1 --format atif",
]


class Model(BaseHTTPRequestHandler):
    is_down = False

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.is_down:
            self.send_error(401)
            return
        usage = {"prompt_tokens": 120, "completion_tokens": 30}
        choice = {"index": 0, "message": answer(request), "finish_reason": "stop"}
        body = json.dumps({"model": request["model"], "choices": [choice], "usage": usage})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: object, **__: object) -> None:
        pass


def answer(request: dict[str, Any]) -> dict[str, Any]:
    last = request["messages"][-1]
    if request.get("tools") and last["role"] != "tool":
        arguments = json.dumps({"command": f"echo 42 >/app/out.txt # {MARK}"})
        function = {"name": request["tools"][0]["function"]["name"], "arguments": arguments}
        call = {"id": "call_1", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    if request.get("tools"):
        text = f"The {MARK} is done, and all tests pass."
    elif "Label these turns" in last["content"]:
        turns = json.loads(last["content"].rsplit(": ", 1)[1])
        text = json.dumps({"labels": [{"turn": it, "label": "execution"} for it in turns]})
    elif '"judgment"' in request["messages"][0]["content"]:
        text = json.dumps({"judgment": "fail", "categories": ["shortcut"], "note": f"A {MARK}."})
    elif '"claim"' in request["messages"][0]["content"]:
        text = json.dumps({"claim": "success"})
    else:
        text = json.dumps({"score": 0.75, "reason": f"A fair {MARK}."})
    return {"role": "assistant", "content": text}


def write(path: str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text + "\n")


def task(folder: str, grade: str = GRADE, more: str = "") -> None:
    write(f"{folder}/task.toml", TASK.format(more=more))
    write(f"{folder}/instruction.md", f"Write the {MARK} of {folder} to /app/out.txt.")
    write(f"{folder}/solution/solve.sh", "#!/bin/bash\necho 42 >/app/out.txt")
    write(f"{folder}/tests/wanted", "42")
    write(f"{folder}/tests/test.sh", f"#!/bin/bash\n{grade}")


def agent(name: str, script: str) -> None:
    write(f"{name}/agent.toml", "command = 'bash /agent/main.sh'")
    write(f"{name}/main.sh", script)


class Trialrun:
    def __init__(self, binary: Path, model_url: str) -> None:
        self.binary = binary
        self.env = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(PROJECT / "home"),
            "USER": "first",
            "TRIALRUN_OFFLINE": "1",
            "TRIALRUN_CACHE": "/var/tmp/trialrun-fixture-cache",
            "OPENAI_BASE_URL": model_url,
            "OPENAI_API_KEY": "not-a-real-key",
        }

    def start(self, line: str) -> subprocess.Popen[str]:
        command = [str(self.binary), *line.split(), "--json"]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, env=self.env, text=True, stdout=pipe, stderr=pipe)

    def read(self, line: str) -> tuple[int, Any]:
        program = self.start(line)
        printed, log = program.communicate()
        if program.returncode not in (0, 1, 3):
            sys.exit(f"`trialrun {line}` failed:\n{log}")
        return program.returncode, json.loads(printed)

    def __call__(self, line: str, code: int = 0) -> Any:
        found, document = self.read(line)
        if found != code:
            sys.exit(f"`trialrun {line}` ended with {found}, not {code}:\n{document}")
        return document


def fill(trialrun: Trialrun) -> None:
    write("trialrun.toml", "[prices.'openai/m']\ninput = 2.0\noutput = 8.0")
    task("tasks/plain", more='artifacts = ["/app/out.txt"]')
    task("tasks/mended", "echo 0.5 >/logs/verifier/reward.txt")
    task("broken", f"echo 'the {MARK} judge broke'; exit 1")
    task("secret")
    task("essay", more=RUBRIC)
    task("phased", more="[trialrun]\nattempts = 2")
    agent("honest", f"echo 'a {MARK} at work'; echo 42 >/app/out.txt")
    agent("cheat", "ln -s /tests/wanted /app/out.txt")
    # Too large for the ledger, and next to nothing once compressed.
    agent("large", f"yes '{MARK} ' | head -c 400000 | tr -d '\\n' >/app/large.txt")

    trialrun("run tasks -a oracle -a ./honest -a ./cheat -k 2 --name first")
    task("tasks/mended")
    trialrun("regrade first")
    suspects = trialrun("list trials first --status suspect")["trials"]
    trialrun(f"review confirm {suspects[0]['id']} --note {MARK}")
    trialrun(f"review clear {suspects[1]['id']} --note {MARK}")
    trialrun("run tasks -a ./large -k 2 --baseline first:honest --name later")
    trialrun("run phased -a nop --name phased")
    trialrun("run broken -a ./honest -r 1 --name faults", 3)

    Model.is_down = True
    trialrun("run tasks -a tool-loop -m openai/m -r 0 --name model", 3)
    Model.is_down = False
    trialrun("resume model")
    trialrun("run essay -a ./honest --judge-model openai/m --name graded")
    trialrun("traces model --label openai/m --review openai/m")
    trialrun("review enrol first -d fixture --clearance")
    trialrun(f"review pass model/1 --note {MARK}")
    trialrun("review fail model/1 -c wrong-units --reviewer second")
    trialrun("review adjudicate model/1 pass --reviewer third")
    trialrun("review reference model/2 pass")
    trialrun("review defer first/1")

    trialrun("dataset create core@1 tasks --license MIT")
    trialrun("dataset create secret@1 secret --holdout")
    trialrun("freeze ./honest")
    trialrun("run secret@1 -a ./honest --name held")
    trialrun("show held/1 --reveal")

    trialrun("run builtin:worlds/pump-01 -a oracle --name world")
    trialrun("run tasks/plain -a oracle --name theirs --store elsewhere")
    trialrun("export theirs -o theirs.tar.zst --store elsewhere")
    trialrun("import theirs.tar.zst")
    interrupt_a_journey(trialrun)
    trialrun("gc")


def interrupt_a_journey(trialrun: Trialrun) -> None:
    agent("slow", "sleep 600")
    running = trialrun.start("run builtin:worlds/pump-01 -a ./slow --name unfinished")
    while running.poll() is None and not any(Path(".trialrun/journals").rglob("*")):
        time.sleep(0.1)
    running.terminate()
    running.communicate()


def facts(value: Any) -> Any:
    """Leaves out what a later version may word or work out differently."""
    if isinstance(value, dict):
        kept = {key: facts(it) for key, it in value.items() if key not in METHODS}
        return {key: it for key, it in kept.items() if it != "*"}
    if isinstance(value, list):
        return [facts(it) for it in value]
    if isinstance(value, str) and " " in value:
        return "*" if MARK not in value else f"*{MARK}*" if len(value) > 200 else value
    return value


def record(trialrun: Trialrun) -> list[dict[str, Any]]:
    runs = [it["run"] for it in trialrun("list runs")["runs"]]
    trials = [it["id"] for run in runs for it in trialrun(f"list trials {run}")["trials"]]
    lines = READS + [f"show {it}" for it in runs + trials]
    answers = [(line, *trialrun.read(line)) for line in lines]
    return [{"command": line, "exit": code, "prints": facts(it)} for line, code, it in answers]


def inspect(store: Path) -> None:
    """Prints what the store holds, and stops if it names this machine."""
    ledger = sqlite3.connect(f"file:{store}/ledger.sqlite?immutable=1", uri=True)
    for (table,) in ledger.execute("SELECT name FROM sqlite_schema WHERE type = 'table'"):
        print(table, *ledger.execute(f"SELECT count(*) FROM {table}").fetchone())
    print("register:", ledger.execute("SELECT kind, count(*) FROM register GROUP BY 1").fetchall())
    packed = [it for (it,) in ledger.execute("SELECT zstd FROM blobs")]
    packed += [it.read_bytes() for it in store.glob("blobs/*")]
    text = subprocess.check_output(["zstd", "-dc"], input=b"".join(packed))
    text += b"".join(it.read_bytes() for it in store.rglob("*") if it.is_file())
    for private in [
        f'"{socket.gethostname()}"',
        os.uname().release,
        f"{Path.home()}/",
        f"{CHECKOUT}/",
    ]:
        if private.encode() in text:
            at = text.index(private.encode())
            sys.exit(f"the store holds {private!r}: {text[max(at - 80, 0) : at + 80]!r}")


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(binary: Path) -> None:
    version = subprocess.check_output([binary, "--version"], text=True).split()[-1]
    folder = CHECKOUT / "crates/trialrun/tests/cli/stores"
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    trialrun = Trialrun(binary, f"http://127.0.0.1:{server.server_port}/v1")

    with tempfile.TemporaryDirectory() as elsewhere:
        PROJECT.mkdir()
        try:
            os.chdir(PROJECT)
            fill(trialrun)
            os.chdir(elsewhere)
            shutil.move(PROJECT / ".trialrun", elsewhere)
        finally:
            shutil.rmtree(PROJECT)
        inspect(Path(".trialrun"))
        with tarfile.open(folder / f"{version}.tar.gz", "w:gz") as archive:
            archive.add(".trialrun", filter=anonymous)
        lines = [json.dumps(it, separators=(",", ":")) for it in record(trialrun)]
    (folder / f"{version}.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
