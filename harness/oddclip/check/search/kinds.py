"""Kinds of clips that fail whatever their length: a rate, a channel count, an encoding, a flaw."""

from collections import Counter

import numpy as np

from oddclip.check.search.bench import Bench
from oddclip.check.search.ledger import Finding, Ledger, Pool
from oddclip.datasets.scan import Array
from oddclip.datasets.audio import Kind
from oddclip.datasets.scan import Scan
from oddclip.clips.clip import SyntheticClip

# Where in a kind's range of lengths to look for a clip that trains.
_QUANTILES = (0.5, 0.85, 0.15, 1.0, 0.0)
_LACKS = {
    "absent": "no transcript",
    "empty": "an empty transcript",
    "wordless": "no letter in the transcript",
}


def sort_kinds(bench: Bench, ledger: Ledger) -> list[Pool]:
    """Settles the kinds of which no clip trains, and pools the others."""
    scan = bench.scan
    numbers = [number for number, kind in enumerate(scan.kinds) if kind.rate]
    numbers.sort(
        key=lambda n: (bool(scan.kinds[n].flaw), _lacks(scan, scan.kinds[n]), -scan.sizes[n])
    )
    alike: dict[Kind, list[tuple[Array, int]]] = {}
    for number in numbers:
        kind, members = scan.kinds[number], np.flatnonzero(scan.columns["kind"] == number)
        probes = _probes(scan, members)
        anchor = next((index for index in probes if _audio_trains(bench, index)), None)
        if anchor is None:
            outcome = Counter(bench.failures[index] for index in probes).most_common(1)[0][0]
            ledger.settle(bench, members, Finding(*_blame(bench, kind, probes), outcome))
        else:
            # An encoding that can be read at all moves no limit, unless the file is damaged.
            key = kind if kind.flaw else kind._replace(encoding="")
            alike.setdefault(key, []).append((members, anchor))
    pools = []
    for kind, found in alike.items():
        members = np.sort(np.concatenate([clips for clips, _ in found]))
        pools.append(Pool(kind, _subject(scan, kind), members, tuple(anchor for _, anchor in found)))
    return pools


def audio_is_at_fault(bench: Bench, index: int) -> bool:
    """Of a clip that failed."""
    return bench.scan.kind(index).text != "words" or bench.trial_of_audio(index) is not None


def _audio_trains(bench: Bench, index: int) -> bool:
    return bench.trial(index) is None or not audio_is_at_fault(bench, index)


def _probes(scan: Scan, members: Array) -> list[int]:
    order = members[np.argsort(scan.samples[members], kind="stable")]
    probes = []
    for quantile in _QUANTILES:
        middle, reach = round(quantile * (len(order) - 1)), min(4, len(order) // 20) * (0 < quantile < 1)
        near = order[middle - reach : middle + reach + 1]
        by_text = near[np.argsort(scan.columns["characters"][near], kind="stable")]
        probes.append(int(by_text[len(near) // 3]))
    return list(dict.fromkeys(probes))


def _lacks(scan: Scan, kind: Kind) -> str:
    return _LACKS.get(kind.text, "") if scan.has_text else ""


def _subject(scan: Scan, kind: Kind) -> str:
    return ", ".join(filter(None, (kind.sound, kind.flaw, _lacks(scan, kind))))


def _blame(bench: Bench, kind: Kind, probes: list[int]) -> tuple[str, str]:
    """The cause and its subject: the first way in which the kind differs from a clip that trains."""
    healthy, seconds = bench.healthy_kind, bench.scan.seconds[probes]
    if kind.flaw:
        return kind.flaw, ""
    if lack := _lacks(bench.scan, kind):
        return "no-transcript", lack
    too_short = seconds.max() < bench.healthy_seconds
    if too_short or seconds.min() > bench.healthy_seconds:
        nearest = probes[int(seconds.argmax() if too_short else seconds.argmin())]
        samples = round(float(bench.scan.seconds[nearest]) * healthy.rate)
        usual = SyntheticClip(samples, rate=healthy.rate, channels=healthy.channels, chars=1)
        if bench.experiment(usual) == bench.failures[nearest]:
            return "too-short" if too_short else "too-long", kind.sound
    if kind.rate != healthy.rate:
        return "rate", f"{kind.rate} Hz, where {healthy.rate} Hz trains"
    if kind.channels != healthy.channels:
        return "channels", f"{kind.channels}, where {healthy.channels} trains"
    if bench.healthy and kind.encoding != healthy.encoding:
        return "encoding", f"{kind.encoding}, where {healthy.encoding} trains"
    return "other", kind.sound
