"""The answer of `fuzz`, as a document and in words; and the corpus from which the next run goes on."""

from pathlib import Path
from typing import Literal, Self

import msgspec

from oddclip.clips.clip import SyntheticClip
from oddclip.clips.spec import format_clips, parse_clip
from oddclip.errors import UsageError, located
from oddclip.judge.verdict import Verdict
from oddclip.reports.documents import FORMAT, Document, as_document, read_object, write_object
from oddclip.runner.explanation import explain, printable, summary_of
from oddclip.runner.result import Result
from oddclip.search.core import Stop
from oddclip.search.fuzz.batches import Input
from oddclip.search.fuzz.campaign import ConfirmedFailure, Memory
from oddclip.units import counted, describe_seconds


class FuzzFinding(msgspec.Struct, frozen=True):
    """A failure that showed twice, with the smallest batch that was seen to give it."""

    verdict: Verdict
    signature: str | None
    clips: list[str]  # as on the command line
    known: bool
    seed: int
    rerun: str
    shrunk: bool  # to the end; otherwise a smaller batch may exist
    first_run: int
    first_seconds: float
    twin: list[str] | None  # looked for only under --save
    saved: str | None
    result: Result

    @classmethod
    def of(cls, found: ConfirmedFailure, result: Result, saved: Path | None) -> Self:
        twin = format_clips(found.twin.job.clips) if found.twin else None
        first = found.run, round(found.seconds, 1)
        facts = result.verdict, result.signature, result.clips, result.known, result.seed, result.rerun
        return cls(*facts, found.is_shrunk, *first, twin, str(saved) if saved else None, result)


class FuzzReport(Document, frozen=True):
    """What a search found, the new failures first. Attributes are the keys of `--json`."""

    step: str
    findings: list[FuzzFinding]
    unconfirmed: list[Result]  # failures that did not show again, or that Ctrl-C left unchecked
    runs: int
    seconds: float
    stopped: Stop | None
    corpus: str
    batches: int  # in the corpus
    resumed: int  # those that an earlier run had left there
    notes: list[str]
    unwritten: str | None  # why the corpus or a case could not be written

    @property
    def exit_status(self) -> int:
        """1 for a failure that is not known, 130 after Ctrl-C, and 2 if a file could not be written."""
        if self.stopped == Stop.INTERRUPTED:
            return 130
        return 2 if self.unwritten else int(any(not each.known for each in self.findings))


def describe_fuzz(report: FuzzReport) -> str:
    """Each new failure in full, the known ones in a line, and the counts."""
    new = [each for each in report.findings if not each.known]
    known = [each for each in report.findings if each.known]
    parts = []
    for each in new:
        rows = [("saved", each.saved), ("note", None if each.shrunk else "a smaller batch may exist")]
        more = (f"  {label:8} {printable(text)}" for label, text in rows if text)
        parts.append("\n".join([explain(each.result, rerun=True), *more]))
    for title, results in (
        ("known", [each.result for each in known]),
        ("seen once only", report.unconfirmed),
    ):
        lines = [f"  {each.verdict:10} {summary_of(each)[:95]}\n  {'':10} {each.rerun}" for each in results]
        parts += [printable("\n".join([f"{title}:", *lines]))] if lines else []
    found = f"{counted(len(new), 'new failure')} and {len(known)} known"
    effort = f"{counted(report.runs, 'run')} and {describe_seconds(report.seconds)}"
    before = f", after {report.resumed:,} from the last run" if report.resumed else ""
    lines = [
        *report.notes,
        f"{'interrupted: ' if report.stopped == Stop.INTERRUPTED else ''}{found}, in {effort}",
        f"the next run goes on from {counted(report.batches, 'batch', 'batches')}{before}",
    ]
    return "\n\n".join([*parts, "\n".join(lines)])


class _StoredBatch(msgspec.Struct, frozen=True):
    clips: list[str]
    seed: int


class _Corpus(Document, frozen=True):
    format: int
    kind: Literal["corpus"]
    waves: int
    batches: list[_StoredBatch]
    failing: list[_StoredBatch]


def read_corpus(path: Path) -> Memory:
    """An empty memory if there is no such file. Any other file is a UsageError, so none is overwritten."""
    if not path.exists():
        return Memory()
    try:
        stored = as_document(read_object(path), _Corpus, path)
    except UsageError as error:
        problem = str(error).rpartition("; ")[0] or error
        raise UsageError(f"{problem}; it is no corpus, so remove it or name another with --corpus") from None

    def batch(each: _StoredBatch) -> Input:
        with located(str(path)):
            clips = [clip for spec in each.clips for clip in parse_clip(spec, path.parent, confined=True)]
        return Input(tuple(clip for clip in clips if isinstance(clip, SyntheticClip)), each.seed)

    return Memory(stored.waves, list(map(batch, stored.batches)), list(map(batch, stored.failing)))


def write_corpus(path: Path, memory: Memory) -> None:
    batches, failing = (
        [_StoredBatch(format_clips(each.clips), each.seed) for each in inputs]
        for inputs in (memory.corpus, memory.failing)
    )
    write_object(path, _Corpus(FORMAT, "corpus", memory.waves, batches, failing).to_json())
