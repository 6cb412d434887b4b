"""Evaluates the installed `trialrun_sums` through the library, and prints what came of it."""

import asyncio
import contextlib
import json
import sys
from pathlib import Path

import trialrun_sums
import verifiers.v1 as vf
from prime_runs.projection import build_samples
from verifiers.v1.clients import EvalClientConfig

CLIENT = EvalClientConfig(base_url=sys.argv[1], api_key_var="OPENAI_API_KEY")
CONTEXT = vf.ModelContext(model="org/m", client=CLIENT, sampling=vf.SamplingConfig())


def sleepers():
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [file] * (file.read_bytes() == b"sleep\x00" + sys.argv[2].encode() + b"\x00")
        except OSError:
            continue
    return len(found)


async def evaluate(kind):
    env = trialrun_sums.load_environment(split="all", kind=kind)
    tasks = [task for task in env.taskset if task.data.name not in ("slow", "nosy")]
    async with env.serving():
        episodes = await asyncio.gather(*(env.run_episode(task, CONTEXT) for task in tasks))
    said = [node.message.content for it in episodes for node in it.traces[0].nodes]
    assert "Say OK." not in said, "a control would be trained on"
    Path(f"{kind}.json").write_text(json.dumps(build_samples(episodes)))
    return {
        it.task.data.name: it.traces[0].reward if it.ok else it.traces[0].last_error.type
        for it in episodes
    }


async def only_trace(name, **agent):
    taskset = {"id": "trialrun_sums", "split": "all", "names": [name]}
    config = trialrun_sums.TrialEnvConfig.model_validate({"taskset": taskset, "agent": agent})
    env = trialrun_sums.TrialEnv(config)
    (task,) = env.taskset
    async with env.serving():
        episode = await env.run_episode(task, CONTEXT)
    assert episode.ok, episode.traces[0].last_error
    return episode.traces[0]


async def limited():
    traces = await asyncio.gather(
        only_trace("slow", timeout={"rollout": 8}), only_trace("right", max_turns=1)
    )
    return {it.task.data.name: [it.reward, it.info["trialrun"]["ended"]] for it in traces}


async def nosy():
    """From a folder that the `host` image would show."""
    assert Path("/usr/share/common-licenses/GPL").exists()
    with contextlib.chdir("/usr/share/common-licenses"):
        return (await only_trace("nosy")).reward


async def cancel():
    env = trialrun_sums.load_environment(split="all", names=["slow"])
    (task,) = env.taskset
    async with env.serving(), asyncio.timeout(100):
        rollouts = [asyncio.create_task(env.run_episode(task, CONTEXT)) for _ in range(3)]
        while sleepers() < len(rollouts):
            await asyncio.sleep(0.1)
        for rollout in rollouts:
            rollout.cancel()
        await asyncio.gather(*rollouts, return_exceptions=True)
    return {"processes": sleepers(), "stores": len(list(Path.home().rglob("store")))}


async def main():
    results = {kind: await evaluate(kind) for kind in ("single-turn", "stateful")}
    results |= {"limited": await limited(), "nosy": await nosy()}
    print(json.dumps({**results, "left": await cancel()}))


asyncio.run(main())
