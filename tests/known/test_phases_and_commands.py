"""Each phase, each number of ranks and each command has a record of its own in one file."""

import tomllib

import pytest

import oddclip

STEP, CASE = "train.py:step", "around-a-hop-159"
SCRIPT = """
import json, sys
rows = [json.loads(line) for line in open(sys.argv[1])]
if any(row["duration"] < 0.05 for row in rows):
    {}
"""
COMMAND = "python script.py {nemo}"


def run(project, step=STEP, flags=None, **settings):
    with oddclip.Session(folder=project.folder, known="known.toml", workers=1, **settings) as session:
        return session.run_cases(f"{step}::{CASE}", **flags or {})


def entries(project, key):
    return tomllib.loads((project.folder / "known.toml").read_text()).get(key, [])


@pytest.mark.parametrize("other", [{"phase": "valid"}, {"ranks": 2}])
def test_a_failure_is_known_only_where_it_was_recorded(project, other):
    project.step("def step(batch):\n    return len(batch.phase) / (not short(batch))")
    run(project, flags={"record": True})
    assert run(project, **other).exit_status == 1
    with oddclip.Session(folder=project.folder, known="known.toml", **other) as session:
        assert not session.run(STEP, "5").known
    run(project, flags={"record": True}, **other)
    first, second = entries(project, "failure")
    assert second == first | other
    project.step("def step(batch):\n    return float(len(batch.phase))")
    assert run(project, flags={"prune": True}, **other).exit_status == 0
    assert entries(project, "failure") == [first]


def test_phases_that_differ_are_neither_intermittent_nor_compared(project):
    project.step("def step(batch):\n    return 1 / (batch.phase == 'train' or not short(batch))")
    run(project, flags={"results": "train.json", "record": True})
    done = project.call("run", STEP, "-k", CASE, "--phase=all", "--against=train.json")
    assert f"{CASE}; crashed in validation" in done.stdout
    assert not any(words in done.stdout for words in ("INTERMITTENT", "trained in the earlier run"))


@pytest.mark.parametrize(("step", "filed"), [(COMMAND, "command-"), ("ours", "ours")])
def test_a_command_is_filed_under_its_name_or_its_digest(project, step, filed):
    project.write("pyproject.toml", f'[tool.oddclip.commands]\nours = "{COMMAND} --named"\n')
    project.write("script.py", SCRIPT.format("pass"))
    assert run(project, step, {"record": True}).exit_status == 0
    assert [entry["step"][: len(filed)] for entry in entries(project, "passes")] == [filed]
    project.write("script.py", SCRIPT.format("raise ValueError('the audio is too short')"))
    assert "it trained when it was recorded" in run(project, step).results[0].objection


def test_a_released_baseline_gives_a_command_no_grace(project):
    project.write("known.toml", "format = 1\n")
    project.write("script.py", SCRIPT.format("raise RuntimeError('invalid audio') from NameError('x')"))
    ended = run(project, COMMAND)
    assert (ended.exit_status, ended.results[0].verdict) == (1, "crashed")
