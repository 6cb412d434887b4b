"""The names that a CAE adapter is written against."""

from __future__ import annotations

import abc
import dataclasses
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

PHASE_COMPLETE_MARKER = "<CAE_PHASE_COMPLETE/>"
COMPLETION_INSTRUCTION = (
    f"Once the work is done, end your reply with a line that holds only {PHASE_COMPLETE_MARKER}"
    " and nothing else."
)
TURN_SECONDS = 300

Factory = TypeVar("Factory", bound="Callable[..., AgentClient]")
REGISTERED: dict[str, Callable[..., AgentClient]] = {}


def register_client(name: str) -> Callable[[Factory], Factory]:
    def register(factory: Factory) -> Factory:
        REGISTERED[name] = factory
        return factory

    return register


@dataclasses.dataclass
class TurnResult:
    success: bool
    output: str = ""
    details: str = ""


class AgentClient(abc.ABC):
    """One object serves every turn of a trial."""

    def __init__(self, agent_cmd: list[str] | None = None, **_: Any) -> None:
        self.agent_cmd = list(agent_cmd or ())

    @abc.abstractmethod
    def run_turn(
        self, prompt: str, env: dict[str, str], cwd: Path, system_prompt_append: str = ""
    ) -> TurnResult: ...


class OneShotAgentClient(AgentClient):
    """Starts a program for each turn."""

    state: Any = None

    def build_cmd(self, prompt: str) -> list[str]:
        return self.agent_cmd + [prompt]

    def extract_state(self, result: subprocess.CompletedProcess[str]) -> Any:
        return None

    def run_turn(
        self, prompt: str, env: dict[str, str], cwd: Path, system_prompt_append: str = ""
    ) -> TurnResult:
        argv = self.build_cmd("\n\n".join(filter(None, [prompt, system_prompt_append])))
        try:
            ran = subprocess.run(
                argv,
                cwd=cwd,
                env=env,
                timeout=TURN_SECONDS,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
            )
        except subprocess.TimeoutExpired:
            return TurnResult(False, details=f"the turn was stopped after {TURN_SECONDS} seconds")
        except (OSError, ValueError) as error:
            return TurnResult(False, details=f"the command did not start: {error}")
        self.state = self.extract_state(ran)
        streams = filter(None, [ran.stdout, ran.stderr and f"--- stderr ---\n{ran.stderr}"])
        return TurnResult(ran.returncode == 0, ran.stdout, "\n".join(streams).strip())
