"""The end of a run, for a terminal: what was found, even when all is green."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from oddclip.judge.verdict import Verdict
from oddclip.reports.groups import Group, group_failures
from oddclip.runner.explanation import explain, printable, summary_of
from oddclip.runner.result import Result

# Beyond this many known defects, each takes two lines.
MOST_TOLD_IN_FULL = 20


def tally(results: Sequence[Result]) -> str:
    counts = Counter(result.verdict for result in results)
    verdicts = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])
    known = sum(result.known for result in results)
    failing = sum(result.objection is not None for result in results)
    ending = f"; {_count(known, 'known failure')}, {failing} to look at" if known or failing else ""
    return f"{_count(len(results), 'result')}: {verdicts}{ending}" if results else "no case ran"


def summarize(results: Sequence[Result], *, verbose: bool = False) -> list[str]:
    groups = group_failures(results)
    brief = not verbose and sum(group.known for group in groups) > MOST_TOLD_IN_FULL
    lines: list[str] = []
    # New failures come last, where the eye lands.
    for group in sorted(groups, key=lambda group: not group.known):
        lines += _briefly(group) if brief and group.known else [*_in_full(group, verbose), ""]
    if brief:
        lines += ["-v tells each known failure in full.", ""]
    return [*lines, *_twins(results), *_rates(results), *_remarks(results), tally(results)]


def _heading(group: Group) -> str:
    cases = f"{len(group.cases)} cases" if len(group.cases) > 1 else group.cases[0]
    label = "KNOWN" if group.known else "ERROR" if group.example.verdict == Verdict.ERROR else "FAILED"
    return f"{label} {_some(group.steps, 3)}  {cases}  {group.example.verdict}"


def _briefly(group: Group) -> list[str]:
    return [
        f"{_heading(group)}: {summary_of(group.example)[:110]}",
        f"  {printable(group.example.rerun)[:200]}",
    ]


def _in_full(group: Group, verbose: bool) -> list[str]:
    rows = explain(replace(group.example, case=None), traceback=verbose and not group.known, rerun=True)
    cases = [f"  {'cases':8} {_some(group.cases, 1000 if verbose else 4)}"] * (len(group.cases) > 1)
    return [_heading(group), *cases, *rows.splitlines()[1:]]


def _twins(results: Sequence[Result]) -> list[str]:
    """In a run of one report, its passing twin is half of the answer."""
    if len({result.report for result in results}) > 1:
        return []
    passed = [
        result for result in results if result.report and result.verdict.passes and not result.objection
    ]
    lines = [f"PASSED {result.step}  {result.case}  {result.verdict}: {result.why}" for result in passed]
    return [printable(line) for line in dict.fromkeys(lines)]


def _rates(results: Sequence[Result]) -> list[str]:
    """Failures that come and go with the seed."""
    repeats: dict[tuple[str, str | None, str | None], list[Result]] = defaultdict(list)
    for result in results:
        repeats[result.step, result.case, result.release].append(result)
    lines = []
    for (step, case, _), each in repeats.items():
        seeds = [str(result.seed) for result in each if result.verdict.is_defect]
        if 0 < len(seeds) < len(each):
            rate = f"{len(seeds)} of {len(each)} runs ({len(seeds) / len(each):.0%})"
            lines.append(f"INTERMITTENT {step}  {case}  fails in {rate}, with seed {_some(seeds, 5)}")
    return lines


def _remarks(results: Sequence[Result]) -> list[str]:
    remarks: Counter[tuple[str, str]] = Counter()
    for result in results:
        if result.verdict == Verdict.SKIPPED:
            remarks["skipped", result.reason] += 1
        elif not result.known and not result.objection:
            remarks.update(("note", f"{result.step}: {note}") for note in result.notes)
    return [f"{label} ({count}): {printable(text)}" for (label, text), count in remarks.most_common(12)]


def _some(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
