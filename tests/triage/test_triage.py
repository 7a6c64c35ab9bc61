import gzip
import json
import shlex
import subprocess

import pytest

import oddclip
from oddclip.cli.main import parse
from oddclip.reports.crashes import triage_text
from oddclip.toolkits.commands import parse_command
from oddclip.triaging.triage import Likeness, likeness

LOG = """\
Traceback (most recent call last):
  File "/env/site-packages/kit/layers.py", line 80, in subsample
    return self.conv(x)
  File "/env/site-packages/torch/nn/modules/conv.py", line 370, in _conv_forward
    return F.conv1d(
RuntimeError: Kernel size can't be greater than actual input size
"""
SIGNATURE = "RuntimeError | layers.py:subsample | Kernel size can't be greater than actual input size"


@pytest.fixture
def kit(project):
    project.write("kit/steps.py", "def ctc(batch): ...\n")
    project.write(
        "kit/toolkit.toml",
        """\
        [steps.ctc]
        run = "steps.py:ctc"
        [[overrides]]
        pattern = "choose a window"
        verdict = "rejected"
        reason = "its manual explains this"
        """,
    )
    project.write(
        "kit/known.toml",
        f"""\
        [[failure]]
        step = "kit/ctc"
        signature = "{SIGNATURE}"
        verdict = "crashed"
        cases = ["tiny"]
        """,
    )
    project.write(
        "cases/kit-7.toml",
        f"""\
        [report]
        url = "https://example.org/kit/7"
        cause = "Two convolutions need seven frames."
        signature = "{SIGNATURE}"
        [[case]]
        id = "kit-7"
        why = "Six frames."
        step = "kit/ctc"
        clips = ["960"]
        twin = {{ clips = ["1120"] }}
        """,
    )
    project.write("pyproject.toml", '[tool.oddclip]\ntoolkits = ["kit"]\ncases = ["cases"]\n')
    return project


def triage(project, text):
    found = oddclip.Session(folder=project.folder).triage(project.write("crash.log", text))
    return found.exit_status, found.to_json()


@pytest.mark.parametrize(("text", "status", "code"), [(LOG, 1, "accidental_error"), ("all is well", 0, None)])
def test_the_function_has_the_keys_of_the_command_as_attributes(kit, text, status, code):
    process = kit.start("triage", "-", "--json", stdin=subprocess.PIPE)
    printed = json.loads(process.communicate(text)[0])
    found = oddclip.triage(text, folder=kit.folder)
    assert (process.returncode, found.reason_code) == (status, code)
    assert printed == found.to_json()
    assert [key for key in printed if not hasattr(found, key)] == []
    assert [match.case for match in found.matches] == [match["case"] for match in printed["matches"]]


def test_a_file_is_not_taken_for_text_nor_text_for_a_file(kit):
    with pytest.raises(oddclip.UsageError, match="text as a str"):
        oddclip.triage(kit.write("crash.log", LOG))
    with pytest.raises(oddclip.UsageError, match="text as a str"):
        oddclip.Session().triage(LOG)
    with pytest.raises(oddclip.UsageError, match="no use for timeout"):
        oddclip.triage(LOG, timeout=3)


def test_the_next_command_carries_the_flags_that_the_project_does_not_give(kit):
    (kit.folder / "pyproject.toml").unlink()
    found = oddclip.triage(LOG, folder=kit.folder, toolkits="kit", cases="cases", no_known=True)
    assert found.known == ["kit-7"]
    assert found.next == "oddclip run kit/ctc -k kit-7 --toolkits kit --cases cases --no-known"
    unknown = oddclip.triage("KeyError: 'nothing'", folder=kit.folder, toolkits="kit")
    assert unknown.next == "oddclip run kit/ctc --toolkits kit"


def test_cases_match_by_their_reported_and_their_live_signature(kit):
    status, found = triage(kit, LOG)
    assert (status, found["verdict"], found["signature"]) == (1, "crashed", SIGNATURE)
    assert (found["type"], found["file"], found["function"]) == ("RuntimeError", "conv.py", "_conv_forward")
    assert found["known"] == ["kit-7", "tiny"]
    assert "too short for a convolution" in found["explanation"]


