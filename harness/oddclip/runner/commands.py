"""How far a training command runs, and what to tell someone whose command fails on healthy clips."""

import hashlib
import os
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from oddclip.clips.clip import SyntheticClip
from oddclip.errors import UsageError
from oddclip.files.paths import cache_folder
from oddclip.judge.verdict import Judgement, Reason, Verdict
from oddclip.runner.options import COMMAND_SETTINGS
from oddclip.runner.orders import Goal, Order, stage
from oddclip.runner.settings import Settings
from oddclip.runtimes.facts import Training
from oddclip.runtimes.staging import remove_tree
from oddclip.toolkits.toolkit import Command, Step

_MOST_OVERDUE = 16


def settled(command: Command, settings: Settings) -> Command:
    """With the caller's flags, else its own values, else the project's."""
    values = {name: getattr(settings, name) for name in COMMAND_SETTINGS}
    own = {name for name in COMMAND_SETTINGS if name not in settings.given and getattr(command, name)}
    command = replace(command, **{name: value for name, value in values.items() if name not in own})
    if "rows" in command.forms and command.row is None:
        raise UsageError("{rows} needs a template for its lines; give one, such as --row '{path}|{text}'")
    return command


def goal_for(order: Order, command: Command, healthy: Training | None) -> Goal:
    """`healthy` is what the control did, and None for the control itself, which gets all its time."""
    clips = order.clips if order.phase == "train" else order.healthy
    # A long clip may be cut into chunks, each a batch of its own.
    seconds = sum(clip.samples / clip.rate if isinstance(clip, SyntheticClip) else 30 for clip in clips)
    goal = Goal(order.phase, command.updates, 2 * len(clips) + 2 + int(seconds / 2), _MOST_OVERDUE)
    if healthy is None:
        return goal
    size = len(order.clips) + len(order.healthy)
    return replace(
        goal,
        most_overdue=_MOST_OVERDUE if healthy.updates else 0,
        most_barren=(healthy.most_barren + 4) * (size + 2) + int(seconds),
        most_backwards=healthy.backwards * (size + 2),
    )


def keep_data(order: Order, step: Step, python: str | None, shared: Path | None) -> tuple[str, str]:
    """Writes the order's data where it stays. Returns the shell line that runs on it, and a note on it.

    `shared` is the folder that the toolkit's setup filled.
    """
    from filelock import FileLock

    name = hashlib.sha256(ascii((step.id, order.code, order.phase, order.ranks)).encode()).hexdigest()[:10]
    folder = cache_folder() / "controls" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        remove_tree(folder)
        if shared and step.toolkit.setup:
            shutil.copytree(shared, folder / "shared", symlinks=True)
            folder /= "data"
        request = stage(order, folder, step.toolkit)[1]
        lines = [f"its data is kept in {folder}", *filter(None, [_first_row(request["words"], folder)])]
    variables = [f"{name}={shlex.quote(value)}" for name, value in request["variables"].items()]
    programs = os.path.dirname(python or "")
    if programs and programs != os.path.dirname(shutil.which("python") or ""):
        variables.insert(0, f'PATH={shlex.quote(programs)}:"$PATH"')
    place = [] if request["cwd"] == str(Path.cwd()) else ["cd", shlex.quote(request["cwd"]), "&&"]
    launcher = [f"torchrun --standalone --nproc-per-node {order.ranks} --no-python"] if order.ranks else []
    before = [word for each in request["prepare"] for word in (*variables, shlex.join(each), "&&")]
    return " ".join([*place, *before, *variables, *launcher, shlex.join(request["words"])]), "; ".join(lines)


def _first_row(words: list[str], folder: Path) -> str | None:
    named = (
        Path(found) for word in words for found in re.findall(rf"{re.escape(str(folder))}/[^,\]]+", word)
    )
    for path in named:
        tables = [path / "train" / "metadata.jsonl", path / "metadata.csv", path / "text", path]
        if (table := next(filter(Path.is_file, tables), None)) and table.suffix != ".gz":
            first = table.read_text(errors="replace").partition("\n")[0].replace(f"{folder}/", "")
            return f"{table.relative_to(folder)} starts with {first[:300]}"
    return None


