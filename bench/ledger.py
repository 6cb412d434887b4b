#!/usr/bin/env python3
"""Time the commands, pages and screens that read a store, on a million trials and on a tenth.

Use a release build, on Linux. It needs GNU time and tmux. The stores are filled once and kept,
in 4.5 GB, and an import takes as much again for a moment.
"""

import argparse
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import tui
import web
from filling import fill, record
from measure import RELEASE, BenchError, describe_machine, run_script

TASKS = 10_000
RECORDED_TRIALS = 10
# For `show` and `compare` of runs of 10,000 trials, in a ledger of a million.
LIMIT_SECONDS = 0.3


@dataclass(frozen=True)
class Shape:
    """Runs with so many attempts at each task, or else a recorded run with so many steps."""

    title: str
    attempts: list[int] = field(default_factory=list)
    tasks: int = TASKS
    steps: int = 0


SHAPES = {
    "small": Shape("600 trials", [1, 2], 200),
    "one-tenth": Shape("A run of 100,000", [1, 10]),
    "one": Shape("A run of 1,000,000", [1, 100]),
    "many-tenth": Shape("10 runs of 10,000", [1] * 10),
    "many": Shape("100 runs of 10,000", [1] * 100),
    # The first step is the user's. With one call more, the steps would be stored ready to read.
    "turns-tenth": Shape("50 steps", steps=50),
    "turns": Shape("500 steps", steps=500),
}

# Each with the most trials in the run for which it is timed without --thorough. Those with a limit
# repeat the work of another, or write files for each trial.
ANY = 10**7
LEDGER_COMMANDS = [
    ("list runs", ANY),
    ("list trials RUN", ANY),
    ("list trials RUN --json", 100_000),
    ("list trials RUN --task task-7", ANY),
    ("show RUN", ANY),
    ("show RUN --json", 100_000),
    ("show TRIAL", ANY),
    ("show task-7", ANY),
    ("compare run-0 RUN", ANY),
    ("report RUN", 100_000),
    ("report RUN -o out/report.html", 100_000),
    ("report --all", ANY),
    ("traces RUN", 100_000),
    ("export RUN -o out/trials.jsonl", ANY),
    ("export RUN -o out/trials.csv", 100_000),
    ("export RUN -o out/trials.xml", 100_000),
    ("export RUN -f atif -o out/atif", 1000),
    ("export RUN -f harbor -o out/job", 1000),
    ("export TRIAL", ANY),
    ("export RUN -o out/run.tar.zst", ANY),
    ("import out/run.tar.zst --store out/store", ANY),
    ("review RUN", ANY),
    ("review queue --reviewer bench", ANY),
    ("review show TRIAL", ANY),
    ("review pass TRIAL --reviewer bench", ANY),
    ("review agreement", ANY),
    ("lock RUN", ANY),
    ("resume RUN --locked", ANY),
    ("doctor", ANY),
    ("run builtin:smoke -a oracle --dry-run", ANY),
    ("run builtin:smoke -a oracle --name scratch", ANY),
    ("gc --delete scratch", ANY),
]
TRAJECTORY_COMMANDS = [
    "show TRIAL",
    "traces TRIAL",
    "traces RUN",
    # It finds the traces that were just kept.
    "report RUN",
    "review show TRIAL --full",
    "export TRIAL -f atif",
    "export RUN -f atif -o out/atif",
    "export RUN -f harbor -o out/job",
    "export RUN -f chat",
    "export RUN -o out/run.tar.zst",
    "import out/run.tar.zst --store out/store",
]


@dataclass(frozen=True)
class Cost:
    seconds: float
    processor_seconds: float
    peak_mb: float
    answer_kb: float = 0


