import bisect
import random

from grading import case, expect, finish, python

DRIVER = """
from sortedcontainers import SortedDict, SortedKeyList, SortedList, SortedSet
kind, size, steps = given
values = range(0, 2 * size, 2)
it, result = eval(kind), []
is_dict = isinstance(it, SortedDict)
for action, value, place, sought in steps:
    if action == "add":
        it.setdefault(value) if is_dict else it.add(value)
    elif action == "remove":
        it.pop(value) if is_dict else it.remove(value)
    else:
        it.popitem(value) if is_dict else it.pop(value)
    result.append([it.peekitem(place)[0] if is_dict else it[place], it.bisect_left(sought)])
"""
KINDS = [
    "SortedList(values)",
    "SortedKeyList(values, key=abs)",
    "SortedSet(values)",
    "SortedDict(abs, dict.fromkeys(values))",
]
SIZE = 4000


def history():
    """Purges runs of neighbours, with a few arrivals, and asks for ranks all along."""
    dice, model, steps, answers = random.Random(2), list(range(0, 2 * SIZE, 2)), [], []
    for number in range(2600):
        place = (1100, 0, len(model) - 1)[number // 900]
        if number % 10 == 0:
            action, value = "add", 2 * number + 1
            bisect.insort(model, value)
        else:
            gone = model.pop(place)
            action, value = ("remove", gone) if number % 2 else ("pop", place)
        place, sought = dice.randrange(len(model)), dice.randrange(2 * SIZE)
        steps.append([action, value, place, sought])
        answers.append([model[place], bisect.bisect_left(model, sought)])
    return steps, answers


def ranks(kind, steps, answers):
    got = python(DRIVER, [kind, SIZE, steps])
    for number, pair in enumerate(zip(got, answers, strict=True)):
        expect(*pair, f"the value at a rank, and the rank of a value, after step {number}")


steps, answers = history()
for kind in KINDS:
    case(f"{kind.split('(')[0]} keeps its ranks through a purge", ranks, kind, steps, answers)
finish()
