import html
import json
import shlex
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import soundfile

from oddclip import Session
from oddclip.cases.load import load_cases
from oddclip.clips.spec import format_clips
from oddclip.errors import UsageError
from oddclip.logs.read import excerpt_of
from oddclip.runner.job import Job
from oddclip.search.core import Search
from oddclip.toolkits.catalogue import Catalogue
from oddclip.triaging.guesses import guesses, read_clues
from oddclip.triaging.ranking import rank_steps
from oddclip.triaging.reproducing import Hit, find_twin
from oddclip.triaging.source import read_source
from user_project import eventually

STEPS = """\
import pathlib

def frame(clip, window):
    return [0][clip.samples < window]

def mix(clip):
    return {1: 0}[clip.channels]

def ctc(batch):
    assert not (batch.seed == 5 and batch.options["augment"])
    for clip in batch.clips:
        mix(clip)
        frame(clip, batch.options["window"])
        assert clip.samples >= 100
    return 1.0

def speckle(clip):
    return [0][clip.samples == 23457]

def rare(batch):
    return 1.0 + sum(map(speckle, batch.clips))

def slow(batch):
    import time
    if len(batch.clips) != 4:
        pathlib.Path(__file__).with_name("searching").touch()
        time.sleep(0.2)
    return 1.0
"""
TOOLKIT = """\
[steps.ctc]
run = "steps.py:ctc"
trusted_options = ["model"]
options = { window = 0, dither = 0.1, augment = true, model = 0, precision = "fp32" }
[steps.rare]
run = "steps.py:rare"
[steps.reported]
run = "steps.py:ctc"
reports_only = true
options = { window = 0, augment = true }
[steps.slow]
run = "steps.py:slow"
"""


def report(function, error, prose=""):
    return (
        f"{prose}\nTraceback (most recent call last):\n"
        '  File "/home/someone/kit/steps.py", line 9, in ctc\n    work()\n'
        f'  File "/home/someone/kit/steps.py", line 2, in {function}\n    return table[key]\n{error}\n'
    )


SHORT = report("frame", "IndexError: list index out of range", "I set window: 777 and dither=0.")


@pytest.fixture
def kit(project):
    project.write("kit/steps.py", STEPS)
    project.write("kit/toolkit.toml", TOOLKIT)
    project.write("pyproject.toml", '[tool.oddclip]\ntoolkits = ["kit"]\n')
    return project


def new(project, text, *flags):
    done = project.call("new", project.write("crash.log", text), "--json", *flags)
    written = project.folder / json.loads(done.stdout)["path"]
    return done.returncode, written, load_cases([written])


def test_a_report_becomes_a_case_at_the_edge_with_only_the_settings_that_matter(kit):
    url = "https://github.com/o/kit/issues/12"
    status, written, (case, twin) = new(kit, f"{url}\n{SHORT}")
    assert (status, written.name, case.step, case.report.url) == (0, "kit-12.toml", "kit/ctc", url)
    assert (format_clips(case.clips), format_clips(twin.clips), case.options) == (
        ["776"],
        ["777"],
        {"window": 777},
    )
    assert "someone" not in written.read_text() and str(kit.folder) not in written.read_text()
    results = kit.run_json("kit/ctc", "-k", "kit-12", "--cases", written)[1]
    assert results["kit-12"]["signature"] == case.report.signature
    assert results["kit-12-twin"]["verdict"] == "trained"


def test_where_length_plays_no_part_the_case_has_one_oddity_and_an_old_file_is_kept(kit):
    kept = kit.write("kit-crash.toml", "mine")
    status, written, (case, twin) = new(kit, report("mix", "KeyError: 2"))
    assert (status, written.name, kept.read_text()) == (0, "kit-crash-2.toml", "mine")
    assert (format_clips(case.clips), format_clips(twin.clips)) == (["3s,channels=2"], ["3s"])


def test_a_failure_that_does_not_come_gives_a_draft_that_lists_what_was_tried(kit):
    log = report("mix", "OSError: cannot use /home/someone/a.wav", "Clips are 0.5 s.")
    status, written, (case,) = new(kit, log, "--step", "kit/ctc", "--budget", "1")
    assert (status, case.report.reproduced, format_clips(case.clips)) == (1, False, ["0.5s"])
    assert "#   kit/ctc: batches from the report's numbers (2)" in written.read_text()
    assert "someone" not in written.read_text()


