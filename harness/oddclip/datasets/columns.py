"""Rows of a manifest: split into cells, with columns found by name and numbers read in any locale."""

import csv
import math
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from oddclip.datasets.dataset import Entry, Hints, Locator, OutOfReach, is_audio, slice_of
from oddclip.datasets.packed import Packed
from oddclip.errors import UsageError, suggest

LONGEST_CELL_IN_LINES = 20
_ESCAPED = re.compile(r'"[^"]*(?:""[^"]*)+"')
csv.field_size_limit(64 << 20)


def split_line(line: str, delimiter: str) -> list[str] | None:
    """None if a quote is left open."""
    if '"' not in line:
        return line.split(delimiter)
    try:
        return next(csv.reader([line], delimiter=delimiter, strict=True, skipinitialspace=True))
    except csv.Error:
        return None


def split_rows(
    lines: Iterator[tuple[int, str]], delimiter: str, width: int
) -> Iterator[tuple[int, int, list[str]]]:
    """Each row that is not empty: its line, how many more it takes, and its cells."""
    ahead: deque[tuple[int, str]] = deque()
    while item := (ahead.popleft() if ahead else next(lines, None)):
        number, line = item
        cells, more = split_line(line, delimiter), 0
        if cells is None:
            ahead.extend(islice(lines, LONGEST_CELL_IN_LINES - len(ahead)))
            cells, more = _continued(line, [text for _, text in ahead], delimiter, width)
            for _ in range(more):
                ahead.popleft()
        if cells[0].strip() or any(cell.strip() for cell in cells):
            yield number, more, cells


def split_unquoted(lines: Iterator[tuple[int, str]], delimiter: str) -> Iterator[tuple[int, int, list[str]]]:
    """As `split_rows`, where quotes are text. Doubled ones within a pair are a spreadsheet's work."""
    for number, line in lines:
        if line.strip():
            cells = line.split(delimiter)
            if '""' in line:
                cells = [
                    cell[1:-1].replace('""', '"') if _ESCAPED.fullmatch(cell) else cell for cell in cells
                ]
            yield number, 0, cells


def _continued(line: str, following: list[str], delimiter: str, width: int) -> tuple[list[str], int]:
    """A cell with line breaks; or else quotes that are only text, as in Common Voice."""
    joined = line
    for more, text in enumerate(following, 1):
        joined += "\n" + text
        if cells := split_line(joined, delimiter):
            swallowed_a_row = min(line.count(delimiter), text.count(delimiter)) >= width - 1 > 0
            if len(cells) == width and not swallowed_a_row:
                return cells, more
            break
    return line.split(delimiter), 0


_ABSENT = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_SPACING = re.compile(r"[\s'’]")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)")


def read_number(value: object, name: str, *, whole: bool = False) -> float | None:
    """None for an empty cell. `whole` says that it counts something, so 16,000 is no decimal."""
    if type(value) is float and 0 <= value < 1e15:
        return value
    if value is None or str(value).strip().casefold() in _ABSENT:
        return None
    try:
        number = _parse(str(value), whole)
    except (ValueError, OverflowError):
        number = math.nan
    if not 0 <= number < 1e15:
        raise ValueError(f"{name} is {value!r:.40}; write a number that is not negative")
    return number


def _parse(text: str, whole: bool) -> float:
    if not whole and "," not in text and ":" not in text and text[-1].isdigit() and " " not in text:
        return float(text.lstrip("'"))
    text = _SPACING.sub("", text).removesuffix("s")
    if clock := _CLOCK.fullmatch(text):
        return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
    if whole and _GROUPED.fullmatch(text):
        return float(re.sub("[.,]", "", text))
    if text.rfind(",") > text.rfind("."):
        return float(text.replace(".", "").replace(",", "."))
    return float(text.replace(",", ""))


