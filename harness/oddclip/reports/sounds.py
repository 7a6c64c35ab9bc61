"""A run's clips for a page: a waveform and something to play, each made once."""

import base64
import io
import itertools
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from oddclip.clips.clip import DEFAULT_ALPHABET, SyntheticClip
from oddclip.clips.spec import describe_clip, parse_clips
from oddclip.clips.staging import stage_clips
from oddclip.errors import UsageError
from oddclip.runner.result import Result
from oddclip.units import is_length

MOST_SOUND_BYTES = 4 << 20
MOST_CLIPS_SHOWN = 8
MOST_WAVEFORMS = 1000
BARS = 120
_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)


class Sounds:
    """Gathers in `clips` what a page shows of each different clip."""

    def __init__(self) -> None:
        self.clips: list[dict[str, Any]] = []
        self._places: dict[object, int] = {}
        self._room = MOST_SOUND_BYTES

    def of(self, result: Result) -> list[tuple[int, int]]:
        """Each kind of clip in the batch, as its place in `clips` and its count."""
        shown, position = [], 0
        for spec in result.clips[:MOST_CLIPS_SHOWN]:
            clips = _synthetic(spec)
            key = (clips[0], position, result.seed) if clips else spec
            if key not in self._places:
                self._places[key] = len(self.clips)
                values = {"description": describe_clip(clips[0]) if clips else spec, "peaks": []}
                is_drawn = clips and len(self.clips) < MOST_WAVEFORMS
                self.clips.append(
                    values | (self._render(clips[0], position, result.seed) if is_drawn else {})
                )
            shown.append((self._places[key], len(clips) or 1))
            position += len(clips) or 1
        return shown

    def _render(self, clip: SyntheticClip, position: int, seed: int) -> dict[str, Any]:
        if clip.damage and clip.format != "wav":
            return {}  # a decoder would fail, or complain on stderr
        with tempfile.TemporaryDirectory() as folder:
            # A clip's samples depend on its position in the batch.
            batch = [*itertools.repeat(SyntheticClip(0), position), clip]
            staged = stage_clips(batch, Path(folder), seed=seed, alphabet=DEFAULT_ALPHABET)
            path = os.fsencode(Path(folder, staged[-1].file))  # soundfile takes other names only in UTF-8
            try:
                samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
            except soundfile.LibsndfileError:
                return {}
        wave = np.clip(np.nan_to_num(samples[:, 0]), -1, 1)
        if not len(wave):
            return {}
        bars = np.array_split(wave, min(BARS, len(wave)))
        sound = _playable(wave, rate) if self._room > 0 else None
        self._room -= len(sound or "")
        peaks = [[round(17 * float(bar.min())), round(17 * float(bar.max()))] for bar in bars]
        return {"peaks": peaks, "sound": sound if self._room >= 0 else None}


def _synthetic(spec: str) -> list[SyntheticClip]:
    """None for a real file: a page gets passed around, and its owner's audio must not be."""
    try:
        clips = parse_clips([spec]) if is_length(spec.partition(",")[0]) else ()
    except UsageError:
        return []
    return [clip for clip in clips if isinstance(clip, SyntheticClip)]


def _playable(wave: Any, rate: int) -> str:
    stream = io.BytesIO()
    compress = len(wave) > 4000 and rate in _MP3_RATES and "MP3" in soundfile.available_formats()
    if compress:
        soundfile.write(stream, wave, rate, format="MP3", compression_level=0.8)
    else:
        soundfile.write(stream, wave, rate, format="WAV", subtype="PCM_16")
    return f"data:audio/{'mpeg' if compress else 'wav'};base64,{base64.b64encode(stream.getvalue()).decode()}"
