"""Searches for a batch that fails as reported, makes it small, and finds the twin that proves its cause."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from oddclip.cases.case import Case
from oddclip.errors import HarnessError, UnavailableError
from oddclip.judge.verdict import Verdict
from oddclip.progress import log
from oddclip.runner.job import Job
from oddclip.runner.pool import Pool
from oddclip.runner.result import Result
from oddclip.runner.settings import Settings
from oddclip.search.core import Search, Stop, Stopped, same_failure
from oddclip.search.fuzz.campaign import Campaign, Memory
from oddclip.search.shrink import shrink
from oddclip.search.twin import Hit, Twin, find_twin, with_healthy_lengths
from oddclip.toolkits.commands import filed_name
from oddclip.toolkits.toolkit import Step
from oddclip.triaging.guesses import ReportClues, guesses, read_clues
from oddclip.triaging.ranking import could_raise
from oddclip.triaging.triage import Diagnosis, Likeness, likeness


@dataclass
class Hunt:
    """What the search on one step came to."""

    step: Step
    signatures: Sequence[str]  # of the report
    can_match: bool  # the report has a place, in code that this step may run
    untried: int = 0
    tried: Counter[str] = field(default_factory=Counter)  # by the guesses' origin
    found: Hit | None = None
    twin: Twin | None = None
    near: Hit | None = None  # the same message, but not shown to be of the same place and type
    unusable: Verdict | None = None  # where the step could not run
    stopped: Stop | None = None

    @property
    def is_over(self) -> bool:
        """Whether more runs could show no more."""
        return bool(self.found or (self.near and not self.can_match) or self.stopped == Stop.INTERRUPTED)

    def take(self, origin: str, job: Job, result: Result) -> None:
        self.tried[origin] += 1
        alike = max(likeness(each, result.signature or "") for each in self.signatures)
        if alike >= Likeness.SAME and self.can_match:
            self.found = Hit(replace(job, phase=result.phase), result)
        elif alike:
            self.near = self.near or Hit(job, result)


def reproduce(
    pool: Pool,
    steps: Sequence[Step],
    found: Diagnosis,
    text: str,
    cases: Sequence[Case],
    settings: Settings,
    seconds: float,
) -> list[Hunt]:
    """Searches for the failure that was `found` in `text`: by guesses on each step, then by fuzzing one.

    A step's guesses get `seconds` once it has started, and so does the fuzzing. Shrinking gets half of that,
    and the twin as many again. The hunt that found a batch or was interrupted comes last.
    """
    hunts: list[Hunt] = []
    clues = {step: read_clues(text, found.judgement.message, step).under(settings) for step in steps}
    for step in steps:
        log.info("searching %s", step.id)
        names = (step.id, filed_name(step) or step.id)
        known = [each.case for each in (*found.matches, *found.similar) if each.case and each.step in names]
        origins = guesses(step, clues[step], cases, known, settings)
        can_match = found.has_place and could_raise(step, found.judgement.chain, text)
        hunts.append(Hunt(step, found.signatures, can_match))
        _guess(pool, hunts[-1], origins, seconds)
        if hunts[-1].is_over:
            break
    else:
        usable = [hunt for hunt in hunts if not hunt.unusable]
        if hunt := max(usable, key=lambda each: each.near is not None, default=None):
            _fuzz(pool, hunt, clues[hunt.step], settings.seed, seconds)
            hunts.sort(key=lambda each: each.is_over)
    if hunts and (last := hunts[-1]).found:
        last.found, last.twin, last.stopped = _refine(pool, last.found, seconds)
    return hunts


def _guess(pool: Pool, hunt: Hunt, origins: Mapping[Job, str], seconds: float) -> None:
    jobs = list(origins)
    unprobed = (replace(job, probes=False) for job in jobs)  # a log's error needs no probe to show
    hunt.untried = len(jobs)
    with Search(pool, f"searching {hunt.step.id}", seconds=seconds, runs=len(jobs), patient=True) as search:
        for job, result in zip(jobs, search.run_in_order(unprobed), strict=True):
            if result.verdict == Verdict.SKIPPED or (result.verdict == Verdict.ERROR and not hunt.tried):
                hunt.unusable = result.verdict
                break
            hunt.untried -= 1
            hunt.take(origins[job], job, result)
            if hunt.is_over:
                break
    hunt.stopped = search.stopped


def _fuzz(pool: Pool, hunt: Hunt, clues: ReportClues, seed: int, seconds: float) -> None:
    """With the release and the options that the report names."""
    locked = {each.name for each in hunt.step.releases[1:]}
    release = next((name for name in clues.releases if name in locked), None)
    like = Job(hunt.step, (), clues.options, release, probes=False)
    log.info("fuzzing %s", hunt.step.id)
    with Search(pool, "fuzzing", seconds=seconds) as search, suppress(HarnessError, UnavailableError):
        for hit in Campaign(pool, pool.fit(like), seed, Memory()).explore(search, like):
            hunt.take("batches from fuzz", replace(hit.job, timeout=None), hit.result)
            if hunt.is_over:
                break
    if search.stopped == Stop.INTERRUPTED:
        hunt.stopped = search.stopped


def _refine(pool: Pool, found: Hit, seconds: float) -> tuple[Hit, Twin | None, Stop | None]:
    best, twin = found, None

    def keep_if_it_fails(job: Job) -> None:
        nonlocal best
        if same_failure(result := search.run(job), found.result):
            best = Hit(job, result)

    with Search(pool, "refining the case", seconds=seconds, patient=True) as search:
        search.remember(found.job, found.result)
        for name in found.job.options:
            fewer = {key: value for key, value in best.job.options.items() if key != name}
            keep_if_it_fails(replace(best.job, options=fewer))
        unshrunk, shrunk = best, shrink(pool, replace(best.job, probes=False), seconds=seconds / 2)
        if shrunk.stopped == Stop.INTERMITTENT or not same_failure(shrunk.result, found.result):
            best = found
            raise Stopped(Stop.INTERMITTENT)
        best = Hit(replace(best.job, clips=shrunk.clips), shrunk.result)
        if shrunk.stopped == Stop.INTERRUPTED:
            raise Stopped(Stop.INTERRUPTED)
        search.remember(best.job, best.result)
        search.allow(seconds)
        search.stage = "looking for a twin"
        keep_if_it_fails(with_healthy_lengths(best.job))
        for start in (best, unshrunk):
            nearest, twin = find_twin(search, start)
            if twin:
                keep_if_it_fails(nearest)
                break
    return best, twin, search.stopped
