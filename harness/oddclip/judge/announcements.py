"""Whether a log says that clips were left out, wholly or in part."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from oddclip.judge import vocabulary
from oddclip.judge.evidence import Clues, Quote, lines_of
from oddclip.judge.wording import Reading

# What loggers put before a message: a level and a name, a time and a place, a warning's source.
_PREFIX = re.compile(
    r"(?:(?:DEBUG|INFO|WARNING|ERROR|CRITICAL):[\w.]+:|\S+:\d+: \w*Warning: |(?:WARNING|LOG|ERROR) \(\S+\) "
    r"|\[[^\]]*\d:\d\d[^\]]*\]|\d{4}-\d\d-\d\d[ T][\d:,.]+|\(\w+(?::\d+)?\)|\[?(?:INFO|WARN(?:ING)?)\b\]?"
    r"|[ :|-])*"
)
_CLAUSE_END = re.compile(r"[,;(，；]|[.!] ")
_NEGATION = re.compile(r"(?i)(?:\b(?:not|never|without|nothing|none)|n't) (?:\w+ ){0,2}$|(?:未|没有?|不)$")
_COUNT = re.compile(r"(?<![\w.])(\d{1,12}|no)(?![\w%]|\.\d)", re.IGNORECASE)
# A clip's measure, or the limit that it broke, is no count of clips.
_MEASURE = re.compile(
    r"(?i)(?:\b(?:of|with|than|under|over|has|only) |[<>]=? ?)[\d.]+ ?(?:samples|frames)\b"
    r"|[\d.]+ samples long|[\d.]+ ?(?:frames|m?s|secs?|seconds|hours|k?hz)\b"
    r"|\b(?:index |(?:idx|start|end|offset|dur|len)\w*=)[\d.]+"
)
_TALLY = re.compile(
    r"(?i)\b(?:kept|keeping|using|used|retained|accepted) (?:only )?(?P<a>\d+)(?: \w+){0,2}(?: of "
    r"| ?/ ?)(?:the )?(?P<b>\d+)|\b(?P<c>\d+)(?: (?:out )?of | ?/ ?)(?P<d>\d+)(?: \w+){0,2} (?:kept|passed"
    r"|remain\w*|usable|survived?|retained)\b|\bfrom (?P<f>\d+)(?: \w+)? to (?P<e>\d+)\b"
)
_NONE = re.compile(r"(?i)(?<![\w.])(?:0|no|none)(?![\w.])")
_ZERO = re.compile(r"(?i)(?<![\w.])(?:0|none)(?![\w.])")
_NO_CLIPS = re.compile(
    r"(?i)(?<![\w.])(?:0|no)(?:(?: (?:out )?of | ?/ ?)\d+)? (?:\w+ )?"
    r"(?:utt\w*|clip|file|example|recording|segment|transcript|character|token|symbol|letter|word)s?\b"
)
_SWALLOWED = re.compile(r"(?i)\b(?:suppressed|caught|swallowed) \w*(?:error|exception)\b")
_KEPT = re.compile(r"(?i)\b(?:kept|total|used|loaded)\b")
# Work that can be skipped, and things that can be removed, while the clip trains.
_OTHER_THINGS = re.compile(
    r"(?i)\b(?:augment\w*|perturb\w*|normali[sz]\w*|resampl\w*|validation|evaluation|sanity|calculation"
    r"|metrics?|updates?|punctuation|offset|noise|metadata|headers?|hidden|old|stale|existing|outdated|log"
    r"|lock|output)\b"
)
_NOT_MADE = re.compile(
    r"(?i)\b(?:failed to|could ?n[o']t|cannot|can't|unable to|did not|error) (?:load|read|open|decod|pars"
    r"|comput|extract|align|process|us)|\bnot producing\b|\bno (?:\w+ )?(?:features|alignment|targets?)\b"
)
_PARTS = re.compile(
    r"(?i)\b(?:characters?|tokens?|symbols?|letters?|words?|labels?|transcripts?|text|end|tail|last|beyond)\b"
)
_MISFIT = re.compile(r"(?i)\b(?:is|are|was|were|audio|clip|utterance) too (?:short|long)\b")
_BY_A_MEASURE = re.compile(r"(?i)ed (?:out )?(?:by|for|due to) (?:\w+ )?(?:duration|length)\W{1,3}[1-9]\d*$")
# In "skipping row 0", the number is a name.
_NUMBERED = re.compile(
    r"(?i)\b(row|line|sample|item|example|utterance|utt|entry|segment|index|batch) #?\d+\b"
)
_SHARE = re.compile(r"(?<=\d) ?\([\d.]+ ?%\)")  # beside a count, as in "dropped 3 (1.5%) utterances"
_SO_MANY = re.compile(r"(?<![\w.])[1-9]\d*(?:(?: (?:out )?of | ?/ ?)\d+)? (?:\w+ )?(\w+)")
_UNFIT = re.compile(r"(?i)\b(?:missing|invalid|bad|failed)\b")
_FILLERS = re.compile(r"(?i)\b(?:it|this|that|the|them|will|be|is|was|so|and|we|now|current|batch|warning)\b")
_REASON = re.compile(r"(?i):|：|\b(?:because|since|as|due|that|which|from the)\b")
_CONDITIONAL = re.compile(r"(?i)\b(?:if|may|might|checking|looking|searching|detecting|will)\b")
_OF_CLIPS = re.compile(
    r"(?i)\W*(?:out )?(?:[1-9]\d* |(?:this|the|an?) )?(?:(?:bad|invalid|short|long) )?(\w+)"
)
_ITEM = r"(?:item|sample|example|entry|row|cut|utterance|utt|clip|segment|recording|audio|batch)"
_SKIP = r"(?:skip(?:ping|ped)?|drop(?:ping|ped)?|discard(?:ing|ed)?|ignor(?:e|ing|ed))"
_ONE_ITEM = re.compile(
    rf"(?i)\b(?:{_ITEM} (?:(?:at )?(?:index|idx)[ =])?#?\d+\b|(?:this|the current) {_ITEM}\b)"
)
_SKIPS_ONE = re.compile(rf"(?i)\b{_SKIP} (?:(?:bad|invalid) )?{_ONE_ITEM.pattern[4:]}")
_ENDS_IN_A_SKIP = re.compile(rf"(?i)(?<=[.,;:!-] ){_SKIP}(?: it)?[.! ]*$")
_A_CLIP = re.compile(rf"{vocabulary.CLIP.pattern}|\bsignal\b")
_LOST = r"(?<!-)(?:skipped|dropped|discarded|removed|excluded|rejected|filtered(?: out)?|omitted|failed)"
_LOST_COUNT = re.compile(
    rf"(?i)\b{_LOST}(?: for)?[ :=]+[1-9]\d*(?![\w.])|\b{_LOST}\b[^:.,]*[:=] ?[1-9]\d*\W*$(?<![.]\d)"
)
_OTHER_COUNTS = re.compile(
    r"(?i)\b(?:columns?|fields?|urls?|steps?|layers?|times|attempts?|retr\w+|code|status)\b"
)
_NONE_PASSED = re.compile(
    rf"(?i)\bno (?:\w+ ){{0,2}}(?:{_ITEM}|file)s (?:passed|survived|(?:left|remain\w*) after)"
)
_AN_INDEX = re.compile(r"(?i)\b(?:index|idx)[ =]\d")
_AN_ITEM = re.compile(r"(?i)\b(?:item|sample|example|entry|row|cut|sentence|text)\b")
_DONE_BEFORE = re.compile(r"(?i)\balready (?:ha(?:s|ve)|exist|processed|done|computed)")
_IDLE = re.compile(r"(?i)\b(?:already|previous\w*|disabl\w+|enabl\w+|loss|grad(?:ient)?s?)\b")
_SIGNS_OF_LOSS = (vocabulary.LEAVING, vocabulary.CUTTING, _TALLY, _MISFIT, _SO_MANY)
_SIGNS_OF_FAULT = (vocabulary.FAULT, vocabulary.DEMAND, _NONE_PASSED, _LOST_COUNT)


class Announcement(NamedTuple):
    """The line of a log that tells of a loss."""

    line: str
    names_clip: bool


def announcement(
    log: str, clues: Clues, left_out: Collection[str] | None, *, in_part: bool = False
) -> Announcement | None:
    """The best line that tells of the loss and that the control's log lacks, if there is one.

    `left_out` holds the ids of the lost clips, or is None where they are unknown. With `in_part`, a clip
    may have lost only its end or its letters, so a line that says so counts even if it names no clip.
    """
    best: tuple[int, str] = (0, "")
    for line in dict.fromkeys(lines_of(log)):
        weight = _weight(line, clues, left_out, in_part)
        if weight > best[0] and not _is_routine(line, clues):
            best = (weight, line)
    return Announcement(best[1], best[0] > 1) if best[0] else None


def advice_on_silence(clues: Clues, left_out: Collection[str] | None) -> str | None:
    """What the log would have to say for the loss of these clips to pass."""
    sample = clues.sample_line(left_out)
    if sample is None:
        return None
    return f'To pass, log a line that says which clip is left out and why, such as "skipping: {sample}".'


def _is_routine(line: str, clues: Clues) -> bool:
    """The control printed it too. Its "0 skipped" is another line than "2 skipped"."""
    counts = _counts_a_loss(_message(line))
    return any(_counts_a_loss(_message(each)) == counts for each in clues.healthy_lines_like(line))


def _message(line: str) -> str:
    return _NUMBERED.sub(r"\1", _SHARE.sub("", _PREFIX.sub("", line, count=1)))


def _weight(line: str, clues: Clues, left_out: Collection[str] | None, in_part: bool) -> int:
    """3 if it says that a lost clip was left out, 2 what is wrong with one, 1 that some were left out."""
    message = _message(line)
    named = [clip.id for clip in clues.named_in(line)]
    if named and left_out is not None and not any(each in left_out for each in named):
        return 0
    if not named and not any(words.search(message) for words in (*_SIGNS_OF_LOSS, *_SIGNS_OF_FAULT)):
        return 0
    reading = Reading.of(message, clues, left_out)
    leaving = _clauses_that_leave(reading.prose)
    if named:
        if leaving or _leaves_by_name(message, named) or _skips_an_item(line):
            return 3
        return 2 if (in_part and _cuts(reading)) or _blames(reading) or _SWALLOWED.search(message) else 0
    if in_part:
        about_clips = reading.has_subject or reading.has(_PARTS)
        # A bare "discarding it" takes its object from the rest of the line.
        of_letters = reading.has(vocabulary.ODDITIES["letters"]) and any(map(_is_bare, leaving))
        if (about_clips and _cuts(reading)) or of_letters or any(map(_PARTS.search, leaving)):
            return int(_counts_a_loss(message) is not False and not _NO_CLIPS.search(message))
        if left_out is not None:  # These clips trained, so whatever was left out whole was another.
            return 0
    if _tallies_fewer(reading.prose) or _skips_an_item(line) or _tallies_a_loss(reading):
        return 1
    if leaving and _BY_A_MEASURE.search(reading.prose) and not reading.has(_NONE):
        return 1
    if not leaving and reading.has(_MISFIT) and not reading.has(vocabulary.PROGRESS):
        return int(
            reading.has_subject
            and not reading.has(vocabulary.SETUP)
            and not _NONE.match(reading.prose)
            and not reading.has(_NO_CLIPS)
        )
    if not leaving:
        return int(_counts_faulty_clips(reading) or (not in_part and _tells_the_fault(message, reading)))
    if _counts_a_loss(message) is False:
        return 0
    if reading.has(_DONE_BEFORE) or (reading.has(vocabulary.SETUP) and not reading.has(vocabulary.CLIPS)):
        return 0
    if reading.has(_IDLE) and not _COUNT.search(reading.prose) and not reading.has(vocabulary.FAULT):
        return 0
    blamed = reading.has_subject and (reading.has(vocabulary.FAULT) or reading.quote == Quote.OWN)
    is_faulty = reading.has(vocabulary.FAULT) or reading.has(_UNFIT)
    blamed = blamed or (is_faulty and bool(_AN_INDEX.search(line)) and not reading.has(_OTHER_THINGS))
    if blamed or ((reading.has(vocabulary.MEASURE) or reading.on_oddity) and reading.states_fault):
        return int(not reading.has(vocabulary.SETUP))
    return int(any(_leaves_clips(clause, reading) for clause in leaving))


def _clauses_that_leave(prose: str) -> list[str]:
    """Those that say that something is left out, and not that it is something other than a clip."""
    clauses = []
    for clause in _CLAUSE_END.split(prose):
        verb = vocabulary.LEAVING.search(clause)
        if not verb or _NEGATION.search(clause[: verb.start()]):
            continue
        # What follows a colon or "because" is the reason, which may speak of anything.
        after = _REASON.split(clause[verb.end() :])[0]
        about = f"{clause[: verb.start()].rpartition(':')[2]} {after}"
        is_other = _OTHER_THINGS.search(about) or vocabulary.SETUP.search(about)
        if not is_other or _has_clips_for_object(after):
            clauses.append(clause)
    return clauses


def _has_clips_for_object(after_verb: str) -> bool:
    """As in "removed 3 samples by the validation model", where the rest may speak of anything."""
    found = _OF_CLIPS.match(after_verb)
    if not found or not vocabulary.CLIPS.fullmatch(found[1]) or found[1].lower().startswith(("file", "line")):
        return False
    return bool(
        re.match(r"(?i) *$| (?:in|from|based|by|with|of|because|due|after)\b", after_verb[found.end() :])
    )


def _is_bare(clause: str) -> bool:
    return not re.search(r"\w", _FILLERS.sub(" ", vocabulary.LEAVING.sub(" ", clause)))


def _leaves_by_name(message: str, ids: Collection[str]) -> bool:
    """The clip is the verb's own object, so the rest of the line may speak of anything."""
    for verb in vocabulary.LEAVING.finditer(message):
        target = re.match(r"(?i)\W+(?:(?:key|id|file)\W+)?(\S+)", message[verb.end() :])
        if target and any(each in target[1] for each in ids):
            return not (_NEGATION.search(message[: verb.start()]) or _OTHER_THINGS.search(message))
    return False


