"""The part of a result that stays small however many clips there are: counts, groups and a histogram."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np

from oddclip.check.report.causes import remedy_of, title_of
from oddclip.check.report.findings import LISTS, Cohort, row
from oddclip.check.search.bench import Bench
from oddclip.check.search.ledger import Ledger

Values = dict[str, Any]

_EXAMPLES = 3
_LEFT_OUT = "none is needed: the toolkit leaves these clips out, and says so"
# The same for every data set, so that shards add up.
_EDGES = (
    0,
    0.025,
    0.05,
    0.1,
    0.2,
    0.3,
    0.5,
    1,
    2,
    3,
    5,
    7,
    10,
    15,
    20,
    30,
    45,
    60,
    120,
    300,
    600,
    1800,
    3600,
)


def summarise(bench: Bench, ledger: Ledger, found: list[Cohort]) -> Values:
    scan = bench.scan
    limits = [asdict(limit) for limit in ledger.limits.values()]
    marks = {name: np.zeros(len(scan), bool) for name in LISTS}
    for cohort in found:
        marks[cohort.list][cohort.clips] = True
    broken = int(scan.where(lambda kind: kind.flaw == "broken-line").sum())
    return {
        "total": len(scan) - broken,
        "counts": {name: int(marks[name].sum()) for name in LISTS} | {"broken_lines": broken},
        "hours": float(scan.seconds.sum()) / 3600,
        "hours_lost": float(scan.seconds[marks["failing"]].sum()) / 3600,
        "runs": bench.runs,
        "clips_run": len(bench.tried),
        "groups": join_groups((_group(bench, cohort) for cohort in found), limits),
        "limits": limits,
        "histogram": _histogram(scan.seconds, scan.where(lambda kind: kind.rate > 0), marks["failing"]),
    }


def join_groups(groups: Iterable[Values], limits: list[Values]) -> list[Values]:
    """One group for each cause and verdict, the worst first."""
    joined: dict[tuple[Any, ...], Values] = {}
    for group in sorted(groups, key=lambda group: -group["count"]):
        # A message that quotes the character gives each one a signature of its own.
        signature = None if group["cause"] == "characters" else group["signature"]
        key = (*(group[name] for name in ("list", "cause", "subject", "verdict", "batch")), signature)
        if (whole := joined.get(key)) is None:
            left_out = (group["list"], group["verdict"]) == ("warnings", "filtered")
            remedy = _LEFT_OUT if left_out else remedy_of(group["cause"], group["subject"], limits)
            joined[key] = group | {"remedy": remedy}
            continue
        for name in ("count", "run", "hours"):
            whole[name] += group[name]
        whole["examples"] = (whole["examples"] + group["examples"])[:_EXAMPLES]
    return sorted(joined.values(), key=lambda group: (LISTS.index(group["list"]), -group["count"]))


def exit_status(result: Mapping[str, Any]) -> int:
    counts = result["counts"]
    if counts["failing"] or counts["broken_lines"]:
        return 1
    if any(group["verdict"] == "error" for group in result["groups"]):
        return 3
    return 2 if counts["unchecked"] == result["total"] > 0 else 0


def _group(bench: Bench, cohort: Cohort) -> Values:
    finding, outcome = cohort.finding, cohort.finding.outcome
    ran = cohort.clips[np.isin(cohort.clips, list(bench.failures) if outcome else [])]
    examples = list(dict.fromkeys([*ran[:_EXAMPLES].tolist(), *cohort.clips[:_EXAMPLES].tolist()]))
    return {
        "list": cohort.list,
        "cause": finding.cause,
        "subject": finding.subject,
        "title": title_of(finding.cause, finding.subject),
        "verdict": outcome.verdict.value if outcome else None,
        "batch": outcome.batch if outcome else None,
        "signature": outcome.signature if outcome else None,
        "message": outcome.message[:1000] if outcome else None,
        "count": len(cohort.clips),
        "run": len(ran),
        "hours": float(bench.scan.seconds[cohort.clips].sum()) / 3600,
        "examples": [row(bench, cohort, index) for index in examples[:_EXAMPLES]],
    }


def _histogram(seconds: np.ndarray, measured: np.ndarray, failing: np.ndarray) -> list[Values]:
    bins = np.searchsorted(_EDGES, seconds, "right") - 1
    clips, lost = (
        np.bincount(bins[marks], minlength=len(_EDGES)) for marks in (measured, measured & failing)
    )
    return [
        {"from": start, "to": end, "clips": int(clips[place]), "failing": int(lost[place])}
        for place, (start, end) in enumerate(pairwise([*_EDGES, None]))
    ]
