"""The `docker` runtime: one container for each worker, on a lock's image or on the user's own."""

import dataclasses
import json
import os
import re
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from oddclip.environments.additions import Addition, as_requirement, parse_addition
from oddclip.environments.environment import shared_python
from oddclip.environments.installer import Installer
from oddclip.environments.lock import Lock, lock_of
from oddclip.environments.overlay import Base, build_overlay
from oddclip.environments.packages import Pip, inspect_python, pip_for
from oddclip.errors import HarnessError, UnavailableError, UsageError
from oddclip.progress import log
from oddclip.runtimes.docker.container import Container
from oddclip.runtimes.docker.engine import Engine, connect, explained, obtain_image, remove_abandoned
from oddclip.runtimes.docker.images import PYTHON, build_image, open_builder
from oddclip.runtimes.docker.request import Software, probe_request, worker_request
from oddclip.runtimes.runtime import Launch, Target
from oddclip.toolkits.toolkit import Release

ENTRYPOINT_SECONDS = 20
_PYTHON_SECONDS = 120
_CANDIDATES = ("python3", "python", "python2", "python2.7")
_QUESTION = """
import json, os, sys
module, variable = sys.argv[1:]
names = [os.path.join(folder, module + ending) for folder in sys.path if folder for ending in ("", ".py")]
has_module = not module or any(map(os.path.exists, names))
print("\\noddclip-probe " + json.dumps([sys.executable, has_module, bool(os.environ.get(variable))]))
"""


@dataclass(frozen=True)
class ImagePython:
    python: str
    has_module: bool
    sets_variable: bool  # the one that names a toolkit's own install
    through_entrypoint: bool


def probe_image(engine: Engine, image: str, target: Target) -> ImagePython:
    """An entrypoint that sets things up and then runs its arguments is kept. Any other is passed by."""
    if engine.api.inspect_image(image)["Config"].get("Entrypoint"):
        if found := _search(engine, image, target, through_entrypoint=True)[0]:
            return found
        log.info(f"the entrypoint of {target.image} does not start Python here, so it is passed by")
    found, said = _search(engine, image, target, through_entrypoint=False)
    if found is None:
        missing = f"{target.python} does not run in it" if target.python else "has no Python on its PATH"
        raise UsageError(
            f"--image {target.image}: {missing} ({said}); name one inside the image with --python"
        )
    return found


def _search(
    engine: Engine, image: str, target: Target, through_entrypoint: bool
) -> tuple[ImagePython | None, str]:
    """The first Python that has the toolkit, or else the first; and the first complaint."""
    toolkit = target.toolkit
    subject = [(toolkit.module or "").partition(".")[0], toolkit.install.variable if toolkit.install else ""]
    pythons, complaints = [], []
    for python in [target.python] if target.python else _CANDIDATES:
        request = probe_request(engine, image, [python, "-c", _QUESTION, *subject], through_entrypoint)
        container = Container(engine, request)
        try:
            ended = container.wait(ENTRYPOINT_SECONDS if through_entrypoint else _PYTHON_SECONDS)
        finally:
            ending = container.stop(patience=0)
        if ending.runtime_lost:
            raise HarnessError(f"{ending.description}; start it, and run again")
        complaints.append((ending.output.strip().splitlines() or [ending.description])[-1][:200])
        if not ended:
            break
        if answer := re.search(r"^oddclip-probe (\[.*\])", ending.output, re.MULTILINE):
            executable, has_module, sets_variable = json.loads(answer[1])
            pythons.append(ImagePython(executable, has_module, sets_variable, through_entrypoint))
            if has_module:
                return pythons[-1], ""
    return next(iter(pythons), None), complaints[0]


@dataclass(frozen=True)
class DockerRuntime:
    engine: Engine
    software: Software

    def start(self, launch: Launch) -> Container:
        return Container(self.engine, worker_request(self.engine, self.software, launch))


def open_docker(target: Target) -> DockerRuntime:
    if target.python and not target.image:
        raise UsageError("--python names a Python inside --image; add --image, or use --runtime local")
    additions = [parse_addition(text) for text in target.requirements]
    engine = connect()
    with explained():
        remove_abandoned(engine)
        if target.image:
            software = _own_image(engine, target.image, target)
        else:
            software = Software(_locked_image(engine, target), PYTHON)
        if additions:
            software = dataclasses.replace(software, overlay=_overlay(engine, software, target, additions))
    return DockerRuntime(engine, software)


def _own_image(engine: Engine, name: str, target: Target) -> Software:
    image = obtain_image(engine, name, "--image")
    found = probe_image(engine, image, target)
    install = target.toolkit.install
    if install and not found.sets_variable:
        raise UnavailableError(
            f"{name} does not set {install.variable}; set it in the image to {install.what} "
            f"({install.instructions})"
        )
    variables = dict(
        line.partition("=")[::2] for line in engine.api.inspect_image(image)["Config"].get("Env") or ()
    )
    compat_folder = variables.get("_CUDA_COMPAT_PATH") or None
    return Software(image, found.python, found.through_entrypoint, compat_folder=compat_folder)


def _locked_image(engine: Engine, target: Target) -> str:
    if target.release:
        lock = lock_of(target.toolkit, target.release)
        return build_image(engine, target.toolkit.name, target.release, lock)
    # Without a lock a step runs in oddclip's own Python, so it gets one like it.
    python = _own_version()
    libraries = tuple(f"{name}=={version(name)}" for name in ("numpy", "soundfile"))
    release = Release(python, Path(os.devnull), python, pypi=libraries)
    return build_image(engine, "bare", release, Lock())


def _overlay(engine: Engine, software: Software, target: Target, additions: list[Addition]) -> Path:
    name = target.toolkit.name
    host = Installer(f"--with for {name}")
    with open_builder(engine, software.image, host.subject) as builder:
        interpreter = inspect_python(builder, software.python)
        # Wheels are built out here, where git and a compiler are, by a Python of the image's version.
        wanted = [
            as_requirement(addition, host, lambda: _pip_of_version(host, interpreter.version), name)
            for addition in additions
        ]
        base = Base(name, interpreter, None if target.image else target.release, software.image)
        return build_overlay(base, wanted, builder)


def _pip_of_version(host: Installer, wanted: str) -> Pip:
    return pip_for(
        sys.executable if wanted == _own_version() else str(shared_python(host, wanted, {})), wanted
    )


def _own_version() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"
