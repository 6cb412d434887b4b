#!/usr/bin/env python3
"""Time `run` and `regrade` on CAD parts that all differ. Exits with 1 if either misses its target.

The agent only copies a file, so the time is the judge's, with the start of its kernels. The first
use builds the kernel's image, which is not timed.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from measure import (
    CACHE,
    RELEASE,
    BenchError,
    Launcher,
    describe_machine,
    run_script,
    scratch_folder,
)

TARGET_SECONDS_A_PART = 0.5
CASE = Path(__file__).parent.parent / "crates/trialrun/tests/cli/cad"
PASSED_ON = ("SSL_CERT_FILE", "http_proxy", "https_proxy", "no_proxy")

# Each lies another way, and in every other one a hole stops 0.1 mm short.
MODELLER = """
from build123d import export_step
variants = [part, build(bolt=39.9)]
for number in range({count}):
    variant = variants[number % 2]
    export_step(Pos(number, 0, 0) * Rot(7 * number, 13 * number, 0) * variant, f"/app/{{number}}")
"""


def write_task(task: Path, preamble: str = "") -> Path:
    """Gives its empty solution folder."""
    for folder in ("tests", "solution"):
        (task / folder).mkdir(parents=True)
    (task / "instruction.md").write_text("Export the block to /app/part.step.\n")
    (task / "task.toml").write_text(preamble + (CASE / "block.toml").read_text())
    shutil.copy(CASE / "block.py", task / "tests/reference.py")
    return task / "solution"


def write_tasks(launcher: Launcher, binary: Path, count: int) -> None:
    """A task for each part, which its solution copies into place."""
    maker = launcher.home / "maker"
    script = (CASE / "block.py").read_text() + MODELLER.format(count=count)
    (write_task(maker, 'artifacts = ["/app"]\n') / "solve.py").write_text(script)
    launcher.run([binary, "run", maker, "-a", "oracle", "--name", "maker"])
    launcher.run([binary, "show", "maker/1", "--artifacts", "parts"])
    for number in range(count):
        solution = write_task(launcher.home / "tasks" / f"part-{number}")
        shutil.copy(launcher.home / f"parts/main/app/{number}", solution / "part.step")
        (solution / "solve.sh").write_text("#!/bin/sh\ncp /solution/part.step /app\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=RELEASE)
    parser.add_argument("--parts", type=int, default=100)
    parser.add_argument("--cache", type=Path, default=CACHE / "trialrun")
    args = parser.parse_args()
    binary, count, slowest = args.binary.resolve(), args.parts, 0.0
    with scratch_folder(Path(tempfile.gettempdir())) as folder:
        print(f"{count} parts on {describe_machine(folder)}")
        launcher = Launcher(folder / "home")
        launcher.env |= {it: os.environ[it] for it in PASSED_ON if it in os.environ}
        launcher.env["TRIALRUN_CACHE"] = str(args.cache.resolve())
        write_tasks(launcher, binary, count)
        for command in (["run", "tasks", "-a", "oracle", "--name", "parts"], ["regrade", "parts"]):
            seconds = launcher.run([binary, *command]).seconds / count
            trials = json.loads(launcher.run([binary, "show", "parts", "--json"]).stdout)["trials"]
            failed = [[key for key, it in trial["metrics"].items() if it < 1] for trial in trials]
            expected = sorted(["bolt", "partial", "reward"] * (it % 2) for it in range(count))
            if sorted(failed) != expected:
                raise BenchError(f"{command[0]} graded the parts wrongly: {failed}")
            print(f"{command[0]:8}{seconds:.3f} s a part")
            slowest = max(slowest, seconds)
    is_met = slowest < TARGET_SECONDS_A_PART
    print(f"target  under {TARGET_SECONDS_A_PART} s a part: {'met' if is_met else 'missed'}")
    sys.exit(0 if is_met else 1)


if __name__ == "__main__":
    run_script(main)
