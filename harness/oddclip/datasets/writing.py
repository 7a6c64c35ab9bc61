"""Writes a batch as the dataset that a command's placeholder stands for. Each format has its own writer."""

import gzip
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from oddclip.clips.clip import Slot, WrittenRow
from oddclip.datasets.formats import fairseq, folders, json_rows, kaldi, lhotse, ljspeech, table
from oddclip.datasets.formats.rows import check_row, write_rows
from oddclip.datasets.lines import verbatim_errors, without_strays
from oddclip.datasets.utterances import Utterance, csv_cell, file_stems, one_line, to_json
from oddclip.errors import HarnessError, UsageError, suggest
from oddclip.toolkits.commands import FORMS

__all__ = ["FORMS", "Utterance", "check_row", "write_dataset"]

# Each writes one set at a path, to which a file adds its suffix, and returns what the placeholder stands for.
_EACH_SET: dict[str, Callable[[Path, Sequence[Utterance]], Path]] = {
    "nemo": json_rows.write_nemo,
    "funasr": json_rows.write_funasr,
    "wenet": json_rows.write_wenet,
    "kaldi": kaldi.write_directory,
    "lhotse": lhotse.write_cuts,
    "speechbrain": table.write_speechbrain,
    "ljspeech": ljspeech.write_corpus,
    "folder": folders.write_plain,
}
# Here the sets share something: their columns, or a dictionary.
_BOTH_SETS = {"audiofolder": folders.write_audiofolder, "fairseq": fairseq.write_task}


def write_dataset(
    form: str, folder: Path, train: Sequence[Utterance], valid: Sequence[Utterance], row: str | None = None
) -> tuple[Path, Path]:
    """Writes both sets under the new folder; returns what {FORM} and {FORM:valid} stand for.

    `row` is the template of the form `rows`. No audio is decoded: every fact comes from the staged clip,
    or from its written row, in which only the path and what a run has changed are replaced.
    Raises UsageError for a wrong form or template, and for a folder whose path the format cannot hold.
    """
    if form not in FORMS:
        raise UsageError(f"there is no placeholder {{{form}}}; {suggest(form, FORMS)}")
    if form == "rows" and row is None:
        raise UsageError("{rows} needs a template for its lines; give one, such as --row '{path}|{text}'")
    folder = folder.absolute()
    train, valid = ([_as_stated(_encodable(each)) for each in utterances] for utterances in (train, valid))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if form == "audiofolder" and (
            row_of := next(filter(None, (e.clip.row for e in (*train, *valid))), None)
        ):
            return _write_with_columns(folder, train, valid, dict(row_of.columns))
        if form in _BOTH_SETS:
            return _BOTH_SETS[form](folder, train, valid)
        write = _EACH_SET.get(form) or partial(write_rows, row or "")
        first, second = (
            (_write_verbatim if _has_lines(utterances) else write)(folder / name, utterances)
            for name, utterances in (("train", train), ("valid", valid))
        )
        return first, second
    except OSError as error:
        raise HarnessError(
            f"{folder}: cannot write the dataset ({error.strerror or error}); free some space, or set TMPDIR"
        ) from error


def _encodable(utterance: Utterance) -> Utterance:
    clip = utterance.clip
    name, text, speaker = map(without_strays, (clip.id, clip.text, clip.speaker))
    return replace(utterance, clip=replace(clip, id=name, text=text, speaker=speaker))


def _as_stated(utterance: Utterance) -> Utterance:
    """With the span that its row states, whatever the file holds."""
    clip, rate = utterance.clip, utterance.rate
    if not (row := clip.row):
        return utterance
    if row.form == "lhotse" and clip.sample_rate != rate:  # a probe changed the rate, which a cut states
        return replace(utterance, clip=replace(clip, row=None))
    if row.offset is not None:
        clip = replace(clip, start=round(row.offset * rate), file_samples=clip.file_samples or clip.samples)
    if row.duration is not None:
        clip = replace(clip, samples=round(row.duration * rate))
    return replace(utterance, clip=clip)


