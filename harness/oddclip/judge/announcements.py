"""Whether a log says that clips were left out, wholly or in part."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from oddclip.judge import phrases, vocabulary
from oddclip.judge.evidence import Clues, Quote, lines_of
from oddclip.judge.wording import Reading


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
    return phrases.NUMBERED.sub(
        r"\1", phrases.SHARE.sub("", phrases.ADVICE.sub("", phrases.PREFIX.sub("", line, count=1)))
    )


def _weight(line: str, clues: Clues, left_out: Collection[str] | None, in_part: bool) -> int:
    """3 if it says that a lost clip was left out, 2 what is wrong with one, 1 that some were left out."""
    message = _message(line)
    named = [clip.id for clip in clues.named_in(line)]
    if named and left_out is not None and not any(each in left_out for each in named):
        return 0
    if not named and not any(
        words.search(message) for words in (*phrases.SIGNS_OF_LOSS, *phrases.SIGNS_OF_FAULT)
    ):
        return 0
    reading = Reading.of(message, clues, left_out)
    leaving = _clauses_that_leave(reading.prose)
    if named:
        if leaving or _leaves_by_name(message, named) or _skips_an_item(line):
            return 3
        return (
            2 if (in_part and _cuts(reading)) or _blames(reading) or phrases.SWALLOWED.search(message) else 0
        )
    if in_part:
        about_clips = reading.has_subject or reading.has(phrases.PARTS)
        # A bare "discarding it" takes its object from the rest of the line.
        of_letters = reading.has(vocabulary.ODDITIES["letters"]) and any(map(_is_bare, leaving))
        if (about_clips and _cuts(reading)) or of_letters or any(map(phrases.PARTS.search, leaving)):
            return int(_counts_a_loss(message) is not False and not phrases.NO_CLIPS.search(message))
        if left_out is not None:  # These clips trained, so whatever was left out whole was another.
            return 0
    if not leaving and phrases.BLAMES_A_SETTING.match(message):
        return 0
    if _tallies_fewer(reading.prose) or _skips_an_item(line) or _tallies_a_loss(reading):
        return 1
    if _points_at_the_fault(message, reading):
        return 1
    if leaving and phrases.BY_A_MEASURE.search(reading.prose) and not reading.has(phrases.NONE):
        return 1
    if not leaving and reading.has(phrases.MISFIT) and not reading.has(vocabulary.PROGRESS):
        return int(
            reading.has_subject
            and not reading.has(vocabulary.SETUP)
            and not phrases.NONE.match(reading.prose)
            and not reading.has(phrases.NO_CLIPS)
        )
    if not leaving:
        return int(_counts_faulty_clips(reading) or (not in_part and _tells_the_fault(message, reading)))
    if _counts_a_loss(message) is False:
        return 0
    if reading.has(phrases.DONE_BEFORE) or (
        reading.has(vocabulary.SETUP) and not reading.has(vocabulary.CLIPS)
    ):
        return 0
    if (
        reading.has(phrases.IDLE)
        and not phrases.COUNT.search(reading.prose)
        and not reading.has(vocabulary.FAULT)
    ):
        return 0
    blamed = reading.has_subject and (reading.has(vocabulary.FAULT) or reading.quote == Quote.OWN)
    is_faulty = reading.has(vocabulary.FAULT) or reading.has(phrases.UNFIT)
    blamed = blamed or (
        is_faulty and bool(phrases.AN_INDEX.search(line)) and not reading.has(phrases.OTHER_THINGS)
    )
    blamed = blamed or _skips_for_a_fault(reading)
    if blamed or ((reading.has(vocabulary.MEASURE) or reading.on_oddity) and reading.states_fault):
        return int(not reading.has(vocabulary.SETUP))
    return int(any(_leaves_clips(clause, reading) for clause in leaving))


def _clauses_that_leave(prose: str) -> list[str]:
    """Those that say that something is left out, and not that it is something other than a clip."""
    clauses = []
    for clause in phrases.CLAUSE_END.split(prose):
        verb = vocabulary.LEAVING.search(clause)
        if not verb or phrases.NEGATION.search(clause[: verb.start()]):
            continue
        # What follows a colon or "because" is the reason, which may speak of anything.
        after = phrases.REASON.split(clause[verb.end() :])[0]
        about = f"{clause[: verb.start()].rpartition(':')[2]} {after}"
        is_other = phrases.OTHER_THINGS.search(about) or vocabulary.SETUP.search(about)
        if not is_other or _has_clips_for_object(after):
            clauses.append(clause)
    return clauses


def _has_clips_for_object(after_verb: str) -> bool:
    """As in "removed 3 samples by the validation model", where the rest may speak of anything."""
    found = phrases.OF_CLIPS.match(after_verb)
    if not found or not vocabulary.CLIPS.fullmatch(found[1]) or found[1].lower().startswith(("file", "line")):
        return False
    return bool(
        re.match(r"(?i)\W*$| (?:in|from|based|by|with|of|because|due|after)\b", after_verb[found.end() :])
    )


def _is_bare(clause: str) -> bool:
    return not re.search(r"\w", phrases.FILLERS.sub(" ", vocabulary.LEAVING.sub(" ", clause)))


def _leaves_by_name(message: str, ids: Collection[str]) -> bool:
    """The clip is the verb's own object, so the rest of the line may speak of anything."""
    for verb in vocabulary.LEAVING.finditer(message):
        target = re.match(r"(?i)\W+(?:(?:key|id|file)\W+)?(\S+)", message[verb.end() :])
        if target and any(each in target[1] for each in ids):
            return not (
                phrases.NEGATION.search(message[: verb.start()]) or phrases.OTHER_THINGS.search(message)
            )
    return False


