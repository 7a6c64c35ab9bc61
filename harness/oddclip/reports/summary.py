"""The end of a run, for a terminal: what was found, even when all is green."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from oddclip.judge.verdict import Verdict
from oddclip.reports.defects import Defect, general_notes, sections_of, setting_of
from oddclip.runner.explanation import explain, printable, summary_of
from oddclip.runner.result import Result
from oddclip.units import counted, listed

# Beyond this many, known defects are told without their errors and numbers.
MOST_TOLD_IN_FULL = 3
_INDENT = 13


def tally(results: Sequence[Result]) -> str:
    """The counts, on one line."""
    counts = Counter(result.verdict for result in results)
    verdicts = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])
    graced = sum(bool(result.grace) for result in results)
    known = sum(result.known for result in results) - graced
    failing = sum(result.objection is not None for result in results)
    upgrade = f" {graced} from the upgrade," if graced else ""
    ending = (
        f"; {counted(known, 'known failure')},{upgrade} {failing} new" if known or graced or failing else ""
    )
    return f"{counted(len(results), 'result')}: {verdicts}{ending}" if results else "no case ran"


def probe_tally(results: Sequence[Result]) -> str:
    """What the probes showed, on one line; nothing if there were none."""
    counts = Counter(probe["reached"] for result in results for probe in result.probes)
    words = {True: "reached the model", False: "had no effect", None: "could not be probed"}
    parts = ", ".join(f"{counts[key]} {text}" for key, text in words.items() if counts[key])
    return f"Probes of the odd parts of clips: {parts}." if parts else ""


def summarize(results: Sequence[Result], *, verbose: bool = False) -> list[str]:
    """Lines for a terminal: each defect once and the worst first, then remarks and the tally."""
    sections, general = sections_of(results), general_notes(results)
    known = sum(len(section.defects) for section in sections if section.label == "KNOWN")
    is_brief = not verbose and known > MOST_TOLD_IN_FULL
    has_news = any(section.label != "KNOWN" for section in sections)
    lines: list[str] = []
    for section in sections:
        lines += [f"{section.label} {section.title}", ""]
        is_short = is_brief and section.label == "KNOWN"
        # Many known defects would push the news off the screen.
        for defect in [] if is_short and has_news else section.defects:
            lines += [*tell(defect, in_full=not is_short, verbose=verbose, omit=general), ""]
    if is_brief:
        lines += ["-v tells each known defect in full.", ""]
    lines += [
        *_twins(results),
        *_rates(results),
        *_remarks(results, general),
        *record_changes(results),
        tally(results),
    ]
    return [printable(line) for line in lines]


def record_changes(results: Sequence[Result]) -> list[str]:
    """Every case that --record newly accepted, or that was removed as fixed."""
    groups: dict[tuple[str, ...], list[Result]] = defaultdict(list)
    for result in results:
        verdict = (
            result.verdict + setting_of(result) + (f", was {result.recorded}" if result.recorded else "")
        )
        if result.record_change == "accepted":
            groups["ACCEPTED", result.step, verdict, result.signature or ""].append(result)
        elif result.record_change == "pruned":
            groups["PRUNED", result.step, verdict, ""].append(result)
    lines = []
    for (label, step, verdict, _), each in sorted(groups.items()):
        group = Defect(tuple(each))
        said = f": {summary_of(group.example)[:110]}" if label == "ACCEPTED" else ""
        lines.append(f"{label} {step}  {group.which_cases}  {verdict}{said}")
        if len(group.cases) > 1:
            lines += [
                f"  {line}" for line in textwrap.wrap(", ".join(group.cases), 108, break_on_hyphens=False)
            ]
    return [printable(line) for line in lines]


def tell(
    defect: Defect, *, in_full: bool = True, verbose: bool = False, omit: Sequence[str] = ()
) -> list[str]:
    """The verdict and the headline, and under them the `details`."""
    lines = textwrap.wrap(
        printable(defect.headline),
        110,
        initial_indent=f"  {defect.example.verdict}".ljust(_INDENT),
        subsequent_indent=" " * _INDENT,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return lines + details(defect, in_full=in_full, verbose=verbose, omit=omit)


def details(
    defect: Defect, *, in_full: bool = True, verbose: bool = False, omit: Sequence[str] = ()
) -> list[str]:
    """Where it is, how to see it and how to fix it.

    `in_full` adds the batch, the error, the numbers, and the notes that are not in `omit`.
    """
    example = defect.example
    lines = _rows({"at": defect.place, "seen in": defect.extent})
    if in_full:
        cause = None if example.cause == defect.headline else example.cause
        notes = [note for note in example.notes if note not in omit]
        told = replace(example, case=None, cause=cause, finding=None, notes=notes)
        rows = explain(told, traceback=verbose and not example.known).splitlines()[1:]
        lines += _rows({"cases": listed(defect.cases, 1000 if verbose else 4) if defect.cases[1:] else ""})
        lines += [f"  {line}" for line in rows]
    elif not (example.finding or example.cause):
        lines += _rows({"error" if example.error_type else "why": summary_of(example)[:300]})
    return [printable(line) for line in (*lines, *_rows({"rerun": defect.command, "fix": defect.fix}))]


def _rows(rows: dict[str, str]) -> list[str]:
    return [f"    {label}".ljust(_INDENT) + text for label, text in rows.items() if text]


def _twins(results: Sequence[Result]) -> list[str]:
    """In a run of one report, its passing twin is half of the answer."""
    if len({result.report for result in results}) > 1:
        return []
    passed = [
        result for result in results if result.report and result.verdict.passes and not result.objection
    ]
    lines = [f"PASSED {result.step}  {result.case}  {result.verdict}: {result.why}" for result in passed]
    return list(dict.fromkeys(lines))


def _rates(results: Sequence[Result]) -> list[str]:
    """Failures that come and go with the seed."""
    repeats: dict[tuple[str, str | None, str | None, str], list[Result]] = defaultdict(list)
    for result in results:
        repeats[result.step, result.case, result.release, setting_of(result)].append(result)
    lines = []
    for (step, case, _, setting), each in repeats.items():
        seeds = [str(result.seed) for result in each if result.verdict.is_defect]
        if 0 < len(seeds) < len(each):
            rate = f"{len(seeds)} of {len(each)} runs ({len(seeds) / len(each):.0%})"
            lines.append(
                f"INTERMITTENT {step}  {case}  fails{setting} in {rate}, with seed {listed(seeds, 5)}"
            )
    return lines


def _remarks(results: Sequence[Result], general: Sequence[str]) -> list[str]:
    remarks: Counter[tuple[str, str]] = Counter()
    for result in results:
        if result.verdict == Verdict.SKIPPED:
            remarks["skipped", result.reason] += 1
        else:
            is_told = result.known or result.objection
            notes = [note for note in result.notes if note in general or not is_told]
            remarks.update(("note", f"{result.step}: {note}") for note in notes)
    return [f"{label} ({count}): {text}" for (label, text), count in remarks.most_common(12)]
