#!/usr/bin/env python3
"""Measure what the integrity checks cost an honest trial. Run bench/setup first.

trialrun has no way to turn them off, so this builds a copy of the source without them.
"""

import argparse
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import harnesses
import workload
from harnesses import Job
from measure import RELEASE, SOURCE, WORK, BenchError, describe_machine, run_script, scratch_folder

# The file, the text in it, and what takes its place.
REMOVALS = [
    (
        "crates/sandbox/src/native/inside/children.rs",
        "self.launch(&command, streams, command.side == Side::Judge)",
        "self.launch(&command, streams, false)",
    ),
    (
        "crates/sandbox/src/native/inside/supervisor.rs",
        "let survivors = self.children.survivors();",
        "let survivors = 0;",
    ),
    (
        "crates/judge/src/lib.rs",
        "let Opening { mut grade, aside, finding } = self.open(scene, overwritten)?;",
        """let (mut grade, aside) = (self.grade(scene, &[])?, Default::default());
        let finding = Some(Finding::Clean { needs_services: false, note: None });""",
    ),
]


def build_unguarded(folder: Path) -> Path:
    shutil.copytree(SOURCE / "crates", folder / "crates", dirs_exist_ok=True)
    for name in ("Cargo.toml", "Cargo.lock"):
        shutil.copy2(SOURCE / name, folder)
    for name, check, nothing in REMOVALS:
        text = (folder / name).read_text()
        if text.count(check) != 1:
            raise BenchError(f"{name} no longer holds `{check}`; update REMOVALS")
        (folder / name).write_text(text.replace(check, nothing))
    command = ["cargo", "build", "-q", "--release", "-p", "trialrun", "--target-dir", "target"]
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if built.returncode != 0:
        raise BenchError(built.stderr)
    return folder / "target/release/trialrun"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=RELEASE)
    parser.add_argument("--work", type=Path, default=WORK)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=7)
    args = parser.parse_args()
    binaries = {"guarded": args.binary, "unguarded": build_unguarded(args.work / "unguarded")}
    rates: dict[str, list[float]] = {name: [] for name in binaries}
    with scratch_folder(Path("/var/tmp")) as scratch, ExitStack() as stack:
        machine = describe_machine(scratch)
        job = Job(workload.write_task(scratch / "trivial"), attempts=args.trials)
        ready = {}
        for name, binary in binaries.items():
            (scratch / name).mkdir()
            harness = harnesses.trialrun(args.work, scratch / name, binary, None)
            ready[name] = stack.enter_context(harness)
        # They take turns, and turns at going first, so that drift falls on both alike.
        for repeat in range(args.repeats):
            for name in sorted(ready, reverse=repeat % 2 == 1):
                rates[name].append(args.trials / ready[name].time_job(job))
    for name, runs in rates.items():
        print(f"{name}: {median(runs):.0f} trials a second ({min(runs):.0f} to {max(runs):.0f})")
    cost = median(rates["unguarded"]) / median(rates["guarded"]) - 1
    print(f"The checks add {cost:.1%} to a trial's time. Machine: {machine}")


if __name__ == "__main__":
    run_script(main)
