"""Reads and checks toolkit.toml."""

import re
from pathlib import Path

from oddclip.cases.case import ASPECTS
from oddclip.clips.clip import DEFAULT_ALPHABET, ClipSpec
from oddclip.clips.spec import parse_clips
from oddclip.errors import UsageError
from oddclip.files.tables import Table, read_table
from oddclip.toolkits.toolkit import DEFAULT_CONTROL, Function, Install, Override, Release, Step, Toolkit

FORMAT = 1
DEVICES = ("cpu", "cuda")
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]*")


def load_toolkit(folder: Path, *, bundled: bool = False) -> tuple[Toolkit, list[Step]]:
    table = read_table(folder / "toolkit.toml")
    table.check_format(FORMAT)
    table.allow(
        "format", "description", "url", "package", "module", "setup", "env", "releases", "install", "steps",
        "overrides",
    )  # fmt: skip
    toolkit = Toolkit(
        name=folder.name,
        folder=folder,
        description=table.get("description", str, ""),
        url=table.optional("url", str),
        package=table.optional("package", str),
        module=table.optional("module", str),
        releases=tuple(_release(name, each) for name, each in _named(table, "releases").items()),
        setup=_function(table, "setup") if "setup" in table.values else None,
        env={name: str(value) for name, value in table.scalars("env").items()},
        overrides=tuple(_override(each) for each in table.tables("overrides")),
        install=_install(table.table("install")) if "install" in table.values else None,
        known=folder / "known.toml",
        bundled=bundled,
    )
    steps = [_step(toolkit, name, each) for name, each in _named(table, "steps").items()]
    if not steps:
        table.fail("steps", 'there are none; add [steps.NAME] with run = "file.py:function"')
    return toolkit, steps


def _named(table: Table, key: str) -> dict[str, Table]:
    children = table.named_tables(key)
    for name, child in children.items():
        if not NAME.fullmatch(name):
            child.fail("", "is no usable name; use letters, digits, dots and hyphens")
    return children


def _release(name: str, table: Table) -> Release:
    if "python" not in table.values and any(isinstance(value, dict) for value in table.values.values()):
        table.fail("", 'a name with dots needs quotes; write it as [releases."1.2.3"]')
    table.allow("python", "conda", "pypi", "pypi_no_deps", "pypi_no_isolation", "devices")
    return Release(
        name=name,
        lock=table.path.parent / "locks" / f"{name}.toml",
        python=table.require("python", str),
        conda=table.strings("conda"),
        pypi=table.strings("pypi"),
        pypi_no_deps=table.strings("pypi_no_deps"),
        pypi_no_isolation=table.strings("pypi_no_isolation"),
        devices=table.strings("devices", DEVICES) or DEVICES,
    )


def _function(table: Table, key: str) -> Function:
    file, _, name = table.require(key, str).rpartition(":")
    if not file or not name.isidentifier():
        table.fail(key, 'write it as "file.py:function"')
    path = table.path.parent / file
    if not path.is_file():
        table.fail(key, f"there is no file {path}; give its path from the folder of toolkit.toml")
    return Function(path.resolve(), name)


def _override(table: Table) -> Override:
    table.allow("pattern", "verdict", "reason")
    pattern = table.require("pattern", str)
    try:
        re.compile(pattern)
    except re.error as error:
        table.fail("pattern", f"{error}; write a regular expression")
    verdict = table.choice("verdict", ("rejected", "crashed")) or table.require("verdict", str)
    return Override(pattern, verdict, table.require("reason", str))


def _install(table: Table) -> Install:
    table.allow("variable", "what", "instructions")
    return Install(*(table.require(key, str) for key in ("variable", "what", "instructions")))


def _control(table: Table) -> tuple[ClipSpec, ...]:
    specs = table.strings("control")
    try:
        return parse_clips(specs, table.path.parent) if specs else DEFAULT_CONTROL
    except UsageError as error:
        table.fail("control", str(error))


def _step(toolkit: Toolkit, name: str, table: Table) -> Step:
    table.allow(
        "run", "description", "recipe", "releases", "options", "trusted_options", "ignores", "alphabet",
        "control", "smallest_batch", "data_path_only", "timeout", "reports_only",
    )  # fmt: skip
    releases = {release.name: release for release in toolkit.releases}
    for key, kind in (("smallest_batch", int), ("timeout", float)):
        if not table.get(key, kind, 1) > 0:
            table.fail(key, "write a number above 0")
    alphabet = table.get("alphabet", str, DEFAULT_ALPHABET)
    if not alphabet.strip():
        table.fail("alphabet", "is empty; list the letters that the step's tokenizer knows")
    return Step(
        id=f"{toolkit.name}/{name}",
        toolkit=toolkit,
        function=_function(table, "run"),
        description=table.get("description", str, ""),
        recipe=table.optional("recipe", str),
        releases=tuple(releases[each] for each in table.strings("releases", releases))
        or toolkit.releases[:1],
        options=table.scalars("options") if "options" in table.values or toolkit.bundled else None,
        trusted_options=table.strings("trusted_options"),
        ignores=table.strings("ignores", ASPECTS),
        alphabet=alphabet,
        control=_control(table),
        smallest_batch=table.get("smallest_batch", int, 1),
        data_path_only=table.strings("data_path_only", DEVICES),
        timeout=table.optional("timeout", float),
        reports_only=table.get("reports_only", bool, False),
    )