def _counts_faulty_clips(reading: Reading) -> bool:
    """As in "3 utterances have no features"."""
    reading = replace(reading, prose=reading.prose.partition(". ")[0])  # what follows is advice
    counted = _SO_MANY.search(_MEASURE.sub(" ", reading.prose))
    if not (counted and vocabulary.CLIPS.search(counted[0])):
        return False
    others = (vocabulary.SETUP, vocabulary.CUTTING, _OTHER_THINGS, _ZERO)
    return (reading.has(vocabulary.FAULT) or reading.has(_UNFIT)) and not any(map(reading.has, others))


def _skips_an_item(line: str) -> bool:
    """It points at one item of the data and skips it, so the reason may speak of anything."""
    verb = _SKIPS_ONE.search(line)
    if not verb and _ONE_ITEM.search(line) and not _OTHER_THINGS.search(line):
        verb = _ENDS_IN_A_SKIP.search(line)
    return bool(verb and not _NEGATION.search(line[: verb.start()]) and not _IDLE.search(line))


def _tallies_a_loss(reading: Reading) -> bool:
    """It counts what was lost, and that is taken for clips unless it is plainly something else."""
    if any(map(reading.has, (vocabulary.SETUP, _OTHER_THINGS, _IDLE, _OTHER_COUNTS))):
        return False
    return reading.has(_LOST_COUNT) or reading.has(_NONE_PASSED)


