"""`init` proposes a project's training command, and `list` and `doctor` know it afterwards."""

import json
import tomllib

import pytest

from oddclip import Session, UsageError
from training_script import call_printed, write_script

ARGPARSE = """
import argparse
parser = argparse.ArgumentParser()
{}
arguments = parser.parse_args()
loss.backward()
"""


def script(*flags, more=""):
    return ARGPARSE.format("\n".join(f"parser.add_argument({each})" for each in flags)) + more


def proposal(project, files):
    for name, text in files.items():
        project.write(name, text)
    new = Session(folder=project.folder).init(dry_run=True)
    assert not (project.folder / "pyproject.toml").exists()
    return new


def test_init_adds_a_command_that_runs_and_loses_nothing(project):
    write_script(project)
    before = "# ours\r\n[project]\r\nname = 'x'  # keep\r\n\r\n"
    before += "[tool.oddclip]\r\nseed = 3\r\n\r\n[tool.z]\r\na = 1\r\n"
    (path := project.folder / "pyproject.toml").write_bytes(before.encode())
    done = project.call("init")
    after = path.read_bytes().decode()
    lines = iter(after.split("\r\n"))
    assert all(line in lines for line in before.split("\r\n"))
    assert tomllib.loads(after)["tool"]["oddclip"] == {
        "seed": 3,
        "steps": ["train"],
        "commands": {"train": {"command": "python train.py --train {nemo} --valid {nemo:valid}"}},
    }
    assert call_printed(project, done.stdout.rpartition("next: ")[2].strip()).returncode == 0
    with pytest.raises(UsageError, match=r"already has a command for train\.py; next: oddclip run train"):
        Session(folder=project.folder).init()
    assert path.read_bytes().decode() == after


@pytest.mark.parametrize(
    "text",
    [
        "[tool]\noddclip = { seed = 1 }",
        "[tool.oddclip]\nsteps = 'train'\ncommands.train = 'python other.py {nemo}'",
        "[tool.oddclip]\ncommands = { train = 'python other.py {nemo}' }",
        "[tool.oddclip.commands]\ntrain = 'python other.py {nemo}'\n[tool.a]\n[tool.oddclip.options]",
    ],
)
def test_init_edits_a_table_of_any_shape_and_the_session_learns_of_it(project, text):
    write_script(project)
    project.write("pyproject.toml", text)
    session = Session(folder=project.folder)
    others = session.catalogue.commands
    new = session.init()
    assert new.step not in others
    assert set(session.catalogue.commands) == {*others, new.step}
    assert [each.command for each in session.list(new.step).steps] == [new.command]
    assert session.settings.steps[-1] == new.step


def test_without_a_script_that_takes_its_data_init_starts_a_toolkit(project):
    project.write("train.py", "def step(batch):\n    return 1.0")
    project.write("evaluate.py", script("'--data'"))
    project.write("broken_train.py", "if __name__ == '__main__':\n  print 'x'")
    project.write("env/pyvenv.cfg", "")
    project.write("env/train.py", script("'--data'"))
    with pytest.raises(UsageError, match="no script here"):
        Session(folder=project.folder).init(dry_run=True)
    assert Session(folder=project.folder).init().step == "my-toolkit/train"


def test_a_shell_script_gives_the_other_arguments_and_a_manifest_the_format(project):
    flags = ["'-c', '--config', required=True", "'--train_data'", "'--cv_data'", "'-b', '--batch_size'"]
    flags += [
        "'--exp-dir'",
        "'--amp', action='store_true'",
        "'--resume'",
        "'--vocab', required=True",
        "'--lr'",
    ]
    shell = """
        config=conf/tiny.yaml
        # python ../bin/train.py --old
        torchrun --nproc_per_node=$gpus ../bin/train.py -c ${config} --amp --lr $lr \\
          --train_data data/train.list -b 64 --resume last.pt 2>&1 | tee log
    """
    files = {"bin/train.py": script(*flags), "egs/run.sh": shell, "egs/conf/tiny.yaml": ""}
    new = proposal(project, files | {"egs/data/train.list": '{"key": "a", "wav": "a.wav", "txt": "b"}'})
    assert new.command == (
        "python bin/train.py --config egs/conf/tiny.yaml --amp --train_data {wenet} --batch_size {count} "
        "--cv_data {wenet:valid} --exp-dir {out} --vocab FILL_IN"
    )
    assert "write a value in place of FILL_IN for --vocab" in new.notes
    assert any("--ranks 2" in note for note in new.notes)


@pytest.mark.parametrize(
    ("line", "row"),
    [
        (
            '{"audio": "a.wav", "sentence": "hi", "dur": 1.5, "lang": "en"}',
            '{"audio": "{path}", "sentence": "{text}", "dur": {duration}, "lang": "en"}',
        ),
        ("wavs/a.wav|0|Hello there.", "{path}|0|{text}"),
        ("a.flac\t2.5\thello", r"{path}\t{duration}\t{text}"),
    ],
)
def test_a_manifest_of_its_own_kind_becomes_a_row(project, line, row):
    new = proposal(project, {"fit.py": script("'manifest', default='a.txt'"), "a.txt": line})
    assert (new.command, new.row) == ("python fit.py {rows}", row)
    session = Session(folder=project.folder)
    assert session.step(session.init().step).command.row == row


