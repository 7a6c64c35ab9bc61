"""A step's options: which it takes, and the values that it gets."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from oddclip.errors import UsageError, suggest
from oddclip.files.paths import at_home
from oddclip.files.tables import Scalar
from oddclip.runner.settings import Settings, show_scalar
from oddclip.toolkits.toolkit import Step

COMMAND_SETTINGS = ("row", "loss", "updates")
# A case file sets options, and must not get a flag, a path or a config's syntax into a command that way.
_PLAIN_WORD = re.compile(r"(?:\w[\w.+-]*|-\d[\d.]*)?")


def check_command_flags(steps: Iterable[Step], settings: Settings) -> None:
    """A flag that only a command can honour needs one among the steps."""
    commands = [step.command for step in steps if step.command]
    for name in COMMAND_SETTINGS:
        if name in settings.given and not commands:
            raise UsageError(f"--{name} is for a training command, and this step is a function; leave it out")
    if "row" in settings.given and not any("rows" in command.forms for command in commands):
        raise UsageError(
            "--row is the template of {rows}, which the command lacks; add that, or leave it out"
        )


def takes(step: Step, name: str) -> bool:
    return step.options is None or name in step.options or name in step.trusted_options


def check_options(steps: Iterable[Step], options: Mapping[str, Scalar], place: str = "-o") -> None:
    """Each option must suit one of the steps at least."""
    candidates = list(steps)
    for name, value in options.items():
        takers = [step for step in candidates if takes(step, name)]
        if candidates and not takers:
            known = {each for step in candidates for each in (*(step.options or ()), *step.trusted_options)}
            who = f"{candidates[0].id} has no" if len(candidates) == 1 else "none of these steps has an"
            raise UsageError(f"{place}: {who} option {name!r}; {suggest(name, known)}")
        for step in takers:
            default = (step.options or {}).get(name, "")
            if not isinstance(default, str) and _kind(default) != _kind(value):
                raise UsageError(f"{place}: {name} is {value!r}, and {step.id} needs {_kind(default)}")
            is_free = not step.command or name in step.trusted_options or value == default
            if not is_free and not _PLAIN_WORD.fullmatch(show_scalar(value)):
                raise UsageError(
                    f"{place}: {name} is {value!r}, and goes into a command, so it must be a number or a "
                    f"plain word; for more, list it in the trusted_options of {step.id}"
                )


def values_for(step: Step, chosen: Mapping[str, Scalar], base: Path) -> dict[str, Scalar]:
    values: dict[str, Scalar] = dict.fromkeys(step.trusted_options if step.command else (), "")
    values |= step.options or {}
    for name, value in chosen.items():
        is_text = isinstance(values.get(name), str) or name in step.trusted_options
        values[name] = show_scalar(value) if is_text else value
    # A bundled step runs in a folder of its own.
    return values | {name: str(path) for name, path in named_paths(step, chosen, base).items()}


def named_paths(step: Step, chosen: Mapping[str, Scalar], base: Path) -> dict[str, Path]:
    names = [name for name in step.trusted_options if chosen.get(name)]
    paths = {name: base / at_home(str(chosen[name])) for name in names}
    return {name: path.resolve() for name, path in paths.items() if path.exists()}


def _kind(value: Scalar) -> str:
    return "true or false" if isinstance(value, bool) else "text" if isinstance(value, str) else "a number"
