"""What a log means: its first cause as judged, and the cases that fail in the same way or in like words."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from enum import IntEnum

from oddclip.cases.case import Case, Report, matches
from oddclip.judge.batch import failure
from oddclip.judge.errors import judge_errors
from oddclip.judge.frames import is_toolkit_code
from oddclip.judge.signature import NO_PLACE, SEPARATOR, place_of
from oddclip.judge.unfolding import unfold
from oddclip.judge.verdict import Judgement, Reason, Verdict
from oddclip.known.failures import KnownFailures
from oddclip.logs.cause import NOT_FINITE, STALL, UNTYPED, not_finite_in, root_of
from oddclip.logs.chain import Chain, Error
from oddclip.logs.read import Excerpt
from oddclip.toolkits.toolkit import Override, Step
from oddclip.triaging.hints import Fault, fault_in, hint_for
from oddclip.triaging.ranking import could_raise, in_frames, is_named, rank_steps

MOST_CHARACTERS = 200_000
_LONG_NUMBER = re.compile(r"(?<![\w.])\d{3,12}(?!\w)|\b\d{1,4}\.\d{1,4}\.\d{1,4}\b")
# Messages of the back ends that people quote without their type.
_OPENINGS = (
    "Calculated padded input size", "Kernel size can't be greater", "Padding size should be less",
    "stack expects each tensor", "The size of tensor a", "The expanded size of the tensor",
    "Sizes of tensors must match", "Expected more than 1 value per channel", "Not enough time for target",
    "CUDA out of memory", "device-side assert triggered", "index out of range in self",
    "CUDA error: ", "cuDNN error: ", "local variable '",
)  # fmt: skip
_SAID_TO_HANG = re.compile(
    r"(?i)\b(?:train\w*|tuning|validation|it|process|script|job|run|program|ranks?) (?:\w+ )?"
    r"(?:hangs|hung|freezes|deadlocks|(?:gets|got|is) stuck)\b(?! at (?:a )?(?:loss|\d+\.\d))[^\n.]{0,200}"
    r"|训练.{0,20}卡[住死]"
)


@dataclass(frozen=True)
class Precedent:
    """A case that is on record with a signature."""

    case_id: str
    step: str | None
    signature: str
    cause: str
    case: Case | None  # None where a known failure names a case that is not loaded
    upstream: str | None = None
    release: str | None = None


@dataclass(frozen=True)
class Diagnosis:
    """A log's error as judged, and what is on record about it."""

    judgement: Judgement
    signatures: tuple[str, ...]  # the first cause's, then that of an error that wraps it
    hint: str | None
    fault: Fault | None  # where it is not about the data
    rank: int | None
    others: tuple[Error, ...]  # that wrap it, follow from it, or were outlived
    matches: tuple[Precedent, ...]  # in the same toolkit and place; reports first
    similar: tuple[Precedent, ...]  # the same words, from other code or from no stated place

    @property
    def case_ids(self) -> list[str]:
        return list(dict.fromkeys(each.case_id for each in self.matches))

    @property
    def similar_ids(self) -> list[str]:
        known = set(self.case_ids)
        return list(dict.fromkeys(each.case_id for each in self.similar if each.case_id not in known))

    @property
    def has_place(self) -> bool:
        """Whether a run could be shown to fail where the log does."""
        return any(likeness(each, each) == Likeness.IDENTICAL for each in self.signatures)

    def likeliest(self, steps: Iterable[Step], text: str, known: KnownFailures) -> list[Step]:
        """The steps that the log points to, the likeliest first."""
        failing = {each.step or "" for each in self.matches}
        # A rank that waited, or that lost its peer, shows what was running.
        chain = self.judgement.chain if self.has_place else (*self.judgement.chain, *self.others)
        return rank_steps(steps, chain, text, failing, known)


