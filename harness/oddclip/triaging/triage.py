"""What a log means: the verdict that a live run would give, and the cases that fail in the same way."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from enum import IntEnum

from oddclip.cases.case import Case, Report, matches
from oddclip.judge.errors import judge_errors
from oddclip.judge.signature import NO_PLACE, SEPARATOR, place_of
from oddclip.judge.verdict import Judgement, Verdict
from oddclip.known.failures import KnownFailures
from oddclip.logs.chain import Chain
from oddclip.logs.read import Excerpt
from oddclip.toolkits.toolkit import Step, Toolkit

_LONG_NUMBER = re.compile(r"(?<![\w.])\d{4,12}(?!\w)")
_ALL_SHORT = " Padding hides it beside a longer clip, so it strikes when a whole batch is short."

# What kinds of clip lie behind the back ends' usual errors. The first that matches wins.
_HINTS = (
    (
        r"Kernel size can't be greater|Output size is too small|kernel size exceed"
        r"|ConvolutionNdForwardOutputDim",
        "A clip too short for a convolution: earlier strides left fewer frames than its kernel spans."
        + _ALL_SHORT,
    ),
    (
        r"mask_?length|larger sample than|cannot sample n_sample",
        "A clip with fewer frames than the masking or the sampling of negatives needs." + _ALL_SHORT,
    ),
    (
        r"window size|window shape cannot|Padding size should be less|n_fft"
        r"|maximum size for tensor at dimension",
        "A clip shorter than one window of the feature extractor, or empty. Channels that were taken for "
        "time look the same, so check for stereo files too.",
    ),
    (
        r"more than 1 value per channel|more than 1 spatial element",
        "A batch of one clip, such as the last of an epoch, or a clip of a single frame: normalisation "
        "has one value to work with.",
    ),
    (
        r"stack expects each tensor|same number of dimensions|Sizes of tensors must match|inhomogeneous shape"
        r"|Expected \dD|Given groups=|could not (?:be )?broadcast",
        "Clips that differ in a way that the batching does not expect: most often a stereo file among "
        "mono ones, else another sampling rate or an unpadded length.",
    ),
    (
        r"Not enough time for target|(?:input|target|logit)_?lengths|[Ll]abels?'? (?:sequence )?length",
        "A transcript that does not fit: too long for its clip's frames or for the model, or empty.",
    ),
    (
        r"device-side assert|index out of range in self|[Ll]abel values must",
        "An index out of range: a character outside the vocabulary, or a clip or transcript longer than "
        "the model's table of positions.",
    ),
    (
        r"Error opening|[Ff]ormat not recogni|RIFF|only PCM|[Ff]ailed to (?:open|decode|load audio)",
        "A file that the reader cannot decode: empty, cut short, not audio, or in an encoding that it lacks.",
    ),
    (
        r"division by zero|zero-size array|out of bounds for \w+ \d+ with size 0|non-zero size|of 0 elements"
        r"|empty (?:sequence|range|Tensor)|non-empty|rows == 0|negative dimension",
        "Something empty: a clip of no samples or no frames, an empty transcript, or a batch from which "
        "every clip was filtered.",
    ),
    (
        r"size of tensor a",
        "Two lengths that should agree: a clip or transcript longer than the model's table of positions, "
        "or a count of frames that is off by one at certain lengths.",
    ),
    (
        r"is invalid for input of size|shape mismatch",
        "Code that takes all clips, or all batches, to have equally many frames or masked steps. Look for"
        " unequal lengths and for digital silence.",
    ),
    (
        r"(?i)\bnan\b|not finite|non-?finite",
        "Digital silence, NaN samples in a float file, or a transcript with more labels than its clip has"
        " frames.",
    ),
    (
        r"Error running command",
        "No kind of clip in itself: this line hides the real exception, which is often a failed "
        "allocation. Try a smaller minibatch.",
    ),
)
_MEMORY = "A very long clip, or many long ones in a batch: every clip is padded to the longest."


@dataclass(frozen=True)
class Precedent:
    """A case that is on record with a signature."""

    case_id: str
    step: str | None
    signature: str
    cause: str
    case: Case | None  # None where a known failure names a case that is not loaded
    upstream: str | None = None


@dataclass(frozen=True)
class Diagnosis:
    """A log's error as judged, and what is on record about it."""

    judgement: Judgement
    hint: str | None
    matches: tuple[Precedent, ...]  # reports first
    elsewhere: tuple[Precedent, ...]  # the same message, from other code

    @property
    def case_ids(self) -> list[str]:
        return list(dict.fromkeys(each.case_id for each in self.matches))


def diagnose(
    log: Excerpt, steps: Sequence[Step], cases: Sequence[Case], known: KnownFailures
) -> Diagnosis | None:
    """None if the log holds no error."""
    if not log.chain:
        return None
    toolkits = {step.toolkit.name: step.toolkit for step in steps if in_frames(step.toolkit, log.chain)}
    overrides = [each for toolkit in toolkits.values() for each in toolkit.overrides]
    judgement = judge_errors(log.chain, overrides=overrides)
    records = list(_records(steps, cases, known))
    recorded = sorted({record.signature for record in records}, key=lambda each: (-len(each), each))
    signature = undamaged(judgement.signature or "", recorded, flattened=_is_flattened(log.text))
    alike = {each: likeness(signature, each) for each in recorded}
    numbers = set(_LONG_NUMBER.findall(f"{judgement.message} {log.text[:100_000]}"))
    records.sort(key=lambda each: (-_closeness(each, numbers), -alike[each.signature]))
    refusals = _refusals(cases, judgement, toolkits)
    return Diagnosis(
        judgement=replace(judgement, signature=signature),
        hint=_hint_for(judgement),
        matches=_distinct([*(each for each in records if alike[each.signature] >= Likeness.SAME), *refusals]),
        elsewhere=_distinct(each for each in records if alike[each.signature] == Likeness.ELSEWHERE),
    )


