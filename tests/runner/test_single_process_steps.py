"""A step that does not train across ranks is never reported as if it did."""

import pytest

import oddclip


def run(project, step, **settings):
    project.step("def step(batch): return 1.0")
    project.write("kit/toolkit.toml", '[steps.a]\nrun = "../train.py:step"\ndistributed = false')
    with oddclip.Session(folder=project.folder, toolkits=["kit"], **settings) as session:
        return session.run(step, "1s,count=2")


@pytest.mark.parametrize("step", ["kit/a", "kaldi/chain"])
def test_a_step_of_one_process_is_skipped_under_ranks(project, step):
    result = run(project, step, ranks=2)
    assert (result.verdict, result.reason_code) == ("skipped", "not_distributed")


def test_it_runs_as_one_rank(project):
    assert run(project, "kit/a", ranks=1).verdict == "trained"


def test_ranks_that_never_meet_are_noted(project):
    result = run(project, "train.py:step", ranks=2)
    assert result.verdict == "trained"
    assert any("no process group" in note for note in result.notes)