# In order of preference, and compared without case, spaces or punctuation.
_USUAL = {
    "audio": "audio_filepath wav_filename wav audio_path audio_file audio_filename wav_path wav_file "
    "file_name file_path audio path file source",
    "text": "text transcript transcription sentence wrd words target tgt_text normalized_text txt",
    "duration": "duration duration_s duration_sec duration_seconds seconds dur length duration_ms source_len",
    "id": "id key utt_id utterance_id utt uid",
    "speaker": "speaker speaker_id spk_id spk client_id",
    "offset": "offset start start_time begin begin_time",
    "end": "stop end end_time",
}
_PER_SECOND = {"durationms": 1000, "sourcelen": 100}  # FunASR counts frames of 10 ms
_NOT_A_LETTER = re.compile(r"[\W_]+")


def plain(name: str) -> str:
    return _NOT_A_LETTER.sub("", name.casefold())


USUAL_NAMES = {role: [plain(name) for name in names.split()] for role, names in _USUAL.items()}


def find_columns(names: Iterable[str], hints: Hints) -> dict[str, str]:
    """The name that each role has among these."""
    present = {plain(name): name for name in reversed(list(names))}
    chosen = {role: plain(name) for role, name in hints.columns.items()}
    found = {}
    for role, usual in USUAL_NAMES.items():
        wanted = [chosen[role]] if role in chosen else [each for each in usual if each not in chosen.values()]
        if name := next((present[each] for each in wanted if each in present), None):
            found[role] = name
    return found


def require_columns(path: Path, names: Iterable[str], hints: Hints) -> None:
    names = list(dict.fromkeys(names))
    found = find_columns(names, hints)
    for role, name in hints.columns.items():
        if role not in found:
            raise UsageError(f"{path}: has no column {name!r} for --{role}-column; {suggest(name, names)}")
    if "audio" not in found:
        listed = ", ".join(names[:20])
        raise UsageError(f"{path}: no column of {listed:.300} looks like audio; name it with --audio-column")


_SAMPLES = re.compile(r"(.+):(\d+):(\d+)")  # fairseq's FILE:FIRST:COUNT
_CUT_TOLERANCE = 0.25


