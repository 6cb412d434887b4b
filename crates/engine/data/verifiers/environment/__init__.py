"""Tasks that trialrun runs and grades, as an environment for verifiers."""

from typing import Any

import verifiers.v1 as vf

from .harness import TrialHarness
from .taskset import TrialTaskset

__all__ = ["TrialEnv", "TrialHarness", "TrialTaskset", "load_environment"]


class TrialEnvConfig(vf.EnvConfig):
    # trialrun makes the sandbox. The default runtime would rent a second one, and leave it idle.
    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig(type="subprocess"))


class TrialEnv(vf.Env[TrialEnvConfig]):
    async def run(self, task: vf.Task[Any, Any, Any], agents: vf.Agents) -> None:
        await agents.agent.run(task)


def load_environment(**taskset: Any) -> TrialEnv:
    """Takes the settings of `TrialTasksetConfig`, such as `split="eval"`."""
    return TrialEnv(TrialEnvConfig.model_validate({"taskset": {**taskset, "id": __name__}}))
