"""Runs clips through the step, alone and beside a healthy one, within the budget, and never twice."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from oddclip.check.pace import counted, describe_seconds, paced
from oddclip.check.search.recordings import recording_of
from oddclip.datasets.audio import Kind
from oddclip.datasets.scan import Scan
from oddclip.clips.clip import ClipSpec, Recording, SyntheticClip
from oddclip.errors import HarnessError, UnavailableError, UsageError
from oddclip.judge.verdict import Verdict
from oddclip.runner.result import Result
from oddclip.toolkits.toolkit import Step

RunBatch = Callable[[Sequence[ClipSpec]], Result]

ALONE, BESIDE = "alone", "beside"
BOTH = (ALONE, BESIDE)
_STAGING_SECONDS = 0.01  # the copies and the fork, which a result's time leaves out


class OutOfTimeError(Exception):
    """The budget has no room for another run."""


@dataclass(frozen=True)
class Outcome:
    """Anything other than `trained`."""

    verdict: Verdict
    signature: str | None = None
    batch: str | None = None
    message: str = field(default="", compare=False)


@dataclass(frozen=True)
class Calibration:
    smallest_batch: int
    seconds: float  # of one run, roughly
    runs: int
    result: Result


def calibrate(step: Step, run: RunBatch) -> Calibration:
    """Finds the smallest healthy batch, since a batch norm fails on one clip however good it is."""
    sizes = range(min(step.smallest_batch, len(step.control)), len(step.control) + 1)
    for runs, size in enumerate(sizes, 2):  # the first run of all is the control
        result = run(step.control[:size])
        if result.verdict == Verdict.SKIPPED:
            raise UnavailableError(f"{step.id}: {result.reason}")
        if result.verdict == Verdict.TRAINED:
            return Calibration(size, result.seconds + _STAGING_SECONDS, runs, result)
    detail = "" if result.message in result.reason else f": {result.message}"
    raise HarnessError(f"{step.id} shows nothing about the data set: {result.reason}{detail}")


class Bench:
    def __init__(
        self,
        run: RunBatch,
        scan: Scan,
        calibration: Calibration,
        scratch: Path,
        budget: float,
        progress: Callable[[str], None],
    ) -> None:
        self.scan = scan
        self.runs = calibration.runs
        self.seconds = 0.0
        self.task = ""
        self.tried: dict[int, dict[str, Outcome | None]] = {}
        self.failures: dict[int, Outcome] = {}
        self.interrupted: list[int] = []
        # The first clip that trains alone. A real one, since the data's own rate may not be the control's.
        self.healthy: Recording | None = None
        self.healthy_kind = Kind(SyntheticClip.rate, 1)
        self.healthy_seconds = 3.0
        self._run = run
        self._calibration = calibration
        self._scratch = scratch
        self._budget = budget
        self._progress = paced(progress)
        self._without_text: dict[int, Outcome | None] = {}

    def trial(self, index: int, batches: Sequence[str] = BOTH) -> Outcome | None:
        """Runs a clip as it is. None means that it trained."""
        try:
            outcome = self._arrange(lambda: self.recording(index), batches, self.tried.get(index, {}), index)
        except OutOfTimeError:
            if index not in self.failures:
                self.tried.pop(index, None)  # half a trial decides nothing
                self.interrupted.append(index)
            raise
        if outcome:
            self.failures[index] = outcome
        return self.failures.get(index)

    def trial_of_audio(self, index: int) -> Outcome | None:
        """Runs a clip that failed again with a harmless transcript, to tell which of the two is at fault."""
        if index not in self._without_text:
            chars = 1 if self.scan.seconds[index] < 2 else None
            clip = replace(self.recording(index), text=None, chars=chars)
            self._without_text[index] = self._arrange(lambda: clip, BOTH, {}, index, as_it_is=False)
        return self._without_text[index]

    def experiment(self, clip: ClipSpec, batches: Sequence[str] = BOTH) -> Outcome | None:
        """Runs a clip that is not in the data set."""
        return self._arrange(lambda: clip, batches, {}, None, as_it_is=False)

    def together(self, clips: Sequence[ClipSpec]) -> Outcome | None:
        size = max(len(clips), self._calibration.smallest_batch)
        return self._batch([clips[place % len(clips)] for place in range(size)], ALONE)

    def recording(self, index: int, name: str = "clip") -> Recording:
        return recording_of(self.scan, index, self._scratch / name)

    def trained(self) -> list[int]:
        return [index for index in self.tried if index not in self.failures]

    def _arrange(
        self,
        make: Callable[[], ClipSpec],
        batches: Sequence[str],
        known: dict[str, Outcome | None],
        index: int | None,
        as_it_is: bool = True,
    ) -> Outcome | None:
        size = self._calibration.smallest_batch
        for batch in batches:
            if batch not in known:
                if batch == BESIDE and self.healthy is None:
                    continue
                clip = make()
                other = clip if batch == ALONE or self.healthy is None else self.healthy
                # Others take the default speakers, as a speaker model needs two.
                others = [replace(other, speaker=None)] * max(size - 1, batch == BESIDE)
                known[batch] = self._batch([clip, *others], batch)
                if index is not None and as_it_is:
                    self.tried[index] = known
                if index is not None and known[batch] is None and self.healthy is None:
                    self._adopt(index, clip)
            if (outcome := known[batch]) and outcome.verdict in (Verdict.HUNG, Verdict.OOM):
                break  # too slow to see twice
            if outcome and not as_it_is and index is not None:
                break  # only whether it fails was asked
        alone, beside = known.get(ALONE), known.get(BESIDE)
        # A clip that the loader leaves out fails alone only because nothing is left to train on.
        if not alone or (beside and Verdict.FILTERED in (alone.verdict, beside.verdict)):
            return beside
        return alone

    def _adopt(self, index: int, clip: ClipSpec) -> None:
        if (kind := self.scan.kind(index)).rate:
            self.healthy = replace(self.recording(index, "healthy"), text=clip.text, chars=clip.chars)
            self.healthy_kind, self.healthy_seconds = kind, float(self.scan.seconds[index])

    def _batch(self, clips: Sequence[ClipSpec], batch: str) -> Outcome | None:
        done = self.runs - self._calibration.runs
        if self.seconds + (self.seconds / done if done else self._calibration.seconds) > self._budget:
            raise OutOfTimeError
        start = time.monotonic()
        try:
            result = self._run(clips)
        except UsageError as error:  # beyond the limits of oddclip itself
            result = Result(Verdict.ERROR, str(error))
        self.runs += 1
        self.seconds += time.monotonic() - start
        self._progress(f"{counted(self.runs, 'run')} in {describe_seconds(self.seconds)}: {self.task}")
        if result.verdict == Verdict.TRAINED:
            return None
        return Outcome(result.verdict, result.signature, batch, result.message or result.reason)