class Rows:
    """Turns rows into entries. It takes a row over: what is left of it becomes the entry's `extra`."""

    def __init__(self, locate: Locator, hints: Hints) -> None:
        self._locate = locate
        self._hints = hints
        self._layouts: dict[tuple[str, ...], tuple[Any, ...]] = {}
        self._is_cut: bool | None = None

    def entry(self, line: int, row: Any) -> Entry:
        if not isinstance(row, dict):
            return Entry(line, broken="is not a JSON object; write one in {braces}")
        try:
            return self._entry(line, row)
        except ValueError as error:
            return Entry(line, broken=str(error))

    def held(self, line: int, row: dict[str, Any], name: str, path: str, packed: Packed) -> Entry:
        """For a row that comes with its audio. That is cut already, whatever times the row gives."""
        layout = self._layouts.get(tuple(row)) or self._learn(tuple(row))
        _, text_key, duration_key, id_key, speaker_key, _, _, per_second, _ = layout
        text, own_name, speaker = row.pop(text_key, None), row.pop(id_key, None), row.pop(speaker_key, None)
        try:
            duration = read_number(row.pop(duration_key, None), duration_key, whole=per_second > 1)
        except ValueError as error:
            return Entry(line, path, name, broken=str(error))
        return Entry(
            line,
            path,
            name if own_name in (None, "") else str(own_name).strip(),
            text if text is None or type(text) is str else _words(text),
            None if speaker in (None, "") else str(speaker).strip(),
            duration and duration / per_second,
            extra=row or None,
            packed=packed,
        )

    def _entry(self, line: int, row: dict[str, Any]) -> Entry:
        layout = self._layouts.get(tuple(row)) or self._learn(tuple(row))
        audio_key, text_key, duration_key, id_key, speaker_key, offset_key, end_key, per_second, is_unsure = (
            layout
        )
        audio, text, name = row.pop(audio_key, None), row.pop(text_key, None), row.pop(id_key, None)
        speaker = row.pop(speaker_key, None)
        duration = read_number(row.pop(duration_key, None), duration_key, whole=per_second > 1)
        if duration is not None:
            duration /= per_second
        offset, in_samples = None, False
        if isinstance(audio, dict):
            offset, duration, in_samples = _span(audio, "start", "stop", duration)
            audio = audio.get("file") or audio.get("path")
        elif offset_key:
            offset, duration, in_samples = _span(row, offset_key, end_key, duration)
        if isinstance(audio, list) and len(audio) == 1:
            audio = audio[0]
        if not isinstance(audio, str) or not (audio := audio.strip()):
            raise ValueError(f"names no audio file; give it one in {audio_key or 'a column such as path'}")
        packed = unchecked = None
        if ":" not in audio:
            path = self._locate(audio)
        elif "://" in audio:
            path, unchecked = audio, OutOfReach.URL
        elif (part := _SAMPLES.fullmatch(audio)) and is_audio(part[1]):
            path, offset, duration, in_samples = self._locate(part[1]), int(part[2]), int(part[3]), True
            name = name or f"{Path(path).stem}@{offset}"
        else:
            path, packed = slice_of(audio, self._locate)
        if is_unsure and offset and duration and self._holds_cut_clips(packed or path, offset, duration):
            offset = None
        return Entry(
            line,
            path,
            None if name in (None, "") else str(name).strip(),
            text if text is None or type(text) is str else _words(text),
            None if speaker in (None, "") else str(speaker).strip(),
            duration,
            offset,
            in_samples,
            row or None,
            None,
            packed,
            unchecked,
        )

    def _holds_cut_clips(self, source: str | Packed, offset: float, duration: float) -> bool:
        """Whether a row's times only say where its file was cut from. The first to show it decides."""
        if self._is_cut is None and offset > _CUT_TOLERANCE:
            from oddclip.datasets.audio import UnreadableError, read_header

            with suppress(UnreadableError):
                (frames, rate, _, _), _ = read_header(source)
                if abs(frames / rate - duration) < _CUT_TOLERANCE / 2:
                    self._is_cut = True
                elif frames / rate > offset + duration - _CUT_TOLERANCE / 2:
                    self._is_cut = False
        return bool(self._is_cut)

    def _learn(self, names: tuple[str, ...]) -> tuple[Any, ...]:
        if len(self._layouts) > 1000:
            self._layouts.clear()
        found = find_columns(names, self._hints)
        per_second = _PER_SECOND.get(plain(found.get("duration", "")), 1)
        # The loaders of NeMo, SpeechBrain and WeNet seek to a row's start, whatever the file holds.
        is_unsure = "offset" in found and not {"offset", "stop", "txt"} & set(map(plain, found.values()))
        self._layouts[names] = (*(found.get(role) for role in USUAL_NAMES), per_second, is_unsure)
        return self._layouts[names]


def _words(text: object) -> str:
    return " ".join(map(str, text)) if isinstance(text, list) else str(text)


def _span(
    row: Mapping[str, Any], start_key: str, end_key: str | None, duration: float | None
) -> tuple[float | None, float | None, bool]:
    """Offset, duration, and whether they count samples, as SpeechBrain's whole `start` and `stop` do."""
    samples = end_key is not None and plain(end_key) == "stop"
    start = read_number(row.get(start_key), start_key, whole=samples)
    end = read_number(row.get(end_key), end_key, whole=samples) if end_key else None
    if end is None:
        return start, (duration if start is None else duration or None), False
    start = start or 0.0
    if end < start:
        raise ValueError(f"ends at {end:g}, before its start at {start:g}; fix {end_key}")
    if samples and start == end:
        return None, duration, False
    return start, end - start, samples and start.is_integer() and end.is_integer()
