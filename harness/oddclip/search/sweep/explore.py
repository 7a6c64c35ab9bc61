"""The order of a sweep: the most useful runs first, so that one that is cut short still says most."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from oddclip.clips.synthesis import Rng
from oddclip.judge.verdict import Verdict
from oddclip.search.sweep.bands import find_bands
from oddclip.search.sweep.periods import find_patterns
from oddclip.search.sweep.scatter import find_scatters
from oddclip.search.sweep.survey import Survey

_FEW_BLOCKS = 8
_EVEN_PROBES = 32


@dataclass(frozen=True)
class Plan:
    window: int = 512  # this many lengths in a row are all run, which shows every period up to it
    window_offset: int = 16000  # how far past the limits it lies
    periods: tuple[int, ...] = ()  # longer ones that are worth a try
    landmarks: tuple[int, ...] = ()  # lengths to run in any case
    seeds: int = 6


def explore(survey: Survey, plan: Plan, announce: Callable[[str], None] = lambda stage: None) -> None:
    announce("surveying")
    survey.probe([survey.first, survey.last])
    survey.probe_spread(_grid(survey.first, survey.last))
    survey.probe(plan.landmarks)
    announce("bisecting the limits")
    _resolve_clear_limits(survey)
    announce("probing for failures that recur")
    survey.probe(_window(survey, plan))
    find_patterns(survey, plan.periods, plan.window)
    announce("checking what was inferred")
    find_scatters(survey)
    while gaps := [gap for span in survey.plain_spans() for gap in survey.gaps(*span)]:
        survey.halve(gaps)
    announce("trying other seeds")
    find_bands(survey, plan.seeds)


def _grid(first: int, last: int) -> list[int]:
    """Close together where clips are short, and at no regular step, which could miss a period."""
    chance = Rng("grid")
    lengths = []
    length = first
    while (length := length + 1 + length * chance.between(15, 35) // 100) < last:
        lengths.append(length)
    stride = (last - first) // _EVEN_PROBES
    return lengths + [first + part * stride + chance.between(0, stride) for part in range(_EVEN_PROBES)]


def _resolve_clear_limits(survey: Survey) -> None:
    """Where behaviours alternate, bisection would spend the budget on a few of thousands of edges."""
    while True:
        blocks = survey.blocks(survey.first, survey.last)
        counts = Counter(block.behaviour for block in blocks)
        gaps = [
            gap
            for gap in survey.gaps(survey.first, survey.last)
            if len(blocks) <= _FEW_BLOCKS or any(counts[survey.seen[length]] == 1 for length in gap)
        ]
        if not gaps:
            return
        survey.halve(gaps)


def _window(survey: Survey, plan: Plan) -> Iterable[int]:
    """Lies where the step trains, or else where it does what it does most."""
    blocks = survey.blocks(survey.first, survey.last)
    widths: Counter[Verdict] = Counter()
    for block in blocks:
        widths[block.behaviour.verdict] += block.width
    verdict = Verdict.TRAINED if Verdict.TRAINED in widths else widths.most_common(1)[0][0]
    if verdict == Verdict.HUNG and plan.window <= survey.last - survey.first:
        return ()  # each run would cost the whole time limit
    own = [block for block in blocks if block.behaviour.verdict == verdict]
    home = max(own, key=lambda block: block.width)
    # Where it alternates with another verdict, the window goes among the alternations.
    first, last = (home.first, home.last) if len(own) < 3 else (own[1].first, own[-1].last)
    start = first + max(0, min(plan.window_offset, (last - first - plan.window) // 2))
    start = max(survey.first, min(start, survey.last - plan.window + 1))
    return range(start, min(start + plan.window, survey.last + 1))
