"""report.md, ready to paste into an issue, with nothing in it that names a place on this machine."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import quote

from oddclip.clips.clip import ClipSpec, StagedClip, SyntheticClip
from oddclip.clips.spec import describe_clip
from oddclip.repro.script import Exhibit, render
from oddclip.runner.explanation import printable, summary_of
from oddclip.runner.settings import show_scalar
from oddclip.units import counted, describe_length

MOST_KINDS, MOST_LINES, MOST_COLUMNS = 20, 60, 300

_LIBRARY = re.compile(
    r"(?<![\w.])/(?:[^\s\"'():]+/)?(?=(?:site|dist)-packages/|lib/python\d[\d.]*/(?!site-|dist-))"
)
_SCRATCH = re.compile(r"(?<![\w.])/[^\s\"']*?/(?:repro-\w{6,8}|oddclip-run-\w+/\d+)/")
_HOME = re.compile(r"(?<![\w.])/(?:home|Users)/[^\s/\"']+")
# An underscore between letters is plain text already. The last two would start a list.
_MARKDOWN = re.compile(r"[\\`*<>\[\]#|~&$]|(?<![^\W_])_|_(?![^\W_])|^[-+]|(?<=\d)[.)](?= )")


def without_places(text: str, places: Mapping[str, str]) -> str:
    """`places` gives a neutral name for each folder of this machine."""
    text = _SCRATCH.sub("", text)
    for place in sorted(places, key=len, reverse=True):
        if place.strip("/"):
            text = re.sub(rf"(?<![\w.]){re.escape(place)}(?![\w-])", places[place].replace("\\", r"\\"), text)
    return _HOME.sub("~", _LIBRARY.sub("", text))


def last_lines(output: str, most: int) -> list[str]:
    """The end of a program's output, without blank lines and control characters."""
    text = printable(output.replace("\r", "\n"))
    lines = [line[:MOST_COLUMNS] for line in text.splitlines() if line.strip()]
    return ["...", *lines[-most:]] if len(lines) > most else lines


def render_report(
    exhibit: Exhibit, staged: Sequence[StagedClip], output: str, places: Mapping[str, str]
) -> str:
    """`output` is what the failing run printed."""
    step, result, report = exhibit.step, exhibit.result, exhibit.case.report

    def plain(text: str) -> str:
        return without_places(printable(text), places)

    filters: dict[str, Callable[..., str]] = {
        "block": lambda lines, language="text": _block(plain("\n".join(lines)), language),
        "span": lambda text: _span(plain(text)),
        "prose": lambda text: _MARKDOWN.sub(r"\\\g<0>", " ".join(plain(text).split())),
        "link": lambda url: f"<{quote(url, safe=':/?#@!$&()*+,;=%')}>",
    }
    versions = ", ".join(f"{name} {version}" for name, version in result.versions.items())
    facts = {"device": result.device_name or result.device, "versions": versions, "seed": result.seed}
    facts |= {f"option {name}": show_scalar(value) for name, value in result.options.items()}
    return render(
        "report.md.jinja",
        filters,
        step=step,
        result=result,
        report=report,
        subject=f"{step.toolkit.name} {result.release}" if result.release else step.function.name,
        size=counted(len(staged), "clip"),
        headline=plain(summary_of(result) if result.error_type else result.reason)[:MOST_COLUMNS],
        kinds=_kinds(exhibit.case.clips, staged),
        commands=_commands(exhibit),
        output=last_lines(without_places(output, places), MOST_LINES),
        facts=[f"{name}: {value}" for name, value in facts.items()],
        cause=(report and report.cause) or result.cause,
    )


def _kinds(clips: Sequence[ClipSpec], staged: Sequence[StagedClip]) -> list[str]:
    def describe(clip: ClipSpec, file: StagedClip) -> str:
        if isinstance(clip, SyntheticClip):
            return f"{describe_clip(clip)}; synthetic"
        length = describe_length(file.samples, file.sample_rate or 1)
        return f"{length}, {file.sample_rate} Hz, {counted(file.channels, 'channel')}; a recording"

    lines = [f"{count} x {kind}" for kind, count in Counter(map(describe, clips, staged)).items()]
    return [*lines[:MOST_KINDS], f"and {len(lines) - MOST_KINDS} more kinds"] if lines[MOST_KINDS:] else lines


def _commands(exhibit: Exhibit) -> list[str]:
    release, python = exhibit.release, exhibit.result.versions.get("python", "3").rsplit(".", 1)[0]
    if release and (release.conda or python.startswith("2")):
        packages = shlex.join([f"python={python}", "pip", *release.conda])
        lines = [f"conda create -y -p ./env -c conda-forge --override-channels {packages}"]
    else:
        lines = [shlex.join([f"python{python}", "-m", "venv", "env"])]
    lines.append("env/bin/python -m pip install --no-deps -r requirements.txt")
    if release and release.pypi_no_isolation:
        lines.append("env/bin/python -m pip install --no-deps --no-build-isolation -r requirements-built.txt")
    if install := exhibit.step.toolkit.install:
        lines.append(f"export {shlex.quote(install.variable)}=...  # {' '.join(install.what.split())}")
    return [*lines, "env/bin/python repro.py"]


def _block(text: str, language: str) -> str:
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def _span(text: str) -> str:
    ticks = _longest_backticks(text)
    mark, pad = "`" * (ticks + 1), " " if ticks else ""
    return f"{mark}{pad}{' '.join(text.split())}{pad}{mark}"


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
