"""The watch on real torch, with steps that hide what happened, as trainers do."""

import pytest

from oddclip.clips.spec import parse_clips
from oddclip.environments.environment import prepare_environment
from oddclip.toolkits.catalogue import Catalogue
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
def run(tmp_path_factory):
    toolkit = Catalogue.open().toolkit("transformers")
    environment = prepare_environment(toolkit, toolkit.releases[0])
    project = Project(tmp_path_factory.mktemp("watch"))
    step = project.step(STEP)
    with pytest.MonkeyPatch.context() as patch, project.runner(python=str(environment.python)) as runner:
        for name, value in environment.variables.items():
            patch.setenv(name, value)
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
