"""The searches in order, from the causes that cost the most clips for the fewest runs."""

import numpy as np

from oddclip.check.search.audit import audit, name_strays, run_every_clip
from oddclip.check.search.bench import Bench, OutOfTimeError
from oddclip.check.search.characters import search_characters
from oddclip.check.search.kinds import sort_kinds
from oddclip.check.search.ledger import OPEN, Finding, Ledger, Pool
from oddclip.check.search.lengths import search_lengths, sharpen_limits
from oddclip.check.search.measures import DENSE, LONG
from oddclip.check.search.transcripts import search_transcripts
from oddclip.check.search.unreadable import record_unreadable, try_unreadable
from oddclip.datasets.scan import Array
from oddclip.datasets.scan import Scan


def expected_runs(scan: Scan) -> tuple[int, int]:
    """If every clip trains, and if there is a limit of each sort to find."""
    sizes = [int(size) for size, kind in zip(scan.sizes, scan.kinds, strict=True) if kind.rate]
    return sum(min(2 * size, 20) for size in sizes) + 40, sum(min(3 * size, 60) for size in sizes) + 300


def predict(bench: Bench, *, reads_text: bool, seed: int) -> Ledger:
    scan = bench.scan
    ledger = Ledger(np.full(len(scan), OPEN, np.int32))
    cleared = np.zeros(len(scan), bool)
    try:
        _search(bench, ledger, cleared, reads_text and scan.has_text, seed)
    except OutOfTimeError:
        for index, outcome in bench.failures.items():
            if scan.kind(index).rate:
                ledger.record([index], Finding("unfinished", "", outcome))
    record_unreadable(scan, ledger)
    cleared[bench.trained()] = True
    cleared[bench.interrupted] = False
    ledger.record(np.flatnonzero(~cleared), Finding("budget"))
    return ledger


def _search(bench: Bench, ledger: Ledger, cleared: Array, reads_text: bool, seed: int) -> None:
    """Marks in `cleared` the clips that are thought to train, as soon as there are grounds."""
    bench.task = "trying each rate, channel count and encoding"
    pools = sort_kinds(bench, ledger)
    worded = [pool for pool in pools if reads_text and pool.kind.text == "words"]
    if reads_text:
        bench.task = "trying every character"
        search_characters(bench, ledger)
    for pool in pools:
        bench.task = f"finding the limits on length ({pool.subject})"
        search_lengths(bench, ledger, pool)
        cleared[pool.members] = pool not in worded
    bench.task = "trying the files that cannot be read"
    try_unreadable(bench, ledger)
    for pool in sorted(worded, key=lambda pool: len(pool.members)):
        bench.task = f"finding the limits on transcripts ({pool.subject})"
        try:
            search_transcripts(bench, ledger, pool)
        except OutOfTimeError:
            cleared[_far_from_any_limit(bench, pool)] = True
            raise
        cleared[pool.members] = True
    irregular = []
    for pool in pools:
        bench.task = f"running a random sample ({pool.subject})"
        if not audit(bench, ledger, pool, pool in worded, seed):
            cleared[pool.members] = False
            irregular.append(pool)
    for pool in pools:
        bench.task = f"finding the exact limits ({pool.subject})"
        sharpen_limits(bench, ledger, pool)
    for pool in irregular:
        bench.task = f"running every clip, as no limit explains the failures ({pool.subject})"
        try:
            run_every_clip(bench, ledger, pool)
        finally:
            name_strays(bench, ledger, pool)


def _far_from_any_limit(bench: Bench, pool: Pool) -> Array:
    """The clips whose transcripts are well under those of every failure, and under one that trained."""
    members = pool.members
    passed, failed = np.isin(members, bench.trained()), np.isin(members, list(bench.failures))
    far = np.ones(len(members), bool)
    for measure in (DENSE, LONG):
        scores = measure.scores(bench.scan, members)
        far &= scores <= scores[passed].max(initial=0)
        if measure is DENSE:
            denser = failed & (scores > np.median(scores))
            far &= scores < scores[denser].min(initial=np.inf) / 1.25
    return np.asarray(members[far])
