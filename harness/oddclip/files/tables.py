"""TOML tables that check themselves as they are read, and name the file and key when they are wrong."""

import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from oddclip.errors import UsageError, suggest
from oddclip.files.text import read_text

Scalar = str | int | float | bool
T = TypeVar("T")

_KIND_NAMES: dict[type, str] = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list in [brackets]",
    dict: "a table",
}


@dataclass(frozen=True)
class Table:
    """The table at `place` in a file. A getter gives the type asked for, or raises UsageError."""

    path: Path
    values: Mapping[str, Any]
    place: str = ""

    def fail(self, key: str, problem: str) -> NoReturn:
        raise UsageError(f"{self.path}: {self._name(key) or 'top level'}: {problem}")

    def allow(self, *keys: str) -> None:
        for key in self.values:
            if key not in keys:
                self.fail(key, f"unknown key; {suggest(key, keys)}")

    def check_format(self, newest: int) -> None:
        version = self.get("format", int, 1)
        if version < 1:
            self.fail("format", f"{version} is no format version; write format = {newest}")
        if version > newest:
            self.fail("format", f"is {version}, and this oddclip reads up to {newest}; upgrade oddclip")

    def optional(self, key: str, kind: type[T]) -> T | None:
        if key not in self.values:
            return None
        value = self.values[key]
        if kind is float and type(value) is int:
            value = float(value)
        if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
            self.fail(key, f"found {value!r:.60}; write {_KIND_NAMES[kind]}")
        return value

    def get(self, key: str, kind: type[T], default: T) -> T:
        value = self.optional(key, kind)
        return default if value is None else value

    def require(self, key: str, kind: type[T]) -> T:
        value = self.optional(key, kind)
        if value is None:
            self.fail(key, f"is missing; add it as {_KIND_NAMES[kind]}")
        return value

    def choice(self, key: str, choices: Collection[str]) -> str | None:
        value = self.optional(key, str)
        if value is not None and value not in choices:
            self.fail(key, f"{value!r} is unknown; {suggest(value, choices)}")
        return value

    def strings(self, key: str, choices: Collection[str] | None = None) -> tuple[str, ...]:
        """A list of strings; a lone string counts as a list of one."""
        value = self.values.get(key, [])
        items = [value] if isinstance(value, str) else value
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            self.fail(key, f'found {value!r:.60}; write a list of quoted strings, such as ["a", "b"]')
        for item in items:
            if choices is not None and item not in choices:
                self.fail(key, f"{item!r} is unknown; {suggest(item, choices)}")
        return tuple(items)

    def scalars(self, key: str) -> dict[str, Scalar]:
        table = self.table(key)
        for name, value in table.values.items():
            if not isinstance(value, Scalar):
                table.fail(name, f"found {value!r:.60}; write one string, number, true or false")
        return dict(table.values)

    def table(self, key: str) -> "Table":
        return Table(self.path, self.get(key, dict, {}), self._name(key))

    def named_tables(self, key: str) -> dict[str, "Table"]:
        parent = self.table(key)
        return {name: parent.table(name) for name in parent.values}

    def tables(self, key: str) -> list["Table"]:
        items = self.values.get(key, [])
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            self.fail(key, f"write each entry under a header of its own, [[{key}]]")
        return [Table(self.path, item, f"{self._name(key)}[{n}]") for n, item in enumerate(items, 1)]

    def _name(self, key: str) -> str:
        return ".".join(part for part in (self.place, key) if part)


def read_table(path: Path) -> Table:
    text = read_text(path, most_bytes=16 << 20)
    try:
        return Table(path, tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        # Escaped, since the fault may be a no-break space or a curly quote from a web page.
        found = re.search(r"at line (\d+)", str(error)[-60:])
        lines = text.split("\n")[int(found[1]) - 1 :] if found else []
        shown = f": {lines[0]!a:.80}" if lines else ""
        raise UsageError(f"{path}: is not valid TOML: {error}; mend that line{shown}") from error
