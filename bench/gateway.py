#!/usr/bin/env python3
"""Measure the gateway beside LiteLLM's proxy, and what a warm agent adds to a trial's start.

First run `scripts/agent-peers litellm`, and
`cargo build --release -p trialrun -p trialrun-scripted`.
"""

import argparse
import json
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any

from measure import (
    CACHE,
    RELEASE,
    BenchError,
    Command,
    Launcher,
    describe_machine,
    run_script,
    scratch_folder,
    text_of,
    wait_until,
)
from throughput import number, positive

LOAD = Path(__file__).resolve().with_name("gateway_load.py")
KEY = "sk-bench-0123456789abcdef0123456789abcdef"
# What an agent's first install needs, to reach its registry.
INHERITED = ("SSL_CERT_FILE", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy")

TASK = """
[environment]
docker_image = "host"
workdir = "/app"
network_mode = "no-network"

[[trialrun.checks]]
run = "true"
"""


@dataclass(frozen=True)
class Load:
    """`rate` is calls a second."""

    median_ms: float
    rate: float
    calls: int


@dataclass(frozen=True)
class Start:
    """Medians. `agent_ms` is the program's own run, of one model call."""

    start_ms: float
    agent_ms: float


@contextmanager
def serving(launcher: Launcher, command: Command, port: int | None = None) -> Iterator[str]:
    """Gives a server's address: on that port, or else the one that it prints."""

    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port or 0)) == 0

    with tempfile.TemporaryFile("a+b") as log, launcher.start(command, log, log) as process:
        is_up = listens if port else lambda: text_of(log).endswith("\n")
        wait_until(lambda: process.poll() is not None or is_up(), 300)
        if process.poll() is not None or not is_up():
            raise BenchError(f"{command[0]} did not start:\n{text_of(log)[-2000:]}")
        yield f"http://127.0.0.1:{port}" if port else text_of(log).strip()


class Bench:
    def __init__(self, args: argparse.Namespace, launcher: Launcher, model: str) -> None:
        self.args = args
        self.launcher = launcher
        self.model = model
        (launcher.home / "task").mkdir()
        (launcher.home / "task/task.toml").write_text(TASK)
        (launcher.home / "task/instruction.md").write_text("Say that you are done.\n")

    def load(self, url: str, calls: int) -> Load:
        variables = [f"OPENAI_BASE_URL={url}/v1", f"OPENAI_API_KEY={KEY}"]
        counts = [str(calls), str(self.args.connections)]
        command: Command = ["env", *variables, "python3", LOAD, *counts]
        return Load(**json.loads(self.launcher.run(command).stdout))

    def trialrun(self, *words: str) -> Any:
        return json.loads(self.launcher.run([self.args.binary, *words, "--json"]).stdout)

    def trials(self, agent: str, model: str, attempts: int) -> list[Any]:
        where = ["--base-url", self.model, "-n", "1", "-k", str(attempts)]
        run = self.trialrun("run", "task", "-a", agent, "-m", model, *where)
        if any(trial["ended"] != "finished" for trial in run["trials"]):
            raise BenchError(f"{agent} did not finish: {run['trials'][0]}")
        return [self.trialrun("show", trial["id"]) for trial in run["trials"]]

    def gateway(self) -> Load:
        """The load comes from an agent in a sandbox, since there is no other way in."""
        agent = self.launcher.home / "load"
        agent.mkdir()
        shutil.copy(LOAD, agent)
        command = f"python3 /agent/{LOAD.name} {self.args.calls} {self.args.connections}"
        (agent / "agent.toml").write_text(f"command = '{command}'\n")
        [shown] = self.trials("./load", "openai/m", 1)
        load, trial = Load(**json.loads(shown["agent_output"])), shown["history"][-1]
        if trial["usage"]["calls"] != load.calls or trial["notes"] or not trial["calls"]:
            raise BenchError(f"not every call was metered and recorded: {trial}")
        return load

    def litellm(self) -> Load:
        """One worker, with no database, logging or recording."""
        route = {"model": "openai/m", "api_base": f"{self.model}/v1", "api_key": KEY}
        config = self.launcher.home / "litellm.yaml"
        config.write_text(
            json.dumps({"model_list": [{"model_name": "m", "litellm_params": route}]})
        )
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command: Command = [
            *("env", "LITELLM_LOCAL_MODEL_COST_MAP=True", "LITELLM_LOG=ERROR"),
            *("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True", f"LITELLM_MASTER_KEY={KEY}"),
            *(self.args.litellm, "--config", config, "--host", "127.0.0.1", "--port", str(port)),
        ]
        with serving(self.launcher, command, port) as url:
            return self.load(url, self.args.litellm_calls)

    def start(self, agent: str) -> Start:
        warm = self.trials(agent, "anthropic/m", self.args.trials + 1)[1:]
        timings = [trial["history"][-1]["timing"] for trial in warm]
        return Start(*(median(it[key] for it in timings) for key in ("start_ms", "agent_ms")))


