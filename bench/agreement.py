#!/usr/bin/env python3
"""Check that trialrun and Harbor give the same rewards. Run bench/setup first, and this as root.

The tasks are those of the test `harbor`, which holds trialrun to the rewards recorded here.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tomllib
from collections import defaultdict
from pathlib import Path

import harnesses
import workload
from measure import RELEASE, SOURCE, WORK, BenchError, scratch_folder

FIXTURES = SOURCE / "crates/trialrun/tests/cli/harbor"
RECORD = FIXTURES / "rewards.json"
AGENTS = ("oracle", "nop")

# By task, then by agent, then by metric. A trial that could not be graded has None.
Rewards = dict[str, dict[str, dict[str, float] | None]]


def write_tasks(folder: Path, only: list[str]) -> Path:
    table = tomllib.loads((FIXTURES / "tasks.toml").read_text())
    if unknown := set(only) - set(table["task"]):
        raise BenchError(f"no task is named {', '.join(sorted(unknown))}")
    for task in only or table["task"]:
        for name, text in (table["defaults"] | table["task"][task]).items():
            if text:
                path = folder / task / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text.replace("debian:bookworm-slim", workload.IMAGE))
                path.chmod(0o755 if path.suffix == ".sh" else 0o644)
    return folder


def from_harbor(work: Path, scratch: Path, tasks: Path) -> Rewards:
    rewards: Rewards = defaultdict(dict)
    with harnesses.harbor(work, scratch) as harbor:
        # This Docker has no buildx, without which Compose can only use the classic builder.
        harbor.launcher.env["DOCKER_BUILDKIT"] = "0"
        for agent in AGENTS:
            out = scratch / f"harbor-{agent}"
            # Through a bind mount, one agent's work would stay in the task for the next.
            fresh = shutil.copytree(tasks, scratch / f"tasks-{agent}")
            options = ["-a", agent, "-n", "2", "--yes", "--quiet"]
            harbor.launcher.run([*harbor.program, "run", "-p", fresh, "-o", out, *options])
            for path in sorted(out.glob("*/*/result.json")):
                result = json.loads(path.read_bytes())
                task, verdict = result["task_name"], result["verifier_result"]
                rewards[task][agent] = verdict and verdict["rewards"]
                if error := result["exception_info"]:
                    said = f"{error['exception_type']}: {error['exception_message'][-600:]}"
                    print(f"Harbor, {task}, {agent}: {said}", file=sys.stderr)
    return rewards


def from_trialrun(work: Path, scratch: Path, tasks: Path, binary: Path) -> Rewards:
    rewards: Rewards = defaultdict(dict)
    with harnesses.trialrun(work, scratch, binary, None) as trialrun:
        launcher = trialrun.launcher
        command = [*trialrun.program, "run", tasks, "-n", "2", "--json"]
        command += [f"--agent={agent}" for agent in AGENTS]
        # One task is never ready, so the exit code is not 0.
        ran = subprocess.run(
            command, cwd=launcher.home, env=launcher.env, capture_output=True, check=False
        )
    if not ran.stdout:
        raise BenchError(ran.stderr.decode(errors="replace"))
    for trial in json.loads(ran.stdout)["trials"]:
        # The score, since an integrity check may withhold a reward that the tests gave.
        score = trial["score"]
        metrics = None if score is None else trial["metrics"] | {"reward": score}
        rewards[trial["task"]][trial["agent"]] = metrics
    return rewards


def count_differences(harbors: Rewards, ours: Rewards) -> int:
    differences = 0
    for task in sorted(ours):
        for agent in AGENTS:
            theirs, own = harbors.get(task, {}).get(agent, "no trial"), ours[task][agent]
            differences += theirs != own
            outcome = f"both {own}" if theirs == own else f"HARBOR {theirs}, TRIALRUN {own}"
            print(f"{task:30}{agent:8}{outcome}")
    print(f"{len(ours)} tasks, {len(ours) * len(AGENTS)} trials, {differences} differences")
    return differences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help="only these")
    parser.add_argument("--binary", type=Path, default=RELEASE)
    parser.add_argument("--work", type=Path, default=WORK)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--record", action="store_true", help="run only Harbor; keep its rewards")
    mode.add_argument("--recorded", action="store_true", help="run only trialrun")
    args = parser.parse_args()
    recorded: Rewards = json.loads(RECORD.read_bytes())
    with scratch_folder(Path("/var/tmp")) as scratch:
        tasks = write_tasks(scratch / "tasks", args.tasks)
        harbors = recorded if args.recorded else from_harbor(args.work, scratch, tasks)
        if args.record:
            rows = sorted(((recorded if args.tasks else {}) | harbors).items())
            lines = ",\n".join(f"  {json.dumps(task)}: {json.dumps(row)}" for task, row in rows)
            RECORD.write_text(f"{{\n{lines}\n}}\n")
        elif count_differences(harbors, from_trialrun(args.work, scratch, tasks, args.binary)):
            sys.exit(1)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"bench/agreement.py: {error}")
