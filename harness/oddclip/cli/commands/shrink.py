"""Find the smallest batch that fails in the same way.

It removes clips, shortens audio and transcripts, and takes oddities away, while the signature stays
the same. Real files are replaced by synthetic clips where those fail too, so they need not be shared.

  oddclip shrink transformers/wav2vec2-ctc 2s,count=7 100,channels=2
  oddclip shrink train.py:step batch/*.wav --budget 10m
"""

import argparse

from oddclip.cli.output import print_json
from oddclip.cli.shared import add_shared_flags, add_subject, session_from
from oddclip.reports.shrink import describe_shrink


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_subject(parser)
    parser.add_argument("--budget", metavar="TIME", help="the time to search for, after the first run (2m)")
    add_shared_flags(parser, "workers", "strict", "known", "cases")


def run(arguments: argparse.Namespace) -> int:
    with session_from(arguments) as session:
        seed = None if arguments.seed is None else session.settings.seed
        report = session.shrink(arguments.subject, *arguments.clips, budget=arguments.budget, seed=seed)
        if arguments.json:
            print_json(report.to_json())
        else:
            print(describe_shrink(report), flush=True)
    return report.exit_status
