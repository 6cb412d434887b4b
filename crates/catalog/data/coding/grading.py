"""What the suite's graders share. Submitted code is only ever run, through $UNTRUSTED."""

import contextlib
import json
import os
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

VERDICT = Path("/logs/verifier")
KILLED = (137, -9)
# After so many hangs the rest of the tests fail unrun, so that grading ends in time.
MAX_HANGS = 3

Test = Callable[..., object]
tests: list[tuple[str, Test, tuple[Any, ...]]] = []


class Failure(Exception):
    pass


def case(name: str, function: Test, *arguments: Any) -> None:
    tests.append((name, function, arguments))


def test(function: Test) -> Test:
    case(function.__name__.replace("_", " "), function)
    return function


def require(holds: object, message: str) -> None:
    if not holds:
        raise Failure(message)


def expect(got: object, wanted: object, what: str = "result") -> None:
    require(got == wanted, f"{what}: expected {wanted!r:.300}, got {got!r:.300}")


def untrusted(seconds: int, *command: str) -> list[str]:
    """`timeout` leads a process group, and kills all of it."""
    return [*os.environ.get("UNTRUSTED", "").split(), "timeout", "-sKILL", str(seconds), *command]


def run(*command: str, stdin: str = "", seconds: int = 60) -> subprocess.CompletedProcess[str]:
    ran = subprocess.run(
        untrusted(seconds, *command),
        input=stdin,
        capture_output=True,
        check=False,
        cwd="/app",
        encoding="utf-8",
        errors="replace",
        timeout=seconds + 10,
    )
    if ran.returncode in KILLED:
        raise TimeoutError(f"it was killed, or took over {seconds} seconds")
    return ran


def python(source: str, given: object = None) -> Any:
    """Runs a driver that imports from /app, finds `given`, and leaves `result`."""
    start = "import json, sys\nsys.path.insert(0, '/app')\ngiven = json.load(sys.stdin)\n"
    end = "\nprint('\\n' + json.dumps(result))"
    ran = run("python3", "-IBc", start + source + end, stdin=json.dumps(given))
    require(ran.returncode == 0 and ran.stdout, f"exit {ran.returncode}: {ran.stderr[-400:]}")
    return json.loads(ran.stdout.splitlines()[-1])


@contextlib.contextmanager
def started(*command: str, seconds: int = 120) -> Iterator[subprocess.Popen[bytes]]:
    """A program to talk to. It ends with the block, by SIGKILL."""
    process = subprocess.Popen(
        untrusted(seconds, "bash", "-c", 'echo $PPID; exec "$@"', "-", *command),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd="/app",
    )
    assert process.stdout
    group = int(process.stdout.readline())
    try:
        yield process
    finally:
        run("bash", "-c", f"kill -KILL -- -{group}")
        process.wait(10)


def finish(reward: Callable[[], float] | None = None) -> None:
    """Runs the tests. The reward is 1 if all pass, unless the task has its own rule."""
    report, passed, hangs = ElementTree.Element("testsuite"), 0, 0
    for name, function, arguments in tests:
        entry = ElementTree.SubElement(report, "testcase", name=name)
        try:
            require(hangs < MAX_HANGS, "not run, after earlier tests hung")
            function(*arguments)
        except Exception as error:  # noqa: BLE001 (wrong output can break a test in any way)
            hangs += isinstance(error, TimeoutError | subprocess.TimeoutExpired)
            why = str(error) if isinstance(error, Failure) else repr(error)
            ElementTree.SubElement(entry, "failure", message=ascii(why)[1:-1][:1000])
            # An agent with another attempt reads this, so the reason is only in the report.
            print("failed:", name)
        else:
            passed += 1
    print(f"{passed} of {len(tests)} tests passed")
    ElementTree.ElementTree(report).write(VERDICT / "tests.xml")
    score = reward() if reward else float(passed == len(tests))
    metrics = {"reward": score, "tests_passed": passed / len(tests)}
    (VERDICT / "reward.json").write_text(json.dumps(metrics))
