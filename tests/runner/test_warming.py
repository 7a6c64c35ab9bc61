"""Several workers share one import and one control, and a rerun begins with what failed."""

import json
import os
import random
import subprocess
import sys
from collections import Counter
from xml.etree import ElementTree

import pytest

import oddclip
from oddclip.cli.main import main
from oddclip.runner.running import Runner
from oddclip.runner.stretches import stretches
from oddclip.runtimes.worker.copying import MARK
from user_project import is_alive

CASES = ("-k", "around-a-hop or around-an-fft", "--no-probes")
# No case ends before both workers have one.
STEP = """
import subprocess, tempfile

def note(*words):
    with open("notes", "a") as notes:
        print(*words, file=notes)

note("import")
{on_import}

def step(batch):
    if batch.clips[0].duration > 0.5:
        note("control", os.getppid())
        return 1.0
    note("worker", os.getppid())
    while len({{line for line in open("notes") if "worker" in line}}) < 2:
        time.sleep(0.01)
    {on_case}
    return 1.0
"""


def notes_of(project):
    return (project.folder / "notes").read_text().splitlines()


@pytest.mark.parametrize(
    ("on_import", "imports"),
    [
        ("", 1),
        ("LOG = open('log', 'a')", 1),
        ("TABLE = open(__file__)", 2),
        ("SCRATCH = tempfile.mkdtemp()", 2),
        ("SERVER = subprocess.Popen(['sleep', '60'])", 2),
    ],
)
def test_the_second_worker_is_a_fork_of_the_first_unless_they_would_share_something(
    project, on_import, imports
):
    project.step(STEP.format(on_import=on_import, on_case=""))
    status, results = project.run_json("train.py:step", *CASES, "-n2")
    assert (status, {each["verdict"] for each in results.values()}) == (0, {"trained"})
    notes = notes_of(project)
    places = Counter(line.split()[0] for line in set(notes))
    assert (notes.count("import"), places["control"], places["worker"]) == (imports, 1, 2)
    assert not any(is_alive(line.split()[1]) for line in notes if "worker" in line)
    assert project.leftovers() == []


@pytest.mark.parametrize("victim", ["min", "max"])
def test_a_killed_worker_takes_along_what_it_started_and_not_its_sibling(project, victim):
    on_case = f"""
    workers = {{int(line.split()[1]) for line in open("notes") if "worker" in line}}
    if not os.path.exists("stray") and os.getppid() == {victim}(workers):
        stray = subprocess.Popen(["sleep", "600"], start_new_session=True)
        with open("stray", "w") as stream:
            print(stray.pid, file=stream)
        os.kill(os.getppid(), 9)
        time.sleep(60)
    while not os.path.exists("stray") or (
        len(workers) == 2 and os.path.exists(f"/proc/{{int(open('stray').read() or 1)}}/cwd")
    ):
        time.sleep(0.01)
    note("ended", batch.clips[0].samples)"""
    project.step(STEP.format(on_import="", on_case=on_case))
    status, results = project.run_json("train.py:step", *CASES, "-n2")
    assert (status, {each["verdict"] for each in results.values()}) == (0, {"trained"})
    notes = notes_of(project)
    assert sum("worker" in line for line in notes) == sum("ended" in line for line in notes) + 1
    assert not is_alive((project.folder / "stray").read_text().strip())
    assert project.leftovers() == []


def test_a_rerun_tells_of_the_last_failure_first_and_keeps_the_results_in_order(project):
    project.step("""
        def step(batch):
            with open("order", "a") as order:
                print(batch.clips[0].samples, file=order)
            time.sleep(0.05)
            return 1 / (batch.clips[0].samples - 512)
    """)
    first = project.run_json("train.py:step", *CASES)[1]
    (project.folder / "order").unlink()
    assert list(project.run_json("train.py:step", *CASES, "--junitxml=out.xml")[1]) == list(first)
    assert next(each for each in (project.folder / "order").read_text().split() if int(each) < 1000) == "512"
    assert all(
        float(each.get("time")) >= 0.05
        for each in ElementTree.parse(project.folder / "out.xml").iter("testcase")
    )
    told = project.call("run", "train.py:step", *CASES).stderr
    assert "train.py:step::around-an-fft-512 fails again: ZeroDivisionError" in told


@pytest.mark.parametrize("seed", range(20))
def test_every_job_is_in_one_stretch_however_the_runners_take_turns(seed):
    rng = random.Random(seed)
    count, taken = rng.randrange(60), []
    going = stretches(count, rng.randint(1, 9))
    while going:
        stretch = rng.choice(going[: rng.randint(1, len(going))])
        if (index := next(stretch, None)) is None:
            assert len(taken) == count
            going.remove(stretch)
        else:
            taken.append(index)
    assert sorted(taken) == list(range(count))


def test_a_copy_of_a_copy_bears_its_own_mark_so_it_does_not_end_with_its_origin():
    script = """
from oddclip.runtimes.worker.copying import fork_worker
if not (fork_worker("/dev/stdout", "second") or fork_worker("/dev/stdout", "third!")):
    print("=third!" in open("/proc/self/environ").read())"""
    copied = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {MARK: "first!"}, stdout=subprocess.PIPE
    )
    assert copied.stdout == b"True\n"


@pytest.mark.parametrize("call", ["import_module", "__import__"])
def test_a_module_that_is_no_longer_imported_by_name_stays_out_of_a_rerun(project, monkeypatch, call):
    project.write("site-packages/patch.py", "import math; math.PATCHED = 1.0")
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site-packages"))
    for first, verdict in ((f"{call}('patch')", "trained"), ("pass", "crashed")):
        project.step(f"""
            import math
            from importlib import import_module

            def step(batch):
                {first}
                return math.PATCHED if batch.clips[0].samples < 1000 else 1.0
        """)
        with oddclip.Session(folder=project.folder) as session:
            assert session.run("train.py:step", 100).verdict == verdict


@pytest.mark.parametrize(("name", "files"), [("SETTING", 1), ("WANDB_API_KEY", 0)])
def test_a_secret_that_a_script_sets_stays_out_of_the_cache(project, monkeypatch, tmp_path, name, files):
    monkeypatch.setenv("ODDCLIP_CACHE", str(tmp_path / "cache"))
    project.write("train.py", f"import os; os.environ['{name}'] = 'value'; import colorsys")
    with oddclip.Session(folder=project.folder) as session:
        assert session.run("python train.py {nemo}", "1s").verdict == "trained"
    assert len(list(tmp_path.glob("cache/imports/*"))) == files


def test_a_fault_in_one_case_costs_no_other_and_the_loop_sets_no_variable(project, monkeypatch):
    def run_job(runner, job):
        if job.clips[0].samples == 512:
            raise MemoryError
        return real(runner, job)

    real, names = Runner.run_job, []
    monkeypatch.setattr(Runner, "run_job", run_job)
    monkeypatch.chdir(project.folder)
    project.step("def step(batch): return 1.0")
    with monkeypatch.context() as patch:
        patch.setattr(os, "putenv", lambda name, value: names.append(os.fsdecode(name)))
        assert main(["run", "train.py:step", *CASES, "--results=out.json"]) == 3
    results = json.loads((project.folder / "out.json").read_text())["results"]
    assert Counter(each["verdict"] for each in results) == {"trained": 4, "error": 1}
    assert "PYTEST_CURRENT_TEST" not in names  # the runners' threads walk os.environ meanwhile
