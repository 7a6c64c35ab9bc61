"""How to run. Each setting is declared once, for the command line, pytest, pyproject.toml and Python."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from oddclip.cases.case import MOST_RANKS, PHASES, may_be_command
from oddclip.errors import UsageError, located, suggest
from oddclip.files.paths import at_home
from oddclip.files.tables import Scalar, Table, read_table
from oddclip.files.text import read_text
from oddclip.toolkits.load import load_commands
from oddclip.toolkits.toolkit import Step
from oddclip.units import format_size, parse_count, parse_size, parse_time

MOST_SEED = (1 << 32) - 1
# From a flag's text, and the folder that a relative path starts from, to its value. Raises UsageError.
Parse = Callable[[str, Path], Any]


@dataclass(frozen=True)
class Flag:
    """How a setting is spelt, explained and read."""

    name: str
    metavar: str | None  # None for a switch
    help: str
    parse: Parse = lambda text, _: text
    show: Callable[[Any], str] = str  # the inverse of `parse`
    repeats: bool = False
    short: str | None = None
    # Who honours it. "step": whatever runs a step. Any other is taken only by commands that ask for it.
    group: str = "step"
    dest: str = ""

    @property
    def field(self) -> str:
        """Its name in Settings, and among parsed arguments."""
        return self.dest or self.name.replace("-", "_")

    def read(self, value: object, base: Path, place: str) -> Any:
        with located(place):
            return self.parse(str(value), base)


def _one_of(*choices: str) -> Parse:
    def parse(text: str, _: Path) -> str:
        if text not in choices:
            raise UsageError(f"{text!r} is unknown; choose from {', '.join(choices)}")
        return text

    return parse


def _count(least: int, most: int) -> Parse:
    return lambda text, _: parse_count(text, least, most)


def _time_limit(text: str, _: Path) -> float:
    if not 0 < (seconds := parse_time(text)) < 1e6:
        raise UsageError(f"{text!r} is no time limit; give one above 0 and under 11 days, such as 60 or 2m")
    return seconds


def _memory_limit(text: str, _: Path) -> int:
    if (size := parse_size(text)) < 1 << 20:
        raise UsageError(f"{text!r} is no memory limit; give a size with its unit, such as 512M or 4G")
    return size


def _alphabet(text: str, _: Path) -> str:
    if not text.strip():
        raise UsageError("is empty; list the letters that the step's tokenizer knows")
    return text


def _class_name(text: str, _: Path) -> str:
    if not all(part.isidentifier() for part in text.split(".")):
        raise UsageError(f"{text!r} is no name of an exception's class; give one name, such as AudioError")
    return text


def _row(text: str, _: Path) -> str:
    from oddclip.datasets.writing import check_row

    check_row(text)
    return text


def _pattern(text: str, _: Path) -> str:
    try:
        groups = re.compile(text).groups
    except re.error as error:
        raise UsageError(
            f"{text!r} is no regular expression ({error}); write one such as 'loss=(\\S+)'"
        ) from None
    if groups > 1:
        raise UsageError(f"{text!r} has {groups} groups; keep one, around the number")
    return text


def _path(text: str, base: Path) -> Path:
    return base / at_home(text)


def _program(text: str, base: Path) -> str:
    return str(_path(text, base)) if "/" in text else text


def _requirement(text: str, base: Path) -> str:
    return str(_path(text, base)) if text.startswith((".", "~")) else text


def _show_path(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def _show_program(program: str) -> str:
    """With a slash if it had one, lest it be looked for on PATH."""
    shown = _show_path(Path(program))
    return shown if "/" in shown else program


def _option(text: str, _: Path) -> tuple[str, Scalar]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise UsageError(f"{text!r} is no option; write KEY=VALUE, such as precision=bf16")
    return key, read_scalar(value)


def read_scalar(text: str) -> Scalar:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"-?(0|[1-9]\d{0,30})", text):
        return int(text)
    if re.fullmatch(r"-?(\d+\.\d*|\.\d+|\d+(?=e))(e[-+]?\d+)?", text) and math.isfinite(float(text)):
        return float(text)
    return text


def show_scalar(value: Scalar) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _setting(default: Any, *flag: Any, **more: Any) -> Any:
    metadata = {"flag": Flag(*flag, **more)}
    if isinstance(default, dict):
        return field(default_factory=dict, hash=False, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Settings:
    """What the shared flags and [tool.oddclip] say. New fields go last: callers may give them by position."""

    runtime: str = _setting(
        "local", "runtime", "local|docker", "where steps run (local)", _one_of("local", "docker")
    )
    device: str = _setting("cpu", "device", "cpu|cuda", "what steps train on (cpu)", _one_of("cpu", "cuda"))
    python: str | None = _setting(
        None, "python", "PATH", "run in this Python, not in the toolkit's lock", _program, _show_program
    )
    image: str | None = _setting(None, "image", "NAME", "run in this Docker image, unchanged")
    requirements: tuple[str, ...] = _setting(
        (), "with", "REQUIREMENT", "a release, git URL or checkout", _requirement, repeats=True
    )
    release: str | None = _setting(None, "release", "NAME", "another of the toolkit's locked releases")
    isolation: str = _setting(
        "fork", "isolation", "fork|process", "a fork or a fresh process for each case (fork)",
        _one_of("fork", "process"),
    )  # fmt: skip
    timeout: float | None = _setting(
        None, "timeout", "TIME", "the time limit of one case (120 s, or the step's own)", _time_limit,
        "{:g}".format,
    )  # fmt: skip
    memory: int | None = _setting(
        None, "memory", "SIZE", "the memory limit of one case, such as 4G", _memory_limit, format_size
    )
    seed: int = _setting(0, "seed", "N", "seeds the clips and the step (0)", _count(0, MOST_SEED))
    options: Mapping[str, Scalar] = _setting(
        {}, "option", "KEY=VALUE", "an option of the step", _option, repeats=True, short="-o"
    )
    alphabet: str | None = _setting(
        None, "alphabet", "LETTERS", "the letters of made-up transcripts (a to z)", _alphabet
    )
    strict: bool = _setting(False, "strict", None, "a validation error must name the clip", group="strict")
    network: bool = _setting(False, "network", None, "let the container reach the network")
    toolkit_folders: tuple[Path, ...] = _setting(
        (), "toolkits", "FOLDER", "a toolkit of your own, or a folder of them", _path, _show_path, True
    )
    case_paths: tuple[Path, ...] = _setting(
        (), "cases", "PATH", "a case file of your own, or a folder of them", _path, repeats=True,
        group="cases",
    )  # fmt: skip
    installs: Mapping[str, str] = field(default_factory=dict, hash=False)
    known: Path | None = _setting(
        None, "known", "PATH", "your own file of known failures, on top of the toolkits'", _path,
        group="known",
    )  # fmt: skip
    steps: tuple[str, ...] = ()  # what `oddclip run` runs when it is given no names
    base: Path = field(default_factory=Path.cwd)  # the folder of the user's own steps
    worker: int = 0  # this one's number among parallel workers, which picks its GPU
    no_known: bool = _setting(False, "no-known", None, "ignore all known failures", group="known")
    workers: int | None = _setting(
        None, "workers", "N", "runs at a time (one for each core; one on a GPU)", _count(1, 256),
        short="-n", group="workers",
    )  # fmt: skip
    force: bool = _setting(False, "force", None, "replace files that oddclip did not write", group="force")
    validation_errors: tuple[str, ...] = _setting(
        (), "validation-errors", "TYPE", "an exception type that is a clear error whatever its words",
        _class_name, repeats=True,
    )  # fmt: skip
    phase: str = _setting(
        "train", "phase", "train|valid|all", "the set that the odd clips go into (train)",
        _one_of(*PHASES, "all"),
    )  # fmt: skip
    ranks: int | None = _setting(
        None, "ranks", "N", "start N copies, with torchrun's variables", _count(1, MOST_RANKS)
    )
    updates: int | None = _setting(
        None, "updates", "N", "let a command go on for N updates", _count(1, 1_000_000)
    )
    row: str | None = _setting(None, "row", "TEMPLATE", "a line of {rows}, such as '{path}|{text}'", _row)
    loss: str | None = _setting(
        None, "loss", "PATTERN", "finds the loss in the log of a command without torch", _pattern
    )
    no_probes: bool = _setting(False, "no-probes", None, "do not check that each odd part reached the model")
    probes: bool = _setting(False, "probes", None, "probe every run of the search", group="probes")
    gpu_memory: int | None = _setting(
        None, "gpu-memory", "SIZE", "the GPU memory that torch may hold, such as 8G", _memory_limit,
        format_size,
    )  # fmt: skip
    guard: Path | None = _setting(
        None, "guard", "FILE.py", "put this file's validate() in front of the step", _path, _show_path
    )
    commands: Mapping[str, Step] = field(default_factory=dict, hash=False)  # the project's, by name
    given: frozenset[str] = field(default=frozenset(), compare=False)  # fields that the caller set

    @property
    def phases(self) -> tuple[str, ...]:
        return PHASES if self.phase == "all" else (self.phase,)


FLAGS = tuple(replace(each.metadata["flag"], dest=each.name) for each in fields(Settings) if each.metadata)
# A project cannot agree to lose files once and for all, and its options are a table.
_PROJECT_FLAGS = [flag for flag in FLAGS if flag.field not in ("force", "options")]

# Those of a run of cases, as opposed to one batch. They are no part of Settings.
OUTPUT_FLAGS = (
    Flag("results", "PATH", "write the results as JSON"),
    Flag("html", "PATH", "write the results as one self-contained page"),
    Flag("github", None, "write a job summary and annotations for GitHub Actions"),
    Flag("against", "RESULTS", "fail where a case that trained in these results no longer does"),
)
RUN_FLAGS = (
    Flag("record", None, "merge what ran into the known failures, and list what that accepts"),
    Flag("prune", None, "remove what was fixed from the known failures, and add nothing"),
    Flag("shard", "I/N", "run only this part of the cases, for a CI matrix"),
    Flag("repeat", "N", "run each case N times, with another seed each time"),
    *OUTPUT_FLAGS,
)


def load_settings(given: Mapping[str, Any], folder: Path, prefix: str = "--") -> Settings:
    """Lays `given` over the [tool.oddclip] of the nearest pyproject.toml from `folder` upward.

    `given` holds values by field, as the command line's text or as Python has them. Other keys, None and
    False are passed over. A wrong value raises UsageError, which names its flag with `prefix`.
    """
    table = _project_table(folder)
    values = _from_project(table) if table else {}
    for flag in FLAGS:
        value = given.get(flag.field)
        if value is None or value is False:
            continue
        place = flag.short if flag.short and prefix == "--" else prefix + flag.name
        several = value if isinstance(value, list | tuple) else [value]
        if flag.metavar is None:
            values[flag.field] = bool(value)
        elif not flag.repeats:
            values[flag.field] = flag.read(value, folder, place)
        elif flag.field == "options":
            pairs = (
                value.items()
                if isinstance(value, Mapping)
                else [flag.read(t, folder, place) for t in several]
            )
            values["options"] = values.get("options", {}) | checked_options(dict(pairs))
        else:
            earlier = () if flag.field == "requirements" else values.get(flag.field, ())
            values[flag.field] = (*earlier, *(flag.read(each, folder, place) for each in several))
    named = frozenset(flag.field for flag in FLAGS if given.get(flag.field) not in (None, False))
    return _reconcile(Settings(**values, base=folder, given=named), given, runtime_named="runtime" in values)


def by_field(named: Mapping[str, Any]) -> dict[str, Any]:
    """Python's keyword arguments for `load_settings`. A setting goes by its flag's name or its field's."""
    names = {name: flag.field for flag in FLAGS for name in (flag.name.replace("-", "_"), flag.field)}
    names["with_"] = names["with"]
    for name in named:
        if name not in names:
            raise UsageError(f"there is no setting {name!r}; {suggest(name, names)}")
    given = {names[name]: value for name, value in named.items()}
    return given | {"no_probes": True} if given.get("probes") is False else given


