"""A failing batch's twin: one that differs in a single thing and trains, which proves the cause."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from oddclip.clips.clip import SyntheticClip
from oddclip.judge.verdict import Verdict
from oddclip.runner.job import Job
from oddclip.runner.result import Result
from oddclip.runner.settings import show_scalar
from oddclip.search.core import Search, same_failure
from oddclip.search.shrink import samples_of
from oddclip.toolkits.toolkit import Step
from oddclip.units import describe_length

_ORDINARY: dict[str, Callable[[SyntheticClip], SyntheticClip]] = {
    "an undamaged file": lambda clip: replace(clip, damage=None),
    "speech as the signal": lambda clip: replace(clip, signal="speech"),
    "an ordinary loudness": lambda clip: replace(clip, gain=0.0),
    "an ordinary row": lambda clip: replace(clip, offset=0.0, within=None, supervisions=1, omit=None),
    "one channel": lambda clip: replace(clip, channels=1),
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


def healthy_clip(step: Step) -> SyntheticClip:
    """A plain clip with the length and rate of the step's control."""
    first = step.control[0]
    return SyntheticClip(
        samples_of(first), rate=first.rate if isinstance(first, SyntheticClip) else SyntheticClip.rate
    )


def find_twin(search: Search, hit: Hit) -> tuple[Job, Twin | None]:
    """The case moved as near to its twin as it still fails, so that a lax guard shows; and the twin.

    The twin is probed, as it will be when its case runs.
    """
    job, rate = hit.job, healthy_clip(hit.job.step).rate
    changes = dict(_ORDINARY)
    changes[f"a rate of {rate / 1000:g} kHz"] = lambda clip: clip.at_rate(rate)
    for words, change in changes.items():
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
    if job.seed:
        yield Twin(replace(job, seed=0), "seed 0")
    if job.release:
        yield Twin(replace(job, release=None), f"release {step.releases[0].name}")


def _trains(result: Result) -> bool:
    return result.verdict == Verdict.TRAINED


def _with_clips(job: Job, change: Callable[[SyntheticClip], SyntheticClip]) -> Job:
    clips = (change(clip) if isinstance(clip, SyntheticClip) else clip for clip in job.clips)
    return replace(job, clips=tuple(clips))


def with_healthy_lengths(job: Job) -> Job:
    """Where length plays no part in a failure, a tiny clip would only be a second oddity."""
    healthy = healthy_clip(job.step)
    return _with_clips(job, lambda clip: _with_length_within(max, healthy.at_rate(clip.rate).samples, clip))


def _with_chars_up_to(most: int, clip: SyntheticClip) -> SyntheticClip:
    return replace(clip, chars=clip.chars and min(clip.chars, most))


def _with_length_within(bound: Callable[[int, int], int], limit: int, clip: SyntheticClip) -> SyntheticClip:
    return replace(clip, samples=bound(clip.samples, limit))
