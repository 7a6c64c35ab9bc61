"""One check from start to end."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from oddclip.check.pace import counted, describe_seconds, paced
from oddclip.check.report.findings import LISTS, Cohort, cohorts, listed
from oddclip.check.report.merge import FORMAT
from oddclip.check.report.summary import summarise
from oddclip.check.search.bench import Bench, RunBatch, calibrate
from oddclip.check.search.prediction import expected_runs, predict
from oddclip.datasets.scan import scan_entries
from oddclip.datasets.dataset import Dataset, Entry
from oddclip.errors import UsageError
from oddclip.toolkits.toolkit import Step


@dataclass(frozen=True)
class Plan:
    deep: bool = False
    budget: float = 3600.0  # seconds of runs
    shard: tuple[int, int] | None = None  # counted from 1
    jobs: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class Checked:
    summary: dict[str, Any]
    bench: Bench
    found: list[Cohort]

    def result(self) -> dict[str, Any]:
        """The result's JSON, with each of its lists as an iterator."""
        lists = {name: [cohort for cohort in self.found if cohort.list == name] for name in LISTS}
        return self.summary | {name: listed(self.bench, found) for name, found in lists.items()}

    def write_copy(self, dataset: Dataset, target: Path) -> None:
        keep = self._keep()
        try:
            dataset.write(target, keep)
        except (ValueError, IndexError) as error:
            raise UsageError(f"{dataset.path}: changed while it was checked; check it again") from error
        self.summary["written"] = str(target)
        if not target.is_dir() and target.resolve().parent != dataset.path.resolve().parent:
            self.summary["notes"].append("The copy is in another folder, and its paths are as they were.")

    def _keep(self) -> bytes:
        """For each entry of the data set, whether a copy should have it. A shard keeps only its own."""
        number, count = self.summary["shard"] or (1, 1)
        keep = np.zeros(self.summary["entries"], bool)
        mine = keep[number - 1 :: count]
        mine[:] = True
        for cohort in self.found:
            if cohort.list == "failing" or cohort.finding.cause == "broken-line":
                mine[cohort.clips] = False
        return keep.tobytes()


class Share:
    """Every Nth entry, so that each shard sees every part of a sorted data set."""

    def __init__(self, dataset: Dataset, shard: tuple[int, int] | None) -> None:
        self.seen = 0
        self._shard = shard or (1, 1)
        entries = dataset.entries()
        if (first := next(entries, None)) is None:
            raise UsageError(f"{dataset.path}: holds no clips, as {dataset.form}; name a manifest or audio")
        self._entries = chain([first], entries)

    def __iter__(self) -> Iterator[Entry]:
        number, count = self._shard
        for entry in self._entries:
            self.seen += 1
            if (self.seen - number) % count == 0:
                yield entry


@contextmanager
def checking(
    step: Step, run: RunBatch, dataset: Dataset, plan: Plan, progress: Callable[[str], None]
) -> Iterator[Checked]:
    """The lists of the result can be read until the block ends."""
    start = time.monotonic()
    share = Share(dataset, plan.shard)
    calibration = calibrate(step, run)  # first, so that a broken step shows before an hour of reading
    with tempfile.TemporaryDirectory(prefix="oddclip-check-") as scratch, tempfile.TemporaryFile() as spool:
        progress(f"{'decoding' if plan.deep else 'reading the headers of'} {dataset.path} ({dataset.form})")
        tell = paced(progress)
        scan = scan_entries(
            share,
            spool,
            deep=plan.deep,
            jobs=plan.jobs or min(8, len(os.sched_getaffinity(0))),
            advance=lambda done: tell(f"read {counted(done, 'clip')}"),
        )
        fewest, most = (runs * calibration.seconds for runs in expected_runs(scan))
        progress(
            f"read {counted(len(survey), 'clip')}; a run takes {describe_seconds(calibration.seconds)}, so "
            f"expect {describe_seconds(fewest)} to {describe_seconds(most)}, more if many clips are near a "
            f"limit (--budget is {describe_seconds(plan.budget)})"
        )
        bench = Bench(run, scan, calibration, Path(scratch), plan.budget, progress)
        reads_text = "text" not in step.ignores
        ledger = predict(bench, reads_text=reads_text, seed=plan.seed)
        if reads_text and not scan.has_text:
            ledger.notes.append("No transcripts were found, so short ones were made up; see --text-column.")
        found = cohorts(scan, ledger, reads_text)
        summary = {
            "format": FORMAT,
            "kind": "check",
            "step": step.id,
            "options": calibration.result.options,
            "release": calibration.result.release,
            "device": calibration.result.device,
            "dataset": str(dataset.path),
            "form": dataset.format,
            "deep": plan.deep,
            "shard": list(plan.shard) if plan.shard else None,
            "entries": share.seen,
            "smallest_batch": calibration.smallest_batch,
            **summarise(bench, ledger, found),
            "notes": ledger.notes,
            "written": None,
            "seconds": round(time.monotonic() - start, 3),
        }
        yield Checked(summary, bench, found)
