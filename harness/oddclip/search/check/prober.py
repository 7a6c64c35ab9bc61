"""Runs a dataset's clips through the step, alone and beside a healthy one."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile

from oddclip.clips.alteration import Part
from oddclip.clips.clip import ClipSpec, Recording, Saving, SyntheticClip
from oddclip.clips.recordings import copy_recording, measure
from oddclip.datasets.audio import Kind
from oddclip.datasets.dataset import Entry
from oddclip.datasets.packed import unpack
from oddclip.datasets.scan import Scan, scan_entries
from oddclip.datasets.written import OwnFormat, WrittenRows
from oddclip.errors import HarnessError, UnavailableError, UsageError
from oddclip.judge.verdict import Reason, Verdict
from oddclip.known.editions import found_by_probe
from oddclip.runner.job import Job
from oddclip.runner.orders import cycled
from oddclip.runner.pool import Pool
from oddclip.runner.result import Result
from oddclip.search.check.envelope import Envelope
from oddclip.search.core import Behaviour, Search, Stopped
from oddclip.toolkits.toolkit import Step

ALONE, BESIDE = "alone", "beside"
BOTH = (ALONE, BESIDE)
_LOUD = (Verdict.CRASHED, Verdict.REJECTED, Verdict.NONFINITE)
_FIRST_ROWS = 64
_STAGING_SECONDS = 0.01  # the copies and the fork, which a result's time leaves out


@dataclass(frozen=True)
class BatchFailure(Behaviour):
    """Anything other than `trained`, and the batch in which it was seen."""

    batch: str | None = None
    objected: bool = False  # by --strict
    reason_code: str = field(default="", compare=False)

    @property
    def is_slow(self) -> bool:
        """Running out of time or memory is slow to show, and has no exact limit."""
        return self.verdict in (Verdict.HUNG, Verdict.OOM)

    @property
    def is_left_out(self) -> bool:
        """With a word in the log or without."""
        return self.verdict == Verdict.FILTERED or self.reason_code == Reason.CLIPS_LEFT_OUT


Answers = dict[str, BatchFailure | None]  # by batch


@dataclass(frozen=True)
class Calibration:
    """What healthy clips show about a step."""

    step: Step
    smallest_batch: int
    seconds: float  # of one run, roughly
    runs: int
    result: Result
    ranks: int = 1  # each of which gets as many clips


def calibrate(step: Step, pool: Pool, ranks: int = 1) -> Calibration:
    """Finds the smallest healthy batch, since a batch norm fails on one clip however good it is."""
    sizes = range(min(step.smallest_batch, len(step.control)), len(step.control) + 1)
    for runs, size in enumerate((ranks * each for each in sizes), 2):  # the first run of all is the control
        result = pool.run(Job(step, cycled(step.control, size)[:size]))
        if result.verdict == Verdict.SKIPPED:
            raise UnavailableError(f"{step.id}: {result.reason}")
        if result.verdict == Verdict.TRAINED:
            return Calibration(step, size, result.seconds + _STAGING_SECONDS, runs, result, ranks)
    if result.verdict != Verdict.ERROR and (suited := pool.fit(Job(step, ())).step).control != step.control:
        return calibrate(suited, pool, ranks)  # the control that trained was one that the runner found
    detail = "" if result.message in result.reason else f": {result.message}"
    raise HarnessError(f"{step.id} shows nothing about the dataset: {result.reason}{detail}")


def calibrate_for(own: OwnFormat | None, step: Step, pool: Pool, ranks: int, scratch: Path) -> Calibration:
    """A step that reads the dataset's format may need its columns too. Its control is then real rows."""
    try:
        return calibrate(step, pool, ranks)
    except HarnessError as error:
        if not own or not (own.files or own.form == "audiofolder"):
            raise
        written = WrittenRows(
            own, scan_entries(islice(own.dataset.entries(), _FIRST_ROWS), deep=False, jobs=1)
        )
        scan = written.scan
        plain = np.flatnonzero(scan.where(lambda kind: kind.rate > 0 and not kind.flaw and not kind.row))
        usual = sorted(plain.tolist(), key=lambda index: abs(scan.seconds[index] - _USUAL_SECONDS))[:4]
        if control := tuple(recording_of(scan, each, scratch / f"control-{each}", written) for each in usual):
            with suppress(HarnessError):
                return calibrate(replace(step, control=control), pool, ranks)
        raise error


