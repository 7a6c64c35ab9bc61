"""The results of a run as JSON: what --json prints, --results writes and --against reads."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args, get_origin

from oddclip.errors import UsageError
from oddclip.files.tables import Table
from oddclip.files.text import read_text
from oddclip.files.writing import write_text
from oddclip.runner.result import Result

FORMAT = 1
_FRAME = {"file": str, "line": int | None, "function": str, "source": str, "toolkit": bool}
_ERROR = {"type": str, "message": str, "frames": [_FRAME]}


def run_object(
    results: Sequence[Result], shard: str | None = None, *, cut_short: bool = False
) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "kind": "run",
        "shard": shard,
        "cut_short": cut_short,
        "counts": dict(Counter(result.verdict.value for result in results)),
        "results": [result.to_json() for result in results],
    }


def write_object(path: Path, values: dict[str, Any]) -> None:
    write_text(path, json.dumps(values, indent=1, allow_nan=False) + "\n")


def read_object(path: Path) -> dict[str, Any]:
    """What any command wrote with --json."""
    try:
        values = json.loads(read_text(path, most_bytes=2 << 30), parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path}: is not JSON ({error}); give a file that --json or --results wrote"
        ) from None
    if not isinstance(values, dict):
        raise UsageError(f"{path}: holds no JSON object; give a file that --json or --results wrote")
    return values


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text:.40} is no finite number")
    return number


def read_results(path: Path) -> list[Result]:
    return results_in(read_object(path), path)


def results_in(values: dict[str, Any], path: Path) -> list[Result]:
    if not isinstance(values.get("results"), list):
        raise UsageError(f"{path}: has no list of results; give a file that `oddclip run --results` wrote")
    Table(path, values).check_format(FORMAT)
    return [_result(each, f"{path}: results[{number}]") for number, each in enumerate(values["results"])]


def _result(values: Any, place: str) -> Result:
    remedy = "write the file again with `oddclip run --results`"
    try:
        result = Result.from_json(values)
    except (KeyError, TypeError, ValueError):
        raise UsageError(f"{place}: needs a known verdict and a reason; {remedy}") from None
    for each in fields(Result):
        value = getattr(result, each.name)
        if not _fits(value, [_ERROR] if each.name == "errors" else each.type):
            raise UsageError(f"{place}.{each.name}: found {value!r:.60}; {remedy}")
    return result


def _fits(value: Any, kind: Any) -> bool:
    """`kind` is a type, or a list or dict of kinds that shows the value's shape."""
    if isinstance(kind, dict):
        return isinstance(value, dict) and all(key in value and _fits(value[key], kind[key]) for key in kind)
    if isinstance(kind, list) or get_origin(kind) is list:
        (item,) = get_args(kind) or kind
        return isinstance(value, list) and all(_fits(each, item) for each in value)
    if get_origin(kind) is dict:
        return isinstance(value, dict) and all(_fits(each, get_args(kind)[1]) for each in value.values())
    return isinstance(value, kind) or (type(value) is int and isinstance(0.0, kind))
