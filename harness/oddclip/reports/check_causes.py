"""What each cause that `check` finds is called, and what to do about it."""

from collections.abc import Mapping

from oddclip.datasets.dataset import OutOfReach
from oddclip.judge.verdict import Verdict
from oddclip.search.check.findings import Cohort

BATCHES = {"alone": "alone", "beside": "beside a healthy clip"}
# cause: (title, remedy, remedy once the limit is known)
_WORDING: Mapping[str, tuple[str, ...]] = {
    "missing": ("the file is missing", "restore the files; if the paths start elsewhere, give --root"),
    "unreadable": ("the audio cannot be read", "fetch or convert the files again"),
    "outside": ("the segment starts after its file ends", "fix the offsets"),
    "foreign": ("libsndfile cannot read the format", "convert the files to WAV or FLAC"),
    "truncated": ("the file is cut short", "copy the files again"),
    "miscounted": ("it decodes to less than its header states", "encode the files again"),
    "silent": ("digital silence", "leave these clips out"),
    "nonfinite-samples": ("NaN or infinite samples", "fix the program that wrote them"),
    "rate": ("the sample rate", "resample these clips"),
    "channels": ("the number of channels", "mix these clips to the usual number of channels"),
    "encoding": ("the encoding", "convert these clips"),
    "no-transcript": ("nothing to learn", "transcribe these clips, or leave them out"),
    "too-short": ("too short", "set min_duration above these clips", "set min_duration to {value:.10g}"),
    "too-long": ("too long", "split these clips", "set max_duration to {value:.10g}, or split these clips"),
    "length": ("a length that the step cannot take", "`oddclip sweep` gives the exact lengths"),
    "characters": (
        "a character that the step cannot take",
        "normalise the transcripts",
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


def title_of(cause: str, subject: str) -> str:
    if subject and cause in ("unchecked", "broken-line"):
        return f"{'the audio' if cause == 'unchecked' else 'the line'} {subject}"
    return f"{_WORDING[cause][0]} ({subject})" if subject else _WORDING[cause][0]


def remedy_of(cohort: Cohort) -> str:
    """The remedy as long as no limit is known."""
    diagnosis = cohort.diagnosis
    if diagnosis.subject is OutOfReach.COMMAND:
        return "read the commands, and if you trust them, give --allow-commands"
    if diagnosis.failure and diagnosis.failure.verdict == Verdict.FILTERED:
        if cohort.list == "warnings":
            return "none is needed: the toolkit leaves these clips out, and says so"
        if diagnosis.failure.objected:
            return "make the loader name each clip that it leaves out, as --strict demands"
    return _WORDING[diagnosis.cause][1]


def remedy_at(cause: str, value: float | str, unit: str) -> str:
    """The remedy that states a limit."""
    return _WORDING.get(cause, ("", "keep to {value} {unit}"))[-1].format(value=value, unit=unit)
