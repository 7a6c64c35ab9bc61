"""Find the smallest batch that fails in the same way.

It removes clips, shortens audio and transcripts, and takes oddities away, while the signature stays
the same. Real files are replaced by synthetic clips where those fail too, so they need not be shared.

  oddclip shrink transformers/wav2vec2-ctc 2s,count=7 100,channels=2
  oddclip shrink train.py:step batch/*.wav
"""

import argparse
from typing import Any

from oddclip.cli.output import exit_status, print_json, progress
from oddclip.cli.shared import INTERRUPTED_STATUS, add_shared_flags, session_from, settings_from, whole_number
from oddclip.clips.clip import ClipSpec, Recording
from oddclip.clips.spec import format_clips, parse_clips
from oddclip.judge.verdict import Verdict
from oddclip.runner.explanation import explain
from oddclip.runner.running import Job
from oddclip.search.shrink.run import (
    DEFAULT_SECONDS,
    INTERMITTENT,
    INTERRUPTED,
    OUT_OF_TIME,
    Shrunk,
    describe_size,
    samples_of,
    shrink,
)
from oddclip.toolkits.catalogue import Catalogue

_STOPS = {
    INTERRUPTED: "interrupted: this is the smallest batch so far",
    OUT_OF_TIME: "out of time: shrink this batch again to go on, or raise --budget",
    INTERMITTENT: "this batch failed once, and not when it was run again: the failure comes and goes",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("step", metavar="STEP", help="toolkit/step, or path/to/file.py:function")
    parser.add_argument("clips", metavar="CLIP", nargs="+", help="the batch that fails, as for `try`")
    parser.add_argument(
        "--budget",
        type=whole_number(1, 1_000_000),
        default=DEFAULT_SECONDS,
        metavar="SECONDS",
        help=f"the time to search for, after the first run ({DEFAULT_SECONDS:g})",
    )
    add_shared_flags(parser, "workers", "strict", "known", "cases", "force")


def run(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    step = Catalogue.open(settings.toolkit_folders).step(arguments.step)
    clips = parse_clips(arguments.clips)
    with session_from(arguments).pool as pool:
        shrunk = shrink(pool, Job(step, clips), seconds=arguments.budget, progress=progress)
        if arguments.json:
            print_json(_to_json(shrunk))
        else:
            print(_describe(clips, shrunk), flush=True)
    return INTERRUPTED_STATUS if shrunk.stopped == INTERRUPTED else exit_status([shrunk.result])


def _to_json(shrunk: Shrunk) -> dict[str, Any]:
    clips = [
        {
            "samples": samples_of(clip),
            "spec": format_clips([clip])[0],
            "path": str(clip.path) if isinstance(clip, Recording) else None,
        }
        for clip in shrunk.clips
    ]
    return {
        "clips": clips,
        "verdict": shrunk.result.verdict.value,
        "signature": shrunk.result.signature,
        "runs": shrunk.runs,
        "stopped": shrunk.stopped,
        "rerun": shrunk.result.rerun,
        "result": shrunk.result.to_json(),
    }


def _describe(original: tuple[ClipSpec, ...], shrunk: Shrunk) -> str:
    if shrunk.result.verdict == Verdict.TRAINED:
        return f"{explain(shrunk.result)}\n\nthis batch trains, so there is nothing to shrink"
    lines = [explain(shrunk.result, rerun=True), ""]
    lines.append(f"from {describe_size(original)} to {describe_size(shrunk.clips)}, in {shrunk.runs} runs")
    if any(isinstance(clip, Recording) for clip in shrunk.clips):
        lines.append("real audio remains: no synthetic clip was found that fails in its place")
    elif any(isinstance(clip, Recording) for clip in original):
        lines.append("no real audio remains, so your files need not be shared")
    return "\n".join([*lines, _STOPS[shrunk.stopped]] if shrunk.stopped else lines)
