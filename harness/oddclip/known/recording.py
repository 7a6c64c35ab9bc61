"""Merges what ran into a file of known failures, keeping all else: entries, causes, comments."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from oddclip.errors import UsageError
from oddclip.files.paths import is_installed
from oddclip.files.text import read_text
from oddclip.files.writing import locked, write_text
from oddclip.judge.signature import place_of
from oddclip.known.failures import FORMAT, Failure, Scope, read_failures
from oddclip.toolkits.file_steps import names_step, portable_name
from oddclip.toolkits.toolkit import Step

HEADER = f"""\
# Known failures, one entry for each defect. `--record` updates them and keeps every cause.
format = {FORMAT}
"""


@dataclass(frozen=True)
class Observation:
    """What one case showed on one step, for the record."""

    step: str
    case: str
    scope: Scope
    verdict: str
    signature: str | None  # None: there is nothing to excuse
    upstream: str | None = None


def record_path(step: Step, own: Path | None) -> Path:
    """The file that --record writes for `step`: the user's `own`, else its toolkit's."""
    path = own or step.toolkit.known
    if path is None or is_installed(path):
        why = "has no toolkit folder to record in" if path is None else "is part of the installed package"
        raise UsageError(f"--record: {step.id} {why}; name a file of your own with --known PATH")
    return path


def as_filed(step: Step, observations: Iterable[Observation], path: Path) -> list[Observation]:
    """The observations of `step` as `path` takes them.

    The step is spelt as the file already spells it, so that a run from another folder updates its entries.
    A user's file holds only what the toolkit's own does not.
    """
    spellings = (entry.step for entry in read_failures(path) if names_step(entry.step, step, path))
    name = next(spellings, None) or portable_name(step, path)
    beside = step.toolkit.known
    entries = read_failures(beside) if beside and beside != path.resolve() else []
    shipped = [entry for entry in entries if entry.step == step.id]

    def is_shipped(seen: Observation) -> bool:
        alike = (each for each in shipped if (each.scope, each.signature) == (seen.scope, seen.signature))
        return any(seen.case in each.cases for each in alike)

    return [
        replace(seen, step=name, signature=None if is_shipped(seen) else seen.signature)
        for seen in observations
    ]


def merged(failures: Sequence[Failure], observations: Iterable[Observation]) -> list[Failure]:
    """Existing entries keep their positions, and new ones follow."""
    entries = list(failures)
    cases = [dict.fromkeys(entry.cases) for entry in entries]
    for seen in observations:
        here = [n for n, entry in enumerate(entries) if (entry.step, entry.scope) == (seen.step, seen.scope)]
        same = [
            n for n in here if (entries[n].signature, entries[n].verdict) == (seen.signature, seen.verdict)
        ]
        for n in here:
            if n not in same and not entries[n].intermittent:
                cases[n].pop(seen.case, None)
        if seen.signature is None or any(seen.case in cases[n] for n in same):
            continue
        # Many defects end in "nonfinite | loss", so a cause written for some cases is not lent to others.
        homes = [n for n in same if place_of(seen.signature) or not entries[n].cause]
        if not homes:
            entries.append(_new_entry(seen, seen.signature, entries))
            cases.append({})
        cases[homes[0] if homes else -1][seen.case] = None
    return [replace(entry, cases=tuple(ids)) for entry, ids in zip(entries, cases, strict=True)]


def record(path: Path, observations: Iterable[Observation]) -> list[Failure]:
    """Merges into the file as it is now, while other runs wait. Returns the entries that it then holds."""
    with locked(path):
        return _rewrite(path, observations)


def _rewrite(path: Path, observations: Iterable[Observation]) -> list[Failure]:
    import tomlkit  # slow to import, and only --record needs it

    before = read_failures(path)
    after = merged(before, observations)
    if after == before and path.exists():
        return after
    document = tomlkit.parse(read_text(path) if path.exists() else HEADER)
    tables = document.get("failure") or tomlkit.aot()
    for number, entry in enumerate(after):
        if number >= len(before):
            tables.append(_table(entry))
        elif entry.cases != before[number].cases:
            tables[number]["cases"] = _list(entry.cases)
    # An entry without cases stays only for the sake of a cause that someone wrote.
    for number in reversed(range(len(after))):
        if not after[number].cases and not after[number].cause:
            del tables[number]
    if not document.get("failure"):
        document["failure"] = tables
    text = re.sub(r"(?m)^([^#\n].*\n)(?=\[\[failure\]\]$)", r"\1\n", tomlkit.dumps(document))
    write_text(path, text.rstrip("\n") + "\n")
    return [entry for entry in after if entry.cases or entry.cause]


def _new_entry(seen: Observation, signature: str, entries: Sequence[Failure]) -> Failure:
    relatives = (
        entry
        for entry in entries
        if entry.cause
        and entry.signature == signature
        and (place_of(signature) or (entry.step == seen.step and seen.case in entry.cases))
    )
    new = Failure(seen.step, signature, seen.verdict, (), seen.scope, upstream=seen.upstream)
    relative = next(relatives, None)
    return replace(new, cause=relative.cause, upstream=new.upstream or relative.upstream) if relative else new


def _table(entry: Failure) -> Any:
    import tomlkit

    options = tomlkit.inline_table()
    options.update(entry.scope.options)
    values = {
        "step": entry.step,
        "verdict": entry.verdict,
        "signature": entry.signature,
        "cause": entry.cause,
        "upstream": entry.upstream,
        "release": entry.scope.release,
        "device": entry.scope.device,
        "options": options or None,
        "seed": entry.scope.seed or None,
        "cases": _list(entry.cases),
    }
    table = tomlkit.table()
    table.update({key: value for key, value in values.items() if value is not None})
    return table


def _list(cases: Sequence[str]) -> Any:
    import tomlkit

    items = tomlkit.array()
    items.extend(cases)
    return items.multiline(len(", ".join(cases)) > 80)
