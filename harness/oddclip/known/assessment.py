"""Whether a case's test passes, given what the case expects and what is known."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from oddclip.cases.case import EDITION, Case, matches
from oddclip.judge.signature import SEPARATOR, place_of
from oddclip.judge.verdict import Verdict
from oddclip.known.editions import found_by_probe, is_judged_more_kindly, novelty
from oddclip.known.failures import Baseline, Failure, Scope, explained
from oddclip.runner.result import Result

# A message counts as reworded where more than this share of the words stay, fillers apart.
_LEAST_SHARED = 0.7
_FILLERS = {"a", "an", "and", "be", "but", "for", "has", "in", "is", "n", "not", "of", "the", "to", "with"}


def identity(result: Result) -> str:
    """What a failure is filed under. One that only misses an expectation may have no signature."""
    return result.signature or result.verdict.value


def shortfall(result: Result, case: Case) -> str | None:
    """Why the result is not good enough for the case, whatever is known."""
    if result.verdict == Verdict.SKIPPED:
        return None
    if not result.verdict.passes:
        return result.reason
    if case.expect and result.verdict != case.expect:
        return f"the case expects {case.expect}, and it is {result.verdict}"
    if case.match and not matches(case.match, result.message):
        return f"the case expects a message that matches {case.match!r}"
    return result.objection


def assess(
    result: Result, case: Case, baselines: Sequence[Baseline], scope: Scope, *, probes: bool = True
) -> Result:
    """Sets `known`, `recorded` and `grace`, and `objection` where the test fails.

    `baselines` are of the result's step, the user's first. `probes` says whether the run had them.
    """
    recorded = next(filter(None, (each.verdict_of(case.id, scope) for each in baselines)), None)
    result = replace(result, case=case.id, why=case.why, since=case.since, objection=shortfall(result, case))
    result = replace(result, recorded=recorded)
    if case.report:
        result = replace(result, report=case.report.url)
        if result.verdict.is_defect and not case.twin_of:
            result = replace(result, cause=case.report.cause or None, way_out=case.report.way_out or None)
    if not result.verdict.is_conclusive:
        return result
    entries = _entries(baselines, case.id, scope)
    if not probes and any(entry.probe for entry in entries):
        entries = [entry for entry in entries if not entry.probe]
        result = _noted(result, "a known failure needs the probes, which did not run")
    edition = _edition(baselines, case, scope, probes=found_by_probe(result))
    if here := [entry for entry in entries if entry.scope == scope]:
        result = _within_scope(result, here, edition, baselines)
    elif entries:
        result = _outside_scope(result, entries, baselines)
    if (
        recorded == Verdict.TRAINED
        and is_refused(result)
        and not (result.objection or result.known or case.expect)
    ):
        result = replace(
            result,
            objection=f"it trained when it was recorded, and is now {result.verdict}; "
            "loosen the check, or accept the loss with --record",
        )
    why = novelty(result, edition, recorded) if result.objection else None
    return with_grace(result, f"{why} since the baseline was recorded") if why else result


def is_refused(result: Result) -> bool:
    return result.verdict in (Verdict.REJECTED, Verdict.FILTERED)


def is_edge(case: Case) -> bool:
    """Whether every run has it: it is no report, no batch of a hand-written test, and needs no flag."""
    return not (case.report or case.phase or case.ranks) and case.source != Path()


def with_grace(result: Result, why: str) -> Result:
    """The result as an expected failure that no entry holds yet."""
    return replace(result, known=True, objection=None, grace=why)


def _entries(baselines: Sequence[Baseline], case: str, scope: Scope) -> list[Failure]:
    """Those that list the case. A pass on record here outweighs other scopes, and the files below."""
    entries: list[Failure] = []
    for baseline in baselines:
        entries += [each for each in baseline.failures if case in each.cases and each.scope.bears_on(scope)]
        if baseline.has_pass(case, scope):
            return [each for each in entries if each.scope == scope]
    return entries


def _edition(baselines: Sequence[Baseline], case: Case, scope: Scope, *, probes: bool) -> int:
    """The oldest among the files, down to the first that has the case on record."""
    edition, name = EDITION, case.twin_of or case.id  # a twin is never recorded, and goes with its case
    for baseline in baselines:
        own = baseline.edition_of(name, scope, is_edge=is_edge(case), probes=probes)
        edition = min(edition, own)
        if own > baseline.edition or baseline.verdict_of(name, scope):
            break
    return edition


def _within_scope(
    result: Result, entries: Sequence[Failure], edition: int, baselines: Sequence[Baseline]
) -> Result:
    if result.objection is None:
        # An entry recorded under --strict, or for an expectation, says nothing about a run without it.
        if all(entry.intermittent or entry.verdict == result.verdict for entry in entries):
            return _noted(result, "a known failure did not show this time")
        if all(is_judged_more_kindly(each.verdict, each.signature, result, edition) for each in entries):
            return _noted(result, "a known failure passes since oddclip was upgraded; --prune removes it")
        return replace(
            result,
            objection=f"the known failure is gone ({entries[0].signature}); "
            "remove it with --prune, or update the record with --record",
        )
    for entry in entries:
        if (entry.signature, entry.verdict) == (identity(result), result.verdict):
            return _excused(result, entry, baselines)
    return replace(
        result,
        objection=f"the known failure changed: it was {entries[0].verdict} ({entries[0].signature}); "
        "if that is right, update the record with --record",
    )


def _outside_scope(result: Result, entries: Sequence[Failure], baselines: Sequence[Baseline]) -> Result:
    if result.objection is None:
        return _noted(result, f"this passes here, and is known to fail {_describe(entries[0].scope)}")
    for entry in entries:
        if entry.verdict == result.verdict and _is_same_failure(entry.signature, identity(result)):
            return _noted(_excused(result, entry, baselines), f"known {_describe(entry.scope)}")
    return result


def _is_same_failure(one: str, other: str) -> bool:
    """Equal signatures, or the same error from the same function in mostly the same words."""
    if one == other or not place_of(one):
        return one == other
    ours, theirs = ([*signature.split(SEPARATOR, 2), ""] for signature in (one, other))
    if ours[:2] != theirs[:2]:
        return False
    first, second = (set(re.findall(r"[^\W\d]\w*", each[2].lower())) - _FILLERS for each in (ours, theirs))
    return 2 * len(first & second) > _LEAST_SHARED * (len(first) + len(second))


def _excused(result: Result, entry: Failure, baselines: Sequence[Baseline]) -> Result:
    return explained(replace(result, objection=None), entry, baselines)


def _noted(result: Result, note: str) -> Result:
    return replace(result, notes=[*result.notes, note])


def _describe(scope: Scope) -> str:
    parts = [f"on {scope.device}", f"in release {scope.release}" if scope.release else ""]
    parts += [f"with {name}={value}" for name, value in scope.options.items()]
    return " ".join(filter(None, [*parts, f"with seed {scope.seed}" if scope.seed else ""]))
