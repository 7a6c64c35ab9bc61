"""The best batch so far, and the one way to improve on it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from oddclip.clips.clip import ClipSpec

Batch = tuple[ClipSpec, ...]
# Runs batches side by side, and tells of each whether it fails as the original does.
Oracle = Callable[[Sequence[Batch]], Sequence[bool]]

_PARTS = 4  # of each step of a search for a number; fixed, so that the answer is the same on any machine


class Search:
    """`best` is always a batch that was seen to fail, so the search can stop at any moment."""

    def __init__(self, batch: Batch, oracle: Oracle, width: int = 1) -> None:
        self.best = batch
        self._oracle = oracle
        self._width = width
        self._answers: dict[Batch, bool] = {batch: True}

    def adopt_first(self, candidates: Iterable[Batch]) -> Batch | None:
        """Takes the first candidate that fails in the same way. Each must be simpler than the best."""
        waiting = (
            batch for batch in candidates if batch and batch != self.best and self._answers.get(batch, True)
        )
        while wave := list(islice(waiting, self._width)):
            if new := [batch for batch in dict.fromkeys(wave) if batch not in self._answers]:
                self._answers.update(zip(new, self._oracle(new), strict=True))
            for batch in wave:
                if self._answers[batch]:
                    self.best = batch
                    return batch
        return None

    def minimise(self, value: int, build: Callable[[int], Batch], least: int = 0) -> None:
        """Adopts `build` of the least number that still fails, where `build(value)` stands for the best."""
        # Failures lie in ranges that need not reach up to `value`, so a ladder comes before bisection.
        rungs = [least + rung for rung in _ladder(value - least)]
        below = least - 1
        while rungs:
            batches = [build(rung) for rung in rungs]
            adopted = self.adopt_first(batches)
            index = len(rungs) if adopted is None else batches.index(adopted)
            below, value = [below, *rungs][index], [*rungs, value][index]
            parts = {below + (value - below) * part // _PARTS for part in range(1, _PARTS)}
            rungs = sorted(parts - {below})


def _ladder(limit: int) -> Iterator[int]:
    rung = 0
    while rung < limit:
        yield rung
        rung = rung * 3 + 1
