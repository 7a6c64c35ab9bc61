"""The document of a dataset's check: its causes in words, written row by row, and merged from shards."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from oddclip.datasets.dataset import OutOfReach
from oddclip.errors import UsageError
from oddclip.files.writing import replacing
from oddclip.judge.verdict import Reason, Verdict
from oddclip.reports.documents import as_document, read_object
from oddclip.search.check.findings import Cohort, ListName

LISTS: tuple[ListName, ...] = get_args(ListName)
EXAMPLES = 3
_COLUMNS = ("id", "path", "line", "verdict", "cause", "basis", "batch", "seconds", "reason")
MIN_COVERAGE = 50.0
_SAME = ("step", "options", "release", "device", "form", "deep", "entries")


class ListedClip(Struct, frozen=True):
    """A clip that fails, is undecided or unchecked, or has a warning."""

    id: str
    path: str
    line: int | None
    verdict: Verdict | None
    reason: str
    cause: str
    basis: str | None  # "run", "inferred" or "read"
    batch: str | None  # "alone" or "beside"
    seconds: float | None
    reason_code: str | None = None
    text: str | None = None  # where the transcript is at fault


class ClipGroup(Struct, frozen=True):
    """The clips of one list that share a cause and a verdict. `run` of them were run."""

    list: ListName
    cause: str
    subject: str
    title: str
    verdict: Verdict | None
    batch: str | None  # "alone" or "beside"
    signature: str | None
    message: str | None
    count: int
    run: int
    hours: float
    examples: Sequence[ListedClip]
    remedy: str
    effect: str | None = None  # a key of EFFECTS, if training goes on without a word of error


class SafeValue(Struct, frozen=True):
    """A limit: clips up to `value` trained. For the cause "characters", those with which none did."""

    cause: str
    subject: str
    value: float | str
    unit: str
    samples: int | None = None
    exact: bool = False
    option: str | None = None  # the step's own setting for this limit, if it has one

    def __post_init__(self) -> None:
        if isinstance(self.value, str) != (self.cause == "characters"):
            raise ValueError("the value does not suit the cause")


class DurationBin(Struct, frozen=True, rename={"from_": "from"}):
    """The clips from `from_` seconds up to `to`."""

    from_: float
    to: float | None
    clips: int
    failing: int


class ClipCounts(Struct, frozen=True):
    """The clips in each list. Broken lines are among the warnings too."""

    failing: int
    undecided: int
    unchecked: int
    warnings: int
    broken_lines: int


class WhatWasRead(Struct, frozen=True):
    """What the clips were read from, and how the step got them."""

    files: list[str]
    columns: dict[str, str]  # by role
    skipped: list[str]
    rows: Literal["written", "stated", "converted"]


class Coverage(Struct, frozen=True):
    """The clips by how their verdict is known. It is `percent` of them that are vouched for."""

    run: int
    inferred: int
    unknown: int
    percent: float

    @classmethod
    def of(cls, run: int, unknown: int, total: int) -> "Coverage":
        """Rounds down, so that 100 means every clip."""
        return cls(
            run, total - unknown - run, unknown, (total - unknown) * 1000 // total / 10 if total else 100.0
        )


class SilentLoss(Struct, frozen=True):
    """The clips on which training goes on, with one of the EFFECTS."""

    effect: str
    clips: int
    hours: float


class CheckReport(Struct, kw_only=True):
    """What `check` found. Its four lists of clips are read on demand, as they can hold millions."""

    format: int
    kind: Literal["check"]
    step: str
    options: dict[str, Any]
    release: str | None
    device: str | None
    dataset: str
    form: str
    deep: bool
    shard: tuple[int, int] | None
    entries: int  # of the whole dataset, broken lines included
    smallest_batch: int
    total: int
    counts: ClipCounts
    hours: float
    hours_lost: float
    runs: int
    clips_run: int
    groups: list[ClipGroup]
    limits: list[SafeValue]
    histogram: list[DurationBin]
    notes: list[str]
    written: str | None
    seconds: float
    fingerprint: str | None = None  # of the whole dataset, in a shard
    settings: dict[str, Any] | None = None  # those that change verdicts
    read: WhatWasRead | None = None
    coverage: Coverage = Coverage(0, 0, 0, -1)  # files of the first release have none, so it is worked out
    min_coverage: float = MIN_COVERAGE
    silent: list[SilentLoss] = []
    failing: Sequence[ListedClip]
    undecided: Sequence[ListedClip]
    unchecked: Sequence[ListedClip]
    warnings: Sequence[ListedClip]

    def __post_init__(self) -> None:
        if self.coverage.percent < 0:
            unknown = self.counts.undecided + self.counts.unchecked
            self.coverage = Coverage.of(min(self.clips_run, self.total - unknown), unknown, self.total)

    @property
    def is_covered(self) -> bool:
        vouched = self.coverage.run + self.coverage.inferred
        return 100 * vouched >= self.min_coverage * (vouched + self.coverage.unknown)

    @property
    def exit_status(self) -> int:
        """1 if a clip fails or a line is broken, 3 if the step broke, 2 if every clip is unchecked.

        Otherwise 4 if less than `min_coverage` percent of the clips are vouched for.
        """
        if self.counts.failing or self.counts.broken_lines:
            return 1
        if any(group.verdict == Verdict.ERROR for group in self.groups):
            return 3
        return 2 if self.counts.unchecked == self.total > 0 else 0 if self.is_covered else 4

    def to_json(self) -> dict[str, Any]:
        """What --json prints. This holds every list in memory; `json_pieces` does not."""
        lists = {name: msgspec.to_builtins(list(getattr(self, name))) for name in LISTS}
        return self._summary() | lists

    def json_pieces(self) -> Iterator[str]:
        """The text of --json, with a clip on each line."""
        yield json.dumps(self._summary(), indent=2, allow_nan=False).removesuffix("\n}")
        for name in LISTS:
            yield f',\n  "{name}": ['
            comma = ""
            for clip in getattr(self, name):
                yield f"{comma}\n    {json.dumps(asdict(clip))}"
                comma = ","
            yield "\n  ]" if comma else "]"
        yield "\n}\n"

    def save(self, path: Path) -> None:
        """Writes CSV if the name ends in .csv, and else JSON."""
        with replacing(path) as stream:
            text = io.TextIOWrapper(stream, "utf-8", "backslashreplace", newline="")
            if path.suffix.lower() == ".csv":
                writer = csv.writer(text)
                writer.writerow(("list", *_COLUMNS))
                for name in LISTS:
                    for clip in getattr(self, name):
                        writer.writerow((name, *(_inert(getattr(clip, key)) for key in _COLUMNS)))
            else:
                text.writelines(self.json_pieces())
            text.detach()

    def _summary(self) -> dict[str, Any]:
        values = msgspec.to_builtins({key: value for key, value in asdict(self).items() if key not in LISTS})
        return dict(values, shard=self.shard and list(self.shard))


class UnwrittenError(UsageError):
    """The check ended, and one of its files could not be written. `report` is its result."""

    def __init__(self, message: str, report: CheckReport) -> None:
        super().__init__(message)
        self.report = report


def _inert(cell: object) -> object:
    """A spreadsheet would run a cell that starts as a formula does."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def join_groups(groups: Iterable[ClipGroup], limits: Sequence[SafeValue]) -> list[ClipGroup]:
    """One group for each cause and verdict, the worst first, with its limit in its remedy."""
    by_cause = {(each.cause, each.subject): each for each in limits}
    joined: dict[object, ClipGroup] = {}
    for group in sorted(groups, key=lambda group: -group.count):
        # A message that quotes the character gives each one a signature of its own.
        signature = None if group.cause == "characters" else group.signature
        key = group.list, group.cause, group.subject, group.verdict, group.batch, signature, group.effect
        if whole := joined.get(key):
            sums = {name: getattr(whole, name) + getattr(group, name) for name in ("count", "run", "hours")}
            joined[key] = replace(whole, examples=[*whole.examples, *group.examples][:EXAMPLES], **sums)
        elif group.list != "warnings" and (limit := by_cause.get((group.cause, group.subject))):
            joined[key] = replace(group, remedy=_remedy_at(limit, group))
        else:
            joined[key] = group
    return sorted(joined.values(), key=lambda group: (LISTS.index(group.list), -group.count))