def test_the_keys_that_an_imported_reader_uses_become_a_row(project):
    reader = "import json\nrow = json.loads(line)\nload(row['wav_path']), row.get('transcript')"
    files = {
        "kit/train.py": script("'--train-manifest'", more="from .data import read"),
        "kit/data.py": reader,
    }
    new = proposal(project, files | {"README.md": 'Run `python -m kit.train --name "a b"` to train.'})
    assert new.command == "python -m kit.train --name 'a b' --train-manifest {rows}"
    assert new.row == '{"wav_path": "{path}", "transcript": "{text}"}'


def test_flags_may_be_declared_by_what_the_script_imports(project):
    flags = """
        def add_data(parser):
            parser.add_argument("--train_data", required=True)
        def add_decoding(parser):
            parser.add_argument("--beam", required=True)
    """
    files = {"kit/__init__.py": "from .flags import *", "kit/flags.py": flags}
    files["bin/train.py"] = script(more="from kit import add_data\nopen('wav.scp')")
    assert proposal(project, files).command == "python bin/train.py --train_data {kaldi}"


def test_hydra_keys_become_overrides(project):
    source = "import hydra\n@hydra.main(config_path='conf', config_name='asr')\n"
    source += "def main(c): c.fit(c.audio_filepath)"
    config = """
        defaults:
          - data: libri
        model:
          tokenizer: ???  # a folder
          layers:
            - batch_size: 2
        exp_dir: null
    """
    data = "train_ds:\n  manifest_filepath: ???\n  batch_size: 8\nvalidation_ds:\n  manifest_filepath: ???\n"
    new = proposal(project, {"train.py": source, "conf/asr.yaml": config, "conf/data/libri.yaml": data})
    assert new.command == (
        "python train.py data.train_ds.manifest_filepath={nemo} data.train_ds.batch_size={count} "
        "data.validation_ds.manifest_filepath={nemo:valid} model.tokenizer=FILL_IN exp_dir={out}"
    )


def test_hugging_faces_dataclasses_and_speechbrains_hparams(project):
    source = """
        class DataArguments:
            dataset_name: str = field(metadata={})
            train_split_name: str = field(default="train")
            model_name_or_path: str = field()
        if __name__ == "__main__":
            HfArgumentParser((DataArguments, TrainingArguments))
            Trainer(load_dataset(name))
    """
    readme = "```sh\npython run_ctc.py \\\n --model_name_or_path='org/tiny' --do_train --push_to_hub\n```"
    assert proposal(project, {"run_ctc.py": source, "README.md": readme}).command == (
        "python run_ctc.py --model_name_or_path org/tiny --do_train --dataset_name {audiofolder} "
        "--output_dir {out} --per_device_train_batch_size {count}"
    )
    source = "if __name__ == '__main__':\n    load_hyperpyyaml(file); DynamicItemDataset; brain.fit()"
    hparams = "output_folder: out\ndata_folder: !PLACEHOLDER\ntrain_csv: !ref <out>/a.csv\nvalid_csv: b.csv\n"
    new = proposal(project, {"train.py": source, "hparams/asr.yaml": hparams})
    assert new.command == (
        "python train.py hparams/asr.yaml --output_folder {out} --data_folder FILL_IN "
        "--train_csv {speechbrain} --valid_csv {speechbrain:valid}"
    )
    assert "other scripts that train: run_ctc.py" in new.notes


def test_list_and_doctor_know_named_commands(project):
    write_script(project)
    commands = {
        "good": "python train.py {nemo}",
        "moved": "python gone.py {nemo}",
        "absent": "no-such-trainer {nemo}",
        "open": "python train.py {nemo} vocab=FILL_IN",
        "rowless": "python train.py {rows}",
    }
    lines = [f"{name} = {json.dumps(text)}" for name, text in commands.items()]
    project.write("pyproject.toml", "\n".join(["[tool.oddclip.commands]", *lines]))
    assert commands["good"] in project.call("list").stdout
    session = Session(folder=project.folder)
    assert session.doctor("good").checks[-1].status == "ok"
    checks = {each.name: each for each in session.doctor(*commands).checks if each.status == "missing"}
    assert list(checks) == ["moved", "absent", "open", "rowless"]
    for name, words in zip(checks, ["no gone.py", "no program", "FILL_IN", "--row"], strict=True):
        assert words in checks[name].detail


def test_init_takes_the_smallest_config_a_packages_reader_and_the_projects_python(project):
    files = {
        "train.py": script("'--config'", "'--train'", "'--out'", more="from src.data import Clips"),
        "README.md": "python train.py --config big.yaml --out runs\npython train.py --config tiny.yaml",
        "src/data/__init__.py": "from .reading import Clips",
        "src/data/reading.py": "open('wav.scp')",
        ".venv/bin/python": "",
    }
    assert (
        proposal(project, files).command == "python train.py --config tiny.yaml --train {kaldi} --out {out}"
    )
    Session(folder=project.folder).init()
    assert Session(folder=project.folder).settings.python == str(project.folder / ".venv/bin/python")
