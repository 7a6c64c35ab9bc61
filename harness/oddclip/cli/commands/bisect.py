"""Find the published release at which a case's verdict changed.

Releases come from your package index. Those that do not install, or that fail the healthy control,
are skipped. Ctrl-C prints the range that is left.

  oddclip bisect mxnet-8065
  oddclip bisect transformers/wav2vec2-ctc 3000 --from 4.16 --to 4.20
  oddclip bisect train.py:step 399 --package torchaudio

Exit status: 0 when a change is found, 1 when there is none, 3 when under two releases could be tested.
"""

import argparse

from oddclip.cli.output import print_json
from oddclip.cli.shared import add_shared_flags, add_subject, session_from
from oddclip.reports.bisect import describe_bisection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_subject(parser)
    parser.add_argument("--from", dest="oldest", metavar="VERSION", help="the oldest release to try")
    parser.add_argument("--to", dest="newest", metavar="VERSION", help="the newest release to try")
    parser.add_argument("--package", metavar="NAME", help="the package to vary (the toolkit's own)")
    parser.add_argument("--signature", action="store_true", help="count another signature as a change too")
    add_shared_flags(parser, "strict", "known", "cases")


def run(arguments: argparse.Namespace) -> int:
    with session_from(arguments) as session:
        report = session.bisect(
            arguments.subject,
            *arguments.clips,
            from_=arguments.oldest,
            to=arguments.newest,
            package=arguments.package,
            signature=arguments.signature,
            seed=None if arguments.seed is None else session.settings.seed,
        )
    if arguments.json:
        print_json(report.to_json())
    else:
        print(describe_bisection(report))
    return report.exit_status
