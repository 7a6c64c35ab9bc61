"""Writes a batch as the dataset that a command's placeholder stands for. Each format has its own writer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from oddclip.datasets.formats import fairseq, folders, json_rows, kaldi, lhotse, ljspeech, table
from oddclip.datasets.formats.rows import check_row, write_rows
from oddclip.datasets.lines import without_strays
from oddclip.datasets.utterances import Utterance
from oddclip.errors import HarnessError, UsageError, suggest
from oddclip.toolkits.commands import FORMS

__all__ = ["FORMS", "Utterance", "check_row", "write_dataset"]

# Each writes one set at a path, to which a file adds its suffix, and returns what the placeholder stands for.
_EACH_SET: dict[str, Callable[[Path, Sequence[Utterance]], Path]] = {
    "nemo": json_rows.write_nemo,
    "funasr": json_rows.write_funasr,
    "wenet": json_rows.write_wenet,
    "kaldi": kaldi.write_directory,
    "lhotse": lhotse.write_cuts,
    "speechbrain": table.write_speechbrain,
    "ljspeech": ljspeech.write_corpus,
    "folder": folders.write_plain,
}
# Here the sets share something: their columns, or a dictionary.
_BOTH_SETS = {"audiofolder": folders.write_audiofolder, "fairseq": fairseq.write_task}


def write_dataset(
    form: str, folder: Path, train: Sequence[Utterance], valid: Sequence[Utterance], row: str | None = None
) -> tuple[Path, Path]:
    """Writes both sets under the new folder; returns what {FORM} and {FORM:valid} stand for.

    `row` is the template of the form `rows`. No audio is decoded: every fact comes from the staged clip.
    Raises UsageError for a wrong form or template, and for a folder whose path the format cannot hold.
    """
    if form not in FORMS:
        raise UsageError(f"there is no placeholder {{{form}}}; {suggest(form, FORMS)}")
    if form == "rows" and row is None:
        raise UsageError("{rows} needs a template for its lines; give one, such as --row '{path}|{text}'")
    folder = folder.absolute()
    train, valid = [_encodable(each) for each in train], [_encodable(each) for each in valid]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if form in _BOTH_SETS:
            return _BOTH_SETS[form](folder, train, valid)
        write = _EACH_SET.get(form) or partial(write_rows, row or "")
        return write(folder / "train", train), write(folder / "valid", valid)
    except OSError as error:
        raise HarnessError(
            f"{folder}: cannot write the dataset ({error.strerror or error}); free some space, or set TMPDIR"
        ) from error


def _encodable(utterance: Utterance) -> Utterance:
    clip = utterance.clip
    name, text, speaker = map(without_strays, (clip.id, clip.text, clip.speaker))
    return replace(utterance, clip=replace(clip, id=name, text=text, speaker=speaker))