@dataclass
class Bench:
    """One store. In a title, RUN stands for its newest run and TRIAL for a trial of that."""

    args: argparse.Namespace
    folder: Path
    run: str
    trial: str
    costs: dict[str, Cost] = field(default_factory=dict)

    def wants(self, title: str) -> bool:
        return re.search(self.args.only, title) is not None

    def note(self, title: str, cost: Cost) -> None:
        self.costs[title] = cost
        print(f"{self.folder.name}: {cell(cost, self.args.cpu):>20}  {title}", file=sys.stderr)

    def command(self, title: str) -> None:
        if not self.wants(title):
            return
        words = title.replace("RUN", self.run).replace("TRIAL", self.trial).split()
        words += [] if "--store" in words else ["--store", "store"]
        timed = ["time", "-f", "%M %U %S", "-o", "out/usage", self.args.binary, *words]
        began = time.perf_counter()
        done = subprocess.run(
            timed, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False
        )
        seconds = time.perf_counter() - began
        if done.returncode != 0:
            raise BenchError(f"`{title}` failed on {self.folder.name}:\n{done.stderr.decode()}")
        kibibytes, user, system = map(float, (self.folder / "out/usage").read_text().split())
        self.note(title, Cost(seconds, user + system, kibibytes * 1024 / 1e6))

    def pages(self, pages: list[tuple[str, str]]) -> None:
        """Each is a first visit to a server that has read ahead, followed by its API's route."""
        if not self.wants("web"):
            return
        command = [str(self.args.binary), "web", "--store", "store"]
        with web.serving(command, self.folder, "(http.*)") as (address, process):
            web.await_reading(process)
            ahead = web.cpu_ms(process) / 1000
            self.note("web: reading ahead, in processor time", Cost(ahead, ahead, peak(process)))
            described = web.fetch(address.replace("/?", "/api/openapi.json?"), "paths")
            routes = [re.sub("{.*?}", "[^/]+", it) for it in json.loads(described)["paths"]]
            for path, text in pages:
                visits = [(path, text)]
                if any(re.fullmatch(it, "/api" + path.partition("?")[0]) for it in routes):
                    visits.append((f"/api{path}", ""))
                for visit, shows in visits:
                    spent, began = web.cpu_ms(process), time.perf_counter()
                    page = web.fetch(address.replace("/?", f"{visit}&"), shows)
                    seconds, spent = time.perf_counter() - began, web.cpu_ms(process) - spent
                    title = re.sub(rf"\b{self.run}/\d+", "TRIAL", visit).replace(self.run, "RUN")
                    title = re.sub(r"(?<=[=_/])\d\d+", "N", title.rstrip("?"))
                    cost = Cost(seconds, spent / 1000, peak(process), len(page) / 1000)
                    self.note(f"web {title}", cost)

    def screens(self, steps: tui.Tour) -> None:
        spent = 0.0
        if self.wants("tui"):
            for name, seconds, process in tui.tour(self.args.binary, self.folder, steps):
                before, spent = spent, web.cpu_ms(process)
                self.note(f"tui: {name}", Cost(seconds, (spent - before) / 1000, peak(process)))


def peak(process: int) -> float:
    """The most megabytes that it has held so far."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def reset(folder: Path) -> Path:
    """Takes back what a visit adds, and gives the ledger's file."""
    file = folder / "store/ledger.sqlite"
    with closing(sqlite3.connect(file)) as ledger, ledger:
        tables = {name for (name,) in ledger.execute("SELECT name FROM sqlite_schema")}
        for table in tables & {"reviews", "extracts"}:
            ledger.execute(f"DELETE FROM {table}")
        scratch = "(SELECT id FROM runs WHERE name = 'scratch')"
        for table, column in (("tries", "run"), ("verdicts", "run"), ("runs", "id")):
            ledger.execute(f"DELETE FROM {table} WHERE {column} = {scratch}")
    return file


