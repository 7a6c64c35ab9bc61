"""Files appear whole or not at all, and replace nothing of the user's."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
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
    with replacing(path) as stream:
        stream.write(text.encode("utf-8", "backslashreplace"))


def check_writable(path: Path) -> None:
    """For a file that is written after a long run, which a wrong path would waste."""
    folder = next(filter(os.path.exists, Path(os.path.realpath(path)).parents), path)
    is_open = folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)
    if not is_open or (path.exists() and not path.is_file()):
        raise UsageError(f"{path}: cannot write a file there; name a plain file in a writable folder")


# How oddclip's own JSON, CSV, HTML and JUnit files start. An empty file has nothing to lose.
_OWN_START = re.compile(r'\s*(\{\s*"(format|error)"|list,id,path,|<!doctype html|<\?xml|$)', re.IGNORECASE)


def check_outputs(
    outputs: Mapping[str, Path | None], kept: Iterable[Path | None] = (), *, force: bool = False
) -> None:
    """`outputs` go by flag. Each may replace an earlier report, but no other file, and none of `kept`."""
    taken = {path.resolve(): "this run needs" for path in kept if path}
    for flag, path in outputs.items():
        if path is None:
            continue
        check_writable(path)
        if path.resolve() in taken:
            raise UsageError(f"{path}: is a file that {taken[path.resolve()]}; give {flag} another name")
        taken[path.resolve()] = f"{flag} writes"
        if path.exists() and not force and not _is_report(path):
            raise UsageError(f"{path}: exists, and is no report of oddclip's; give {flag} another name")


def _is_report(path: Path) -> bool:
    with path.open("rb") as stream:
        head = stream.read(200)
    return bool(_OWN_START.match(head.decode(guess_encoding(head), "replace")))