def silent_losses(groups: Sequence[ClipGroup]) -> list[SilentLoss]:
    alike = {effect: [group for group in groups if group.effect == effect] for effect in EFFECTS}
    return [
        SilentLoss(effect, *_sums(each, ("count", "hours")).values())
        for effect, each in alike.items()
        if each
    ]


def read_check(path: Path) -> CheckReport:
    """What `check --json` or `--report` wrote, in this release or an earlier one."""
    values = read_object(path)
    if values.get("kind") != "check":
        raise UsageError(f"{path}: is no result of `oddclip check`; merge results of one kind")
    return as_document(values, CheckReport, path)


def merge_shards(
    shards: Sequence[tuple[Path, CheckReport]], *, partial: bool = False, min_coverage: float = MIN_COVERAGE
) -> CheckReport:
    """Joins the shards of one check, each with its file.

    Every shard must be there, unless `partial`: then the clips of the others are unknown.
    """
    absent = _absent_shards(shards)
    if absent and not partial:
        raise UsageError(f"{absent}, so some clips would pass unseen; add every file, or give --partial")
    reports = sorted((report for _, report in shards), key=lambda report: report.shard or ())
    limits = _join_limits(limit for report in reports for limit in report.limits)
    notes = list(dict.fromkeys(note for report in reports for note in report.notes))
    if absent:
        notes.append(f"This is not the whole dataset: {absent}.")
    lists = {name: chain.from_iterable([getattr(report, name) for report in reports]) for name in LISTS}
    groups = join_groups((group for report in reports for group in report.groups), limits)
    known = _sums([report.coverage for report in reports], ("run", "inferred", "unknown"))
    unread = (
        reports[0].entries - sum(each.total + each.counts.broken_lines for each in reports) if absent else 0
    )
    return replace(
        reports[0],
        coverage=Coverage.of(
            known["run"], known["unknown"] + max(0, unread), sum(known.values()) + max(0, unread)
        ),
        min_coverage=min_coverage,
        silent=silent_losses(groups),
        shard=None,
        written=None,
        notes=notes,
        limits=limits,
        seconds=max(report.seconds for report in reports),
        counts=ClipCounts(**_sums([each.counts for each in reports], ClipCounts.__struct_fields__)),
        groups=groups,
        histogram=[
            replace(bins[0], **_sums(bins, ("clips", "failing")))
            for bins in zip(*(report.histogram for report in reports), strict=True)
        ],
        **_sums(reports, ("total", "hours", "hours_lost", "runs", "clips_run")),
        **{name: sorted(lists[name], key=lambda clip: (clip.line or 0, clip.path)) for name in LISTS},
    )


