"""A baseline remembers what trained, says what it accepts, and can be pruned."""

import html
import json
import tomllib

import pytest

import oddclip

STEP = "train.py:step"
CASE, OTHER = "around-a-hop-159", "around-a-hop-160"
RUN = (STEP, "--known=known.toml", "-k", f"{CASE} or {OTHER}")
REFUSE = "raise ValueError('the audio is too short')"
FILTER = "print('skipping short clips:', [c.id for c in batch.clips]); return {'loss': 1.0, 'used': 0}"


def run(project, *cases, known="known.toml", **flags):
    with oddclip.Session(folder=project.folder, known=known, workers=1) as session:
        return session.run_cases(*(f"{STEP}::{case}" for case in cases or (CASE, OTHER)), **flags)


def stored(project):
    return tomllib.loads((project.folder / "known.toml").read_text())


@pytest.fixture
def trained(project):
    project.on_short_clips("pass")
    assert [each.record_change for each in run(project, record=True).results] == [None, None]
    return project


@pytest.mark.parametrize(("body", "verdict"), [(REFUSE, "rejected"), (FILTER, "filtered")])
def test_a_clip_that_trained_and_is_now_refused_fails_until_it_is_accepted(trained, body, verdict):
    trained.on_short_clips(body)
    for flags in ({}, {"prune": True}):
        ended = run(trained, **flags)
        assert ended.exit_status == 1
        assert f"it trained when it was recorded, and is now {verdict}" in ended.results[0].objection
    assert [each.record_change for each in run(trained, record=True).results] == ["accepted"] * 2
    assert stored(trained)["passes"] == [{"step": STEP, "device": "cpu", verdict: [CASE, OTHER]}]
    assert [each.record_change for each in run(trained, record=True).results] == [None, None]
    assert run(trained).exit_status == 0


@pytest.mark.slow
def test_a_refusal_fails_a_test_of_the_plugin_and_of_the_fixture(project):
    project.on_short_clips("pass")
    project.write("test_it.py", f"def test_it(oddclip):\n    oddclip.run({STEP!r}, '5').assert_passes()")
    command = ("test_it.py", f"{STEP}::{CASE}", "--oddclip-known=known.toml")
    assert project.pytest(*command, "--oddclip-record").returncode == 0
    project.on_short_clips(REFUSE)
    done = project.pytest(*command)
    assert "2 failed" in done.stdout
    assert "it trained when it was recorded, and is now rejected" in done.stdout


def test_every_output_lists_what_a_record_accepts(trained):
    trained.on_short_clips(f"1 / (batch.clips[0].samples - 159)\n{REFUSE}")
    summary = trained.folder / "summary.md"
    outputs = ("--results=run.json", "--html=run.html", "--junitxml=junit.xml", "--github")
    done = trained.call("run", *RUN, "--record", *outputs, env={"GITHUB_STEP_SUMMARY": str(summary)})
    assert done.returncode == 0
    page = (trained.folder / "run.html").read_text()
    for text in (done.stdout, trained.call("merge", "run.json").stdout, summary.read_text(), page):
        assert f"ACCEPTED {STEP}  {CASE}  crashed, was trained: ZeroDivisionError" in html.unescape(text)
        assert f"ACCEPTED {STEP}  {OTHER}  rejected, was trained: ValueError" in html.unescape(text)
    assert (trained.folder / "junit.xml").read_text().count('name="record_change" value="accepted"') == 2
    results = json.loads((trained.folder / "run.json").read_text())["results"]
    assert [(each["recorded"], each["record_change"]) for each in results] == [("trained", "accepted")] * 2


@pytest.mark.slow
def test_pruning_removes_what_was_fixed_and_adds_nothing(project):
    project.on_short_clips("1 / 0")
    run(project, CASE, OTHER, "one-sample", record=True)
    before = (project.folder / "known.toml").read_text()
    project.on_short_clips(f"if batch.clips[0].samples == 159:\n    {REFUSE}\n[][1]")
    done = project.call("run", *RUN, "-k", f"{CASE} or {OTHER} or no-samples", "--prune", "-n2")
    assert done.returncode == 1  # one failure changed, and one is new
    assert f"PRUNED {STEP}  {CASE}  rejected, was crashed" in done.stdout
    assert (project.folder / "known.toml").read_text() == before.replace(f'"{CASE}", ', "")
    project.on_short_clips("pass")
    assert run(project, OTHER, "one-sample", prune=True).exit_status == 0
    assert stored(project).keys() == {"format", "edition"}


@pytest.mark.parametrize("other", ["--record", "--no-known"])
def test_pruning_goes_with_neither_recording_nor_ignoring(trained, other):
    done = trained.call("run", *RUN, "--prune", other)
    assert (done.returncode, other in done.stderr) == (2, True)
