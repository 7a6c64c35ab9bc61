"""The page of a run: the matrix of steps and cases, and each failure in full."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from oddclip.judge.verdict import Verdict
from oddclip.reports.pages import MARKS, render
from oddclip.reports.sounds import Sounds
from oddclip.reports.summary import group_failures, tally
from oddclip.runner.explanation import printable, summary_of
from oddclip.runner.result import Result

LOG_CHARACTERS = 1200
_INSTALL_FOLDER = re.compile(r".*/(?:site|dist)-packages/|.*/(?=fixtures/)")


class _Pool:
    """Most results repeat each other's sentences and stacks, so each value is stored once."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._places: dict[str, int] = {}

    def place(self, value: Any) -> int:
        place = self._places.setdefault(json.dumps(value), len(self.values))
        if place == len(self.values):
            self.values.append(value)
        return place


def run_page(results: Sequence[Result], earlier: Mapping[str, Result]) -> str:
    """`earlier` holds another run's results by test, or nothing."""
    groups = group_failures(results)
    group_of = {id(result): number for number, group in enumerate(groups) for result in group.results}
    examples = {id(group.example) for group in groups}
    sounds, stacks, values = Sounds(), _Pool(), _Pool()
    # The room for sound goes to failures first.
    clips = {id(each): sounds.of(each) for each in sorted(results, key=lambda each: id(each) not in group_of)}
    columns = _column_names(results)
    rows = [
        _shown(result, stacks)
        | {
            "column": column,
            "clips": clips[id(result)],
            "group": group_of.get(id(result)),
            "example": id(result) in examples,
            "earlier": _change(result, earlier.get(result.test_id)),
        }
        for result, column in zip(results, columns, strict=True)
    ]
    data = {
        "keys": list(rows[0]) if rows else [],
        "results": [[values.place(value) for value in row.values()] for row in rows],
        "values": values.values,
        "stacks": stacks.values,
        "clips": sounds.clips,
        "marks": MARKS,
    }
    return render(
        "run.html",
        script="run.js",
        data=data,
        tally=tally(results),
        changed=sum(bool(row["earlier"]) for row in rows) if earlier else None,
        verdicts=[verdict for verdict in Verdict if any(result.verdict == verdict for result in results)],
    )


def _column_names(results: Sequence[Result]) -> list[str]:
    """A step, and what tells its runs apart where several were merged."""

    def conditions(result: Result) -> tuple[str, ...]:
        return result.device, result.runtime, result.release or "", f"options {result.options}"

    seen: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    for result in results:
        seen[result.test_id].append(conditions(result))
    names = []
    for result in results:
        varying = [len(set(each)) > 1 for each in zip(*seen[result.test_id], strict=True)]
        differences = [value for value, varies in zip(conditions(result), varying, strict=True) if varies]
        names.append(f"{result.step} ({', '.join(differences)})" if differences else result.step)
    return names


def _shown(result: Result, stacks: _Pool) -> dict[str, Any]:
    plain = ("verdict", "reason", "why", "cause", "way_out", "report", "known", "objection", "signature")
    versions = [f"{name} {version}" for name, version in result.versions.items()]
    return {key: getattr(result, key) for key in plain} | {
        "toolkit": result.step.partition("/")[0] if ":" not in result.step else result.step,
        "row": _row_name(result),
        "summary": summary_of(result)[:200],
        "rerun": result.rerun,
        "log": printable(result.log[-LOG_CHARACTERS:]).strip(),
        "errors": [
            [error["type"], printable(error["message"][:LOG_CHARACTERS]), stacks.place(_frames(error))]
            for error in result.errors
        ],
        "surroundings": ", ".join(
            [result.device_name or result.device, result.runtime, *versions, *result.notes]
        ),
    }


def _row_name(result: Result) -> str:
    """A case with its variant, or the name of the user's test."""
    return result.test_id.removeprefix(f"{result.step}::").split(".py::")[-1]


def _frames(error: Mapping[str, Any]) -> list[list[Any]]:
    keys = ("line", "function", "source", "toolkit")
    return [[_INSTALL_FOLDER.sub("", each["file"], 1), *map(each.get, keys)] for each in error["frames"]]


def _change(result: Result, earlier: Result | None) -> str | None:
    if earlier is None or (earlier.verdict, earlier.signature) == (result.verdict, result.signature):
        return None
    return earlier.verdict + (f" ({earlier.signature})" if earlier.signature else "")
