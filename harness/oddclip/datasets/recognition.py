"""Tells the formats apart by what is in them."""

from collections.abc import Callable
from pathlib import Path

from oddclip.datasets.dataset import Dataset, Hints
from oddclip.datasets.formats import (
    fairseq,
    gigaspeech,
    json_rows,
    kaldi,
    lhotse,
    ljspeech,
    mls,
    nemo_config,
    nemo_tarred,
    parquet,
    shar,
    table,
    webdataset,
)
from oddclip.datasets.inventory import open_folder
from oddclip.datasets.lines import is_binary
from oddclip.errors import UsageError

Recogniser = Callable[[Path, Hints], Dataset | None]

# The more particular formats come first.
_BINARY: tuple[Recogniser, ...] = (
    parquet.recognise,
    shar.recognise,
    webdataset.recognise,
    kaldi.recognise_archive,
)
_TEXT: tuple[Recogniser, ...] = (
    kaldi.recognise,
    shar.recognise,
    nemo_config.recognise,
    lhotse.recognise,
    gigaspeech.recognise,
    nemo_tarred.recognise,
    json_rows.recognise,
    webdataset.recognise_list,
    mls.recognise,
    table.recognise,
    fairseq.recognise,
    ljspeech.recognise,
    table.refuse,
)


def open_dataset(path: Path, hints: Hints) -> Dataset:
    """Recognises the format by the content. Raises UsageError for what is no dataset."""
    try:
        if hints.root and not hints.root.is_dir():
            raise UsageError(f"--root {hints.root}: is no folder; name the one that the paths start from")
        if path.is_dir():
            return open_folder(path, hints, open_dataset)
        if not path.is_file():
            if shards := webdataset.recognise_pattern(path, hints):
                return shards
            problem = "is not a plain file" if path.exists() else "does not exist"
            raise UsageError(f"{path}: {problem}; name a manifest or a folder of audio")
        if not path.stat().st_size:
            raise UsageError(f"{path}: is empty; name a manifest that lists clips")
        for recognise in _BINARY if (is_archive := is_binary(path)) else _TEXT:
            if dataset := recognise(path, hints):
                return dataset
    except OSError as error:
        raise UsageError(f"{path}: cannot read it ({error.strerror}); check the path") from error
    if is_archive:
        raise UsageError(
            f"{path}: is an archive of a kind that check does not read; unpack it, or make it a tar"
        )
    raise UsageError(f"{path}: holds no dataset that oddclip knows; `oddclip check --help` lists the formats")
