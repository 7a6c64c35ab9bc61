"""The sweep against made-up steps, whose truth is known at every length."""

import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddclip.clips.clip import SyntheticClip
from oddclip.judge.verdict import Verdict
from oddclip.reports.sweep import SweepComparison, advise, plot
from oddclip.runner.job import Job
from oddclip.search.core import Behaviour, Search
from oddclip.search.sweep.chart import LengthMap, draw_chart
from oddclip.search.sweep.explore import SweptBatch, explore
from search.planted import PlantedPool

TRAINS = Behaviour(Verdict.TRAINED)
KERNEL = Behaviour(Verdict.CRASHED, "kernel")
MASK = Behaviour(Verdict.CRASHED, "mask")
REFUSED = Behaviour(Verdict.REJECTED, "too short")
SUBJECT = SweptBatch(SyntheticClip(0, chars=1))

quick = settings(derandomize=True, max_examples=30, deadline=None, database=None)


def sweep(truth, first=0, last=480000, most_runs=1000, seeded=False):
    """Every chart is checked for what must hold whatever the step does."""
    pool = PlantedPool(lambda job: truth(job.clips[0].samples, *([job.seed] if seeded else [])))
    search = Search(pool, "sweeping", runs=most_runs)
    known = LengthMap(search, lambda length, seed: Job(None, SUBJECT.batch(length), seed=seed), first, last)
    with search:
        explore(known, SUBJECT.strategy())
    chart = draw_chart(known)
    asked = [job.clips[0].samples for job in pool.asked]
    assert len(set(pool.asked)) == len(asked)
    assert chart.runs == len(asked) <= most_runs
    assert first <= min(asked) <= max(asked) <= last
    assert [each.first for each in chart.stretches] == [first] + [
        each.last + 1 for each in chart.stretches[:-1]
    ]
    assert chart.stretches[-1].last == last
    unresolved = sum(each.width for each in chart.stretches if each.kind == "unresolved")
    assert sum(each.last - each.first + 1 for each in chart.ranges) + unresolved == last - first + 1
    for each in chart.ranges:
        if each.evidence == "run":
            assert set(range(each.first, each.last + 1)) <= known.seen.keys()
    return chart


def ranges(chart):
    return [(each.first, each.last, each.behaviour) for each in chart.ranges]


def assert_exact(chart, truth):
    assert "unresolved" not in [each.kind for each in chart.stretches]
    for first, last, behaviour in ranges(chart):
        assert all(truth(n) == behaviour for n in range(first, last + 1))


def luck(n):
    return hashlib.sha256(str(n).encode()).digest()[0] / 256


def wav2vec2(n):
    return KERNEL if n < 400 else MASK if n < 3280 else TRAINS


def test_two_limits():
    chart = sweep(wav2vec2)
    assert ranges(chart) == [(0, 399, KERNEL), (400, 3279, MASK), (3280, 480000, TRAINS)]
    assert {each.evidence for each in chart.ranges} == {"inferred"}
    assert (chart.bands, advise(chart, SUBJECT).text) == ([], "trains from 3280 samples, 0.205 s")


@quick
@given(st.sets(st.integers(1, 480000) | st.integers(1, 600), max_size=8))
def test_any_limits_are_found_to_the_sample(limits):
    chart = sweep(lambda n: Behaviour(Verdict.CRASHED, str(sum(n >= limit for limit in limits))))
    assert [each.first for each in chart.ranges] == [0, *sorted(limits)]


def test_advice_in_seconds_is_rounded_to_the_safe_side():
    chart = sweep(lambda n: TRAINS if 401 <= n <= 320003 else KERNEL)
    assert advise(chart, SUBJECT).text == "trains from 401 samples, 0.0251 s, up to 320003 samples, 20.0001 s"


def test_a_few_islands_are_ranges_and_no_scatter():
    def truth(n):
        return MASK if 1000 < n < 2000 or 9000 < n < 14000 or 100000 < n < 150000 or n > 400000 else TRAINS

    assert_exact(sweep(truth), truth)


