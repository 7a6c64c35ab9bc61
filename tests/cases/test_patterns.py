from oddclip.cases.case import matches


def test_a_pattern_that_would_run_for_ever_matches_nothing():
    assert matches("too (short|long)", "the audio is too long")
    assert not matches(r"(.*)*(.*)*!", "the audio is much too long for this model to take")
