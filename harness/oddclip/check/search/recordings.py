"""Turns an entry into a clip that a step can be given."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import soundfile

from oddclip.datasets.scan import Scan
from oddclip.clips.clip import Recording
from oddclip.clips.recordings import copy_recording, measure
from oddclip.datasets.packed import unpack

_USUAL_SECONDS = 3.0
_SUFFIXES = {b"fLaC": ".flac", b"OggS": ".ogg", b"ID3": ".mp3", b"\xff": ".mp3", b"NIST": ".sph"}


def recording_of(scan: Scan, index: int, stem: Path) -> Recording:
    """Audio that is not a file of its own becomes one, named `stem` with a suffix."""
    entry, kind = scan.entries[index], scan.kind(index)
    path = Path(entry.path.replace("\0", "?"))
    if entry.packed:
        path = stem
        with suppress(OSError):  # then the step meets a missing file
            content = unpack(entry.packed)
            path = stem.with_suffix(next((v for k, v in _SUFFIXES.items() if content.startswith(k)), ".wav"))
            path.write_bytes(content)
    recording = Recording(
        path,
        id="_".join(entry.name.replace("/", " ").split())[-100:] or None,  # toolkits use ids as file names
        text="" if entry.text is None and scan.has_text else entry.text,
        speaker=entry.speaker,
        extra=entry.extra or {},
    )
    if not kind.rate:
        # A loader goes by the stated duration. With none, it would filter the clip and never open it.
        return replace(recording, duration=(not entry.in_samples and entry.duration) or _USUAL_SECONDS)
    if entry.offset is not None:
        scale = kind.rate if entry.in_samples else 1
        duration = None if entry.duration is None else entry.duration / scale
        recording = replace(recording, offset=entry.offset / scale, duration=duration)
    if entry.channel is not None:
        with suppress(soundfile.SoundFileError):
            return _one_channel(recording, entry.channel, stem)
    return recording


def _one_channel(recording: Recording, channel: int, stem: Path) -> Recording:
    extent = measure(recording)
    part = copy_recording(recording, extent, stem.with_name(f"{stem.name}-part"))
    samples, rate = soundfile.read(part, always_2d=True)
    path = stem.with_name(f"{stem.name}-channel.wav")
    soundfile.write(path, samples[:, channel], rate, "FLOAT" if extent.subtype == "FLOAT" else "PCM_16")
    return replace(recording, path=path, offset=0.0, duration=None)
