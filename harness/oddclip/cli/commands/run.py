"""Run the cases on toolkits or steps, through pytest.

Known failures count as expected. Without a name, it runs what [tool.oddclip] names, else everything.

  oddclip run transformers -n 2
  oddclip run -k nemo-7203
  oddclip run train.py:step --known known.toml --record
"""

import argparse
import hashlib
import os
import sys
from contextlib import nullcontext, redirect_stdout

import pytest

from oddclip.cli.output import exit_status, print_json, progress
from oddclip.cli.shared import add_flags, add_shared_flags, settings_from
from oddclip.errors import HarnessError, UsageError
from oddclip.files.paths import cache_folder
from oddclip.plugin.activation import REQUEST
from oddclip.plugin.conclusion import Conclusion
from oddclip.plugin.request import Request, read_request
from oddclip.runner.settings import FLAGS, RUN_FLAGS
from oddclip.runtimes.gpus import gpu_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", metavar="NAME", nargs="*", help="a toolkit, a step, file.py:function, or all"
    )
    group = parser.add_argument_group("as in pytest")
    group.add_argument(
        "-k", metavar="EXPR", help="only tests whose id matches; `report` and `edge` match too"
    )
    group.add_argument("-n", metavar="N", help="the number of parallel workers, or auto")
    group.add_argument("--tx", action="append", metavar="SPEC", help="a worker elsewhere, such as ssh=HOST")
    group.add_argument("-x", "--exitfirst", action="store_true", help="stop at the first failure")
    group.add_argument("--lf", "--last-failed", action="store_true", help="only those that failed last time")
    group.add_argument("--junitxml", "--junit-xml", metavar="PATH", help="write a JUnit report")
    group.add_argument("--collect-only", "--co", action="store_true", help="list the tests, and run none")
    group.add_argument("-v", "--verbose", action="count", default=0, help="a line for each test; tracebacks")
    group.add_argument("-q", "--quiet", action="count", default=0, help="less progress")
    add_flags(parser.add_argument_group("results"), RUN_FLAGS)
    add_shared_flags(parser, "strict", "known", "cases", "force")


def run(arguments: argparse.Namespace) -> int:
    request = read_request(arguments.names, vars(arguments), settings_from(arguments))
    if arguments.n and not (arguments.n.isdecimal() or arguments.n in ("auto", "logical")):
        raise UsageError(f"-n: {arguments.n!r} is no number of workers; give a whole number, or auto")
    if request.settings.device == "cuda" and not arguments.tx:
        gpu_for(0)
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    bridge = _Bridge(request)
    with redirect_stdout(sys.stderr) if arguments.json else nullcontext():
        status = pytest.main(_pytest_arguments(arguments), plugins=[bridge])
    if bridge.system_error:
        raise bridge.system_error
    conclusion = bridge.conclusion
    if conclusion is None or status == pytest.ExitCode.USAGE_ERROR:
        raise UsageError("pytest did not take the arguments; see above")
    if conclusion.trouble:
        raise conclusion.trouble
    if status == pytest.ExitCode.INTERNAL_ERROR:
        raise HarnessError("pytest or one of its workers broke down; see above")
    if arguments.json:
        print_json(conclusion.as_json())
    if bridge.interrupted:
        return 130
    if arguments.collect_only:
        return 0
    verdict = exit_status(conclusion.results)
    if verdict == 2:
        why = "every case was skipped" if conclusion.results else "`oddclip list` shows the cases' ids"
        progress(f"oddclip: nothing ran; {why}")
    return verdict or int(status != pytest.ExitCode.OK)


class _Bridge:
    """Hands the request to the plugin, and takes the results back."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.conclusion: Conclusion | None = None
        self.interrupted = False
        self.system_error: OSError | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[REQUEST] = self.request

    def pytest_plugin_registered(self, plugin: object) -> None:
        if isinstance(plugin, Conclusion):
            self.conclusion = plugin

    @pytest.hookimpl(tryfirst=True)
    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if isinstance(excinfo.value, OSError):  # such as output that nobody reads any more
            self.system_error = excinfo.value

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.interrupted = excinfo.type is KeyboardInterrupt  # -x under xdist raises a subclass


def _pytest_arguments(arguments: argparse.Namespace) -> list[str]:
    memory = cache_folder() / "pytest" / hashlib.sha256(os.fsencode(os.getcwd())).hexdigest()[:16]
    # None of the folder's own pytest settings, conftest or plugins.
    # No value stands alone: xdist refuses to send a remote worker a word that names a file.
    words = [f"--config-file={os.devnull}", "--rootdir=.", "--noconftest", "--disable-plugin-autoload"]
    words += ["-poddclip.plugin", f"-ocache_dir={memory}", "-ojunit_suite_name=oddclip", "--assert=plain"]
    # The summary tells each failure once, where pytest would repeat it for every case.
    words += ["--oddclip-only", "--no-header", "--tb=no", "-rN", "--capture=sys", "--disable-warnings"]
    words += ["-p", "no:logging", "-p", "no:faulthandler", "-p", "no:tmpdir"]
    words += [f"--oddclip={name}" for name in arguments.names]
    for flag in (*FLAGS, *RUN_FLAGS):
        value = getattr(arguments, flag.field, None)
        if value is True:
            words.append(f"--oddclip-{flag.name}")
        elif value:
            words += [f"--oddclip-{flag.name}={each}" for each in (value if flag.repeats else [value])]
    if arguments.tx or arguments.n not in (None, "0"):
        # Each worker starts on a stretch of its own, so a toolkit is seldom imported twice.
        words += ["-p", "xdist.plugin", "--dist=worksteal"]
        words += [f"--tx={each}" for each in arguments.tx or ()] or [f"-n{arguments.n}"]
    words += [f"-k={arguments.k}"] if arguments.k else []
    words += [f"--junitxml={arguments.junitxml}"] * bool(arguments.junitxml)
    words += ["-x"] * arguments.exitfirst + ["--lf"] * arguments.lf
    words += ["--collect-only", "-q"] * arguments.collect_only
    return words + ["-v"] * arguments.verbose + ["-q"] * arguments.quiet
