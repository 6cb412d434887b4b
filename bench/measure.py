"""Run a command and measure its time or memory. Nothing that it starts outlives the call."""

import ctypes
import os
import platform
import pwd
import select
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

Command = Sequence[str | Path]

SOURCE = Path(__file__).resolve().parent.parent
RELEASE = SOURCE / "target/release/trialrun"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
WORK = CACHE / "trialrun-bench"

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
GRACE_SECONDS = 15
SAMPLE_SECONDS = 0.01
SYS_KCMP = {"x86_64": 312, "aarch64": 272}
KCMP_VM = 1
LIBC = ctypes.CDLL(None)


class BenchError(Exception):
    """The benchmark cannot give a figure that can be trusted."""


@dataclass(frozen=True)
class Finished:
    seconds: float
    stdout: str


class Launcher:
    """Starts commands in a new folder that is also their home, with none of our variables."""

    def __init__(self, home: Path, user: pwd.struct_passwd | None = None) -> None:
        home.mkdir()
        if user:
            os.chown(home, user.pw_uid, user.pw_gid)
        self.home = home
        self.user = user
        self.env = {"PATH": SYSTEM_PATH, "HOME": str(home), "TMPDIR": str(home), "LANG": "C.UTF-8"}

    @contextmanager
    def start(
        self, command: Command, stdout: IO[bytes], stderr: IO[bytes]
    ) -> Iterator[subprocess.Popen[bytes]]:
        process = subprocess.Popen(
            command,
            cwd=self.home,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            user=self.user.pw_uid if self.user else None,
            group=self.user.pw_gid if self.user else None,
            extra_groups=[] if self.user else None,
        )
        try:
            yield process
        finally:
            stop(process)

    def run(self, command: Command, memory: "PeakMemory | None" = None) -> Finished:
        """Time a command that must succeed. Sampling its memory slows it."""
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            started = time.perf_counter()
            with self.start(command, stdout, stderr) as process:
                if memory:
                    memory.follow(process.pid)
                code = process.wait()
                seconds = time.perf_counter() - started
            if code != 0:
                said = (text_of(stdout)[-1000:] + text_of(stderr)[-2000:]).strip()
                raise BenchError(f"{shlex.join(map(str, command))} exited with {code}:\n{said}")
            return Finished(seconds, text_of(stdout))


def text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def stop(process: subprocess.Popen[bytes]) -> None:
    """Interrupt a process group as Ctrl-C would, then kill what is left of it."""
    if process.poll() is not None:
        return
    os.killpg(process.pid, signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def children_by_parent() -> dict[int, list[int]]:
    children: dict[int, list[int]] = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2]
            children[int(after_name.split()[1])].append(int(pid))
    return children


def pss_bytes(pid: int) -> int:
    """Proportional set size: a page that n processes share counts 1/n. Zero once it has ended."""
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
            if line.startswith("Pss:"):
                return int(line.split()[1]) * 1024
    return 0


def share_address_space(parent: int, child: int) -> bool:
    """Between vfork and exec, a child reports all of its parent's memory as its own."""
    return bool(LIBC.syscall(SYS_KCMP[platform.machine()], parent, child, KCMP_VM, 0, 0) == 0)


@dataclass
class PeakMemory:
    """The highest PSS seen, in bytes, of a process and of it with all its descendants."""

    process: int = 0
    tree: int = 0
    interval: float = SAMPLE_SECONDS

    def follow(self, child: int) -> None:
        """Returns at the moment that it ends."""
        with open(os.pidfd_open(child), "rb", buffering=0) as ending:
            self.sample(child)
            while not select.select([ending], [], [], self.interval)[0]:
                self.sample(child)

    def sample(self, root: int) -> None:
        children = children_by_parent()

        def below(parent: int) -> int:
            return sum(
                (0 if share_address_space(parent, child) else pss_bytes(child)) + below(child)
                for child in children[parent]
            )

        own = pss_bytes(root)
        self.process = max(self.process, own)
        self.tree = max(self.tree, own + below(root))


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A folder that any user may enter, removed even after Ctrl-C, SIGTERM or a hang-up."""
    endings = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def ignore_endings() -> None:
        for ending in endings:
            signal.signal(ending, signal.SIG_IGN)

    def interrupt(*_: object) -> None:
        ignore_endings()  # A second Ctrl-C must not cut the clean-up short.
        raise KeyboardInterrupt

    previous = {ending: signal.signal(ending, interrupt) for ending in endings}
    umask = os.umask(0o022)
    folder = Path(tempfile.mkdtemp(prefix="trialrun-bench-", dir=parent)).resolve()
    try:
        folder.chmod(0o755)
        yield folder
    finally:
        ignore_endings()
        subprocess.run(["rm", "-rf", "--one-file-system", folder], check=False)
        os.umask(umask)
        for ending, handler in previous.items():
            signal.signal(ending, handler)


def describe_machine(folder: Path) -> str:
    def field(file: str, name: str) -> str:
        lines = (line.partition(":") for line in Path(file).read_text().splitlines())
        return next((value.strip() for key, _, value in lines if key.strip() == name), "")

    cpu = field("/proc/cpuinfo", "model name") or platform.machine()
    gibibytes = int(field("/proc/meminfo", "MemTotal").split()[0]) / 2**20
    disk = subprocess.check_output(["df", "--output=fstype", folder], text=True).split()[-1]
    return (
        f"{len(os.sched_getaffinity(0))} cores ({cpu}), {gibibytes:.0f} GiB, {disk}, "
        f"Linux {platform.release()}, load average {os.getloadavg()[0]:.2f} at the start"
    )


def run_script(main: Callable[[], None]) -> None:
    """A failure ends the script with one line, not a traceback."""
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
