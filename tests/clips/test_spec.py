import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddclip.clips.clip import DAMAGES, ENCODINGS, Recording, SyntheticClip
from oddclip.clips.spec import describe_clip, format_clips, parse_clips
from oddclip.errors import UsageError
from oddclip.units import describe_length, format_length, parse_length

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "rate", "samples"),
    [
        ("0", 16000, 0),
        ("400", 8000, 400),
        ("120ms", 16000, 1920),
        ("3.2s", 16000, 51200),
        ("0.205s", 16000, 3280),
        (".5s", 8000, 4000),
        ("1.001s", 16000, 16016),  # 16015.999... in floating point
        ("10ms", 22050, 221),
        (" 2 s", 44100, 88200),
    ],
)
def test_lengths_are_exact(text, rate, samples):
    assert parse_length(text, rate) == samples


@pytest.mark.parametrize("text", ["", "-1", "3.2", "1e3", "2m", "nan", "٤٠٠", "9" * 5000])
def test_other_text_is_no_length(text):
    with pytest.raises(UsageError, match="is not a length"):
        parse_length(text)


@quick
@given(st.integers(0, 10**8), st.sampled_from([8000, 11025, 16000, 22050, 48000]))
def test_a_formatted_length_reads_back(samples, rate):
    assert parse_length(format_length(samples, rate), rate) == samples


def test_every_key():
    spec = "1s,count=2,signal=tone,rate=8000,channels=2,format=flac,encoding=pcm24,damage=truncated"
    spec += ",chars=7,speaker=a"
    recipe = SyntheticClip(8000, "tone", 8000, 2, "flac", "pcm24", "truncated", None, 7, "a")
    assert parse_clips([spec, "5"]) == (recipe, recipe, SyntheticClip(5))


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        ("1s,text=", ""),
        ("1s,text=well, then,speaker=a", "well, then"),
        ("1s,text=a=b", "a=b"),
        ('1s,text="x,count=2\\n"', "x,count=2\n"),
        ('1s,text="no" he said', '"no" he said'),
    ],
)
def test_a_transcript_may_hold_anything(spec, text):
    assert [clip.text for clip in parse_clips([spec])] == [text]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("2s,cont=3", "no key 'cont'; did you mean 'count'"),
        ("2s,signal=silent", "did you mean 'silence'"),
        ("2s,silence", "'silence' has no key"),
        ("2s,count=0", "count=0 is out of range"),
        ("2s,count=two", "write a whole number"),
        ("2s,rate=0", "rate=0 is out of range"),
        ("2s,channels=0", "channels=0 is out of range"),
        ("2s,rate=8000,rate=8000", "rate is given twice"),
        ("2s,text=a,chars=1", "keep one"),
        ("2s,duration=1s", "duration does not apply to a synthetic clip"),
        ("2s,gain=loud", "write decibels"),
        ("2s,gain=-300", "gain=-300 is out of range"),
        ("2s,offset=9999s", "outside the limit"),
        ("2s,omit=speaker", "there is no omit"),
        ("2s,signal=nan,encoding=pcm16", "only a float WAV"),
        ("2s,signal=inf,format=flac", "only a float WAV"),
        ("2s,format=flac,encoding=float", "choose from pcm16, pcm24, u8"),
        ("2s,format=ogg,encoding=pcm16", "leave the encoding out"),
        ("2s,format=mp3,rate=17000", "mp3 cannot hold rate=17000"),
        ("2s,format=mp3,channels=3", "mp3 takes 1 to 2"),
        ("3.2", "neither a length nor a file"),
        ("missing.wav", "neither a length nor a file"),
        ("x" * 5000, "neither a length nor a file"),
        ("a\0b", "NUL"),
        ("99999999s", "limit of 100,000,000 samples"),
        ("1,count=999999999999", "limit of 4,096"),
        ("1,chars=999999999999", "limit of 100,000 characters"),
        ("6000s,count=5", "limit of 400,000,000 samples"),
        ("1,count=100,chars=100000", "limit of 4,000,000 characters"),
    ],
    ids=lambda value: value[:30].replace("\0", ""),
)
def test_a_wrong_clip_gets_one_line(spec, message):
    with pytest.raises(UsageError, match=message) as caught:
        parse_clips([spec])
    assert "\n" not in str(caught.value)


def test_the_limit_on_clips_is_for_the_whole_batch():
    with pytest.raises(UsageError, match="limit of 4,096 clips"):
        parse_clips(["1,count=4000", "2,count=97"])


@pytest.mark.parametrize("name", ["a.wav", "a b,count=2.wav", "400", "-n", "~", '"q".wav', "día.wav"])
def test_any_file_name_reads_back(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).touch()
    clips = (
        Recording(tmp_path / name),
        Recording(tmp_path / name, "u1", "hi, you", offset=1e-5, duration=2.0),
    )
    assert parse_clips(format_clips(clips)) == clips
    assert parse_clips([str(tmp_path / name)]) == clips[:1]


def test_equal_neighbours_are_counted():
    clips = parse_clips(["399", "32000", "2s", "399,rate=16000"])
    assert format_clips(clips) == ["399", "2s,count=2", "399"]


recipes = st.builds(
    SyntheticClip,
    samples=st.integers(0, 10**6),
    signal=st.sampled_from(["speech", "dc"]),
    rate=st.sampled_from([8000, 16000, 44100]),
    channels=st.integers(1, 3),
    encoding=st.none() | st.sampled_from(ENCODINGS),
    damage=st.none() | st.sampled_from(DAMAGES),
    text=st.none() | st.text(max_size=8) | st.text(',="\\ a', max_size=8),
    chars=st.none(),
    speaker=st.none() | st.text(',="\\ a', max_size=5),
)


@quick
@given(st.lists(recipes, max_size=3))
def test_formatted_clips_read_back(clips):
    assert parse_clips(format_clips(clips)) == tuple(clips)


@quick
@given(st.lists(st.sampled_from(["1", "s", ",", "=", '"', "text", "count", "rate", "\\", " ", ".", "/"])))
def test_what_is_accepted_reads_back_and_the_rest_is_refused(parts):
    try:
        clips = parse_clips(["1" + "".join(parts)])
    except UsageError:
        return
    assert parse_clips(format_clips(clips)) == clips


@pytest.mark.parametrize(
    ("spec", "description"),
    [
        ("399", "399 samples (24.9 ms), 16 kHz mono"),
        ("0,chars=0", "0 samples, 16 kHz mono, empty transcript"),
        (
            "2s,rate=44100,channels=2,signal=silence,format=flac,damage=truncated",
            "88200 samples (2 s), 44.1 kHz stereo, digital silence, FLAC, file cut short",
        ),
    ],
)
def test_descriptions(spec, description):
    assert describe_clip(parse_clips([spec])[0]) == description


def test_lengths_are_described_in_a_fitting_unit():
    assert [describe_length(n) for n in (1, 3280, 640000)] == [
        "1 sample (0.0625 ms)",
        "3280 samples (0.205 s)",
        "640000 samples (40 s)",
    ]
