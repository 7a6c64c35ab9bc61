"""Which cause on record a batch outside any case is given."""

import pytest

from oddclip import Result, Session, Verdict

ENTRY = '[[failure]]\nstep = "kit/ctc"\nverdict = "crashed"\nsignature = "{}"\ncause = "{}"\ncases = ["{}"]\n'
CASE = '[[case]]\nid = "{}"\nwhy = "Odd."\nstep = "kit/ctc"\nclips = ["{}"]\noptions = {{ mix = {} }}\n'
SHARED, ALONE = "KeyError | a.py:f | N", "KeyError | a.py:g | N"


@pytest.mark.parametrize(
    ("signature", "clip", "options", "cause"),
    [
        (SHARED, "100", {"mix": 1}, "Silent noise."),
        (SHARED, "200", {}, "Long noise."),
        (SHARED, "100", {}, None),
        (SHARED, "300", {"mix": 1}, None),
        (ALONE, "300", {}, "The only one."),
    ],
)
def test_of_two_causes_with_one_signature_each_goes_to_its_own_batch(
    project, signature, clip, options, cause
):
    project.write("kit/steps.py", "def ctc(batch): ...\n")
    project.write("kit/toolkit.toml", '[steps.ctc]\nrun = "steps.py:ctc"\noptions = { mix = 0 }\n')
    entries = [
        (SHARED, "Silent noise.", "one"),
        (SHARED, "Long noise.", "two"),
        (ALONE, "The only one.", "x"),
    ]
    project.write("kit/known.toml", "".join(ENTRY.format(*entry) for entry in entries))
    project.write("cases.toml", CASE.format("one", 100, 1) + CASE.format("two", 200, 0))
    session = Session(folder=project.folder, toolkits="kit", cases="cases.toml")
    ran = Result(
        Verdict.CRASHED, "", signature=signature, error_type="KeyError", clips=[clip], options=options
    )
    found = session.known.recognise(session.step("kit/ctc"), ran)
    assert (found.known, found.cause) == (True, cause)
