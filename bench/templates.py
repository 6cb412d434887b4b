#!/usr/bin/env python3
"""Time `generate` on 1,000 and 10,000 instances. Exits with 1 if it misses its target."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from measure import RELEASE, BenchError, Launcher, describe_machine, run_script, scratch_folder

TARGET_SECONDS_AN_INSTANCE = 1 / 1000


def measure(launcher: Launcher, binary: Path, template: str, count: int) -> float:
    out = launcher.home / "tasks"
    ran = launcher.run([binary, "generate", template, f"--instances={count}", "-o", out])
    if len(list(out.glob("*/task.toml"))) != count:
        raise BenchError(f"generate did not write {count} tasks: {ran.stdout}")
    shutil.rmtree(out)
    return ran.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=RELEASE)
    parser.add_argument("--template", default="terzaghi-bearing-capacity")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    missed = False
    with scratch_folder(Path(tempfile.gettempdir())) as folder:
        print(f"{args.template} on {describe_machine(folder)}")
        launcher, binary = Launcher(folder / "home"), args.binary.resolve()
        for count in (1000, 10_000):
            times = [measure(launcher, binary, args.template, count) for _ in range(args.repeats)]
            target = count * TARGET_SECONDS_AN_INSTANCE
            missed |= median(times) >= target
            print(
                f"{count:6} instances  {median(times):.2f} s (median of {args.repeats}; "
                f"slowest {max(times):.2f} s; target under {target:.0f} s)"
            )
    sys.exit(missed)


if __name__ == "__main__":
    run_script(main)
