"""Merges what ran into a baseline, or prunes it, keeping all else."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from oddclip.cases.case import EDITION, Case
from oddclip.errors import UsageError
from oddclip.files.paths import is_installed
from oddclip.files.writing import locked
from oddclip.judge.signature import place_of
from oddclip.judge.verdict import Verdict
from oddclip.known.assessment import identity, is_refused, shortfall
from oddclip.known.editions import found_by_probe
from oddclip.known.failures import (
    PASSING,
    Baseline,
    Failure,
    Passes,
    Scope,
    Upgrade,
    read_baseline,
    read_failures,
)
from oddclip.known.writing import write_changes
from oddclip.runner.result import Result
from oddclip.toolkits.file_steps import portable_name
from oddclip.toolkits.toolkit import Step


@dataclass(frozen=True)
class Observation:
    """What one case showed on one step, for the record."""

    step: str
    case: str
    scope: Scope
    verdict: str
    signature: str | None  # None: there is nothing to excuse
    upstream: str | None = None
    probe: bool = False  # only a probe finds its failure
    probed: bool = True  # the run had probes

    def can_see(self, entry: Failure) -> bool:
        """Whether the entry's failure would have shown, if it were still there."""
        is_here = (entry.step, entry.scope) == (self.step, self.scope)
        return is_here and not entry.intermittent and (self.probed or not entry.probe)


@dataclass(frozen=True)
class Extent:
    """What a full record would hold, with each step as the file spells it."""

    edge_cases: Mapping[str, Collection[str]] = field(default_factory=dict)  # by step
    steps: Collection[str] = ()  # all that the file is for, where that is known


def observe(ran: Result, case: Case, scope: Scope, *, probed: bool) -> Observation | None:
    """What to record of a result that has not been assessed."""
    # A twin is the proof of a cause, so its failure is never filed away.
    if not ran.verdict.is_conclusive or case.twin_of:
        return None
    signature = identity(ran) if shortfall(ran, case) else None
    upstream = case.report.url if case.report and case.report.reproduced else None
    return Observation(
        ran.step, case.id, scope, ran.verdict.value, signature, upstream, found_by_probe(ran), probed
    )


def as_recorded(result: Result, seen: Observation, held: Sequence[Failure]) -> Result:
    """An assessed result under --record, which passes it. `held` is what the file has on its step."""
    fails = seen.signature is not None
    if fails:
        is_news = not result.known or bool(result.grace)
    else:
        is_news = is_refused(result) and result.recorded not in (Verdict.REJECTED, Verdict.FILTERED)
    change = "accepted" if is_news else as_pruned(result, seen, held).record_change
    return replace(result, known=fails, objection=None, grace=None, record_change=change)


def as_pruned(result: Result, seen: Observation, held: Sequence[Failure]) -> Result:
    """As `as_recorded`, under --prune, which passes only a failure that is gone."""
    if any(_is_fixed(replace(entry, step=seen.step), seen) for entry in held):
        return replace(result, known=False, objection=None, grace=None, record_change="pruned")
    return result


def record_path(step: Step, own: Path | None, flag: str = "--record") -> Path:
    """The file that --record writes for `step`: the user's `own`, else its toolkit's."""
    path = own or step.toolkit.known
    if path is None or is_installed(path):
        why = "has no toolkit folder to record in" if path is None else "is part of the installed package"
        raise UsageError(f"{flag}: {step.id} {why}; name a file of your own with --known PATH")
    return path


def spelling_in(step: Step, path: Path) -> str:
    """The step as the file already spells it, so that a run from another folder updates its entries."""
    held = read_baseline(path).on(step)
    names = [each.step for each in held.failures] + [each.step for each in held.passes]
    return names[0] if names else portable_name(step, path)


def as_filed(step: Step, observations: Iterable[Observation], path: Path) -> list[Observation]:
    """The observations of `step` as `path` takes them: a user's file repeats no failure of the toolkit's."""
    name = spelling_in(step, path)
    beside = step.toolkit.known
    entries = read_failures(beside) if beside and beside != path.resolve() else []
    shipped = [entry for entry in entries if entry.step == step.id]

    def is_shipped(seen: Observation) -> bool:
        alike = (each for each in shipped if (each.scope, each.signature) == (seen.scope, seen.signature))
        return any(seen.case in each.cases for each in alike)

    return [
        replace(seen, step=name, signature=None if is_shipped(seen) else seen.signature)
        for seen in observations
    ]


def merged(failures: Sequence[Failure], observations: Iterable[Observation]) -> list[Failure]:
    """Existing entries keep their positions, and new ones follow."""
    entries = list(failures)
    cases = [dict.fromkeys(entry.cases) for entry in entries]
    for seen in observations:
        here = [n for n, entry in enumerate(entries) if (entry.step, entry.scope) == (seen.step, seen.scope)]
        same = [
            n for n in here if (entries[n].signature, entries[n].verdict) == (seen.signature, seen.verdict)
        ]
        for n in here:
            if n not in same and seen.can_see(entries[n]):
                cases[n].pop(seen.case, None)
        if seen.signature is None or any(seen.case in cases[n] for n in same):
            continue
        # Many defects end in "nonfinite | loss", so a cause written for some cases is not lent to others.
        homes = [n for n in same if place_of(seen.signature) or not entries[n].cause]
        if not homes:
            entries.append(_new_entry(seen, seen.signature, entries))
            cases.append({})
        cases[homes[0] if homes else -1][seen.case] = None
    return [replace(entry, cases=tuple(ids)) for entry, ids in zip(entries, cases, strict=True)]


