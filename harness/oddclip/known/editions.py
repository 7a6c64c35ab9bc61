"""What each edition of the cases and checks added, so that an upgrade alone turns no run red."""

import re

from oddclip.judge.signature import SEPARATOR, signature_of
from oddclip.judge.verdict import Reason, Verdict
from oddclip.logs.chain import Error, Frame
from oddclip.runner.result import Result

# Every reason code that edition 1 did not have, and the edition that added it.
NEWER_REASONS: dict[str, int] = {
    Reason.TRANSCRIPT_UNUSED: 2,
    Reason.TRANSCRIPT_CUT: 2,
    Reason.AUDIO_UNUSED: 2,
    Reason.AUDIO_CUT: 2,
    Reason.RATE_IGNORED: 2,
    Reason.LOSS_ZEROED: 2,
    Reason.ZEROING_ANNOUNCED: 2,
    Reason.NONFINITE_WEIGHTS: 2,
    Reason.BAD_BUFFERS: 2,
    Reason.OPTIMIZER_SKIPPED: 2,
    Reason.HELPER_DIED: 2,
    Reason.RANKS_OUT_OF_STEP: 2,
}
# The edition that brought probes, commands, validation and ranks.
SECOND_EDITION = 2
# Bundled steps whose verdicts changed because they were rewritten, and the edition that did it.
REVISED_STEPS: dict[str, int] = {
    "lhotse/on-the-fly": 2,
    "lhotse/precomputed": 2,
    "speechbrain/ecapa": 2,
    "torchaudio/conformer-ctc": 2,
    "torchaudio/kaldi-fbank-ctc": 2,
    "transformers/audio-classification": 2,
    "transformers/hubert-ctc": 2,
    "transformers/speech2text": 2,
    "transformers/w2v-bert-ctc": 2,
    "transformers/wav2vec2-ctc": 2,
    "transformers/wavlm-ctc": 2,
    "transformers/whisper": 2,
}

_LOUD = (Verdict.CRASHED, Verdict.NONFINITE, Verdict.HUNG, Verdict.OOM)

# Edition 1 kept no passes, so only the words that it asked for tell what it may have passed. They are frozen.
_CLIP = r"\bclip\d{3,}|\w\.(?:wav|flac|mp3|ogg|opus)\b"
_SUBJECT = re.compile(
    r"(?i)\b(?:audio|utterance|utt|file|duration|frame|sample|sampl(?:e|ing) ?(?:rate|frequency)|channel"
    r"|transcript(?:ion)?|label|clip|recording|waveform|wav|wave ?data|speech|segment|pcm|mono|stereo|seconds"
    rf"|signal|text)s?\b|{_CLIP}"
)
_FAULT = re.compile(
    r"(?i)\b(?:too|minimum|maximum|at least|at most|exceed\w*|needs?|require[sd]?|expect\w*|make sure|ensure"
    r"|only|empty|must|should|ha(?:s|ve) to|than|not|no|zeros?|cannot|do(?:es)?n't|invalid|malformed"
    r"|un(?:recogni[sz]ed|supported|implemented|allowed|readable|known)|truncated|damaged|mismatch\w*"
    r"|corrupt\w*|differ\w*|inconsistent|missing|insufficient|silent|non-?finite|but|nan|inf|limit|range)\b"
)
_LEAVING = re.compile(
    r"(?im)^(?=.*\b(?:skip|filter|drop|discard|ignor|remov|exclud|omit|le(?:ft|aving) out|reject))"
    r"(?=.*\b(?:clip|file|utterance|utt|sample|example|audio|cut|recording|segment|item|wav|waveform|entry"
    rf"|entrie|row|instance|sentence|sequence|speech|kept)s?\b)|{_CLIP}"
)


def found_by_probe(result: Result) -> bool:
    """Whether the batch would count as trained without the probes."""
    return any(probe.get("reached") is False for probe in result.probes)


def novelty(result: Result, edition: int, was: str | None) -> str | None:
    """What oddclip has gained since `edition` that accounts for the result, if anything does.

    `was` is the case's verdict on record, if it has one.
    """
    if not result.verdict.is_conclusive:
        return None
    if result.since > edition and was is None:
        return "the case is new"
    if edition < SECOND_EDITION and (result.phase, result.ranks) != ("train", 1):
        return None  # the record cannot be of such a run
    if REVISED_STEPS.get(result.step, 1) > edition:
        return "the bundled step was revised"
    if NEWER_REASONS.get(result.reason_code, SECOND_EDITION if found_by_probe(result) else 1) > edition:
        # A loud failure is judged first, so only a change in the step can have made it a silent one.
        return None if was in _LOUD and result.verdict not in _LOUD else "the check is new"
    if edition == 1 and was in (None, Verdict.REJECTED, Verdict.FILTERED) and _passed_on_its_words(result):
        return "messages are judged more strictly"
    return None


def is_judged_more_kindly(verdict: str, signature: str, result: Result, edition: int) -> bool:
    """Whether a failure recorded in `edition` may pass now with the step unchanged."""
    if REVISED_STEPS.get(result.step, 1) > edition:
        return True
    same_error = (verdict, result.verdict) == (Verdict.CRASHED, Verdict.REJECTED) and (
        signature == result.signature or _is_a_cause(signature, result)
    )
    return edition == 1 and (same_error or (verdict, result.verdict) == (Verdict.DROPPED, Verdict.FILTERED))


def _is_a_cause(signature: str, result: Result) -> bool:
    """An error whose words fell short was filed under its cause, and now passes under its own signature."""
    for cause in result.errors[1:]:
        frames = tuple(Frame(frame["file"], frame["function"]) for frame in cause["frames"])
        own = signature_of(Error(cause["type"], "", frames))
        if own.split(SEPARATOR) == signature.split(SEPARATOR)[:2]:
            return True
    return False


def _passed_on_its_words(result: Result) -> bool:
    if result.reason_code in (Reason.CLIPS_LEFT_OUT, Reason.NO_UPDATE):
        return bool(_LEAVING.search(result.log))
    if result.reason_code not in (Reason.UNCLEAR_ERROR, Reason.ACCIDENTAL_ERROR):
        return False
    # An accident passed only where the toolkit raised an error of its own from it.
    is_accident = result.reason_code == Reason.ACCIDENTAL_ERROR
    for depth, error in enumerate(result.errors[:-1] if is_accident else result.errors, 1):
        words = error["message"]
        for cause in result.errors[depth:]:
            words = words.replace(cause["message"].strip() or "\0", " ")
        is_own = not error["frames"] or error["frames"][-1]["toolkit"]
        if is_own and (result.names_clip or _SUBJECT.search(words)) and _FAULT.search(words):
            return True
    return False
