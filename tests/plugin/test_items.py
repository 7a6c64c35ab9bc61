"""Cases as ordinary pytest items: parametrized, named by id, marked, and seen by a hook."""

import json
import re
import tomllib
from xml.etree import ElementTree

import pytest

from user_project import Project

PARAMETRIZED = """
    import oddclip, pytest

    @pytest.mark.ours
    @oddclip.parametrize("train.py:step")
    def test_odd(case, tmp_path):
        assert tmp_path.is_dir() and case.clips and case.step.endswith("train.py:step")
        case.run().assert_passes()
"""
HOOK = """
    def pytest_oddclip_result(result, config):
        with open(config.rootpath / "seen.txt", "a") as stream:
            print(result.case, result.verdict, file=stream)
"""
FIXTURE = """
    def test_short(oddclip):
        oddclip.run("train.py:step", "100", "1s,count=2").assert_passes()
    def test_long(oddclip):
        oddclip.run("train.py:step", "1s").assert_passes()
"""
OUTPUTS = ("--oddclip-results=out.json", "--oddclip-html=out.html", "--junitxml=out.xml")
KNOWN = "--oddclip-known=known.toml"


@pytest.fixture
def crashing(project):
    project.on_short_clips("1 / 0")
    project.write("pytest.ini", "[pytest]\naddopts = --strict-markers\nmarkers = ours")
    return project


def stored(project):
    return json.loads((project.folder / "out.json").read_text())["results"]


def test_parametrize_gives_items_with_fixtures_marks_and_ids(crashing):
    crashing.write("test_own.py", PARAMETRIZED)
    done = crashing.pytest("-m", "ours and oddclip_edge", "-k", "no-samples or stereo-alone")
    assert "1 failed, 1 passed" in done.stdout
    assert "FAILED test_own.py::test_odd[no-samples]" in done.stdout
    assert "1 failed in" in crashing.pytest("--lf").stdout.replace(", ", " in ")
    assert "1 passed in" in crashing.pytest("test_own.py::test_odd[stereo-alone]").stdout


def test_parametrize_takes_functions_and_toolkits_and_tells_a_wrong_step(project):
    project.write(
        "test_own.py",
        """
        import oddclip
        def own(batch): return 1.0
        @oddclip.parametrize(own)
        def test_function(case): pass
        @oddclip.parametrize("transformers", reports=True)
        def test_toolkit(case): pass
        """,
    )
    project.write("test_wrong.py", "import oddclip\n@oddclip.parametrize('nemoo')\ndef test_it(case): pass")
    listed = project.pytest("--co", "-q").stdout
    assert "test_function[no-samples]" in listed
    assert "test_toolkit[transformers/wav2vec2-ctc-no-samples]" in listed
    assert "did you mean 'nemo'" in listed
    assert "Traceback" not in listed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "arguments", "cases"),
    [
        (PARAMETRIZED, ["-k", "no-samples or stereo-alone"], ["no-samples", "stereo-alone"]),
        (FIXTURE, [], ["100 1s,count=2", "1s"]),
        ("", ["train.py:step::no-samples", "train.py:step::stereo-alone"], ["no-samples", "stereo-alone"]),
    ],
    ids=["parametrize", "fixture", "ids"],
)
def test_every_way_in_records_excuses_and_reports_alike(crashing, source, arguments, cases):
    crashing.write("test_own.py", source)
    crashing.write("conftest.py", HOOK)
    recording = crashing.pytest(*arguments, KNOWN, "--oddclip-record", *OUTPUTS, "-n2")
    assert (recording.returncode, "1 passed, 1 xfailed" in recording.stdout) == (0, True), recording.stdout
    (entry,) = tomllib.loads((crashing.folder / "known.toml").read_text())["failure"]
    assert (entry["step"], entry["cases"]) == ("train.py:step", cases[:1])
    assert sorted((each["case"], each["known"]) for each in stored(crashing)) == [
        (cases[0], True),
        (cases[1], False),
    ]
    assert "ZeroDivisionError" in (crashing.folder / "out.html").read_text()
    verdicts = ElementTree.parse(crashing.folder / "out.xml").findall(".//property[@name='verdict']")
    assert sorted(each.get("value") for each in verdicts) == ["crashed", "trained"]
    seen = (crashing.folder / "seen.txt").read_text().splitlines()
    assert sorted(seen) == [f"{cases[0]} crashed", f"{cases[1]} trained"]

    assert re.search("1 passed, .*1 xfailed", crashing.pytest(*arguments, KNOWN).stdout)
    assert crashing.pytest(*arguments, KNOWN, "--oddclip-no-known").returncode == 1
    crashing.on_short_clips("pass")
    assert "the known failure is gone" in crashing.pytest(*arguments, KNOWN).stdout


