"""Writes a case as a file that `load_cases` reads back."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from oddclip.cases.case import Case, Report
from oddclip.cases.entries import is_case_id
from oddclip.cases.load import FORMAT
from oddclip.clips.clip import Recording
from oddclip.clips.spec import format_clips
from oddclip.errors import UsageError
from oddclip.files.writing import replacing, write_text


def case_id_from(text: str) -> str:
    """The nearest valid id to any text, such as a file's name."""
    return text if is_case_id(text) else re.sub(r"[^A-Za-z0-9_]+", "-", text)[:100].strip("-_") or "case"


def render_case(case: Case, twin: Case | None = None, comments: Iterable[str] = ()) -> str:
    """Paths are written from the folder of `case.source`."""
    folder = case.source.parent
    sections = [_comments(comments) + _assignments({"format": FORMAT})]
    if case.report is not None:
        defaults = asdict(Report(url=None))
        report = {key: value for key, value in asdict(case.report).items() if value != defaults[key]}
        sections.append("[report]\n" + _assignments(report))
    values = _values(case, folder)
    sections.append("[[case]]\n" + _assignments({key: value for key, value in values.items() if value != []}))
    if twin is not None:
        sections.append("[case.twin]\n" + _assignments(_differences(_values(twin, folder), values)))
    return "\n".join(sections)


def save_case(path: Path, case: Case, twin: Case | None = None, comments: Iterable[str] = ()) -> None:
    """Never overwrites. Recordings from elsewhere are copied beside the file, which reaches no further."""
    copies = _planned_copies(path, [case] if twin is None else [case, twin])
    text = render_case(_moved(case, path, copies), twin and _moved(twin, path, copies), comments)
    made = []
    try:
        for target in (path, *copies.values()):
            _claim(target)
            made.append(target)
        for source, target in copies.items():
            with replacing(target) as copy, source.open("rb") as original:
                shutil.copyfileobj(original, copy)
        write_text(path, text)
    except BaseException:
        for target in made:
            target.unlink(missing_ok=True)
        raise


def _values(case: Case, folder: Path) -> dict[str, Any]:
    return {
        "id": case.id,
        "why": case.why,
        "step": case.step,
        "releases": list(case.releases),
        "clips": format_clips(case.clips, folder),
        "options": dict(case.options) or None,
        "seed": case.seed,
        "phase": case.phase,
        "ranks": case.ranks,
        "about": list(case.about),
        "expect": case.expect,
        "match": case.match,
        "probes": None if case.probes else False,
        "since": case.since if case.since > 1 else None,
    }


def _differences(twin: Mapping[str, Any], case: Mapping[str, Any]) -> dict[str, Any]:
    keys = ("why", "releases", "clips", "seed", "probes")
    changed = {key: twin[key] for key in keys if twin[key] != case[key]}
    options = dict(
        item for item in (twin["options"] or {}).items() if item not in (case["options"] or {}).items()
    )
    expect = None if twin["expect"] == "trained" else twin["expect"]
    return changed | {"options": options or None, "expect": expect, "match": twin["match"]}


def _assignments(values: Mapping[str, Any]) -> str:
    return "".join(f"{key} = {_toml(value)}\n" for key, value in values.items() if value is not None)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (
            f"{key if re.fullmatch('[A-Za-z0-9_-]+', key) else _toml(key)} = {_toml(item)}"
            for key, item in value.items()
        )
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list):
        items = [_toml(item) for item in value]
        line = f"[{', '.join(items)}]"
        return line if len(line) <= 100 else "[\n" + "".join(f"    {item},\n" for item in items) + "]"
    if isinstance(value, str):
        # JSON's escapes are valid TOML 1.0, which tomlkit's for the escape character is not.
        return json.dumps(value.encode("utf-8", "replace").decode(), ensure_ascii=False).replace(
            "\x7f", "\\u007f"
        )
    return str(value).lower()


def _comments(comments: Iterable[str]) -> str:
    lines = (line for comment in comments for line in comment.splitlines() or [""])
    return "".join(
        f"# {''.join(each if each.isprintable() else ' ' for each in line)}".rstrip() + "\n" for line in lines
    )


def _planned_copies(path: Path, cases: Sequence[Case]) -> dict[Path, Path]:
    folder = os.path.realpath(path.parent)
    sources = dict.fromkeys(clip.path for case in cases for clip in case.clips if isinstance(clip, Recording))
    outside = [source for source in sources if not Path(os.path.realpath(source)).is_relative_to(folder)]
    return {
        source: path.parent / f"{path.stem}-clips" / f"{number}{source.suffix}"
        for number, source in enumerate(outside, 1)
    }


def _moved(case: Case, path: Path, copies: Mapping[Path, Path]) -> Case:
    clips = tuple(
        replace(clip, path=copies.get(clip.path, clip.path).resolve())
        if isinstance(clip, Recording)
        else clip
        for clip in case.clips
    )
    return replace(case, clips=clips, source=path.parent.resolve() / path.name)


def _claim(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
    except OSError as error:
        if os.path.lexists(path):
            raise UsageError(f"{path}: already exists, and is left as it is; name a new file") from error
        raise UsageError(f"{path}: cannot write it ({error.strerror}); name a writable place") from error
