"""Tasks that trialrun runs and grades, as an environment for verifiers."""

import math
from typing import Any, Self

import verifiers.v1 as vf
from pydantic import model_validator

from .harness import TrialHarness, TrialHarnessConfig
from .taskset import TrialTaskset

__all__ = ["TrialEnv", "TrialHarness", "TrialTaskset", "load_environment"]


class TrialEnvConfig(vf.EnvConfig):
    # trialrun makes the sandbox. The default runtime would rent a second one, and leave it idle.
    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig(type="subprocess"))

    @model_validator(mode="after")
    def leave_the_deadline_to_trialrun(self) -> Self:
        """verifiers would end the trial ungraded, so a policy could stall to escape a 0."""
        seconds = self.agent.timeout.rollout
        harness = self.agent_harnesses()["agent"] if seconds else None
        if seconds and isinstance(harness, TrialHarnessConfig):
            flags = (f"--max-time={math.ceil(seconds)}", *harness.flags)
            if not any(it.startswith("--max-time") for it in harness.flags):
                harness = harness.model_copy(update={"flags": flags})
            timeout = self.agent.timeout.model_copy(update={"rollout": None})
            self.agent = self.agent.model_copy(update={"harness": harness, "timeout": timeout})
        return self


class TrialEnv(vf.Env[TrialEnvConfig]):
    async def run(self, task: vf.Task[Any, Any, Any], agents: vf.Agents) -> None:
        await agents.agent.run(task)


def load_environment(**taskset: Any) -> TrialEnv:
    """Takes the settings of `TrialTasksetConfig`, such as `split="eval"`."""
    return TrialEnv(TrialEnvConfig.model_validate({"taskset": {**taskset, "id": __name__}}))