def test_the_fixture_knows_a_failure_that_a_case_recorded(crashing):
    crashing.write("test_own.py", FIXTURE)
    crashing.call("run", "train.py:step::no-samples", "--known=known.toml", "--record")
    assert "1 passed, 1 xfailed" in crashing.pytest(KNOWN).stdout


def test_a_test_has_the_last_word_on_its_results(crashing):
    crashing.write(
        "test_own.py",
        """
        def test_expects_a_crash(oddclip):
            assert oddclip.run("train.py:step", "1").verdict == "crashed"
        def test_demands_more(oddclip):
            assert oddclip.run("train.py:step", "1s").loss > oddclip.run("train.py:step", "2s").loss
        """,
    )
    crashing.pytest(OUTPUTS[0])
    assert [bool(each["objection"]) for each in stored(crashing)] == [False, False, True]


@pytest.mark.slow
def test_printed_ids_can_be_handed_back_from_any_folder(crashing):
    inner = Project(crashing.folder / "inner")
    first = inner.pytest("--oddclip=../train.py:step", "-k=no-samples", "--oddclip-repeat=2")
    printed = re.findall(r"^FAILED (\S+::\S+)", first.stdout, re.MULTILINE)
    assert printed == ["../train.py:step::no-samples", "../train.py:step::no-samples[repeat2]"]
    assert "1 failed in" in inner.pytest(printed[0]).stdout
    status, results = inner.run_json(printed[1])
    assert (status, [(each["test"], each["seed"]) for each in results.values()]) == (1, [(printed[1], 1)])


def test_ids_of_toolkits_and_releases_select_just_themselves(project):
    listed = [line for line in project.call("run", "lhotse", "--co").stdout.splitlines() if "::" in line]
    chosen = [listed[0], next(line for line in listed if "[" in line)]
    for done in (project.call("run", "--co", *chosen), project.pytest("--co", "-q", "-m=oddclip", *chosen)):
        assert [line for line in done.stdout.splitlines() if "::" in line] == chosen


def test_a_wrong_id_is_told_in_one_line(crashing):
    for done in (crashing.call("run", "train.py:step::stero"), crashing.pytest("train.py:step::stero")):
        assert (done.returncode, "did you mean 'stereo'" in done.stdout + done.stderr) == (2, True)
    assert "file or directory not found" in crashing.pytest("test_missing.py::test_it").stderr


def test_the_shared_flags_reach_a_hand_written_test(project):
    project.step("def step(batch): return batch.seed + batch.options['offset']")
    project.write("test_own.py", "def test_it(oddclip): oddclip.run('train.py:step', '1s').assert_passes()")
    flags = ("--oddclip-seed=5", "--oddclip-option=offset=10", "--oddclip-repeat=4", "--oddclip-shard=2/2")
    assert project.pytest(*flags, OUTPUTS[0]).returncode == 0
    assert [each["loss"] for each in stored(project)] == [17, 18]
    wrong = project.pytest("--oddclip-timeout=soon")
    assert (wrong.returncode, "--oddclip-timeout" in wrong.stderr) == (2, True)


def test_a_run_in_which_every_case_is_skipped_is_no_pass(project):
    project.write("test_own.py", "def test_other(): pass")
    done = project.call("--oddclip=eesen", "-k=report or other", module="pytest", env={"ODDCLIP_EESEN": ""})
    assert (done.returncode, "every case was skipped" in done.stdout) == (2, True)


def test_after_a_timeout_the_next_test_gets_its_own_verdict(project):
    project.step(
        """
        def step(batch):
            if batch.clips[0].samples == 100:
                time.sleep(2)
            return 1 / (batch.clips[0].samples - 200)
        """
    )
    project.write(
        "test_own.py",
        """
        import pytest
        def test_warm(oddclip): oddclip.run("train.py:step", "1s")
        @pytest.mark.timeout(0.5)
        def test_slow(oddclip): oddclip.run("train.py:step", "100")
        def test_crash(oddclip): assert oddclip.run("train.py:step", "200").verdict == "crashed"
        def test_healthy(oddclip): assert oddclip.run("train.py:step", "201").loss == 1
        """,
    )
    output = project.pytest().stdout
    assert "1 failed, 3 passed" in output
    assert "FAILED test_own.py::test_slow" in output


def test_progress_leaves_a_tests_own_redirection_in_place(project):
    project.step("def step(batch): return 1.0")
    test = """
        import contextlib, io, logging

        def test_it(oddclip):
            oddclip.run("train.py:step", "1s")
            with contextlib.redirect_stdout(io.StringIO()) as output:
                logging.getLogger("oddclip").info("building")
                print("ours")
            assert output.getvalue() == "ours\\n"
    """
    project.write("test_it.py", test)
    done = project.pytest("test_it.py")
    assert (done.returncode, "building" in done.stderr) == (0, True), done.stdout
