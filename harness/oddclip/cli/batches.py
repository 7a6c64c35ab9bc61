"""The commands that run batches on one step. Each search loads its own code, so that `try` starts quickly."""

import argparse
import shutil
import sys

from oddclip.cli.console import print_answer, print_json
from oddclip.cli.shared import STEP_HELP, add_shared_flags, add_subject, given_seed, session_from
from oddclip.errors import UsageError
from oddclip.judge.verdict import Verdict
from oddclip.runner.explanation import explain

_SWEEP_FLAGS = (
    "min", "max", "vary", "clip", "batch", "beside", "seeds", "max_runs", "exhaustive", "against", "html",
)  # fmt: skip


def try_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("step", metavar="STEP", help=STEP_HELP)
    parser.add_argument("clips", metavar="CLIP", nargs="+", help="the clips of the batch")
    parser.add_argument("-v", "--verbose", action="store_true", help="show the traceback and the log too")
    parser.add_argument("--save", metavar="FILE", help="also write the batch as a new case file")
    add_shared_flags(parser, "strict", "known", "cases", "force")


def try_command(arguments: argparse.Namespace) -> int:
    """Run one batch on one step, and give its verdict.

    A clip is LENGTH[,key=value...] or the path of an audio file. LENGTH is 400 (samples), 120ms or 3.2s.
    Keys: count, signal, rate, channels, format, encoding, damage, text, chars, speaker and gain;
    for a command's dataset, also offset, within, supervisions and omit.

      oddclip try transformers/wav2vec2-ctc 399
      oddclip try nemo/ctc 120ms 3.2s,count=8,channels=2
      oddclip try train.py:step data/odd.wav
      oddclip try 'python train.py --train {nemo}' 25s 2s
    """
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
    if result.verdict in (Verdict.ERROR, Verdict.SKIPPED):
        return 3 if result.verdict == Verdict.ERROR else 2
    return 0 if result.passed else 1


def sweep_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("step", metavar="STEP", help=STEP_HELP)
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
    add_shared_flags(parser, "workers", "strict", "known", "force", "probes")


def sweep_command(arguments: argparse.Namespace) -> int:
    """Find the exact lengths at which a step's verdict changes.

    By default it sweeps one clip with a one-letter transcript from 0 to 30 s, in at most 1,000 runs.

      oddclip sweep transformers/wav2vec2-ctc --plot
      oddclip sweep nemo/ssl --clip signal=silence --batch beside --max 5s
      oddclip sweep transformers/whisper --vary chars --clip 10s
      oddclip sweep train.py:step --json > before.json     then add a guard, and:
      oddclip sweep train.py:step --against before.json
    """
    from oddclip.reports.sweep import describe_comparison, describe_sweep, plot

    with session_from(arguments) as session:
        report = session.sweep(arguments.step, **{name: getattr(arguments, name) for name in _SWEEP_FLAGS})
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


def shrink_arguments(parser: argparse.ArgumentParser) -> None:
    add_subject(parser)
    parser.add_argument("--budget", metavar="TIME", help="the time to search for, after the first run (2m)")
    add_shared_flags(parser, "workers", "strict", "known", "cases", "probes")


def shrink_command(arguments: argparse.Namespace) -> int:
    """Find the smallest batch that fails in the same way.

    It removes clips, shortens audio and transcripts, and takes oddities away, while the signature stays
    the same. Real files are replaced by synthetic clips where those fail too, so they need not be shared.

      oddclip shrink transformers/wav2vec2-ctc 2s,count=7 100,channels=2
      oddclip shrink train.py:step batch/*.wav --budget 10m
    """
    from oddclip.reports.shrink import describe_shrink

    with session_from(arguments) as session:
        seed = given_seed(arguments, session)
        report = session.shrink(arguments.subject, *arguments.clips, budget=arguments.budget, seed=seed)
        return print_answer(report, describe_shrink, arguments.json)


def bisect_arguments(parser: argparse.ArgumentParser) -> None:
    add_subject(parser)
    parser.add_argument("--from", dest="oldest", metavar="VERSION", help="the oldest release to try")
    parser.add_argument("--to", dest="newest", metavar="VERSION", help="the newest release to try")
    parser.add_argument("--package", metavar="NAME", help="the package to vary (the toolkit's own)")
    parser.add_argument("--signature", action="store_true", help="count another signature as a change too")
    add_shared_flags(parser, "strict", "known", "cases", "probes")


def bisect_command(arguments: argparse.Namespace) -> int:
    """Find the published release at which a case's verdict changed.

    Releases come from your package index. Those that do not install, or that fail the healthy control,
    are skipped. Ctrl-C prints the range that is left.

      oddclip bisect mxnet-8065
      oddclip bisect transformers/wav2vec2-ctc 3000 --from 4.16 --to 4.20
      oddclip bisect train.py:step 399 --package torchaudio

    Exit status: 0 when a change is found, 1 when there is none, 3 when under two releases could be tested.
    """
    from oddclip.reports.bisect import describe_bisection

    with session_from(arguments) as session:
        report = session.bisect(
            arguments.subject,
            *arguments.clips,
            from_=arguments.oldest,
            to=arguments.newest,
            package=arguments.package,
            signature=arguments.signature,
            seed=given_seed(arguments, session),
        )
    return print_answer(report, describe_bisection, arguments.json)
