"""How a project says that its script is started: in its README, its shell scripts or its Makefile."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from oddclip.proposing.files import start_of

_SUFFIXES = (".md", ".rst", ".sh", ".bash", ".slurm", ".sbatch")
_LAUNCHER = re.compile(r"(?:^|[\s/`])(?:python[\d.]*|torchrun|accelerate|deepspeed|uv run)\s")
_ASSIGNMENT = re.compile(r"""^\s*(?:export +)?(\w+)=("[^"`]*"|'[^']*'|[^\s;`(]*)(?=[\s;]|$)""")
_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^{}]*))?\}|\$(\w+)")
_OPERATOR = re.compile(r"""'[^']*'|"[^"]*"|( \d?>|\||;|&|`| #)""")


@dataclass(frozen=True)
class Call:
    """One line that starts a script or a module."""

    file: Path
    target: str  # the script as written, or the module's name as a script's path
    is_module: bool
    arguments: tuple[str, ...]
    is_distributed: bool


def calls_in(files: Iterable[Path]) -> Iterator[Call]:
    for file in files:
        if file.suffix in _SUFFIXES or file.name in ("Makefile", "README"):
            yield from _calls(file)


def _calls(file: Path) -> Iterator[Call]:
    variables: dict[str, str] = {}

    def expanded(text: str) -> str:
        return _VARIABLE.sub(lambda found: variables.get(found[1] or found[3]) or found[2] or found[0], text)

    for line in re.sub(r"\\[ \t]*\n", " ", start_of(file)).splitlines():
        if set_to := _ASSIGNMENT.match(line):
            variables[set_to[1]] = expanded(set_to[2].strip("'\""))
        launcher = _LAUNCHER.search(line)
        if launcher is None or (line.lstrip().startswith("#") and file.suffix != ".md"):
            continue
        rest = line[launcher.end() :]
        end = next((found.start() for found in _OPERATOR.finditer(rest) if found[1]), len(rest))
        try:
            words = [expanded(word) for word in shlex.split(rest[:end])]
        except ValueError:
            continue
        is_distributed = bool(re.search(r"torchrun|torch\.distributed|deepspeed ", line))
        for place, word in enumerate(words):
            is_module = words[:place][-1:] == ["-m"] and not word.startswith("torch.")
            if is_module or word.endswith(".py"):
                target = word.replace(".", "/") + ".py" if is_module else word
                yield Call(file, target, is_module, tuple(words[place + 1 :]), is_distributed)
                break
