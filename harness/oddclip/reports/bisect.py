"""The answer of `bisect`, as a document and in words."""

from collections.abc import Iterator
from typing import Self

import msgspec

from oddclip.judge.verdict import Reason, Verdict
from oddclip.reports.documents import Document
from oddclip.runner.explanation import printable, summary_of
from oddclip.runner.result import Result
from oddclip.search.bisect import Bisection, Candidate


class TriedRelease(msgspec.Struct, frozen=True):
    """What one release did. It is `skipped` if it did not install, or its healthy control did not train."""

    version: str
    verdict: Verdict
    signature: str | None
    reason: str
    reason_code: str
    summary: str  # what happened, on one line
    objection: str | None  # why a verdict that passes fails all the same
    known: bool
    environment: str | None  # the lock that it ran on
    rerun: str

    @classmethod
    def of(cls, candidate: Candidate, result: Result) -> Self:
        tested = result.verdict.is_conclusive
        return cls(
            version=str(candidate.version),
            verdict=result.verdict if tested else Verdict.SKIPPED,
            signature=result.signature,
            reason=result.reason if tested else _why_skipped(result),
            reason_code=result.reason_code,
            summary=summary_of(result) if tested else printable(_why_skipped(result)),
            objection=result.objection,
            known=result.known,
            environment=candidate.base.name if candidate.base else None,
            rerun=result.rerun,
        )


class BisectReport(Document, frozen=True):
    """The release at which a verdict changed. Attributes are the keys of `--json`."""

    step: str
    case: str | None
    package: str
    changed_at: str | None  # None if there is no change, or the search is not complete
    before: TriedRelease | None
    after: TriedRelease | None
    between: list[str]  # untested, so the change may have come in one of them
    releases: list[TriedRelease]  # oldest first
    runs: int
    complete: bool  # False after Ctrl-C
    from_index: bool  # False if only locked releases were there to choose from

    @classmethod
    def of(cls, found: Bisection, step: str, case: str | None, package: str) -> Self:
        tried = {at: TriedRelease.of(found.candidates[at], found.results[at]) for at in sorted(found.results)}
        before, after = (tried[at] for at in found.change) if found.change else (None, None)
        between = found.candidates[found.change[0] + 1 : found.change[1]] if found.change else []
        return cls(
            step=step,
            case=case,
            package=package,
            changed_at=after.version if after and not found.stopped else None,
            before=before,
            after=after,
            between=[str(each.version) for each in between],
            releases=list(tried.values()),
            runs=len(tried),
            complete=not found.stopped,
            from_index=any(each.requirement for each in found.candidates),
        )

    @property
    def exit_status(self) -> int:
        """0 for a change, 1 for none, 3 if under two releases could be tested, and 130 after Ctrl-C."""
        if not self.complete:
            return 130
        if self.after:
            return 0
        return 1 if sum(each.verdict != Verdict.SKIPPED for each in self.releases) > 1 else 3


def describe_bisection(report: BisectReport) -> str:
    """A line for each release that was tried, and the conclusion."""
    width = max((len(each.version) for each in report.releases), default=0)
    table = ""
    for each in report.releases:
        detail = "" if each.verdict == Verdict.TRAINED else " ".join(each.summary.split())[:110]
        row = f"{each.version:{width}}  {each.verdict:9}  {'known: ' if each.known else ''}{detail}"
        table += f"{row.rstrip()}\n"
    old, new = report.before, report.after
    lines = _change(report, old, new) if old and new else _no_change(report)
    opening = "" if report.complete else "Interrupted. So far: "
    return f"{table}\n{opening}".lstrip() + "\n".join(lines)


def _no_change(report: BisectReport) -> Iterator[str]:
    tested = [each for each in report.releases if each.verdict != Verdict.SKIPPED]
    if not tested:
        yield f"no release of {report.package} could be tested"
    elif len(tested) == 1:
        yield f"only {report.package} {tested[0].version} could be tested: {_outcome(tested[0])}"
    else:
        first, last = tested[0], tested[-1]
        yield f"no change: {report.package} {first.version} and {last.version} both give {_outcome(first)}"
        yield "A fault that came and went between them would not show; --from and --to narrow the range."


def _change(report: BisectReport, old: TriedRelease, new: TriedRelease) -> Iterator[str]:
    where = f"at {report.package} {new.version}"
    if not report.complete:
        where = f"after {report.package} {old.version}, by {new.version}"
    if _outcome(old) == _outcome(new):
        yield f"the signature changed {where}"
    else:
        yield f"changed {where}: {_outcome(old)} -> {_outcome(new)}"
    if between := report.between:
        why = "could not be tested" if report.complete else "are still open"
        shown = ", ".join(between) if len(between) <= 8 else f"{between[0]} to {between[-1]}"
        yield f"The change may be earlier, in releases that {why}: {shown}."
    if old.environment and new.environment and old.environment != new.environment:
        remedy = "; --release holds one lock for all" if report.from_index else ""
        locks = f"{old.environment} and {new.environment}"
        yield f"The two ran on the locks of {locks}, so other packages differ too{remedy}."
    yield from (f"  {each.version}: {each.rerun}" for each in (old, new))


def _outcome(release: TriedRelease) -> str:
    return f"{release.verdict} ({release.objection})" if release.objection else release.verdict


def _why_skipped(result: Result) -> str:
    if result.reason_code == Reason.BUILD_FAILED:
        heading, *said = (line.strip() for line in result.reason.splitlines())
        return f"it does not install: {' '.join(said[:2]) or heading}"[:200]
    detail = result.message.strip().partition("\n")[0]
    if result.reason_code == Reason.CONTROL_FAILED and detail:
        return f"the healthy control fails: {detail}"[:200]
    return summary_of(result)[:200]
