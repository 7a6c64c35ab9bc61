"""A step given as a training command, with placeholders where its data goes."""

import difflib
import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from oddclip.clips.clip import ClipSpec, SyntheticClip
from oddclip.errors import UsageError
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
_DATA = {f"{form}{suffix}": form for form in FORMS for suffix in ("", ":train", ":valid")}
_KNOWN = (*_DATA, "count", "out", "device", "seed", "ranks", "shared")
_BRACES = re.compile(r"(?<!\$)\{([\w:-]+)\}")
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_OPERATOR = re.compile(r"\d?[<>]+&?\d?|[|&;]+|`|\$\(")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_FILED_NAME = re.compile(r"command-[0-9a-f]{10}")


def is_command(name: str, base: Path) -> bool:
    """Whether `name` is meant as a command, even a wrong one, and not as a file or a toolkit's step."""
    if os.path.isfile(base / name.rpartition(":")[0].rstrip(":")) or os.path.isfile(base / name):
        return False
    if any(each in _KNOWN or _meant(each) for each in _BRACES.findall(name)):
        return True
    first, *rest = name.split() or [""]
    is_program = first.startswith("python") or os.path.isfile(base / first) or shutil.which(first)
    return bool(rest and (is_program or _ASSIGNMENT.match(first) or rest[0].startswith("-") or first == "cd"))


def parse_command(text: str, folder: Path) -> Command:
    """Raises UsageError for what only a shell could run, and for a missing or misspelt placeholder."""
    text = re.sub(r"[ \t]*\\\r?\n\s*", lambda found: " " if found[0].strip("\\\r\n") else "", text.strip())
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"the command cannot be split into words ({error}); check its quotes") from None
    if operator := _OPERATOR.search(_QUOTED.sub("_", text)):
        raise UsageError(
            f"the command holds the shell operator {operator[0]}, and no shell runs it; leave that part out, "
            "or put it in a script and give `bash script.sh {nemo}`"
        )
    names = _BRACES.findall(text)
    for name in names:
        if name not in _KNOWN and (meant := _meant(name)):
            raise UsageError(f"{{{name}}} is no placeholder; did you mean {{{meant}}}?")
    forms = tuple(dict.fromkeys(_DATA[name] for name in names if name in _DATA))
    if not forms:
        choices = ", ".join(f"{{{form}}}" for form in FORMS)
        raise UsageError(f"the command has no placeholder for its data; write one of {choices} in its place")
    variables = []
    while words and _ASSIGNMENT.match(words[0]):
        name, _, value = words.pop(0).partition("=")
        variables.append((name, value))
    if not words:
        raise UsageError("the command sets variables and names no program; add one, such as python train.py")
    text = shlex.join(shlex.split(text)) if "\n" in text else text
    return Command(text, tuple(words), tuple(variables), forms, folder)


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


def fill(command: Command, values: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The command's variables and words, with each placeholder replaced by its value."""

    def filled(word: str, is_script: bool = False) -> str:
        quote = shlex.quote if is_script else str
        return _BRACES.sub(lambda found: quote(values[found[1]]) if found[1] in values else found[0], word)

    is_shell = os.path.basename(command.words[0]) in ("sh", "bash", "dash", "zsh")
    pairs = zip(("", *command.words), command.words, strict=False)
    words = [filled(word, is_shell and bool(re.fullmatch(r"-\w*c", before))) for before, word in pairs]
    return {name: filled(value) for name, value in command.variables}, words


def lasting_variables(command: Command) -> dict[str, str]:
    """Those that its worker must start with, since Python and libraries read them as they load.

    Not those that differ between cases, choose what is imported, or lead into the project.
    """
    project = str(project_of(command.folder.resolve()))
    return {
        name: value
        for name, value in command.variables
        if name not in ("PATH", "PYTHONPATH") and not _BRACES.search(value) and project not in value
    }


def project_of(folder: Path) -> Path:
    """The folder that a command must leave as it was: its repository, or else where it is called from."""
    for sign in (".git", "pyproject.toml"):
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
    return (found if suffix == "train" else f"{found}:valid") if is_set else None
