#!/usr/bin/env python3
"""Build the test suite's Dockerfiles with Docker and with trialrun, and compare the files.

Needs root, and the work folder of bench/setup. Docker 20.10 reads no heredocs, so Buildah builds
the Dockerfile that has them. With --record, the listings are kept for the test suite.
"""

import argparse
import difflib
import json
import shutil
import sys
import tempfile
from pathlib import Path

from docker_engine import docker_engine
from measure import RELEASE, WORK, BenchError, Command, Launcher

FIXTURES = Path(__file__).resolve().parents[1] / "crates/trialrun/tests/cli/builds"
BASE = "debian:bookworm-slim"
SECRET = "a-secret-for-builds"
LISTING = (FIXTURES / "listing.sh").read_text()


def write_task(dockerfile: Path, launcher: Launcher) -> Path:
    task = launcher.home / "tasks" / dockerfile.stem
    for part in ["environment", "solution", "tests"]:
        (task / part).mkdir(parents=True)
    launcher.run(["env", "-C", task / "environment", "bash", FIXTURES / "context.sh"])
    shutil.copyfile(dockerfile, task / "environment/Dockerfile")
    (task / "task.toml").write_text("")
    (task / "instruction.md").write_text("List the files.\n")
    (task / "solution/solve.sh").write_text(LISTING)
    (task / "tests/test.sh").write_text("echo 1 >/logs/verifier/reward.txt\n")
    return task


def by_trialrun(task: Path, trialrun: Path, launcher: Launcher) -> str:
    launcher.run([trialrun, "run", task, "-a", "oracle", "--name", task.name, "--allow-env=TOKEN"])
    shown = launcher.run([trialrun, "show", f"{task.name}/1", "--json"])
    return str(json.loads(shown.stdout)["agent_output"])


def by_engine(task: Path, buildah: Path | None, launcher: Launcher) -> str:
    flags: Command = ["--secret", f"id=TOKEN,src={launcher.home}/token", "-t", task.name]
    if buildah:
        state = launcher.home / "buildah"
        policy = launcher.home / "policy.json"
        policy.write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
        own: Command = ["unshare", "--mount", buildah, "--storage-driver=overlay"]
        own = [*own, "--root", state / "root", "--runroot", state / "run"]
        trust: Command = ["--signature-policy", policy]
        launcher.run([*own, "pull", *trust, f"docker-archive:{launcher.home}/base.tar"])
        how: Command = ["--runtime", buildah.with_name("runc"), "--network=none", "--pull=never"]
        how = [*how, "--format=docker", "--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096"]
        launcher.run([*own, "build", *trust, *how, *flags, task / "environment"])
        archive = launcher.home / f"{task.name}.tar"
        launcher.run([*own, "push", *trust, task.name, f"docker-archive:{archive}:{task.name}"])
        launcher.run(["docker", "load", "-i", archive])
    else:
        launcher.run(["docker", "build", "--progress=plain", *flags, task / "environment"])
    return launcher.run(["docker", "run", "--rm", task.name, "sh", "-c", LISTING]).stdout


def compare(options: argparse.Namespace, launcher: Launcher) -> bool:
    trialrun = options.trialrun.resolve()
    launcher.env |= {"DOCKER_BUILDKIT": "1", "TOKEN": SECRET, "TRIALRUN_OFFLINE": "1"}
    (launcher.home / "token").write_text(SECRET)
    launcher.run([trialrun, "image", "import", options.work / "rootfs.tar", BASE])
    launcher.run(["docker", "import", options.work / "rootfs.tar", BASE])
    launcher.run(["docker", "save", "-o", launcher.home / "base.tar", BASE])
    all_agree = True
    for dockerfile in sorted(FIXTURES.glob(f"dockerfiles/{options.only}.dockerfile")):
        task = write_task(dockerfile, launcher)
        buildah = options.buildah if "<<" in dockerfile.read_text() else None
        builder = "Buildah" if buildah else "Docker"
        try:
            theirs = by_engine(task, buildah, launcher)
            if options.record:
                dockerfile.with_suffix(".listing").write_text(theirs)
            ours = by_trialrun(task, trialrun, launcher)
        except BenchError as error:
            print(f"{task.name}: {error}")
            all_agree = False
            continue
        verdict = "the same as" if ours == theirs else "NOT the same as"
        print(f"{task.name}: {len(theirs.splitlines())} lines, {verdict} {builder}'s")
        lines = [text.splitlines(keepends=True) for text in (theirs, ours)]
        sys.stdout.writelines(difflib.unified_diff(lines[0], lines[1], builder, "trialrun", n=0))
        all_agree &= ours == theirs
    return all_agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trialrun", type=Path, default=RELEASE)
    parser.add_argument("--work", type=Path, default=WORK)
    parser.add_argument("--buildah", type=Path, help="default: the one in the work folder")
    parser.add_argument("--only", default="*", help="a pattern for the Dockerfiles' names")
    parser.add_argument("--record", action="store_true")
    options = parser.parse_args()
    options.buildah = options.buildah or options.work / "buildah/bin/buildah"
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        launcher = Launcher(Path(folder) / "home")
        with docker_engine(options.work, launcher):
            return 0 if compare(options, launcher) else 1


if __name__ == "__main__":
    sys.exit(main())
