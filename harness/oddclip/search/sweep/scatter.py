"""Failures that come and go with no period, such as those that hang on how a float rounds."""

from collections import Counter
from collections.abc import Sequence

from oddclip.clips.synthesis import Rng
from oddclip.search.sweep.findings import Behaviour, Block, Scatter
from oddclip.search.sweep.survey import Survey

_LEAST_RETURNS = 3  # a behaviour that has this many blocks may be scattered
_MANY_BLOCKS = 16
_SAMPLE = 100
_BY_CHANCE = 0.001
_STEPS_BACK = (1, 2, 3, 5, 9, 17, 41, 101, 251, 601)


def find_scatters(survey: Survey) -> None:
    for span in survey.plain_spans():
        for group in _alternations(survey.blocks(*span)):
            first, last = group[0].first, group[-1].last
            chance = Rng("scatter", first)
            size = min(_SAMPLE, survey.runs_left // 2)
            survey.probe_spread([chance.between(first, last) for _ in range(size)])
            # A few real ranges stay few under more runs; a scatter keeps breaking up.
            if len(survey.blocks(first, last)) <= _MANY_BLOCKS and survey.resolve(first, last, _MANY_BLOCKS):
                continue
            scatter = _without_solid_ends(survey, survey.blocks(first, last))
            survey.scatters.append(scatter)
            survey.probe([scatter.first - 1, scatter.last + 1])


def _alternations(blocks: Sequence[Block]) -> list[Sequence[Block]]:
    """The stretches from a behaviour's first block to its last, joined where they overlap."""
    counts = Counter(block.behaviour for block in blocks)
    ends = {block.behaviour: index for index, block in enumerate(blocks)}
    groups = []
    start = reach = 0
    for index, block in enumerate(blocks):
        reach = max(reach, ends[block.behaviour])
        if index == reach:
            group = blocks[start : index + 1]
            if any(counts[each.behaviour] >= _LEAST_RETURNS for each in group):
                groups.append(group)
            start = reach = index + 1
    return groups


def shares(survey: Survey, first: int, last: int) -> dict[Behaviour, float]:
    """Of the fairly chosen runs, unless all lengths were run. Commonest first."""
    lengths = survey.lengths(first, last)
    if len(lengths) <= last - first:
        lengths = [length for length in lengths if length in survey.spread] or lengths
    counts = Counter(survey.seen[length] for length in lengths)
    return {behaviour: count / len(lengths) for behaviour, count in counts.most_common()}


def _without_solid_ends(survey: Survey, blocks: list[Block]) -> Scatter:
    """Leaves out a block at either end that holds too many like runs to be part of the scatter."""
    share = shares(survey, blocks[1].first, blocks[-2].last)

    def is_solid(block: Block) -> bool:
        runs = len(survey.spread.intersection(survey.lengths(block.first, block.last)))
        return max(share.get(block.behaviour, 0), 0.05) ** runs < _BY_CHANCE

    first, last = blocks[0].first, blocks[-1].last
    return Scatter(
        _end_of_solid(survey, first, last) + 1 if is_solid(blocks[0]) else first,
        _end_of_solid(survey, last, first) - 1 if is_solid(blocks[-1]) else last,
    )


def _end_of_solid(survey: Survey, start: int, toward: int) -> int:
    """Bisection alone can land on a like length inside the scatter, so the lengths before it are run too."""
    way = 1 if toward > start else -1
    while True:
        solid, following = survey.blocks(*sorted((start, toward)))[::way][:2]
        end, beyond = (solid.last, following.first) if way > 0 else (solid.first, following.last)
        runs = survey.runs
        if abs(beyond - end) > 1:
            survey.probe([(end + beyond) // 2])
        else:
            survey.probe(end - way * back for back in _STEPS_BACK if back < solid.width)
        if survey.runs == runs:
            return end