def checked_options(options: Mapping[str, Any]) -> dict[str, Scalar]:
    for name, value in options.items():
        if not isinstance(value, Scalar):
            raise UsageError(f"options: {name} is {value!r:.60}; give a str, an int, a float or a bool")
    return dict(options)


def flags_to_repeat(settings: Settings, options: Mapping[str, Scalar], release: str | None) -> list[str]:
    """Every flag that decides what runs or how it is judged, where it differs from its default."""
    settings = replace(settings, release=release, runtime="local" if settings.image else settings.runtime)
    words = []
    for flag in FLAGS:
        value = getattr(settings, flag.field)
        if flag.field == "options":
            words += option_flags(options)
        elif flag.group not in ("step", "strict") or value == getattr(Settings, flag.field):
            continue
        elif flag.metavar is None:
            words.append(f"--{flag.name}")
        else:
            for each in value if flag.repeats else [value]:
                words += [f"--{flag.name}", flag.show(each)]
    return words


def option_flags(options: Mapping[str, Scalar]) -> list[str]:
    return [part for name, value in options.items() for part in ("-o", f"{name}={show_scalar(value)}")]


def project_file(folder: Path) -> Path | None:
    candidates = (each / "pyproject.toml" for each in (folder, *folder.parents))
    return next((path for path in candidates if os.path.isfile(path)), None)


