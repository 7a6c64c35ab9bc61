"""A step given as a training command, with placeholders where its data goes."""

import difflib
import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from oddclip.clips.clip import ClipSpec, SyntheticClip
from oddclip.errors import UsageError
from oddclip.files.tables import Scalar
from oddclip.files.text import read_text
from oddclip.toolkits.toolkit import Command, Step, Toolkit

FORMS = (
    "nemo", "funasr", "wenet", "kaldi", "lhotse", "audiofolder", "speechbrain", "fairseq", "ljspeech",
    "folder", "rows",
)  # fmt: skip
# The forms whose rows can say what these keys of a clip do.
_SEGMENTED = ("nemo", "wenet", "kaldi", "lhotse")
FORMS_WITH = {
    "offset": _SEGMENTED,
    "within": _SEGMENTED,
    "supervisions": ("lhotse",),
    "omit=audio": (*_SEGMENTED, "funasr"),
    "omit=text": (*_SEGMENTED, "funasr", "audiofolder"),
}
OPEN = "FILL_IN"  # in a command that `init` proposes, for a value that only the user knows
_DATA = {f"{form}{suffix}": form for form in FORMS for suffix in ("", ":train", ":valid", ":folder")}
_KNOWN = (*_DATA, "count", "out", "device", "seed", "ranks", "shared", "here")
FILLED = "filled:"
_BRACES = re.compile(rf"(?<!\$)\{{({FILLED}[^{{}}]+|[\w:-]+)\}}")
_MOST_TEMPLATE_BYTES = 1 << 20
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_OPERATOR = re.compile(r"\d?[<>]+&?\d?|[|&;]+|`|\$\(")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_FILED_NAME = re.compile(r"command-[0-9a-f]{10}")


def is_command(name: str, base: Path) -> bool:
    """Whether `name` is meant as a command, even a wrong one, and not as a file or a toolkit's step."""
    if os.path.isfile(base / name.rpartition(":")[0].rstrip(":")) or os.path.isfile(base / name):
        return False
    if any(each in _KNOWN or each.startswith(FILLED) or _meant(each) for each in _BRACES.findall(name)):
        return True
    first, *rest = name.split() or [""]
    is_program = first.startswith("python") or os.path.isfile(base / first) or shutil.which(first)
    return bool(rest and (is_program or _ASSIGNMENT.match(first) or rest[0].startswith("-") or first == "cd"))


def parse_command(
    text: str, folder: Path, options: Mapping[str, Scalar] | None = None, prepare: Sequence[str] = ()
) -> Command:
    """`options` are the step's own, with their defaults, and `prepare` the commands that run before it.

    Raises UsageError for what only a shell could run, for a missing or misspelt placeholder, and for an
    option that has none.
    """
    text, options = _joined(text), options or {}
    words, before = _split(text), tuple(tuple(_split(_joined(each))) for each in prepare)
    names = _BRACES.findall(" ".join([*prepare, text]))
    for name in names:
        if (
            name not in (*_KNOWN, *options)
            and not name.startswith((FILLED, "--"))
            and (meant := _meant(name))
        ):
            raise UsageError(f"{{{name}}} is no placeholder; did you mean {{{meant}}}?")
    paths = [name.removeprefix(FILLED) for name in names if name.startswith(FILLED)]
    templates = {name: content for path in paths for name, content in _templates_at(path, folder).items()}
    names += _BRACES.findall("\n".join(templates.values()))
    _check_options(options, names)
    forms = tuple(dict.fromkeys(_DATA[name] for name in names if name in _DATA))
    if not forms:
        choices = ", ".join(f"{{{form}}}" for form in FORMS)
        raise UsageError(f"the command has no placeholder for its data; write one of {choices} in its place")
    variables = []
    while words and _ASSIGNMENT.match(words[0]):
        name, _, value = words.pop(0).partition("=")
        variables.append((name, value))
    if not words:
        raise UsageError(
            "the command sets environment variables and names no program; add one, such as python train.py"
        )
    if not all(each and not _ASSIGNMENT.match(each[0]) for each in before):
        raise UsageError("`prepare` must start with a program; the command's own NAME=value holds for it too")
    text = shlex.join(shlex.split(text)) if "\n" in text else text
    return Command(
        text, tuple(words), tuple(variables), forms, folder, prepare=before, templates=(*templates.items(),)
    )


def _joined(text: str) -> str:
    return re.sub(r"[ \t]*\\\r?\n\s*", lambda found: " " if found[0].strip("\\\r\n") else "", text.strip())


def _split(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"the command cannot be split into words ({error}); check its quotes") from None
    if operator := _OPERATOR.search(_QUOTED.sub("_", text)):
        raise UsageError(
            f"the command holds the shell operator {operator[0]}, and no shell runs it; leave that part out, "
            "or put it in a script and give `bash script.sh {nemo}`"
        )
    return words


