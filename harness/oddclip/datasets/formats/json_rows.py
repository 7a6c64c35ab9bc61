"""NeMo's and FunASR's JSON lines, SpeechBrain's JSON object, and any JSON array of such rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from oddclip.datasets.columns import Rows, find_columns, plain, require_columns
from oddclip.datasets.dataset import Entry, Hints, Locator
from oddclip.datasets.lines import Manifest, first_lines
from oddclip.datasets.members import is_document, read_members, write_members
from oddclip.errors import UsageError

_FORMATS = {"audiofilepath": "NeMo manifest", "source": "FunASR JSON lines"}


@dataclass(frozen=True)
class JsonRows(Manifest):
    document: bool

    def entries(self) -> Iterator[Entry]:
        rows = Rows(Locator(self.path.parent, self.hints), self.hints)
        for line, value, broken, key, _, _ in read_members(self.path, self.document):
            entry = Entry(line, broken=broken) if broken else rows.entry(line, value)
            yield entry if key is None else entry._replace(id=key)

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
        return JsonRows("SpeechBrain JSON" if first and first[0].key else "JSON array", path, hints, True)
    audio = plain(find_columns(names, hints).get("audio", ""))
    return JsonRows(_FORMATS.get(audio, "JSON lines"), path, hints, False)