def _records(steps: Sequence[Step], cases: Sequence[Case], known: KnownFailures) -> Iterator[Precedent]:
    # A case that expects to pass stands for its report only where no case beside it fails.
    failing = {case.source for case in cases if not case.expect}
    for case in cases:
        passes = case.twin_of or (case.expect and case.source in failing)
        if (report := case.report) and report.signature and not passes:
            yield Precedent(case.id, case.step, report.signature, report.cause, case, report.url)
    by_id = {case.id: case for case in cases}
    for step in steps:
        for failure in known.of(step):
            for name in failure.cases:
                found = by_id.get(name)
                url = found.report.url if found and found.report else failure.upstream
                yield Precedent(name, step.id, failure.signature, failure.cause, found, url)


def _closeness(match: Precedent, numbers: set[str]) -> int:
    """Reports come first, and of those that share a signature, the one whose figures the log has."""
    report = match.case.report if match.case else None
    if report is None:
        return 0
    return 1 + len(numbers.intersection(_LONG_NUMBER.findall(f"{report.url} {report.cause} {report.proved}")))


def _refusals(cases: Sequence[Case], judgement: Judgement, toolkits: Collection[str]) -> Iterator[Precedent]:
    """A case that passes has no signature on record, but it may demand this very message."""
    for case in cases if judgement.verdict == Verdict.REJECTED else ():
        toolkit = (case.step or "").partition("/")[0]
        if case.match and toolkit in toolkits and matches(case.match, judgement.message):
            report = case.report or Report(url=None)
            yield Precedent(case.id, case.step, judgement.signature or "", report.cause, case, report.url)


def _distinct(records: Iterable[Precedent]) -> tuple[Precedent, ...]:
    first: dict[tuple[str, str | None], Precedent] = {}
    for match in records:
        first.setdefault((match.case_id, match.step), match)
    return tuple(first.values())


def _is_flattened(text: str) -> bool:
    return any(line.count('File "') > 1 or 'last): File "' in line for line in text.splitlines())


def _hint_for(judgement: Judgement) -> str | None:
    if judgement.verdict == Verdict.OOM:
        return _MEMORY
    return next((hint for pattern, hint in _HINTS if re.search(pattern, judgement.message[:2000])), None)


FEWEST_WORDS = 3
LEAST_SIMILARITY = 0.8


class Likeness(IntEnum):
    """How well a log's signature fits another, across releases and whatever a paste did to it."""

    NONE = 0
    ELSEWHERE = 1  # the same message, from other code
    SAME = 2
    IDENTICAL = 3


def likeness(logged: str, recorded: str) -> Likeness:
    (kind, place, message), (other_kind, other_place, other_message) = _fields(logged), _fields(recorded)
    if place != NO_PLACE and not place_of(logged):
        # Any extension can end Python with a signal, so that alone identifies nothing.
        if logged != recorded:
            return Likeness.NONE
        return Likeness.ELSEWHERE if place in ("python", "host") else Likeness.IDENTICAL
    if logged == recorded:
        return Likeness.IDENTICAL
    words, other_words = _words(message), _words(other_message)
    same_kind = _letters(kind) == _letters(other_kind)
    same_message = _one_opens_the_other(words, other_words)
    if _letters(place) == _letters(other_place) and place != NO_PLACE:
        reworded = bool(words) and SequenceMatcher(None, words, other_words).ratio() >= LEAST_SIMILARITY
        same = (same_kind and (same_message or reworded or words == other_words)) or same_message
        return Likeness.SAME if same else Likeness.NONE
    if not (same_kind and same_message):
        return Likeness.NONE
    # A log that lost its frames may be any of them, and a release may rename a function within its file.
    same_file = _letters(place.partition(":")[0]) == _letters(other_place.partition(":")[0])
    return Likeness.SAME if place == NO_PLACE or same_file else Likeness.ELSEWHERE


def undamaged(logged: str, recorded: Sequence[str], *, flattened: bool) -> str:
    """The signature on record that a paste turned into `logged`, or else `logged` itself."""
    if logged in recorded:
        return logged
    for each in recorded:
        lost_underscores = each.replace("_", "") == logged.replace("_", "")
        # Nothing in a flattened line shows where the message ends and the reporter goes on.
        ran_on = flattened and each.count(SEPARATOR) == 2 and logged.startswith(f"{each} ")
        if lost_underscores or ran_on:
            return each
    return logged


def _fields(signature: str) -> list[str]:
    return [*signature.split(SEPARATOR, 2), "", ""][:3]


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text).lower()


def _words(message: str) -> list[str]:
    return [letters for word in message.split() if (letters := _letters(word))]


def _one_opens_the_other(words: list[str], others: list[str]) -> bool:
    shared = min(len(words), len(others))
    return bool(shared) and words[:shared] == others[:shared] and (shared >= FEWEST_WORDS or words == others)


def in_frames(toolkit: Toolkit, chain: Chain) -> bool:
    """Whether the errors passed through the toolkit's code."""
    folder = f"/{toolkit.module or toolkit.name}/".lower()
    paths = ("/" + frame.file.replace("\\", "/").lower() for error in chain for frame in error.frames)
    return any(folder in path for path in paths) or any(
        error.type.lower().startswith(toolkit.name) for error in chain
    )
