#!/usr/bin/env python3
"""Time one worker against four, and count what a trial costs on a cluster. Run it as root."""

import argparse
import json
import os
import resource
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import harnesses
import workload
from harnesses import Harness, Job, Trialrun
from measure import (
    CACHE,
    RELEASE,
    SOURCE,
    WORK,
    BenchError,
    Command,
    children_by_parent,
    describe_machine,
    run_script,
    scratch_folder,
)
from scale import task_like
from throughput import positive

SCRIPT = SOURCE / "scripts/cluster"
WORKERS = 4
TARGET = 3.6
HISTORY = {
    "History events": "historyLength",
    "History bytes": "historySizeBytes",
    "State transitions": "stateTransitionCount",
}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def cpu_ms(pid: int, children: dict[int, list[int]]) -> float:
    """Of a process and all that it has started, living or ended."""
    ticks = 0
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        ticks = sum(map(int, fields[11:15]))
    below = sum(cpu_ms(child, children) for child in children[pid])
    return 1000 * ticks / os.sysconf("SC_CLK_TCK") + below


def ended_children_ms() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (usage.ru_utime + usage.ru_stime)


class OneStore(Trialrun):
    """As a project has. It remembers which layers the bucket holds."""

    def arguments(self, job: Job, out: Path) -> Command:
        return super().arguments(job, self.launcher.home / "store")


@dataclass
class Cluster:
    """`facts` is what the script printed."""

    harness: Harness
    facts: dict[str, Any]

    def metric(self, server: str, name: str, label: str = "") -> float:
        """From the server's own counters, over every series that has this label."""
        url = f"http://127.0.0.1:{self.facts['ports'][f'{server}_metrics']}/metrics"
        lines = DIRECT.open(url).read().decode().splitlines()
        return sum(
            float(it.split()[-1]) for it in lines if it.startswith(name + "{") and label in it
        )

    def histories(self) -> dict[str, float]:
        """The list lags behind, and has a workflow's figures only once it is closed."""
        address = self.facts["env"]["TRIALRUN_CLUSTER"]
        command = [self.facts["temporal"], "workflow", "list", "-o", "json", "--address", address]
        for _ in range(20):
            time.sleep(1)
            workflows = json.loads(self.harness.launcher.run(command).stdout)
            if all("closeTime" in it for it in workflows):
                return {row: sum(int(it[key]) for it in workflows) for row, key in HISTORY.items()}
        raise BenchError("a workflow outlived its run")

    def cpu(self) -> dict[str, float]:
        children, folder = children_by_parent(), Path(self.facts["folder"])
        parts = {"Temporal's": "temporal", "The S3 server's": "s3", "The workers'": "worker-*"}
        return {
            f"{part} CPU (ms)": sum(
                cpu_ms(int(it.read_text()), children) for it in folder.glob(f"{name}.pid")
            )
            for part, name in parts.items()
        } | {"The submitter's CPU (ms)": ended_children_ms()}

    def counters(self) -> dict[str, float]:
        traffic = "SeaweedFS_s3_bucket_traffic_{}_bytes_total"
        return self.histories() | {
            "Temporal requests": self.metric("temporal", "service_requests", 'name="frontend"'),
            "S3 requests": self.metric("s3", "SeaweedFS_s3_request_total"),
            "Of which PUT": self.metric("s3", "SeaweedFS_s3_request_total", 'type="PUT"'),
            "S3 bytes written": self.metric("s3", traffic.format("received")),
            "S3 bytes read": self.metric("s3", traffic.format("sent")),
        }

    def cost(self, job: Job) -> tuple[float, dict[str, float]]:
        """The seconds that a job takes, and what it costs a trial."""
        before = self.counters() | self.cpu()
        seconds = self.harness.time_job(job)
        cpu = self.cpu()
        after = self.counters() | cpu
        return seconds, {row: (it - before[row]) / job.trials for row, it in after.items()}

    def warm(self, job: Job) -> None:
        """Until every worker has fetched the image."""
        logs = list(Path(self.facts["folder"]).glob("worker-*.log"))
        for _ in range(10):
            self.harness.time_job(job)
            if all(": scored" in log.read_text() for log in logs):
                return
        raise BenchError("a worker was given no trial")


