"""The worker on Python 2.7, which old toolkits need: each way of running, and each way of failing."""

import pytest

import oddclip
from oddclip.environments.environment import prepare_environment
from oddclip.runner.explanation import explain
from oddclip.toolkits.catalogue import Catalogue
from user_project import Project

pytestmark = pytest.mark.toolkit

STEP = """\
# coding: utf-8
import multiprocessing, os, sys, threading, time, wave, zlib

def fail():
    return [][0]

def step(batch):
    assert sys.version_info[:2] == (2, 7)
    clips = batch.healthy + batch.clips if batch.phase == "valid" else batch.clips
    if any(clip.samples < 1000 for clip in clips[batch.rank :: batch.ranks]):
        eval(compile(batch.options["do"], __file__, "exec"))
    heard = [wave.open(clip.path).readframes(80000) + repr(clip.text) for clip in clips]
    return zlib.crc32("".join(heard)) / 7.0
"""
SCRIPT = """\
import json, sys, wave
assert sys.version_info[:2] == (2, 7)
rows = map(json.loads, open(sys.argv[1]))
print "loss", sum(1.0 / (wave.open(row["audio_filepath"]).getnframes() // 400) for row in rows)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    toolkit = Catalogue.open().toolkit("mxnet")
    release = next(each for each in toolkit.releases if each.python == "2.7")
    project = Project(tmp_path_factory.mktemp("old"))
    project.write("train.py", STEP)
    project.write("script.py", SCRIPT)
    python = str(prepare_environment(toolkit, release).python)

    def run(step, *clips, **settings):
        with oddclip.Session(folder=project.folder, python=python, **settings) as session:
            return session.run(step, *clips)

    return run


@pytest.mark.parametrize(
    ("do", "settings", "code", "said"),
    [
        ("pass", {}, "finite", "audio: reached the model"),
        ("fail()", {"isolation": "process"}, "accidental_error", "IndexError"),
        ("fail()", {"phase": "valid"}, "accidental_error", "IndexError"),
        ("fail()", {"ranks": 2}, "accidental_error", "rank 0 failed first"),
        ("raise ValueError(u'\\u77ed ' + clips[0].id)", {"validation_errors": ["ValueError"]}, None, "短"),
        ("raise KeyError('\\xff'.decode('utf-8'))", {}, None, "UnicodeDecodeError"),
        ("os.abort()", {}, "died", "SIGABRT"),
        ("time.sleep(60)", {"timeout": "3s"}, "time_limit", "hung"),
        ("batch.run(['false'])", {}, None, "crashed"),
        ("t = threading.Thread(target=fail); t.start(); t.join()", {}, "helper_died", "IndexError"),
        ("p = multiprocessing.Process(target=fail); p.start(); p.join()", {}, "helper_died", "IndexError"),
    ],
)
def test_a_function(run, do, settings, code, said):
    result = run("train.py:step", "100,text=今天", "2s", options={"do": do}, **settings)
    assert result.verdict != "error", explain(result)
    assert code in (None, result.reason_code), explain(result)
    assert said in f"{result.verdict} {explain(result)}"


def test_a_probe(run):
    assert run("train.py:step", "6s").reason_code == "audio_cut"


@pytest.mark.parametrize("start", ["python", "env python"])
def test_a_command(run, start):
    command = f"{start} script.py {{nemo}}"
    assert run(command, "2s", loss="loss .*").loss == 1 / 80
    assert run(command, "399").error_type == "ZeroDivisionError"
