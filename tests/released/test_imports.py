"""What release 0.1.0's scripts import, called at the same paths and as they call it."""

import dataclasses
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from oddclip.cases.case import Case
from oddclip.clips.clip import Recording
from oddclip.clips.spec import format_clips, parse_clips
from oddclip.clips.staging import stage_clips
from oddclip.environments.prepare import prepare_environment
from oddclip.errors import HarnessError, OddclipError, UnavailableError, UsageError, from_system, suggest
from oddclip.files.atomic import write_text
from oddclip.judge.result import Result
from oddclip.judge.verdict import Verdict
from oddclip.known.failure import Failure
from oddclip.known.file import read_failures
from oddclip.plugin.flags import add_flags
from oddclip.reports.results_file import read_results
from oddclip.runner.launching import plan_for
from oddclip.runner.results import flags_to_repeat, try_command
from oddclip.runner.runner import Runner
from oddclip.runner.selection import all_cases, select_trials
from oddclip.runner.settings import Settings
from oddclip.runtimes.runtime import WORKER_FOLDER
from oddclip.toolkits.catalogue import Catalogue
from oddclip.toolkits.loose import loose_step
from oddclip.toolkits.toolkit import Release, Step, Toolkit
from released.surface import STEP, STORED, read
from user_project import eventually

SETTINGS = {
    "runtime": "docker",
    "device": "cuda",
    "python": "python3",
    "image": "an-image",
    "requirements": ("numpy",),
    "release": "1.0",
    "isolation": "process",
    "timeout": 5.0,
    "memory": 1 << 30,
    "seed": 4,
    "options": {"gain": 2},
    "alphabet": "xyz",
    "strict": True,
    "network": True,
    "toolkit_folders": (Path("toolkits"),),
    "case_paths": (Path("cases"),),
    "installs": {"eesen": "build"},
    "known": Path("known.toml"),
    "steps": (STEP,),
    "base": Path("/project"),
    "worker": 1,
}


def test_settings_take_every_field_by_name_and_in_order():
    settings = Settings(*SETTINGS.values())
    assert settings == Settings(**SETTINGS)
    assert {name: getattr(settings, name) for name in SETTINGS} == SETTINGS
    assert dataclasses.replace(settings, seed=9) == Settings(**SETTINGS | {"seed": 9})


def test_verdicts_keep_their_names_and_meanings():
    passing, defects = ["trained", "rejected", "filtered"], ["crashed", "nonfinite", "dropped", "hung", "oom"]
    for name in [*passing, *defects, "error", "skipped"]:
        verdict = Verdict(name)
        assert Verdict[name.upper()] == verdict == verdict.value == str(verdict) == name
        assert (verdict.passes, verdict.is_defect) == (name in passing, name in defects)


def test_a_result_takes_every_field_by_name_and_in_order():
    for values in read(str(STORED / "run.json"))["results"]:
        result = Result.from_json(values)
        fields = values | {"verdict": Verdict(values["verdict"])}
        assert Result(**fields) == Result(*fields.values()) == result
        assert dataclasses.asdict(result).items() >= values.items()
        assert Result.from_json(json.loads(json.dumps(result.to_json()))) == result
        assert dataclasses.replace(result, test=None).test_id == f"{STEP}::{values['case']}"


def test_a_result_asserts():
    rejected = Result(Verdict.REJECTED, "a check", "too short")
    rejected.assert_passes()
    rejected.assert_rejected(match="short")
    with pytest.raises(AssertionError, match="long"):
        rejected.assert_rejected("long")
    with pytest.raises(AssertionError):
        Result(Verdict.CRASHED, "no check").assert_passes()
    assert rejected.passed
    assert not dataclasses.replace(rejected, objection="it trained before").passed


