"""Find the exact lengths at which a step's verdict changes.

By default it sweeps one clip with a one-letter transcript from 0 to 30 s, in at most 1,000 runs.

  oddclip sweep transformers/wav2vec2-ctc --plot
  oddclip sweep nemo/ssl --clip signal=silence --batch beside --max 5s
  oddclip sweep transformers/whisper --vary chars --clip 10s
  oddclip sweep train.py:step --json > before.json     then add a guard, and:
  oddclip sweep train.py:step --against before.json
"""

import argparse
import shutil
import sys

from oddclip.cli.output import print_json
from oddclip.cli.shared import add_shared_flags, session_from
from oddclip.reports.sweep import describe_comparison, describe_sweep, plot


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("step", metavar="STEP", help="toolkit/step, or path/to/file.py:function")
    add("--min", metavar="LENGTH", help="where to start (0)")
    add("--max", metavar="LENGTH", help="where to end (30s, or 1000 characters)")
    add("--vary", metavar="length|chars", help="the audio's length, or the transcript's (length)")
    add("--clip", metavar="CLIP", help="keys for the swept clip, such as signal=silence,rate=8000")
    add("--batch", metavar="HOW", help="alone (default), smallest for the step, or beside a healthy clip")
    add("--beside", metavar="CLIP", action="append", help="a clip of your own to put beside the swept one")
    add("--seeds", default=6, metavar="N", help="seeds to try at each limit (6)")
    add("--max-runs", metavar="N", help="the budget (1000)")
    add("--exhaustive", action="store_true", help="run every length, and infer nothing")
    add("--against", metavar="FILE", help="repeat the sweep that --json saved, and compare")
    add("--plot", action="store_true", help="draw the ranges in the terminal")
    add("--html", metavar="PATH", help="draw them as a self-contained HTML report")
    add_shared_flags(parser, "workers", "strict", "known", "force")


def run(arguments: argparse.Namespace) -> int:
    with session_from(arguments) as session:
        report = session.sweep(
            arguments.step,
            min=arguments.min,
            max=arguments.max,
            vary=arguments.vary,
            clip=arguments.clip,
            batch=arguments.batch,
            beside=arguments.beside,
            seeds=arguments.seeds,
            max_runs=arguments.max_runs,
            exhaustive=arguments.exhaustive,
            against=arguments.against,
            html=arguments.html,
        )
        width = min(shutil.get_terminal_size((100, 24)).columns, 120)
        drawing = [plot(report.chart, report.unit, width)] if arguments.plot else []
        if arguments.json:
            print_json(report.to_json())
            if drawing:
                print(*drawing, file=sys.stderr)
        else:
            changes = [describe_comparison(report.against)] if report.against else []
            print(describe_sweep(report), *drawing, *changes, sep="\n\n", flush=True)
    return report.exit_status
