"""Runs a case on one release after another, until two neighbours differ."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from oddclip.cases.case import Case
from oddclip.judge.verdict import Verdict
from oddclip.released.adapters import Runner
from oddclip.runner.explanation import summary_of
from oddclip.runner.result import Result
from oddclip.runner.settings import Settings
from oddclip.search.bisect.narrowing import change_in, next_to_try
from oddclip.search.bisect.releases import Candidate
from oddclip.toolkits.toolkit import Step


@dataclass(frozen=True)
class Bisection:
    candidates: Sequence[Candidate]
    results: Mapping[int, Result]  # by position among the candidates
    change: tuple[int, int] | None
    complete: bool  # False if it was interrupted


def is_tested(result: Result) -> bool:
    """Not so if the release did not install, or its healthy control did not train."""
    return result.verdict not in (Verdict.ERROR, Verdict.SKIPPED)


def bisect(
    candidates: Sequence[Candidate],
    start: int,
    run: Callable[[Candidate], Result],
    progress: Callable[[str], None],
    *,
    by_signature: bool = False,
) -> Bisection:
    results: dict[int, Result] = {}
    seen: dict[int, Hashable | None] = {}
    try:
        while (position := next_to_try(len(candidates), start, seen)) is not None:
            version, change = candidates[position].version, change_in(seen)
            span = range(*change) if change else range(len(candidates))
            progress(f"trying {version} ({sum(each not in seen for each in span)} untried in the range)")
            results[position] = result = run(candidates[position])
            answer = (result.verdict, result.signature if by_signature else None)
            seen[position] = answer if is_tested(result) else None
            progress(
                f"  {version}: {result.verdict if is_tested(result) else f'skipped: {why_skipped(result)}'}"
            )
    except KeyboardInterrupt:
        return Bisection(candidates, results, change_in(seen), complete=False)
    return Bisection(candidates, results, change_in(seen), complete=True)


def run_on(
    candidate: Candidate, step: Step, case: Case, settings: Settings, progress: Callable[[str], None]
) -> Result:
    requirements = (*settings.requirements, *filter(None, [candidate.requirement]))
    with Runner(replace(settings, requirements=requirements), progress) as runner:
        return runner.run(step, case.clips, case.options, candidate.base, case.seed)


def why_skipped(result: Result) -> str:
    if result.reason.startswith("cannot build"):
        said = [line.strip() for line in result.reason.splitlines()[1:]]
        return f"it does not install: {' '.join(said[:2])}"[:200]
    detail = result.message.strip().partition("\n")[0]
    is_control = result.reason.startswith("the healthy control")
    return (f"the healthy control fails: {detail}" if is_control and detail else summary_of(result))[:200]
