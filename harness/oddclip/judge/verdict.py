"""The verdicts, and a verdict with its grounds."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from oddclip.logs.chain import Chain, Error


class Verdict(StrEnum):
    """What a step did with a batch. Each equals its name in lower case, as in `verdict == "trained"`."""

    TRAINED = "trained"
    REJECTED = "rejected"
    FILTERED = "filtered"
    CRASHED = "crashed"
    NONFINITE = "nonfinite"
    DROPPED = "dropped"
    HUNG = "hung"
    OOM = "oom"
    ERROR = "error"
    SKIPPED = "skipped"
    MISREAD = "misread"

    @property
    def passes(self) -> bool:
        return self in (Verdict.TRAINED, Verdict.REJECTED, Verdict.FILTERED)

    @property
    def is_conclusive(self) -> bool:
        """Whether the run showed anything about the step, which an error or a skip does not."""
        return self not in (Verdict.ERROR, Verdict.SKIPPED)

    @property
    def is_defect(self) -> bool:
        """A failure of the toolkit, as opposed to a pass or a run that showed nothing."""
        return self.is_conclusive and not self.passes


class Reason(StrEnum):
    """Why a result has its verdict. Code decides on these; the sentence beside them is for people."""

    verdict: Verdict

    def __new__(cls, code: str, verdict: Verdict = Verdict.ERROR) -> Self:
        reason = str.__new__(cls, code)
        reason._value_, reason.verdict = code, verdict
        return reason

    FINITE = "finite", Verdict.TRAINED
    DATA_PATH_ONLY = "data_path_only", Verdict.TRAINED

    CLEAR_ERROR = "clear_error", Verdict.REJECTED
    DECLARED_CLEAR = "declared_clear", Verdict.REJECTED
    ANNOUNCED = "announced", Verdict.FILTERED
    ZEROING_ANNOUNCED = "zeroing_announced", Verdict.FILTERED

    ACCIDENTAL_ERROR = "accidental_error", Verdict.CRASHED
    UNCLEAR_ERROR = "unclear_error", Verdict.CRASHED
    DECLARED_CRASH = "declared_crash", Verdict.CRASHED
    DIED = "died", Verdict.CRASHED
    HELPER_DIED = "helper_died", Verdict.CRASHED

    NONFINITE_LOSS = "nonfinite_loss", Verdict.NONFINITE
    NONFINITE_GRADIENT = "nonfinite_gradient", Verdict.NONFINITE
    NONFINITE_WEIGHTS = "nonfinite_weights", Verdict.NONFINITE
    BAD_BUFFERS = "bad_buffers", Verdict.NONFINITE

    CLIPS_LEFT_OUT = "clips_left_out", Verdict.DROPPED
    NO_UPDATE = "no_update", Verdict.DROPPED
    ZERO_GRADIENT = "zero_gradient", Verdict.DROPPED
    OPTIMIZER_SKIPPED = "optimizer_skipped", Verdict.DROPPED
    LOSS_ZEROED = "loss_zeroed", Verdict.DROPPED
    AUDIO_UNUSED = "audio_unused", Verdict.DROPPED
    AUDIO_CUT = "audio_cut", Verdict.DROPPED
    TRANSCRIPT_UNUSED = "transcript_unused", Verdict.DROPPED
    TRANSCRIPT_CUT = "transcript_cut", Verdict.DROPPED

    RATE_IGNORED = "rate_ignored", Verdict.MISREAD

    TIME_LIMIT = "time_limit", Verdict.HUNG
    RANKS_OUT_OF_STEP = "ranks_out_of_step", Verdict.HUNG

    MEMORY_LIMIT = "memory_limit", Verdict.OOM
    OUT_OF_MEMORY = "out_of_memory", Verdict.OOM

    CONTROL_FAILED = "control_failed"
    STEP_UNLOADABLE = "step_unloadable"
    STEP_BREAKS_CONTRACT = "step_breaks_contract"
    GPU_UNUSED = "gpu_unused"
    GPU_FAULT = "gpu_fault"
    GPU_UNFIT = "gpu_unfit"
    DISK_FULL = "disk_full"
    WORKER_LOST = "worker_lost"
    BUILD_FAILED = "build_failed"
    HARNESS_FAILED = "harness_failed"

    UNAVAILABLE = "unavailable", Verdict.SKIPPED
    NO_SUCH_PHASE = "no_such_phase", Verdict.SKIPPED
    NOT_DISTRIBUTED = "not_distributed", Verdict.SKIPPED
    DECLARED_LACK = "declared_lack", Verdict.SKIPPED


@dataclass(frozen=True)
class Judgement:
    """A verdict with its grounds. `reason` is `code` as a sentence about this batch."""

    code: Reason
    reason: str
    message: str = ""
    signature: str | None = None
    names_clip: bool = False
    error: Error | None = None  # the one that decided the verdict
    chain: Chain = ()  # with errors that came as text unfolded
    advice: str | None = None  # what would make a message that fell short pass

    @property
    def verdict(self) -> Verdict:
        return self.code.verdict

    @property
    def is_of_an_import(self) -> bool:
        return any(error.type in ("ImportError", "ModuleNotFoundError") for error in self.chain)
