"""Characters that the step cannot take, such as those that its vocabulary lacks."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from oddclip.check.search.bench import Bench
from oddclip.check.search.ledger import Finding, Ledger, Limit

_CLIPS_IN_A_BATCH = 8
_CHARACTERS_PER_SECOND = 4
_CONFIRMATIONS = 2


def search_characters(bench: Bench, ledger: Ledger) -> None:
    """Tries every character on healthy audio, and confirms each bad one on real clips that hold it."""
    scan = bench.scan
    proven = set("".join(scan.entries[index].text or "" for index in sorted(bench.trained())))
    padding = min(filter(str.isalpha, proven), default="")  # or a space alone would be an empty transcript
    size = max(2, min(50, int(bench.healthy_seconds * _CHARACTERS_PER_SECOND)))
    untried = "".join(sorted(scan.alphabet - proven))
    suspects = {
        character
        for group in _pieces(untried, size * _CLIPS_IN_A_BATCH)
        for character in _failing(bench, group, size, padding)
    }
    if not suspects:
        return
    holders = defaultdict(list)
    for index in ledger.open(np.arange(len(scan))).tolist():
        for character in suspects.intersection(scan.entries[index].text or ""):
            holders[character].append(index)
    guilty = ""
    for character in sorted(holders, key=lambda each: (-len(holders[each]), each)):
        if _confirm(bench, ledger, np.array(holders.pop(character))):
            guilty += character
            ledger.set_limit(Limit("characters", "", "".join(sorted(guilty)), "characters"))


def _failing(bench: Bench, characters: str, size: int, padding: str) -> Iterator[str]:
    if bench.healthy is None:
        return
    texts = (padding + piece + padding for piece in _pieces(characters, size))
    if bench.together([replace(bench.healthy, text=text, chars=None) for text in texts]):
        if len(characters) == 1:
            yield characters
            return
        for half in _pieces(characters, (len(characters) + 1) // 2):
            yield from _failing(bench, half, size, padding)


def _confirm(bench: Bench, ledger: Ledger, holders: np.ndarray) -> bool:
    scan = bench.scan
    left = ledger.open(holders)
    left = left[scan.where(lambda kind: kind.rate > 0)[left]]
    if not len(left):
        return True  # all of them fail already, for a commoner character
    # Clips of the usual length with short transcripts are the least likely to fail for another reason.
    seconds = np.maximum(scan.seconds[left], 1e-6)
    risk = scan.columns["characters"][left] / seconds / 15 + abs(np.log(seconds / bench.healthy_seconds))
    outcomes = [bench.trial(index) for index in left[np.argsort(risk)[:_CONFIRMATIONS]].tolist()]
    if not all(outcomes):
        if not any(outcomes):
            return False
        left = np.array([index for index in left.tolist() if bench.trial(index)])  # it depends on the context
    ledger.settle(bench, left, Finding("characters", "", next(filter(None, outcomes))))
    return True


def _pieces(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]
