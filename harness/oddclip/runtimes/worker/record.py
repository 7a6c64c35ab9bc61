"""This process's record of facts, which it sends to the supervisor piece by piece."""

import os
import socket
import sys
import threading

from . import wire
from .processes import LIBC

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Optional

ADDRESS = "facts"  # the supervisor's socket, in the case's folder


class Record(object):
    """A process that is forked from this one gets a record of its own at its first word."""

    def __init__(self, folder):
        # type: (str) -> None
        self.folder = folder
        self._pid = None  # type: Optional[int]
        self._descriptor = -1
        self._lock = threading.RLock()

    def tell(self, **facts):
        # type: (Any) -> None
        """Each fact replaces an earlier one of its name."""
        if self._pid != os.getpid():
            self._lock = threading.RLock()  # another thread may have held it at the fork
            self._descriptor = wire.connect(self.folder, ADDRESS)
            self._pid = os.getpid()
            if os.environ.get("RANK", "").isdigit():
                facts.setdefault("rank", int(os.environ["RANK"]))
        with self._lock:
            wire.send(self._descriptor, dict(facts, pid=self._pid))

    def tell_if_heard(self, **facts):
        # type: (Any) -> None
        """For a word from the middle of someone else's code, which our trouble must not disturb."""
        try:
            self.tell(**facts)
        except EnvironmentError:
            self._pid = None  # it closed our descriptor, or outlived its case

    def tell_of_helper(self, chain):
        # type: (List[Dict[str, Any]]) -> None
        """A thread or a child process has died of this error."""
        self.tell_if_heard(helper_error=chain)


def flush():
    # type: () -> None
    """All that was printed belongs in the log before the last word."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except Exception:
            continue  # the step closed or replaced it
    LIBC.fflush(None)


def listen(folder):
    # type: (str) -> socket.socket
    listener = socket.socket(socket.AF_UNIX)
    wire.at_address(listener.bind, folder, ADDRESS)
    listener.listen(128)
    return listener
