"""Write a folder that shows a failure without oddclip, for a bug report.

It holds repro.py, the clips, the step's code, a pinned requirements.txt, and report.md to paste.

  oddclip repro transformers/wav2vec2-ctc 399 --out short-clip
  oddclip repro mxnet-8065 --out buckets

Exit status: 0 when the folder is written, and 1 if its script did not fail in the same way.
"""

import argparse

from oddclip.cli.output import print_json
from oddclip.cli.shared import add_shared_flags, add_subject, session_from
from oddclip.reports.crashes import repro_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_subject(parser)
    parser.add_argument("--out", metavar="DIR", required=True, help="a new or empty folder")
    add_shared_flags(parser, "strict", "known", "cases", "force")


def run(arguments: argparse.Namespace) -> int:
    with session_from(arguments) as session:
        seed = None if arguments.seed is None else session.settings.seed
        repro = session.repro(arguments.subject, *arguments.clips, out=arguments.out, seed=seed)
    if arguments.json:
        print_json(repro.to_json())
    else:
        print(repro_text(repro))
    return repro.exit_status
