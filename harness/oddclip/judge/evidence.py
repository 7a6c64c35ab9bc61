"""What ties a line of text to a batch, in any language: a clip's name, its measures, the control's log."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache

from oddclip.clips.clip import StagedClip
from oddclip.judge.normalize import AUDIO_SUFFIXES, NOT_AS_A_WORD, without_paths
from oddclip.units import counted

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_LONGEST_LINE = 2000
AUDIO_FILE = re.compile(rf"(?i)\w\.(?:{AUDIO_SUFFIXES})(?![a-z0-9])|(?<![a-z0-9])clip\d{{3,}}")
# Chinese and Japanese put no space around a name or a number.
_SCRIPT_CHANGES = re.compile(r"(?<=[!-~])(?=[\u2e80-\uffef])|(?<=[\u2e80-\uffef])(?=[!-~])")

_NUMBER = re.compile(r"(?<![\w.])(\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(\.\d{1,20})?(?![\d%]|\.\d)[ -]?([^\W\d]*)")
# Numbers that measure something else: shapes, times of day, and whatever a run counts.
_NO_MEASURE = re.compile(
    r"(?i)\[[-\d, ]*\]|\(-?\d+,[-\d, ]*\)|\d+(?:[:-]\d\d){2}\S*"
    r"|\b(?:step|epoch|iter\w*|line|batch|rank|worker|code|status|errno|port|pid|index|seed|layer|after|took)"
    r"[ #:=]+[\d.]+"
)
_UNITS = {
    "samples": re.compile(r"samples?|frames?"),
    "seconds": re.compile(r"s|secs?|seconds?|秒.*"),
    "milliseconds": re.compile(r"ms|msecs?|milliseconds?|毫秒.*"),
    "hertz": re.compile(r"hz"),
    "kilohertz": re.compile(r"k|khz"),
    "channels": re.compile(r"ch|channels?"),
    "characters": re.compile(r"chars?|characters?|letters?|labels?|tokens?|symbols?"),
}
_SELDOM_BY_CHANCE = 50
_QUOTED = re.compile(r"""(?<!\w)['"“‘「]([^'"”’」\n]{1,200})['"”’」]""")


class Quote(IntEnum):
    """How surely a text quotes a measure of a clip."""

    NONE = 0
    SHARED = 1  # the healthy control has the same
    SMALL = 2  # a number without a unit, and so small that it may be there by chance
    OWN = 3


@dataclass(frozen=True)
class Clues:
    """The batch and its healthy control. Empty for a pasted log, which is judged on its words alone."""

    clips: Sequence[StagedClip] = ()
    healthy_clips: Sequence[StagedClip] = ()
    healthy_log: str = ""
    other_names: Sequence[str] = ()  # by which a message can name a clip, such as their paths

    def names_clip(self, text: str) -> bool:
        """With no names to go by, any audio file counts."""
        known = self.clips or self.other_names
        return bool((self._naming(text) if known else AUDIO_FILE).search(text))

    def named_in(self, text: str) -> list[StagedClip]:
        """The clips whose id or file the text holds."""
        names = self._naming(text).findall(text)
        found = {part for name in names for part in (name, name.rpartition("/")[2])}
        return [clip for clip in self.clips if clip.id in found or clip.file in found]

    def prose(self, text: str) -> str:
        """The text without names and paths, whose words and digits say nothing."""
        return without_paths(_SCRIPT_CHANGES.sub(" ", self._naming(text).sub(" ", text)), " ")

    def quote_in(self, text: str, among: Collection[str] | None = None) -> Quote:
        """The best quote of a clip that the text names, or else of any whose id is `among` these."""
        clips = self.named_in(text) or [clip for clip in self.clips if among is None or clip.id in among]
        if any(
            len(clip.text) >= 4 and clip.text[:20] in text and self._is_strange(clip.text) for clip in clips
        ):
            return Quote.OWN
        usual = {measure for clip in self.healthy_clips for measure in _measures(clip)}
        measures = {measure for clip in clips for measure in _measures(clip)}
        best = Quote.NONE
        for whole, fraction, word in _NUMBER.findall(_NO_MEASURE.sub(" ", self.prose(text)))[:40]:
            number = float(whole.replace(",", "") + fraction)
            said = next((unit for unit, pattern in _UNITS.items() if pattern.fullmatch(word.lower())), None)
            for unit, value in measures:
                if said not in (None, unit) or not _rounds_to(value, number, fraction, exact=said is None):
                    continue
                if (unit, value) in usual:
                    best = max(best, Quote.SHARED)
                elif said or number >= _SELDOM_BY_CHANCE or (unit == "seconds" and fraction and number):
                    return Quote.OWN
                else:
                    best = max(best, Quote.SMALL)
        return best

    def oddities(self, among: Collection[str] | None = None) -> set[str]:
        """In what the clips differ from every clip of the control, as keys of `vocabulary.ODDITIES`."""
        healthy = self.healthy_clips
        if not healthy:
            return set()
        usual = [each.samples / each.sample_rate for each in healthy]
        found = set()
        for clip in self.clips:
            if among is not None and clip.id not in among:
                continue
            seconds = clip.samples / clip.sample_rate
            differs = {
                "rate": all(clip.sample_rate != each.sample_rate for each in healthy),
                "channels": all(clip.channels != each.channels for each in healthy),
                "short": seconds < min(usual) / 4,
                "long": seconds > 4 * max(usual),
                "letters": not clip.text.isascii() and self._is_strange(clip.text),
            }
            found |= {oddity for oddity, applies in differs.items() if applies}
        return found

    def topics(self, among: Collection[str] | None = None) -> set[str]:
        """What a true complaint about these clips can speak of, as keys of `vocabulary.TOPICS`."""
        healthy, found = self.healthy_clips, set()
        usual = [each.samples / each.sample_rate for each in healthy]
        for clip in self.clips:
            if among is not None and clip.id not in among:
                continue
            seconds = clip.samples / clip.sample_rate
            differs = {
                "short": seconds <= min(usual) / 2,
                "long": seconds >= 2 * max(usual),
                "letters": self._is_strange(clip.text),
                "transcript": not clip.text.strip() or len(clip.text) > 20 * seconds,
            }
            found |= {topic for topic, applies in differs.items() if applies}
        # A damaged file may hold any part of its samples, and a transcript may have any letters.
        oddities = self.oddities(among)
        return found | oddities | (set() if oddities - {"short"} else {"hidden"})

    def quotes_transcript(self, text: str) -> bool:
        """Whether the text holds, in quotation marks, a letter or a word of a transcript."""
        pieces = {piece.casefold() for piece in _QUOTED.findall(text)}
        texts = {clip.text.casefold() for clip in self.clips}
        return any(pieces & {each, *each, *each.split()} for each in texts)

    def healthy_lines_like(self, line: str) -> Sequence[str]:
        """The lines of the control's log that equal this one apart from ids, numbers and paths."""
        ids = _naming(tuple(clip.id for clip in (*self.clips, *self.healthy_clips)))
        return _lines_by_shape(self.healthy_log, ids).get(_shape(line, ids), ())

    def sample_line(self, among: Collection[str] | None = None) -> str | None:
        """A message that would pass, about the oddest clip whose id is `among` these."""
        clips = [clip for clip in self.clips if among is None or clip.id in among]
        faults = [(*self._oddity(clip), clip) for clip in clips]
        if not faults:
            return None
        _, fault, clip = min(faults, key=lambda each: each[0])
        return f"{clip.id if _is_a_name(clip.id) else clip.file} {fault}"

    def _oddity(self, clip: StagedClip) -> tuple[int, str]:
        """What sets a clip apart, and a rank that is lower the likelier that is to be its fault."""
        healthy = self.healthy_clips[0] if self.healthy_clips else clip
        seconds = clip.samples / clip.sample_rate
        oddities = (
            (not clip.samples, "is empty: it has 0 samples"),
            (clip.channels != healthy.channels, f"has {clip.channels} channels; expected {healthy.channels}"),
            (
                clip.sample_rate != healthy.sample_rate,
                f"has a sample rate of {clip.sample_rate} Hz; expected {healthy.sample_rate}",
            ),
            (seconds < 1, f"is too short: {counted(clip.samples, 'sample')}"),
            (not clip.text.strip() and bool(healthy.text), "has an empty transcript"),
            (
                len(clip.text) > 25 * seconds,
                f"has too long a transcript: {len(clip.text)} characters for {seconds:.3g} s",
            ),
            (seconds > max(15, 3 * healthy.samples / healthy.sample_rate), f"is too long: {seconds:.4g} s"),
            (
                not clip.text.isascii() and self._is_strange(clip.text),
                "has unknown characters in its transcript",
            ),
            (True, "is invalid: <what is wrong with it>"),
        )
        return next((rank, fault) for rank, (applies, fault) in enumerate(oddities) if applies)

    def _is_strange(self, text: str) -> bool:
        return not set(text) <= {letter for clip in self.healthy_clips for letter in clip.text}

    @cached_property
    def _names(self) -> list[str]:
        names = [*self.other_names, *(name for clip in self.clips for name in (clip.id, clip.file))]
        return list(filter(_is_a_name, names))

    def _naming(self, text: str) -> re.Pattern[str]:
        """Most texts hold no name, and so share one pattern, which takes a millisecond to compile."""
        return _naming(tuple(name for name in self._names if name in text))


