"""The end of a run, for a terminal: what was found, even when all is green."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from oddclip.judge.verdict import Verdict
from oddclip.runner.explanation import explain, printable, summary_of
from oddclip.runner.result import Result
from oddclip.units import counted, listed

# Beyond this many known defects, each takes two lines.
MOST_TOLD_IN_FULL = 20


@dataclass(frozen=True)
class Defect:
    """Failures with one signature, so that one defect is told once."""

    results: tuple[Result, ...]

    @property
    def example(self) -> Result:
        """The one with the simplest batch."""
        return min(self.results, key=lambda result: len(result.rerun))

    @property
    def known(self) -> bool:
        return self.results[0].known

    @property
    def grace(self) -> str | None:
        return self.results[0].grace

    @property
    def steps(self) -> list[str]:
        return list(dict.fromkeys(result.step for result in self.results))

    @property
    def cases(self) -> list[str]:
        return list(dict.fromkeys(result.case or "" for result in self.results))

    @property
    def which_cases(self) -> str:
        return f"{len(self.cases)} cases" if len(self.cases) > 1 else self.cases[0]


def group_failures(results: Sequence[Result]) -> list[Defect]:
    """Errors first, then new failures, then known ones; the larger before the smaller."""
    gathered: dict[object, list[Result]] = defaultdict(list)
    for result in results:
        if result.known or result.objection:
            gathered[_key(result)].append(result)
    defects = [Defect(tuple(each)) for each in gathered.values()]
    return sorted(defects, key=lambda d: (d.example.verdict != Verdict.ERROR, d.known, -len(d.results)))


def _key(result: Result) -> object:
    what = result.signature or result.reason
    # Without a traceback, a signature is shared by unrelated defects. Toolkit and cause tell them apart.
    apart = None if result.error_type else (result.step.partition("/")[0], result.cause)
    objection = result.objection if result.objection != result.reason else None
    return (
        result.known,
        result.verdict,
        what,
        apart,
        objection,
        result.report,
        result.grace,
        setting_of(result),
    )


def setting_of(result: Result) -> str:
    """To follow a verdict, where it is not of training in one process."""
    phase = " in validation" if result.phase == "valid" else ""
    return phase + (f" on {result.ranks} ranks" if result.ranks > 1 else "")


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
    """Lines for a terminal: each defect once, remarks, and the tally."""
    defects = group_failures(results)
    brief = not verbose and sum(defect.known for defect in defects) > MOST_TOLD_IN_FULL
    lines: list[str] = []
    # New failures come last, where the eye lands.
    for defect in sorted(defects, key=lambda defect: (not defect.known, bool(defect.grace))):
        lines += (
            _briefly(defect)
            if brief and defect.known and not defect.grace
            else [*_in_full(defect, verbose), ""]
        )
    if brief:
        lines += ["-v tells each known failure in full.", ""]
    lines += [
        *_twins(results),
        *_rates(results),
        *_remarks(results),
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


def _heading(defect: Defect) -> str:
    label = "KNOWN" if defect.known else "ERROR" if defect.example.verdict == Verdict.ERROR else "FAILED"
    verdict = defect.example.verdict + setting_of(defect.example)
    label = "UPGRADE" if defect.grace else label
    return f"{label} {listed(defect.steps, 3)}  {defect.which_cases}  {verdict}"


def _briefly(defect: Defect) -> list[str]:
    return [
        f"{_heading(defect)}: {summary_of(defect.example)[:110]}",
        f"  {defect.example.rerun}",
    ]


def _in_full(defect: Defect, verbose: bool) -> list[str]:
    rows = explain(replace(defect.example, case=None), traceback=verbose and not defect.known, rerun=True)
    cases = [f"  {'cases':8} {listed(defect.cases, 1000 if verbose else 4)}"]
    return [_heading(defect), *(cases if len(defect.cases) > 1 else []), *rows.splitlines()[1:]]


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


def _remarks(results: Sequence[Result]) -> list[str]:
    remarks: Counter[tuple[str, str]] = Counter()
    for result in results:
        if result.verdict == Verdict.SKIPPED:
            remarks["skipped", result.reason] += 1
        elif not result.known and not result.objection:
            remarks.update(("note", f"{result.step}: {note}") for note in result.notes)
    return [f"{label} ({count}): {text}" for (label, text), count in remarks.most_common(12)]