def _sums(parts: Sequence[object], names: Iterable[str]) -> dict[str, Any]:
    return {name: sum(getattr(part, name) for part in parts) for name in names}


def _absent_shards(shards: Sequence[tuple[Path, CheckReport]]) -> str:
    first_path, first = shards[0]
    count = (first.shard or (1, 1))[1]
    seen: dict[int, Path] = {}
    for path, report in shards:
        ours, theirs = _identity(first), _identity(report)
        if differs := [key for key, value in ours.items() if theirs.get(key, value) != value]:
            raise UsageError(
                f"{path}: differs from {first_path} in its {differs[0]}; merge shards of one check"
            )
        number = (report.shard or (1, 1))[0]
        if number in seen:
            raise UsageError(f"{path}: is shard {number}/{count}, as {seen[number]} is; name each shard once")
        seen[number] = path
    absent = next((number for number in range(1, count + 1) if number not in seen), None)
    others = f", with {count - len(seen) - 1} more" if count - len(seen) > 1 else ""
    return f"shard {absent}/{count} is missing{others}" if absent else ""


def _identity(report: CheckReport) -> Mapping[str, object]:
    """What the shards of one check share. Files of the first release have no fingerprint or settings."""
    values = {key: getattr(report, key) for key in _SAME} | (report.settings or {})
    values |= {"shards": (report.shard or (1, 1))[1], "histogram": len(report.histogram)}
    return values | {"dataset": report.fingerprint} if report.fingerprint else values


