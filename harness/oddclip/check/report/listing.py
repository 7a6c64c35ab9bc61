"""The full list, as JSON or CSV, written row by row: it can have a million."""

import csv
import io
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from oddclip.check.report.findings import LISTS
from oddclip.files.writing import replacing

_COLUMNS = ("id", "path", "line", "verdict", "cause", "basis", "batch", "seconds", "reason")


def json_pieces(result: Mapping[str, Any]) -> Iterator[str]:
    summary = {key: value for key, value in result.items() if key not in LISTS}
    yield json.dumps(summary, indent=2, allow_nan=False).removesuffix("\n}")
    for name in LISTS:
        yield f',\n  "{name}": ['
        comma = ""
        for row in result[name]:
            yield f"{comma}\n    {json.dumps(row)}"
            comma = ","
        yield "\n  ]" if comma else "]"
    yield "\n}\n"


def save_listing(path: Path, result: Mapping[str, Any]) -> None:
    """CSV if the name says so, and else JSON."""
    with replacing(path) as stream:
        as_csv = path.suffix.lower() == ".csv"
        text = io.TextIOWrapper(stream, "utf-8", "backslashreplace", newline="")
        if as_csv:
            writer = csv.writer(text)
            writer.writerow(("list", *_COLUMNS))
            for name in LISTS:
                writer.writerows((name, *(_inert(row[key]) for key in _COLUMNS)) for row in result[name])
        else:
            text.writelines(json_pieces(result))
        text.detach()


def _inert(cell: object) -> object:
    """A spreadsheet would run a cell that starts as a formula does."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
