"""Searches for a batch that fails as reported, makes it small, and finds the twin that proves its cause."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from oddclip.cases.case import Case
from oddclip.judge.verdict import Verdict
from oddclip.progress import log
from oddclip.runner.job import Job
from oddclip.runner.pool import Pool
from oddclip.runner.settings import Settings
from oddclip.search.core import Search, Stop, Stopped, same_failure
from oddclip.search.shrink import shrink
from oddclip.search.twin import Hit, Twin, find_twin, with_healthy_lengths
from oddclip.toolkits.commands import filed_name
from oddclip.toolkits.toolkit import Step
from oddclip.triaging.guesses import guesses, read_clues
from oddclip.triaging.triage import Diagnosis, Likeness, likeness


@dataclass
class Hunt:
    """What the search on one step came to."""

    step: Step
    untried: int
    tried: Counter[str] = field(default_factory=Counter)  # by the guesses' origin
    found: Hit | None = None
    twin: Twin | None = None
    near: Hit | None = None  # the same message, from other code
    unusable: Verdict | None = None  # where the step could not run
    stopped: Stop | None = None


def reproduce(
    pool: Pool,
    steps: Sequence[Step],
    found: Diagnosis,
    text: str,
    cases: Sequence[Case],
    settings: Settings,
    seconds: float,
) -> list[Hunt]:
    """Searches one step after another for the failure that was `found` in `text`, until one shows it.

    A step's guesses get `seconds` once it has started, shrinking half of that, and the twin as many again.
    """
    hunts = []
    for step in steps:
        log.info("searching %s", step.id)
        clues = read_clues(text, found.judgement.message, step).under(settings)
        names = (step.id, filed_name(step) or step.id)
        known = [each.case for each in found.matches if each.case and each.step in names]
        origins = guesses(step, clues, cases, known, settings)
        hunts.append(_hunt(pool, origins, found.judgement.signature or "", seconds))
        if hunts[-1].found or hunts[-1].stopped == Stop.INTERRUPTED:
            break
    return hunts


def _hunt(pool: Pool, origins: Mapping[Job, str], signature: str, seconds: float) -> Hunt:
    jobs = list(origins)
    unprobed = (replace(job, probes=False) for job in jobs)  # a log's error needs no probe to show
    hunt = Hunt(jobs[0].step, len(jobs))
    with Search(pool, f"searching {hunt.step.id}", seconds=seconds, runs=len(jobs), patient=True) as search:
        for job, result in zip(jobs, search.run_in_order(unprobed), strict=True):
            if result.verdict == Verdict.SKIPPED or (result.verdict == Verdict.ERROR and not hunt.tried):
                hunt.unusable = result.verdict
                break
            hunt.tried[origins[job]] += 1
            hunt.untried -= 1
            alike = likeness(signature, result.signature or "")
            if alike >= Likeness.SAME or signature == result.signature:
                hunt.found = Hit(replace(job, phase=result.phase), result)
                break
            if alike == Likeness.ELSEWHERE:
                hunt.near = hunt.near or Hit(job, result)
    hunt.stopped = search.stopped
    if hunt.found:
        hunt.found, hunt.twin, hunt.stopped = _refine(pool, hunt.found, seconds)
    return hunt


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