def test_errors_keep_their_statuses():
    kinds = (OddclipError, UsageError, HarnessError, UnavailableError)
    assert [kind("why").exit_status for kind in kinds] == [3, 2, 3, 2]
    assert all(issubclass(kind, OddclipError) and str(kind("why")) == "why" for kind in kinds)
    assert isinstance(from_system(error=OSError(13, "Permission denied", "a.wav")), UsageError)
    assert "nemo" in suggest(wrong="nmeo", choices=["nemo", "kaldi"])
    with pytest.raises(UsageError):
        parse_clips(["1s,colour=red"])


def test_clips_are_parsed_formatted_and_staged(stored):
    clips = parse_clips(specs=["100ms,count=2", "1.wav"], base=stored.folder)
    assert isinstance(clips[2], Recording)
    assert format_clips(clips[:2]) == ["1600,count=2"]
    staged = stage_clips(clips, Path("staged", "0", "clips"), seed=0, alphabet="abc")
    described = json.loads(json.dumps([vars(clip) for clip in staged]))
    assert [clip["samples"] for clip in described] == [1600, 1600, 300]
    assert all(Path("staged/0/clips", clip["file"]).is_file() for clip in described)
    assert not stage_clips((), Path("staged", "1", "clips"), seed=0, alphabet="abc")


def test_a_runner_takes_all_its_arguments(project):
    project.step("def step(batch):\n    return batch.options['a'] + batch.options.get('b', 0) + batch.seed\n")
    step = loose_step(STEP, project.folder)
    settings = Settings(base=project.folder, timeout=30)
    with Runner(settings=settings, progress=print, many_steps=False) as runner:
        assert runner.settings == settings
        result = runner.run(step, parse_clips(["1s"]), {"b": 20}, None, 300, control_options={"a": 1})
        assert (result.verdict, result.loss) == (Verdict.TRAINED, 321)
        runner.close()
        result = runner.run(
            step=step, clips=step.control, options=None, release=None, seed=1, control_options={"a": 1}
        )
        assert result.loss == 2


def test_a_runner_takes_recordings(stored):
    clips = [Recording(stored.folder / f"{number}.wav", text="a", duration=None) for number in (0, 1)]
    assert clips[1].path == stored.folder / "1.wav"
    with Runner(Settings()) as runner:
        assert runner.run(Catalogue.open().step(STEP), clips).verdict.value == "crashed"


def test_a_runner_gives_lines_to_its_callback(project):
    step = project.step("PID = os.getpid()\ndef step(batch):\n    return 1 / (os.getpid() == PID)\n")
    lines = []
    with Runner(Settings(base=project.folder), lines.append) as runner:
        assert runner.run(step, parse_clips(["1s"])).isolation == "process"
    assert any(line.startswith(STEP) and "process" in line for line in lines)


def test_a_runner_of_many_steps_passes_over_other_steps_options():
    step = Catalogue.open([STORED / "started"]).step("started/train")
    settings = Settings(options={"hop": 80, "other": 1})
    with Runner(settings, many_steps=True) as runner:
        assert runner.options_for(step) == {"hop": 80}
    with Runner(settings) as runner, pytest.raises(UsageError, match="other"):
        runner.options_for(step)


def test_another_thread_interrupts_a_runner(project):
    began = project.folder / "began"
    step = project.on_short_clips(f"open({str(began)!r}, 'w').close()\ntime.sleep(60)")
    with Runner(Settings(base=project.folder)) as runner:
        thread = threading.Thread(target=lambda: eventually(began.exists) and runner.interrupt())
        thread.start()
        with pytest.raises(KeyboardInterrupt):
            runner.run(step, parse_clips(["100"]))
        thread.join()


def test_a_catalogue_takes_all_its_arguments():
    catalogue = Catalogue.open(folders=[STORED / "started"], base=STORED)
    own = Catalogue(folders={"started": catalogue.folders["started"]}, base=STORED)
    assert list(own.steps) == [step.id for step in catalogue.steps_named(names=["started"])]
    assert own.toolkits == {"started": catalogue.toolkit(name="started")}
    assert isinstance(catalogue.step(name=STEP), Step)
    nemo = Catalogue.open().toolkits["nemo"]
    pins = (*nemo.releases[0].pypi, *nemo.releases[0].pypi_no_deps)
    assert not nemo.install
    assert any(pin.startswith(nemo.package) for pin in pins)


