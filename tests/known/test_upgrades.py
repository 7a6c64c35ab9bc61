"""What release 0.1.0 recorded stays green, and still catches what is truly new."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

import oddclip
from oddclip.cases.case import EDITION
from oddclip.known.failures import read_baseline

STEP = "train.py:step"
REJUDGED = {
    "old-catch-all": "crashed",
    "old-chatter": "dropped",
    "old-chinese": "rejected",
    "old-counted": "filtered",
}
OLD = [*REJUDGED, "old-crash", "old-guard", "old-healthy", "old-rate"]
ADDED = '[[case]]\nid = "added-{}"\nwhy = "Newer."\nclips = ["1", "{}s"]\neach = [1, 2]\nsince = 2\n'
OWN = '[[case]]\nid = "own"\nwhy = "The user has just written it."\nclips = ["1"]\n'
FLAGS = ("--cases=cases.toml", "--cases=more.toml", "-k", "old- or added-")


@pytest.fixture
def old(project):
    shutil.copytree(Path(__file__).with_name("first_edition"), project.folder, dirs_exist_ok=True)
    project.write("more.toml", ADDED + OWN)
    return project


def run(project, *cases, known="known.toml", no_probes=False, **flags):
    settings = {"known": known, "cases": ["cases.toml", "more.toml"], "workers": 1}
    with oddclip.Session(folder=project.folder, no_probes=no_probes, **settings) as session:
        return session.run_cases(*(f"{STEP}::{case}" for case in cases), **flags)


def edit_step(project, before, after):
    source = (project.folder / "train.py").read_text()
    assert before in source
    project.write("train.py", source.replace(before, after))


@pytest.mark.slow
def test_a_released_baseline_stays_green_and_every_output_lists_what_the_upgrade_found(old):
    summary, before = old.folder / "summary.md", (old.folder / "known.toml").read_text()
    outputs = ("--results=run.json", "--html=run.html", "--junitxml=junit.xml", "--github")
    done = old.call(
        "run", STEP, *FLAGS, "--known=known.toml", *outputs, env={"GITHUB_STEP_SUMMARY": str(summary)}
    )
    merged = old.call("merge", "run.json")
    assert (done.returncode, merged.returncode, (old.folder / "known.toml").read_text()) == (0, 0, before)
    for text in (done.stdout, merged.stdout):
        assert "UPGRADE train.py: 4 defects (5 of 10 cases)" in text
        assert "from the upgrade, 0 new" in text
    assert "remembers no passes until --record" in done.stdout
    assert ("::warning " in done.stdout, "::error" in done.stdout) == (True, False)
    for name in ("summary.md", "run.html", "junit.xml", "run.json"):
        assert "the case is new since the baseline was recorded" in (old.folder / name).read_text()


def test_messages_that_are_judged_anew_fail_nothing_until_they_are_recorded(old):
    ended = run(old, *REJUDGED)
    assert (ended.exit_status, {each.case: each.verdict for each in ended.results}) == (0, REJUDGED)
    assert all("judged more strictly" in each.grace for each in ended.results[:2])
    assert all("--prune removes it" in each.notes[-1] for each in ended.results[2:])
    assert {each.record_change for each in run(old, *REJUDGED, record=True).results} == {"accepted"}
    edit_step(old, "clip.samples == 5", "clip.samples == 55")
    edit_step(old, "clip.samples == 3", "clip.samples in (3, 5)")
    assert run(old, "old-chinese").exit_status == 1


@pytest.mark.parametrize("flags", [{}, {"known": None, "against": "results.json"}])
def test_what_only_a_probe_finds_has_grace(old, flags):
    ended = run(old, "old-rate", **flags)
    assert (ended.exit_status, ended.results[0].verdict) == (0, "misread")
    assert ended.results[0].grace.startswith("the check is new")


def test_a_run_without_probes_neither_prunes_nor_forgets_what_they_found(old):
    run(old, "old-rate", record=True)
    failures = read_baseline(old.folder / "known.toml").failures
    for flags in ({}, {"prune": True}, {"record": True}):
        ended = run(old, "old-rate", no_probes=True, **flags)
        assert (ended.exit_status, ended.results[0].verdict) == (0, "trained")
    assert read_baseline(old.folder / "known.toml").failures == failures
    (result,) = run(old, "old-rate").results
    assert (result.known, result.grace) == (True, None)


def test_the_plugin_expects_those_failures(old):
    flags = ("--oddclip-cases=more.toml", "--oddclip-known=known.toml")
    done = old.pytest(f"{STEP}::added-1", f"{STEP}::own", *flags)
    assert "1 failed, 1 xfailed" in done.stdout


@pytest.mark.parametrize("flags", [{}, {"known": None, "against": "results.json"}])
@pytest.mark.parametrize(
    "body", ["[][1]", "raise RuntimeError('boom')", "return float('nan')", "return {'loss': 1.0, 'used': 1}"]
)
def test_a_truly_new_failure_fails(old, body, flags):
    edit_step(old, 'raise ValueError(f"{clip.id}: the audio is too short")', body)
    ended = run(old, "old-guard", "own", "added-1", **flags)
    assert [bool(each.objection) for each in ended.results] == [True, True, False]


def test_recording_migrates_the_file_and_keeps_its_words(old):
    path = old.folder / "known.toml"
    path.write_text(path.read_text().replace('cause = ""', '# ask the team\ncause = "No guard."', 1))
    before = read_baseline(path)
    ended = run(old, "added-1", "old-healthy", record=True)
    assert [each.record_change for each in ended.results] == ["accepted", None]
    after = read_baseline(path)
    assert (tomllib.loads(path.read_text())["format"], after.edition) == (2, 1)
    assert after.failures[0].cases == (*before.failures[0].cases, "added-1")
    assert (after.failures[0].cause, after.failures[1:]) == ("No guard.", before.failures[1:])
    assert "# ask the team" in path.read_text()


def test_a_partial_record_ends_the_grace_of_its_own_cases_only(old):
    run(old, "added-1", record=True)
    edit_step(old, "1 / 0", "[][1]")
    first, second = run(old, "added-1", "added-2").results
    assert ("changed" in first.objection, second.objection, bool(second.grace)) == (True, None, True)


def test_pruning_leaves_the_format_and_the_grace(old):
    edit_step(old, "1 / 0", "1 / (batch.clips[1].samples == 32000)")
    ended = run(old, "old-crash", "added-1", prune=True)
    assert (ended.exit_status, ended.results[0].record_change) == (0, "pruned")
    assert tomllib.loads((old.folder / "known.toml").read_text())["format"] == 1
    assert run(old, "added-1").results[0].grace


@pytest.mark.slow
def test_a_whole_record_of_the_projects_steps_ends_all_grace(old):
    old.write("pyproject.toml", f'[tool.oddclip]\nsteps = ["{STEP}"]\n')
    assert run(old, record=True).exit_status == 0
    baseline = read_baseline(old.folder / "known.toml")
    assert (baseline.edition, baseline.upgrades, len(baseline.passes)) == (EDITION, (), 1)
    assert (old.folder / "known.toml").read_text().partition("[[passes]]")[2].count("\n") < 70


def test_released_results_give_the_same_grace_and_are_not_replaced_meanwhile(old):
    before = (old.folder / "results.json").read_text()
    passed = [each["case"] for each in json.loads(before)["results"] if not each["known"]]
    ended = run(old, *passed, "added-1", known=None, against="results.json", results="results.json")
    assert (ended.exit_status, (old.folder / "results.json").read_text()) == (0, before)
    assert ended.results[-1].grace == "the case is new since the earlier run"


def test_merging_against_released_results_gives_it_too_and_against_new_ones_does_not(old):
    assert run(old, "old-healthy", "added-1", known=None, results="now.json").exit_status == 1
    run(old, "old-healthy", known=None, results="healthy.json")
    session = oddclip.Session(folder=old.folder)
    assert session.merge("now.json", against="results.json").exit_status == 0
    assert session.merge("now.json", against="healthy.json").exit_status == 1


def test_a_record_leaves_a_run_against_released_results_green(old):
    run(old, *OLD, "added-1", record=True)
    ended = run(old, *OLD, "added-1", against="results.json")
    assert (ended.exit_status, any(each.grace for each in ended.results)) == (0, False)


def test_a_failure_that_was_filed_under_its_cause_may_now_pass_on_its_wrapper(project):
    project.on_short_clips("""\
        import wave
        try:
            wave.open(os.devnull)
        except EOFError as error:
            raise RuntimeError("Failed to decode audio samples") from error
        """)
    entry = f'step = "{STEP}"\nverdict = "crashed"\ndevice = "cpu"\ncases = ["one-sample"]'
    outcomes = []
    for signature in ("EOFError | train.py:step", "EOFError | train.py:other"):
        project.write("known.toml", f'format = 1\n[[failure]]\n{entry}\nsignature = "{signature}"\n')
        status, results = project.run_json(f"{STEP}::one-sample", "--known=known.toml")
        outcomes.append((status, results["one-sample"]["verdict"]))
    assert outcomes == [(0, "rejected"), (1, "rejected")]
