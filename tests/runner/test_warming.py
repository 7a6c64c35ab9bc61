"""Several workers share one import and one control, and a rerun begins with what failed."""

import random
from collections import Counter
from xml.etree import ElementTree

import pytest

from oddclip.runner.stretches import stretches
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
