"""oddclip's JSON files: what --json prints, and what --results, --against and merge read back.

msgspec checks and converts the values. The text goes through the standard library, since msgspec refuses
the lone surrogates that stand for the bytes of a file name that is not UTF-8.
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from oddclip.errors import UsageError
from oddclip.files.tables import Table
from oddclip.files.text import read_text
from oddclip.files.writing import write_text

FORMAT = 1
_REMEDY = "give a file that --json or --results wrote"
T = TypeVar("T")


class Document(msgspec.Struct, frozen=True):
    """The answer of a command. Its attributes are the keys of `--json`."""

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        return dict(msgspec.to_builtins(self))


def write_object(path: Path, values: Mapping[str, Any]) -> None:
    """Writes what a document's `to_json` gives, whole or not at all."""
    write_text(path, json.dumps(values, indent=1, allow_nan=False) + "\n")


def read_object(path: Path) -> dict[str, Any]:
    """What any command wrote with --json, in a format that this oddclip reads."""
    try:
        values = json.loads(read_text(path, most_bytes=2 << 30), parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: is not JSON ({error}); {_REMEDY}") from None
    if not isinstance(values, dict):
        raise UsageError(f"{path}: holds no JSON object; {_REMEDY}")
    Table(path, values).check_format(FORMAT)
    return values


def as_document(values: Any, kind: type[T], path: Path) -> T:
    """`values`, read from `path`, as a Struct or dataclass. A misfit is a UsageError that names its place."""
    try:
        return msgspec.convert(values, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(f"{path}: {error!s:.200}; {_REMEDY}") from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text:.40} is no finite number")
    return number
