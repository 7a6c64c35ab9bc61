"""Answers go to stdout and progress to stderr, so that --json stays one object."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from oddclip.cli.console import is_terminal
from oddclip.judge.verdict import Verdict
from oddclip.runner.explanation import printable
from oddclip.runner.result import Result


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
    cells = [[printable(cell) for cell in row] for row in rows]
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


def exit_status(results: Sequence[Result]) -> int:
    if any(result.verdict == Verdict.ERROR for result in results):
        return 3
    ran = [result for result in results if result.verdict != Verdict.SKIPPED]
    if not ran:
        return 2
    return 0 if all(result.passed or (result.known and result.case) for result in ran) else 1
