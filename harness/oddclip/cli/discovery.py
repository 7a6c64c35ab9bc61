"""The commands that find what the catalogue lacks, and keep it out of training."""

import argparse

from oddclip.cli.console import print_answer
from oddclip.cli.shared import STEP_HELP, add_shared_flags, session_from


def fuzz_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("step", metavar="STEP", help=STEP_HELP)
    add("--budget", metavar="TIME", help="the time to search for, once the step has started (5m)")
    add("--max-runs", metavar="N", help="explore no more batches than this")
    add("--save", metavar="FOLDER", help="write each finding there as a case file, with its twin")
    add("--corpus", metavar="FILE", help="where to keep the batches to go on from (oddclip's cache)")
    add("--fresh", action="store_true", help="do not go on from the last run")
    add_shared_flags(parser, "workers", "strict", "known")


def fuzz_command(arguments: argparse.Namespace) -> int:
    """Search for failures that the catalogue lacks, and shrink each.

    It varies lengths, counts, order, signals, loudness, rates, channels, encodings, transcripts and seeds,
    and steers by the lines, shapes and comparisons that the step meets. Ctrl-C keeps what it has found.

      oddclip fuzz train.py:step --budget 2m --save cases
      oddclip fuzz nemo/ssl --phase valid --budget 10m
      oddclip fuzz 'python train.py --train {nemo}' --ranks 2

    Exit status: 1 for a failure that is not known, else 0.
    """
    from oddclip.reports.fuzz import describe_fuzz

    flags = {name: getattr(arguments, name) for name in ("budget", "max_runs", "save", "corpus", "fresh")}
    with session_from(arguments) as session:
        return print_answer(session.fuzz(arguments.step, **flags), describe_fuzz, arguments.json)


def guard_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("step", metavar="STEP", help=STEP_HELP)
    parser.add_argument("--out", metavar="FILE.py", required=True, help="the module to write")
    parser.add_argument("--max", metavar="LENGTH", help="the longest clip to try (60s)")
    add_shared_flags(parser, "workers", "force")


def guard_command(arguments: argparse.Namespace) -> int:
    """Measure a step's limits on one clip, and write them as a guard.

    The guard is a short module with validate(samples, sample_rate, channels, text, name), which raises a
    clear ValueError, and accepts(...) for filters. It is verified on fresh clips from both sides.

      oddclip guard transformers/wav2vec2-ctc --out guard.py
      oddclip run transformers/wav2vec2-ctc --guard guard.py --no-known

    Exit status: 1 if the guard is wrong about a fresh clip, else 0.
    """
    from oddclip.reports.guard import describe_guard

    with session_from(arguments) as session:
        report = session.guard(arguments.step, out=arguments.out, max=arguments.max)
    return print_answer(report, describe_guard, arguments.json)
