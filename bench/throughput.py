#!/usr/bin/env python3
"""Measure trialrun, Harbor and Inspect on one trivial task. Run bench/setup first."""

import argparse
import json
import os
import pwd
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import median

import harnesses
import workload
from harnesses import Harness, Job
from measure import RELEASE, WORK, PeakMemory, describe_machine, run_script, scratch_folder


@dataclass(frozen=True)
class Plan:
    trials: int
    repeats: int
    concurrencies: tuple[int | None, ...]
    needs: tuple[str, ...]
    distinct_tasks: bool = False


# The peers get their best of several concurrencies; trialrun gets only its default.
PLANS = {
    "trialrun": Plan(2000, 51, (None,), ("rootfs.tar",), distinct_tasks=True),
    "on-docker": Plan(200, 5, (None,), ("rootfs.tar", "docker", "compose")),
    "harbor": Plan(48, 5, (2, 4, 8, 16), ("rootfs.tar", "harbor", "docker", "compose")),
    "inspect": Plan(2000, 5, (None, 4, 32), ("inspect",)),
}


@dataclass(frozen=True)
class Figures:
    """Rates are trials a second."""

    version: str
    trials: int
    repeats: int
    concurrency: str
    rate_by_concurrency: dict[str, float]
    rate: float
    rate_without_start_up: float | None
    rate_on_distinct_tasks: float | None
    one_trial_ms: float
    help_ms: float
    process_mb: float
    tree_mb: float


def measure(name: str, harness: Harness, plan: Plan, scratch: Path) -> Figures:
    def step(what: str) -> None:
        print(f"{name}: {what}", file=sys.stderr)
        os.sync()  # The last step's writes must not slow this one.

    one = Job(workload.write_task(scratch / "trivial"))
    step("one trial and --help")
    harness.time_job(one)  # Warms the caches.
    one_trial = median(harness.time_job(one) for _ in range(plan.repeats))
    help_seconds = median(harness.time_help() for _ in range(plan.repeats))

    seconds: dict[Job, float] = {}
    for concurrency in plan.concurrencies:
        job = replace(one, attempts=plan.trials, concurrency=concurrency)
        step(f"{plan.trials} trials, concurrency {label(job)}")
        seconds[job] = harness.time_job(job)
    best = min(seconds, key=seconds.__getitem__)

    rate_on_distinct_tasks = None
    if plan.distinct_tasks:
        folder = workload.write_distinct_tasks(scratch / "distinct", plan.trials)
        step(f"{plan.trials} distinct tasks")
        rate_on_distinct_tasks = plan.trials / harness.time_job(Job(folder, tasks=plan.trials))

    step("memory")
    memory = PeakMemory()
    harness.time_job(best, memory)

    # In a run that is mostly start-up, what remains is noise.
    long_enough = seconds[best] > 2 * one_trial
    return Figures(
        version=harness.version(),
        trials=plan.trials,
        repeats=plan.repeats,
        concurrency=label(best),
        rate_by_concurrency={label(job): job.trials / taken for job, taken in seconds.items()},
        rate=plan.trials / seconds[best],
        rate_without_start_up=(
            (plan.trials - 1) / (seconds[best] - one_trial) if long_enough else None
        ),
        rate_on_distinct_tasks=rate_on_distinct_tasks,
        one_trial_ms=one_trial * 1000,
        help_ms=help_seconds * 1000,
        process_mb=memory.process / 1e6,
        tree_mb=memory.tree / 1e6,
    )


