"""Signatures are stored in files, so these exact strings are a format."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddclip.judge.signature import gist_of, place_of, signature_of
from oddclip.logs.chain import Error, Frame

TORCH = Frame("/env/site-packages/torch/nn/modules/conv.py", "_conv_forward", 370)


@pytest.mark.parametrize(
    ("gist", "messages"),
    [
        (
            "shape '[N]' is invalid for size N",
            ["shape '[16, -1, 8]' is invalid for size 90", "shape '[2]' is invalid for size 1e+05"],
        ),
        (
            "got (N) and torch.Size([N])",
            ["got (3,) and torch.Size([1, 2])", "got (64,9) and torch.Size([0])"],
        ),
        (
            "cannot open 'PATH': no",
            ["cannot open '/tmp/x1/a b.wav': no", "cannot open 'C:\\Some One\\a.wav': no"],
        ),
        (
            "cannot open PATH",
            [
                "cannot open /tmp/a/b.",
                "cannot open data/a.wav",
                "cannot open a.flac",
                "cannot open D:\\A B\\c.wav",
            ],
        ),
        ("N is bad", ["clip001 is bad", "1272-128104-0000 is bad", "utt_7 is bad", "0x7f3a00 is bad"]),
        ("bad: ['N']", ["bad: ['clip001', 'clip002']", "bad: ['clip003']"]),
        (
            "tried to allocate N",
            ["tried to allocate 20.00 MiB", "tried to allocate 3 bytes", "tried to allocate 1.5GiB"],
        ),
        ("no token 'N'", ["no token 'é'", "no token u'\\xe9'", 'no token "\'"']),
        ("mask_length is N", ["`mask_length` is 10", "mask_length  is -3"]),
        ("conv1d needs float32 and/or 2D", ["conv1d needs float32 and/or 2D"]),
        (
            "Bad. This is the second sentence",
            ["Bad. This is the second sentence. A third", "Bad. This is the second sentence\nA hint"],
        ),
        (
            "Check failed: a == b",
            [
                "[03:04:07] src/nd/nd.cc:231: Check failed: a == b",
                "[11:02:43] E:\\mx\\nd.cc:9: Check failed: a == b",
            ],
        ),
    ],
)
def test_what_varies_between_occurrences_is_blanked(gist, messages):
    assert {gist_of(message) for message in messages} == {gist}


def test_a_clips_id_is_blanked_whatever_it_looks_like():
    assert gist_of("alpha is bad", ["alpha"]) == gist_of("clip001 is bad")


def test_the_place_is_the_innermost_toolkit_function_without_its_line():
    def signature(*frames):
        return signature_of(Error("RuntimeError", "a | b", frames))

    expected = "RuntimeError | model.py:call | a / b"
    assert signature(Frame("/a/model.py", "__call__", 1), TORCH) == expected
    assert (
        signature(Frame("C:\\b\\model.py", "call", 2), Frame("C:\\b\\model.py", "<listcomp>", 2), TORCH)
        == expected
    )
    assert place_of(expected) == "model.py:call"
    assert place_of(signature(TORCH)) == "conv.py:_conv_forward"


@pytest.mark.parametrize(
    "signature", ["nonfinite | loss", "crashed | feats | SIGSEGV", "ValueError | ? | a: b", "hung"]
)
def test_a_signature_without_a_frame_has_no_place(signature):
    assert place_of(signature) is None


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text(max_size=200))
def test_any_message_gives_one_short_line_with_at_most_three_fields(message):
    signature = signature_of(Error("E", message, (TORCH,)))
    assert len(signature.splitlines()) == 1
    assert signature.count(" | ") <= 2
    assert len(signature) < 300
