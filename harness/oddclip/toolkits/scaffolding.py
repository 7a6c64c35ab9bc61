"""Starts a user's own toolkit or command, and adds it to their pyproject.toml."""

import os
import sys
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from oddclip.errors import UsageError
from oddclip.files.tables import read_table
from oddclip.files.text import guess_encoding
from oddclip.files.writing import write_text
from oddclip.toolkits.load import NAME

TEMPLATES = [Path(__file__).parent / "scaffold" / name for name in ("steps.py", "toolkit.toml")]


def scaffold(folder: Path, project: Path) -> list[Path]:
    """Writes the toolkit, and adds it to [tool.oddclip] in `project`. Returns the files written."""
    if not NAME.fullmatch(folder.name) or folder.name == "all":
        raise UsageError(f"{folder.name!r} cannot name a toolkit; use letters, digits, dots and hyphens")
    files = [folder / template.name for template in TEMPLATES]
    for file in files:
        if os.path.lexists(file):
            raise UsageError(f"{file}: is already there, and init overwrites nothing; name another folder")
    registered = _ProjectFile(project)
    registered.add("toolkits", Path(os.path.relpath(folder, project.parent)).as_posix())
    for template, file in zip(TEMPLATES, files, strict=True):
        write_text(file, template.read_text("utf-8"))
    write_text(project, registered.text)
    return [*files, project]


def add_command(project: Path, name: str, entry: Mapping[str, str], python: str | None = None) -> None:
    """Names a command in [tool.oddclip.commands], and lists it among the project's steps."""
    file = _ProjectFile(project)
    if python:
        file.put(("python",), python)
    file.add("steps", name)
    file.put(("commands", name), dict(entry))
    write_text(project, file.text)


def own_python(folder: Path) -> str | None:
    """The Python of the virtual environment in `folder`, unless oddclip itself runs in that."""
    pythons = (f"{name}/bin/python" for name in (".venv", "venv", "env"))
    others = (each for each in pythons if Path(os.path.abspath(folder / each)).parents[1] != Path(sys.prefix))
    return next((each for each in others if os.path.exists(folder / each)), None)


class _ProjectFile:
    """Edits [tool.oddclip], and keeps every comment and line end."""

    def __init__(self, path: Path) -> None:
        self._path = path
        raw = path.read_bytes() if path.exists() else b""
        text = raw.decode(guess_encoding(raw), "replace")
        self._line_end = "\r\n" if "\r\n" in text else "\n"
        self._text = text.replace("\r\n", "\n")

    @property
    def text(self) -> str:
        return self._text.replace("\n", self._line_end)

    def add(self, key: str, name: str) -> None:
        """To the list at `key`, unless it is there."""
        table = read_table(self._path).table("tool").table("oddclip") if self._path.exists() else None
        if name not in (listed := table.strings(key) if table else ()):
            self.put((key,), [*listed, name])

    def put(self, keys: tuple[str, ...], value: str | list[str] | dict[str, str]) -> None:
        """tomlkit can misplace a key among dotted or scattered tables, so each attempt is read back."""
        keys = ("tool", "oddclip", *keys)
        expected = tomllib.loads(self._text)
        reduce(lambda table, key: table.setdefault(key, {}), keys[:-1], expected)[keys[-1]] = value
        header, values = (keys, value) if isinstance(value, dict) else (keys[:-1], {keys[-1]: value})
        block = f"[{'.'.join(header)}]\n{tomlkit.dumps(values)}"
        attempts: tuple[Callable[[], str], ...] = (
            lambda: _with_value(self._text, keys, value),
            lambda: _with_value(self._text, keys, value, inline=True),
            lambda: f"{self._text.rstrip()}\n\n{block}",
        )
        for attempt in attempts:
            with suppress(TOMLKitError, ValueError):
                if tomllib.loads(text := attempt()) == expected:
                    self._text = text
                    return
        raise UsageError(
            f"{self._path}: cannot be edited safely; add this by hand: {' '.join(block.split())}"
        )


def _with_value(
    text: str, keys: tuple[str, ...], value: str | list[str] | dict[str, str], *, inline: bool = False
) -> str:
    table: Any
    table = document = tomlkit.parse(text)
    for key in keys[:-1]:
        table = table.setdefault(key, tomlkit.inline_table() if inline else tomlkit.table(key != "oddclip"))
    if isinstance(value, dict):
        values = tomlkit.inline_table() if inline else tomlkit.table()
        for key, each in value.items():
            values[key] = tomlkit.string(each, literal="'" not in each and each.isprintable())
        table[keys[-1]] = values
    elif isinstance(table.get(keys[-1]), list):
        table[keys[-1]].append(value[-1])
    else:
        table[keys[-1]] = value
    return tomlkit.dumps(document)