_UNKNOWN_LETTER = (
    r"KeyError: (['\"].['\"])|(?i:unknown (?:token|symbol|char)|out.of.vocab|not in (?:the )?vocab"
    r"|substring not found|' is not in list)"
)
_OTHER_RATE = r"(?i)sampl\w* ?rate|\d ?k?Hz"
# The first that matches the error, or the end of the log, names the cause. `{0}` is the pattern's group.
_CAUSES = (
    (
        r"No module named '([\w.]+)'",
        "This Python has no {0}. Name the one that you train with, as in --python .venv/bin/python.",
    ),
    (
        r"(?i)gaierror|name resolution|connection ?(?:error|refused)|urlopen error|offline ?mode|max retries"
        r"|couldn't (?:connect|reach)|network is unreachable|HfHubHTTPError|Couldn't find a module script",
        "It wants the network. Fetch the model or the metric once by hand, or point the command at a local "
        "copy; in a container, give --network.",
    ),
    (
        r"Could not load libtorchcodec|lib(?:av[a-z]+|swresample)\.so[.\d]*: cannot open shared object",
        "torchcodec, through which torchaudio and datasets decode, finds no FFmpeg that fits it. Install "
        "FFmpeg's libraries, as with `apt install ffmpeg`, and the torchcodec that goes with this torch.",
    ),
    (
        r"(\S+): cannot open shared object file",
        "Install {0}, or put its folder on LD_LIBRARY_PATH.",
    ),
    (
        r"(?i)not compiled with CUDA|no CUDA GPUs|no NVIDIA driver|supported gpu backend"
        r"|GPUs? (?:is |are )?not avail",
        "It asks for a GPU. Pass {{device}} to the flag that chooses one, or give --device cuda.",
    ),
    (
        r"SyncBatchNorm (?:layers only work|expected input tensor)",
        "Synchronized batch norm needs a GPU. Turn it off in the command, or give --device cuda.",
    ),
    (
        r"`devices` selected with `CPUAccelerator`|does not match the world size",
        "Its number of devices is not the number of copies that were started. Pass {{ranks}} for it.",
    ),
    (
        r"Unknown split ([\"'][^\"'\n]+[\"'])",
        "It asks for the split {0}. Tell it to train on `train` alone, and to evaluate on `validation`.",
    ),
    (
        r"variable (?:RANK|WORLD_SIZE|MASTER_\w+) expected|KeyError: '(?:(?:LOCAL_)?RANK|WORLD_SIZE)'",
        "It expects to be started by torchrun. Give --ranks 1, or more.",
    ),
    (
        r"error: ((?:unrecognized arguments|the following arguments|argument -)[^\n]*)",
        "Its own parser refuses the command line: {0}.",
    ),
    (
        r"(?i)(?:no such file|not found|does ?n.t exist|can.t load|cannot (?:open|find))[^\n]*"
        r"(?:vocab|token|\bbpe|lexicon|units|\bdict\b|\.model\b)"
        r"|(?:vocab|token|\bbpe|lexicon|units)[^\n]*(?:no such file|not found|does ?n.t exist)",
        "Its vocabulary or tokenizer is missing. oddclip writes only clips and transcripts: build it once, "
        "as your recipe does, and pass its path.",
    ),
    (
        _UNKNOWN_LETTER,
        "Its vocabulary lacks a letter of the made-up transcripts, which are in a to z. List the letters "
        "that it knows with --alphabet.",
    ),
    (
        r"KeyError: ['\"]([^'\"\n]{2,40})['\"]"
        r"|(?i:column|key|field)\w* ['\"]([^'\"\n]{2,40})['\"] (?:not found|doesn't)"
        r"|column_name (\w{2,40}) not found",
        "It looks for a column {0!r}, which the data lacks. Tell the script the columns that are there, take "
        "another placeholder, or write the rows yourself with {{rows}} and --row.",
    ),
    (
        r"JSONDecodeError|values to unpack|IsADirectoryError|NotADirectoryError",
        "It reads its data in another format. Take another placeholder, or write the rows yourself with "
        "{{rows}} and --row.",
    ),
    (
        r"No such file or directory: ['\"]([^'\"\n]+)|can't open file ['\"]([^'\"\n]+)",
        "There is no {0}. Relative paths start where oddclip was called, or for a named command at its file.",
    ),
    (
        _OTHER_RATE,
        "The healthy clips are 3 s at 16 kHz. Name the command under [tool.oddclip.commands] and give it "
        'others, as in control = ["3s,rate=22050,count=4"].',
    ),
)


def is_sure_to_fail_again(judgement: Judgement) -> bool:
    """Whether the control failed for a known cause that a fresh process would meet too, after its imports."""
    has_error = bool(judgement.chain) and not judgement.is_of_an_import
    return has_error and likely_cause(judgement, None, "") is not None


def needs_other_words(judgement: Judgement) -> bool:
    """Whether the control failed for a known cause that lies in the command, and not in the clips."""
    said = _words_of(judgement)
    first = next((pattern for pattern, _ in _CAUSES if re.search(pattern, said)), None)
    return first not in (None, _UNKNOWN_LETTER, _OTHER_RATE)


def _words_of(judgement: Judgement) -> str:
    return "\n".join(f"{error.type}: {error.message[-3000:]}" for error in judgement.chain)


def likely_cause(judgement: Judgement, training: Training | None, log: str) -> str | None:
    """Why a command's control probably failed, and what to do."""
    said = _words_of(judgement)
    if judgement.code == Reason.TIME_LIMIT:
        if re.search(_CAUSES[1][0], log):
            return _CAUSES[1][1]
        if training is None:
            return (
                "No update was seen within the time. If it does not use torch, let it stop by itself or give "
                "--loss PATTERN; if it prepares or downloads first, do that once by hand, or raise --timeout."
            )
        if training.backwards and not training.validated:
            return "It trains, and got no further. Have it validate after each epoch, or raise --timeout."
        return (
            "No update was made within the time. A batch size above the number of clips with drop_last gives "
            "no batch: pass {count} for it. Or it waits for a download, or needs a longer --timeout."
        )
    if judgement.code == Reason.NO_UPDATE:
        return (
            "A batch size above the number of clips with drop_last gives no batch: pass {count} for it. Or a "
            "filter removed the healthy clips, which are 3 s at 16 kHz, or the command is not set to do this."
        )
    if judgement.verdict == Verdict.NONFINITE:
        return (
            "The checkpoint may lack weights, which then stay uninitialised; or the transcripts have more "
            "tokens than the model has frames; or half precision overflows."
        )
    for pattern, cause in _CAUSES:
        if found := re.search(pattern, said or log[-3000:]):
            return cause.format(next(filter(None, found.groups()), ""))
    return None
