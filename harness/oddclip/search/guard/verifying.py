"""Holds a guard against the step, on clips and seeds that the measurement did not use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from random import Random

from oddclip.clips.clip import SyntheticClip
from oddclip.clips.synthesis import make_transcript
from oddclip.runner.result import Result
from oddclip.search.guard.limits import Limits, resampled
from oddclip.search.guard.measuring import CHANNELS, MOST_CHARS, RATES, Gauge, trained

_DRAWS = 16  # of each kind
# The guard's `accepts`, with samples, rate, channels and transcript.
Accepts = Callable[[int, int, int, str], bool]


@dataclass(frozen=True)
class Point:
    """What the guard said of one clip, and what the step did with it."""

    accepted: bool
    result: Result

    @property
    def agrees(self) -> bool:
        return self.accepted == trained(self.result)


def verify(gauge: Gauge, limits: Limits, accepts: Accepts, last: int, seed: int) -> list[Point]:
    """Runs both sides of each limit, and draws from the whole range."""
    rng = Random(f"verify {seed}")
    drawn = _Draws(gauge, limits, last, rng)
    clips = [
        clip
        for clip in dict.fromkeys([*drawn.lengths(), *drawn.kinds(), *drawn.transcripts()])
        if drawn.is_decided(clip)
    ]
    gauge.search.stage = "verifying"
    results = gauge.search.run_all([gauge.job(clip, rng.randrange(100, 1 << 16)) for clip in clips])
    return [
        Point(accepts(clip.samples, clip.rate, clip.channels, clip.text or ""), result)
        for clip, result in zip(clips, results, strict=True)
    ]


@dataclass(frozen=True)
class _Draws:
    gauge: Gauge
    limits: Limits
    last: int
    rng: Random

    def is_decided(self, clip: SyntheticClip) -> bool:
        """Not where the guard itself says that it cannot tell."""
        length = resampled(clip.samples, clip.rate, self.limits.rate, self.limits.resampling)
        is_unsure = any(first <= length <= last for first, last in self.gauge.unsure_lengths)
        return clip.samples >= 0 and not is_unsure and len(clip.text or "") not in self.gauge.unsure_chars

    def lengths(self) -> Iterator[SyntheticClip]:
        limits, rng = self.limits, self.rng
        for edge in self._edges():
            beside = (edge - 1, edge, edge - rng.randint(2, 400), edge + rng.randint(1, 400))
            yield from map(self._clip, beside)
        for rule in limits.recurring:
            for _ in range(_DRAWS // 2):
                start = rng.randint(rule.first, min(rule.last or self.last, rule.first + 20 * limits.rate))
                first, last = rng.choice(rule.remainders)
                remainders = (first - 1, rng.randint(first, last), last + 1)
                yield from (self._clip(start - start % rule.period + each) for each in remainders)
        for _ in range(_DRAWS):
            yield self._clip(round(self.last ** rng.random()))
            yield self._clip(self._allowed())

    def kinds(self) -> Iterator[SyntheticClip]:
        limits, rng, slack = self.limits, self.rng, self.gauge.slack
        for channels in CHANNELS:
            yield replace(self._clip(self._allowed()), channels=channels)
        for rate in RATES:
            yield self._clip(self._allowed()).at_rate(rate)
            if limits.rates is None or rate in limits.rates:
                edge = rng.choice(self._edges() or [1]) * (rate if limits.resampling else 1)
                edge //= limits.rate if limits.resampling else 1
                reach = slack + 1 + rate // limits.rate
                yield from (replace(self._clip(edge + each), rate=rate) for each in (-reach, reach))

    def transcripts(self) -> Iterator[SyntheticClip]:
        limits, rng = self.limits, self.rng
        if "text" in self.gauge.fit.step.ignores:
            return
        yield self._clip(self._allowed(), 0)
        for _ in range(_DRAWS if limits.frames else _DRAWS // 4):
            samples = self._allowed()
            frames = limits.frames.of(samples) if limits.frames else MOST_CHARS
            room = min(frames, limits.most_characters or MOST_CHARS, MOST_CHARS)
            if room == MOST_CHARS:
                yield self._clip(samples, rng.randint(2, 200))
                continue
            repeats = rng.choice((0, rng.randint(0, room // 3)))
            cost = repeats if limits.frames and limits.frames.repeats and room == frames else 0
            yield from (self._clip(samples, room - cost + more, repeats) for more in (0, 1))

    def _edges(self) -> list[int]:
        """The first length after each change."""
        limits = self.limits
        edges = [limits.shortest, *(each for first, last in limits.holes for each in (first, last + 1))]
        return [each for each in [*edges, limits.longest and limits.longest + 1] if each]

    def _allowed(self) -> int:
        limits = self.limits
        longest = min(limits.longest or self.last, limits.shortest + 6 * limits.rate)
        return limits.allowed_from(self.rng.randint(max(1, limits.shortest), max(1, longest)))

    def _clip(self, samples: int, chars: int = 1, repeats: int = 0) -> SyntheticClip:
        """With a transcript of `chars`, of which `repeats` are the same as the one before."""
        alphabet = self.gauge.fit.step.alphabet.replace(" ", "")
        letters = list(make_transcript(chars - repeats, alphabet, seed=self.rng.randrange(999), position=0))
        for place in self.rng.sample(range(len(letters)), min(repeats, len(letters))):
            letters[place] *= 2
        return self.gauge.clip(samples, chars=None, text="".join(letters))
