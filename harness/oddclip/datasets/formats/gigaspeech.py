"""GigaSpeech's and WenetSpeech's one JSON file: `audios`, each a long recording with its `segments`."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

from oddclip.datasets.columns import read_number
from oddclip.datasets.dataset import Entry, Hints, Locator
from oddclip.datasets.lines import Manifest, first_lines, open_verbatim, rewrite, without_strays
from oddclip.datasets.members import JsonMember, is_document, members_in, read_members
from oddclip.errors import UsageError

_OPENING = re.compile(r'\ufeff?\s*\{.*?"audios"\s*:\s*(?=\[)', re.DOTALL)
_HEAD = 4096


@dataclass(frozen=True)
class GigaSpeech(Manifest):
    """An entry for each segment. A copy drops a recording that has lost all its segments."""

    def entries(self) -> Iterator[Entry]:
        """A segment's line is its recording's."""
        locate = Locator(self.path.parent, self.hints)
        with open_verbatim(self.path) as stream:
            opening, recordings = self._recordings(stream)
            for member in filter(lambda member: member.text, recordings):
                line = opening.count("\n") + member.line
                if (segments := _segments(member)) is None:
                    yield Entry(line, broken=member.broken or "is no recording; give it a path and segments")
                    continue
                path = locate(member.value["path"])
                yield from (self._entry(line, path, segment) for segment in segments)

    def _entry(self, line: int, path: str, segment: Any) -> Entry:
        try:
            start, end = (read_number(segment[key], key) or 0.0 for key in ("begin_time", "end_time"))
            if end < start:
                raise ValueError(f"ends at {end:g}, before its start at {start:g}")
        except (LookupError, TypeError, ValueError) as error:
            return Entry(
                line, broken=f"has a segment without a right begin_time and end_time ({error}); fix it"
            )
        text = segment.get(self.hints.columns.get("text") or ("text_tn" if "text_tn" in segment else "text"))
        name, text, speaker = (
            None if each is None else str(each) for each in (segment.get("sid"), text, segment.get("speaker"))
        )
        return Entry(line, path, name, text, speaker, end - start, start)

    def columns(self) -> dict[str, str]:
        text = self.hints.columns.get("text", "text_tn or text")
        return {"audio": "path", "text": text, "id": "sid", "offset": "begin_time", "end": "end_time"}

    def write(self, target: Path, keep: Sequence[int]) -> None:
        def edit(stream: IO[str]) -> Iterator[str]:
            opening, recordings = self._recordings(stream)
            yield opening + "["
            kept, comma = iter(keep), ""
            for member in recordings:
                gap = member.before.lstrip("[,")
                if not member.text:
                    yield gap
                elif (segments := _segments(member)) is None:
                    next(kept)
                else:
                    left = [each for each, stays in zip(segments, kept, strict=False) if stays]
                    changed = json.dumps(
                        {**member.value, "segments": left}, ensure_ascii=member.text.isascii()
                    )
                    if left or not segments:
                        yield comma + gap + (member.text if len(left) == len(segments) else changed)
                        comma = ","

        rewrite(self.path, target, edit)

    def _recordings(self, stream: IO[str]) -> tuple[str, Iterator[JsonMember]]:
        head = stream.read(_HEAD)
        opening = head[: found.end()] if (found := _OPENING.match(head)) else ""
        return opening, members_in(self.path, stream, head[len(opening) :], inner=True)


def _segments(member: JsonMember) -> list[Any] | None:
    value = member.value
    is_recording = isinstance(value, dict) and isinstance(value.get("path"), str) and value["path"]
    return value["segments"] if is_recording and isinstance(value.get("segments"), list) else None


def recognise(path: Path, hints: Hints) -> GigaSpeech | None:
    """Raises UsageError for another JSON object that is no table of clips."""
    head = first_lines(path)
    start = without_strays("\n".join(line[:_HEAD] for line in head)[:_HEAD])
    if (
        _OPENING.match(start)
        and '"segments"' in "".join(head)
        and not any(line.startswith("{") for line in head[1:])
    ):
        return GigaSpeech("GigaSpeech JSON", path, hints)
    if is_document(head) and len(head) > 1:
        first = [member for member in islice(read_members(path, True), 20) if member.key is not None]
        if 2 * sum(isinstance(member.value, dict) for member in first) < len(first):
            keys = ", ".join(str(member.key) for member in first)
            raise UsageError(
                f"{path}: is a JSON object of {keys:.200}, and not of clips; write a clip on each line"
            )
    return None
