"""Run one batch on one step, and give its verdict.

A clip is LENGTH[,key=value...] or the path of an audio file. LENGTH is 400 (samples), 120ms or 3.2s.
Keys: count, signal, rate, channels, format, encoding, damage, text, chars, speaker.

  oddclip try transformers/wav2vec2-ctc 399
  oddclip try nemo/ctc 120ms 3.2s,count=8,channels=2
  oddclip try train.py:step data/odd.wav
"""

import argparse

from oddclip.cli.output import exit_status, print_json
from oddclip.cli.shared import add_shared_flags, session_from
from oddclip.errors import UsageError
from oddclip.runner.explanation import explain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("step", metavar="STEP", help="toolkit/step, or path/to/file.py:function")
    parser.add_argument("clips", metavar="CLIP", nargs="+", help="the clips of the batch")
    parser.add_argument("-v", "--verbose", action="store_true", help="show the traceback and the log too")
    parser.add_argument("--save", metavar="FILE", help="also write the batch as a new case file")
    add_shared_flags(parser, "strict", "known", "cases", "force")


def run(arguments: argparse.Namespace) -> int:
    with session_from(arguments) as session:
        if arguments.save is not None:
            session.check_case_file(arguments.save)
        elif arguments.force or arguments.case_paths:
            raise UsageError("--force and --cases have a use only with --save; add it, or leave them out")
        result = session.run(arguments.step, *arguments.clips)
    if arguments.save is not None:
        session.save_case(result, arguments.save)
    if arguments.json:
        print_json(result.to_json())
    else:
        print(explain(result, traceback=arguments.verbose))
    return exit_status([result])
