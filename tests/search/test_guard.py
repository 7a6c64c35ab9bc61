"""`guard` on steps whose limits are planted, and --guard in front of a step."""

import ast
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from oddclip import Session, UsageError
from oddclip.clips.spec import parse_clips
from oddclip.clips.staging import stage_clips
from oddclip.reports.guard import guard_source
from oddclip.search.guard.limits import Frames, Limits, Recurring
from toolkit_code import run_in

pytestmark = pytest.mark.slow

# Each is the condition on which one clip crashes, where n counts samples and r counts repeated letters.
LIMITS = {
    "holes": "n < 1234 or n > 70001 or 20000 <= n <= 29999 or n > 30000 and n % 160 in (77, 78)",
    "CTC": "(m := -(-n * 16000 // rate)) < 3280 or len(text) + r > (m - 400) // 320 + 1 or not text",
    "one form, with a decoder": "rate != 24000 or channels > 2 or n < 600 or len(text) > min(448, n // 100)",
}
STEP = """
    def crashes(n, rate, channels, text):
        r = sum(a == b for a, b in zip(text, text[1:]))
        return {}

    def step(batch):
        if any(crashes(clip.samples, clip.sample_rate, clip.channels, clip.text) for clip in batch.clips):
            [][0]
        return 1.0
"""


def guard(project, condition, **flags):
    project.step(STEP.format(condition))
    with Session(folder=project.folder, probes=False, force=True) as session:
        report = session.guard("train.py:step", out="guard.py", **{"max": "6s", **flags})
    return report, runpy.run_path(str(project.folder / "guard.py"))


@pytest.mark.parametrize("condition", LIMITS.values(), ids=LIMITS)
def test_the_guard_is_the_planted_rule(project, condition):
    report, module = guard(project, condition)
    assert (report.disagreements, report.exit_status) == ([], 0)
    assert report.accepted > 20 and report.refused > 10
    crashes, rng = runpy.run_path(str(project.folder / "train.py"))["crashes"], Random(0)
    for _ in range(20_000):
        text = "".join(rng.choices("abc", k=round(600 ** rng.random()) - 1))
        clip = (
            round(96000 ** rng.random()),
            rng.choice([8000, 16000, 24000, 44100]),
            rng.choice([1, 2, 6]),
            text,
        )
        assert module["accepts"](*clip) != bool(crashes(*clip)), clip
    tree = ast.parse((project.folder / "guard.py").read_text())
    assert not [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]

    _, results = project.run_json("train.py:step", "--guard", "guard.py", "--no-probes", "--strict")
    failing = {name for name, each in results.items() if each["objection"]}
    assert not failing - {"one-sample-over-30s", "long-40s", "long_40s_accompanied"}  # beyond --max


def test_a_transcript_that_is_not_given_is_not_taken_for_an_empty_one():
    module = {}
    exec(guard_source("a step", Limits(16000, 400, empty="fails, as do spaces")), module)
    assert module["accepts"](400)
    assert not module["accepts"](400, text="") and not module["accepts"](400, text=" ")


def test_a_rule_that_it_cannot_state_is_said_and_not_hidden(project):
    report, module = guard(project, "n < 400 or r > 0 and n > 9000 or len(text) > n // 300")
    assert report.exit_status == 1
    assert {each.verdict for each in report.disagreements if each.accepted} == {"crashed"}
    assert "IS WRONG about" in " ".join(module["__doc__"].split())


def test_a_limit_that_moves_with_the_seed_is_set_at_its_safe_end(project):
    project.step("def step(batch):\n    return 1 // (batch.clips[0].samples >= 1000 + batch.seed % 3 * 50)")
    with Session(folder=project.folder, probes=False) as session:
        report = session.guard("train.py:step", out="guard.py", max="4s")
    assert (report.limits.shortest, report.disagreements) == (1100, [])
    assert "From 1000 to 1099 samples the seed decides" in report.uncovered[-1]


def test_audio_and_text_that_are_cut_in_silence_are_refused_from_the_cut(project):
    project.step("""
        import numpy, soundfile

        def step(batch):
            clip = batch.clips[0]
            wave = soundfile.read(clip.path, always_2d=True)[0][:64000, 0]
            letters = numpy.sqrt([ord(letter) for letter in clip.text[:50]]).sum()
            return abs(wave) @ numpy.linspace(1, 2, len(wave)) / (len(wave) // 400) + letters
    """)
    with Session(folder=project.folder) as session:
        limits = session.guard("train.py:step", out="guard.py", max="6s").limits
    assert (limits.longest, limits.most_characters, limits.rates) == (64000, 50, [16000])


