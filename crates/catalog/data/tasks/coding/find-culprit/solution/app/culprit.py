import json
from graphlib import TopologicalSorter
from itertools import pairwise

history = json.loads(input())
order = list(TopologicalSorter(history["parents"]).static_order())
ancestors = {}
for index, commit in enumerate(order):
    ancestors[commit] = 1 << index
    for parent in history["parents"][commit]:
        ancestors[commit] |= ancestors[parent]
suspects, skipped = ancestors[history["bad"]], set()
for commit in history["good"]:
    suspects &= ~ancestors[commit]


def choose():
    total = suspects.bit_count()
    places = {it: (ancestors[it] & suspects).bit_count() for it in order}
    useful = [it for it in order if 0 < places[it] < total and it not in skipped]
    marks = sorted({0, total, *(places[it] for it in skipped)})
    gaps = [(low, high) for low, high in pairwise(marks) if high - low > 1]
    if not useful:
        return None
    # Between two commits that do not build, none does. So the outer gaps come first.
    low, high = max(gaps, key=lambda it: (it[0] == 0 or it[1] == total, it[1] - it[0]))
    return min(useful, key=lambda it: abs(2 * places[it] - low - high))


while commit := choose():
    print("test", commit, flush=True)
    match input():
        case "good":
            suspects &= ~ancestors[commit]
        case "bad":
            suspects &= ancestors[commit]
        case _:
            skipped.add(commit)
print("culprit", *(it for index, it in enumerate(order) if suspects >> index & 1))
