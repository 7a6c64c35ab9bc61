"""The raw facts of one batch, as the worker reports them: one record for each process."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from oddclip.logs.chain import Chain


@dataclass(frozen=True)
class Software:
    """What the step ran on."""

    versions: dict[str, str] = field(default_factory=dict, hash=False)
    version: str | None = None  # the toolkit's
    imported_from: str | None = None
    used_gpu: bool | None = None  # None without torch


@dataclass(frozen=True)
class Training:
    """What the watch on torch saw."""

    updates: int = 0
    grad_norm: float | None = None  # the largest, or the first that was not finite
    bad_loss: float | None = None  # one that was differentiated though not finite


@dataclass(frozen=True)
class ProcessFacts:
    """One process. It was still `running` if it was ended from outside; `stalled` is an endless import."""

    ending: Literal["running", "returned", "raised", "died", "unloadable", "stalled"] = "running"
    importing: str | None = None  # while it loads the step's file
    chain: Chain = ()
    signal: str | None = None
    exit_status: int | None = None
    problem: str | None = None  # how the step broke the contract

    # What the step returned.
    loss: float | None = None
    grad_norm: float | None = None
    used: int | None = None
    left_out: tuple[str, ...] | None = None  # where the step named the clips that it used

    training: Training | None = None

    # Asked of the control only.
    modules: tuple[str, ...] = ()
    software: Software = Software()
    gpu_name: str | None = None


@dataclass(frozen=True)
class Outcome:
    """One batch. It `ended` by itself, was stopped at a limit, or was `lost` with the worker."""

    ending: Literal["ended", "timeout", "memory", "lost"] = "ended"
    processes: tuple[ProcessFacts, ...] = (ProcessFacts(),)  # the step's own comes first
    log: str = ""
    seconds: float = 0.0
    peak_memory: int | None = None
    oom_killed: bool = False  # the kernel killed for memory meanwhile
    disk_full: bool = False
    problem: str | None = None  # how the worker was lost

    @classmethod
    def from_answer(cls, answer: Mapping[str, Any]) -> "Outcome":
        return msgspec.convert(answer, cls)

    @property
    def main(self) -> ProcessFacts:
        return self.processes[0]

    @property
    def returned(self) -> bool:
        return self.ending == "ended" and self.main.ending == "returned"
