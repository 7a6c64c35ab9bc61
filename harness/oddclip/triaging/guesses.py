"""The clues in a report's text, and the batches worth trying against it, the likeliest first."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

from oddclip.cases.case import Case
from oddclip.clips.clip import ClipSpec, SyntheticClip
from oddclip.files.tables import Scalar
from oddclip.judge.normalize import without_paths
from oddclip.runner.job import Job
from oddclip.runner.orders import cycled
from oddclip.runner.selection import applies, check_case
from oddclip.runner.settings import Settings, read_scalar
from oddclip.search.shrink import samples_of
from oddclip.search.twin import healthy_clip
from oddclip.toolkits.toolkit import Step

RATE = 16000
LONGEST = 120 * RATE
MOST_OF_A_KIND = 6
MOST_CHARACTERS = 200_000

_NUMBER = r"(?<![\w.])(\d{1,7}(?:\.\d{1,7})?)"
_IS = r"""["']? {0,3}(?:[:=]|is|of)? {0,3}["']?"""
_TIME = re.compile(
    rf"(?:{_NUMBER} ?(?:and|to|-) ?)?(?<![\w.])(\d{{1,7}}(?:\.\d{{1,7}})?) ?(ms|s|secs?|seconds?)(?![\w/])"
)
_DURATION = re.compile(rf"(?i)duration{_IS}{_NUMBER}(?! ?ms)")
_SAMPLES = re.compile(rf"{_NUMBER}[ -]samples?\b")
_BATCH_SIZE = re.compile(rf"(?i)batch[_ -]?size{_IS}{_NUMBER}")
_RATE = re.compile(rf"(?i)sampl(?:e|ing)[_ -]?(?:rate|frequency){_IS}{_NUMBER}|{_NUMBER} ?(k?)Hz")


@dataclass(frozen=True)
class ReportClues:
    """The settings, durations and sizes that a report's text states."""

    lengths: tuple[int, ...]  # in samples
    numbers: tuple[int, ...]  # of the error's message, where one may be a length or a count of labels
    rates: tuple[int, ...]
    batch_size: int | None
    options: Mapping[str, Scalar]
    releases: tuple[str, ...]  # locked ones that the text names

    def under(self, settings: Settings) -> "ReportClues":
        """What the user chose stands, whatever the report says."""
        options = {key: value for key, value in self.options.items() if key not in settings.options}
        return replace(self, options=options, releases=() if settings.release else self.releases)


def read_clues(text: str, message: str, step: Step | None) -> ReportClues:
    """`message` is that of the report's error. Without a step, no option or release is looked for."""
    if len(text) > MOST_CHARACTERS:
        text = text[: MOST_CHARACTERS // 2] + text[-MOST_CHARACTERS // 2 :]
    times = [
        float(number) * RATE / (1000 if unit == "ms" else 1)
        for *numbers, unit in _TIME.findall(text)
        for number in filter(None, numbers)
    ]
    stated = [float(number) * RATE for number in _DURATION.findall(text)]
    rates = (float(named or hertz) * (1000 if kilo else 1) for named, hertz, kilo in _RATE.findall(text))
    releases = [each.name for each in step.toolkit.releases] if step else []
    return ReportClues(
        lengths=_some([*map(float, _SAMPLES.findall(text)), *stated, *times], 0, LONGEST),
        numbers=_some(map(float, re.findall(_NUMBER, without_paths(message[:1000]))), 2, LONGEST),
        rates=tuple(rate for rate in _some(rates, 4000, 192000) if rate != RATE),
        batch_size=next(iter(_some(map(float, _BATCH_SIZE.findall(text)), 1, 256)), None),
        options=_options(text, step) if step else {},
        releases=tuple(name for name in releases if re.search(rf"(?<![\d.]){re.escape(name)}(?!\d)", text)),
    )


def _some(numbers: Iterable[float], least: int, most: int) -> tuple[int, ...]:
    distinct = dict.fromkeys(round(number) for number in numbers if least <= number <= most)
    return tuple(islice(distinct, MOST_OF_A_KIND))


def _options(text: str, step: Step) -> dict[str, Scalar]:
    """A report is a stranger's text, so it sets numbers and switches only, and never a trusted option."""
    options: dict[str, Scalar] = {}
    for name, default in (step.options or {}).items():
        if name in step.trusted_options or isinstance(default, str):
            continue
        spelling = "[_-]?".join(map(re.escape, re.split("[_-]", name)))
        pattern = (
            rf"(?i)(?<![a-z_]){spelling}{_IS}(true|false|-?\d{{1,9}}(?:\.\d{{1,9}})?(?:e-?\d{{1,2}})?)(?!\w)"
        )
        value = read_scalar(found[1].lower()) if (found := re.search(pattern, text)) else default
        fits = type(value) is type(default) or (type(value) is int and type(default) is float)
        if fits and value != default:
            options[name] = value
    return options


# Steps of a third keep within the ranges in which one layer after another fails.
LADDER = tuple(map(SyntheticClip, (0, *dict.fromkeys(round(16 * 1.33**rung) for rung in range(38)))))
LONGEST_TRANSCRIPT = 5000


def guesses(
    step: Step, clues: ReportClues, cases: Sequence[Case], known: Sequence[Case], settings: Settings
) -> dict[Job, str]:
    """Batches that may fail as reported, each with its origin. `known` are on record with this failure."""
    ranks = settings.ranks or 1
    catalogue = [
        case
        for case in cases
        if case.step is None and applies(case, replace(step, reports_only=False)) and not case.report
        if case.phase in (None, *settings.phases) and (ranks > 1 or not case.ranks)
    ]
    for case in (*known, *catalogue):
        check_case(case, step)
    catalogue.sort(key=lambda case: sum(map(samples_of, case.clips)) > LONGEST)
    fresh = [
        *(
            (Job(step, cycled(clips, ranks)), "batches from the report's numbers")
            for clips in _stated(step, clues)
        ),
        *((_job(step, case), "edge cases") for case in catalogue),
        *((Job(step, cycled(clips, ranks)), "lengths") for clip in LADDER for clips in _batches(step, clip)),
    ]
    default = step.releases[0].name if step.releases else None
    releases = [*(name for name in clues.releases if name != default), None]
    origins = {_job(step, case): "cases known to fail so" for case in known}
    for release, options, (job, origin) in product(releases, [clues.options, {}], fresh):
        origins.setdefault(replace(job, options={**options, **job.options}, release=release), origin)
    return origins


def _job(step: Step, case: Case) -> Job:
    default = step.releases[0].name if step.releases else None
    release = case.releases[0] if case.step and case.releases and default not in case.releases else None
    return replace(Job.of(step, case, release), ranks=case.ranks if case.step else None)


def _stated(step: Step, clues: ReportClues) -> Iterator[tuple[ClipSpec, ...]]:
    healthy = healthy_clip(step)
    odd = [SyntheticClip(samples) for samples in (*clues.lengths, *clues.numbers)]
    odd += [healthy.at_rate(rate) for rate in clues.rates]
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