def drafted(kit, text, **arguments):
    kit.write("crash.log", text)
    with Session(folder=kit.folder, workers=1) as session:
        return session.new("crash.log", **arguments)


@pytest.mark.parametrize(
    "text",
    [
        "With window: 777, kit stops with IndexError: list index out of range",
        SHORT.replace("in frame", "in another"),
        SHORT.replace("IndexError", "LookupError"),
    ],
)
def test_the_same_words_without_the_same_place_and_type_are_not_reproduced(kit, text):
    draft = drafted(kit, f"One clip has 500 samples.\n{text}", step="kit/ctc", budget=0.01)
    assert (draft.reproduced, draft.exit_status, draft.rerun) == (False, 1, None)
    assert "fails in a like way" in draft.tried[0]
    assert draft.next.startswith("oddclip run kit/ctc -k kit-crash")


@pytest.mark.slow
def test_fuzz_finds_a_trigger_that_no_guess_has(kit):
    draft = drafted(
        kit, report("speckle", "IndexError: list index out of range"), step="kit/rare", budget=300
    )
    assert (draft.reproduced, draft.clips) == (True, ["23457"])
    assert "batches from fuzz" in draft.tried[0]


def test_a_search_that_ran_out_of_time_is_offered_more(kit):
    flags = ("--step", "kit/slow", "--budget", "0.01", "--seed", "3", "--json")
    draft = json.loads(kit.call("new", kit.write("crash.log", SHORT).name, *flags).stdout)
    assert draft["next"] == "oddclip new crash.log --step kit/slow --seed 3 --budget 10m"


def test_a_step_for_reports_only_faces_the_edge_cases_too(kit):
    with Session(folder=kit.folder) as session:
        step = session.step("kit/reported")
        origins = guesses(step, read_clues("", "", step), session.cases, [], session.settings)
    assert "edge cases" in origins.values()


def test_a_fault_that_is_not_about_the_data_is_not_searched_for(kit):
    draft = drafted(kit, report("mix", "OSError: [Errno 28] No space left on device"))
    assert (draft.reproduced, draft.runs, draft.next) == (False, 0, "df -h . /tmp")


def test_the_step_whose_model_is_in_the_frames_is_searched_first(project):
    file = "/env/site-packages/transformers/models/wav2vec2_bert/modeling_wav2vec2_bert.py"
    chain = excerpt_of(report("forward", "ValueError: no").replace("/home/someone/kit/steps.py", file)).chain
    with Session(folder=project.folder) as session:
        steps = rank_steps(session.catalogue.steps.values(), chain, "", (), session.known)
    assert steps[0].id == "transformers/w2v-bert-ctc"


def test_a_log_of_unknown_code_runs_nothing_and_asks_for_a_step(project):
    status, written, (case,) = new(project, report("f", "OSError: no"))
    assert (status, case.step, case.report.reproduced) == (1, None, False)
    assert "--step" in written.read_text()


def test_ctrl_c_leaves_a_draft(kit):
    process = kit.start("new", kit.write("crash.log", SHORT), "--step", "kit/slow")
    eventually((kit.folder / "kit" / "searching").exists)
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.communicate(timeout=60)[0]
    assert process.returncode == 130
    assert not load_cases([kit.folder / "kit-crash.toml"])[0].report.reproduced


@pytest.mark.parametrize(
    ("text", "flags", "complaint"),
    [
        ("all is well", [], "no error found"),
        (SHORT, ["--out", "pyproject.toml"], "already exists"),
        (SHORT, ["--out", "case.txt"], "ends in .toml"),
        (SHORT, ["--url", "issue 12"], "no web address"),
        (SHORT, ["--budget", "soon"], "--budget: 'soon' is no time"),
        (SHORT, ["--budget", "0"], "is no budget"),
        (SHORT, ["--force"], "give --out too"),
    ],
)
def test_bad_input_is_refused_in_a_line(kit, text, flags, complaint):
    done = kit.call("new", kit.write("crash.log", text), *flags)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert complaint in done.stderr


