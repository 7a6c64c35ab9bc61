"""From the user's words to a subject and a range."""

from collections.abc import Sequence
from dataclasses import replace

from oddclip.clips.clip import MOST_CLIPS, SyntheticClip
from oddclip.clips.spec import parse_clips
from oddclip.errors import UsageError
from oddclip.search.sweep.record import EarlierSweep
from oddclip.search.sweep.subject import Subject
from oddclip.toolkits.toolkit import Step
from oddclip.units import is_length

BATCHES = ("alone", "smallest", "beside")
_LENGTH_UNDER_A_TRANSCRIPT = "2s"


def choose_subject(
    step: Step, vary: str | None, spec: str | None, batch: str | None, beside: Sequence[str]
) -> Subject:
    """`spec` is a clip, whose length may be left out."""
    spec = spec or _LENGTH_UNDER_A_TRANSCRIPT
    if not is_length(head := spec.partition(",")[0]):
        if "=" not in head:
            raise UsageError(f"--clip: {spec!r:.60} is no synthetic clip; give keys, such as signal=silence")
        spec = f"{_LENGTH_UNDER_A_TRANSCRIPT},{spec}"
    clip, *copies = parse_clips([spec])
    assert isinstance(clip, SyntheticClip)
    if vary == "chars":
        clip = replace(clip, text=None, chars=None)
    else:
        clip = replace(clip, samples=0, chars=1 if clip.text is None and clip.chars is None else clip.chars)
    count = 1 + len(copies)
    if batch == "smallest":
        # A loose function declares nothing, and a batch of one is what `alone` is for.
        count = max(count, step.smallest_batch if step.options is not None else 2)
    others = parse_clips(beside)
    if batch == "beside" and not others:
        others = step.control[: max(1, step.smallest_batch - count)]
    return Subject(clip, vary or "length", count, others)


def subject_of(earlier: EarlierSweep, chosen: Subject | None) -> Subject:
    try:
        clip, beside = parse_clips([earlier.clip])[0], parse_clips(earlier.beside)
    except UsageError as error:
        raise UsageError(f"{earlier.path}: {error}") from None
    if not isinstance(clip, SyntheticClip) or not 1 <= earlier.count <= MOST_CLIPS:
        raise UsageError(f"{earlier.path}: its clip or count is not one that a sweep writes; sweep again")
    subject = Subject(clip, earlier.vary, earlier.count, beside)
    if chosen not in (None, subject):
        raise UsageError(
            f"{earlier.path}: swept another batch; leave out --vary, --clip, --batch and --beside"
        )
    return subject


def choose_range(
    subject: Subject, least: str | None, most: str | None, earlier: EarlierSweep | None = None
) -> tuple[int, int]:
    first, last = (earlier.first, earlier.last) if earlier else (0, subject.default_last)
    first, last = _bound(subject, "--min", least, first), _bound(subject, "--max", most, last)
    if first > last:
        raise UsageError(f"--min is {first} {subject.unit}, beyond --max at {last}; raise --max")
    return first, last


def _bound(subject: Subject, flag: str, text: str | None, default: int) -> int:
    try:
        bound = max(default, 0) if text is None else subject.parse(text)
        subject.check(bound)
    except UsageError as error:
        raise UsageError(f"{flag}: {error}") from None
    return bound