def test_the_text_gives_the_cause_and_a_command(kit):
    process = kit.start("triage", "-", stdin=subprocess.PIPE)
    shown = process.communicate(LOG)[0]
    assert "  cause     Two convolutions need seven frames.\n" in shown
    assert shown.endswith("  next      oddclip run kit/ctc -k kit-7\n")


def test_a_known_failure_shows_where_a_flattened_message_ends(kit):
    assert triage(kit, " ".join(LOG.split()) + " on both machines")[1]["signature"] == SIGNATURE


def test_a_known_failure_restores_the_underscores_that_a_paste_lost(kit):
    for file in (kit.folder / "kit" / "known.toml", kit.folder / "cases" / "kit-7.toml"):
        file.write_text(file.read_text().replace(":subsample", ":_sub_sample"))
    assert "layers.py:_sub_sample" in triage(kit, LOG)[1]["signature"]


def test_of_reports_with_one_signature_the_one_with_the_logs_figures_comes_first(kit):
    other = (kit.folder / "cases" / "kit-7.toml").read_text().replace("kit-7", "kit-9")
    kit.write("cases/kit-9.toml", other.replace("seven frames", "1120 samples"))
    assert triage(kit, f"My clips have 1120 samples.\n{LOG}")[1]["known"] == ["kit-9", "kit-7", "tiny"]


@pytest.mark.parametrize(
    "text",
    [
        LOG.replace("kit/layers", "other/model"),
        LOG.replace("in subsample", "in decode"),
        LOG.splitlines()[-1],
        "It stops with `Kernel size can't be greater than actual input size` after an hour",
    ],
)
def test_the_same_words_from_other_code_or_from_no_place_are_only_similar(kit, text):
    found = oddclip.triage(text, folder=kit.folder)
    assert (found.known, found.about_data) == ([], None)
    assert {"kit-7", "tiny"} <= set(found.similar) and "kit/ctc" in found.elsewhere
    assert "seven frames" not in triage_text(found)


def traceback(error, file="/project/train.py", function="<module>", source="step()"):
    return (
        f'Traceback (most recent call last):\n  File "{file}", line 3, in {function}\n    {source}\n{error}\n'
    )


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    return oddclip.Session(folder=tmp_path_factory.mktemp("empty"))


POSITIONS = "RuntimeError: The size of tensor a (504) must match the size of tensor b (448) at non-singleton"


@pytest.mark.parametrize(
    ("folder", "is_known"),
    [
        ("/env/site-packages/transformers/models/whisper", True),
        ("C:\\code\\transformers\\src", True),
        ("/envs/transformers/lib/python3.12/site-packages/other", False),
        ("/project/copied", False),
    ],
)
def test_a_namesake_of_a_bundled_toolkits_file_is_not_its_code(session, folder, is_known):
    log = traceback(POSITIONS, f"{folder}/modeling_whisper.py", "forward")
    found = session.triage(text=f"With transformers installed:\n{log}")
    assert "transformers-27445" in (found.known if is_known else found.similar)
    assert ("transformers/" in found.next) == is_known


def test_of_similar_cases_those_of_the_toolkit_that_the_text_names_come_first(session):
    found = session.triage(text=f"Whisper in transformers stops:\n{POSITIONS}")
    assert found.next == "oddclip run transformers/whisper -k transformers-27445"


def test_a_refusal_is_known_whatever_its_numbers(session):
    error = "ValueError: Labels' sequence length 512 cannot exceed the maximum allowed length of 448 tokens."
    log = traceback(error, "/env/site-packages/transformers/whisper.py", "forward", "raise ValueError(")
    assert session.triage(text=log).known == ["transformers-27445-fixed"]
    assert session.triage(text=log.replace("transformers", "other")).known == []


def test_of_two_causes_with_one_signature_neither_is_claimed_and_the_named_release_leads(session):
    error = "AssertionError: Inconsistent number of samples in a MixedCut"
    log = traceback(error, "/env/site-packages/lhotse/cut/mixed.py", "load_audio", "assert same, (")
    found = session.triage(text=f"lhotse 1.14.0\n{log}")
    assert found.matches[0].case != "lhotse-917" and "lhotse-917" in found.known
    assert "  maybe " in triage_text(found) and "  cause " not in triage_text(found)


WATCHDOG = (
    "[rank0]:[E101 ProcessGroupNCCL.cpp:6] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=3)\n"
)
WORKER_KILLED = traceback("RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed.")
HANDLING = "\nDuring handling of the above exception, another exception occurred:\n\n"