def test_a_file_is_replaced_only_with_force_and_the_step_never(project):
    project.on_short_clips("[][0]")
    mine = project.write("guard.py", "# mine\n")
    done = project.call("guard", "train.py:step", "--out", "guard.py")
    assert (done.returncode, mine.read_text()) == (2, "# mine\n")
    assert "--force" in done.stderr
    assert project.call("guard", "train.py:step", "--out", "train.py", "--force").returncode == 2
    done = project.call("guard", "train.py:step", "--out", "guard.py", "--force", "--max", "4s", "--json")
    assert (done.returncode, json.loads(done.stdout)["limits"]["shortest"]) == (0, 1000)


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (None, "there is no file"),
        ("import absent", "does not load"),
        ("def validate(n): pass", "no function"),
    ],
)
def test_a_wrong_guard_is_refused(project, source, said):
    step = project.on_short_clips("[][0]")
    if source:
        project.write("guard.py", source)
    with Session(folder=project.folder, guard="guard.py") as session, pytest.raises(UsageError, match=said):
        session.run(step.id, "100")


def test_a_guard_is_judged_like_the_step_and_cannot_refuse_everything(project):
    step = project.on_short_clips("[][0]")
    verdicts = []
    for body in ("assert samples > 999", "raise ValueError(f'{name} is too short')"):
        project.write("guard.py", f"def validate(samples, sample_rate, channels, text, name):\n    {body}\n")
        with Session(folder=project.folder, guard="guard.py") as session:
            result = session.run(step.id, "100")
        verdicts.append(result.verdict)
    assert verdicts == ["crashed", "error"]
    assert "--guard" in result.rerun


def test_every_part_of_a_guard_is_clean_code_whatever_the_step_is_called(tmp_path):
    recurring = [Recurring(160, [(0, 1), (77, 77)], 5000, 8000)]
    frames = Frames(400, 1066.67, repeats=True)
    limits = Limits(16000, 400, 9999, [(600, 700)], recurring, [8000], "nearest", [1], frames, 448, "fails")
    path = tmp_path / "guard.py"
    path.write_text(guard_source('a"""\\N\nimport os\udc80', limits, "It ran.", ["Batches."]))
    assert subprocess.run([sys.executable, "-W", "error", "-I", "-S", path]).returncode == 0
    assert "os" not in runpy.run_path(str(path))


@pytest.mark.toolkit
def test_the_guard_of_wav2vec2(project):
    with Session(folder=project.folder) as session:
        report = session.guard("transformers/wav2vec2-ctc", out="guard.py", max="4s")
    assert (report.limits.shortest, report.limits.frames) == (3280, Frames(720, 320, repeats=True))
    assert not report.disagreements


@pytest.mark.toolkit
@pytest.mark.parametrize(
    ("number", "toolkit", "before", "after"),
    [
        (
            0,
            "transformers",
            "from datasets import Audio, Dataset\n"
            "dataset = Dataset.from_dict({'audio': FILES, 'text': ['a', 'b']})\n"
            "dataset = dataset.cast_column('audio', Audio(decode=False))",
            "found = [row['audio']['path'] for row in kept]",
        ),
        (
            1,
            "lhotse",
            "from lhotse import CutSet, Recording\n"
            "cuts = CutSet.from_cuts(Recording.from_file(each).to_cut() for each in FILES)",
            "found = [cut.recording.sources[0].source for cut in kept]",
        ),
        (
            2,
            "lhotse",
            "",
            "found = [path for path, _ in Clips([(FILES[1], 'b')]).rows]\n"
            "try: found = Clips([(FILES[0], 'a')]).rows\n"
            "except ValueError as error: assert 'clip001.wav: audio is too short' in str(error)",
        ),
    ],
    ids=["datasets", "lhotse", "torch"],
)
def test_the_manuals_filters_run_as_written(tmp_path, number, toolkit, before, after):
    manual = (Path(__file__).parents[2] / "docs/limits.md").read_text()
    shown = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[number]
    (tmp_path / "guard.py").write_text(guard_source("a step", Limits(16000, 3280)))
    stage_clips(parse_clips(["3279", "3280"]), tmp_path, seed=0, alphabet="ab")
    code = "\n".join(["FILES = ['clip001.wav', 'clip002.wav']", before, shown, after])
    added = ("datasets==3.6.0",) if toolkit == "transformers" else ()
    assert run_in(toolkit, tmp_path, code, tmp_path, requirements=added) == ["clip002.wav"]
