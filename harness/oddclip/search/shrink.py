"""The smallest batch that fails in the same way."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, islice, tee

import numpy as np
import soundfile

from oddclip.clips.clip import DAMAGES, ENCODINGS_OF_FORMAT, ClipSpec, Recording, SyntheticClip, check_clip
from oddclip.clips.recordings import Extent, measure, open_audio
from oddclip.errors import UsageError
from oddclip.judge.verdict import Verdict
from oddclip.runner.job import Job
from oddclip.runner.pool import Pool, raise_if_it_showed_nothing
from oddclip.runner.result import Result
from oddclip.search.core import Search, Stop, Stopped, find_boundary_in_waves, probing_as_needed, same_failure
from oddclip.units import counted

Clips = tuple[ClipSpec, ...]

DEFAULT_SECONDS = 120.0
_PARTS = 4  # of each wave of a search for a number; fixed, so that the answer is the same on any machine
_MOST_PAIRS = 28
_MOST_NUDGES = 48
_MOST_TEXT_CUTS = 32
_FORMATS = {"FLAC": "flac", "OGG": "ogg", "MP3": "mp3"}
_ENCODINGS = {
    "PCM_24": "pcm24",
    "PCM_32": "pcm32",
    "PCM_U8": "u8",
    "PCM_S8": "u8",
    "FLOAT": "float",
    "DOUBLE": "float",
    "ULAW": "ulaw",
}
_MOST_INSPECTED = 1 << 24  # samples over all channels


@dataclass(frozen=True)
class Shrunk:
    """The smallest batch that was seen to fail."""

    clips: Clips
    result: Result  # of these clips
    runs: int
    stopped: Stop | None = None  # why a smaller batch may exist


def shrink(pool: Pool, job: Job, *, seconds: float = DEFAULT_SECONDS, strides: Sequence[int] = ()) -> Shrunk:
    """The smallest batch found with the same failure as `job`; one that trains stays as it is.

    `seconds` count from the end of the first run. On Ctrl-C it returns what it has, and says so in `stopped`.
    `strides` are numbers of samples by which a failure may recur.
    """
    search = Search(pool, "shrinking", seconds=seconds)
    original = search.run(job)
    raise_if_it_showed_nothing(original)
    job = replace(probing_as_needed(job, original), phase=original.phase)
    search.remember(job, original)
    shrinker = _Shrinker(search, job, original)
    if original.verdict != Verdict.TRAINED:
        with search:
            _run_passes(shrinker, strides)
            if not same_failure(search.run(replace(job, clips=shrinker.best), memo=False), original):
                raise Stopped(Stop.INTERMITTENT)
    return Shrunk(shrinker.best, shrinker.result, search.runs, search.stopped)


def samples_of(clip: ClipSpec) -> int:
    """Its length; a real file's is read from the file."""
    return clip.samples if isinstance(clip, SyntheticClip) else measure(clip).samples