def _counts_faulty_clips(reading: Reading) -> bool:
    """As in "3 utterances have no features"."""
    reading = replace(reading, prose=reading.prose.partition(". ")[0])  # what follows is advice
    counted = phrases.SO_MANY.search(phrases.MEASURE.sub(" ", reading.prose))
    if not (counted and vocabulary.CLIPS.search(counted[0])):
        return False
    others = (vocabulary.SETUP, vocabulary.CUTTING, phrases.OTHER_THINGS, phrases.ZERO)
    return (reading.has(vocabulary.FAULT) or reading.has(phrases.UNFIT)) and not any(map(reading.has, others))


def _skips_an_item(line: str) -> bool:
    """It points at one item of the data and skips it, so the reason may speak of anything."""
    verb = phrases.SKIPS_ONE.search(line)
    if not verb and phrases.ONE_ITEM.search(line) and not phrases.OTHER_THINGS.search(line):
        verb = phrases.ENDS_IN_A_SKIP.search(line)
    return bool(verb and not phrases.NEGATION.search(line[: verb.start()]) and not phrases.IDLE.search(line))


def _points_at_the_fault(message: str, reading: Reading) -> bool:
    """It speaks of what is odd in the lost clips, and not as of ordinary work."""
    if not reading.points or reading.on_setting or _counts_a_loss(message) is False:
        return False
    ordinary = (
        vocabulary.PROGRESS,
        phrases.NO_CLIPS,
        phrases.IDLE,
        phrases.OTHER_THINGS,
        phrases.CONDITIONAL,
    )
    if any(map(reading.has, ordinary)):
        return False
    return any(map(reading.has, (vocabulary.FAULT, vocabulary.DEMAND, vocabulary.FAILURE, phrases.ALARM)))


def _skips_for_a_fault(reading: Reading) -> bool:
    """It does not say what it skips, but its reason is a fault that these clips can have."""
    fault = vocabulary.FAULT.search(reading.prose)
    if not fault or phrases.NEGATION.search(reading.prose[: fault.start()]) or not reading.fits:
        return False
    other = phrases.OTHER_THINGS.search(reading.prose[: fault.start()])
    return not (
        other
        or any(map(reading.has, (phrases.OTHER_COUNTS, vocabulary.TENSORS, phrases.IDLE, phrases.NO_DATA)))
    )


def _tallies_a_loss(reading: Reading) -> bool:
    """It counts what was lost, and that is taken for clips unless it is plainly something else."""
    if any(map(reading.has, (vocabulary.SETUP, phrases.OTHER_THINGS, phrases.IDLE, phrases.OTHER_COUNTS))):
        return False
    return reading.has(phrases.LOST_COUNT) or reading.has(phrases.NONE_PASSED)


def _tells_the_fault(message: str, reading: Reading) -> bool:
    """It names no clip, but says of one what can be wrong with the lost ones, and speaks of nothing else."""
    reading = replace(reading, prose=reading.prose.partition(". ")[0])  # what follows is advice
    others = (vocabulary.SETUP, vocabulary.CUTTING, phrases.NO_CLIPS, phrases.IDLE, phrases.CONDITIONAL)
    if any(map(reading.has, others)) or phrases.ZERO.search(phrases.MEASURE.sub(" ", message)):
        return False
    if reading.has(vocabulary.OUTRIGHT) or (reading.has(phrases.NOT_MADE) and reading.has(phrases.THE_AUDIO)):
        return True
    is_of_a_clip = (
        reading.on_oddity or reading.on_topic or reading.has(phrases.A_CLIP) or reading.quote == Quote.OWN
    )
    return is_of_a_clip and reading.fits and reading.states_fault and not reading.on_setting


