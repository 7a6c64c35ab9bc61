"""The answer of `guard`: the module that it writes, its document, and its summary."""

import re
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from functools import partial

import msgspec

from oddclip.judge.verdict import Verdict
from oddclip.reports.documents import Document
from oddclip.reports.pages import render
from oddclip.runner.explanation import printable
from oddclip.search.guard.limits import Limits, Recurring
from oddclip.search.guard.measuring import CHANNELS, MOST_CHARS, RATES
from oddclip.search.guard.verifying import Point
from oddclip.units import counted, describe_length, describe_time

NEVER_COVERED = (
    "Batches: their size, and a clip that fails only beside others.",
    "Content: silence, NaN, a damaged file, and letters that the vocabulary lacks.",
)
_RESAMPLING = {
    "up": "-(-samples * SAMPLE_RATE // sample_rate)",
    "down": "samples * SAMPLE_RATE // sample_rate",
    "nearest": "(samples * SAMPLE_RATE + sample_rate // 2) // sample_rate",
    None: "",
}


class Disagreement(msgspec.Struct, frozen=True):
    """A clip that the guard accepts and that does not train, or the other way round."""

    accepted: bool
    verdict: Verdict
    clips: list[str]
    rerun: str


class GuardReport(Document, frozen=True):
    """A step's limits, and how the guard fared on fresh clips. Attributes are the keys of `--json`."""

    step: str
    out: str
    limits: Limits
    last: int  # the longest length that was run
    runs: int
    accepted: int  # fresh clips that the guard accepts, and that train
    refused: int  # those that it refuses, and that do not
    disagreements: list[Disagreement]
    uncovered: list[str]

    @property
    def exit_status(self) -> int:
        """1 if the guard is wrong about a fresh clip."""
        return int(bool(self.disagreements))


def disagreements_in(points: Sequence[Point]) -> list[Disagreement]:
    results = ((each.accepted, each.result) for each in points if not each.agrees)
    return [Disagreement(accepted, each.verdict, each.clips, each.rerun) for accepted, each in results]


def guard_source(step: str, limits: Limits, method: str = "", uncovered: Sequence[str] = ()) -> str:
    """A module with `validate` and `accepts`, which imports nothing."""
    conditions = [f"{first} <= samples <= {last}" for first, last in limits.holes]
    conditions += (_condition(rule, limits) for rule in limits.recurring)
    source = render(
        "guard.py.jinja",
        step=_in_a_docstring(step),
        method=textwrap.fill(_in_a_docstring(method), 100),
        uncovered=[textwrap.fill(f"- {each}", 100, subsequent_indent="  ") for each in uncovered],
        limits=limits,
        conditions=conditions,
        has_lengths=limits.shortest or limits.longest or conditions or limits.frames,
        resampling=_RESAMPLING[limits.resampling],
        no_text='""' if limits.empty == "trains" else "_NO_TEXT",
        listed=lambda values: repr(tuple(values)),
        time=partial(describe_time, rate=limits.rate),
    )
    return re.sub(r"\n{4,}", "\n\n\n", source)


def describe_method(limits: Limits, last: int, release: str | None, points: Sequence[Point]) -> str:
    """For the guard's reader: what the limits rest on."""
    wrong = sum(not each.agrees for each in points)
    outcome = f"IS WRONG about {wrong} of" if wrong else "agrees with the step on all"
    return (
        f"Written by `oddclip guard`{f', on release {release}' if release else ''}. It ran clips of up to "
        f"{describe_time(last, limits.rate)}, {RATES[0] // 1000} to {RATES[-1] // 1000} kHz, {CHANNELS[-1]} "
        f"channels and {MOST_CHARS} characters. The guard {outcome} {len(points)} further clips, from both "
        "sides of each limit. Measure again when the model, its features or its tokenizer change."
    )


def describe_guard(report: GuardReport) -> str:
    """The limits, the verification, and what is left open."""
    rows = [*_limit_rows(report), *(("not covered", each) for each in report.uncovered)]
    lines = [f"{report.step}: the limits on one clip, in {counted(report.runs, 'run')}", ""]
    lines += [*(f"  {label:12} {text}" for label, text in rows), ""]
    agreed = f"it accepts {report.accepted} that train, and refuses {report.refused} that do not"
    lines.append(f"wrote {report.out}. Of fresh clips, {agreed}")
    if report.disagreements:
        lines.append(f"It is wrong about {len(report.disagreements)}, so correct it before you use it:")
    for each in report.disagreements[:10]:
        lines.append(
            f"  {'accepted' if each.accepted else 'refused'}, and {each.verdict}: {each.rerun[:300]}"
        )
    if not report.disagreements:
        lines.append("next: call its validate() on each clip in your loader. To see first what it leaves,")
        lines.append(f"  add --guard {shlex.quote(report.out)} to `oddclip run`")
    return printable("\n".join(lines))


def _limit_rows(report: GuardReport) -> Iterator[tuple[str, str]]:
    limits = report.limits
    length = partial(describe_length, rate=limits.rate)
    yield "shortest", length(limits.shortest)
    yield "longest", length(limits.longest) if limits.longest else f"no limit up to {length(report.last)}"
    yield from (("fails", f"{first} to {last} samples") for first, last in limits.holes)
    yield from (("fails", f"where {_condition(rule, limits)}") for rule in limits.recurring)
    for label, values in (("rates", limits.rates), ("channels", limits.channels)):
        yield label, ", ".join(map(str, values)) if values else "all that were tried"
    if frames := limits.frames:
        blanks = ", and for each repeated letter" if frames.repeats else ""
        yield (
            "transcript",
            f"{frames.first} samples for one character, {frames.stride} for each further{blanks}",
        )
    if limits.most_characters:
        yield "transcript", f"at most {counted(limits.most_characters, 'character')}"
    if limits.empty != "trains":
        yield "transcript", f"an empty one {limits.empty}"


def _condition(rule: Recurring, limits: Limits) -> str:
    rest = f"samples % {rule.period}"
    parts = [
        f"{rest} == {first}" if first == last else f"{first} <= {rest} <= {last}"
        for first, last in rule.remainders
    ]
    bounds = [f"samples >= {rule.first}"] if rule.first > limits.shortest else []
    bounds += (
        [f"samples <= {rule.last}"] if rule.last and rule.last < (limits.longest or rule.last + 1) else []
    )
    either = " or ".join(parts)
    return " and ".join([*bounds, f"({either})" if bounds and len(parts) > 1 else either])


def _in_a_docstring(text: str) -> str:
    return (
        printable(" ".join(text.split()))
        .replace("\\", "\\\\")
        .replace('"', "'")
        .encode(errors="replace")
        .decode()
    )