class Prober:
    """Knows how each clip fared that was run. None stands for a batch that trained.

    Any method that runs raises `Stopped` when the search's budget is spent.
    """

    def __init__(
        self, search: Search, scan: Scan, calibration: Calibration, scratch: Path, written: WrittenRows | None
    ) -> None:
        self.search = search
        self.scan = scan
        self.calibration = calibration
        self.written = written
        control = calibration.step.control[0]
        self.step_rate = control.rate if isinstance(control, SyntheticClip) else measure(control).rate
        # False where the step needs the dataset's own columns, so that its control is made of real rows.
        self.takes_synthetic = not (isinstance(control, Recording) and control.row)
        self.tried: dict[int, Answers] = {}
        self.failures: dict[int, BatchFailure] = {}
        self.bad_audio: set[int] = set()  # those that failed with a harmless transcript too
        self.interrupted: list[int] = []
        self.unprobed: dict[str, dict[Part, None]] = {}  # the parts that probes could not show, by why not
        # The first clip that trains alone. A real one, since the data's own rate may not be the control's.
        self.healthy: Recording | None = None
        self._healthy_without_row: Recording | None = None
        self.healthy_kind = Kind(SyntheticClip.rate, 1)
        self.healthy_seconds = 3.0
        # A healthy clip does not cure these, so they are not the work of a loader that was left with none.
        self._in_any_batch: set[BatchFailure] = set()
        self._scratch = scratch
        self._envelopes: dict[tuple[Kind, str], Envelope] = defaultdict(Envelope)
        self.probes_all = False  # once a probe has found something, its limits are being searched for

    def trial(self, index: int, batches: Sequence[str] = BOTH) -> BatchFailure | None:
        """Runs a clip as it is."""
        self.trials([index], batches)
        return self.failures.get(index)

    def trials(self, indices: Sequence[int], batches: Sequence[str] = BOTH) -> None:
        """Runs each of these clips as it is, side by side on the pool."""
        size = self.search.pool.size if self.healthy else 1
        for start in range(0, len(indices), size):
            wave = indices[start : start + size]
            try:
                self._try_each(wave, batches)
            except Stopped:
                for index in set(wave).difference(self.failures):
                    self.tried.pop(index, None)  # half a trial decides nothing
                    self.interrupted.append(index)
                raise
            for index in wave:
                if failure := _decisive(self.tried.get(index, {})):
                    self.failures[index] = failure
                    if failure.verdict in _LOUD and _is_alike_in_both(self.tried[index]):
                        self._in_any_batch.add(failure)

    def trial_of_audio(self, index: int) -> BatchFailure | None:
        """Runs a clip that failed again with a harmless transcript, to tell which of the two is at fault."""
        self._clear_scratch()
        clip = replace(self.recording(index), text=None, chars=1 if self.scan.seconds[index] < 2 else None)
        if not (failure := self.experiment(clip, [ALONE])):
            self._adopt(index, clip)
            failure = self.experiment(clip, [BESIDE])
        if failure:
            self.bad_audio.add(index)
        return failure

    def row_is_at_fault(self, index: int) -> bool:
        """Of a clip that failed: whether it does better in a row that oddclip writes."""
        failure, loaded = self.failures[index], self.scan.entries[index].loaded
        if not self.written or not self.takes_synthetic or (loaded and loaded.is_mixed):
            return False
        batches = BOTH if failure.is_left_out else [failure.batch or ALONE]
        return self.experiment(self.recording(index, with_row=False), batches) is None

    def trial_of_saving(self, saving: Saving) -> BatchFailure | None:
        """Runs the healthy clip in a manifest that is saved in this way."""
        assert self.healthy and self.healthy.row
        clip = replace(self.healthy, row=replace(self.healthy.row, saving=saving))
        return self.experiment(clip, [BESIDE])

    def trial_together(self, indices: Sequence[int]) -> BatchFailure | None:
        """Runs these clips as one batch. Their rows are left out, since each would bring its whole file."""
        self._clear_scratch()
        return self.together([self.recording(index, with_row=False) for index in indices])

    def experiment(self, clip: ClipSpec, batches: Sequence[str] = BOTH) -> BatchFailure | None:
        """Runs a clip that is not in the dataset."""
        answers: Answers = {}
        for batch in batches:
            if self._is_due(answers, batch):
                job = self._job(self._batch_of(clip, batch), probes=self.probes_all)
                (answers[batch],) = self._run([job], batch)
        return _decisive(answers)

    def together(self, clips: Sequence[ClipSpec]) -> BatchFailure | None:
        """Runs these clips as one batch, to see whether it raises or is left out."""
        size = max(len(clips), self.calibration.smallest_batch)
        batch = cycled(cycled(clips, size)[:size], self.calibration.ranks)
        return next(self._run([self._job(batch, probes=False)], ALONE))

    def recording(self, index: int, name: str = "clip", *, with_row: bool = True) -> Recording:
        """Audio that has no file of its own gets one, until the next trial."""
        written = self.written if with_row or not self.takes_synthetic else None
        return recording_of(self.scan, index, self._scratch / f"{name}-{index}", written)

    def trained(self) -> list[int]:
        return [index for index in self.tried if index not in self.failures]

    def _is_due(self, answers: Answers, batch: str) -> bool:
        if batch in answers:
            return False
        if batch == BESIDE and (self.healthy is None or answers.get(ALONE) in self._in_any_batch):
            return False
        return not any(failure and failure.is_slow for failure in answers.values())

    def _try_each(self, wave: Sequence[int], batches: Sequence[str]) -> None:
        def due(batch: str) -> list[int]:
            return [index for index in wave if self._is_due(self.tried.get(index, {}), batch)]

        # What a step cuts or skips in a clip alone, it does beside another too. So one batch is probed.
        is_twice = len(batches) > 1 and not self.probes_all
        unprobed = set(due(ALONE)) & set(due(BESIDE)) if is_twice else set()
        for batch in batches:
            self._try(due(batch), batch, unprobed if batch == ALONE else ())
        if self.probes_all:  # a probe has found something, and it may not take a second clip
            self._try([index for index in sorted(unprobed) if self.tried[index].get(ALONE) is None], ALONE)

    def _try(self, indices: list[int], batch: str, unprobed: Container[int] = ()) -> None:
        if indices:
            self._clear_scratch()
        clips = [self.recording(index) for index in indices]
        sizes = [
            (float(self.scan.seconds[i]), clip.text or "") for i, clip in zip(indices, clips, strict=True)
        ]
        jobs = []
        for index, clip, size in zip(indices, clips, sizes, strict=True):
            is_new = index not in unprobed and not self._envelopes[self.scan.kind(index), batch].holds(*size)
            jobs.append(self._job(self._batch_of(clip, batch), probes=self.probes_all or is_new))
        # `tried` keeps the answers in far less memory than whole results would take.
        answers = self._run(jobs, batch, memo=False)
        for index, clip, size, failure in zip(indices, clips, sizes, answers, strict=True):
            self.tried.setdefault(index, {})[batch] = failure
            if failure is None and index not in unprobed:
                self._adopt(index, clip)
                for each in {ALONE, batch}:
                    self._envelopes[self.scan.kind(index), each].add(*size)

    def _job(self, clips: Sequence[ClipSpec], *, probes: bool) -> Job:
        """With `probes`, the settings still have the last word."""
        return Job(self.calibration.step, tuple(clips), probes=None if probes else False, probes_first=True)

    def _batch_of(self, clip: ClipSpec, batch: str) -> list[ClipSpec]:
        has_row = isinstance(clip, Recording) and clip.row is not None
        healthy = self.healthy if has_row else self._healthy_without_row
        other = clip if batch == ALONE or healthy is None else healthy
        size = max(self.calibration.smallest_batch, 2 if batch == BESIDE else 1)
        # Others take the default speakers, as a speaker model needs two.
        if not has_row or self.calibration.smallest_batch > 1:
            other = replace(other, speaker=None)
        return [clip, *[other] * (size - 1)]

    def _adopt(self, index: int, clip: ClipSpec) -> None:
        if self.healthy is None and (kind := self.scan.kind(index)).rate:
            self.healthy, self._healthy_without_row = (
                replace(self.recording(index, "healthy", with_row=each), text=clip.text, chars=clip.chars)
                for each in (True, False)
            )
            self.healthy_kind, self.healthy_seconds = kind, float(self.scan.seconds[index])

    def _clear_scratch(self) -> None:
        for file in self._scratch.glob("clip-*"):
            file.unlink()

    def _run(self, jobs: list[Job], batch: str, *, memo: bool = True) -> Iterator[BatchFailure | None]:
        try:
            results = self.search.run_all(jobs, memo=memo)
        except UsageError as error:  # a clip is beyond the limits of oddclip itself
            if len(jobs) > 1:
                yield from (next(self._run([job], batch, memo=memo)) for job in jobs)
                return
            results = [Result(Verdict.ERROR, str(error))]
        for result in results:
            self.probes_all = self.probes_all or found_by_probe(result)
            for probe in result.probes:
                if probe["reached"] is None:
                    self.unprobed.setdefault(probe["why"], {})[Part(probe["part"])] = None
            seen = Behaviour.of(result)
            failure = BatchFailure(
                seen.verdict, seen.signature, seen.message, batch, bool(result.objection), result.reason_code
            )
            yield None if result.verdict == Verdict.TRAINED else failure


