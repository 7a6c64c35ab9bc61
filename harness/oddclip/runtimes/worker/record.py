"""This process's record of facts, which it sends to the supervisor piece by piece."""

import os
import socket
import threading

from . import wire

MYPY = False
if MYPY:
    from typing import Any, Optional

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
        with self._lock:
            wire.send(self._descriptor, dict(facts, pid=self._pid))


def listen(folder):
    # type: (str) -> socket.socket
    listener = socket.socket(socket.AF_UNIX)
    wire.at_address(listener.bind, folder, ADDRESS)
    listener.listen(128)
    return listener