def label(job: Job) -> str:
    return str(job.concurrency or "default")


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def markdown(results: dict[str, Figures], machine: str, user: str) -> str:
    ours = results.get("trialrun")
    peers = {name: results[name] for name in ("harbor", "inspect") if ours and name in results}

    def row(
        title: str,
        cell: Callable[[Figures], float | str | None],
        lead: Callable[[Figures, Figures], float | None] = lambda _ours, _peer: None,
    ) -> list[str]:
        values = map(cell, results.values())
        leads = (lead(results["trialrun"], peer) for peer in peers.values())
        return [
            title,
            *(value if isinstance(value, str) else number(value) for value in values),
            *("" if times is None else f"{number(times)}x" for times in leads),
        ]

    def cost(title: str, cell: Callable[[Figures], float]) -> list[str]:
        return row(title, cell, lambda us, peer: cell(peer) / cell(us) if cell(us) else None)

    header = ["", *(f"{name} {figures.version}" for name, figures in results.items())]
    header += [f"Lead over {name}" for name in peers]
    rows = [
        header,
        ["---", *["--:"] * (len(header) - 1)],
        row("Trials in a run", lambda f: f"{f.trials:,}"),
        row("Concurrency", lambda f: f.concurrency),
        row("Trials a second, whole command", lambda f: f.rate, lambda us, p: us.rate / p.rate),
        row(
            "Trials a second, without start-up",
            lambda f: f.rate_without_start_up,
            lambda us, p: p.rate_without_start_up and us.rate / p.rate_without_start_up,
        ),
        row("Trials a second, every task distinct", lambda f: f.rate_on_distinct_tasks),
        cost("One trial, command to exit (median, ms)", lambda f: f.one_trial_ms),
        cost("`--help` (median, ms)", lambda f: f.help_ms),
        cost("Peak PSS, main process (MB)", lambda f: f.process_mb),
        cost("Peak PSS, process tree (MB)", lambda f: f.tree_mb),
    ]
    notes = [
        f"Machine: {machine}.",
        "Start-up is the time of a one-trial run. Leads never take it off trialrun's time.",
    ]
    remarks = {
        "trialrun": f"trialrun ran as {user}. Its process tree includes the sandboxes.",
        "on-docker": "on-docker is trialrun with `--sandbox docker`, without the engine's memory.",
        "harbor": "Harbor's process tree leaves out the Docker engine and the containers.",
        "inspect": "Inspect ran with no isolation, in its `local` sandbox.",
    }
    notes += [remarks[name] for name in results]
    if "on-docker" in results and "harbor" in results:
        lead = results["on-docker"].rate / results["harbor"].rate
        notes.append(
            f"Through Docker, trialrun runs {number(lead)} times as many trials as Harbor."
        )
    table = [f"| {' | '.join(cells)} |" for cells in rows]
    return "\n".join([*table, "", *(f"- {note}" for note in notes)])


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def account(name: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        raise argparse.ArgumentTypeError(f"there is no user named {name!r}") from None


def parse_arguments() -> argparse.Namespace:
    trials = ", ".join(f"{name} {plan.trials}" for name, plan in PLANS.items())
    repeats = ", ".join(f"{name} {plan.repeats}" for name, plan in PLANS.items())
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", action="extend", choices=PLANS, help="measure only these")
    add("--trials", type=positive, help=f"trials in a run (default: {trials})")
    add("--repeats", type=positive, help=f"runs behind each median (default: {repeats})")
    add("--binary", type=Path, default=RELEASE, help="trialrun (default: the release build)")
    add("--user", type=account, help="run trialrun as this user; needs root")
    add("--work", type=Path, default=WORK, help="bench/setup's folder")
    add("--scratch", type=Path, default="/var/tmp", help="where runs write (default: %(default)s)")
    add("--json", action="store_true", help="print JSON instead of Markdown")
    args = parser.parse_args()

    args.only = [name for name in PLANS if name in (args.only or PLANS)]
    args.work = args.work.resolve()
    if os.geteuid() != 0 and args.user:
        parser.error("--user needs root")
    if os.geteuid() != 0 and {"harbor", "on-docker"} & set(args.only):
        parser.error("The Docker engine needs root; or pass --only trialrun inspect")
    if {"trialrun", "on-docker"} & set(args.only) and not args.binary.is_file():
        parser.error(f"{args.binary} is missing; run cargo build --release, or pass --binary")
    if not args.scratch.is_dir():
        parser.error(f"--scratch: {args.scratch} is not a folder")
    for part in (part for name in args.only for part in PLANS[name].needs):
        if not (args.work / part).exists():
            parser.error(f"{args.work / part} is missing; run bench/setup {args.work}")
    return args


def main() -> None:
    args = parse_arguments()
    machine = describe_machine(args.scratch)
    user = (args.user or pwd.getpwuid(os.geteuid())).pw_name
    results = {}
    with scratch_folder(args.scratch) as scratch:
        set_ups = {
            "trialrun": harnesses.trialrun(args.work, scratch, args.binary, args.user),
            "on-docker": harnesses.on_docker(args.work, scratch, args.binary),
            "harbor": harnesses.harbor(args.work, scratch),
            "inspect": harnesses.inspect(args.work, scratch),
        }
        for name in args.only:
            plan = PLANS[name]
            plan = replace(
                plan, trials=args.trials or plan.trials, repeats=args.repeats or plan.repeats
            )
            print(f"{name}: setting up", file=sys.stderr)
            with set_ups[name] as harness:
                results[name] = measure(name, harness, plan, scratch)

    if args.json:
        figures = {name: asdict(result) for name, result in results.items()}
        print(json.dumps({"machine": machine, "user": user, "harnesses": figures}, indent=2))
    else:
        print(markdown(results, machine, user))


if __name__ == "__main__":
    run_script(main)
