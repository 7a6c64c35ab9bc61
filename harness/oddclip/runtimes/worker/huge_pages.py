"""Moves the worker's memory into huge pages, so that a fork has fewer to copy and an exit fewer to free."""

import contextlib
import ctypes
import threading

from .processes import LIBC
from .wire import clock

MYPY = False
if MYPY:
    from typing import Iterator, Tuple

# Gathering costs about what this many forks save, so a short run is better off without it.
WORTH_IT_AFTER_FORKS = 40
MOST_SECONDS = 2.0
MADV_COLLAPSE = 25
STRETCH = 32 << 20


def gather():
    # type: () -> None
    """Before Linux 6.1, or with no huge page free, each call fails and changes nothing."""
    deadline = clock() + MOST_SECONDS
    for start, end in _stretches():
        if clock() > deadline:
            return
        LIBC.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), MADV_COLLAPSE)


@contextlib.contextmanager
def gathering(wanted):
    # type: (bool) -> Iterator[None]
    """Gathers beside an import, which leaves a core idle, so that little is left to do at its end."""
    done = threading.Event()

    def keep_up():
        # type: () -> None
        while not done.wait(0.3):
            gather()

    thread = threading.Thread(target=keep_up)
    if wanted:
        thread.start()
    try:
        yield
    finally:
        done.set()
        if wanted:
            thread.join()
            gather()


def _stretches():
    # type: () -> Iterator[Tuple[int, int]]
    with open("/proc/self/maps", "rb") as stream:
        mappings = [line.split() for line in stream]
    for fields in mappings:
        if fields[1] == b"rw-p" and fields[5:] in ([], [b"[heap]"]):
            start, end = (int(address, 16) for address in fields[0].split(b"-"))
            for border in range(start - start % STRETCH, end, STRETCH):
                yield max(border, start), min(border + STRETCH, end)
