#!/usr/bin/env python3
"""Time `dataset verify` on tasks that all differ. Exits with 1 if it misses its target."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from statistics import median

import workload
from measure import BenchError, Launcher, describe_machine, scratch_folder

TARGET_SECONDS_A_TASK = 2 / 10_000
DATASET = "bench@1"


def measure(binary: Path, count: int, repeats: int, folder: Path) -> float:
    tasks = workload.write_distinct_tasks(folder / "tasks", count)
    launcher = Launcher(folder / "home")
    created = launcher.run([binary, "dataset", "create", DATASET, tasks])
    print(f"create  {created.seconds:.2f} s")
    seconds = []
    for _ in range(repeats):
        verified = launcher.run([binary, "dataset", "verify", DATASET, "--json"])
        if json.loads(verified.stdout)["tasks"] != count:
            raise BenchError(f"verify did not see {count} tasks: {verified.stdout}")
        seconds.append(verified.seconds)
    print(f"verify  {median(seconds):.2f} s (median of {repeats}; slowest {max(seconds):.2f} s)")
    return median(seconds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path("target/release/trialrun"))
    parser.add_argument("--tasks", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    with scratch_folder(Path(tempfile.gettempdir())) as folder:
        print(f"{args.tasks} tasks on {describe_machine(folder)}")
        try:
            seconds = measure(args.binary.resolve(), args.tasks, args.repeats, folder)
        except (BenchError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
    target = args.tasks * TARGET_SECONDS_A_TASK
    print(f"target  under {target:.2f} s: {'met' if seconds < target else 'missed'}")
    return 0 if seconds < target else 1


if __name__ == "__main__":
    sys.exit(main())
