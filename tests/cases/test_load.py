import pytest

from oddclip.cases.load import load_cases
from oddclip.clips.clip import Recording, SyntheticClip
from oddclip.errors import UsageError

CASE = '[[case]]\nid = "a"\nwhy = "Because."\n'
PLAIN = CASE + 'clips = ["399"]\n'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "cases").mkdir()
    return tmp_path / "cases"


@pytest.fixture
def load(folder):
    def load(text, encoding="utf-8"):
        (folder / "mine.toml").write_bytes(text.encode(encoding))
        return load_cases([folder / "mine.toml"])

    return load


def test_strings_numbers_and_tables_are_the_same_clips(load):
    [case] = load(CASE + 'clips = [399, "2s,count=2,rate=8000", { length = "2s", rate = 8000 }]')
    assert case.clips == (SyntheticClip(399), *[SyntheticClip(16000, rate=8000)] * 3)


def test_each_fills_id_why_clips_options_and_seed(load):
    cases = load("""
        [[case]]
        id = "n-{}"
        why = "{} samples."
        clips = ["{}", { length = "{}", text = "{}" }]
        options = { size = "{}", name = "x{}" }
        seed = "{}"
        each = [1, 20]
    """)
    assert [(case.id, case.why, case.seed) for case in cases] == [
        ("n-1", "1 samples.", 1),
        ("n-20", "20 samples.", 20),
    ]
    assert cases[1].clips == (SyntheticClip(20), SyntheticClip(20, text="20"))
    assert cases[1].options == {"size": 20, "name": "x20"}


def test_values_become_safe_ids(load):
    assert [case.id for case in load(CASE + 'clips = ["{}"]\neach = ["0.5s", "1,rate=8000"]')] == [
        "a-0.5s",
        "a-1-rate-8000",
    ]
    [case] = load(CASE + 'clips = ["1,text={}"]\neach = { greek = "λόγος" }')
    assert (case.id, case.clips[0].text) == ("a-greek", "λόγος")


def test_a_twin_is_its_case_with_one_thing_changed(load):
    case, twin = load(f"""
        [report]
        url = "https://example.org/1"
        {PLAIN}step = "kit/ctc"
        options = {{ dither = 0, pad = 16 }}
        seed = 3
        expect = "rejected"
        match = "short"
        [case.twin]
        options = {{ dither = 0.1 }}
    """)
    assert (twin.id, twin.twin_of, twin.expect, twin.match) == ("a-twin", "a", "trained", None)
    assert twin.options == {"dither": 0.1, "pad": 16}
    assert (twin.clips, twin.step, twin.seed, twin.report) == (case.clips, "kit/ctc", 3, case.report)
    assert case.report.url == "https://example.org/1"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_file_as_windows_saves_it(load, encoding):
    text = CASE + 'clips = ["1s,text=café"]\n'
    assert load(text.replace("\n", "\r\n"), encoding) == load(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "case: the file has none"),
        ("[[case", "is not valid TOML"),
        ("[case]\nid = 'a'", r"\[\[case\]\]"),
        ("format = 2\n" + PLAIN, "upgrade oddclip"),
        (PLAIN + "clip = 1", r"case\[1\].clip: unknown key; did you mean 'clips'"),
        ('[[case]]\nid = "a"\nclips = ["1"]', r"case\[1\].why: is missing"),
        (CASE, "clips: needs a list of clips"),
        (CASE + "clips = [1, 3.2]", r"clips\[2\]: found 3.2"),
        (CASE + 'clips = ["1", "2s,signal=nois"]', r"clips\[2\]: .*did you mean 'noise'"),
        (CASE + "clips = [{ count = 2 }]", "a length or a path"),
        (CASE + "clips = [{ length = 2, count = true }]", "found"),
        (PLAIN + "each = [1]", "used nowhere"),
        (PLAIN + "each = []", "write a list"),
        (PLAIN + "each = [[1]]", "write a list"),
        (PLAIN + 'about = ["txt"]', "did you mean 'text'"),
        (PLAIN + 'expect = "crashed"', "expect: 'crashed' is unknown"),
        (PLAIN + 'match = "x"', 'add expect = "rejected"'),
        (PLAIN + 'expect = "rejected"\nmatch = "("', "not a regular expression"),
        (PLAIN + "seed = -1", "seed: is out of range"),
        (PLAIN + 'releases = ["1.0"]', "belong to one step"),
        (PLAIN + "options = { model = { _target_ = 'os.system' } }", "write one string"),
        (PLAIN + "[case.twin]\nwhy = 'Same.'", "twin: is the same as its case"),
        (PLAIN + PLAIN, "'a' is already taken in this file"),
        ("[report]\n" + PLAIN, "step: is missing"),
        ("[report]\nurl = 'javascript:alert(1)'\n" + PLAIN, "report.url"),
    ],
)
def test_a_wrong_file_gets_one_line_with_its_place(load, text, message):
    with pytest.raises(UsageError, match=rf"^\S*mine\.toml: .*{message}") as caught:
        load(text)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["../a", "a/b", "..", "-k", "a b", "$(a)", "a\\n", "a..b", "", "a" * 121])
