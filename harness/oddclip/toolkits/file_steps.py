"""A step given as path/to/file.py:function, with no toolkit.toml."""

import os
import re
from pathlib import Path

from oddclip.cases.case import may_be_command
from oddclip.errors import UsageError, suggest
from oddclip.files.paths import at_home
from oddclip.files.text import read_text
from oddclip.toolkits.commands import filed_name
from oddclip.toolkits.toolkit import Function, Step, Toolkit


def is_file_step(name: str) -> bool:
    return (":" in name or name.endswith(".py")) and not may_be_command(name)


def names_step(written: str, step: Step, holder: Path) -> bool:
    """Whether a name in the file `holder` means `step`, from whichever folder oddclip was called."""
    if written in (step.id, filed_name(step)):
        return True
    file, _, function = written.rpartition(":")
    if step.function is None or not is_file_step(step.id) or function != step.function.name:
        return False
    nearest = next(filter(os.path.isfile, (folder / file for folder in holder.resolve().parents)), None)
    return nearest is not None and nearest.resolve() == step.function.file.resolve()


def portable_name(step: Step, holder: Path) -> str:
    """The name to write in `holder`, which must hold no path of one machine or of one caller's folder."""
    if step.function is None:
        return filed_name(step) or step.id
    if not is_file_step(step.id) or not step.id.startswith(("/", "../")):
        return step.id
    file = os.path.relpath(step.function.file.resolve(), holder.resolve().parent)
    return f"{file}:{step.function.name}"


def file_step(name: str, base: Path) -> Step:
    name = name.replace(".py::", ".py:")  # as pytest spells it
    file, _, function = name.rpartition(":") if ":" in name else (name, "", "")
    path = Path(os.path.abspath(base / at_home(file)))
    if not path.is_file():
        nearby = [str(Path(file).with_name(each.name)) for each in path.parent.glob("*.py")] if file else []
        remedy = suggest(file, nearby) if nearby else "write a step as path/to/file.py:function"
        raise UsageError(f"{file or name}: there is no such file; {remedy}")
    # Read as text: the file may be for another Python, and importing it would run it.
    source = read_text(path)
    mentioned = function.isidentifier() and (re.search(rf"\b{function}\b", source) or "import *" in source)
    if not mentioned:
        defined = [f"{file}:{each}" for each in re.findall(r"^def ([^\W_]\w*)", source, re.MULTILINE)]
        problem = f"has no function {function!r}" if function else "name a function in it"
        raise UsageError(f"{file}: {problem}; {suggest(name, defined)}")
    # One spelling for each step, since known failures are filed under it.
    shown = path.relative_to(base) if path.is_relative_to(base) else Path(os.path.normpath(file))
    return Step(f"{shown}:{function}", Toolkit(str(shown), path.parent), Function(path, function))
