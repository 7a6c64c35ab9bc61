"""The answer of `shrink`, as a document and in words."""

from collections.abc import Sequence
from typing import Self

import msgspec

from oddclip.clips.clip import ClipSpec, Recording
from oddclip.clips.spec import format_clips
from oddclip.judge.verdict import Verdict
from oddclip.reports.documents import Document
from oddclip.runner.explanation import explain
from oddclip.runner.result import Result
from oddclip.search.core import Stop
from oddclip.search.shrink import Shrunk, samples_of
from oddclip.units import counted

_STOPS = {
    Stop.INTERRUPTED: "interrupted: this is the smallest batch so far",
    Stop.OUT_OF_TIME: "out of time: shrink this batch again to go on, or raise --budget",
    Stop.INTERMITTENT: "this batch failed once, and not when it was run again: the failure comes and goes",
}


class ShrunkClip(msgspec.Struct, frozen=True):
    """A clip of the small batch."""

    samples: int
    spec: str  # as on the command line
    path: str | None  # of a real file


class BatchSize(msgspec.Struct, frozen=True):
    """How large a batch is, without its paths and transcripts."""

    clips: int
    samples: int
    files: int  # clips that are real audio

    @classmethod
    def of(cls, clips: Sequence[ClipSpec]) -> Self:
        return cls(
            len(clips), sum(map(samples_of, clips)), sum(isinstance(clip, Recording) for clip in clips)
        )


class ShrinkReport(Document, frozen=True):
    """The smallest batch that was seen to fail as the given one does. Attributes are the keys of `--json`."""

    clips: list[ShrunkClip]
    verdict: Verdict
    signature: str | None
    runs: int
    stopped: Stop | None  # why a smaller batch may exist
    rerun: str
    result: Result  # of the small batch
    original: BatchSize

    @classmethod
    def of(cls, shrunk: Shrunk, result: Result, original: Sequence[ClipSpec]) -> Self:
        clips = [
            ShrunkClip(
                samples_of(clip),
                format_clips([clip])[0],
                str(clip.path) if isinstance(clip, Recording) else None,
            )
            for clip in shrunk.clips
        ]
        size = BatchSize.of(original)
        return cls(
            clips, result.verdict, result.signature, shrunk.runs, shrunk.stopped, result.rerun, result, size
        )

    @property
    def exit_status(self) -> int:
        """1 for a failure, 0 for a batch that passes, and 130 after Ctrl-C."""
        if self.stopped == Stop.INTERRUPTED:
            return 130
        return 0 if self.result.passed else 1


def describe_shrink(report: ShrinkReport) -> str:
    """The small batch's result, and what was gained."""
    if report.verdict == Verdict.TRAINED:
        return f"{explain(report.result)}\n\nthis batch trains, so there is nothing to shrink"
    before = _size(report.original.clips, report.original.samples)
    after = _size(len(report.clips), sum(clip.samples for clip in report.clips))
    lines = [explain(report.result, rerun=True), "", f"from {before} to {after}, in {report.runs} runs"]
    if any(clip.path for clip in report.clips):
        lines.append("real audio remains: no synthetic clip was found that fails in its place")
    elif report.original.files:
        lines.append("no real audio remains, so your files need not be shared")
    if report.stopped:
        lines.append(_STOPS[report.stopped])
    return "\n".join(lines)


def _size(clips: int, samples: int) -> str:
    return f"{counted(clips, 'clip')} with {counted(samples, 'sample')}"