def markdown(loads: dict[str, Load], starts: dict[str, Start], args: argparse.Namespace) -> str:
    lines = [
        f"| Route | Median, ms | Added, ms | Calls a second, {args.connections} at once |",
        "|---|---|---|---|",
    ]
    for name, load in loads.items():
        added = load.median_ms - loads["direct"].median_ms
        lines.append(f"| {name} | {load.median_ms:.2f} | {added:.2f} | {number(load.rate)} |")
    lines += [
        "",
        "| Agent | Trial's start, ms | Added, ms | Its own run, ms |",
        "|---|---|---|---|",
    ]
    for name, start in starts.items():
        added = start.start_ms - starts["nop"].start_ms
        lines.append(f"| {name} | {start.start_ms:.1f} | {added:.1f} | {start.agent_ms:.0f} |")
    return "\n".join(lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--binary", type=Path, default=RELEASE, help="(default: the release build)")
    add("--scripted", type=Path, default=RELEASE.with_name("trialrun-scripted"), help="the model")
    add("--litellm", type=Path, default=CACHE / "trialrun-testbed/litellm/bin/litellm")
    add("--calls", type=positive, default=2000, help="behind each figure (default: %(default)s)")
    add("--litellm-calls", type=positive, default=400, help="as it is slow (default: %(default)s)")
    add("--connections", type=positive, default=16, help="for throughput (default: %(default)s)")
    add("--agent", default="claude-code", help="the warm agent (default: %(default)s)")
    add("--trials", type=positive, default=31, help="behind each start (default: %(default)s)")
    add("--cache", type=Path, default=CACHE / "trialrun", help="where the agent is installed")
    add("--scratch", type=Path, default="/var/tmp", help="where runs write (default: %(default)s)")
    add("--json", action="store_true", help="print JSON instead of Markdown")
    args = parser.parse_args()
    for name in ("binary", "scripted", "litellm"):
        program = getattr(args, name).resolve()
        if not program.is_file():
            parser.error(f"{program} is missing; --help says how to get it")
        setattr(args, name, program)
    return args


def main() -> None:
    args = parse_arguments()
    machine = describe_machine(args.scratch)
    with scratch_folder(args.scratch) as scratch:
        launcher = Launcher(scratch / "home")
        launcher.env |= {name: os.environ[name] for name in INHERITED if name in os.environ}
        launcher.env |= {"TRIALRUN_CACHE": str(args.cache.resolve()), "OPENAI_API_KEY": KEY}
        with serving(launcher, [args.scripted]) as model:
            bench = Bench(args, launcher, model)
            loads = {
                "direct": bench.load(model, args.calls),
                "trialrun": bench.gateway(),
                "LiteLLM": bench.litellm(),
            }
            starts = {agent: bench.start(agent) for agent in ("nop", args.agent)}
    if args.json:
        figures = {
            "loads": {name: asdict(load) for name, load in loads.items()},
            "starts": {name: asdict(start) for name, start in starts.items()},
        }
        print(json.dumps({"machine": machine, **figures}, indent=2))
    else:
        print(f"{markdown(loads, starts, args)}\n\n{machine}")


if __name__ == "__main__":
    run_script(main)
