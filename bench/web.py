#!/usr/bin/env python3
"""Time the workbench on 100,000 trials and trajectories of 100,000 steps.

Use a release build, on Linux. It needs Chromium and chromedriver.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from filling import fill, record, trialrun
from measure import RELEASE, BenchError, describe_machine, run_script, scratch_folder, stop

ANSWER_LIMIT_MS = 200
SCREEN_LIMIT_MS = 1000
HARBOR_JOB = Path(__file__).parent / "../crates/trialrun/tests/cli/harbor_jobs/sample/jobs/nightly"
CHROMIUM = (
    "--headless --disable-gpu --disable-quic --no-first-run --no-proxy-server --disable-sync "
    "--disable-background-networking --disable-component-update --window-size=1400,900"
)
# Whichever comes later: the first paint with content, or the end of loading.
FIRST_SCREEN = """const done = arguments[0];
new PerformanceObserver((list) => {
  const [paint] = list.getEntriesByName('first-contentful-paint');
  const [load] = performance.getEntriesByType('navigation');
  if (paint) done(Math.max(paint.startTime, load.loadEventEnd));
}).observe({ type: 'paint', buffered: true });"""
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def step(number: int) -> dict[str, Any]:
    call, command = f"call-{number}", f"grep -n pattern src/file_{number}.py"
    lines = "".join(f"{line}: a line of file {number} that matches\n" for line in range(4))
    return {
        "step_id": number,
        "source": "agent",
        "model_name": "scripted/model",
        "message": f"I will look at file {number} next.",
        "tool_calls": [
            {"tool_call_id": call, "function_name": "bash", "arguments": {"command": command}}
        ],
        "observation": {"results": [{"source_call_id": call, "content": lines}]},
        "metrics": {"prompt_tokens": 1000 + number, "completion_tokens": 40, "cost_usd": 0.002},
    }


def import_long_trial(binary: Path, folder: Path, steps: int) -> None:
    """As the run `long`, whose first trial has that many steps."""
    job = shutil.copytree(HARBOR_JOB, folder / "job")
    for file in job.glob("answer__*/agent/trajectory.json"):
        trajectory = json.loads(file.read_text())
        file.write_text(json.dumps(trajectory | {"steps": [step(it + 1) for it in range(steps)]}))
    trialrun(binary, folder, "import", str(job), "--name", "long")


@contextmanager
def serving(command: list[str], folder: Path, pattern: str) -> Iterator[tuple[str, int]]:
    """Gives what the pattern's group finds in the server's output, and its process."""
    process = subprocess.Popen(
        command,
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        lines = (re.search(pattern, line.decode()) for line in process.stdout or ())
        found = next(filter(None, lines), None)
        if not found:
            raise BenchError(f"{command[0]} did not start")
        yield found[1], process.pid
    finally:
        stop(process)


def send(url: str, body: dict[str, Any], method: str = "POST") -> Any:
    request = urllib.request.Request(url, json.dumps(body).encode(), method=method)
    with DIRECT.open(request) as answer:
        return json.load(answer)["value"]


@contextmanager
def browser(folder: Path) -> Iterator[str]:
    """The address of a WebDriver session."""
    flags = [*CHROMIUM.split(), f"--user-data-dir={folder / 'profile'}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    options = {"goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags}}
    with serving(["chromedriver", "--port=0"], folder, r"successfully on port (\d+)") as (port, _):
        sessions = f"http://127.0.0.1:{port}/session"
        session = send(sessions, {"capabilities": {"alwaysMatch": options}})["sessionId"]
        try:
            yield f"{sessions}/{session}"
        finally:
            send(f"{sessions}/{session}", {}, "DELETE")


def ledger_pages(last: str, trials: int) -> list[tuple[str, str]]:
    """Each with some text that it must show."""
    return [
        (f"/trials/{last}/{trials}?", f"Trial {trials}"),
        ("/runs?", last),
        (f"/runs/{last}?", "Latest trials"),
        (f"/runs/{last}/trials?", f"of {trials:,}"),
        (f"/runs/{last}/trials?order=slowest&offset={trials - 50}", f"to {trials:,}"),
        (f"/runs/{last}/trials?outcome=failed&q=task-9", "task-9"),
        (f"/runs/{last}/tasks?", "task-1<"),
        (f"/runs/{last}/traces?", "To have a model label"),
        (f"/runs/{last}/plan?", "Settings"),
        ("/leaderboard?", "could be"),
        ("/leaderboard/tasks?offset=100", "task-101"),
        (f"/compare?a=run-0&b={last}", "Tasks that changed"),
        (f"/compare/trials?a=run-0/1&b={last}/1", "task-0"),
        (f"/trials/{last}/1/files?", "Files"),
        *((f"/trials/{last}/1/{tab}?", "task-0") for tab in ("checks", "output", "task", "record")),
        ("/review?reviewer=bench", "routine"),
        (f"/review/case?reviewer=bench&trial={last}/1", "task-0"),
        ("/review/agreement?", "Agreement"),
        ("/launch?", "builtin:smoke"),
        ("/tasks?source=builtin:coding", "shared-fetches"),
        ("/templates?", "crest-curve-length"),
        ("/templates/crest-curve-length?", "Run its samples"),
        ("/agents?", "tool-loop"),
        ("/datasets?", "Datasets"),
    ]


def trajectory_pages(trial: str, steps: int) -> list[tuple[str, str]]:
    return [
        (f"/trials/{trial}?", f"{steps:,} steps"),
        (f"/trials/{trial}?from={steps - 10}", f"file_{steps}.py"),
        (f"/trials/{trial}?q=file_{steps}.py", "<mark>"),
        (f"/trials/{trial}?q=absent", "No step holds that"),
        (f"/trials/{trial}/steps/{steps}?", f"file_{steps}.py"),
        (f"/review/case?reviewer=bench&trial={trial}&blind=true", f"{steps:,} steps"),
    ]


def cpu_ms(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) * 1000 / os.sysconf("SC_CLK_TCK")


def await_reading(process: int) -> None:
    """Until a server that has just started has read ahead, and uses the processor no more."""
    before = -1.0
    while before != (before := cpu_ms(process)):
        time.sleep(0.3)


def fetch(url: str, expected: str) -> str:
    try:
        with DIRECT.open(url) as answer:
            page: str = answer.read().decode()
    except urllib.error.HTTPError as error:
        said = re.findall('"message">([^<]*)', error.read().decode())
        raise BenchError(f"{url} gave {error.code}: {' '.join(said)}") from error
    if expected not in page:
        raise BenchError(f"{url} does not show `{expected}`")
    return page


def answer_ms(url: str, expected: str) -> float:
    began = time.perf_counter()
    fetch(url, expected)
    return (time.perf_counter() - began) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=RELEASE)
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--tasks", type=int, default=5000, help="in each run")
    parser.add_argument("--attempts", type=int, default=10)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir()))
    args = parser.parse_args()
    if min(args.runs, args.attempts) < 2 or min(args.tasks, args.steps) < 200 or args.repeats < 1:
        parser.error("it takes two runs, two attempts, 200 tasks, 200 steps and one repeat")
    if not args.binary.is_file():
        parser.error(f"there is no {args.binary}; run `cargo build --release`")
    binary, trials = args.binary.resolve(), args.tasks * args.attempts

    with scratch_folder(args.scratch) as folder:
        print(describe_machine(folder))
        import_long_trial(binary, folder, args.steps)
        # Each call that the gateway records is two steps.
        record(binary, folder, str(args.steps // 2))
        fill(binary, folder, args.tasks, [args.attempts] * args.runs)
        os.sync()
        print(f"{args.runs} runs of {trials} trials, and two trajectories of {args.steps} steps")
        command = [str(binary), "web", "--store", "store"]
        wanted = ledger_pages(f"run-{args.runs - 1}", trials)
        wanted += trajectory_pages("long/1", args.steps)
        wanted.append(("/trials/recorded/1?", f"{args.steps:,} steps"))

        began = time.perf_counter()
        with serving(command, folder, "(http.*)") as (address, process):
            print(f"{(time.perf_counter() - began) * 1000:.0f} ms from the command to its address")
            at_once = answer_ms(address, "run-0")
            await_reading(process)
            print(f"{at_once:.0f} ms for the list of runs, asked for at that instant")
            print(f"{cpu_ms(process):.0f} ms of CPU to read ahead; the visits below come after it")
            answers, spent = [], []
            for path, text in wanted:
                url, before = address.replace("/?", f"{path}&"), cpu_ms(process)
                first = answer_ms(url, text)
                spent.append(cpu_ms(process) - before)
                answers.append([first, *(answer_ms(url, text) for _ in range(args.repeats))])
        # Another server, so that each visit is a first one here too.
        with browser(folder) as session, serving(command, folder, "(http.*)") as (address, process):
            await_reading(process)
            send(f"{session}/url", {"url": address.replace("/?", "/datasets?")})
            screens = []
            for path, _ in wanted:
                send(f"{session}/url", {"url": address.replace("/?", f"{path}&")})
                screens.append(
                    send(f"{session}/execute/async", {"script": FIRST_SCREEN, "args": []})
                )

    print("  first    CPU  later  screen  (ms)")
    for (path, _), (first, *later), cpu, screen in zip(
        wanted, answers, spent, screens, strict=True
    ):
        print(f"{first:7.0f}{cpu:7.0f}{median(later):7.0f}{screen:8.0f}  {path.rstrip('?')}")
    slowest = max(max(first, median(later)) for first, *later in answers)
    is_over = slowest >= ANSWER_LIMIT_MS or max(at_once, *screens) >= SCREEN_LIMIT_MS
    limits = f"{ANSWER_LIMIT_MS} ms for an answer and {SCREEN_LIMIT_MS} ms for a first screen"
    print(f"{'OVER' if is_over else 'under'} the limits of {limits}")
    sys.exit(int(is_over))


if __name__ == "__main__":
    run_script(main)
