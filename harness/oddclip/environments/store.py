"""Folders in the cache that are built once, by one process, and trusted only when whole.

An environment holds its own path, so it cannot be built aside and renamed. It is built in place
under a file lock, and a receipt, written last, vouches for it.
"""

import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from oddclip.errors import HarnessError
from oddclip.files.paths import cache_folder
from oddclip.progress import log

FORMAT = 1
_DAY = 24 * 3600
_RECEIPT = "oddclip-receipt.json"
# Looked for on each use. Checking every file would cost seconds.
_LANDMARKS = ("bin/*", "lib/python*/os.py", "lib/python*/site-packages/*", "packages/*", "*.whl")


@dataclass(frozen=True)
class Entry:
    folder: Path
    whole: bool
    labels: Mapping[str, str]


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps([FORMAT, *parts], sort_keys=True).encode()).hexdigest()[:12]


def plain_name(name: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", name.lower())[:50].strip("-.") or "step"


def store_folder() -> Path:
    return cache_folder() / "environments"


def folder_for(name: str, key: str) -> Path:
    return store_folder() / f"{plain_name(name)}-{key}"


def read_entry(folder: Path) -> Entry:
    try:
        receipt = json.loads((folder / _RECEIPT).read_bytes())
        whole = (
            receipt["format"] == FORMAT
            and os.path.samefile(receipt["folder"], folder)
            and all(os.path.exists(folder / name) for name in receipt["landmarks"])
        )
        return Entry(folder, whole, dict(receipt["labels"]))
    except (OSError, ValueError, LookupError, TypeError):
        return Entry(folder, False, {})


def entries() -> list[Entry]:
    return [read_entry(folder) for folder in sorted(store_folder().glob("*")) if folder.is_dir()]


def size_of(folder: Path) -> int:
    """In bytes. Most files are links that other environments and uv's cache share."""
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return size


def ensure(folder: Path, labels: Mapping[str, str], build: Callable[[], object]) -> None:
    """Calls `build` on an empty `folder`, unless it is whole. A whole one needs no write and no lock."""
    if read_entry(folder).whole:
        return
    with exclusive(folder):
        if read_entry(folder).whole:
            return
        _clear(folder)
        try:
            folder.mkdir()
            build()
            _write_receipt(folder, labels)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise


@contextmanager
def scratch(name: str) -> Iterator[Path]:
    """An empty folder that never gets a receipt. What a killed process left there goes at its next use."""
    folder = folder_for(name, "scratch")
    with exclusive(folder):
        _clear(folder)
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def remove(folder: Path) -> None:
    with exclusive(folder):
        _clear(folder)


def remove_outdated(labels: Mapping[str, str]) -> None:
    """Each edit of a checkout leaves a build behind. One that is a day old is in use no more."""
    for entry in entries():
        with suppress(FileNotFoundError):
            if entry.labels == labels and time.time() - entry.folder.stat().st_mtime > _DAY:
                remove(entry.folder)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    import filelock

    path = cache_folder() / "locks" / f"{folder.name}.lock"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path)
        try:
            lock.acquire(timeout=1)
        except filelock.Timeout:
            log.info(f"waiting for another oddclip, which is building {folder.name}")
            lock.acquire(poll_interval=0.25)
        try:
            yield
        finally:
            lock.release()
    except OSError as error:
        raise HarnessError(
            f"{error.filename or folder}: cannot build there ({error.strerror or error}); "
            "set ODDCLIP_CACHE to a writable folder with free space"
        ) from error


def _clear(folder: Path) -> None:
    if folder.is_symlink() or folder.is_file():
        folder.unlink()
    elif folder.exists():
        if not (folder / _RECEIPT).is_dir():
            (folder / _RECEIPT).unlink(missing_ok=True)  # first, in case the removal is cut short
        shutil.rmtree(folder)


def _write_receipt(folder: Path, labels: Mapping[str, str]) -> None:
    found = [path for pattern in _LANDMARKS for path in folder.glob(pattern) if path.exists()]
    landmarks = sorted(
        str(path.relative_to(folder)) for path in found if not path.name.endswith(("__pycache__", ".pyc"))
    )
    receipt = {"format": FORMAT, "folder": str(folder), "labels": dict(labels), "landmarks": landmarks}
    (folder / _RECEIPT).write_text(json.dumps(receipt))  # half of it is no JSON, and so no receipt
