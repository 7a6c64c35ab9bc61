"""The host's end of a worker: one request, one answer."""

import itertools
import json
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from oddclip.clips.staging import without_tags
from oddclip.progress import Task
from oddclip.runtimes.runtime import Ending, Process
from oddclip.runtimes.staging import Staging

START_SECONDS = 120


class WorkerLost(Exception):
    """The worker ended, or fell silent, before it answered."""

    def __init__(self, ending: Ending, *, silent: bool = False) -> None:
        super().__init__(ending.description)
        self.ending = ending
        self.silent = silent  # it was alive, and did not answer in time


class Connection:
    """Starts a worker and talks to it. After WorkerLost, or a wait that was broken off, only close it."""

    def __init__(self, start: Callable[[], Process], staging: Staging) -> None:
        self._socket: socket.socket | None = None
        self._ending: Ending | None = None
        self._waiting = self._interrupted = False
        self._numbers = itertools.count(1)
        address = staging.path / "socket"
        address.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            # By descriptor, since a socket's path holds 107 bytes at most.
            listener.bind(f"/proc/self/fd/{staging.descriptor}/socket")
            listener.listen(1)
            listener.settimeout(0.2)
            self._process = start()
            try:
                self._socket = self._accept(listener)
                self._lines = self._socket.makefile("rb", 1 << 20)
            except BaseException:
                listener.close()
                self.close()
                raise
        address.unlink(missing_ok=True)

    def ask(
        self,
        request: Mapping[str, Any],
        patience: float,
        work: Task | None = None,
        meanwhile: Callable[[], None] | None = None,
    ) -> dict[str, Any]:
        """The answer to this very request. `patience` starts anew at each word of an import's progress."""
        assert self._socket is not None
        number = next(self._numbers)
        self._waiting = True
        self._socket.settimeout(patience)
        try:
            self._socket.sendall(json.dumps({**request, "number": number}, default=str).encode() + b"\n")
            if meanwhile:
                meanwhile()
            while (line := self._lines.readline()).endswith(b"\n"):
                answer: dict[str, Any] = json.loads(without_tags(line.decode()))
                if answer["number"] != number:
                    break
                if "importing" not in answer:
                    self._waiting = False
                    return answer
                if work:
                    work.advance(0, answer["importing"])
            raise ConnectionResetError
        except OSError as error:
            if self._interrupted:
                raise KeyboardInterrupt from None
            raise WorkerLost(self.close(), silent=isinstance(error, TimeoutError)) from None

    def interrupt(self) -> None:
        """From another thread: a request that waits for its answer ends as it would on Ctrl-C."""
        if self._waiting and self._socket is not None:
            self._interrupted = True
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> Ending:
        if self._ending is None:
            if self._socket is not None:
                with suppress(OSError), self._socket, self._lines:
                    if not self._waiting:
                        self._socket.sendall(b'{"do": "quit"}\n')
            self._ending = self._process.stop()
        return self._ending

    def _accept(self, listener: socket.socket) -> socket.socket:
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            try:
                return listener.accept()[0]
            except TimeoutError:
                if not self._process.running():
                    raise WorkerLost(self.close()) from None
        raise WorkerLost(self.close(), silent=True)
