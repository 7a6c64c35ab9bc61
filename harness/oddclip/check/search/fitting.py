"""How well each measure of a transcript explains the runs so far."""

from dataclasses import dataclass, replace

import numpy as np

from oddclip.check.search.bench import Bench, Outcome
from oddclip.check.search.measures import DENSE, MEASURES, Measure
from oddclip.datasets.scan import Array

# Unpadded convolutions can take a third of a second from every clip.
_LOST_SECONDS = np.arange(1, 121) * 0.005


@dataclass(frozen=True)
class Fit:
    measure: Measure
    errors: int  # of the best threshold, on the clips that were run
    lowest_failure: float
    highest_pass: float
    floor: float  # the highest clip below the failures that did not fail in the same way

    @property
    def zone(self) -> tuple[float, float]:
        return min(self.lowest_failure, self.highest_pass), max(self.lowest_failure, self.highest_pass)


def fit_measures(bench: Bench, members: Array, outcome: Outcome) -> list[Fit]:
    """How well each measure parts the clips that failed in this way from those that trained; best first."""
    failed = members[np.isin(members, list(bench.failures))]
    alike = np.array([bench.failures[index] == outcome for index in failed.tolist()])
    passed = members[np.isin(members, bench.trained())]

    def fit(measure: Measure) -> Fit:
        scores, good = measure.scores(bench.scan, failed), np.sort(measure.scores(bench.scan, passed))
        bad = np.sort(scores[alike])
        errors = np.searchsorted(bad, bad) + len(good) - np.searchsorted(good, bad)
        highest = float(good.max(initial=0))
        floor = float(scores[scores < bad[0]].max(initial=highest))
        return Fit(measure, int(errors.min()), float(bad[0]), highest, floor)

    fits = [fit(measure) for measure in MEASURES]
    # Only a measure that fits without fault earns a free parameter, which would otherwise follow the noise.
    if all(each.errors for each in fits):
        for tokens in ("characters", "characters and repeats"):
            tried = (fit(replace(DENSE, tokens=tokens, lost_seconds=lost)) for lost in _LOST_SECONDS.tolist())
            if exact := [each for each in tried if not each.errors]:
                fits += [exact[len(exact) // 2], exact[0], exact[-1]]
    return sorted(fits, key=lambda each: (each.errors, each.highest_pass >= each.lowest_failure))
