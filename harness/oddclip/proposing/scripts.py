"""A training script's parameters, from argparse, click, absl, dataclasses, Hydra or SpeechBrain."""

import ast
import os
import re
import warnings
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from oddclip.proposing.files import start_of

_TRAINS = re.compile(r"\.backward\(|Trainer\b|\.fit\(|\btrain\w*\(|\.apply_gradients\(|optimizer")
_STARTS = re.compile(r"__main__|parse_(?:known_)?arg|sys\.argv|hydra")
_NAMED_SO = re.compile(r"train|finetune|fine_tune")
_KEY = re.compile(r"( *)([\w-]+):(?: +(.*?))?(?: +#.*)?$")
# What every script with transformers' TrainingArguments takes.
_OF_TRAINER = {"--output_dir": True, "--per_device_train_batch_size": False}
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)

Style = Literal["flags", "hydra", "speechbrain"]


@dataclass(frozen=True)
class Parameter:
    """One thing that a script can be told."""

    spelling: str  # `--batch-size`; `model.batch_size=` for Hydra; a bare name for a positional one
    default: str | None = None
    required: bool = False
    is_switch: bool = False
    aliases: tuple[str, ...] = ()

    @property
    def is_positional(self) -> bool:
        return not self.spelling.startswith("-") and not self.spelling.endswith("=")


@dataclass(frozen=True)
class Script:
    """A file that looks as if it trains when it is run."""

    path: Path
    source: str
    style: Style
    parameters: tuple[Parameter, ...]

    @property
    def is_named_so(self) -> bool:
        return bool(_NAMED_SO.search(self.path.stem))


def read_script(path: Path, root: Path) -> Script | None:
    """None unless it can be started, and trains. SpeechBrain's parameters are in a file that a call names."""
    source = start_of(path)
    if not _STARTS.search(source) or not (_TRAINS.search(source) or _NAMED_SO.search(path.stem)):
        return None
    if (tree := _parse(source)) is None:
        return None
    if "load_hyperpyyaml" in source:
        return Script(path, source, "speechbrain", ())
    for call in _calls(tree):
        if re.search(r"hydra\.main$|hydra_runner$", ast.unparse(call.func)):
            folder = path.parent / (_keyword(call, "config_path") or "")
            config = config_named(folder, _keyword(call, "config_name") or "")
            return Script(path, source, "hydra", tuple(hydra_parameters(config)) if config else ())
    parts = [tree, *_imported(tree, path, root)]
    parameters = [each for part in parts for call in _calls(part) if (each := _declared(call))]
    if "HfArgumentParser" in source:
        parameters += _of_dataclasses([*tree.body, *parts], source)
    return Script(path, source, "flags", tuple(parameters))


