"""Segments, omitted columns and supervisions: from a clip's keys to the dataset that a command gets."""

import json

import pytest
import soundfile

from oddclip import Session, UsageError
from oddclip.clips.clip import DEFAULT_ALPHABET
from oddclip.clips.spec import parse_clips
from oddclip.clips.staging import stage_clips
from oddclip.datasets.writing import Utterance, write_dataset
from oddclip.toolkits.commands import FORMS_WITH
from toolkit_code import run_in

SEGMENT = "1s,offset=0.5s,within=4s,text=abcdef"
SCRIPT = """
    import json, sys, numpy, soundfile
    loss = 0.0
    for row in map(json.loads, open(sys.argv[1])):
        start, frames = round(row.get("offset", 0) * 16000), round(row["duration"] * 16000)
        wave = soundfile.read(row["audio_filepath"], start=start, frames=frames)[0]
        loss += abs(wave) @ numpy.linspace(1, 2, len(wave)) + sum(map(ord, row["text"])) ** 0.5
    print(f"loss={float(loss)!r}")
"""


@pytest.fixture
def write(tmp_path):
    def written(form, *specs):
        staged = stage_clips(parse_clips(specs), tmp_path / "clips", seed=0, alphabet=DEFAULT_ALPHABET)
        clips = [Utterance(clip, tmp_path / "clips" / clip.file) for clip in staged]
        return write_dataset(form, tmp_path / form, clips, [])[0]

    return written


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_segment_is_a_part_of_a_longer_file(write):
    (nemo,), (wenet,) = (rows(write(form, SEGMENT)) for form in ("nemo", "wenet"))
    assert (nemo["offset"], nemo["duration"], wenet["start"], wenet["end"]) == (0.5, 1, 0.5, 1.5)
    assert soundfile.info(nemo["audio_filepath"]).duration == 4
    spans = [
        line.split()[2:] for line in (write("kaldi", SEGMENT, "2s") / "segments").read_text().splitlines()
    ]
    assert spans == [["0.5", "1.5"], ["0.0", "2.0"]]


@pytest.mark.parametrize(
    ("form", "omitted"), [(form, each) for each in ("audio", "text") for form in FORMS_WITH[f"omit={each}"]]
)
def test_an_omitted_column_is_gone_from_its_row_alone(write, form, omitted):
    path = write(form, f"1s,text=first,omit={omitted}", "1s,text=second")
    files = (
        [path]
        if path.is_file()
        else [each for each in path.rglob("*") if each.suffix in ("", ".scp", ".jsonl")]
    )
    written = "".join(each.read_text() for each in files if each.is_file())
    gone, kept = ("clip001.wav", "clip002.wav") if omitted == "audio" else ("first", "second")
    assert gone not in written and kept in written


def test_a_step_that_cannot_be_told_refuses_the_key_and_gets_no_such_case(project):
    step = project.on_short_clips("pass")
    with Session(folder=project.folder) as session:
        with pytest.raises(UsageError, match=r"offset is said in a dataset's row.*\{nemo\}"):
            session.run(step.id, SEGMENT)
        project.write("train.py", SCRIPT)
        listed = [
            {case.id for case in session.list(f"python train.py {{{form}}}").cases}
            for form in ("nemo", "lhotse")
        ]
    assert "segment-past-the-end" in listed[0]
    assert {each for each in listed[1] - listed[0] if "fitted" not in each} == {
        "cut-with-0-supervisions",
        "cut-with-3-supervisions",
    }


def test_a_probe_changes_the_segment_and_not_the_end_of_its_file(project):
    project.write("train.py", SCRIPT)
    with Session(folder=project.folder, loss=r"loss=(\S+)") as session:
        result = session.run("python train.py {nemo}", "4s,offset=1s,within=9s")
        assert (result.verdict, {probe["reached"] for probe in result.probes}) == ("trained", {True})
        assert session.run("python train.py {nemo}", "2s,omit=text").error_type == "KeyError"


@pytest.mark.toolkit
def test_lhotse_reads_segments_and_supervisions(write, tmp_path):
    code = """
        from lhotse import load_manifest_lazy, validate
        found = []
        for cut in load_manifest_lazy(path):
            samples = None
            if cut.has_recording:
                validate(cut, read_data=True)
                samples = cut.load_audio().size
            found.append([samples, [each.text for each in cut.supervisions]])
    """
    specs = [f"{SEGMENT},{more}" for more in ("supervisions=3", "supervisions=0", "omit=text", "omit=audio")]
    assert run_in("lhotse", write("lhotse", *specs), code, tmp_path) == [
        [16000, ["ab", "cd", "ef"]],
        [16000, []],
        [16000, [None]],
        [None, ["abcdef"]],
    ]


@pytest.mark.toolkit
def test_kaldi_extracts_the_segments(write, tmp_path):
    code = """
        import os, subprocess
        os.chdir(path)
        subprocess.check_call("extract-segments scp:wav.scp segments ark:cut".split())
        measure = "wav-to-duration --read-entire-file ark:cut ark,t:-"
        found = subprocess.check_output(measure.split(), text=True).split()[1::2]
    """
    assert run_in("kaldi", write("kaldi", SEGMENT, "2s"), code, tmp_path) == ["1", "2"]
