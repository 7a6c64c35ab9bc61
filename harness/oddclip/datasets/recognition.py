"""Tells the forms apart by what is in them, and keeps what is written away from what is read."""

from collections.abc import Callable, Iterable
from pathlib import Path

from oddclip.datasets.dataset import Dataset, Hints
from oddclip.datasets.formats import (
    audio_folder,
    fairseq,
    json_rows,
    kaldi,
    lhotse,
    ljspeech,
    parquet,
    plain_folder,
    table,
)
from oddclip.errors import UsageError
from oddclip.files.writing import check_writable

Recogniser = Callable[[Path, Hints], Dataset | None]

# The more particular forms come first.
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
    audio_folder.recognise,
    lhotse.recognise_folder,
    table.recognise_common_voice,
    plain_folder.recognise,
)


def open_dataset(path: Path, hints: Hints) -> Dataset:
    try:
        if hints.root and not hints.root.is_dir():
            raise UsageError(f"--root {hints.root}: is no folder; name the one that the paths start from")
        if not path.is_dir() and not path.is_file():
            problem = "is not a plain file" if path.exists() else "does not exist"
            raise UsageError(f"{path}: {problem}; name a manifest or a folder of audio")
        for recognise in _FOLDERS if path.is_dir() else _FILES:
            if dataset := recognise(path, hints):
                return dataset
    except OSError as error:
        raise UsageError(f"{path}: cannot read it ({error.strerror}); check the path") from error
    raise UsageError(f"{path}: holds no data set that oddclip knows; `oddclip check --help` lists the forms")


def guard_inputs(dataset: Dataset, outputs: Iterable[Path]) -> None:
    """Refuses to write over a data set, or into a folder that is one, under any of its names."""
    for output in outputs:
        if output.is_file() and plain_folder.is_audio(output.name):
            raise UsageError(f"{output}: is audio, which oddclip never writes over; name another file")
        for source in dataset.inputs:
            same = output.exists() and output.samefile(source)
            if same or output.resolve().is_relative_to(source.resolve()):
                raise UsageError(f"{output}: would change the input {source}; name a place outside it")


def guard_copy(dataset: Dataset, target: Path) -> None:
    """Says before the work, and not after it, why a copy could not be written."""
    guard_inputs(dataset, dataset.outputs(target))
    if dataset.inputs[0].is_dir():
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise UsageError(f"{target}: exists, and the copy is a folder; name a new or empty one")
        check_writable(target / "file")
    else:
        check_writable(target)
        if target.exists() and target.suffix.lower() not in {each.suffix.lower() for each in dataset.inputs}:
            raise UsageError(f"{target}: exists, and is of another kind than the data set; name a new file")
