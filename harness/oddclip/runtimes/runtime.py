"""What a runtime must do: start a worker somewhere, and be sure of its end."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from oddclip.toolkits.toolkit import Release, Toolkit

# `python WORKER_FOLDER STAGING` starts a worker. It connects to the socket in STAGING, and ends
# when that connection does.
WORKER_FOLDER = Path(__file__).parent / "worker"


@dataclass(frozen=True)
class Target:
    """The software to run on: a locked release, or what the user put in its place."""

    toolkit: Toolkit
    release: Release | None
    python: str | None = None
    image: str | None = None
    requirements: tuple[str, ...] = ()  # --with


@dataclass(frozen=True)
class Launch:
    """What one worker may see and use."""

    staging: Path  # the only folder that the worker writes to
    cwd: Path
    readable: tuple[Path, ...]  # the steps' code, and what their options name; at the same paths
    variables: Mapping[str, str] = field(default_factory=dict)
    memory: int | None = None  # the worker holds each case to it; a runtime may add a hard limit
    gpu: str | None = None  # the GPUs to show, one for each rank, as CUDA_VISIBLE_DEVICES lists them
    network: bool = False


@dataclass(frozen=True)
class Ending:
    """How a worker ended."""

    description: str  # such as "exit status 1" or "SIGKILL"
    output: str = ""  # the end of what it printed
    out_of_memory: bool = False
    runtime_lost: bool = False  # the runtime went away, which says nothing about the step


class Process(Protocol):
    """A worker that was started, wherever it runs."""

    def running(self) -> bool: ...

    def stop(self) -> Ending:
        """Ends the worker and all that it started. Called once, after its connection was closed."""


class Runtime(Protocol):
    """Starts any number of workers on one target's software."""

    def start(self, launch: Launch) -> Process: ...
