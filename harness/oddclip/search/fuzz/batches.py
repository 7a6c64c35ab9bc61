"""The batches that a fuzzer tries: their bounds, their numbers, and random changes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from oddclip.clips.clip import (
    DAMAGES,
    ENCODINGS,
    OMISSIONS,
    SIGNALS,
    SyntheticClip,
    check_clip,
)
from oddclip.clips.synthesis import default_chars, make_transcript
from oddclip.errors import UsageError
from oddclip.runner.fitting import Fit
from oddclip.runner.settings import MOST_SEED
from oddclip.toolkits.commands import unsayable_key

# Beyond these a run costs what many others do, and mostly shows that memory is finite.
MOST_SECONDS = 130  # of all clips and channels together, unless the step's healthy batch is longer
MOST_CLIPS = 70
MOST_CHARS = 2000
KNOBS = ("length", "chars", "count", "gain", "rate", "channels", "seed")

_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 96000)
_USUAL_STRIDES = (160, 256, 320, 512, 640, 1280)
_ODD_TEXTS = (
    " ", "  ", "\t", "\n", "\u00a0", "\u200b", "e\u0301", "ß", "İ", "今天", "صباح", "🙂", "7", "3.5",
    "'", '"', "\\", "-", "...", ",", "|", "$x", "%s", "{0}",
    "<unk>", "<s>", "[noise]", "(um)", "A", "nan", "None",
)  # fmt: skip


@dataclass(frozen=True)
class Input:
    """All that the fuzzer chooses about a run."""

    clips: tuple[SyntheticClip, ...]
    seed: int

    @property
    def seconds(self) -> float:
        return sum(clip.size / clip.rate for clip in self.clips)

    def changed(self, positions: Sequence[int], change: Callable[[SyntheticClip], SyntheticClip]) -> "Input":
        clips = (change(clip) if position in positions else clip for position, clip in enumerate(self.clips))
        return replace(self, clips=tuple(clips))

    def turned(self, knob: str, positions: Sequence[int], by: int) -> "Input":
        """With `by` added to one of KNOBS, in the clips at `positions` where it is a clip's."""
        if knob == "seed":
            return replace(self, seed=self.seed + by)
        if knob == "count":
            more = self.clips[-1:] * min(by, MOST_CLIPS)
            return replace(self, clips=(*self.clips, *more)[: max(0, len(self.clips) + by)])
        if knob == "chars":
            return self.changed(positions, lambda clip: replace(clip, text=None, chars=chars_of(clip) + by))
        if knob == "length":  # the transcript would grow with it
            return self.changed(
                positions, lambda clip: replace(_with_fixed_text(clip), samples=clip.samples + by)
            )
        if knob == "rate":
            return self.changed(positions, lambda clip: clip.at_rate(max(1, clip.rate + by)))
        return self.changed(positions, lambda clip: replace(clip, **{knob: getattr(clip, knob) + by}))


@dataclass
class Hints:
    """What the step was seen to care about."""

    strides: list[int] = field(default_factory=list)  # samples for one frame, window or chunk
    words: list[str] = field(default_factory=list)  # that it looks for in transcripts


def chars_of(clip: SyntheticClip) -> int:
    if clip.text is not None:
        return len(clip.text)
    return default_chars(clip.samples, clip.rate) if clip.chars is None else clip.chars


def _with_fixed_text(clip: SyntheticClip) -> SyntheticClip:
    return clip if clip.text is not None else replace(clip, chars=chars_of(clip))