def _join_limits(limits: Iterable[SafeValue]) -> list[SafeValue]:
    joined: dict[tuple[str, str], SafeValue] = {}
    for limit in limits:
        key = limit.cause, limit.subject
        other = joined.setdefault(key, limit)
        if limit.cause == "characters":
            joined[key] = replace(limit, value="".join(sorted(set(f"{limit.value}{other.value}"))))
        elif limit.unit == other.unit:
            # A limit on length is sharp, so the boldest value holds for all. One on text is blurred.
            lower = limit.cause in ("too-short", "text-too-dense", "text-too-long")
            joined[key] = (min if lower else max)(other, limit, key=lambda each: float(each.value))
    return list(joined.values())


BATCHES = {"alone": "alone", "beside": "beside a healthy clip"}
# What becomes of clips on which training goes on. Each follows "3 clips (9 s) ...".
EFFECTS = {
    "unlearnt": "will teach the model nothing",
    "cut": "will be cut, so that audio and transcript no longer match",
    "misread": "will be taken for audio of another rate",
    "left-out": "will teach the model nothing, as the toolkit leaves them out and says so",
}
# cause: (title, remedy, remedy once the limit is known, and the same where the step has an option for it)
_WORDING: Mapping[str, tuple[str, ...]] = {
    "missing": ("the file is missing", "restore the files; if the paths start elsewhere, give --root"),
    "unreadable": ("the audio cannot be read", "fetch or convert the files again"),
    "outside": ("the segment starts after its file ends", "fix the offsets"),
    "foreign": ("libsndfile cannot read the format", "convert the files to WAV or FLAC"),
    "truncated": ("the file is cut short", "copy the files again"),
    "miscounted": ("it decodes to another length than its header gives", "encode the files again"),
    "silent": ("digital silence", "leave these clips out"),
    "nonfinite-samples": ("NaN or infinite samples", "fix the program that wrote them"),
    "rate": ("the sample rate", "resample these clips"),
    "channels": ("the number of channels", "mix these clips to the usual number of channels"),
    "encoding": ("the encoding", "convert these clips"),
    "no-transcript": ("nothing to learn", "transcribe these clips, or leave them out"),
    "too-short": (
        "too short",
        "leave these clips out",
        "leave out clips under {value:.10g} s",
        "set {option} to {value:.10g}",
    ),
    "too-long": (
        "too long",
        "split these clips",
        "split clips over {value:.10g} s, or leave them out",
        "set {option} to {value:.10g}, or split these clips",
    ),
    "periodic": (
        "a length that fails periodically",
        "trim these clips to another length, or fix the step's framing",
    ),
    "row": ("the row", "write these rows as the step's loader expects them"),
    "misfit": ("the row", "measure these clips again and correct their rows, or restore their audio"),
    "duplicate-id": ("an earlier row has the same id", "give each row an id of its own"),
    "length": ("a length that the step cannot take", "`oddclip sweep` gives the exact lengths"),
    "characters": (
        "a character that the step cannot take",
        "normalise the transcripts, or add their characters to the vocabulary",
        "add these to the vocabulary, or normalise them away: {value!r:.200}",
    ),
    "text-too-dense": (
        "too much text for the audio",
        "check that these transcripts belong to their clips",
        "keep to {value:g} {unit}, and check that these transcripts belong to their clips",
    ),
    "text-too-long": (
        "the transcript is too long",
        "split these clips",
        "split these clips at {value:g} {unit}",
    ),
    "text-too-sparse": (
        "too little text for the audio",
        "trim these clips",
        "trim these clips to {value:g} {unit} or more",
    ),
    "text-too-short": (
        "the transcript is too short",
        "leave these clips out",
        "demand {value:g} {unit} or more",
    ),
    "text": ("something in the transcript", "read the step's message"),
    "other": ("no limit explains it", "run one with `oddclip try` to see the whole error"),
    "unfinished": ("it failed, and time ran out before the cause was found", "give a larger --budget"),
    "budget": ("the budget ran out", "give a larger --budget, or spread the work with --shard"),
    "unchecked": ("the audio is out of reach", "write the audio to files"),
    "broken-line": ("a broken line", "fix these lines; --write leaves them out"),
    "stated-duration": ("the stated duration is off", "measure the durations again, as filters trust them"),
    "unusual-rate": ("an unusual sample rate", "make sure that your loader resamples"),
    "unusual-channels": ("an unusual number of channels", "make sure that your loader mixes them"),
}

