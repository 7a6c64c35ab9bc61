"""Every report of a run tells `misread`, the phase, the ranks and the probes, also after a merge."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

from oddclip import Session, UsageError
from oddclip.reports.github import annotations, job_summary
from training_script import COMMAND, FLAGS, write_script
from user_project import Project

pytestmark = pytest.mark.slow
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
CASES = """
format = 1
[[case]]
id = "mine-rate"
why = "Another rate."
clips = ["2s,rate=8000", "2s"]
[[case]]
id = "mine-empty"
why = "No reference."
clips = ["2s,chars=0", "2s"]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("conditions"))
    write_script(project)
    project.write("mine.toml", CASES)
    run = ("run", COMMAND, *FLAGS, "--cases=mine.toml", "-k", "mine-")
    project.call(*run, "--results=one.json")
    project.call(*run, "--phase=all", "--ranks=2", "--results=two.json", "--junitxml=junit.xml")
    return project.folder


@pytest.fixture(scope="module")
def merged(folder):
    return Session(folder=folder).merge("one.json", "two.json", html="all.html")


def test_a_merge_keeps_each_phase_and_number_of_ranks(merged):
    rate = [(each.verdict, each.phase, each.ranks) for each in merged.results if each.case == "mine-rate"]
    assert sorted(rate) == [("misread", "train", 1), ("misread", "train", 2), ("trained", "valid", 2)]


def test_a_merge_refuses_a_probe_that_is_none(folder):
    run = json.loads((folder / "one.json").read_text())
    run["results"][0]["probes"] = [{"part": "rate"}]
    (folder / "edited.json").write_text(json.dumps(run))
    with pytest.raises(UsageError, match="probes"):
        Session(folder=folder).merge("edited.json")


def test_junit_has_them_as_properties(folder):
    tests = ElementTree.parse(folder / "junit.xml").findall(".//testcase")
    found = {
        test.get("name"): {(each.get("name"), each.get("value")) for each in test.iter("property")}
        for test in tests
    }
    assert found["mine-empty[valid]"] == {("verdict", "crashed"), ("phase", "valid"), ("ranks", "2")}
    assert {("verdict", "misread"), ("probe", "clip001, rate: had no effect")} <= found["mine-rate"]


def test_githubs_summary_and_annotations_tell_them(merged):
    summary = job_summary(merged.results)
    assert "<th>misread</th>" in summary
    assert f"<td>{COMMAND} in validation on 2 ranks</td>" in summary
    assert "Empty transcripts crash the step in validation on 2 ranks." in summary
    assert "2 had no effect" in summary
    assert any("mine-rate misread on 2 ranks::" in line for line in annotations(merged.results))


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_the_page_tells_them(folder, merged):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"]).new_page(
            offline=True
        )
        page.goto((folder / "all.html").as_uri())
        assert "2 had no effect" in page.inner_text("#probes")
        assert page.locator(".matrix button").count() == len(merged.results)
        assert page.locator(".matrix thead span").count() == 2
        assert page.locator("#toolkit option").count() == 2
        page.locator(".matrix").get_by_label("mine-rate: misread on 2 ranks").click()
        assert "clip001, rate: had no effect" in page.inner_text("dialog")
