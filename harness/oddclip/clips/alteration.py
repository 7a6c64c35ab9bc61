"""Changes one thing about a staged clip and nothing else, so that a probe can tell whether that thing counts.

Lengths and repeats stay as they are, or random masks and alignments would move with them.
"""

import unicodedata
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

import numpy as np
import soundfile

from oddclip.clips.clip import StagedClip
from oddclip.clips.recordings import EXACT_SUBTYPES
from oddclip.clips.synthesis import Rng

END_SECONDS = 0.5
END_LETTERS = 3
DAMAGED = "its file is damaged, and writing it again would repair it"
_LONGEST_REWRITTEN = 600  # seconds


class Part(StrEnum):
    """What a probe changes."""

    AUDIO = "audio"
    AUDIO_END = "audio_end"
    RATE = "rate"
    TRANSCRIPT = "transcript"
    TRANSCRIPT_END = "transcript_end"

    @property
    def words(self) -> str:
        whole, _, end = self.value.partition("_")
        return f"{whole}'s end" if end else "sample rate" if self == Part.RATE else whole


class Unalterable(Exception):
    """The part cannot be changed alone. The message says why."""


@dataclass(frozen=True)
class Alteration:
    """The one change that a probe makes to a batch."""

    part: Part
    position: int  # of the clip in its batch
    rate: int = 0  # for the header
    variant: int = 1  # another number makes another change of the same kind


def alter(clip: StagedClip, folder: Path, alteration: Alteration, alphabet: str) -> StagedClip:
    """Rewrites the clip's file in `folder` where the part is in it. Raises Unalterable."""
    if alteration.part in (Part.TRANSCRIPT, Part.TRANSCRIPT_END):
        row = clip.row
        if row and (row.omit or (row.line and all(slot.role != "text" for slot in row.slots))):
            raise Unalterable("its row has no transcript")
        return replace(clip, text=_other_letters(clip.text, alteration, alphabet))
    if clip.row and clip.row.bypass:
        raise Unalterable(clip.row.bypass)
    if clip.row and (clip.file_samples or 0) > _LONGEST_REWRITTEN * clip.sample_rate:
        raise Unalterable("it is a segment of a file that is too long to write again")
    try:
        return _alter_file(clip, folder / clip.file, alteration)
    except (soundfile.SoundFileError, FileNotFoundError, TypeError):  # TypeError: a name that ends in .raw
        raise Unalterable("its file cannot be read and written again") from None


def _other_letters(text: str, alteration: Alteration, alphabet: str) -> str:
    places = [place for place, letter in enumerate(text) if letter.isalnum()]
    if alteration.part == Part.TRANSCRIPT_END:
        places = places[-END_LETTERS:]
    letters = list(text)
    known = "".join(dict.fromkeys(filter(str.isalnum, alphabet)))
    for place in places:
        letters[place] = _shifted(text[place], alteration.variant, known)
    if alteration.variant > 1:
        _use_fewer(letters, text, [place for place in places if text[place] not in known])
    if letters == list(text):
        raise Unalterable("it has no letters")
    return "".join(letters)


def _use_fewer(letters: list[str], text: str, strange: list[int]) -> None:
    """A vocabulary built from the data gives shifted letters the same labels, but not fewer letters."""
    choices = list(dict.fromkeys(letters[place] for place in strange))
    for place in strange:
        before = letters[place - 1] if place else ""
        if place != strange[0] and text[place - 1] == text[place]:
            letters[place] = before
        else:
            letters[place] = next((c for c in choices if c not in (before, text[place])), letters[place])


def _shifted(letter: str, by: int, known: str) -> str:
    """Another letter of its kind: one that the step knows stays known, and a strange one strange."""
    for kind in (known, known.upper(), known.lower(), "0123456789"):
        if letter in kind and len(kind) > 1:
            return kind[(kind.index(letter) + 1 + (by - 1) % (len(kind) - 1)) % len(kind)]
    nearby = (chr(code) for step in range(by, by + 16) for code in (ord(letter) + step, ord(letter) - step))
    return next(
        (each for each in nearby if unicodedata.category(each) == unicodedata.category(letter)), letter
    )


def _alter_file(clip: StagedClip, path: Path, alteration: Alteration) -> StagedClip:
    with path.open("rb") as stream, soundfile.SoundFile(stream) as file:
        kind, subtype = file.format, file.subtype
        is_float = subtype in ("FLOAT", "DOUBLE") or subtype not in EXACT_SUBTYPES
        whole = file.read(dtype="float64" if is_float else "int32", always_2d=True)
    if len(whole) != (clip.samples if clip.file_samples is None else clip.file_samples):
        raise Unalterable(DAMAGED)
    if clip.file_samples is not None and alteration.part == Part.RATE:
        raise Unalterable("it is a segment, which another rate would move")
    wave = whole[clip.start : clip.start + clip.samples]
    if subtype not in EXACT_SUBTYPES and alteration.part != Part.AUDIO:
        raise Unalterable("its file is lossy, so all of it would change")
    if not len(wave):
        raise Unalterable("it has no samples")
    rate = clip.sample_rate
    if alteration.part == Part.RATE:
        rate = alteration.rate
    elif (wave == wave[0]).all():
        raise Unalterable("its audio is flat, and other audio would not be as odd")
    elif alteration.part == Part.AUDIO:
        # Backwards and fading, which neither a normalisation nor a mean over time undoes.
        fade = np.linspace(0.9, 0.5 / alteration.variant, len(wave))[:, None]
        wave[:] = (wave[::-1] * fade).astype(wave.dtype)
    else:
        # Loud, so that trimming silence, which is no fault, does not take it away.
        end = wave[-int(END_SECONDS * rate) :]
        hiss = Rng("probe", alteration.variant).hiss(end.size).reshape(end.shape)
        end[:] = hiss / 2**17 if is_float else hiss.astype(np.int32) << 14
    with (
        path.open("wb") as out,
        soundfile.SoundFile(out, "w", rate, wave.shape[1], subtype, format=kind) as file,
    ):
        for start in range(0, len(whole), 1 << 15):  # the Vorbis encoder overflows on one long write
            file.write(whole[start : start + (1 << 15)])
    return replace(clip, sample_rate=rate)
