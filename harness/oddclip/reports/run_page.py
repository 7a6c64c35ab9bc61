"""The page of a run: its defects, the matrix of steps and cases, and clips to see and hear."""

import base64
import io
import itertools
import json
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from oddclip.clips.clip import DEFAULT_ALPHABET, SyntheticClip
from oddclip.clips.spec import describe_clip
from oddclip.clips.staging import stage_clips
from oddclip.judge.verdict import Verdict
from oddclip.reports.defects import (
    Defect,
    Section,
    general_notes,
    heading_of,
    sections_of,
    setting_of,
    subject_of,
    synthetic,
)
from oddclip.reports.pages import MARKS, render
from oddclip.reports.summary import probe_tally, record_changes, tally
from oddclip.runner.explanation import printable, probe_line, summary_of
from oddclip.runner.result import Result
from oddclip.units import counted, listed

LOG_CHARACTERS = 1200
_INSTALL_FOLDER = re.compile(r".*/(?:site|dist)-packages/|.*/(?=fixtures/)")

_MEANINGS = {
    Verdict.TRAINED: "it was learnt from",
    Verdict.REJECTED: "a clear error",
    Verdict.FILTERED: "left out, and the log says so",
    Verdict.CRASHED: "an error that does not say what is wrong",
    Verdict.NONFINITE: "NaN or infinity in training",
    Verdict.DROPPED: "not learnt from, in silence",
    Verdict.MISREAD: "taken for another sample rate",
    Verdict.HUNG: "no end in time",
    Verdict.OOM: "out of memory",
    Verdict.ERROR: "the step could not be tested",
    Verdict.SKIPPED: "not run",
}


class _Pool:
    """Most results repeat each other's sentences and stacks, so each value is stored once."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._places: dict[str, int] = {}

    def place(self, value: Any) -> int:
        place = self._places.setdefault(json.dumps(value), len(self.values))
        if place == len(self.values):
            self.values.append(value)
        return place


def run_page(results: Sequence[Result], earlier: Mapping[str, Result]) -> str:
    """`earlier` holds another run's results by test, or nothing."""
    placed = [(section, defect) for section in sections_of(results) for defect in section.defects]
    groups = [defect for _, defect in placed]
    group_of = {id(result): number for number, group in enumerate(groups) for result in group.results}
    examples = {id(group.example) for group in groups}
    sounds, stacks, values = _Sounds(), _Pool(), _Pool()
    # The room for sound goes to failures first.
    clips = {id(each): sounds.of(each) for each in sorted(results, key=lambda each: id(each) not in group_of)}
    columns = _column_names(results)
    rows = [
        _shown(result, stacks)
        | {
            "column": column,
            "clips": clips[id(result)],
            "group": group_of.get(id(result)),
            "example": id(result) in examples,
            "earlier": _change(result, earlier.get(result.test_id)),
        }
        for result, column in zip(results, columns, strict=True)
    ]
    data = {
        "keys": list(rows[0]) if rows else [],
        "results": [[values.place(value) for value in row.values()] for row in rows],
        "values": values.values,
        "defects": [_told(section, defect) for section, defect in placed],
        "stacks": stacks.values,
        "clips": sounds.clips,
        "marks": MARKS,
    }
    return render(
        "run.html",
        script="run.js",
        data=data,
        tally=tally(results),
        subjects=listed(list(dict.fromkeys(map(heading_of, results))), 20),
        meanings=_MEANINGS,
        probes=probe_tally(results),
        notes=[printable(note) for note in general_notes(results)],
        record_changes="\n".join(record_changes(results)),
        changed=sum(bool(row["earlier"]) for row in rows) if earlier else None,
        verdicts=[verdict for verdict in Verdict if any(result.verdict == verdict for result in results)],
    )


def _told(section: Section, defect: Defect) -> dict[str, str]:
    words = {
        key: printable(getattr(defect, key)) for key in ("headline", "place", "extent", "command", "fix")
    }
    return words | {"label": section.label, "title": section.title}