def test_try_saves_its_batch_with_its_flags_and_overwrites_nothing(kit):
    command = [
        "try",
        "kit/ctc",
        "2s,count=2",
        "-o",
        "window=9",
        "-o",
        "model=7",
        "--seed",
        "3",
        "--save",
        "ok.toml",
    ]
    assert kit.call(*command).returncode == 0
    (case,) = load_cases([kit.folder / "ok.toml"])
    assert (case.id, case.step, format_clips(case.clips)) == ("ok", "kit/ctc", ["2s,count=2"])
    assert (case.options, case.seed, case.expect) == ({"window": 9}, 3, "trained")
    assert kit.call(*command).returncode == 2


def test_where_no_clip_is_to_blame_the_twin_changes_a_setting(kit):
    with Session(folder=kit.folder, workers=1) as session:
        step = session.step("kit/ctc")
        job = Job(step, step.control, {"window": 64}, seed=5)
        case, twin = find_twin(Search(session.pool, "twin"), Hit(job, session.pool.run(job)))
    assert (case, twin.change) == (job, "augment = false")
    assert twin.job.options == {"window": 64, "augment": False}


def test_a_session_drafts_in_its_folder_and_force_replaces_only_the_named_file(kit):
    kit.write("crash.log", SHORT)
    old = kit.write("cases/short.toml", '[[case]]\nid = "short"\nwhy = "Mine."\nclips = ["1s"]\n')
    with (
        Session(folder=kit.folder, cases="cases", workers=1) as session,
        pytest.raises(UsageError, match="--force"),
    ):
        session.new("crash.log", out="cases/short.toml")
    assert "Mine." in old.read_text()
    with Session(folder=kit.folder, cases="cases", workers=1, force=True) as session:
        with pytest.raises(UsageError, match="this run needs"):
            session.new("crash.log", out="pyproject.toml")
        draft = session.new("crash.log", out="cases/short.toml", step="kit/ctc", budget="2m")
    assert (draft.reproduced, draft.case, draft.clips, draft.twin.clips) == (True, "short", ["776"], ["777"])
    assert [case.id for case in load_cases([kit.folder / "cases"])] == ["short", "short-twin"]
    assert draft.to_json()["twin"]["options"] == {"window": 777}


def test_the_next_command_runs_the_case_with_the_flags_that_it_needs(kit):
    (kit.folder / "pyproject.toml").unlink()
    flags = ("--toolkits", "kit", "--no-known", "--strict", "-o", "model=3", "-n", "1", "--budget", "1m")
    shown = kit.call("new", kit.write("crash.log", SHORT), *flags).stdout
    command = shlex.split(shown.partition("  next      oddclip ")[2])
    assert {"--no-known", "--strict", "model=3"} <= set(command)
    results = kit.run_json(*command[1:])[1]
    assert (results["kit-crash"]["verdict"], results["kit-crash-twin"]["verdict"]) == ("crashed", "trained")


def test_a_session_saves_a_run_with_its_own_options_and_its_recordings(kit, tmp_path):
    soundfile.write(tmp_path / "far.wav", [0.1] * 500, 16000)
    with Session(folder=kit.folder, force=True) as session:
        result = session.run("kit/ctc", tmp_path / "far.wav", options={"window": 600}, seed=2)
        assert session.save_case(result, "odd.toml") == session.save_case(result, "odd.toml")
    (case,) = load_cases([kit.folder / "odd.toml"])
    assert (case.id, case.options, case.seed, case.expect) == ("odd", {"window": 600}, 2, None)
    assert case.clips[0].path.read_bytes() == (tmp_path / "far.wav").read_bytes()
    assert sorted(path.name for path in kit.folder.glob("odd*.toml")) == ["odd.toml"]


def test_a_saved_case_names_the_release_that_was_asked_for(kit):
    kit.write(
        "kit/toolkit.toml", TOOLKIT + '[releases."2"]\npython = "3.12"\n[releases."1"]\npython = "3.12"\n'
    )
    with Session(folder=kit.folder, python=sys.executable) as session:
        paths = [
            session.save_case(session.run("kit/ctc", 50, release=name), f"v{name}.toml") for name in "12"
        ]
    assert [case.releases for case in load_cases(paths)] == [("1",), ()]