# Where a clip fails in silence, for a cause whose own remedy would not say what is lost.
_SILENT_REMEDIES: Mapping[str, str] = {
    Reason.RATE_IGNORED: "resample these clips, or make the loader resample: it ignores their rate",
    Reason.AUDIO_CUT: "split these clips with their transcripts: the step cuts only the audio",
    Reason.TRANSCRIPT_CUT: "split these clips: the step cuts their transcripts short",
    Reason.TRANSCRIPT_UNUSED: "make these transcripts fit their clips and the vocabulary: none is learnt",
    Reason.LOSS_ZEROED: "check that these transcripts belong to their clips: their CTC loss is set to zero",
}
_VAGUE_CAUSES = ("rate", "too-long", "length", "text", "other")
_SPOKEN_OF = {"unchecked": "audio", "broken-line": "line", "row": "row", "misfit": "row"}


def effect_of(cohort: Cohort) -> str | None:
    if not (failure := cohort.diagnosis.failure):
        return None
    if failure.reason_code in (Reason.AUDIO_CUT, Reason.TRANSCRIPT_CUT):
        return "cut"
    effects = {Verdict.DROPPED: "unlearnt", Verdict.MISREAD: "misread", Verdict.FILTERED: "left-out"}
    return effects.get(failure.verdict)


def title_of(cause: str, subject: str) -> str:
    if subject and cause in _SPOKEN_OF:
        return f"the {_SPOKEN_OF[cause]} {subject}"
    return f"{_WORDING[cause][0]} ({subject})" if subject else _WORDING[cause][0]


def remedy_of(cohort: Cohort) -> str:
    """The remedy as long as no limit is known."""
    diagnosis = cohort.diagnosis
    if diagnosis.subject is OutOfReach.COMMAND:
        return "read the commands, and if you trust them, give --allow-commands"
    if diagnosis.failure and diagnosis.failure.verdict == Verdict.FILTERED:
        if cohort.list == "warnings" and diagnosis.cause not in ("row", "misfit"):
            return "none is needed: the toolkit leaves these clips out, and says so"
        if diagnosis.failure.objected:
            return "make the loader name each clip that it leaves out, as --strict demands"
    usual = _WORDING[diagnosis.cause][1]
    if diagnosis.failure and diagnosis.cause in _VAGUE_CAUSES:
        return _SILENT_REMEDIES.get(diagnosis.failure.reason_code, usual)
    return usual


def _remedy_at(limit: SafeValue, group: ClipGroup) -> str:
    choices = _WORDING.get(limit.cause, ("", "keep to {value} {unit}"))
    has_option = limit.option and group.effect != "unlearnt"  # that filter may be what loses the clips
    return choices[: None if has_option else 3][-1].format(**asdict(limit))
