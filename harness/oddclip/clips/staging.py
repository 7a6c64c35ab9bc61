"""Writes a batch into a folder: a private file for each clip, with its transcript and speaker."""

import os
import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from oddclip.clips.clip import (
    MOST_CLIPS,
    ClipSpec,
    Recording,
    StagedClip,
    SyntheticClip,
    check_clip,
    distinct,
)
from oddclip.clips.encoding import encode, inflict
from oddclip.clips.recordings import Extent, copy_recording, measure
from oddclip.clips.synthesis import default_chars, make_transcript, synthesize
from oddclip.errors import HarnessError

# Most cases share their healthy clips. The files that are remembered take 64 MiB at the very most.
_MOST_REMEMBERED_SAMPLES = 1 << 17
_REMEMBERED_FILES = 128
_TAG = re.compile(r"((?:clip|healthy)\d{3,4})-[0-9a-f]{8}(?![0-9a-f])")


def stage_clips(
    clips: Sequence[ClipSpec], folder: Path, *, seed: int, alphabet: str, spare: bool = False
) -> list[StagedClip]:
    """`spare` clips go beside a batch, so they get names, audio and transcripts that no batch has."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        first = MOST_CLIPS if spare else 0
        staged = [
            _stage(clip, position, folder, seed, alphabet) for position, clip in enumerate(clips, first)
        ]
    except OSError as error:
        raise HarnessError(
            f"{folder}: cannot write the clips ({error.strerror or error}); free some space, or set TMPDIR"
        ) from error
    names = distinct(clip.id for clip in staged)
    return [replace(clip, id=name) for clip, name in zip(staged, names, strict=True)]


def tag_by_content(
    clips: Sequence[StagedClip], folder: Path, salt: int = 0, altered: int | None = None
) -> list[StagedClip]:
    """Adds a checksum to each file's name and id, so that no cache can answer for one clip with another.

    A recording keeps an id of its own, unless it is the one at the position `altered`.
    """
    tagged = []
    for position, clip in enumerate(clips):
        path = os.path.join(folder, clip.file)
        checksum = zlib.crc32(ascii((clip.text, clip.speaker, salt)).encode())
        if exists := os.path.exists(path):
            with open(path, "rb", buffering=0) as stream:
                checksum = zlib.crc32(stream.read(), checksum)
        stem, dot, suffix = clip.file.partition(".")
        file = f"{stem}-{checksum:08x}{dot}{suffix}"
        if exists:
            os.rename(path, os.path.join(folder, file))
        name = f"{clip.id}-{checksum:08x}" if clip.id == stem or position == altered else clip.id
        tagged.append(replace(clip, id=name, file=file))
    return tagged


def without_tags(text: str) -> str:
    """What a step said, with its clips called as people and signatures know them."""
    return _TAG.sub(r"\1", text)


def default_speaker(position: int) -> str:
    """Two in turn: a speaker model needs two classes, and some losses need two clips of each."""
    return f"speaker{position % 2 + 1}"


def _stage(clip: ClipSpec, position: int, folder: Path, seed: int, alphabet: str) -> StagedClip:
    name = f"clip{position + 1:03}" if position < MOST_CLIPS else f"healthy{position - MOST_CLIPS + 1:03}"
    speaker = default_speaker(position) if clip.speaker is None else clip.speaker
    if isinstance(clip, SyntheticClip):
        check_clip(clip)
        path = folder / f"{name}.{clip.format}"
        path.write_bytes(_file_of(clip, seed, position, speaker))
        extent, extra = Extent(clip.samples, clip.rate, clip.channels), {}
    else:
        extent, extra = measure(clip), dict(clip.extra)
        path = copy_recording(clip, replace(extent, is_cut=False) if clip.row else extent, folder / name)
        name = clip.id or name
    text = clip.text
    if text is None:
        chars = default_chars(extent.samples, extent.rate) if clip.chars is None else clip.chars
        text = make_transcript(chars, alphabet, seed=seed, position=position)
    staged = StagedClip(name, path.name, text, speaker, extent.samples, extent.rate, extent.channels, extra)
    if isinstance(clip, Recording):
        return _with_row(staged, clip, extent, path)
    if not clip.row_keys:
        return staged
    whole = clip.file_samples if clip.is_segment else None
    return replace(
        staged, start=clip.start, file_samples=whole, supervisions=clip.supervisions, omit=clip.omit
    )


def _with_row(staged: StagedClip, clip: Recording, extent: Extent, path: Path) -> StagedClip:
    if not (row := clip.row):
        return staged
    others = tuple(
        copy_recording(Recording(other), Extent(0), path.with_name(f"{path.stem}-other{number}"))
        for number, other in enumerate(row.others, 1)
    )
    whole = measure(Recording(clip.path)).samples if extent.is_cut else None
    row = replace(row, others=others)
    return replace(staged, start=extent.start, file_samples=whole, omit=row.omit, row=row)


def _file_of(clip: SyntheticClip, seed: int, position: int, speaker: str) -> bytes:
    audio = replace(clip, samples=clip.file_samples, text=None, chars=None, speaker=None)
    make = _remembered_file if audio.samples * audio.channels <= _MOST_REMEMBERED_SAMPLES else _make_file
    return make(audio, seed, position, speaker)


def _make_file(clip: SyntheticClip, seed: int, position: int, speaker: str) -> bytes:
    wave = synthesize(clip, seed=seed, position=position, speaker=speaker)
    return inflict(clip.damage, encode(wave, clip), clip.format)


_remembered_file = lru_cache(maxsize=_REMEMBERED_FILES)(_make_file)