class _Shrinker:
    """`best` is always a batch that was seen to fail, so the search can stop at any moment."""

    def __init__(self, search: Search, job: Job, result: Result) -> None:
        self.best, self.result = job.clips, result
        self._search = search
        self._job = job

    def adopt_first(self, candidates: Iterable[Clips]) -> Clips | None:
        """Takes the first candidate that fails in the same way. Each must be simpler than the best."""
        jobs = (replace(self._job, clips=clips) for clips in candidates if clips and clips != self.best)
        asked, to_run = tee(filter(self._may_fail, jobs))
        for result, job in zip(self._search.run_in_order(to_run), asked, strict=True):
            if same_failure(result, self.result):
                self.best, self.result = job.clips, result
                self._search.stage = f"down to {counted(len(self.best), 'clip')}"
                return self.best
        return None

    def minimise(self, value: int, build: Callable[[int], Clips], least: int = 0) -> None:
        """Adopts `build` of the least number that still fails, where `build(value)` stands for the best."""

        def too_small(numbers: Sequence[int]) -> list[bool]:
            batches = [build(number) for number in numbers]
            adopted = self.adopt_first(batches)
            return [batch != adopted for batch in batches]

        # Failures lie in ranges that need not reach up to `value`, so a ladder comes before bisection.
        ladder = [least + 3**power // 2 for power in range(value.bit_length() + 1)]
        find_boundary_in_waves(too_small, least - 1, value, parts=_PARTS, first=ladder)

    def _may_fail(self, job: Job) -> bool:
        earlier = self._search.recall(job)
        return earlier is None or same_failure(earlier, self.result)


def _run_passes(shrinker: _Shrinker, strides: Sequence[int]) -> None:
    """Until no pass gains any more. Those that gain most come first, since time may run out."""
    before = None
    while before != shrinker.best:
        before = shrinker.best
        _remove_clips(shrinker)
        _for_each_clip(shrinker, _synthesize)
        _remove_clips_and_nudge(shrinker)
        _for_each_clip(shrinker, _remove_oddities)
        for stride in strides:
            _for_each_clip(shrinker, partial(_shorten_by, stride))
        _shorten_together(shrinker)
        _for_each_clip(shrinker, _shorten)
        _for_each_clip(shrinker, _shorten_text)


def _remove_clips(shrinker: _Shrinker) -> None:
    shrinker.adopt_first(_few_clips(shrinker.best))
    size = len(shrinker.best) // 2
    while size:
        batch = shrinker.best
        if shrinker.adopt_first(
            batch[:start] + batch[start + size :] for start in range(0, len(batch), size)
        ):
            size = min(size, len(shrinker.best) // 2)
        else:
            size //= 2


def _few_clips(batch: Clips) -> Iterator[Clips]:
    """Most failures need one or two clips, even if some batches in between do not fail."""
    kinds = tuple(dict.fromkeys(batch))
    if len(kinds) * (len(kinds) - 1) // 2 <= _MOST_PAIRS:
        yield from ((clip,) for clip in kinds)
        if len(batch) > 2:
            yield from combinations(kinds, 2)
            yield from ((clip, clip) for clip in kinds if batch.count(clip) > 1)
    yield kinds


def _remove_clips_and_nudge(shrinker: _Shrinker) -> None:
    """A failure that hangs on what divides what can need other lengths in a smaller batch."""
    if len(shrinker.best) <= 2:
        return
    pairs = list(islice(combinations(dict.fromkeys(shrinker.best), 2), _MOST_PAIRS))
    nudged = (
        (*pair[:index], replace(clip, samples=clip.samples * percent // 100), *pair[index + 1 :])
        for percent in range(97, 20, -3)
        for pair in pairs
        for index, clip in enumerate(pair)
        if isinstance(clip, SyntheticClip)
    )
    shrinker.adopt_first(islice(nudged, _MOST_NUDGES))


def _for_each_clip(shrinker: _Shrinker, simplify: Callable[[_Shrinker, Sequence[int]], None]) -> None:
    """Equal clips change together first: that is quicker, and some failures need them equal."""
    for clip in dict.fromkeys(shrinker.best):
        if len(positions := [position for position, other in enumerate(shrinker.best) if other == clip]) > 1:
            simplify(shrinker, positions)
    for position in range(len(shrinker.best)):
        simplify(shrinker, [position])


def _with(batch: Clips, positions: Sequence[int], clip: ClipSpec) -> Clips:
    """The batch with `clip` at those positions; or no batch, if no such clip can be made."""
    try:
        check_clip(clip)
    except UsageError:
        return ()
    chosen = set(positions)
    return tuple(clip if position in chosen else other for position, other in enumerate(batch))


def _synthesize(shrinker: _Shrinker, positions: Sequence[int]) -> None:
    if isinstance(clip := shrinker.best[positions[0]], Recording):
        shrinker.adopt_first(_with(shrinker.best, positions, other) for other in _stand_ins(clip))


def _remove_oddities(shrinker: _Shrinker, positions: Sequence[int]) -> None:
    while shrinker.adopt_first(
        _with(shrinker.best, positions, clip) for clip in _plainer(shrinker.best[positions[0]])
    ):
        pass


def _plainer(clip: ClipSpec) -> Iterator[ClipSpec]:
    if isinstance(clip, SyntheticClip):
        yield SyntheticClip(clip.samples)
        yield replace(clip, damage=None)
        yield from (replace(clip, **{key: getattr(SyntheticClip, key)}) for key in ("gain", *clip.row_keys))
        yield replace(clip, signal=SyntheticClip.signal)
        yield replace(clip, format=SyntheticClip.format)
        yield replace(clip, encoding=None)
        yield from (replace(clip, channels=channels) for channels in (1, 2) if channels < clip.channels)
        yield clip.at_rate(SyntheticClip.rate)
        yield replace(clip, rate=SyntheticClip.rate)
    else:
        yield replace(clip, id=None)
        yield replace(clip, extra={})
    yield replace(clip, speaker=None)
    yield replace(clip, text=None, chars=None)
    if clip.text is not None:
        yield replace(clip, text=None, chars=len(clip.text))


def _shorten_together(shrinker: _Shrinker) -> None:
    """Keeps the clips' proportions, on which a failure can hang as much as on their lengths."""
    batch = shrinker.best
    lengths = {clip.samples for clip in batch if isinstance(clip, SyntheticClip)}
    if len(lengths) > 1:
        shrinker.minimise(
            100,
            lambda percent: tuple(
                replace(clip, samples=clip.samples * percent // 100)
                if isinstance(clip, SyntheticClip)
                else clip
                for clip in batch
            ),
        )


def _shorten(shrinker: _Shrinker, positions: Sequence[int]) -> None:
    batch, clip = shrinker.best, shrinker.best[positions[0]]
    if isinstance(clip, SyntheticClip):
        shrinker.minimise(
            clip.samples, lambda samples: _with(batch, positions, replace(clip, samples=samples))
        )
    elif (extent := measure(clip)).format is not None:
        _cut_recording(shrinker, positions, clip, extent)


def _shorten_by(stride: int, shrinker: _Shrinker, positions: Sequence[int]) -> None:
    """Keeps the remainder."""
    batch, clip = shrinker.best, shrinker.best[positions[0]]
    if isinstance(clip, SyntheticClip):
        strides, rest = divmod(clip.samples, stride)
        shrinker.minimise(
            strides, lambda fewer: _with(batch, positions, replace(clip, samples=fewer * stride + rest))
        )


def _cut_recording(shrinker: _Shrinker, positions: Sequence[int], clip: Recording, extent: Extent) -> None:
    """From the end, then from the start, so that little of a private file needs sharing."""
    batch, start, samples, rate = shrinker.best, extent.start, extent.samples, extent.rate

    def part(first: int, length: int) -> Clips:
        return _with(batch, positions, replace(clip, offset=first / rate, duration=length / rate))

    shrinker.minimise(samples, lambda length: part(start, length))
    kept = shrinker.best[positions[0]]
    end = start + (measure(kept).samples if isinstance(kept, Recording) else samples)
    shrinker.minimise(end - start, lambda length: part(end - length, length))


def _shorten_text(shrinker: _Shrinker, positions: Sequence[int]) -> None:
    batch, clip = shrinker.best, shrinker.best[positions[0]]
    if clip.chars:
        # An empty transcript is an oddity of its own, not a simpler one.
        shrinker.minimise(
            clip.chars, lambda chars: _with(batch, positions, replace(clip, chars=chars)), least=1
        )
    while text := shrinker.best[positions[0]].text:
        shorter = (_with(batch, positions, replace(clip, text=cut)) for cut in _cuts(text))
        if not shrinker.adopt_first(islice(shorter, _MOST_TEXT_CUTS)):
            return


def _cuts(text: str) -> Iterator[str]:
    size = len(text) // 2
    while size:
        yield from (text[:start] + text[start + size :] for start in range(0, len(text), size))
        size //= 2


def _stand_ins(recording: Recording) -> Iterator[SyntheticClip]:
    """Synthetic clips that might fail as a real file does, so that the file need not be shared.

    Those with made-up words come first: a transcript and a speaker's name are private too.
    """
    lookalikes = list(dict.fromkeys(_lookalikes(recording)))
    chars = recording.chars if recording.text is None else len(recording.text)
    yield from (replace(clip, chars=chars) for clip in lookalikes)
    if recording.text is not None or recording.speaker is not None:
        for clip in lookalikes:
            yield replace(clip, text=recording.text, chars=recording.chars, speaker=recording.speaker)


def _lookalikes(recording: Recording) -> Iterator[SyntheticClip]:
    extent = measure(recording)
    if extent.format is None:
        suffix = recording.path.suffix[1:].lower()
        clip = SyntheticClip(extent.samples, format=suffix if suffix in ENCODINGS_OF_FORMAT else "wav")
        is_empty = os.path.isfile(recording.path) and not os.path.getsize(recording.path)
        damages = ("zero-bytes",) if is_empty else ("not-audio", "header-only", "truncated")
        yield from (replace(clip, damage=damage) for damage in damages)
        return
    plain = SyntheticClip(extent.samples, _signal(recording, extent), extent.rate, extent.channels)
    alike = replace(
        plain, format=_FORMATS.get(extent.format, "wav"), encoding=_ENCODINGS.get(extent.subtype or "")
    )
    yield from (alike, plain)
    yield from (replace(alike, signal=signal) for signal in ("silence", "noise", "clipped"))
    # libsndfile gives a WAV that was cut short the length that is left of it.
    yield from (replace(alike, damage=damage, samples=max(extent.samples, 2)) for damage in DAMAGES[:2])


def _signal(recording: Recording, extent: Extent) -> str:
    try:
        with open_audio(recording.path) as file:
            if extent.start:
                file.seek(extent.start)
            wave = file.read(min(extent.samples, _MOST_INSPECTED // extent.channels), "float32")
    except (soundfile.SoundFileError, OSError, ValueError):
        return SyntheticClip.signal
    if not np.isfinite(wave).all():
        return "nan" if np.isnan(wave).any() else "inf"
    if wave.size > 1 and wave.min() == wave.max():
        return "dc" if wave.any() else "silence"
    return SyntheticClip.signal
