"""Clips as people write them: `LENGTH[,key=value...]` on a command line, or keys in a case file."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from itertools import groupby
from pathlib import Path

from oddclip.clips.clip import (
    MOST_CLIPS,
    ROW_KEYS,
    ClipSpec,
    Recording,
    SyntheticClip,
    check_batch,
    check_clip,
)
from oddclip.errors import UsageError, suggest
from oddclip.units import describe_length, describe_time, format_length, is_length, parse_length, parse_time

# A comma ends a value only before the next key, so that a transcript can have commas.
_NEXT_KEY = re.compile(r", ?([A-Za-z_][\w-]{0,40})=")
_FREE_TEXT = ("text", "speaker", "id")
_SIGNAL_PHRASES = {
    "silence": "digital silence",
    "tone": "a pure tone",
    "dc": "a constant value",
    "nan": "one NaN sample",
    "inf": "one infinite sample",
}
_DAMAGE_PHRASES = {
    "truncated": "file cut short",
    "header-only": "only the header written",
    "zero-bytes": "a file of zero bytes",
    "not-audio": "a file that is not audio",
}


def parse_clips(specs: Sequence[str], base: Path | None = None) -> tuple[ClipSpec, ...]:
    """One batch. Relative paths start at `base`, or at the current folder."""
    clips: tuple[ClipSpec, ...] = ()
    for spec in specs:
        clips += parse_clip(spec, base)
        check_batch(clips)
    return clips


def parse_clip(spec: str, base: Path | None = None, *, confined: bool = False) -> tuple[ClipSpec, ...]:
    """As many clips as the spec counts."""
    try:
        return clips_from_keys(_split(spec, base, confined), base, confined)
    except UsageError as error:
        raise UsageError(f"clip {_shorten(spec, 200)!r}: {error}") from None


def format_clips(clips: Iterable[ClipSpec], base: Path | None = None) -> list[str]:
    """What `parse_clips` reads back as the same batch, less a manifest's extra columns."""
    specs = []
    for clip, same in groupby(clips):
        (kind, head), *keys = keys_of(clip, base).items()
        if (count := len(list(same))) > 1:
            keys.insert(0, ("count", str(count)))
        if kind == "path":
            head = _quote(f"./{head}" if is_length(head) or head.startswith(("-", "~")) else head)
        specs.append(",".join([head, *(f"{key}={_quote(value)}" for key, value in keys)]))
    return specs


def describe_clip(clip: ClipSpec) -> str:
    parts = _describe_synthetic(clip) if isinstance(clip, SyntheticClip) else _describe_recording(clip)
    if clip.text == "" or clip.chars == 0:
        parts.append("empty transcript")
    elif clip.text is not None:
        parts.append(f"transcript {_shorten(clip.text, 40)!r}")
    elif clip.chars is not None:
        parts.append(f"transcript of {clip.chars} character{'' if clip.chars == 1 else 's'}")
    if clip.speaker is not None:
        parts.append(f"speaker {_shorten(clip.speaker, 40)!r}")
    return ", ".join(parts)


def _split(spec: str, base: Path | None, confined: bool) -> dict[str, str]:
    if not confined and not is_length(spec) and os.path.isfile((base or Path()) / spec):
        return {"path": spec}
    head, position = _read_value(spec, 0)
    length, comma, stray = head.partition(",")
    if comma and is_length(length) and not spec.startswith('"'):
        raise UsageError(f"{_shorten(stray, 40)!r} has no key; write key=value, such as signal=silence")
    keys = {"length" if is_length(head) else "path": head}
    while found := _NEXT_KEY.match(spec, position):
        key = found[1]
        if key in keys:
            raise UsageError(f"{key} is given twice; keep one")
        value, position = _read_value(spec, found.end())
        keys[key] = value if key in _FREE_TEXT else value.strip()
    return keys


