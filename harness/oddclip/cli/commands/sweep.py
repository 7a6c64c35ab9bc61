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
from dataclasses import replace
from pathlib import Path

from oddclip.cli.output import print_json, progress
from oddclip.cli.shared import INTERRUPTED_STATUS, add_shared_flags, session_from, settings_from, whole_number
from oddclip.errors import UsageError
from oddclip.files.writing import check_outputs, write_text
from oddclip.judge.verdict import Verdict
from oddclip.reports.sweep_page import sweep_page
from oddclip.search.sweep.choosing import BATCHES, choose_range, choose_subject, subject_of
from oddclip.search.sweep.comparison import Comparison, compare, landmarks_of
from oddclip.search.sweep.plot import plot
from oddclip.search.sweep.record import EarlierSweep, read_sweep, to_json
from oddclip.search.sweep.run import INTERRUPTED, MOST_RUNS, Request, Sweep, sweep
from oddclip.search.sweep.text import describe_comparison, describe_sweep
from oddclip.toolkits.catalogue import Catalogue
from oddclip.toolkits.toolkit import Step

_MOST_RUNS_EVER = 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("step", metavar="STEP", help="toolkit/step, or path/to/file.py:function")
    add("--min", metavar="LENGTH", help="where to start (0)")
    add("--max", metavar="LENGTH", help="where to end (30s, or 1000 characters)")
    add("--vary", choices=("length", "chars"), help="the length of the audio, or of its transcript (length)")
    add("--clip", metavar="CLIP", help="keys for the swept clip, such as signal=silence,rate=8000")
    add(
        "--batch",
        choices=BATCHES,
        help="alone (default), the step's smallest batch, or beside a healthy clip",
    )
    add("--beside", metavar="CLIP", action="append", help="a clip of your own to put beside the swept one")
    add("--seeds", type=whole_number(1, 100), default=6, metavar="N", help="seeds to try at each limit (6)")
    add("--max-runs", type=whole_number(2, _MOST_RUNS_EVER), metavar="N", help=f"the budget ({MOST_RUNS})")
    add("--exhaustive", action="store_true", help="run every length, and infer nothing")
    add("--against", type=Path, metavar="FILE", help="repeat the sweep that --json saved, and compare")
    add("--plot", action="store_true", help="draw the ranges in the terminal")
    add("--html", type=Path, metavar="PATH", help="draw them as one self-contained page")
    add_shared_flags(parser, "workers", "strict", "known", "cases", "force")


def run(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    step = Catalogue.open(settings.toolkit_folders).step(arguments.step)
    earlier = read_sweep(arguments.against) if arguments.against else None
    request = replace(_request(arguments, step, earlier), seed=settings.seed)
    check_outputs({"--html": arguments.html}, [arguments.against, settings.known])
    with session_from(arguments).pool as pool:
        found = sweep(pool, request, progress)
        comparison = compare(earlier, found.chart) if earlier else None
        _show(arguments, found, comparison)
    if arguments.html:
        write_text(arguments.html, sweep_page(to_json(found)))
    return _exit_status(found, comparison)


def _request(arguments: argparse.Namespace, step: Step, earlier: EarlierSweep | None) -> Request:
    subject = choose_subject(step, arguments.vary, arguments.clip, arguments.batch, arguments.beside or ())
    if earlier:
        is_chosen = arguments.vary or arguments.clip or arguments.batch or arguments.beside
        subject = subject_of(earlier, subject if is_chosen else None)
    first, last = choose_range(subject, arguments.min, arguments.max, earlier)
    plan = replace(subject.plan(), seeds=arguments.seeds)
    if earlier:
        plan = replace(plan, landmarks=plan.landmarks + landmarks_of(earlier))
    most_runs = MOST_RUNS
    if arguments.exhaustive:
        if last - first >= _MOST_RUNS_EVER:
            raise UsageError(
                f"--exhaustive: the range is over the limit of {_MOST_RUNS_EVER:,} runs; narrow it"
            )
        plan, most_runs = replace(plan, window=last - first + 1), last - first + MOST_RUNS
    return Request(step, subject, first, last, plan, most_runs=arguments.max_runs or most_runs)


def _show(arguments: argparse.Namespace, found: Sweep, comparison: Comparison | None) -> None:
    width = min(shutil.get_terminal_size((100, 24)).columns, 120)
    drawing = [plot(found.chart, found.subject.unit, width)] if arguments.plot else []
    if arguments.json:
        print_json(to_json(found) | {"against": comparison and comparison.to_json()})
        if drawing:
            progress(drawing[0])
    else:
        changes = [describe_comparison(comparison)] if comparison else []
        print("\n\n".join([describe_sweep(found), *drawing, *changes]), flush=True)


def _exit_status(found: Sweep, comparison: Comparison | None) -> int:
    verdicts = {block.behaviour.verdict for block in found.chart.seen}
    if found.stopped == INTERRUPTED:
        return INTERRUPTED_STATUS
    if Verdict.ERROR in verdicts:
        return 3
    return int(
        not all(verdict.passes for verdict in verdicts) or not (comparison is None or comparison.is_clean)
    )