@pytest.mark.parametrize(
    ("text", "verdict", "explanation", "command"),
    [
        (WATCHDOG + "Signal 6 (SIGABRT) received by PID 7", "hung", "Uneven ranks", "--ranks 2"),
        (
            traceback("RuntimeError: [gloo] Timed out waiting 1800000ms for recv operation"),
            "hung",
            "",
            "--ranks",
        ),
        ("Training hangs at the end of an epoch.\n" + traceback("KeyboardInterrupt"), "hung", "", "run"),
        (WORKER_KILLED, "crashed", "too much memory", "sweep"),
        ("failed (exitcode: -9) local_rank: 0", "crashed", "too much memory", "sweep"),
        (WORKER_KILLED + "slurmstepd: error: Detected 1 oom_kill event", "oom", "very long", "sweep"),
        ("srun: error: n1: task 3: Out Of Memory\n" + WATCHDOG, "oom", "very long", "sweep"),
        ("{'loss': nan, 'epoch': 1.0}", "nonfinite", "silence", "run"),
        ("WARNING: 1/2 samples got nan grad.", "nonfinite", "silence", "run"),
        (traceback("ChildFailedError: train.py FAILED"), "crashed", "follows from another", "--ranks 2"),
        (
            "Loss.cu:9: f: block: [0] Assertion `input_val >= zero` failed.\n"
            "RuntimeError: CUDA error: device-side assert triggered",
            "crashed",
            "NaN samples",
            "run",
        ),
        (traceback("JSONDecodeError: Extra data: line 1"), "crashed", "manifest", "new"),
        (traceback("ValueError: odd"), "crashed", "", "new - --step"),
        ("{'best_train_loss': inf, 'grad_clip': inf}, word error rate 3", None, "", "run"),
    ],
)
def test_each_kind_of_failure_has_its_verdict_and_a_next_step_that_parses(
    session, tmp_path, text, verdict, explanation, command
):
    found = session.triage(text=text)
    assert (found.verdict, found.about_data, found.known) == (verdict, None, [])
    assert explanation in (found.explanation or "") and command in found.next
    words = shlex.split(found.next)
    parse(words[1:])
    parse_command(next(word for word in words if word.startswith("python")), tmp_path)
    assert triage_text(found).endswith(found.next)


@pytest.mark.parametrize(
    ("error", "command"),
    [
        ("ImportError: To decode audio files, please install soundfile", "python -m pip check"),
        ("OSError: [Errno 28] No space left on device", "df -h . /tmp"),
        ("RuntimeError: DataLoader worker (pid 7) is killed by signal: Bus error.", "df -h /dev/shm"),
        ("RuntimeError: CUDA error: no kernel image is available for execution", "nvidia-smi"),
    ],
)
def test_a_fault_that_is_not_about_the_data_says_so(session, error, command):
    found = session.triage(text=traceback(error, source="raise error"))
    assert (found.about_data, found.next, found.exit_status) == (False, command, 1)
    assert triage_text(found).startswith("crashed, not about the data")


def test_a_kill_takes_its_step_from_the_other_ranks_frames_and_not_from_an_environments_name(session):
    killed = "failed (exitcode: -9) local_rank: 1 of binary: /envs/transformers/bin/python\n"
    peer = traceback("RuntimeError: Connection closed by peer", "/env/site-packages/speechbrain/core.py")
    assert session.triage(text=killed).next.startswith("oddclip sweep 'python train.py")
    assert session.triage(text=peer + killed).next.startswith("oddclip sweep speechbrain/")


def test_a_handler_that_fails_does_not_hide_the_first_cause(kit):
    found = oddclip.triage(LOG + HANDLING + traceback("PermissionError: train.log"), folder=kit.folder)
    assert (found.signature, found.known) == (SIGNATURE, ["kit-7", "tiny"])
    assert found.others == ["PermissionError: train.log"]


@pytest.mark.parametrize(
    ("source", "error", "verdict"),
    [
        ("size >= 2", "AssertionError: the range is off", "crashed"),
        ("raise EnvironmentError(", "OSError: tensors differ", "crashed"),
        ("raise ValueError(", "ValueError: Label ids must be < vocab_size: 32", "rejected"),
    ],
)
def test_an_error_that_was_raised_on_purpose_is_said_to_be(session, source, error, verdict):
    found = session.triage(text=traceback(error, source=source))
    assert (found.verdict, "on purpose" in found.reason) == (verdict, True)