@pytest.mark.parametrize("flags", [["--force"], ["--cases", "kit"], ["-n", "2"]])
def test_try_refuses_flags_that_it_has_no_use_for(kit, flags):
    done = kit.call("try", "kit/ctc", "1s", *flags)
    assert (done.returncode, flags[0] in done.stderr) == (2, True)


def test_clues(kit):
    step = Catalogue.open([kit.folder / "kit"]).step("kit/ctc")
    text = (
        "files are between 0.12 and 40 seconds, one has 182 samples; min_duration : 3.2, 4.28s/it, 8 kHz, "
        "-batchSize 32 --window=25 Augment: False model=3 precision: 16 no_dither=5"
    )
    clues = read_clues(text, "got 450, at /data/7/8.wav", step)
    assert clues.lengths == (182, 51200, 1920, 640000)
    assert (clues.numbers, clues.rates, clues.batch_size) == ((450,), (8000,), 32)
    assert clues.options == {"window": 25, "augment": False}


@pytest.fixture
def server(monkeypatch):
    """A stand-in for GitHub's API and for other sites, which notes each request's token."""
    issue = json.dumps({"title": "A crash", "body": SHORT, "comments": 1})
    comments = json.dumps(
        [{"body": "My clips last 2 s.\n" + report("other", "OSError: a reply's own trouble")}]
    )
    pages = {
        "/repos/o/kit/issues/12": issue,
        "/repos/o/kit/issues/12/comments?per_page=100": comments,
        "/repositories/5/issues/15": json.dumps({"body": "It stops.", "comments": 101}),
        "/repositories/5/issues/15/comments?per_page=100": json.dumps([{"body": "Any news?"}] * 100),
        "/repositories/5/issues/15/comments?per_page=100&page=2": json.dumps([{"body": SHORT}]),
        "/api/v3/repos/o/kit/issues/13": json.dumps({"body": SHORT}),
        "/o/kit/issues/14": f"<html><pre>{html.escape(SHORT)}</pre></html>",
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.tokens.append(self.headers["Authorization"])
            if self.path.startswith("/repos/o/renamed/"):
                self.send_response(301)
                self.send_header("Location", self.path.replace("/repos/o/renamed", httpd.moved))
            else:
                self.send_response(200 if self.path in pages else 404)
            self.end_headers()
            self.wfile.write(pages.get(self.path, "").encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.tokens, httpd.url = [], f"http://127.0.0.1:{httpd.server_port}"
        monkeypatch.setenv("GITHUB_API_URL", httpd.url)
        monkeypatch.setenv("GITHUB_TOKEN", "made-up")
        monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


def test_an_issue_is_read_with_its_comments_and_the_reporters_error_counts(server):
    source = read_source("https://me:pass@github.com/o/kit/issues/12?tab=1#issuecomment-5")
    assert (source.url, source.log.chain[0].type) == ("https://github.com/o/kit/issues/12", "IndexError")
    assert "My clips last 2 s." in source.log.text
    assert server.tokens == ["Bearer made-up"] * 2


@pytest.mark.parametrize(("host", "token"), [("127.0.0.1", "Bearer made-up"), ("localhost", None)])
def test_all_comments_are_read_and_the_token_follows_a_redirect_within_its_host(server, host, token):
    server.moved = f"http://{host}:{server.server_port}/repositories/5"
    assert read_source("https://github.com/o/renamed/issues/15").log.chain[0].type == "IndexError"
    assert server.tokens == ["Bearer made-up", token] * 3


@pytest.mark.parametrize("number", [13, 14])
def test_another_site_is_read_without_the_token(server, number):
    source = read_source(f"{server.url}/o/kit/issues/{number}")
    assert (source.name, source.log.chain[0].frames[-1].function) == (str(number), "frame")
    assert set(server.tokens) == {None}


def test_an_issue_that_cannot_be_fetched_names_the_remedy(server):
    with pytest.raises(UsageError, match=r"issues/99: cannot fetch it .*404.*GITHUB_TOKEN"):
        read_source("https://github.com/o/kit/issues/99")
