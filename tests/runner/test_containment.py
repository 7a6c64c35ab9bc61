"""Nothing that a step does harms the next case or outlives the run, however the run ends."""

import os
import signal
from pathlib import Path

import pytest

from oddclip.clips.spec import parse_clips
from oddclip.runtimes import local
from user_project import eventually, is_alive

DAEMON = """
import subprocess
daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
with open("pids.part", "w") as pids:
    pids.write(f"{daemon.pid} {os.getpid()} {os.getppid()}")
os.rename("pids.part", "pids")
"""
MISCHIEF = {
    "flood": ("for _ in range(3000): print('x' * 20000)", "trained"),
    "endless-flood": ("while True: print('x' * 20000)", "hung"),
    "overwrites-clips": ("for clip in batch.clips: open(clip.path, 'w').close()", "trained"),
    "closes-descriptors": ("os.closerange(0, 200)", "crashed"),
    "returns-twice": ("os.fork()", "trained"),
    "kills-its-group": ("os.killpg(0, 9)", "crashed"),
    "kills-the-worker": ("os.kill(os.getppid(), 9); time.sleep(60)", "crashed"),
    "stops-itself": ("import signal; os.kill(os.getpid(), signal.SIGSTOP)", "hung"),
    "leaves-a-thread": (
        "import threading; threading.Thread(target=time.sleep, args=[600]).start()",
        "trained",
    ),
    "locks-its-folder": ("open(batch.workdir + '/a', 'w'); os.chmod(batch.workdir, 0)", "trained"),
}


def pids_in(project):
    eventually((project.folder / "pids").exists)
    return [int(pid) for pid in (project.folder / "pids").read_text().split()]


@pytest.mark.parametrize(("body", "verdict"), MISCHIEF.values(), ids=MISCHIEF)
def test_the_next_case_is_unharmed(project, body, verdict):
    step = project.step(
        "def step(batch):\n    size = os.path.getsize(batch.clips[-1].path)\n"
        f"    if short(batch):\n        {body}\n    return size"
    )
    with project.runner(timeout=2 if verdict == "hung" else 60) as runner:
        first = runner.run(step, parse_clips(["100", "2s"]))
        second = runner.run(step, parse_clips(["2s", "2s"]))
    assert (first.verdict, second.verdict, second.loss) == (verdict, "trained", 64044)
    assert len(first.log) <= 6000


@pytest.mark.parametrize("ending", ["", "os.kill(os.getppid(), 9); time.sleep(60)"])
def test_a_daemon_ends_with_its_case(project, ending):
    with project.runner() as runner:
        runner.run(project.on_short_clips(DAEMON + ending), parse_clips(["100"]))
        assert not is_alive(pids_in(project)[0])


def test_a_worker_killed_between_cases_costs_no_verdict(project):
    step = project.step("def step(batch): return os.getppid()")
    with project.runner() as runner:
        worker = int(runner.run(step, parse_clips(["1s"])).loss)
        os.kill(worker, signal.SIGKILL)
        assert runner.run(step, parse_clips(["1s"])).verdict == "trained"


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name
)
@pytest.mark.parametrize("moment", ["case", "import"])
def test_nothing_is_left_when_the_run_is_ended(project, number, moment):
    if moment == "case":
        project.on_short_clips(DAEMON + "time.sleep(600)")
    else:
        project.step(DAEMON.replace("os.getppid()", "os.getpid()") + "time.sleep(600)\ndef step(batch): ...")
    run = project.start("run", "train.py:step", "-k", "no-samples")
    pids = pids_in(project)
    run.send_signal(number)
    _, stderr = run.communicate()
    eventually(lambda: not any(map(is_alive, pids)) and not project.leftovers())
    assert run.returncode == (-9 if number == signal.SIGKILL else 130)
    assert "Traceback" not in stderr


def test_a_killed_xdist_worker_is_an_error_and_spoils_no_record(project):
    project.step("""
        def step(batch):
            if batch.clips[0].samples == 1:
                host = open(f"/proc/{os.getppid()}/stat").read().rpartition(")")[2].split()[1]
                os.kill(int(host), 9)
                time.sleep(60)
            return 1 / (batch.clips[0].samples // 1000)
    """)
    cases = "(one-sample and not under and not over) or around-a-hop or batch-of-one"
    status, results = project.run_json(
        "train.py:step", "--tx=2*popen", "-k", cases, "--known=k.toml", "--record"
    )
    assert (status, results["one-sample"]["verdict"], results["batch-of-one"]["verdict"]) == (
        3,
        "error",
        "trained",
    )
    record = (project.folder / "k.toml").read_text()
    assert "around-a-hop-159" in record
    assert '"one-sample"' not in record
    eventually(lambda: not project.leftovers())


