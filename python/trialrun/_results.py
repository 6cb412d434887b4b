"""The main fields of what the program prints. The dictionaries hold every other field too."""

from typing import Any, Literal, TypedDict


class Usage(TypedDict):
    calls: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost_usd: float | None


class Trial(TypedDict):
    id: str
    task: str
    agent: str
    attempt: int
    status: Literal["scored", "suspect", "fault", "pending"]
    score: float | None
    metrics: dict[str, float]
    ended: str | None
    usage: Usage
    tries: int
    agent_seconds: float | None
    fault: dict[str, Any] | None
    evidence: list[Any]
    notes: list[str]


class Summary(TypedDict):
    agent: str
    mean: float | None
    ci: list[float] | None
    bounds: list[float] | None
    scored: int
    suspect: int
    faults: int
    pending: int
    usage: Usage


class Run(TypedDict):
    run: str
    trials: list[Trial]
    summary: list[Summary]
    lock: dict[str, Any]


class Gate(TypedDict):
    margin: float
    passed: bool


class Comparison(TypedDict):
    a: dict[str, Any]
    b: dict[str, Any]
    metric: str | None
    difference: float
    ci: list[float]
    winner: Literal["a", "b"] | None
    p_value: float | None
    tasks: int
    wins: int
    ties: int
    losses: int
    gate: Gate | None
    notes: list[str]
