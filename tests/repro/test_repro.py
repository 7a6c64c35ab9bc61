import json
import shutil
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest
import soundfile

from oddclip import Session, UsageError
from oddclip.repro.folder import without_local_paths


def repro(project, *arguments):
    done = project.call("repro", *(arguments or ("train.py:step", "100", "2s")), "--out", "out", "--json")
    return done.returncode, json.loads(done.stdout)


def run_elsewhere(project, tmp_path):
    """With the project gone, and without site-packages, so without oddclip."""
    folder = shutil.move(project.folder / "out", tmp_path / "sent")
    shutil.rmtree(project.folder)
    command = [sys.executable, "-I", "-S", folder / "repro.py"]
    return subprocess.run(command, cwd="/", capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("body", "flags", "verdict", "status", "words"),
    [
        ("[][len(short(batch))]", (), "crashed", 1, "IndexError: list index out of range"),
        (
            "raise ValueError(batch.clips[0].path + ': too short')",
            (),
            "rejected",
            1,
            "clip001.wav: too short",
        ),
        ("os.kill(os.getpid(), 11)", (), "crashed", -signal.SIGSEGV, "train.py"),
        ("batch.run(['sh', '-c', 'kill -ABRT $$'])", (), "crashed", 1, "sh ended with signal 6"),
        ("return float('nan')", (), "nonfinite", 1, "the loss is nan"),
        ("return {'loss': 1.0, 'used': ['clip002']}", (), "dropped", 1, "1 of 2 clips never reached"),
        ("return {'loss': 1.0, 'grad_norm': 0}", (), "dropped", 1, "every gradient is zero"),
        ("time.sleep(600)", ("--timeout", "0.5"), "hung", -signal.SIGALRM, "train.py"),
        ("held = b'x' * (200 << 20)", ("--memory", "100M"), "oom", 1, "more than 100 MiB"),
    ],
)
def test_the_script_shows_each_kind_of_failure(project, tmp_path, body, flags, verdict, status, words):
    project.on_short_clips(body)
    exit_status, found = repro(project, "train.py:step", "100", "2s", *flags)
    assert (exit_status, found["verdict"], found["verified"]) == (0, verdict, True)
    ran = run_elsewhere(project, tmp_path)
    assert ran.returncode == status
    assert words in ran.stderr


def test_a_token_in_an_option_stays_out_of_the_folder(project):
    project.on_short_clips("1 / 0")
    assert repro(project, "train.py:step", "100", "-o", "hf_token=hunter2")[1]["verified"]
    files = [path for path in (project.folder / "out").rglob("*") if path.is_file()]
    assert [path.name for path in files if b"hunter2" in path.read_bytes()] == []


def test_the_script_passes_once_the_step_is_fixed(project, tmp_path):
    project.on_short_clips("1 / 0")
    repro(project)
    project.write("out/code/train.py", "def step(batch):\n    return 1.0\n")
    assert run_elsewhere(project, tmp_path).returncode == 0


def test_it_takes_what_the_step_uses_and_nothing_else(project, tmp_path):
    project.write("model/__init__.py", "")
    project.write("model/limits.py", "import json\nSHORTEST = json.load(open('conf/net.json'))['shortest']\n")
    project.write("conf/net.json", '{"shortest": 400}')
    project.write("unrelated.py", "")
    project.write(".token.txt", "")
    project.write(
        "model/train.py",
        """
        from .limits import SHORTEST
        UNUSED = ".token.txt"

        def step(batch):
            return 1 / (batch.clips[0].samples // SHORTEST)
        """,
    )
    _, found = repro(project, "model/train.py:step", "399")
    assert [name for name in found["files"] if name.startswith("code/")] == [
        "code/conf/net.json",
        "code/model/__init__.py",
        "code/model/limits.py",
        "code/model/train.py",
    ]
    assert "ZeroDivisionError" in run_elsewhere(project, tmp_path).stderr


def test_a_case_brings_its_clips_options_seed_setup_and_report(project, tmp_path):
    project.write(
        "kit/toolkit.toml",
        'format = 1\nsetup = "steps.py:setup"\n[steps.s]\nrun = "steps.py:step"\noptions.hop = 160\n',
    )
    project.write(
        "kit/steps.py",
        """
        def setup(batch):
            open(batch.shared + "/ready", "w").close()

        def step(batch):
            open(batch.shared + "/ready").close()
            return 1.0 if batch.options["hop"] == 160 else {}[batch.clips[0].text, batch.seed]
        """,
    )
    project.write(
        "mine.toml",
        """
        format = 1
        [report]
        cause = "No check on <hop>."
        [[case]]
        id = "mine"
        why = "A tiny hop."
        step = "kit/s"
        clips = [{ length = "77", text = "it's \\"né\\"" }]
        options = { hop = 1 }
        seed = 5
        """,
    )
    repro(project, "mine", "--toolkits", "kit", "--cases", "mine.toml")
    assert soundfile.info(project.folder / "out/clips/clip001.wav").frames == 77
    assert "No check on \\<hop\\>." in (project.folder / "out/report.md").read_text()
    assert f"""KeyError: {("it's " + '"né"', 5)!r}""" in run_elsewhere(project, tmp_path).stderr