def _templates_at(name: str, folder: Path) -> dict[str, str]:
    """The text of the file, or of each file in the folder, by its path from `folder`."""
    path, placeholder = folder / name, f"{{{FILLED}{name}}}"
    if os.path.isabs(name) or ".." in Path(name).parts:
        raise UsageError(f"{placeholder} leads out of {folder}; give a path within it")
    files = sorted(filter(Path.is_file, path.iterdir() if os.path.isdir(path) else [path]))
    if not files:
        raise UsageError(f"{placeholder}: there is no file at {path}; give its path from {folder}")
    if sum(each.stat().st_size for each in files) > _MOST_TEMPLATE_BYTES:
        raise UsageError(f"{placeholder} holds over 1 MiB; name the config file alone")
    return {str(each.relative_to(folder)): read_text(each) for each in files}


def _check_options(options: Mapping[str, Scalar], placeholders: Sequence[str]) -> None:
    switches = {_option_of(each): each for each in placeholders if each.startswith("--")}
    for name, switch in switches.items():
        if not isinstance(options.get(name), bool):
            raise UsageError(f"{{{switch}}} needs an option to turn it on; declare {name} = false")
    for name in options:
        if name in _KNOWN:
            raise UsageError(f"the option {name} has the name of a placeholder; choose another")
        if name not in (*placeholders, *switches):
            raise UsageError(f"the option {name} would do nothing; write {{{name}}} where its value goes")


def _option_of(switch: str) -> str:
    return switch.removeprefix("--").replace("-", "_")


def command_step(text: str, folder: Path) -> Step:
    """A command without a name goes by its text."""
    command = parse_command(text, folder)
    return Step(command.text, Toolkit("command", folder), None, options={}, command=command)


def unsayable_key(step: Step, clips: Iterable[ClipSpec]) -> str | None:
    """The first key of FORMS_WITH that a clip has and that the step's datasets cannot tell it."""
    for clip in dict.fromkeys(clips):
        for key in clip.row_keys if isinstance(clip, SyntheticClip) else ():
            name = f"omit={getattr(clip, key)}" if key == "omit" else key
            if not step.command or not set(step.command.forms) <= set(FORMS_WITH[name]):
                return name
    return None


def filed_name(step: Step) -> str | None:
    """What files call a command that has no name, since a file may refer to a command but never supply it."""
    if step.command is None or step.id != step.command.text:
        return None
    words = ascii((step.command.variables, step.command.words))
    return f"command-{hashlib.sha256(words.encode()).hexdigest()[:10]}"


def is_filed_name(name: str) -> bool:
    return _FILED_NAME.fullmatch(name) is not None


def fill(text: str, values: Mapping[str, str], *, for_a_shell: bool = False) -> str:
    """With each placeholder replaced by its value. The value of FILLED is the folder of the filled files."""

    def value_of(found: re.Match[str]) -> str:
        name = found[1]
        if name.startswith("--") and _option_of(name) in values:
            return name if values[_option_of(name)] == "true" else ""
        if name.startswith(FILLED):
            value = os.path.join(values[FILLED], name.removeprefix(FILLED))
        elif (value := values.get(name, found[0])) == found[0]:
            return value
        return shlex.quote(value) if for_a_shell else value

    return _BRACES.sub(value_of, text)


def fill_words(words: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """A switch that is off leaves no word."""
    is_shell = os.path.basename(words[0]) in ("sh", "bash", "dash", "zsh")
    filled = (
        (word, fill(word, values, for_a_shell=is_shell and bool(re.fullmatch(r"-\w*c", before))))
        for before, word in zip(("", *words), words, strict=False)
    )
    return [new for word, new in filled if new or not word.startswith("{--")]


def lasting_variables(command: Command) -> dict[str, str]:
    """Those that its worker must start with, since Python and libraries read them as they load.

    Not those that differ between cases, choose what is imported, or lead into the project.
    """
    project = str(project_of(command))
    return {
        name: value
        for name, value in command.variables
        if name not in ("PATH", "PYTHONPATH") and not _BRACES.search(value) and project not in value
    }


def project_of(command: Command) -> Path:
    """The folder that it must leave as it was: its repository, or else where it is called from.

    For a bundled command that is its toolkit's folder, wherever oddclip happens to be installed.
    """
    folder = command.folder.resolve()
    for sign in () if command.is_bundled else (".git", "pyproject.toml"):
        found = (each for each in (folder, *folder.parents) if os.path.exists(each / sign))
        if (root := next(found, None)) and root not in (Path.home(), Path("/")):
            return root
    return folder


def _meant(name: str) -> str | None:
    """The placeholder that `name` is a slip for."""
    stem, _, suffix = name.lower().replace("-", ":").replace("_", ":").partition(":")
    near = [each for each in _KNOWN if ":" not in each and abs(len(each) - len(stem)) <= 1]
    found = next(iter(difflib.get_close_matches(stem, near, 1, 0.75)), None)
    if found is None or not suffix:
        return found
    is_set = found in FORMS and (":" in name or suffix in ("valid", "train"))
    ending = {"train": "", "folder": ":folder", "dir": ":folder"}.get(suffix, ":valid")
    return found + ending if is_set else None
