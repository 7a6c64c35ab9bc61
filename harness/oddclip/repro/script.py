"""repro.py: filled in from its template, then run once to see that it fails as the step did."""

import json
import math
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jinja2

from oddclip.cases.case import Case
from oddclip.clips.clip import StagedClip
from oddclip.environments.environment import prepare_environment
from oddclip.judge.verdict import Reason, Verdict
from oddclip.progress import log, task
from oddclip.repro.code import Code
from oddclip.runner.launching import plan_for
from oddclip.runner.options import values_for
from oddclip.runner.result import Result
from oddclip.runner.running import DEFAULT_TIMEOUT
from oddclip.runner.settings import Settings
from oddclip.runner.workers import SETUP_SECONDS
from oddclip.toolkits.toolkit import Release, Step

MOST_OUTPUT_BYTES = 8 << 20
_IMPORT_TIME = re.compile(r"import time:.*\| +(\w*).*\n")


@dataclass(frozen=True)
class Exhibit:
    """The failure that a folder is to show, with all that it ran under."""

    step: Step
    case: Case
    release: Release | None
    settings: Settings
    result: Result

    @property
    def timeout(self) -> float:
        return self.settings.timeout or self.step.timeout or DEFAULT_TIMEOUT

    @property
    def needs_watch(self) -> bool:
        """Whether only a watch on torch can show it."""
        return "torch" in self.result.versions and self.result.error_type is None

    @cached_property
    def variables(self) -> dict[str, str]:
        """The environment variables that oddclip set for the step."""
        return dict(plan_for(self.step, self.release, self.result.options, self.settings).variables)


@dataclass(frozen=True)
class ScriptRun:
    """What repro.py did."""

    status: int | None  # None if it had to be stopped
    output: str
    imported: frozenset[str] | None  # top-level modules, where its Python can tell
    search_path: list[str]


def render(template: str, filters: Mapping[str, Callable[..., str]], **values: Any) -> str:
    """Fills a template of this folder, whose `filters` escape for its language."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(filters)
    return environment.get_template(template).render(values)


def render_script(exhibit: Exhibit, code: Code, clips: Sequence[StagedClip]) -> str:
    step, result = exhibit.step, exhibit.result
    own = step.toolkit.install.variable if step.toolkit.install else None
    # Python has read its own variables before the script could set them.
    variables = {key: value for key, value in exhibit.variables.items() if key != own and key[:6] != "PYTHON"}
    idle = result.reason_code in (Reason.ANNOUNCED, Reason.NO_UPDATE)
    return render(
        "repro.py.jinja",
        {"literal": repr, "setting": _setting},
        clips=[{key: value for key, value in asdict(clip).items() if key != "extra"} for clip in clips],
        tables={"OPTIONS": values_for(step, result.options, exhibit.settings.base), "VARIABLES": variables},
        constants={
            "STEP": code.step,
            "SETUP": code.setup,
            "DEVICE": result.device,
            "SEED": result.seed,
            "LIBRARIES": [name for name in ("numpy", "torch") if name in result.versions],
            "IMPORT_FROM": list(code.import_from),
            "IN_WORKDIR": step.toolkit.bundled,
            "LEARNS": result.device not in step.data_path_only,
            "WATCH": exhibit.needs_watch,
            "MUST_UPDATE": idle and result.updates == 0,
            "TIME_LIMIT": exhibit.timeout if result.verdict == Verdict.HUNG else None,
            "MEMORY": exhibit.settings.memory if result.verdict == Verdict.OOM else None,
        },
    )


def _setting(value: object) -> str:
    """As Python source. A path in this user's home becomes one in the reader's."""
    if isinstance(value, str) and value.startswith(home := f"{Path.home()}/"):
        return f"os.path.expanduser({'~/' + value.removeprefix(home)!r})"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return repr(value)


def run_script(folder: Path, exhibit: Exhibit) -> ScriptRun:
    """Runs on a copy, so that what the step writes does not end up in the folder."""
    settings = exhibit.settings
    environment = prepare_environment(
        exhibit.step.toolkit,
        exhibit.release,
        python=settings.python,
        requirements=settings.requirements,
    )
    log.info("running repro.py, to see that it fails in the same way")
    merged = {**os.environ, **environment.variables, **exhibit.variables, "PYTHONUNBUFFERED": "1"}
    variables = {name: value for name, value in merged.items() if value and not name.startswith("PYTEST_")}
    question = "import json, sys; print(json.dumps([sys.version_info >= (3, 7), sys.path]))"
    answer = subprocess.check_output([environment.python, "-B", "-c", question], env=variables, cwd="/")
    tells_imports, search_path = json.loads(answer.splitlines()[-1])
    with task("running repro.py", unit=""), tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch).resolve() / "repro")
        flags = ["-B", "-X", "importtime"] if tells_imports else ["-B"]
        command = [str(environment.python), *flags, str(copy / "repro.py")]
        status, output = _run(command, copy, variables | {"TMPDIR": scratch}, exhibit.timeout)
    imported = frozenset(_IMPORT_TIME.findall(output)) - {""} if tells_imports else None
    output = _IMPORT_TIME.sub("", output).replace(f"{copy}/", "")
    return ScriptRun(status, output, imported, list(filter(None, search_path)))


def _run(command: list[str], folder: Path, variables: dict[str, str], limit: float) -> tuple[int | None, str]:
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
            start_new_session=True,
        )  # fmt: skip
        try:
            status = process.wait(limit + SETUP_SECONDS)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        size, half = output.seek(0, os.SEEK_END), MOST_OUTPUT_BYTES // 2
        ends = os.pread(output.fileno(), half, 0) + os.pread(output.fileno(), half, max(half, size - half))
    return status, ends.decode("utf-8", "replace")


def shows(run: ScriptRun, result: Result) -> bool:
    """Whether the script ended in the way that `result` tells of."""
    if result.reason_code == Reason.TIME_LIMIT:
        return run.status == -signal.SIGALRM
    if result.reason_code == Reason.DIED:
        how = str(result.signature).rpartition(" ")[2]
        return run.status == (int(how) if how.isdecimal() else -getattr(signal, how, 0))
    if not run.status:
        return False
    if result.error_type is None:
        said = Verdict.DROPPED if result.verdict == Verdict.FILTERED else result.verdict
        return f"FAILED, {said}: " in run.output
    if ended := re.fullmatch(r"crashed \| (.+) \| (SIG\w+)", result.signature or ""):
        return f"{ended[1]} ended with signal {getattr(signal, ended[2], 0):d}" in run.output
    opening = result.message.strip().partition("\n")[0][:200] or result.error_type or ""
    # Numbers and paths differ between runs.
    words = re.findall(r"[^\W\d]+", re.sub(r"\S*[/\d]\S*", " ", opening))
    return any(_in_order(words, line) for line in run.output.splitlines())


def _in_order(words: list[str], line: str) -> bool:
    rest = iter(re.findall(r"[^\W\d]+", line))
    return all(word in rest for word in words)
