"""What `triage`, `new` and `repro` answer, as documents and as text."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import msgspec

from oddclip.files.tables import Scalar
from oddclip.judge.frames import file_name, where_raised
from oddclip.judge.verdict import Reason, Verdict
from oddclip.logs.cause import SYMPTOMS
from oddclip.logs.chain import ENDINGS, Error
from oddclip.reports.documents import Document
from oddclip.runner.explanation import explain, printable
from oddclip.runner.result import Result
from oddclip.search.core import Stop
from oddclip.triaging.advice import Advice, is_cut_off
from oddclip.triaging.triage import Diagnosis, Precedent
from oddclip.units import listed

MOST_STEPS, MOST_CASES, MOST_FILES, MOST_OTHERS = 4, 5, 12, 20


class Match(msgspec.Struct, frozen=True):
    """A case that is on record with the log's failure."""

    case: str
    step: str | None
    cause: str
    report: str | None  # its address
    why: str  # the case exists
    way_out: str


class Triage(Document, frozen=True):
    """What a log means. If it shows no failure, only `reason`, `advice` and `next` are set."""

    verdict: Verdict | None = None
    reason: str | None = None
    reason_code: Reason | None = None
    type: str | None = None
    message: str | None = None
    file: str | None = None  # of the innermost frame, as are `function` and `line`
    function: str | None = None
    line: int | None = None
    raised: str | None = None  # where, in a phrase
    signature: str | None = None
    explanation: str | None = None  # what usually causes it
    known: list[str] = msgspec.field(default_factory=list)  # ids of cases in the same toolkit and place
    matches: list[Match] = msgspec.field(default_factory=list)
    elsewhere: list[str] = msgspec.field(default_factory=list)  # the steps of `similar`
    next: str | None = None  # a command
    similar: list[str] = msgspec.field(default_factory=list)  # ids of cases with only the same words
    advice: str | None = None  # what `next` is for
    about_data: bool | None = None  # None where the log does not show
    rank: int | None = None  # that failed first
    log: str | None = None  # of several, the one with the first cause
    others: list[str] = msgspec.field(default_factory=list)  # the text's other errors

    @classmethod
    def of(cls, found: Diagnosis | None, text: str, log: str | None, advice: Advice) -> Self:
        if found is None:
            reason = "the text holds no traceback, error line, fatal signal, stall or NaN"
            if is_cut_off(text):
                reason = "a traceback is cut off before its error"
            return cls(reason=reason, next=advice.command, advice=advice.purpose)
        judgement, error = found.judgement, found.judgement.error
        frame = error.frames[-1] if error and error.frames else None
        is_shown = found.matches or judgement.verdict == Verdict.REJECTED
        similar = found.similar_ids
        return cls(
            verdict=judgement.verdict,
            reason=judgement.reason,
            reason_code=judgement.code,
            type=error.type if error and error.type not in SYMPTOMS else None,
            message=judgement.message,
            file=file_name(frame) if frame else None,
            function=frame.function if frame else None,
            line=frame.line if frame else None,
            raised=where_raised(error) if error else None,
            signature=judgement.signature,
            explanation=found.hint,
            known=found.case_ids,
            matches=[_match(each) for each in found.matches],
            elsewhere=list(
                dict.fromkeys(each.step for each in found.similar if each.step and each.case_id in similar)
            ),
            next=advice.command,
            similar=similar,
            advice=advice.purpose,
            about_data=False if found.fault else True if is_shown else None,
            rank=found.rank,
            log=log,
            others=[_in_a_line(each) for each in found.others[:MOST_OTHERS]],
        )

    @property
    def exit_status(self) -> int:
        """1 for a failure, and 0 for a clear validation error or no error."""
        return 0 if self.verdict is None or self.verdict.passes else 1


class DraftTwin(msgspec.Struct, frozen=True):
    """The batch beside a drafted case that trains."""

    clips: list[str]
    options: dict[str, Scalar]
    why: str


class Draft(Document, frozen=True):
    """The case that `new` wrote. Unless it is `reproduced`, its clips are only a start."""

    reproduced: bool
    path: str
    case: str  # its id
    step: str | None
    clips: list[str]  # as on the command line
    options: dict[str, Scalar]
    twin: DraftTwin | None
    signature: str | None
    report: str | None  # its address
    known: list[str]  # cases that were on record with this failure
    similar: list[str]  # and those that only have its words
    tried: list[str]  # a sentence for each step
    runs: int
    stopped: Stop | None  # why the last step's search did not finish
    rerun: str | None  # a command that runs the batch, if it is reproduced
    next: str | None  # and one that runs the case, or else searches further

    @property
    def exit_status(self) -> int:
        """0 if the failure was reproduced, 1 if not, and 130 after Ctrl-C."""
        if self.stopped == Stop.INTERRUPTED:
            return 130
        return 0 if self.reproduced else 1


