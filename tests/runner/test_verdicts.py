"""Every way in which a step can end, through a real worker."""

import pytest

from oddclip.clips.spec import parse_clips

ENDINGS = {
    "alarming-output": ('print("ERROR\\nTraceback (most recent call last):"); print("{}")', "trained", None),
    "check": ('raise ValueError(short(batch)[0].path + " is too short")', "rejected", ...),
    "exit-with-words": ('sys.exit("audio " + short(batch)[0].id + " is too short")', "rejected", ...),
    "fault-in-the-message": ('raise ValueError("audio is too short: " + 1)', "crashed", ...),
    "accident": ("1 / 0", "crashed", "ZeroDivisionError | train.py:step | division by zero"),
    "segfault": ("import ctypes; ctypes.string_at(0)", "crashed", "crashed | python | SIGSEGV"),
    "silent-exit": ("os._exit(0)", "crashed", "crashed | python | exit 0"),
    "sigkill-alone": ("os.kill(os.getpid(), 9)", "crashed", "crashed | python | SIGKILL"),
    "nan": ('return float("nan")', "nonfinite", "nonfinite | loss"),
    "gradient": ('return {"loss": 1, "grad_norm": float("inf")}', "nonfinite", "nonfinite | gradient"),
    "zero-gradient": ('return {"loss": 1, "grad_norm": 0}', "dropped", "dropped | zero gradient"),
    "left-out": ('return {"loss": 1, "used": 1}', "dropped", "dropped | clips left out"),
    "said-so": ('print("skipped 1 utterance"); return {"loss": 1, "used": 1}', "filtered", None),
    "all-filtered": ('print("dropping 2 files"); return {"loss": None, "used": 0}', "filtered", None),
    "named-another": (
        'print("odd: clip002"); return {"loss": 1, "used": [batch.clips[1].id]}',
        "dropped",
        ...,
    ),
    "allocation": ("bytearray(2**50)", "oom", ...),
    "none": ("return None", "error", None),
    "two-losses": ("return [1.0, 2.0]", "error", None),
    "misspelt-key": ('return {"loss": 1, "usd": 1}', "error", None),
    "too-many-used": ('return {"loss": 1, "used": 3}', "error", None),
    "program-signal": ('batch.run(["sh", "-c", "kill -SEGV $$"])', "crashed", "crashed | sh | SIGSEGV"),
    "reads-stdin": ("assert sys.stdin.read() == ''", "trained", None),
}


@pytest.mark.parametrize("isolation", ["fork", "process"])
def test_each_ending_gets_its_verdict(project, isolation):
    branches = "".join(
        f"    if short(batch) and batch.options['do'] == {name!r}:\n        {body}\n"
        for name, (body, _, _) in ENDINGS.items()
    )
    step = project.step(f"def step(batch):\n{branches}    return 1.0\n")
    with project.runner(isolation=isolation) as runner:
        results = {name: runner.run(step, parse_clips(["100", "2s"]), {"do": name}) for name in ENDINGS}
    assert {name: result.verdict for name, result in results.items()} == {
        name: verdict for name, (_, verdict, _) in ENDINGS.items()
    }
    exact = {name: signature for name, (_, _, signature) in ENDINGS.items() if signature is not ...}
    assert {name: results[name].signature for name in exact} == exact


def test_a_hang_says_where(project):
    result = project.result(project.on_short_clips("time.sleep(600)"), timeout=1)
    assert (result.verdict, result.raised) == ("hung", "in train.py:step, line 8")


@pytest.mark.parametrize(
    "body",
    [
        "held = b'x' * (600 << 20); time.sleep(60)",
        "held = b'x' * (600 << 20); del held",
        "batch.run([sys.executable, '-c', 'import time; held = b\"x\" * (600 << 20); time.sleep(60)'])",
    ],
)
def test_the_memory_limit_holds_for_a_step_and_its_programs(project, body):
    assert project.result(project.on_short_clips(body), memory=300 << 20).verdict == "oom"


def test_a_step_that_refuses_everything_passes_nothing(project):
    step = project.step("def step(batch):\n    raise ValueError('the audio is too short')")
    result = project.result(step)
    assert (result.verdict, result.signature) == ("error", None)
    assert "healthy control" in result.reason


