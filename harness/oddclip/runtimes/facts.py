"""The raw facts of one batch, as the worker reports them: one record for each process."""

import math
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
    python: str | None = None  # its path


@dataclass(frozen=True)
class TorchBuild:
    """An installed torch. One without `cuda` is for the CPU."""

    version: str
    cuda: str | None = None
    kernels: tuple[str, ...] = ()


@dataclass(frozen=True)
class FirstLayer:
    """The first layer with weights that one batch went through."""

    input: int  # a checksum
    learnt_share: float  # how far along its output the gradient goes; 0 if any row has none
    has_own_rows: bool  # the model was given the batch whole, and no two rows are alike here
    has_model_input: bool  # no front end came between


@dataclass(frozen=True)
class Training:
    """What the watch on torch saw."""

    optimizers: tuple[int, ...] = ()  # how many updates each made
    backwards: int = 0
    grad_norm: float | None = None  # the largest, or the first that was not finite
    losses: tuple[float, ...] = ()  # the first that were differentiated
    bad_loss: float | None = None  # one that was differentiated though not finite
    bad_weights: tuple[str, ...] = ()  # those that are not finite afterwards
    bad_buffers: tuple[str, ...] = ()

    # Under --device cuda.
    on_gpu: bool = False  # a loss there was differentiated
    cpu_loss: bool = False
    cpu_weights: tuple[str, ...] = ()  # those that a loss depends on

    saw_ctc: bool = False
    zeroed: int = 0  # clips whose infinite CTC loss was set to zero
    wholly_zeroed: int = 0  # those of them that had no other loss
    ctc_labels: tuple[int, ...] = ()  # how many, for each row of that loss that was given a gradient

    clips: int | None = 0  # that trained in the first epoch; None if it has no end
    batches: int = 0  # of the first epoch
    validated: int = 0  # clips that the model was given without gradients, after it had trained
    most_barren: int = 0  # the most passes and forward calls in a row without a backward pass

    # Checksums, which a probe compares.
    gradients: int = 0
    inputs: int = 0
    contours: tuple[int, ...] = ()  # one for each waveform that trained
    first_layers: tuple[FirstLayer, ...] = ()

    @property
    def updates(self) -> int:
        return sum(self.optimizers)

    @property
    def has_begun(self) -> bool:
        return bool(self.optimizers or self.backwards)


@dataclass(frozen=True)
class ProcessFacts:
    """One process. It was still `running` if it was ended from outside; `stalled` is an endless import."""

    ending: Literal["running", "returned", "raised", "died", "unloadable", "stalled"] = "running"
    importing: str | None = None  # while it loads the step's file
    chain: Chain = ()
    signal: str | None = None
    exit_status: int | None = None
    problem: str | None = None  # how the step broke the contract
    ended_at: float = math.inf  # in seconds from the start
    has_enough: bool = False  # it was stopped, having shown all that was asked
    handled: Chain = ()  # the error that it was handling when it called sys.exit
    helper_error: Chain = ()  # that of a thread or a child process which died

    is_copy: bool = False  # started by the worker, and not by the step
    is_forked: bool = False  # a command that ran inside the warm worker's fork
    is_mirrored: bool = False  # a command that ran in a mirror of its project
    asked_phase: bool = False
    rank: int | None = None
    ranks: int | None = None  # in its process group
    collective: str | None = None  # the last that it entered
    is_waiting: bool = False
    updates_by_then: int = 0

    # What the step returned.
    loss: float | None = None
    grad_norm: float | None = None
    used: int | None = None
    left_out: tuple[str, ...] | None = None  # where the step named the clips that it used

    training: Training | None = None
    peak_gpu_memory: int | None = None
    cuda_started_at: str | None = None  # the line that did so in the worker, before the fork

    # Asked of the control only.
    modules: tuple[str, ...] = ()
    asked: tuple[str, ...] = ()  # what its own code imported, whether or not the worker had it
    software: Software = Software()

    # Asked of a new worker that has a GPU.
    gpu_name: str | None = None
    capability: tuple[int, int] | None = None
    cuda_number: int = 0  # the driver's; 12020 is 12.2
    torch: TorchBuild | None = None


@dataclass(frozen=True)
class Outcome:
    """One batch. It `ended`, was stopped at a limit or with `stuck` ranks, or was `lost` with the worker."""

    ending: Literal["ended", "timeout", "memory", "stuck", "lost"] = "ended"
    processes: tuple[ProcessFacts, ...] = (ProcessFacts(),)  # the step's own comes first
    log: str = ""
    seconds: float = 0.0
    peak_memory: int | None = None
    oom_killed: bool = False  # the kernel killed for memory meanwhile
    disk_full: bool = False
    loaded_driver: bool = False  # one of its processes had CUDA's, under --device cuda
    problem: str | None = None  # how the worker was lost
    trace: str = field(default="", repr=False)  # as worker/tracing.py writes it

    @classmethod
    def from_answer(cls, answer: Mapping[str, Any]) -> "Outcome":
        return msgspec.convert(answer, cls)

    @property
    def main(self) -> ProcessFacts:
        return self.processes[0]

    @property
    def returned(self) -> bool:
        return self.ending == "ended" and self.main.ending == "returned"
