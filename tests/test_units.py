import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddclip.errors import UsageError
from oddclip.units import format_size, parse_count, parse_size, parse_time


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), (0.5, 0.5), ("120ms", 0.12), ("2m", 120), ("2 min", 120), ("1h30m", 5400), (".5S", 0.5)],
)
def test_a_time_is_read_as_people_write_it(text, seconds):
    assert parse_time(text) == seconds


@pytest.mark.parametrize("text", ["", "-1", "1h30", "soon", "nan", "1,5s", "s", "2 months"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(UsageError, match="is no time"):
        parse_time(text)


@settings(derandomize=True, max_examples=200)
@given(st.integers(1, 1 << 50))
def test_a_size_reads_back_exactly(size):
    assert parse_size(format_size(size)) == size


@settings(derandomize=True, max_examples=300)
@given(st.text("0123456789.-e smhdinkgbGM²٣", max_size=12))
def test_any_text_gives_a_number_or_a_usage_error(text):
    for parse in (parse_time, parse_size, lambda text: parse_count(text, 0, 99)):
        try:
            assert parse(text) >= 0
        except UsageError as error:
            assert repr(text) in str(error)
