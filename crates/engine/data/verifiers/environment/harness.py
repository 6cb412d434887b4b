"""A rollout is one `trialrun run`, whose model is the endpoint that verifiers opened for it."""

import asyncio
import contextlib
import json
import os
import shutil
from pathlib import Path
from typing import Any

import verifiers.v1 as vf
from verifiers.v1.errors import HarnessError, ProviderError
from verifiers.v1.runtimes.subprocess import SubprocessRuntime
from verifiers.v1.utils.aio import run_shielded

from .taskset import PACKAGE, RESULT, TrialData

AGENTS = {"single-turn": "direct", "stateful": "tool-loop"}

PRIVATE = "TRIALRUN_PRIVATE"

SECONDS_TO_STOP = 15


class TrialHarnessConfig(vf.HarnessConfig):
    binary: str | None = None
    """By default the one in this package, if there is one, or else `trialrun` on PATH."""
    flags: tuple[str, ...] = ()
    """Further arguments of `trialrun run`, such as `--max-time=600`."""
    store: Path | None = None
    """Keep each rollout as a run in this store. By default nothing is kept."""
    patience: float = 60
    """For how many seconds a failing model call is tried again."""


class TrialHarness(vf.Harness[TrialHarnessConfig]):
    # The model's commands run in trialrun's sandbox, never in the runtime.
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace[Any],
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: vf.TaskData,
    ) -> vf.ProgramResult:
        if not isinstance(data, TrialData) or not isinstance(runtime, SubprocessRuntime):
            raise HarnessError("this harness runs only its own tasks, in the subprocess runtime")
        # verifiers removes the runtime's folder when the rollout ends.
        store = self.config.store or Path(str(runtime.workdir), "store")
        arguments = [
            *("run", str(PACKAGE / data.file), "--json", "--attempts=1", "--max-retries=0"),
            # The endpoint is on this machine, whatever cluster the user's settings name.
            "--local",
            f"--agent=builtin:{AGENTS[data.kind]}",
            f"--model=policy/{ctx.model}",
            f"--name={trace.id}",
            f"--store={store.resolve()}",
        ]
        # `trialrun run` would hide the folder that it is started in, where the tasks may be too.
        private = filter(None, [os.getcwd(), os.environ.get(PRIVATE)])
        # A provider of its own, so that a rubric's model is never the one that is being trained.
        env = {
            "POLICY_BASE_URL": endpoint,
            "POLICY_API_KEY": secret,
            "TRIALRUN_PROVIDER_PATIENCE_SEC": str(self.config.patience),
            "TRIALRUN_PROVIDER_SETTLE_SEC": "1",
            PRIVATE: os.pathsep.join(private),
        }
        result = await run_trial(
            [self.binary(), *arguments, *self.config.flags],
            {**os.environ, **self.config.resolved_env, **env},
        )
        try:
            check(result, trace)
        except (HarnessError, ProviderError):
            # A rollout that verifiers has stopped is scored whatever its harness raises.
            result["score"] = None
            raise
        finally:
            trace.info[RESULT] = result
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")

    def binary(self) -> str:
        bundled = PACKAGE / "trialrun"
        name = self.config.binary or (str(bundled) if bundled.exists() else "trialrun")
        if found := shutil.which(name):
            return os.path.abspath(found)
        raise HarnessError(f"cannot run `{name}`: put trialrun on PATH, or export with --bundle")


def check(result: dict[str, Any], trace: vf.Trace[Any]) -> None:
    """Raises unless the score is one to learn from."""
    if fault := result["fault"]:
        kind = ProviderError if fault["cause"] == "provider" else HarnessError
        raise kind(f"{fault['cause']} fault: {fault['message']}")
    if result["score"] is None:
        raise HarnessError(f"the trial did not finish: {result['notes']}")
    if result["usage"]["calls"] and not trace.calls and trace.stop_condition is None:
        raise HarnessError("the model was called past verifiers: unset trialrun's `base_url`")


async def run_trial(command: list[str], env: dict[str, str]) -> dict[str, Any]:
    # trialrun hides its working directory from every sandbox, and this one holds the tests.
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd=PACKAGE,
        env=env,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    try:
        stdout, stderr = await process.communicate()
    finally:
        if process.returncode is None:
            await run_shielded(stop(process))
    try:
        result: dict[str, Any] = json.loads(stdout)["trials"][0]
    except (ValueError, LookupError):
        said = stderr.decode(errors="replace").strip()[-2000:]
        raise HarnessError(f"trialrun ended with {process.returncode}: {said}") from None
    return result


async def stop(process: asyncio.subprocess.Process) -> None:
    """trialrun removes its sandbox when asked to stop, and its supervisor does if it is killed."""
    with contextlib.suppress(ProcessLookupError):
        process.terminate()
        try:
            await asyncio.wait_for(process.communicate(), SECONDS_TO_STOP)
        except TimeoutError:
            process.kill()
    await process.wait()