def _tells_the_fault(message: str, reading: Reading) -> bool:
    """It names no clip, but says of one what can be wrong with the lost ones, and speaks of nothing else."""
    others = (vocabulary.SETUP, vocabulary.LEAVING, _NO_CLIPS, _IDLE, _CONDITIONAL)
    if any(map(reading.has, others)) or _ZERO.search(_MEASURE.sub(" ", message)):
        return False
    if reading.has(vocabulary.OUTRIGHT):
        return True
    is_of_a_clip = reading.on_oddity or reading.on_topic or reading.has(_A_CLIP) or reading.quote == Quote.OWN
    return is_of_a_clip and reading.fits and reading.states_fault and not reading.on_setting


def _blames(reading: Reading) -> bool:
    """Whether a line that names a clip says what is wrong with it."""
    if reading.has(_OTHER_THINGS) and not reading.has(vocabulary.FAULT):
        return False
    if reading.has(_NOT_MADE):
        return not reading.has(vocabulary.SETUP)
    if reading.has(vocabulary.PROGRESS) and not reading.has(vocabulary.FAULT):
        return False
    # In English, a measure without a word against it is only a description.
    return reading.states_fault or (reading.shows_fault and vocabulary.is_foreign(reading.prose))


def _cuts(reading: Reading) -> bool:
    verb = vocabulary.CUTTING.search(reading.prose)
    if not verb or _NEGATION.search(reading.prose[: verb.start()]):
        return False
    return not (reading.has(vocabulary.SETUP) or reading.has(_OTHER_THINGS))


