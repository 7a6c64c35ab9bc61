"""Folders whose script trains in other processes: commands, ranks, and the two runs of a probe."""

import shutil
import subprocess
import sys

import pytest

from oddclip import Session
from training_script import COMMAND, LOSS, SCRIPT, write_script

TORCH_SCRIPT = """
import json, os, sys
import soundfile, torch

model = trained = torch.nn.Conv1d(1, 2, 400, 320)
rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
if ranks > 1:
    torch.distributed.init_process_group("gloo")
    trained = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
rows = [row for row in list(map(json.loads, open(sys.argv[1])))[rank::ranks] if row["duration"] < 4]
waves = [soundfile.read(row["audio_filepath"], dtype="float32")[0] for row in rows]
while True:
    for wave in torch.utils.data.DataLoader(waves):
        optimizer.zero_grad()
        (trained(wave[:, None]).square().mean() / wave.std()).backward()
        optimizer.step()
    if ranks > 1:
        torch.distributed.barrier()
"""


def repro(project, step, *clips, **settings):
    with Session(folder=project.folder, workers=1, **settings) as session:
        found = session.repro(step, *clips, out="out")
    assert found.verified, found.output or found.reason
    return found


def send(project, tmp_path):
    """The folder on another machine, as it were."""
    folder = shutil.move(project.folder / "out", tmp_path / "it's sent")
    shutil.rmtree(project.folder)
    return folder


def run(folder, python=sys.executable):
    return subprocess.run([python, folder / "repro.py"], cwd="/", capture_output=True, text=True, timeout=300)


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_a_command_fails_elsewhere_with_its_dataset_and_only_its_own_files(project, tmp_path):
    write_script(project)
    project.write("unrelated.py", "")
    found = repro(project, f"HF_TOKEN=hunter2 {COMMAND} --epochs 3", "300", "2s")
    code = [name for name in found.files if name.startswith(("code/", "watch/"))]
    assert code == ["code/conf/model.json", "code/scoring.py", "code/train.py"]
    folder = send(project, tmp_path)
    before = files_in(folder)
    texts = "".join((folder / name).read_text() for name in before if not name.endswith(".wav"))
    assert not [word for word in ("hunter2", str(tmp_path), "oddclip") if word in texts]
    assert "python train.py --train @REPRO@/nemo/train." in (folder / "report.md").read_text()
    assert "soundfile==" in (folder / "requirements.txt").read_text()
    ran = run(folder)
    assert (ran.returncode, "scale = 1 / frames" in ran.stderr) == (1, True)
    (folder / "code/train.py").write_text(SCRIPT.replace("1 / frames", "1"))
    assert run(folder).returncode == 0
    assert files_in(folder) == before


@pytest.mark.parametrize(
    ("clips", "settings", "words"),
    [(["2s,chars=0"], {"phase": "valid"}, "in error_rate"), (["2s"], {"ranks": 2}, "first = mine[0]")],
)
def test_a_command_keeps_its_phase_and_ranks(project, tmp_path, clips, settings, words):
    write_script(project)
    repro(project, COMMAND, *clips, **settings)
    assert words in run(send(project, tmp_path)).stderr


def test_a_shell_script_brings_what_it_calls_and_runs_in_its_own_folder(project):
    write_script(project)
    project.write("pyproject.toml", "")
    project.write("egs/a/path.sh", "export PYTHONPATH=.")
    script = '#!/bin/sh\n. ./path.sh\ncd ../..\npython -m train --train "$1" --valid "$2"'
    project.write("egs/a/run.sh", script).chmod(0o755)
    project.folder /= "egs/a"
    found = repro(project, "./run.sh {nemo} {nemo:valid}", "300")
    assert {"code/egs/a/path.sh", "code/scoring.py"} <= set(found.files)


@pytest.mark.slow
def test_what_a_probe_found_is_shown_by_two_runs_until_it_is_fixed(project, tmp_path):
    write_script(project)
    assert repro(project, COMMAND, "6s", loss=LOSS).reason_code == "audio_cut"
    folder = send(project, tmp_path)
    assert "the audio's end of clip001 has no effect" in run(folder).stderr
    (folder / "code/train.py").write_text(SCRIPT.replace(":80000", ":"))
    assert run(folder).returncode == 0


def test_a_function_that_misreads_the_rate(project, tmp_path):
    project.step(
        """
        def step(batch):
            return sum(sum(open(clip.path, "rb").read()[44:]) for clip in batch.clips) * 1.0000001
        """
    )
    assert repro(project, "train.py:step", "2s,rate=8000").verdict == "misread"
    assert "FAILED, misread" in run(send(project, tmp_path)).stderr


def test_both_runs_of_a_probe_start_from_the_same_random_setup(project):
    project.write(
        "kit/toolkit.toml", 'format = 1\nsetup = "steps.py:setup"\n[steps.s]\nrun = "steps.py:step"\n'
    )
    project.write(
        "kit/steps.py",
        """
        import pathlib, random

        def setup(batch):
            pathlib.Path(batch.shared, "weight").write_text(str(random.random()))

        def step(batch):
            weight = float(pathlib.Path(batch.shared, "weight").read_text())
            return weight * sum(sum(open(clip.path, "rb").read()[44:]) for clip in batch.clips)
        """,
    )
    assert repro(project, "kit/s", "2s,rate=8000", toolkits=["kit"]).verdict == "misread"


@pytest.mark.parametrize(
    ("body", "settings", "words"),
    [
        (
            "batch.phase == 'valid' and len(batch.healthy) / len(batch.clips[0].text)",
            {"phase": "valid"},
            "Zero",
        ),
        ("batch.clips[batch.rank].id and 1.0", {"ranks": 2}, "IndexError"),
        ("{'loss': 1.0, 'used': len(batch.clips) // batch.ranks}", {"ranks": 2}, "1 of 1 clips never"),
        ("batch.clips[0].text and 1.0 or time.sleep(600)", {"ranks": 2, "timeout": 1}, "FAILED, hung"),
    ],
)
def test_a_function_keeps_its_phase_and_ranks(project, tmp_path, body, settings, words):
    project.step(f"def step(batch):\n    return {body}\n")
    repro(project, "train.py:step", "2s,chars=0", **settings)
    assert words in run(send(project, tmp_path)).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("clips", "settings", "verdict"),
    [
        (["2s,signal=silence"], {}, "nonfinite"),
        (["5s", "2s"], {}, "dropped"),
        (["5s", "2s"], {"ranks": 2}, "hung"),
    ],
)
def test_the_silent_faults_of_a_torch_command_that_never_ends(
    project, torch_python, clips, settings, verdict
):
    project.write("train.py", TORCH_SCRIPT)
    found = repro(project, "python train.py {nemo}", *clips, python=torch_python, **settings)
    assert found.verdict == verdict
    if verdict == "dropped":
        project.write("out/code/train.py", TORCH_SCRIPT.replace("< 4", "< 40"))
        assert run(project.folder / "out", torch_python).returncode == 0
