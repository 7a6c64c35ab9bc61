"""Lengths that fail again and again, such as every multiple of a hop, amid a range that trains."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from oddclip.clips.clip import SyntheticClip
from oddclip.datasets.scan import Array
from oddclip.search.check.audio import audio_is_at_fault, by_length, length_fails
from oddclip.search.check.findings import Diagnosis, Family, Findings
from oddclip.search.check.prober import ALONE, BOTH, BatchFailure, Prober
from oddclip.search.core import find_boundary

_WINDOWS = (256, 512, 1024)
_MOST_CHECKS = 16  # of a guess; if it is wrong, at most every other one fails
_LEAST_REPEATS = 3
_MOST_STRAYS = 2  # with these, every clip is run anyway
_LONGEST_COVERED = 1280
_CLIPS_IN_A_BATCH = 32
_SECONDS_IN_A_BATCH = 120


class Periods:
    """The search for periodic holes in one family. Each distinct length has one clip that stands for it."""

    def __init__(self, prober: Prober, findings: Findings, family: Family) -> None:
        self._prober, self._findings, self._family = prober, findings, family
        self._clips = by_length(prober.scan, findings.open(family.members))[1]
        # A step that resamples has its hops at its own rate.
        self._rates = list(dict.fromkeys([family.kind.rate, prober.step_rate]))
        self._found: list[tuple[int, int]] = []  # rates and periods
        self._strays: set[int] = set()

    def try_likely(self) -> None:
        """Runs clips alone that fill their last hop or window exactly, or by a sample more or less."""
        self.explain()
        for rate in self._rates:
            hop, window = rate // 100, rate // 40
            targets = [(period, 0) for period in (rate, 8 * hop, 4 * hop, rate // 80, *_WINDOWS[::-1])]
            targets += [(period, rest) for period in (2 * hop, hop) for rest in (0, window, 1, -1)]
            targets += [(period, rest) for period in _WINDOWS[1::-1] for rest in (1, -1)]
            for period, rest in targets if hop else ():
                lengths = self._lengths(self._clips, rate)
                fitting = self._untried(self._clips[(lengths - rest) % period == 0])
                shown = ((self._lengths(self._trained(ALONE), rate) - rest) % period == 0).any()
                if len(fitting) and not shown and len(self._strays) < _MOST_STRAYS:
                    self._run(int(fitting[len(fitting) // 8]), [ALONE])  # short, so quick; but at no limit

    def try_every_remainder(self) -> None:
        """Runs a clip for each remainder of the usual hops. They go many to a batch, to save runs."""
        periods = [
            (rate, period)
            for rate in self._rates
            for period in (rate // 50 or 1, _WINDOWS[0], rate // 80 or 1)
        ]
        done: list[int] = []
        while periods and len(self._strays) < _MOST_STRAYS:
            covered = len(self._found)
            self._run_together(self._cover(periods, done))
            periods = [each for each in self._found[covered:] if each[1] <= _LONGEST_COVERED]

    def pass_together(self, clips: Array) -> bool:
        """Runs clips beside each other, many to a batch. False if any clip has failed on the way."""
        failures = len(self._prober.failures)
        self._run_together(sorted(clips.tolist(), key=self._prober.scan.samples.__getitem__))
        return len(self._prober.failures) == failures and len(self._strays) < _MOST_STRAYS

    def explain(self) -> None:
        """Looks for a period behind each failure of a length that has no cause yet."""
        prober, findings = self._prober, self._findings
        for index in findings.unexplained(prober, self._family):
            is_open = len(findings.open(np.array([index]))) and index not in self._strays
            if is_open and len(self._strays) < _MOST_STRAYS and audio_is_at_fault(prober, index):
                is_its_length = self._fails_made_up(int(prober.scan.samples[index]), prober.failures[index])
                if is_its_length is False or not any(
                    self._try(index, *guess) for guess in self._guesses(index)
                ):
                    self._strays.add(index)

    def _guesses(self, index: int) -> Iterator[tuple[int, int]]:
        """Rates and periods: the usual ones, and those of which the clip's length is a multiple."""
        for rate in self._rates:
            hops = (
                rate * milliseconds // 1000 for milliseconds in (5, 10, 20, 25, 30, 40, 80, 100, 160, 500)
            )
            usual = {*range(2, 9), 16, 32, 64, 128, *_WINDOWS, 2048, 4096, *hops, rate // 80, rate}
            length = int(self._lengths(np.array([index]), rate)[0])
            usual |= {each for each in range(2, _LONGEST_COVERED) if length and length % each == 0}
            yield from ((rate, period) for period in sorted(usual - {0, 1}))

    def _try(self, index: int, rate: int, period: int) -> bool:
        """Settles the clips that the guess explains, if it holds."""
        prober, failure = self._prober, self._prober.failures[index]
        own = int(self._lengths(np.array([index]), rate)[0]) % period
        clips = self._findings.open(self._clips)
        shifts = (self._lengths(clips, rate) - own) % period
        alike = clips[shifts == 0]
        if not self._all_fail(alike, failure):
            return False
        if len(alike) < _LEAST_REPEATS:
            later = (int(prober.scan.samples[index]) + period * n for n in range(1, _LEAST_REPEATS + 1))
            if rate != self._family.kind.rate or not all(self._fails_made_up(n, failure) for n in later):
                return False
        present, firsts = np.unique(shifts, return_index=True)

        def fails(place: int) -> bool:
            return self._fails(int(clips[firsts[place]]), failure)

        # The hole may be wider than a sample.
        last = find_boundary(fails, 0, len(present), stride=1)
        first = find_boundary(fails, 0, last - len(present), stride=1)
        low, high = (int(present[first]) - period if first else 0), int(present[last]) if last else 0
        if (low, high) != (0, 0) and not self._all_fail(
            clips[(shifts - low) % period <= high - low], failure
        ):
            low = high = 0
        members = self._findings.open(self._family.members)
        inside = members[(self._lengths(members, rate) - own - low) % period <= high - low]
        subject = _in_words((own + low) % period, (own + high) % period, period, rate)
        self._findings.settle(prober, inside, Diagnosis("periodic", subject, failure))
        self._found.append((rate, period))
        return True

    def _all_fail(self, clips: Array, failure: BatchFailure) -> bool:
        if np.isin(clips, self._trained(failure.batch or ALONE)).any():
            return False
        ends = [*clips[:1], *clips[-1:]]
        others = np.random.default_rng(0).choice(clips, min(len(clips), _MOST_CHECKS), replace=False)
        return all(self._fails(int(index), failure) for index in dict.fromkeys([*others, *ends]))

    def _fails(self, index: int, failure: BatchFailure) -> bool:
        return self._prober.trial(index, [failure.batch or ALONE]) is not None and (
            self._prober.trial(index) is not None
        )

    def _fails_made_up(self, samples: int, failure: BatchFailure) -> bool | None:
        """None if the step takes no synthetic clip."""
        if not self._prober.takes_synthetic:
            return None
        return length_fails(self._prober, self._family, samples, [failure.batch] if failure.batch else BOTH)

    def _cover(self, periods: list[tuple[int, int]], done: list[int]) -> list[int]:
        """The shortest clips that have every remainder between them which no run has had."""
        clips, before = self._untried(self._clips), len(done)
        for rate, period in periods:
            shown = self._lengths(np.array([*self._prober.trained(), *done], np.int64), rate) % period
            rests, firsts = np.unique(self._lengths(clips, rate) % period, return_index=True)
            done += clips[firsts[~np.isin(rests, shown)]].tolist()
        return sorted(done[before:], key=self._prober.scan.samples.__getitem__)

    def _run_together(self, clips: list[int]) -> None:
        prober, waiting, most = self._prober, deque(clips), _CLIPS_IN_A_BATCH
        # A slow step gets less, to stay far from its time limit.
        room = min(_SECONDS_IN_A_BATCH, 60 / prober.calibration.seconds)
        while waiting and len(self._strays) < _MOST_STRAYS:
            batch = [waiting.popleft()]
            while waiting and len(batch) < most and prober.scan.seconds[waiting[0]] * len(batch) < room:
                batch.append(waiting.popleft())
            if not self._bisect(batch):
                most = max(1, len(batch) // 2)

    def _bisect(self, clips: list[int]) -> bool:
        """False if they fail only all together, as for lack of memory."""
        clips = self._untried(np.array(clips, np.int64)).tolist()
        if len(clips) == 1:
            self._run(clips[0], list(BOTH))
        elif clips and len(self._strays) < _MOST_STRAYS and self._prober.trial_together(clips):
            failures, middle = len(self._prober.failures), len(clips) // 2
            self._bisect(clips[:middle])
            self._bisect(clips[middle:])
            return len(self._prober.failures) > failures
        return True

    def _run(self, index: int, batches: list[str]) -> None:
        if self._prober.trial(index, batches) and self._prober.trial(index):
            self.explain()
            if not audio_is_at_fault(self._prober, index) and len(batches) > 1:
                self._strays.add(index)  # the search for transcripts is over, and missed it

    def _lengths(self, clips: Array, rate: int) -> Array:
        return np.asarray(-(-self._prober.scan.samples[clips] * rate // self._family.kind.rate))

    def _untried(self, clips: Array) -> Array:
        return self._findings.open(clips[~np.isin(clips, list(self._prober.tried))])

    def _trained(self, batch: str) -> Array:
        trained = np.array(
            [each for each in self._prober.trained() if batch in self._prober.tried[each]], int
        )
        return np.asarray(trained[self._family.has(trained)])


def _in_words(first: int, last: int, period: int, rate: int) -> str:
    rest = f"{first} to {last} over " if first != last else f"{first} over " if first else ""
    return f"{rest}a multiple of {period} samples" + ("" if rate == SyntheticClip.rate else f" at {rate} Hz")
