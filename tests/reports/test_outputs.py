"""A run's files replace nothing of the user's, cost each other nothing, and pass nothing wrongly."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest

from oddclip import Session, UsageError
from oddclip.files.writing import check_outputs
from oddclip.known.failures import Scope, read_failures
from oddclip.known.recording import Observation, record
from user_project import Project

SHORT, LONG = "train.py:step::no-samples", "train.py:step::stereo-alone"
REFUSE = "raise ValueError('the audio is too short')"
PAGE_OF_0_1 = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'">
<title>oddclip run</title>
"""


def run(folder, *names, settings=None, **flags):
    with Session(folder=folder, workers=1, **settings or {}) as session:
        return session.run_cases(*names, **flags)


@pytest.mark.parametrize(
    "text",
    [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>oddclip run</title>',
        '<?xml version="1.0"?><project></project>',
        '<?xml version="1.0"?><testsuites><testsuite name="ours" tests="1"/></testsuites>',
        '{"format": "wav"}',
        '{"format": 1, "rate": 8000}',
        '{"error": "not found"}',
        "list,id,path,speaker\n",
        " " * 5000 + "notes",
    ],
    ids=range(8),
)
def test_a_users_file_is_replaced_only_by_force(tmp_path, text):
    (path := tmp_path / "file").write_text(text)
    with pytest.raises(UsageError, match=r"no report of oddclip's.*--force"):
        check_outputs({"--html": path})
    check_outputs({"--html": path}, force=True)
    with pytest.raises(UsageError, match="this run needs"):
        check_outputs({"--html": path}, [path], force=True)


def test_all_that_oddclip_writes_can_be_written_again(project):
    project.on_short_clips("pass")
    project.write("old.html", PAGE_OF_0_1)
    project.write("redirected.json", "")
    project.write("error.json", project.call("run", "nothing", "--json").stdout)
    outputs = ("--results=redirected.json", "--html=old.html", "--junitxml=out.xml")
    project.write("printed.json", project.call("run", SHORT, *outputs, "--json").stdout)
    names = ("redirected.json", "old.html", "out.xml", "printed.json", "error.json")
    check_outputs({name: project.folder / name for name in names})
    assert 'content="oddclip"' in (project.folder / "old.html").read_text()
    pom = project.write("pom.xml", '<?xml version="1.0"?><project/>')
    assert project.call("run", SHORT, "--junitxml=pom.xml").returncode == 2
    assert project.call("run", SHORT, "--junitxml=pom.xml", "--force").returncode == 0
    assert len(ElementTree.parse(pom).findall(".//testcase")) == 1


def test_runs_that_record_at_once_lose_nothing(tmp_path):
    path, steps = tmp_path / "known.toml", [f"a/{number}" for number in range(12)]
    with ThreadPoolExecutor(len(steps)) as threads:
        list(threads.map(lambda step: record(path, [Observation(step, "x", Scope(), "crashed", "s")]), steps))
    assert {entry.step for entry in read_failures(path)} == set(steps)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("spoilt", ["known.toml", "out.json", "out.html"])
def test_one_file_that_cannot_be_written_costs_no_other(project, spoilt):
    project.on_short_clips(f"os.mkdir({str(project.folder / spoilt)!r}); 1 / 0")
    done = project.call(
        "run", SHORT, "--known=known.toml", "--record", "--results=out.json", "--html=out.html"
    )
    assert (done.returncode, spoilt in done.stderr, "1 crashed" in done.stdout) == (2, True, True)
    for name in {"known.toml", "out.json", "out.html"} - {spoilt}:
        assert "ZeroDivisionError" in (project.folder / name).read_text()


@pytest.mark.parametrize("says_its_folder", [True, False])
def test_against_compares_the_same_step_from_another_folder(project, says_its_folder):
    project.on_short_clips("pass")
    before = run(project.folder, SHORT).to_json()
    path = project.folder.parent / "before.json" if says_its_folder else project.folder / "before.json"
    path.write_text(json.dumps(before | ({} if says_its_folder else {"folder": None})))
    project.on_short_clips(REFUSE)
    after = run(Project(project.folder / "inner").folder, f"../{SHORT}", against=path)
    assert (after.exit_status, after.results[0].objection[:10]) == (1, "it trained")