def _leaves_clips(clause: str, reading: Reading) -> bool:
    """Without a count or a reason, "filtering utterances" tells only of a stage of the work."""
    verb = vocabulary.LEAVING.search(clause)
    assert verb
    own_clause = f"{clause[: verb.start()].rpartition(':')[2]} {_REASON.split(clause[verb.end() :])[0]}"
    objects = re.findall(r"[^\W\d_]+", _FILLERS.sub(" ", own_clause))
    if _COUNT.search(clause):
        bare = not [word for word in objects if not vocabulary.LEAVING.fullmatch(word)]
        one_of_several_counts = bare and len(_COUNT.findall(reading.prose)) > 1
        if bare and reading.has_subject and not reading.has(vocabulary.SETUP):
            return True
        if vocabulary.CLIPS.search(clause) or reading.has(_KEPT):
            return True
        return one_of_several_counts and not reading.has(vocabulary.SETUP)
    complains = any(
        map(reading.has, (vocabulary.FAULT, vocabulary.DEMAND, vocabulary.FAILURE, vocabulary.DENIAL, _NONE))
    )
    if complains and not reading.has(vocabulary.SETUP):
        # A bare "skipping" takes its object from the rest of the line.
        of_an_item = reading.has(_AN_ITEM) and not reading.has(_OTHER_THINGS)
        if not objects and (reading.has(vocabulary.CLIP) or reading.on_oddity or of_an_item):
            return True
        if _has_clips_for_object(clause[verb.end() :].partition(":")[0]):
            return True
    one = re.search(r"(?i)\b(?:an?|one|this|some|bad|invalid|short|long) (?:\w+ )?(\w+)", clause)
    return bool(one and vocabulary.CLIPS.search(one[0]))


