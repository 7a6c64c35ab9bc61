"""What a command in a TOML table can have: options, filled config files, a setup and preparations."""

import shutil
import subprocess
import sys

import pytest

from oddclip import Session, UsageError
from oddclip.runner.explanation import explain
from oddclip.toolkits.commands import project_of
from oddclip.toolkits.load import load_toolkit

SHOW = "import sys; print(*sys.argv[2:], sep='|')"
MEASURE = """
import json, sys

durations = [json.loads(line)["duration"] for line in open(sys.argv[1])]
assert min(durations) > 0.001
with open(sys.argv[2], "x") as stream:
    json.dump(durations, stream)
"""
TRAIN = """
import json, sys

config = json.load(open(sys.argv[1]))
assert open(config["model"]).read() == "tiny" and open(config["tokens"]).read() == "abc"
[1 / int(each * config["frames"]) for each in json.load(open(config["durations"]))]
"""
CONFIG = """
{"model": "{shared}/model", "tokens": "{here}/tokens.txt", "durations": "{out}/d", "frames": {frames}}
"""
KIT = """
setup = "tiny.py:build"
[steps.asr]
prepare = "python measure.py {nemo} {out}/d"
command = "python train.py {filled:conf/train.json}"
options = { frames = 10 }
"""


def open_kit(project, text, **settings):
    project.write("kit/toolkit.toml", text)
    return Session(folder=project.folder, toolkits="kit", **settings)


@pytest.fixture
def kit(project):
    files = {"measure.py": MEASURE, "train.py": TRAIN, "conf/train.json": CONFIG, "tokens.txt": "abc"}
    files["tiny.py"] = "def build(batch):\n    open(batch.shared + '/model', 'w').write('tiny')"
    for name, text in files.items():
        project.write(f"kit/{name}", text)
    (project.folder / "kit/tokens.txt").write_text("abc")
    return project


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "--precision=fp32|"),
        ({"precision": "bf16", "zero_infinity": True}, "--precision=bf16|--zero-infinity|"),
        ({"model": "my models/a b"}, "--precision=fp32|my models/a b"),
    ],
)
def test_options_fill_their_placeholders_and_switches(project, options, words):
    project.write("kit/show.py", SHOW)
    text = """
    [steps.asr]
    command = "python show.py {nemo} --precision={precision} {--zero-infinity} {model}"
    options = { precision = "fp32", zero_infinity = false }
    trusted_options = ["model"]
    """
    with open_kit(project, text, options=options) as session:
        assert session.run("kit/asr", "2s").log.strip() == words


@pytest.mark.parametrize("value", ["--resume", "a b", "../x", "{_target_:print}", "${oc.env:HOME}"])
def test_an_option_that_a_case_can_set_is_a_plain_word(project, value):
    text = '[steps.asr]\ncommand = "python x.py {nemo} {size}"\noptions = { size = "tiny" }'
    with (
        open_kit(project, text, options={"size": value}) as session,
        pytest.raises(UsageError, match="plain"),
    ):
        session.run("kit/asr", "2s")


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ('command = "x {nemo}"\noptions = { size = 1 }', r"write \{size\} where"),
        ('command = "x {nemo} {seed}"\noptions = { seed = 1 }', "choose another"),
        ('command = "x {nemo} {--fp16}"', "declare fp16 = false"),
        ('command = "x {nemo:dir}"', r"did you mean \{nemo:folder\}"),
        ('command = "x {filled:train.yaml}"', "there is no file at"),
        ('command = "x {filled:../train.yaml}"', "give a path within it"),
        ('command = "x {nemo}"\nprepare = "a | b"', "shell operator"),
        ('command = "x {nemo}"\nprepare = ["A=1 b"]', "must start with a program"),
        ('run = "x.py:step"\nprepare = "a"', "belongs to a command"),
    ],
)
def test_a_wrong_table_gets_its_remedy(project, keys, remedy):
    project.write("kit/toolkit.toml", f"[steps.asr]\n{keys}")
    with pytest.raises(UsageError, match=remedy):
        load_toolkit(project.folder / "kit")


def test_a_folder_of_configs_is_filled_whole_and_may_hold_the_only_placeholder(project):
    project.write("kit/data/info.json", '{"folder": "{fairseq:folder}", "left": "{alone}"}')
    project.write(
        "kit/show.py",
        """
        import json, os, sys
        info = json.load(open(sys.argv[1] + "/info.json"))
        print(info["left"], "train.tsv" in os.listdir(info["folder"]))
        """,
    )
    with open_kit(project, '[steps.asr]\ncommand = "python show.py {filled:data}"') as session:
        assert session.run("kit/asr", "2s").log.strip() == "{alone} True"


@pytest.mark.parametrize("settings", [{}, {"ranks": 2}, {"isolation": "process"}])
def test_the_preparation_runs_once_before_the_training_and_its_failure_counts(kit, settings):
    with open_kit(kit, KIT, **settings) as session:
        results = [session.run("kit/asr", clip, "2s") for clip in ("1s", "50ms", "1")]
    assert [(each.verdict, each.error_type) for each in results] == [
        ("trained", None),
        ("crashed", "ZeroDivisionError"),
        ("crashed", "AssertionError"),
    ], explain(results[0])


def test_the_line_of_a_failed_control_runs_by_hand_with_what_the_setup_made(kit, monkeypatch, tmp_path):
    monkeypatch.setenv("ODDCLIP_CACHE", str(tmp_path / "cache"))
    with open_kit(kit, KIT, options={"frames": 0}) as session:
        line = session.run("kit/asr", "2s").command
    assert "ZeroDivisionError" in subprocess.run(line, shell=True, capture_output=True, text=True).stderr


def test_a_repro_folder_brings_all_of_it(kit, tmp_path):
    with open_kit(kit, KIT, options={"frames": 1}) as session:
        session.repro("kit/asr", "0.5s", out=tmp_path / "sent")
    shutil.rmtree(kit.folder / "kit")
    ran = subprocess.run([sys.executable, tmp_path / "sent/repro.py"], capture_output=True, text=True)
    assert "ZeroDivisionError" in ran.stderr
    assert "measure.py" in (tmp_path / "sent/report.md").read_text()


def test_a_bundled_command_has_its_own_folder_for_a_project(kit):
    kit.write("pyproject.toml", "")
    kit.write("kit/toolkit.toml", KIT)
    folder = (kit.folder / "kit").resolve()
    found = [project_of(load_toolkit(folder, bundled=each)[1][0].command) for each in (True, False)]
    assert found == [folder, folder.parent]
