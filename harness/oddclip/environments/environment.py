"""The Python that a toolkit's steps run on, built if need be."""

import os
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from oddclip.environments.additions import parse_addition
from oddclip.environments.build import build_environment
from oddclip.environments.bytecode import bytecode_folder
from oddclip.environments.installer import Installer
from oddclip.environments.interpreter import inspect_python
from oddclip.environments.overlay import Base, build_overlay
from oddclip.environments.pypi import needs_pip, pip_for
from oddclip.environments.wheels import as_requirement
from oddclip.errors import UsageError
from oddclip.toolkits.toolkit import Release, Toolkit


@dataclass(frozen=True)
class Environment:
    python: Path
    variables: Mapping[str, str] = field(default_factory=dict)  # over os.environ; empty means unset


def prepare_environment(
    toolkit: Toolkit,
    release: Release | None,
    *,
    python: str | None = None,
    requirements: tuple[str, ...] = (),
    progress: Callable[[str], None],
) -> Environment:
    additions = [parse_addition(text) for text in requirements]
    if python:
        chosen = find_python(python)
        environment = Environment(chosen, {"PATH": _ahead(chosen.parent, os.environ.get("PATH"))})
    elif release:
        environment = _locked(toolkit, release, build_environment(toolkit, release, progress))
    else:
        environment = Environment(Path(sys.executable))
    if not additions:
        return environment
    installer = Installer(f"--with for {toolkit.name}", progress)
    interpreter = inspect_python(installer, str(environment.python))
    pip = pip_for(interpreter.path, interpreter.version)
    wanted = [as_requirement(addition, installer, lambda: pip, toolkit.name) for addition in additions]
    overlay = build_overlay(Base(toolkit.name, interpreter, None if python else release), wanted, installer)
    return Environment(environment.python, overlaid(environment.variables, os.environ, overlay))


def overlaid(variables: Mapping[str, str], inherited: Mapping[str, str], overlay: Path) -> dict[str, str]:
    if os.pathsep in str(overlay):
        raise UsageError(f"{overlay}: cannot go on PYTHONPATH; set ODDCLIP_CACHE to a path without a colon")
    current = {**inherited, **variables}
    return {
        **variables,
        "PATH": _ahead(overlay / "bin", current.get("PATH")),
        "PYTHONPATH": _ahead(overlay, current.get("PYTHONPATH")),
    }


def find_python(name: str) -> Path:
    """A program, a name on PATH, or the folder of an environment."""
    path = os.path.expanduser(name)
    found = shutil.which(path) or shutil.which(os.path.join(path, "bin", "python"))
    if not found:
        raise UsageError(
            f"--python {name}: there is no such program; name a Python, such as .venv/bin/python"
        )
    return Path(os.path.abspath(found))  # not resolved: the link is what makes it a virtual environment


def _locked(toolkit: Toolkit, release: Release, folder: Path) -> Environment:
    variables = {
        "PATH": _ahead(folder / "bin", os.environ.get("PATH")),
        "PYTHONHOME": "",
        "PYTHONNOUSERSITE": "1",
        # pip has compiled all that it installed, and an old Python would write beside the steps.
        "PYTHONDONTWRITEBYTECODE": "1" if needs_pip(release.python) else "",
        "PYTHONPYCACHEPREFIX": str(bytecode_folder(folder)),
    }
    if toolkit.bundled:  # a user's own steps may need it to find their code
        variables["PYTHONPATH"] = ""
    return Environment(folder / "bin/python", variables)


def _ahead(folder: Path, search_path: str | None) -> str:
    return os.pathsep.join(filter(None, [str(folder), search_path]))
