"""Ways to make a batch simpler. Those that gain most come first, since time may run out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice

from oddclip.clips.clip import ClipSpec, Recording, SyntheticClip, check_clip
from oddclip.clips.recordings import measure
from oddclip.errors import UsageError
from oddclip.search.shrink.search import Batch, Search
from oddclip.search.shrink.stand_ins import stand_ins

_MOST_PAIRS = 28
_MOST_NUDGES = 48
_MOST_TEXT_CUTS = 32


def shrink_fully(search: Search) -> None:
    """Ends when no pass gains any more."""
    before = None
    while before != search.best:
        before = search.best
        _remove_clips(search)
        _for_each_clip(search, _synthesize)
        _remove_clips_and_nudge(search)
        _for_each_clip(search, _remove_oddities)
        _shorten_together(search)
        _for_each_clip(search, _shorten)
        _for_each_clip(search, _shorten_text)


def _remove_clips(search: Search) -> None:
    search.adopt_first(_few_clips(search.best))
    size = len(search.best) // 2
    while size:
        batch = search.best
        if search.adopt_first(batch[:start] + batch[start + size :] for start in range(0, len(batch), size)):
            size = min(size, len(search.best) // 2)
        else:
            size //= 2


def _few_clips(batch: Batch) -> Iterator[Batch]:
    """Most failures need one or two clips, even if some batches in between do not fail."""
    kinds = tuple(dict.fromkeys(batch))
    if len(kinds) * (len(kinds) - 1) // 2 <= _MOST_PAIRS:
        yield from ((clip,) for clip in kinds)
        if len(batch) > 2:
            yield from combinations(kinds, 2)
            yield from ((clip, clip) for clip in kinds if batch.count(clip) > 1)
    yield kinds


def _remove_clips_and_nudge(search: Search) -> None:
    """A failure that hangs on what divides what can need other lengths in a smaller batch."""
    if len(search.best) <= 2:
        return
    pairs = list(islice(combinations(dict.fromkeys(search.best), 2), _MOST_PAIRS))
    nudged = (
        (*pair[:index], replace(clip, samples=clip.samples * percent // 100), *pair[index + 1 :])
        for percent in range(97, 20, -3)
        for pair in pairs
        for index, clip in enumerate(pair)
        if isinstance(clip, SyntheticClip)
    )
    search.adopt_first(islice(nudged, _MOST_NUDGES))


def _for_each_clip(search: Search, simplify: Callable[[Search, Sequence[int]], None]) -> None:
    """Equal clips change together first: that is quicker, and some failures need them equal."""
    for clip in dict.fromkeys(search.best):
        if len(places := [place for place, other in enumerate(search.best) if other == clip]) > 1:
            simplify(search, places)
    for place in range(len(search.best)):
        simplify(search, [place])


def _with(batch: Batch, places: Sequence[int], clip: ClipSpec) -> Batch:
    """The batch with `clip` at those places; or no batch, if no such clip can be made."""
    try:
        check_clip(clip)
    except UsageError:
        return ()
    chosen = set(places)
    return tuple(clip if place in chosen else other for place, other in enumerate(batch))


def _synthesize(search: Search, places: Sequence[int]) -> None:
    if isinstance(clip := search.best[places[0]], Recording):
        search.adopt_first(_with(search.best, places, recipe) for recipe in stand_ins(clip))


def _remove_oddities(search: Search, places: Sequence[int]) -> None:
    while search.adopt_first(_with(search.best, places, clip) for clip in _plainer(search.best[places[0]])):
        pass


def _plainer(clip: ClipSpec) -> Iterator[ClipSpec]:
    if isinstance(clip, SyntheticClip):
        yield SyntheticClip(clip.samples)
        yield replace(clip, damage=None)
        yield replace(clip, signal=SyntheticClip.signal)
        yield replace(clip, format=SyntheticClip.format)
        yield replace(clip, encoding=None)
        yield from (replace(clip, channels=channels) for channels in (1, 2) if channels < clip.channels)
        yield replace(clip, rate=SyntheticClip.rate, samples=clip.samples * SyntheticClip.rate // clip.rate)
        yield replace(clip, rate=SyntheticClip.rate)
    else:
        yield replace(clip, id=None)
        yield replace(clip, extra={})
    yield replace(clip, speaker=None)
    yield replace(clip, text=None, chars=None)
    if clip.text is not None:
        yield replace(clip, text=None, chars=len(clip.text))


def _shorten_together(search: Search) -> None:
    """Keeps the clips' proportions, on which a failure can hang as much as on their lengths."""
    batch = search.best
    lengths = {clip.samples for clip in batch if isinstance(clip, SyntheticClip)}
    if len(lengths) > 1:
        search.minimise(
            100,
            lambda percent: tuple(
                replace(clip, samples=clip.samples * percent // 100)
                if isinstance(clip, SyntheticClip)
                else clip
                for clip in batch
            ),
        )


def _shorten(search: Search, places: Sequence[int]) -> None:
    batch, clip = search.best, search.best[places[0]]
    if isinstance(clip, SyntheticClip):
        search.minimise(clip.samples, lambda samples: _with(batch, places, replace(clip, samples=samples)))
    elif (extent := measure(clip)).format is not None:
        _cut_recording(search, places, clip, extent.start, extent.samples, extent.rate)


def _cut_recording(
    search: Search, places: Sequence[int], clip: Recording, start: int, samples: int, rate: int
) -> None:
    """From the end, then from the start, so that little of a private file needs sharing."""
    batch = search.best

    def part(first: int, length: int) -> Batch:
        return _with(batch, places, replace(clip, offset=first / rate, duration=length / rate))

    search.minimise(samples, lambda length: part(start, length))
    kept = search.best[places[0]]
    end = start + (measure(kept).samples if isinstance(kept, Recording) else samples)
    search.minimise(end - start, lambda length: part(end - length, length))


def _shorten_text(search: Search, places: Sequence[int]) -> None:
    batch, clip = search.best, search.best[places[0]]
    if clip.chars:
        # An empty transcript is an oddity of its own, not a simpler one.
        search.minimise(clip.chars, lambda chars: _with(batch, places, replace(clip, chars=chars)), least=1)
    while text := search.best[places[0]].text:
        shorter = (_with(batch, places, replace(clip, text=cut)) for cut in _cuts(text))
        if not search.adopt_first(islice(shorter, _MOST_TEXT_CUTS)):
            return


def _cuts(text: str) -> Iterator[str]:
    size = len(text) // 2
    while size:
        yield from (text[:start] + text[start + size :] for start in range(0, len(text), size))
        size //= 2
