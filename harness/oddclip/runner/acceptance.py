"""The acceptance test of a GPU runner: train, break the GPU's context in two ways, and train again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from oddclip.environments.environment import environment_folder
from oddclip.environments.store import read_entry
from oddclip.errors import UsageError
from oddclip.files.paths import bundled
from oddclip.judge.verdict import Verdict
from oddclip.progress import task
from oddclip.runner.doctor import Prerequisite
from oddclip.runner.explanation import summary_of
from oddclip.runner.job import Job
from oddclip.runner.result import Result
from oddclip.runner.running import Runner
from oddclip.runner.settings import Settings
from oddclip.toolkits.catalogue import Catalogue
from oddclip.toolkits.toolkit import Function, Step, Toolkit

# A check's name, the step's task, and the verdict and words that a sound runner gives.
_CHECKS = (
    ("training", "train", Verdict.TRAINED, ""),
    ("half precision", "half precision", Verdict.TRAINED, ""),
    ("out of memory", "exhaust memory", Verdict.OOM, ""),
    ("device-side assert", "assert", Verdict.CRASHED, "device-side assert"),
    ("recovery", "train", Verdict.TRAINED, ""),
)


def try_the_gpu(settings: Settings, catalogue: Catalogue, names: Sequence[str]) -> Iterator[Prerequisite]:
    """Runs in --python, --image, or the lock of the first named toolkit or of any with torch."""
    step = _step(settings, catalogue, names)
    settings = replace(settings, options={}, phase="train", ranks=None, no_probes=True, strict=False)
    with Runner(settings) as runner, task("trying the GPU", len(_CHECKS), "checks") as trying:
        for number, (name, asked, verdict, words) in enumerate(_CHECKS):
            result = runner.run_job(Job(step, step.control, {"task": asked}))
            is_sound = result.verdict == verdict and words in result.message
            if not number and is_sound:
                yield Prerequisite("software", "ok", _software(result))
            found = f"{result.verdict}: {summary_of(result)[: 200 if is_sound else 1000]}"
            yield (
                Prerequisite(name, "ok", found)
                if is_sound
                else Prerequisite(name, "missing", f"expected {verdict}, and it is {found}")
            )
            if not number and not is_sound:
                return  # the others would fail in the same words
            trying.advance()


def for_a_report(machine: Sequence[Prerequisite], tried: Sequence[Prerequisite]) -> str:
    """What bears on the GPU, and so none of this machine's mirrors and folders."""
    shown = [*(each for each in machine if each.name.startswith(("system", "docker", "gpu"))), *tried]
    lines = (f"{each.status:8}{each.name}: {' '.join(each.detail.split())}" for each in shown)
    return "\n".join(["```text", *lines, "```"])


def _software(result: Result) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in result.versions.items())
    place = "in a container" if result.runtime == "docker" else "on this machine"
    return "; ".join(
        [f"{result.device_name}, {place}, isolation {result.isolation}", versions, *result.notes]
    )


def _step(settings: Settings, catalogue: Catalogue, names: Sequence[str]) -> Step:
    function = Function(bundled("fixtures") / "acceptance.py", "step")
    if settings.python or settings.image:
        toolkit = Toolkit("acceptance", function.file.parent)
    else:
        toolkit = replace(_with_torch(catalogue, names), setup=None)
    return Step("acceptance", toolkit, function, releases=toolkit.releases[:1])


def _with_torch(catalogue: Catalogue, names: Sequence[str]) -> Toolkit:
    """Of those whose lock has torch for a GPU, one that is built, or else the one with the least to build."""

    def effort(toolkit: Toolkit) -> tuple[bool, int]:
        release = toolkit.releases[0]
        size = release.lock.stat().st_size if release.lock.exists() else 0
        return not read_entry(environment_folder(toolkit, release)).whole, size

    named = [name for name in names if name in catalogue.folders]  # the others are commands
    toolkits = [catalogue.toolkit(name) for name in named or catalogue.folders]
    fit = [
        toolkit
        for toolkit in toolkits
        for release in toolkit.releases[:1]
        if "cuda" in release.devices and any(each.startswith("torch==") for each in release.pypi)
    ]
    if not fit:
        raise UsageError("--deep needs torch; name a toolkit whose lock has it, or give --python or --image")
    return fit[0] if named else min(fit, key=effort)
