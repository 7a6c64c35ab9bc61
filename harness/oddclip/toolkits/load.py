"""Reads and checks toolkit.toml."""

import re
from dataclasses import replace
from pathlib import Path

from oddclip.cases.case import ASPECTS, PHASES
from oddclip.clips.clip import DEFAULT_ALPHABET, ClipSpec
from oddclip.clips.spec import parse_clips
from oddclip.errors import UsageError
from oddclip.files.tables import Table, read_table
from oddclip.toolkits.commands import parse_command
from oddclip.toolkits.toolkit import (
    DEFAULT_CONTROL,
    Command,
    Function,
    Install,
    Lack,
    Override,
    Release,
    Step,
    Toolkit,
)

FORMAT = 1
DEVICES = ("cpu", "cuda")
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]*")
_PYPI_LISTS = ("pypi", "pypi_no_deps", "pypi_no_isolation")
_MANIFESTS = ("nemo", "funasr", "wenet", "lhotse", "speechbrain", "kaldi", "fairseq")
_VARIANT = re.compile(r"cuda[0-9]{2}")


def load_toolkit(folder: Path, *, bundled: bool = False) -> tuple[Toolkit, list[Step]]:
    table = read_table(folder / "toolkit.toml")
    table.check_format(FORMAT)
    table.allow(
        "format", "description", "url", "package", "module", "setup", "env", "releases", "install", "steps",
        "overrides", "manifest",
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
        manifest=table.choice("manifest", _MANIFESTS),
    )
    steps = [_step(toolkit, f"{toolkit.name}/{name}", each) for name, each in _named(table, "steps").items()]
    if not steps:
        table.fail("steps", 'there are none; add [steps.NAME] with run = "file.py:function", or a command')
    return toolkit, steps


def load_commands(table: Table) -> dict[str, Step]:
    """The steps of [tool.oddclip.commands]: each a command, or a table with the keys of a toolkit's step."""
    whole = {
        name: each if isinstance(each, dict) else {"command": each} for name, each in table.values.items()
    }
    parent = Table(table.path, {table.place: whole})
    steps = {}
    for name, each in _named(parent, table.place).items():
        each.require("command", str)
        if name == "all":
            each.fail("", "stands for every step; choose another name")
        steps[name] = _step(Toolkit(name, table.path.parent), name, each)
    return steps


def _named(table: Table, key: str) -> dict[str, Table]:
    children = table.named_tables(key)
    for name, child in children.items():
        if not NAME.fullmatch(name):
            child.fail("", "is no usable name; use letters, digits, dots and hyphens")
    return children


def _release(name: str, table: Table) -> Release:
    if "python" not in table.values and any(isinstance(value, dict) for value in table.values.values()):
        table.fail("", 'a name with dots needs quotes; write it as [releases."1.2.3"]')
    variants = [key for key in table.values if _VARIANT.fullmatch(key)]
    table.allow("python", "conda", *_PYPI_LISTS, "devices", "cuda12", *variants)
    release = Release(
        name=name,
        lock=table.path.parent / "locks" / f"{name}.toml",
        python=table.require("python", str),
        conda=table.strings("conda"),
        pypi=table.strings("pypi"),
        pypi_no_deps=table.strings("pypi_no_deps"),
        pypi_no_isolation=table.strings("pypi_no_isolation"),
        devices=table.strings("devices", DEVICES) or DEVICES,
    )
    return replace(release, variants=tuple(_variant(release, key, table.table(key)) for key in variants))


def _variant(release: Release, name: str, table: Table) -> Release:
    """Its requirements take the place of the release's on the same packages, in whichever list."""
    table.allow(*_PYPI_LISTS)
    named = {_package_of(text) for key in _PYPI_LISTS for text in table.strings(key)}
    pypi, no_deps, no_isolation = (
        (*(text for text in getattr(release, key) if _package_of(text) not in named), *table.strings(key))
        for key in _PYPI_LISTS
    )
    variant = replace(release, variant=name, pypi=pypi, pypi_no_deps=no_deps, pypi_no_isolation=no_isolation)
    return replace(variant, lock=release.lock.with_name(f"{variant.label}.toml"))


