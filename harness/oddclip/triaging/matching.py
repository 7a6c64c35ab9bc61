"""Whether two signatures show one failure, and which toolkit and step a log came from."""

import re
from collections.abc import Collection, Iterable, Sequence
from difflib import SequenceMatcher
from enum import IntEnum

from oddclip.judge.frames import file_name
from oddclip.judge.signature import NO_PLACE, SEPARATOR, place_of
from oddclip.logs.chain import Chain
from oddclip.toolkits.toolkit import Step, Toolkit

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


def rank_steps(steps: Iterable[Step], chain: Chain, text: str, known: Collection[str]) -> list[Step]:
    """The likeliest first, without those that nothing points to. `known` are steps known to fail so."""
    files = {file_name(frame) for error in chain for frame in error.frames}
    frames = _squashed(
        " ".join(f"{_tail(frame.file)} {frame.function}" for error in chain for frame in error.frames)
    )
    prose = _squashed(text)

    def score(step: Step) -> tuple[int, ...]:
        toolkit, _, name = step.id.partition("/")
        words = [_squashed(word) for word in name.split("-")]
        own_file = not step.toolkit.bundled and step.function.file.name in files
        return (
            own_file and _squashed(step.function.name) in frames,
            own_file or in_frames(step.toolkit, chain),
            step.id in known,
            _squashed(toolkit) in prose,
            sum(len(word) for word in words if word in frames),
            sum(len(word) for word in words if word in prose),
        )

    scores = {step: score(step) for step in steps}
    ranked = sorted((step for step in scores if any(scores[step][:4])), key=scores.__getitem__, reverse=True)
    # A toolkit that the text only mentions counts when there is nothing better.
    return [step for step in ranked if any(scores[step][:3])] or ranked


def _tail(path: str) -> str:
    return re.split(r"(?:site|dist)-packages", path)[-1]


def _squashed(text: str) -> str:
    return re.sub(r"[-_.]", "", text.lower())
