"""Run one batch on one step, and give its verdict.

A clip is LENGTH[,key=value...] or the path of an audio file. LENGTH is 400 (samples), 120ms or 3.2s.
Keys: count, signal, rate, channels, format, encoding, damage, text, chars, speaker.

  oddclip try transformers/wav2vec2-ctc 399
  oddclip try nemo/ctc 120ms 3.2s,count=8,channels=2
  oddclip try train.py:step data/odd.wav
"""

import argparse
from pathlib import Path

from oddclip.cli.output import exit_status, print_json, progress
from oddclip.cli.shared import add_shared_flags, settings_from
from oddclip.clips.spec import parse_clips
from oddclip.known.failures import KnownFailures
from oddclip.released.adapters import Runner
from oddclip.runner.explanation import explain
from oddclip.runner.running import Job
from oddclip.runner.selection import all_cases
from oddclip.toolkits.catalogue import Catalogue
from oddclip.triaging.saving import check_free, save_tried


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("step", metavar="STEP", help="toolkit/step, or path/to/file.py:function")
    parser.add_argument("clips", metavar="CLIP", nargs="+", help="the clips of the batch")
    parser.add_argument("-v", "--verbose", action="store_true", help="show the traceback and the log too")
    parser.add_argument("--save", type=Path, metavar="FILE", help="also write the batch as a new case file")
    add_shared_flags(parser, "strict", "known", "cases", "force")


def run(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    step = Catalogue.open(settings.toolkit_folders).step(arguments.step)
    clips = parse_clips(arguments.clips)
    known = KnownFailures(settings.known, ignore=arguments.no_known)
    known.of(step)  # a wrong file is better found before the wait
    if arguments.save:
        check_free(arguments.save)
    taken = {case.id for case in all_cases(settings)} if arguments.save else set()
    with Runner(settings, progress) as runner:
        result = known.recognise(step, runner.run(step, clips))
    if arguments.save:
        saved = save_tried(arguments.save, Job(step, clips), result, settings, taken)
        progress(f"wrote {arguments.save}" if saved else "no case was saved, since the run showed nothing")
    if arguments.json:
        print_json(result.to_json())
    else:
        print(explain(result, traceback=arguments.verbose))
    return exit_status([result])
