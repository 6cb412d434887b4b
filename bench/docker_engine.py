"""A private Docker engine, from the programs that bench/setup unpacked."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from measure import SYSTEM_PATH, BenchError, Command, Launcher, children_by_parent, wait_until

CGROUPS = Path("/sys/fs/cgroup")
START_SECONDS = 60


@contextmanager
def docker_engine(work: Path, launcher: Launcher) -> Iterator[Command]:
    """Point the launcher's docker at a new engine; yield the prefix that enters its network."""
    state = launcher.home
    cgroup = f"trialrun-bench-{os.getpid()}"
    programs = work / "docker/usr"
    launcher.env["PATH"] = f"{programs}/bin:{programs}/sbin:{SYSTEM_PATH}"
    launcher.env["LD_LIBRARY_PATH"] = ":".join(map(str, work.glob("docker/**/*-linux-gnu")))
    launcher.env["DOCKER_HOST"] = f"unix://{state}/docker.sock"
    plugins = state / ".docker/cli-plugins"
    plugins.mkdir(parents=True)
    (plugins / "docker-compose").symlink_to(work / "compose/bin/docker-compose")

    command: Command = [
        *("setpriv", "--pdeathsig", "KILL"),
        *("unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"),
        *(Path(__file__).resolve().with_name("private-dockerd"), state, cgroup),
    ]
    log_path = state / "engine.log"
    with log_path.open("wb") as log, launcher.start(command, log, log) as engine:
        try:
            wait_until(lambda: engine.poll() is not None or answers(launcher), START_SECONDS)
            if not answers(launcher):
                raise BenchError(f"Docker did not start:\n{log_path.read_text()[-2000:]}")
            yield ["nsenter", f"--net=/proc/{engine.pid}/ns/net"]
        finally:
            # The kernel ends a pid namespace with its first process; unshare waits for that.
            if engine.poll() is None:
                for first in children_by_parent()[engine.pid]:
                    os.kill(first, signal.SIGKILL)
                    engine.wait()
            remove_cgroup(cgroup)


def answers(launcher: Launcher) -> bool:
    with suppress(BenchError):
        launcher.run(["docker", "version"])
        return True
    return False


def remove_cgroup(name: str) -> None:
    """Version 2 has one hierarchy; version 1 has one for each controller."""
    for top in [CGROUPS / name, *CGROUPS.glob(f"*/{name}")]:
        for folder, _, _ in os.walk(top, topdown=False):
            os.rmdir(folder)