def test_known_failures_and_cases_give_what_the_manual_is_generated_from(tmp_path):
    toolkit = Catalogue.open().toolkit("transformers")
    cases = {case.id: case for case in all_cases(Settings())}
    failures = read_failures(toolkit.folder / "known.toml")
    assert all(isinstance(each, Failure) and each.step.startswith("transformers/") for each in failures)
    assert any(each.scope.release == toolkit.releases[0].name and each.cause for each in failures)
    assert any(each.upstream for each in failures)
    assert all(isinstance(cases[name], Case) for each in failures for name in each.cases)
    case = cases["transformers-15366"]
    assert (case.source.stem, case.twin_of, case.report.reproduced) == (case.id, None, True)
    assert isinstance(case.releases, tuple)
    flags = flags_to_repeat(Settings(seed=3), {"gain": 2}, None)
    command = try_command(STEP, format_clips(parse_clips(["399"])), flags)
    write_text(tmp_path / "page.md", command)
    assert (tmp_path / "page.md").read_text() == f"oddclip try {STEP} 399 --seed 3 -o gain=2"


def test_trials_and_results_give_what_the_benchmarks_read():
    cases = [trial.case for trial in select_trials(["transformers/wav2vec2-ctc"], Settings())]
    assert len([case.clips for case in cases if not case.report]) >= 90
    verdicts = {each.test: (each.verdict, each.signature) for each in read_results(STORED / "run.json")}
    assert verdicts[f"{STEP}::net-silence"] == (Verdict.NONFINITE, "nonfinite | loss")


def test_a_plan_gives_the_variables_of_a_worker():
    step = Catalogue.open().step("mxnet/ctc")
    variables = dict(plan_for(step, step.releases[0], {}, Settings()).variables)
    assert variables.items() >= {"PYTHONHASHSEED": "0", **step.toolkit.env}.items()


def test_an_environment_is_prepared(tmp_path):
    release = Release("1", tmp_path / "no-lock", python="3.12", conda=("actionlint",))
    toolkit = Toolkit("actionlint", tmp_path, releases=(release,))
    for environment in (
        prepare_environment(toolkit, None, progress=print),
        prepare_environment(toolkit, release, python=sys.executable, requirements=(), progress=print),
    ):
        assert environment.python.samefile(sys.executable)
        assert "PATH" in os.environ | environment.variables


def test_the_worker_is_imported_from_its_folder():
    code = f"import sys; sys.path.insert(0, sys.argv[1]); import {WORKER_FOLDER.name}.batch"
    assert subprocess.run([sys.executable, "-c", code, WORKER_FOLDER.parent]).returncode == 0


def test_flags_are_added_without_a_prefix():
    parser = pytest.Parser(_ispytest=True)
    add_flags(parser.getgroup("oddclip"), "--", without=("strict", "only", "html"))
    options, unknown = parser.parse_known_and_unknown_args(["--seed=3", "--record", "--html=page"])
    assert (int(options.oddclip_seed), options.oddclip_record, unknown) == (3, True, ["--html=page"])


def test_the_fixture_is_built_from_a_config_or_asked_for(stored):
    stored.write(
        "test_own.py",
        """
        from pathlib import Path

        from oddclip.plugin.fixture import Oddclip
        from train import step

        def test_fixture(oddclip):
            assert isinstance(oddclip, Oddclip)
            result = oddclip.run(step, 400, "1s", Path("0.wav"), options={"a": 1}, release=None, seed=2)
            result.assert_passes()
            assert (result.seed, result.options) == (2, {"a": 1})

        def test_built(pytestconfig):
            Oddclip(config=pytestconfig).run("train.py:step", "1s,channels=2").assert_rejected("mono")
        """,
    )
    done = stored.pytest("test_own.py")
    assert "2 passed" in done.stdout, done.stdout
