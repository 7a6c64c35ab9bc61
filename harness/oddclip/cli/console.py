"""Answers go to stdout, so that --json stays one object. Progress goes to stderr: on a terminal, as bars."""

import json
import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TextIO

from oddclip.progress import Task, log

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def print_answer(answer: Any, describe: Callable[[Any], str], as_json: bool) -> int:
    """Prints what a method of `Session` returned, and returns its exit status."""
    if as_json:
        print_json(answer.to_json())
    else:
        print(describe(answer), flush=True)
    return int(answer.exit_status)


def print_json(values: Mapping[str, Any]) -> None:
    print(json.dumps(values, indent=2, allow_nan=False))


def print_table(
    rows: Sequence[Sequence[str]], title: str = "", styles: Mapping[str, str] | None = None
) -> None:
    """On a terminal the last column wraps, and a first cell in `styles` gets that style of rich's.

    Anywhere else a row is one line. Cells are never taken for markup.
    """
    if not rows:
        return
    cells = [[_plain(cell) for cell in row] for row in rows]
    indent = "  " if title else ""
    if title:
        print(f"{title}:")
    if is_terminal(sys.stdout) and len(cells[0]) > 1:
        from rich.console import Console
        from rich.padding import Padding
        from rich.table import Column, Table
        from rich.text import Text

        table = Table.grid(*(Column(overflow="fold") for _ in cells[0]), padding=(0, 2))
        table.columns[0].no_wrap = True
        for first, *rest in cells:
            table.add_row(Text(first, (styles or {}).get(first, "bold")), *map(Text, rest))
        Console().print(Padding.indent(table, len(indent)))
    else:
        widths = [min(40, max(map(len, column))) for column in zip(*cells, strict=True)]
        for row in cells:
            print(indent + "  ".join(map(str.ljust, row, widths)).rstrip())
    if title:
        print()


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
