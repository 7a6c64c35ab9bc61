"""The action's own commands, run as a runner would run them, and what the workflows promise."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from training_script import COMMAND, LOSS, write_script

ROOT = Path(__file__).parents[2]
ACTION = ROOT / ".github/actions/oddclip"
WORKFLOWS = {path.name: yaml.safe_load(path.read_text()) for path in (ROOT / ".github/workflows").iterdir()}


def run_action(project, inputs, *, install=True):
    action = yaml.safe_load((ACTION / "action.yml").read_text())
    values = {f"inputs.{name}": inputs.get(name, each["default"]) for name, each in action["inputs"].items()}
    values["steps.python.outputs.python-path"] = sys.executable
    runner = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")} | {
        "GITHUB_ACTION_PATH": str(ACTION),
        "GITHUB_WORKSPACE": str(project.folder),
        "GITHUB_OUTPUT": str(project.temporary / "output"),
        "GITHUB_STEP_SUMMARY": str(project.temporary / "summary"),
        "RUNNER_TEMP": str(project.temporary),
    }
    if not install:
        (project.temporary / "oddclip-venv").symlink_to(sys.prefix)
    for step in [step for step in action["runs"]["steps"] if "run" in step][0 if install else 1 :]:
        assert "${{" not in step["run"]
        own = {
            name: re.sub(r"\${{ (\S+) }}", lambda m: values[m[1]], text) for name, text in step["env"].items()
        }
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(command, cwd=project.folder, env=runner | own, capture_output=True, text=True)
        if done.returncode:
            break
    return done


@pytest.mark.slow
def test_the_action_installs_a_wheel_runs_and_reports(project):
    project.on_short_clips("raise KeyError('</pre>\\n\\n# <img src=x>\\n::error::forged')")
    done = run_action(project, {"names": "train.py:step", "select": "no-samples or stereo-alone"})
    assert done.returncode == 1, done.stderr
    (annotation,) = [line for line in done.stdout.splitlines() if line.lstrip().startswith("::")]
    assert annotation.startswith("::error file=train.py,line=8,title=train.py%3Astep")
    summary = (project.temporary / "summary").read_text()
    assert "1 trained, 1 crashed" in summary
    assert "<img" not in summary
    out = project.temporary / "oddclip-results"
    assert len(json.loads((out / "results.json").read_text())["results"]) == 2
    assert len(ElementTree.parse(out / "junit.xml").findall(".//testcase")) == 2
    assert (out / "results.html").exists()

    installed = project.temporary / "oddclip-venv/bin/oddclip"
    refused = subprocess.run([installed, "run", "kaldi", "--record"], capture_output=True, text=True, cwd="/")
    assert refused.returncode == 2
    assert "part of the installed package" in refused.stderr
    top_level = {path.name for path in project.temporary.glob("oddclip-venv/lib/*/site-packages/*")}
    assert not {"cases", "fixtures", "harness"} & top_level


@pytest.mark.slow
@pytest.mark.parametrize("name", ["command", "names"])
def test_the_action_takes_a_command_with_quotes_on_several_lines(project, name):
    write_script(project)
    (project.folder / "train.py").rename(project.folder / "it's $HOME.py")
    command = COMMAND.replace("train.py", '"it\'s $HOME.py" \\\n ') + "\n"
    inputs = {name: command, "select": "empty-transcript", "phase": "valid", "loss": LOSS, "workers": "1"}
    done = run_action(project, inputs, install=False)
    assert done.returncode == 1, done.stderr
    (annotation,) = [line for line in done.stdout.splitlines() if line.startswith("::")]
    assert annotation.startswith("::error file=scoring.py,line=3,")
    assert "crashed in validation::" in annotation


@pytest.mark.parametrize("name", WORKFLOWS)
def test_workflows_only_read_and_keep_forks_from_own_runners(name):
    workflow = WORKFLOWS[name]
    assert workflow["permissions"] == {"contents": "read"}
    if any("self-hosted" in job["runs-on"] for job in workflow["jobs"].values()):
        assert set(workflow[True]) <= {"push", "schedule", "workflow_dispatch"}  # YAML reads `on` as true


def test_the_weekly_plan_lifts_the_pin_and_keeps_the_extras():
    jobs = json.loads(subprocess.check_output([sys.executable, ROOT / ".ci/weekly.py"]))
    assert [job["requirement"] for job in jobs if job["toolkit"] == "nemo"] == ["", "nemo-toolkit[asr]"]
