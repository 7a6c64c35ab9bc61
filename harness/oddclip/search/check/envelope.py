"""Which clips need no probes, each of which costs a run: those within what probes have already passed."""

import math
from dataclasses import dataclass, field


@dataclass
class Envelope:
    """The extremes among clips of one kind that trained under probes.

    A step that cuts or skips does so past some limit, so a clip that is no longer, no shorter, no wordier and
    no stranger than these would pass as well.
    """

    shortest: float = math.inf
    longest: float = 0.0
    most_characters: int = 0
    densest: float = 0.0
    letters: set[str] = field(default_factory=set)

    def holds(self, seconds: float, text: str) -> bool:
        letters = list(filter(str.isalnum, text))
        return (
            self.shortest <= seconds <= self.longest
            and len(text) <= self.most_characters
            and len(text) <= self.densest * seconds + 0.5
            and 2 * sum(letter not in self.letters for letter in letters) <= len(letters)
        )

    def add(self, seconds: float, text: str) -> None:
        self.shortest, self.longest = min(self.shortest, seconds), max(self.longest, seconds)
        self.most_characters = max(self.most_characters, len(text))
        self.densest = max(self.densest, len(text) / seconds if seconds else 0.0)
        self.letters.update(text)
