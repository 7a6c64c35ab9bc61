"""Unmodified training scripts on real torch: when they are stopped, what is seen, phases and ranks."""

import re
from dataclasses import replace

import pytest

from oddclip.clips.spec import parse_clips
from oddclip.runner.explanation import explain
from oddclip.runner.job import Job
from oddclip.runner.running import Runner
from oddclip.runner.settings import Settings
from oddclip.toolkits.commands import command_step
from user_project import Project

SCRIPT = """
import argparse, itertools, json, os
import soundfile, torch
from torch import distributed

parser = argparse.ArgumentParser()
parser.add_argument("train"), parser.add_argument("valid")
for name, default in (("batch", 2), ("accumulate", 1), ("loaders", 0)):
    parser.add_argument(f"--{name}", type=int, default=default)
for name in ("tell", "drop-last", "no-loader", "no-validation"):
    parser.add_argument(f"--{name}", action="store_true")
flags = parser.parse_args()

def collate(rows):
    waves = [torch.tensor(soundfile.read(row["audio_filepath"], dtype="float32")[0]) for row in rows]
    return torch.nn.utils.rnn.pad_sequence([wave.view(len(wave)) for wave in waves], True)[:, None], rows

def batches(rows):
    if flags.no_loader:
        return (collate(rows[at : at + flags.batch]) for at in range(0, len(rows), flags.batch))
    return torch.utils.data.DataLoader(
        rows, flags.batch, collate_fn=collate, num_workers=flags.loaders, drop_last=flags.drop_last
    )

rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
net = model = torch.nn.Conv1d(1, 4, 400, 160)
net(torch.zeros(9, 1, 400))  # as constructors do, to learn a shape
if ranks > 1:
    distributed.init_process_group("nccl")
    model = torch.nn.parallel.DistributedDataParallel(net)
optimizer, count = torch.optim.SGD(net.parameters(), 0.1), itertools.count(1)
rows = []
for row in list(map(json.loads, open(flags.train)))[rank::ranks]:
    if row["duration"] < 10:
        rows.append(row)
    elif flags.tell:
        print("skipping", row["audio_filepath"], "as it is too long")
while True:
    for waves, _ in batches(rows):
        model(waves).square().mean().backward()
        if next(count) % flags.accumulate == 0:
            optimizer.step()
            optimizer.zero_grad()
    if flags.no_validation:
        break
    with torch.no_grad():
        for waves, valid in batches(list(map(json.loads, open(flags.valid)))):
            print("errors", net(waves).argmax(1).count_nonzero().item() / len(valid[0]["text"]))
    if ranks > 1:
        distributed.barrier()
"""
TRAIN = "python train.py {nemo} {nemo:valid}"


@pytest.fixture(scope="module")
def run(tmp_path_factory, torch_python):
    project = Project(tmp_path_factory.mktemp("commands"))
    project.write("train.py", SCRIPT)
    project.write("run.sh", 'export PYTHONPATH="$PWD"\npython train.py "$@" 2>&1 | tee train.log')
    with (
        pytest.MonkeyPatch.context() as patch,
        Runner(Settings(python=torch_python, base=project.folder)) as runner,
    ):
        patch.setenv("ODDCLIP_CACHE", str(project.folder.parent / "cache"))

        def run(command, clips, **job):
            step = command if not isinstance(command, str) else command_step(command, project.folder)
            return runner.run_job(Job(step, parse_clips(clips.split()), **job))

        run.folder = project.folder
        yield run


@pytest.mark.parametrize(
    ("flags", "clips", "verdict", "updates"),
    [
        ("", "2s,count=5", "trained", 3),
        ("", "2s,count=4 399", "crashed", 2),
        ("", "2s 11s", "dropped", 1),
        ("", "11s", "dropped", 0),
        ("--tell", "2s 11s", "filtered", 1),
        ("--tell", "11s", "filtered", 0),
        ("--drop-last", "2s,count=3", "dropped", 1),
        ("--accumulate 4", "2s,count=2", "trained", 1),
        ("--accumulate 99", "2s,count=2", "trained", 0),
        ("--accumulate 99", "2s,signal=nan 2s", "nonfinite", 0),
        ("--no-loader", "2s,count=5", "trained", None),
        ("--no-loader", "2s,count=4 399", "crashed", 2),
        ("--loaders 1", "2s,count=3", "trained", 2),
        ("--loaders 1", "2s,channels=2", "crashed", 0),
    ],
)
def test_an_endless_script_is_stopped_once_every_clip_has_trained(run, flags, clips, verdict, updates):
    result = run(f"{TRAIN} {flags}", clips)
    assert (result.verdict, result.isolation) == (verdict, "fork"), explain(result)
    assert updates in (None, result.updates)


def test_a_script_that_never_fills_its_accumulation_is_probed_all_the_same(run):
    result = run(f"{TRAIN} --accumulate 99", "2s,rate=8000")
    assert result.verdict == "misread", explain(result)
    assert any("no update" in note for note in result.notes)


