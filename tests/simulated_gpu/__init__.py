"""A simulated GPU, on which the CUDA build of torch 2 runs without a driver.

It shows what CUDA's rules do to a program: forks, devices, autocast, the allocator, sticky errors.
It shows nothing about real kernels, cuDNN, NCCL (gloo stands in), speed, or the memory that kernels need.
numba finds the GPU, and cannot launch a kernel on it.

Environment variables describe the machine:

    SIMULATED_GPUS         how many; 1
    SIMULATED_CUDA         the driver's CUDA version; 13000
    SIMULATED_CAPABILITY   80
    SIMULATED_MEMORY_MB    of each GPU, which each process has to itself; 16384
    SIMULATED_FAULT        busy, lost or ecc
    SIMULATED_FAULT_AFTER  a file; the fault holds only while it exists

A list such as "none,ecc" gives each GPU its own value. nvml.c has the compute mode and MIG.
"""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from oddclip.environments.environment import Environment

SOURCES = Path(__file__).parent
NAME = "Simulated GPU"


@dataclass(frozen=True)
class SimulatedGpu:
    """Give `flags` to oddclip, and start it with `variables` over the usual ones."""

    python: str
    variables: dict[str, str]

    @property
    def flags(self) -> tuple[str, ...]:
        return ("--device", "cuda", "--python", self.python)

    def machine(self, **settings: object) -> dict[str, str]:
        """`variables` for another machine, such as `machine(gpus=2, fault="lost", fault_after=path)`."""
        return self.variables | {f"SIMULATED_{name.upper()}": str(value) for name, value in settings.items()}


def build_libraries(folder: Path) -> Path:
    """Compiles the stand-ins into `folder`, and returns it."""
    for source, library, needs in (
        ("driver.c", "libcuda.so.1", []),
        ("runtime.c", "libsimulated-cudart.so", [folder / "libcuda.so.1", "-ldl"]),
        ("nvml.c", "libnvidia-ml.so.1", []),
    ):
        flags = ["-shared", "-fPIC", "-Wall", f"-Wl,-soname,{library}", "-o", folder / library]
        subprocess.run(["cc", *flags, SOURCES / source, *needs], check=True)
    (folder / "nvidia-smi").write_text('#!/bin/sh\nseq -f "GPU %g: Simulated GPU" "${SIMULATED_GPUS:-1}"\n')
    (folder / "nvidia-smi").chmod(0o755)
    return folder


def simulate(environment: Environment, libraries: Path, folder: Path) -> SimulatedGpu:
    """Makes `folder` a virtual environment with all that `environment` has, and a GPU.

    The GPU belongs to that Python, so it is there however a command starts it.
    """
    base = environment.python.parent.parent
    subprocess.run([environment.python, "-m", "venv", "--without-pip", folder], check=True)
    packages = next(folder.glob("lib/python*/site-packages"))
    (packages / "simulated_gpu_startup.py").symlink_to(SOURCES / "startup.py")
    (packages / "simulated-gpu.pth").write_text(
        f"import site; site.addsitedir({str(base / packages.relative_to(folder))!r})\n"
        f"import simulated_gpu_startup; simulated_gpu_startup.install({str(libraries)!r})\n"
    )
    for file in [*base.glob("bin/*"), *base.glob("lib/*.so*")]:
        _adopt(file, base, folder)
    # An empty value means unset. PATH is left out, as --python puts its own folder first.
    variables = {name: value for name, value in environment.variables.items() if name != "PATH"}
    variables["LD_LIBRARY_PATH"] = os.pathsep.join(
        filter(None, [str(libraries), os.environ.get("LD_LIBRARY_PATH")])
    )
    variables["PATH"] = f"{libraries}{os.pathsep}{os.environ['PATH']}"
    return SimulatedGpu(str(folder / "bin/python"), variables)


def _adopt(file: Path, base: Path, folder: Path) -> None:
    """Links a program or a library. A console script is copied, to name the new Python."""
    adopted = folder / file.relative_to(base)
    if adopted.exists() or not file.is_file():
        return
    old, new = (bytes(prefix / "bin/python") for prefix in (base, folder))
    with file.open("rb") as stream:
        head = stream.read(1024)
    if head.startswith(b"#!") and old in head:
        adopted.write_bytes(file.read_bytes().replace(old, new))
        adopted.chmod(0o755)
    else:
        adopted.symlink_to(file)
