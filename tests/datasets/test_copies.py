"""What a dataset's copy may replace."""

import json

import pytest

import sample_datasets as samples
from oddclip.datasets.copies import guard_copy, write_copy
from oddclip.datasets.dataset import Hints
from oddclip.datasets.recognition import open_dataset
from oddclip.errors import UsageError
from sample_datasets import FORMS, save

every_format = pytest.mark.parametrize("make", FORMS, ids=lambda make: make.__name__)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@every_format
def test_an_earlier_copy_is_replaced_but_never_by_an_empty_one(tmp_path, make):
    path = make(tmp_path / "in")
    dataset, target = open_dataset(path, Hints()), path.with_name(f"clean-{path.name}")
    write_copy(dataset, target, b"\1\0\1", unreadable=0)
    first = contents(tmp_path)
    write_copy(dataset, target, b"\1\1\0", unreadable=1)
    second = contents(tmp_path)
    assert second != first
    for force in (False, True):
        with pytest.raises(UsageError, match="was kept"):
            write_copy(dataset, target, b"\0\0\0", unreadable=3, force=force)
    assert contents(tmp_path) == second


@every_format
def test_nothing_else_is_replaced_without_force(tmp_path, make):
    path = make(tmp_path / "in")
    dataset, target = open_dataset(path, Hints()), path.with_name(f"clean-{path.name}")
    theirs = save(target / ".notes" if dataset.inputs[0].is_dir() else target, ["my notes"])
    notes = theirs.read_bytes()
    with pytest.raises(UsageError, match="no earlier copy"):
        write_copy(dataset, target, b"\1\1\1", unreadable=0)
    assert theirs.read_bytes() == notes
    write_copy(dataset, target, b"\1\1\1", unreadable=0, force=True)
    assert notes not in contents(tmp_path).values()


def test_a_dataset_with_one_row_of_its_own_is_no_copy(tmp_path):
    path = samples.nemo(tmp_path)
    other = save(tmp_path / "dev.json", path.read_text().replace("audio/two", "8k/two").splitlines())
    with pytest.raises(UsageError, match="no earlier copy"):
        guard_copy(open_dataset(path, Hints()), other)


def test_a_copy_is_not_gutted_when_one_disk_is_away(tmp_path):
    path = save(tmp_path / "m.json", [json.dumps({"audio_filepath": f"{n}.wav"}) for n in range(100)])
    dataset, target = open_dataset(path, Hints()), tmp_path / "clean.json"
    write_copy(dataset, target, b"\0" * 30 + b"\1" * 70, unreadable=30)
    write_copy(dataset, target, b"\0" * 33 + b"\1" * 67, unreadable=33)
    with pytest.raises(UsageError, match="60 clips cannot be read"):
        write_copy(dataset, target, b"\0" * 60 + b"\1" * 40, unreadable=60)
    assert len(target.read_text().splitlines()) == 67


def test_force_removes_no_audio_and_no_input(tmp_path):
    dataset = open_dataset(samples.kaldi(tmp_path), Hints())
    for target, complaint in (("audio", "holds audio"), ("data", "would change the input")):
        with pytest.raises(UsageError, match=complaint):
            guard_copy(dataset, tmp_path / target, force=True)


def test_kaldi_files_of_any_name_lose_the_keys_that_went(tmp_path):
    data = samples.kaldi_segments(tmp_path)
    files = {
        "spk1.scp": ["one a.wav", "two b.wav"],
        "noise1.scp": ["rone a.wav", "rthree b.wav"],
        "ivector.scp": ["s1 a.ark:1", "s2 a.ark:9"],
        "speech_shape": ["one 16000", "three 24000"],
        "uniq2utt": ["u1 one", "u2 two three"],
    }
    for name, lines in files.items():
        save(data / name, lines)
    open_dataset(data, Hints()).write(tmp_path / "copy", [True, False, False])
    assert {name: (tmp_path / "copy" / name).read_text().splitlines() for name in files} == {
        name: lines[:1] for name, lines in files.items()
    }


@pytest.mark.parametrize(
    ("codec", "text"),
    [
        ("utf-8", "naïve"),
        ("cp1252", "très bien, où est la mère"),
        ("cp1251", "привет, как дела"),
        ("gb18030", "今天天气很好，我们一起去公园散步"),
        ("utf-16-be", "naïve"),
    ],
)
@pytest.mark.parametrize("before", [0, 9000])
def test_an_encoding_is_found_however_late_it_shows_and_is_copied_exactly(tmp_path, codec, text, before):
    rows = ['{"audio_filepath": "a.wav", "text": "good day"}\n'] * (before + 1)
    rows.append(f'{{"audio_filepath": "b.wav", "text": "{text}"}}\n')
    (tmp_path / "m.json").write_bytes("".join(rows).encode(codec))
    dataset = open_dataset(tmp_path / "m.json", Hints())
    assert list(dataset.entries())[-1].text == text
    dataset.write(tmp_path / "copy.json", [False] + [True] * (before + 1))
    assert (tmp_path / "copy.json").read_bytes() == "".join(rows[1:]).encode(codec)
