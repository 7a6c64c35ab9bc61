import json
import os
import signal

import pytest

from oddclip import Session
from registries import PYTHON, Registry
from training_script import COMMAND, FLAGS, SCRIPT, call_printed, write_script

STEP = """
import speechkit

def step(batch):
    release = tuple(map(int, speechkit.__version__.split(".")))
    if release == (1, 5):
        raise RuntimeError("this release trains on nothing")
    if short(batch) and release < (1, 10):
        return [][0] if release < (1, 2) else 1 / 0
    return 1.0
"""
BISECT = ("bisect", "train.py:step", "100", "--package", "speechkit")


@pytest.fixture
def index(tmp_path, project, monkeypatch):
    """speechkit is fixed in 1.10. Its 1.9 does not install, and its 1.5 fails on any batch."""
    registry = Registry(tmp_path / "registry")
    for version in ("1.0", "1.2", "1.5", "1.8", "1.10", "2.0", "3.0rc1"):
        registry.add_wheel("speechkit", version)
    registry.add_wheel("speechkit", "1.9", "withdrawn")
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_CACHE_DIR", str(tmp_path / "pip cache"))
    monkeypatch.setenv("ODDCLIP_CACHE", str(tmp_path / "the cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv cache"))
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{registry.url}/simple")
    monkeypatch.setenv("ODDCLIP_CONDA_CHANNEL", f"{registry.url}/channel")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    project.step(STEP)
    yield registry
    registry.close()


def test_it_finds_the_fix_and_says_what_it_had_to_skip(project, index):
    done = project.call(*BISECT, "--json")
    found = json.loads(done.stdout)
    assert done.returncode == 0
    assert (found["before"]["version"], found["between"], found["changed_at"]) == ("1.8", ["1.9"], "1.10")
    assert (found["before"]["verdict"], found["after"]["verdict"]) == ("crashed", "trained")
    releases = {release["version"]: release for release in found["releases"]}
    assert "does not install" in releases["1.9"]["reason"]
    assert "3.0rc1" not in releases
    assert "1.8: crashed" in done.stderr


@pytest.mark.slow
def test_a_command_is_probed_on_request_and_each_rerun_line_shows_what_was_seen(project, index):
    write_script(project)
    cut = SCRIPT.replace(":80000", ":80000 if speechkit.__version__ == '1.10' else None")
    project.write("train.py", f"import speechkit{cut}")
    bisect = ("bisect", COMMAND, "6s", *FLAGS, "--package", "speechkit", "--from", "1.10", "--json")
    older = json.loads(project.call(*bisect).stdout)["releases"][0]
    assert older["verdict"] == "trained"
    assert call_printed(project, older["rerun"]).returncode == 0
    found = json.loads(project.call(*bisect, "--probes").stdout)
    assert (found["changed_at"], found["before"]["verdict"]) == ("2.0", "dropped")
    assert call_printed(project, found["before"]["rerun"]).stdout.splitlines()[0].endswith("dropped")


def test_a_new_signature_is_a_change_only_on_request(project, index):
    same = project.call(*BISECT, "--to", "1.5")
    assert same.returncode == 1
    assert "no change: speechkit 1.0 and 1.2 both give crashed" in same.stdout
    assert "the healthy control fails: this release trains on nothing" in same.stdout
    other = project.call(*BISECT, "--to", "1.2", "--signature")
    assert (other.returncode, "the signature changed at speechkit 1.2" in other.stdout) == (0, True)


def test_under_strict_a_refusal_that_stops_naming_the_clip_is_a_change(project, index):
    project.step(
        """
import speechkit

def step(batch):
    for clip in batch.clips:
        if clip.samples < 400:
            raise ValueError(f"{clip.id if speechkit.__version__ == '1.0' else 'the audio'} is too short")
    return 1.0
"""
    )
    found = {}
    for strict in (False, True):
        with Session(folder=project.folder, strict=strict) as session:
            found[strict] = session.bisect("train.py:step", "100", package="speechkit", to="1.2")
    assert (found[False].changed_at, found[False].exit_status) == (None, 1)
    assert (found[True].changed_at, found[True].after.verdict, found[True].exit_status) == (
        "1.2",
        "rejected",
        0,
    )


def test_a_case_is_bisected_on_its_toolkits_lock(project, index):
    index.add_python()
    project.write("kit/steps.py", (project.folder / "train.py").read_text())
    project.write(
        "kit/toolkit.toml",
        f"""
        format = 1
        package = "speechkit"
        [releases."1.8"]
        python = "{PYTHON}"
        pypi = ["speechkit==1.8"]
        [steps.train]
        run = "steps.py:step"
        """,
    )
    project.write(
        "tiny.toml", 'format = 1\n[[case]]\nid = "t"\nwhy = "."\nstep = "kit/train"\nclips = ["1"]\n'
    )
    assert project.call("env", "lock", "kit", "--toolkits", "kit").returncode == 0
    done = project.call("bisect", "tiny.toml", "--toolkits", "kit", "--from", "1.8", "--to", "1.10")
    assert "changed at speechkit 1.10: crashed -> trained" in done.stdout
    assert "releases that could not be tested: 1.9" in done.stdout
    assert "speechkit==1.8" not in done.stderr + done.stdout


def test_ctrl_c_prints_the_range_that_is_left(project, index):
    index.stall_at = "speechkit-1.8-py2.py3-none-any.whl"
    process = project.start(*BISECT)
    assert index.stalled.wait(120)
    process.send_signal(signal.SIGINT)
    stdout, stderr = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "Interrupted. So far: changed after speechkit 1.0, by 2.0: crashed -> trained" in stdout
    assert "Traceback" not in stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (BISECT[:3], "name it with --package"),
        ((*BISECT[:4], "speechkit>1"), "is no package's name"),
        ((*BISECT[:4], "absent"), "lists no release of absent"),
        ((*BISECT, "--from", "newest"), "is no version"),
        ((*BISECT, "--from", "2"), "its releases run from 1.0 to 2.0"),
        (("bisect", "mxnet-8056"), "did you mean 'mxnet-8065'"),
    ],
)
def test_wrong_usage_gets_one_line(project, index, arguments, words):
    done = project.call(*arguments)
    assert done.returncode == 2
    assert words in done.stderr.splitlines()[-1]


def test_a_conda_package_is_never_looked_for_on_the_index(project, index):
    done = project.call("bisect", "kaldi-3463", "--from", "6")
    assert "its releases run from 5.5.992 to 5.5.1172" in done.stderr
    assert index.requests == []


@pytest.mark.toolkit
def test_mxnet_8065_changed_at_0_11_0(project):
    done = project.call("bisect", "mxnet-8065", "--to", "0.11.0", "--json")
    assert json.loads(done.stdout)["changed_at"] == "0.11.0"
