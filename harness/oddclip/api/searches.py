"""A session's sweep, shrink and bisect."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from oddclip.api.base import BaseSession, ClipName, FileName, StepName
from oddclip.errors import UsageError, located
from oddclip.files.paths import at_home
from oddclip.files.writing import check_outputs, write_text
from oddclip.progress import log
from oddclip.runner.job import Job
from oddclip.runner.settings import MOST_SEED
from oddclip.units import parse_budget, parse_count

if TYPE_CHECKING:
    from oddclip.reports.bisect import BisectReport
    from oddclip.reports.shrink import ShrinkReport
    from oddclip.reports.sweep import SweepReport

_MOST_RUNS_EVER = 1_000_000


class Searches(BaseSession):
    """Many runs that answer one question. On Ctrl-C each returns what it has found, and says so."""

    def sweep(
        self,
        step: StepName,
        *,
        min: str | int | None = None,
        max: str | int | None = None,
        vary: str | None = None,
        clip: str | None = None,
        batch: str | None = None,
        beside: ClipName | Sequence[ClipName] | None = None,
        seeds: str | int = 6,
        max_runs: str | int | None = None,
        exhaustive: bool = False,
        against: FileName | None = None,
        html: FileName | None = None,
    ) -> SweepReport:
        """The exact lengths from `min` to `max` (0 to 30 s) at which the step's verdict or signature changes.

        The keywords are the flags of `oddclip sweep`. Both sides of every limit were run; most lengths
        between limits are inferred, unless `exhaustive`. `against` repeats a saved sweep and compares.
        `html` is checked before the first run. If it then cannot be written, the report still comes back,
        and its `unwritten` says why. Raises HarnessError if the step is broken.
        """
        import msgspec

        from oddclip.reports.sweep import SweepReport, sweep_page
        from oddclip.search.sweep.chart import landmarks_of
        from oddclip.search.sweep.explore import MOST_RUNS, choose_batch, choose_range, sweep

        found = self.step(step)
        saved, page = (self.settings.base / at_home(Path(path)) if path else None for path in (against, html))
        others = [beside] if isinstance(beside, str | int | os.PathLike) else beside
        phase, ranks, probes = self.settings.phase, self.settings.ranks or 1, self.settings.probes
        swept = choose_batch(found, vary, clip, batch, self._clips(others) if others else (), ranks)
        earlier = None
        if saved:
            stored = SweepReport.read(saved)
            with located(str(saved)):
                chosen, swept, earlier = swept, stored.swept_batch(), stored.chart
                if (vary or clip or batch or others) and chosen != swept:
                    raise UsageError("swept another batch; leave out --vary, --clip, --batch and --beside")
                if (stored.phase, stored.ranks) != (phase, ranks):
                    more = f" --ranks {stored.ranks}" if stored.ranks > 1 else " and no --ranks"
                    raise UsageError(f"was swept in another way; give --phase {stored.phase}{more}")
                if stored.probes and "no_probes" in self.settings.given:
                    raise UsageError(
                        "was swept with probes, whose findings would seem fixed; leave out --no-probes"
                    )
                probes = probes or stored.probes
        first, last = choose_range(swept, min, max, earlier)
        with located("--seeds"):
            strategy = replace(swept.strategy(), seeds=parse_count(seeds, 1, 100))
        if earlier:
            strategy = replace(strategy, landmarks=strategy.landmarks + landmarks_of(earlier))
        most_runs = MOST_RUNS
        if exhaustive:
            if last - first >= _MOST_RUNS_EVER:
                raise UsageError(
                    f"--exhaustive: the range is over the limit of {_MOST_RUNS_EVER:,} runs; narrow it"
                )
            strategy, most_runs = replace(strategy, window=last - first + 1), last - first + MOST_RUNS
        if max_runs is not None:
            with located("--max-runs"):
                most_runs = parse_count(max_runs, 2, _MOST_RUNS_EVER)
        check_outputs({"--html": page}, [saved, self.settings.known], force=self.settings.force)
        self.known.of(found)  # a wrong file is better found before the wait

        done = sweep(self.pool, found, swept, first, last, strategy, most_runs, ranks=ranks, probes=probes)
        if done.stopped:
            self.close()  # or a run that was abandoned would hold up the next
        known = {each.signature for each in done.examples if self.known.recognise(found, each).known}
        report = SweepReport.of(done, swept, earlier, sorted(filter(None, known)), phase=phase, probes=probes)
        try:
            if page:
                write_text(page, sweep_page(report))
        except UsageError as error:
            log.error("%s", error)
            return msgspec.structs.replace(report, unwritten=str(error))
        return report

    def shrink(
        self, step: StepName, *clips: ClipName, budget: str | float | None = None, seed: int | None = None
    ) -> ShrinkReport:
        """The smallest batch that fails as `clips` do on `step`. A batch that trains is returned as it is.

        A case's id may stand for the clips, or a report case's for both; `seed` wins over the case's.
        `budget` is the time to search for after the first run: seconds, or text such as "2m", the default.
        Raises HarnessError if the step is broken.
        """
        from oddclip.reports.shrink import ShrinkReport
        from oddclip.search.shrink import DEFAULT_SECONDS, shrink

        seconds = DEFAULT_SECONDS if budget is None else parse_budget(budget)
        job, _ = self._job_to_search(step, clips, seed)
        shrunk = shrink(self.pool, job, seconds=seconds)
        if shrunk.stopped:
            self.close()  # or a run that was abandoned would hold up the next
        return ShrinkReport.of(shrunk, self.known.recognise(job.step, shrunk.result), job.clips)

    def bisect(
        self,
        step: StepName,
        *clips: ClipName,
        from_: str | None = None,
        to: str | None = None,
        package: str | None = None,
        signature: bool = False,
        seed: int | None = None,
    ) -> BisectReport:
        """The release of `package` (the toolkit's own), from `from_` to `to`, at which the verdict changed.

        What to run is named as for `shrink`. With `signature`, another signature is a change too. Releases
        are installed from the package index; one that does not install, or fails the control, is skipped.
        """
        from oddclip.reports.bisect import BisectReport
        from oddclip.search.bisect import bisect, candidates_for, package_of, parse_version, within

        job, case = self._job_to_search(step, clips, seed)
        varied = package_of(job.step, package)
        oldest, newest = parse_version("--from", from_), parse_version("--to", to)
        candidates = within(candidates_for(job.step, varied, self.settings), oldest, newest, varied.name)
        found = bisect(job, candidates, self.settings, by_signature=signature)
        results = {at: self.known.recognise(job.step, result) for at, result in found.results.items()}
        return BisectReport.of(replace(found, results=results), job.step.id, case or None, varied.name)

    def _job_to_search(
        self, name: StepName, clips: tuple[ClipName, ...], seed: int | None
    ) -> tuple[Job, str]:
        """The job, and the id of its case if it has one. Unless told, its first run decides on probes."""
        from oddclip.judge.learning import is_from_a_probe

        with located("--seed"):
            seed = None if seed is None else parse_count(seed, 0, MOST_SEED)
        step, case = self._subject(name, clips, seed)
        self.known.of(step)  # a wrong file is better found before the wait
        job = Job.of(step, case, next(iter(case.releases), None))
        # A release in which the case is fixed may be the first to run.
        recorded = [each.signature for each in self.known.of(step) if case.id in each.cases]
        is_silent = any(map(is_from_a_probe, [*recorded, case.report.signature if case.report else None]))
        if self.settings.no_probes:
            job = replace(job, probes=False)
        elif self.settings.probes or (is_silent and case.probes):
            job = replace(job, probes=True)
        return job, case.id