def _reconcile(settings: Settings, given: Mapping[str, Any], *, runtime_named: bool) -> Settings:
    """An image implies Docker, and a flag wins over the project's word on the same matter."""
    if given.get("runtime") == "local" and not given.get("image"):
        settings = replace(settings, image=None)
    if settings.image and (not runtime_named or (given.get("image") and not given.get("runtime"))):
        settings = replace(settings, runtime="docker")
    if {"probes", "no_probes"} <= settings.given:
        raise UsageError("--probes and --no-probes contradict each other; leave one of them out")
    if settings.probes and settings.no_probes:
        settings = replace(
            settings, probes="probes" in settings.given, no_probes="probes" not in settings.given
        )
    if settings.gpu_memory and settings.device != "cuda":
        if "gpu_memory" in settings.given:
            raise UsageError("--gpu-memory is for a GPU; add --device cuda, or use --memory")
        settings = replace(settings, gpu_memory=None)
    if settings.image and settings.runtime == "local":
        raise UsageError("--image runs in Docker, and --runtime is local; leave one of them out")
    return settings


def _project_table(folder: Path) -> Table | None:
    path = project_file(folder)
    # A project that does not mention oddclip is none of its business, even if its file is broken.
    if path is None or "oddclip" not in read_text(path):
        return None
    return read_table(path).table("tool").table("oddclip")


