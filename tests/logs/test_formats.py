"""Each format as it is printed. saved/ holds the real output of two small faults, with paths renamed."""

from pathlib import Path

import pytest

from oddclip.judge.errors import judge_errors
from oddclip.logs.read import excerpt_of, read_chain

SAVED = Path(__file__).parent / "saved"
REFUSAL = ("rejected", "TooShort | kit.py:getitem | PATH has N samples, and the model needs at least N")
CRASH = ("crashed", "ValueError | kit.py:getitem | window shape cannot be larger than input array shape")
EXPECTED = {
    "dataloader": REFUSAL,
    "hydra": CRASH,
    "ipython": REFUSAL,
    "python2": REFUSAL,
    "rich-locals-colour": CRASH,
    "rich-narrow": REFUSAL,
    "spawn": CRASH,
    "torchrun-summary": REFUSAL,
}


def judged(text):
    judgement = judge_errors(read_chain(text))
    assert judge_errors(excerpt_of(text).chain).signature == judgement.signature
    return judgement.verdict, judgement.signature


def traceback(error, file="/project/train.py", source="step()"):
    return f'Traceback (most recent call last):\n  File "{file}", line 3, in fit\n    {source}\n{error}\n'


@pytest.mark.parametrize("log", sorted(SAVED.glob("*.log")), ids=lambda log: log.stem)
def test_saved_logs(log):
    assert judged(log.read_text("utf-8")) == EXPECTED[log.stem]


COLAB = """\
IndexError                                Traceback (most recent call last)
<ipython-input-7-0a1b> in <cell line: 2>()
      1 trainer = make()
----> 2 trainer.train()

4 frames
[/usr/local/lib/python3.10/dist-packages/kit/features.py](https://localhost:8080/#) in forward(self, x)
   1040         try:
-> 1041             first = x[0]
   1042         except IndexError:

IndexError: index 0 is out of bounds
"""
LUA = """\
luajit: /t/lua/5.1/nn/Container.lua:67:
In 2 module of nn.Sequential:
/t/lua/5.1/nn/THNN.lua:110: Output size is too small at /t/src/Conv.c:43
stack traceback:
\t[C]: in function 'v'
\t/t/lua/5.1/nn/THNN.lua:110: in function 'updateOutput'
\t./Network.lua:15: in function 'train'
\t[C]: at 0x5566c2

WARNING: If you see a stack trace below, it doesn't point to the place where this error occurred.
stack traceback:
\t[C]: in function 'error'
\tTrain.lua:6: in main chunk
"""
KALDI = """\
LOG (train[5.5]:main():train.cc:12) starting
ASSERTION_FAILED (train[5.5]:Resize():matrix/kaldi-matrix.cc:780) Assertion failed: (rows > 0)

[ Stack-Trace: ]
/k/libkaldi-base.so(kaldi::MessageLogger::LogMessage() const+0x82c) [0x7f97]
Aborted (core dumped)
"""
EESEN = (
    "KALDI_ASSERT: at train-ctc:Resize:matrix.cc:7, failed: rows == 0\nStack trace is:\neesen::Net::Run()\n"
)
MXNET = traceback(
    'mxnet.base.MXNetError: Traceback (most recent call last):\n  File "../src/op/conv.cc", line 195\n'
    "MXNetError: Check failed: kernel <= size: too big"
)
FORMATS = [
    (COLAB, "IndexError | features.py:forward | index N is out of bounds"),
    (LUA, "LuaError | Network.lua:train | Output size is too small"),
    (KALDI, "NativeAssertion | kaldi-matrix.cc:Resize | rows > N"),
    (EESEN, "NativeAssertion | matrix.cc:Resize | rows == N"),
    (MXNET, "MXNetError | train.py:fit | Check failed: kernel <= size: too big"),
    (
        "F0102 03:04:05.6 77 fbank.h:40] Check failed: n > 0\n",
        "NativeAssertion | fbank.h:? | Check failed: n > N",
    ),
    (
        "feats: src/io.cc:9: void Reader::next(int): Assertion `n > 0' failed.\n",
        "NativeAssertion | io.cc:next | n > N",
    ),
    (
        "terminate called after throwing an instance of 'std::length_error'\n"
        "  what():  vector too long\nAborted\n",
        "length_error | ? | vector too long",
    ),
    ("run.sh: line 3: 812 Segmentation fault (core dumped) bin/feats a b\n", "crashed | feats | SIGSEGV"),
    ("Fatal Python error: Segmentation fault\n", "crashed | python | SIGSEGV"),
    ("It stops with RuntimeError: bad shape\n", "RuntimeError | ? | bad shape"),
]


@pytest.mark.parametrize("flatten", [False, True])
@pytest.mark.parametrize(("text", "signature"), FORMATS, ids=lambda value: value[:12])
def test_formats(text, signature, flatten):
    assert judged(" ".join(text.split()) if flatten else text) == ("crashed", signature)


