"""What a traced run did: the numbers that the step looked at, and the features by which it is new."""

import json
import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

# How a reading came out. A division has no other side, so it is told by its remainder.
BELOW, EQUAL, ABOVE = "below", "equal", "above"
WHOLE, ONE_OVER, ONE_UNDER, OTHER = "whole", "one over", "one under", "other"
_SMALL_SIZES = 3


class Reading(NamedTuple):
    """One comparison (C), division (D) or axis of an array (S), as worker/tracing.py tells it."""

    kind: str
    left: float
    right: float = 0
    modulus: float = 0
    word: str | None = None  # looked for in a text of `left` characters

    @property
    def gap(self) -> float:
        """Positive where the left side is the greater."""
        return (self.left % self.modulus if self.modulus else self.left) - self.right

    @property
    def outcome(self) -> Hashable:
        if self.kind == "S":
            return min(self.left, _SMALL_SIZES)
        if self.kind == "D":
            rest = {self.modulus - 1: ONE_UNDER, 1: ONE_OVER, 0: WHOLE}.get(self.gap, OTHER)
            return rest, abs(self.left) >= abs(self.modulus)
        return EQUAL if not self.gap else ABOVE if self.gap > 0 else BELOW


@dataclass
class Trace:
    """Readings go by site, which is `line.part`, and each site's are in the order in which they were met."""

    lines: set[str] = field(default_factory=set)
    readings: dict[str, list[Reading]] = field(default_factory=lambda: defaultdict(list))

    def by_line(self, noisy: Collection[str]) -> dict[str, list[str]]:
        """The sites of comparisons and divisions."""
        lines = defaultdict(list)
        for site, readings in self.readings.items():
            if readings[0].kind != "S" and readings[0].word is None and site not in noisy:
                lines[site.partition(".")[0]].append(site)
        return lines

    def outcomes(self, sites: list[str], index: int) -> tuple[Hashable, ...]:
        """How all the parts of one line came out together, so that `a and b` can be reached in two steps."""
        return tuple(
            readings[index].outcome if index < len(readings := self.readings[site]) else None
            for site in sites
        )

    def features(self, noisy: Collection[str]) -> Iterator[Hashable]:
        """A run with one that no earlier run had is worth building on."""
        yield from self.lines
        for site, readings in self.readings.items():
            if readings[0].kind == "S" and site not in noisy:
                yield from ((site, each.outcome) for each in readings)
        for line, sites in self.by_line(noisy).items():
            times = max(len(self.readings[site]) for site in sites)
            yield from ((line, self.outcomes(sites, index)) for index in range(times))


def read_trace(text: str) -> Trace:
    """Lines that are cut short or garbled, as by a process that died, are passed over."""
    trace = Trace()
    for line in text.split("\n")[:-1]:
        kind, _, rest = line.partition(" ")
        if kind == "L":
            trace.lines.add(rest)
        elif kind in ("C", "D", "S"):
            with suppress(ValueError, IndexError):
                site, *values = rest.split(" ", 4)
                numbers = [float(each) for each in values[:3]]
                word = str(json.loads(values[3])) if values[3:] else None
                if all(map(math.isfinite, numbers)) and (kind != "D" or numbers[2]):
                    left, right, modulus = numbers if kind != "S" else (*numbers, 0, 0)
                    trace.readings[site].append(Reading(kind, left, right, modulus, word))
    return trace
