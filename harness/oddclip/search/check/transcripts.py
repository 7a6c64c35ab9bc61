"""Transcripts that hold a bad character, or are too much or too little for the model or for their clip.

No count of characters equals a tokenizer's, so limits on them are blurred: the clips near one are all run,
and the more of them contradict the measure, the further from it the running goes.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from oddclip.clips.clip import Recording
from oddclip.datasets.scan import Array, Scan
from oddclip.judge.verdict import Reason
from oddclip.search.check.audio import audio_is_at_fault
from oddclip.search.check.findings import Diagnosis, Family, Findings, TextLimit
from oddclip.search.check.prober import ALONE, BOTH, BatchFailure, Prober
from oddclip.search.core import Stopped, find_boundary

_TOKENS: Mapping[str, Callable[[Callable[[str], Array]], Array]] = {
    "characters": lambda column: column("characters"),
    "characters and repeats": lambda column: column("characters") + column("repeats"),
    "letters": lambda column: column("characters") - column("spaces"),
    "bytes": lambda column: column("bytes"),
    "bytes and repeats": lambda column: column("bytes") + column("repeats"),
    "words": lambda column: column("spaces") + 1,
}


@dataclass(frozen=True)
class Measure:
    """A way to say how heavy a transcript is for its clip. Runs show which one a step goes by."""

    cause: str
    tokens: str
    lost_seconds: float | None = None  # what a model's first window takes; None: length plays no part
    inverse: bool = False

    @property
    def unit(self) -> str:
        return self.tokens if self.lost_seconds is None else f"{self.tokens} per second"

    def count(self, scan: Scan, clips: Array) -> Array:
        return _TOKENS[self.tokens](lambda name: scan.columns[name][clips])

    def scores(self, scan: Scan, clips: Array) -> Array:
        """Positive, and the higher the likelier to fail."""
        values = np.maximum(self.count(scan, clips), 0.5)
        if self.lost_seconds is not None:
            values /= np.maximum(scan.seconds[clips] - self.lost_seconds, 1e-4)
        return np.asarray(1 / values if self.inverse else values)


DENSE = Measure("text-too-dense", "characters and repeats", 0.0)
LONG = Measure("text-too-long", "characters")
SPARSE = Measure("text-too-sparse", "characters", 0.0, inverse=True)
SHORT = Measure("text-too-short", "characters", inverse=True)

# Among those that fit the runs equally well, the first is reported.
MEASURES = (
    *(Measure("text-too-dense", tokens, lost) for lost in (0.0, 0.02) for tokens in _TOKENS),
    *(Measure("text-too-long", tokens) for tokens in ("characters", "bytes", "words")),
    SPARSE,
    SHORT,
)


# Unpadded convolutions can take a third of a second from every clip.
_LOST_SECONDS = np.arange(1, 121) * 0.005


@dataclass(frozen=True)
class Fit:
    """How well a measure explains the runs so far."""

    measure: Measure
    errors: int  # of the best threshold, on the clips that were run
    lowest_failure: float
    highest_pass: float
    floor: float  # the highest clip below the failures that did not fail in the same way

    @property
    def zone(self) -> tuple[float, float]:
        return min(self.lowest_failure, self.highest_pass), max(self.lowest_failure, self.highest_pass)


def _failed_for_text(prober: Prober, members: Array, failure: BatchFailure | None = None) -> Array:
    """The members that failed, in this way if one is given, and whose audio is not known to be at fault."""
    failed = [index for index, each in prober.failures.items() if failure in (None, each)]
    return _only(members, [index for index in failed if index not in prober.bad_audio])


def fit_measures(prober: Prober, members: Array, failure: BatchFailure) -> list[Fit]:
    """How well each measure parts the clips that failed in this way from those that trained; best first."""
    failed = _failed_for_text(prober, members)
    alike = np.array([prober.failures[index] == failure for index in failed.tolist()])
    passed = _only(members, prober.trained())

    def fit(measure: Measure) -> Fit:
        scores, good = measure.scores(prober.scan, failed), np.sort(measure.scores(prober.scan, passed))
        bad = np.sort(scores[alike])
        errors = np.searchsorted(bad, bad) + len(good) - np.searchsorted(good, bad)
        highest = float(good.max(initial=0))
        floor = float(scores[scores < bad[0]].max(initial=highest))
        return Fit(measure, int(errors.min()), float(bad[0]), highest, floor)

    fits = [fit(measure) for measure in MEASURES]
    # Only a measure that fits without fault earns a free parameter, which would otherwise follow the noise.
    if all(each.errors for each in fits):
        for tokens in ("characters", "characters and repeats"):
            tried = (fit(replace(DENSE, tokens=tokens, lost_seconds=lost)) for lost in _LOST_SECONDS.tolist())
            if exact := [each for each in tried if not each.errors]:
                fits += [exact[len(exact) // 2], exact[0], exact[-1]]
    return sorted(fits, key=lambda each: (each.errors, each.highest_pass >= each.lowest_failure))


def _fit_without_bad_audio(prober: Prober, members: Array, failure: BatchFailure) -> list[Fit]:
    """NaN samples fail as a dense transcript does. Taken for one, they would put every clip near a limit."""
    while (fits := fit_measures(prober, members, failure))[0].errors:
        clips = _failed_for_text(prober, members, failure)
        lightest = int(clips[fits[0].measure.scores(prober.scan, clips).argmin()])
        if len(clips) == 1 or not prober.trial_of_audio(lightest):
            break
    return fits


_MARGIN = 20  # clips on each side of a sharp limit
_REACH = 2.0  # a clip this many times over or under a limit is not near it
_ROUNDING = 3  # tokens that frames can gain or lose by rounding
_RUNS_BETWEEN_FITS = 8
_NEAR = 1.25  # a clip that trains shows a limit if one that fails has at most this many times as much


def search_transcripts(prober: Prober, findings: Findings, family: Family) -> None:
    """Runs the most extreme clips left, and finds the limit behind each failure, until none fails."""
    while True:
        unexplained = findings.unexplained(prober, family)
        failed = (prober.failures[index] for index in unexplained if not audio_is_at_fault(prober, index))
        if failure := next(failed, None):  # its limit explains the others like it, at no run for each
            _find_limit(prober, findings, family, failure)
        elif not _screen(prober, findings, family):
            return


def _screen(prober: Prober, findings: Findings, family: Family) -> bool:
    """Whether it found a new failure."""
    scan, before = prober.scan, len(prober.failures)
    members = _without(findings.open(family.members), list(prober.failures))
    if not len(members):
        return False
    seconds = scan.seconds[members]
    brief = members[seconds <= 2 * seconds.min()]
    others = (replace(DENSE, tokens="bytes"), replace(DENSE, tokens="words"), SPARSE, SHORT)
    for measure, among in (
        (DENSE, members),
        (LONG, members),
        (DENSE, brief),
        *((m, members) for m in others),
    ):
        if prober.trial(int(among[measure.scores(scan, among).argmax()])):
            return len(prober.failures) > before
    # Tokens stray furthest from characters in a short transcript.
    characters = scan.columns["characters"][members]
    unluckiest = (characters + 3 * np.sqrt(characters)) / np.maximum(seconds, 1e-4)
    for scores in (DENSE.scores(scan, members), unluckiest, LONG.scores(scan, members)):
        # If the worst clip trains with twice its transcript, no tokenizer brings another over the limit.
        worst = _highest(members, scores, _MARGIN)
        if all(index in prober.tried for index in worst):
            continue
        clip = prober.recording(worst[0])
        near = prober.experiment(replace(clip, text=(clip.text or "") * 2))
        if near and any(
            prober.trial(index, [near.batch or ALONE]) and prober.trial(index) for index in worst
        ):
            break
    return len(prober.failures) > before


def _find_limit(prober: Prober, findings: Findings, family: Family, failure: BatchFailure) -> None:
    members = findings.open(family.members)
    batches = [failure.batch] if failure.batch else list(BOTH)
    near_the_limit = False
    try:
        while True:
            fits = _fit_without_bad_audio(prober, members, failure)
            settled = [index for index, tried in prober.tried.items() if failure.batch in tried]
            untried = _without(members, [*settled, *prober.failures])
            next_ones = _telling(prober, untried, fits)
            near_the_limit = near_the_limit or not next_ones
            if not (next_ones := next_ones or _near(prober, members, untried, fits[0])):
                break
            prober.trials(next_ones, batches)
            for index in next_ones:
                if prober.trial(index, batches) not in (None, failure):
                    prober.trial(index)
    except Stopped:
        if near_the_limit:
            _conclude(prober, findings, family, failure, fit_measures(prober, members, failure)[0], 1.5)
        raise
    _conclude(prober, findings, family, failure, fits[0], 1.0)


def _telling(prober: Prober, untried: Array, fits: list[Fit]) -> list[int]:
    """A clip that narrows the limit of a measure that still fits, or that parts two such measures."""
    fitting = [fit for fit in fits if fit.highest_pass < fit.lowest_failure]
    if not fitting:
        return []
    best, scores = fitting[0], fitting[0].measure.scores(prober.scan, untried)
    between = np.flatnonzero((scores > best.floor) & (scores < best.lowest_failure))
    if len(between):
        return [int(untried[between[np.argpartition(scores[between], len(between) // 2)[len(between) // 2]]])]
    fails = scores >= best.lowest_failure
    for fit in fitting[1:]:
        theirs = fit.measure.scores(prober.scan, untried)
        differs = np.where(fails, theirs < fit.lowest_failure, theirs >= fit.lowest_failure)
        if differs.any():
            doubt = abs(np.log(theirs[differs] / fit.lowest_failure))
            return [int(untried[differs][doubt.argmax()])]
    return []


def _near(prober: Prober, members: Array, untried: Array, fit: Fit) -> list[int]:
    """Some of the clips that are too near the limit to be inferred."""
    scan = prober.scan
    scores = fit.measure.scores(scan, members)
    low, high = fit.zone if fit.highest_pass >= fit.lowest_failure else (fit.lowest_failure,) * 2
    blur = (high / low) ** 0.25
    mixed = (scores >= low) & (scores <= high) & (fit.highest_pass >= fit.lowest_failure)
    margin = _MARGIN + int(mixed.sum()) // 2
    above = np.flatnonzero((scores >= high) & ~mixed)
    above = above[np.argsort(scores[above], kind="stable")]
    below = np.flatnonzero((scores < low) & (scores > low / _REACH))
    wanted = [
        _evenly(members[mixed & np.isin(members, untried)]),
        members[above[:margin][scores[above[:margin]] < high * _REACH]].tolist(),
        _highest(members[below], scores[below], margin),
        _evenly(_only(members[(scores > low / blur) & (scores < high * blur)], untried)),
        # Ever further into the failures, in case that the measure holds only near the limit.
        members[above[np.unique(np.geomspace(1, len(above), 6).astype(int) - 1)]].tolist()
        if len(above)
        else [],
    ]
    if fit.measure.lost_seconds is not None and not fit.measure.inverse:
        # In a short clip, one frame more or less is a large part of the whole.
        close = members[fit.measure.count(scan, members) * abs(1 - low / scores) <= _ROUNDING]
        wanted.append(_highest(close, -scan.seconds[close], _MARGIN))
    in_turn = [index for row in zip_longest(*wanted) for index in row if index is not None]
    return list(dict.fromkeys(_only(np.array(in_turn, np.int64), untried).tolist()))[:_RUNS_BETWEEN_FITS]


def _conclude(
    prober: Prober, findings: Findings, family: Family, failure: BatchFailure, fit: Fit, doubt: float
) -> None:
    members = findings.open(family.members)
    scores = fit.measure.scores(prober.scan, members)
    alike = _failed_for_text(prober, members, failure).tolist()
    if fit.errors > max(3, len(alike) * 0.6):
        findings.settle(prober, alike, Diagnosis("text", family.subject, failure))
        return
    measure = replace(fit.measure, lost_seconds=None if fit.measure.lost_seconds is None else 0.0)
    failed, passed = (
        measure.scores(prober.scan, each) for each in (np.array(alike), _only(members, prober.trained()))
    )
    safe: float = passed[passed < failed.min()].max(initial=0)
    if safe * _NEAR < failed.min():  # what happened to train says nothing of the limit
        safe = 0
        if doubt == 1 and not measure.inverse and not failure.is_slow:
            with suppress(Stopped):  # the next run raises it again
                measure, safe = _measure_limit(prober, alike[int(failed.argmin())], measure)
    diagnosis = Diagnosis(measure.cause, family.subject, failure)
    findings.settle(prober, alike, diagnosis)
    findings.record(_without(members[scores >= fit.zone[1] * doubt], list(prober.tried)), diagnosis)
    if safe:
        value = np.ceil(100 / safe) / 100 if measure.inverse else np.floor(100 * safe) / 100
        findings.limits[measure.cause, family.subject] = TextLimit(float(value), measure.unit)


def _measure_limit(prober: Prober, index: int, measure: Measure) -> tuple[Measure, float]:
    """How much of its transcript a clip trains with; and whether that hangs on the clip's length."""
    clip, seconds = prober.recording(index, with_row=False), float(prober.scan.seconds[index])
    text, batches = clip.text or "", [prober.failures[index].batch or ALONE]

    def trains(size: int, audio: Recording = clip) -> bool:
        return prober.experiment(replace(audio, text=text[:size]), batches) is None

    size = find_boundary(trains, 0, len(text))
    if size == len(text) - 1 and trains(len(text)):  # then its row is at fault
        return measure, 0
    if size < 2 * _ROUNDING or clip.row:
        return measure, float(measure.scores(prober.scan, np.array([index]))[0]) * size / len(text)
    if trains(size, replace(clip, duration=seconds / 1.5)):
        return LONG, size
    return replace(DENSE, tokens="characters"), size / seconds


