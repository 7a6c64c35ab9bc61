"""Shows that what is odd in a batch reached the model: change it, run again, and compare.

A run is deterministic, so a change that leaves the loss and the gradients the same to the last bit had no
effect. That is an alarm only if the same change moves the healthy control, and it holds under a second seed.
Where the watch has seen a part count, no run is needed.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from oddclip.clips.alteration import DAMAGED, END_LETTERS, END_SECONDS, Alteration, Part, Unalterable
from oddclip.clips.clip import ClipSpec, StagedClip, SyntheticClip
from oddclip.judge.batch import Evidence
from oddclip.judge.verdict import Judgement, Verdict
from oddclip.runner.orders import Order
from oddclip.runner.settings import MOST_SEED
from oddclip.runner.sharing import Once
from oddclip.runner.sightings import telling_inputs, was_seen
from oddclip.toolkits.toolkit import Command

# A loss with few digits could hide a true change, unless the control's is this many times its last digit.
_LEAST_RESPONSE = 1000
_MOST_RATES = 3
_OF_TEXT = (Part.TRANSCRIPT, Part.TRANSCRIPT_END)
_WHOLE = {Part.AUDIO_END: Part.AUDIO, Part.TRANSCRIPT_END: Part.TRANSCRIPT}


@dataclass(frozen=True)
class Probe:
    """Whether one part of one clip reached the model."""

    part: Part
    clip: str
    reached: bool | None  # None: not probed
    why: str = ""


@dataclass(frozen=True)
class Trial:
    """An order, and what came of it."""

    order: Order
    evidence: Evidence
    judgement: Judgement

    @property
    def fingerprint(self) -> object:
        process, training = self.evidence.process, self.evidence.training
        return (
            self.judgement.code,
            self.evidence.losses,
            process.grad_norm,
            training.grad_norm,
            training.gradients,
        )


class Prober:
    """Probes the batches of one step. `once` holds what its control responds to, for all its probers."""

    def __init__(self, run: Callable[[Order], Trial], control: Trial, once: Once) -> None:
        self._run = run
        self._control = control
        self._once = once
        self._responses: dict[Part, bool] = {}  # those that this one has asked for

    def probe(self, trial: Trial, *, first_too: bool = False) -> list[Probe]:
        """A probe for each odd part of a batch that trained, up to the first that did not reach the model."""
        probes: list[Probe] = []
        clips = trial.evidence.clues.clips
        of_first = _oddities(trial, self._control, 1) if first_too else ()
        for part, position in dict.fromkeys([*of_first, *_oddities(trial, self._control, len(clips))]):
            shown = {
                _WHOLE.get(each.part, each.part)
                for each in probes
                if each.clip == clips[position].id and each.reached
            }
            if part == Part.RATE and Part.AUDIO in shown:
                probes.append(self._probe(trial, part, position, may_be_masked=False))
            elif part not in shown:
                probes += self._probe_odd_part(trial, part, position)
            if probes and probes[-1].reached is False:
                break
        return list(dict.fromkeys(probes))

    def _probe_odd_part(self, trial: Trial, part: Part, position: int) -> list[Probe]:
        probe = self._probe(trial, part, position)
        if part in _WHOLE and not probe.reached:
            whole = self._probe_odd_part(trial, _WHOLE[part], position)
            return whole if whole[-1].reached is False else [*whole, probe]
        if part == Part.AUDIO and probe.reached is None and not self._obstacle(trial, Part.TRANSCRIPT):
            return [probe, self._probe(trial, Part.TRANSCRIPT, position)]  # which shows that the clip counts
        return [probe]

    def _probe(self, trial: Trial, part: Part, position: int, *, may_be_masked: bool = True) -> Probe:
        clip = trial.evidence.clues.clips[position].id
        if obstacle := self._obstacle(trial, part):
            return Probe(part, clip, None, obstacle)
        # Merely opening a damaged MP3 would make its decoder write on our terminal.
        if part not in _OF_TEXT and getattr(trial.order.clips[position], "damage", None):
            return Probe(part, clip, None, DAMAGED)
        if was_seen(trial.order, trial.evidence, self._control.evidence, part, position):
            return Probe(part, clip, True)
        alteration = Alteration(part, position, self._control.evidence.clues.clips[0].sample_rate)
        try:
            altered = self._altered(trial, alteration)
            if altered.judgement.verdict in (Verdict.ERROR, Verdict.HUNG, Verdict.OOM):
                return Probe(part, clip, None, f"the probe's own run is {altered.judgement.verdict}")
            if altered.fingerprint != trial.fingerprint:
                return Probe(part, clip, True)
            doubt = self._doubt(trial, altered, alteration)
            if may_be_masked and not doubt:
                doubt = self._doubt_from_the_next_seed(trial, alteration)
        except Unalterable as why:
            doubt = str(why)
        return Probe(part, clip, None if doubt else False, doubt)

    def _obstacle(self, trial: Trial, part: Part) -> str:
        """Why a probe of this part would show nothing, as far as is known without making it."""
        if trial.order.phase == "valid":
            return "nothing is learnt from a validation set"
        if not trial.evidence.learns or not (trial.evidence.losses or trial.evidence.training.backwards):
            return "no loss was seen"
        if self._again.fingerprint != self._control.fingerprint:
            return "the healthy control does not give the same numbers twice"
        if part in (*_OF_TEXT, Part.AUDIO_END) and not self._responds(Part.TRANSCRIPT):
            return "the step does not learn from the letters of transcripts"
        return _unmoved(part) if self._responses.get(_stand_in(part)) is False else ""

    def _doubt(self, trial: Trial, altered: Trial, alteration: Alteration) -> str:
        """Why a change without effect is no alarm, if it is none."""
        part = alteration.part
        if not self._responds(_stand_in(part)):
            return _unmoved(part)
        if part == Part.RATE and _is_told_the_rate(trial, alteration.position):
            return "the step is told of this rate, so it may be the step's own"
        has_entered = altered.evidence.training.inputs != trial.evidence.training.inputs
        if part == Part.AUDIO and has_entered and self._may_be_masked(trial, alteration):
            return "it entered the model and had no effect there, as under the model's own mask"
        return ""

    def _may_be_masked(self, trial: Trial, alteration: Alteration) -> bool:
        """Masks such as SpecAugment are off in evaluation mode. Audio without effect even there is lost."""
        unmasked = self._unmasked(trial)
        if not unmasked or self._altered(unmasked, alteration).fingerprint != unmasked.fingerprint:
            return True
        # A clip that is lost whole is told of by its transcript.
        transcript = self._probe(trial, Part.TRANSCRIPT, alteration.position)
        return transcript.reached is False or not self._once("unmasked", self._responds_unmasked)

    def _responds_unmasked(self) -> bool:
        unmasked = self._unmasked(self._control)
        return bool(unmasked and _moves(unmasked, self._altered(unmasked, Alteration(Part.AUDIO, 0))))

    def _unmasked(self, trial: Trial) -> Trial | None:
        again = self._run(replace(trial.order, unmasked=True, describe=False))
        return again if again.judgement.verdict == Verdict.TRAINED else None

    def _doubt_from_the_next_seed(self, trial: Trial, alteration: Alteration) -> str:
        again = self._run(replace(trial.order, seed=(trial.order.seed + 1) % (MOST_SEED + 1)))
        if again.judgement.verdict != Verdict.TRAINED:
            return f"it had no effect, and under the next seed the batch is {again.judgement.verdict}"
        if self._altered(again, replace(alteration, variant=2)).fingerprint != again.fingerprint:
            if alteration.part in _OF_TEXT:
                return "one change had no effect and another has, as with a vocabulary built from the data"
            return "it had no effect under this seed and has one under the next, as with a random mask"
        return ""

    def _altered(self, trial: Trial, alteration: Alteration) -> Trial:
        order = replace(trial.order, alteration=alteration, describe=False)
        order = replace(order, usual_losses=trial.evidence.training.losses)
        if trial is not self._control and _inputs(self._again) == _inputs(self._control):
            inputs = telling_inputs(trial.evidence, alteration.part, alteration.position)
            order = replace(order, usual_inputs=inputs)
        return self._run(order)

    @property
    def _again(self) -> Trial:
        """The control with other ids, as an altered clip has."""
        return self._once("again", lambda: self._run(replace(self._control.order, salt=1, describe=False)))

    def _responds(self, part: Part) -> bool:
        def responds() -> bool:
            try:
                return _moves(self._control, self._altered(self._control, Alteration(part, 0)))
            except Unalterable:
                return False

        self._responses[part] = self._once(part, responds)
        return self._responses[part]


def _inputs(trial: Trial) -> list[int]:
    return [layer.input for layer in trial.evidence.training.first_layers]


def _is_told_the_rate(trial: Trial, position: int) -> bool:
    """By an option or a word of its command, which leaves the control as the one that is misread."""
    order = trial.order
    words = [*order.options.values(), *(order.code.words if isinstance(order.code, Command) else ())]
    rate = trial.evidence.clues.clips[position].sample_rate
    return any(re.fullmatch(rf"(?:.*=)?{rate}(?:\.0)?", str(word)) for word in words)


def _stand_in(part: Part) -> Part:
    """The control has no other rate to be given, so its audio answers for that."""
    return Part.AUDIO if part == Part.RATE else part


def _unmoved(part: Part) -> str:
    return f"the healthy control does not respond to a change of the {_stand_in(part).words}"


def _moves(usual: Trial, altered: Trial) -> bool:
    if altered.fingerprint == usual.fingerprint:
        return False
    if usual.evidence.training.backwards:
        return True
    pairs = zip(usual.evidence.losses, altered.evidence.losses, strict=False)
    return any(
        abs(one - other) >= _LEAST_RESPONSE * min(map(_last_digit, (one, other))) for one, other in pairs
    )


def _last_digit(number: float) -> float:
    exponent = Decimal(repr(number)).as_tuple().exponent
    return 10.0**exponent if isinstance(exponent, int) else 0.0


def _oddities(trial: Trial, control: Trial, count: int) -> list[tuple[Part, int]]:
    """For each way in which the first `count` clips differ from the control, the oddest part and clip."""
    clips, healthy = trial.evidence.clues.clips[:count], control.evidence.clues.clips
    everyone = range(len(clips))
    found = list(_odd_transcripts(trial, clips, healthy))
    found += _odd_files(trial.order.clips[:count], control.order.clips)
    longest = max(everyone, key=lambda each: _seconds(clips[each]))
    if _seconds(clips[longest]) > max(map(_seconds, healthy)):
        found.append((Part.AUDIO_END, longest))
    if (
        (row := clips[0].row)
        and row.duration is not None
        and row.duration <= _seconds(clips[0]) - END_SECONDS
    ):
        found.append((Part.AUDIO_END, 0))  # a loader may read no more than the row states
    rates = {clips[each].sample_rate: each for each in reversed(everyone)}
    for position in sorted(rates[rate] for rate in rates.keys() - {clip.sample_rate for clip in healthy})[
        :_MOST_RATES
    ]:
        # A clip that is skipped for its rate would respond to another.
        found += [(Part.AUDIO, position), (Part.RATE, position)]
    probed = {position for _, position in found}
    shortest = min(everyone, key=lambda each: (_seconds(clips[each]), each not in probed))
    least = min(map(_seconds, healthy))
    has_all = trial.evidence.counted == len(trial.evidence.clues.clips)
    # Beside another oddity, a clip that is a little short is left to the count of what entered the model.
    if _seconds(clips[shortest]) < (least / 2 if found and has_all else least):
        found.append((Part.AUDIO, shortest))
    if trial.evidence.counted is not None and not has_all and trial.evidence.process.used is None:
        found += [(Part.AUDIO, everyone[-1]), (Part.AUDIO, 0)]
    return found


def _odd_transcripts(
    trial: Trial, clips: Sequence[StagedClip], healthy: Sequence[StagedClip]
) -> Iterator[tuple[Part, int]]:
    known = {*trial.order.alphabet, *(letter for clip in healthy for letter in clip.text)}
    letters = [[letter for letter in clip.text if letter.isalnum()] for clip in clips]
    everyone = [position for position, each in enumerate(letters) if each]
    if not everyone:
        return
    strangest = max(
        everyone, key=lambda each: sum(c not in known for c in letters[each]) / len(letters[each])
    )
    if set(letters[strangest]) - known:
        yield Part.TRANSCRIPT, strangest
    longest = max(everyone, key=lambda each: len(clips[each].text))
    if len(clips[longest].text) > max(len(clip.text) for clip in healthy):
        # Strange letters at the end would count for nothing even in a transcript that is whole.
        yield (
            Part.TRANSCRIPT if set(letters[longest][-END_LETTERS:]) - known else Part.TRANSCRIPT_END,
            longest,
        )
    densest = max(everyone, key=lambda each: _density(clips[each]))
    # The watch on torch's CTC loss has already seen whether a transcript fits its clip.
    if not trial.evidence.training.saw_ctc and _density(clips[densest]) > 2 * max(map(_density, healthy)):
        yield Part.TRANSCRIPT, densest


def _odd_files(clips: Sequence[ClipSpec], healthy: Sequence[ClipSpec]) -> Iterator[tuple[Part, int]]:
    def kind(clip: ClipSpec) -> object:
        if isinstance(clip, SyntheticClip):
            return (
                clip.signal,
                clip.channels,
                clip.format,
                clip.encoding,
                clip.damage,
                clip.gain,
                *clip.row_keys,
            )
        return clip.path.suffix

    kinds = {kind(clip): position for position, clip in reversed(list(enumerate(clips)))}
    for each in kinds.keys() & set(map(kind, healthy)):
        del kinds[each]
    yield from ((Part.AUDIO, position) for position in sorted(kinds.values())[:2])


def _seconds(clip: StagedClip) -> float:
    return clip.samples / clip.sample_rate if clip.sample_rate else 0.0


def _density(clip: StagedClip) -> float:
    """Characters a second, without the one that even the shortest clip has."""
    return (len(clip.text) - 1) / max(_seconds(clip), 0.01)
