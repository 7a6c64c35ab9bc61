"""Checks each finding: its line of source, its smallest batch, and a repro folder that fails without oddclip.

    python benchmarks/findings.py [TOOLKIT or TOOLKIT/FINDING ...] [--shrink 30s] [--keep FOLDER]

A toolkit whose environment holds no source, such as Kaldi, needs `--source kaldi=CHECKOUT`. The exit status
is 1 unless every finding is verified.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from oddclip.api.session import Session
from oddclip.cli.main import parse
from oddclip.cli.shared import session_from
from oddclip.environments.environment import prepare_environment
from oddclip.errors import OddclipError
from oddclip.known.failures import Failure, read_failures
from oddclip.known.findings import Finding, read_findings
from oddclip.toolkits.catalogue import Catalogue
from oddclip.toolkits.toolkit import Toolkit


def source_folders(toolkit: Toolkit) -> list[Path]:
    if toolkit.install:
        return [Path(folder) for folder in [os.environ.get(toolkit.install.variable)] if folder]
    python = prepare_environment(toolkit, toolkit.releases[0]).python
    question = "import sys; print('\\n'.join(sys.path))"
    return [Path(line) for line in subprocess.check_output([python, "-c", question], text=True).splitlines()]


def faults_of_source(finding: Finding, folders: Sequence[Path]) -> Iterator[str]:
    file = next((folder / finding.file for folder in folders if (folder / finding.file).is_file()), None)
    if file is None:
        yield f"{finding.file} is not there"
    elif finding.symbol not in "".join(file.read_text("utf-8").split("\n")[finding.line - 1 : finding.line]):
        yield f"{finding.source} does not have {finding.symbol!r}"


def faults_of_batch(
    finding: Finding, entries: Sequence[Failure], session: Session, out: Path, budget: str | None
) -> Iterator[str]:
    batch = (finding.case,) if finding.case else finding.clips
    shown = session.repro(finding.step, *batch, out=out)
    if (shown.verdict, shown.signature) not in {(entry.verdict, entry.signature) for entry in entries}:
        yield f"its batch is {shown.verdict}, as none of its entries is: {shown.signature or shown.reason}"
        return
    if (shown.finding or {}).get("name") != finding.name:
        yield "its report does not name it"
    if not shown.verified:
        yield f"repro.py does not fail in the same way:\n{shown.output}"
    if budget:
        shrunk = session.shrink(finding.step, *batch, budget=budget)
        size = (len(shrunk.clips), sum(clip.samples for clip in shrunk.clips))
        if size < (shrunk.original.clips, shrunk.original.samples):
            smaller = f"a smaller batch fails too: {shlex.join(shrunk.result.clips)}"
            if shown.error_type:
                yield smaller
            else:  # many findings end in "nonfinite | loss", so it may be another's
                print(f"{finding.name}: {smaller}")


def check(toolkit: Toolkit, names: Sequence[str], arguments: argparse.Namespace, out: Path) -> list[bool]:
    """Whether each of the findings is verified. No `names` stands for all that either file names."""
    findings = read_findings(toolkit.folder, toolkit.name)
    entries = [entry for entry in read_failures(toolkit.folder / "known.toml") if entry.cases]
    names = names or list(dict.fromkeys([*findings, *(entry.finding for entry in entries if entry.finding)]))
    verified = []

    def tell(name: str, faults: Sequence[str]) -> None:
        print(f"{toolkit.name}/{name}: {'; '.join(faults) or 'verified'}", flush=True)
        verified.append(not faults)

    for name in names:
        if name not in findings:
            tell(name, ["findings.toml has no table for it"])
    wanted = sorted((findings[name] for name in names if name in findings), key=lambda f: (f.flags, f.step))
    given = [Path(each.partition("=")[2]) for each in arguments.source if each.startswith(f"{toolkit.name}=")]
    folders = given or (source_folders(toolkit) if wanted else [])
    for flags, alike in groupby(wanted, lambda each: each.flags):
        with session_from(parse(["try", "STEP", "CLIP", *flags])[1]) as session:
            for finding in alike:
                own = [entry for entry in entries if entry.finding == finding.name]
                faults = list(faults_of_source(finding, folders)) if own else ["no known failure names it"]
                try:
                    if own and not arguments.lines_only:
                        folder = out / toolkit.name / finding.name
                        faults += faults_of_batch(finding, own, session, folder, arguments.shrink)
                except OddclipError as error:
                    faults.append(str(error))
                tell(finding.name, faults)
    return verified


def main() -> int:
    catalogue = Catalogue.open()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(catalogue.folders))
    parser.add_argument("--shrink", metavar="TIME", help="search this long for a smaller batch of each")
    parser.add_argument("--keep", metavar="FOLDER", type=Path, help="leave the repro folders here")
    parser.add_argument("--source", metavar="TOOLKIT=CHECKOUT", action="append", default=[])
    parser.add_argument("--lines-only", action="store_true", help="check the lines, and run nothing")
    arguments = parser.parse_args()
    verified = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, parts in groupby((each.partition("/") for each in arguments.names), lambda each: each[0]):
            names = [each[2] for each in parts if each[2]]
            verified += check(catalogue.toolkit(name), names, arguments, arguments.keep or Path(scratch))
    print(f"{sum(verified)} of {len(verified)} {'lines' if arguments.lines_only else 'findings'} verified")
    return int(not all(verified))


if __name__ == "__main__":
    sys.exit(main())