def test_comparing_nothing_is_no_pass(project):
    project.on_short_clips("pass")
    run(project.folder, SHORT, results="before.json")
    after = run(project.folder, LONG, against="before.json", results="after.json")
    assert (after.exit_status, "nothing was compared" in after.error) == (2, True)
    assert Session(folder=project.folder).merge("after.json").exit_status == 2


def test_results_on_the_file_of_against_launder_nothing(project):
    project.on_short_clips("pass")
    run(project.folder, SHORT, LONG, results="same.json")
    both = {"results": "same.json", "against": "same.json"}
    assert run(project.folder, SHORT, LONG, **both).exit_status == 0
    project.on_short_clips(REFUSE)
    statuses = [run(project.folder, *names, **both).exit_status for names in ([SHORT], [LONG], [SHORT])]
    assert statuses == [1, 2, 1]


@pytest.mark.parametrize(
    ("names", "settings", "complaint"),
    [([LONG, SHORT], {}, "another selection"), ([SHORT, LONG], {"seed": 3}, r"other settings \(--seed 3")],
)
def test_merge_refuses_shards_of_different_runs(project, names, settings, complaint):
    project.on_short_clips("pass")
    run(project.folder, SHORT, LONG, shard="1/2", results="1.json")
    run(project.folder, *names, shard="2/2", results="2.json", settings=settings)
    with pytest.raises(UsageError, match=complaint):
        Session(folder=project.folder).merge("1.json", "2.json")


@pytest.mark.slow
def test_an_empty_shard_passes_and_an_empty_selection_does_not(project):
    project.on_short_clips("pass")
    assert project.call("run", SHORT, "--shard=1/2", "--results=1.json").returncode == 0
    assert project.call("run", SHORT, "--shard=2/2", "--results=2.json", "--workers=2").returncode == 0
    assert project.call("merge", "1.json", "2.json").returncode == 0
    assert project.pytest(SHORT, "--oddclip-shard=2/2").returncode == 0
    assert project.call("run", SHORT, "--shard=2/2", "-k=mistyped").returncode == 2


@pytest.mark.parametrize("words", [["--co", "--results=out.json"], ["-n2", "--tx=popen"], ["--workers=many"]])
def test_run_refuses_a_flag_that_it_cannot_honour(project, words):
    project.on_short_clips("pass")
    done = project.call("run", SHORT, *words)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


@pytest.mark.slow
@pytest.mark.parametrize("inside", [True, False])
def test_a_folder_whose_name_is_not_utf8_runs_on_workers_and_reports(tmp_path, inside):
    name = os.fsdecode(b"caf\xe9")
    latin = Project(tmp_path / "top" / name)
    latin.on_short_clips("1 / 0")
    caller, prefix = (latin, "") if inside else (Project(tmp_path / "top"), f"{name}/")
    outputs = (f"--junitxml={prefix}out.xml", "--results=out.json", "--html=out.html")
    done = caller.call("run", prefix + SHORT, prefix + LONG, "-n2", *outputs)
    assert (done.returncode, "1 trained, 1 crashed" in done.stdout) == (1, True), done.stdout + done.stderr
    assert len(ElementTree.parse(latin.folder / "out.xml").findall(".//failure")) == 1
    merged = Session(folder=caller.folder).merge("out.json")
    assert run(caller.folder, merged.results[0].test).results[0].verdict == "crashed"


@pytest.mark.slow
@pytest.mark.parametrize("way", ["run", "pytest", "merge"])
def test_a_users_text_gives_github_no_command(project, way):
    project.on_short_clips(r"raise OSError('bad ##[warning]a\n::warning::b\r  ::stop-commands::c')")
    project.write("test_own.py", "def test_it(oddclip):\n    print('::notice::d')\n    assert False")
    done = project.call("run", SHORT, "--github", "-vv", "--json", "--results=out.json")
    if way == "pytest":
        done = project.pytest(
            "--oddclip=train.py:step", "-k=no-samples or test_it", "--oddclip-github", "-vv"
        )
    elif way == "merge":
        done = project.call("merge", Path("out.json"), "--github")
    printed = done.stdout + done.stderr
    assert [line[:8] for line in printed.splitlines() if line.lstrip().startswith("::")] == ["::error "]
    assert ("##[" in printed, "warning::b" in printed) == (False, True)