def test_requirements_are_pinned_and_nothing_names_a_place_on_this_machine(project):
    soundfile.write(project.folder / "ann-at-home.wav", [0.0] * 100, 16000)
    project.on_short_clips("import soundfile; print('```'); soundfile.read(os.path.abspath('gone'))")
    done = project.call("repro", "train.py:step", project.folder / "ann-at-home.wav", "--out", "out")
    assert "copies of your recordings" in done.stdout
    texts = {
        name: (project.folder / "out" / name).read_text()
        for name in ("report.md", "repro.py", "requirements.txt")
    }
    pins = texts["requirements.txt"].splitlines()
    assert {f"{name}=={version(name)}" for name in ("soundfile", "numpy", "cffi")} <= set(pins)
    assert not [pin for pin in pins if pin.startswith(("oddclip", "pytest"))]
    assert 'File "site-packages/soundfile' in texts["report.md"]
    assert "````text\n" in texts["report.md"]
    for private in (str(project.folder.parent), sys.prefix, "ann-at-home"):
        assert not [name for name, text in texts.items() if private in text]


def test_force_replaces_the_folders_own_files_and_keeps_the_rest(project):
    project.on_short_clips("1 / 0")
    kept = [project.write(name, "mine") for name in ("out/notes.txt", "out/clips/talk.wav", "out/watch.py")]
    old = project.write("out/report.md", "mine")
    with Session(folder=project.folder) as session, pytest.raises(UsageError, match="--force"):
        session.repro("train.py:step", "100", out="out")
    with Session(folder=project.folder, force=True) as session:
        assert session.repro("train.py:step", "100", out="out").verified
        with pytest.raises(UsageError, match=r"clip001\.wav: is in use"):
            session.repro("train.py:step", "200", "out/clips/clip001.wav", out="out")
    assert "ZeroDivisionError" in old.read_text()
    assert [path.read_text() for path in kept] == ["mine"] * 3
    assert soundfile.info(project.folder / "out/clips/clip001.wav").frames == 100


def test_a_known_failure_gives_its_cause_and_users_text_stays_text(project, tmp_path):
    odd = "'''\"\\ {{ 7 * 7 }} {% raw %} ```\n# heading"
    project.on_short_clips("raise KeyError(batch.options['note'])")
    with Session(folder=project.folder, options={"note": odd}) as session:
        signature = session.run("train.py:step", "100").signature
    entry = {"step": "train.py:step", "signature": signature, "verdict": "crashed"}
    entry["cause"] = "- `__call__` drops ![it](x) & max_length"
    lines = [f"{key} = {json.dumps(value)}" for key, value in entry.items()]
    project.write("known.toml", "\n".join(["[[failure]]", *lines]))
    with Session(folder=project.folder, options={"note": odd}, known="known.toml") as session:
        found = session.repro("train.py:step", "100", out="out")
    assert (found.known, found.verified, found.exit_status) == (True, True, 0)
    report = (project.folder / "out/report.md").read_text()
    assert r"\- \`\_\_call\_\_\` drops !\[it\](x) \& max_length" in report
    assert report.endswith(f"option note: {odd}\n````\n") and 'File "repro.py"' not in report
    assert f"KeyError: {odd!r}" in run_elsewhere(project, tmp_path).stderr


def test_a_script_that_does_not_show_the_failure_is_said_not_to(project):
    project.write("limit", "")
    project.on_short_clips("os.path.exists('limit') and 1 / 0")
    status, found = repro(project)
    assert (status, found["verified"]) == (1, False)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("train.py:step", "2s", "--out", "out"), "nothing to show"),
        (("train.py:step", "100", "--out", "."), "already exists"),
        (("train.py:step", "100", "--out", "train.py/out"), "name a writable place"),
        (("train.py:step", "--out", "out"), "a step needs clips"),
    ],
)
def test_wrong_usage_writes_nothing(project, arguments, words):
    project.on_short_clips("1 / 0")
    done = project.call("repro", *arguments)
    assert (done.returncode, words in done.stderr) == (2, True)
    assert sorted(path.name for path in project.folder.iterdir()) == [".tmp", "train.py"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('File "/srv/ann/env/lib/python3.9/site-packages/kit/a.py"', 'File "site-packages/kit/a.py"'),
        ("cannot read /home/ann/data/a.wav", "cannot read ~/data/a.wav"),
        ("/data/my project/train.py, /data/my projects", "code/train.py, /data/my projects"),
        ("/scratch/ann/repro-ab12cd_3/clips/clip001.wav", "clips/clip001.wav"),
    ],
)
def test_local_paths_are_taken_out_of_output(text, expected):
    assert without_local_paths(text, {"/data/my project": "code", "/": "root"}) == expected


@pytest.mark.slow
def test_a_nan_that_transformers_trainer_meets_is_shown(project):
    status, found = repro(project, "transformers/wav2vec2-ctc", "1s,chars=500")
    assert (status, found["verdict"], found["verified"]) == (0, "nonfinite", True)
    assert f"transformers=={found['release']}\n" in (project.folder / "out/requirements.txt").read_text()


@pytest.mark.toolkit
@pytest.mark.parametrize("case", ["mxnet-8065", "kaldi-4718"])
def test_bundled_reports_are_shown_on_python_2_and_by_programs(project, case):
    status, found = repro(project, case)
    assert (status, found["verdict"], found["verified"]) == (0, "crashed", True)
    pins = (project.folder / "out/requirements.txt").read_text().splitlines()[1:]
    assert pins == (["mxnet==0.9.5.post2", "numpy==1.16.6"] if "mxnet" in case else [])
