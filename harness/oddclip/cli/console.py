"""What the `oddclip` logger says, on stderr: bars on a terminal, and plain lines anywhere else."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TextIO

from oddclip.progress import Task, log

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


@contextmanager
def showing_progress() -> Iterator[None]:
    """Leaves the logger and the terminal as it found them."""
    handler, level = _Console(), log.level
    log.addHandler(handler)
    log.setLevel(logging.DEBUG if is_terminal(sys.stderr) else logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        handler.close()


class _Console(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._bars: Progress | None = None
        self._shown: dict[Task, TaskID] = {}

    def emit(self, record: logging.LogRecord) -> None:
        task = getattr(record, "task", None)
        with suppress(OSError):  # work goes on when nobody reads stderr any more
            if task and (self._bars or is_terminal(sys.stderr)):
                self._draw(task)
            elif record.levelno < logging.INFO or sys.stderr is None:
                return
            elif self._bars:
                self._bars.console.out(_plain(record.getMessage()), highlight=False)
            else:
                print(_plain(record.getMessage()), file=sys.stderr, flush=True)

    def close(self) -> None:
        self._stop()
        super().close()

    def _draw(self, task: Task) -> None:
        bars = self._bars = self._bars or _start_bars()
        text = " ".join(_plain(str(task)).split())
        if task not in self._shown:
            self._shown[task] = bars.add_task(text, total=task.total)
        bars.update(self._shown[task], description=text, total=task.total, completed=task.done)
        if task.finished:
            bars.remove_task(self._shown.pop(task))
        if not self._shown:
            self._stop()

    def _stop(self) -> None:
        if self._bars:
            self._bars.stop()
        self._bars = None


def _start_bars() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
    from rich.table import Column

    bars = Progress(
        BarColumn(20),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
        console=Console(file=sys.stderr, markup=False, emoji=False),
        expand=True,
        transient=True,
        redirect_stdout=is_terminal(sys.stdout),  # so that an answer goes above the bars, but never astray
    )
    bars.start()
    return bars


def _plain(text: str) -> str:
    from oddclip.runner.explanation import printable

    return printable(text)