def test_a_traceback_without_its_end_is_said_to_be_cut_off(session):
    found = session.triage(text=LOG.rpartition("RuntimeError")[0])
    assert (found.verdict, found.reason) == (None, "a traceback is cut off before its error")


@pytest.mark.parametrize(
    ("call", "step"),
    [
        (
            "$ torchrun --nproc_per_node 4 bin/train.py --train_data a.list \\\n --batch-size=8 ; rm x",
            "python bin/train.py --train_data {wenet} --batch-size={count}",
        ),
        ("python3 finetune.py train_manifest=a.json $(rm x)", "python finetune.py train_manifest={nemo}"),
        ("python -m pip install --data x", "python fit.py --train {nemo}"),
    ],
)
def test_where_no_step_fits_the_next_step_has_the_users_command_in_plain_words(session, call, step):
    found = session.triage(text=f"{call}\n{traceback('KeyError: 3', '/project/fit.py')}")
    assert shlex.split(found.next) == ["oddclip", "new", "-", "--step", step]


def test_of_several_ranks_files_the_one_with_the_first_cause_is_named(kit):
    late = "2026-01-02 03:04:09 ERROR\n" + traceback("KeyError: 'later'")
    texts = ["Epoch 1\n", WATCHDOG, late, f"2026-01-02 03:04:05 ERROR\n{LOG}"]
    names = [kit.write(f"rank{rank}.log", text).name for rank, text in enumerate(texts)]
    found = json.loads(kit.call("triage", *names, "--json").stdout)
    assert (found["log"], found["signature"], len(found["others"])) == ("rank3.log", SIGNATURE, 2)


def test_a_toolkits_overrides_apply_to_its_logs_alone(kit):
    log = LOG.replace("Kernel size can't be greater", "choose a window smaller")
    assert triage(kit, log)[1]["verdict"] == "rejected"
    assert triage(kit, log.replace("kit/", "other/"))[1]["verdict"] == "crashed"


def test_text_with_no_error_says_so(project):
    status, found = triage(project, "Epoch 1: loss 2.5\n")
    assert (status, found["verdict"], found["known"]) == (0, None, [])
    assert "no error found" in project.call("triage", "crash.log").stdout


def test_a_gzipped_log_is_read_and_a_broken_one_refused(project):
    packed = project.folder / "crash.log.gz"
    packed.write_bytes(gzip.compress(LOG.encode()))
    assert SIGNATURE in project.call("triage", packed).stdout
    packed.write_bytes(packed.read_bytes()[:40])
    for name in (packed.name, "missing.log", "."):
        done = project.call("triage", name)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert f"{name}: cannot read it" in done.stderr


RECORDED = "ValueError | data_set.py:_load | the audio of N has too few frames for this model"


@pytest.mark.parametrize(
    ("logged", "expected"),
    [
        (RECORDED, Likeness.IDENTICAL),
        (RECORDED.replace("_", ""), Likeness.SAME),
        (RECORDED.removesuffix(" for this model"), Likeness.SAME),
        (RECORDED.replace("this model", "the model"), Likeness.SAME),
        (RECORDED.replace("_load", "read"), Likeness.ELSEWHERE),
        (RECORDED.replace("ValueError", "AssertionError"), Likeness.RETYPED),
        (RECORDED.replace("data_set.py:_load", "?"), Likeness.ELSEWHERE),
        (RECORDED.replace("data_set", "model"), Likeness.ELSEWHERE),
        ("ValueError | data_set.py:_load | the audio", Likeness.NONE),
        ("ValueError | data_set.py:_load | the transcript is empty", Likeness.NONE),
        ("crashed | feats | SIGSEGV", Likeness.NONE),
    ],
)
def test_likeness(logged, expected):
    assert likeness(logged, RECORDED) == expected


def test_a_signal_identifies_a_failure_only_in_a_named_program():
    assert likeness(*["crashed | feats | SIGSEGV"] * 2) == Likeness.IDENTICAL
    assert likeness(*["crashed | python | SIGSEGV"] * 2) == Likeness.ELSEWHERE
