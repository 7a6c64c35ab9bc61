"""Runs a repro.py that was just written, to see that it fails as the step did."""

import json
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oddclip.environments.environment import Environment
from oddclip.judge.verdict import Verdict
from oddclip.runner.result import Result

MOST_OUTPUT_BYTES = 8 << 20
_IMPORT_TIME = re.compile(r"import time:.*\| +(\w*).*\n")


@dataclass(frozen=True)
class Trial:
    status: int | None  # None if it had to be stopped
    output: str
    imported: frozenset[str] | None  # top-level modules, where its Python can tell
    search_path: list[str]


def try_script(folder: Path, environment: Environment, extra: Mapping[str, str], seconds: float) -> Trial:
    merged = {**os.environ, **environment.variables, **extra, "PYTHONUNBUFFERED": "1"}
    variables = {name: value for name, value in merged.items() if value and not name.startswith("PYTEST_")}
    question = "import json, sys; print(json.dumps([sys.version_info >= (3, 7), sys.path]))"
    answer = subprocess.check_output([environment.python, "-B", "-c", question], env=variables, cwd="/")
    tells_imports, search_path = json.loads(answer.splitlines()[-1])
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [environment.python, "-B", *["-X", "importtime"] * tells_imports, folder / "repro.py"],
            cwd=folder,
            env=variables | {"TMPDIR": scratch},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        size = log.seek(0, os.SEEK_END)
        half = MOST_OUTPUT_BYTES // 2
        ends = os.pread(log.fileno(), half, 0) + os.pread(log.fileno(), half, max(half, size - half))
    output = ends.decode("utf-8", "replace")
    imported = frozenset(_IMPORT_TIME.findall(output)) - {""} if tells_imports else None
    return Trial(status, _IMPORT_TIME.sub("", output), imported, list(filter(None, search_path)))


def shows(trial: Trial, result: Result) -> bool:
    """Whether the script ended in the way that `result` tells of."""
    if result.verdict == Verdict.HUNG:
        return trial.status == -signal.SIGALRM
    if result.error_type is None and result.verdict == Verdict.CRASHED:
        how = str(result.signature).rpartition(" ")[2]
        return trial.status == (int(how) if how.isdecimal() else -getattr(signal, how, 0))
    if not trial.status:
        return False
    if result.error_type is None:
        said = Verdict.DROPPED if result.verdict == Verdict.FILTERED else result.verdict
        return f"FAILED, {said}: " in trial.output
    if ended := re.fullmatch(r"crashed \| (.+) \| (SIG\w+)", result.signature or ""):
        return f"{ended[1]} ended with signal {getattr(signal, ended[2], 0):d}" in trial.output
    opening = result.message.strip().partition("\n")[0][:200] or result.error_type or ""
    # Numbers and paths differ between runs.
    words = re.findall(r"[^\W\d]+", re.sub(r"\S*[/\d]\S*", " ", opening))
    return any(_in_order(words, line) for line in trial.output.splitlines())


def _in_order(words: list[str], line: str) -> bool:
    rest = iter(re.findall(r"[^\W\d]+", line))
    return all(word in rest for word in words)
