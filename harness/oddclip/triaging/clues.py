"""The settings, durations and sizes that a report's text states."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

from oddclip.files.tables import Scalar
from oddclip.judge.normalize import without_paths
from oddclip.runner.settings import read_scalar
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
class Clues:
    lengths: tuple[int, ...]  # in samples
    numbers: tuple[int, ...]  # of the error's message, where one may be a length or a count of labels
    rates: tuple[int, ...]
    batch_size: int | None
    options: Mapping[str, Scalar]
    releases: tuple[str, ...]  # locked ones that the text names


def read_clues(text: str, message: str, step: Step | None) -> Clues:
    text = (
        text if len(text) <= MOST_CHARACTERS else text[: MOST_CHARACTERS // 2] + text[-MOST_CHARACTERS // 2 :]
    )
    times = [
        float(number) * RATE / (1000 if unit == "ms" else 1)
        for *numbers, unit in _TIME.findall(text)
        for number in filter(None, numbers)
    ]
    stated = [float(number) * RATE for number in _DURATION.findall(text)]
    rates = (float(named or hertz) * (1000 if kilo else 1) for named, hertz, kilo in _RATE.findall(text))
    releases = step.toolkit.releases if step else ()
    return Clues(
        lengths=_some([*map(float, _SAMPLES.findall(text)), *stated, *times], 0, LONGEST),
        numbers=_some(map(float, re.findall(_NUMBER, without_paths(message[:1000]))), 2, LONGEST),
        rates=tuple(rate for rate in _some(rates, 4000, 192000) if rate != RATE),
        batch_size=next(iter(_some(map(float, _BATCH_SIZE.findall(text)), 1, 256)), None),
        options=_options(text, step) if step else {},
        releases=tuple(
            each.name for each in releases if re.search(rf"(?<![\d.]){re.escape(each.name)}(?!\d)", text)
        ),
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
