"""Starts a user's own toolkit."""

import os
from pathlib import Path

import tomlkit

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
    registered = _with_toolkit(project, Path(os.path.relpath(folder, project.parent)).as_posix())
    for template, file in zip(TEMPLATES, files, strict=True):
        write_text(file, template.read_text("utf-8"))
    write_text(project, registered)
    return [*files, project]


def _with_toolkit(project: Path, folder: str) -> str:
    """The project's file with one entry more, and its comments and line ends as they were."""
    listed: tuple[str, ...] = ()
    text = ""
    if project.exists():
        listed = read_table(project).table("tool").table("oddclip").strings("toolkits")
        raw = project.read_bytes()
        text = raw.decode(guess_encoding(raw), "replace")
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    table = document.setdefault("tool", tomlkit.table(is_super_table=True)).setdefault("oddclip", {})
    if not isinstance(table.get("toolkits"), list):
        table["toolkits"] = list(listed)
    if folder not in listed:
        table["toolkits"].append(folder)
    return tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n")
