"""How each harness is set up, told to run the trivial task, and asked for its scores."""

import json
import pwd
import shutil
import uuid
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import workload
from docker_engine import docker_engine
from measure import BenchError, Command, Launcher, PeakMemory


@dataclass(frozen=True)
class Job:
    """Attempts at each of the tasks in a folder. No concurrency means the harness's default."""

    folder: Path
    tasks: int = 1
    attempts: int = 1
    concurrency: int | None = None

    @property
    def trials(self) -> int:
        return self.tasks * self.attempts

    def concurrency_option(self, flag: str) -> list[str]:
        return [flag, str(self.concurrency)] if self.concurrency else []


@dataclass
class Harness(ABC):
    launcher: Launcher
    program: Command

    @abstractmethod
    def arguments(self, job: Job, out: Path) -> Command: ...

    @abstractmethod
    def scores(self, stdout: str, out: Path) -> list[float | None]: ...

    def version(self) -> str:
        return self.launcher.run([*self.program, "--version"]).stdout.split()[-1]

    def time_help(self) -> float:
        return self.launcher.run([*self.program, "--help"]).seconds

    def time_job(self, job: Job, memory: PeakMemory | None = None) -> float:
        """Seconds from command to exit, into a new results folder. Every trial must score 1."""
        out = self.launcher.home / f"results-{uuid.uuid4().hex}"
        finished = self.launcher.run([*self.program, *self.arguments(job, out)], memory)
        scores = Counter(self.scores(finished.stdout, out))
        if scores != {1: job.trials}:
            found = ", ".join(f"{count} scored {score}" for score, count in scores.items())
            raise BenchError(
                f"{type(self).__name__} should score 1 in {job.trials} trials, "
                f"but {found or 'it recorded none'}"
            )
        return finished.seconds


class Trialrun(Harness):
    def arguments(self, job: Job, out: Path) -> Command:
        return [
            *("run", job.folder, "-a", "oracle", "-k", str(job.attempts), "--json"),
            *("--store", out),
            *job.concurrency_option("-n"),
        ]

    def scores(self, stdout: str, out: Path) -> list[float | None]:
        return [trial["score"] for trial in json.loads(stdout)["trials"]]


class Harbor(Harness):
    def arguments(self, job: Job, out: Path) -> Command:
        return [
            *("run", "-p", job.folder, "-a", "oracle", "-k", str(job.attempts), "--quiet"),
            *("--jobs-dir", out),
            *job.concurrency_option("-n"),
        ]

    def scores(self, stdout: str, out: Path) -> list[float | None]:
        results = (json.loads(path.read_bytes()) for path in out.glob("*/*/result.json"))
        verdicts = (result["verifier_result"] for result in results)
        return [verdict and verdict["rewards"]["reward"] for verdict in verdicts]


class Inspect(Harness):
    """Reads no task folder: inspect_task.py runs the same two commands."""

    def arguments(self, job: Job, out: Path) -> Command:
        return [
            *("eval", "inspect_task.py", "-T", f"trials={job.trials}", "--model", "none"),
            *("--display", "none", "--log-dir", out),
            *job.concurrency_option("--max-samples"),
        ]

    def scores(self, stdout: str, out: Path) -> list[float | None]:
        return [
            sample.get("scores", {}).get("shell_test", {}).get("value")
            for log in out.glob("*.eval")
            for sample in self.samples(log)
        ]

    def samples(self, log: Path) -> list[dict[str, Any]]:
        dump = self.launcher.run([*self.program, "log", "dump", log])
        return list(json.loads(dump.stdout).get("samples", []))


@contextmanager
def trialrun(
    work: Path, scratch: Path, binary: Path, user: pwd.struct_passwd | None
) -> Iterator[Harness]:
    launcher = Launcher(scratch / "trialrun", user)
    launcher.env["TRIALRUN_CACHE"] = str(launcher.home / "cache")
    # Copies, since another user may be unable to read the originals.
    program = launcher.home / "trialrun"
    rootfs = launcher.home / "rootfs.tar"
    shutil.copyfile(binary, program)
    program.chmod(0o755)
    shutil.copyfile(work / "rootfs.tar", rootfs)
    try:
        launcher.run([program, "image", "import", rootfs, workload.IMAGE])
        rootfs.unlink()
        yield Trialrun(launcher, [program])
    finally:
        # An ordinary user's rm cannot remove the files that subordinate ids own.
        with suppress(BenchError):
            launcher.run([program, "image", "remove", workload.IMAGE])


@contextmanager
def on_docker(work: Path, scratch: Path, binary: Path) -> Iterator[Harness]:
    launcher = Launcher(scratch / "on-docker")
    launcher.env |= {"TRIALRUN_CACHE": str(launcher.home / "cache"), "TRIALRUN_SANDBOX": "docker"}
    with docker_engine(work, launcher):
        launcher.run(["docker", "import", work / "rootfs.tar", workload.IMAGE])
        yield Trialrun(launcher, [binary.resolve()])


@contextmanager
def harbor(work: Path, scratch: Path) -> Iterator[Harness]:
    launcher = Launcher(scratch / "harbor")
    launcher.env |= {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    with docker_engine(work, launcher) as in_its_network:
        # With the usual SIGTERM, Docker waits 10 s for each of Harbor's containers to stop.
        context = launcher.home / "image"
        context.mkdir()
        (context / "Dockerfile").write_text("FROM imported\nSTOPSIGNAL SIGKILL\n")
        launcher.run(["docker", "import", work / "rootfs.tar", "imported"])
        launcher.run(["docker", "build", "--tag", workload.IMAGE, context])
        yield Harbor(launcher, [*in_its_network, work / "harbor/bin/harbor"])


@contextmanager
def inspect(work: Path, scratch: Path) -> Iterator[Harness]:
    launcher = Launcher(scratch / "inspect")
    for module in ("inspect_task.py", "workload.py"):
        shutil.copy(Path(__file__).with_name(module), launcher.home)
    yield Inspect(launcher, [work / "inspect/bin/inspect"])
