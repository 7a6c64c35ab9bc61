"""Puts a script, a call of it and its data together into a command with placeholders."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from oddclip.errors import UsageError
from oddclip.proposing.calls import Call, calls_in
from oddclip.proposing.files import project_files, start_of
from oddclip.proposing.forms import Form, form_in_code, form_of_data
from oddclip.proposing.scripts import (
    Parameter,
    Script,
    config_named,
    hydra_parameters,
    read_script,
    speechbrain_parameters,
)
from oddclip.toolkits.commands import OPEN, parse_command
from oddclip.units import listed

MOST_SCRIPTS, MOST_READERS, MOST_MANIFESTS = 3000, 20, 50

_SET = (
    r"(?:_(?:data|dataset(?:_name)?|ds|set|manifests?|files?|filepath|filelist|paths?|dir|folder|list|jsonl?|csv|tsv"
    r"|cuts|scp))*"
)
_OF_SET = r"(?:^|(?:data|dataset|ds|manifests?|paths?|files?|list|model)_)"
# Matched against a name in lower case with underscores. The first role that fits is taken.
_ROLES = {
    "train": rf"{_OF_SET}train(?:ing)?{_SET}$",
    "valid": rf"{_OF_SET}(?:valid|validation|val|dev|eval|cv){_SET}$",
    "count": r"^(?!.*(?:valid|val_|eval|test|dev_|max_|min_)).*(?:batch_?size|^bs|^batch)$",
    "out": r"(?:^|_)(?:(?:output|out|exp|save|checkpoints?|ckpt|work|run)_(?:dir|folder|root)|outdir)$"
    r"|^out(?:put)?$",
    "device": r"^device$",
    "data": r"^(?:data_)?(?:data|dataset|manifest|corpus|filelist|audio|wav)"
    r"(?:_(?:dir|folder|root|path|file|name))?$",
}
_MANIFESTS = (".json", ".jsonl", ".csv", ".tsv", ".txt", ".list", ".scp", ".gz")
_CONFIGS = (".yaml", ".yml", ".json", ".toml")
_SMALL = ("small", "mini", "tiny")
_UNUSABLE = re.compile(r"\$|<.*>|/path/to|/your|\.\.\.")
# These would publish, or carry on from a run that is not this one.
_LEFT_OUT = re.compile(r"push_to_hub|hub_|resume|wandb|report_to|token$|fp16")


@dataclass(frozen=True)
class Proposal:
    """A command for the project's pyproject.toml, and what its owner should know about it."""

    script: str  # from the project's folder
    command: str
    row: str | None
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Argument:
    parameter: Parameter
    values: tuple[str, ...]

    @property
    def words(self) -> list[str]:
        name = self.parameter.spelling
        if name.endswith("="):
            return [name + ",".join(self.values)]
        return list(self.values) if self.parameter.is_positional else [name, *self.values]


def propose(root: Path, within: Path) -> Proposal | None:
    """For the likeliest script in `within` that takes its data as an argument. Paths start from `root`."""
    files = list(project_files(within))
    calls = list(calls_in(files))
    sources = islice((file for file in files if file.suffix == ".py"), MOST_SCRIPTS)
    ranked = []
    for script in filter(None, (read_script(each, root) for each in sources)):
        own = [call for call in calls if _starts(call, script, root)]
        call = max(own, key=_merit, default=None)
        arguments = _arguments(script, call, root)
        if roles := {_role(each.parameter) for each in arguments} & {"train", "data"}:
            is_other = re.search(r"eval|infer|decode|test|export|prep|transcribe|tokeniz", script.path.stem)
            is_aside = re.search(r"(?i)tokeniz|\blm\b", str(script.path.relative_to(root)))
            rank = (
                bool(is_other),
                not script.is_named_so,
                bool(is_aside),
                call is None,
                "train" not in roles,
            )
            ranked.append((rank, script, call, arguments))
    ranked.sort(key=lambda each: each[0])
    if not ranked or ranked[0][0][0]:
        return None
    _, script, call, arguments = ranked[0]
    proposal = _propose(script, call, arguments, root, files)
    if others := [os.path.relpath(each.path, root) for rank, each, _, _ in ranked[1:] if not rank[0]]:
        return replace(proposal, notes=(*proposal.notes, f"other scripts that train: {listed(others, 5)}"))
    return proposal


