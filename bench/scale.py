#!/usr/bin/env python3
"""Run many sleeping trials at once, and compare start times on a large and a small image."""

import argparse
import json
import os
import random
import shutil
import tarfile
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from statistics import median
from typing import Any

import harnesses
import workload
from harnesses import Harness, Job
from measure import RELEASE, WORK, BenchError, describe_machine, run_script, scratch_folder
from throughput import account, positive

LARGE_IMAGE = "trialrun-bench:large"
FILE_BYTES = 100_000


def task_like(folder: Path, old: str, new: str) -> Path:
    """The trivial task, with some of its text replaced."""
    for path in filter(Path.is_file, workload.write_task(folder).rglob("*")):
        path.write_text(path.read_text().replace(old, new))
    return folder


def available_mb() -> float:
    rows = (line.split() for line in Path("/proc/meminfo").read_text().splitlines())
    return next(int(row[1]) for row in rows if row[0] == "MemAvailable:") * 1024 / 1e6


def count_running(command: list[str]) -> int:
    count, wanted = 0, "".join(f"{word}\0" for word in command).encode()
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            count += path.read_bytes() == wanted
    return count


@contextmanager
def watching(command: list[str]) -> Iterator[list[tuple[int, float]]]:
    """Each second: how many processes run the command, and the machine's available memory."""
    samples, done = [(0, available_mb())], threading.Event()

    def watch() -> None:
        while not done.wait(1):
            samples.append((count_running(command), available_mb()))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def run(harness: Harness, job: Job, store: Path) -> tuple[float, list[dict[str, Any]]]:
    """With no retries, so that no fault is hidden."""
    finished = harness.launcher.run([*harness.program, *harness.arguments(job, store), "-r", "0"])
    return finished.seconds, json.loads(finished.stdout)["trials"]


def sleepers(harness: Harness, scratch: Path, count: int, seconds: int) -> dict[str, float]:
    sleep, solution = ["sleep", f"{seconds}.000{os.getpid()}"], workload.solution("hello")
    task = task_like(scratch / "sleeper", solution, f"{' '.join(sleep)}; {solution}")
    job = Job(task, attempts=count, concurrency=count)
    with watching(sleep) as samples:
        taken, trials = run(harness, job, harness.launcher.home / "sleepers")
    return {
        "Sleeping trials": count,
        "Seconds that each sleeps": seconds,
        "Most asleep at once": max(asleep for asleep, _ in samples),
        "Seconds for the run": taken,
        "Trials that did not score 1": count - Counter(it["score"] for it in trials)[1],
        "Fall in the machine's available memory (MB)": samples[0][1] - min(it[1] for it in samples),
    }


@contextmanager
def large_image(harness: Harness, rootfs: Path, megabytes: int) -> Iterator[None]:
    """The small image, filled up with files of random bytes."""
    archive = harness.launcher.home / "large.tar"
    shutil.copyfile(rootfs, archive)
    with tarfile.open(archive, "a") as tar:
        for number in range((megabytes * 10**6 - rootfs.stat().st_size) // FILE_BYTES + 1):
            entry = tarfile.TarInfo(f"opt/filling/{number // 100}/{number}")
            entry.size = FILE_BYTES
            tar.addfile(entry, BytesIO(random.randbytes(FILE_BYTES)))
    try:
        harness.launcher.run([*harness.program, "image", "import", archive, LARGE_IMAGE])
        archive.unlink()
        os.sync()
        yield
    finally:
        with suppress(BenchError):
            harness.launcher.run([*harness.program, "image", "remove", LARGE_IMAGE])


def starts(harness: Harness, scratch: Path, repeats: int) -> dict[str, float]:
    """One trial to a run, the two images in turn, so that both meet the same noise."""
    images = {"small": workload.IMAGE, "large": LARGE_IMAGE}
    tasks = {size: task_like(scratch / size, workload.IMAGE, it) for size, it in images.items()}
    store = harness.launcher.home / "starts"
    times: dict[str, list[float]] = {}
    for _ in range(repeats):
        for size, task in tasks.items():
            taken, [trial] = run(harness, Job(task), store)
            if trial["score"] != 1:
                raise BenchError(f"a trial on the {size} image scored {trial['score']}")
            show = [*harness.program, "show", trial["id"], "--json", "--store", store]
            [record] = json.loads(harness.launcher.run(show).stdout)["history"]
            for name, value in (("Start", record["timing"]["start_ms"]), ("Run", taken * 1000)):
                times.setdefault(f"{name} on the {size} image (median, ms)", []).append(value)
    return {name: median(values) for name, values in sorted(times.items())}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--trials", type=positive, default=500, help="how many sleep at once")
    add("--sleep", type=positive, default=30, help="for how many seconds")
    add("--image-mb", type=positive, default=2000, help="the size of the large image")
    add("--repeats", type=positive, default=51, help="runs behind each median")
    add("--binary", type=Path, default=RELEASE, help="trialrun")
    add("--user", type=account, help="run trialrun as this user; needs root")
    add("--work", type=Path, default=WORK, help="bench/setup's folder")
    add("--scratch", type=Path, default="/var/tmp", help="where runs write")
    args = parser.parse_args()

    machine, rootfs = describe_machine(args.scratch), args.work / "rootfs.tar"
    with (
        scratch_folder(args.scratch) as scratch,
        harnesses.trialrun(args.work, scratch, args.binary, args.user) as harness,
    ):
        figures = sleepers(harness, scratch, args.trials, args.sleep)
        figures["Small image (MB)"] = rootfs.stat().st_size / 1e6
        figures["Large image (MB)"] = args.image_mb
        with large_image(harness, rootfs, args.image_mb):
            figures |= starts(harness, scratch, args.repeats)
    print("| | |\n| --- | --: |")
    for name, value in figures.items():
        print(f"| {name} | {round(value, 1):,} |")
    print(f"\n- Machine: {machine}.")


if __name__ == "__main__":
    run_script(main)
