"""What reaches a terminal, a pipe and a process that is only just starting."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from oddclip.cli.main import main

WORK = """
import sys, time
from oddclip.cli.console import print_table, showing_progress
from oddclip.progress import log, task

with showing_progress(), task("reading [/red] :smile:", 2, "clips") as reading:
    log.info("a [bold]line\\x1b]0;title")
    time.sleep(0.2)
    reading.advance()
    time.sleep(0.3)
print_table([("[/name]", "[blue]why")], "cases")
print("rich" in sys.modules)
"""


def test_a_terminal_gets_a_bar_and_text_stays_text():
    ours, theirs = pty.openpty()
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    shown = b""
    with subprocess.Popen([sys.executable, "-c", WORK], stdout=theirs, stderr=theirs, env=variables) as work:
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert work.returncode == 0, shown
    for text in ("reading [/red] :smile:: 1 of 2 clips", "a [bold]line", "[/name]", "[blue]why", "True"):
        assert text in shown.decode()
    assert b"\x1b]0;" not in shown


def test_a_pipe_gets_plain_lines_without_rich():
    done = subprocess.run([sys.executable, "-c", WORK], capture_output=True, text=True)
    assert done.stdout == "cases:\n  [/name]  [blue]why\n\nFalse\n"
    assert done.stderr.startswith("a [bold]line")
    assert "\x1b" not in done.stderr


def test_a_second_call_doubles_no_line(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("ODDCLIP_CACHE", str(tmp_path))
    for _ in range(2):
        assert main(["env", "remove", "nemo"]) == 0
        assert capsys.readouterr().err == "nothing to remove\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("module", ["argparse", "soundfile"])
def test_a_signal_during_an_import_gives_no_traceback(project, module, number):
    source = f"""
        import os, time
        try:
            os.kill(os.getpid(), {int(number)})
            time.sleep(60)
        except KeyboardInterrupt:
            raise RuntimeError("as a native module would")
    """
    project.write(f"{module}.py", source)
    done = project.call("doctor")
    assert (done.returncode, done.stderr) == (130, "oddclip: interrupted\n")
