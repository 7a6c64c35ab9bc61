"""The searches in order, from the causes that cost the most clips for the fewest runs."""

import numpy as np

from oddclip.datasets.audio import measure
from oddclip.datasets.scan import Array, Scan
from oddclip.search.check.audio import (
    record_unreadable,
    search_lengths,
    sharpen_limit,
    sort_kinds,
    try_unreadable,
)
from oddclip.search.check.findings import OPEN, Diagnosis, Family, Findings
from oddclip.search.check.periods import Periods
from oddclip.search.check.prober import ALONE, Prober
from oddclip.search.check.rows import try_quirks
from oddclip.search.check.transcripts import (
    DENSE,
    LONG,
    search_characters,
    search_scripts,
    search_transcripts,
)
from oddclip.search.core import Stop, Stopped


def expected_runs(scan: Scan) -> tuple[int, int]:
    """If every clip trains, and if there is a limit of each sort to find."""
    sizes = [int(size) for size, kind in zip(scan.sizes, scan.kinds, strict=True) if kind.rate]
    plain = sum(min(2 * size, 20) for size in sizes) + min(sum(sizes), 60)
    return plain, plain + min(10 * sum(sizes), 300)


def predict(prober: Prober, *, reads_text: bool, seed: int) -> Findings:
    """Diagnoses every clip that is not thought to train. Those left when the budget ends get "budget"."""
    scan = prober.scan
    findings = Findings(np.full(len(scan), OPEN, np.int32))
    cleared = np.zeros(len(scan), bool)
    with prober.search:
        _search(prober, findings, cleared, reads_text and scan.has_text, seed)
    if prober.search.stopped == Stop.INTERRUPTED:
        raise KeyboardInterrupt
    if prober.search.stopped:
        for index, failure in prober.failures.items():
            if scan.kind(index).rate:
                findings.record([index], Diagnosis("unfinished", "", failure))
    record_unreadable(scan, findings)
    cleared[prober.trained()] = True
    cleared[prober.interrupted] = False
    findings.record(np.flatnonzero(~cleared), Diagnosis("budget"))
    return findings


def _search(prober: Prober, findings: Findings, cleared: Array, reads_text: bool, seed: int) -> None:
    """Marks in `cleared` the clips that are thought to train, as soon as there are grounds."""
    prober.search.stage = "trying each rate, channel count and encoding"
    families = sort_kinds(prober, findings)
    prober.search.stage = "trying the manifest as it is saved"
    try_quirks(prober, findings)
    periods = {}
    worded = [family for family in families if reads_text and family.kind.text == "words"]
    if reads_text:
        prober.search.stage = "trying every character"
        search_characters(prober, findings)
        search_scripts(prober, findings)
    for family in families:
        prober.search.stage = f"finding the limits on length ({family.subject})"
        search_lengths(prober, findings, family)
        if family.kind.text in ("words", "absent") and not family.kind.flaw:
            prober.search.stage = f"looking for lengths that fail periodically ({family.subject})"
            periods[family] = Periods(prober, findings, family)
            periods[family].try_likely()
        cleared[family.members] = family not in worded
    prober.search.stage = "trying the files that cannot be read"
    try_unreadable(prober, findings)
    for family in sorted(worded, key=lambda family: len(family.members)):
        prober.search.stage = f"finding the limits on transcripts ({family.subject})"
        try:
            search_transcripts(prober, findings, family)
        except Stopped:
            cleared[_far_from_any_limit(prober, family)] = True
            raise
        cleared[family.members] = True
    irregular = []
    for family in families:
        prober.search.stage = f"running a random sample ({family.subject})"
        failures = len(prober.failures) - len(findings.unexplained(prober, family))
        try:
            holds = audit(prober, findings, family, periods.get(family), family in worded, seed)
        except Stopped:
            cleared[family.members] = len(prober.failures) == failures  # else the limits are in doubt
            raise
        if not holds:
            cleared[family.members] = False
            irregular.append(family)
    for family in families:
        prober.search.stage = f"finding the exact limits ({family.subject})"
        for cause in ("too-short", "too-long"):
            sharpen_limit(prober, findings, family, cause)
    for family in irregular:
        prober.search.stage = f"running every clip, as no limit explains the failures ({family.subject})"
        try:
            prober.trials(findings.open(family.members).tolist())
        finally:
            name_strays(prober, findings, family)


def _far_from_any_limit(prober: Prober, family: Family) -> Array:
    """The clips whose transcripts are well under those of every failure, and under one that trained."""
    members = family.members
    passed, failed = np.isin(members, prober.trained()), np.isin(members, list(prober.failures))
    far = np.ones(len(members), bool)
    for each in (DENSE, LONG):
        scores = each.scores(prober.scan, members)
        far &= scores <= scores[passed].max(initial=0)
        if each is DENSE:
            denser = failed & (scores > np.median(scores))
            far &= scores < scores[denser].min(initial=np.inf) / 1.25
    return np.asarray(members[far])


_SAMPLE = 12
_WIDER_SAMPLE = 60


def audit(
    prober: Prober, findings: Findings, family: Family, periods: Periods | None, with_text: bool, seed: int
) -> bool:
    """Whether the limits hold: false if clips fail that nothing tells from those that train."""
    rng = np.random.default_rng(seed)
    size = min(_SAMPLE, 3 + len(family.members) // 30)

    def explain() -> int:
        if periods:
            periods.explain()
        if with_text and findings.unexplained(prober, family):
            search_transcripts(prober, findings, family)
        return name_strays(prober, findings, family)

    if periods:
        periods.try_every_remainder()
    strays = explain()
    while strays < 2:
        members = findings.open(family.members)
        members = members[~np.isin(members, list(prober.tried))]
        sample = rng.choice(members, min(len(members), _WIDER_SAMPLE if strays else size), replace=False)
        # A batch of them stands for a run of each beside a healthy clip, but has neither rows nor probes.
        is_plain = not (strays or prober.written or prober.probes_all)
        if periods and is_plain and periods.pass_together(sample):
            failed = any(prober.trial(index, [ALONE]) and prober.trial(index) for index in sample.tolist())
        else:
            failed = any(prober.trial(index) for index in sample.tolist())
        if not failed:
            return True
        strays += explain()
    return False


def name_strays(prober: Prober, findings: Findings, family: Family) -> int:
    """Records the failures that no limit explains, and counts those that --deep would not explain either."""
    strays = 0
    for index in findings.unexplained(prober, family):
        flaw = family.kind.flaw or measure(prober.scan.entries[index], deep=True)[4]
        if flaw and not family.kind.flaw:
            findings.needs_deep = True
        else:
            strays += 1
        cause = (flaw, "") if flaw else ("misfit", family.kind.row) if family.kind.row else None
        findings.record([index], Diagnosis(*cause or ("other", family.subject), prober.failures[index]))
    return strays
