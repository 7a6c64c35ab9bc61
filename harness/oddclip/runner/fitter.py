"""A runner's memory of what suits each step: a control that trains, and the clips for a case's variants."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from oddclip.clips.clip import DEFAULT_ALPHABET, ClipSpec
from oddclip.clips.spec import format_clips
from oddclip.judge.verdict import Judgement, Verdict
from oddclip.progress import task
from oddclip.runner.commands import needs_other_words
from oddclip.runner.fitting import CAPITALS, Fit, find_control, may_suit_other_clips, measure_fit
from oddclip.runner.job import Job
from oddclip.runner.orders import cycled
from oddclip.runner.result import Result
from oddclip.runner.settings import Settings
from oddclip.runner.sharing import Once
from oddclip.toolkits.toolkit import DEFAULT_CONTROL, Step


class Fitter:
    """Learns each thing once, at the first job that needs it. `run` takes a job whose phase is settled."""

    def __init__(self, settings: Settings, run: Callable[[Job], Result], once: Once) -> None:
        self._settings = settings
        self._run = run
        self._once = once  # which other runners' fitters share
        self._suited: dict[Job, Step | None] = {}  # by a job's surroundings, as are fits
        self._fits: dict[Job, Fit] = {}
        self._latest: deque[tuple[Job, Result]] = deque(maxlen=4)

    def forget_results(self) -> None:
        self._latest.clear()

    def run(self, job: Job) -> Result:
        """A variant runs on clips that suit its step, and any other job as it is."""
        if not (job.variant and (fit := self.fit(job))):
            self._latest.append((job, result := self._run(job)))
            return result
        clips = fit.adapt(job.clips, accompanied=job.variant == "accompanied")
        job = replace(job, step=fit.step, clips=clips, variant=None)
        # On a step that suits the catalogue, this is the batch of the case that came just before.
        if same := next((result for earlier, result in self._latest if earlier == job), None):
            return same
        result = self._run(job)
        if result.alphabet == fit.step.alphabet == CAPITALS and not self._settings.alphabet:
            return replace(result, rerun=f"{result.rerun} --alphabet {CAPITALS}")
        return result

    def fit(self, job: Job) -> Fit | None:
        """Which clips suit the job's step in its phase. None if no control trains."""
        around = _surroundings(replace(job, phase=job.phase or self._settings.phases[0]))

        def run(step: Step, clips: Sequence[ClipSpec]) -> Result:
            return self._run(replace(around, step=step, clips=tuple(clips), probes=False))

        if around not in self._fits:
            ranks = job.ranks or self._settings.ranks or 1
            if run(job.step, cycled(job.step.control, ranks)).verdict in (Verdict.ERROR, Verdict.SKIPPED):
                return None
            step = self._suited.get(around) or job.step
            is_given = self._has_an_alphabet(step) or step.toolkit.bundled
            measure = partial(measure_fit, step, run, ranks, keeps_alphabet=is_given)
            self._fits[around] = self._once(("fit", around), measure)
        return self._fits[around]

    def with_another_control(
        self, job: Job, failure: Judgement, attempt: Callable[[Step], Judgement]
    ) -> Step | None:
        """The job's step with a control that trains, if it declares none and one is found."""
        step, around = job.step, _surroundings(job)
        is_declared = step.control != DEFAULT_CONTROL or step.toolkit.bundled
        if is_declared or not may_suit_other_clips(failure) or (step.command and needs_other_words(failure)):
            return None
        if around not in self._suited:
            with task("looking for healthy clips that suit the step", unit=""):
                find = partial(
                    find_control, step, failure, attempt, keeps_alphabet=self._has_an_alphabet(step)
                )
                self._suited[around] = self._once(("control", around), find)
        return self._suited[around]

    def _has_an_alphabet(self, step: Step) -> bool:
        return bool(self._settings.alphabet) or step.alphabet != DEFAULT_ALPHABET


def on_another_control(step: Step) -> str:
    """The note of a result whose step got the control that it has from `with_another_control`."""
    letters = " with transcripts in capitals" if step.alphabet == CAPITALS else ""
    return f"the usual healthy clips do not train, so the control is {format_clips(step.control)[0]}{letters}"


def _surroundings(job: Job) -> Job:
    """All of a job that bears on which clips suit its step."""
    return Job(job.step, (), {}, job.release, None, job.control_options, job.phase, job.ranks)
