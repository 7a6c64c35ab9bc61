"""The commands that lead from a crash to a case or a bug report."""

import argparse

from oddclip.cli.console import print_answer
from oddclip.cli.shared import add_shared_flags, add_subject, given_seed, session_from
from oddclip.reports.crashes import draft_text, repro_text, triage_text


def triage_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "log", metavar="LOG", nargs="+", help="a file, - for standard input, or each rank's file"
    )
    add_shared_flags(parser, only=("toolkits", "cases", "known", "no-known"))


def triage_command(arguments: argparse.Namespace) -> int:
    """Say what a crash log means, whether the failure is known, and what to do next.

    The log may be pasted from anywhere, with prose around it. Nothing in it is run.

      oddclip triage train.log
      oddclip triage logs/rank*.log
      xclip -o | oddclip triage -

    Exit status: 1 for a failure, 0 for a clear validation error or for text with no error in it.
    """
    found = session_from(arguments).triage(*arguments.log)
    return print_answer(found, triage_text, arguments.json)


def new_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="LOG_OR_REPORT", help="a file, - for standard input, or an issue's URL")
    add("--step", action="append", default=[], help="a step or toolkit to search (the likeliest three)")
    add("--out", metavar="FILE", help="the case file to write (ID.toml among your cases)")
    add("--url", help="the address of a report that you saved to a file")
    add("--budget", default="60", metavar="TIME", help="for each step, and for fuzzing one (60 s)")
    add_shared_flags(parser, "workers", "strict", "known", "cases", "force")


def new_command(arguments: argparse.Namespace) -> int:
    """Draft a regression case from a log or a report, and try it.

    It picks the step from the traceback, searches for a batch that fails in the same way, shrinks it, looks
    for a twin that trains, and writes a case file. It runs nothing from the report.

      oddclip new crash.log
      oddclip new https://github.com/OWNER/NAME/issues/NUMBER
      oddclip new report.txt --step train.py:step --out cases/short-clip.toml

    Exit status: 0 if the same error came from the same place, 1 if only a draft was written.
    """
    with session_from(arguments) as session:
        flags = {name: getattr(arguments, name) for name in ("step", "out", "url", "budget")}
        draft = session.new(arguments.source, **flags)
    return print_answer(draft, draft_text, arguments.json)


def repro_arguments(parser: argparse.ArgumentParser) -> None:
    add_subject(parser)
    parser.add_argument("--out", metavar="DIR", required=True, help="a new or empty folder")
    add_shared_flags(parser, "strict", "known", "cases", "force")


def repro_command(arguments: argparse.Namespace) -> int:
    """Write a folder that shows a failure without oddclip, for a bug report.

    It holds repro.py, the clips, the step's code, a pinned requirements.txt, and report.md to paste.

      oddclip repro transformers/wav2vec2-ctc 399 --out short-clip
      oddclip repro mxnet-8065 --out buckets

    Exit status: 0 when the folder is written, and 1 if its script did not fail in the same way.
    """
    with session_from(arguments) as session:
        seed = given_seed(arguments, session)
        repro = session.repro(arguments.subject, *arguments.clips, out=arguments.out, seed=seed)
    return print_answer(repro, repro_text, arguments.json)