class Mutator:
    """Changes batches at random, mostly within what suits the step, so that oddities get past its checks."""

    def __init__(self, fit: Fit, rng: Random, hints: Hints, seed: int) -> None:
        self.healthy = Input((fit.clip(),) * fit.count, seed)
        self._fit, self._rng, self._hints = fit, rng, hints
        self._positions: Sequence[int] = ()
        step = fit.step
        rows = [each for each in self._rows(fit.clip()) if not unsayable_key(step, [each])]
        self._changes: dict[Callable[[Input], Input], int] = {
            self._length: 10,
            self._signal: 5,
            self._gain: 2,
            self._rate: 1,
            self._channels: 1,
            self._container: 1,
            self._count: 2,
            self._order: 1,
            self._seed: 1,
            self._transcript: 0 if "text" in step.ignores else 4,
            self._speaker: 0 if "speaker" in step.ignores else 1,
            self._row: 1 if rows else 0,
        }

    def is_allowed(self, batch: Input) -> bool:
        """Whether it can be made, and is within the bounds."""
        try:
            for clip in dict.fromkeys(batch.clips):
                check_clip(clip)
        except UsageError:
            return False
        return (
            0 < len(batch.clips) <= max(MOST_CLIPS, 2 * self._fit.count)
            and 0 <= batch.seed <= MOST_SEED
            and batch.seconds <= max(MOST_SECONDS, 2 * self.healthy.seconds)
            and all(0 <= chars_of(clip) <= MOST_CHARS for clip in batch.clips)
            and all(clip.rate < 1 << 16 or not clip.rate % 10 for clip in batch.clips)  # as FLAC demands
            and not unsayable_key(self._fit.step, batch.clips)
        )

    def mutated(self, batch: Input) -> Input:
        """With one to three changes. Those in one call fall on the same clip, so that oddities pair up."""
        while True:
            everyone = range(len(batch.clips))
            self._positions = everyone if self._rng.random() < 0.2 else [self._rng.choice(everyone)]
            changed = batch
            times = self._rng.choice((1, 1, 2, 2, 2, 3))
            for change in self._rng.choices(list(self._changes), list(self._changes.values()), k=times):
                changed = change(changed)
            if changed != batch and self.is_allowed(changed):
                return changed

    def _set(self, batch: Input, **keys: object) -> Input:
        return batch.changed(self._positions, lambda clip: replace(clip, **keys))  # type: ignore[arg-type]

    def _log_uniform(self, least: float, most: float) -> float:
        return math.exp(self._rng.uniform(math.log(least), math.log(most)))

    def _length(self, batch: Input) -> Input:
        rng, fit = self._rng, self._fit
        lengths = [clip.samples / clip.rate for clip in batch.clips]
        suiting = rng.uniform(fit.shortest, fit.longest)
        seconds = rng.choice(
            [suiting] * 3
            + [self._log_uniform(0.001, 70), self._log_uniform(fit.shortest / 2, fit.longest)]
            + [max(lengths) + self._log_uniform(0.001, 2), rng.choice(lengths)]
        )
        stride = rng.choice(self._hints.strides or _USUAL_STRIDES) * rng.choice((1, 1, 2, 4, 16))
        is_on_a_stride, beside = rng.random() < 0.35, rng.choice((-1, 0, 1, rng.randint(-400, 400)))

        def resized(clip: SyntheticClip) -> SyntheticClip:
            samples = round(seconds * clip.rate)
            if is_on_a_stride:
                samples = max(1, round(samples / stride)) * stride
            return replace(clip, samples=max(0, samples + beside))

        return batch.changed(self._positions, resized)

    def _signal(self, batch: Input) -> Input:
        # Corpora hold far more silence than any other.
        return self._set(batch, signal=self._rng.choice((*SIGNALS, "silence", "silence", "silence")))

    def _gain(self, batch: Input) -> Input:
        if self._rng.random() < 0.3:
            return self._set(batch, gain=self._rng.randint(-160, 100), format="wav", encoding="float")
        return self._set(batch, gain=self._rng.randint(-95, 30))

    def _rate(self, batch: Input) -> Input:
        rate = self._rng.choice(_RATES)
        return batch.changed(self._positions, lambda clip: clip.at_rate(rate))

    def _channels(self, batch: Input) -> Input:
        return self._set(batch, channels=self._rng.choice((1, 2, 2, 2, 3, 4, 6, 8)))

    def _container(self, batch: Input) -> Input:
        kinds = [("wav", each) for each in ENCODINGS] + [("flac", "pcm24"), ("flac", "u8")]
        format, encoding = self._rng.choice([*kinds, ("flac", None), ("ogg", None), ("mp3", None)])
        damage = self._rng.choice(DAMAGES) if self._rng.random() < 0.2 else None
        return self._set(batch, format=format, encoding=encoding, damage=damage)

    def _count(self, batch: Input) -> Input:
        count = self._rng.choice(
            (len(batch.clips) - 1, len(batch.clips) + 1, round(self._log_uniform(1, 34)))
        )
        more = (self._rng.choice((batch.clips[-1], self._fit.clip())),) * count
        return replace(batch, clips=(*batch.clips, *more)[: max(1, count)])

    def _order(self, batch: Input) -> Input:
        clips = self._rng.sample(batch.clips, len(batch.clips))
        if self._rng.random() < 0.5:
            clips.sort(key=lambda clip: clip.samples, reverse=self._rng.random() < 0.5)
        return replace(batch, clips=tuple(clips))

    def _seed(self, batch: Input) -> Input:
        return replace(batch, seed=self._rng.randrange(1000))

    def _transcript(self, batch: Input) -> Input:
        rng = self._rng
        chars = rng.choice((0, 1, 2, *(round(self._log_uniform(2, 600)) for _ in range(4))))
        if rng.random() < 0.5:
            return self._set(batch, text=None, chars=chars)
        plain = make_transcript(min(chars, 12), self._fit.step.alphabet, seed=rng.randrange(99), position=0)
        odd = rng.choice(self._hints.words if self._hints.words and rng.random() < 0.5 else _ODD_TEXTS)
        texts = (odd, odd + plain, plain + odd, plain[:2] + odd + plain[2:], plain[:1] * chars)
        return self._set(batch, text=rng.choice(texts), chars=None)

    def _speaker(self, batch: Input) -> Input:
        return self._set(batch, speaker=self._rng.choice(("speaker1", "speaker2", "speaker3", "7", "a b")))

    def _row(self, batch: Input) -> Input:
        choice = self._rng.randrange(len(self._rows(batch.clips[0])))
        return batch.changed(self._positions, lambda clip: self._rows(clip)[choice])

    def _rows(self, clip: SyntheticClip) -> list[SyntheticClip]:
        offset = self._rng.randint(1, 300) / 100
        within = round(self._rng.uniform(0, 1.5) * (offset * clip.rate + clip.samples))
        return [
            replace(clip, offset=offset),
            replace(clip, offset=offset, within=within),
            replace(clip, supervisions=self._rng.choice((0, 2, 3, 10))),
            replace(clip, omit=self._rng.choice(OMISSIONS)),
        ]