def _package_of(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def _function(table: Table, key: str) -> Function:
    file, _, name = table.require(key, str).rpartition(":")
    if not file or not name.isidentifier():
        table.fail(key, 'write it as "file.py:function"')
    path = table.path.parent / file
    if not path.is_file():
        table.fail(key, f"there is no file {path}; give its path from the folder of toolkit.toml")
    return Function(path.resolve(), name)


def _command(table: Table, bundled: bool) -> Command | None:
    if "command" not in table.values:
        for key in ("row", "loss", "updates", "prepare"):
            if key in table.values:
                table.fail(key, "belongs to a command; remove it")
        return None
    if "run" in table.values:
        table.fail("command", "stands in for run; remove one of the two")
    text, loss = table.require("command", str), table.optional("loss", str)
    options = dict.fromkeys(table.strings("trusted_options"), "") | table.scalars("options")
    prepare = table.strings("prepare")
    try:
        command = parse_command(text, table.path.parent.resolve(), options, prepare)
    except UsageError as error:
        table.fail("command", str(error))
    if loss is not None:
        _check_pattern(table, "loss")
    row, updates = table.optional("row", str), table.optional("updates", int)
    return replace(command, row=row, loss=loss, updates=updates, is_bundled=bundled)


def _check_pattern(table: Table, key: str) -> str:
    pattern = table.require(key, str)
    try:
        re.compile(pattern)
    except re.error as error:
        table.fail(key, f"{error}; write a regular expression")
    return pattern


def _override(table: Table) -> Override:
    table.allow("pattern", "verdict", "reason")
    pattern = _check_pattern(table, "pattern")
    verdict = table.choice("verdict", ("rejected", "crashed")) or table.require("verdict", str)
    return Override(pattern, verdict, table.require("reason", str))


def _lack(table: Table, step: Table) -> Lack:
    table.allow("options", "pattern", "reason")
    options = table.scalars("options")
    if not options:
        table.fail("options", 'is missing; name those that fail, as in { precision = "fp16" }')
    if "options" in step.values:
        table.table("options").allow(*step.scalars("options"), *step.strings("trusted_options"))
    return Lack(options, _check_pattern(table, "pattern"), table.require("reason", str))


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
        "control", "smallest_batch", "data_path_only", "timeout", "reports_only", "phases", "command", "row",
        "loss", "updates", "distributed", "lacks", "prepare", "columns",
    )  # fmt: skip
    releases = {release.name: release for release in toolkit.releases}
    for key, kind in (("smallest_batch", int), ("timeout", float), ("updates", int)):
        if not table.get(key, kind, 1) > 0:
            table.fail(key, "write a number above 0")
    alphabet = table.get("alphabet", str, DEFAULT_ALPHABET)
    if not alphabet.strip():
        table.fail("alphabet", "is empty; list the letters that the step's tokenizer knows")
    command = _command(table, toolkit.bundled)
    declares_options = "options" in table.values or toolkit.bundled or command
    return Step(
        id=name,
        toolkit=toolkit,
        function=None if command else _function(table, "run"),
        command=command,
        phases=table.strings("phases", PHASES) or (("train",) if toolkit.bundled else None),
        distributed=table.get("distributed", bool, True),
        lacks=tuple(_lack(each, table) for each in table.tables("lacks")),
        description=table.get("description", str, ""),
        recipe=table.optional("recipe", str),
        releases=tuple(releases[each] for each in table.strings("releases", releases))
        or toolkit.releases[:1],
        options=table.scalars("options") if declares_options else None,
        trusted_options=table.strings("trusted_options"),
        ignores=table.strings("ignores", ASPECTS),
        columns=table.strings("columns"),
        alphabet=alphabet,
        control=_control(table),
        smallest_batch=table.get("smallest_batch", int, 1),
        data_path_only=table.strings("data_path_only", DEVICES),
        timeout=table.optional("timeout", float),
        reports_only=table.get("reports_only", bool, False),
    )
