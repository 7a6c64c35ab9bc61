"""The next step after a diagnosis: one command to paste, and what it is for."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from oddclip.judge.frames import is_toolkit_code
from oddclip.judge.verdict import Reason, Verdict
from oddclip.logs.chain import Chain
from oddclip.logs.python import HEADER, is_aftermath
from oddclip.proposing.proposal import role_of
from oddclip.toolkits.commands import is_filed_name
from oddclip.toolkits.toolkit import Step
from oddclip.triaging.triage import MOST_CHARACTERS, Diagnosis


class Advice(NamedTuple):
    """A command line, and a sentence on what it does."""

    purpose: str
    command: str


def is_cut_off(text: str) -> bool:
    """For a text in which no error was found."""
    return HEADER in text or bool(re.search(r'File "[^"\n]{1,600}", line \d', text))


def advise(
    found: Diagnosis | None,
    text: str,
    log: str,
    likeliest: Sequence[Step],
    own: Sequence[Step],
    flags: Sequence[str],
) -> Advice:
    """`likeliest` are the steps that the log points to, `own` the project's, and `flags` end each command."""

    def oddclip(purpose: str, *words: str) -> Advice:
        return Advice(purpose, shlex.join(["oddclip", *words, *flags]))

    if found and found.fault and found.fault.command:
        return Advice(
            "Leave the clips alone, and look at this on the machine that failed.", found.fault.command
        )
    step, note = next((each.id for each in (*likeliest, *own)), None), ""
    if step is None:
        step, note = _own_command(text[:MOST_CHARACTERS], found.judgement.chain if found else ())
    if found is None:
        lead = "Triage the log again with its end, or run" if is_cut_off(text) else "Run"
        return oddclip(
            f"{lead} the edge cases, which also show faults that print nothing.{note}", "run", step
        )

    judgement = found.judgement
    if found.matches:
        best = found.matches[0]
        # Only its owner can give the command that a digest stands for.
        if best.step and not is_filed_name(best.step):
            step, note = best.step, ""
        return oddclip(
            f"Run the case, and compare its clips with yours.{note}", "run", step, "-k", best.case_id
        )
    if judgement.code == Reason.RANKS_OUT_OF_STEP or (judgement.error and is_aftermath(judgement.error)):
        if likeliest and not likeliest[0].distributed:
            return advise(found, text, log, [each for each in likeliest if each.distributed], own, flags)
        return oddclip(f"Run the edge cases on two ranks.{note}", "run", step, "--ranks", "2")
    if judgement.verdict == Verdict.OOM or (judgement.error and judgement.error.signal == "SIGKILL"):
        purpose = "Find the length at which a clip no longer fits; --memory and --gpu-memory set the limits."
        return oddclip(purpose + note, "sweep", step, "--min", "10s", "--max", "300s")
    if not found.has_place:
        purpose = "The text has no place that a run could be held against, so"
        if alike := next((each for each in found.similar if each.step == step), None):
            return oddclip(f"{purpose} run the nearest case and compare.", "run", step, "-k", alike.case_id)
        return oddclip(f"{purpose} run the edge cases and compare.{note}", "run", step)
    source = "Give it the same text again. " if log == "-" else ""
    purpose = f"Search for a batch that fails in the same place. {source}{note.strip()}".strip()
    return oddclip(purpose, "new", log, *(() if likeliest else ("--step", step)))


# A report is a stranger's text, so only plain words of a call of a training script are taken from it.
_WORD = r"[\w./=:,+@-]{1,300}"
_CALL = re.compile(
    r"\b(?:python[\d.]{0,5}|torchrun|accelerate launch|deepspeed)"
    r"(?: +(?:-m torch\.distributed\.\w+|-u|--[\w-]{1,40}(?:[= ][\w.:,/-]{1,100}(?<!\.py))?)){0,20}"
    rf" +(\w[\w./-]{{0,300}}\.py|/[\w./-]{{1,300}}\.py|-m [\w.]{{1,100}})((?: +{_WORD}(?![^\s`])){{0,200}})"
)
_TRAINS = re.compile(r"train|fine_?tun|run_|main")
_FORMATS = {
    ".jsonl.gz": "lhotse", ".json": "nemo", ".jsonl": "nemo", ".list": "wenet", "metadata.csv": "ljspeech",
    ".csv": "speechbrain", ".tsv": "fairseq", ".txt": "ljspeech",
}  # fmt: skip
_CHECK = "`oddclip run --help` names the placeholders, and `oddclip init` finds the command in a project."


def _own_command(text: str, chain: Chain) -> tuple[str, str]:
    """The user's training command as a step, as far as the text shows it, and a note on what to check."""
    calls = _CALL.finditer(re.sub(r" *\\\r?\n\s*", " ", text))
    if call := next((each for each in calls if _TRAINS.search(each[1].rpartition("/")[2])), None):
        words = list(_with_placeholders(call[2].split()))
        command = " ".join(["python", call[1], *words])
        if any("{" in word for word in words):
            return (
                command,
                f" The step is the text's own command: read it, and check its data's form. {_CHECK}",
            )
    else:
        frames = (frame for error in chain for frame in error.frames if is_toolkit_code(frame))
        paths = (frame.file.replace("\\", "/") for frame in frames if frame.function == "<module>")
        scripts = (path.rpartition("/")[2] for path in paths if "-packages/" not in path)
        script = next((each for each in scripts if re.fullmatch(r"\w[\w.-]*\.py", each)), "train.py")
        command = f"python {script}"
    note = f" No step fits, so use your training command, with a placeholder where its data goes. {_CHECK}"
    return f"{command} --train {{nemo}}", note


def _with_placeholders(words: Sequence[str]) -> Iterator[str]:
    flag = ""
    for word in words:
        name, equals, value = word.rpartition("=")
        role = role_of(name or flag) if equals or not word.startswith("-") else None
        form = next((form for end, form in _FORMATS.items() if value.endswith(end)), "folder")
        is_path = not re.fullmatch(r"(?i)true|false|[\d.]+", value)
        fills = (
            {"train": form, "data": form, "valid": f"{form}:valid", "out": "out"}
            if is_path
            else {"count": "count"}
        )
        yield f"{name}{equals}{{{fills[role]}}}" if role in fills else word
        flag = word if word.startswith("-") and not equals else ""