def _read_value(spec: str, start: int) -> tuple[str, int]:
    """The value at `start`, and where it ends. One that is a JSON string may hold anything."""
    if spec.startswith('"', start):
        try:
            value, end = json.JSONDecoder().raw_decode(spec, start)
        except ValueError:
            pass
        else:
            if end == len(spec) or _NEXT_KEY.match(spec, end):
                return value, end
    following = _NEXT_KEY.search(spec, start)
    end = following.start() if following else len(spec)
    return spec[start:end], end


def _quote(value: str) -> str:
    if not value.isprintable():
        return json.dumps(value)
    return json.dumps(value, ensure_ascii=False) if "," in value or value.startswith('"') else value


def _describe_synthetic(clip: SyntheticClip) -> list[str]:
    channels = {1: "mono", 2: "stereo"}.get(clip.channels, f"in {clip.channels} channels")
    parts = [describe_length(clip.samples, clip.rate), f"{clip.rate / 1000:g} kHz {channels}"]
    if clip.signal != SyntheticClip.signal:
        parts.append(_SIGNAL_PHRASES.get(clip.signal, clip.signal))
    if clip.format != SyntheticClip.format or clip.encoding:
        parts.append(f"{clip.encoding or ''} {clip.format.upper()}".strip())
    if clip.gain:
        parts.append(f"{clip.gain:+g} dB")
    if clip.damage:
        parts.append(_DAMAGE_PHRASES[clip.damage])
    if clip.is_segment:
        parts.append(f"from {clip.offset:g} s in a file of {describe_time(clip.file_samples, clip.rate)}")
    if clip.supervisions != 1:
        parts.append(f"{clip.supervisions} supervisions")
    if clip.omit:
        parts.append(f"its row has no {clip.omit}")
    return parts


def _describe_recording(recording: Recording) -> list[str]:
    parts = [_quote(keys_of(recording)["path"])]
    if recording.duration is not None:
        parts.append(f"{recording.duration:g} s from {recording.offset:g} s")
    elif recording.offset:
        parts.append(f"from {recording.offset:g} s")
    return parts


def _shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


SYNTHETIC_KEYS = (
    "count",
    "signal",
    "rate",
    "channels",
    "format",
    "encoding",
    "damage",
    "text",
    "chars",
    "speaker",
    "gain",
    *ROW_KEYS,
)
RECORDING_KEYS = ("count", "id", "text", "chars", "speaker", "offset", "duration")

_WHOLE_NUMBER = re.compile(r"\d{1,18}", re.ASCII)
_DECIBELS = re.compile(r"([-+]?\d{1,6}(?:\.\d{1,2})?) ?(?:dB)?", re.ASCII | re.IGNORECASE)


def clips_from_keys(keys: Mapping[str, str], base: Path | None, confined: bool) -> tuple[ClipSpec, ...]:
    """`keys` has `length` or `path`. A confined path must stay inside `base`."""
    if ("length" in keys) == ("path" in keys):
        raise UsageError('a clip has a length or a path; write one of them, such as length = "2s"')
    clip = _synthetic(keys) if "length" in keys else _recording(keys, base, confined)
    check_clip(clip)
    count = _whole_number(keys, "count", 1)
    if not 1 <= count <= MOST_CLIPS:
        raise UsageError(f"count={count} is out of range; write 1 to the limit of {MOST_CLIPS:,}")
    return (clip,) * count


def keys_of(clip: ClipSpec, base: Path | None = None) -> dict[str, str]:
    """The length or path, then the keys that differ from their defaults."""
    if isinstance(clip, SyntheticClip):
        keys = {"length": format_length(clip.samples, clip.rate)}
    else:
        path, folder = clip.path.absolute(), (base or Path()).absolute()
        keys = {"path": str(path.relative_to(folder) if path.is_relative_to(folder) else path)}
    for field in fields(clip)[1:]:
        value = getattr(clip, field.name)
        if field.name not in ("extra", "row") and value != field.default:
            keys[field.name] = _written(clip, field.name)
    return keys


