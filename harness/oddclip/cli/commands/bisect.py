"""Find the published release at which a case's verdict changed.

Releases come from your package index. Those that do not install, or that fail the healthy control,
are skipped. Ctrl-C prints the range that is left.

  oddclip bisect mxnet-8065
  oddclip bisect transformers/wav2vec2-ctc 3000 --from 4.16 --to 4.20
  oddclip bisect train.py:step 399 --package torchaudio

Exit status: 0 when a change is found, 1 when there is none, 3 when under two releases could be tested.
"""

import argparse
from collections.abc import Sequence

from packaging.version import InvalidVersion, Version

from oddclip.cli.output import print_json, progress
from oddclip.cli.shared import add_shared_flags, add_subject, session_from, settings_from
from oddclip.errors import UsageError
from oddclip.search.bisect.answer import bisection_json, describe_bisection
from oddclip.search.bisect.releases import Candidate, candidates_for, package_of
from oddclip.search.bisect.search import bisect, is_tested, run_on
from oddclip.toolkits.catalogue import release_named


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_subject(parser)
    parser.add_argument("--from", dest="oldest", metavar="VERSION", help="the oldest release to try")
    parser.add_argument("--to", dest="newest", metavar="VERSION", help="the newest release to try")
    parser.add_argument("--package", metavar="NAME", help="the package to vary (the toolkit's own)")
    parser.add_argument("--signature", action="store_true", help="count another signature as a change too")
    add_shared_flags(parser, "strict", "known", "cases", "force")


def run(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    step, case = session_from(arguments)._subject(
        arguments.subject, arguments.clips, None if arguments.seed is None else settings.seed
    )
    package = package_of(step, arguments.package)
    oldest, newest = _version("--from", arguments.oldest), _version("--to", arguments.newest)
    own = release_named(step, next(iter(case.releases), None))
    candidates = _within(candidates_for(step, package, settings, progress), oldest, newest, package.name)
    # The case's own release is known to work, and is built already.
    starts = [at for at, each in enumerate(candidates) if each.base == own and not each.requirement]
    found = bisect(
        candidates,
        starts[0] if starts else len(candidates) - 1,
        lambda candidate: run_on(candidate, step, case, settings, progress),
        progress,
        by_signature=arguments.signature,
    )
    if arguments.json:
        print_json(
            {"step": step.id, "case": case.id or None, "package": package.name} | bisection_json(found)
        )
    else:
        print(describe_bisection(found, package.name))
    if not found.complete:
        return 130
    return 0 if found.change else 1 if sum(map(is_tested, found.results.values())) > 1 else 3


def _version(flag: str, text: str | None) -> Version | None:
    try:
        return None if text is None else Version(text)
    except InvalidVersion as error:
        raise UsageError(f"{flag} {text}: is no version; write one such as 1.10.0") from error


def _within(
    candidates: Sequence[Candidate], oldest: Version | None, newest: Version | None, name: str
) -> list[Candidate]:
    # 0.9.5.post2 is what people mean by 0.9.5.
    kept = [
        each
        for each in candidates
        if (oldest is None or each.version >= oldest)
        and (newest is None or each.version <= newest or Version(each.version.base_version) == newest)
    ]
    if len(kept) < 2:
        raise UsageError(
            f"{name} has {len(kept)} release{'s' * (not kept)} in that range, and a bisection needs two; "
            f"its releases run from {candidates[0].version} to {candidates[-1].version}"
        )
    return kept
