"""Real files: measured, copied and cut. One that cannot be read goes to the step as it is."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import soundfile

from oddclip.clips.clip import Recording, SyntheticClip
from oddclip.clips.headers import Header, read_plain

UNKNOWN_LENGTH = 1 << 62  # libsndfile gives the largest count that it has
_BLOCK = 1 << 16
EXACT_SUBTYPES = ("PCM_U8", "PCM_S8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")


@dataclass(frozen=True)
class Extent:
    """The part of its file that a recording names. Of an unreadable file: what the recording states."""

    samples: int
    rate: int = SyntheticClip.rate
    channels: int = 1
    start: int = 0
    is_cut: bool = False
    format: str | None = None  # in libsndfile's words; None if it cannot read the file
    subtype: str | None = None


_standard_error = threading.RLock()


@contextmanager
def quietly() -> Iterator[None]:
    """libmpg123 prints what it dislikes in a file, and libsndfile has no switch for that."""
    with _standard_error, open(os.devnull, "wb", buffering=0) as nowhere:
        saved = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def _hushed(path: Path) -> AbstractContextManager[None]:
    """Only for an MP3, since other threads' messages are lost meanwhile."""
    return quietly() if path.suffix.lower() == ".mp3" else nullcontext()


def measure(recording: Recording) -> Extent:
    try:
        total, rate, channels, encoding = _header(recording.path)
        start = round(min(max(recording.offset, 0) * rate, total))
        samples = total - start
        if recording.duration is not None:
            samples = round(min(max(recording.duration, 0) * rate, samples))
        return Extent(samples, rate, channels, start, samples < total, *encoding.split())
    except (soundfile.SoundFileError, OSError, ValueError):
        return Extent(round(min(max(0, recording.duration or 0), 1e9) * SyntheticClip.rate))


def _header(path: Path) -> Header:
    if os.path.isfile(path) and (header := read_plain(str(path))):
        return header
    with _hushed(path), open_audio(path) as file:
        frames = file.frames if file.frames < UNKNOWN_LENGTH else _count(file)
        return frames, file.samplerate, file.channels, f"{file.format} {file.subtype}"


def open_audio(path: Path) -> soundfile.SoundFile:
    if not os.path.isfile(path):  # a pipe or a device might never end
        raise FileNotFoundError(path)
    try:
        return soundfile.SoundFile(os.fsencode(path))
    except TypeError as error:  # soundfile wants to be told the rate of a file named .raw
        raise ValueError(path) from error


def copy_recording(recording: Recording, extent: Extent, stem: Path) -> Path:
    """Writes `stem` with a suffix. If the source cannot be opened, the copy is missing too."""
    suffix = recording.path.suffix
    copy = stem.with_suffix(suffix if suffix[1:].isalnum() and suffix.isascii() and len(suffix) < 9 else "")
    if extent.is_cut:
        # Encoding a lossy file again would change its samples, and an empty FLAC cannot be written.
        keeps_format = extent.subtype in EXACT_SUBTYPES and extent.samples > 0
        cut = copy if keeps_format else stem.with_suffix(".wav")
        try:
            _cut(recording.path, extent, cut, keeps_format)
            return cut
        except (soundfile.SoundFileError, ValueError):
            cut.unlink(missing_ok=True)
    if os.path.isfile(recording.path) and os.access(recording.path, os.R_OK):
        shutil.copyfile(recording.path, copy)
    return copy


def _cut(source: Path, extent: Extent, target: Path, keeps_format: bool) -> None:
    format, subtype = (extent.format, extent.subtype) if keeps_format else ("WAV", "PCM_16")
    with (
        _hushed(source),
        open_audio(source) as whole,
        soundfile.SoundFile(
            os.fsencode(target), "w", extent.rate, extent.channels, subtype, format=format
        ) as part,
    ):
        if extent.samples and extent.start and whole.seekable():
            whole.seek(extent.start)
        elif extent.samples and extent.start:
            whole.read(extent.start, "int16")
        is_whole_numbers = keeps_format and subtype not in ("FLOAT", "DOUBLE")
        for done in range(0, extent.samples, _BLOCK):
            block = whole.read(min(_BLOCK, extent.samples - done), "int32" if is_whole_numbers else "float64")
            if not len(block):
                break
            part.write(block)


def _count(file: soundfile.SoundFile) -> int:
    total = 0
    while read := len(file.read(_BLOCK, "int16")):
        total += read
    return total
