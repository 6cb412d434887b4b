from grading import case, expect, finish, python

# Plays a story, letting the loop go quiet after each step. Fetches and calls count from 0.
DRIVER = """
import asyncio
from cache import Cache

async def play(limit, story):
    fetches, calls = [], []

    async def fetch(key):
        entry = [key, asyncio.Future()]
        fetches.append(entry)
        try:
            return await entry[1]
        except asyncio.CancelledError:
            entry[:] = key + "!", asyncio.Future()
            return await entry[1]

    def outcome(call):
        if not call.done():
            return "waiting"
        if call.cancelled():
            return "cancelled"
        return type(call.exception()).__name__ if call.exception() else str(call.result())

    cache = Cache(fetch, limit)
    for step in story.split(", "):
        match step.split():
            case "get", key: calls.append(asyncio.create_task(cache.get(key)))
            case "cancel", n: calls[int(n)].cancel()
            case "invalidate", key: cache.invalidate(key)
            case "give", n, value: fetches[int(n)][1].set_result(None if value == "None" else value)
            case "fail", n: fetches[int(n)][1].set_exception(LookupError())
            case "abort", n: fetches[int(n)][1].cancel()
        for _ in range(200):
            await asyncio.sleep(0)
    return [" ".join(it[0] for it in fetches), " ".join(map(outcome, calls))]

result = asyncio.new_event_loop().run_until_complete(play(*given))
"""
# The limit, the story, the fetches that started (with ! if cancelled), and each call's outcome.
STORIES = {
    "calls share a fetch": (2, "get a, get a, give 0 None, get a", "a", "None None None"),
    "a failure is shared and not kept": (
        1,
        "get a, get a, fail 0, get a, give 1 x",
        "a a",
        "LookupError LookupError x",
    ),
    "the first caller leaves": (1, "get a, get a, cancel 0, give 0 x, get a", "a", "cancelled x x"),
    "the second caller leaves": (1, "get a, get a, cancel 1, give 0 x", "a", "x cancelled"),
    "all callers leave": (1, "get a, get a, cancel 0, cancel 1", "a!", "cancelled cancelled"),
    "a call during a clean-up gets a new fetch": (
        2,
        "get a, cancel 0, get a, abort 0, get a, give 1 x",
        "a! a",
        "cancelled x x",
    ),
    "a cancelled fetch's value is ignored": (
        2,
        "get a, cancel 0, give 0 old, get a",
        "a! a",
        "cancelled waiting",
    ),
    "a clean-up holds its place": (1, "get a, cancel 0, get b", "a!", "cancelled waiting"),
    "and then frees it": (1, "get a, cancel 0, get b, fail 0, give 1 x", "a! b", "cancelled x"),
    "an invalidated value is fetched again": (
        1,
        "invalidate a, get a, give 0 old, invalidate a, get a, give 1 new",
        "a a",
        "old new",
    ),
    "an invalidated fetch is not kept": (
        2,
        "get a, invalidate a, give 0 old, get a",
        "a a",
        "old waiting",
    ),
    "an old fetch ends last": (
        2,
        "get a, invalidate a, get a, give 1 new, give 0 old, get a",
        "a a",
        "old new new",
    ),
    "an old fetch ends first": (
        3,
        "get a, invalidate a, get a, fail 0, get a, give 1 new",
        "a a",
        "LookupError new new",
    ),
    "an old fetch is abandoned": (
        3,
        "get a, invalidate a, get a, cancel 0, get a, give 1 new",
        "a! a",
        "cancelled new new",
    ),
    "the queue keeps its order": (
        1,
        "get a, get b, get c, get b, cancel 1, give 0 x, give 1 y",
        "a b c",
        "x cancelled waiting y",
    ),
    "an abandoned fetch never starts": (
        1,
        "get a, get b, get c, cancel 1, give 0 x, give 1 y",
        "a c",
        "x cancelled y",
    ),
    "kept values need no place": (1, "get a, give 0 x, get b, get a", "a b", "x waiting x"),
}


def plays(limit, story, *wanted):
    expect(python(DRIVER, [limit, story]), list(wanted), story)


for name, row in STORIES.items():
    case(name, plays, *row)
finish()
