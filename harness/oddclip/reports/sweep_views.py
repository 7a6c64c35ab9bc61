"""A sweep for people: in words, drawn in characters, and as an HTML report."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby, pairwise
from math import expm1, log, log1p

from oddclip.judge.verdict import Verdict
from oddclip.reports.sweep import SweepComparison, SweepReport
from oddclip.search.core import Behaviour, Stop
from oddclip.search.sweep.chart import Chart, Share, Stretch
from oddclip.units import describe_time, listed

_MOST_LISTED = 8
_STOPS = {
    Stop.INTERRUPTED: "interrupted: this is what was known, and failures that recur may have been missed",
    Stop.OUT_OF_RUNS: "out of runs: raise --max-runs, or narrow the range with --min and --max",
}
_LEGEND = "# all lengths here   + some of them   ? unresolved   ^ run"
_SVG_WIDTH = 1000


def describe_sweep(report: SweepReport) -> str:
    """A table of the stretches, and the advice."""
    lines = [f"{report.step}: {report.description}, in {report.runs} runs", ""]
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
