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
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import jinja2

from oddclip.clips.clip import StagedClip
from oddclip.environments.environment import prepare_environment
from oddclip.judge.batch import NUMBER
from oddclip.judge.merging import OUT_OF_STEP
from oddclip.judge.verdict import Reason, Verdict
from oddclip.progress import log, task
from oddclip.repro.code import Code
from oddclip.repro.data import MARK, PLAIN, Data, without_secret_options
from oddclip.repro.exhibit import Exhibit
from oddclip.runner.commands import goal_for
from oddclip.runner.orders import watch_orders
from oddclip.runner.result import Result
from oddclip.runner.workers import SETUP_SECONDS
from oddclip.toolkits.toolkit import Command

MOST_OUTPUT_BYTES = 8 << 20
_STILL_SECONDS = {"cpu": 5, "cuda": 20}  # for which ranks wait for each other before that is a hang
_CHECKS = {
    "bad_weights": (Reason.NONFINITE_WEIGHTS,),
    "bad_buffers": (Reason.BAD_BUFFERS,),
    "optimizers": (Reason.OPTIMIZER_SKIPPED,),
    "ctc": (Reason.LOSS_ZEROED, Reason.ZEROING_ANNOUNCED),
}
_CORRUPTION = ["SIGSEGV", "SIGABRT"]
_IMPORT_TIME = re.compile(r"import time:.*\| +(\w*).*\n")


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


def render_script(exhibit: Exhibit, code: Code, data: Data) -> str:
    step, result, order = exhibit.step, exhibit.result, exhibit.order
    apart = [step.toolkit.install.variable] if step.toolkit.install else []
    apart += [name for name, _ in step.command.variables] if step.command else []
    # Python has read its own variables before the script could set them, unless it starts another.
    prefixes = ("ODDCLIP_",) if exhibit.launches else ("ODDCLIP_", "PYTHON")
    given = exhibit.variables.items()
    variables = {name: value for name, value in given if name not in apart and not name.startswith(prefixes)}
    lists: dict[str, Sequence[object]] = {"CLIPS": _plain(data.clips)}
    tables: dict[str, Mapping[str, object]] = {"VARIABLES": variables}
    constants: dict[str, object] = {
        "SETUP": code.setup,
        "DATA": list(data.folders),
        "MANIFESTS": list(data.manifests),
        "MARK": MARK,
        "PLAIN": PLAIN,
        "PHASE": order.phase,
        "RANKS": order.ranks,
        "LEARNS": result.device not in step.data_path_only,
        "WATCH": _watch_orders(exhibit) if exhibit.needs_watch else None,
        "CHECKS": _checks(exhibit),
        "TIME_LIMIT": _time_limit(exhibit) if result.verdict == Verdict.HUNG else None,
        "MEMORY": exhibit.settings.memory if result.verdict == Verdict.OOM else None,
    }
    if isinstance(order.code, Command):
        lists = {"COMMAND": data.words} | lists
        tables["COMMAND_VARIABLES"] = data.variables
        constants |= {"FOLDER": code.folder} | ({"PREPARE": data.prepare} if data.prepare else {})
    else:
        lists["HEALTHY"] = _plain(data.healthy)
    if code.step or code.setup:
        tables["OPTIONS"] = without_secret_options(order.options)
        constants |= {
            "STEP": code.step,
            "DEVICE": result.device,
            "SEED": result.seed,
            "LIBRARIES": [name for name in ("numpy", "torch") if name in result.versions],
            "IMPORT_FROM": list(code.import_from),
            "IN_WORKDIR": step.toolkit.bundled,
        }
    if exhibit.launches:
        loss = order.code.loss if isinstance(order.code, Command) else None
        constants |= {"LOSS": loss, "NUMBER": NUMBER.pattern, "STILL_SECONDS": _STILL_SECONDS[result.device]}
    if exhibit.unreached:
        part, clip = exhibit.unreached
        lists["CHANGED"] = _plain(data.changed)
        constants |= {"CHANGE": f"the {part.words} of {clip}", "VERDICT": _said(result).value}
    return render(
        "repro.py.jinja",
        {"literal": repr, "setting": _setting},
        lists=lists,
        tables=tables,
        constants=constants,
        function=code.step is not None,
        launches=exhibit.launches,
    )