def _merit(call: Call) -> tuple[int, int]:
    """The smallest model, since each case builds it anew; then the fullest call."""
    usable = [each for each in call.arguments if not _UNUSABLE.search(each)]
    configs = [each for each in usable if each.endswith(_CONFIGS)]
    words = set(re.findall("[a-z]+", " ".join(Path(each).stem for each in configs).lower()))
    smallness = max((place for place, size in enumerate(_SMALL, 1) if size in words), default=0)
    return smallness, sum(not _LEFT_OUT.search(each) for each in usable)


def _starts(call: Call, script: Script, root: Path) -> bool:
    folders = [call.file.parent, root, *([root / "src"] if call.is_module else [])]
    return any(Path(os.path.normpath(folder / call.target)) == script.path for folder in folders)


def role_of(flag: str) -> str | None:
    """Which of _ROLES a flag has, by its name alone."""
    name = re.sub(r"\W+", "_", flag).strip("_").lower()
    return next((role for role, pattern in _ROLES.items() if re.search(pattern, name)), None)


def _role(parameter: Parameter) -> str | None:
    role = role_of(parameter.spelling)
    is_no_path = re.fullmatch(r"(?i)true|false|[\d.]+", parameter.default or "")
    return None if parameter.is_switch or (is_no_path and role not in ("count", "device")) else role


def _arguments(script: Script, call: Call | None, root: Path) -> list[_Argument]:
    """Every parameter, with the values that the call gives it. Those of the call come first, in its order."""
    words = [_from_root(word, call, root) for word in call.arguments] if call else []
    parameters = list(script.parameters)
    if script.style == "speechbrain":
        beside = sorted((script.path.parent / "hparams").glob("*.yaml"))
        if not (words and os.path.isfile(root / words[0])):
            words = [os.path.relpath(each, root) for each in beside[:1]]
        parameters = [Parameter("hparams"), *speechbrain_parameters(root / words[0])] if words else []
    given = dict(_given(words, parameters, script))
    if script.style == "hydra":
        chosen = {each.spelling.replace("_", "-"): values for each, values in given.items()}
        folder, name = (next(iter(chosen.get(f"--config-{key}", ())), "") for key in ("path", "name"))
        if folder and (config := config_named(script.path.parent / folder, name)):
            parameters = list(hydra_parameters(config))
            given = dict(_given(words, parameters, script))
    rest = {each.spelling: each for each in parameters if each not in given}
    return [_Argument(*each) for each in given.items()] + [_Argument(each, ()) for each in rest.values()]


def _from_root(word: str, call: Call, root: Path) -> str:
    """A call's paths may start from its own folder."""
    name, equals, value = word.rpartition("=")
    beside = call.file.parent / value
    is_config_path = name.replace("_", "-") == "--config-path"  # which starts from the script
    if value and not is_config_path and not os.path.exists(root / value) and os.path.exists(beside):
        return name + equals + os.path.relpath(beside, root)
    return word


def _given(
    words: Sequence[str], parameters: Sequence[Parameter], script: Script
) -> Iterator[tuple[Parameter, tuple[str, ...]]]:
    known = {name: each for each in parameters for name in (each.spelling, *each.aliases)}
    positional, rest = [each for each in parameters if each.is_positional], list(words)
    while rest:
        word = rest.pop(0)
        name, equals, value = word.partition("=")
        if re.match(r"--?[A-Za-z]", word):
            parameter, values = known.get(name, Parameter(name)), [value] if equals else []
            most = 0 if equals or parameter.is_switch else 1 if positional or script.style == "hydra" else 99
            while rest and len(values) < most and not re.match(r"--?[A-Za-z]|\$[@*]$", rest[0]):
                values.append(rest.pop(0))
            yield parameter if values else replace(parameter, is_switch=True), tuple(values)
        elif equals:
            yield known.get(f"{name}=", Parameter(f"{name}=")), (value,)
        else:
            yield positional.pop(0) if positional else Parameter(word), (word,)


