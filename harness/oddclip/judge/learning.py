"""The checks on a step that came to its end: are its numbers finite, and was every clip learnt from?"""

import math
from dataclasses import replace

from oddclip.clips.alteration import Part
from oddclip.judge.announcements import Announcement, advice_on_silence, announcement
from oddclip.judge.batch import Evidence, failure
from oddclip.judge.verdict import Judgement, Reason
from oddclip.units import counted

_UNREACHED = {
    Part.AUDIO: (Reason.AUDIO_UNUSED, "audio unused", "other audio in {} changes nothing, so it is lost"),
    Part.AUDIO_END: (
        Reason.AUDIO_CUT, "audio cut",
        "other audio at the end of {} changes nothing, so the clip is cut and keeps its whole transcript",
    ),
    Part.TRANSCRIPT: (
        Reason.TRANSCRIPT_UNUSED, "transcript unused",
        "other letters in the transcript of {} change nothing, so it is never learnt",
    ),
    Part.TRANSCRIPT_END: (
        Reason.TRANSCRIPT_CUT, "transcript cut",
        "other letters at the end of the transcript of {} change nothing, so it is cut",
    ),
    Part.RATE: (
        Reason.RATE_IGNORED, "rate ignored",
        "another rate in the header of {} changes nothing, so its samples are taken at the step's own rate",
    ),
}  # fmt: skip


def never_trained(evidence: Evidence) -> Judgement | None:
    """A command's control must be seen to do what the cases will be held to."""
    if evidence.program is None or evidence.control is not None:
        return None
    training = evidence.training
    if evidence.loss_pattern and not evidence.losses:
        return failure(Reason.NO_UPDATE, "no line of its log matches --loss", "no update")
    if evidence.process.training and not training.backwards and not evidence.loss_pattern:
        return failure(Reason.NO_UPDATE, "the command ended without a backward pass", "no update")
    if evidence.phase == "valid" and training.backwards and not training.validated:
        return failure(Reason.NO_UPDATE, "the command trained, and no validation followed", "no update")
    return None


def not_finite(evidence: Evidence) -> Judgement | None:
    if not evidence.has_numbers:
        return None
    loss, training = evidence.process.loss, evidence.training
    for each in (loss, *evidence.logged_losses):
        if each is not None and not math.isfinite(each):
            return failure(Reason.NONFINITE_LOSS, f"the loss is {each}", "loss")
    though = "" if loss is None else f", though the step reported a loss of {loss:.4g}"
    if training.bad_loss is not None:
        return failure(Reason.NONFINITE_LOSS, f"the loss was {training.bad_loss}{though}", "loss")
    for norm in (training.grad_norm, evidence.process.grad_norm):
        if norm is not None and not math.isfinite(norm):
            return failure(Reason.NONFINITE_GRADIENT, f"the gradient's norm is {norm}{though}", "gradient")
    if names := training.bad_weights:
        reason = (
            f"the update left {counted(len(names), 'weight tensor')} not finite, such as {names[0]}{though}"
        )
        return failure(Reason.NONFINITE_WEIGHTS, reason, "weights")
    # A mask may hold infinities by design, and then the control's does too.
    spoilt = sorted({*training.bad_buffers} - {*evidence.healthy.bad_buffers}) if evidence.control else []
    if spoilt:
        return failure(Reason.BAD_BUFFERS, f"the buffer {spoilt[0]} is no longer finite{though}", "buffers")
    return None


def left_out_in_silence(evidence: Evidence) -> Judgement | None:
    if not evidence.left_out or evidence.announced:
        return None
    count = f"{evidence.left_out} of {len(evidence.clip_ids)}"
    reason = f"{count} clips never reached the model, and the log does not say so"
    advice = advice_on_silence(evidence.clues, evidence.process.left_out)
    return replace(failure(Reason.CLIPS_LEFT_OUT, reason, "clips left out"), advice=advice)


