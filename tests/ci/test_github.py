"""The action's own steps, as a runner executes them, and what the workflows promise."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from github_runner import ACTION, ROOT, Runner
from training_script import COMMAND, LOSS, write_script

WORKFLOWS = {path.name: yaml.safe_load(path.read_text()) for path in (ROOT / ".github/workflows").iterdir()}
SHORT = {"names": "train.py:step", "select": "no-samples or stereo-alone", "workers": "1"}
hosted_runner = pytest.mark.xdist_group("hosted runner")


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    """Its tests are as the steps of one job, so oddclip is installed once."""
    return Runner(tmp_path_factory.mktemp("hosted"))


@pytest.mark.slow
@hosted_runner
def test_the_action_installs_a_wheel_runs_and_reports(runner, project):
    project.on_short_clips("raise KeyError('</pre>\\n\\n# <img src=x>\\n::error::forged')")
    job = runner.use_the_action(project, SHORT | {"workers": "2"})
    assert job.status == 1, job.log
    (annotation,) = [line for line in job.log.splitlines() if line.lstrip().startswith("::")]
    assert annotation.startswith("::error file=train.py,line=8,title=train.py%3Astep")
    assert "1 trained, 1 crashed" in job.summary
    assert "<img" not in job.summary
    out = Path(job.used["actions/upload-artifact"]["path"])
    assert len(json.loads((out / "results.json").read_text())["results"]) == 2
    assert len(ElementTree.parse(out / "junit.xml").findall(".//testcase")) == 2
    assert (out / "results.html").exists()
    assert job.used["actions/cache/save"] == job.used["actions/cache/restore"]  # though the job is red

    installed = runner.temporary / "oddclip-venv/bin/oddclip"
    refused = subprocess.run([installed, "run", "kaldi", "--record"], capture_output=True, text=True, cwd="/")
    assert refused.returncode == 2
    assert "part of the installed package" in refused.stderr
    top_level = {path.name for path in runner.temporary.glob("oddclip-venv/lib/*/site-packages/*")}
    assert not {"cases", "fixtures", "harness"} & top_level


@pytest.mark.slow
@hosted_runner
@pytest.mark.parametrize("name", ["command", "names"])
def test_the_action_takes_a_command_with_quotes_on_several_lines(runner, project, name):
    write_script(project)
    (project.folder / "train.py").rename(project.folder / "it's $HOME.py")
    command = COMMAND.replace("train.py", '"it\'s $HOME.py" \\\n ') + "\n"
    inputs = {name: command, "select": "empty-transcript", "phase": "valid", "loss": LOSS, "workers": "1"}
    job = runner.use_the_action(project, inputs)
    assert job.status == 1, job.log
    (annotation,) = [line for line in job.log.splitlines() if line.startswith("::")]
    assert annotation.startswith("::error file=scoring.py,line=3,")
    assert "crashed in validation::" in annotation


@pytest.mark.slow
@hosted_runner
def test_the_action_records_prunes_and_compares(runner, project):
    def use(**inputs):
        return runner.use_the_action(project, SHORT | inputs).status

    out = runner.temporary / "oddclip-results"
    project.on_short_clips("raise KeyError(1)")
    assert use(known="known.toml", record="true") == 0
    assert "KeyError" in (out / "known.toml").read_text()
    project.on_short_clips("pass")
    assert use(known="known.toml", prune="true") == 0
    assert "KeyError" not in (out / "known.toml").read_text()
    (out / "results.json").rename(project.folder / "main.json")
    project.on_short_clips("raise ValueError('the audio is too short')")
    assert (use(against="main.json"), use(record="yes")) == (1, 2)


@pytest.mark.slow
@hosted_runner
def test_the_caches_key_follows_all_that_decides_what_is_built(runner, project):
    def use(**variables):
        job = runner.use_the_action(project, {"names": "no-such-toolkit"}, variables)
        assert (job.status, "actions/cache/save" in job.used) == (2, False)
        return job.used["actions/cache/restore"]["key"]

    keys = [use(UV_TORCH_BACKEND="cpu"), use(UV_TORCH_BACKEND="cu126"), use(UV_TORCH_BACKEND="cpu")]
    project.write("kit/locks/1.0.toml", "format = 1")
    keys.append(use(UV_TORCH_BACKEND="cpu"))
    keys.append(use(UV_TORCH_BACKEND="cpu", ODDCLIP_CUDA="12"))
    assert (keys[0] == keys[2], len(set(keys))) == (True, 4)


def test_the_manual_has_each_input_and_a_job_that_warms_the_cache():
    """A pull request reads the caches of its base branch, and not those of other pull requests."""
    page = (ROOT / "docs/ci.md").read_text()
    inputs = yaml.safe_load((ACTION / "action.yml").read_text())["inputs"]
    assert [name for name in inputs if f"`{name}`" not in page] == []
    job = yaml.safe_load(page.partition("```yaml")[2].partition("```")[0])
    assert job[True]["push"] == {"branches": ["main"]}


def python_of_a_tool_cache(folder):
    """As setup-python unpacks one outside a hosted runner: it cannot find a library of its own."""
    setting = sysconfig.get_config_var
    for name in ("bin", "lib"):
        (folder / name).mkdir(parents=True)
    standard = Path(sysconfig.get_path("stdlib"))
    (folder / "lib" / standard.name).symlink_to(standard)
    (folder / "start.c").write_text(
        "int Py_BytesMain(int, char **); int start(int n, char **v) { return Py_BytesMain(n, v); }"
    )
    (folder / "main.c").write_text(
        "int start(int, char **); int main(int n, char **v) { return start(n, v); }"
    )
    libpython = [f"{setting('LIBDIR')}/{setting('INSTSONAME')}", f"-Wl,-rpath,{setting('LIBDIR')}"]
    subprocess.run(
        ["cc", "-shared", "-fPIC", "start.c", *libpython, "-o", "lib/libstart.so"], cwd=folder, check=True
    )
    subprocess.run(["cc", "main.c", "-Llib", "-lstart", "-o", "bin/python"], cwd=folder, check=True)
    return folder / "bin/python"


@pytest.mark.slow
@pytest.mark.skipif(not sysconfig.get_config_var("Py_ENABLE_SHARED"), reason="needs a shared libpython")
def test_a_self_hosted_runner_without_a_python(project, tmp_path):
    python = python_of_a_tool_cache(tmp_path / "tool cache")
    assert subprocess.run([python, "-V"], capture_output=True).returncode == 127
    programs = tmp_path / "programs"
    programs.mkdir()
    for program in Path("/usr/bin").iterdir():
        if not program.name.startswith("python"):
            (programs / program.name).symlink_to(program)
    project.on_short_clips("pass")
    runner = Runner(tmp_path / "runner", "self-hosted", python)
    job = runner.use_the_action(project, SHORT, {"PATH": str(programs)})
    assert job.status == 0, job.log
    assert set(job.used) == {"actions/setup-python", "actions/upload-artifact"}


@pytest.mark.docker
@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("dockerd"), reason="needs root, and dockerd")
def test_the_private_engine_leaves_another_engines_bridge_alone(tmp_path_factory):
    script = (
        ". .ci/engine; ip link add docker0 type bridge || exit 77; export DOCKER_HOST=unix://$ENGINE_FOLDER/s"
    )
    script += "; mkdir $ENGINE_FOLDER/tmp; engine_launch && echo started; engine_stop; cat /proc/net/dev"
    variables = os.environ | {"ENGINE_FOLDER": str(tmp_path_factory.mktemp("e"))}
    done = subprocess.run(
        ["unshare", "--net", "bash", "-c", script], cwd=ROOT, env=variables, capture_output=True, text=True
    )
    if done.returncode == 77:
        pytest.skip("this kernel has no bridges")
    assert ("started" in done.stdout, "docker0:" in done.stdout, "oddclip0:" in done.stdout) == (
        True,
        True,
        False,
    ), done.stderr


@pytest.mark.parametrize("name", WORKFLOWS)
def test_workflows_only_read_and_keep_forks_from_own_runners(name):
    workflow = WORKFLOWS[name]
    assert workflow["permissions"] == {"contents": "read"}
    if any("self-hosted" in job["runs-on"] for job in workflow["jobs"].values()):
        assert set(workflow[True]) <= {"push", "schedule", "workflow_dispatch"}  # YAML reads `on` as true


def test_the_weekly_plan_lifts_the_pin_and_keeps_the_extras():
    jobs = json.loads(subprocess.check_output([sys.executable, ROOT / ".ci/weekly.py"]))
    assert [job["requirement"] for job in jobs if job["toolkit"] == "nemo"] == ["", "nemo-toolkit[asr]"]
