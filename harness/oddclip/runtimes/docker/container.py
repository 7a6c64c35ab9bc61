"""One container, from its creation to its removal.

The engine removes it when it ends, so that none remains after kill -9. It cannot be inspected then,
so how it ended is taken from the engine's events.
"""

import signal
import socket
import threading
from contextlib import ExitStack, suppress
from typing import Any

from docker.utils.socket import frames_iter

from oddclip.runtimes.docker.engine import ENGINE_ERRORS, Engine, explained
from oddclip.runtimes.docker.request import Request
from oddclip.runtimes.runtime import Ending

_OUTPUT_BYTES = 8000
_STOP_SECONDS = 5
_REMOVAL_SECONDS = 60
_KILLED = 128 + signal.SIGKILL
_SAME_MOMENT_SECONDS = 3


class Container:
    """Starts as it is made, or raises HarnessError and leaves nothing behind. Call `stop` once."""

    def __init__(self, engine: Engine, request: Request) -> None:
        self._api = engine.api
        self._output = b""
        self._events: dict[str, Any] = {}  # the latest of each kind
        self._ended = threading.Event()
        with explained(), ExitStack() as undo:
            host = self._api.create_host_config(**request.host)
            self.id: str = self._api.create_container(**request.container, host_config=host)["Id"]
            undo.callback(self._remove)
            # Both before the start, or their first words could be lost.
            self._stream = self._api.events(since=1, filters={"container": self.id}, decode=True)
            undo.callback(self._close_stream)
            channels = {
                "stdin": int("stdin_open" in request.container),
                "stdout": 1,
                "stderr": 1,
                "stream": 1,
            }
            self._attachment = self._api.attach_socket(self.id, channels)
            undo.callback(self._detach)
            self._api.start(self.id)
            undo.pop_all()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._watcher.start()
        self._reader.start()

    def running(self) -> bool:
        return not self._ended.is_set()

    def wait(self, seconds: float) -> bool:
        return self._ended.wait(seconds)

    def stop(self, patience: float = _STOP_SECONDS) -> Ending:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)  # the end of its stdin
        forced = not self.wait(patience)
        if forced:
            self._remove()
        self._watcher.join(_REMOVAL_SECONDS)
        self._reader.join(1)
        self._close_stream()
        self._detach()
        return self._ending(forced)

    def _ending(self, forced: bool) -> Ending:
        output = self._output.decode("utf-8", "replace")
        death = self._events.get("die")
        if death is None:
            return Ending("the Docker engine went away", output, runtime_lost=True)
        if "kill" in self._events and not forced:
            return Ending("the Docker engine stopped the container", output, runtime_lost=True)
        status = int(death["Actor"]["Attributes"]["exitCode"])
        # An earlier `oom` took one case's process, and the container lived on.
        shortage = self._events.get("oom")
        for_memory = shortage is not None and death["time"] - shortage["time"] <= _SAME_MOMENT_SECONDS
        signals = {128 + number: number.name for number in signal.Signals}
        description = signals.get(status, f"exit status {status}")
        return Ending(description, output, out_of_memory=status == _KILLED and for_memory)

    def _watch(self) -> None:
        with suppress(*ENGINE_ERRORS):
            for event in self._stream:
                self._events[event["Action"]] = event
                if event["Action"] == "die":
                    self._ended.set()
                if event["Action"] in ("destroy", "remove"):  # Docker's word, and Podman's
                    break
        self._ended.set()

    def _read(self) -> None:
        with suppress(Exception):  # however the stream breaks, what came before is all there is
            for _, data in frames_iter(self._attachment, tty=False):  # type: ignore[no-untyped-call]
                self._output = (self._output + data)[-_OUTPUT_BYTES:]

    @property
    def _socket(self) -> socket.socket:
        connection: socket.socket = getattr(self._attachment, "_sock", self._attachment)
        return connection

    def _detach(self) -> None:
        connection = self._socket
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
        with suppress(AttributeError):
            self._attachment._response.close()  # else Python warns of it at exit
        connection.close()

    def _close_stream(self) -> None:
        with suppress(*ENGINE_ERRORS, AttributeError):  # the last, if the engine closed it first
            self._stream.close()

    def _remove(self) -> None:
        with suppress(*ENGINE_ERRORS):
            self._api.remove_container(self.id, force=True, v=True)
