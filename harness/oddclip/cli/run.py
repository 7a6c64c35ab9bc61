"""The command that runs cases, which is pytest with the plugin."""

import argparse
import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from oddclip.cli.results import finish, inert_errors
from oddclip.cli.shared import add_flags, add_shared_flags
from oddclip.errors import HarnessError, UsageError
from oddclip.files.paths import at_home, cache_folder
from oddclip.plugin.pooled import PooledLoop
from oddclip.plugin.running import NAME, SuitePlugin, open_suite, sendable
from oddclip.reports.results_file import Run
from oddclip.runner.pool import core_count
from oddclip.runner.settings import FLAGS, RUN_FLAGS, Settings

# Each costs time at the start, for every test or at the end, and cases need none.
_UNUSED_PLUGINS = "logging faulthandler tmpdir doctest unittest pastebin unraisableexception threadexception"


def run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names",
        metavar="NAME",
        nargs="*",
        help="a toolkit, a step, file.py:function, all, or an id that a run printed",
    )
    group = parser.add_argument_group("as in pytest")
    group.add_argument(
        "-k", metavar="EXPR", help="only tests whose id matches; `report` and `edge` match too"
    )
    group.add_argument(
        "-n", "--workers", dest="n", metavar="N", help="the number of parallel workers, or auto"
    )
    group.add_argument("--tx", action="append", metavar="SPEC", help="a worker elsewhere, such as ssh=HOST")
    group.add_argument("-x", "--exitfirst", action="store_true", help="stop at the first failure")
    group.add_argument("--lf", "--last-failed", action="store_true", help="only those that failed last time")
    group.add_argument("--junitxml", "--junit-xml", metavar="PATH", help="write a JUnit report")
    group.add_argument("--collect-only", "--co", action="store_true", help="list the tests, and run none")
    group.add_argument("-v", "--verbose", action="count", default=0, help="a line for each test; tracebacks")
    group.add_argument("-q", "--quiet", action="count", default=0, help="less progress")
    add_flags(parser.add_argument_group("results"), RUN_FLAGS)
    add_shared_flags(parser, "strict", "known", "cases", "force")


def run_command(arguments: argparse.Namespace) -> int:
    """Run the cases on toolkits or steps, through pytest.

    Known failures count as expected. Without a name, it runs what [tool.oddclip] names, else everything.

      oddclip run transformers -n 2
      oddclip run -k nemo-7203
      oddclip run train.py:step::no-samples
      oddclip run train.py:step --known known.toml --record
    """
    with inert_errors(arguments):
        _check(arguments)
        folder = Path.cwd()
        if arguments.junitxml:
            arguments.junitxml = str(folder / at_home(os.path.expandvars(arguments.junitxml)))
        suite = open_suite(vars(arguments), folder, "--")
        session = suite.session
        session.settings = replace(session.settings, workers=_workers(arguments.n, session.settings))
        plugin = SuitePlugin(suite)
        plugin.select(arguments.names, here=not arguments.tx)
        spread = [f"--tx={each}" for each in arguments.tx or ()]
        bridge = _Bridge(plugin, arguments.junitxml)
        words = _pytest_arguments(arguments, spread)
        with _isolated(arguments, is_spread=bool(spread)):
            status = pytest.main(words, plugins=[bridge] if spread else [bridge, PooledLoop(plugin)])
        if bridge.system_error:
            raise bridge.system_error
        if status == pytest.ExitCode.USAGE_ERROR:
            raise UsageError("pytest did not take the arguments; see above")
        if status == pytest.ExitCode.INTERNAL_ERROR:
            raise HarnessError("pytest or one of its workers broke down; see above")
    run = plugin.run or Run(results=[])
    # After Ctrl-C, that nothing ran is no news.
    verdict = finish(run, arguments, complain=bool(run.error if bridge.interrupted else plugin.run))
    if bridge.interrupted:
        return 130
    return 0 if arguments.collect_only else verdict or int(status != pytest.ExitCode.OK)


def _workers(given: str | None, settings: Settings) -> int:
    if given in ("auto", "logical"):
        return core_count()
    return max(1, int(given or settings.workers or 1))