def _is_alike_in_both(answers: Answers) -> bool:
    beside = answers.get(BESIDE)
    return beside is not None and replace(beside, batch=ALONE) == answers.get(ALONE)


def _decisive(answers: Answers) -> BatchFailure | None:
    alone, beside = answers.get(ALONE), answers.get(BESIDE)
    # A clip that the loader leaves out fails alone only because nothing is left to train on.
    if not alone or (beside and (alone.is_left_out or beside.is_left_out)):
        return beside
    return alone


_USUAL_SECONDS = 3.0
_SUFFIXES = {b"fLaC": ".flac", b"OggS": ".ogg", b"ID3": ".mp3", b"\xff": ".mp3", b"NIST": ".sph"}


def recording_of(scan: Scan, index: int, stem: Path, written: WrittenRows | None) -> Recording:
    """Audio that is not a file of its own becomes one, named `stem` with a suffix."""
    entry, kind = scan.entries[index], scan.kind(index)
    path = Path(entry.path.replace("\0", "?"))
    if entry.packed:
        path = stem
        with suppress(OSError):  # then the step meets a missing file
            content = unpack(entry.packed)
            path = stem.with_suffix(next((v for k, v in _SUFFIXES.items() if content.startswith(k)), ".wav"))
            path.write_bytes(content)
    recording = Recording(
        path,
        id="_".join(entry.name.replace("/", " ").split())[-100:] or None,  # toolkits use ids as file names
        text="" if entry.text is None and scan.has_text else entry.text,
        speaker=entry.speaker,
        extra=entry.extra or {},
    )
    if not kind.rate:
        # A loader goes by the stated duration. With none, it would filter the clip and never open it.
        recording = replace(recording, duration=(not entry.in_samples and entry.duration) or _USUAL_SECONDS)
    elif entry.offset is not None:
        scale = kind.rate if entry.in_samples else 1
        duration = None if entry.duration is None else entry.duration / scale
        recording = replace(recording, offset=entry.offset / scale, duration=duration)
    if written:
        return written.row(index, recording)
    if kind.rate and (entry.channel is not None or entry.loaded):
        with suppress(soundfile.SoundFileError):
            return _as_loaded(recording, entry, int(scan.samples[index]), stem)
    return recording


def _as_loaded(recording: Recording, entry: Entry, length: int, stem: Path) -> Recording:
    """One channel alone; and for a transformed clip, audio of its length, rate and level."""
    extent = measure(recording)
    part = copy_recording(recording, extent, stem.with_name(f"{stem.name}-part"))
    samples, rate = soundfile.read(part, always_2d=True)
    samples = samples if entry.channel is None else samples[:, [entry.channel]]
    if (loaded := entry.loaded) and len(samples):
        places = np.arange(length) * loaded.speed * rate / (loaded.rate or rate)
        waves = [np.interp(places, np.arange(len(samples)), wave) for wave in samples.T]
        samples = np.stack((waves * (loaded.channels or 1))[: loaded.channels or None], 1) * loaded.gain
    rate = (loaded and loaded.rate) or rate
    path = stem.with_name(f"{stem.name}-loaded.wav")
    soundfile.write(path, samples, rate, "FLOAT" if extent.subtype == "FLOAT" else "PCM_16")
    return replace(recording, path=path, offset=0.0, duration=None)
