#!/usr/bin/env python3
"""Time the pages of `trialrun tui` in tmux, on 100,000 trials and a trajectory of 100,000 steps.

Use a release build. It needs tmux and zstd.
"""

import json
import os
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from filling import conclude, fill, sizes
from measure import BenchError, describe_machine, run_script, scratch_folder

LIMIT_MS = 1000
STEPS = 100_000
# What is done, by which keys, and the text that shows it to be done.
Tour = list[tuple[str, str, str]]


def ledger_tour(size: int) -> Tour:
    return [
        ("dashboard", "", "To review"),
        ("a run", "Enter", "outcome  task"),
        ("its last trial", "End", f"> {size}"),
        ("a filter", "o", "trials, passed"),
        ("the queue", "r", "are listed"),
        ("the leaderboard", "a", "95% interval"),
    ]


def trajectory_tour(trial: str, shows: str, steps: int) -> Tour:
    return [
        ("a long trial", f"C-p {trial} Enter", shows),
        ("its trajectory", "2", f"1/{steps}"),
        ("its last step", "End", f"{steps}/{steps}"),
        ("a search", f"/ Step Space {steps - 10}: Enter", f"{steps - 10}/{steps}"),
    ]


def add_trajectory(ledger: sqlite3.Connection, store: Path) -> None:
    """Gives trial real/1 a long one, as if another harness had reported it."""
    steps = [
        {
            "source": "agent",
            "model_name": "openai/m",
            "message": f"Step {number}: checking a member against its limit state.",
            "tool_calls": [
                {"tool_call_id": "c", "function_name": "bash", "arguments": {"command": "./check"}}
            ],
            "observation": {"results": [{"source_call_id": "c", "content": "0.87\nok"}]},
        }
        for number in range(1, STEPS + 1)
    ]
    name = "ab" * 32
    text = json.dumps({"steps": steps}).encode()
    subprocess.run(["zstd", "-qo", str(store / "blobs" / name)], input=text, check=True)
    ledger.execute(
        "UPDATE tries SET record = json_set(record, '$.reported', json(?))"
        " WHERE run = (SELECT id FROM runs WHERE name = 'real') AND number = 1",
        [json.dumps({"exceptions": [], "trajectory": name})],
    )
    ledger.commit()


def tmux(folder: Path, *arguments: str) -> str:
    command = ["tmux", "-u", "-f", os.devnull, "-S", str(folder / "tmux"), *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def cpu_ms(process: int) -> float:
    """Of the thread that draws. Another reads ahead."""
    return int(Path(f"/proc/{process}/schedstat").read_text().split()[0]) / 1e6


def tour(binary: Path, folder: Path, steps: Tour) -> Iterator[tuple[str, float, int]]:
    """Gives each step's name and seconds, and the process."""
    window = ("new-session", "-d", "-P", "-F", "#{pane_pid}", "-x", "120", "-y", "40")
    process = int(tmux(folder, *window, str(binary), "tui", "--store", "store"))
    try:
        for name, keys, text in steps:
            began = time.perf_counter()
            tmux(folder, "send-keys", *keys.split(" "))
            while text not in (screen := tmux(folder, "capture-pane", "-p")):
                if time.perf_counter() - began > 120:
                    raise BenchError(f"{name} did not appear:\n{screen}")
                time.sleep(0.01)
            yield name, time.perf_counter() - began, process
    finally:
        tmux(folder, "kill-server")


def main() -> None:
    args = sizes(__doc__)
    binary = args.binary.resolve()
    with scratch_folder(args.scratch) as folder:
        print(describe_machine(folder))
        file = fill(binary, folder, args.tasks, [args.attempts] * args.runs)
        with closing(sqlite3.connect(file)) as ledger:
            add_trajectory(ledger, folder / "store")
        steps = ledger_tour(args.tasks * args.attempts)
        steps += trajectory_tour("real/1", "It passed", STEPS)
        slowest = spent = 0.0
        for name, seconds, process in tour(binary, folder, steps):
            slowest, before, spent = max(slowest, seconds * 1000), spent, cpu_ms(process)
            print(f"{seconds * 1000:7.0f} ms  {spent - before:7.0f} ms of CPU  {name}")
    conclude(slowest, LIMIT_MS)


if __name__ == "__main__":
    run_script(main)
