"""Whether a case's test passes, given what the case expects and what is known."""

from collections.abc import Sequence
from dataclasses import replace

from oddclip.cases.case import Case, matches
from oddclip.judge.signature import place_of
from oddclip.judge.verdict import Verdict
from oddclip.known.failures import Failure, Scope
from oddclip.runner.result import Result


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


def against_earlier(result: Result, earlier: Result | None) -> Result:
    """A guard that is too strict passes the rule, and still costs data."""
    if earlier is None or earlier.verdict != Verdict.TRAINED:
        return result
    if result.verdict in (Verdict.TRAINED, Verdict.SKIPPED, Verdict.ERROR):
        return result
    return replace(
        result, known=False, objection=f"it trained in the earlier run, and is now {result.verdict}"
    )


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
    place = place_of(identity(result))
    for entry in entries:
        if entry.signature == identity(result) or (place and place == place_of(entry.signature)):
            return _noted(_excused(result, entry), f"known {_describe(entry.scope)}")
    return result


def _excused(result: Result, entry: Failure) -> Result:
    return replace(result, known=True, objection=None, cause=result.cause or entry.cause or None)


def _noted(result: Result, note: str) -> Result:
    return replace(result, notes=[*result.notes, note])


def _describe(scope: Scope) -> str:
    parts = [f"on {scope.device}", f"in release {scope.release}" if scope.release else ""]
    parts += [f"with {name}={value}" for name, value in scope.options.items()]
    return " ".join(filter(None, [*parts, f"with seed {scope.seed}" if scope.seed else ""]))
