"""lhotse's manifests: cuts, recordings, or supervisions with their recordings beside them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from oddclip.datasets.columns import read_number
from oddclip.datasets.dataset import Entry, Hints, Loaded, Locator, OutOfReach, command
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
# Transforms that leave a clip's length, rate and channels as they are.
_COSMETIC = {
    "Volume", "ReverbWithImpulseResponse", "LoudnessNormalization", "DereverbWPE", "Narrowband", "Clipping",
    "Compress",
}  # fmt: skip


@dataclass(frozen=True)
class Lhotse(JsonRows):
    """An entry for each cut, recording or supervision. Its times count in the file, before any transform."""

    recordings: Path | None = None  # of supervisions

    @property
    def inputs(self) -> tuple[Path, ...]:
        return (self.path, self.recordings) if self.recordings else (self.path,)

    def columns(self) -> dict[str, str]:
        return {}

    def locator(self) -> Locator:
        return Locator(self.path.parent, self.hints, "../..", "..")

    def entries(self) -> Iterator[Entry]:
        locate = self.locator()
        recordings = read_recordings(self.recordings) if self.recordings else {}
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
        if "tracks" in row and self.hints.step_form == "lhotse":
            return self._mixed(line, row, locate)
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
        entry = self._with_audio(entry, recording, row.get("channel"), locate)
        return self._within_reach(entry, [row, recording]) if self.hints.step_form == "lhotse" else entry

    def _mixed(self, line: int, row: Row, locate: Locator) -> Entry:
        """Its first recording stands for it in a scan, and the step's own lhotse mixes it."""
        tracks = [track for track in row["tracks"] if track["cut"].get("recording")]
        if not tracks:
            return Entry(line, id=str(row["id"]), unchecked=OutOfReach.MIXED)
        entry = self._entry(line, tracks[0]["cut"], {}, locate)
        seconds = max(track.get("offset", 0) + track["cut"]["duration"] for track in row["tracks"])
        supervisions = (each for track in row["tracks"] for each in track["cut"].get("supervisions") or ())
        texts = [each["text"] for each in supervisions if each.get("text") is not None]
        loaded = (entry.loaded or Loaded(0))._replace(seconds=seconds, is_mixed=True)
        entry = entry._replace(id=str(row["id"]), text=" ".join(texts) if texts else None, loaded=loaded)
        return self._within_reach(entry, row)

    def _within_reach(self, entry: Entry, row: Any) -> Entry:
        """Given the row, lhotse would run or fetch any of its sources, not only the scanned one."""
        kinds = {source["type"] for source in sources_in(row)} - {"file"}
        if "command" in kinds and not self.hints.allow_commands:
            return entry._replace(unchecked=OutOfReach.COMMAND)
        return entry._replace(unchecked=OutOfReach.NO_FILE) if kinds - {"command"} else entry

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
        if (transforms := recording.get("transforms") or ()) or len(sources) > 1:
            entry = _transformed(entry, transforms, len(wanted or sources) if len(sources) > 1 else 0)
            unknown = {each["name"] for each in transforms} - _COSMETIC - {"Speed", "Tempo", "Resample"}
            if (unknown or len(sources) > 1) and self.hints.step_form != "lhotse":
                return entry._replace(path=str(written)[:500], unchecked=OutOfReach.TRANSFORMED)
        if kind == "command":
            packed, unchecked = command(written.rstrip(" |"), self.hints)
            return entry._replace(path=written, packed=packed, unchecked=unchecked)
        if kind != "file":
            return entry._replace(path=str(written)[:500], unchecked=OutOfReach.NO_FILE)
        return entry._replace(path=locate(written))


def _transformed(entry: Entry, transforms: Sequence[Row], channels: int) -> Entry:
    """A cut counts time after its transforms, and an entry in its file."""
    if entry.duration is None:
        raise KeyError("duration")
    loaded = Loaded(entry.duration, channels=channels)
    for transform in transforms:
        name, arguments = transform["name"], transform.get("kwargs", {})
        if name in ("Speed", "Tempo"):
            loaded = loaded._replace(speed=loaded.speed * arguments["factor"])
        elif name == "Resample":
            loaded = loaded._replace(rate=int(arguments["target_sampling_rate"]))
        elif name == "Volume":
            loaded = loaded._replace(gain=loaded.gain * arguments["factor"])
    if not 0.001 < loaded.speed < 1000 or not 0 <= loaded.rate < 1 << 24:
        raise ValueError("has a speed or a rate that no audio can have; fix its transforms")
    offset = (entry.offset or 0) * loaded.speed
    return entry._replace(offset=offset, duration=entry.duration * loaded.speed, loaded=loaded)


def sources_in(value: Any) -> Iterator[Row]:
    """Every source of audio in a row: those of its tracks, impulse responses and custom fields too."""
    if type(value) is dict and "source" in value and "type" in value and "channels" in value:
        yield value
    else:
        for each in value.values() if type(value) is dict else value:
            if type(each) is dict or (type(each) is list and each and type(each[0]) is dict):
                yield from sources_in(each)


def cut_of(supervision: Row, recording: Row) -> Row:
    """The cut that `trim_to_supervisions` makes of the two."""
    channel = supervision.get("channel", 0)
    span = {key: supervision[key] for key in ("id", "start", "duration")}
    kind = "MultiCut" if isinstance(channel, list) else "MonoCut"
    supervisions = [{**supervision, "start": 0}]
    return {**span, "channel": channel, "supervisions": supervisions, "recording": recording, "type": kind}


def oddities(cut: Row, rate: int) -> Iterator[tuple[str, bool]]:
    """What sets a cut apart that its keys do not show; and for each, whether it comes in degrees."""
    for track in cut.get("tracks", ()):
        yield from oddities(track["cut"], 0)
    if not (recording := cut.get("recording")):
        return
    if transforms := recording.get("transforms"):
        yield f"is transformed by {' and '.join(each['name'] for each in transforms)}", False
    if rate and recording["sampling_rate"] != rate:
        yield f"states {recording['sampling_rate']} Hz", False
    if abs(recording["num_samples"] / recording["sampling_rate"] - recording["duration"]) > 0.001:
        yield "states a num_samples that is not its recording's duration", True
    if cut["start"] + cut["duration"] > recording["duration"] + 0.001:
        yield "ends after its recording does", True
    supervisions = cut.get("supervisions") or ()
    if len(supervisions) != 1:
        yield f"has {'several supervisions' if supervisions else 'no supervision'}", False
    for each in supervisions:
        if each["start"] < 0 or each["start"] + each["duration"] > cut["duration"] + 1e-5:
            yield "has a supervision that reaches outside it", True
        elif each["duration"] < min(0.5, cut["duration"] - 1e-5):
            yield f"has a supervision of under {0.05 if each['duration'] < 0.05 else 0.5} s", True
        if each["recording_id"] != recording["id"] or each.get("channel", 0) != cut["channel"]:
            yield "has a supervision of another recording or channel", False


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


def read_recordings(path: Path) -> dict[str, Row]:
    rows = (member.value for member in read_members(path, is_document(first_lines(path))))
    return {str(row["id"]): row for row in rows if isinstance(row, dict) and "id" in row and "sources" in row}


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
