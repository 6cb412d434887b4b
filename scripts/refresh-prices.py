"""Exports the genai-prices table as rows of provider, name rule and price. Run `refresh-prices`."""

import json
import re
import sys
from datetime import UTC, datetime
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from genai_prices import types
from genai_prices.data import providers

RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
    "reasoning": "output_reasoning_mtok",
    "web_searches": "web_searches_kcount",
}


def regex_rule(pattern: str) -> dict[str, Any]:
    """Rust's regex has no look-ahead, so a leading negative one becomes a rule of its own."""
    if negative := re.fullmatch(r"\^\(\?!((?:[^()]|\([^()]*\))*)\)(.*)", pattern):
        excluded = {"not": {"regex": f"^(?:{negative[1]})"}}
        return {"all": [excluded, regex_rule(f"^{negative[2]}")]}
    if re.search(r"\(\?<?[!=]", pattern):
        raise SystemExit(f"cannot translate the pattern {pattern}")
    return {"regex": pattern}


def rule(clause: object) -> dict[str, Any]:
    match clause:
        case types.ClauseEquals():
            return {"is": clause.equals.lower()}
        case types.ClauseStartsWith():
            return {"starts": clause.starts_with.lower()}
        case types.ClauseEndsWith():
            return {"ends": clause.ends_with.lower()}
        case types.ClauseContains():
            return {"has": clause.contains.lower()}
        case types.ClauseRegex():
            return regex_rule(clause.regex)
        case types.ClauseOr():
            return {"any": [rule(part) for part in clause.or_]}
        case types.ClauseAnd():
            return {"all": [rule(part) for part in clause.and_]}
    raise SystemExit(f"cannot translate the rule {clause}")


def price(source: types.ModelPrice) -> dict[str, Any] | None:
    given = {ours: vars(source).get(theirs) for ours, theirs in RATES.items()}
    rates = {name: rate for name, rate in given.items() if rate is not None}
    if "input" not in rates or "output" not in rates:
        return None

    def rate_above(rate: Any, tokens: int) -> float:
        if not isinstance(rate, types.TieredPrices):
            return float(rate)
        return float([rate.base, *(t.price for t in rate.tiers if t.start <= tokens)][-1])

    def rates_above(tokens: int) -> dict[str, Any]:
        return {name: rate_above(rate, tokens) for name, rate in rates.items()}

    starts = sorted({tier.start for rate in rates.values() for tier in getattr(rate, "tiers", [])})
    long_prompts = {str(start): rates_above(start) for start in starts}
    return rates_above(-1) | ({"long_prompts": long_prompts} if starts else {})


def model_price(model: types.ModelInfo, now: datetime) -> dict[str, Any] | None:
    standard = price(model.get_prices(now))
    if standard is None:
        return {"input": 0, "output": 0} if model.id.endswith(":free") else None
    tiers = {}
    for variant in model.price_variants or []:
        name = variant.when.get("service_tier") or variant.when.get("speed")
        special = price(model.get_prices(now, variant.when))
        if name and len(variant.when) == 1 and special != standard:
            tiers[name] = special
    return standard | ({"service_tiers": tiers} if tiers else {})


def main(folder: Path) -> None:
    now = datetime.now(UTC)
    package = distribution("genai-prices")
    lines = [
        f"# genai-prices {package.version} (MIT), as of {now:%Y-%m-%d}. Made by refresh-prices."
    ]
    for provider in providers:
        for model in provider.models:
            cells = (rule(model.match), model_price(model, now))
            row = [json.dumps(cell, separators=(",", ":")) for cell in cells]
            lines.append("\t".join([provider.id, *row]))
    (folder / "prices.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    licence = next(file for file in package.files or [] if file.name == "LICENSE")
    (folder / "prices.LICENSE").write_text(licence.read_text(), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
