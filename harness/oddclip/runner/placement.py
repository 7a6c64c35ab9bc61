"""Which of a release's locks fits this machine, and which GPUs a worker gets. It builds nothing."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass

from oddclip.environments.additions import parse_addition
from oddclip.environments.cuda import CudaBuild, Version, backend_build, torch_backend, wanted_major
from oddclip.environments.environment import find_python
from oddclip.environments.lock import lock_of
from oddclip.errors import GpuFaultError, HarnessError, UnavailableError, UnfitGpuError
from oddclip.runner.settings import Settings
from oddclip.runtimes.facts import TorchBuild
from oddclip.runtimes.gpus import Driver, Gpu, find_driver
from oddclip.toolkits.toolkit import Release, Toolkit

_OWN_TORCH = "give a torch that fits with --python or --image"
# PyTorch's own build for the oldest drivers and GPUs; see PYTORCH_RELEASES_CODE_CC in torch.cuda.
_WIDEST = CudaBuild("12.6", ("sm_50", "sm_60", "sm_70", "sm_80", "sm_86", "sm_90"))


@dataclass(frozen=True)
class Placement:
    """The release or its variant, and the GPUs that it runs on."""

    release: Release | None
    gpus: tuple[Gpu, ...] = ()


def driver_for(settings: Settings) -> Driver:
    is_local = settings.runtime == "local"
    return find_driver(find_python(settings.python) if settings.python and is_local else None)


def place(toolkit: Toolkit, release: Release | None, settings: Settings) -> Placement:
    """The lock that runs on the most GPUs here; of equals, the release's own.

    If none fits, it raises UnfitGpuError for a toolkit's default release, and UnavailableError for an older.
    """
    gpus = tuple(driver_for(settings).usable()) if settings.device == "cuda" else ()
    if release is None or settings.python or settings.image:
        return Placement(release, gpus)
    subject = f"{toolkit.name} {release.name}"
    if settings.device not in release.devices:
        raise UnavailableError(
            f"{subject} is locked to a build without {settings.device}; "
            "give one that has it with --python or --image"
        )
    locks = [release, *release.variants]
    if major := wanted_major():
        locks = [each for each in release.variants if each.variant == f"cuda{major}"] or [release]
    if not gpus or _replaces_torch(settings):
        return Placement(locks[0], gpus)
    if torch_backend() == "cpu" and has_torch(toolkit, release):
        raise UnfitGpuError("--device cuda: UV_TORCH_BACKEND=cpu gives a torch without CUDA; unset it")
    driver = driver_for(settings)
    misfits = {each: [_misfit(toolkit, each, driver, gpu) for gpu in gpus] for each in locks}
    best = max(locks, key=lambda each: misfits[each].count(None))
    if fitting := tuple(gpu for gpu, misfit in zip(gpus, misfits[best], strict=True) if not misfit):
        return Placement(best, fitting)
    # A lock that the driver can run is nearer the mark than one that it cannot.
    nearest = next((each for each in locks if not _misfit(toolkit, each, driver, Gpu(0))), locks[-1])
    problem = f"the lock of {subject} {misfits[nearest][0]}"
    if release != toolkit.releases[0]:
        raise UnavailableError(f"{problem}; {_OWN_TORCH}")
    remedies = [f"unset {name}" for name in ("ODDCLIP_CUDA", "UV_TORCH_BACKEND") if os.environ.get(name)]
    if not torch_backend() and not _WIDEST.misfit(driver.cuda, "", gpus[0].capability):
        remedies.append("set UV_TORCH_BACKEND=cu126 to take torch from PyTorch's own index")
    is_driver = _misfit(toolkit, nearest, driver, Gpu(0))
    remedies.append(f"update the driver from {driver.version}" if is_driver else "use another GPU")
    raise UnfitGpuError(f"--device cuda: {problem}; {', '.join(remedies)}, or {_OWN_TORCH}")


def gpus_for(
    placement: Placement, settings: Settings, ranks: int, faults: Mapping[str, str]
) -> tuple[Gpu, ...]:
    """One GPU for each rank. Workers take them in turn, and pass over those whose UUID is in `faults`."""
    gpus = [gpu for gpu in placement.gpus if gpu.uuid not in faults]
    failed = [gpu for gpu in placement.gpus if gpu.uuid in faults]
    given_up = (
        f"{', '.join(gpu.label for gpu in failed)} failed earlier: {faults[failed[0].uuid]}" if failed else ""
    )
    if not gpus:
        raise GpuFaultError(f"not run, since {given_up}")
    if ranks > 1 and len(gpus := [gpu for gpu in gpus if not gpu.parent]) < ranks:
        problem = f"{ranks} ranks need a GPU each, as NCCL lets none share, and this run has {len(gpus)}"
        if given_up:
            raise GpuFaultError(f"{problem}, since {given_up}")
        if any(gpu.parent for gpu in placement.gpus):
            problem += " besides MIG instances, which cannot be ranks"
        # Where only a case asks for ranks, the rest of the run still means something.
        error = HarnessError if settings.ranks == ranks else UnavailableError
        raise error(f"{problem}; use fewer ranks, more GPUs, or --device cpu")
    return tuple(gpus[(settings.worker * ranks + rank) % len(gpus)] for rank in range(ranks))


def torch_misfit(torch: TorchBuild, cuda: Version | None, gpu: str, capability: Version | None) -> str | None:
    """Why a torch that is already installed cannot run here, with the remedy."""
    if torch.cuda is None:
        return f"torch {torch.version} is a build without CUDA; install one with it, or use --device cpu"
    build = CudaBuild(torch.cuda, torch.kernels)
    if cuda and (misfit := build.misfit(cuda, gpu, None)):
        return f"torch {torch.version} {misfit}; update the driver, or install a torch for CUDA {cuda[0]}"
    if misfit := build.misfit(None, gpu, capability):
        return f"torch {torch.version} {misfit}; install a torch that has them, or use another GPU"
    return None


def has_torch(toolkit: Toolkit, release: Release) -> bool:
    return _claim_of(toolkit, release)[0]


@functools.lru_cache(maxsize=64)
def _claim_of(toolkit: Toolkit, release: Release) -> tuple[bool, CudaBuild | None]:
    lock = lock_of(toolkit, release)
    return "torch" in lock.pypi, lock.cuda


def _misfit(toolkit: Toolkit, release: Release, driver: Driver, gpu: Gpu) -> str | None:
    is_torch, build = _claim_of(toolkit, release)
    if build and torch_backend() == "auto":  # uv picks a build by the driver, so only the rest must suit it
        build = CudaBuild(build.version) if release.variants else None
    elif is_torch and torch_backend():
        build = backend_build()
    return build.misfit(driver.cuda, gpu.name, gpu.capability) if build else None


def _replaces_torch(settings: Settings) -> bool:
    return any(getattr(parse_addition(text), "name", "") == "torch" for text in settings.requirements)
