"""A check as a person reads it, in a terminal or as an HTML report: what fails, and what to do."""

from collections.abc import Iterator
from pathlib import PurePath

from oddclip.reports.check import BATCHES, EFFECTS, LISTS, CheckReport, ClipGroup, DurationBin
from oddclip.units import counted, describe_seconds, listed

_HEADINGS = {"failing": "FAILING", "undecided": "UNDECIDED", "unchecked": "UNCHECKED", "warnings": "WARNING"}
_MOST_GROUPS = 15
_MOST_SKIPPED = 10
_MOST_CLIPS_ON_A_PAGE = 10_000
_BAR = 40
_ROWS = {
    "written": "go to the step as they were written",
    "stated": "go to the step with the values that they state",
    "converted": "are not in a format that the step takes as written, so it gets each clip as measured",
}


def check_text(report: CheckReport) -> str:
    """The report for a terminal. Its last line sums it up."""
    return "\n".join(map(_printable, _lines(report)))


def _lines(report: CheckReport) -> Iterator[str]:
    shard = "" if report.shard is None else ", shard {}/{}".format(*report.shard)
    size = f"{counted(report.total, 'clip')}, {describe_seconds(report.hours * 3600)}"
    yield f"{report.dataset} ({report.form}{shard}): {size}, on {report.step}"
    yield from (f"  {name:8} {words}" for name, words in what_was_read(report))
    for name in LISTS:
        groups = [group for group in report.groups if group.list == name]
        for group in groups[:_MOST_GROUPS]:
            yield ""
            yield from _group(group)
        if len(groups) > _MOST_GROUPS:
            yield ""
            yield f"{_HEADINGS[name]} and {len(groups) - _MOST_GROUPS} smaller groups, which --report lists"
    yield ""
    yield from _histogram(report)
    yield from report.notes
    if report.written:
        yield f"Wrote {report.written}."
    yield from summing_up(report)
    yield conclusion(report)


def what_was_read(report: CheckReport) -> Iterator[tuple[str, str]]:
    if not (read := report.read):
        return
    names = [PurePath(file).name for file in read.files]
    yield "files", (f"{len(names):,}: " if len(names) > 4 else "") + listed(names, 4)
    if read.columns:
        yield "columns", "; ".join(f"{role}: {name}" for role, name in read.columns.items())
    yield "rows", _ROWS[read.rows]
    skipped = read.skipped[:_MOST_SKIPPED]
    if more := len(read.skipped) - len(skipped):
        skipped.append(f"and {more:,} more, which --report lists")
    if lines := sum(group.count for group in report.groups if group.cause == "broken-line"):
        skipped.append(counted(lines, "broken line"))
    if report.counts.unchecked:
        skipped.append(f"{counted(report.counts.unchecked, 'clip')} whose audio could not be measured")
    for place, words in enumerate(skipped or ["nothing"]):
        yield "" if place else "skipped", words


def summing_up(report: CheckReport) -> Iterator[str]:
    """What is lost in silence, and what is vouched for."""
    for loss in report.silent:
        yield f"{counted(loss.clips, 'clip')} ({describe_seconds(loss.hours * 3600)}) {EFFECTS[loss.effect]}."
    coverage = report.coverage
    yield (
        f"Vouched for {coverage.percent:g}% of the clips: {coverage.run:,} run, "
        f"{coverage.inferred:,} inferred from measured limits, {coverage.unknown:,} unknown."
    )


