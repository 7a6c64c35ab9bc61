"""Other letters can leave the labels as they were, and that is no lost transcript."""

import pytest

import oddclip

STEP = """
import math, string

def step(batch):
    letters = dict.fromkeys(" " + string.ascii_lowercase + "".join(clip.text for clip in batch.clips))
    vocabulary = (sorted if batch.options["sorted"] else list)(letters)
    labels = [vocabulary.index(letter) for clip in batch.clips for letter in clip.text]
    return sum(label * math.cos(place) for place, label in enumerate(labels))
"""


@pytest.mark.parametrize("is_sorted", [True, False])
def test_a_vocabulary_built_from_the_data_raises_no_alarm(project, is_sorted):
    project.step(STEP)
    with oddclip.Session(folder=project.folder, options={"sorted": is_sorted}) as session:
        for text in ("今天天气很好", "HELLO", "123456"):
            result = session.run("train.py:step", f"2s,text={text}", "2s")
            (probe,) = [each for each in result.probes if each["part"] == "transcript"]
            assert (result.verdict, probe["reached"]) == ("trained", None)
            assert "vocabulary" in probe["why"]
