import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddclip.errors import UsageError
from oddclip.runner.selection import Shard


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 400), max_size=12), st.integers(1, 20))
def test_shards_are_complete_disjoint_and_balanced(sizes, count):
    groups = [toolkit for toolkit, size in enumerate(sizes) for _ in range(size)]
    spans = [Shard(index, count).span(groups) for index in range(1, count + 1)]
    assert [position for span in spans for position in span] == list(range(len(groups)))
    even = len(groups) / count
    assert all(abs(len(span) - even) <= 0.2 * even + 1 for span in spans)


def test_a_toolkit_stays_together_where_it_can():
    assert Shard(1, 2).span(["a"] * 105 + ["b"] * 95) == range(105)
    assert Shard(1, 2).span(["a"] * 150 + ["b"] * 50) == range(100)


@pytest.mark.parametrize("text", ["0/2", "3/2", "1", "a/b", "1/0"])
def test_a_wrong_shard_is_refused(text):
    with pytest.raises(UsageError, match="I/N"):
        Shard.parse(text)
