#!/usr/bin/env python3
"""Time an agent's actions in `pump`, over HTTP from its sandbox, from step 1 to step 10,000.

The store is on a memory file system, so that the log's sync to disk costs nothing. Give another
--scratch to see what a disk adds. A trial is also judged, which replays every step.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import median, quantiles

from measure import RELEASE, BenchError, Launcher, describe_machine, run_script, scratch_folder

LIMIT_MS = 1.0
# A late action may take this many times as long as an early one, which allows for noise.
LIMIT_GROWTH = 1.25
WINDOW = 500

TASK = """\
[environment]
docker_image = "host"
workdir = "/app"
network_mode = "no-network"

[trialrun.world]
name = "pump"
profile = "long"
seed = 1
max_actions = {steps}
"""

# A bare socket, so that the time is the world's and not an HTTP library's.
AGENT = """\
import json, os, socket, time, urllib.parse

url = urllib.parse.urlsplit(os.environ["TRIALRUN_WORLD"])
line = socket.create_connection((url.hostname, url.port))
line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
replies = line.makefile("rb")

def ask(operation, **request):
    body = json.dumps(request)
    sent = f"POST {url.path}/{operation} HTTP/1.1\\r\\nContent-Length: {len(body)}\\r\\n\\r\\n{body}"
    began = time.perf_counter()
    line.sendall(sent.encode())
    while (header := replies.readline()) != b"\\r\\n":
        if header.startswith(b"content-length"):
            size = int(header.split()[1])
    answer = replies.read(size)
    return (time.perf_counter() - began) * 1000, json.loads(answer)

seen, times = ask("observe")[1], []
while seen["standing"] == "running":
    action = {"action_name": "wait", "arguments": {"hours": 1}, "request_id": str(len(times))}
    took, result = ask("invoke", decision_id=seen["decision_id"], **action)
    assert result["status"] == "accepted", result
    seen = result["next_observation"]
    times.append(round(took, 4))
print(json.dumps(times))
"""


def measure(launcher: Launcher, binary: Path, steps: int) -> bool:
    """Print the figures, and say whether they are within the limits."""
    task = launcher.home / "pump"
    task.mkdir()
    (task / "task.toml").write_text(TASK.format(steps=steps))
    (task / "instruction.md").write_text("Wait.\n")
    launcher.run([binary, "run", task, "-a", "./waiter", "--name", "timed"])
    story = json.loads(launcher.run([binary, "show", "timed/1", "--json"]).stdout)
    if story["ended"] != "finished" or story["metrics"]["actions"] != steps:
        raise BenchError(f"it did not take {steps} actions: {story['agent_output'][-500:]}")
    times: list[float] = json.loads(story["agent_output"])
    early, late = median(times[9 : 9 + WINDOW]), median(times[-WINDOW:])
    replay = story["history"][-1]["timing"]["judge_ms"]
    print(
        f"median {median(times):.3f} ms, 99th percentile "
        f"{quantiles(times, n=100)[-1]:.3f} ms; from step 10 {early:.3f} ms, "
        f"up to step {steps} {late:.3f} ms; replay {replay:.0f} ms"
    )
    return median(times) < LIMIT_MS and late <= early * LIMIT_GROWTH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=RELEASE)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--scratch", type=Path, default=Path("/dev/shm"), help="for the store")
    parser.add_argument("--cache", type=Path, default=Path("/var/tmp"), help="for the sandboxes")
    args = parser.parse_args()
    if args.steps < 2 * WINDOW + 10:
        parser.error(f"it takes at least {2 * WINDOW + 10} steps")
    if not args.binary.is_file():
        parser.error(f"there is no {args.binary}; run `cargo build --release`")

    with scratch_folder(args.scratch) as folder, scratch_folder(args.cache) as cache:
        print(describe_machine(folder))
        launcher = Launcher(folder / "project")
        launcher.env["TRIALRUN_CACHE"] = str(cache)
        agent = launcher.home / "waiter"
        agent.mkdir()
        (agent / "agent.toml").write_text('command = "python3 /agent/main.py"\n')
        (agent / "main.py").write_text(AGENT)
        within = measure(launcher, args.binary.resolve(), args.steps)
    print(f"{'within' if within else 'OVER'} {LIMIT_MS} ms and {LIMIT_GROWTH} times")
    sys.exit(not within)


if __name__ == "__main__":
    run_script(main)
