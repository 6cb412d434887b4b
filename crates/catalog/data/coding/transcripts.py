"""Builds the program, and compares what it prints with each case of cases.txt."""

from pathlib import Path

from grading import case, expect, finish, require, run, test


@test
def it_builds():
    ran = run("sh", "-c", "[ ! -e /app/build ] || /app/build", seconds=300)
    require(ran.returncode == 0, ran.stderr[-600:])


def prints(given, wanted):
    expect(run("/app/run", stdin=given).stdout.splitlines(), wanted.splitlines())


for entry in Path("/tests/cases.txt").read_text().split("=== ")[1:]:
    name, rest = entry.split("\n", 1)
    case(name, prints, *rest.split("---\n"))
finish()
