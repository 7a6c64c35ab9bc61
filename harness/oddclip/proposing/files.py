"""The files of a project that could tell how it trains."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

MOST_ENTRIES = 50_000
MOST_IN_A_FOLDER = 1000  # more are a corpus
MOST_BYTES = 1 << 20
_PASSED_OVER = ("node_modules", "site-packages", "__pycache__", "build", "dist", "tests", "third_party")
_ENVIRONMENT_SIGNS = {"pyvenv.cfg", "conda-meta"}


def project_files(root: Path) -> Iterator[Path]:
    """The shallowest first, without hidden files, environments, corpora and links to folders."""
    waiting, room = deque([root]), MOST_ENTRIES
    while waiting and room > 0:
        folder = waiting.popleft()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            continue
        is_foreign = len(entries) > MOST_IN_A_FOLDER or _ENVIRONMENT_SIGNS & {each.name for each in entries}
        if is_foreign and folder != root:
            continue
        room -= len(entries)
        for entry in (each for each in entries if each.name[0] != "." and each.name not in _PASSED_OVER):
            if entry.is_dir(follow_symlinks=False):
                waiting.append(Path(entry.path))
            elif os.path.isfile(entry.path):
                yield Path(entry.path)


def start_of(path: Path) -> str:
    """Its text, up to MOST_BYTES; nothing if it cannot be read."""
    try:
        with path.open("rb") as stream:
            return stream.read(MOST_BYTES).decode("utf-8-sig", "replace").replace("\r\n", "\n")
    except OSError:
        return ""
