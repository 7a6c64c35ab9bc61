"""A clip before and after it is written for a step, and the limits on what one may ask for."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from oddclip.errors import UsageError, suggest

DEFAULT_ALPHABET = "abcdefghijklmnopqrstuvwxyz"


@dataclass(frozen=True)
class SyntheticClip:
    """One synthetic file and its transcript. None means the default."""

    samples: int
    signal: str = "speech"
    rate: int = 16000
    channels: int = 1
    format: str = "wav"
    encoding: str | None = None
    damage: str | None = None
    text: str | None = None
    chars: int | None = None
    speaker: str | None = None
    gain: float = 0.0  # in dB

    # What only a dataset's row can say.
    offset: float = 0.0  # seconds into its file, which makes the clip a segment
    within: int | None = None  # the samples of that file; None: it ends with the segment
    supervisions: int = 1
    omit: str | None = None

    @property
    def start(self) -> int:
        """Its first sample in its file."""
        return round(self.offset * self.rate)

    @property
    def file_samples(self) -> int:
        return self.start + self.samples if self.within is None else self.within

    @property
    def is_segment(self) -> bool:
        return bool(self.offset) or self.within is not None

    @property
    def size(self) -> int:
        """In samples over all channels: its own or its file's, whichever are more."""
        return max(self.samples, self.file_samples) * self.channels

    def at_rate(self, rate: int) -> "SyntheticClip":
        """With the same duration, rounded down to a sample."""
        return replace(self, rate=rate, samples=self.samples * rate // self.rate)

    @property
    def row_keys(self) -> list[str]:
        """Those of its keys that a step sees only through a dataset."""
        return [key for key in ROW_KEYS if getattr(self, key) != getattr(SyntheticClip, key)]


class Slot(NamedTuple):
    """A value in a written row that a run may have to replace."""

    role: str  # "audio", its "source" type, an "other" file, "text", an "alias" of that, "id" or "speaker"
    start: int
    end: int
    value: str


@dataclass(frozen=True)
class Saving:
    """How a manifest holds its rows. The defaults are those of a plain file of JSON lines."""

    suffix: str = ".jsonl"
    delimiter: str = ""  # none in JSON
    head: str = ""  # all that stands before the rows
    between: str = ""
    tail: str = ""
    codec: str = "utf-8"
    is_gzipped: bool = False


@dataclass(frozen=True)
class WrittenRow:
    """A recording's row, for a step that reads the format of its dataset. The file is then staged whole."""

    form: str
    id: str | None  # these three are the recording's: a slot is replaced only where the staged clip differs
    text: str | None
    speaker: str | None
    line: str = ""  # none where the format spreads a row over several files
    slots: tuple[Slot, ...] = ()
    saving: Saving = Saving()
    offset: float | None = None  # as stated, in seconds
    duration: float | None = None
    channel: int | None = None
    omit: str | None = None
    columns: tuple[tuple[str, str], ...] = ()  # without a line: the name of each role's column
    others: tuple[Path, ...] = ()  # further files that it names, such as the noise in a mix
    bypass: str = ""  # why the step may not read the staged audio


@dataclass(frozen=True)
class Recording:
    """A real file, or the part of it from `offset` for `duration` seconds."""

    path: Path
    id: str | None = None
    text: str | None = None
    chars: int | None = None
    speaker: str | None = None
    offset: float = 0.0
    duration: float | None = None
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)
    row: WrittenRow | None = None


ClipSpec = SyntheticClip | Recording


@dataclass(frozen=True)
class StagedClip:
    """A private copy, as a step sees it. `file` is its name in the folder where it was staged."""

    id: str
    file: str
    text: str
    speaker: str
    samples: int
    sample_rate: int
    channels: int
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)
    start: int = 0
    file_samples: int | None = None  # None unless the clip is a segment of its file
    supervisions: int = 1
    omit: str | None = None
    row: WrittenRow | None = None


def distinct(names: Iterable[str]) -> list[str]:
    """The names, where one that came before gets its position added: toolkits key their tables by id."""
    taken: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        while name in taken:
            name += f"-{position}"
        taken[name] = None
    return list(taken)


SIGNALS = ("speech", "silence", "noise", "tone", "clipped", "dc", "nan", "inf")
NONFINITE_SIGNALS = ("nan", "inf")
ENCODINGS = ("pcm16", "pcm24", "pcm32", "u8", "float", "ulaw")
DAMAGES = ("truncated", "header-only", "zero-bytes", "not-audio")
OMISSIONS = ("audio", "text")
ROW_KEYS = ("offset", "within", "supervisions", "omit")
ENCODINGS_OF_FORMAT = {"wav": ENCODINGS, "flac": ("pcm16", "pcm24", "u8"), "ogg": (), "mp3": ()}

