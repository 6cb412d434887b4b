"""Which tasks there are. Their rewards are the verdicts that the harness brings back."""

import json
from pathlib import Path
from typing import Literal

import verifiers.v1 as vf
from verifiers.v1.errors import ProviderError

PACKAGE = Path(__file__).resolve().parent

# The key of `Trace.info` that holds trialrun's account of the trial.
RESULT = "trialrun"

# What trialrun's gateway asks a provider that keeps failing.
CONTROL = "Say OK."

Kind = Literal["single-turn", "stateful"]


class TrialData(vf.TaskData):
    file: str
    kind: Kind
    split: Literal["train", "eval"]
    digest: str
    judge: str
    cluster: str | None = None


class TrialTask(vf.Task[TrialData]):
    @property
    def key(self) -> str:
        return f"{self.data.name}@{self.data.digest[:12]}"

    @vf.intercept
    def drop_control(self, response: vf.Response, trace: vf.Trace) -> None:  # type: ignore[type-arg]
        """An answered control must not be trained on, nor use up a turn.

        An error keeps it out of the trace, and the status 400 still tells the gateway that the
        provider is up.
        """
        follows_error = bool(trace.calls) and trace.calls[-1].error is not None
        is_asked = [it.content for it in trace.pending] == [CONTROL]
        if follows_error and is_asked and str(self.data.prompt).strip() != CONTROL:
            raise ProviderError("the control was answered, and is left out", status_code=400)

    @vf.reward
    async def verdict(self, trace: vf.Trace[TrialData]) -> float:
        result = trace.info.get(RESULT)
        if result is None:
            raise RuntimeError("no trial was graded: it was cut short, or another harness ran")
        if result["score"] is None:
            raise RuntimeError(f"the trial has no score: {result['fault'] or result['notes']}")
        return float(result["score"])


class TrialTasksetConfig(vf.TasksetConfig):
    split: Literal["train", "eval", "all"] = "train"
    names: list[str] | None = None
    """Take only these tasks of the split."""
    kind: Kind | None = None
    """In place of the kind that the package was exported as."""


class TrialTaskset(vf.Taskset[TrialTask, TrialTasksetConfig]):
    def load(self) -> list[TrialTask]:
        config = self.config
        if config.system_prompt is not None:
            raise ValueError("trialrun's agent writes the prompt, so system_prompt cannot be set")
        manifest = json.loads((PACKAGE / "tasks.json").read_text(encoding="utf-8"))
        rows = [row for row in manifest["tasks"] if config.split in ("all", row["split"])]
        if config.names is not None:
            wanted = set(config.names)
            if missing := wanted - {row["name"] for row in rows}:
                raise ValueError(f"the split `{config.split}` has no task {sorted(missing)}")
            rows = [row for row in rows if row["name"] in wanted]
        if not rows:
            raise ValueError(f"no task is selected from the split `{config.split}`")
        kind = config.kind or manifest["kind"]
        return [TrialTask(TrialData(**row, id=row["name"], kind=kind), config.task) for row in rows]
