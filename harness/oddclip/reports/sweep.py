"""The answer of `sweep`: a document with all that is needed to repeat it, and its words, plot and page."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from math import expm1, log, log1p
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec

from oddclip.clips.clip import MOST_CLIPS, SyntheticClip
from oddclip.clips.spec import describe_clip, format_clips, parse_clips
from oddclip.errors import UsageError
from oddclip.files.tables import Scalar
from oddclip.judge.verdict import Verdict
from oddclip.reports.documents import FORMAT, Document, as_document, read_object
from oddclip.search.core import Behaviour, Limit, Stop
from oddclip.search.sweep.chart import (
    Band,
    Block,
    ChangedRange,
    ChangeKind,
    Chart,
    Range,
    Share,
    Stretch,
    compare,
)
from oddclip.search.sweep.explore import Swept, SweptBatch
from oddclip.units import counted, describe_time, listed

_MOST_LISTED = 8
_STOPS = {
    Stop.INTERRUPTED: "interrupted: this is what was known, and failures that recur may have been missed",
    Stop.OUT_OF_RUNS: "out of runs: raise --max-runs, or narrow the range with --min and --max",
}
_LEGEND = "# all lengths here   + some of them   ? unresolved   ^ run"
_SVG_WIDTH = 1000


class Advice(msgspec.Struct, frozen=True):
    """The setting that a sweep suggests."""

    text: str
    first: int | None = None  # the widest range that trains, under every seed that was tried
    last: int | None = None


class SweepComparison(msgspec.Struct, frozen=True):
    """What changed since an earlier sweep."""

    clean: bool  # every failure is guarded or fixed, and nothing that trained is refused
    conclusion: str
    compared: int  # how many lengths both sweeps know
    changes: list[ChangedRange]

    @classmethod
    def of(cls, earlier: Chart, later: Chart) -> Self:
        changes, compared = compare(earlier, later)
        widths: Counter[ChangeKind] = Counter()
        for each in changes:
            widths[each.change] += each.last - each.first + 1
        faults = [
            f"{kind} at {counted(widths[kind], 'length')}"
            for kind in ChangeKind
            if kind.is_fault and widths[kind]
        ]
        if not compared:
            conclusion = "the two sweeps have no length in common"
        elif faults:
            conclusion = f"not mended exactly: {', '.join(faults)}"
        elif widths[ChangeKind.GUARDED]:
            conclusion = "the guard fires only where the step failed, and no failure is left"
        else:
            conclusion = (
                "no failure is left, and nothing that trained is refused" if changes else "nothing changed"
            )
        return cls(compared > 0 and not faults, conclusion, compared, changes)


class SweepReport(Document, frozen=True, kw_only=True):
    """Where a step's verdict changes. Attributes are the keys of `--json`; ends are inclusive, in `unit`."""

    format: int = FORMAT  # first, since by it oddclip knows a file as its own
    kind: Literal["sweep"] = "sweep"
    step: str
    release: str | None
    runtime: str
    device: str
    options: dict[str, Scalar]
    seed: int
    vary: Literal["length", "chars"]
    unit: str
    rate: int
    clip: str
    count: Annotated[int, msgspec.Meta(ge=1, le=MOST_CLIPS)]
    beside: list[str]
    description: str
    first: int
    last: int
    runs: int
    stopped: Stop | None
    advice: Advice
    stretches: list[Stretch]
    bands: list[Band]
    ranges: list[Range]
    seen: list[Block]
    against: SweepComparison | None = None
    known: list[str] = msgspec.field(
        default_factory=list
    )  # the signatures that are on record as known failures
    unwritten: str | None = None  # why the HTML report could not be written
    phase: str = "train"
    ranks: int = 1
    probes: bool = False

    @classmethod
    def of(
        cls,
        found: Swept,
        swept: SweptBatch,
        earlier: Chart | None,
        known: list[str],
        *,
        phase: str = "train",
        probes: bool = False,
    ) -> Self:
        control = found.control
        return cls(
            step=control.step,
            release=control.release,
            runtime=control.runtime,
            device=control.device,
            options=control.options,
            seed=control.seed,
            vary=swept.vary,
            unit=swept.unit,
            rate=swept.clip.rate,
            clip=format_clips([swept.clip])[0],
            count=swept.count,
            beside=format_clips(swept.beside),
            description=_describe_batch(swept),
            stopped=found.stopped,
            advice=advise(found.chart, swept),
            against=SweepComparison.of(earlier, found.chart) if earlier else None,
            known=known,
            phase=phase,
            ranks=control.ranks,
            probes=probes,
            **msgspec.structs.asdict(found.chart),
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        """What `--json` printed, in this release or an earlier one. Any other file raises UsageError."""
        try:
            values = read_object(path)
        except UsageError as error:
            if path.suffix == ".json" or not path.is_file():
                raise
            raise _no_sweep(path) from error
        if values.get("kind") != "sweep":
            raise _no_sweep(path)
        return as_document(values, cls, path)

    @property
    def chart(self) -> Chart:
        """The part that says what each length does."""
        return Chart(self.first, self.last, self.runs, self.stretches, self.bands, self.ranges, self.seen)

    def swept_batch(self) -> SweptBatch:
        """What was swept, to sweep it again."""
        clip = parse_clips([self.clip])[0]
        if not isinstance(clip, SyntheticClip):
            raise UsageError("its clip is not one that a sweep writes; sweep again")
        return SweptBatch(clip, self.vary, self.count, parse_clips(self.beside))

    @property
    def exit_status(self) -> int:
        """1 for a failure or a faulty change, 2 for an unwritten report, 3 for an error, 130 after Ctrl-C."""
        if self.stopped == Stop.INTERRUPTED:
            return 130
        if any(block.verdict == Verdict.ERROR for block in self.seen):
            return 3
        if self.unwritten:
            return 2
        is_clean = self.against is None or self.against.clean
        return 0 if is_clean and all(block.behaviour.passes for block in self.seen) else 1


def _no_sweep(path: Path) -> UsageError:
    return UsageError(f"{path}: is not a saved sweep; make one with `oddclip sweep STEP --json > FILE`")


def _describe_batch(swept: SweptBatch) -> str:
    described = describe_clip(swept.clip)
    clips = "one clip" if swept.count == 1 else f"{swept.count} equal clips"
    if swept.vary == "length":
        text = f"the length of {clips} ({described.partition(', ')[2]})"
    else:
        text = f"the transcript of {clips} of {described}"
    return f"{text}, beside {' '.join(format_clips(swept.beside))}" if swept.beside else text


def advise(chart: Chart, swept: SweptBatch) -> Advice:
    """The widest range that trains, or why there is none."""

    def limit(side: Literal["least", "most"], length: int) -> str:
        if swept.vary != "length":
            return f"{length} {swept.unit}"
        seconds = Limit(side, length, rate=swept.clip.rate).seconds
        return f"{length} {'sample' if length == 1 else 'samples'}, {seconds:.12g} s"

    if any(stretch.kind == "unresolved" for stretch in chart.stretches):
        return Advice("no setting yet, since some limits are unresolved")
    training = [stretch for stretch in chart.stretches if _training_share(stretch)]
    if not training:
        hint = (
            "; if the step needs more than one clip, add --batch smallest" if len(swept.batch(0)) == 1 else ""
        )
        return Advice(f"nothing in this range trains{hint}")
    best = max(training, key=lambda stretch: stretch.width * _training_share(stretch))
    if best.kind != "uniform":
        return Advice(
            f"trains from {limit('least', training[0].first)}, but no limit avoids the failures: "
            f"{100 - 100 * _training_share(best):.3g}% of the lengths from {best.first} to {best.last} "
            "do not train"
        )
    first = next((band.highest for band in chart.bands if band.limit == best.first), best.first)
    last = next((band.lowest - 1 for band in chart.bands if band.limit == best.last + 1), best.last)
    if first > last:
        return Advice("no length trains under every seed that was tried")
    limits = []
    if first > chart.first:
        limits.append(f"from {limit('least', first)}")
    if last < chart.last:
        limits.append(f"up to {limit('most', last)}")
    text = f"trains {', '.join(limits) or 'over the whole range'}"
    if (first, last) != (best.first, best.last):
        text += ", under every seed that was tried"
    if len(training) > 1:
        text += f", and in {counted(len(training) - 1, 'narrower range')}"
    return Advice(text, first, last)


def _training_share(stretch: Stretch) -> float:
    return sum(each.share for each in stretch.shares if each.verdict == Verdict.TRAINED)


def describe_sweep(report: SweepReport) -> str:
    """A table of the stretches, and the advice."""
    how = {"train": "", "valid": ", in validation", "all": ", in training and validation"}[report.phase]
    if report.ranks > 1:
        how += f", on {report.ranks} ranks"
    if report.probes:
        how += ", with probes"
    lines = [f"{report.step}: {report.description}{how}, in {report.runs} runs", ""]
    rows = [(report.unit, "time" if report.vary == "length" else "", "verdict", "evidence")]
    for each in report.stretches:
        ends = dict.fromkeys((each.first, each.last) if report.vary == "length" else ())
        times = " to ".join(describe_time(length, report.rate) for length in ends)
        verdict = each.shares[0].verdict if each.kind == "uniform" else each.kind
        rows.append((_span(each.first, each.last), times, verdict, _evidence(each)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, stretch in zip(rows, (None, *report.stretches), strict=True):
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width)
        lines.append(f"  {'  '.join(cells)}".rstrip())
        if stretch:
            lines += (f"      {detail}" for detail in _details(stretch, report.known))
    lines.append("")
    for band in report.bands:
        lines.append(
            f"the limit at {band.limit} moves with the seed: "
            f"from {band.lowest} to {band.highest} {report.unit} over {band.seeds} seeds"
        )
    if not report.probes and any(map(_training_share, report.stretches)):
        lines.append("not probed: a length may train and teach nothing, which --probes would show")
    lines.append(report.advice.text)
    if report.stopped:
        lines.append(_STOPS[report.stopped])
    return "\n".join(lines)


def describe_comparison(comparison: SweepComparison) -> str:
    """A line for each kind of change, and the conclusion."""
    lines = ["against the earlier sweep:"]
    ordered = sorted(comparison.changes, key=lambda each: (each.change, each.before, each.after))
    for (kind, before, after), group in groupby(ordered, lambda each: (each.change, each.before, each.after)):
        spans = listed([_span(each.first, each.last) for each in group], _MOST_LISTED)
        lines.append(f"  {kind:11}  {spans} (was {before}, is {after})")
    return "\n".join([*lines, comparison.conclusion])


def sweep_page(report: SweepReport) -> str:
    """One self-contained page, with the chart as SVG."""
    from oddclip.reports.pages import render

    start, end = log(report.first + 10), log(report.last + 11)

    def at(length: int) -> float:
        return round(_SVG_WIDTH * (log(length + 10) - start) / (end - start), 1)

    return render("sweep.html", sweep=report, at=at, width=_SVG_WIDTH)


def _span(first: int, last: int) -> str:
    return str(first) if first == last else f"{first} to {last}"


def _evidence(stretch: Stretch) -> str:
    if stretch.runs in (0, stretch.width):
        return "all run" if stretch.runs else "not run"
    rest = {"uniform": "inferred", "periodic": "inferred from the period", "scattered": "unknown"}
    return f"{stretch.runs} run, the rest {rest[stretch.kind]}"


def _details(stretch: Stretch, known: list[str]) -> Iterator[str]:
    indent = "" if stretch.kind == "uniform" else "  "
    for each in stretch.shares:
        if stretch.period:
            yield _in_cycle(stretch, stretch.period, each)
        elif stretch.kind == "scattered":
            part = f"about {each.share:.0%}" if stretch.runs < stretch.width else f"{each.share:.0%}"
            yield f"{each.verdict} at {part if each.share >= 0.005 else 'a few'} of the lengths"
        if each.verdict != Verdict.TRAINED:
            yield f"{indent}{'known: ' if each.signature in known else ''}{each.message}"
        if each.objection:
            yield indent + each.objection


def _in_cycle(stretch: Stretch, period: int, share: Share) -> str:
    remainders = sorted(
        piece
        for block in stretch.cycle
        if block.behaviour == share.behaviour
        for piece in [(block.first, min(block.last, period - 1)), (0, block.last - period)]
        if piece[1] >= 0
    )
    return (
        f"{share.verdict} at {round(share.share * period)} in every {period}, "
        f"where length % {period} is {listed([_span(*piece) for piece in remainders], _MOST_LISTED)}"
    )


def plot(chart: Chart, unit: str, width: int = 100) -> str:
    """The chart in plain characters, on a logarithmic axis since most limits are short."""
    behaviours = list(dict.fromkeys(each.behaviour for stretch in chart.stretches for each in stretch.shares))
    labels = _labels(behaviours)
    margin = max(len(label) for label in [*labels, unit]) + 1
    columns = _columns(chart.first, chart.last, max(20, width - margin - 4))
    rows = {
        label: "".join(_cell(chart, behaviour, *column) for column in columns)
        for label, behaviour in zip(labels, behaviours, strict=True)
    }
    rows["runs"] = "".join(
        "^" if any(block.first <= last and first <= block.last for block in chart.seen) else " "
        for first, last in columns
    )
    lines = [f"  {label:{margin}}|{cells}|" for label, cells in rows.items()]
    lines.append(f"  {unit:{margin}} {_axis(chart, [first for first, _ in columns])}")
    return "\n".join([*lines, f"  {'':{margin}} {_LEGEND}"])


def _labels(behaviours: list[Behaviour]) -> list[str]:
    """Signatures of one verdict are numbered in the order of the table."""
    verdicts = [behaviour.verdict for behaviour in behaviours]
    return [
        f"{verdict} {verdicts[: index + 1].count(verdict)}" if verdicts.count(verdict) > 1 else verdict
        for index, verdict in enumerate(verdicts)
    ]


def _columns(first: int, last: int, most: int) -> list[tuple[int, int]]:
    low, high = log1p(first), log1p(last + 1)
    if last - first < most:
        return [(length, length) for length in range(first, last + 1)]
    starts = sorted(
        {first, *(round(expm1(low + (high - low) * part / most)) for part in range(1, most)), last + 1}
    )
    return [(start, end - 1) for start, end in pairwise(starts)]


def _cell(chart: Chart, behaviour: Behaviour, first: int, last: int) -> str:
    here = [stretch for stretch in chart.stretches if stretch.first <= last and first <= stretch.last]
    held = set().union(*(_behaviours(stretch, first, last) for stretch in here))
    if any(stretch.kind == "unresolved" for stretch in here):
        return "+" if behaviour in held else "?"
    return " " if behaviour not in held else "#" if len(held) == 1 else "+"


def _behaviours(stretch: Stretch, first: int, last: int) -> set[Behaviour]:
    if stretch.period is None:
        return {each.behaviour for each in stretch.shares}
    first, last = max(first, stretch.first), min(last, stretch.last)
    return {
        block.behaviour
        for block in stretch.cycle
        if (first - block.first) % stretch.period < block.width
        or (block.first - first) % stretch.period <= last - first
    }


def _axis(chart: Chart, starts: list[int]) -> str:
    """Names the limits first, then powers of ten, wherever there is room."""
    line = [" "] * (len(starts) + 12)
    tens = (10**power for power in range(9) if chart.first < 10**power < chart.last)
    for length in (*(stretch.first for stretch in chart.stretches), chart.last, *tens):
        column, label = bisect_right(starts, length) - 1, str(length)
        if length == chart.last:
            column = max(0, len(starts) - len(label))
        if not "".join(line[max(0, column - 1) : column + len(label) + 1]).strip():
            line[column : column + len(label)] = label
    return "".join(line).rstrip()