def _group(group: ClipGroup) -> Iterator[str]:
    size = counted(group.count, "line" if group.cause == "broken-line" else "clip")
    size += f", {describe_seconds(group.hours * 3600)}" if group.hours else ""
    heading = f"{'BROKEN' if group.cause == 'broken-line' else _HEADINGS[group.list]} {size}"
    yield f"{'REFUSED' if group.cause == 'file' else heading}: {group.title}"
    if group.cause == "duplicate-id" and group.verdict:
        yield f"  verdict  {group.verdict}: {group.message}"
    elif group.verdict:
        batch = f" {BATCHES.get(group.batch, group.batch)}" if group.batch else ""
        inferred = group.count - group.run
        yield f"  verdict  {group.verdict}{batch}; {group.run:,} run, {inferred:,} inferred"
        yield f"  message  {' '.join((group.message or '').split()):.200}"
    for place, row in enumerate(group.examples):
        line = f"line {row.line}" if row.line else ""
        seconds = "" if row.seconds is None else f"{row.seconds:.4g} s"
        facts = dict.fromkeys(filter(None, (row.id, line, seconds, row.path[:200])))
        yield f"  {'' if place else 'such as':8} {'  '.join(facts)}"
        if row.text:
            yield f"  {'':8} {row.text[:80]!r}{'...' if row.text[80:] else ''}"
    yield f"  remedy   {group.remedy}"


def _histogram(report: CheckReport) -> Iterator[str]:
    if not (bins := _filled_bins(report)):
        return
    tallest = max(each.clips for each in bins)
    limits = [limit for limit in report.limits if limit.unit == "seconds"]
    yield f"{'seconds':>13} {'clips':>10} {'failing':>9}"
    for each in bins:
        start, end = each.from_, each.to
        width = -(-_BAR * each.clips // tallest)
        lost = round(width * each.failing / max(1, each.clips))
        marks = [
            f"<- {'shortest' if limit.cause == 'too-short' else 'longest'} that trains: "
            f"{limit.value:.10g} s ({limit.subject})"
            for limit in limits
            if start <= float(limit.value) < (end or float("inf"))
        ]
        span = f"{start:g} - {f'{end:g}' if end else ''}"
        failing = f"{each.failing:,}" if each.failing else ""
        bar = " ".join(filter(None, ["x" * lost + "#" * (width - lost), *marks]))
        yield f"{span:>13} {each.clips:>10,} {failing:>9}  {bar}".rstrip()
    yield ""


def conclusion(report: CheckReport) -> str:
    counts = report.counts
    parts = [f"{counts.failing:,} of {counted(report.total, 'clip')} will fail"]
    if refused := [group for group in report.groups if group.cause == "file"]:
        places = (f"{PurePath(row.path).name}, line {row.line}" for each in refused for row in each.examples)
        parts[0] = f"The dataset will not load ({listed(list(places), 2)}); once it does, {parts[0]}"
    if counts.failing:
        parts[0] += f" ({describe_seconds(report.hours_lost * 3600)} of audio)"
    parts += [
        f"{getattr(counts, name):,} {name.upper()}"
        for name in ("undecided", "unchecked")
        if getattr(counts, name)
    ]
    if lines := counts.broken_lines - sum(group.count for group in refused):
        parts.append(counted(lines, "broken line"))
    if warned := counts.warnings - counts.broken_lines:
        parts.append(f"{warned:,} with warnings")
    if not report.is_covered:
        parts.append(
            f"{report.coverage.percent:g}% vouched for, under --min-coverage {report.min_coverage:g}"
        )
    return f"{'; '.join(parts)}. {counted(report.runs, 'run')}, {describe_seconds(report.seconds)}."


def _printable(line: str) -> str:
    """A manifest's text must not steer the terminal."""
    return line if line.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def check_page(report: CheckReport) -> str:
    """The report as one HTML file."""
    from oddclip.reports.pages import render

    return render(
        "check.html",
        report=report,
        conclusion=conclusion(report),
        bins=_filled_bins(report),
        lists=LISTS,
        read=list(what_was_read(report)),
        summing_up=list(summing_up(report)),
        failing=report.failing[:_MOST_CLIPS_ON_A_PAGE],
    )


def _filled_bins(report: CheckReport) -> list[DurationBin]:
    filled = [place for place, each in enumerate(report.histogram) if each.clips]
    return report.histogram[filled[0] : filled[-1] + 1] if filled else []
