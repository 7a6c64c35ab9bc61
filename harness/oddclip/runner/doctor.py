"""What this machine has and lacks for a run. It builds nothing, and asks nothing of the network."""

import os
import platform
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

from oddclip.environments import store
from oddclip.environments.cuda import dotted
from oddclip.environments.environment import environment_folder, find_python
from oddclip.environments.installer import Installer, hide_passwords
from oddclip.environments.mirrors import ca_bundle, conda_channel, index_variables
from oddclip.environments.packages import find_uv, inspect_python
from oddclip.errors import OddclipError, UnavailableError, UnfitGpuError
from oddclip.files.paths import cache_folder
from oddclip.runner.commands import settled
from oddclip.runner.placement import driver_for, place, torch_misfit
from oddclip.runner.settings import Settings
from oddclip.toolkits.catalogue import Catalogue
from oddclip.toolkits.commands import OPEN
from oddclip.toolkits.toolkit import Release, Step, Toolkit

ROOM_FOR_TORCH = 8 * 10**9


@dataclass(frozen=True)
class Prerequisite:
    """One thing that a run may need, and what was found or how to get it."""

    name: str
    status: str  # ok; missing, if these settings need it; else optional
    detail: str


def examine(settings: Settings, catalogue: Catalogue, names: Sequence[str]) -> Iterator[Prerequisite]:
    """The machine, then the named toolkits and commands, which are needed, or else all, which are not."""
    commands = {name: catalogue.step(name) for name in names if name in catalogue.commands or "{" in name}
    named = [catalogue.toolkit(name).name for name in names if name not in commands]
    checks: list[tuple[str, Callable[[], str], bool]] = [
        ("system", _system, True),
        ("audio", _audio, True),
        ("installers", _installers, True),
        ("mirrors", _mirrors, True),
        ("cache", _cache, True),
        ("disk", _disk, False),
        ("git", partial(_program, "git", "--with a git URL"), False),
        ("compiler", partial(_program, "c++", "packages that have no wheel"), False),
        ("docker", partial(_docker, settings.image), settings.runtime == "docker"),
        ("gpu", partial(_gpu, settings), settings.device == "cuda"),
    ]
    if settings.python and not settings.image:
        checks.append(("python", partial(_python, settings.python, settings), True))
    for name in named if names else catalogue.folders:
        checks.append((name, partial(_toolkit, catalogue, name, settings), bool(names)))
    for name, step in (commands if names else catalogue.commands).items():
        checks.append((name, partial(_command, step, settings), bool(names)))
    for name, check, needed in checks:
        try:
            yield Prerequisite(name, "ok", check())
        except OddclipError as error:
            yield Prerequisite(name, "missing" if needed else "optional", str(error))


def _system() -> str:
    if sys.platform != "linux":
        raise UnavailableError("steps run on Linux only; use WSL, a virtual machine or a container")
    return f"Linux on {platform.machine()}, Python {platform.python_version()}, oddclip {version('oddclip')}"


def _audio() -> str:
    try:
        import soundfile
    except (ImportError, OSError) as error:
        raise UnavailableError(f"soundfile does not load ({error}); install libsndfile1") from error
    if lacking := {"WAV", "FLAC", "OGG", "MP3"} - set(soundfile.available_formats()):
        raise UnavailableError(f"libsndfile cannot write {', '.join(sorted(lacking))}; install 1.1 or newer")
    return f"libsndfile {soundfile.__libsndfile_version__}"


def _installers() -> str:
    find_uv()
    return f"uv {version('uv')}, py-rattler {version('py-rattler')}"


def _mirrors() -> str:
    index = index_variables().get("UV_DEFAULT_INDEX", "PyPI")
    return hide_passwords(f"{index} and {conda_channel()}; certificates: {ca_bundle() or 'the usual ones'}")


def _cache() -> str:
    existing = _nearest_existing()
    if not os.path.isdir(existing) or not os.access(existing, os.W_OK):
        raise UnavailableError(f"{cache_folder()} cannot be written; set ODDCLIP_CACHE to a writable folder")
    return str(cache_folder())