def _check(arguments: argparse.Namespace) -> None:
    if arguments.n is not None and not (arguments.n.isdecimal() or arguments.n in ("auto", "logical")):
        raise UsageError(f"-n: {arguments.n!r} is no number of workers; give a whole number, or auto")
    if arguments.tx and arguments.n not in (None, "0", "1"):
        raise UsageError("-n and --tx both say where workers run; leave out -n, and write --tx 'N*SPEC'")
    for name in ("record", "prune", "results", "html", "github", "against", "junitxml"):
        if arguments.collect_only and getattr(arguments, name):
            raise UsageError(
                f"--{name} needs results, and --collect-only runs nothing; leave one of them out"
            )


class _Bridge:
    """Hands pytest the plugin, and notes how the session ended."""

    def __init__(self, plugin: SuitePlugin, junitxml: str | None) -> None:
        self.plugin = plugin
        self.junitxml = junitxml
        self.interrupted = False
        self.system_error: OSError | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        config.option.xmlpath = self.junitxml  # no argument, since those go to every worker
        config.pluginmanager.register(self.plugin, NAME)

    @pytest.hookimpl(tryfirst=True)
    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if isinstance(excinfo.value, OSError):  # such as output that nobody reads any more
            self.system_error = excinfo.value

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.interrupted = excinfo.type is KeyboardInterrupt  # -x under xdist raises a subclass


@contextmanager
def _isolated(arguments: argparse.Namespace, *, is_spread: bool) -> Iterator[None]:
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    with ExitStack() as stack:
        stack.callback(os.environ.pop, "PYTEST_DISABLE_PLUGIN_AUTOLOAD", None)
        if arguments.json:
            stack.enter_context(redirect_stdout(sys.stderr))
        if is_spread:
            # xdist sends these and its own folder to each worker, and fails on a name that is not UTF-8.
            if sendable(sys.executable) != sys.executable:
                raise UsageError(f"--tx: workers cannot start from {sys.executable}, whose name is not UTF-8")
            sys.path[:] = [each for each in sys.path if sendable(each) == each]
            sys.argv[:] = map(sendable, sys.argv)
            if sendable(os.getcwd()) != os.getcwd():
                stack.enter_context(chdir("/"))
        yield


def _pytest_arguments(arguments: argparse.Namespace, spread: list[str]) -> list[str]:
    command: dict[str, Any] = {
        flag.field: getattr(arguments, flag.field, None) for flag in (*FLAGS, *RUN_FLAGS)
    }
    command |= {"steps": arguments.names, "only": True, "folder": None if arguments.tx else os.getcwd()}
    memory = cache_folder() / "pytest" / hashlib.sha256(os.fsencode(os.getcwd())).hexdigest()[:16]
    # None of the folder's own pytest settings, conftest or plugins.
    # No value stands alone: xdist refuses to send a remote worker a word that names a file.
    words = [f"--config-file={os.devnull}", "--rootdir=.", "--noconftest", "-poddclip.plugin"]
    words += [
        f"--oddclip-command={json.dumps(command)}",
        f"-ocache_dir={memory}",
        "-ojunit_suite_name=oddclip",
    ]
    # The summary tells each failure once, where pytest would repeat it for every case.
    words += ["--no-header", "--tb=no", "-rN", "--capture=sys", "--disable-warnings", "--assert=plain"]
    words += [f"-pno:{name}" for name in _UNUSED_PLUGINS.split()]
    if pytest.version_tuple >= (8, 4):  # for workers elsewhere, which inherit no variable
        words.append("--disable-plugin-autoload")
    if spread:
        # Each worker starts on a stretch of its own, so a toolkit is seldom imported twice.
        words += ["-pxdist", "--dist=worksteal", *spread]
    optional = {
        f"-k={arguments.k}": arguments.k,
        "-x": arguments.exitfirst,
        "--lf": arguments.lf,
        "--collect-only": arguments.collect_only,
    }
    verbosity = arguments.verbose - arguments.quiet - arguments.collect_only
    return [*words, *(word for word, wanted in optional.items() if wanted), f"--verbosity={verbosity}"]
