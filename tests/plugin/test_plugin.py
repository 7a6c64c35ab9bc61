import json
from xml.etree import ElementTree

CASES = "around-a-hop or stereo and not fitted"


def test_a_project_that_does_not_ask_gets_nothing(project):
    project.write(
        "test_own.py",
        """
        import sys
        def test_light():
            assert not {"numpy", "soundfile", "msgspec", "oddclip.api.session"} & set(sys.modules)
        """,
    )
    done = project.pytest("-p", "no:hypothesispytest")
    assert "collected 1 item" in done.stdout
    assert done.returncode == 0, done.stdout


def test_the_fixture_runs_under_xdist(project):
    project.on_short_clips("raise ValueError(short(batch)[0].id + ' is too short')")
    project.write(
        "test_own.py",
        """
        import pytest
        def own_step(batch):
            return batch.options["loss"]
        @pytest.mark.parametrize("length", [0, "10ms", 999])
        def test_short(oddclip, length):
            oddclip.run("train.py:step", length, "3.2s,count=2").assert_rejected(match="too short")
        def test_function(oddclip):
            assert oddclip.run(own_step, "1s", options={"loss": 3}).loss == 3
        def test_wrong_expectation(oddclip):
            oddclip.run("train.py:step", "1s").assert_rejected()
        def test_wrong_clip(oddclip):
            oddclip.run("train.py:step", "1s,singal=dc").assert_passes()
        """,
    )
    output = project.pytest("-n", "2").stdout
    assert "2 failed, 4 passed" in output
    assert "expected a clear validation error" in output
    assert "did you mean 'signal'" in output


def test_cases_are_tests_like_any_other(project):
    project.on_short_clips("1 / 0")
    first = project.pytest("--oddclip=train.py:step", "-k", CASES, "--junitxml=report.xml")
    assert "2 failed, 3 passed" in first.stdout
    failures = ElementTree.parse(project.folder / "report.xml").findall(".//testcase[failure]")
    assert [case.get("name") for case in failures] == ["around-a-hop-159", "around-a-hop-160"]
    assert "rerun    oddclip try train.py:step 159" in failures[0].find("failure").text
    again = project.pytest("--oddclip=train.py:step", "--lf", "-x")
    assert "1 failed" in again.stdout
    assert "passed" not in again.stdout


def test_run_ignores_the_folders_pytest_settings(project):
    project.on_short_clips("pass")
    project.write("conftest.py", "raise SystemExit('imported')")
    project.write("pytest.ini", "[pytest]\naddopts = --no-such-flag")
    project.write("test_own.py", "def test_stereo(): assert False")
    before = sorted(project.folder.iterdir())
    status, results = project.run_json("train.py:step", "-k", "stereo and not fitted", "-n", "2")
    assert (status, list(results)) == (0, ["stereo", "stereo-alone", "stereo-beside-mono"])
    assert sorted(project.folder.iterdir()) == before


def test_a_run_in_which_nothing_ran_exits_2(project):
    project.on_short_clips("pass")
    assert project.call("run", "train.py:step", "-k", "no-such-case").returncode == 2
    done = project.call("run", "eesen", "-k", "report", env={"ODDCLIP_EESEN": ""})
    assert done.returncode == 2
    assert "set ODDCLIP_EESEN" in done.stdout


def test_shards_merge_into_the_whole_run(project):
    project.on_short_clips("1 / 0")
    for index in (1, 2):
        project.call("run", "train.py:step", "-k", CASES, f"--shard={index}/2", f"--results={index}.json")
    merged = project.call("merge", "2.json", "1.json", "--json")
    verdicts = [(result["case"], result["verdict"]) for result in json.loads(merged.stdout)["results"]]
    status, whole = project.run_json("train.py:step", "-k", CASES)
    assert (merged.returncode, verdicts) == (
        status,
        [(case, each["verdict"]) for case, each in whole.items()],
    )
    lacking = project.call("merge", "1.json")
    assert lacking.returncode == 2
    assert "shard 2/2" in lacking.stderr


def test_repeat_shows_a_failure_that_comes_and_goes_as_a_rate(project):
    project.on_short_clips("1 / (batch.seed % 4)")
    done = project.call("run", "train.py:step", "-k", "no-samples", "--repeat", "8")
    assert done.returncode == 1
    assert "fails in 2 of 8 runs (25%), with seed 0, 4" in done.stdout


def test_the_rerun_command_repeats_a_case_whose_options_would_spoil_the_control(project):
    project.step("def step(batch): return 1 / batch.options.get('width', 1)")
    project.write(
        "own.toml", '[[case]]\nid = "ours"\nwhy = "No width."\nclips = ["1s"]\noptions = { width = 0 }'
    )
    _, first = project.run_json("train.py:step", "--cases=own.toml", "-k=ours")
    _, again = project.run_json(*first["ours"]["rerun"].split()[2:])
    assert first["ours"]["verdict"] == again["ours"]["verdict"] == "crashed"