def _disk() -> str:
    free = shutil.disk_usage(_nearest_existing()).free
    if free < ROOM_FOR_TORCH:
        raise UnavailableError(
            f"{free / 1e9:.1f} GB free, and a first torch toolkit needs about {ROOM_FOR_TORCH / 1e9:.0f}; "
            "set ODDCLIP_CACHE and UV_CACHE_DIR to a larger disk"
        )
    return f"{free / 1e9:.0f} GB free"


def _nearest_existing() -> str:
    return str(next(path for path in (cache_folder(), *cache_folder().parents) if os.path.exists(path)))


def _program(name: str, use: str) -> str:
    if found := shutil.which(name):
        return found
    raise UnavailableError(f"there is no {name}, which only {use} needs; install it from your distribution")


def _docker(image: str | None) -> str:
    from oddclip.runtimes.docker.engine import connect, explained, find_image

    engine = connect()
    with explained():
        absent = image and not find_image(engine, image)
    return f"engine {engine.version}" + (f"; {image} is not here, so a run will pull it" if absent else "")


def _gpu(settings: Settings) -> str:
    driver = driver_for(settings)
    driver.usable()
    cuda = f" for CUDA {dotted(driver.cuda)}" if driver.cuda else ""
    return "; ".join([f"driver {driver.version}{cuda}", *(gpu.describe() for gpu in driver.visible())])


def _python(name: str, settings: Settings) -> str:
    interpreter = inspect_python(Installer(name), str(find_python(name)))
    found = f"{interpreter.path}, version {interpreter.version}"
    if settings.device != "cuda" or not (torch := (driver := driver_for(settings)).torch):
        return found
    for gpu in driver.usable():
        if misfit := torch_misfit(torch, driver.cuda, gpu.name, gpu.capability):
            raise UnfitGpuError(f"its {misfit}")
    return f"{found}, with torch {torch.version}"


def _command(step: Step, settings: Settings) -> str:
    """Whether its program and its script are there."""
    assert step.command is not None
    command = settled(step.command, settings)
    program, *words = command.words
    for script in [word for word in words if word.endswith((".py", ".sh")) and "=" not in word][:1]:
        if not os.path.exists(command.folder / script):
            raise UnavailableError(f"there is no {script}; its path starts from {command.folder}")
    if any(word.rpartition("=")[2] == OPEN for word in words):
        raise UnavailableError(f"its command still says {OPEN}; write a value in its place")
    if settings.runtime == "docker":
        return f"runs {program} in a container"
    python = str(find_python(settings.python)) if settings.python else sys.executable
    if program in ("python", "python3"):
        return f"runs in {python}"
    path = os.pathsep.join([os.path.dirname(python), os.environ.get("PATH", "")])
    if found := shutil.which(command.folder / program if "/" in program else program, path=path):
        return f"runs {found}"
    raise UnavailableError(f"there is no program {program}; install it, or name its Python with --python")


def _toolkit(catalogue: Catalogue, name: str, settings: Settings) -> str:
    toolkit = catalogue.toolkit(name)
    if (install := toolkit.install) and not settings.image:
        place = os.environ.get(install.variable) or settings.installs.get(name)
        if not place or not os.path.exists(place):
            raise UnavailableError(f"set {install.variable} to {install.what} (see {install.instructions})")
    if own := settings.image or settings.python:
        return f"runs in {own}, in place of its lock"
    states = [_release(toolkit, release, settings) for release in toolkit.releases]
    return ", ".join(states) or "runs in this Python"


def _release(toolkit: Toolkit, release: Release, settings: Settings) -> str:
    try:
        chosen = place(toolkit, release, settings).release or release
    except UnavailableError:
        if release == toolkit.releases[0]:
            raise
        return f"{release.name} is skipped on this GPU"
    is_built = store.read_entry(environment_folder(toolkit, chosen)).whole
    return f"{chosen.label} is {'built' if is_built else 'built on first use'}"
