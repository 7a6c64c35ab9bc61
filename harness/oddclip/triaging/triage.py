"""What a log means: the verdict that a live run would give, and the cases that fail in the same way."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from oddclip.cases.case import Case, Report
from oddclip.judge.errors import judge_errors
from oddclip.judge.verdict import Judgement, Verdict
from oddclip.known.failures import KnownFailures
from oddclip.logs.read import Excerpt
from oddclip.toolkits.toolkit import Step
from oddclip.triaging.hints import hint_for
from oddclip.triaging.matching import Likeness, likeness, undamaged
from oddclip.triaging.ranking import in_frames

_LONG_NUMBER = re.compile(r"(?<![\w.])\d{4,12}(?!\w)")


@dataclass(frozen=True)
class Match:
    """A case that is on record with a signature."""

    case_id: str
    step: str | None
    signature: str
    cause: str
    case: Case | None  # None where a known failure names a case that is not loaded
    upstream: str | None = None


@dataclass(frozen=True)
class Triage:
    judgement: Judgement
    hint: str | None
    matches: tuple[Match, ...]  # reports first
    elsewhere: tuple[Match, ...]  # the same message, from other code


def triage(log: Excerpt, steps: Sequence[Step], cases: Sequence[Case], known: KnownFailures) -> Triage | None:
    """None if the log holds no error."""
    if not log.chain:
        return None
    toolkits = {step.toolkit.name: step.toolkit for step in steps if in_frames(step.toolkit, log.chain)}
    judgement = judge_errors(
        log.chain, overrides=[each for kit in toolkits.values() for each in kit.overrides]
    )
    records = list(_records(steps, cases, known))
    recorded = sorted({record.signature for record in records}, key=lambda each: (-len(each), each))
    signature = undamaged(judgement.signature or "", recorded, flattened=_is_flattened(log.text))
    alike = {each: likeness(signature, each) for each in recorded}
    numbers = set(_LONG_NUMBER.findall(f"{judgement.message} {log.text[:100_000]}"))
    records.sort(key=lambda each: (-_closeness(each, numbers), -alike[each.signature]))
    refusals = _refusals(cases, judgement, toolkits)
    return Triage(
        judgement=replace(judgement, signature=signature),
        hint=hint_for(judgement),
        matches=_distinct([*(each for each in records if alike[each.signature] >= Likeness.SAME), *refusals]),
        elsewhere=_distinct(each for each in records if alike[each.signature] == Likeness.ELSEWHERE),
    )


def _records(steps: Sequence[Step], cases: Sequence[Case], known: KnownFailures) -> Iterator[Match]:
    # A case that expects to pass stands for its report only where no case beside it fails.
    failing = {case.source for case in cases if not case.expect}
    for case in cases:
        passes = case.twin_of or (case.expect and case.source in failing)
        if case.report and case.report.signature and not passes:
            yield Match(case.id, case.step, case.report.signature, case.report.cause, case, case.report.url)
    by_id = {case.id: case for case in cases}
    for step in steps:
        for failure in known.of(step):
            for name in failure.cases:
                found = by_id.get(name)
                url = found.report.url if found and found.report else failure.upstream
                yield Match(name, step.id, failure.signature, failure.cause, found, url)


def _closeness(match: Match, numbers: set[str]) -> int:
    """Reports come first, and of those that share a signature, the one whose figures the log has."""
    report = match.case.report if match.case else None
    if report is None:
        return 0
    return 1 + len(numbers.intersection(_LONG_NUMBER.findall(f"{report.url} {report.cause} {report.proved}")))


def _refusals(cases: Sequence[Case], judgement: Judgement, toolkits: Collection[str]) -> Iterator[Match]:
    """A case that passes has no signature on record, but it may demand this very message."""
    for case in cases if judgement.verdict == Verdict.REJECTED else ():
        if (
            case.match
            and (case.step or "").partition("/")[0] in toolkits
            and re.search(case.match, judgement.message)
        ):
            report = case.report or Report(url=None)
            yield Match(case.id, case.step, judgement.signature or "", report.cause, case, report.url)


def _distinct(matches: Iterable[Match]) -> tuple[Match, ...]:
    first: dict[tuple[str, str | None], Match] = {}
    for match in matches:
        first.setdefault((match.case_id, match.step), match)
    return tuple(first.values())


def _is_flattened(text: str) -> bool:
    return any(line.count('File "') > 1 or 'last): File "' in line for line in text.splitlines())