def _write_with_columns(
    folder: Path, train: Sequence[Utterance], valid: Sequence[Utterance], columns: Mapping[str, str]
) -> tuple[Path, Path]:
    """An audio folder with the dataset's own columns, in both splits, as `datasets` demands."""
    paths = folders.write_audiofolder(folder, train, valid)
    for split, utterances in (("train", train), ("validation", valid)):
        if utterances:
            file = folder / split / "metadata.jsonl"
            rows = list(map(json.loads, file.read_bytes().splitlines()))
            for row, each in zip(rows, utterances, strict=True):
                values = {role: row.pop(role) for role in ("text", "id", "speaker")} | {
                    "duration": each.duration
                }
                row |= {name: values[role] for role, name in columns.items() if role in values}
            json_rows.write_json_lines(file, rows)
    return paths


def _has_lines(utterances: Sequence[Utterance]) -> bool:
    return bool(utterances) and all(each.clip.row and each.clip.row.line for each in utterances)


def _write_verbatim(target: Path, utterances: Sequence[Utterance]) -> Path:
    rows = [(each, each.clip.row) for each in utterances if each.clip.row]
    saving = rows[0][1].saving
    path = target.with_name(target.name + saving.suffix)
    if is_folder := rows[0][1].form == "ljspeech":  # whose rows name their files by a stem
        path = ljspeech.write_corpus(target, utterances) / "metadata.csv"
        stems = file_stems(each.clip.id for each in utterances)
        rows = [(replace(each, path=Path(stem)), row) for (each, row), stem in zip(rows, stems, strict=True)]
    pieces = [(saving.head, saving.codec)]
    for place, (utterance, row) in enumerate(rows):
        # A code page cannot hold every transcript that a search makes up.
        codec = row.saving.codec if utterance.clip.text == row.text or "utf" in saving.codec else "utf-8"
        pieces += [(saving.between if place else "", saving.codec), (_line(utterance, row), codec)]
    pieces.append((saving.tail, saving.codec))
    content = b"".join(text.encode(codec, verbatim_errors(codec)) for text, codec in pieces)
    path.write_bytes(gzip.compress(content, mtime=0) if saving.is_gzipped else content)
    return target if is_folder else path


def _line(utterance: Utterance, row: WrittenRow) -> str:
    clip, delimiter = utterance.clip, row.saving.delimiter
    others = iter(row.others)
    texts = iter(_shares(clip.text, [slot for slot in row.slots if slot.role == "text"]))
    parts, done = [], 0
    for slot in row.slots:
        is_number = not delimiter and row.line[slot.start] != '"'
        if slot.role in ("audio", "other", "source"):
            paths = {"audio": utterance.path, "source": "file"}
            value = str(paths[slot.role] if slot.role in paths else next(others))
        elif slot.role in ("text", "alias") and clip.text != row.text:
            value = next(texts) if slot.role == "text" else clip.text
        elif slot.role == "id" and row.id and clip.id != row.id and not is_number:
            value = slot.value + clip.id.removeprefix(row.id)
        elif slot.role == "speaker" and row.speaker and clip.speaker != row.speaker:
            value = re.sub(r"\D", "", clip.speaker) if slot.value.isdigit() else clip.speaker
        else:
            continue
        if not delimiter:
            value = value if is_number and value.isdigit() else to_json(value)
        else:
            value = csv_cell(value, delimiter) if delimiter in ",;" else one_line(value, delimiter.strip(" "))
        parts += [row.line[done : slot.start], value]
        done = slot.end
    return "".join([*parts, row.line[done:]])


def _shares(text: str, slots: Sequence[Slot]) -> list[str]:
    """A transcript that was joined from several, taken apart again: at the same places if it is as long."""
    sizes = [len(slot.value) for slot in slots]
    if sum(sizes) + len(sizes) - 1 == len(text):
        return [text[sum(sizes[:n]) + n :][:size] for n, size in enumerate(sizes)]
    count = len(slots)
    return [text[len(text) * n // count : len(text) * (n + 1) // count] or text[:1] for n in range(count)]
