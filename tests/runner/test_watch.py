"""The watch on real torch, with steps that hide what happened, as trainers do."""

import pytest

from oddclip.clips.spec import parse_clips
from user_project import Project

STEP = """
def step(batch):
    import torch
    do = batch.options.get("do") if short(batch) else None
    weight = torch.nn.Parameter(torch.ones(3))
    optimizer = torch.optim.SGD([weight], lr=0.1)

    def differentiate():
        loss = {
            "infinite-loss": lambda: weight.sum() + float("inf"),
            "nan-gradient": lambda: (weight * 0).sqrt().sum(),
            "nan-gradient-in-a-closure": lambda: (weight * 0).sqrt().sum(),
            "nan-gradient-without-an-optimizer": lambda: (weight * 0).sqrt().sum(),
            "zero-gradient": lambda: (weight * 0).sum(),
            "huge-gradient": lambda: (weight * 1e30).sum(),
            "tiny-gradient": lambda: (weight * 1e-30).sum(),
        }.get(do, weight.sum)()
        loss.backward()

    if do and "overflow" in do:
        scaler = torch.amp.GradScaler("cpu", init_scale=2.0**127)
        for _ in range(3 if "recovered" in do else 1):
            optimizer.zero_grad()
            scaler.scale((weight * 4 - 4).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
    elif do == "nan-gradient-in-a-closure":
        optimizer.step(differentiate)
    else:
        differentiate()
        if do in ("no-update", "nan-gradient-without-an-optimizer"):
            return 0.0
        optimizer.step()
    optimizer.zero_grad()
    return 0.0
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory, torch_python):
    project = Project(tmp_path_factory.mktemp("watch"))
    step = project.step(STEP)
    with project.runner(python=torch_python) as runner:
        yield lambda do: runner.run(step, parse_clips(["100"]), {"do": do})


@pytest.mark.parametrize(
    ("do", "signature"),
    [
        ("infinite-loss", "nonfinite | loss"),
        ("nan-gradient", "nonfinite | gradient"),
        ("nan-gradient-in-a-closure", "nonfinite | gradient"),
        ("nan-gradient-without-an-optimizer", "nonfinite | gradient"),
        ("overflow", "nonfinite | gradient"),
        ("zero-gradient", "dropped | zero gradient"),
        ("no-update", "dropped | no update"),
    ],
)
def test_what_a_trainer_hides_is_seen(run, do, signature):
    assert run(do).signature == signature


@pytest.mark.parametrize("do", ["nothing", "huge-gradient", "tiny-gradient", "overflow-recovered"])
def test_finite_gradients_train(run, do):
    result = run(do)
    assert (result.verdict, result.isolation) == ("trained", "fork")
    assert result.updates >= 1


FULLER = """
import multiprocessing, threading
import torch

def rank_with_nan(is_odd):
    weight = torch.nn.Parameter(torch.ones(3))
    (weight * (not is_odd)).sqrt().sum().backward()

def step(batch):
    do, is_odd = batch.options["do"], bool(short(batch))
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3))
    model.register_buffer("mask", torch.tensor([-float("inf")]))
    weights, inputs = list(model.parameters()), torch.randn(4, 3)
    first, second = torch.optim.SGD(weights[:2], 0.1), torch.optim.SGD(weights[2:], 0.1)
    loss = model(inputs).pow(3).mean()
    if do == "autograd.grad":
        torch.autograd.grad((weights[0].abs() * (not is_odd)).sqrt().sum(), weights[0])
        return 1.0
    if do.startswith("ctc"):
        scores = model(torch.randn(8, 3)).view(4, 2, 3).log_softmax(-1)
        labels, lengths = torch.ones(2, 3, dtype=torch.long), [3 if is_odd else 1, 1]
        ctc = torch.nn.functional.ctc_loss(scores, labels, [4, 4], lengths, zero_infinity=True)
        loss = ctc + loss if do == "ctc beside another loss" else ctc
    loss.backward()
    first.step()
    if not (do == "skip" and is_odd):
        second.step()
    if do == "by hand":
        weights[0].data /= not is_odd
    if do == "buffer":
        model[1].running_mean /= not is_odd
    if do in ("thread", "process", "rank"):
        kind = threading.Thread if do == "thread" else multiprocessing.Process
        work = rank_with_nan if do == "rank" else lambda is_odd: 1 / (not is_odd)
        helper = kind(target=work, args=[is_odd])
        helper.start()
        helper.join()
    return 1.0
"""


@pytest.fixture(scope="module")
def run_fuller(tmp_path_factory, torch_python):
    project = Project(tmp_path_factory.mktemp("fuller"))
    step = project.step(FULLER)
    with project.runner(python=torch_python, no_probes=True) as runner:
        yield lambda do, clip: runner.run(step, parse_clips([clip]), control_options={"do": do})


@pytest.mark.parametrize(
    ("do", "code"),
    [
        ("by hand", "nonfinite_weights"),
        ("autograd.grad", "nonfinite_gradient"),
        ("buffer", "bad_buffers"),
        ("skip", "optimizer_skipped"),
        ("ctc", "loss_zeroed"),
        ("thread", "helper_died"),
        ("process", "helper_died"),
        ("rank", "nonfinite_gradient"),
    ],
)
def test_what_a_finite_loss_hides_is_seen(run_fuller, do, code):
    assert [run_fuller(do, clip).reason_code for clip in ("2s", "100")] == ["finite", code]


def test_a_zeroed_ctc_loss_beside_another_loss_is_a_note(run_fuller):
    result = run_fuller("ctc beside another loss", "100")
    assert (result.verdict, result.notes) == (
        "trained",
        ["the CTC loss of 1 clip was infinite, and was set to zero"],
    )


MASKED = """
def step(batch):
    import torch
    class Masking(torch.nn.Linear):
        def forward(self, rows):
            is_heard = torch.tensor([[clip.samples > 400 or not self.training] for clip in batch.clips])
            return super().forward(rows * is_heard)
    model = torch.nn.utils.parametrizations.weight_norm(Masking(50, 1))
    assert model.weight.shape == (1, 50)
    files = [open(clip.path, "rb").read() for clip in batch.clips]
    heard = model(torch.tensor([list(file[-50:]) for file in files]).float())
    loss = heard.mean()
    loss.backward()
    return loss.item()
"""


def test_audio_under_the_models_own_mask_is_seen_to_enter_a_model_with_weight_norm(project, torch_python):
    result = project.result(project.step(MASKED), "100", "3s", python=torch_python)
    assert result.verdict == "trained"
    assert "the model's own mask" in result.probes[0]["why"]
