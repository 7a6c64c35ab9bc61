"""What a caller asks a runner for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from oddclip.cases.case import Case
from oddclip.clips.clip import ClipSpec
from oddclip.files.tables import Scalar
from oddclip.toolkits.toolkit import Release, Step


@dataclass(frozen=True)
class Job:
    """One batch on one step. None means what the settings say."""

    step: Step
    clips: tuple[ClipSpec, ...]
    options: Mapping[str, Scalar] = field(default_factory=dict, hash=False)  # the control runs without these
    release: str | Release | None = None
    seed: int | None = None
    control_options: Mapping[str, Scalar] = field(default_factory=dict, hash=False)  # and with these
    phase: str | None = None
    ranks: int | None = None
    probes: bool | None = None
    variant: str | None = None  # one of a case's VARIANTS: the clips are first made to suit the step
    traced: bool = False  # the result is then a TracedResult, if the batch ran
    timeout: float | None = None  # for the batch alone, where that is less than the usual limit
    probes_first: bool = False  # the first clip is probed as it would be alone, even if another is odder

    @classmethod
    def of(cls, step: Step, case: Case, release: str | Release | None) -> "Job":
        """The job that runs a case as its file says."""
        return cls(
            step,
            case.clips,
            case.options,
            release,
            case.seed,
            phase=case.phase,
            ranks=case.ranks,
            probes=None if case.probes else False,
            variant=case.variant,
        )
