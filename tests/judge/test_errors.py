import pytest

from oddclip.judge.errors import judge_errors
from oddclip.judge.frames import is_toolkit_code
from oddclip.logs.chain import Error, Frame
from oddclip.toolkits.toolkit import Override

SITE = "/env/lib/python3.12/site-packages"
STEP = Frame("/project/train.py", "step", 3, "loss = model(batch)")
TORCH = Frame(f"{SITE}/torch/nn/functional.py", "_verify", 9, "raise ValueError(")
SHORT = "the audio is too short"


def in_toolkit(source, function="load"):
    return (STEP, Frame(f"{SITE}/kit/data.py", function, 7, source))


def raised(message, kind="ValueError"):
    return Error(kind, message, in_toolkit("raise error"), raised=True)


def program(stderr, **ending):
    return Error("ProgramFailed", stderr, (STEP,), program="/opt/bin/feats", **(ending or {"exit_status": 1}))


def kaldi(message, severity="ERROR", function="Read"):
    return f"{severity} (feats[5.5.1~1-ab]:{function}():feat/wave-reader.cc:190) {message}\n"


@pytest.mark.parametrize(
    ("file", "module", "toolkit"),
    [
        (f"{SITE}/torch/nn/modules/conv.py", None, False),
        (f"{SITE}/torchaudio/functional.py", None, True),
        (f"{SITE}/soundfile.py", "soundfile", True),
        (f"{SITE}/kit/torch/nn/modules/layer.py", None, True),
        ("/usr/lib/python3/dist-packages/scipy/signal.py", None, False),
        ("/usr/lib/python3.12/wave.py", None, False),
        ("C:\\Python311\\Lib\\json\\decoder.py", None, False),
        ("C:\\project\\lib\\data.py", None, True),
        ("D:\\Anaconda2\\lib\\site-packages\\mxnet-0.9.5-py2.7.egg\\mxnet\\io.py", None, True),
        ("/src/pytorch/torch/nn/modules/conv.py", None, False),
        ("/src/checkout/fft.py", "numpy.fft", False),
        ("/project/code.py", "code", True),
        ("mtrand.pyx", None, False),
        ("<frozen runpy>", None, False),
        ("<ipython-input-3-ab>", None, True),
        ("/torch/install/share/lua/5.1/nn/Container.lua", None, False),
        ("/src/deepspeech.torch/Network.lua", None, True),
    ],
)
def test_which_code_is_the_toolkits(file, module, toolkit):
    assert is_toolkit_code(Frame(file, "f", module=module)) is toolkit


@pytest.mark.parametrize(
    ("error", "verdict"),
    [
        (Error("KeyError", SHORT, in_toolkit("raise KeyError(problem)")), "rejected"),
        (Error("AssertionError", SHORT, in_toolkit("assert n > 400, problem")), "rejected"),
        (Error("ValueError", SHORT, in_toolkit("if n < 400: raise ValueError(problem)")), "rejected"),
        (Error("ValueError", SHORT, in_toolkit('"the audio is too short")')), "rejected"),
        (Error("AssertionError", "", in_toolkit("assert n > 400")), "crashed"),
        (Error("TypeError", SHORT, in_toolkit("assert check(n), problem")), "crashed"),
        (Error("TypeError", SHORT, in_toolkit("raise ValueError(describe(n))")), "crashed"),
        (Error("RuntimeError", SHORT, in_toolkit("native.decode(path)")), "crashed"),
        (Error("ValueError", SHORT, in_toolkit("")), "crashed"),
        (Error("ValueError", SHORT), "crashed"),
        (Error("ValueError", SHORT, in_toolkit("raise ValueError(x)"), raised=False), "crashed"),
        (
            Error("ValueError", "Expected more than 1 value per channel", (STEP, TORCH), raised=True),
            "crashed",
        ),
        (Error("KitError", SHORT, in_toolkit("raise KitError(last())", "check_call")), "crashed"),
        (raised(f"Check failed: n > 0 {SHORT}"), "crashed"),
        (raised("something went wrong: make sure that the audio is fine"), "crashed"),
    ],
)
def test_only_a_raise_or_an_assert_in_toolkit_code_is_deliberate(error, verdict):
    assert judge_errors((error,)).verdict == verdict