def prepare(binary: Path, folder: Path, shape: Shape) -> None:
    """Fills the store if need be."""
    if not (folder / "filled").exists():
        print(f"filling {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        if shape.steps:
            record(binary, folder, f"{shape.steps - 1} tools", RECORDED_TRIALS)
        else:
            fill(binary, folder, shape.tasks, shape.attempts)
        (folder / "filled").touch()
        os.sync()
    file = reset(folder)
    # Neither the first reading from disk nor a migration is timed.
    subprocess.run(["cat", file], stdout=subprocess.DEVNULL, check=True)
    listing: list[str | Path] = [binary, "review", "reviewers", "--store", file.parent]
    subprocess.run(listing, stdout=subprocess.DEVNULL, check=True)


def visit(args: argparse.Namespace, name: str) -> dict[str, Cost]:
    shape, folder = SHAPES[name], args.scratch.resolve() / "trialrun-bench-ledgers" / name
    prepare(args.binary, folder, shape)
    shutil.rmtree(folder / "out", ignore_errors=True)
    (folder / "out").mkdir()
    try:
        if shape.steps:
            bench = Bench(args, folder, "recorded", "recorded/1")
            for title in TRAJECTORY_COMMANDS:
                bench.command(title)
            reset(folder)
            traces = ("/runs/recorded/traces?", "bash")
            bench.pages([*web.trajectory_pages(bench.trial, shape.steps), traces])
            tour = tui.trajectory_tour(bench.trial, "judge gave", shape.steps)
            bench.screens([*tui.ledger_tour(0)[:1], *tour])
        else:
            run, size = f"run-{len(shape.attempts) - 1}", shape.tasks * shape.attempts[-1]
            bench = Bench(args, folder, run, f"{run}/{size}")
            bench.pages([*web.ledger_pages(run, size), ("/report.html?", "task-1")])
            bench.screens(tui.ledger_tour(size))
            for title, most in LEDGER_COMMANDS:
                if size <= most or args.thorough:
                    bench.command(title)
    finally:
        shutil.rmtree(folder / "out")
    return bench.costs


def cell(cost: Cost | None, by_processor: bool) -> str:
    if cost is None:
        return ""
    return (
        f"{cost.processor_seconds if by_processor else cost.seconds:.2f} s, {cost.peak_mb:.0f} MB"
    )


def print_table(columns: dict[str, dict[str, Cost]], by_processor: bool) -> None:
    print(f"\n| | {' | '.join(SHAPES[it].title for it in columns)} | Largest answer |")
    print("|---|" + "--:|" * (len(columns) + 1))
    for title in dict.fromkeys(title for costs in columns.values() for title in costs):
        row = [costs.get(title) for costs in columns.values()]
        largest = max(it.answer_kb for it in row if it)
        cells = [*(cell(it, by_processor) for it in row), f"{largest:,.0f} KB" if largest else ""]
        print(f"| `{title}` | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("stores", nargs="*", default=list(SHAPES), help=f"of {', '.join(SHAPES)}; by default, all")
    add("--binary", type=Path, default=RELEASE)
    add("--scratch", type=Path, default=Path(tempfile.gettempdir()), help="where stores are kept")
    add("--only", default="", metavar="REGEX", help="of the commands, `web` and `tui`")
    add(
        "--thorough", action="store_true", help="leave no cell empty; this writes millions of files"
    )
    add("--cpu", action="store_true", help="give processor time, for a busy machine")
    args = parser.parse_args()
    if unknown := set(args.stores) - set(SHAPES):
        parser.error(f"there is no store {min(unknown)}")
    if not args.binary.is_file():
        parser.error(f"there is no {args.binary}; run `cargo build --release`")
    args.binary = args.binary.resolve()

    print(describe_machine(args.scratch))
    found = {name: visit(args, name) for name in args.stores}
    for is_recorded in (False, True):
        columns = {
            name: it for name, it in found.items() if bool(SHAPES[name].steps) == is_recorded
        }
        if columns:
            print_table(columns, args.cpu)
    limited = [found.get("many", {}).get(it) for it in ("show RUN", "compare run-0 RUN")]
    if not args.cpu and any(it and it.seconds >= LIMIT_SECONDS for it in limited):
        raise BenchError(f"`show` or `compare` among many runs took {LIMIT_SECONDS} s or more")


if __name__ == "__main__":
    run_script(main)
