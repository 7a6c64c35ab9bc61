"""A session's fuzz and guard."""

from __future__ import annotations

import hashlib
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oddclip.api.base import BaseSession, FileName, StepName
from oddclip.cases.write import case_id_from
from oddclip.errors import UsageError, located
from oddclip.files.paths import cache_folder
from oddclip.files.writing import check_outputs, check_writable, write_text
from oddclip.progress import log
from oddclip.runner.job import Job
from oddclip.toolkits.commands import filed_name
from oddclip.toolkits.toolkit import Step
from oddclip.units import parse_budget, parse_count, parse_length

if TYPE_CHECKING:
    from oddclip.reports.fuzz import FuzzReport
    from oddclip.reports.guard import GuardReport
    from oddclip.search.fuzz.campaign import ConfirmedFailure

_LONGEST_TO_GUARD = "60s"


class Discovery(BaseSession):
    """Finding what the catalogue lacks, and keeping it out of training."""

    def fuzz(
        self,
        step: StepName,
        *,
        budget: str | float | None = None,
        max_runs: str | int | None = None,
        save: FileName | None = None,
        corpus: FileName | None = None,
        fresh: bool = False,
    ) -> FuzzReport:
        """Searches for failing batches for `budget` (5 minutes), and confirms and shrinks each kind.

        It goes on from the `corpus` of its last run, which is in oddclip's cache unless a file is named, or
        starts `fresh`. With `save`, each finding becomes a case file in that folder, with its twin. On
        Ctrl-C it returns what it has. Raises HarnessError if the step is broken.
        """
        from oddclip.reports.fuzz import FuzzFinding, FuzzReport, read_corpus, write_corpus
        from oddclip.search.fuzz.campaign import DEFAULT_SECONDS, Campaign, Memory

        found = self.step(step)
        seconds = DEFAULT_SECONDS if budget is None else parse_budget(budget)
        with located("--max-runs"):
            most_runs = None if max_runs is None else parse_count(max_runs, 1, 10**9)
        folder, path = self._file(save) if save else None, self._file(corpus or self._corpus_of(found))
        check_writable(path)
        if folder:
            check_writable(folder / "case.toml")
        if fresh and corpus:
            read_corpus(path)  # a file that is no corpus is not overwritten
        memory = Memory() if fresh else read_corpus(path)
        self.known.of(found)  # a wrong file is better found before the wait

        started, runs = time.monotonic(), self.pool.runs
        fit = self.pool.fit(Job(found, ()))
        campaign = Campaign(self.pool, fit, self.settings.seed, memory, twins=bool(folder))
        campaign.run(seconds, most_runs)
        self.close()  # or a run that was abandoned would hold up the next

        saved: dict[int, Path] = {}
        findings, unwritten = list(campaign.findings.values()), None
        try:
            for number, each in enumerate(findings) if folder else ():
                saved[number] = self._save(each, folder or Path())
            write_corpus(path, campaign.memory)
        except UsageError as error:
            log.error("%s", unwritten := str(error))
        told = [
            FuzzFinding.of(each, self.known.recognise(found, each.result), saved.get(number))
            for number, each in enumerate(findings)
        ]
        return FuzzReport(
            step=found.id,
            findings=sorted(told, key=lambda each: each.known),
            unconfirmed=list(campaign.unconfirmed.values()),
            runs=self.pool.runs - runs,
            seconds=round(time.monotonic() - started, 1),
            stopped=campaign.stopped,
            corpus=str(path),
            batches=len(campaign.memory.corpus),
            resumed=len(memory.corpus),
            notes=campaign.notes,
            unwritten=unwritten,
        )

    def guard(self, step: StepName, *, out: FileName, max: str | int | None = None) -> GuardReport:
        """Measures the limits within which one clip trains, up to the length `max` (60 s), and writes `out`.

        That is a module with `validate` and `accepts`. It is verified on fresh clips, and written even where
        it is wrong about some, which it and the report then say. Raises HarnessError if the step is broken.
        """
        from oddclip.clips.clip import SyntheticClip, check_clip
        from oddclip.reports import guard as reports
        from oddclip.search.core import Search
        from oddclip.search.guard.measuring import Gauge, measure_limits
        from oddclip.search.guard.verifying import verify

        found, path, settings = self.step(step), self._file(out), self.settings
        if path.suffix != ".py":
            raise UsageError(f"{path}: a guard is a Python module; name a file such as guard.py")
        check_outputs({"--out": path}, [found.function.file] if found.function else [], force=True)
        if path.exists() and not settings.force:  # a guard is code that its owner may have edited
            raise UsageError(
                f"{path}: already exists, and is left as it is; name a new file, or give --force"
            )
        longest = str(_LONGEST_TO_GUARD if max is None else max)
        with located("--max"):
            check_clip(SyntheticClip(2 * parse_length(longest, 48000)))

        runs, fit = self.pool.runs, self.pool.fit(Job(found, ()))
        last = parse_length(longest, fit.rate)
        with Search(self.pool, "measuring") as search:
            gauge = Gauge(search, fit, probes=not settings.no_probes)
            limits = measure_limits(gauge, last, settings.ranks or 1)
            module: dict[str, Any] = {}
            exec(reports.guard_source("", limits), module)
            points = verify(gauge, limits, module["accepts"], last, settings.seed)
        if search.stopped:
            self.close()
            raise KeyboardInterrupt  # half a guard would be trusted as a whole one
        uncovered = [*reports.NEVER_COVERED, *gauge.caveats]
        method = reports.describe_method(limits, last, points[0].result.release, points)
        name = "the training command" if filed_name(found) else found.id
        write_text(path, reports.guard_source(name, limits, method, uncovered))
        return reports.GuardReport(
            step=found.id,
            out=str(path),
            limits=limits,
            last=last,
            runs=self.pool.runs - runs,
            accepted=sum(each.agrees and each.accepted for each in points),
            refused=sum(each.agrees and not each.accepted for each in points),
            disagreements=reports.disagreements_in(points),
            uncovered=uncovered,
        )

    def _corpus_of(self, step: Step) -> Path:
        settings = self.settings
        code = step.id if step.toolkit.bundled else step.function or step.command
        identity = ascii((code, settings.phase, settings.ranks, sorted(settings.options.items())))
        return cache_folder() / "corpora" / f"{_digest(identity, 16)}.json"

    def _save(self, finding: ConfirmedFailure, folder: Path) -> Path:
        """A failure keeps its file's name from run to run, so a file that is there is left as it is."""
        from oddclip.cases.write import save_case
        from oddclip.triaging.drafts import write_up_finding

        step, result = finding.job.step, finding.result
        name = "-".join((filed_name(step) or step.id).replace(".py", "").split("/")[-2:])
        kind = _digest(ascii((result.signature, result.phase, result.ranks)), 6)
        path = folder / f"{case_id_from(name)}-{result.verdict}-{kind}.toml"
        if not path.exists():
            save_case(path, *write_up_finding(finding, self.settings, path))
        return path


def _digest(text: str, digits: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:digits]
