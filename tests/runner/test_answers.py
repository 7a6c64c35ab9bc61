"""An answer belongs to its request, and what is no fault of the clips is never blamed on them."""

import os
import signal
import subprocess
import sys

import pytest

import oddclip
from oddclip.runner import running
from oddclip.runner.explanation import explain, printable


class Interruption(BaseException):
    """As pytest-timeout raises one, from a signal handler."""


def test_a_wait_that_was_broken_off_does_not_answer_the_next_batch(project):
    project.step("""
        def step(batch):
            if batch.clips[0].samples == 2000:
                os.kill(batch.options["host"], 10)
                time.sleep(0.5)
            return 1 / (batch.clips[0].samples // 1000)
    """)

    def interrupt(*_):
        raise Interruption

    earlier = signal.signal(signal.SIGUSR1, interrupt)
    try:
        with oddclip.Session(folder=project.folder, options={"host": os.getpid()}) as session:
            with pytest.raises(Interruption):
                session.run("train.py:step", 2000)
            assert [session.run("train.py:step", each).verdict for each in (100, 4000)] == [
                "crashed",
                "trained",
            ]
    finally:
        signal.signal(signal.SIGUSR1, earlier)


@pytest.mark.parametrize("isolation", ["fork", "process"])
def test_an_import_that_never_ends_is_held_to_the_time_limit(project, monkeypatch, isolation):
    monkeypatch.setattr(running, "LEAST_IMPORT_SECONDS", 0)
    result = project.result(
        project.step("time.sleep(600)\ndef step(batch): ..."), timeout=1, isolation=isolation
    )
    assert (result.verdict, result.reason_code) == ("error", "step_unloadable")
    assert "--timeout" in result.reason
    assert "train.py" in explain(result)


@pytest.mark.parametrize("isolation", ["fork", "process"])
def test_a_slow_import_that_moves_on_is_waited_for(project, monkeypatch, isolation):
    monkeypatch.setattr(running, "LEAST_IMPORT_SECONDS", 0)
    for number in range(6):
        project.write(f"slow{number}.py", "import time; time.sleep(0.4)")
    imports = "".join(f"import slow{number}\n" for number in range(6))
    step = project.step(f"{imports}def step(batch): return 1")
    assert project.result(step, timeout=2, isolation=isolation).verdict == "trained"


def test_a_full_disk_inside_a_step_is_an_error(project):
    result = project.result(project.on_short_clips("with open('/dev/full', 'w') as full: full.write('x')"))
    assert (result.verdict, result.reason_code) == ("error", "disk_full")


@pytest.mark.parametrize("ending", ["return 1.0", "time.sleep(600)", "os.kill(os.getpid(), 11)"])
def test_a_case_leaves_nothing_in_shared_memory(project, ending):
    step = project.on_short_clips(f"""
        import mmap, multiprocessing, multiprocessing.shared_memory
        lock = multiprocessing.get_context("spawn").Lock()
        block = multiprocessing.shared_memory.SharedMemory(create=True, size=4096)
        by_hand = "torch_%d_1" % os.getpid()
        open("/dev/shm/" + by_hand, "w").close()
        print("made", "sem." + lock._semlock.name[1:], block.name, by_hand)
        {ending}
    """)
    made = project.result(step, timeout=2).log.partition("made")[2].split()[:3]
    assert len(made) == 3
    assert not set(made) & set(os.listdir("/dev/shm"))


def test_warming_that_fails_is_noted(project):
    project.write("fragile.py", "import os\nBORN = os.getpid()")
    step = project.step("def step(batch):\n    import fragile\n    return 1 / (fragile.BORN == os.getpid())")
    assert "each case imports them again" in project.result(step).notes[0]


def test_the_loaders_line_is_shown_however_deep_it_is_buried(project):
    buried = "try it\\n" * 99 + "libstdc++.so.6: version `CXXABI_1.3.15' not found\\n" + "and more\\n" * 99
    for source in (
        f'raise RuntimeError("{buried}")\nstep = 1',
        f'def step(batch): raise OSError("{buried}")',
    ):
        assert "CXXABI_1.3.15' not found" in project.result(project.step(source)).reason


def test_the_log_of_a_batch_that_trained_can_be_seen(project):
    result = project.result(project.on_short_clips("print('epoch one')"))
    assert result.verdict == "trained"
    assert "epoch one" in explain(result, traceback=True)
    assert "epoch one" not in explain(result)


def test_no_control_character_reaches_a_terminal():
    assert printable("a\x9b2Jb\u202ec\x1b[31md\x07\u2066é\n") == "abcdé\n"


def test_a_rerun_line_has_every_flag_that_decided_the_result(project):
    project.write("kit/toolkit.toml", '[steps.one]\nrun = "kit.py:step"')
    project.write("kit/kit.py", "def step(batch): return 1")
    settings = {"toolkits": "kit", "timeout": "2m", "memory": "1.5G", "isolation": "process", "strict": True}
    with oddclip.Session(folder=project.folder, **settings) as session:
        rerun = session.run("kit/one", "1s").rerun
    for flag in ("--toolkits", "--timeout 120", "--memory 1536M", "--isolation process", "--strict"):
        assert flag in rerun


def test_importing_oddclip_loads_nothing_heavy():
    code = "import sys, oddclip; print(*sorted(set(sys.modules) & {'numpy', 'pytest', 'msgspec', 'rich'}))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
    assert all(getattr(oddclip, name) for name in oddclip.__all__)


def test_a_misspelt_setting_is_refused():
    with pytest.raises(oddclip.UsageError, match="did you mean 'timeout'"):
        oddclip.Session(timout=3)


def test_transcripts_are_made_of_the_alphabet(project):
    project.step("def step(batch): return 1 / all(set(clip.text) <= set('ЖЯ') for clip in batch.clips)")
    assert project.call("try", "train.py:step", "2s", "--alphabet", "ЖЯ").returncode == 0
    assert project.call("try", "train.py:step", "2s").returncode == 3


def test_where_only_the_data_path_works_numbers_are_not_judged(project):
    project.write("kit/toolkit.toml", '[steps.one]\nrun = "kit.py:step"\ndata_path_only = ["cpu"]')
    project.write(
        "kit/kit.py",
        "def step(batch): return {'loss': float('nan'), 'used': sum(c.samples > 400 for c in batch.clips)}",
    )
    with oddclip.Session(folder=project.folder, toolkits="kit") as session:
        whole, short = session.run("kit/one", "1s"), session.run("kit/one", "1s", 100)
    assert (whole.reason_code, short.verdict) == ("data_path_only", "dropped")
    assert "only the data path" in whole.notes[0]