def _blames(reading: Reading) -> bool:
    """Whether a line that names a clip says what is wrong with it."""
    if reading.has(phrases.OTHER_THINGS) and not reading.has(vocabulary.FAULT):
        return False
    if reading.has(phrases.NOT_MADE):
        return not reading.has(vocabulary.SETUP)
    if reading.has(vocabulary.PROGRESS) and not reading.has(vocabulary.FAULT):
        return False
    # In English, a measure without a word against it is only a description.
    return reading.states_fault or (reading.shows_fault and vocabulary.is_foreign(reading.prose))


def _cuts(reading: Reading) -> bool:
    verb = vocabulary.CUTTING.search(reading.prose)
    if not verb or phrases.NEGATION.search(reading.prose[: verb.start()]):
        return False
    return not (reading.has(vocabulary.SETUP) or reading.has(phrases.OTHER_THINGS))


def _leaves_clips(clause: str, reading: Reading) -> bool:
    """Without a count or a reason, "filtering utterances" tells only of a stage of the work."""
    verb = vocabulary.LEAVING.search(clause)
    assert verb
    own_clause = (
        f"{clause[: verb.start()].rpartition(':')[2]} {phrases.REASON.split(clause[verb.end() :])[0]}"
    )
    objects = re.findall(r"[^\W\d_]+", phrases.FILLERS.sub(" ", own_clause))
    if phrases.COUNT.search(clause):
        bare = not [word for word in objects if not vocabulary.LEAVING.fullmatch(word)]
        one_of_several_counts = bare and len(phrases.COUNT.findall(reading.prose)) > 1
        if bare and reading.has_subject and not reading.has(vocabulary.SETUP):
            return True
        if vocabulary.CLIPS.search(clause) or reading.has(phrases.KEPT):
            return True
        return one_of_several_counts and not reading.has(vocabulary.SETUP)
    if re.match(rf"(?i) {phrases.ITEM} (?:with|without|containing) ", clause[verb.end() :]):
        return True
    complains = any(
        map(
            reading.has,
            (vocabulary.FAULT, vocabulary.DEMAND, vocabulary.FAILURE, vocabulary.DENIAL, phrases.NONE),
        )
    )
    if complains and not reading.has(vocabulary.SETUP):
        # A bare "skipping" takes its object from the rest of the line.
        of_an_item = reading.has(phrases.AN_ITEM) and not reading.has(phrases.OTHER_THINGS)
        if not objects and (reading.has(vocabulary.CLIP) or reading.on_oddity or of_an_item):
            return True
        if _has_clips_for_object(clause[verb.end() :].partition(":")[0]):
            return True
    one = re.search(r"(?i)\b(?:an?|one|this|some|bad|invalid|short|long) (?:\w+ )?(\w+)", clause)
    return bool(one and vocabulary.CLIPS.search(one[0]))


def _tallies_fewer(prose: str) -> bool:
    found = phrases.TALLY.search(prose)
    if not found or phrases.OTHER_THINGS.search(prose) or vocabulary.SETUP.search(prose):
        return False
    if found["e"] and not vocabulary.LEAVING.search(prose) and not re.search(r"(?i)dataset|corpus", prose):
        return False
    kept, total = (int(found["a"] or found["c"] or found["e"]), int(found["b"] or found["d"] or found["f"]))
    return kept < total and bool(
        vocabulary.CLIPS.search(prose) or re.search(r"(?i)\bke(?:pt|eping)\b", prose)
    )


def _counts_a_loss(message: str) -> bool | None:
    """Whether the count nearest to a word for leaving out is above zero. None if there is no count."""
    if phrases.TALLY.search(message) and not vocabulary.LEAVING.search(message):
        return _tallies_fewer(message)
    counts: list[str] = []
    for clause in phrases.CLAUSE_END.split(phrases.MEASURE.sub(" ", message)):
        for verb in vocabulary.LEAVING.finditer(clause):
            before, after = (
                phrases.COUNT.findall(clause[: verb.start()]),
                phrases.COUNT.findall(clause[verb.end() :]),
            )
            follows = re.match(r"[ :=]*(?:out )?\d", clause[verb.end() :]) or not before
            # In "0 of 4 files were skipped", the count is the first of the pair.
            pair = re.search(r"(\d+)(?: (?:out )?of | ?/ ?)\d+\D*$", clause[: verb.start()])
            counts += after[:1] if follows else [pair[1]] if pair else before[-1:]
    return any(count.lower() != "no" and int(count) for count in counts) if counts else None
