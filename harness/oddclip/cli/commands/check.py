"""Name the clips of a real data set that will fail, by running the real step on few of them.

  oddclip check nemo/ctc train.json
  oddclip check transformers/wav2vec2-ctc data/train -o model=my-model --write data/clean

DATASET is a NeMo, FunASR, lhotse, SpeechBrain, DeepSpeech, Common Voice, LJSpeech or fairseq manifest, a
Kaldi data directory, a Hugging Face audio folder or Parquet file, or a folder of audio.
Exit status: 1 if a clip fails or a line is broken, so it can guard a training script.
"""

import argparse
import sys
from dataclasses import astuple
from functools import partial
from pathlib import Path

from oddclip.cli.output import progress
from oddclip.cli.shared import add_shared_flags, settings_from
from oddclip.errors import UsageError

_ROLES = ("audio", "text", "duration", "id", "speaker")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("step", metavar="STEP", help="toolkit/step or file.py:function")
    add("dataset", metavar="DATASET", type=Path, help="a manifest or a folder")
    add("--write", metavar="PATH", type=Path, help="write the data set without the failing clips")
    add("--report", metavar="FILE", type=Path, help="write the full list: CSV if it ends in .csv, else JSON")
    add("--html", metavar="PATH", type=Path, help="write the findings as one self-contained page")
    add("--deep", action="store_true", help="decode every clip too: finds silence, NaN and wrong lengths")
    add("--budget", metavar="TIME", default="1h", help="the most time to spend on runs, such as 10m (1h)")
    add(
        "--shard", metavar="I/N", help="check every Nth clip, from the Ith; `oddclip merge` joins the results"
    )
    add("--root", metavar="FOLDER", type=Path, help="where relative paths start (the manifest's folder)")
    add("--allow-commands", action="store_true", help="run the commands in wav.scp or a lhotse manifest")
    add("-j", "--jobs", metavar="N", type=int, help="processes that read audio (one for each core, up to 8)")
    for role in _ROLES:
        add(f"--{role}-column", metavar="NAME", help=f"the {role} column, if its name is not a usual one")
    add_shared_flags(parser, "strict", "known", "cases", "force")


def run(arguments: argparse.Namespace) -> int:
    from oddclip.check.checking import Plan, checking
    from oddclip.check.pace import parse_budget
    from oddclip.check.report.listing import json_pieces, save_listing
    from oddclip.check.report.summary import exit_status
    from oddclip.check.report.text import render_check
    from oddclip.datasets.dataset import Hints
    from oddclip.datasets.recognition import guard_copy, guard_inputs, open_dataset
    from oddclip.files.writing import check_outputs, write_text
    from oddclip.released.adapters import Runner
    from oddclip.reports.check_page import check_page
    from oddclip.runner.selection import Shard
    from oddclip.toolkits.catalogue import Catalogue

    settings = settings_from(arguments)
    if arguments.jobs is not None and not 1 <= arguments.jobs <= 256:
        raise UsageError(f"--jobs {arguments.jobs}: is out of range; give 1 to 256")
    budget = parse_budget(arguments.budget)
    shard = astuple(Shard.parse(arguments.shard)) if arguments.shard else None
    plan = Plan(arguments.deep, budget, shard, arguments.jobs, settings.seed)
    step = Catalogue.open(settings.toolkit_folders).step(arguments.step)
    columns = {role: name for role in _ROLES if (name := getattr(arguments, f"{role}_column"))}
    dataset = open_dataset(arguments.dataset, Hints(arguments.root, columns, arguments.allow_commands))
    if arguments.write:
        guard_copy(dataset, arguments.write)
    for path in filter(None, (arguments.report, arguments.html)):
        guard_inputs(dataset, [path])
        copies = dataset.outputs(arguments.write) if arguments.write else ()
        if path.resolve() in map(Path.resolve, copies):
            raise UsageError(f"{path}: is where --write puts the copy; name another")
    check_outputs({"--report": arguments.report, "--html": arguments.html}, [settings.known])
    with (
        Runner(settings, progress) as runner,
        checking(step, partial(runner.run, step), dataset, plan, progress) as checked,
    ):
        if arguments.write:
            checked.write_copy(dataset, arguments.write)
        if arguments.report:
            save_listing(arguments.report, checked.result())
        if arguments.html:
            write_text(arguments.html, check_page(checked.summary))
        if arguments.json:
            sys.stdout.writelines(json_pieces(checked.result()))
        else:
            print(render_check(checked.summary))
        return exit_status(checked.summary)