NUMPY = Error("ValueError", "the window must be smaller", in_toolkit("np.frame(x)"))


@pytest.mark.parametrize(
    ("chain", "verdict", "decider"),
    [
        ((raised("epoch 1 failed"), raised(SHORT)), "rejected", 1),
        ((raised(SHORT), NUMPY), "rejected", 0),
        ((raised("error in audio a.wav"), NUMPY), "crashed", 1),
        ((raised("epoch 1 failed"), raised("bad tensors")), "crashed", 1),
        ((NUMPY, raised(SHORT)), "crashed", 0),
        ((raised(f"audio a.wav: {NUMPY.message}"), NUMPY), "crashed", 1),
        (
            (raised(f"{NUMPY.message}\n[extra info] When calling: load(text='only audio')"), NUMPY),
            "crashed",
            1,
        ),
        ((raised(f"a.wav is too short ({NUMPY.message})"), NUMPY), "rejected", 0),
        ((raised(SHORT), Error("MemoryError", "", (STEP,))), "oom", 1),
    ],
)
def test_the_walk_through_a_chain(chain, verdict, decider):
    judgement = judge_errors(chain)
    assert (judgement.verdict, judgement.error) == (verdict, chain[decider])


def test_a_loaders_worker_passes_its_chain_as_text():
    text = (
        "Caught ValueError in DataLoader worker process 0.\nOriginal Traceback (most recent call last):\n"
        '  File "/project/data.py", line 4, in __getitem__\n    raise ValueError(problem)\n'
        "ValueError: clip001 is too short\n"
    )
    relayed = Error("ValueError", text, (STEP, TORCH), raised=True)
    judgement = judge_errors((raised("epoch 1 failed"), relayed), clip_names=["clip001"])
    assert (judgement.verdict, judgement.message, judgement.names_clip) == (
        "rejected",
        "clip001 is too short",
        True,
    )
    assert judgement.signature == "ValueError | data.py:getitem | N is too short"


