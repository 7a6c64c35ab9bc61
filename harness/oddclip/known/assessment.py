"""Whether a case's test passes, given what the case expects and what is known."""

import re
from collections.abc import Sequence
from dataclasses import replace

from oddclip.cases.case import Case, matches
from oddclip.judge.signature import SEPARATOR, place_of
from oddclip.judge.verdict import Verdict
from oddclip.known.failures import Failure, Scope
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


def assess(result: Result, case: Case, failures: Sequence[Failure], scope: Scope) -> Result:
    """Sets `known`, and `objection` where the test fails."""
    result = replace(result, case=case.id, why=case.why, objection=shortfall(result, case))
    if case.report:
        result = replace(result, report=case.report.url)
        if result.verdict.is_defect and not case.twin_of:
            result = replace(result, cause=case.report.cause or None, way_out=case.report.way_out or None)
    entries = [failure for failure in failures if case.id in failure.cases]
    if not entries or result.verdict in (Verdict.ERROR, Verdict.SKIPPED):
        return result
    here = [entry for entry in entries if entry.scope == scope]
    return _within_scope(result, here) if here else _outside_scope(result, entries)


def _within_scope(result: Result, entries: Sequence[Failure]) -> Result:
    if result.objection is None:
        # An entry recorded under --strict, or for an expectation, says nothing about a run without it.
        if all(entry.intermittent or entry.verdict == result.verdict for entry in entries):
            return _noted(result, "a known failure did not show this time")
        return replace(
            result,
            objection=f"the known failure is gone ({entries[0].signature}); update the record with --record",
        )
    for entry in entries:
        if (entry.signature, entry.verdict) == (identity(result), result.verdict):
            return _excused(result, entry)
    return replace(
        result,
        objection=f"the known failure changed: it was {entries[0].verdict} ({entries[0].signature}); "
        "if that is right, update the record with --record",
    )


def _outside_scope(result: Result, entries: Sequence[Failure]) -> Result:
    if result.objection is None:
        return _noted(result, f"this passes here, and is known to fail {_describe(entries[0].scope)}")
    for entry in entries:
        if entry.verdict == result.verdict and _is_same_failure(entry.signature, identity(result)):
            return _noted(_excused(result, entry), f"known {_describe(entry.scope)}")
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


def _excused(result: Result, entry: Failure) -> Result:
    return replace(result, known=True, objection=None, cause=result.cause or entry.cause or None)


def _noted(result: Result, note: str) -> Result:
    return replace(result, notes=[*result.notes, note])


def _describe(scope: Scope) -> str:
    parts = [f"on {scope.device}", f"in release {scope.release}" if scope.release else ""]
    parts += [f"with {name}={value}" for name, value in scope.options.items()]
    return " ".join(filter(None, [*parts, f"with seed {scope.seed}" if scope.seed else ""]))
