"""What release 0.1.0 stored opens whole, and can be used."""

import csv
import sys
from pathlib import Path

import pytest

from oddclip.clips.spec import format_clips
from oddclip.known.file import read_failures
from oddclip.reports.results_file import read_results
from oddclip.runner.selection import all_cases
from oddclip.runner.settings import Settings
from oddclip.toolkits.catalogue import Catalogue
from released.surface import CHECK, RUN, STEP, STORED, SWEEP, call, call_json, lost_keys, read

TOO_SHORT = "ValueError | train.py:step | window shape cannot be larger than input array shape"


def within(today, released):
    """`today` without the keys that have been added since."""
    if isinstance(today, dict) and isinstance(released, dict):
        return {key: within(today[key], released[key]) for key in released if key in today}
    if isinstance(today, list) and isinstance(released, list) and len(today) == len(released):
        return [within(*pair) for pair in zip(today, released, strict=True)]
    return today


def attributes(thing, names):
    return {name: getattr(thing, name) for name in names}


def assert_has(thing, **expected):
    assert attributes(thing, expected) == expected


def by_test(run, *keys):
    return {result["test"]: [result[key] for key in keys] for result in run["results"]}


def cases_in(name):
    return {case.id: case for case in all_cases(Settings(case_paths=(STORED / name,)))}


def test_a_saved_case_opens_whole():
    case = cases_in("saved.toml")["saved"]
    written = read(str(STORED / "saved.toml"))["case"][0]
    assert_has(case, why=written["why"], step=STEP, options={"gain": 2}, seed=3)
    assert format_clips(case.clips) == written["clips"]


def test_a_drafted_case_opens_whole():
    cases, report = cases_in("drafted.toml"), read(str(STORED / "drafted.toml"))["report"]
    assert_has(cases["drafted"].report, **report)
    assert_has(cases["drafted-twin"], twin_of="drafted", why="With 400 samples (25 ms), it trains.")
    assert [format_clips(cases[name].clips) for name in ("drafted", "drafted-twin")] == [["399"], ["400"]]


def test_a_report_with_every_key_opens_whole():
    cases = cases_in("report.toml")
    case, twin = cases["report-2"], cases["report-2-twin"]
    assert_has(case.report, **read(str(STORED / "report.toml"))["report"])
    assert_has(case, why="2 channels are refused.", options={"gain": 2}, seed=7, expect="rejected")
    assert_has(twin, why="One channel trains.", options={"gain": 3}, seed=8, expect="trained")
    assert (list(case.about), case.match) == (["text"], "must be mono")
    assert format_clips(case.clips) == ["1s,channels=2,text=two words", "2s"]


def test_stored_cases_run_on_stored_toolkits(stored):
    status, results = stored.run_json(
        *(STEP, "every-key/plain", "--toolkits=every-key", "--python", sys.executable),
        *("--cases=saved.toml", "--cases=drafted.toml", "--cases=report.toml"),
        *("-k", "saved or drafted or report-2"),
    )
    assert status == 1
    assert {name: (each["verdict"], each["signature"] == TOO_SHORT) for name, each in results.items()} == {
        "saved": ("crashed", True),
        "drafted": ("crashed", True),
        "drafted-twin": ("trained", False),
        "report-2": ("rejected", False),
        "report-2-twin": ("trained", False),
    }
    assert results["report-2-twin"]["loss"] == 3


def test_a_toolkit_with_every_key_opens_whole():
    written = read(str(STORED / "every-key/toolkit.toml"))
    step = Catalogue.open([STORED / "every-key"]).step("every-key/full")
    toolkit, (release,) = step.toolkit, step.releases
    assert_has(toolkit, **{key: written[key] for key in ("description", "url", "package", "module", "env")})
    assert_has(toolkit.install, **written["install"])
    assert_has(toolkit.overrides[0], **written["overrides"][0])
    assert (toolkit.setup.name, step.function.name, release.name) == ("setup", "full", "0.9.5")
    full = {key: value for key, value in written["steps"]["full"].items() if key not in ("run", "releases")}
    assert format_clips(step.control) == full.pop("control")
    for thing, table in ((step, full), (release, written["releases"]["0.9.5"])):
        assert_has(thing, **{key: tuple(each) if type(each) is list else each for key, each in table.items()})


def test_a_toolkit_with_every_key_runs(stored):
    command = ("try", "every-key/full", "--toolkits=every-key", "--python", sys.executable)
    status, result = call_json(*command, "399")
    assert (status, result["verdict"], result["alphabet"]) == (0, "rejected", "xyz")


def test_the_toolkit_that_init_wrote_trains(stored):
    stored.write("pyproject.toml", '[tool.oddclip]\ntoolkits = ["started"]\n')
    status, result = call_json("try", "started/train", "1s", "-o", "hop=80")
    assert (status, result["verdict"]) == (0, "trained")


@pytest.mark.parametrize(
    ("asked", "other"),
    [("", ""), ("numpy==1.16.6", "numpy==1.17.0"), ("0.9.5.post2", "1.0"), ("zlib", "sox"), ("2.7", "3.9")],
)
def test_a_lock_is_held_against_its_toolkit(asked, other, stored):
    file = Path("every-key/toolkit.toml")
    file.write_text(file.read_text().replace(asked, other))
    checks = call_json("doctor", "every-key", "--toolkits=every-key")[1]["checks"]
    (check,) = (each for each in checks if each["name"] == "every-key")
    assert check["status"] == ("missing" if asked else "ok"), check
    assert other in check["detail"]


