"""The batches worth trying against a report, the likeliest first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from oddclip.cases.case import Case
from oddclip.clips.clip import ClipSpec, SyntheticClip
from oddclip.runner.running import Job
from oddclip.runner.selection import applies, check_case
from oddclip.search.shrink import samples_of
from oddclip.toolkits.toolkit import Step
from oddclip.triaging.clues import LONGEST, Clues

# Steps of a third keep within the ranges in which one layer after another fails.
LADDER = (0, *dict.fromkeys(round(16 * 1.33**rung) for rung in range(38)))
LONGEST_TRANSCRIPT = 5000


@dataclass(frozen=True)
class Guess:
    origin: str  # for the list of what was tried
    trial: Job


def guesses(step: Step, clues: Clues, cases: Sequence[Case], known: Sequence[Case]) -> list[Guess]:
    """`known` are the cases that are on record with this failure."""
    for case in known:
        check_case(case, step)
    on_record = [Guess("cases known to fail so", _trial(step, case)) for case in known]
    catalogue = [case for case in cases if case.step is None and applies(case, step) and not case.report]
    for case in catalogue:
        check_case(case, step)
    catalogue.sort(key=lambda case: sum(map(samples_of, case.clips)) > LONGEST)
    fresh = [
        *(Guess("batches from the report's numbers", Job(step, clips)) for clips in _stated(step, clues)),
        *(Guess("edge cases", _trial(step, case)) for case in catalogue),
        *(
            Guess("lengths", Job(step, clips))
            for samples in LADDER
            for clips in _batches(step, SyntheticClip(samples))
        ),
    ]
    default = step.releases[0].name if step.releases else None
    releases = [*(name for name in clues.releases if name != default), None]
    varied = [
        replace(
            guess, trial=replace(guess.trial, options={**options, **guess.trial.options}, release=release)
        )
        for release in releases
        for options in ([clues.options, {}] if clues.options else [{}])
        for guess in fresh
    ]
    distinct: dict[object, Guess] = {}
    for guess in on_record + varied:
        distinct.setdefault((guess.trial, tuple(sorted(guess.trial.options.items()))), guess)
    return list(distinct.values())


def healthy_clip(step: Step) -> SyntheticClip:
    first = step.control[0]
    return (
        SyntheticClip(first.samples, rate=first.rate)
        if isinstance(first, SyntheticClip)
        else SyntheticClip(samples_of(first))
    )


def _trial(step: Step, case: Case) -> Job:
    default = step.releases[0].name if step.releases else None
    release = case.releases[0] if case.step and case.releases and default not in case.releases else None
    return Job(step, case.clips, case.options, release, case.seed)


def _stated(step: Step, clues: Clues) -> Iterator[tuple[ClipSpec, ...]]:
    healthy = healthy_clip(step)
    odd = [SyntheticClip(samples) for samples in (*clues.lengths, *clues.numbers)]
    odd += [
        replace(healthy, samples=healthy.samples * rate // healthy.rate, rate=rate) for rate in clues.rates
    ]
    if "text" not in step.ignores:
        odd += [replace(healthy, chars=number) for number in clues.numbers if number <= LONGEST_TRANSCRIPT]
    for clip in odd:
        yield from _batches(step, clip)
    if len(clues.lengths) > 1:
        yield tuple(map(SyntheticClip, clues.lengths))
    if clues.batch_size:
        for clip in [healthy, *odd[:2]]:
            yield (clip, *[healthy] * (clues.batch_size - 1))


def _batches(step: Step, clip: SyntheticClip) -> Iterator[tuple[ClipSpec, ...]]:
    """Some faults need the whole batch to be odd, and others a healthy neighbour."""
    yield (clip,) * step.smallest_batch
    yield (clip, *[healthy_clip(step)] * max(1, step.smallest_batch - 1))
