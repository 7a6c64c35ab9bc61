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
        labels += [1] * (do == "a mark after each word")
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


def runs_of(source, folder, python):
    """Yields a function that gives a batch's result, and the marks that the step wrote as it ran."""
    project = Project(folder)
    project.step(source)
    runs = project.folder / "runs"
    with oddclip.Session(folder=project.folder, python=python) as session:

        def result_and_runs(do, clips):
            options = {"do": do, "runs": str(runs)}
            session.run("train.py:step", *clips.split(), options=options)  # with the control's own runs
            runs.write_text("")
            return session.run("train.py:step", *clips.split(), options=options), runs.read_text()

        yield result_and_runs


@pytest.fixture(scope="module")
def run(tmp_path_factory, torch_python):
    yield from runs_of(STEP, tmp_path_factory.mktemp("sightings"), torch_python)


@pytest.mark.parametrize(
    "do", ["nothing", "normalise", "no spaces", "flat targets", "a mark after each word"]
)
@pytest.mark.parametrize(("clips", "part"), [("4000 3s", "audio"), ("3s,chars=60 3s", "transcript_end")])
def test_what_the_watch_saw_costs_no_run(run, do, clips, part):
    result, runs = run(do, clips)
    assert (result.verdict, runs) == ("trained", "."), explain(result)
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


FEATURES = """
import soundfile, torch
from torch.nn.utils.rnn import pad_sequence

class Own(torch.nn.Conv1d):
    def forward(self, waves):
        return super().forward(waves[..., :64000])

class Masking(torch.nn.Conv1d):
    def forward(self, waves, is_short, always):
        frames = super().forward(waves)
        return frames.masked_fill(is_short[:, None, None], 1.0) if always or self.training else frames

def step(batch):
    do = batch.options["do"]
    def note(mark):
        with open(batch.options["runs"], "a") as runs:
            runs.write(mark)
    note("r")
    rows = [(torch.tensor(soundfile.read(c.path, dtype="float32")[0]), c.text) for c in batch.clips]
    if "front end for each clip" in do:
        front_end = torch.nn.Identity()
        rows = [(front_end(wave[None])[0], text) for wave, text in rows]
    if "swap short clips" in do:
        wave, text = rows[-1]
        rows = [(wave * torch.rand(1), text) if len(row[0]) < 8000 else row for row in rows]
    waves = pad_sequence([wave for wave, _ in rows], True)[:, None]
    waves = waves.abs() if "features" in do else waves
    if "short clips get no frames" in do or "mask short clips in training" in do:
        is_short = torch.tensor([len(wave) < 8000 for wave, _ in rows])
        frames = Masking(1, 8, 200, 200)(waves, is_short, "no frames" in do)
    else:
        frames = (Own if "cut in its own layer" in do else torch.nn.Conv1d)(1, 8, 200, 200)(waves)
    note("f")
    frames = frames[..., :320] if "cut after the layer" in do else frames
    targets = torch.tensor([sum(map(ord, text)) / 1e3 for _, text in rows])
    losses = (frames.tanh().mean((1, 2)) - targets) ** 2
    if "no weight for short clips" in do:
        losses = losses * torch.tensor([len(wave) >= 8000 for wave, _ in rows])
    losses.sum().backward()
    return losses.sum().item()
"""


@pytest.fixture(scope="module")
def run_without_ctc(tmp_path_factory, torch_python):
    yield from runs_of(FEATURES, tmp_path_factory.mktemp("first-layer"), torch_python)


@pytest.mark.parametrize(("clips", "part"), [("4000 3s", "audio"), ("6s,chars=9 3s", "audio_end")])
@pytest.mark.parametrize(("do", "marks"), [("nothing", "rf"), ("features", "rfr")])
def test_a_waveform_with_a_gradient_costs_no_run_and_features_a_part_of_one(
    run_without_ctc, do, marks, clips, part
):
    result, runs = run_without_ctc(do, clips)
    assert (result.verdict, runs) == ("trained", marks), explain(result)
    assert [(each["part"], each["reached"]) for each in result.probes] == [(part, True)]


@pytest.mark.parametrize("form", ["waveforms", "features"])
@pytest.mark.parametrize(
    ("do", "clips", "code"),
    [
        ("swap short clips", "4000 3s", "audio_unused"),
        ("front end for each clip, then swap short clips", "4000 3s", "transcript_unused"),
        ("no weight for short clips", "4000 3s", "transcript_unused"),
        ("short clips get no frames", "4000 3s", "audio_unused"),
        ("cut after the layer", "6s,chars=9 3s", "audio_cut"),
        ("cut in its own layer", "6s,chars=9 3s", "audio_cut"),
    ],
)
def test_what_is_lost_around_the_first_layer_is_still_found(run_without_ctc, form, do, clips, code):
    result, _ = run_without_ctc(f"{form}, {do}", clips)
    assert result.reason_code == code, explain(result)


def test_a_mask_that_only_training_applies_is_no_loss(run_without_ctc):
    result, _ = run_without_ctc("mask short clips in training", "4000 3s")
    assert result.verdict == "trained", explain(result)
    assert "own mask" in result.probes[0]["why"]
