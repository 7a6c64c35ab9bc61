"""A session's check of a dataset, and merging its shards."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oddclip.api.base import BaseSession, FileName, StepName
from oddclip.errors import UsageError, located
from oddclip.files.writing import check_outputs, write_text
from oddclip.progress import log
from oddclip.runner.selection import Shard
from oddclip.units import counted, describe_seconds, parse_count, parse_time

if TYPE_CHECKING:
    from oddclip.datasets.dataset import Dataset, Hints, Share
    from oddclip.reports.check import CheckReport
    from oddclip.search.check.findings import Findings
    from oddclip.search.check.prober import Prober
    from oddclip.toolkits.toolkit import Step

# Beside the options, the release and the device, these can change a verdict.
_DECIDING_SETTINGS = (
    "seed", "alphabet", "strict", "timeout", "memory", "isolation", "runtime", "image", "phase", "ranks",
    "no_probes", "updates", "row", "loss",
)  # fmt: skip


class DatasetChecks(BaseSession):
    """The part of `Session` that works on real datasets."""

    def check(
        self,
        step: StepName,
        dataset: FileName,
        *,
        write: FileName | None = None,
        report: FileName | None = None,
        html: FileName | None = None,
        deep: bool = False,
        budget: str | float = "1h",
        shard: str | None = None,
        root: FileName | None = None,
        allow_commands: bool = False,
        jobs: str | int | None = None,
        min_coverage: str | float | None = None,
        audio_column: str | None = None,
        text_column: str | None = None,
        duration_column: str | None = None,
        id_column: str | None = None,
        speaker_column: str | None = None,
    ) -> CheckReport:
        """Names the clips of a manifest or folder that will fail, by running the step on few of them.

        `write` gets the dataset without them, `report` every finding as JSON or CSV, `html` an HTML report.
        The result's `exit_status` is 4 if less than `min_coverage` percent is vouched for, 50 by default.
        A file that may not be replaced is refused before the work. If one cannot be written after it, the
        others are, and the UsageError has the result as its `report`. A broken step raises HarnessError.
        """
        from oddclip.datasets.audio import UNREADABLE
        from oddclip.datasets.copies import write_copy
        from oddclip.datasets.dataset import Hints, Share
        from oddclip.datasets.recognition import open_dataset
        from oddclip.reports.check_summary import reading_of, summarise
        from oddclip.search.check.rows import note_repeated_ids

        start = time.monotonic()
        with located("--budget"):
            seconds = parse_time(budget)
        with located("--jobs"):
            readers = min(8, len(os.sched_getaffinity(0))) if jobs is None else parse_count(jobs, 1, 256)
        least = _percent(min_coverage)
        part = astuple(Shard.parse(shard)) if shard else None
        named = {"audio": audio_column, "text": text_column, "duration": duration_column}
        named |= {"id": id_column, "speaker": speaker_column}
        columns = {role: name for role, name in named.items() if name}
        found = self.step(step)
        hints = Hints(self._file_or_none(root), columns, allow_commands, _form_of(found, columns))
        opened = open_dataset(self._file(dataset), hints)
        copy, listing, page = map(self._file_or_none, (write, report, html))
        self._guard_outputs(opened, copy, {"--report": listing, "--html": page})

        share = Share(opened, part)
        prober, findings = self._probe(
            found, opened, share, hints, part, deep=deep, jobs=readers, seconds=seconds
        )
        note_repeated_ids(findings, opened, share, part)
        deciding = {name: getattr(self.settings, name) for name in _DECIDING_SETTINGS}
        deciding["validation_errors"] = sorted(self.settings.validation_errors)
        result, keep = summarise(
            prober,
            findings,
            dataset=str(opened.path),
            form=opened.format,
            shard=part,
            read=reading_of(opened, prober),
            min_coverage=least,
            entries=share.seen,
            fingerprint=share.fingerprint,
            settings=deciding | {"columns": columns, "allow_commands": allow_commands},
            seconds=round(time.monotonic() - start, 3),
        )
        result.notes[:0] = _encoding_notes(opened)

        def save_copy(target: Path) -> None:
            if fault := next((each for each in findings.file_faults if each.stays_in_copy), None):
                raise UsageError(
                    f"{target}: was not written, as it would not load either. {fault.path} {fault.words} "
                    f"(line {fault.line}); {fault.remedy}"
                )
            unreadable = int(prober.scan.where(lambda kind: kind.flaw in UNREADABLE).sum())
            write_copy(
                opened, target, share.spread(keep.tobytes()), unreadable=unreadable, force=self.settings.force
            )
            result.written = str(target)
            others = [each for each in opened.outputs(target) if each != target and each.exists()]
            result.notes += [f"{each} belongs to the copy." for each in others]
            if not target.is_dir() and target.resolve().parent != opened.path.resolve().parent:
                result.notes.append("The copy is in another folder, and its paths are as they were.")

        return _saved(result, listing, page, (copy, save_copy))

    def merge_checks(
        self,
        *files: FileName,
        partial: bool = False,
        results: FileName | None = None,
        html: FileName | None = None,
        min_coverage: str | float | None = None,
    ) -> CheckReport:
        """Joins the JSON of a check's shards, and writes `results` and `html` as `check` writes its files.

        Shards of another dataset, step or settings are refused, and so is a missing one unless `partial`.
        """
        from oddclip.reports.check import merge_shards, read_check

        if not files:
            raise UsageError("give at least one file that `check --report` wrote")
        paths = list(map(self._file, files))
        listing, page = map(self._file_or_none, (results, html))
        check_outputs({"--results": listing, "--html": page}, paths, force=self.settings.force)
        shards = [(path, read_check(path)) for path in paths]
        merged = merge_shards(shards, partial=partial, min_coverage=_percent(min_coverage))
        return _saved(merged, listing, page)

    def _file_or_none(self, name: FileName | None) -> Path | None:
        return self._file(name) if name else None

    def _guard_outputs(self, dataset: Dataset, copy: Path | None, reports: Mapping[str, Path | None]) -> None:
        from oddclip.datasets.copies import guard_copy, guard_inputs

        if copy:
            guard_copy(dataset, copy, force=self.settings.force)
        for path in filter(None, reports.values()):
            guard_inputs(dataset, [path])
            if copy and any(path.resolve().is_relative_to(each.resolve()) for each in dataset.outputs(copy)):
                raise UsageError(f"{path}: is where --write puts the copy; name another")
        check_outputs(reports, [self.settings.known], force=self.settings.force)

    def _probe(
        self,
        step: Step,
        dataset: Dataset,
        share: Share,
        hints: Hints,
        shard: tuple[int, int] | None,
        *,
        deep: bool,
        jobs: int,
        seconds: float,
    ) -> tuple[Prober, Findings]:
        import tempfile

        from oddclip.datasets.scan import scan_entries
        from oddclip.datasets.written import WrittenRows, own_format
        from oddclip.runner.commands import settled
        from oddclip.search.check.prediction import expected_runs, predict
        from oddclip.search.check.prober import Prober, calibrate_for
        from oddclip.search.core import Search

        template = settled(step.command, self.settings).row if step.command else None
        own = own_format(dataset, hints.step_form, template, step.columns)
        self.pool.expect_many(step.toolkit)
        with tempfile.TemporaryDirectory(prefix="oddclip-check-") as scratch:
            # First: a broken step shows before an hour of reading.
            calibration = calibrate_for(own, step, self.pool, self.settings.ranks or 1, Path(scratch))
            log.info(
                "%s %s (%s)", "decoding" if deep else "reading the headers of", dataset.path, dataset.format
            )
            scan = scan_entries(share, deep=deep, jobs=jobs)
            written = WrittenRows(own, scan, shard) if own else None
            scan = written.scan if written else scan
            times = [
                calibration.seconds,
                *(runs * calibration.seconds for runs in expected_runs(scan)),
                seconds,
            ]
            log.info(
                "read %s; a run takes %s, so expect %s to %s, more if many clips are near a limit "
                "(--budget is %s)",
                counted(len(scan), "clip"),
                *map(describe_seconds, times),
            )
            search = Search(self.pool, "checking", patient=True)
            search.allow(seconds)
            prober = Prober(search, scan, calibration, Path(scratch), written)
            return prober, predict(prober, reads_text="text" not in step.ignores, seed=self.settings.seed)


def _form_of(step: Step, columns: Mapping[str, str]) -> str | None:
    """The format whose rows the step takes as written. Only a user's command can know a user's columns."""
    forms = step.command.forms if step.command else (step.toolkit.manifest,)
    is_theirs = step.command and not step.toolkit.bundled
    return forms[0] if len(forms) == 1 and (is_theirs or not (columns or "audiofolder" in forms)) else None


def _percent(given: str | float | None) -> float:
    from oddclip.reports.check import MIN_COVERAGE

    with suppress(ValueError):
        percent = MIN_COVERAGE if given is None else float(str(given).removesuffix("%").replace(",", "."))
        if 0 <= percent <= 100:
            return percent
    raise UsageError(f"--min-coverage: {given!r:.40} is no percentage; write a number from 0 to 100")


def _saved(
    result: CheckReport,
    listing: Path | None,
    page: Path | None,
    *first: tuple[Path | None, Callable[[Path], Any]],
) -> CheckReport:
    """Writes each file that it can, so that one failure costs no other."""
    from oddclip.reports.check import UnwrittenError
    from oddclip.reports.check_text import check_page

    problems = []
    for path, save in (
        *first,
        (page, lambda path: write_text(path, check_page(result))),
        (listing, result.save),
    ):
        try:
            if path:
                save(path)
        except UsageError as error:
            problems.append(str(error))
        except OSError as error:
            problems.append(f"{path}: cannot write it ({error.strerror}); name a writable place")
    if problems:
        raise UnwrittenError(". ".join(problems), result)
    return result


def _encoding_notes(dataset: Dataset) -> list[str]:
    """A code page is only a guess, which the user should see."""
    from oddclip.datasets.lines import encoding_note

    files = filter(Path.is_file, dict.fromkeys([dataset.path, *dataset.inputs, dataset.inputs[0] / "text"]))
    return [note for file in files if file.suffix != ".parquet" and (note := encoding_note(file))]
