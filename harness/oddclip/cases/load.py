"""Finds and reads case files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from oddclip.cases.case import Case
from oddclip.cases.entries import check_expansion, expand, read_case, read_report, read_twin, read_variants
from oddclip.errors import UsageError
from oddclip.files.tables import read_table

FORMAT = 1
MOST_FILE_CLIPS = 2_000_000

_OTHER_FILES = ("toolkit.toml", "known.toml", "findings.toml", "pyproject.toml")


def load_cases(paths: Iterable[Path]) -> list[Case]:
    """The cases of files, and of folders at any depth, in order. A twin follows its case."""
    files = {os.path.realpath(file): file for path in paths for file in _case_files(path)}
    cases: dict[str, Case] = {}
    for file in files.values():
        for case in _read_file(file):
            if (earlier := cases.setdefault(case.id, case)) is not case:
                where = "this file" if earlier.source == file else earlier.source
                raise UsageError(
                    f"{file}: id: {case.id!r} is already taken in {where}; rename one of the two"
                )
    return list(cases.values())


def _case_files(path: Path) -> Iterator[Path]:
    if os.path.isfile(path):
        yield path
        return
    if not os.path.isdir(path):
        raise UsageError(f"{path}: there is no such case file or folder; check the path")
    for file in sorted(_toml_under(path)):
        if file.name in _OTHER_FILES or not os.path.isfile(file):
            continue
        if not file.resolve().is_relative_to(path.resolve()):
            raise UsageError(f"{file}: is a link that leads out of {path}; copy the file there, or name it")
        yield file


def _toml_under(folder: Path) -> Iterator[Path]:
    """A glob would pass over a folder that it may not read, and its cases with it."""
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
        inner = [entry for entry in entries if not entry.is_symlink() and entry.is_dir()]
    except OSError as error:
        raise UsageError(f"{folder}: cannot read it ({error.strerror}); check its permissions") from error
    yield from (entry for entry in entries if entry.suffix.lower() == ".toml")
    for each in inner:
        yield from _toml_under(each)


def _read_file(path: Path) -> Iterator[Case]:
    file = read_table(path)
    file.check_format(FORMAT)
    file.allow("format", "report", "case")
    report = read_report(file.table("report")) if "report" in file.values else None
    entries = file.tables("case")
    if not entries:
        file.fail("case", "the file has none; add a [[case]] with an id, a why and clips")
    check_expansion(file, entries)
    clips = 0
    for entry in entries:
        for expanded in expand(entry):
            case = read_case(expanded, report)
            cases = [case, read_twin(expanded.table("twin"), case)] if "twin" in entry.values else [case]
            cases += read_variants(expanded, case)
            clips += sum(len(each.clips) for each in cases)
            if clips > MOST_FILE_CLIPS:
                entry.fail("clips", f"take the file over the limit of {MOST_FILE_CLIPS:,} clips; split it")
            yield from cases
