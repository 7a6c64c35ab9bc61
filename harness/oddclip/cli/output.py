"""Answers go to stdout and progress to stderr, so that --json stays one object."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from oddclip.judge.verdict import Verdict
from oddclip.runner.result import Result


def print_json(values: Mapping[str, Any]) -> None:
    print(json.dumps(values, indent=2, allow_nan=False))


def progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def exit_status(results: Sequence[Result]) -> int:
    if any(result.verdict == Verdict.ERROR for result in results):
        return 3
    ran = [result for result in results if result.verdict != Verdict.SKIPPED]
    if not ran:
        return 2
    return 0 if all(result.passed or (result.known and result.case) for result in ran) else 1
