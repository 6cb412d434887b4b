import json
import random

from grading import case, expect, finish, require, started


def line(size):
    return [[n - 1] if n else [] for n in range(size)]


def branches(size, count, merging):
    """Commits land on `count` branches, which at times merge each other, and all do at the end."""
    dice, parents, tips = random.Random(size), [[]], [0] * count
    for commit in range(1, size):
        own, other = dice.sample(range(count), 2)
        merges = dice.random() < merging and tips[own] != tips[other]
        parents.append([tips[own], tips[other]] if merges else [tips[own]])
        tips[own] = commit
    for tip in tips[1:]:
        parents.append([tips[0], tip])
        tips[0] = len(parents) - 1
    return parents


def finds(parents, culprit, good=(0,), bad=-1, broken=()):
    dice, ancestors = random.Random(culprit), []
    for commit, own in enumerate(parents):
        ancestors.append(1 << commit)
        for parent in own:
            ancestors[commit] |= ancestors[parent]
    suspects = ancestors[bad]
    for commit in good:
        suspects &= ~ancestors[commit]
    assert suspects >> culprit & 1
    left = suspects
    for commit, below in enumerate(ancestors):
        if commit not in broken:
            left &= below if below >> culprit & 1 else ~below
    budget = (suspects.bit_count() - 1).bit_length() + 2
    budget = 3 * budget + left.bit_count() if broken else budget

    names = [f"{it:08x}" for it in dice.sample(range(1 << 32), len(parents))]
    graph = sorted((names[n], [names[it] for it in own]) for n, own in enumerate(parents))
    history = {"parents": dict(graph), "good": [names[it] for it in good], "bad": names[bad]}
    with started("python3", "/app/culprit.py", seconds=60) as process:
        said = json.dumps(history)
        for asked in range(budget + 1):
            process.stdin.write(said.encode() + b"\n")
            process.stdin.flush()
            verb, *commits = process.stdout.readline(1 << 20).decode().split() or ["nothing"]
            if verb == "culprit":
                return expect(
                    sorted(commits), sorted(it for n, it in enumerate(names) if left >> n & 1)
                )
            require(verb == "test", f"it said {verb}")
            require(asked < budget, f"it asked for more than {budget} tests")
            commit = names.index(*commits)
            said = "bad" if ancestors[commit] >> culprit & 1 else "good"
            said = "skip" if commit in broken else said


case("one suspect", finds, line(2), 1)
case("a long line", finds, line(5000), 1234)
case("few suspects in a long line", finds, line(3000), 1510, (3, 1500), 1516)
for culprit in (40, 777, 1501):
    case(f"long-lived branches, culprit {culprit}", finds, branches(2000, 4, 0.004), culprit)
case("a merge is the culprit", finds, branches(2000, 4, 0.004), 2001)
case("many merges, and good commits on branches", finds, branches(1500, 3, 0.2), 990, (700, 703))
for name, culprit in (("well before", 90), ("just before", 398), ("in", 500), ("just after", 652)):
    case(
        f"the culprit is {name} a broken run", finds, line(1000), culprit, (0,), -1, range(400, 650)
    )
finish()
