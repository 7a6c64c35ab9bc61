"""JSON lines over Unix sockets, with the same kind of strings on Python 2 and 3."""

import fcntl
import json
import os
import socket
import sys
import time

MYPY = False
if MYPY:
    from typing import Any, Callable

PYTHON_2 = sys.version_info[0] == 2
clock = getattr(time, "monotonic", time.time)  # type: Callable[[], float]


def at_address(act, folder, name):
    # type: (Callable[[str], Any], str, str) -> None
    """Binds or connects by a descriptor of the folder, since a socket's path holds 107 bytes at most."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        act("/proc/self/fd/%d/%s" % (descriptor, name))
    finally:
        os.close(descriptor)


def connect(folder, name):
    # type: (str, str) -> int
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(None)  # whatever default a toolkit has set
    at_address(connection.connect, folder, name)
    return descriptor_of(connection)


def descriptor_of(connection):
    # type: (socket.socket) -> int
    """In the socket's place. No program that is started later inherits it."""
    descriptor = os.dup(connection.fileno())
    connection.close()
    fcntl.fcntl(descriptor, fcntl.F_SETFD, fcntl.FD_CLOEXEC)
    return descriptor


def encode(message):
    # type: (Any) -> bytes
    return json.dumps(_convert(message, to_text) if PYTHON_2 else message).encode("ascii") + b"\n"


def decode(line):
    # type: (bytes) -> Any
    message = json.loads(line.decode("ascii"))
    return _convert(message, to_bytes) if PYTHON_2 else message


def send(descriptor, message):
    # type: (int, Any) -> None
    data = encode(message)
    while data:
        data = data[os.write(descriptor, data) :]


def receive(descriptor):
    # type: (int) -> Any
    """From a sender that waits for an answer before it says more. Raises EOFError if it is gone."""
    parts = [b""]
    while not parts[-1].endswith(b"\n"):
        parts.append(os.read(descriptor, 1 << 16))
        if not parts[-1]:
            raise EOFError()
    return decode(b"".join(parts))


def to_text(value):
    # type: (Any) -> Any
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value


def to_bytes(value):
    # type: (Any) -> Any
    return value.encode("utf-8") if hasattr(value, "encode") and not isinstance(value, bytes) else value


def _convert(value, change):
    # type: (Any, Any) -> Any
    if isinstance(value, dict):
        return {change(key): _convert(item, change) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_convert(item, change) for item in value]
    return change(value)
