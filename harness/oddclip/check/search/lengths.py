"""Lengths at which the audio itself fails, whatever is said in it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from oddclip.check.search.bench import BOTH, Bench, Outcome
from oddclip.check.search.kinds import audio_is_at_fault
from oddclip.check.search.ledger import Finding, Ledger, Limit, Pool
from oddclip.clips.clip import SyntheticClip
from oddclip.judge.verdict import Verdict

_MOST_STRETCHES = 3  # with more, length is not what tells the clips apart
_CHECKS_IN_A_STRETCH = 4


class Ladder:
    """The distinct lengths of a pool, each with one clip that stands for it."""

    def __init__(self, bench: Bench, pool: Pool, members: np.ndarray) -> None:
        self._bench = bench
        scan = bench.scan
        order = members[np.lexsort((scan.columns["characters"][members], scan.samples[members]))]
        self.lengths, firsts = np.unique(scan.samples[order], return_index=True)
        self.clips = order[firsts]
        self.outcomes: dict[int, Outcome | None] = {}
        for index in pool.anchors:
            if (rung := int(np.searchsorted(self.lengths, scan.samples[index]))) < len(self.lengths):
                self.outcomes[rung] = None

    def climb(self, rung: int) -> None:
        if rung not in self.outcomes:
            index = int(self.clips[rung])
            outcome = self._bench.trial(index)
            self.outcomes[rung] = outcome if outcome and audio_is_at_fault(self._bench, index) else None

    def bisect(self) -> None:
        while len(self.stretches()) <= _MOST_STRETCHES:
            pairs = pairwise(sorted(self.outcomes))
            gaps = [(a, b) for a, b in pairs if b - a > 1 and self.outcomes[a] != self.outcomes[b]]
            if not gaps:
                return
            self.climb(sum(gaps[0]) // 2)

    def stretches(self) -> list[list[int]]:
        """The rungs that failed, in runs with none between them that trained."""
        runs = groupby(sorted(self.outcomes), lambda rung: self.outcomes[rung] is not None)
        return [list(rungs) for failed, rungs in runs if failed]


def search_lengths(bench: Bench, ledger: Ledger, pool: Pool) -> None:
    members = ledger.open(pool.members)
    if not len(members):
        return
    ladder = Ladder(bench, pool, members)
    top = len(ladder.lengths) - 1
    # One clip in each octave too: a toolkit may pass over an empty clip, and crash on a short one.
    octaves = np.unique(np.log2(ladder.lengths + 0.5).astype(int), return_index=True)[1]
    for rung in (0, top, *(octaves.tolist() if pool.is_plain else ())):
        ladder.climb(rung)
    ladder.bisect()
    for stretch in ladder.stretches():
        for rung in np.linspace(stretch[0], stretch[-1], _CHECKS_IN_A_STRETCH + 1).astype(int).tolist():
            ladder.climb(rung)
    ladder.bisect()
    if len(ladder.stretches()) > _MOST_STRETCHES:
        return
    samples = bench.scan.samples[members]
    for stretch in ladder.stretches():
        cause = "too-short" if stretch[0] == 0 else "too-long" if stretch[-1] == top else "length"
        edge = stretch[0] if cause == "too-long" else stretch[-1]
        # A lone failure may be due to what the clip holds, such as silence.
        if len(stretch) < 3 and not _length_fails(bench, pool, int(ladder.lengths[edge]), BOTH):
            continue
        for first, last in pairwise([*stretch, stretch[-1] + 1]):
            between = (samples >= ladder.lengths[first]) & (samples <= ladder.lengths[last - 1])
            ledger.settle(bench, members[between], Finding(cause, pool.subject, ladder.outcomes[first]))
        if cause != "length" and pool.is_plain and len(stretch) < len(ladder.outcomes):
            safe = int(ladder.lengths[edge + (1 if cause == "too-short" else -1)])
            ledger.set_limit(_limit(cause, pool, safe, exact=False))


def sharpen_limits(bench: Bench, ledger: Ledger, pool: Pool) -> None:
    """The real clips only bracket a limit. Synthetic ones find the sample at which it lies."""
    for cause in ("too-short", "too-long"):
        limit = ledger.limits.get((cause, pool.subject))
        numbers = [
            n for each, n in ledger.findings.items() if (each.cause, each.subject) == (cause, pool.subject)
        ]
        failed = [index for index in bench.failures if ledger.finding_of[index] in numbers]
        if limit is None or limit.samples is None or not failed:
            continue
        good = limit.samples
        nearest = min(failed, key=lambda index: abs(bench.scan.samples[index] - good))
        bad, outcome = int(bench.scan.samples[nearest]), bench.failures[nearest]
        batches = [outcome.batch] if outcome.batch else BOTH
        # Running out of time or memory is slow to show, and has no exact limit.
        if outcome.verdict in (Verdict.HUNG, Verdict.OOM) or _length_fails(bench, pool, good, batches):
            continue
        if not _length_fails(bench, pool, bad, batches):
            continue
        while abs(good - bad) > 1:
            middle = (good + bad) // 2
            good, bad = (good, middle) if _length_fails(bench, pool, middle, batches) else (middle, bad)
        if not _length_fails(bench, pool, good, [each for each in BOTH if each not in batches]):
            ledger.set_limit(_limit(cause, pool, good, exact=True))


def _length_fails(bench: Bench, pool: Pool, samples: int, batches: Sequence[str]) -> bool:
    clip = SyntheticClip(samples, rate=pool.kind.rate, channels=pool.kind.channels)
    return bench.experiment(replace(clip, chars=1) if samples < clip.rate else clip, batches) is not None


def _limit(cause: str, pool: Pool, samples: int, exact: bool) -> Limit:
    towards_safety = math.ceil if cause == "too-short" else math.floor
    seconds = towards_safety(round(samples * 10_000 / pool.kind.rate, 6)) / 10_000
    return Limit(cause, pool.subject, seconds, "seconds", samples, exact)