def _from_project(table: Table) -> dict[str, Any]:
    keys = {key: flag for flag in _PROJECT_FLAGS for key in (flag.name, flag.name.replace("-", "_"))}
    table.allow(*keys, "options", "installs", "steps", "commands")
    base = table.path.parent
    values = {
        flag.field: _value(table, replace(flag, name=key))
        for key, flag in keys.items()
        if key in table.values
    }
    installs = table.table("installs")
    return values | {
        "options": table.scalars("options"),
        "installs": {key: str(base / at_home(installs.require(key, str))) for key in installs.values},
        "steps": tuple(str(base / name) if ":" in name else name for name in _step_names(table)),
        "commands": load_commands(table.table("commands")),
    }


def _step_names(table: Table) -> tuple[str, ...]:
    if any(map(may_be_command, names := table.strings("steps"))):
        table.fail("steps", "holds a command; give it a name under [tool.oddclip.commands], and list that")
    return names


def _value(table: Table, flag: Flag) -> Any:
    place = f"{table.path}: {table.place}.{flag.name}"
    if flag.metavar is None:
        return table.require(flag.name, bool)
    if flag.repeats:
        return tuple(flag.read(each, table.path.parent, place) for each in table.strings(flag.name))
    value = table.values[flag.name]
    if isinstance(value, bool | list | dict):
        table.fail(flag.name, f"found {value!r:.60}; write one {flag.metavar}")
    return flag.read(value, table.path.parent, place)
