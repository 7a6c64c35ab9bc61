"""Transcripts that are too much, or too little, for the model or for their clip.

No count of characters equals a tokenizer's, so these limits are blurred: the clips near one are all run,
and the more of them contradict the measure, the further from it the running goes.
"""

from dataclasses import replace
from itertools import zip_longest

import numpy as np

from oddclip.check.search.bench import ALONE, BOTH, Bench, Outcome, OutOfTimeError
from oddclip.check.search.fitting import Fit, fit_measures
from oddclip.check.search.kinds import audio_is_at_fault
from oddclip.check.search.ledger import Finding, Ledger, Limit, Pool
from oddclip.check.search.measures import DENSE, LONG, SHORT, SPARSE
from oddclip.datasets.scan import Array

_MARGIN = 20  # clips on each side of a sharp limit
_REACH = 2.0  # a clip this many times over or under a limit is not near it
_ROUNDING = 3  # tokens that frames can gain or lose by rounding
_RUNS_BETWEEN_FITS = 8


def search_transcripts(bench: Bench, ledger: Ledger, pool: Pool) -> None:
    """Runs the most extreme clips left, and finds the limit behind each failure, until none fails."""
    while True:
        failed = [index for index in ledger.unexplained(bench, pool) if not audio_is_at_fault(bench, index)]
        if failed:
            _find_limit(bench, ledger, pool, bench.failures[failed[0]])
        elif not _screen(bench, ledger, pool):
            return


def _screen(bench: Bench, ledger: Ledger, pool: Pool) -> bool:
    """Whether it found a new failure."""
    scan, before = bench.scan, len(bench.failures)
    members = _without(ledger.open(pool.members), list(bench.failures))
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
        if bench.trial(int(among[measure.scores(scan, among).argmax()])):
            return len(bench.failures) > before
    # Tokens stray furthest from characters in a short transcript.
    characters = scan.columns["characters"][members]
    unluckiest = (characters + 3 * np.sqrt(characters)) / np.maximum(seconds, 1e-4)
    for scores in (DENSE.scores(scan, members), unluckiest, LONG.scores(scan, members)):
        # If the worst clip trains with twice its transcript, no tokenizer brings another over the limit.
        worst = _highest(members, scores, _MARGIN)
        clip = bench.recording(worst[0])
        near = bench.experiment(replace(clip, text=(clip.text or "") * 2))
        if near and any(bench.trial(index, [near.batch or ALONE]) and bench.trial(index) for index in worst):
            break
    return len(bench.failures) > before


def _find_limit(bench: Bench, ledger: Ledger, pool: Pool, outcome: Outcome) -> None:
    members = ledger.open(pool.members)
    batches = [outcome.batch] if outcome.batch else list(BOTH)
    near_the_limit = False
    try:
        while True:
            fits = fit_measures(bench, members, outcome)
            settled = [index for index, tried in bench.tried.items() if outcome.batch in tried]
            untried = _without(members, [*settled, *bench.failures])
            next_ones = _telling(bench, untried, fits)
            near_the_limit = near_the_limit or not next_ones
            if not (next_ones := next_ones or _near(bench, members, untried, fits[0])):
                break
            for index in next_ones:
                if bench.trial(index, batches) not in (None, outcome):
                    bench.trial(index)
    except OutOfTimeError:
        if near_the_limit:
            _conclude(bench, ledger, pool, outcome, fit_measures(bench, members, outcome)[0], 1.5)
        raise
    _conclude(bench, ledger, pool, outcome, fits[0], 1.0)


def _telling(bench: Bench, untried: Array, fits: list[Fit]) -> list[int]:
    """A clip that narrows the limit of a measure that still fits, or that parts two such measures."""
    fitting = [fit for fit in fits if fit.highest_pass < fit.lowest_failure]
    if not fitting:
        return []
    best, scores = fitting[0], fitting[0].measure.scores(bench.scan, untried)
    between = np.flatnonzero((scores > best.floor) & (scores < best.lowest_failure))
    if len(between):
        return [int(untried[between[np.argpartition(scores[between], len(between) // 2)[len(between) // 2]]])]
    fails = scores >= best.lowest_failure
    for fit in fitting[1:]:
        theirs = fit.measure.scores(bench.scan, untried)
        differs = np.where(fails, theirs < fit.lowest_failure, theirs >= fit.lowest_failure)
        if differs.any():
            doubt = abs(np.log(theirs[differs] / fit.lowest_failure))
            return [int(untried[differs][doubt.argmax()])]
    return []


def _near(bench: Bench, members: Array, untried: Array, fit: Fit) -> list[int]:
    """Some of the clips that are too near the limit to be inferred."""
    scan = bench.scan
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


def _conclude(bench: Bench, ledger: Ledger, pool: Pool, outcome: Outcome, fit: Fit, doubt: float) -> None:
    members = ledger.open(pool.members)
    scores = fit.measure.scores(bench.scan, members)
    alike = [index for index in ledger.unexplained(bench, pool) if bench.failures[index] == outcome]
    if fit.errors > max(3, len(alike) * 0.6):
        ledger.settle(bench, alike, Finding("text", pool.subject, outcome))
        return
    finding = Finding(fit.measure.cause, pool.subject, outcome)
    ledger.settle(bench, alike, finding)
    ledger.record(_without(members[scores >= fit.zone[1] * doubt], list(bench.tried)), finding)
    passed = members[np.isin(members, bench.trained())]
    plain = replace(fit.measure, lost_seconds=None if fit.measure.lost_seconds is None else 0.0)
    lowest = plain.scores(bench.scan, np.array(alike)).min()
    if len(safe := [score for score in plain.scores(bench.scan, passed).tolist() if score < lowest]):
        value = np.ceil(100 / max(safe)) / 100 if plain.inverse else np.floor(100 * max(safe)) / 100
        ledger.set_limit(Limit(plain.cause, pool.subject, float(value), plain.unit))


def _highest(clips: Array, scores: Array, count: int) -> list[int]:
    top = np.argpartition(-scores, count)[:count] if len(clips) > count else np.arange(len(clips))
    return list(map(int, clips[top[np.lexsort((top, -scores[top]))]]))


def _evenly(clips: Array) -> list[int]:
    return list(map(int, clips[:: max(1, len(clips) // _RUNS_BETWEEN_FITS)][:_RUNS_BETWEEN_FITS]))


def _without(clips: Array, others: list[int]) -> Array:
    return np.asarray(clips[~np.isin(clips, others)])


def _only(clips: Array, others: Array) -> Array:
    return np.asarray(clips[np.isin(clips, others)])
