"""Finding the program, and calling it."""

import contextlib
import functools
import json
import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from numbers import Real
from pathlib import Path
from typing import Any, TypedDict

Text = str | os.PathLike[str]
Many = Text | Iterable[Text]
Flag = Text | float | Iterable[Text | float] | None

# A model call in flight gets 10 seconds after Ctrl-C, so that its cost is counted.
SECONDS_TO_STOP = 15
# Done; a gate did not hold; faults or pending trials remain.
CODES_WITH_A_RESULT = (0, 1, 3)


class Problem(TypedDict):
    message: str
    place: str | None
    hint: str | None


class Error(Exception):
    """The program failed. `message`, `place` and `hint` are those of the first of `errors`."""

    def __init__(self, errors: Sequence[Problem], exit_code: int | None = None) -> None:
        super().__init__(errors, exit_code)
        self.errors = list(errors)
        self.exit_code = exit_code
        self.message = errors[0]["message"]
        self.place = errors[0]["place"]
        self.hint = errors[0]["hint"]

    def __str__(self) -> str:
        text = f"{self.place}: {self.message}" if self.place else self.message
        text += f"\n  hint: {self.hint}" if self.hint else ""
        # A task may have written this, and a traceback goes to a terminal.
        return "".join(it if it.isprintable() or it == "\n" else ascii(it)[1:-1] for it in text)


@functools.cache
def binary() -> Path:
    """The program that was installed with this module, whatever PATH holds."""
    site = Path(__file__).parent.parent
    # `pip install --target` puts it here, and records another place.
    places = [site / "bin" / "trialrun"]
    for wheel in metadata.distributions(name="trialrun", path=[str(site)]):
        places += [site / it for it in wheel.files or [] if it.name == "trialrun"]
    for place in places:
        if place.is_file():
            return place.resolve()
    message = f"the trialrun program was not installed with the module in {site}"
    raise Error([{"message": message, "place": None, "hint": "install the wheel again"}])


def call(command: list[str], operands: Many, flags: Mapping[str, Flag]) -> dict[str, Any]:
    """Values are joined to their flags and operands follow `--`, so neither can be an option."""
    options = [word for name, value in flags.items() for word in _options(name, value)]
    line = [str(binary()), *command, "--json", *options, "--", *_texts(operands)]
    with subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as program:
        try:
            printed, _ = program.communicate()
        except KeyboardInterrupt:
            # It has had the same Ctrl-C, and a second signal would cut its last records short.
            with contextlib.suppress(subprocess.TimeoutExpired):
                program.communicate(timeout=SECONDS_TO_STOP)
            raise
        finally:
            program.terminate()
    return _result(printed, program.returncode)


def _result(printed: bytes, code: int) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        document: dict[str, Any] = json.loads(printed)
        if document.keys() == {"errors"}:
            raise Error(document["errors"], code)
        if code in CODES_WITH_A_RESULT or document.get("blockers"):
            return document
    message = f"trialrun ended with {code} and no result"
    raise Error([{"message": message, "place": None, "hint": "see what it wrote to stderr"}], code)


def _options(name: str, value: Flag) -> list[str]:
    if not re.fullmatch(r"[a-z]+(_[a-z0-9]+)*", name):
        raise TypeError(f"{name!r} is not the name of a flag")
    flag = "--" + name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    return [f"{flag}={it}" for it in _texts(value)]


def _texts(value: Flag) -> list[str]:
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return [_text(it) for it in value]
    return [_text(value)]


def _text(value: object) -> str:
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Real) and not isinstance(value, bool):
        return str(value).removesuffix(".0")
    raise TypeError(f"expected text, a path or a number, not {value!r}")
