"""Calls an A3S judge's function, checks what it returns, and writes the metrics as a reward."""

import importlib.util
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

REQUEST = {"submission_root": "/submission", "hidden_bundle_root": "/hidden"}


def call(file: str, function: str) -> Any:
    path = Path("/judge", file)
    sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location("a3s_judge", path)
    if spec is None or spec.loader is None:
        sys.exit(f"{file} is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, function)(REQUEST)


def metrics(result: Any, ranges: dict[str, list[float]]) -> dict[str, float]:
    if not isinstance(result, dict) or result.get("schema") != "bench.judge.result.v1":
        sys.exit("the judge's result is not a bench.judge.result.v1")
    if unknown := result.keys() - {"schema", "solution_verdict", "metrics", "diagnostics"}:
        sys.exit(f"the judge's result has unknown keys: {sorted(unknown)}")
    if result.get("solution_verdict") != "valid":
        sys.exit("the judge's solution_verdict is not 'valid'")
    given = result.get("metrics")
    if not isinstance(given, dict) or given.keys() != ranges.keys():
        sys.exit(f"the judge must give just the metrics {sorted(ranges)}")
    for name, (low, high) in ranges.items():
        value = given[name]
        if not isinstance(value, str) or not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value):
            sys.exit(f"the metric {name} is {value!r}, which is not a decimal string")
        if not low <= float(value) <= high:
            sys.exit(f"the metric {name} is {value}, outside {low}..{high}")
    return {name: float(value) for name, value in given.items()}


def main() -> None:
    order = json.loads(os.environ["A3S_CALL"])
    result = call(order["file"], order["function"])
    print(json.dumps(result, default=repr))
    Path("/logs/verifier/reward.json").write_text(json.dumps(metrics(result, order["ranges"])))


main()