def lines_of(log: str) -> list[str]:
    """A log's lines, without colours, and cut to a length that patterns can afford."""
    return [line.strip()[:_LONGEST_LINE] for line in _COLOUR.sub("", log).splitlines()]


def _is_a_name(name: str) -> bool:
    """A bare number as an id would be found in any count of samples."""
    return bool(name) and not (name.isdigit() and len(name) < 6)


@lru_cache(maxsize=32)
def _naming(names: tuple[str, ...]) -> re.Pattern[str]:
    longest_first = sorted(set(names), key=len, reverse=True)
    choices = [(NOT_AS_A_WORD if name.isalpha() else "") + re.escape(name) for name in longest_first]
    return re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(choices) or '(?!)'})(?![A-Za-z0-9])")


def _measures(clip: StagedClip) -> Iterator[tuple[str, float]]:
    seconds = clip.samples / clip.sample_rate
    yield from (("samples", clip.samples), ("seconds", seconds), ("milliseconds", 1000 * seconds))
    yield from (("hertz", clip.sample_rate), ("kilohertz", clip.sample_rate / 1000))
    yield from (("channels", clip.channels), ("characters", len(clip.text)))


def _rounds_to(value: float, number: float, fraction: str, *, exact: bool) -> bool:
    """A whole number stands for a rounded one only beside its unit."""
    if exact and not fraction:
        return value == number
    last_place = 10.0 ** -len(fraction[1:])
    return -0.51 * last_place <= value - number < 0.99 * last_place or value == number


@lru_cache(maxsize=16)
def _lines_by_shape(log: str, ids: re.Pattern[str]) -> dict[str, list[str]]:
    shapes: dict[str, list[str]] = {}
    for line in dict.fromkeys(lines_of(log)):
        shapes.setdefault(_shape(line, ids), []).append(line)
    return shapes


def _shape(line: str, ids: re.Pattern[str]) -> str:
    """A line with one mark for each id, number and path, and for each list of them."""
    blank = ids.sub("0", without_paths(_SCRIPT_CHANGES.sub(" ", line), "0"))
    blank = re.sub(r"(?a)[\w.-]+", lambda word: "0" if re.search(r"\d", word[0]) else word[0], blank)
    return " ".join(re.sub(r"0(?:\W+0)+", "0", blank).split())
