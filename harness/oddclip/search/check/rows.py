"""Faults of a manifest and not of its audio: an id that comes twice, and a file that the step refuses."""

from array import array
from pathlib import Path

import numpy as np

from oddclip.datasets.dataset import Dataset, Share
from oddclip.datasets.lines import read_lines
from oddclip.datasets.scan import Array
from oddclip.judge.verdict import Verdict
from oddclip.search.check.findings import FileFault, Findings
from oddclip.search.check.prober import Prober

# Their toolkits keep rows by id, and refuse one that comes twice.
_KEYED = ("kaldi", "speechbrain", "lhotse")


def note_repeated_ids(
    findings: Findings, dataset: Dataset, share: Share, shard: tuple[int, int] | None
) -> None:
    """Each row whose id an earlier one has. Across the files of a folder, ids may well start again."""
    if not dataset.path.is_file():
        return
    number, count = shard or (1, 1)
    findings.repeated = np.flatnonzero(_comes_again(share.ids)[number - 1 :: count])
    findings.is_keyed = dataset.format.lower().startswith(_KEYED)
    if number == 1 and dataset.format.startswith("Kaldi"):
        repeated = {hash(key) for _, key in _repeated_keys(dataset.path)}
        for file in set(dataset.reading().files) - {dataset.path}:
            if found := next((each for each in _repeated_keys(file) if hash(each[1]) not in repeated), None):
                words = f"has the id {found[1]!r} a second time"
                findings.file_faults.append(FileFault(file, found[0], words, "keep one line for each id"))


def _comes_again(hashes: "array[int]") -> Array:
    values = np.frombuffer(hashes, np.int64)
    again = values != 0
    if again.any():
        again[np.unique(values, return_index=True)[1]] = False
    return np.asarray(again)


def _repeated_keys(file: Path) -> list[tuple[int, str]]:
    keys = (hash(line.split(None, 1)[0]) if line.strip() else 0 for _, line in read_lines(file))
    again = _comes_again(array("q", keys))
    return [(n, line.split()[0]) for n, line in read_lines(file) if again[n - 1]] if again.any() else []


def try_quirks(prober: Prober, findings: Findings) -> None:
    """Gives the step rows that train, in a file that is saved as the dataset's is."""
    if prober.written and prober.healthy:
        for quirk in prober.written.quirks():
            failure = prober.trial_of_saving(quirk.saving)
            if failure and failure.verdict not in (Verdict.FILTERED, Verdict.ERROR):
                findings.file_faults.append(FileFault(*quirk[:4], failure))
