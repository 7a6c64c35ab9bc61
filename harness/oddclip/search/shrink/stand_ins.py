"""Synthetic clips that might fail as a real file does, so that the file need not be shared."""

import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import soundfile

from oddclip.clips.clip import DAMAGES, ENCODINGS_OF_FORMAT, Recording, SyntheticClip
from oddclip.clips.recordings import Extent, measure, open_audio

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


def stand_ins(recording: Recording) -> Iterator[SyntheticClip]:
    """Those with made-up words come first: a transcript and a speaker's name are private too."""
    recipes = list(dict.fromkeys(_lookalikes(recording)))
    chars = recording.chars if recording.text is None else len(recording.text)
    yield from (replace(recipe, chars=chars) for recipe in recipes)
    if recording.text is not None or recording.speaker is not None:
        for recipe in recipes:
            yield replace(recipe, text=recording.text, chars=recording.chars, speaker=recording.speaker)


def _lookalikes(recording: Recording) -> Iterator[SyntheticClip]:
    extent = measure(recording)
    if extent.format is None:
        suffix = recording.path.suffix[1:].lower()
        recipe = SyntheticClip(extent.samples, format=suffix if suffix in ENCODINGS_OF_FORMAT else "wav")
        is_empty = os.path.isfile(recording.path) and not os.path.getsize(recording.path)
        damages = ("zero-bytes",) if is_empty else ("not-audio", "header-only", "truncated")
        yield from (replace(recipe, damage=damage) for damage in damages)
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