_CLIP_KEYS = ("id", "file", "text", "speaker", "samples", "sample_rate", "channels")


def _plain(clips: Sequence[StagedClip]) -> list[dict[str, Any]]:
    return [{key: value for key, value in asdict(clip).items() if key in _CLIP_KEYS} for clip in clips]


def _said(result: Result) -> Verdict:
    """The script does not read the log, so to it a filtered clip is a dropped one."""
    return Verdict.DROPPED if result.verdict == Verdict.FILTERED else result.verdict


def _time_limit(exhibit: Exhibit) -> float:
    """Another process needs time to start too."""
    timeout = exhibit.order.timeout
    return timeout + min(2 * timeout, 60) if exhibit.launches else timeout


def _watch_orders(exhibit: Exhibit) -> dict[str, Any]:
    order = exhibit.order
    goal = goal_for(order, order.code, None) if isinstance(order.code, Command) else None
    asked = replace(order, goal=goal, fingerprints=bool(exhibit.unreached))
    return watch_orders(asked, exhibit.step.toolkit) | {"mirror": None}


def _checks(exhibit: Exhibit) -> list[str]:
    """Those that need the healthy control to be sure, and so are made only where they found the fault."""
    result = exhibit.result
    if exhibit.unreached:
        return []
    checks = [name for name, codes in _CHECKS.items() if result.reason_code in codes]
    is_idle = result.updates == 0 or (exhibit.step.command and result.loss is None)
    if is_idle and result.reason_code in (Reason.ANNOUNCED, Reason.NO_UPDATE):
        checks.append("update")
    if exhibit.step.command and result.used is not None and result.used < len(exhibit.case.clips):
        checks.append("clips")
    return checks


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
        exhibit.locked,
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
        command = [str(environment.python), "-B", str(copy / "repro.py")]
        variables |= {"TMPDIR": scratch, "PYTHONPROFILEIMPORTTIME": "1"}
        status, output = _run(
            command, copy, variables, (2 if exhibit.unreached else 1) * _time_limit(exhibit)
        )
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
    if result.verdict == Verdict.HUNG:
        has_lost_a_peer = result.reason_code == Reason.RANKS_OUT_OF_STEP and _tells_of_a_lost_peer(run.output)
        return run.status == -signal.SIGALRM or "FAILED, hung: " in run.output or has_lost_a_peer
    if result.reason_code == Reason.DIED:
        how = str(result.signature).rpartition(" ")[2]
        number = getattr(signal, how, 0)
        return run.status in ((int(how),) if how.isdecimal() else (-number, 128 + number))
    if not run.status:
        return False
    if result.error_type is None:
        return f"FAILED, {_said(result)}: " in run.output
    if ended := re.fullmatch(r"crashed \| (.+) \| (SIG\w+)", result.signature or ""):
        # A write out of bounds ends in either of two signals, as the heap happens to lie.
        names = _CORRUPTION if ended[2] in _CORRUPTION else [ended[2]]
        return any(
            f"{ended[1]} ended with signal {getattr(signal, each, 0):d}\n" in run.output for each in names
        )
    opening = result.message.strip().partition("\n")[0][:200] or result.error_type or ""
    # Numbers and paths differ between runs.
    words = re.findall(r"[^\W\d]+", re.sub(r"\S*[/\d]\S*", " ", opening))
    return any(_in_order(words, line) for line in run.output.splitlines())


def _tells_of_a_lost_peer(output: str) -> bool:
    return any(OUT_OF_STEP.search(line) for line in output.splitlines())


def _in_order(words: list[str], line: str) -> bool:
    rest = iter(re.findall(r"[^\W\d]+", line))
    return all(word in rest for word in words)