def _written(clip: ClipSpec, key: str) -> str:
    value = getattr(clip, key)
    if key in ("offset", "duration"):
        return f"{float(value)!r}".removesuffix(".0") + "s"
    if key == "within" and isinstance(clip, SyntheticClip):
        return format_length(value, clip.rate)
    return f"{value:g}" if key == "gain" else str(value)


def _synthetic(keys: Mapping[str, str]) -> SyntheticClip:
    _allow(keys, "length", SYNTHETIC_KEYS)
    rate = _whole_number(keys, "rate", SyntheticClip.rate)
    return SyntheticClip(
        samples=parse_length(keys["length"], rate),
        signal=keys.get("signal", SyntheticClip.signal),
        rate=rate,
        channels=_whole_number(keys, "channels", SyntheticClip.channels),
        format=keys.get("format", SyntheticClip.format),
        encoding=keys.get("encoding"),
        damage=keys.get("damage"),
        text=keys.get("text"),
        chars=_whole_number(keys, "chars", 0) if "chars" in keys else None,
        speaker=keys.get("speaker"),
        gain=_decibels(keys.get("gain", "0")),
        offset=_seconds(keys, "offset") or 0.0,
        within=parse_length(keys["within"], rate) if "within" in keys else None,
        supervisions=_whole_number(keys, "supervisions", SyntheticClip.supervisions),
        omit=keys.get("omit"),
    )


def _recording(keys: Mapping[str, str], base: Path | None, confined: bool) -> Recording:
    path = _find(keys["path"], base or Path(), confined)
    _allow(keys, "path", RECORDING_KEYS)
    return Recording(
        path=path,
        id=keys.get("id"),
        text=keys.get("text"),
        chars=_whole_number(keys, "chars", 0) if "chars" in keys else None,
        speaker=keys.get("speaker"),
        offset=_seconds(keys, "offset") or 0.0,
        duration=_seconds(keys, "duration"),
    )


def _find(name: str, base: Path, confined: bool) -> Path:
    if "\0" in name:
        raise UsageError("the path has a NUL character; remove it")
    path = (base / (name if confined else os.path.expanduser(name))).absolute()
    # This comes first, so that the answer tells nothing of what exists outside.
    if confined and not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(base)):
        raise UsageError("the path leads out of this file's folder; copy the audio into that folder")
    if not os.path.isfile(path):
        raise UsageError(
            "is neither a length nor a file; write samples (400), a time (120ms, 3.2s) or a file's path"
        )
    return path


def _allow(keys: Mapping[str, str], head: str, allowed: tuple[str, ...]) -> None:
    for key in keys:
        if key == head or key in allowed:
            continue
        if key in SYNTHETIC_KEYS + RECORDING_KEYS:
            kind = "a real file" if head == "path" else "a synthetic clip"
            raise UsageError(f"{key} does not apply to {kind}; its keys are {', '.join(allowed)}")
        raise UsageError(f"there is no key {key!r:.60}; {suggest(key[:60], allowed)}")


def _whole_number(keys: Mapping[str, str], key: str, default: int) -> int:
    if key not in keys:
        return default
    if not _WHOLE_NUMBER.fullmatch(keys[key]):
        raise UsageError(f"{key} is {keys[key]!r:.60}; write a whole number, such as {key}={default or 20}")
    return int(keys[key])


def _decibels(text: str) -> float:
    if not (found := _DECIBELS.fullmatch(text)):
        raise UsageError(f"gain is {text!r:.60}; write decibels with up to two decimals, such as gain=-40")
    return float(found[1])


def _seconds(keys: Mapping[str, str], key: str) -> float | None:
    if key not in keys:
        return None
    try:
        return parse_time(keys[key], needs_unit=True)
    except UsageError:
        raise UsageError(
            f"{key} is {keys[key]!r:.60}; write a time with its unit, such as 120ms or 3.2s"
        ) from None
