"""A sweep in words."""

from itertools import groupby

from oddclip.judge.verdict import Verdict
from oddclip.search.sweep.advice import advise
from oddclip.search.sweep.chart import Stretch
from oddclip.search.sweep.comparison import Comparison
from oddclip.search.sweep.findings import Behaviour
from oddclip.search.sweep.record import describe_subject
from oddclip.search.sweep.run import INTERRUPTED, OUT_OF_RUNS, Sweep
from oddclip.units import describe_time

_MOST_LISTED = 8
_STOPS = {
    INTERRUPTED: "interrupted: this is what was known, and failures that recur may have been missed",
    OUT_OF_RUNS: "out of runs: raise --max-runs, or narrow the range with --min and --max",
}


def describe_sweep(sweep: Sweep) -> str:
    chart, subject = sweep.chart, sweep.subject
    lines = [f"{sweep.control.step}: {describe_subject(sweep)}, in {chart.runs} runs", ""]
    rows = [(f"{subject.unit}", "time" * (subject.vary == "length"), "verdict", "evidence")]
    rows += [
        (_span(each.first, each.last), _times(each, sweep), _verdict(each), _evidence(each))
        for each in chart.stretches
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, stretch in zip(rows, (None, *chart.stretches), strict=True):
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width)
        lines.append(f"  {'  '.join(cells)}".rstrip())
        lines += [f"      {detail}" for detail in _details(stretch)] if stretch else []
    lines.append("")
    for band in chart.bands:
        lines.append(
            f"the limit at {band.limit} moves with the seed: "
            f"from {band.lowest} to {band.highest} {subject.unit} over {band.seeds} seeds"
        )
    lines.append(advise(chart, subject).text)
    return "\n".join([*lines, _STOPS[sweep.stopped]] if sweep.stopped else lines)


def describe_comparison(comparison: Comparison) -> str:
    lines = ["against the earlier sweep:"]
    ordered = sorted(comparison.changes, key=lambda change: (change.kind, change.before, change.after))
    for (kind, before, after), group in groupby(ordered, lambda each: (each.kind, each.before, each.after)):
        spans = _listed([_span(change.first, change.last) for change in group])
        lines.append(f"  {kind:11}  {spans} (was {before}, is {after})")
    return "\n".join([*lines, comparison.conclusion])


def _span(first: int, last: int) -> str:
    return str(first) if first == last else f"{first} to {last}"


def _listed(items: list[str]) -> str:
    return ", ".join(items[:_MOST_LISTED]) + f" and {len(items) - _MOST_LISTED} more" * (
        len(items) > _MOST_LISTED
    )


def _times(stretch: Stretch, sweep: Sweep) -> str:
    if sweep.subject.vary != "length":
        return ""
    ends = dict.fromkeys((stretch.first, stretch.last))
    return " to ".join(describe_time(length, sweep.subject.clip.rate) for length in ends)


def _verdict(stretch: Stretch) -> str:
    return stretch.shares[0][0].verdict if stretch.kind == "uniform" else stretch.kind


def _evidence(stretch: Stretch) -> str:
    if stretch.runs in (0, stretch.width):
        return "all run" if stretch.runs else "not run"
    rest = {"uniform": "inferred", "periodic": "inferred from the period", "scattered": "unknown"}
    return f"{stretch.runs} run, the rest {rest[stretch.kind]}"


def _details(stretch: Stretch) -> list[str]:
    lines = []
    for behaviour, share in stretch.shares:
        if stretch.kind == "periodic":
            lines.append(_in_cycle(stretch, behaviour, share))
        elif stretch.kind == "scattered":
            about = "about " * (stretch.runs < stretch.width)
            part = f"{about}{share:.0%}" if share >= 0.005 else "a few"
            lines.append(f"{behaviour.verdict} at {part} of the lengths")
        if behaviour.verdict != Verdict.TRAINED:
            lines.append("  " * (stretch.kind != "uniform") + behaviour.message)
    return lines


def _in_cycle(stretch: Stretch, behaviour: Behaviour, share: float) -> str:
    period = stretch.period or 1
    remainders = sorted(
        piece
        for block in stretch.cycle
        if block.behaviour == behaviour
        for piece in [(block.first, min(block.last, period - 1)), (0, block.last - period)]
        if piece[1] >= 0
    )
    return (
        f"{behaviour.verdict} at {round(share * period)} in every {period}, "
        f"where length % {period} is {_listed([_span(*piece) for piece in remainders])}"
    )
