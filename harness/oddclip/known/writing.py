"""Edits a baseline's file in place, so that comments and causes stay and the diff is small."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from oddclip.files.text import read_text
from oddclip.files.writing import write_text
from oddclip.known.failures import FORMAT, PASSING, Baseline, Failure, Passes, Scope, Upgrade

HEADER = "# Known failures, one entry for each defect. `--record` updates them and keeps every cause.\n"
_WIDTH = 110
# tomlkit counts the comment above a table to the table before it, so tables are cut out of the text instead.
_REMOVED = "oddclip removes this table"
_TABLE_START = re.compile(r"(?m)^((?:[ \t]*#.*\n)*[ \t]*\[\[)")
Entry = TypeVar("Entry")
# An entry's keys, in order. None leaves a key out, and an empty table is not written.
Values = dict[str, Any]


class _Ids(tuple[str, ...]):
    """Too many to have a line each."""


def write_changes(path: Path, before: Baseline, after: Baseline, *, migrate: bool) -> None:
    """`before` is what the file holds. Its entries keep their positions in `after`, and new ones follow."""
    import tomlkit  # slow to import, and only --record and --prune need it

    if after == before and (path.exists() or not migrate):
        return
    text = read_text(path) if path.exists() else ""
    document = tomlkit.parse(text or HEADER)
    if migrate:
        for key, value in {"format": FORMAT, "edition": after.edition}.items():
            if document.get(key) != value:
                document[key] = value
    _update(document, "failure", before.failures, after.failures, _failure)
    _update(document, "passes", before.passes, after.passes, _passes)
    _update(document, "upgraded", before.upgrades, after.upgrades, _upgrade)
    top, *rest = _TABLE_START.split(tomlkit.dumps(document))
    tables = (start + body for start, body in zip(rest[::2], rest[1::2], strict=True))
    text = top + "".join(table for table in tables if _REMOVED not in table)
    text = re.sub(r"(?m)^([^#\n].*\n)(?=\[\[\w+\]\]$)", r"\1\n", text)
    text = re.sub(r"(?m)^(format = .*\n)\n+(?=edition = )", r"\1", text)
    write_text(path, text.rstrip("\n") + "\n")


def _update(
    document: Any,
    key: str,
    before: Sequence[Entry],
    after: Sequence[Entry],
    values_of: Callable[[Entry], Values],
) -> None:
    import tomlkit
    from tomlkit.items import AoT

    tables = document.get(key) or tomlkit.aot()
    wanted = [values_of(entry) for entry in after] + [{}] * (len(before) - len(after))
    for number, values in enumerate(wanted):
        if number >= len(before):
            tables.append(tomlkit.table())
        held = values_of(before[number]) if number < len(before) else {}
        for name, value in values.items():
            if value is None and held.get(name) is not None:
                del tables[number][name]
            elif value != held.get(name):
                tables[number][name] = _item(value)
    for number in reversed(range(len(wanted))):
        if wanted[number]:
            continue
        if number < len(before) and isinstance(tables, AoT):
            tables[number]["step"] = _REMOVED
        else:
            del tables[number]
    if tables and not document.get(key):
        document[key] = tables


def _failure(entry: Failure) -> Values:
    # An entry without cases stays only for the sake of a cause that someone wrote.
    if not entry.cases and not entry.cause:
        return {}
    keys = ("step", "verdict", "signature", "cause", "finding", "upstream")
    told = {key: getattr(entry, key) for key in keys}
    return told | _scope(entry.scope) | {"probe": entry.probe or None, "cases": list(entry.cases)}


def _passes(entry: Passes) -> Values:
    lists = {
        verdict: _Ids(sorted(case for case, each in entry.verdicts.items() if each == verdict)) or None
        for verdict in PASSING
    }
    return {"step": entry.step} | _scope(entry.scope) | lists if entry.verdicts else {}


def _upgrade(entry: Upgrade) -> Values:
    return {
        "step": entry.step,
        **_scope(entry.scope),
        "edition": entry.edition,
        "probes": None if entry.probes else False,
        "edge_cases": entry.edge_cases or None,
        "cases": _Ids(entry.cases) or None,
    }


def _scope(scope: Scope) -> Values:
    return {
        "release": scope.release,
        "device": scope.device,
        "options": dict(scope.options) or None,
        "seed": scope.seed or None,
        "phase": None if scope.phase == "train" else scope.phase,
        "ranks": None if scope.ranks == 1 else scope.ranks,
    }


def _item(value: Any) -> Any:
    import tomlkit

    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(value)
        return table
    if not isinstance(value, list | _Ids):
        return value
    is_long = len(", ".join(value)) > 80
    if isinstance(value, _Ids) and is_long:
        quoted = [tomlkit.string(case).as_string() for case in value]
        return tomlkit.array("[\n" + "".join(f"   {line}\n" for line in _lines(quoted)) + "]")
    items = tomlkit.array()
    items.extend(value)
    return items.multiline(is_long)


def _lines(quoted: Iterable[str]) -> list[str]:
    """Each initial starts a line, so that one changed id moves few others."""
    lines = []
    for _, alike in groupby(quoted, lambda each: each[1:2]):
        lines.append("")
        for each in alike:
            if lines[-1] and len(lines[-1]) + len(each) + 5 > _WIDTH:
                lines.append("")
            lines[-1] += f" {each},"
    return lines
