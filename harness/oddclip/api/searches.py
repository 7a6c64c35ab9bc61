"""A session's sweep, shrink and bisect."""

from dataclasses import replace
from typing import TYPE_CHECKING

from oddclip.api.base import BaseSession, ClipName, StepName
from oddclip.errors import UsageError, located
from oddclip.runner.running import Job
from oddclip.runner.settings import MOST_SEED
from oddclip.units import parse_count, parse_time

if TYPE_CHECKING:
    from oddclip.reports.shrink import ShrinkReport


class Searches(BaseSession):
    """Many runs that answer one question. On Ctrl-C each returns what it has found, and says so."""

    def shrink(
        self, step: StepName, *clips: ClipName, budget: str | float | None = None, seed: int | None = None
    ) -> "ShrinkReport":
        """The smallest batch that fails as `clips` do on `step`. A batch that trains is returned as it is.

        A case's id may stand for the clips, or a report case's for both; `seed` wins over the case's.
        `budget` is the time to search for after the first run: seconds, or text such as "2m", the default.
        Raises HarnessError if the step is broken.
        """
        from oddclip.reports.shrink import ShrinkReport
        from oddclip.search.shrink import DEFAULT_SECONDS, shrink

        with located("--budget"):
            seconds = DEFAULT_SECONDS if budget is None else parse_time(budget)
            if not 0 < seconds <= 1e6:
                raise UsageError(f"{budget!r} is no budget; give one above 0 and under 11 days, such as 2m")
        job, _ = self._job_to_search(step, clips, seed)
        shrunk = shrink(self.pool, job, seconds=seconds)
        if shrunk.stopped:
            self.close()  # or a run that was abandoned would hold up the next
        return ShrinkReport.of(
            replace(shrunk, result=self.known.recognise(job.step, shrunk.result)), job.clips
        )

    def _job_to_search(
        self, name: StepName, clips: tuple[ClipName, ...], seed: int | None
    ) -> tuple[Job, str]:
        """The job, and the id of its case if it has one."""
        with located("--seed"):
            seed = None if seed is None else parse_count(seed, 0, MOST_SEED)
        step, case = self._subject(name, clips, seed)
        self.known.of(step)  # a wrong file is better found before the wait
        return Job(step, case.clips, case.options, next(iter(case.releases), None), case.seed), case.id
