"""The results of a run as a document, and the joining of the documents of its shards."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypedDict

import msgspec

from oddclip.errors import UsageError, located
from oddclip.reports.documents import FORMAT, as_document, read_object
from oddclip.runner.result import Result
from oddclip.runner.selection import Shard


class _Frame(TypedDict):
    file: str
    line: int | None
    function: str
    source: str
    toolkit: bool


class _Error(TypedDict):
    type: str
    message: str
    frames: list[_Frame]


class Run(msgspec.Struct, frozen=True, kw_only=True):
    """A run of cases. Its attributes are the keys of `oddclip run --json`."""

    format: int = FORMAT
    kind: Literal["run"] = "run"
    shard: str | None = None
    cut_short: bool = False
    results: list[Result]

    @property
    def counts(self) -> dict[str, int]:
        """The number of results with each verdict."""
        return dict(Counter(result.verdict.value for result in self.results))

    def to_json(self) -> dict[str, Any]:
        values = msgspec.structs.asdict(self)
        return values | {"counts": self.counts, "results": [each.to_json() for each in values.pop("results")]}

    @classmethod
    def from_json(cls, values: Mapping[str, Any], path: Path) -> Self:
        """A UsageError names `path` and the value that does not fit."""
        if not isinstance(values.get("results"), list):
            raise UsageError(
                f"{path}: has no list of results; give a file that `oddclip run --results` wrote"
            )
        run = as_document(values, cls, path)
        as_document([result.errors for result in run.results], list[list[_Error]], path)
        return run


def run_object(
    results: Sequence[Result], shard: str | None = None, *, cut_short: bool = False
) -> dict[str, Any]:
    return Run(results=list(results), shard=shard, cut_short=cut_short).to_json()


def read_results(path: Path) -> list[Result]:
    """The results in a file that `oddclip run --results` wrote."""
    return Run.from_json(read_object(path), path).results


def merge_runs(files: Mapping[Path, dict[str, Any]], *, partial: bool = False) -> list[Result]:
    """A test that ran on another device, runtime or release is another result."""
    runs = {path: Run.from_json(values, path) for path, values in files.items()}
    shards = {}
    for path, run in runs.items():
        if run.shard:
            with located(str(path)):
                shards[path] = Shard.parse(run.shard)
        if run.cut_short and not partial:
            raise UsageError(f"{path}: is of a run that was cut short; run it again, or give --partial")
    if not partial:
        _check_complete(set(shards.values()))
    merged: dict[object, tuple[Path, Result]] = {}
    for path in sorted(runs, key=lambda path: shards[path].index if path in shards else 0):
        for result in runs[path].results:
            test = result.test_id
            key = (test, result.runtime, result.device, result.release, result.seed, str(result.options))
            first, earlier = merged.setdefault(key, (path, result))
            if (earlier.verdict, earlier.objection) != (result.verdict, result.objection):
                raise UsageError(
                    f"{path}: {test} is {result.verdict}, and in {first} it is {earlier.verdict}; "
                    "merge the shards of one run, and compare runs with --against"
                )
    return [result for _, result in merged.values()]


def _check_complete(shards: set[Shard]) -> None:
    """A job that died leaves no file, and its cases must not pass for want of results."""
    for count in {shard.count for shard in shards}:
        missing = [f"{index}/{count}" for index in range(1, count + 1) if Shard(index, count) not in shards]
        if missing:
            raise UsageError(f"no file holds shard {', '.join(missing[:8])}; add it, or give --partial")
