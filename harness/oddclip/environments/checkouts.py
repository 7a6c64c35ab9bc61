"""A checkout that --with names: which of its files are source, whether they changed, and a copy of them."""

import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path

from oddclip.environments import store
from oddclip.errors import UsageError
from oddclip.files.paths import cache_folder

MOST_BYTES = 4 << 30
_LEFTOVERS = ("__pycache__", ".git", ".tox", ".nox", ".pytest_cache", ".mypy_cache", ".ruff_cache")


def source_files(folder: Path) -> list[Path]:
    """Edited and new files too, but not what git ignores or what earlier builds left."""
    files = sorted(set(_files_under(folder)))
    if sum(file.lstat().st_size for file in files) > MOST_BYTES:
        raise UsageError(
            f"--with {folder}: holds more than the limit of {MOST_BYTES >> 30} GiB; let git ignore its data"
        )
    return files


def fingerprint(files: list[Path]) -> str:
    # An edit can keep a file's size and modification time, but not its change time.
    states = [(str(file), file.stat() if file.exists() else file.lstat()) for file in files]
    return store.digest(
        [(name, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for name, state in states]
    )


def copy_checkout(folder: Path, files: list[Path], copy: Path) -> None:
    for file in files:
        target = copy / file.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        if file.is_symlink():
            real = file.resolve()
            inside = real.is_relative_to(folder.resolve())
            target.symlink_to(copy / real.relative_to(folder.resolve()) if inside else real)
        else:
            shutil.copy(file, target)
    if (folder / ".git").exists():
        (copy / ".git").symlink_to(folder / ".git")  # many packages read their version from it


def _files_under(folder: Path, top: bool = True) -> Iterator[Path]:
    listed = _listed_by_git(folder)
    cache = cache_folder()
    for path in listed if listed is not None else folder.iterdir():
        if not os.path.lexists(path) or path.is_relative_to(cache):
            continue
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            if not _is_leftover(path, top):
                yield from _files_under(path, top=False)
        elif (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) and path.name != ".git" and path.suffix != ".pyc":
            yield path


def _listed_by_git(folder: Path) -> list[Path] | None:
    if not (folder / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    command += [f"--exclude={name}" for name in (*_LEFTOVERS, "/build/", "*.egg-info")]
    done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        return None
    return [folder / os.fsdecode(name) for name in done.stdout.split(b"\0") if name]


def _is_leftover(folder: Path, top: bool) -> bool:
    return (
        folder.name in _LEFTOVERS
        or folder.name.endswith(".egg-info")
        or (top and folder.name in ("build", "dist"))
        or (folder / "pyvenv.cfg").exists()
    )
