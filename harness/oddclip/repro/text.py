"""report.md, ready to paste into an issue."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence

from oddclip.cases.case import Report
from oddclip.clips.clip import ClipSpec, StagedClip, SyntheticClip
from oddclip.clips.spec import describe_clip
from oddclip.runner.explanation import printable, summary_of
from oddclip.runner.result import Result
from oddclip.runner.settings import show_scalar
from oddclip.toolkits.toolkit import Release, Step
from oddclip.units import describe_length

MOST_KINDS, MOST_LINES, MOST_COLUMNS = 20, 60, 300

_LIBRARY = re.compile(
    r"(?<![\w.])/(?:[^\s\"'():]+/)?(?=(?:site|dist)-packages/|lib/python\d[\d.]*/(?!site-|dist-))"
)
_SCRATCH = re.compile(r"(?<![\w.])/[^\s\"']*?/(?:repro-\w{6,8}|oddclip-run-\w+/\d+)/")
_HOME = re.compile(r"(?<![\w.])/(?:home|Users)/[^\s/\"']+")


def without_places(text: str, places: Mapping[str, str]) -> str:
    """`places` gives a neutral name for each folder of this machine."""
    text = _SCRATCH.sub("", text)
    for place in sorted(places, key=len, reverse=True):
        if place.strip("/"):
            text = re.sub(rf"(?<![\w.]){re.escape(place)}(?![\w-])", places[place], text)
    return _HOME.sub("~", _LIBRARY.sub("", text))


def render_report(
    step: Step,
    release: Release | None,
    result: Result,
    report: Report | None,
    batch: Sequence[tuple[ClipSpec, StagedClip]],
    output: str,
) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in result.versions.items())
    facts = [
        f"device: {result.device_name or result.device}",
        f"versions: {versions}",
        f"seed: {result.seed}",
    ]
    facts += [f"option {name}: {show_scalar(value)}" for name, value in result.options.items()]
    subject = f"{step.toolkit.name} {result.release}" if result.release else step.function.name
    size = f"{len(batch)} clip{'s' * (len(batch) > 1)}"
    headline = result.reason if result.error_type in (None, "Signal") else summary_of(result)
    sections = [
        f"# One training step of {_span(subject)} on {size}: {result.verdict}",
        _block([headline[:MOST_COLUMNS]]),
        "The same step trains on a batch of ordinary clips. On this batch it should train too, or stop with "
        "an error that names the clip and says what is wrong with it.",
        "## The batch",
        _block(_kinds(batch)),
        "## To see it",
        f"Unpack the attached folder. The step is {_span(step.function.name)} in "
        f"{_span(step.function.file.name)}, under `code/`.",
        _block(_commands(step, release, result), "sh"),
        "## Output",
        _block(_ending(output)),
        "## Environment",
        _block(facts),
    ]
    if cause := result.cause or (report and report.cause):
        sections += ["## Cause", _prose(cause)]
    if report and report.way_out:
        sections += ["## Way out", _prose(report.way_out)]
    if report and report.url:
        sections.append(f"Reported earlier in <{report.url}>.")
    return "\n\n".join(sections) + "\n"


def _kinds(batch: Sequence[tuple[ClipSpec, StagedClip]]) -> list[str]:
    def describe(clip: ClipSpec, staged: StagedClip) -> str:
        if isinstance(clip, SyntheticClip):
            return f"{describe_clip(clip)}; synthetic"
        length = describe_length(staged.samples, staged.sample_rate or 1)
        return f"{length}, {staged.sample_rate} Hz, {staged.channels} channel(s); a recording"

    kinds = Counter(describe(*pair) for pair in batch)
    lines = [f"{count} x {kind}" for kind, count in kinds.items()]
    return lines[:MOST_KINDS] + [f"and {len(lines) - MOST_KINDS} more kinds"] * (len(lines) > MOST_KINDS)


def _commands(step: Step, release: Release | None, result: Result) -> list[str]:
    python = result.versions.get("python", "3").rsplit(".", 1)[0]
    if release and (release.conda or python.startswith("2")):
        packages = shlex.join([f"python={python}", "pip", *release.conda])
        lines = [f"conda create -y -p ./env -c conda-forge --override-channels {packages}"]
    else:
        lines = [f"python{python} -m venv env"]
    lines.append("env/bin/python -m pip install --no-deps -r requirements.txt")
    if release and release.pypi_no_isolation:
        lines.append("env/bin/python -m pip install --no-deps --no-build-isolation -r requirements-built.txt")
    if install := step.toolkit.install:
        lines.append(f"export {install.variable}=...  # {install.what}")
    return [*lines, "env/bin/python repro.py"]


def _ending(output: str) -> list[str]:
    lines = [
        line[:MOST_COLUMNS] for line in printable(output.replace("\r", "\n")).splitlines() if line.strip()
    ]
    return ["..."] * (len(lines) > MOST_LINES) + lines[-MOST_LINES:]


def _block(lines: Sequence[str], language: str = "text") -> str:
    text = "\n".join(lines)
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def _span(text: str) -> str:
    ticks = _longest_backticks(text)
    mark, pad = "`" * (ticks + 1), " " * bool(ticks)
    return f"{mark}{pad}{' '.join(text.split())}{pad}{mark}"


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _prose(text: str) -> str:
    return re.sub(r"[\\*<>\[\]#|]", r"\\\g<0>", " ".join(printable(text).split()))
