"""Tells the formats apart by what is in them."""

from collections.abc import Callable
from pathlib import Path

from oddclip.datasets.dataset import Dataset, Hints
from oddclip.datasets.formats import (
    fairseq,
    folders,
    json_rows,
    kaldi,
    lhotse,
    ljspeech,
    parquet,
    table,
)
from oddclip.errors import UsageError

Recogniser = Callable[[Path, Hints], Dataset | None]

# The more particular formats come first.
_FILES: tuple[Recogniser, ...] = (
    parquet.recognise,
    kaldi.recognise,
    lhotse.recognise,
    json_rows.recognise,
    table.recognise,
    fairseq.recognise,
    ljspeech.recognise,
    table.refuse,
)
_FOLDERS: tuple[Recogniser, ...] = (
    kaldi.recognise,
    folders.recognise_described,
    lhotse.recognise_folder,
    table.recognise_common_voice,
    folders.recognise_plain,
)


def open_dataset(path: Path, hints: Hints) -> Dataset:
    """Recognises the format by the content. Raises UsageError for what is no dataset."""
    try:
        if hints.root and not hints.root.is_dir():
            raise UsageError(f"--root {hints.root}: is no folder; name the one that the paths start from")
        if not path.is_dir() and not path.is_file():
            problem = "is not a plain file" if path.exists() else "does not exist"
            raise UsageError(f"{path}: {problem}; name a manifest or a folder of audio")
        if path.is_file() and not path.stat().st_size:
            raise UsageError(f"{path}: is empty; name a manifest that lists clips")
        for recognise in _FOLDERS if path.is_dir() else _FILES:
            if dataset := recognise(path, hints):
                return dataset
    except OSError as error:
        raise UsageError(f"{path}: cannot read it ({error.strerror}); check the path") from error
    raise UsageError(
        f"{path}: holds no data set that oddclip knows; `oddclip check --help` lists the formats"
    )
