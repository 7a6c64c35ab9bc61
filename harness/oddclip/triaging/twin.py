"""Finds the one change that makes a failing batch train, which is the proof of its cause."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from oddclip.clips.clip import ClipSpec, SyntheticClip
from oddclip.files.tables import Scalar
from oddclip.judge.verdict import Verdict
from oddclip.runner.result import Result
from oddclip.runner.running import Job
from oddclip.runner.settings import show_scalar
from oddclip.triaging.guesses import healthy_clip
from oddclip.units import describe_length

Ask = Callable[[Job], Result]

_ORDINARY: dict[str, Callable[[SyntheticClip], SyntheticClip]] = {
    "an undamaged file": lambda clip: replace(clip, damage=None),
    "speech as the signal": lambda clip: replace(clip, signal="speech"),
    "one channel": lambda clip: replace(clip, channels=1),
    "a rate of 16 kHz": lambda clip: replace(clip, rate=16000, samples=clip.samples * 16000 // clip.rate),
    "a 16-bit WAV file": lambda clip: replace(clip, format="wav", encoding=None),
    "an ordinary speaker": lambda clip: replace(clip, speaker=None),
}


@dataclass(frozen=True)
class Twin:
    trial: Job
    change: str  # reads after "With"


@dataclass(frozen=True)
class _Scale:
    """A number that can be moved from where the batch fails to where it may train."""

    failing: int
    healthy: int
    build: Callable[[int], Job]
    describe: Callable[[int], str]


def find_twin(ask: Ask, trial: Job, fails_alike: Callable[[Job], bool]) -> tuple[Job, Twin | None]:
    """The twin, and the case moved as near to it as it still fails: a guard that is too lax then shows."""

    def trains(candidate: Job) -> bool:
        return ask(candidate).verdict == Verdict.TRAINED

    for twin in _ordinary_clips(trial):
        if trains(twin.trial):
            return trial, twin
    for scale in _scales(trial):
        if trains(scale.build(scale.healthy)):
            trained = _farthest(scale.healthy, scale.failing, scale.build, trains)
            failing = _farthest(scale.failing, trained, scale.build, fails_alike)
            return scale.build(failing), Twin(scale.build(trained), scale.describe(trained))
    return trial, next((twin for twin in _surroundings(trial) if trains(twin.trial)), None)


def with_clips(trial: Job, change: Callable[[SyntheticClip], SyntheticClip]) -> Job:
    return replace(
        trial, clips=tuple(change(clip) if isinstance(clip, SyntheticClip) else clip for clip in trial.clips)
    )


def _ordinary_clips(trial: Job) -> Iterator[Twin]:
    for words, change in _ORDINARY.items():
        if (changed := with_clips(trial, change)) != trial:
            yield Twin(changed, words)
    # A transcript that is too long has a limit to find.
    changed = with_clips(trial, lambda clip: clip if clip.chars else replace(clip, text=None, chars=None))
    if changed != trial:
        yield Twin(changed, "an ordinary transcript")


def _scales(trial: Job) -> Iterator[_Scale]:
    recipes = [clip for clip in trial.clips if isinstance(clip, SyntheticClip)]
    if not recipes:
        return
    healthy = healthy_clip(trial.step).samples
    lengths = [clip.samples for clip in recipes]
    if (chars := max(clip.chars or 0 for clip in recipes)) > 1:
        yield _Scale(
            chars,
            1,
            lambda most: with_clips(
                trial, lambda clip: replace(clip, chars=clip.chars and min(clip.chars, most))
            ),
            lambda most: f"a transcript of {most} characters",
        )
    for failing, bound in ((min(lengths), max), (max(lengths), min)):
        if bound(failing, healthy) != failing:
            yield _length_scale(trial, failing, healthy, bound, recipes[lengths.index(failing)].rate)


def _length_scale(
    trial: Job, failing: int, healthy: int, bound: Callable[[int, int], int], rate: int
) -> _Scale:
    return _Scale(
        failing,
        healthy,
        lambda limit: with_clips(trial, lambda clip: replace(clip, samples=bound(clip.samples, limit))),
        lambda limit: describe_length(limit, rate),
    )


def _surroundings(trial: Job) -> Iterator[Twin]:
    healthy: ClipSpec = healthy_clip(trial.step)
    yield Twin(replace(trial, clips=(*trial.clips, healthy)), "one more clip in the batch")
    if len(trial.clips) > 1:
        yield Twin(replace(trial, clips=trial.clips[:-1]), "one clip fewer in the batch")
    for name, value in _other_settings(trial):
        yield Twin(replace(trial, options={**trial.options, name: value}), f"{name} = {show_scalar(value)}")
    if trial.release:
        yield Twin(replace(trial, release=None), f"release {trial.step.releases[0].name}")


def _other_settings(trial: Job) -> Iterator[tuple[str, Scalar]]:
    """Each option at its default, then each switch turned and each count halved."""
    declared = (trial.step.options or {}).items()
    defaults = {name: value for name, value in declared if name not in trial.step.trusted_options}
    yield from ((name, defaults[name]) for name in trial.options if name in defaults)
    for name, value in {**defaults, **trial.options}.items():
        if isinstance(value, bool):
            yield name, not value
        elif isinstance(value, int) and value > 1:
            yield name, value // 2


def _farthest(start: int, end: int, build: Callable[[int], Job], holds: Callable[[Job], bool]) -> int:
    """A value for which it holds, as for `start`, next to one for which it does not, as for `end`."""
    while abs(end - start) > 1:
        middle = (start + end) // 2
        start, end = (middle, end) if holds(build(middle)) else (start, middle)
    return start