def _highest(clips: Array, scores: Array, count: int) -> list[int]:
    top = np.argpartition(-scores, count)[:count] if len(clips) > count else np.arange(len(clips))
    return list(map(int, clips[top[np.lexsort((top, -scores[top]))]]))


def _evenly(clips: Array) -> list[int]:
    return list(map(int, clips[:: max(1, len(clips) // _RUNS_BETWEEN_FITS)][:_RUNS_BETWEEN_FITS]))


def _without(clips: Array, others: list[int]) -> Array:
    return np.asarray(clips[~np.isin(clips, others)])


def _only(clips: Array, others: Array | list[int]) -> Array:
    return np.asarray(clips[np.isin(clips, others)])


_CLIPS_IN_A_BATCH = 8
_CHARACTERS_PER_SECOND = 4
_CONFIRMATIONS = 2


def search_characters(prober: Prober, findings: Findings) -> None:
    """Tries every character on healthy audio, and confirms each bad one on real clips that hold it."""
    scan = prober.scan
    proven = set("".join(scan.entries[index].text or "" for index in sorted(prober.trained())))
    padding = min(filter(str.isalpha, proven), default="")  # or a space alone would be an empty transcript
    size = max(2, min(50, int(prober.healthy_seconds * _CHARACTERS_PER_SECOND)))
    untried = "".join(sorted(scan.alphabet - proven))
    candidates = {
        character
        for group in _pieces(untried, size * _CLIPS_IN_A_BATCH)
        for character in _failing(prober, group, size, padding)
    }
    if not candidates:
        return
    holders = defaultdict(list)
    for index in findings.open(np.arange(len(scan))).tolist():
        for character in candidates.intersection(scan.entries[index].text or ""):
            holders[character].append(index)
    guilty = ""
    for character in sorted(holders, key=lambda each: (-len(holders[each]), each)):
        if _confirm(prober, findings, np.array(holders.pop(character))):
            guilty += character
            findings.limits["characters", ""] = TextLimit("".join(sorted(guilty)), "characters")


def search_scripts(prober: Prober, findings: Findings) -> None:
    """Transcripts with no letter that is known to train. All unknown tokens, they raise no error."""
    scan = prober.scan
    proven = set("".join(scan.entries[index].text or "" for index in prober.trained()))
    strange = {each for each in scan.alphabet - proven if each.isalpha()}
    strange -= set(prober.calibration.result.alphabet)
    holders = defaultdict(list)
    for index in findings.open(np.arange(len(scan))).tolist() if strange else ():
        letters = set(filter(str.isalpha, scan.entries[index].text or ""))
        if letters and letters <= strange:
            holders[unicodedata.name(min(letters), "").partition(" ")[0]].append(index)
    for script in sorted(holders):
        _confirm(prober, findings, np.array(holders[script]), Reason.TRANSCRIPT_UNUSED)


def _failing(prober: Prober, characters: str, size: int, padding: str) -> Iterator[str]:
    if prober.healthy is None:
        return
    texts = (padding + piece + padding for piece in _pieces(characters, size))
    if prober.together([replace(prober.healthy, text=text, chars=None) for text in texts]):
        if len(characters) == 1:
            yield characters
            return
        for half in _pieces(characters, (len(characters) + 1) // 2):
            yield from _failing(prober, half, size, padding)


def _confirm(prober: Prober, findings: Findings, holders: np.ndarray, reason: Reason | None = None) -> bool:
    """Whether the holders fail for their characters; with a `reason`, only such a failure counts."""
    scan = prober.scan
    left = findings.open(holders)
    left = left[scan.where(lambda kind: kind.rate > 0)[left]]
    if not len(left):
        return True  # all of them fail already, for a commoner character
    # Clips of the usual length with short transcripts are the least likely to fail for another reason.
    seconds = np.maximum(scan.seconds[left], 1e-6)
    risk = scan.columns["characters"][left] / seconds / 15 + abs(np.log(seconds / prober.healthy_seconds))
    answers = [prober.trial(index) for index in left[np.argsort(risk)[:_CONFIRMATIONS]].tolist()]
    if reason and any(each and each.reason_code != reason for each in answers):
        return False
    if not all(answers):
        if not any(answers):
            return False
        # It depends on the context.
        left = np.array([index for index in left.tolist() if prober.trial(index)])
    findings.settle(prober, left, Diagnosis("characters", "", next(filter(None, answers))))
    return True


def _pieces(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]
