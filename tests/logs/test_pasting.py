"""A failure has one signature: live, printed, and however its traceback was pasted."""

import html
import io
import json
import re
import subprocess
import sys
import textwrap
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddclip import Session
from oddclip.judge.errors import judge_errors
from oddclip.logs.read import BLOCK, excerpt_of, read_chain, read_excerpt

STEPS = """
import multiprocessing, sys, types
import numpy as np

class Frames:
    def __call__(self, *clips, **options):
        return [np.lib.stride_tricks.sliding_window_view(np.zeros(clip.samples), 400) for clip in clips]

def crash(batch):
    return float(len(Frames()(*batch.clips)))

def check(path, samples):
    if samples < 400:
        raise ValueError(f"{path} has {samples} samples, and needs at least 400")

def wrapped(batch):
    try:
        check(batch.clips[0].path, batch.clips[0].samples)
    except ValueError as error:
        raise RuntimeError("epoch 1 failed") from error
    return 1.0

def pooled(batch):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply(check, (batch.clips[0].path, batch.clips[0].samples))
    return 1.0

if __name__ == "__main__":
    clip = types.SimpleNamespace(path="/data/7.wav", samples=7)
    globals()[sys.argv[1]](types.SimpleNamespace(clips=[clip]))
"""
VERDICTS = {"crash": "crashed", "wrapped": "rejected", "pooled": "rejected"}


def each_line(change):
    return lambda text: "".join(f"{change(number, line)}\n" for number, line in enumerate(text.splitlines()))


def windows(text):
    return re.sub(r'File "(.*)"', lambda found: 'File "C:' + found[1].replace("/", "\\") + '"', text)


DAMAGE = {
    "none": str,
    "flattened": lambda text: f"After an hour: {' '.join(text.split())} Any idea which file it is?",
    "markdown": lambda text: re.sub(r"__(\w+)__", r"\1", text).replace("*", "").replace("<module>", ""),
    "fenced": lambda text: f"It fails:\n```python\n{text}```\nthe audio needs nothing special\n",
    "backticks": each_line(lambda _, line: f"`{line}`"),
    "one code span": lambda text: f"`{text.rstrip()}`",
    "quoted": each_line(lambda _, line: f"> {line}"),
    "curly quotes": lambda text: re.sub(r'"([^"\n]*)"', r"“\1”", text),
    "unindented": each_line(lambda _, line: line.strip()),
    "double spaced": each_line(lambda _, line: f"{line}\n"),
    "timestamps": each_line(lambda n, line: f"2026-01-02T03:04:{n % 60:02}.1234567Z {line}"),
    "logger": each_line(lambda n, line: f"2026-01-02 03:04:{n % 60:02},123 - train - ERROR - {line}"),
    "counters": each_line(lambda n, line: f"{n}.5s {n} {line}"),
    "colour": each_line(lambda _, line: f"\x1b[1;31m{line}\x1b[0m"),
    "ranks": each_line(lambda _, line: f"[rank0]: {line}\n[rank1]: {line}"),
    "srun": each_line(lambda _, line: f"0: {line}\n1: {line}"),
    "unlabelled ranks": each_line(lambda _, line: f"{line}\n{line}"),
    "bars": each_line(lambda _, line: f"\rEpoch 1:  5%|#  | 5/100 [00:01<00:20, 4.5it/s, loss=3]{line}"),
    "windows": lambda text: windows(text).replace("\n", "\r\n"),
    "html": html.escape,
    "json": lambda text: json.dumps({"level": "error", "exc_info": text}),
    "json over lines": lambda text: json.dumps({"name": "Error", "stack": text}, indent=1),
    "mail": lambda text: textwrap.fill(text, 60, break_long_words=False, break_on_hyphens=False),
}


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    """For each step, its live result and what Python prints for another clip."""
    file = tmp_path_factory.mktemp("steps") / "steps.py"
    file.write_text(STEPS)
    with Session() as session:
        return {
            name: (
                session.run(f"{file}:{name}", "399"),
                subprocess.run([sys.executable, file, name], capture_output=True, text=True).stderr,
            )
            for name in VERDICTS
        }


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", VERDICTS)
def test_a_paste_is_judged_as_the_live_failure(failures, name, damage):
    live, printed = failures[name]
    pasted = DAMAGE[damage](printed)
    assert live.verdict == VERDICTS[name]
    for judgement in map(judge_errors, (read_chain(pasted), excerpt_of(pasted).chain)):
        assert (judgement.verdict, judgement.signature) == (live.verdict, live.signature)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_any_encoding(failures, encoding):
    live, printed = failures["crash"]
    chain = read_excerpt(io.BytesIO(f"café\n{printed}".encode(encoding))).chain
    assert judge_errors(chain).signature == live.signature


@pytest.mark.parametrize("offset", [0, 20, 300])
def test_a_long_log_is_read_in_bounded_memory_wherever_its_error_lies(failures, tmp_path, offset):
    live, printed = failures["crash"]
    log = tmp_path / "long.log"
    noise = "step 1 loss 2.5\n" * (BLOCK * 150 // 16)
    log.write_text(
        noise[: -offset - 1] + "\n" + printed + "\nretry after OSError: busy\n".join([noise[:BLOCK]] * 150)
    )
    tracemalloc.start()
    with log.open("rb") as stream:
        chain = read_excerpt(stream).chain
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert judge_errors(chain).signature == live.signature
    assert peak < log.stat().st_size


FRAGMENTS = [
    "Traceback (most recent call last):",
    'File "a.py", line 1, in f',
    "ValueError: ",
    "raise X(",
    "\n",
    "\n",
    " ",
    "ERROR (a:b():c.cc:1) ",
    "stack traceback:",
    "a.lua:1: in function 'f'",
    "[rank0]: ",
    "│ ",
    "❱ 1 ",
    "`",
    '"',
    "\r",
    "╭─ Traceback (most recent call last) ─╮",
    "╰" + "─" * 37 + "╯",
    "KeyError   Traceback (most recent call last)",
    "--> 1 ",
    "File a.py:1, in f()",
    "Original ",
    "The above exception was the direct cause",
    "MXNetError: ",
    "Exception has occurred: KeyError",
    "exitcode: -9",
    "{",
    "\\n",
]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=5), max_size=40).map("".join))
def test_whatever_is_read_can_be_judged(text):
    for chain in filter(None, (read_chain(text), excerpt_of(text).chain)):
        judgement = judge_errors(chain)
        assert judgement.verdict in ("rejected", "crashed", "oom")
        assert len(judgement.signature.splitlines()) == 1


@pytest.mark.parametrize("prefix", ["[rank3]: ", "[default3]:", "[1,3]<stderr>:"])
def test_each_launchers_prefix_names_the_rank(prefix):
    lines = ["Traceback (most recent call last):", '  File "train.py", line 9, in step', "KeyError: 'a'"]
    (cause,) = excerpt_of("".join(f"{prefix}{line}\n" for line in lines)).causes
    assert (cause.rank, cause.chain[0].type, len(cause.chain[0].frames)) == (3, "KeyError", 1)
