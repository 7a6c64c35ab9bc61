"""NeMo's and FunASR's JSON lines, SpeechBrain's JSON object, and any JSON array of such rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from oddclip.datasets.columns import Rows, find_columns, plain, require_columns
from oddclip.datasets.dataset import Entry, Hints, Locator
from oddclip.datasets.lines import Manifest, first_lines
from oddclip.datasets.members import is_document, read_members, write_members
from oddclip.datasets.utterances import Utterance, to_json, write_lines
from oddclip.errors import UsageError

SPEECHBRAIN = "SpeechBrain JSON"
_FORMATS = {"audiofilepath": "NeMo manifest", "source": "FunASR JSON lines"}


@dataclass(frozen=True)
class JsonRows(Manifest):
    """An entry for each line; or with `document`, for each member of one object or array."""

    document: bool

    def entries(self) -> Iterator[Entry]:
        rows = Rows(Locator(self.path.parent, self.hints), self.hints)
        for line, value, broken, key, _, _ in read_members(self.path, self.document):
            entry = Entry(line, broken=broken) if broken else rows.entry(line, value)
            yield entry if key is None else entry._replace(id=key)

    def columns(self) -> dict[str, str]:
        first = islice(read_members(self.path, self.document), 50)
        names = (name for each in first if isinstance(each.value, dict) for name in each.value)
        return find_columns(names, self.hints)

    def write(self, target: Path, keep: Sequence[int]) -> None:
        if self.document:
            write_members(self.path, target, keep)
        else:
            super().write(target, keep)


def recognise(path: Path, hints: Hints) -> JsonRows | None:
    head = first_lines(path)
    document = is_document(head)
    if not document and "{" in head and not any(line.startswith('{"') for line in head):
        raise UsageError(f"{path}: is not JSON above line {head.index('{') + 1}; delete what stands there")
    if not document and not any(line.lstrip().startswith('{"') or line.startswith("{ ") for line in head):
        return None
    first = list(islice(read_members(path, document), 50))
    if (
        document
        and len(first) < 50
        and not all(isinstance(each.value, dict) or each.broken for each in first)
    ):
        # One row alone, whose first value is an object, opens as a document does.
        alone = sum(bool(line.strip()) for line in head) == 1
        document, first = (False, list(read_members(path, False))) if alone else (document, first)
    if names := [name for each in first if isinstance(each.value, dict) for name in each.value]:
        require_columns(path, names, hints)
    if document:
        return JsonRows(SPEECHBRAIN if first and first[0].key else "JSON array", path, hints, True)
    audio = plain(find_columns(names, hints).get("audio", ""))
    return JsonRows(_FORMATS.get(audio, "JSON lines"), path, hints, False)


def write_json_lines(target: Path, rows: Iterable[Mapping[str, Any]]) -> Path:
    """Writes `target` with the suffix .jsonl, and returns that file."""
    return write_lines(target.with_suffix(".jsonl"), map(to_json, rows))


def write_nemo(target: Path, utterances: Sequence[Utterance]) -> Path:
    """A manifest for NeMo's recognisers, and for its speaker models, which read `label`."""
    rows = []
    for each in utterances:
        clip = each.clip
        columns = {"audio_filepath": str(each.path), "duration": each.duration, "text": clip.text}
        columns |= {"offset": each.offset} if each.is_segment else {}
        row = each.row(
            {**columns, "id": clip.id, "speaker": clip.speaker}, audio="audio_filepath", text="text"
        )
        row.setdefault("label", clip.speaker)
        rows.append(row)
    return write_lines(target.with_suffix(".json"), map(to_json, rows))


def write_funasr(target: Path, utterances: Sequence[Utterance]) -> Path:
    """Lengths are as FunASR's scp2jsonl counts them: frames of 10 ms, and words or else characters."""
    rows = []
    for each in utterances:
        clip = each.clip
        frames = clip.samples * 100 // each.rate if each.rate else 0
        source = {"key": clip.id, "source": str(each.path), "source_len": frames}
        tokens = len(clip.text.split() if " " in clip.text else clip.text)
        row = each.row({**source, "target": clip.text, "target_len": tokens}, audio="source", text="target")
        row.pop("text", None)  # FunASR would take it for one more example
        rows.append(row)
    return write_json_lines(target, rows)


def write_wenet(target: Path, utterances: Sequence[Utterance]) -> Path:
    """A data.list of the type `raw`."""
    rows = []
    for each in utterances:
        span = {"start": each.offset, "end": each.offset + each.duration} if each.is_segment else {}
        columns = {"key": each.clip.id, "wav": str(each.path), "txt": each.clip.text, **span}
        rows.append(each.row(columns, audio="wav", text="txt"))
    return write_json_lines(target, rows)