def record(path: Path, observations: Iterable[Observation], extent: Extent | None = None) -> list[Failure]:
    """Merges into the file as it is now, while other runs wait. Returns the failures that it then holds."""
    seen = list(observations)
    with locked(path):
        before = read_baseline(path)
        failures = tuple(merged(before.failures, seen))
        after = replace(before, failures=failures, passes=_with_passes(before.passes, failures, seen))
        write_changes(path, before, _upgraded(after, seen, extent or Extent()), migrate=True)
    return [entry for entry in failures if entry.cases or entry.cause]


def prune(path: Path, observations: Iterable[Observation]) -> list[Failure]:
    """As `record`, but it only takes cases that passed out of their entries."""
    passed = list(observations)
    with locked(path):
        before = read_baseline(path)
        failures = []
        for entry in before.failures:
            fixed = {seen.case for seen in passed if _is_fixed(entry, seen)}
            failures.append(replace(entry, cases=tuple(case for case in entry.cases if case not in fixed)))
        write_changes(path, before, replace(before, failures=tuple(failures)), migrate=False)
    return [entry for entry in failures if entry.cases or entry.cause]


def _is_fixed(entry: Failure, seen: Observation) -> bool:
    """An entry with the verdict of the pass was recorded under --strict, which this run may lack."""
    passes = seen.signature is None and seen.verdict in PASSING and seen.verdict != entry.verdict
    return passes and seen.case in entry.cases and seen.can_see(entry)


def _with_passes(
    passes: Sequence[Passes], failures: Sequence[Failure], observations: Sequence[Observation]
) -> tuple[Passes, ...]:
    tables = [replace(each, verdicts={}) for each in passes]
    verdicts = [dict(each.verdicts) for each in passes]
    unseen = {(each.step, each.scope, case) for each in failures if each.probe for case in each.cases}
    for seen in observations:
        if (blank := Passes(seen.step, seen.scope)) not in tables:
            tables.append(blank)
            verdicts.append({})
        # Two branches can each add a table for one step.
        homes = [held for table, held in zip(tables, verdicts, strict=True) if table == blank]
        was = [held.pop(seen.case) for held in homes if seen.case in held]
        if seen.signature is not None or seen.verdict not in PASSING:
            continue
        # Without probes, a clip that they showed to be lost seems to train.
        is_blind = not seen.probed and seen.verdict == Verdict.TRAINED
        if not (is_blind and (seen.step, seen.scope, seen.case) in unseen):
            homes[0][seen.case] = was[0] if is_blind and was == [Verdict.FILTERED] else seen.verdict
    return tuple(replace(table, verdicts=held) for table, held in zip(tables, verdicts, strict=True))


def _upgraded(baseline: Baseline, observations: Sequence[Observation], extent: Extent) -> Baseline:
    """Marks what ran as being of this edition, and the file itself once nothing older is left."""
    if baseline.edition >= EDITION:
        return baseline
    ran: dict[Upgrade, set[str]] = defaultdict(set)
    for seen in observations:
        ran[Upgrade(seen.step, seen.scope, EDITION, seen.probed)].add(seen.case)
    upgrades = list(baseline.upgrades)
    for blank, cases in ran.items():
        blanks = [replace(each, edge_cases=False, cases=()) for each in upgrades]
        if blank not in blanks:
            upgrades.append(blank)
        number = [*blanks, blank].index(blank)
        cases |= set(upgrades[number].cases)
        edge = set(extent.edge_cases.get(blank.step, ()))
        is_whole = upgrades[number].edge_cases or (blank.step in extent.edge_cases and edge <= cases)
        upgrades[number] = replace(
            blank, edge_cases=is_whole, cases=tuple(sorted(cases - edge if is_whole else cases))
        )
    current = [each for each in upgrades if each.edition >= EDITION and each.probes]
    listed = [(each.step, each.scope, case) for each in baseline.failures for case in each.cases]
    listed += [(each.step, each.scope, case) for each in baseline.passes for case in each.verdicts]

    def is_current(step: str, scope: Scope, case: str) -> bool:
        here = (each for each in current if (each.step, each.scope) == (step, scope))
        return any(each.covers(case, is_edge=case in extent.edge_cases.get(step, [case])) for each in here)

    whole = {each.step for each in current if each.edge_cases and each.scope.bears_on(Scope())}
    if extent.steps and set(extent.steps) <= whole and all(is_current(*each) for each in listed):
        return replace(baseline, edition=EDITION, upgrades=())
    return replace(baseline, upgrades=tuple(upgrades))


def _new_entry(seen: Observation, signature: str, entries: Sequence[Failure]) -> Failure:
    relatives = (
        entry
        for entry in entries
        if entry.cause
        and entry.signature == signature
        and (place_of(signature) or (entry.step == seen.step and seen.case in entry.cases))
    )
    new = Failure(
        seen.step, signature, seen.verdict, (), seen.scope, upstream=seen.upstream, probe=seen.probe
    )
    if (relative := next(relatives, None)) is None:
        return new
    upstream = new.upstream or relative.upstream
    return replace(new, cause=relative.cause, finding=relative.finding, upstream=upstream)
