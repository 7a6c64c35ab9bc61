"""Where and how the worker for a step is started."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from oddclip.errors import UnavailableError, UsageError
from oddclip.files.tables import Scalar
from oddclip.runner.options import named_paths
from oddclip.runner.placement import driver_for, gpus_for, place
from oddclip.runner.settings import Settings
from oddclip.runtimes.gpus import Gpu
from oddclip.runtimes.runtime import Launch, Runtime, Target
from oddclip.toolkits.commands import lasting_variables, project_of
from oddclip.toolkits.toolkit import Release, Step

# A child hangs if its parent ever ran a pool of threads.
FORK_SAFE = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "NUMEXPR_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
}
REPEATABLE = {"PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8:backslashreplace"}
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_MODE": "disabled"}
ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
# The worker points each variable of ODDCLIP_CASE_CACHES at a folder that is emptied after every case.
CASE_CACHES = {"datasets": "HF_DATASETS_CACHE", "evaluate": "HF_METRICS_CACHE"}  # by who reads it
FOR_COMMANDS = {"HYDRA_FULL_ERROR": "1", "ODDCLIP_CASE_CACHES": " ".join(CASE_CACHES.values())}


@dataclass(frozen=True)
class WorkerPlan:
    """Steps with equal plans can share a worker."""

    target: Target
    cwd: Path | None  # None: the staging folder
    readable: tuple[Path, ...]
    variables: tuple[tuple[str, str], ...]
    memory: int | None
    gpu: str | None
    network: bool
    gpus: tuple[Gpu, ...] = ()  # those that `gpu` names

    def launch(self, staging: Path) -> Launch:
        variables = dict(self.variables)
        return Launch(
            staging, self.cwd or staging, self.readable, variables, self.memory, self.gpu, self.network
        )


def plan_for(
    step: Step,
    release: Release | None,
    options: Mapping[str, Scalar],
    settings: Settings,
    ranks: int = 1,
    faults: Mapping[str, str] | None = None,
) -> WorkerPlan:
    """`faults` holds, by UUID, what went wrong on the GPUs that are no longer used."""
    if sys.platform != "linux":
        raise UsageError("steps run on Linux only; use WSL, a virtual machine or a container")
    toolkit = step.toolkit
    placement = place(toolkit, release, settings)
    gpus = gpus_for(placement, settings, ranks, faults or {}) if placement.gpus else ()
    # Late errors of a GPU would otherwise be blamed on whichever line happens to run next.
    device = {"CUDA_LAUNCH_BLOCKING": "1"} if gpus else {"CUDA_VISIBLE_DEVICES": ""}
    offline = {"HF_HUB_OFFLINE": "1"} if toolkit.bundled and not options.get("model") else {}
    install = _install(step, settings)
    variables = (
        FORK_SAFE | REPEATABLE | NO_TELEMETRY | device | offline | (FOR_COMMANDS if step.command else {})
    )
    variables |= ON_LOOPBACK | dict(toolkit.env) | install
    if step.command:
        variables = lasting_variables(step.command) | variables
    own = [] if toolkit.bundled else [settings.base]
    if step.function and own:
        own.append(step.function.file.parent)
    if step.command:
        own.append(project_of(step.command))
    readable = [
        toolkit.folder,
        *own,
        *named_paths(step, options, settings.base).values(),
        *(Path(each) for each in install.values()),
    ]
    return WorkerPlan(
        target=Target(toolkit, placement.release, settings.python, settings.image, settings.requirements),
        cwd=None if toolkit.bundled or step.command else settings.base,
        readable=tuple(dict.fromkeys(readable)),
        variables=tuple(variables.items()),
        memory=settings.memory,
        gpu=",".join(_name_of(gpu, settings) for gpu in gpus) or None,
        network=settings.network,
        gpus=gpus,
    )


def open_runtime(name: str, target: Target) -> Runtime:
    if name == "docker":
        from oddclip.runtimes.docker.runtime import open_docker

        return open_docker(target)
    from oddclip.runtimes.local import open_local

    return open_local(target)


def _name_of(gpu: Gpu, settings: Settings) -> str:
    # An engine numbers all of the host's GPUs, and this job may see only some.
    return gpu.uuid if settings.runtime == "docker" else driver_for(settings).local_name(gpu)


def _install(step: Step, settings: Settings) -> dict[str, str]:
    install = step.toolkit.install
    if install is None or settings.image:  # an image sets the variable itself
        return {}
    place = os.environ.get(install.variable) or settings.installs.get(step.toolkit.name)
    if not place:
        raise UnavailableError(
            f"no registry has {step.toolkit.name}: set {install.variable} to {install.what}, or give "
            f"--image with one inside (see {install.instructions})"
        )
    if not os.path.exists(place):
        raise UsageError(f"{install.variable}: there is no {place}; set it to {install.what}")
    return {install.variable: os.path.abspath(place)}
