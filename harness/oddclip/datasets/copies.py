"""Keeps what is written away from what is read, and a dataset's copy from replacing anything else."""

import filecmp
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from oddclip.datasets import counts
from oddclip.datasets.corpus import Corpus, Shard, shards_beside
from oddclip.datasets.dataset import Dataset, Hints, is_audio
from oddclip.datasets.folders import new_folder
from oddclip.datasets.formats import gigaspeech, parquet
from oddclip.datasets.formats.gigaspeech import GigaSpeech
from oddclip.datasets.formats.kaldi import recognise_archive
from oddclip.datasets.formats.table import CommonVoice
from oddclip.datasets.inventory import Folder
from oddclip.datasets.lines import first_lines, is_binary, read_lines
from oddclip.datasets.members import is_document, read_members
from oddclip.datasets.recognition import open_dataset
from oddclip.datasets.tars import is_tar, members_of
from oddclip.errors import UsageError
from oddclip.files.writing import check_writable
from oddclip.units import counted

_MOST_LOST = 0.1  # of an earlier copy's clips, to audio that can no longer be read


def guard_inputs(dataset: Dataset, outputs: Iterable[Path]) -> None:
    """Refuses to write over audio or a dataset, or into a folder that is one, under any of its names."""
    inputs = [(source, source.resolve()) for source in dataset.inputs]
    for output in outputs:
        here = output.resolve()
        if output.is_file() and is_audio(output.name):
            raise UsageError(f"{output}: is audio, which oddclip never writes over; name another file")
        for source, there in inputs:
            same = output.exists() and output.samefile(source)
            if same or here.is_relative_to(there) or there.is_relative_to(here):
                raise UsageError(f"{output}: would change the input {source}; name a place outside it")


def guard_copy(dataset: Dataset, target: Path, *, force: bool = False) -> None:
    """Raises UsageError unless `target` is new, empty, or an earlier copy: all its rows are the input's.

    With `force` it may be anything but the input, audio, or a folder that holds either.
    """
    dataset = _as_named(dataset, target)
    outputs, inputs = dataset.outputs(target), dataset.inputs
    guard_inputs(dataset, outputs)
    if inputs[0].is_dir():
        sources = {file: [inputs[0] / file.relative_to(target)] for file in _replaceable(target)}
    else:
        sources = {copy: [source] for copy, source in zip(outputs, inputs, strict=False)}
        if (folder := shards_beside(target)) in outputs:
            sources = {} if _names(target, folder) else {target: [inputs[0]]}
            named: dict[str, list[Path]] = {}
            for file in inputs:
                named.setdefault(file.name, []).append(file)
            for file in _replaceable(folder):
                sources |= {} if file.is_symlink() else {file: named.get(file.name, [inputs[0]])}
        for output in set(outputs) - {folder}:
            check_writable(output)
    for copy, files in sources.items():
        if not force and os.path.lexists(copy) and not any(_comes_from(copy, file) for file in files):
            raise UsageError(
                f"{copy}: exists, and is no earlier copy of {files[0]}; name a new place, or add --force"
            )


def _as_named(dataset: Dataset, target: Path) -> Dataset:
    """Common Voice's folder is copied as its one list, if the copy is named like a file."""
    if isinstance(dataset, Folder) and target.suffix and list(map(type, dataset.parts)) == [CommonVoice]:
        return dataset.parts[0]
    return dataset


def _replaceable(folder: Path) -> list[Path]:
    """The files of a folder that a copy would replace."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder}: is a file, and the copy is a folder; name a new one")
    check_writable(folder / ".oddclip")
    files = list(_files_in(folder))
    if Path.cwd().is_relative_to(folder.resolve()) or any(map(_holds_audio, files)):
        raise UsageError(f"{folder}: holds audio or the current folder; name a new folder for the copy")
    return files


def _names(listing: Path, folder: Path) -> bool:
    """Whether a list of shards or a config was written to go with this folder."""
    is_text = listing.is_file() and not is_binary(listing)
    return is_text and any(f"{folder.name}/" in line for _, line in read_lines(listing))


def write_copy(dataset: Dataset, target: Path, keep: bytes, *, unreadable: int, force: bool = False) -> None:
    """Writes the entries whose byte in `keep` is 1, as far as `guard_copy` allows.

    An earlier copy is kept if the new one would be empty, or much smaller for its `unreadable` clips.
    """
    guard_copy(dataset, target, force=force)
    dataset = _as_named(dataset, target)
    kept, earlier = sum(keep), _clips_in_copy(dataset, target, len(keep))
    if earlier and not kept:
        raise UsageError(
            f"{target}: was kept, as no clip would be left in it; if the audio is elsewhere, mount it or "
            "give --root, or else delete the copy first"
        )
    if min(unreadable, earlier - kept) > max(1, _MOST_LOST * earlier):
        raise UsageError(
            f"{target}: was kept, as {counted(unreadable, 'clip')} cannot be read and only {kept:,} would be "
            "left in it; mount the audio or give --root, or else delete the copy first"
        )
    try:
        if target.is_dir():
            with new_folder(target, replace=True) as draft:
                dataset.write(draft, keep)
        else:
            dataset.write(target, keep)
    except (ValueError, LookupError) as error:
        raise UsageError(f"{dataset.path}: changed while it was checked; check it again") from error


def _clips_in_copy(dataset: Dataset, target: Path, entries: int) -> int:
    """Of what is no copy, an estimate."""
    try:
        if target.is_dir() or (target.is_file() and isinstance(dataset, Corpus | Shard | GigaSpeech)):
            return sum(1 for _ in open_dataset(target, Hints()).entries())
        if target.is_file():
            headers = sum(1 for _ in _rows(dataset.path)) - entries
            return max(0, sum(1 for _ in _rows(target)) - headers)
    except UsageError:
        return entries
    return 0


def _files_in(folder: Path) -> Iterator[Path]:
    """Hidden ones too, and links to folders."""
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in files)
        yield from filter(Path.is_symlink, (Path(parent, name) for name in folders))


def _holds_audio(file: Path) -> bool:
    return is_audio(file.name) and not file.is_symlink()


def _comes_from(copy: Path, source: Path) -> bool:
    if os.path.realpath(copy) == os.path.realpath(source):
        return True  # a link to the input's audio
    if not copy.is_file() or not source.is_file():
        return False
    if filecmp.cmp(copy, source, shallow=False):
        return True
    try:
        if copy.name in counts.NAMES:
            return counts.without_counts(copy) == counts.without_counts(source)
        rows = set(map(hash, _rows(copy)))
        rows.difference_update(map(hash, _rows(source)))
    except UsageError:
        return False
    return not rows


def _rows(file: Path) -> Iterator[object]:
    """The parts of a file that a copy keeps or drops whole."""
    if parquet.is_parquet(file):
        return parquet.raw_rows(file)
    if is_tar(file):
        return ((member.name, member.size) for member in members_of(file))
    if whole := (recognise_archive if is_binary(file) else gigaspeech.recognise)(file, Hints()):
        return (repr((entry.id, entry.text, entry.offset, entry.duration)) for entry in whole.entries())
    if file.name.endswith("2utt"):
        return ((line.split()[0], word) for _, line in read_lines(file) for word in line.split())
    if is_document(first_lines(file)):
        return (each.text for each in read_members(file, document=True))
    return (line for _, line in read_lines(file) if line.strip())
