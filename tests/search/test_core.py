"""The boundary search on made-up answers, and the search core on real workers."""

import math
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddclip import Session
from oddclip.clips.clip import SyntheticClip
from oddclip.runner.job import Job
from oddclip.search.core import (
    Limit,
    Search,
    Stop,
    cut_points,
    find_boundary,
    find_boundary_in_waves,
    open_gaps,
    same_failure,
)

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
numbers = st.integers(-1000, 10**7) | st.integers(0, 40)
ends = st.tuples(numbers, numbers).filter(lambda pair: pair[0] != pair[1])

STEP = """
import time

def step(batch):
    samples = batch.clips[0].samples
    time.sleep({7: 600, 8: 0.6}.get(samples, 0))
    return [][0] if samples < 100 else 1 / 0 if samples < 400 else 1.0
"""


@seeded
@given(ends, st.data())
def test_a_single_boundary_is_found_in_a_logarithmic_number_of_calls(pair, data):
    inside, outside = pair
    reach = data.draw(st.integers(0, abs(outside - inside) - 1))
    asked = []
    found = find_boundary(lambda n: asked.append(n) or abs(n - inside) <= reach, inside, outside)
    assert found == (inside + reach if outside > inside else inside - reach)
    assert len(asked) <= math.ceil(math.log2(abs(outside - inside)))


@seeded
@given(ends, st.randoms(), st.integers(2, 9), st.none() | st.integers(1, 99), st.lists(numbers, max_size=5))
def test_whatever_the_answers_it_ends_between_a_true_and_a_false_one(pair, rng, parts, stride, first):
    inside, outside = pair
    answers = {inside: True, outside: False}

    def hold(wave):
        assert all(min(pair) < number < max(pair) for number in wave)
        assert list(wave) == sorted(set(wave), key=lambda number: abs(number - inside))
        for number in wave:
            assert number not in answers
            answers[number] = rng.random() < 0.6
            yield answers[number]

    found = find_boundary_in_waves(hold, inside, outside, parts=parts, stride=stride, first=first)
    assert (answers[found], answers[found + (1 if outside > inside else -1)]) == (True, False)


@seeded
@given(st.integers(0, 9**6 - 1))
def test_wide_waves_are_few(limit):
    waves = []
    found = find_boundary_in_waves(
        lambda wave: waves.append(wave) or [n <= limit for n in wave], 0, 9**6, parts=9
    )
    assert (found, len(waves)) == (limit, 6)


@seeded
@given(st.integers(0, 1000))
def test_galloping_costs_by_the_distance_to_the_boundary_and_not_by_the_range(limit):
    asked = []
    assert find_boundary(lambda n: asked.append(n) or n <= limit, 0, 10**12, stride=1) == limit
    assert len(asked) <= 2 * math.log2(limit + 1) + 1


@seeded
@given(st.sets(st.integers(1, 10**5), max_size=6))
def test_cutting_the_open_gaps_finds_every_boundary(limits):
    def answer(number):
        return sum(number >= limit for limit in limits)

    tried = {0, 10**5}
    while gaps := open_gaps((number, answer(number)) for number in tried):
        tried.update(point for gap in gaps for point in cut_points(*gap))
    assert {number for limit in limits for number in (limit - 1, limit)} <= tried


@pytest.mark.parametrize(("side", "seconds"), [("least", 0.0251), ("most", 0.025)])
def test_a_limit_rounds_to_its_safe_side(side, seconds):
    assert Limit(side, 401).seconds == seconds


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "train.py").write_text(STEP)
    with Session(folder=folder, workers=2) as session:
        yield session


@pytest.fixture
def job(session):
    return lambda samples: Job(session.step("train.py:step"), (SyntheticClip(samples),))


def test_a_job_runs_once_unless_a_second_opinion_is_asked_for(session, job):
    search = Search(session.pool, "testing")
    first, again, alike, other = search.run_all([job(1), job(1), job(2), job(100)])
    assert (search.runs, search.run(job(1)) is first is again) == (3, True)
    assert (same_failure(first, alike), same_failure(first, other)) == (True, False)
    assert (search.run(job(1), memo=False) is first, search.runs) == (False, 4)


def test_a_boundary_is_found_on_the_workers(session, job):
    assert Search(session.pool, "testing").boundary(job, lambda result: result.passed, 420, 380) == 400


def test_the_runs_that_the_budget_allows_are_made_and_kept(session, job):
    found = []
    with Search(session.pool, "testing", runs=2) as search:
        for index, _ in search.run_each([job(1), job(2), job(3)]):
            found.append(index)
    assert (sorted(found), search.stopped, search.runs_left) == ([0, 1], Stop.OUT_OF_RUNS, 0)


def test_a_patient_search_sees_its_last_run_end(session, job):
    with Search(session.pool, "testing", seconds=0.3, patient=True) as search:
        for samples in (1, 8, 2):
            search.run(job(samples))
    assert (search.runs, search.stopped) == (2, Stop.OUT_OF_TIME)


def test_ctrl_c_is_a_reason_to_stop_and_an_error_is_not(session):
    with Search(session.pool, "testing") as search:
        raise KeyboardInterrupt
    assert search.stopped == Stop.INTERRUPTED
    with pytest.raises(ZeroDivisionError), search:
        raise ZeroDivisionError


def test_a_run_that_outlasts_the_budget_is_abandoned(session, job):
    with Search(session.pool, "testing", seconds=0.3) as search:
        search.run(job(1))
        started = time.monotonic()
        search.run(job(7))
    assert (search.runs, search.stopped, time.monotonic() - started < 30) == (1, Stop.OUT_OF_TIME, True)
    session.close()
