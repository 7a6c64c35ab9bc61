"""Which drivers and GPUs a build of torch runs on, and which build the user asked for."""

import os
import re
from dataclasses import dataclass

from oddclip.errors import UsageError

Version = tuple[int, int]

KERNEL = re.compile(r"(sm|compute)_(\d+)(\d)([af]?)")
# https://docs.nvidia.com/deploy/cuda-compatibility/minor-version-compatibility.html
_FIRST_DRIVERS = {11: 450, 12: 525, 13: 580}


@dataclass(frozen=True)
class CudaBuild:
    """The CUDA that torch was built with, and its kernels, such as `sm_80`. With none, they are not known."""

    version: str
    kernels: tuple[str, ...] = ()

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    def runs_on(self, capability: Version) -> bool:
        """Machine code serves the later GPUs of its generation, and PTX all later ones."""
        for kernel in filter(None, map(KERNEL.fullmatch, self.kernels)):
            form, built, suffix = kernel[1], (int(kernel[2]), int(kernel[3])), kernel[4]
            if suffix == "a":
                serves = built == capability
            elif form == "compute" and not suffix:
                serves = built <= capability
            else:
                serves = built <= capability and built[0] == capability[0]
            if serves:
                return True
        return not self.kernels

    def misfit(self, driver: Version | None, gpu: str, capability: Version | None) -> str | None:
        """Why it cannot run under a driver for that CUDA, on that GPU. What is not known is taken to fit."""
        if driver and driver[0] < self.major:
            first = (
                f" (version {_FIRST_DRIVERS[self.major]} or newer)" if self.major in _FIRST_DRIVERS else ""
            )
            return (
                f"needs an NVIDIA driver for CUDA {self.major}{first}, and this driver stops at CUDA "
                f"{dotted(driver)}"
            )
        if capability and not self.runs_on(capability):
            return (
                f"has no kernels for the {gpu}, whose compute capability is {dotted(capability)} "
                f"(it has {' '.join(self.kernels)})"
            )
        return None


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def cuda_version(number: int | None) -> Version | None:
    """From the driver's form, in which 12020 is 12.2."""
    return (number // 1000, number % 1000 // 10) if number else None


def torch_backend() -> str:
    """Where uv takes torch from in place of PyPI: `cpu`, `cu126`, `auto` and so on, or nothing."""
    return os.environ.get("UV_TORCH_BACKEND", "")


def backend_build() -> CudaBuild | None:
    named = re.fullmatch(r"cu(\d+)(\d)", torch_backend())
    return CudaBuild(f"{named[1]}.{named[2]}") if named else None


def wanted_major() -> int | None:
    """The CUDA whose lock the user chose, by ODDCLIP_CUDA or else by UV_TORCH_BACKEND."""
    if named := os.environ.get("ODDCLIP_CUDA"):
        if not re.fullmatch(r"[0-9]{2}", named):
            raise UsageError(f"ODDCLIP_CUDA: {named!r} is no major version of CUDA; write 12 or 13")
        return int(named)
    build = backend_build()
    return build.major if build else None
