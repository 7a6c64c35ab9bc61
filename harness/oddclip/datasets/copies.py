"""Keeps what is written away from what is read, and a dataset's copy from replacing anything else."""

import filecmp
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from oddclip.datasets.dataset import Dataset, Hints, is_audio
from oddclip.datasets.formats import parquet
from oddclip.datasets.lines import first_lines, read_lines
from oddclip.datasets.members import is_document, read_members
from oddclip.datasets.recognition import open_dataset
from oddclip.errors import UsageError
from oddclip.files.writing import check_writable
from oddclip.units import counted

_MOST_LOST = 0.1  # of an earlier copy's clips, to audio that can no longer be read


def guard_inputs(dataset: Dataset, outputs: Iterable[Path]) -> None:
    """Refuses to write over audio or a dataset, or into a folder that is one, under any of its names."""
    for output in outputs:
        if output.is_file() and is_audio(output.name):
            raise UsageError(f"{output}: is audio, which oddclip never writes over; name another file")
        for source in dataset.inputs:
            here, there = output.resolve(), source.resolve()
            same = output.exists() and output.samefile(source)
            if same or here.is_relative_to(there) or there.is_relative_to(here):
                raise UsageError(f"{output}: would change the input {source}; name a place outside it")


def guard_copy(dataset: Dataset, target: Path, *, force: bool = False) -> None:
    """Raises UsageError unless `target` is new, empty, or an earlier copy: all its rows are the input's.

    With `force` it may be anything but the input, audio, or a folder that holds either.
    """
    outputs = dataset.outputs(target)
    guard_inputs(dataset, outputs)
    if not dataset.inputs[0].is_dir():
        for output in outputs:
            check_writable(output)
        pairs = zip(outputs, dataset.inputs, strict=False)
    elif target.exists() and not target.is_dir():
        raise UsageError(f"{target}: is a file, and the copy is a folder; name a new one")
    else:
        check_writable(target / ".oddclip")
        files = list(_files_in(target))
        if Path.cwd().is_relative_to(target.resolve()) or any(map(_holds_audio, files)):
            raise UsageError(f"{target}: holds audio or the current folder; name a new folder for the copy")
        pairs = zip(files, (dataset.inputs[0] / file.relative_to(target) for file in files), strict=True)
    for copy, source in pairs:
        if not force and os.path.lexists(copy) and not _comes_from(copy, source):
            raise UsageError(
                f"{copy}: exists, and is no earlier copy of {source}; name a new place, or add --force"
            )


def write_copy(dataset: Dataset, target: Path, keep: bytes, *, unreadable: int, force: bool = False) -> None:
    """Writes the entries whose byte in `keep` is 1, as far as `guard_copy` allows.

    An earlier copy is kept if the new one would be empty, or much smaller for its `unreadable` clips.
    """
    guard_copy(dataset, target, force=force)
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
            _replace_folder(dataset, target.resolve(), keep)
        else:
            dataset.write(target, keep)
    except (ValueError, LookupError) as error:
        raise UsageError(f"{dataset.path}: changed while it was checked; check it again") from error


def _replace_folder(dataset: Dataset, target: Path, keep: bytes) -> None:
    new, old = (target.with_name(f".oddclip-{secrets.token_hex(6)}.{end}") for end in ("part", "old"))
    try:
        dataset.write(new, keep)
        target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(new, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)


def _clips_in_copy(dataset: Dataset, target: Path, entries: int) -> int:
    """Of what is no copy, an estimate."""
    try:
        if target.is_dir():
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
        rows = set(map(hash, _rows(copy)))
        rows.difference_update(map(hash, _rows(source)))
    except UsageError:
        return False
    return not rows


def _rows(file: Path) -> Iterator[object]:
    """The parts of a file that a copy keeps or drops whole."""
    if parquet.is_parquet(file):
        return parquet.raw_rows(file)
    if file.name.endswith("2utt"):
        return ((line.split()[0], word) for _, line in read_lines(file) for word in line.split())
    if is_document(first_lines(file)):
        return (each.text for each in read_members(file, document=True))
    return (line for _, line in read_lines(file) if line.strip())
