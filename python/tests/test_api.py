"""Tests the installed wheel against its own program. scripts/check-packages runs these."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
import types
import typing
import unittest
from importlib import resources
from pathlib import Path
from unittest import mock

import trialrun

ONE_TASK = "builtin:smoke/write-script"


def fits(value: object, kind: typing.Any) -> bool:
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, it) for it in inner)
    if origin is typing.Literal:
        return value in inner
    if origin is list:
        return isinstance(value, list) and all(fits(it, inner[0]) for it in value)
    if origin is dict:
        return isinstance(value, dict) and all(fits(it, inner[1]) for it in value.values())
    if typing.is_typeddict(kind):
        fields = typing.get_type_hints(kind).items()
        return isinstance(value, dict) and all(fits(value[name], it) for name, it in fields)
    return kind is typing.Any or isinstance(value, int | float if kind is float else kind)


class Api(unittest.TestCase):
    def setUp(self) -> None:
        self.enterContext(contextlib.chdir(self.enterContext(tempfile.TemporaryDirectory())))

    def refusal(
        self, call: typing.Callable[..., object], *operands: str, **flags: object
    ) -> trialrun.Error:
        with self.assertRaises(trialrun.Error) as caught:
            call(*operands, **flags)
        return caught.exception

    def test_runs_compares_and_loads_rows_as_the_types_say(self) -> None:
        store = Path("my store")
        run = trialrun.run("builtin:smoke", ["oracle", "nop"], name="first", store=store, seal=True)
        self.assertEqual([it["mean"] for it in run["summary"]], [1, 0])
        self.assertTrue(fits(run, trialrun.Run), run)
        self.assertEqual(trialrun.trials(store=store), run["trials"])
        self.assertEqual(len(trialrun.trials("first", store=store)), 12)

        worse = trialrun.compare("first:oracle", "first:nop", gate=True, margin=0.05, store=store)
        self.assertEqual((worse["winner"], worse["difference"]), ("a", -1))
        self.assertTrue(worse["gate"] and not worse["gate"]["passed"])
        self.assertTrue(fits(worse, trialrun.Comparison), worse)

    def test_a_fault_is_a_row_without_a_score(self) -> None:
        run = trialrun.run(ONE_TASK, "oracle", image_alias="*=absent:1", max_retries=0)
        self.assertEqual([(it["status"], it["score"]) for it in run["trials"]], [("fault", None)])
        self.assertTrue(fits(run, trialrun.Run), run)

    def test_a_blocked_dry_run_gives_its_reasons_and_a_whole_float_is_a_count(self) -> None:
        flags = {"image_alias": "*=absent:1", "max_time": 60.0}
        self.assertIn("absent:1", str(trialrun.run(ONE_TASK, "oracle", dry_run=True, **flags)))

    def test_an_error_carries_the_programs_message_and_hint(self) -> None:
        error = self.refusal(trialrun.trials)
        self.assertEqual((error.message, error.exit_code), ("there is no store at .trialrun", 2))
        self.assertIn("`trialrun run` makes one", error.hint or "")
        self.assertEqual(str(pickle.loads(pickle.dumps(error))), str(error))

        error = self.refusal(trialrun.run, ONE_TASK, "nop", max_cots=1)
        self.assertIn("--max-cots", error.message)
        self.assertIn("--max-cost", error.hint or "")
        self.assertNotIn("\x1b", str(self.refusal(trialrun.trials, store="\x1b[2J")))

    def test_no_value_becomes_an_option(self) -> None:
        for odd in ["--help", "-h", "--store=elsewhere", "a b; touch c"]:
            self.assertIn(odd, str(self.refusal(trialrun.run, odd, "nop")))
            self.assertIn(odd, str(self.refusal(trialrun.run, ONE_TASK, odd)))
            self.assertIn(odd, str(self.refusal(trialrun.trials, odd)))
            self.assertIn(odd, str(self.refusal(trialrun.compare, odd)))
        self.assertEqual(os.listdir(), [".trialrun"])
        trialrun.run(ONE_TASK, "nop", store="--seal")
        self.assertTrue(Path("--seal/ledger.sqlite").is_file())
        odd_flags: list[typing.Any] = [{"store=x": True}, {"": True}, {"tag": [None]}, {"tag": {}}]
        for flags in odd_flags:
            self.assertRaises(TypeError, trialrun.run, ONE_TASK, "nop", **flags)

    def test_the_program_is_this_wheels_whatever_is_on_the_path(self) -> None:
        Path("trialrun").write_text("#!/bin/sh\nexit 9\n")
        Path("trialrun").chmod(0o755)
        trialrun.binary.cache_clear()
        with mock.patch.dict(os.environ, PATH=os.getcwd()):
            self.assertEqual(trialrun.binary(), Path(sys.prefix, "bin/trialrun").resolve())
            self.assertEqual(self.refusal(trialrun.trials).exit_code, 2)
        self.assertTrue(resources.files(trialrun).joinpath("py.typed").is_file())

    def test_ctrl_c_stops_the_run_in_good_order(self) -> None:
        Path("slow").mkdir()
        Path("slow/agent.toml").write_text("command = 'sleep 600'\n")
        # A shell's background job starts with Ctrl-C ignored.
        heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
        code = f"{heed}; import trialrun; trialrun.run({ONE_TASK!r}, './slow')"
        with subprocess.Popen(
            [sys.executable, "-c", code], stderr=subprocess.PIPE, process_group=0
        ) as python:
            assert python.stderr
            python.stderr.readline()
            time.sleep(0.5)
            os.killpg(python.pid, signal.SIGINT)
            self.assertIn(b"KeyboardInterrupt", python.communicate(timeout=60)[1])
        rows = trialrun.trials()
        self.assertEqual([it["status"] for it in rows], ["pending"])
        self.assertTrue(fits(rows[0], trialrun.Trial), rows)