@pytest.mark.parametrize(
    ("kind", "message", "memory"),
    [
        ("MemoryError", "", "host"),
        ("_ArrayMemoryError", "Unable to allocate 1.00 PiB for an array", "host"),
        ("RuntimeError", "DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes", "host"),
        ("OSError", "[Errno 12] Cannot allocate memory", "host"),
        ("RuntimeError", "std::bad_alloc", "host"),
        ("OutOfMemoryError", "CUDA out of memory. Tried to allocate 20.00 MiB", "GPU"),
        ("RuntimeError", "CUDA error: out of memory", "GPU"),
        ("RuntimeError", "cuDNN error: CUDNN_STATUS_ALLOC_FAILED", "GPU"),
        ("RuntimeError", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", "GPU"),
        ("RuntimeError", "cuDNN error: CUDNN_STATUS_NOT_INITIALIZED", None),
        ("RuntimeError", "DataLoader worker (pid 7) is killed by signal: Killed.", None),
        ("RuntimeError", "Bus error. It is possible that the workers are out of shared memory.", None),
        ("ValueError", "the audio is too long, and would run out of memory", None),
    ],
)
def test_out_of_memory_needs_evidence(kind, message, memory):
    judgement = judge_errors((Error(kind, message, (STEP, TORCH)),))
    assert judgement.verdict == ("oom" if memory else "crashed")
    assert not memory or f"{memory} memory" in judgement.reason


def test_a_device_side_assert_is_a_crash_with_advice_and_a_bare_signature():
    message = (
        "CUDA error: device-side assert triggered\nCUDA kernel errors might be asynchronously reported "
        "at some other API call.\nFor debugging consider passing X=1"
    )
    for text in (message, message.replace("\n", " ")):
        judgement = judge_errors((Error("RuntimeError", text, (STEP, TORCH)),))
        assert judgement.verdict == "crashed"
        assert "CUDA_LAUNCH_BLOCKING=1" in judgement.reason
        assert (
            judgement.signature == "RuntimeError | train.py:step | CUDA error: device-side assert triggered"
        )


PCM = kaldi("WaveData: can read only PCM data, format id in file is: 3")
PCM_SIGNATURE = "KaldiError | wave-reader.cc:Read | WaveData: can read only PCM data, format id in file is: N"


@pytest.mark.parametrize(
    ("error", "verdict", "signature"),
    [
        (program(PCM), "rejected", PCM_SIGNATURE),
        (
            program(PCM + kaldi("Failed to load object from a.wav", function="Value")),
            "rejected",
            PCM_SIGNATURE,
        ),
        (program(PCM, signal="SIGABRT"), "rejected", PCM_SIGNATURE),
        (program(PCM, signal="SIGSEGV"), "crashed", "crashed | feats | SIGSEGV"),
        (program("", exit_status=139), "crashed", "crashed | feats | SIGSEGV"),
        (program("", signal="SIGKILL"), "crashed", "crashed | feats | SIGKILL"),
        (
            program(
                PCM + kaldi("Error running command c18: tdnnf2.relu.Propagate(NULL, m9)", function="Run")
            ),
            "crashed",
            "KaldiError | wave-reader.cc:Run | Error running command N: N.relu.Propagate(NULL, N)",
        ),
        (
            program(
                kaldi('Assertion failed: (n > 0 && "audio too short")', "ASSERTION_FAILED"), signal="SIGABRT"
            ),
            "crashed",
            'NativeAssertion | wave-reader.cc:Read | n > N && "audio too short"',
        ),
        (program(kaldi("clip001 is too short", "WARNING")), "crashed", "crashed | feats | exit 1"),
        (program(kaldi("Cholesky decomposition failed.")), "crashed", "crashed | feats | exit 1"),
        (
            program("feats: error: a.wav is too short\n"),
            "rejected",
            "ProgramError | ? | feats: error: PATH is too short",
        ),
        (program("a.wav is too short\n"), "rejected", "ProgramError | ? | PATH is too short"),
        (program("reading audio\n", exit_status=3), "crashed", "crashed | feats | exit 3"),
        (
            program("LOG (feats) starting\nstd::bad_alloc", exit_status=255),
            "oom",
            "bad_alloc | ? | std::bad_alloc",
        ),
    ],
)
def test_a_program_is_judged_by_its_stderr_and_its_end(error, verdict, signature):
    judgement = judge_errors((error,))
    assert (judgement.verdict, judgement.signature) == (verdict, signature)


def test_an_override_rules_either_way_and_gives_its_reason():
    overrides = [
        Override("window size", "rejected", "it is documented"),
        Override("short", "crashed", "it lies"),
    ]
    lifted = judge_errors((raised("choose a window size"),), overrides=overrides)
    lowered = judge_errors((raised(SHORT),), overrides=overrides)
    assert (lifted.verdict, lowered.verdict) == ("rejected", "crashed")
    assert lifted.reason.endswith("it is documented")


def test_an_exit_with_a_status_is_judged_by_the_error_that_it_handles():
    leaving = Error("SystemExit", "1", in_toolkit("sys.exit(1)", "fit"), raised=False)
    accident = Error("IndexError", "index out of range", in_toolkit("wave[0]"), raised=False)
    assert judge_errors((leaving, accident)).error == accident
    assert judge_errors((leaving, raised(SHORT))).verdict == "rejected"
    assert judge_errors((leaving,)).verdict == "crashed"
