"""The results of a run as a document: read back, compared with an earlier run, and joined from shards."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self, TypedDict

import msgspec

from oddclip.errors import UsageError, located
from oddclip.judge.verdict import Verdict
from oddclip.known.assessment import with_grace
from oddclip.known.editions import novelty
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


class _Probe(TypedDict):
    part: str
    clip: str
    reached: bool | None
    why: str


class _Errors(TypedDict, total=False):
    errors: list[_Error]
    probes: list[_Probe]


class _Tracebacks(TypedDict):
    """What `Result` leaves unchecked."""

    results: list[_Errors]


class Run(msgspec.Struct, frozen=True, kw_only=True):
    """A run of cases. Its attributes are the keys of `oddclip run --json`."""

    format: int = FORMAT
    kind: Literal["run"] = "run"
    edition: int = 1  # of the cases and checks; files of the first have no such key
    shard: str | None = None
    cut_short: bool = False
    folder: str | None = None  # from which its steps are named
    flags: list[str] = []  # that decided what ran and how it was judged
    selection: str | None = None  # of a shard: a digest of the tests that were divided; None for no tests
    notes: list[str] = []
    error: str | None = None  # what could not be recorded, compared or written
    results: list[Result]

    @property
    def counts(self) -> dict[str, int]:
        """The number of results with each verdict."""
        return dict(Counter(result.verdict.value for result in self.results))

    @property
    def is_empty_shard(self) -> bool:
        """Whether there were tests, and the other shards got them all."""
        return bool(self.selection) and not self.results and not self.cut_short

    @property
    def exit_status(self) -> int:
        """3 for an `error` verdict, 1 for a failure, 2 if nothing ran or `error` is set, and else 0."""
        if failing := [result.verdict for result in self.results if _fails(result)]:
            return 3 if Verdict.ERROR in failing else 1
        ran = any(result.verdict != Verdict.SKIPPED for result in self.results)
        return 0 if (ran or self.is_empty_shard) and not self.error else 2

    @property
    def complaints(self) -> list[str]:
        """Why the run is no pass, where its results do not say so."""
        lines = self.error.split("\n") if self.error else []
        if set(self.counts) == {Verdict.SKIPPED}:
            lines.append("nothing ran; every case was skipped")
        elif not self.results and not self.is_empty_shard:
            lines.append("nothing ran; `oddclip list` shows the cases' ids")
        return lines

    def to_json(self) -> dict[str, Any]:
        values = msgspec.structs.asdict(self)
        if self.error is None:
            del values["error"]
        return values | {"counts": self.counts, "results": [each.to_json() for each in values.pop("results")]}

    @classmethod
    def from_json(cls, values: Mapping[str, Any], path: Path) -> Self:
        """A UsageError names `path` and the value that does not fit."""
        if not isinstance(values.get("results"), list):
            raise UsageError(
                f"{path}: has no list of results; give a file that `oddclip run --results` wrote"
            )
        run = as_document(values, cls, path)
        as_document(values, _Tracebacks, path)
        return run


def _fails(result: Result) -> bool:
    # Only a hand-written test can expect a failure that is not known.
    is_excused = result.known or not result.test_id.startswith(f"{result.step}::")
    return bool(result.objection) or not (result.passed or result.verdict == Verdict.SKIPPED or is_excused)


def read_results(path: Path) -> list[Result]:
    """The results in a file that `oddclip run --results` wrote."""
    return Run.from_json(read_object(path), path).results


class EarlierRun:
    """The run of --against. Its results are found by step and case, whatever folder either run was in."""

    def __init__(self, path: Path) -> None:
        self.path = path
        run = Run.from_json(read_object(path), path)
        self.edition = run.edition
        self.results = [each for each in run.results if each.verdict.is_conclusive]
        folders = [Path(run.folder)] if run.folder else []
        steps = {each.step for each in self.results}
        self._steps = {step: step for step in steps}
        for folder in reversed([*folders, *path.resolve().parents]):
            self._steps |= {_absolute(step, folder): step for step in steps}
        self._by_case: dict[tuple[str, str | None], list[Result]] = defaultdict(list)
        for result in self.results:
            self._by_case[result.step, result.case].append(result)

    def counterpart(self, result: Result, folder: Path) -> Result | None:
        """The nearest earlier result of the same case. `result` names its step from `folder`."""
        of_case = self._by_case.get((self._step_of(result, folder), result.case), [])
        candidates = [each for each in of_case if each.phase == result.phase]
        if f"[{result.release}" in result.test_id:  # the case itself asks for this release
            candidates = [each for each in candidates if each.release == result.release]
        keys = ("test_id", "ranks", "seed", "release", "options", "device", "runtime")
        return max(
            candidates,
            key=lambda each: [getattr(each, key) == getattr(result, key) for key in keys],
            default=None,
        )

    def judge(self, result: Result, folder: Path) -> Result:
        """Objects where a case no longer trains: too strict a guard passes the rule, and still costs data."""
        earlier = self.counterpart(result, folder)
        if why := self._novelty(result, earlier, folder):
            # A baseline that has the case on record knows better.
            if result.objection and result.recorded is None:
                return with_grace(result, f"{why} since the earlier run")
            return result
        if earlier is None or earlier.verdict != Verdict.TRAINED:
            return result
        if result.verdict == Verdict.TRAINED or not result.verdict.is_conclusive:
            return result
        return replace(
            result,
            known=False,
            grace=None,
            objection=f"it trained in the earlier run, and is now {result.verdict}",
        )

    def is_upheld_by(self, results: Sequence[Result], folder: Path) -> bool:
        """Whether everything that trained then has trained again, or fails only a newer check."""
        pairs = ((each, self.counterpart(each, folder)) for each in results)
        again = {
            id(earlier)
            for each, earlier in pairs
            if each.verdict == Verdict.TRAINED
            or (not each.objection and self._novelty(each, earlier, folder))
        }
        return all(id(each) in again for each in self.results if each.verdict == Verdict.TRAINED)

    def _step_of(self, result: Result, folder: Path) -> str:
        return self._steps.get(_absolute(result.step, folder), result.step)

    def _novelty(self, result: Result, earlier: Result | None, folder: Path) -> str | None:
        """What the earlier run passed, or could not have had, may fail through an upgrade alone."""
        if earlier:
            return novelty(result, self.edition, earlier.verdict) if earlier.passed else None
        is_added = result.since > self.edition and self._step_of(result, folder) in self._steps
        return novelty(result, self.edition, None) if is_added else None


def _absolute(step: str, folder: Path) -> str:
    file, colon, function = step.rpartition(":")
    return os.path.realpath(folder / file) + colon + function if os.path.isfile(folder / file) else step


def merge_runs(runs: Mapping[Path, Run], *, partial: bool = False) -> Run:
    """Joins whole sets of shards. A test that ran on another device, runtime or release is another result."""
    shards = {}
    for path, run in runs.items():
        if run.shard:
            with located(str(path)):
                shards[path] = Shard.parse(run.shard)
        if run.cut_short and not partial:
            raise UsageError(f"{path}: is of a run that was cut short; run it again, or give --partial")
    if not partial:
        _check_complete(runs, shards)
    merged: dict[object, tuple[Path, Result]] = {}
    for path in sorted(runs, key=lambda path: shards[path].index if path in shards else 0):
        for result in runs[path].results:
            test = result.test_id
            where = (result.runtime, result.device, result.release, result.phase, result.ranks)
            key = (test, *where, result.seed, str(result.options))
            first, earlier = merged.setdefault(key, (path, result))
            if (earlier.verdict, earlier.objection) != (result.verdict, result.objection):
                raise UsageError(
                    f"{path}: {test} is {result.verdict}, and in {first} it is {earlier.verdict}; "
                    "merge the shards of one run, and compare runs with --against"
                )
    one = next(iter(runs.values()))
    return Run(
        edition=min(run.edition for run in runs.values()),
        folder=one.folder,
        flags=one.flags if all(run.flags == one.flags for run in runs.values()) else [],
        error=next((f"{path}: {run.error}" for path, run in runs.items() if run.error), None),
        results=[result for _, result in merged.values()],
    )


def _check_complete(runs: Mapping[Path, Run], shards: Mapping[Path, Shard]) -> None:
    """A job that died leaves no file, and its cases must not pass for want of results."""
    for path, shard in shards.items():
        siblings = [other for other in shards if shards[other].count == shard.count]
        differences = {other: _difference(runs[other], runs[path]) for other in siblings}
        present = {shards[other].index for other in siblings if not differences[other]}
        missing = [index for index in range(1, shard.count + 1) if index not in present]
        for other in siblings:
            if shards[other].index in missing:
                raise UsageError(
                    f"{other}: {differences[other]} than {path}; run every shard with the same arguments"
                )
        if missing:
            names = ", ".join(f"{index}/{shard.count}" for index in missing[:8])
            raise UsageError(f"no file holds shard {names}; add it, or give --partial")


def _difference(run: Run, other: Run) -> str | None:
    if run.folder is None or other.folder is None:  # 0.1.0 stored neither its selection nor its flags
        return None
    if run.selection != other.selection:
        return "is a shard of another selection of tests"
    if run.flags != other.flags:
        ours, theirs = (" ".join(each.flags) or "none" for each in (run, other))
        return f"ran with other settings ({ours}, not {theirs})"
    return None