def learnt_nothing(evidence: Evidence) -> Judgement | None:
    if evidence.is_idle:
        if evidence.announced and evidence.process.used is None:
            return None
        reason = "the optimizer made no update, as it does on a healthy batch"
        return failure(Reason.NO_UPDATE, reason, "no update")
    if evidence.has_numbers and 0 in (evidence.process.grad_norm, evidence.training.grad_norm):
        reason = "every gradient is zero, so nothing was learnt"
        return failure(Reason.ZERO_GRADIENT, reason, "zero gradient")
    return None


def optimizer_skipped(evidence: Evidence) -> Judgement | None:
    made, usual = evidence.training.optimizers, evidence.healthy.optimizers
    if not evidence.has_numbers or evidence.is_idle or len(made) != len(usual):
        return None
    idle = [number for number, (now, then) in enumerate(zip(made, usual, strict=True), 1) if then and not now]
    if not idle:
        return None
    reason = f"optimizer {idle[0]} of {len(made)} made no update, as it does on a healthy batch"
    return failure(Reason.OPTIMIZER_SKIPPED, reason, "optimizer skipped")


def loss_zeroed(evidence: Evidence) -> Judgement | None:
    count = evidence.training.wholly_zeroed
    if not count or evidence.control is None or evidence.healthy.zeroed or evidence.phase == "valid":
        return None
    if said := announcement(evidence.outcome.log, evidence.clues, None, in_part=True):
        told = _told(said, f"the CTC loss of {counted(count, 'clip')} was set to zero, and the log says so")
        return replace(told, code=Reason.ZEROING_ANNOUNCED)
    reason = (
        f"the CTC loss of {counted(count, 'clip')} was infinite and was set to zero (zero_infinity), so "
        "nothing was learnt there, and the log does not say so"
    )
    return replace(
        failure(Reason.LOSS_ZEROED, reason, "loss zeroed"), advice=advice_on_silence(evidence.clues, None)
    )


def left_out_and_said_so(evidence: Evidence) -> Judgement | None:
    if evidence.announced is None:
        return None
    count = "the" if evidence.is_idle else f"{evidence.left_out} of {len(evidence.clip_ids)}"
    return _told(evidence.announced, f"{count} clips were left out, and the log says so")


def unreached(evidence: Evidence, part: Part, clip: str) -> Judgement:
    """The verdict on a batch that trained, where a probe found that this part of a clip had no effect."""
    code, signature, sentence = _UNREACHED[part]
    reason = sentence.format(clip)
    if part == Part.RATE:
        return failure(code, reason, signature)
    if said := announcement(evidence.outcome.log, evidence.clues, [clip], in_part=part != Part.AUDIO):
        return _told(said, f"{reason}; the log says so")
    advice = advice_on_silence(evidence.clues, [clip])
    return replace(failure(code, f"{reason}; the log does not say so", signature), advice=advice)


def is_from_a_probe(signature: str | None) -> bool:
    """Whether only a probe can give a failure this signature."""
    return any(failure(code, "", words).signature == signature for code, words, _ in _UNREACHED.values())


def trained(evidence: Evidence) -> Judgement:
    """Says what was seen, and no more."""
    seen = ""
    if evidence.process.used is not None:
        seen = ", and the step says that it used every clip"
    elif evidence.counted == len(evidence.clip_ids) and evidence.phase == "train":
        seen = ", and as many clips entered the model as the batch has"
    if not evidence.learns:
        return Judgement(Reason.DATA_PATH_ONLY, f"the step finished{seen}")
    if evidence.program and not evidence.losses:
        return Judgement(Reason.FINITE, "the command ended without an error")
    measured = evidence.process.grad_norm is not None or evidence.training.grad_norm is not None
    what = "the loss and the gradients are" if measured else "the loss is"
    if evidence.phase == "valid":
        return Judgement(Reason.FINITE, f"the validation came to its end{seen}")
    return Judgement(Reason.FINITE, f"{what} finite{seen}")


def _told(said: Announcement, reason: str) -> Judgement:
    return Judgement(Reason.ANNOUNCED, reason, said.line, names_clip=said.names_clip)
