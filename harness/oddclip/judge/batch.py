"""What happened to a batch, and all else that the judge may know of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from oddclip.judge.announcements import Announcement, announcement
from oddclip.judge.evidence import Clues
from oddclip.judge.merging import merged
from oddclip.judge.signature import SEPARATOR
from oddclip.judge.verdict import Judgement, Reason
from oddclip.runtimes.facts import Outcome, ProcessFacts, Training
from oddclip.toolkits.toolkit import Override

NUMBER = re.compile(r"(?i)[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|\bnan\b|\binf(?:inity)?\b)")


@dataclass(frozen=True)
class Evidence:
    """The facts of one run, and those of the healthy control to hold them against."""

    outcome: Outcome
    clues: Clues = field(default_factory=Clues)
    clip_paths: Sequence[str] = ()
    control: "Evidence | None" = None  # None for the control itself
    overrides: Sequence[Override] = ()
    validation_errors: Sequence[str] = ()
    program: str | None = None  # a command's; None for a function
    loss_pattern: str | None = None
    phase: str = "train"
    device: str = "cpu"
    learns: bool = True  # False where only the data path works, so that only the clips count
    timeout: float = 0.0
    memory: int | None = None

    @cached_property
    def clip_ids(self) -> list[str]:
        return [clip.id for clip in self.clues.clips]

    @cached_property
    def process(self) -> ProcessFacts:
        return merged(self.outcome, self.control.outcome if self.control else None, self.program)

    @property
    def training(self) -> Training:
        return self.process.training or Training()

    @property
    def healthy(self) -> Training:
        """The control's training."""
        return (self.control or self).training

    @cached_property
    def logged_losses(self) -> tuple[float, ...]:
        """What --loss finds: the last number of each match."""
        matches = re.findall(self.loss_pattern, self.outcome.log, re.MULTILINE) if self.loss_pattern else []
        return tuple(float(numbers[-1]) for each in matches if (numbers := NUMBER.findall(each)))

    @property
    def losses(self) -> tuple[float, ...]:
        """As the watch saw them, or else the log; then the one that the step returned."""
        returned = () if self.process.loss is None else (self.process.loss,)
        has_ranks = sum(each.is_copy for each in self.outcome.processes) > 1  # which print in any order
        logged = sorted(self.logged_losses) if has_ranks else self.logged_losses[:2]
        return (*(self.training.losses or logged), *returned)

    @cached_property
    def counted(self) -> int | None:
        """How many clips the watch saw enter the model. None unless it counts the control's rightly."""
        control, total = self.control or self, len(self.clip_ids)
        if self.phase == "valid":
            return 0 if self.program and self.healthy.validated and not self.training.validated else None
        # Augmentation may add copies, and ranks may all take every clip.
        copies, rest = divmod(self.healthy.clips or 0, len(control.clip_ids) or 1)
        if not copies or rest or self.training.clips is None:
            return None
        return min(total, -(-self.training.clips // copies))

    @property
    def left_out(self) -> int:
        """A function says what it used. What the watch counts in one is only a reason to probe."""
        used = self.counted if self.program else self.process.used
        return 0 if used is None else max(0, len(self.clip_ids) - used)

    @property
    def has_numbers(self) -> bool:
        """With no clip left, a loss means nothing."""
        return self.learns and (self.left_out < len(self.clip_ids) or bool(self.program and self.losses))

    @property
    def is_idle(self) -> bool:
        if self.control is None or not self.has_numbers:
            return False
        if self.program and not self.losses:
            return bool(self.control.losses)
        return bool(self.healthy.updates) and not self.training.updates

    @cached_property
    def announced(self) -> Announcement | None:
        """The line of the log that tells of lost clips, and whether it names one."""
        if self.control is None or not (self.left_out or (self.is_idle and self.process.used is None)):
            return None
        return announcement(self.outcome.log, self.clues, self.process.left_out)


def failure(code: Reason, reason: str, *signature: str) -> Judgement:
    return Judgement(code, reason, signature=SEPARATOR.join((code.verdict, *signature)))
