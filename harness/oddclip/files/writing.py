"""Files appear whole or not at all, and replace nothing of the user's."""

import fcntl
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from oddclip.errors import UsageError
from oddclip.files.text import guess_encoding


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose content becomes `path` if the block ends well."""
    target = path.resolve()  # write through a link, and keep the link
    draft = target.with_name(f".oddclip-{secrets.token_hex(6)}.part")
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"{path}: is not a plain file; name a file to write")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(
            f"{path}: cannot write it ({error.strerror or error}); name a writable place with free space"
        ) from error


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8, whole or not at all."""
    with replacing(path) as stream:
        stream.write(text.encode("utf-8", "backslashreplace"))


def check_writable(path: Path) -> None:
    """For a file that is written after a long run, which a wrong path would waste."""
    folder = next(filter(os.path.exists, Path(os.path.realpath(path)).parents), path)
    is_open = folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)
    if not is_open or (path.exists() and not path.is_file()):
        raise UsageError(f"{path}: cannot write a file there; name a plain file in a writable folder")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Lets one process at a time read, change and replace `path`.

    The lock is on its folder, since the file is replaced, and a lock file would litter the project.
    """
    folder = path.resolve().parent
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems lock no folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


_KIND = r'"kind":\s*"(?:run|sweep|shrink|bisect|check|fuzz|guard)"'
_FORMAT = r'"format":\s*\d+'
# How each file that oddclip writes, or prints for a shell to redirect, starts.
_OWN_STARTS = (
    rf"\{{\s*(?:{_FORMAT},\s*{_KIND}|{_KIND},\s*{_FORMAT}),",
    r'\{"error": "[^\n]*; [^\n]*"\}\s*\Z',  # from --json, where the command gave up
    r"list,id,path,line,verdict,cause,basis,batch,seconds,reason\b",
    r'<!doctype html>\s*<html lang="en">\s*<meta charset="utf-8">\s*(?:'
    r'<meta name="generator" content="oddclip">'
    r"|(?:<meta [^>]*>\s*){2}<title>oddclip (?:run<|sweep |check ))",  # as 0.1.0 wrote it
    r'<\?xml [^>]*>\s*<testsuites[^>]*>\s*<testsuite name="oddclip" ',
)
_HEAD_BYTES = 4096


def check_outputs(
    outputs: Mapping[str, Path | None], kept: Iterable[Path | None] = (), *, force: bool = False
) -> None:
    """Raises UsageError unless each of `outputs`, which go by flag, can be written without a loss.

    One may replace an empty file or a report of oddclip's, and with `force` any other file. It never
    replaces another of them, or one of `kept`.
    """
    taken = {path.resolve(): "this run needs" for path in kept if path}
    for flag, path in outputs.items():
        if path is None:
            continue
        check_writable(path)
        if path.resolve() in taken:
            raise UsageError(f"{path}: is a file that {taken[path.resolve()]}; give {flag} another name")
        taken[path.resolve()] = f"{flag} writes"
        if path.exists() and not force and not _is_report(path):
            raise UsageError(
                f"{path}: exists, and is no report of oddclip's; give {flag} another name, or add --force"
            )


def _is_report(path: Path) -> bool:
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    text = head.decode(guess_encoding(head), "replace")
    is_empty = len(head) < _HEAD_BYTES and not text.strip()
    return is_empty or any(re.match(start, text) for start in _OWN_STARTS)
