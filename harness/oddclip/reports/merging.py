"""Joins the result files of a run's shards."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from oddclip.errors import UsageError
from oddclip.reports.results_file import results_in
from oddclip.runner.result import Result
from oddclip.runner.selection import Shard


def merge_runs(files: Mapping[Path, dict[str, Any]], *, partial: bool = False) -> list[Result]:
    """A test that ran on another device, runtime or release is another result."""
    shards = {path: _shard(path, values) for path, values in files.items() if values.get("shard")}
    if not partial:
        _check_complete(set(shards.values()))
        for path, values in files.items():
            if values.get("cut_short"):
                raise UsageError(f"{path}: is of a run that was cut short; run it again, or give --partial")
    merged: dict[object, tuple[Path, Result]] = {}
    for path in sorted(files, key=lambda path: shards[path].index if path in shards else 0):
        for result in results_in(files[path], path):
            test = result.test_id
            key = (test, result.runtime, result.device, result.release, result.seed, str(result.options))
            first, earlier = merged.setdefault(key, (path, result))
            if (earlier.verdict, earlier.objection) != (result.verdict, result.objection):
                raise UsageError(
                    f"{path}: {test} is {result.verdict}, and in {first} it is {earlier.verdict}; "
                    "merge the shards of one run, and compare runs with --against"
                )
    return [result for _, result in merged.values()]


def _shard(path: Path, values: dict[str, Any]) -> Shard:
    try:
        return Shard.parse(str(values["shard"]))
    except UsageError:
        raise UsageError(f"{path}: shard: found {values['shard']!r:.40}; write the file again") from None


def _check_complete(shards: set[Shard]) -> None:
    """A job that died leaves no file, and its cases must not pass for want of results."""
    for count in {shard.count for shard in shards}:
        missing = [f"{index}/{count}" for index in range(1, count + 1) if Shard(index, count) not in shards]
        if missing:
            raise UsageError(f"no file holds shard {', '.join(missing[:8])}; add it, or give --partial")
