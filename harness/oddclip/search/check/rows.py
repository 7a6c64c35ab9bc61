"""Faults of a manifest and not of its audio: an id that comes twice, and a file that the step refuses."""

from itertools import accumulate
from pathlib import Path

import numpy as np

from oddclip.datasets.corpus import size_of
from oddclip.datasets.dataset import Dataset, Share
from oddclip.datasets.formats.kaldi import Kaldi
from oddclip.datasets.lines import read_lines
from oddclip.datasets.scan import Array
from oddclip.datasets.written import parts_of
from oddclip.judge.verdict import Verdict
from oddclip.search.check.findings import FileFault, Findings
from oddclip.search.check.prober import Prober

# Their toolkits keep rows by id, and refuse one that comes twice.
_KEYED = ("kaldi", "speechbrain", "lhotse")


def note_repeated_ids(
    findings: Findings, dataset: Dataset, share: Share, shard: tuple[int, int] | None
) -> None:
    """Each row whose id an earlier one of its file has. In the next file, ids may well start again."""
    number, count = shard or (1, 1)
    parts, hashes = list(parts_of(dataset)), np.frombuffer(share.ids, np.int64)
    again = _comes_again(hashes)
    if again.any():
        sizes = [size_of(part) for part in parts[:-1]]
        for part, start, end in zip(parts, [0, *accumulate(sizes)], [*accumulate(sizes), None], strict=True):
            again[start:end] = _comes_again(hashes[start:end]) & part.path.is_file()
    findings.repeated = np.flatnonzero(again[number - 1 :: count])
    findings.is_keyed = all(part.format.lower().startswith(_KEYED) for part in parts)
    for part in (each for each in parts if number == 1 and isinstance(each, Kaldi)):
        for file in sorted(set(part.reading().files) - {part.path}):
            if found := _first_repeat(file):
                words = f"has the id {found[1]!r} a second time"
                remedy = "keep one line for each id; --write keeps the first"
                findings.file_faults.append(FileFault(file, found[0], words, remedy, stays_in_copy=False))


def _comes_again(hashes: Array) -> Array:
    again = hashes != 0
    if again.any():
        again[np.unique(hashes, return_index=True)[1]] = False
    return np.asarray(again)


def _first_repeat(file: Path) -> tuple[int, str] | None:
    """The line and the key."""
    keys = (hash(line.split(None, 1)[0]) if line.strip() else 0 for _, line in read_lines(file))
    again = _comes_again(np.fromiter(keys, np.int64))
    return next((n, line.split()[0]) for n, line in read_lines(file) if again[n - 1]) if again.any() else None


def try_quirks(prober: Prober, findings: Findings) -> None:
    """Gives the step rows that train, in a file that is saved as the dataset's is."""
    if prober.written and prober.healthy:
        for quirk in prober.written.quirks():
            failure = prober.trial_of_saving(quirk.saving)
            if failure and failure.verdict not in (Verdict.FILTERED, Verdict.ERROR):
                findings.file_faults.append(FileFault(*quirk[:4], failure))
