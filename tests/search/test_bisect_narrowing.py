import math

from hypothesis import given, settings
from hypothesis import strategies as st

from oddclip.search.bisect import change_in, next_to_try


def search(answers, start):
    seen = {}
    while (position := next_to_try(len(answers), start, seen)) is not None:
        assert position not in seen
        seen[position] = answers[position]
    return seen


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(["crashed", "trained", None]), min_size=1, max_size=30), st.data())
def test_a_change_is_between_neighbours_and_is_found_whenever_the_ends_differ(answers, data):
    start = data.draw(st.integers(0, len(answers) - 1))
    change = change_in(search(answers, start))
    testable = [answer for answer in answers if answer]
    if change:
        old, new = change
        assert {answers[old], answers[new]} == {"crashed", "trained"}
        assert not any(answers[old + 1 : new])
    else:
        assert len({*testable[:1], *testable[-1:], answers[start]} - {None}) <= 1


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 199), st.integers(0, 199))
def test_it_takes_a_logarithmic_number_of_runs(fixed_at, start):
    seen = search(["crashed"] * fixed_at + ["trained"] * (200 - fixed_at), start)
    assert change_in(seen) == (fixed_at - 1, fixed_at)
    assert len(seen) <= 3 + math.ceil(math.log2(200))


def test_a_long_run_of_broken_old_releases_is_not_walked_through():
    seen = search([None] * 100 + ["trained"] * 60 + ["crashed"] * 40, start=199)
    assert change_in(seen) == (159, 160)
    assert len(seen) < 15