@dataclass(frozen=True)
class Repro(Result):
    """The batch's result, and the folder that shows it. `out` is None if the step could not run."""

    out: str | None = None
    files: list[str] = field(default_factory=list)
    verified: bool | None = None  # whether repro.py failed in the same way; None if it was not run
    output: str = ""  # the end of what repro.py said, if it did not
    has_recordings: bool = False

    @property
    def exit_status(self) -> int:
        """0 for a folder, 1 if its script did not show the failure, 2 for a skip and 3 for an error."""
        if self.out is None:
            return 3 if self.verdict == Verdict.ERROR else 2
        return 1 if self.verified is False else 0


def triage_text(found: Triage) -> str:
    heading, rows = f"no error found: {found.reason}", []
    if found.verdict:
        heading = f"{found.verdict}, not about the data" if found.about_data is False else found.verdict
        rows = list(_rows(found))
    rows += [("to do", found.advice), ("next", found.next)]
    return _labelled(heading, rows, whole=("signature", "report", "next"))


def draft_text(draft: Draft) -> str:
    rows = [("signature", draft.signature), ("report", draft.report)]
    rows += [("known", f"{name} is already on record with this failure") for name in draft.known[:1]]
    if draft.reproduced:
        none = f"none found ({draft.stopped})" if draft.stopped else "none found"
        twin = draft.twin.why if draft.twin else none
        rows += [("case", draft.rerun), ("twin", twin), ("next", draft.next)]
    else:
        rows += [*(("tried", line) for line in draft.tried), ("next", draft.next)]
    heading = f"{'reproduced' if draft.reproduced else 'not reproduced'}: wrote {draft.path}"
    return _labelled(heading, rows, whole=[label for label, _ in rows])


def repro_text(repro: Repro) -> str:
    if repro.out is None:
        return explain(repro)
    # Only the code is worth listing file by file.
    files = list(dict.fromkeys(re.sub(r"^(?!code/)([^/]+/).*", r"\1", name) for name in repro.files))
    lines = [explain(repro), "", f"wrote {repro.out}: {listed(files, MOST_FILES)}"]
    if repro.verified:
        lines.append("repro.py was run, and fails in the same way. Paste report.md, and attach the folder.")
    elif repro.verified is None:
        lines.append("repro.py was not run, since the step ran in a container. Try it before you send it.")
    else:
        lines += [
            "repro.py did NOT fail in the same way. The step may need a file that was not copied. It said:",
            textwrap.indent(repro.output, "  "),
        ]
    if repro.has_recordings:
        lines.append(
            "clips/ holds copies of your recordings; `oddclip shrink` may find synthetic ones instead."
        )
    return printable("\n".join(lines))


def _labelled(heading: str, rows: Iterable[tuple[str, str | None]], whole: Sequence[str]) -> str:
    """A heading over the rows that have a text. Those not labelled as in `whole` are wrapped."""
    lines = [heading]
    for label, text in rows:
        if text and text.strip():
            parts = [text] if label in whole else textwrap.wrap(text, 98, break_on_hyphens=False, max_lines=8)
            lines += [f"  {'' if number else label:9} {part}" for number, part in enumerate(parts)]
    return printable("\n".join(lines))


def _match(precedent: Precedent) -> Match:
    case = precedent.case
    why, way_out = case.why if case else "", case.report.way_out if case and case.report else ""
    return Match(precedent.case_id, precedent.step, precedent.cause, precedent.upstream, why, way_out)


def _in_a_line(error: Error) -> str:
    first = error.message.strip().partition("\n")[0][:200]
    return first if error.type in (*SYMPTOMS, *ENDINGS) else f"{error.type}: {first}".rstrip(": ")


def _rows(found: Triage) -> Iterator[tuple[str, str | None]]:
    yield ("error", f"{found.type}: {found.message}".rstrip(": ")) if found.type else ("log", found.message)
    rank = None if found.rank is None else f"on rank {found.rank}"
    yield "raised", ", ".join(filter(None, (found.raised, rank, found.log and f"in {found.log}")))
    yield "why", found.reason if found.about_data is not False else found.explanation
    yield from (("also", each) for each in found.others[:3])
    yield "signature", found.signature
    if found.about_data is False:
        return
    yield "usually", found.explanation
    if not found.matches:
        yield "known", "no case fails in this way" if found.raised else "the failure has no place to tell by"
    groups: dict[tuple[str | None, str | None], list[Match]] = {}
    for match in found.matches:
        groups.setdefault((match.step, match.report), []).append(match)
    shown = list(groups.items())[:MOST_STEPS]
    # The log does not say which batch it was, so it cannot choose between causes.
    has_rivals = len({match.cause for match in found.matches if match.cause}) > 1
    said: set[str] = set()
    for (step, url), matches in shown:
        first = matches[0]
        yield "known", listed([match.case for match in matches], MOST_CASES) + (f" on {step}" if step else "")
        if first.cause not in said:
            yield from (
                ("maybe" if has_rivals else "cause", first.cause or first.why),
                ("fix", first.way_out),
            )
        said.add(first.cause)
        yield "report", url
    if len(groups) > MOST_STEPS:
        yield "known", f"and {len(groups) - MOST_STEPS} more, which --json lists"
    if found.similar and not found.matches:
        cases, steps = listed(found.similar, 3), listed(found.elsewhere, 3)
        yield "similar", f"{cases}{steps and ' on '}{steps}: the same words, which may have another cause"
