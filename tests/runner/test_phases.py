"""Validation and ranks for a step that is a function, and which cases each of them runs."""

import pytest

import oddclip
from oddclip.errors import UsageError
from oddclip.runner.selection import select_trials
from oddclip.runner.settings import Settings

VALIDATES = """
def step(batch):
    if batch.phase == "valid":
        assert len(batch.healthy) == 4
        assert not {clip.id for clip in batch.healthy} & {clip.id for clip in batch.clips}
        return sum(1 / len(clip.text) for clip in batch.clips)
    return 1 / (not short(batch))
"""


def run(project, *clips, step="train.py:step", **settings):
    with oddclip.Session(folder=project.folder, **settings) as session:
        return session.run(step, *clips)


@pytest.mark.parametrize(
    ("phase", "clip", "expected"),
    [
        ("train", "1s,chars=0", ("trained", "train")),
        ("valid", "1s,chars=0", ("crashed", "valid")),
        ("valid", "100", ("trained", "valid")),
        ("all", "100", ("crashed", "train")),
        ("all", "1s,chars=0", ("crashed", "valid")),
    ],
)
def test_a_result_has_the_phase_that_decided_it(project, phase, clip, expected):
    project.step(VALIDATES)
    result = run(project, clip, phase=phase)
    assert (result.verdict, result.phase) == expected
    assert ("--phase valid" in result.rerun) == (result.phase == "valid")


def test_a_step_without_validation_does_not_pass_it(project):
    project.step("def step(batch): return 1.0")
    assert run(project, "1s", phase="valid").verdict == "skipped"
    assert run(project, "1s", phase="all").verdict == "trained"
    project.write("kit/toolkit.toml", '[steps.a]\nrun = "../train.py:step"\nphases = ["train"]')
    with pytest.raises(UsageError, match="has no phase valid"):
        run(project, "1s", step="kit/a", toolkits=["kit"], phase="valid")


@pytest.mark.parametrize(
    ("clips", "verdict", "used"), [("1s,count=3", "trained", 3), ("1s 100 1s", "dropped", 2)]
)
@pytest.mark.parametrize("report", ["len(own)", "[clip.id for clip in own]"])
def test_what_ranks_used_is_added_up(project, report, clips, verdict, used):
    project.step(f"""
        def step(batch):
            assert (os.environ["RANK"], os.environ["WORLD_SIZE"]) == (str(batch.rank), "2")
            own = [clip for clip in batch.clips[batch.rank :: batch.ranks] if clip.samples > 400]
            return {{"loss": 1.0 if own else None, "used": {report}}}
    """)
    result = run(project, *clips.split(), ranks=2)
    assert (result.verdict, result.used, result.ranks) == (verdict, used, 2)


def test_a_fault_of_any_rank_counts(project):
    project.on_short_clips('return float("nan") if batch.rank == 2 else 1.0')
    assert run(project, "100", ranks=3).verdict == "nonfinite"


def test_cases_about_validation_and_ranks_wait_to_be_asked_for_and_their_ids_run_them(project):
    project.step(VALIDATES)

    def names(*chosen, **settings):
        tests = select_trials(chosen or ["train.py:step"], Settings(base=project.folder, **settings))
        return {test.name: test.phase for test in tests}

    plain, both = names(), names(phase="all", ranks=2)
    assert set(plain.values()) == {"train"}
    assert not {"one-empty-reference", "fewer-clips-than-ranks"} & set(plain)
    assert set(both) > {*plain, *(f"{name}[valid]" for name in plain), "one-empty-reference"}
    for name in ("all-tiny", "all-tiny[valid]", "one-empty-reference", "fewer-clips-than-ranks"):
        assert names(f"train.py:step::{name}") == {name: both[name]}
