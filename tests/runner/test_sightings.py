"""On real torch, the watch answers for a probe where it saw a part count, and never where it is lost."""

import pytest

import oddclip
from oddclip.runner.explanation import explain
from user_project import Project

STEP = """
import soundfile, torch
from torch.nn.utils.rnn import pad_sequence

def step(batch):
    do, waves, texts = batch.options["do"], [], []
    with open(batch.options["runs"], "a") as runs:
        runs.write(".")
    for clip in batch.clips:
        wave = torch.tensor(soundfile.read(clip.path, dtype="float32")[0])
        wave = (wave - wave.mean()) / wave.std() if do == "normalise" else wave
        waves.append(torch.rand(len(wave)) if do == "noise for short audio" and len(wave) < 8000 else wave)
        labels = [ord(letter) % 31 + 1 for letter in clip.text if letter != " " or do != "no spaces"]
        labels = labels[:30] if do == "cut the text" else labels
        texts.append(torch.tensor(labels[:30] + [0] * len(labels[30:]) if do == "blank the end" else labels))
    scores = torch.nn.Conv1d(1, 32, 200, 200)(pad_sequence(waves, True)[:, None]).permute(2, 0, 1)
    targets = torch.cat(texts) if do == "flat targets" else pad_sequence(texts, True)
    frames, lengths = [len(wave) // 200 for wave in waves], [len(text) for text in texts]
    losses = torch.nn.functional.ctc_loss(scores.log_softmax(-1), targets, frames, lengths, reduction="none")
    is_short = torch.tensor(frames) < 40
    if do == "no weight for short clips":
        losses = losses * ~is_short
    if do == "leave short clips out":
        losses = losses[~is_short]
    losses.sum().backward()
    return losses.sum().item()
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory, torch_python):
    project = Project(tmp_path_factory.mktemp("sightings"))
    project.step(STEP)
    runs = project.folder / "runs"
    with oddclip.Session(folder=project.folder, python=torch_python) as session:

        def result_and_runs(do, clips):
            options = {"do": do, "runs": str(runs)}
            session.run("train.py:step", *clips.split(), options=options)  # with the control's own runs
            runs.write_text("")
            return session.run("train.py:step", *clips.split(), options=options), len(runs.read_text())

        yield result_and_runs


@pytest.mark.parametrize("do", ["nothing", "normalise", "no spaces", "flat targets"])
@pytest.mark.parametrize(("clips", "part"), [("4000 3s", "audio"), ("3s,chars=60 3s", "transcript_end")])
def test_what_the_watch_saw_costs_no_run(run, do, clips, part):
    result, runs = run(do, clips)
    assert (result.verdict, runs) == ("trained", 1), explain(result)
    assert [(each["part"], each["reached"]) for each in result.probes] == [(part, True)]


@pytest.mark.parametrize(
    ("do", "clips", "code"),
    [
        ("noise for short audio", "4000 3s", "audio_unused"),
        ("no weight for short clips", "4000 3s", "transcript_unused"),
        ("leave short clips out", "4000 3s", "transcript_unused"),
        ("cut the text", "3s,chars=60 3s", "transcript_cut"),
        ("blank the end", "3s,chars=60 3s", "transcript_cut"),
        ("nothing", "3s,rate=8000 3s", "rate_ignored"),
    ],
)
def test_what_is_lost_is_still_found(run, do, clips, code):
    result, _ = run(do, clips)
    assert result.reason_code == code, explain(result)