def test_a_file_that_does_not_import_is_an_error(project):
    result = project.result(project.step("import no_such_module\ndef step(batch): ..."))
    assert result.verdict == "error"
    assert "no_such_module" in result.reason


@pytest.mark.parametrize(("words", "named"), [("'the audio'", False), ("short(batch)[0].id", True)])
def test_strict_demands_the_clips_name(project, words, named):
    step = project.on_short_clips(f"raise ValueError({words} + ' is too short')")
    result = project.result(step, strict=True)
    assert (result.verdict, result.names_clip, result.passed) == ("rejected", named, named)


def test_a_step_gets_what_the_contract_lists(project):
    step = project.on_short_clips("""
        clip = batch.clips[0]
        facts = (clip.id[:7], clip.text, clip.speaker, clip.samples, clip.sample_rate, clip.channels)
        assert facts == ("clip001", "é", "ann", 800, 8000, 2), facts
        assert (clip.duration, clip.extra, type(clip.path)) == (0.1, {}, str)
        assert (batch.options, batch.device, batch.seed) == ({"width": 3}, "cpu", 7)
        assert os.listdir(batch.workdir) == []
        echoed = batch.run(["sh", "-c", "cat; echo $WORD >&2"], stdin="in", env={"WORD": "err"})
        assert (echoed.stdout, echoed.stderr) == ("in", "err\\n")
        return 5
    """)
    result = project.result(step, "800,rate=8000,channels=2,text=é,speaker=ann", options={"width": 3}, seed=7)
    assert (result.verdict, result.loss) == ("trained", 5), result.message


@pytest.mark.parametrize("isolation", ["fork", "process"])
def test_children_are_seeded_even_in_libraries_imported_late(project, isolation):
    step = project.step("""
        def step(batch):
            import random, numpy
            return random.random() + numpy.random.rand()
    """)
    with project.runner(isolation=isolation) as runner:
        losses = [runner.run(step, parse_clips(["1s"]), seed=seed).loss for seed in (1, 1, 2)]
    assert losses[0] == losses[1] != losses[2]


def test_a_step_that_cannot_be_forked_gets_fresh_processes(project):
    step = project.step("""
        BORN = os.getpid()
        def step(batch):
            assert os.getpid() == BORN
            return 1.0
    """)
    result = project.result(step)
    assert (result.verdict, result.isolation) == ("trained", "process")
    assert "fresh process" in result.notes[0]


def test_what_the_control_imported_late_is_imported_once(project):
    project.write("heavy.py", "open('imports', 'a').write('x')")
    step = project.step("def step(batch):\n    import heavy\n    return 1.0")
    with project.runner() as runner:
        assert [runner.run(step, parse_clips(["1s"])).verdict for _ in range(5)] == ["trained"] * 5
    assert (project.folder / "imports").read_text() == "xx"  # the control, then the parent


def test_a_late_import_that_spoils_forking_stays_in_the_children(project):
    project.write("fragile.py", "import os\nBORN = os.getpid()")
    step = project.step("""
        def step(batch):
            import fragile
            assert fragile.BORN == os.getpid()
            return 1.0
    """)
    result = project.result(step)
    assert (result.verdict, result.isolation) == ("trained", "fork")


def test_a_step_may_live_in_a_package_and_shadow_an_installed_one(project):
    project.write("soundfile.py", "LOSS = 4")
    project.write("recipes/__init__.py", "")
    project.write("recipes/model.py", "from soundfile import LOSS")
    step = project.step("from .model import LOSS\ndef step(batch): return LOSS", "recipes/train.py")
    assert project.result(step).loss == 4


def test_setup_runs_once_and_its_folder_is_mended(project):
    project.write("kit/toolkit.toml", 'setup = "kit.py:setup"\n[steps.one]\nrun = "kit.py:step"')
    project.write(
        "kit/kit.py",
        """
        from pathlib import Path
        def setup(batch):
            open("setups", "a").write("x")
            Path(batch.shared, "model").write_text("2")
        def step(batch):
            model = Path(batch.shared, "model")
            loss = float(model.read_text())
            model.write_text("spoilt")
            return loss
        """,
    )
    status, results = project.run_json("kit", "--toolkits", "kit", "-k", "stereo")
    assert (status, {result["loss"] for result in results.values()}) == (0, {2})
    assert (project.folder / "setups").read_text() == "x"
