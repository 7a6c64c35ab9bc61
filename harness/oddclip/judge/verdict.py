"""The verdicts, and a verdict with its grounds."""

from dataclasses import dataclass
from enum import StrEnum

from oddclip.logs.chain import Chain, Error


class Verdict(StrEnum):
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

    @property
    def passes(self) -> bool:
        return self in (Verdict.TRAINED, Verdict.REJECTED, Verdict.FILTERED)

    @property
    def is_defect(self) -> bool:
        """A failure of the toolkit, as opposed to a pass or a run that showed nothing."""
        return not self.passes and self not in (Verdict.ERROR, Verdict.SKIPPED)


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    message: str = ""
    signature: str | None = None
    names_clip: bool = False
    error: Error | None = None  # the one that decided the verdict
    chain: Chain = ()  # with errors that came as text unfolded