@contextmanager
def cluster(harness: Harness, workers: int, slots: int) -> Iterator[Cluster]:
    """While it lasts, the harness's runs go to it."""
    launcher = harness.launcher
    command = [SCRIPT, "--json", "--workers", str(workers), "--binary", *harness.program]
    local, testbed = launcher.env, str(CACHE)
    with subprocess.Popen(
        [*command, "--", "-n", str(slots)],
        cwd=launcher.home,
        env=local | {"XDG_CACHE_HOME": testbed, "PATH": os.environ["PATH"]},
        stdout=subprocess.PIPE,
    ) as script:
        try:
            if not script.stdout or not (line := script.stdout.readline()):
                raise BenchError("the cluster did not start")
            facts = json.loads(line)
            launcher.env = local | facts["env"]
            yield Cluster(harness, facts)
        finally:
            launcher.env = local
            script.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--slots", type=positive, default=8, help="trials at once on each worker")
    add("--wait", type=positive, default=10, help="seconds that a waiting trial sleeps")
    add("--rounds", type=positive, default=3, help="waiting trials for each slot of four workers")
    add("--attempts", type=positive, default=10, help="at each of 100 trivial tasks")
    add("--repeats", type=positive, default=9, help="runs of one trial behind each median")
    add("--binary", type=Path, default=RELEASE, help="trialrun, with the feature `cluster`")
    add("--work", type=Path, default=WORK, help="bench/setup's folder")
    add("--scratch", type=Path, default="/var/tmp", help="where runs write")
    args = parser.parse_args()

    machine = describe_machine(args.scratch)
    with (
        scratch_folder(args.scratch) as scratch,
        harnesses.trialrun(args.work, scratch, args.binary, None) as installed,
    ):
        harness = OneStore(installed.launcher, installed.program)
        solution = workload.solution("hello")
        sleeper = task_like(scratch / "sleeper", solution, f"sleep {args.wait}; {solution}")
        waiting = Job(sleeper, attempts=WORKERS * args.slots * args.rounds)
        single = Job(workload.write_task(scratch / "single"))
        many = Job(workload.write_distinct_tasks(scratch / "many", 100), 100, args.attempts)

        def latency() -> float:
            return median(harness.time_job(single) for _ in range(args.repeats))

        seconds = {"One trivial trial, locally (median)": latency()}
        seconds[f"{many.trials:,} trivial trials, locally"] = harness.time_job(many)
        with cluster(harness, 1, args.slots):
            harness.time_job(single)  # A new S3 server holds writes back for some seconds.
            seconds["One trivial trial, 1 worker (median)"] = latency()
            seconds[f"{waiting.trials} waiting trials, 1 worker"] = one = harness.time_job(waiting)
        with cluster(harness, WORKERS, args.slots) as servers:
            servers.warm(Job(single.folder, attempts=WORKERS * args.slots))
            four, of_waiting = servers.cost(waiting)
            seconds[f"{waiting.trials} waiting trials, {WORKERS} workers"] = four
            taken, of_trivial = servers.cost(many)
            seconds[f"{many.trials:,} trivial trials, {WORKERS} workers"] = taken

    print("| Whole command | Seconds |\n| --- | --: |")
    for row, value in seconds.items():
        print(f"| {row} | {value:.3f} |")
    print(f"\n| For each trial | Trivial | Waiting {args.wait} s |\n| --- | --: | --: |")
    for row, value in of_trivial.items():
        print(f"| {row} | {value:,.1f} | {of_waiting[row]:,.1f} |")
    print(f"\n- {WORKERS} workers are {one / four:.2f} times as fast as 1; the target is {TARGET}.")
    print(f"- Each worker takes {args.slots} trials at once. Its CPU includes its sandboxes'.")
    print(f"- Machine: {machine}. The servers, the workers and the submitter share it.")


if __name__ == "__main__":
    run_script(main)
