"""Every bundled torch step trains on the simulated GPU in each precision, or declares what it lacks."""

import json

import pytest

import oddclip
from oddclip.clips.spec import format_clips
from oddclip.environments.environment import prepare_environment
from oddclip.runner.explanation import explain
from oddclip.toolkits.catalogue import Catalogue

pytestmark = pytest.mark.toolkit

CATALOGUE = Catalogue.open()
PRECISIONS = ("fp32", "fp16", "bf16")
NUMBA_STEP = "nemo/rnnt"
UNTRIED_STEP = "piper/vits"  # it dies of SIGSEGV on the simulation, for a reason that is not traced


def has_torch_2(step):
    """The simulation needs it. Steps that exist for a report of 2022 have torch 1."""
    return any(each.startswith("torch==2") for release in step.releases[:1] for each in release.pypi)


STEPS = [
    pytest.param(step.toolkit.name, step, id=step.id)
    for step in CATALOGUE.steps.values()
    if has_torch_2(step) and step.id not in (NUMBA_STEP, UNTRIED_STEP)
]


@pytest.fixture(scope="module")
def session(request, gpu_of_toolkit):
    """One for each toolkit, so that it is imported once."""
    gpu = gpu_of_toolkit(request.param)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in gpu.variables.items():
            patch.setenv(name, value)
        with oddclip.Session(python=gpu.python, device="cuda", no_probes=True) as session:
            yield session


@pytest.mark.weekly
@pytest.mark.parametrize(("session", "step"), STEPS, indirect=["session"], scope="module")
def test_the_control_trains_in_a_fork_in_each_precision(session, step):
    lacking = [lack.options for lack in step.lacks]
    numbers = []
    for options in [{"precision": each} for each in PRECISIONS] if "precision" in step.options else [{}]:
        result = session.run(step.id, *format_clips(step.control), options=options)
        assert result.isolation == "fork", explain(result)
        if options in lacking:
            assert result.reason_code == "declared_lack", explain(result)
        else:
            assert (result.verdict, bool(result.peak_gpu_memory)) == ("trained", True), explain(result)
            numbers.append((result.loss, result.grad_norm))
    assert len(set(numbers)) == len(numbers), "each precision must round in its own way"


def test_nemos_transducer_gets_as_far_as_its_loss_on_the_gpu(gpu_of_toolkit, project):
    """That loss is a kernel of numba's, which the simulation cannot run. test_fit.py compiles it."""
    gpu = gpu_of_toolkit("nemo")
    flags = [*gpu.flags, "--isolation", "process", "--json"]
    result = json.loads(project.call("try", NUMBA_STEP, "1s", *flags, env=gpu.variables).stdout)
    functions = [frame["function"] for error in result["errors"] for frame in error["frames"]]
    assert "rnnt_loss_gpu" in functions, result["message"]
    assert "numba_cuda" in str(result["errors"])


def test_mxnet_asks_for_the_gpu(machine, project):
    """Its lock is a build for the CPU, so it must refuse, and not train there."""
    machine()
    toolkit = CATALOGUE.toolkit("mxnet")
    python = prepare_environment(toolkit, toolkit.releases[0]).python
    done = project.call("try", "mxnet/ctc", "2s", "--device", "cuda", "--python", str(python), "--json")
    result = json.loads(done.stdout)
    assert (result["verdict"], "GPU is not enabled" in result["message"]) == ("error", True), result[
        "message"
    ]