def test_a_folder_that_a_killed_run_left_is_removed_by_the_next(project):
    abandoned = project.temporary / "oddclip-run-old"
    (abandoned / "1").mkdir(parents=True)
    os.utime(abandoned, (0, 0))
    project.on_short_clips("pass")
    assert project.call("try", "train.py:step", "1s").returncode == 0
    assert project.leftovers() == []


def test_clips_that_cannot_be_written_are_an_error(project):
    import resource

    project.on_short_clips("pass")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))  # noqa: E731
    done = project.call("try", "train.py:step", "30s", preexec_fn=limit)
    assert done.returncode == 3
    assert "free some space" in done.stdout
    assert project.leftovers() == []


def test_a_process_that_survives_sigkill_is_left_behind(project, monkeypatch, caplog):
    """As one that is stuck in a GPU's driver does."""
    monkeypatch.setattr(local, "KILL_SECONDS", 0.2)
    step = project.on_short_clips(DAEMON + "os.kill(os.getppid(), 9); time.sleep(60)")
    kill, spared = os.kill, set()
    monkeypatch.setattr(os, "kill", lambda pid, _: spared.add(pid))
    try:
        assert project.result(step).verdict == "crashed"
    finally:
        monkeypatch.undo()
        for pid in filter(is_alive, spared):
            kill(pid, signal.SIGKILL)
    assert "does not end on SIGKILL" in caplog.text


HEALTHY_CLIPS = """
import zlib

def step(batch):
    checksum = zlib.crc32(b"".join(open(clip.path, "rb").read() for clip in batch.healthy))
    path = batch.healthy[0].path
    if short(batch):
        {}
    return checksum + len(os.listdir(os.path.dirname(path)))
"""


@pytest.mark.parametrize(
    "body",
    [
        "pass",
        "open(path, 'r+b').write(b'RIFX')",
        "os.rename(path, path + '.old')",
        "open(path + '.npy', 'w')",
        "import shutil; shutil.rmtree(os.path.dirname(path)); return 1",
    ],
)
def test_each_case_gets_the_healthy_clips_as_they_were_made(project, body):
    step = project.step(HEALTHY_CLIPS.format(body))
    with project.runner(no_probes=True) as runner:
        first, *_, last = (runner.run(step, parse_clips([clip])) for clip in ("2s", "100", "2s"))
    assert (last.verdict, last.loss) == ("trained", first.loss)
    assert project.result(step, "2s", seed=1).loss != first.loss


@pytest.mark.parametrize(("seconds", "kept"), [(0, 1), (1.1, 0)])
def test_only_a_quick_cases_files_stay_until_the_next_case(project, seconds, kept):
    step = project.step(
        "def step(batch):\n    open(batch.workdir + '/model', 'w')\n"
        "    open('staging', 'w').write(os.path.dirname(batch.shared))\n"
        f"    time.sleep({seconds} * len(short(batch)))\n    return 1.0"
    )
    with project.runner(no_probes=True) as runner:
        assert all(runner.run(step, parse_clips([clip])).passed for clip in ("1s", "2s", "100"))
        staging = Path((project.folder / "staging").read_text())
        assert len(list(staging.rglob("model"))) <= kept


@pytest.mark.parametrize("is_killed", [False, True])
def test_the_child_that_waits_for_the_next_case_runs_it_or_is_replaced(project, is_killed):
    step = project.step(
        "def step(batch):\n    open('worker', 'w').write(str(os.getppid()))\n    return os.getpid()"
    )

    def child_left_after(result):
        eventually(lambda: not Path(f"/proc/{result.loss:.0f}").exists())
        worker = (project.folder / "worker").read_text()
        return int(Path(f"/proc/{worker}/task/{worker}/children").read_text())

    with project.runner(no_probes=True) as runner:
        waiting = child_left_after(runner.run(step, parse_clips(["1s"])))
        if is_killed:
            os.kill(waiting, signal.SIGKILL)
            eventually(lambda: not is_alive(waiting))
        second = runner.run(step, parse_clips(["2s"]))
        assert (second.verdict, second.loss == waiting) == ("trained", not is_killed)
        waiting = child_left_after(second)
    assert not is_alive(waiting)