def _column_names(results: Sequence[Result]) -> list[str]:
    """A step, and what tells its runs apart where several were merged."""

    def conditions(result: Result) -> tuple[str, ...]:
        where = counted(result.ranks, "rank"), result.device, result.runtime, result.release or ""
        return *where, result.phase, f"options {result.options}"

    seen: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    for result in results:
        seen[result.test_id].append(conditions(result))
    # A test that only one of the runs has, such as one for validation, belongs in that run's column.
    has_other_ranks = {each.step for each in results if len({ranks for ranks, *_ in seen[each.test_id]}) > 1}
    names = []
    for result in results:
        varying = [len(set(each)) > 1 for each in zip(*seen[result.test_id], strict=True)]
        varying[0] = result.step in has_other_ranks
        differences = [value for value, varies in zip(conditions(result), varying, strict=True) if varies]
        names.append(f"{result.step} ({', '.join(differences)})" if differences else result.step)
    return names


def _shown(result: Result, stacks: _Pool) -> dict[str, Any]:
    plain = ("verdict", "reason", "why", "cause", "way_out", "report", "known", "objection", "signature")
    versions = [f"{name} {version}" for name, version in result.versions.items()]
    return {key: getattr(result, key) for key in plain} | {
        "toolkit": subject_of(result.step),
        "setting": setting_of(result),
        "probes": [probe_line(each) for each in result.probes],
        "command": result.command,
        "advice": result.advice,
        "notes": result.notes,
        "grace": result.grace,
        "row": _row_name(result),
        "summary": summary_of(result)[:200],
        "rerun": result.rerun,
        "log": printable(result.log[-LOG_CHARACTERS:]).strip(),
        "errors": [
            [error["type"], printable(error["message"][:LOG_CHARACTERS]), stacks.place(_frames(error))]
            for error in result.errors
        ],
        "surroundings": ", ".join([result.device_name or result.device, result.runtime, *versions]),
    }


def _row_name(result: Result) -> str:
    """A case with its variant, or the name of the user's test."""
    return result.test_id.removeprefix(f"{result.step}::").split(".py::")[-1]


def _frames(error: Mapping[str, Any]) -> list[list[Any]]:
    keys = ("line", "function", "source", "toolkit")
    return [[_INSTALL_FOLDER.sub("", each["file"], 1), *map(each.get, keys)] for each in error["frames"]]


def _change(result: Result, earlier: Result | None) -> str | None:
    if earlier is None or (earlier.verdict, earlier.signature) == (result.verdict, result.signature):
        return None
    return earlier.verdict + (f" ({earlier.signature})" if earlier.signature else "")


MOST_SOUND_BYTES = 4 << 20
MOST_CLIPS_SHOWN = 8
MOST_WAVEFORMS = 1000
BARS = 120
_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)


class _Sounds:
    """Gathers in `clips` what a page shows of each different clip."""

    def __init__(self) -> None:
        self.clips: list[dict[str, Any]] = []
        self._places: dict[object, int] = {}
        self._room = MOST_SOUND_BYTES

    def of(self, result: Result) -> list[tuple[int, int]]:
        """Each kind of clip in the batch, as its place in `clips` and its count."""
        shown, position = [], 0
        for spec in result.clips[:MOST_CLIPS_SHOWN]:
            clips = synthetic(spec)  # none of a real file: a page gets passed around, and its audio must not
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


def _playable(wave: Any, rate: int) -> str:
    stream = io.BytesIO()
    compress = len(wave) > 4000 and rate in _MP3_RATES and "MP3" in soundfile.available_formats()
    if compress:
        soundfile.write(stream, wave, rate, format="MP3", compression_level=0.8)
    else:
        soundfile.write(stream, wave, rate, format="WAV", subtype="PCM_16")
    return f"data:audio/{'mpeg' if compress else 'wav'};base64,{base64.b64encode(stream.getvalue()).decode()}"