MOST_CLIP_SAMPLES = 100_000_000  # over all channels: 104 minutes of 16 kHz mono
MOST_BATCH_SAMPLES = 400_000_000
MOST_CLIPS = 4096
MOST_CLIP_CHARS = 100_000
MOST_BATCH_CHARS = 4_000_000
MOST_SUPERVISIONS = 100
MOST_GAIN = 200  # dB, either way
RATES = range(1000, 384_001)

_MOST_CHANNELS = {"wav": 64, "flac": 8, "ogg": 8, "mp3": 2}
_OGG_RATES = range(8000, 192_001)
_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)


def check_clip(clip: ClipSpec) -> None:
    if clip.text is not None and clip.chars is not None:
        raise UsageError("text and chars both set the transcript; keep one")
    if _chars(clip) > MOST_CLIP_CHARS:
        raise UsageError(f"the transcript is over the limit of {MOST_CLIP_CHARS:,} characters; shorten it")
    if isinstance(clip, SyntheticClip):
        _check_synthetic(clip)


def check_batch(clips: Sequence[ClipSpec]) -> None:
    if len(clips) > MOST_CLIPS:
        raise UsageError(f"the batch is over the limit of {MOST_CLIPS:,} clips; use fewer")
    if sum(clip.size for clip in clips if isinstance(clip, SyntheticClip)) > MOST_BATCH_SAMPLES:
        raise UsageError(
            f"the batch is over the limit of {MOST_BATCH_SAMPLES:,} samples; use fewer or shorter clips"
        )
    if sum(map(_chars, clips)) > MOST_BATCH_CHARS:
        raise UsageError(
            f"the batch's transcripts are over the limit of {MOST_BATCH_CHARS:,} characters; shorten them"
        )


def _check_synthetic(clip: SyntheticClip) -> None:
    _check_choice("signal", clip.signal, SIGNALS)
    _check_choice("format", clip.format, ENCODINGS_OF_FORMAT)
    _check_choice("encoding", clip.encoding, ENCODINGS)
    _check_choice("damage", clip.damage, DAMAGES)
    _check_choice("omit", clip.omit, OMISSIONS)
    _check_rate(clip.rate, clip.format)
    if not abs(clip.gain) <= MOST_GAIN:
        raise UsageError(f"gain={clip.gain:g} is out of range; write -{MOST_GAIN} to {MOST_GAIN} dB")
    if not 0 <= clip.supervisions <= MOST_SUPERVISIONS:
        raise UsageError(f"supervisions={clip.supervisions} is out of range; write 0 to {MOST_SUPERVISIONS}")
    most = _MOST_CHANNELS[clip.format]
    if not 1 <= clip.channels <= most:
        raise UsageError(f"channels={clip.channels} is out of range; {clip.format} takes 1 to {most}")
    if clip.samples < 0 or clip.size > MOST_CLIP_SAMPLES:
        raise UsageError(
            f"the length is outside the limit of {MOST_CLIP_SAMPLES:,} samples over all channels; shorten it"
        )
    encodings = ENCODINGS_OF_FORMAT[clip.format]
    if clip.encoding is not None and clip.encoding not in encodings:
        remedy = f"choose from {', '.join(encodings)}" if encodings else "leave the encoding out"
        raise UsageError(f"{clip.format} cannot hold encoding={clip.encoding}; {remedy}")
    holds_floats = clip.format == "wav" and clip.encoding in (None, "float")
    if clip.signal in NONFINITE_SIGNALS and not holds_floats:
        raise UsageError(f"only a float WAV can hold signal={clip.signal}; leave out format and encoding")


def _check_rate(rate: int, format: str) -> None:
    if format == "mp3" and rate not in _MP3_RATES:
        raise UsageError(f"mp3 cannot hold rate={rate}; choose from {', '.join(map(str, _MP3_RATES))}")
    rates = _OGG_RATES if format == "ogg" else RATES
    if rate not in rates:
        raise UsageError(f"rate={rate} is out of range; {format} takes {rates[0]} to {rates[-1]} Hz")


def _check_choice(key: str, value: str | None, choices: Collection[str]) -> None:
    if value is not None and value not in choices:
        raise UsageError(f"there is no {key} {value!r:.60}; {suggest(value[:60], choices)}")


def _chars(clip: ClipSpec) -> int:
    return clip.chars or len(clip.text or "")
