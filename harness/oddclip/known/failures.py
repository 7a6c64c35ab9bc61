"""Baselines as they are stored: each toolkit's own, and the user's on top."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from oddclip.cases.case import EDITION, PHASES, Case
from oddclip.clips.spec import format_clips, parse_clips
from oddclip.files.paths import bundled
from oddclip.files.tables import Scalar, Table, read_table
from oddclip.judge.verdict import Verdict
from oddclip.known.editions import REVISED_STEPS, SECOND_EDITION
from oddclip.known.findings import Finding, read_findings
from oddclip.runner.result import Result
from oddclip.toolkits.file_steps import names_step
from oddclip.toolkits.load import DEVICES
from oddclip.toolkits.toolkit import Step

FORMAT = 2
# Under --strict, a refusal that names no clip fails too.
RECORDABLE = [verdict.value for verdict in Verdict if verdict.is_conclusive]
PASSING = [verdict.value for verdict in Verdict if verdict.passes]
_SCOPE_KEYS = ("release", "device", "options", "seed", "phase", "ranks")


@dataclass(frozen=True)
class Scope:
    """Where a verdict was seen."""

    release: str | None = None
    device: str = "cpu"
    options: Mapping[str, Scalar] = field(default_factory=dict, hash=False)  # the run's, not a case's own
    seed: int = 0
    phase: str = "train"
    ranks: int = 1

    @classmethod
    def of(cls, result: Result, options: Mapping[str, Scalar], seed: int) -> Self:
        return cls(result.release, result.device, options, seed, result.phase, result.ranks)

    def bears_on(self, other: "Scope") -> bool:
        """Another phase or number of ranks runs other code, of which an entry says nothing."""
        return (self.phase, self.ranks) == (other.phase, other.ranks)


@dataclass(frozen=True)
class Failure:
    """One defect of one step."""

    step: str
    signature: str
    verdict: str
    cases: tuple[str, ...]
    scope: Scope = Scope()
    cause: str = ""
    upstream: str | None = None
    intermittent: bool = False
    probe: bool = False  # only a probe finds it
    # `finding = "short-name"`, on every entry that the same guard or line in the toolkit would fix. Leave it
    # out where the fault is the step's own, or is not traced. findings.toml describes it; see findings.py.
    finding: str | None = None


@dataclass(frozen=True)
class Passes:
    """The cases that passed on one step, with their verdicts."""

    step: str
    scope: Scope
    verdicts: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Upgrade:
    """Cases of one step that were recorded in a newer edition than the rest of their file."""

    step: str
    scope: Scope
    edition: int
    probes: bool = True  # whether they ran
    edge_cases: bool = False  # all of them, beside `cases`
    cases: tuple[str, ...] = ()

    def covers(self, case: str, *, is_edge: bool) -> bool:
        return case in self.cases or (is_edge and self.edge_cases)


@dataclass(frozen=True)
class Baseline:
    """A file of known failures, or its part on one step."""

    failures: tuple[Failure, ...] = ()
    passes: tuple[Passes, ...] = ()
    upgrades: tuple[Upgrade, ...] = ()
    edition: int = EDITION  # of all that `upgrades` leave out
    path: Path | None = None
    findings: Mapping[str, Finding] = field(default_factory=dict, hash=False)  # of a toolkit's own file

    def on(self, step: Step) -> "Baseline":
        path = self.path or Path()
        is_newer = step.command and step.id not in REVISED_STEPS  # than any record of the first edition
        return replace(
            self,
            edition=max(self.edition, SECOND_EDITION) if is_newer else self.edition,
            failures=tuple(each for each in self.failures if names_step(each.step, step, path)),
            passes=tuple(each for each in self.passes if names_step(each.step, step, path)),
            upgrades=tuple(each for each in self.upgrades if names_step(each.step, step, path)),
        )

    def has_pass(self, case: str, scope: Scope) -> bool:
        return any(each.scope == scope and case in each.verdicts for each in self.passes)

    def verdict_of(self, case: str, scope: Scope) -> str | None:
        """The verdict on record. A pass holds on other releases and devices too, unless oddclip ships it."""
        passes = [each for each in self.passes if case in each.verdicts]
        found = [each.verdict for each in self.failures if each.scope == scope and case in each.cases]
        found += [each.verdicts[case] for each in passes if each.scope == scope]
        if found or (self.path and self.path.is_relative_to(bundled("fixtures"))):
            return next(iter(found), None)
        elsewhere = {
            each.verdicts[case]
            for each in passes
            if replace(each.scope, release=scope.release, device=scope.device) == scope
        }
        return min(elsewhere, key=lambda verdict: (verdict == Verdict.TRAINED, verdict), default=None)

    def edition_of(self, case: str, scope: Scope, *, is_edge: bool, probes: bool) -> int:
        """The edition that last recorded the case. With `probes`, a record without them does not count."""
        is_listed = any(each.scope == scope and case in each.cases for each in self.failures)

        def counts(upgrade: Upgrade) -> bool:
            # A new release or seed is the user's own change, and brings no grace back.
            at = (
                upgrade.scope if is_listed else replace(upgrade.scope, release=scope.release, seed=scope.seed)
            )
            return at == scope and upgrade.covers(case, is_edge=is_edge) and (upgrade.probes or not probes)

        return max([self.edition, *(each.edition for each in self.upgrades if counts(each))])


def read_baseline(path: Path) -> Baseline:
    """A missing file has no entries, and a wrong one raises UsageError. Format 1 is of edition 1."""
    table = read_table(path) if path.exists() else Table(path, {})
    if not table.values:
        return Baseline(path=path)
    table.check_format(FORMAT)
    table.allow("format", "edition", "failure", "passes", "upgraded")
    return Baseline(
        failures=tuple(map(_failure, table.tables("failure"))),
        passes=tuple(map(_passes, table.tables("passes"))),
        upgrades=tuple(map(_upgrade, table.tables("upgraded"))),
        edition=_positive(table, "edition", table.get("format", int, 1)),
        path=path,
    )


def read_failures(path: Path) -> list[Failure]:
    """The failures of `read_baseline`."""
    return list(read_baseline(path).failures)


def _failure(entry: Table) -> Failure:
    told = ("step", "signature", "verdict", "cause", "finding", "upstream")
    entry.allow(*told, "cases", "intermittent", "probe", *_SCOPE_KEYS)
    if entry.values.get("verdict") == Verdict.ERROR:
        entry.fail("verdict", "an error shows nothing and is never excused; fix the step, and drop the entry")
    return Failure(
        step=entry.require("step", str),
        signature=entry.require("signature", str),
        verdict=entry.choice("verdict", RECORDABLE) or entry.require("verdict", str),
        cases=entry.strings("cases"),
        scope=_scope(entry),
        cause=entry.get("cause", str, ""),
        upstream=entry.optional("upstream", str),
        intermittent=entry.get("intermittent", bool, False),
        probe=entry.get("probe", bool, False),
        finding=entry.optional("finding", str),
    )


def _passes(entry: Table) -> Passes:
    entry.allow("step", *PASSING, *_SCOPE_KEYS)
    verdicts: dict[str, str] = {}
    for verdict in PASSING:
        for case in entry.strings(verdict):
            if verdicts.setdefault(case, verdict) != verdict:
                entry.fail(verdict, f"{case!r:.60} is under {verdicts[case]} too; keep it in one list")
    return Passes(entry.require("step", str), _scope(entry), verdicts)


def _upgrade(entry: Table) -> Upgrade:
    entry.allow("step", "edition", "probes", "edge_cases", "cases", *_SCOPE_KEYS)
    return Upgrade(
        step=entry.require("step", str),
        scope=_scope(entry),
        edition=_positive(entry, "edition", entry.require("edition", int)),
        probes=entry.get("probes", bool, True),
        edge_cases=entry.get("edge_cases", bool, False),
        cases=entry.strings("cases"),
    )


def _scope(entry: Table) -> Scope:
    return Scope(
        release=entry.optional("release", str),
        device=entry.choice("device", DEVICES) or "cpu",
        options=entry.scalars("options"),
        seed=entry.get("seed", int, 0),
        phase=entry.choice("phase", PHASES) or "train",
        ranks=_positive(entry, "ranks", 1),
    )


def _positive(table: Table, key: str, default: int) -> int:
    if (number := table.get(key, int, default)) < 1:
        table.fail(key, f"found {number}; write 1 or more")
    return number


class KnownFailures:
    """The entries of the user's file `own` and of each toolkit's. A file is read once, when it is needed."""

    def __init__(
        self, own: Path | None = None, *, ignore: bool = False, cases: Callable[[], Iterable[Case]] = tuple
    ) -> None:
        """`cases` is called only where one signature has several causes."""
        self._own = own
        self._cases = cases
        self._ignore = ignore
        self._files: dict[Path, Baseline] = {}

    def baselines(self, step: Step) -> list[Baseline]:
        """What each file holds on the step. The user's comes first."""
        paths = [] if self._ignore else [path for path in (self._own, step.toolkit.known) if path]
        for path in paths:
            if path not in self._files:
                findings = read_findings(path.parent, step.toolkit.name) if path == step.toolkit.known else {}
                self._files[path] = replace(read_baseline(path), findings=findings)
        return [self._files[path].on(step) for path in dict.fromkeys(paths)]

    def of(self, step: Step) -> list[Failure]:
        """The user's entries come first."""
        return [each for baseline in self.baselines(step) for each in baseline.failures]

    def recognise(self, step: Step, result: Result) -> Result:
        """Marks a failure outside a run of cases by its signature."""
        scope = Scope.of(result, result.options, result.seed)
        same = [
            each
            for each in self.of(step)
            if each.signature == result.signature and each.scope.bears_on(scope)
        ]
        if not same or not result.verdict.is_defect:
            return result
        baselines = self.baselines(step)
        named = _findings_of_batch(baselines, result)
        same.sort(key=lambda each: each.scope.release != scope.release)
        # "nonfinite | loss" has many causes, so its entry explains only its cases and its finding's batch.
        own = [each for each in same if each.finding in named or result.case in each.cases]
        own = own or (self._explaining(step, result, same) if result.error_type else [])
        return explained(result, own[0], baselines) if own else replace(result, known=True)

    def _explaining(self, step: Step, result: Result, entries: list[Failure]) -> list[Failure]:
        """Of several causes with one signature, each is known to explain only its own cases' batches."""
        if len({each.finding or each.cause for each in entries} - {""}) <= 1:
            return entries
        defaults = dict(step.options or {})
        ran = (result.clips, defaults | result.options)
        ids = {
            case.id
            for case in self._cases()
            if (format_clips(case.clips), defaults | dict(case.options)) == ran
        }
        return [each for each in entries if not ids.isdisjoint(each.cases)]


def explained(result: Result, entry: Failure, baselines: Sequence[Baseline]) -> Result:
    """The result as the known failure `entry`, with its cause and its finding."""
    finding = next(filter(None, (each.findings.get(entry.finding or "") for each in baselines)), None)
    is_current = result.lock is None and result.release == entry.scope.release
    return replace(
        result,
        known=True,
        cause=result.cause or entry.cause or None,
        finding=finding.as_told(is_current=is_current) if finding else None,
    )


def _findings_of_batch(baselines: Sequence[Baseline], result: Result) -> set[str]:
    """Those whose smallest batch is the result's."""
    findings = (each for baseline in baselines for each in baseline.findings.values())
    here = (each for each in findings if each.step == result.step and each.clips)
    return {each.name for each in here if format_clips(parse_clips(each.clips)) == result.clips}
