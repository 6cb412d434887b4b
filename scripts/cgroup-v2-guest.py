#!/usr/bin/python3
"""The first process of the machine that cgroup-v2-test starts. It is not to be run elsewhere."""

import atexit
import ctypes
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

TOP = Path("/sys/fs/cgroup")
TASKS = Path("/srv/tasks")
USER = 1000
CONTROLLERS = "+memory +cpu +pids"
LIMITS = {"memory", "cpus", "process count"}
SOLUTIONS = {
    "memory": "(head -c 150M /dev/zero; sleep 5) | tail >/dev/null",
    "plain": "nproc; getconf _NPROCESSORS_ONLN",
    "processes": "exec sh -c 'for i in $(seq 26); do sleep 9 & done; wait; exit 1'",
}


def boot() -> None:
    os.environ["PATH"] = "/usr/local/bin:/usr/sbin:/usr/bin"
    for command in (
        "mount -t proc none /proc",
        "mount -t sysfs none /sys",
        "mountpoint -q /dev || mount -t devtmpfs none /dev",
        f"mount -t cgroup2 -o nsdelegate none {TOP}",
        "fallocate -l 512M /swap && chmod 600 /swap && mkswap -q /swap && swapon /swap",
        f"useradd --create-home --uid {USER} user",
    ):
        subprocess.run(command, shell=True, check=True)
    module = Path("/overlay.ko").read_bytes()
    assert ctypes.CDLL(None).init_module(module, len(module), b"") == 0
    for name, solution in SOLUTIONS.items():
        write_task(TASKS / name, solution)
    write_task(TASKS.with_name("sleeper"), "sleep 600")


def write_task(folder: Path, solution: str) -> None:
    files = {
        "task.toml": '[environment]\ndocker_image = "host"\nnetwork_mode = "no-network"\n'
        "memory_mb = 64\ncpus = 0.5\n",
        "environment/docker-compose.yaml": "services:\n  main:\n    pids_limit: 20\n",
        "instruction.md": "Do it.\n",
        "solution/solve.sh": f"#!/bin/bash\n{solution}\n",
        "tests/test.sh": "#!/bin/bash\necho 1 >/logs/verifier/reward.txt\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def delegate(name: str) -> Path:
    """Hand a new group to the user, as systemd does."""
    group = TOP / name
    group.mkdir()
    for path in (group, group / "cgroup.procs", group / "cgroup.subtree_control"):
        os.chown(path, USER, USER)
    return group


def start(group: Path, uid: int, *command: str | Path) -> subprocess.Popen[bytes]:
    home = "/home/user" if uid else "/root"
    become = f"setpriv --reuid {uid} --regid {uid} --clear-groups"
    script = f'echo $$ >{group}/cgroup.procs && exec {become} "$@"'
    env = {"PATH": os.environ["PATH"], "HOME": home}
    return subprocess.Popen(
        ["sh", "-c", script, "sh", *command], cwd=home, env=env, stdout=subprocess.PIPE
    )


def trialrun(group: Path, uid: int, *arguments: str | Path) -> Any:
    process = start(group, uid, "trialrun", *arguments, "--json")
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return json.loads(output)


def our_groups() -> list[Path]:
    return list(TOP.rglob("trialrun-*"))


def wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.5)


def check(name: str, group: Path, uid: int, enforced: set[str]) -> None:
    trialrun(group, uid, "run", TASKS, "-a", "oracle", "--name", name)
    for number, task in enumerate(SOLUTIONS, 1):
        shown = trialrun(group, uid, "show", f"{name}/{number}")
        last = shown["history"][-1]
        assert LIMITS & set(last["isolation"]["enforced"]) == enforced, shown
        assert set(last["isolation"]["watched"]) == LIMITS - enforced - {"cpus"}, shown
        if task == "plain":
            assert (last["ended"], shown["agent_output"]) == ("finished", "1\n1\n"), shown
        else:
            assert last["ended"] == "limit", shown
            assert task in str(last["notes"]), shown
    assert not our_groups()
    print(f"passed: {name}", flush=True)


def check_killed(group: Path) -> None:
    harness = start(group, USER, "trialrun", "run", TASKS.with_name("sleeper"), "-a", "oracle")
    wait_until(lambda: any((it / "cgroup.procs").read_text() for it in our_groups()))
    [made] = our_groups()
    settings = [(made / it).read_text() for it in ("cpu.max", "memory.swap.max", "pids.max")]
    assert settings == ["50000 100000\n", "0\n", "20\n"], settings
    harness.kill()
    harness.wait()
    wait_until(lambda: not (made / "cgroup.procs").read_text())
    trialrun(group, USER, "run", TASKS / "plain", "-a", "oracle")
    assert not our_groups()
    print("passed: killed", flush=True)


def main() -> None:
    if os.getpid() != 1:
        sys.exit(__doc__)
    boot()
    print(f"Linux {os.uname().release}", flush=True)
    check("root", TOP, 0, LIMITS)

    scope = delegate("scope")
    check("alone-in-a-delegated-group", scope, USER, LIMITS)
    assert not (scope / "cgroup.subtree_control").read_text().strip()

    (delegate("user") / "cgroup.subtree_control").write_text(CONTROLLERS)
    terminal = delegate("user/terminal")
    start(terminal, USER, "sleep", "infinity")
    check("beside-a-shared-group", terminal, USER, LIMITS)
    check_killed(terminal)

    (terminal / "memory.max").write_text("700M")
    check("in-a-shared-group-with-a-limit", terminal, USER, set())
    print("all passed", flush=True)


if __name__ == "__main__":
    atexit.register(time.sleep, 1)  # The console is slow, and the machine stops with this process.
    main()