def _tallies_fewer(prose: str) -> bool:
    found = _TALLY.search(prose)
    if not found or _OTHER_THINGS.search(prose) or vocabulary.SETUP.search(prose):
        return False
    if found["e"] and not vocabulary.LEAVING.search(prose) and not re.search(r"(?i)dataset|corpus", prose):
        return False
    kept, total = (int(found["a"] or found["c"] or found["e"]), int(found["b"] or found["d"] or found["f"]))
    return kept < total and bool(
        vocabulary.CLIPS.search(prose) or re.search(r"(?i)\bke(?:pt|eping)\b", prose)
    )


def _counts_a_loss(message: str) -> bool | None:
    """Whether the count nearest to a word for leaving out is above zero. None if there is no count."""
    if _TALLY.search(message) and not vocabulary.LEAVING.search(message):
        return _tallies_fewer(message)
    counts: list[str] = []
    for clause in _CLAUSE_END.split(_MEASURE.sub(" ", message)):
        for verb in vocabulary.LEAVING.finditer(clause):
            before, after = _COUNT.findall(clause[: verb.start()]), _COUNT.findall(clause[verb.end() :])
            follows = re.match(r"[ :=]*(?:out )?\d", clause[verb.end() :]) or not before
            # In "0 of 4 files were skipped", the count is the first of the pair.
            pair = re.search(r"(\d+)(?: (?:out )?of | ?/ ?)\d+\D*$", clause[: verb.start()])
            counts += after[:1] if follows else [pair[1]] if pair else before[-1:]
    return any(count.lower() != "no" and int(count) for count in counts) if counts else None
