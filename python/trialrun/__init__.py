"""Run agents on tasks, compare them, and load their trials.

Each function calls the `trialrun` program of this wheel, and returns what it prints with `--json`.
Any other keyword is a flag of that command: `max_cost=2` is `--max-cost=2`, `seal=True` is
`--seal`, a list repeats the flag, and `None` or `False` leaves it out.
"""

from typing import Any, cast

from ._program import Error, Flag, Many, Problem, Text, binary, call
from ._results import Comparison, Gate, Run, Summary, Trial, Usage

__all__ = [
    "Comparison",
    "Error",
    "Gate",
    "Problem",
    "Run",
    "Summary",
    "Trial",
    "Usage",
    "binary",
    "compare",
    "run",
    "trials",
]


def run(
    tasks: Many = (),
    agent: Many = (),
    *,
    model: Many = (),
    attempts: int | None = None,
    name: str | None = None,
    store: Text | None = None,
    **flags: Flag,
) -> Run:
    """Run each agent on each task. Faults and pending trials are in the result, not raised.

    With `dry_run` or `pilot`, the result is the preview that the command prints instead.
    """
    flags |= {"agent": agent, "model": model, "attempts": attempts, "name": name, "store": store}
    return cast(Run, call(["run"], tasks, flags))


def compare(
    a: str,
    b: str | None = None,
    *,
    metric: str | None = None,
    gate: bool = False,
    margin: float | None = None,
    store: Text | None = None,
    **flags: Flag,
) -> Comparison:
    """Compare the candidate `b` with the baseline `a`, each `RUN` or `RUN:AGENT`.

    Alone, `a` is a run of two agents; a run of more gives `{"comparisons": [...]}`.
    A gate that fails is in the result, not raised.
    """
    flags |= {"metric": metric, "gate": gate, "margin": margin, "store": store}
    return cast(Comparison, call(["compare"], [a] if b is None else [a, b], flags))


def trials(run: str | None = None, *, store: Text | None = None) -> list[Trial]:
    """A row for each planned trial of a run, by default the last."""
    listed: dict[str, Any] = call(["list", "trials"], [] if run is None else run, {"store": store})
    return cast(list[Trial], listed["trials"])
