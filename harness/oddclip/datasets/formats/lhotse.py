"""lhotse's manifests: cuts, recordings, or supervisions with their recordings beside them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from oddclip.datasets.columns import read_number
from oddclip.datasets.dataset import Entry, Hints, Locator, OutOfReach, command
from oddclip.datasets.folders import list_top
from oddclip.datasets.formats.json_rows import JsonRows, write_json_lines
from oddclip.datasets.lines import first_lines
from oddclip.datasets.members import is_document, read_members
from oddclip.datasets.utterances import Utterance
from oddclip.errors import UsageError

Row = Mapping[str, Any]
_MARKS = {
    "cuts": ({"id", "supervisions"}, {"id", "tracks"}, {"id", "recording", "start"}),
    "recordings": ({"id", "sources"},),
    "supervisions": ({"id", "recording_id", "start", "duration"},),
}


@dataclass(frozen=True)
class Lhotse(JsonRows):
    recordings: Path | None = None  # of supervisions

    @property
    def inputs(self) -> tuple[Path, ...]:
        return (self.path, self.recordings) if self.recordings else (self.path,)

    def entries(self) -> Iterator[Entry]:
        locate = Locator(self.path.parent, self.hints, "../..", "..")
        recordings = _read_recordings(self.recordings) if self.recordings else {}
        for member in read_members(self.path, self.document):
            try:
                if member.broken:
                    raise ValueError(member.broken)
                yield self._entry(member.line, member.value, recordings, locate)
            except ValueError as error:
                yield Entry(member.line, broken=str(error))
            except (LookupError, TypeError, AttributeError) as error:
                problem = f"lacks {error}" if isinstance(error, KeyError) else "has a value of the wrong type"
                yield Entry(member.line, broken=f"{problem}; write it again with lhotse")

    def _entry(self, line: int, row: Row, recordings: Mapping[str, Row], locate: Locator) -> Entry:
        name = str(row["id"])
        if "sources" in row:
            recording, supervisions = row, []
        elif self.recordings:
            if row["recording_id"] not in recordings:
                raise ValueError(f"names a recording that {self.recordings.name} lacks; add it there")
            recording, supervisions = recordings[row["recording_id"]], [row]
        elif row.get("recording"):
            recording, supervisions = row["recording"], row.get("supervisions") or []
        else:
            return Entry(line, id=name, unchecked=OutOfReach.MIXED)
        texts = [each["text"] for each in supervisions if each.get("text") is not None]
        speaker = supervisions[0].get("speaker") if supervisions else None
        entry = Entry(
            line,
            id=name,
            text=" ".join(texts) if texts else None,
            speaker=None if speaker is None else str(speaker),
            duration=read_number(row.get("duration"), "duration"),
            offset=read_number(row.get("start"), "start"),
            extra=dict(row["custom"]) if row.get("custom") else None,
        )
        return self._with_audio(entry, recording, row.get("channel"), locate)

    def _with_audio(self, entry: Entry, recording: Row, channel: Any, locate: Locator) -> Entry:
        wanted = [channel] if isinstance(channel, int) else channel
        sources = [
            source
            for source in recording["sources"]
            if not wanted or set(wanted) & set(source.get("channels", wanted))
        ]
        if not sources:
            raise ValueError(f"uses channel {channel}, which its recording lacks; fix the channel")
        kind, written, channels = sources[0]["type"], sources[0]["source"], sources[0].get("channels", [])
        if wanted and len(wanted) == 1 and len(channels) > 1:
            entry = entry._replace(channel=channels.index(wanted[0]))
        if recording.get("transforms") or len(sources) > 1:
            return entry._replace(path=str(written)[:500], unchecked=OutOfReach.TRANSFORMED)
        if kind == "command":
            packed, unchecked = command(written.rstrip(" |"), self.hints)
            return entry._replace(path=written, packed=packed, unchecked=unchecked)
        if kind != "file":
            return entry._replace(path=str(written)[:500], unchecked=OutOfReach.NO_FILE)
        return entry._replace(path=locate(written))


def recognise(path: Path, hints: Hints) -> Lhotse | None:
    head = first_lines(path)
    if not any(line.lstrip().startswith(("{", "[")) for line in head):
        return None
    document = is_document(head)
    rows = [set(each.value) for each in islice(read_members(path, document), 20) if type(each.value) is dict]
    kind = next(
        (kind for kind, marks in _MARKS.items() for mark in marks for row in rows if mark <= row), None
    )
    if kind != "supervisions":
        return Lhotse(f"lhotse {kind}", path, hints, document) if kind else None
    recordings = path.with_name(path.name.replace("supervisions", "recordings"))
    if recordings != path and recordings.is_file():
        return Lhotse("lhotse supervisions", path, hints, document, recordings)
    if any(row & {"audio_filepath", "path", "audio", "wav"} for row in rows):
        return None
    raise UsageError(
        f"{path}: holds supervisions without audio; put their recordings beside it, "
        "under the same name with 'recordings' for 'supervisions'"
    )


def recognise_folder(folder: Path, hints: Hints) -> Lhotse | None:
    files = list_top(folder, 0, (".json", ".jsonl", ".json.gz", ".jsonl.gz"))
    for kind in ("cuts", "supervisions", "recordings"):
        if found := [dataset for file in files if kind in file.name and (dataset := recognise(file, hints))]:
            if len(found) > 1:
                raise UsageError(f"{folder}: holds {len(found)} sets of {kind}; name one, as {found[0].path}")
            return found[0]
    return None


def _read_recordings(path: Path) -> dict[str, Row]:
    rows = (member.value for member in read_members(path, is_document(first_lines(path))))
    return {
        str(row["id"]): {"sources": row["sources"], "transforms": row.get("transforms")}
        for row in rows
        if isinstance(row, dict) and "id" in row and "sources" in row
    }


def write_cuts(target: Path, utterances: Sequence[Utterance]) -> Path:
    """A cut for each clip, with its recording, and supervisions that share its time and its transcript."""
    return write_json_lines(target, map(_cut, utterances))


def _cut(utterance: Utterance) -> Row:
    utterance = replace(utterance, listed_rate=None)  # a cut states the rate, and its duration must agree
    clip, channels = utterance.clip, list(range(max(utterance.clip.channels, 1)))
    mono = len(channels) == 1
    span = {"id": clip.id, "start": 0, "duration": utterance.duration, "channel": 0 if mono else channels}
    samples = clip.samples if clip.file_samples is None else clip.file_samples
    cut = {
        **span,
        "start": utterance.offset or 0,
        "supervisions": [_supervision(utterance, span, index) for index in range(clip.supervisions)],
        "recording": {
            "id": clip.id,
            "sources": [{"type": "file", "channels": channels, "source": str(utterance.path)}],
            "sampling_rate": clip.sample_rate,
            "num_samples": samples,
            "duration": samples / clip.sample_rate if clip.sample_rate else 0.0,
            "channel_ids": channels,
        },
        "type": "MonoCut" if mono else "MultiCut",
    }
    if clip.omit == "audio":
        del cut["recording"]
    return {**cut, "custom": utterance.extra} if utterance.extra else cut


def _supervision(utterance: Utterance, span: Row, index: int) -> Row:
    clip, parts = utterance.clip, utterance.clip.supervisions
    text = clip.text[len(clip.text) * index // parts : len(clip.text) * (index + 1) // parts]
    row = {**span, "recording_id": clip.id, "text": text, "speaker": clip.speaker}
    if parts > 1:
        first, last = (clip.samples * each // parts / clip.sample_rate for each in (index, index + 1))
        row |= {"id": f"{clip.id}-{index + 1}", "start": first, "duration": round(last - first, 8)}
    if clip.omit == "text":
        del row["text"]
    return row
