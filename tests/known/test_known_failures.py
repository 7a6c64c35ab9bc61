"""A baseline in a user's project: it excuses what it lists, and nothing else."""

import tomllib

import pytest

import oddclip

CRASH = "1 / 0"
RUN = ("train.py:step", "--known", "known.toml", "-k", "around-a-hop or healthy-mixed")
CASE = "around-a-hop-159"


@pytest.fixture
def baseline(project):
    project.on_short_clips(CRASH)
    assert project.call("run", *RUN, "--record").returncode == 0
    return project.folder / "known.toml"


def test_a_known_failure_is_green_and_still_told(project, baseline):
    done = project.call("run", *RUN)
    assert done.returncode == 0
    assert "KNOWN train.py: 1 defect (2 of " in done.stdout
    assert "ZeroDivisionError" in done.stdout
    assert project.call("run", *RUN, "--no-known").returncode == 1


@pytest.mark.parametrize(("body", "objection"), [("[][1]", "changed"), ("pass", "is gone")])
def test_a_known_failure_that_changes_or_goes_fails_the_run(project, baseline, body, objection):
    project.on_short_clips(body)
    status, results = project.run_json(*RUN)
    assert (status, results[CASE]["known"]) == (1, False)
    assert objection in results[CASE]["objection"]


def test_an_error_is_never_excused_or_recorded(project, baseline):
    recorded = baseline.read_text()
    project.step(f"def step(batch):\n    {CRASH}")  # the very same signature, now in the control too
    status, results = project.run_json(*RUN, "--record")
    assert (status, results[CASE]["verdict"], results[CASE]["known"]) == (3, "error", False)
    assert baseline.read_text() == recorded


@pytest.mark.parametrize(
    ("body", "status", "known"),
    [
        (CRASH, 0, True),
        ("1.0 / 0", 0, True),  # "float division by zero"
        ("pass", 0, False),
        ("undefined", 1, False),
        ("raise ZeroDivisionError('the learning rate schedule is empty')", 1, False),
        ("short(None)", 1, False),
    ],
)
def test_outside_its_scope_an_entry_excuses_only_the_same_failure(project, baseline, body, status, known):
    project.on_short_clips(body)
    found, results = project.run_json(*RUN, "-o", "precision=bf16")
    assert (found, results[CASE]["known"]) == (status, known)


def test_an_intermittent_failure_may_pass(project, baseline):
    baseline.write_text(baseline.read_text().replace("cause =", "intermittent = true\ncause ="))
    project.on_short_clips("pass")
    assert project.call("run", *RUN).returncode == 0


def test_recording_keeps_what_did_not_run_and_every_written_word(project, baseline):
    baseline.write_text(baseline.read_text().replace('cause = ""', '# ask the team\ncause = "No guard."'))
    assert project.call("run", *RUN, "-k", "no-samples", "--record", "-n", "2").returncode == 0
    (entry,) = tomllib.loads(baseline.read_text())["failure"]
    assert (entry["cause"], entry["cases"]) == ("No guard.", [CASE, "around-a-hop-160", "no-samples"])
    assert "# ask the team" in baseline.read_text()


def test_recording_a_fix_makes_the_run_green_again(project, baseline):
    project.on_short_clips("pass")
    assert project.call("run", *RUN, "--record").returncode == 0
    assert not tomllib.loads(baseline.read_text()).get("failure")
    assert project.call("run", *RUN).returncode == 0


def test_against_catches_a_guard_that_is_too_strict(project):
    project.on_short_clips("pass")
    selection = ("train.py:step", "-k", CASE)
    assert project.call("run", *selection, "--results", "before.json").returncode == 0
    project.on_short_clips("raise ValueError('the audio is too short')")
    assert project.call("run", *selection).returncode == 0
    status, results = project.run_json(*selection, "--against", "before.json")
    assert (status, results[CASE]["objection"]) == (1, "it trained in the earlier run, and is now rejected")


@pytest.mark.parametrize(
    ("demand", "status"),
    [('expect = "trained"', 1), ('expect = "rejected"\nmatch = "long"', 1), ('expect = "rejected"', 0)],
)
def test_a_case_may_demand_more_than_passing(project, demand, status):
    project.on_short_clips("raise ValueError('the audio is too short')")
    project.write("own.toml", f'[[case]]\nid = "ours"\nwhy = "A guard."\nclips = ["5"]\n{demand}')
    assert project.call("run", "train.py:step", "--cases", "own.toml", "-k", "ours").returncode == status


def test_a_session_needs_the_file_that_it_was_given_and_knows_what_it_recorded(project):
    project.on_short_clips("[][0]")
    with oddclip.Session(folder=project.folder, known="known.toml") as session:
        with pytest.raises(oddclip.UsageError, match="no such file of known failures"):
            session.run("train.py:step", "1")
        case = f"{project.folder}/train.py:step::no-samples"
        assert session.run_cases(case, record=True).exit_status == 0
        assert session.run_cases(case).exit_status == 0
        assert session.run("train.py:step", "1").known