def test_an_id_is_safe_in_a_path_and_in_a_shell(load, name):
    with pytest.raises(UsageError, match="id: found"):
        load(PLAIN.replace('"a"', f'"{name}"'))


def test_audio_inside_the_folder_is_found(load, folder):
    (folder / "audio").mkdir()
    (folder / "audio/a.wav").touch()
    [case] = load(CASE + 'clips = ["audio/a.wav,text=hi", { path = "audio/a.wav", offset = "500ms" }]')
    path = folder / "audio/a.wav"
    assert case.clips == (Recording(path, text="hi"), Recording(path, offset=0.5))


@pytest.mark.parametrize("form", ['"{}"', '{{ path = "{}" }}'])
@pytest.mark.parametrize(
    "path", ["../private.wav", "../missing.wav", "{}/private.wav", "link.wav", "up/private.wav"]
)
def test_a_path_cannot_leave_the_folder(load, folder, tmp_path, form, path):
    (tmp_path / "private.wav").touch()
    (folder / "link.wav").symlink_to("../private.wav")
    (folder / "up").symlink_to("..")
    with pytest.raises(UsageError, match="leads out of this file's folder"):
        load(CASE + f"clips = [{form.format(path.format(tmp_path))}]")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (f'clips = ["{{}}"]\neach = {list(range(20001))}', "limit of 20,000"),
        (f'clips = ["1,text={"{}" * 10000}"]\neach = ["{"x" * 10000}"]', "limit of 32 MiB"),
        (f'clips = ["{{}},count=4096"]\neach = {list(range(500))}', "limit of 2,000,000 clips"),
        (f"clips = {['1,count=4096'] * 1000}", "limit of 4,096 clips"),
    ],
    ids=["cases", "text", "clips", "batch"],
)
def test_a_small_file_cannot_grow_without_limit(load, keys, message):
    with pytest.raises(UsageError, match=message):
        load(CASE + keys)


def test_a_folder_is_read_in_order_and_once(folder):
    for name in ("b", "deep/a", ".hidden/c", "known"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"{name}.toml").write_text(PLAIN.replace('"a"', f'"{name[-1]}"'))
    assert [case.id for case in load_cases([folder, folder / "b.toml"])] == ["b", "a"]


def test_a_folder_s_links_cannot_lead_out(folder, tmp_path):
    (tmp_path / "private.toml").write_text("secret = 1")
    (folder / "a.toml").symlink_to("../private.toml")
    with pytest.raises(UsageError, match="is a link that leads out"):
        load_cases([folder])


def test_a_missing_path_is_named(folder):
    with pytest.raises(UsageError, match="nowhere: there is no such case file or folder"):
        load_cases([folder / "nowhere"])