def diagnose(
    log: Excerpt, steps: Sequence[Step], cases: Sequence[Case], known: KnownFailures
) -> Diagnosis | None:
    """None if the log shows no failure."""
    records, text = list(_records(steps, cases, known)), log.text[:MOST_CHARACTERS]
    recorded = sorted({record.signature for record in records}, key=lambda each: (-len(each), each))
    chain = log.chain
    if not chain or chain[0].type == "KeyboardInterrupt":
        chain = _told_in_words(text, recorded) or chain
    if not chain:
        return None
    toolkits = {step.toolkit.name: step.toolkit for step in steps}
    overrides = [each for kit in toolkits.values() if in_frames(kit, chain) for each in kit.overrides]
    judgement, *wrapping = _judged(chain, overrides)
    flattened = _is_flattened(text)
    signatures = [
        undamaged(each.signature or "", recorded, flattened=flattened) for each in (judgement, *wrapping)
    ]
    alike = {each: max(likeness(signature, each) for signature in signatures) for each in recorded}
    fault = None if judgement.verdict == Verdict.OOM else fault_in(judgement.error or chain[0])
    if fault and judgement.verdict.passes:
        judgement = replace(judgement, code=Reason.UNCLEAR_ERROR, reason="the error is not about a clip")

    by_id = {step.id: step for step in steps}
    named = {name for name, kit in toolkits.items() if in_frames(kit, chain) or is_named(kit, text)}
    same, similar = [], []
    for record in (*records, *_refusals(cases, judgement)):
        step, grade = by_id.get(record.step or ""), alike.get(record.signature, Likeness.NONE)
        if not record.signature:  # a refusal: the toolkit's own words stand for its place
            grade = Likeness.SAME if judgement.verdict == Verdict.REJECTED else Likeness.ELSEWHERE
        if grade >= Likeness.RETYPED and (step is None or could_raise(step, judgement.chain, text)):
            same.append(record)
        # Every toolkit has a hang or a NaN on record, so those say nothing of another toolkit.
        elif grade and (record.signature.count(SEPARATOR) != 1 or (step and step.toolkit.name in named)):
            similar.append(record)
    order = [step.id for step in rank_steps(steps, judgement.chain, text, (), known)]
    numbers = set(_LONG_NUMBER.findall(f"{judgement.message} {text}"))

    def by_step(record: Precedent) -> int:
        return order.index(record.step) if record.step in order else len(order)

    same.sort(key=lambda each: (-_closeness(each, numbers), -alike.get(each.signature, 0), by_step(each)))
    similar.sort(key=lambda each: (by_step(each), -_closeness(each, numbers)))
    wrappers = [each.error for each in wrapping if each.error]
    others = (*wrappers, *(root_of(each.chain) for each in log.causes[1:]))
    return Diagnosis(
        judgement=replace(judgement, signature=signatures[0]),
        signatures=tuple(signatures),
        hint=fault.meaning if fault and not same else hint_for(judgement, others),
        fault=None if same else fault,
        rank=log.causes[0].rank if log.causes else None,
        others=others,
        matches=_distinct(same),
        similar=() if fault else _distinct(similar),
    )


def _told_in_words(text: str, recorded: Iterable[str]) -> Chain:
    """A message that is quoted without its type, or the reporter's word that training hangs."""
    literal = (re.split(r"\b(?:N|PATH)\b", _fields(each)[2])[0].rstrip(" ([#'") for each in recorded)
    openings = {*_OPENINGS, *(each for each in literal if len(each.split()) >= 5)}
    quoted = re.compile(f'(?:{"|".join(map(re.escape, sorted(openings)))})[^`"\r\n]{{0,400}}')
    for line in text.splitlines():
        if (found := quoted.search(line)) and "warn" not in line[: found.start()].lower():
            return (Error(UNTYPED, found[0].strip()),)
    return (Error(STALL, said[0].strip(), raised=False),) if (said := _SAID_TO_HANG.search(text)) else ()


def _judged(chain: Chain, overrides: Sequence[Override]) -> list[Judgement]:
    """That of the first cause, then that of the whole chain where a wrapper or a handler hides the cause."""
    error = chain[0]
    if error.type in (STALL, NOT_FINITE):
        return [replace(_symptom(error), message=error.message, error=error, chain=chain)]
    errors = tuple(map(_with_intent, unfold(chain)))
    whole = judge_errors(errors, overrides=overrides)
    root = root_of(whole.chain)
    is_hidden = whole.verdict == Verdict.CRASHED and whole.error in whole.chain[: whole.chain.index(root)]
    found = [judge_errors((root,), overrides=overrides), whole] if is_hidden else [whole]
    return [replace(found[0], chain=whole.chain), *found[1:]]


def _symptom(error: Error) -> Judgement:
    if error.type == NOT_FINITE:
        what = "gradient" if re.search(r"(?i)grad", not_finite_in(error.message)) else "loss"
        code = Reason.NONFINITE_LOSS if what == "loss" else Reason.NONFINITE_GRADIENT
        return failure(code, f"the text says that the {what} is not finite, and shows no error", what)
    if error.raised is False:
        return failure(
            Reason.TIME_LIMIT, "the text says that the run hangs, and shows no error", "time limit"
        )
    if error.message.startswith(("DataLoader", "Timeout (")):
        return failure(Reason.TIME_LIMIT, "a process waited until its time was up", "time limit")
    reason = "a rank waited in vain for the others, and no rank's error is in the text"
    return failure(Reason.RANKS_OUT_OF_STEP, reason, "ranks out of step")


def _with_intent(error: Error) -> Error:
    """What one line of source hides: an assert over several lines, or another name for OSError."""
    if error.raised is not None or not error.frames or not is_toolkit_code(error.frames[-1]):
        return error
    is_alias = error.type == "OSError" and re.search(
        r"\braise (?:Environment|Windows)Error", error.frames[-1].source
    )
    is_assert = error.type == "AssertionError" and error.frames[-1].source
    return replace(error, raised=True) if is_alias or is_assert else error


