#!/usr/bin/env python3
"""Time commands and pages on many files, large diffs and many tasks, and on a tenth of each.

It needs bench/setup's root filesystem, GNU time, zstd and 5 GB of disk.
"""

import argparse
import json
import os
import random
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlencode

import harnesses
import workload
from harnesses import Harness, Job
from measure import (
    RELEASE,
    WORK,
    BenchError,
    Command,
    PeakMemory,
    describe_machine,
    run_script,
    scratch_folder,
)
from web import answer_ms, cpu_ms, serving

DATASET = "bench@1"

# What the solution runs in each case. The text is Debian's licences and Perl, over and over.
MANY_FILES = (
    "for i in $(seq $((SIZE / 100))); do "
    "mkdir $i; seq $i 99999 | head -c 100000 | split -b 1000 - $i/; done"
)
TEXT_FILES = (
    "cat /usr/share/common-licenses/* $(find /usr/lib/*/perl-base -name '*.p[lm]') > ../text; "
    "yes ../text | xargs cat 2> /dev/null | head -c SIZE | split -b 100000"
)


@dataclass(frozen=True)
class Cost:
    seconds: float
    # Of the command and the children that it waits for, which the sandboxes are not.
    processor_seconds: float
    peak_mb: float


@dataclass
class Bench:
    """One case at one size, in a folder and a store of its own."""

    harness: Harness
    folder: Path
    is_thorough: bool
    harbor: Harness | None
    costs: dict[str, Cost] = field(default_factory=dict)

    def time(self, title: str, command: Command, *, watch: bool = False) -> str:
        """GNU time misses the sandboxes' own processes, so `watch` samples the whole tree too."""
        usage, tree = self.folder / "usage", PeakMemory(interval=0.25)
        timed = ["time", "-f", "%M %U %S", "-o", usage, "env", "-C", self.folder, *command]
        finished = self.harness.launcher.run(timed, tree if watch else None)
        kibibytes, user, system = map(float, usage.read_text().split())
        cost = Cost(finished.seconds, user + system, max(kibibytes * 1024, tree.tree) / 1e6)
        self.note(title, cost)
        return finished.stdout

    def note(self, title: str, cost: Cost) -> None:
        self.costs[title] = cost
        figures = f"{cost.seconds:.3f} s, {cost.processor_seconds:.2f} s CPU, {cost.peak_mb:.0f} MB"
        print(f"  {title}: {figures}", file=sys.stderr)

    def command(self, arguments: str, *, watch: bool = False) -> str:
        return self.time(f"`{arguments}`", [*self.harness.program, *arguments.split()], watch=watch)

    def floor(self, title: str, script: str) -> None:
        self.time(f"Floor: {title}", ["bash", "-c", script])

    def trials(self, arguments: str, count: int = 1) -> None:
        command = [*self.harness.program, *arguments.split(), "--json"]
        trials = json.loads(self.time(f"`{arguments}`", command, watch=True))["trials"]
        if [it["score"] for it in trials] != [1] * count:
            raise BenchError(f"`{arguments}` should score 1 in {count} trials: {trials[:1]}")

    def peer(self, source: str, *options: str) -> None:
        """One trial by Harbor, which keeps no diff. Its memory leaves Docker's out."""
        if harbor := self.harbor:
            memory, out = PeakMemory(interval=0.25), self.folder / "jobs"
            arguments = [*harbor.arguments(Job(self.folder / source), out), *options]
            finished = harbor.launcher.run([*harbor.program, *arguments], memory)
            if (scores := harbor.scores(finished.stdout, out)) != [1]:
                raise BenchError(f"Harbor should score 1 in one trial: {scores}")
            title = " ".join(["Harbor: `run", source, *options]) + "`"
            self.note(title, Cost(finished.seconds, 0, memory.tree / 1e6))

    def remove(self, *names: str) -> None:
        self.harness.launcher.run(["env", "-C", self.folder, "rm", "-rf", *names])

    @contextmanager
    def workbench(self) -> Iterator[Callable[[str, str, str], None]]:
        """Times first visits. Memory is the server's highest so far."""
        variables = [f"{name}={value}" for name, value in self.harness.launcher.env.items()]
        command = ["env", "-i", *variables, *map(str, self.harness.program), "web"]
        with serving(command, self.folder, "(http.*)") as (address, process):
            root, _, token = address.partition("/?")

            def visit(title: str, path: str, expected: str) -> None:
                before = cpu_ms(process)
                seconds = answer_ms(f"{root}{path}&{token}", expected) / 1000
                status = Path(f"/proc/{process}/status").read_text()
                peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
                self.note(f"Page: {title}", Cost(seconds, (cpu_ms(process) - before) / 1000, peak))

            yield visit

    def archives(self) -> None:
        self.command("export first -o run.tar.zst")
        self.command("import run.tar.zst --store other")
        self.remove("run.tar.zst", "other")

    def datasets(self, source: str) -> None:
        self.command(f"dataset create {DATASET} {source}")
        self.command(f"dataset verify {DATASET}")
        self.command(f"dataset export {DATASET} -o set.tar.zst")
        self.command("dataset import set.tar.zst --store other")
        self.remove("set.tar.zst", "other")


