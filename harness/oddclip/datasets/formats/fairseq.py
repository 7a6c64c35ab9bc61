"""fairseq's TSV: a root folder, then `path<TAB>samples`, with a label on each line of a file beside it."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from oddclip.clips.clip import DEFAULT_ALPHABET
from oddclip.datasets.columns import read_number, split_line
from oddclip.datasets.dataset import Entry, Hints, Locator, slice_of
from oddclip.datasets.lines import Manifest, copy_without, first_lines, read_lines
from oddclip.datasets.utterances import Utterance, one_line, writable_paths, write_lines
from oddclip.errors import UsageError

_LABELS = (".wrd", ".ltr", ".phn", ".km", ".lengths")
_TEXTS = _LABELS[:3]
_ROW = re.compile(r"""[^\t;,|]+\.\w+(?::\d+:\d+)?"? *([\t;,]) *"?\d[\d.,'\s]*(?:[eE]\+?\d+)?"?[\t;, ]*""")
_FILLER = ' \t;,"'


@dataclass(frozen=True)
class Fairseq(Manifest):
    """A TSV with its files of labels, which a copy keeps in step. The first may hold the transcripts."""

    root_line: int
    root: str
    delimiter: str
    labels: tuple[Path, ...]

    @property
    def inputs(self) -> tuple[Path, ...]:
        return (self.path, *self.labels)

    def entries(self) -> Iterator[Entry]:
        stated = self.path.parent / self.root.replace("\\", "/")
        moved = self.hints.root or not os.path.isdir(stated)
        usual = () if self.hints.root else (os.path.abspath(self.root),)
        locate = Locator(self.path.parent, self.hints if moved else replace(self.hints, root=stated), *usual)
        texts = self._texts()
        for number, line in self._rows():
            text = next(texts, None)
            name, size, *_ = [*(split_line(line, self.delimiter) or [line]), "", ""]
            try:
                samples = read_number(size, "the number of samples", whole=True)
                if samples is None or not name.strip():
                    raise ValueError("is no row; write a path, a tab and the number of samples")
            except ValueError as error:
                yield Entry(number, broken=str(error))
                continue
            path, packed = slice_of(name.strip(), locate)
            yield Entry(number, path, None, text, duration=samples, in_samples=True, packed=packed)

    def columns(self) -> dict[str, str]:
        return {"text": self.labels[0].name} if self.labels and self.labels[0].suffix in _TEXTS else {}

    def outputs(self, target: Path) -> tuple[Path, ...]:
        return (target, *(target.with_suffix(file.suffix) for file in self.labels))

    def write(self, target: Path, keep: Sequence[int]) -> None:
        for file, copy in zip(self.labels, self.outputs(target)[1:], strict=True):
            lines = zip(self._label_lines(file), keep, strict=False)
            copy_without(file, copy, {number for (number, _), kept in lines if not kept})
        super().write(target, keep)

    def _rows(self) -> Iterator[tuple[int, str]]:
        return (row for row in read_lines(self.path) if row[0] > self.root_line and row[1].strip(_FILLER))

    def _texts(self) -> Iterator[str]:
        if self.labels and (file := self.labels[0]).suffix in _TEXTS:
            for _, line in self._label_lines(file):
                yield (
                    line.replace(" ", "").replace("|", " ").strip() if file.suffix == ".ltr" else line.strip()
                )

    def _label_lines(self, file: Path) -> Iterator[tuple[int, str]]:
        """An empty line is an empty label, or only an empty line: the counts tell which."""
        rows = sum(1 for _ in self._rows())
        lines = filled = last = 0
        for lines, line in read_lines(file):
            if line.strip():
                filled, last = filled + 1, lines
        if filled != rows and not last <= rows <= lines:
            raise UsageError(
                f"{file}: has {filled} labels for the {rows} clips of {self.path.name}, "
                "so they cannot be matched; give each clip one line"
            )
        return (row for row in read_lines(file) if filled != rows or row[1].strip())


def recognise(path: Path, hints: Hints) -> Fairseq | None:
    lines = [(number, line) for number, line in enumerate(first_lines(path), 1) if line.strip(_FILLER)]
    rows = [(place, row) for place, (_, line) in enumerate(lines) if (row := _ROW.fullmatch(line))]
    if not rows or 2 * len(rows) < len(lines) - rows[0][0]:
        return None
    above = [(number, line.strip(_FILLER)) for number, line in lines[: rows[0][0]]] or [(0, "")]
    folders = [(number, line) for number, line in above if os.path.isdir(path.parent / line)]
    rooted = [(number, line) for number, line in above if line.startswith("/")]
    labels = tuple(
        file for suffix in _LABELS if (file := path.with_suffix(suffix)).is_file() and file != path
    )
    return Fairseq("fairseq TSV", path, hints, *(folders or rooted or above[-1:])[0], rows[0][1][1], labels)


def write_task(folder: Path, train: Sequence[Utterance], valid: Sequence[Utterance]) -> tuple[Path, Path]:
    """train.tsv and valid.tsv, each with its .wrd and .ltr, and one dict.ltr.txt: fairseq's `task.data`."""
    counts: Counter[str] = Counter()
    for split, utterances in (("train", train), ("valid", valid)):
        paths = writable_paths(utterances, folder / split, r"\t")
        root = os.path.commonpath([os.path.dirname(path) for path in paths] or [str(folder)])
        root = root if root == root.rstrip() else os.path.join(root, "")  # fairseq strips the line
        sizes = (each.clip.samples for each in utterances)
        rows = (f"{_below(root, path)}\t{size}" for path, size in zip(paths, sizes, strict=True))
        write_lines(folder / f"{split}.tsv", [root, *rows])
        texts = [one_line(each.clip.text) for each in utterances]
        letters = ["".join(f"{word}|" for word in text.split()) for text in texts]
        write_lines(folder / f"{split}.wrd", texts)
        write_lines(folder / f"{split}.ltr", map(" ".join, letters))
        counts.update("".join(letters))
    # The usual letters keep their numbers from one case to the next, and the model its size.
    symbols = dict.fromkeys(["|", *DEFAULT_ALPHABET, *sorted(counts)])
    write_lines(folder / "dict.ltr.txt", (f"{symbol} {counts[symbol] or 1}" for symbol in symbols))
    return folder / "train.tsv", folder / "valid.tsv"


def _below(root: str, path: str) -> str:
    name = os.path.relpath(path, root)
    return f"./{name}" if name[0].isspace() else name