@pytest.mark.parametrize(
    ("period", "fails"),
    [
        (160, lambda n: (n - 400) % 160 > 156),
        (160, lambda n: n % 160 in (3, 5, 7, 150)),
        (160, lambda n: 8000 < n < 60000 and n % 160 > 156),
        (2, lambda n: n % 2),
        (383, lambda n: n % 383 == 200),
        (640, lambda n: n // 160 % 4 == 3),
        (7777, lambda n: n % 7777 < 1500),
        (16000, lambda n: n % 16000 == 0),
    ],
)
def test_a_periodic_failure_is_resolved_in_full(period, fails):
    def truth(n):
        return KERNEL if n < 400 else MASK if fails(n) else TRAINS

    chart = sweep(truth, last=70000)
    assert [each.period for each in chart.stretches if each.period] == [period]
    assert_exact(chart, truth)
    assert "periodic" in {each.evidence for each in chart.ranges}


@quick
@given(st.integers(8, 512), st.integers(1, 5), st.integers(0, 511), st.integers(0, 5000), st.booleans())
def test_any_period_up_to_the_window_is_found(period, width, phase, least, same_signature):
    def truth(n):
        return (
            KERNEL
            if n < least
            else TRAINS
            if (n + phase) % period >= width
            else KERNEL
            if same_signature
            else MASK
        )

    assert_exact(sweep(truth, last=30000), truth)


@pytest.mark.parametrize("grain", [1, 160])
@pytest.mark.parametrize("short", [KERNEL, MASK])
def test_scattered_failures_get_a_share_and_no_made_up_limits(grain, short):
    def truth(n):
        return short if n < 400 else MASK if luck(n // grain) < 0.2 else TRAINS

    chart = sweep(truth)
    assert [each.kind for each in chart.stretches] == ["uniform", "scattered"]
    assert {each.behaviour: each.share for each in chart.stretches[1].shares}[MASK] == pytest.approx(
        0.2, abs=0.1
    )
    for each in chart.ranges:
        assert each.evidence == "sampled" or {truth(n) for n in range(each.first, each.last + 1)} == {
            each.behaviour
        }
    assert advise(chart, SUBJECT).first is None


@quick
@given(st.lists(st.sampled_from([TRAINS, KERNEL, MASK]), min_size=1, max_size=60), st.integers(0, 1000))
def test_a_small_range_is_run_whole(table, first):
    chart = sweep(lambda n: table[n - first], first, first + len(table) - 1)
    assert_exact(chart, lambda n: table[n - first])
    assert {each.evidence for each in chart.ranges} == {"run"}


def test_a_limit_that_moves_with_the_seed_is_a_band():
    chart = sweep(lambda n, seed: wav2vec2(n * (100, 110, 90)[seed % 3] // 100), seeded=True)
    assert [(band.limit, band.lowest, band.highest) for band in chart.bands] == [
        (400, 364, 445),
        (3280, 2982, 3645),
    ]
    assert advise(chart, SUBJECT).first == 3645


@quick
@given(st.integers(2, 800), st.sampled_from([0, 0.02, 0.5]))
def test_a_sweep_that_is_cut_short_claims_nothing_false_of_what_it_ran(most_runs, share):
    def truth(n):
        return KERNEL if luck(n) < share else wav2vec2(n)

    chart = sweep(truth, most_runs=most_runs)
    assert all(truth(each.first) == each.behaviour for each in chart.ranges if each.evidence != "sampled")
    assert plot(chart, "samples").count("\n") >= 3


def against(before, after):
    comparison = SweepComparison.of(sweep(before, last=20000), sweep(after, last=20000))
    return comparison.clean, [(each.first, each.last, each.change) for each in comparison.changes]


@pytest.mark.parametrize(
    ("guard", "is_clean", "changes"),
    [
        (3280, True, [(0, 3279, "guarded")]),
        (3279, False, [(0, 3278, "guarded"), (3279, 3279, "still fails")]),
        (3281, False, [(0, 3279, "guarded"), (3280, 3280, "too strict")]),
    ],
)
def test_a_guard_must_fire_exactly_where_the_crash_was(guard, is_clean, changes):
    assert against(wav2vec2, lambda n: REFUSED if n < guard else wav2vec2(n)) == (is_clean, changes)


def test_a_new_failure_and_a_mended_one():
    assert against(wav2vec2, lambda n: KERNEL if n > 19000 else TRAINS) == (
        False,
        [(0, 3279, "mended"), (19001, 20000, "broken")],
    )


def test_of_a_scatter_only_what_was_run_is_compared():
    is_clean, changes = against(
        lambda n: MASK if luck(n) < 0.2 else TRAINS, lambda n: REFUSED if luck(n) < 0.2 else TRAINS
    )
    assert is_clean
    assert {kind for _, _, kind in changes} == {"guarded"}


def test_the_plot_shows_each_behaviour_where_it_is():
    assert plot(sweep(wav2vec2, 394, 405), "samples").splitlines()[:4] == [
        "  crashed 1 |######      |",
        "  crashed 2 |      ######|",
        "  runs      |^^^^^^^^^^^^|",
        "  samples    394   400",
    ]
