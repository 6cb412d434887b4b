"""The trivial task: a shell solution writes one file and a shell test checks it."""

from pathlib import Path

IMAGE = "trialrun-bench:bookworm"

# The network stays Harbor's default, public: to restrict it, Harbor adds a second container.
TASK_TOML = f"""\
[environment]
docker_image = "{IMAGE}"
workdir = "/srv"
"""


def solution(word: str) -> str:
    return f"echo {word} > answer.txt"


def test(word: str) -> str:
    return f"[[ $(< answer.txt) == {word} ]]"


def write_task(folder: Path, word: str = "hello") -> Path:
    grade = f"if {test(word)}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"
    files = {
        "task.toml": TASK_TOML,
        "instruction.md": f"Write the word {word} to answer.txt.\n",
        "solution/solve.sh": f"#!/bin/bash\n{solution(word)}\n",
        "tests/test.sh": f"#!/bin/bash\n{grade}\n",
    }
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if path.suffix == ".sh" else 0o644)
    return folder


def write_distinct_tasks(folder: Path, count: int) -> Path:
    """No two have the same instruction, solution, test or answer."""
    for number in range(count):
        write_task(folder / f"task-{number:05}", f"hello{number}")
    return folder