@lru_cache(maxsize=256)
def _parse(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _calls(node: ast.AST) -> list[ast.Call]:
    return sorted(
        (each for each in ast.walk(node) if isinstance(each, ast.Call)), key=lambda each: each.lineno
    )


def _imported(
    tree: ast.Module, path: Path, root: Path, names: Container[str] | None = None
) -> Iterator[ast.AST]:
    """The project's functions and classes that a file imports by name, since they may declare its flags."""
    for line in (each for each in tree.body if isinstance(each, ast.ImportFrom)):
        wanted = {each.name for each in line.names if names is None or each.name in names or each.name == "*"}
        folders = (
            path.parents[line.level - 1 : line.level] if line.level else [path.parent, root, root / "src"]
        )
        stems = (folder.joinpath(*(line.module or "").split(".")) for folder in folders if wanted)
        files = (file for stem in stems for file in (Path(f"{stem}.py"), stem / "__init__.py"))
        if (file := next(filter(os.path.isfile, files), None)) and (module := _parse(start_of(file))):
            if "*" in wanted and names is not None:
                wanted = {
                    each.name for each in module.body if isinstance(each, _DEFINITIONS) and each.name in names
                }
            yield from (
                each for each in module.body if isinstance(each, _DEFINITIONS) and each.name in wanted
            )
            if names is None and file.name == "__init__.py":
                yield from _imported(module, file, root, wanted)


def config_named(folder: Path, name: str) -> Path | None:
    paths = (folder / f"{name}{suffix}" for suffix in (".yaml", ".yml", ""))
    return next(filter(os.path.isfile, paths), None)


def hydra_parameters(config: Path, prefix: str = "") -> Iterator[Parameter]:
    """The keys of a config, and of the groups that its defaults choose."""
    text = start_of(config)
    defaults = re.search(r"^defaults:.*\n((?:[ -].*\n|\n)*)", text, re.MULTILINE) if not prefix else None
    for group, name in re.findall(r"- +([\w/]+): +([\w.-]+)", defaults[1] if defaults else ""):
        if chosen := config_named(config.parent / group.strip("/"), name):
            is_global = "@package _global_" in start_of(chosen)
            yield from hydra_parameters(
                chosen, "." if is_global else group.strip("/").replace("/", ".") + "."
            )
    for key, value in yaml_values(text):
        yield Parameter(f"{prefix}{key}=".lstrip("."), None if value == "???" else value, value == "???")


def speechbrain_parameters(hparams: Path) -> Iterator[Parameter]:
    """Its top-level keys, each of which is a flag."""
    for key, value in yaml_values(start_of(hparams)):
        if "." not in key and not value.startswith(("!new", "!name", "!apply")):
            is_open = value == "!PLACEHOLDER"
            yield Parameter(f"--{key}", None if is_open else value, is_open)


def yaml_values(text: str) -> Iterator[tuple[str, str]]:
    """Dotted keys with their values as written. By indentation, since a loader needs every custom tag."""
    parents: list[tuple[int, str]] = []
    for line in text.splitlines():
        if item := re.match(r"( *)- ", line):
            parents = [*(each for each in parents if each[0] < len(item[1])), (len(item[1]), "-")]
        elif found := _KEY.match(line):
            depth, key, value = len(found[1]), found[2], (found[3] or "").strip()
            parents = [*(each for each in parents if each[0] < depth), (depth, key)]
            if value[:1] not in ("", "#") and all(name != "-" for _, name in parents):
                yield ".".join(name for _, name in parents), value.strip("'\"")


def _declared(call: ast.Call) -> Parameter | None:
    function = ast.unparse(call.func)
    names = [
        each.value for each in call.args if isinstance(each, ast.Constant) and isinstance(each.value, str)
    ]
    if not names:
        return None
    if re.search(r"\bDEFINE_\w+$", function):
        default = _literal(call.args[1]) if call.args[1:] else None
        return Parameter(f"--{names[0]}", default, is_switch="bool" in function)
    if not re.search(r"add_argument$|click\.(?:option|argument)$", function):
        return None
    flags = sorted((name for name in names if name.startswith("-")), key=len, reverse=True) or names[:1]
    is_optional = _keyword(call, "nargs") in ("?", "*")
    return Parameter(
        flags[0],
        _keyword(call, "default"),
        _keyword(call, "required") == "True" or not (flags[0].startswith("-") or is_optional),
        (_keyword(call, "action") or "").startswith("store_") or _keyword(call, "is_flag") == "True",
        tuple(flags[1:]),
    )


def _of_dataclasses(nodes: Iterable[ast.AST], source: str) -> Iterator[Parameter]:
    for each in (each for each in nodes if isinstance(each, ast.ClassDef) and "Argument" in each.name):
        for line in each.body:
            if isinstance(line, ast.AnnAssign) and isinstance(line.target, ast.Name):
                value, is_switch = line.value, ast.unparse(line.annotation) == "bool"
                if isinstance(value, ast.Call):
                    is_open = not any((word.arg or "").startswith("default") for word in value.keywords)
                    is_open = is_open and ast.unparse(value.func).rpartition(".")[2] == "field"
                    yield Parameter(f"--{line.target.id}", _keyword(value, "default"), is_open, is_switch)
                else:
                    yield Parameter(f"--{line.target.id}", _literal(value), value is None, is_switch)
    if "TrainingArguments" in source:
        yield from (Parameter(name, required=required) for name, required in _OF_TRAINER.items())
        yield Parameter("--do_train", is_switch=True)


def _keyword(call: ast.Call, name: str) -> str | None:
    return next((_literal(each.value) for each in call.keywords if each.arg == name), None)


def _literal(node: ast.expr | None) -> str | None:
    if isinstance(node, ast.Call) and len(node.args) == 1 and ast.unparse(node.func).endswith("Path"):
        node = node.args[0]
    return str(node.value) if isinstance(node, ast.Constant) and node.value is not None else None
