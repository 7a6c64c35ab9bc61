"""Failures gathered by signature, so that one defect is told once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from oddclip.judge.verdict import Verdict
from oddclip.runner.result import Result


@dataclass(frozen=True)
class Group:
    results: tuple[Result, ...]

    @property
    def example(self) -> Result:
        """The one with the simplest batch."""
        return min(self.results, key=lambda result: len(result.rerun))

    @property
    def known(self) -> bool:
        return self.results[0].known

    @property
    def steps(self) -> list[str]:
        return list(dict.fromkeys(result.step for result in self.results))

    @property
    def cases(self) -> list[str]:
        return list(dict.fromkeys(result.case or "" for result in self.results))


def group_failures(results: Sequence[Result]) -> list[Group]:
    """Errors first, then new failures, then known ones; the larger before the smaller."""
    gathered: dict[object, list[Result]] = defaultdict(list)
    for result in results:
        if result.known or result.objection:
            gathered[_key(result)].append(result)
    groups = [Group(tuple(each)) for each in gathered.values()]
    return sorted(groups, key=lambda g: (g.results[0].verdict != Verdict.ERROR, g.known, -len(g.results)))


def _key(result: Result) -> object:
    what = result.signature or result.reason
    # Without a traceback, a signature is shared by unrelated defects. Toolkit and cause tell them apart.
    apart = None if result.error_type else (result.step.partition("/")[0], result.cause)
    objection = result.objection if result.objection != result.reason else None
    return result.known, result.verdict, what, apart, objection, result.report
