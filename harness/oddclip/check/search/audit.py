"""Runs a random sample of the clips that are thought to train, in case that the limits are not all."""

import numpy as np

from oddclip.check.search.bench import Bench
from oddclip.check.search.ledger import Finding, Ledger, Pool
from oddclip.check.search.transcripts import search_transcripts
from oddclip.datasets.audio import measure

_SAMPLE = 12
_WIDER_SAMPLE = 60
_USE_DEEP = "A clip failed for what its samples hold, and only --deep finds the others like it."


def audit(bench: Bench, ledger: Ledger, pool: Pool, with_text: bool, seed: int) -> bool:
    """Whether the limits hold: false if clips fail that nothing tells from those that train."""
    chance = np.random.default_rng(seed)
    size = min(_SAMPLE, 3 + len(pool.members) // 30)
    strays = name_strays(bench, ledger, pool)
    while strays < 2:
        members = ledger.open(pool.members)
        members = members[~np.isin(members, list(bench.tried))]
        sample = chance.choice(members, min(len(members), _WIDER_SAMPLE if strays else size), replace=False)
        if not any(bench.trial(index) for index in sample.tolist()):
            return True
        if with_text:
            search_transcripts(bench, ledger, pool)
        strays += name_strays(bench, ledger, pool)
    return False


def run_every_clip(bench: Bench, ledger: Ledger, pool: Pool) -> None:
    for index in ledger.open(pool.members).tolist():
        bench.trial(index)


def name_strays(bench: Bench, ledger: Ledger, pool: Pool) -> int:
    """Records the failures that no limit explains, and counts those that --deep would not explain either."""
    strays = 0
    for index in ledger.unexplained(bench, pool):
        flaw = pool.kind.flaw or measure(bench.scan.entries[index], deep=True)[4]
        if flaw and not pool.kind.flaw:
            ledger.notes += [] if _USE_DEEP in ledger.notes else [_USE_DEEP]
        else:
            strays += 1
        ledger.record([index], Finding(flaw or "other", "" if flaw else pool.subject, bench.failures[index]))
    return strays