def _propose(
    script: Script, call: Call | None, arguments: Sequence[_Argument], root: Path, files: Sequence[Path]
) -> Proposal:
    roles = {each: _role(each.parameter) for each in arguments}
    if "out" not in roles.values():  # beside a flag for the output, this one would be a pretrained model
        roles |= {each: "out" for each in arguments if re.fullmatch("--model.dir", each.parameter.spelling)}
    main = "train" if "train" in roles.values() else "data"
    data = next(each for each in arguments if roles[each] == main)
    form, source = _form(script, data, root, files)
    fields = {role: f"{{{role}}}" for role in ("count", "out", "device")}
    fields |= {main: f"{{{form.name}}}", "valid": f"{{{form.name}:valid}}"}
    name = os.path.relpath(script.path, root)
    words = (
        ["python", "-m", call.target[:-3].replace("/", ".")] if call and call.is_module else ["python", name]
    )
    filled, wanting = set(), []
    for argument in arguments:
        parameter, role = argument.parameter, roles[argument]
        is_usable = argument.values and not any(map(_UNUSABLE.search, argument.values))
        is_called = _is_in(parameter, call)
        if role in fields and (role not in filled or argument.values):
            filled.add(role)
            words += replace(argument, values=(fields[role],)).words
        elif _LEFT_OUT.search(parameter.spelling) and not parameter.required:
            continue
        elif is_usable or (parameter.is_switch and (is_called or parameter.spelling == "--do_train")):
            words += [] if parameter.is_switch and parameter.spelling in words else argument.words
        elif parameter.required:
            wanting.append(parameter.spelling.rstrip("="))
            words += replace(argument, values=(OPEN,)).words
    notes = [f"{{{form.name}}} is {source}"]
    notes += [f"write a value in place of {OPEN} for {listed(wanting, 10)}"] if wanting else []
    if call:
        notes.append(f"its other arguments are from {os.path.relpath(call.file, root)}")
    if call and call.is_distributed:
        notes.append(
            "it is started on several ranks there; give --ranks 2, or --ranks 1 if it only needs a group"
        )
    if "count" not in filled:
        notes.append("no flag for the batch size was found; if there is one, pass {count} to it")
    command = " ".join(
        word if re.fullmatch(r"[\w{}@%+=:,./-]+", word) else shlex.quote(word) for word in words
    )
    try:
        parse_command(command, root)
    except UsageError as error:
        raise UsageError(f"{name} trains, but no command could be made for it: {error}") from None
    return Proposal(name, command, form.row, tuple(notes))


def _is_in(parameter: Parameter, call: Call | None) -> bool:
    return call is not None and not {parameter.spelling, *parameter.aliases}.isdisjoint(call.arguments)


def _form(script: Script, data: _Argument, root: Path, files: Sequence[Path]) -> tuple[Form, str]:
    """The form, and how it is known."""
    for value in filter(None, (*data.values, data.parameter.default)):
        for path in (root / value, script.path.parent / value):
            if form := form_of_data(path):
                return form, f"the format of {os.path.relpath(path, root)}"
    imported = _words_of_imports(script.source)
    modules = [file for file in files if file.suffix == ".py" and file.stem in imported]
    # A package hands on what its modules define.
    for package in (file for file in files if file.name == "__init__.py" and file.parent.name in imported):
        inner = _words_of_imports(start_of(package))
        modules += [file for file in files if file.parent == package.parent and file.stem in inner]
    for file in [script.path, *modules[:MOST_READERS]]:
        if form := form_in_code(start_of(file)):
            return form, f"what {os.path.relpath(file, root)} seems to read"
    manifests = [
        file for file in files if file.suffix in _MANIFESTS and "train" in str(file.relative_to(root))
    ]
    for file in manifests[:MOST_MANIFESTS]:
        if form := form_of_data(file.parent if file.name == "wav.scp" else file):
            return form, f"the format of {os.path.relpath(file, root)}"
    return Form("nemo"), "a guess, since nothing showed the format; take another placeholder if it is wrong"


def _words_of_imports(source: str) -> set[str]:
    return set(re.findall(r"\w+", " ".join(re.findall(r"^\s*(?:from|import) .*", source, re.MULTILINE))))