def test_known_failures_open_whole():
    entries = read(str(STORED / "known.toml"))["failure"]
    for failure, entry in zip(read_failures(STORED / "known.toml"), entries, strict=True):
        assert_has(failure, **{key: entry[key] for key in ("step", "verdict", "signature", "cause")})
        assert list(failure.cases) == entry["cases"]
        assert_has(failure.scope, device="cpu", seed=3, release=None)
        assert dict(failure.scope.options) == {"gain": 2}


def test_a_baseline_stays_green_and_a_run_replaces_its_outputs(stored):
    outputs = {"--results": "run-1.json", "--html": "run.html", "--junitxml": "junit.xml"}
    flags = [f"{flag}={name}" for flag, name in outputs.items()]
    status, run = call_json(*RUN, "--known=known.toml", "--against=run.json", *flags)
    assert status == 0
    assert not lost_keys("run", run) | lost_keys("run --against", run)
    keys = ("step", "case", "clips", "verdict", "signature", "known", "seed", "options")
    assert by_test(run, *keys) == by_test(read("run-1.json"), *keys) == by_test(read("run.json"), *keys)
    for name in outputs.values():
        assert Path(name).read_text() != (STORED / name).read_text()


def test_a_baseline_and_old_results_catch_a_step_that_refuses_too_much(stored):
    guard = "def step(batch):\n    if short(batch):\n        raise ValueError('the clip is too short')\n"
    stored.step(guard + "    return 1.0\n")
    status, results = stored.run_json(*RUN[1:], "--known=known.toml", "--against=run.json")
    assert status == 1
    objected = {name for name, each in results.items() if each["objection"]}
    assert objected == {"net-length-399", "net-length-400", "net-silence"}


def test_recording_again_keeps_the_entries(stored):
    released = read("known.toml")["failure"]
    assert call(*RUN, "--known=known.toml", "--record")[0] == 0
    assert within(read("known.toml")["failure"], released) == released


def test_results_open_whole():
    released = read(str(STORED / "run.json"))["results"]
    assert within([each.to_json() for each in read_results(STORED / "run.json")], released) == released


def test_shards_of_a_run_merge_whole(stored):
    released = read("run-1.json")["results"] + read("run-2.json")["results"]
    status, merged = call_json("merge", "run-1.json", "run-2.json", "--results=run.json", "--html=run.html")
    assert status == 1
    assert not lost_keys("merge runs", merged)
    assert merged["counts"] == {"trained": 1, "rejected": 1, "crashed": 1, "nonfinite": 1}
    for results in (merged["results"], read("run.json")["results"]):
        today = {each["test"]: each for each in results}
        assert within([today[each["test"]] for each in released], released) == released


def test_a_sweep_is_repeated_from_its_json(stored):
    status, sweep = call_json("sweep", STEP, "--against=sweep.json", "-n", "1")
    assert status == 1  # the crash is still there
    assert not lost_keys("sweep --against", sweep)
    assert (sweep["first"], sweep["last"], sweep["against"]["compared"]) == (398, 401, 4)
    assert within(sweep["seen"], read("sweep.json")["seen"]) == read("sweep.json")["seen"]


def test_a_sweep_finds_the_same_and_replaces_its_page(stored):
    released = read("sweep.json")
    sweep = call_json(*SWEEP, "--html=sweep.html")[1]
    assert not set(released) - set(sweep)
    assert within(sweep["ranges"], released["ranges"]) == released["ranges"]
    assert Path("sweep.html").read_text() != (STORED / "sweep.html").read_text()


def test_shards_of_a_check_merge_whole(stored):
    released = read("check.json")
    status, merged = call_json("merge", "check-1.json", "check-2.json", "--out=check.json")
    assert status == 1
    assert not lost_keys("merge checks", merged)
    for report in (merged, read("check.json")):
        report["failing"].sort(key=lambda row: row["line"])
        for key in ("total", "counts", "failing", "limits", "histogram"):
            assert within(report[key], released[key]) == released[key]


def test_a_check_replaces_its_json_and_its_page(stored):
    status, check = call_json(*CHECK, "--report=check.json", "--html=check.html")
    assert status == 1
    assert not lost_keys("check", check)
    assert [row["path"] for row in read("check.json")["failing"]] == [
        str(stored.folder / f"{number}.wav") for number in (1, 3, 4)
    ]
    assert Path("check.html").read_text() != (STORED / "check.html").read_text()


def test_a_check_replaces_its_csv_and_keeps_the_columns(stored):
    assert call(*CHECK, "--report=check.csv")[0] == 1
    today, released = (
        list(csv.DictReader((folder / "check.csv").read_text().splitlines())) for folder in (Path(), STORED)
    )
    assert list(today[0])[: len(released[0])] == list(released[0])
    assert today[0]["path"] == str(stored.folder / "1.wav")
    for key in ("list", "id", "line", "verdict", "cause"):
        assert [row[key] for row in today] == [row[key] for row in released]
