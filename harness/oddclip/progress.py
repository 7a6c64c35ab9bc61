"""Progress of long work, as records of the `oddclip` logger. A handler decides how it shows."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("oddclip")

_SECONDS_BETWEEN_LINES = 5.0
_SECONDS_BETWEEN_FRAMES = 0.1


class Task:
    """One piece of long work. Its records carry it as `record.task`, from which a handler can draw a bar.

    A record at INFO comes every few seconds, and suits a CI log. Those at DEBUG only move a bar.
    """

    def __init__(self, description: str, total: int | None, unit: str) -> None:
        self.description = description
        self.total = total
        self.unit = unit
        self.done = 0
        self.note = ""
        self.finished = False
        self.may_end_early = False  # its total is only a limit
        self._started = self._last_line = self._last_frame = time.monotonic()

    def __str__(self) -> str:
        bound = "at most " if self.may_end_early else ""
        count = f"{self.done:,}" if self.total is None else f"{self.done:,} of {bound}{self.total:,}"
        state = [f"{count} {self.unit}" if self.unit else "", self.note]
        return ": ".join(filter(None, [self.description, ", ".join(filter(None, state))]))

    def advance(self, count: int = 1, note: str | None = None) -> None:
        self.done += count
        if note is not None:
            self.note = note
        now = time.monotonic()
        if now - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            log.info("[%.0f s] %s", now - self._started, str(self), extra={"task": self})
        elif now - self._last_frame >= _SECONDS_BETWEEN_FRAMES:
            self._last_frame = now
            log.debug("%s", self, extra={"task": self})


@contextmanager
def task(description: str, total: int | None = None, unit: str = "runs") -> Iterator[Task]:
    """`total` is None where the end is not known, and `unit` is empty where nothing is counted."""
    started = Task(description, total, unit)
    log.debug("%s", description, extra={"task": started})
    try:
        yield started
    finally:
        started.finished = True
        log.debug("%s", started, extra={"task": started})
