"""Wrong input gets one line that names the place and the remedy, and exit status 2."""

import json

import pytest

from oddclip.cli.main import COMMANDS, main

TOOLKIT = '[steps.one]\nrun = "../train.py:step"\n'
CASE = '[[case]]\nid = "ours"\nwhy = "Why."\nclips = ["1s"]\n'
WITH_KIT = "run kit --toolkits kit"


@pytest.fixture
def call(project, monkeypatch, capsys):
    project.on_short_clips("pass")
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.mark.parametrize(
    ("line", "files", "complaint"),
    [
        ("rnu", {}, "did you mean 'run'?"),
        ("run transformer", {}, "did you mean 'transformers'?"),
        ("run --recrod", {}, "did you mean '--record'?"),
        ("try nemo/ctx 1s", {}, "did you mean 'nemo/ctc'?"),
        ("try nemo 1s", {}, "name one of its steps"),
        ("try trian.py:step 1s", {}, "did you mean 'train.py'?"),
        ("try train.py:stpe 1s", {}, "did you mean 'train.py:step'?"),
        ("try nemo/ctc 1s -o precison=bf16", {}, "did you mean 'precision'?"),
        ("try nemo/ctc 1s --release 0.1", {}, "--with runs any other"),
        ("run train.py:step --record", {}, "--known PATH"),
        *(
            (f"{command} --known k.toml", {"a.log": "KeyError: 1"}, "--record makes it")
            for command in (
                "run train.py:step",
                "try train.py:step 1",
                "sweep train.py:step",
                "shrink train.py:step 1",
                "bisect train.py:step 1",
                "repro train.py:step 1 --out folder",
                "triage a.log",
                "new a.log",
            )
        ),
        ("run train.py:step --repeat 0", {}, "--repeat"),
        ("run train.py:step --results .", {}, "cannot write"),
        ("run train.py:step --against r.json", {"r.json": "{"}, "r.json: is not JSON"),
        ("run train.py:step --against r.json", {"r.json": '{"results": [{}]}'}, "results[0]"),
        (WITH_KIT, {"kit/toolkit.toml": TOOLKIT + 'ignore = ["text"]'}, "steps.one.ignore: unknown key"),
        (WITH_KIT, {"kit/toolkit.toml": TOOLKIT + 'control = ["1x"]'}, "toolkit.toml: steps.one.control"),
        (WITH_KIT, {"kit/toolkit.toml": TOOLKIT + "[releases.1.0]\npython = '3'"}, "needs quotes"),
        (WITH_KIT, {"kit/toolkit.toml": "format = 2\n" + TOOLKIT}, "upgrade oddclip"),
        (WITH_KIT, {"kit/toolkit.toml": '[steps.one]\nrun = "no.py:f"'}, "steps.one.run: there is no file"),
        ("run nemo --cases c.toml", {"c.toml": CASE + 'step = "nemo/sl"'}, "c.toml: case ours: step:"),
        (
            "run nemo --cases c.toml",
            {"c.toml": CASE + 'step = "nemo/ssl"\noptions = { config = "x.yaml" }'},
            "no case file may set it",
        ),
        (
            "run nemo --cases c.toml",
            {"c.toml": CASE + 'step = "nemo/ssl"\noptions = { _target_ = "os.system" }'},
            "has no option '_target_'",
        ),
    ],
)
def test_one_clear_line(project, call, line, files, complaint):
    for name, text in files.items():
        project.write(name, text)
    status, stdout, stderr = call(line)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert complaint in stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(call, capsys, command):
    with pytest.raises(SystemExit):
        call(f"{command} --help")
    usage, summary, *_ = capsys.readouterr().out.split("\n\n")
    assert usage.startswith(f"usage: oddclip {command}")
    assert f"  {command:8} {summary}\n" in call("--help")[1]


def test_list_does_not_wait_for_what_only_a_run_needs(project):
    imported = project.call("list", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert set(imported) & {"oddclip.api.machine", "numpy", "pytest", "rich"} == {"oddclip.api.machine"}


def test_list_has_the_promised_steps_and_enough_cases(call):
    listing = json.loads(call("list --json")[1])
    promised = "transformers/wav2vec2-ctc transformers/whisper nemo/ctc nemo/ssl kaldi/chain"
    promised += " speechbrain/ecapa torchaudio/conformer-ctc"
    assert set(promised.split()) <= {step["id"] for step in listing["steps"]}
    assert sum(case["report"] is None for case in listing["cases"]) >= 70


def test_init_makes_a_toolkit_that_runs_and_keeps_the_projects_file(project, call):
    before = b'# ours\r\n[project]\r\nname = "x"\r\n'
    (project.folder / "pyproject.toml").write_bytes(before)
    assert call("init kit")[0] == 0
    assert (project.folder / "pyproject.toml").read_bytes().startswith(before)
    status, results = project.run_json()
    assert (status, {result["verdict"] for result in results.values()}) == (0, {"trained", "rejected"})
    assert "overwrites nothing" in call("init kit")[2]


def test_sweep_honours_strict_and_a_time_with_its_unit(project, call):
    project.on_short_clips("raise ValueError('the audio is too short: it needs 1000 samples')")
    line = "sweep train.py:step --min 999 --max 1000 --seeds 1 -n 1 --timeout 2m"
    assert (call(line)[0], call(f"{line} --strict")[0]) == (0, 1)
