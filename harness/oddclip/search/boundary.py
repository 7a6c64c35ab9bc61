"""The one search for the number at which an answer changes, and the limit that it gives. It runs nothing."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal


@dataclass(frozen=True)
class Limit:
    """The least or the most of something with which a step still trains."""

    side: Literal["least", "most"]
    value: int  # it is allowed itself
    unit: str = "samples"
    rate: int = 16000  # of the samples
    exact: bool = True  # the next number was seen to fail; otherwise the true limit may lie farther out

    def allows(self, value: int) -> bool:
        """Whether `value` is on the safe side."""
        return value >= self.value if self.side == "least" else value <= self.value

    @property
    def seconds(self) -> float:
        """Samples as a time for a duration filter: four decimals, rounded to the safe side."""
        ticks, rest = divmod(self.value * 10_000, self.rate)
        return (ticks + 1 if rest and self.side == "least" else ticks) / 10_000


def find_boundary(
    holds: Callable[[int], bool], inside: int, outside: int, *, stride: int | None = None, growth: int = 2
) -> int:
    """A number for which `holds` is true, whose neighbour toward `outside` is one for which it is false.

    It is taken to be true at `inside` and false at `outside`, either of which may be the greater. Only
    numbers strictly between them are asked about, each at most once, so `outside` may be one past the end of
    a range. It makes at most log2 of the distance calls, rounded up.

    With `stride`, it first gallops from `inside` in steps that grow `growth` times. That is quicker for a
    boundary that is near, and prefers the nearest of several.
    """
    return find_boundary_in_waves(
        lambda numbers: map(holds, numbers), inside, outside, stride=stride, growth=growth
    )


def find_boundary_in_waves(
    hold: Callable[[Sequence[int]], Iterable[bool]],
    inside: int,
    outside: int,
    *,
    parts: int = 2,
    first: Sequence[int] = (),
    stride: int | None = None,
    growth: int = 2,
) -> int:
    """`find_boundary` for answers that can be got side by side: each wave cuts the gap into `parts`.

    `hold` is given a wave's numbers, nearest to `inside` first, and its answers are read only up to the first
    false one. `first` is a first wave of the caller's choosing.
    """
    low, high = sorted((inside, outside))
    way = 1 if outside > inside else -1
    wave = sorted({number for number in first if low < number < high})[::way]
    while abs(outside - inside) > 1:
        if not wave:
            wave = cut_points(inside, outside, parts)
            if stride is not None:
                if stride < abs(wave[0] - inside):
                    wave = [inside + way * stride]
                stride *= growth
        for number, held in zip(wave, hold(wave), strict=True):
            if not held:
                outside = number
                break
            inside = number
        wave = []
    return inside


def cut_points(start: int, end: int, parts: int = 2) -> list[int]:
    """The numbers strictly between two others that cut the gap into even parts, nearest to `start` first."""
    low, high = sorted((start, end))
    points = {low + (high - low) * part // parts for part in range(1, parts)}
    return sorted(points - {low}, reverse=start > end)


def open_gaps(answers: Iterable[tuple[int, object]]) -> list[tuple[int, int]]:
    """For many boundaries at once: the neighbours among the numbers tried that differ, with untried between.

    Trying the `cut_points` of each until none is left finds a boundary in every one.
    """
    tried = sorted(answers, key=lambda each: each[0])
    return [
        (low, high) for (low, before), (high, after) in pairwise(tried) if high - low > 1 and before != after
    ]
