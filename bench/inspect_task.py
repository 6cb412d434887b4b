"""The trivial task for Inspect, in its unisolated sandbox. Inspect's own Python loads this."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import sandbox

import workload


@solver
def oracle() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        await sandbox().exec(["bash", "-c", workload.solution("hello")])
        return state

    return solve


@scorer(metrics=[mean()])
def shell_test() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        result = await sandbox().exec(["bash", "-c", workload.test("hello")])
        return Score(value=int(result.success))

    return score


@task
def trivial(trials: int) -> Task:
    samples = [Sample(input="Write the word hello to answer.txt.") for _ in range(trials)]
    return Task(dataset=samples, solver=oracle(), scorer=shell_test(), sandbox="local")
