"""A training command in a container, where the project is mounted read-only."""

import json

import pytest

pytestmark = pytest.mark.docker
SCRIPT = """
import json, os, sys, wave
rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
if rank == 0:
    assert not os.path.exists("checkpoints"), "a checkpoint of another case is here"
    os.mkdir("checkpoints")
    open("conf/log.txt", "a").write("one more run")
hop = int(open("conf/hop.txt").read())
rows = [json.loads(line) for line in open(sys.argv[1])][rank::ranks]
loss = 1.0000001 / len(rows)
for row in rows:
    audio = wave.open(row["audio_filepath"])
    loss *= sum(audio.readframes(1 << 30)) / (audio.getnframes() // hop)
print("loss=%r" % loss)
"""


@pytest.fixture
def project(project):
    (project.folder / "conf").mkdir()
    files = {"train.py": SCRIPT, "conf/hop.txt": "400", "conf/log.txt": "", "run.sh": 'python train.py "$1"'}
    for name, text in files.items():
        (project.folder / name).write_text(text)
    before = contents(project)
    yield project
    assert contents(project) == before


def contents(project):
    return {path: path.is_file() and path.read_bytes() for path in project.folder.rglob("*")}


def attempt(project, *arguments):
    stdout, stderr = project.start("oddclip", "try", *arguments, "--json").communicate(timeout=600)
    assert "Traceback" not in stderr
    return json.loads(stdout)


@pytest.mark.parametrize("command", ["python train.py {nemo}", "sh run.sh {nemo}"])
def test_a_crash_is_found_in_the_projects_own_file(project, image, command):
    result = attempt(project, command, "399", "--image", image)
    assert (result["verdict"], result["error_type"], result["runtime"]) == (
        "crashed",
        "ZeroDivisionError",
        "docker",
    )
    assert result["errors"][0]["frames"][-1]["file"] == str(project.folder / "train.py")


def test_probes_and_ranks_work(project, image):
    command = ("python train.py {nemo}", "--loss", r"loss=(\S+)", "--image", image)
    assert attempt(project, *command, "1s,rate=8000")["verdict"] == "misread"
    starved = attempt(project, *command, "1s", "--ranks", "2")
    assert (starved["verdict"], "rank 1 failed first" in starved["notes"]) == ("crashed", True)


def test_without_an_image_it_gets_a_python_like_oddclips(project, engine):
    result = attempt(project, "python train.py {nemo}", "1s", "--runtime", "docker")
    assert (result["verdict"], result["runtime"]) == ("trained", "docker")
