"""The placeholder that gives a script its data in the form that it reads."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from oddclip.datasets.columns import find_columns
from oddclip.datasets.dataset import Hints, is_audio
from oddclip.proposing.files import start_of

# What only the code that reads a form says, the most telling first.
_SIGNS = {
    "nemo": r"audio_filepath|\bnemo\.collections\b",
    "wenet": r"\b(?:from|import) wenet\b",
    "funasr": r"\b(?:from|import) funasr\b",
    "lhotse": r"\bCutSet\b|load_manifest_lazy",
    "speechbrain": r"DynamicItemDataset",
    "kaldi": r"wav\.scp",
    "ljspeech": r"(?i)metadata\.csv|ljspeech",
    "audiofolder": r"audiofolder|\bload_dataset\(",
    "fairseq": r"\b(?:from|import) fairseq\b",
    "folder": r"glob\(.{0,80}\*\.(?:wav|flac)",
}
# The columns that show a form, and all those that oddclip writes in it.
_JSON_LINES = {
    "nemo": ({"audio_filepath"}, {"audio_filepath", "duration", "text", "id", "speaker", "label"}),
    "wenet": ({"wav", "txt"}, {"key", "wav", "txt"}),
    "funasr": ({"source", "target"}, {"key", "source", "source_len", "target", "target_len"}),
}
_FIELDS = {
    "audio": "{path}",
    "text": "{text}",
    "duration": "{duration}",
    "id": "{id}",
    "speaker": "{speaker}",
}
_KEY_IN_CODE = re.compile(r"""(?:\[|\.get\()["'](\w+)["']""")


@dataclass(frozen=True)
class Form:
    """A dataset's placeholder, without its braces."""

    name: str
    row: str | None = None  # for `rows`


def form_of_data(path: Path) -> Form | None:
    """By what a manifest or a folder holds."""
    if os.path.isdir(path):
        marks = {
            "wav.scp": "kaldi",
            "train/metadata.jsonl": "audiofolder",
            "train/metadata.csv": "audiofolder",
        }
        marks |= {"metadata.csv": "ljspeech", "train.tsv": "fairseq"}
        named = next((Form(name) for mark, name in marks.items() if os.path.exists(path / mark)), None)
        return named or (Form("folder") if any(is_audio(each.name) for each in path.glob("*")) else None)
    if not os.path.isfile(path):
        return None
    if path.name.endswith((".jsonl.gz", ".json.gz")):
        return Form("lhotse") if "cuts" in path.name else None
    first = start_of(path).partition("\n")[0]
    if first.startswith("ID,") and "wav" in first.split(","):
        return Form("speechbrain")
    try:
        row = json.loads(first)
    except (ValueError, RecursionError):
        return _form_of_cells(first)
    return _form_of_row(row) if isinstance(row, dict) else None


def form_in_code(source: str) -> Form | None:
    """By what the code that reads it says."""
    if name := next((name for name, sign in _SIGNS.items() if re.search(sign, source)), None):
        return Form(name)
    keys = find_columns(_KEY_IN_CODE.findall(source), Hints())
    if "json.loads" in source and {"audio", "text"} <= keys.keys():
        return _form_of_row({keys[role]: None for role in keys if role in _FIELDS})
    return None


def _form_of_row(row: dict[str, object]) -> Form | None:
    if "supervisions" in row:
        return Form("lhotse")
    for name, (telling, written) in _JSON_LINES.items():
        if telling <= row.keys() <= written:
            return Form(name)
    roles = {name: role for role, name in find_columns(row, Hints()).items() if role in _FIELDS}
    if "audio" not in roles.values():
        return None
    cells = []
    for name, value in row.items():  # a column without a role, such as a language, keeps its first value
        field = _FIELDS.get(roles.get(name, ""))
        cell = field if field == "{duration}" else json.dumps(field or (0 if name == "offset" else value))
        cells.append(f"{json.dumps(name)}: {cell}")
    return Form("rows", "{" + ", ".join(cells) + "}")


def _form_of_cells(line: str) -> Form | None:
    """A list without a header, such as `path|speaker|text`."""
    delimiter = next((mark for mark in "|\t," if mark in line), "|")
    cells = line.split(delimiter)
    paths = [cell for cell in cells if is_audio(cell.strip())]
    if not paths:
        return None
    words = [cell for cell in cells if cell not in paths and re.search(r"[^\W\d]", cell)]
    fields = {paths[0]: "{path}", max(words, key=len, default="\n"): "{text}"}
    fields |= {cell: "{duration}" for cell in cells if re.fullmatch(r"\d+\.\d+", cell)}
    return Form("rows", delimiter.join(fields.get(cell, cell) for cell in cells).replace("\t", "\\t"))
