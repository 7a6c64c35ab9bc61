"""Write a folder that shows a failure without oddclip, for a bug report.

It holds repro.py, the clips, the step's code, a pinned requirements.txt, and report.md to paste.

  oddclip repro transformers/wav2vec2-ctc 399 --out short-clip
  oddclip repro mxnet-8065 --out buckets

Exit status: 0 when the folder is written, and 1 if its script did not fail in the same way.
"""

import argparse
from pathlib import Path

from oddclip.cli.output import exit_status, print_json, progress
from oddclip.cli.shared import add_shared_flags, add_subject, session_from, settings_from
from oddclip.clips.clip import Recording
from oddclip.errors import UsageError
from oddclip.files.paths import at_home
from oddclip.judge.verdict import Verdict
from oddclip.released.adapters import Runner
from oddclip.repro.folder import Finding, Written, check_free, write_repro
from oddclip.runner.explanation import explain, printable
from oddclip.toolkits.catalogue import release_named

MOST_FILES_SHOWN = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_subject(parser)
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="a new or empty folder")
    add_shared_flags(parser, "strict", "known", "cases", "force")


def run(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    step, case = session_from(arguments)._subject(
        arguments.subject, arguments.clips, None if arguments.seed is None else settings.seed
    )
    folder = at_home(arguments.out)
    check_free(folder)
    release = release_named(step, next(iter(case.releases), None))
    with Runner(settings, progress) as runner:
        result = runner.run(step, case.clips, case.options, release, case.seed)
    if result.verdict == Verdict.TRAINED:
        raise UsageError(f"{step.id} trains on this batch, so there is nothing to show; name one that fails")
    written = None
    if result.verdict not in (Verdict.ERROR, Verdict.SKIPPED):
        written = write_repro(folder, Finding(step, case, release, settings, result), progress)
    if arguments.json:
        found = {"out": str(folder), "files": written.files, "verified": written.verified} if written else {}
        print_json(result.to_json() | found)
    else:
        print(explain(result))
        if written:
            print(_summary(folder, written, any(isinstance(clip, Recording) for clip in case.clips)))
    return int(written.verified is False) if written else exit_status([result])


def _summary(folder: Path, written: Written, has_recordings: bool) -> str:
    files = [name for name in written.files if not name.startswith("clips/")]
    more = f" and {len(files) - MOST_FILES_SHOWN} more" * (len(files) > MOST_FILES_SHOWN)
    lines = [f"\nwrote {folder}: clips/, {', '.join(files[:MOST_FILES_SHOWN])}{more}"]
    if written.verified:
        lines.append("repro.py was run, and fails in the same way. Paste report.md, and attach the folder.")
    elif written.verified is None:
        lines.append("repro.py was not run, since the step ran in a container. Try it before you send it.")
    else:
        lines.append(
            "repro.py did NOT fail in the same way. The step may need a file that was not copied. It said:"
        )
        lines += [f"  {line[:300]}" for line in printable(written.output).splitlines()[-12:]]
    if has_recordings:
        lines.append(
            "clips/ holds copies of your recordings; `oddclip shrink` may find synthetic ones instead."
        )
    return "\n".join(lines)