def test_a_sampler_that_goes_by_duration_does_not_hide_a_rate_that_is_ignored(run):
    bucketed = SCRIPT.replace('    if row["duration"] < 10:', '    if 1.5 < row["duration"] < 3.5:')
    (run.folder / "bucketed.py").write_text(bucketed)
    result = run("python bucketed.py {nemo} {nemo:valid}", "2s,count=2,rate=48000")
    assert result.verdict == "misread", explain(result)


COPYING = """
import json, sys
import soundfile, torch

class Model(torch.nn.Conv1d):
    def forward(self, waves):
        return super().forward(torch.cat([waves, waves * 0.9])[:, None]).permute(2, 0, 1).log_softmax(2)

rows, model = list(map(json.loads, open(sys.argv[1]))), Model(1, 3, 400, 160)
waves = [torch.tensor(soundfile.read(row["audio_filepath"], dtype="float32")[0]) for row in rows]
scores, lengths = model(torch.stack(waves)), [len(row["text"]) for row in rows] * 2
labels, frames = torch.ones(sum(lengths), dtype=torch.long), [len(scores)] * len(lengths)
torch.nn.functional.ctc_loss(scores, labels, frames, lengths, zero_infinity=True).backward()
torch.optim.SGD(model.parameters(), 0.1).step()
"""


def test_an_augmenters_copies_of_a_zeroed_clip_count_once(run):
    (run.folder / "copying.py").write_text(COPYING)
    result = run("python copying.py {nemo}", "1s,chars=150 1s,count=2")
    assert result.reason.startswith("the CTC loss of 1 clip was infinite"), explain(result)


def test_a_script_that_filtered_every_clip_is_stopped_after_a_few_empty_epochs(run):
    script = SCRIPT.replace(
        "    for waves, _ in batches(rows):", "    print('an epoch')\n    for waves, _ in loader:"
    )
    (run.folder / "starved.py").write_text(
        script.replace("while True:", "loader = batches(rows)\nwhile True:")
    )
    result = run("python starved.py {nemo} {nemo:valid}", "11s")
    assert (result.verdict, result.log.count("an epoch")) == ("dropped", 3), explain(result)


def test_updates_lets_it_go_further(run):
    step = command_step(TRAIN, run.folder)
    assert run(replace(step, command=replace(step.command, updates=7)), "2s,count=2").updates == 7


def test_a_script_that_never_gets_a_batch_is_told_about_count(run):
    result = run(f"{TRAIN} --batch 32 --drop-last --no-validation", "2s")
    assert (result.verdict, "pass {count}" in result.reason) == ("error", True)


def test_odd_clips_go_into_one_set_only(run):
    verdicts = [run(TRAIN, "2s,chars=0 2s", phase=phase).error_type for phase in ("train", "valid")]
    assert verdicts == [None, "ZeroDivisionError"]
    passed = run(TRAIN, "11s 2s", phase="valid")
    assert (passed.verdict, passed.phase) == ("trained", "valid")


def test_a_script_that_does_not_validate_cannot_pass_validation(run):
    result = run(f"{TRAIN} --no-validation", "2s", phase="valid")
    assert (result.verdict, "no validation followed" in result.reason) == ("error", True)


def test_ranks_share_the_dataset(run):
    result = run(TRAIN, "2s,count=4", ranks=2)
    assert (result.verdict, result.ranks, result.used) == ("trained", 2, 4), explain(result)


def test_a_control_that_failed_on_ranks_is_run_by_hand_on_as_many(run):
    result = run(f"{TRAIN} --no-such-flag", "2s", ranks=2)
    assert "torchrun --standalone --nproc-per-node 2 --no-python python train.py" in result.command
    assert not any("process group" in note for note in result.notes)


def test_the_rank_that_failed_first_decides(run):
    result = run(TRAIN, "2s 399", ranks=2)
    assert "Kernel size" in result.message
    assert "rank 1 failed first" in result.notes


@pytest.mark.parametrize("clips", ["11s 2s 11s 2s", "2s", "2s,count=5"])
def test_ranks_that_fall_out_of_step_are_hung_with_their_last_collectives(run, clips):
    result = run(TRAIN, clips, ranks=2)
    assert result.reason_code == "ranks_out_of_step", explain(result)
    assert re.search(r"rank 0 .* after \d+ updates?; rank 1 .* after \d+ updates?", result.reason)
    assert "rank 1 waits in barrier" in result.reason or "rank 0 waits in barrier" in result.reason


@pytest.mark.parametrize("launcher", ["sh run.sh", "torchrun --nproc-per-node 2 train.py"])
def test_the_watch_reaches_through_a_launcher(run, launcher):
    result = run(f"{launcher} {{nemo}} {{nemo:valid}}", "2s,count=3 2s,signal=nan", probes=False)
    assert result.verdict == "nonfinite", explain(result)
    assert not (run.folder / "train.log").exists()
