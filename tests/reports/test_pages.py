"""The pages, in a real browser."""

import json
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import soundfile
from playwright.sync_api import sync_playwright

from oddclip.reports.run_page import run_page
from oddclip.runner.result import Result
from user_project import Project

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
HOSTILE = "</script><img src=x onerror=alert(1)>"
CASES = "stereo and not fitted or around-a-hop or tiny-beside-long-400"
needs_browser = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("pages"))
    project.on_short_clips("pass")
    project.call("run", "train.py:step", "-k", CASES, "--results=before.json")
    project.on_short_clips(f"print({HOSTILE!r}); {{}}[{HOSTILE!r}]")
    project.call("run", "train.py:step", "-k", CASES, "--results=after.json")
    project.call("merge", "after.json", "--against=before.json", "--html=run.html")
    project.call("sweep", "train.py:step", "--max=2000", "--max-runs=120", "--html=sweep.html")
    (project.folder / "data").mkdir()
    for name, samples in {"<b>short": 500, "long": 32000, "longer": 48000}.items():
        soundfile.write(project.folder / "data" / f"{name}.wav", np.full(samples, 0.1), 16000)
    project.step("def step(batch):\n    return {}[batch.clips[0].path] if short(batch) else 1.0", "named.py")
    project.call("check", "named.py:step", "data", "--html=check.html")
    return project.folder


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic", "--disable-gpu"])


@pytest.fixture
def visit(browser, folder):
    page, trouble = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request.url)
    )

    def open_page(name):
        page.goto((folder / name).as_uri())
        return page

    yield open_page
    assert (trouble, page.locator("img").count()) == ([], 0)
    page.close()


@needs_browser
def test_the_matrix_tells_verdicts_apart_without_colour_and_filters(visit):
    page = visit("run.html")
    assert sorted(page.locator(".matrix button").all_inner_texts()) == ["C"] * 3 + ["·"] * 3
    assert page.locator("#changes tr").count() == 3
    page.select_option("#verdict", "trained")
    assert page.locator("#new").is_hidden()
    page.fill("#search", "alone")
    assert page.locator(".matrix tbody th").all_inner_texts() == ["stereo-alone"]


@needs_browser
def test_a_failure_shows_its_traceback_clips_and_command(visit):
    page = visit("run.html")
    page.locator(".matrix").get_by_label("tiny-beside-long-400: crashed").click()
    detail = page.locator("dialog")
    assert HOSTILE in detail.inner_text()
    assert "oddclip try train.py:step 400" in detail.inner_text()
    assert "train.py:8 in step" in detail.locator(".frame.toolkit").inner_text()
    assert detail.locator("svg.wave").count() == 2
    play = "async (audio) => { await audio.play(); return audio.duration }"
    short, long = (audio.evaluate(play) for audio in detail.locator("audio").all())
    assert (short, long > 1) == (0.025, True)


@needs_browser
def test_sweep_and_check_have_pages_too(visit):
    sweep = visit("sweep.html").inner_text("main")
    assert "trains from 1000 samples" in sweep
    assert HOSTILE in sweep
    check = visit("check.html").inner_text("main")
    assert "1 of 3 clips will fail" in check
    assert "<b>short.wav" in check
    assert "clip001" not in check


def test_a_real_recording_stays_out_of_the_page(folder):
    result = json.loads((folder / "after.json").read_text())["results"][0]
    real = Result.from_json(result | {"clips": [str(folder / "data/long.wav")]})
    assert "data:audio" in run_page([Result.from_json(result)], {})
    assert "data:audio" not in run_page([real], {})


@needs_browser
def test_defects_lead_the_page(visit):
    page = visit("run.html")
    defect = page.locator("#new article")
    assert defect.bounding_box()["y"] < page.locator("#matrix").bounding_box()["y"]
    assert "Short clips (159 to 400 samples) crash the step." in defect.inner_text()
    assert "train.py:8" in defect.inner_text()
    assert f"Written {datetime.now(UTC):%Y}-" in page.inner_text("header")


@needs_browser
def test_the_commands_on_a_page_show_the_defect_and_fix_it(visit, folder):
    def paste(command):
        variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        return subprocess.run(command, shell=True, cwd=folder, env=variables, capture_output=True, text=True)

    page = visit("run.html")
    rerun, fix = page.locator("#new article code", has_text="oddclip ").all_inner_texts()
    page.locator(".matrix").get_by_label("tiny-beside-long-400: crashed").click()
    for command in (rerun, page.locator("dialog pre", has_text="oddclip ").inner_text()):
        assert "train.py:step  crashed" in paste(command).stdout
    assert paste(f"{fix} --max 1s").returncode == 0
    assert "train.py:step  rejected" in paste(f"{rerun} --guard guard.py").stdout


@needs_browser
def test_checks_page_fits_a_phone_with_each_failing_clip_and_its_reason(visit):
    page = visit("check.html")
    page.set_viewport_size({"width": 390, "height": 700})
    reason = page.locator(".clips .reason").bounding_box()
    assert max(reason["x"] + reason["width"], page.evaluate("document.documentElement.scrollWidth")) <= 390
    assert all(flag in page.inner_text("main") for flag in ("--report", "--write"))


@needs_browser
def test_the_address_holds_the_filter_and_the_open_result(visit):
    page = visit("run.html")
    page.fill("#search", "crashed hop")
    page.locator(".matrix button").first.click()
    page.reload()
    assert "around-a-hop-159" in page.inner_text("dialog")
    page.go_back()
    page.wait_for_selector("dialog", state="hidden")
    assert (page.input_value("#search"), page.locator(".matrix button").count()) == ("crashed hop", 2)


@needs_browser
def test_the_page_works_by_keyboard_and_on_a_phone(visit):
    page = visit("run.html")
    page.set_viewport_size({"width": 390, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator(".matrix button[tabindex='0']").count() == 1
    page.click("#jump")
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert page.locator(".matrix tbody th").nth(1).inner_text() in page.inner_text("dialog")
    close = page.get_by_text("Close").bounding_box()
    assert close["x"] + close["width"] <= 390
    page.keyboard.press("Escape")
    page.wait_for_selector("audio", state="detached")
    assert "result=" not in page.url
