"""The raw facts of one batch, as the worker reports them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from oddclip.logs.chain import Chain, Error, Frame

# unloadable: the step's file did not import. lost: the worker itself went away.
Kind = Literal["returned", "raised", "died", "timeout", "memory", "unloadable", "lost"]


@dataclass(frozen=True)
class Software:
    versions: Mapping[str, str] = field(default_factory=dict, hash=False)
    version: str | None = None  # the toolkit's
    imported_from: str | None = None
    used_gpu: bool | None = None  # None without torch


@dataclass(frozen=True)
class Outcome:
    ending: Kind
    log: str = ""
    seconds: float = 0.0
    peak_memory: int | None = None
    problem: str | None = None  # how the step broke the contract, or how the worker was lost

    # What the step returned.
    loss: float | None = None
    grad_norm: float | None = None
    used: int | None = None
    left_out: tuple[str, ...] | None = None  # where the step named the clips that it used

    # What the watch on torch saw.
    updates: int | None = None
    watched_norm: float | None = None
    watched_loss: float | None = None  # one that was differentiated though not finite

    chain: Chain = ()
    signal: str | None = None
    exit_status: int | None = None
    oom_killed: bool = False  # the kernel killed for memory meanwhile

    # Asked of the control only.
    modules: tuple[str, ...] = ()
    software: Software = Software()

    @classmethod
    def from_answer(cls, answer: Mapping[str, Any]) -> "Outcome":
        values = {each.name: answer[each.name] for each in fields(cls) if each.name in answer}
        values |= {key: tuple(values[key]) for key in ("left_out", "modules") if key in values}
        values["software"] = Software(**answer.get("software", {}))
        values["chain"] = tuple(
            Error(**error | {"frames": tuple(Frame(**frame) for frame in error["frames"])})
            for error in answer.get("chain", ())
        )
        return cls(**values)
