"""Makes a second worker by forking one that is warm, where its imports left nothing that two would share."""

import contextlib
import ctypes
import fcntl
import os
import stat
import sys
import tempfile

from . import processes

MYPY = False
if MYPY:
    from typing import Any, Iterator, List, Optional, Set

# Every process that a worker starts inherits this, so it can be found even after the worker was killed.
MARK = "ODDCLIP_WORKER"
_getenv = processes.LIBC["getenv"]
_getenv.restype = ctypes.c_void_p
# Its address. Once a copy has set the variable, getenv points to memory that /proc does not show.
_FIRST_TOKEN = _getenv(MARK.encode())


class Leftovers(object):
    """What imports leave behind that only one case at a time may use."""

    def __init__(self):
        # type: () -> None
        self.descriptors = _open_files()
        self.scratch = []  # type: List[str]

    @contextlib.contextmanager
    def noting(self):
        # type: () -> Iterator[None]
        make = tempfile.mkdtemp  # type: Any

        def mkdtemp(*args, **kwargs):
            # type: (Any, Any) -> Any
            self.scratch.append(make(*args, **kwargs))
            return self.scratch[-1]

        tempfile.mkdtemp = mkdtemp
        try:
            yield
        finally:
            tempfile.mkdtemp = make

    def exist(self):
        # type: () -> bool
        """An open file has one position for both, and a scratch folder would hold both cases' files."""
        folders = [each for each in self.scratch if os.path.exists(each) and each not in sys.path]
        return bool(folders or _open_files() - self.descriptors or processes.descendants())


def _open_files():
    # type: () -> Set[int]
    found = set()
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        try:
            is_log = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND
            if not is_log and not stat.S_ISCHR(os.fstat(descriptor).st_mode):
                found.add(descriptor)
        except EnvironmentError:
            continue  # that of the listing
    return found


def fork_worker(output, token):
    # type: (str, str) -> Optional[int]
    """Returns the copy's id, and None in the copy. It is no child of this worker, which ends all its own."""
    reading, writing = os.pipe()
    processes.adopt_orphans(False)
    between = os.fork()
    if between == 0:
        if os.fork():
            os._exit(0)
        os.setsid()
        _mark(token)
        log = os.open(output, os.O_WRONLY | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.write(writing, b"%d" % os.getpid())
        for descriptor in (log, reading, writing):
            os.close(descriptor)
        return None
    os.close(writing)
    os.waitpid(between, 0)
    processes.adopt_orphans()
    with os.fdopen(reading) as stream:
        return int(stream.read() or 0)


def _mark(token):
    # type: (str) -> None
    """/proc shows the variables that a process was started with, so the old token is written over."""
    ctypes.memmove(_FIRST_TOKEN, token.encode(), len(token))
    os.environ[MARK] = token
