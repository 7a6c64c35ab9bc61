"""What a step declares that it lacks is skipped, and nothing else hides behind the declaration."""

import pytest

import oddclip
from oddclip.errors import UsageError

TOOLKIT = """
    [steps.a]
    run = "../train.py:step"
    options = { precision = "fp32", error = "" }

    [[steps.a.lacks]]
    options = { precision = "fp16" }
    pattern = "unsafe to autocast"
    reason = "its loss refuses autocast"
"""


def run(project, toolkit=TOOLKIT, **options):
    project.step(
        """
        def step(batch):
            if batch.options["error"]:
                raise RuntimeError(batch.options["error"])
            return 1.0
        """
    )
    project.write("kit/toolkit.toml", toolkit)
    with oddclip.Session(folder=project.folder, toolkits=["kit"]) as session:
        return session.run("kit/a", "1s", options=options)


def test_a_declared_lack_is_skipped_with_its_reason(project):
    result = run(project, precision="fp16", error="BCELoss is unsafe to autocast")
    assert (result.verdict, result.reason_code) == ("skipped", "declared_lack")
    assert result.reason == "kit/a cannot train with -o precision=fp16: its loss refuses autocast"


@pytest.mark.parametrize(
    ("precision", "error", "verdict"),
    [("fp16", "", "trained"), ("fp16", "another", "error"), ("fp32", "unsafe to autocast", "error")],
)
def test_only_the_declared_failure_is_excused(project, precision, error, verdict):
    assert run(project, precision=precision, error=error).verdict == verdict


@pytest.mark.parametrize(
    ("wrong", "problem"),
    [("options = { precison = 1 }", "precison: unknown key.*precision"), ("", "options: is missing")],
)
def test_a_lack_names_options_of_its_step(project, wrong, problem):
    with pytest.raises(UsageError, match=problem):
        run(project, TOOLKIT.replace('options = { precision = "fp16" }', wrong))
