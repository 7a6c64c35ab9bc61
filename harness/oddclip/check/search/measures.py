"""Ways to say how heavy a transcript is for its clip. Which one a step goes by is found by running it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from oddclip.datasets.scan import Array
from oddclip.datasets.scan import Scan

_TOKENS: Mapping[str, Callable[[Callable[[str], Array]], Array]] = {
    "characters": lambda column: column("characters"),
    "characters and repeats": lambda column: column("characters") + column("repeats"),
    "letters": lambda column: column("characters") - column("spaces"),
    "bytes": lambda column: column("bytes"),
    "bytes and repeats": lambda column: column("bytes") + column("repeats"),
    "words": lambda column: column("spaces") + 1,
}


@dataclass(frozen=True)
class Measure:
    cause: str
    tokens: str
    lost_seconds: float | None = None  # what a model's first window takes; None: length plays no part
    inverse: bool = False

    @property
    def unit(self) -> str:
        return self.tokens if self.lost_seconds is None else f"{self.tokens} per second"

    def count(self, scan: Scan, clips: Array) -> Array:
        return _TOKENS[self.tokens](lambda name: scan.columns[name][clips])

    def scores(self, scan: Scan, clips: Array) -> Array:
        """Positive, and the higher the likelier to fail."""
        values = np.maximum(self.count(scan, clips), 0.5)
        if self.lost_seconds is not None:
            values /= np.maximum(scan.seconds[clips] - self.lost_seconds, 1e-4)
        return np.asarray(1 / values if self.inverse else values)


DENSE = Measure("text-too-dense", "characters and repeats", 0.0)
LONG = Measure("text-too-long", "characters")
SPARSE = Measure("text-too-sparse", "characters", 0.0, inverse=True)
SHORT = Measure("text-too-short", "characters", inverse=True)

# Among those that fit the runs equally well, the first is reported.
MEASURES = (
    *(Measure("text-too-dense", tokens, lost) for lost in (0.0, 0.02) for tokens in _TOKENS),
    *(Measure("text-too-long", tokens) for tokens in ("characters", "bytes", "words")),
    SPARSE,
    SHORT,
)
