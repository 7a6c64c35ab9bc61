"""A lock: the name and version of all that a release resolved to, and never where it came from."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from oddclip.environments.cuda import KERNEL, CudaBuild, torch_backend
from oddclip.errors import UsageError
from oddclip.files.tables import Table, read_table
from oddclip.toolkits.toolkit import Release, Toolkit
from oddclip.units import counted

FORMAT = 1
# What torch brings with it. Each build of torch asks for its own versions of these.
OF_CUDA = re.compile(r"triton|nvidia-.*|cuda-.*")
_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_VERSION = re.compile(r"\w[\w.+!-]*", re.ASCII)


@dataclass(frozen=True)
class Lock:
    """The version of each package, by name, from conda-forge and from PyPI."""

    conda: Mapping[str, str] = field(default_factory=dict)
    pypi: Mapping[str, str] = field(default_factory=dict)
    cuda: CudaBuild | None = None  # what its torch runs on
    megabytes: int | None = field(default=None, compare=False)  # of its environment's files, as measured


def describe_size(release: Release, lock: Lock) -> str:
    """For someone who is about to wait for its build."""
    if not (lock.conda or lock.pypi):
        wanted = " ".join((*release.pypi, *release.pypi_no_deps, *release.pypi_no_isolation))
        return "its size is not known beforehand" + (
            "; torch alone takes several GB" if "torch" in wanted else ""
        )
    packages = counted(len(lock.conda) + len(lock.pypi), "package")
    if lock.megabytes is None:
        is_large = any(name.startswith("nvidia-") for name in lock.pypi) and torch_backend() != "cpu"
        return f"{packages}, " + (
            "several GB with CUDA's libraries" if is_large else "of a size not measured"
        )
    size = f"{lock.megabytes / 1000:.1f} GB" if lock.megabytes >= 1000 else f"{lock.megabytes} MB"
    other_torch = " with its usual torch" if torch_backend() and "torch" in lock.pypi else ""
    return f"{packages}, about {size} on disk{other_torch}"


def pin_lines(pins: Mapping[str, str]) -> list[str]:
    return [f"{name}=={version}" for name, version in sorted(pins.items())]


def constraints_of(pins: Mapping[str, str]) -> str:
    """The text of a constraints file. With torch from another index, CUDA's libraries are left to it."""
    if torch_backend() not in ("", "cpu"):
        pins = {name: version for name, version in pins.items() if not OF_CUDA.fullmatch(name)}
    return "\n".join(pin_lines(pins)) + "\n"


def render_lock(lock: Lock) -> str:
    lines = ["# Written by `oddclip env lock`.", f"format = {FORMAT}"]
    if lock.megabytes is not None:
        lines.append(f"megabytes = {lock.megabytes}")
    if lock.cuda:
        lines += [
            "",
            "[cuda]",
            f'version = "{lock.cuda.version}"',
            f"kernels = {json.dumps(lock.cuda.kernels)}",
        ]
    for section, pins in (("conda", lock.conda), ("pypi", lock.pypi)):
        lines += ["", f"[{section}]", *(f'"{name}" = "{version}"' for name, version in sorted(pins.items()))]
    return "\n".join(lines) + "\n"


def read_lock(path: Path) -> Lock:
    table = read_table(path)
    table.check_format(FORMAT)
    table.allow("format", "megabytes", "cuda", "conda", "pypi")
    pypi = {str(canonicalize_name(name)): version for name, version in _pins(table.table("pypi")).items()}
    cuda = _cuda(table.table("cuda")) if "cuda" in table.values else _cuda_of_pins(pypi)
    return Lock(_pins(table.table("conda")), pypi, cuda, table.optional("megabytes", int))


def lock_of(toolkit: Toolkit, release: Release) -> Lock:
    """The release's lock, if it still fits toolkit.toml. A release that has none pins nothing."""
    requirements = requirements_of(toolkit, release)
    if not release.lock.exists():
        return Lock()
    lock = read_lock(release.lock)
    unmet = [str(wanted) for wanted in requirements if not _meets(lock, wanted)]
    unmet += [spec for spec in release.conda if _conda_name(spec) not in lock.conda]
    if not f"{lock.conda.get('python')}.".startswith(f"{release.python.removesuffix('.*')}."):
        unmet.append(f"Python {release.python}")
    if unmet:
        raise UsageError(
            f"{release.lock}: does not give {unmet[0]}, which toolkit.toml asks for; "
            f"run `oddclip env lock {toolkit.name} --release {release.name}`"
        )
    return lock


def requirements_of(toolkit: Toolkit, release: Release) -> list[Requirement]:
    requirements = []
    for text in (*release.pypi, *release.pypi_no_deps, *release.pypi_no_isolation):
        try:
            requirements.append(Requirement(text))
        except InvalidRequirement as error:
            raise UsageError(
                f"{toolkit.folder / 'toolkit.toml'}: releases.{release.name}: {text!r} is no requirement; "
                "write NAME, NAME==VERSION or NAME @ URL"
            ) from error
    return requirements


def _pins(table: Table) -> dict[str, str]:
    pins = {name: table.require(name, str) for name in table.values}
    for name, version in pins.items():
        if not (_NAME.fullmatch(name) and _VERSION.fullmatch(version)):
            table.fail(name, f"{version!r:.60} is not a package's plain version; run `oddclip env lock`")
    return pins


def _cuda(table: Table) -> CudaBuild:
    table.allow("version", "kernels")
    build = CudaBuild(table.require("version", str), table.strings("kernels"))
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)+", build.version) or not all(map(KERNEL.fullmatch, build.kernels)):
        table.fail("", 'is not like version = "12.8" and kernels = ["sm_80"]; run `oddclip env lock`')
    return build


def _cuda_of_pins(pypi: Mapping[str, str]) -> CudaBuild | None:
    """A lock that has no [cuda] still tells which driver it needs."""
    runtimes = (version for name, version in pypi.items() if name.startswith("nvidia-cuda-runtime"))
    found = re.match(r"[0-9]+\.[0-9]+", next(runtimes, ""))
    return CudaBuild(found[0]) if found else None


def _meets(lock: Lock, wanted: Requirement) -> bool:
    version = lock.pypi.get(canonicalize_name(wanted.name))
    if version is None:
        return bool(wanted.url or wanted.marker)
    return wanted.specifier.contains(version, prereleases=True)


def _conda_name(spec: str) -> str:
    return re.split(r"[^\w.-]", spec.rpartition("::")[2].strip())[0].lower()
