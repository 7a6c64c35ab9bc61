"""Clips that have no audio to measure. Those that cannot be read fail, whatever the step does."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from oddclip.check.search.bench import ALONE, Bench, Outcome
from oddclip.check.search.ledger import Finding, Ledger
from oddclip.datasets.scan import Array
from oddclip.datasets.audio import UNREADABLE
from oddclip.datasets.scan import Scan
from oddclip.judge.verdict import Verdict

_REFUSED = Outcome(Verdict.REJECTED, message="oddclip cannot read it")
_MOST_REASONS = 8  # for one flaw; a reason that quotes its line or its command makes no group


def try_unreadable(bench: Bench, ledger: Ledger) -> None:
    """One run for each reason shows how the step takes it, or that it reads what libsndfile cannot."""
    for flaw, detail, members in _groups(bench.scan):
        if flaw in ("missing", "unreadable", "foreign"):
            outcome = bench.trial(int(members[0]), [ALONE])
            if outcome and outcome.verdict != Verdict.ERROR:
                ledger.record(members, Finding(flaw, detail, outcome))


def record_unreadable(scan: Scan, ledger: Ledger) -> None:
    for flaw, detail, members in _groups(scan):
        ledger.record(members, Finding(flaw, detail, _REFUSED if flaw in UNREADABLE else None))


def _groups(scan: Scan) -> Iterator[tuple[str, str, Array]]:
    numbers = defaultdict(list)
    for number in np.argsort(-scan.sizes, kind="stable").tolist():
        if not scan.kinds[number].rate:
            numbers[scan.kinds[number].flaw].append(number)
    for flaw, reasons in numbers.items():
        for number in reasons[:_MOST_REASONS]:
            yield flaw, scan.kinds[number].detail, np.flatnonzero(scan.columns["kind"] == number)
        if rest := reasons[_MOST_REASONS:]:
            yield flaw, "", np.flatnonzero(np.isin(scan.columns["kind"], rest))
