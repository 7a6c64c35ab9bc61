"""The one folder that the host and a worker share."""

import fcntl
import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from threading import Lock

PREFIX = "oddclip-run-"
_COUNTING = Lock()


class Staging:
    """A worker's temporary folder. Call `remove` once, after the worker has ended."""

    def __init__(self, origin: "Staging | None" = None) -> None:
        """A copy of a worker keeps its `origin` from being removed, since imports have noted paths in it."""
        _remove_abandoned()
        self._users = [self]
        self._needed: list[Staging] = [self, *(origin._needed if origin else ())]
        for folder in self._needed[1:]:
            folder._users.append(self)
        self.path = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
        # The lock ends with this process, however that ends.
        self.descriptor = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self.descriptor, fcntl.LOCK_SH)
        self.shared = self.path / "shared"
        self.shared.mkdir()
        self._pristine = self.path / "pristine"
        self._shared_state: list[object] = []

    def keep_shared(self) -> None:
        """Remembers `shared` as the toolkit's setup left it."""
        shutil.copytree(self.shared, self._pristine, symlinks=True)
        self._shared_state = state_of(self.shared)

    def restore_shared(self) -> None:
        """Undoes whatever a case did to `shared`."""
        if self.shared.is_dir() and state_of(self.shared) == self._shared_state:
            return
        remove_tree(self.shared)
        if self._pristine.is_dir():
            shutil.copytree(self._pristine, self.shared, symlinks=True)
        else:
            self.shared.mkdir(parents=True)
        self._shared_state = state_of(self.shared)

    def remove(self) -> None:
        for folder in self._needed:
            with _COUNTING:
                folder._users.remove(self)
                is_unused = not folder._users
            if is_unused:
                remove_tree(folder.path)
                os.close(folder.descriptor)


def remove_tree(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():  # a step took away the right to write
        with suppress(OSError):
            folder.chmod(0o700)
            for parent, names, _ in os.walk(folder):
                for path in (Path(parent, name) for name in names):
                    if not path.is_symlink():
                        path.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def state_of(folder: Path) -> list[object]:
    """Differs once anything in the folder has been changed, and not when the folder is moved."""
    state: list[object] = []
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            facts = os.lstat(os.path.join(parent, name))
            state.append((name, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns))
    return state


def _remove_abandoned() -> None:
    """What is left when a run and its worker were both killed."""
    for folder in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                facts = os.fstat(descriptor)
                # A folder just made may not be locked yet.
                if facts.st_uid == os.getuid() and time.time() - facts.st_mtime > 10:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    remove_tree(folder)
            finally:
                os.close(descriptor)