def _records(steps: Sequence[Step], cases: Sequence[Case], known: KnownFailures) -> Iterator[Precedent]:
    # A case that expects to pass stands for its report only where no case beside it fails.
    failing = {case.source for case in cases if not case.expect}
    for case in cases:
        passes = case.twin_of or (case.expect and case.source in failing)
        if (report := case.report) and report.signature and not passes:
            release = next(iter(case.releases), None)
            yield Precedent(case.id, case.step, report.signature, report.cause, case, report.url, release)
    by_id = {case.id: case for case in cases}
    for step in steps:
        for entry in known.of(step):
            for name in entry.cases:
                found = by_id.get(name)
                url = found.report.url if found and found.report else entry.upstream
                yield Precedent(name, step.id, entry.signature, entry.cause, found, url, entry.scope.release)


def _closeness(match: Precedent, numbers: set[str]) -> int:
    """Reports come first, and of those the one whose release or figures the log has."""
    report = match.case.report if match.case else None
    if report is None:
        return 0
    told = f"{report.url} {report.cause} {report.proved} {match.release}"
    return 1 + len(numbers.intersection(_LONG_NUMBER.findall(told)))


def _refusals(cases: Sequence[Case], judgement: Judgement) -> Iterator[Precedent]:
    """A case that passes has no signature on record, but it may demand this message, with other numbers."""
    if judgement.verdict != Verdict.REJECTED and judgement.error and judgement.error.frames:
        return
    for case in cases:
        if case.match and case.step and matches(_with_any_numbers(case.match), judgement.message):
            report = case.report or Report(url=None)
            yield Precedent(case.id, case.step, "", report.cause, case, report.url)


def _with_any_numbers(pattern: str) -> str:
    """If the pattern has words to go by. Its escapes, classes and counts stay as they are."""
    if len(re.findall(r"[A-Za-z]{3,}", pattern)) < 2 or "(?" in pattern:
        return pattern
    parts = r"\\[xu]?\w*|\\.|\[.*?\]|\{.*?\}|(\d+)"
    return re.sub(parts, lambda found: r"(?:\d+)" if found[1] else found[0], pattern)


def _distinct(records: Iterable[Precedent]) -> tuple[Precedent, ...]:
    first: dict[tuple[str, str | None], Precedent] = {}
    for match in records:
        first.setdefault((match.case_id, match.step), match)
    return tuple(first.values())


def _is_flattened(text: str) -> bool:
    return any(line.count('File "') > 1 or 'last): File "' in line for line in text.splitlines())


FEWEST_WORDS = 3
LEAST_SIMILARITY = 0.8


class Likeness(IntEnum):
    """How well a log's signature fits another, across releases and whatever a paste did to it."""

    NONE = 0
    ELSEWHERE = 1  # the same message, from other code or from no stated place
    RETYPED = 2  # the same place and message, under another type
    SAME = 3
    IDENTICAL = 4


def likeness(logged: str, recorded: str) -> Likeness:
    (kind, place, message), (other_kind, other_place, other_message) = _fields(logged), _fields(recorded)
    if place != NO_PLACE and not place_of(logged):
        # A hang, a NaN and a signal that ends Python have no place. Another program's name is one.
        if logged != recorded:
            return Likeness.NONE
        return Likeness.IDENTICAL if kind == Verdict.CRASHED and place != "python" else Likeness.ELSEWHERE
    words, other_words = _words(message), _words(other_message)
    same_kind = _letters(kind) == _letters(other_kind)
    same_message = _one_opens_the_other(words, other_words)
    if place == NO_PLACE or _letters(place) != _letters(other_place):
        is_telling = same_message and len(words) >= FEWEST_WORDS
        return Likeness.ELSEWHERE if is_telling and (same_kind or not kind) else Likeness.NONE
    if logged == recorded:
        return Likeness.IDENTICAL
    reworded = bool(words) and SequenceMatcher(None, words, other_words).ratio() >= LEAST_SIMILARITY
    if same_kind and (same_message or reworded or words == other_words):
        return Likeness.SAME
    return Likeness.RETYPED if same_message else Likeness.NONE


def undamaged(logged: str, recorded: Sequence[str], *, flattened: bool) -> str:
    """The signature on record that a paste turned into `logged`, or else `logged` itself."""
    if logged in recorded:
        return logged
    for each in recorded:
        lost_underscores = each.replace("_", "") == logged.replace("_", "")
        # Nothing in a flattened line shows where the message ends and the reporter goes on.
        ran_on = flattened and each.count(SEPARATOR) == 2 and logged.startswith(f"{each} ")
        if lost_underscores or ran_on:
            return each
    return logged


def _fields(signature: str) -> list[str]:
    fields = signature.split(SEPARATOR, 2)
    untyped = [""] if fields[0] == NO_PLACE else []
    return [*untyped, *fields, "", ""][:3]


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text).lower()


def _words(message: str) -> list[str]:
    return [letters for word in message.split() if (letters := _letters(word))]


def _one_opens_the_other(words: list[str], others: list[str]) -> bool:
    shared = min(len(words), len(others))
    return bool(shared) and words[:shared] == others[:shared] and (shared >= FEWEST_WORDS or words == others)
