"""Datasets that are folders: listed, and copied whole or not at all, with links to the audio."""

import os
import secrets
import shutil
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from pathlib import Path

from oddclip.errors import UsageError


@contextmanager
def new_folder(target: Path, *, replace: bool = False) -> Iterator[Path]:
    """A draft that becomes `target` if the block ends well. Only with `replace` may that hold anything."""
    place = target.resolve()
    draft, old = (place.with_name(f".oddclip-{secrets.token_hex(6)}.{end}") for end in ("part", "old"))
    try:
        draft.mkdir(parents=True)
        yield draft
        if replace and place.is_dir():
            place.rename(old)
        draft.rename(place)  # refused unless the target is absent or empty
    except OSError as error:
        raise UsageError(
            f"{target}: cannot write it ({error.strerror}); name a new folder in a writable place"
        ) from error
    finally:
        if old.exists() and not place.exists():
            old.rename(place)
        shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)


def _refuse(error: OSError) -> None:
    raise UsageError(f"{error.filename}: cannot list it ({error.strerror}); check its permissions")


def walk(
    folder: Path, without: Container[str] = (), on_error: Callable[[OSError], None] = _refuse
) -> Iterator[tuple[str, list[str]]]:
    """Each folder, once, with the names of its files, in a fixed order. Hidden ones are skipped.

    So are the folders in `without`, which may grow during the walk, with all that is below them.
    """
    seen = set()
    for parent, folders, files in os.walk(os.path.abspath(folder), onerror=on_error, followlinks=True):
        if parent in without or (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        yield parent, sorted(name for name in files if name[0] != ".")
        shown = (name for name in folders if name[0] != "." and name != "__MACOSX" and parent not in without)
        folders[:] = sorted(name for name in shown if os.path.join(parent, name) not in without)


def list_top(folder: Path, depth: int, suffixes: tuple[str, ...]) -> list[Path]:
    """The files with these endings, down to `depth` folders below. Quicker than a glob over a million."""
    found = []
    with os.scandir(folder) as listing:
        for each in listing:
            if each.is_dir():
                if depth and each.name[0] != "." and os.access(each.path, os.R_OK):
                    found += list_top(Path(each.path), depth - 1, suffixes)
            elif each.name.endswith(suffixes) and each.name[0] != ".":
                found.append(Path(each.path))
    return sorted(found)


def link_rest(source: Path, draft: Path, without: Container[str]) -> None:
    """Links every file of `source` that the draft lacks, except the files and folders with these paths."""
    for parent, files in walk(source, without):
        mirror = os.path.join(draft, os.path.relpath(parent, source))
        os.makedirs(mirror, exist_ok=True)
        written = set(os.listdir(mirror))
        for name in files:
            if name not in written and (file := os.path.join(parent, name)) not in without:
                os.symlink(file, os.path.join(mirror, name))
