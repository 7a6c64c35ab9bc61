"""The limits within which one clip trains, as plain data."""

from typing import Literal

import msgspec

Rounding = Literal["up", "down", "nearest"]


class Recurring(msgspec.Struct, frozen=True):
    """From `first` to `last` samples, lengths with these remainders fail. Ranges include both ends."""

    period: int
    remainders: list[tuple[int, int]]
    first: int
    last: int | None  # None: as far as was measured


class Frames(msgspec.Struct, frozen=True):
    """How much audio a transcript needs: `first` samples for one character, and `stride` for each further."""

    first: int
    stride: int | float
    repeats: bool  # a letter that comes twice needs a frame between, as under CTC

    def of(self, samples: int) -> int:
        return int((samples - self.first) // self.stride) + 1


class Limits(msgspec.Struct, frozen=True):
    """Lengths are in samples at `rate`. None means that no limit was found."""

    rate: int
    shortest: int = 0
    longest: int | None = None
    holes: list[tuple[int, int]] = []
    recurring: list[Recurring] = []
    rates: list[int] | None = None
    resampling: Rounding | None = None  # of another rate's length; None: it counts as it is
    channels: list[int] | None = None
    frames: Frames | None = None
    most_characters: int | None = None
    empty: Literal["trains", "fails", "fails, as do spaces"] = "trains"  # a transcript without characters

    def allows_length(self, samples: int) -> bool:
        def recurs(rule: Recurring) -> bool:
            is_within = rule.first <= samples <= (samples if rule.last is None else rule.last)
            return is_within and any(
                first <= samples % rule.period <= last for first, last in rule.remainders
            )

        is_in_a_hole = any(first <= samples <= last for first, last in self.holes)
        is_in_range = self.shortest <= samples <= (samples if self.longest is None else self.longest)
        return is_in_range and not is_in_a_hole and not any(map(recurs, self.recurring))

    def allowed_from(self, samples: int) -> int:
        """The first length that is allowed, from this one on. If there is none nearby, this one."""
        return next(filter(self.allows_length, range(samples, samples + self.rate)), samples)


def resampled(samples: int, rate: int, target: int, rounding: Rounding | None) -> int:
    if rounding is None:
        return samples
    return (samples * target + {"up": rate - 1, "down": 0, "nearest": rate // 2}[rounding]) // rate
