"""LJSpeech's `id|text|normalised text`, with no header, and the `path|text` lists that follow it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from oddclip.datasets.columns import split_line
from oddclip.datasets.dataset import Entry, Hints, Locator, is_audio
from oddclip.datasets.lines import Manifest, first_lines, read_lines
from oddclip.datasets.utterances import Utterance, file_stems, link, one_line, write_lines

_ROW = re.compile(r"[^|\t\0]*[^|\s][^|\t\0]*\|.*[^|\s]")


@dataclass(frozen=True)
class LJSpeech(Manifest):
    first_line: int
    delimiter: str = "|"

    def entries(self) -> Iterator[Entry]:
        locate = Locator(self.path.parent, self.hints, "wavs")
        for number, line in read_lines(self.path):
            if number < self.first_line or not line.strip(' \t|;,"'):
                continue
            name, *texts = _cells(line, self.delimiter)
            if not texts or not (name := name.strip()):
                yield Entry(number, broken=f"is no row; write ID{self.delimiter}transcript")
                continue
            texts = [text.strip() for text in texts]
            if is_audio(name):  # such lists have a speaker before the text, or after it
                yield Entry(number, locate(name), None, max(texts, key=len))
            else:
                text = "".join(texts[1:2]) or texts[0]
                yield Entry(number, locate(name + ".wav"), name, text)


def recognise(path: Path, hints: Hints) -> LJSpeech | None:
    head = list(enumerate(first_lines(path), 1))
    rows = [number for number, line in head if _ROW.match(line) and not line.startswith("sep=")]
    if rows and 2 * len(rows) >= sum(bool(line.strip(" \t|")) for _, line in head[rows[0] - 1 :]):
        return LJSpeech("LJSpeech", path, hints, rows[0])
    # A spreadsheet saves it with its own delimiter. With no header to go by, the audio is the evidence.
    locate = Locator(path.parent, hints, "wavs")
    for delimiter in "\t;,":
        rows = [n for n, line in head if line.partition(delimiter)[2].strip(delimiter + " ")]
        names = (_cells(head[n - 1][1], delimiter)[0].strip() for n in rows)
        files = (locate(name if is_audio(name) else name + ".wav") for name in names)
        if any(len(file) < 255 and Path(file).is_file() for file in files):
            return LJSpeech("LJSpeech", path, hints, rows[0], delimiter)
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    """LJSpeech's own quotes are text, and need not be closed."""
    quoted = delimiter != "|" or line.startswith('"') or '""' in line
    return (split_line(line, delimiter) if quoted else None) or line.split(delimiter)


def write_corpus(target: Path, utterances: Sequence[Utterance]) -> Path:
    """A folder with metadata.csv and wavs/. Its loaders add .wav to the id, whatever the file holds."""
    (target / "wavs").mkdir(parents=True)
    lines = []
    for each, name in zip(utterances, file_stems(each.clip.id for each in utterances), strict=True):
        link(each.path, target / "wavs" / f"{name}.wav")
        text = one_line(each.clip.text, "|")
        lines.append(f"{name}|{text}|{text}")
    write_lines(target / "metadata.csv", lines)
    return target
