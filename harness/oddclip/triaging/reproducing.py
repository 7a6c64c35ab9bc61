"""Searches for a batch that fails as reported, makes it small, and finds the twin that proves its cause."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from oddclip.cases.case import Case
from oddclip.clips.clip import SyntheticClip
from oddclip.judge.verdict import Verdict
from oddclip.progress import log
from oddclip.runner.pool import Pool
from oddclip.runner.result import Result
from oddclip.runner.running import Job
from oddclip.runner.settings import Settings, show_scalar
from oddclip.search.core import Search, Stop, Stopped, same_failure
from oddclip.search.shrink import shrink
from oddclip.toolkits.commands import filed_name
from oddclip.toolkits.toolkit import Step
from oddclip.triaging.guesses import guesses, healthy_clip, read_clues
from oddclip.triaging.triage import Diagnosis, Likeness, likeness
from oddclip.units import describe_length

_ORDINARY: dict[str, Callable[[SyntheticClip], SyntheticClip]] = {
    "an undamaged file": lambda clip: replace(clip, damage=None),
    "speech as the signal": lambda clip: replace(clip, signal="speech"),
    "one channel": lambda clip: replace(clip, channels=1),
    "a rate of 16 kHz": lambda clip: replace(clip, rate=16000, samples=clip.samples * 16000 // clip.rate),
    "a 16-bit WAV file": lambda clip: replace(clip, format="wav", encoding=None),
    "an ordinary speaker": lambda clip: replace(clip, speaker=None),
    # A transcript that is too long has a limit to find.
    "an ordinary transcript": lambda clip: clip if clip.chars else replace(clip, text=None, chars=None),
}


@dataclass(frozen=True)
class Hit:
    """A batch that was seen to fail."""

    job: Job
    result: Result


@dataclass(frozen=True)
class Twin:
    """A batch that trains, and differs from a failing one by one change."""

    job: Job
    change: str  # reads after "With"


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
        # Where length plays no part, a tiny clip would only be a second oddity.
        keep_if_it_fails(_with_clips(best.job, partial(_no_shorter_than, healthy_clip(best.job.step))))
        for start in (best, unshrunk):
            nearest, twin = find_twin(search, start)
            if twin:
                keep_if_it_fails(nearest)
                break
    return best, twin, search.stopped


def find_twin(search: Search, hit: Hit) -> tuple[Job, Twin | None]:
    """The case moved as near to its twin as it still fails, so that a lax guard shows; and the twin.

    The twin is probed, as it will be when its case runs.
    """
    job = hit.job
    for words, change in _ORDINARY.items():
        if (changed := _with_clips(job, change)) != job and _trains(search.run(changed)):
            return job, Twin(changed, words)
    for scale in _scales(job):
        if _trains(search.run(scale.build(scale.healthy))):
            trained = search.boundary(scale.build, _trains, scale.healthy, scale.failing)
            failing = search.boundary(scale.build, partial(same_failure, hit.result), scale.failing, trained)
            return scale.build(failing), Twin(scale.build(trained), scale.describe(trained))
    return job, next((twin for twin in _surroundings(job) if _trains(search.run(twin.job))), None)


@dataclass(frozen=True)
class _Scale:
    """A number that can be moved from where a batch fails to where it may train."""

    job: Job
    failing: int
    healthy: int
    change: Callable[[int, SyntheticClip], SyntheticClip]
    describe: Callable[[int], str]

    def build(self, number: int) -> Job:
        return _with_clips(self.job, partial(self.change, number))


def _scales(job: Job) -> Iterator[_Scale]:
    clips = [clip for clip in job.clips if isinstance(clip, SyntheticClip)]
    if not clips:
        return
    if (chars := max(clip.chars or 0 for clip in clips)) > 1:
        yield _Scale(job, chars, 1, _with_chars_up_to, "a transcript of {} characters".format)
    healthy = healthy_clip(job.step).samples
    for extreme, bound in ((min, max), (max, min)):
        odd = extreme(clips, key=lambda clip: clip.samples)
        if bound(odd.samples, healthy) != odd.samples:
            describe = partial(describe_length, rate=odd.rate)
            yield _Scale(job, odd.samples, healthy, partial(_with_length_within, bound), describe)


def _surroundings(job: Job) -> Iterator[Twin]:
    """The batch's size, each option at its default, each switch turned or count halved, and the release."""
    step = job.step
    yield Twin(replace(job, clips=(*job.clips, healthy_clip(step))), "one more clip in the batch")
    if len(job.clips) > 1:
        yield Twin(replace(job, clips=job.clips[:-1]), "one clip fewer in the batch")
    defaults = {key: value for key, value in (step.options or {}).items() if key not in step.trusted_options}
    others = [(name, defaults[name]) for name in job.options if name in defaults]
    for name, value in {**defaults, **job.options}.items():
        if isinstance(value, bool):
            others.append((name, not value))
        elif isinstance(value, int) and value > 1:
            others.append((name, value // 2))
    for name, value in others:
        yield Twin(replace(job, options={**job.options, name: value}), f"{name} = {show_scalar(value)}")
    if job.release:
        yield Twin(replace(job, release=None), f"release {step.releases[0].name}")


def _trains(result: Result) -> bool:
    return result.verdict == Verdict.TRAINED


def _with_clips(job: Job, change: Callable[[SyntheticClip], SyntheticClip]) -> Job:
    clips = (change(clip) if isinstance(clip, SyntheticClip) else clip for clip in job.clips)
    return replace(job, clips=tuple(clips))


def _with_chars_up_to(most: int, clip: SyntheticClip) -> SyntheticClip:
    return replace(clip, chars=clip.chars and min(clip.chars, most))


def _with_length_within(bound: Callable[[int, int], int], limit: int, clip: SyntheticClip) -> SyntheticClip:
    return replace(clip, samples=bound(clip.samples, limit))


def _no_shorter_than(other: SyntheticClip, clip: SyntheticClip) -> SyntheticClip:
    return _with_length_within(max, other.samples * clip.rate // other.rate, clip)
