"""Whether two signatures show one failure, across releases and whatever a paste did to one of them."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from enum import IntEnum

from oddclip.judge.signature import NO_PLACE, SEPARATOR, place_of

FEWEST_WORDS = 3
LEAST_SIMILARITY = 0.8


class Likeness(IntEnum):
    NONE = 0
    ELSEWHERE = 1  # the same message, from other code
    SAME = 2
    IDENTICAL = 3


def likeness(logged: str, recorded: str) -> Likeness:
    (kind, place, message), (other_kind, other_place, other_message) = _fields(logged), _fields(recorded)
    if place != NO_PLACE and not place_of(logged):
        # Any extension can end Python with a signal, so that alone identifies nothing.
        return (
            Likeness.NONE
            if logged != recorded
            else Likeness.ELSEWHERE
            if place in ("python", "host")
            else Likeness.IDENTICAL
        )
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
