"""Learns from a few runs which clips suit a step, and moves a case's clips there."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from oddclip.clips.clip import DEFAULT_ALPHABET, ClipSpec, SyntheticClip
from oddclip.clips.recordings import measure
from oddclip.clips.synthesis import default_chars, make_transcript
from oddclip.judge.verdict import Judgement, Verdict
from oddclip.runner.result import Result
from oddclip.toolkits.toolkit import Step

CAPITALS = DEFAULT_ALPHABET.upper()
USUAL_RATE = SyntheticClip.rate
_OTHER_RATES = (24000, 22050, 8000, 44100, 48000, 32000)
_OTHER_SECONDS = (12, 1, 6, 20, 30)
_MOST_TRIES = 48
_SECONDS_FOR_TRIES = 60
_LADDER = (0.025, 0.1, 0.25, 0.5, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 30)
# In the catalogue, clips from 1 to 5 s stand for ordinary ones. From 30 s on, the length is the oddity.
_ORDINARY = (1.0, 5.0)
_LEAST_ORDINARY, _LONG = 0.9, 30.0


@dataclass(frozen=True)
class Fit:
    """What suits a step. Each length is in seconds and was seen to train; the true limits lie farther out."""

    step: Step  # with a control that trains, and the letters that it learns from
    rate: int
    count: int  # of clips, with which a batch trains
    usual: float
    shortest: float
    longest: float

    def clip(self, seconds: float | None = None) -> SyntheticClip:
        """A healthy clip, of the usual length unless another is given."""
        return SyntheticClip(round((self.usual if seconds is None else seconds) * self.rate), rate=self.rate)

    def adapt(self, clips: Sequence[ClipSpec], *, accompanied: bool) -> tuple[ClipSpec, ...]:
        """The batch with all that is ordinary about it made to suit the step, and all that is odd kept.

        `accompanied` adds enough healthy clips to train on. They are as short as they can be, since a longer
        neighbour's padding hides a short clip from the convolutions.
        """
        moved = tuple(self._moved(clip) if isinstance(clip, SyntheticClip) else clip for clip in clips)
        if not accompanied:
            return moved
        seconds = max(self.shortest, min(self.usual, *map(_seconds, moved)))
        return (*moved, *[self.clip(seconds)] * self.count)

    def _moved(self, clip: SyntheticClip) -> SyntheticClip:
        rate = {self.rate: USUAL_RATE, USUAL_RATE: self.rate}.get(clip.rate, clip.rate)
        # A clip that is a sample off a multiple of the hop stays a sample off.
        hops = round(clip.samples * 100 / clip.rate)
        rest = clip.samples - round(hops * clip.rate / 100) if hops else clip.samples
        moved = round(100 * self._length(hops / 100))
        samples = max(0, round(moved * rate / 100) + rest)
        growth = moved / hops if hops else 1  # a transcript that was too dense stays so
        text = clip.text
        if text and len(set(text)) == 1 and not text.isspace():
            text = text[0] * round(len(text) * growth)
        return replace(
            clip,
            samples=samples,
            rate=rate,
            text=text.upper() if text and self.step.alphabet.isupper() else text,
            chars=clip.chars and round(clip.chars * growth),
            within=clip.within and max(0, round((clip.within - clip.samples) * rate / clip.rate) + samples),
        )

    def _length(self, seconds: float) -> float:
        first, last = _ORDINARY
        if not _LEAST_ORDINARY <= seconds < _LONG:
            return seconds
        start = min(first, self.longest / 2)
        if self.shortest >= start:
            start = self.shortest + min(0.5, (self.longest - self.shortest) / 4)
        moved = start + (seconds - first) * min(1, (self.longest - start) / (last - first))
        return min(moved, self.longest)


def may_suit_other_clips(failure: Judgement) -> bool:
    """Whether a control that failed so is worth trying with other clips."""
    return not failure.is_of_an_import and failure.verdict not in (Verdict.ERROR, Verdict.HUNG, Verdict.OOM)


def find_control(
    step: Step, failure: Judgement, attempt: Callable[[Step], Judgement], *, keeps_alphabet: bool
) -> Step | None:
    """The step with another rate, length or alphabet in its control, so that it trains. None if none does.

    One thing changes at a time. A change that leads to another failure may have passed a check, and is
    built upon.
    """
    waiting, tried = deque([step]), {step}
    failures = {(failure.code, failure.signature)}
    deadline = time.monotonic() + _SECONDS_FOR_TRIES
    while waiting:
        for other in _other_controls(waiting.popleft(), keeps_alphabet):
            if other in tried:
                continue
            if len(tried) > _MOST_TRIES or time.monotonic() > deadline:
                return None
            tried.add(other)
            found = attempt(other)
            if found.verdict == Verdict.TRAINED:
                return other
            if may_suit_other_clips(found) and (found.code, found.signature) not in failures:
                failures.add((found.code, found.signature))
                waiting.append(other)
    return None


def _other_controls(step: Step, keeps_alphabet: bool) -> Iterator[Step]:
    clip = step.control[0]
    assert isinstance(clip, SyntheticClip)

    def with_clips(seconds: float, rate: int) -> Step:
        return replace(step, control=(SyntheticClip(round(seconds * rate), rate=rate),) * len(step.control))

    if not keeps_alphabet:
        yield replace(step, alphabet=CAPITALS)
    yield from (with_clips(seconds, clip.rate) for seconds in _OTHER_SECONDS[:2])
    yield from (with_clips(_seconds(clip), rate) for rate in _OTHER_RATES)
    yield from (with_clips(seconds, clip.rate) for seconds in _OTHER_SECONDS[2:])


def measure_fit(
    step: Step, run: Callable[[Step, Sequence[ClipSpec]], Result], ranks: int, *, keeps_alphabet: bool
) -> Fit:
    """For a step whose control trains. It takes about ten runs."""
    first = step.control[0]
    rate = first.rate if isinstance(first, SyntheticClip) else measure(first).rate
    usual = _seconds(first)
    fit = Fit(step, rate, ranks * max(2, step.smallest_batch), usual, usual, usual)

    def trains(seconds: float) -> bool:
        return run(step, [replace(fit.clip(seconds), chars=1)] * fit.count).verdict == Verdict.TRAINED

    if not trains(usual):
        fit = replace(fit, count=max(fit.count, ranks * len(step.control)))
    if not keeps_alphabet and "text" not in step.ignores:
        heeded = (each for each in (step.alphabet, CAPITALS) if _learns_from(each, fit, run))
        fit = replace(fit, step=replace(step, alphabet=next(heeded, step.alphabet)))
    below = [each for each in reversed(_LADDER) if each < usual]
    above = [each for each in _LADDER if usual < each <= max(10, 2 * usual)]
    return replace(fit, shortest=_farthest(below, trains, usual), longest=_farthest(above, trains, usual))


def _learns_from(alphabet: str, fit: Fit, run: Callable[[Step, Sequence[ClipSpec]], Result]) -> bool:
    """A vocabulary without these letters gives every transcript of one length the same labels."""
    clip, numbers = fit.clip(), set()
    for seed in (1, 2):
        text = make_transcript(default_chars(clip.samples, clip.rate), alphabet, seed=seed, position=0)
        result = run(fit.step, [replace(clip, text=text)] * fit.count)
        if result.verdict != Verdict.TRAINED:
            return False
        numbers.add((result.loss, result.grad_norm))
    return len(numbers) > 1


def _farthest(ladder: Sequence[float], trains: Callable[[float], bool], start: float) -> float:
    """The last rung that trains, by bisection."""
    while ladder:
        middle = len(ladder) // 2
        if trains(ladder[middle]):
            start, ladder = ladder[middle], ladder[middle + 1 :]
        else:
            ladder = ladder[:middle]
    return start


def _seconds(clip: ClipSpec) -> float:
    if isinstance(clip, SyntheticClip):
        return clip.samples / clip.rate
    extent = measure(clip)
    return extent.samples / extent.rate