def given(bench: Bench, count: int) -> None:
    """The task's image holds the files, of 1 kB each."""
    task = workload.write_task(bench.folder / "task")
    for number in range(count):
        file = task / f"environment/src/{number // 100}/{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(random.randbytes(500).hex())
    (task / "environment/Dockerfile").write_text(f"FROM {workload.IMAGE}\nCOPY src /srv/src\n")
    (task / "task.toml").write_text('[environment]\nworkdir = "/srv"\n')
    bench.floor("tar and zstd", "tar c task | zstd -1 > /dev/null")
    bench.floor("cp", "cp -a task copy")
    bench.remove("copy")
    os.sync()  # A build waits for the whole disk.
    bench.command("list tasks task")
    bench.command("image build task --name bench:given", watch=True)
    bench.command("run task -a oracle --dry-run")
    bench.trials("run task -a oracle --name first")
    bench.peer("task")
    bench.trials("run task -a oracle -k 100", 100)
    bench.command("lock task")
    bench.trials("regrade first")
    bench.trials("replay first")
    bench.command("check task", watch=True)
    bench.command("show first/1")
    with bench.workbench() as visit:
        visit("the task", "/tasks/contract?source=task", "answer.txt")
        visit("a trial's files", "/trials/first/1/files?", "answer.txt")
    bench.command("convert task -o converted")
    bench.archives()
    bench.datasets("task")
    bench.command("gc --delete first")
    if bench.is_thorough:
        bench.command("image export bench:given -o image.tar", watch=True)
        bench.command("image import image.tar bench:given", watch=True)
    bench.command("image remove bench:given")


def written(script: str) -> Callable[[Bench, int], None]:
    """The solution fills the folder `out`; `SIZE` stands for the size."""

    def case(bench: Bench, size: int) -> None:
        fill = f"mkdir out; cd out; {script.replace('SIZE', str(size))}; cd ..; echo last > zz.txt"
        with (workload.write_task(bench.folder / "task") / "solution/solve.sh").open("a") as file:
            file.write(f"{fill}\n")
        bench.floor("the solution alone", fill)
        bench.floor("tar and zstd", "tar c out | zstd -1 > out.zst; sync out.zst; rm -r out")
        bench.floor("unpacking that", "zstd -d < out.zst | tar x; rm -r out out.zst")
        bench.trials("run task -a oracle --name first")
        bench.peer("task")
        bench.trials("regrade first")
        bench.command("show first/1")  # Only the first look lists the diff.
        bench.command("show first/1 --full")
        with bench.workbench() as visit:
            visit("the trial", "/trials/first/1?", "Files")
            visit("its files, with diffs", "/trials/first/1/files?", "answer.txt")
            visit("the last file", "/trials/first/1/file?path=/srv/zz.txt", "last")
        bench.archives()
        bench.command("gc --delete first")
        if bench.is_thorough:
            bench.trials("run task -a oracle --name again")
            bench.trials("replay again")
            bench.command("gc --delete again")
            bench.command("check task -k 1", watch=True)

    return case