REAL = traceback("IndexError: the real one")


@pytest.mark.parametrize(
    "text",
    [
        traceback("OSError: logged, and the run went on") + "Epoch 2\n" + REAL,
        REAL + "Exception ignored in: <function Loader.__del__>\n" + traceback("AttributeError: no workers"),
        REAL + traceback("RuntimeError: Connection closed by peer [10.0.0.2]"),
        REAL + traceback("subprocess.CalledProcessError: Command 'python' returned non-zero exit status 1."),
        REAL + traceback("KeyboardInterrupt"),
        REAL + "\nThe thread says that ValueError: something else is related.\n",
        REAL + "Segmentation fault (core dumped)\n",
        REAL.replace("    step()\n", "    step()\nINFO: saving\n"),
        REAL + "INFO skipping a file: the audio is too short\n",
    ],
)
def test_the_error_that_matters_is_found_among_others(text):
    for chain in (read_chain(text), excerpt_of(text).chain):
        assert [(error.type, error.message) for error in chain] == [("IndexError", "the real one")]


def on_rank(rank, text):
    return "".join(f"[rank{rank}]: {line}\n" for line in text.splitlines())


OTHER = traceback("KeyError: 'another'")
TRAINING = "".join(f"step {step}: loss 2.5\n" for step in range(9))
BARS = "".join(f"\r{step}%|# | {step}/100 [00:01<00:20]" for step in range(9)) + "\n"
STALLED = "[rank0]:[E ProcessGroupNCCL.cpp:6] Watchdog caught collective operation timeout\n"


@pytest.mark.parametrize(
    "text",
    [
        on_rank(1, REAL) + "step 7: loss 2.5\n" + on_rank(0, OTHER),
        on_rank(0, OTHER) + on_rank(1, REAL) + "Root Cause (first observed failure):\n  rank      : 1\n",
        on_rank(1, REAL) + STALLED + on_rank(0, traceback("RuntimeError: Timed out waiting 9ms for recv")),
        "IndexError: the real one\n\n" + STALLED + "Signal 6 (SIGABRT) received\n",
        "Exception in thread Thread-1:\n" + REAL + traceback("RuntimeError: Pin memory thread exited"),
        REAL + "\nI see this too, and also:\n" + TRAINING + OTHER,
        REAL + "\n==> rank1.log <==\n" + TRAINING + OTHER,
        traceback("ImportError: an optional part") + REAL + traceback("NameError: a reply's typo"),
        OTHER + BARS + REAL,
        OTHER + "\n" + "a setting: its value\n" * 40 + REAL,
        "loss: nan\n" + REAL,
        REAL + "\nThe above exception was the direct cause of\n\n" + traceback("SystemExit: 1"),
    ],
)
def test_the_first_cause_is_found_among_ranks_replies_and_errors_that_were_outlived(text):
    assert [(error.type, error.message) for error in excerpt_of(text).chain] == [
        ("IndexError", "the real one")
    ]


def test_an_error_that_training_outlived_does_not_hide_a_stall():
    assert [cause.chain[0].type for cause in excerpt_of(REAL + TRAINING + STALLED).causes] == [
        "Stall",
        "IndexError",
    ]


def test_a_debugger_lists_the_innermost_frame_first():
    text = (
        "Exception has occurred: KeyError       (note: full exception trace is shown)\n'a'\n"
        '  File "C:\\kit\\text.py", line 5, in encode\n    return ids[letter]\n           ~~~^^^^^^^^\n'
        '  File "C:\\kit\\train.py", line 9, in <module>\n    main()\n'
    )
    for ending in ("", "KeyError: 'a'\n"):
        assert judged(text + ending) == ("crashed", "KeyError | text.py:encode | 'N'")


def test_the_reporters_guess_does_not_make_a_crash_clear():
    text = (
        traceback("ValueError: bad tensors", source="raise ValueError(why)")
        + "I think the audio is too short"
    )
    assert judged(text)[0] == judged(" ".join(text.split()))[0] == "crashed"


def test_a_kill_is_out_of_memory_only_on_evidence():
    assert judged("Epoch 3\nKilled\n") == ("crashed", "crashed | python | SIGKILL")
    assert judged("Killed\nslurmstepd: error: Detected 1 oom-kill event(s)\n") == ("oom", "oom | host")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Epoch 1: word error rate 12.5\nErrors: 0\n",
        "Traceback (most recent call last):\n",
        "ERROR (train[5.5]:Cholesky():tp-matrix.cc:110) Cholesky decomposition failed.\nLOG (train) Done\n",
        "try:\n    load()\nexcept ValueError:\n    pass\n",
    ],
)
def test_text_without_an_error_has_no_chain(text):
    assert read_chain(text) == ()
