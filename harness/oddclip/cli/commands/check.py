"""Name the clips of a real dataset that will fail, by running the real step on few of them.

  oddclip check nemo/ctc train.json
  oddclip check transformers/wav2vec2-ctc data/train -o model=my-model --write data/clean

DATASET is a NeMo, FunASR, lhotse, SpeechBrain, DeepSpeech, Common Voice, LJSpeech or fairseq manifest, a
Kaldi data directory, a Hugging Face audio folder or Parquet file, or a folder of audio.
Exit status: 1 if a clip fails or a line is broken, so it can guard a training script.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from oddclip.cli.shared import add_shared_flags, session_from

if TYPE_CHECKING:
    from oddclip.reports.check import CheckReport

_FLAGS = ("write", "report", "html", "deep", "budget", "shard", "root", "allow_commands", "jobs")
_ROLES = ("audio", "text", "duration", "id", "speaker")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("step", metavar="STEP", help="toolkit/step or file.py:function")
    add("dataset", metavar="DATASET", type=Path, help="a manifest or a folder")
    add("--write", metavar="PATH", type=Path, help="write the dataset without the failing clips")
    add("--report", metavar="FILE", type=Path, help="write the full list: CSV if it ends in .csv, else JSON")
    add("--html", metavar="PATH", type=Path, help="write the findings as one self-contained page")
    add("--deep", action="store_true", help="decode every clip too: finds silence, NaN and wrong lengths")
    add("--budget", metavar="TIME", default="1h", help="the most time to spend on runs, such as 10m (1h)")
    add(
        "--shard", metavar="I/N", help="check every Nth clip, from the Ith; `oddclip merge` joins the results"
    )
    add("--root", metavar="FOLDER", type=Path, help="where relative paths start (the manifest's folder)")
    add("--allow-commands", action="store_true", help="run the commands in wav.scp or a lhotse manifest")
    add("-j", "--jobs", metavar="N", help="processes that read audio (one for each core, up to 8)")
    for role in _ROLES:
        add(f"--{role}-column", metavar="NAME", help=f"the {role} column, if its name is not a usual one")
    add_shared_flags(parser, "strict", "workers", "force")


def run(arguments: argparse.Namespace) -> int:
    flags = {name: getattr(arguments, name) for name in (*_FLAGS, *(f"{role}_column" for role in _ROLES))}
    with session_from(arguments) as session:
        return show_check(lambda: session.check(arguments.step, arguments.dataset, **flags), arguments.json)


def show_check(check: Callable[[], CheckReport], as_json: bool) -> int:
    """Prints the report that `check` gives, even if one of its files fails, and returns the exit status."""
    from oddclip.reports.check import UnwrittenError
    from oddclip.reports.check_text import check_text

    unwritten = None
    try:
        report = check()
    except UnwrittenError as error:
        report, unwritten = error.report, error
    sys.stdout.writelines(report.json_pieces() if as_json else [check_text(report), "\n"])
    if unwritten:
        sys.stdout.flush()
        print(f"oddclip: {unwritten}", file=sys.stderr)
    return (unwritten or report).exit_status