def tasks(bench: Bench, count: int) -> None:
    """No two are alike."""
    workload.write_distinct_tasks(bench.folder / "tasks", count)
    one = "task-00042"
    bench.floor("tar and zstd", "tar c tasks | zstd -1 > /dev/null")
    bench.floor("cp", "cp -a tasks .copy")
    bench.command("list tasks tasks")
    bench.command("lock tasks")
    bench.command("run tasks -a oracle --dry-run")
    bench.trials(f"run tasks -i {one} -a oracle")
    bench.peer("tasks", "-i", one)
    bench.command("convert tasks -o .converted")
    bench.datasets("tasks")
    bench.command(f"dataset show {DATASET}")
    bench.trials(f"run {DATASET}/{one} -a oracle")
    bench.command(f"show {DATASET}/{one}")
    bench.trials("run tasks -a oracle --name first", count)
    bench.command("show first")
    bench.command("show first/42")
    bench.command(f"show {one}")
    bench.command("replay first/42")
    bench.command("lock first")
    bench.command("resume first")
    with bench.workbench() as visit:
        visit("the tasks", "/tasks?source=tasks", one)
        visit("one task", f"/tasks/contract?source=tasks/{one}", one)
        visit("the dataset's tasks", f"/tasks?{urlencode({'source': DATASET})}", one)
        visit("a trial's files", "/trials/first/42/files?", "answer.txt")
    bench.archives()
    if bench.is_thorough:
        bench.trials("regrade first", count)
        bench.command("check tasks -k 1")
    bench.command("gc --delete first")


def catalogue(bench: Bench, _: int) -> None:
    bench.command("--help")
    bench.command("list tasks")
    bench.command("list templates")
    with bench.workbench() as visit:
        visit("the templates", "/templates?", "terzaghi-bearing-capacity")
        visit("one template", "/templates/terzaghi-bearing-capacity?", "digest")


CASES: dict[str, tuple[str, Callable[[Bench, int], None], int]] = {
    "given": ("{:,} files in the task", given, 50_000),
    "written": ("{:,} files by the agent", written(MANY_FILES), 50_000),
    "random": ("One file of {:,} random bytes", written("head -c SIZE /dev/urandom > a"), 10**9),
    "text": ("{:,} bytes of text in files of 100 kB", written(TEXT_FILES), 10**9),
    "zeros": ("One file of {:,} zero bytes", written("head -c SIZE /dev/zero > a"), 10**9),
    "tasks": ("{:,} tasks", tasks, 10_000),
    "catalogue": ("The built-in tasks and templates", catalogue, 0),
}


def table(title: str, small: dict[str, Cost], large: dict[str, Cost]) -> str:
    def cells(cost: Cost | None) -> str:
        return f"{cost.seconds:.3f} | {cost.peak_mb:.0f}" if cost else " | "

    head = f"| {title} | A tenth, s | MB | Whole, s | MB |\n|---|--:|--:|--:|--:|"
    rows = (f"| {it} | {cells(small.get(it))} | {cells(large.get(it))} |" for it in small | large)
    return "\n".join([head, *rows, ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=CASES, default=list(CASES), help="measure only these")
    add("--scale", type=float, default=1, help="multiplies every size")
    add("--thorough", action="store_true", help="also slow commands that repeat others' work")
    add("--harbor", action="store_true", help="also Harbor's `run`; needs root")
    add("--binary", type=Path, default=RELEASE, help="trialrun")
    add("--work", type=Path, default=WORK, help="bench/setup's folder")
    add("--scratch", type=Path, default="/var/tmp", help="where runs write")
    args = parser.parse_args()

    print(f"Machine: {describe_machine(args.scratch)}.\n")
    with (
        scratch_folder(args.scratch) as scratch,
        harnesses.trialrun(args.work, scratch, args.binary, None) as harness,
        harnesses.harbor(args.work, scratch) if args.harbor else nullcontext() as harbor,
    ):
        for title, case, size in map(CASES.__getitem__, args.only):
            whole, costs = int(size * args.scale), []
            for part in (whole // 10, whole) if whole else (0,):
                print(title.format(part), file=sys.stderr)
                bench = Bench(harness, scratch / "case", args.thorough, harbor)
                bench.folder.mkdir()
                os.sync()  # The last case's writes must not slow this one.
                case(bench, part)
                shutil.rmtree(bench.folder)
                costs.append(bench.costs)
            print(table(title.format(whole), costs[0] if whole else {}, costs[-1]), flush=True)


if __name__ == "__main__":
    run_script(main)
