"""What usually lies behind an error: a kind of clip, or a fault that is not about the data at all."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from oddclip.judge.verdict import Judgement, Verdict
from oddclip.logs.chain import Error
from oddclip.logs.python import is_aftermath

_ALL_SHORT = " Padding hides it beside a longer clip, so it strikes when a whole batch is short."
_NOT_FINITE = (
    "Digital silence, NaN samples in a float file, or a transcript with more labels than its clip has frames."
)
_SEGMENT = (
    "A clip shorter than the segment that is cut from it for training, or with fewer frames than stated."
)

# What kinds of clip lie behind the back ends' usual errors. The first that matches wins.
_HINTS = (
    (
        r"Kernel size can't be greater|Output size is too small|kernel size exceed"
        r"|ConvolutionNdForwardOutputDim",
        "A clip too short for a convolution: earlier strides left fewer frames than its kernel spans."
        + _ALL_SHORT,
    ),
    (
        r"mask_?length|larger sample than|cannot sample n_sample",
        "A clip with fewer frames than the masking or the sampling of negatives needs." + _ALL_SHORT,
    ),
    (
        r"window size|window shape cannot|Padding size should be less|n_fft"
        r"|maximum size for tensor at dimension|(?:Buffer|Input) is too short",
        "A clip shorter than one window of the feature extractor, or empty. Channels that were taken for "
        "time look the same, so check for stereo files too.",
    ),
    (
        r"more than 1 value per channel|more than 1 spatial element",
        "A batch of one clip, such as the last of an epoch, or a clip of a single frame: normalisation "
        "has one value to work with.",
    ),
    (
        r"stack expects each tensor|same number of dimensions|Sizes of tensors must match|inhomogeneous shape"
        r"|Expected \dD|Given groups=|could not (?:be )?broadcast",
        "Clips that differ in a way that the batching does not expect: most often a stereo file among "
        "mono ones, else another sampling rate or an unpadded length.",
    ),
    (
        r"Not enough time for target|(?:input|target|logit)_?lengths|[Ll]abels?'? (?:sequence )?length",
        "A transcript that does not fit: too long for its clip's frames or for the model, or empty.",
    ),
    (
        r"device-side assert|index out of (?:range in self|bounds)|[Ll]abel values must"
        r"|srcIndex <|< n_classes",
        "An index out of range: a character outside the vocabulary, or a clip or transcript longer than "
        "the model's table of positions.",
    ),
    (
        r"Error opening|[Ff]ormat not recogni|RIFF|only PCM|[Ff]ailed to (?:open|decode|load audio)"
        r"|Data too short|LibsndfileError|NoBackendError",
        "A file that the reader cannot decode: empty, cut short, not audio, or in an encoding that it lacks.",
    ),
    (
        r"division by zero|zero-size array|out of bounds for \w+ \d+ with size 0|non-zero size|of 0 elements"
        r"|empty (?:sequence|range|Tensor)|non-empty|rows == 0|negative dimension|num_samples=0",
        "Something empty: a clip of no samples or no frames, an empty transcript, or a batch from which "
        "every clip was filtered.",
    ),
    (
        r"size of tensor a",
        "Two lengths that should agree: a clip or transcript longer than the model's table of positions, "
        "or a count of frames that is off by one at certain lengths.",
    ),
    (
        r"is invalid for input of size|shape mismatch",
        "Code that takes all clips, or all batches, to have equally many frames or masked steps. Look for"
        " unequal lengths and for digital silence.",
    ),
    (r"(?i)\bnan\b|not finite|non-?finite|input_val >= zero|should be between 0 and 1", _NOT_FINITE),
    (r"must match the existing size \(0\)", _SEGMENT),
    (
        r"expanded size of the tensor|(?i:audio (?:features|tokens) .{0,40}(?:do not|mis) ?match)",
        "A clip that does not fit the room made for it: a count of frames or of audio tokens that is off at "
        "certain lengths, a row without audio, or a stereo file.",
    ),
    (
        r"JSONDecodeError|UnicodeDecodeError",
        "A manifest or a transcript that cannot be read: a blank or broken line, two rows on one line, or "
        "another encoding. `oddclip check` names the line.",
    ),
    (
        r"(?i)No such file.{0,400}\.(?:wav|flac|mp3|ogg|opus)\b",
        "A row whose audio is not there, often because its path is relative to another folder.",
    ),
    (
        r"maximum recursion depth",
        "A loader that swaps each clip that it refuses for another, and refuses all: too short or too long.",
    ),
    (
        r"Error running command",
        "No kind of clip in itself: this line hides the real exception, which is often a failed "
        "allocation. Try a smaller minibatch.",
    ),
)
_MEMORY = "A very long clip, or many long ones in a batch: every clip is padded to the longest."
_KILLED = (
    "The system kills a process that takes too much memory, and says so only in its own log (`dmesg`, or "
    f"`sacct` under Slurm). {_MEMORY}"
)
_STALL = (
    "Uneven ranks: one ran out of batches, or skipped one, while the others waited for it. Look for shards "
    "of unequal size, a filter that runs after sharding, and a clip that takes long to load. If a rank "
    "crashed, its own log has the cause."
)
_AFTERMATH = (
    "No kind of clip in itself: this error follows from another, which the text does not hold. Look further "
    "up, and give triage the logs of all ranks and jobs."
)


def hint_for(judgement: Judgement, others: Iterable[Error]) -> str | None:
    """`others` are the log's other errors, of which a kernel's assertion says what its error does not."""
    error = judgement.error
    if judgement.verdict in (Verdict.OOM, Verdict.HUNG):
        return _MEMORY if judgement.verdict == Verdict.OOM else _STALL
    if judgement.verdict == Verdict.NONFINITE:
        return _NOT_FINITE
    if error and (error.signal == "SIGKILL" or is_aftermath(error)):
        return _KILLED if error.signal else _AFTERMATH
    asserted = "device-side assert" in judgement.message
    messages = [each.message for each in others if asserted and each.type == "NativeAssertion"]
    messages += [f"{each.type}: {each.message}" for each in (error, *judgement.chain) if each]
    caller = " ".join(frame.function for frame in error.frames[-2:]) if error else ""
    if "segment" in caller and re.search(r"size|shape", judgement.message):
        return _SEGMENT
    found = (hint for each in messages for pattern, hint in _HINTS if re.search(pattern, each[:2000]))
    return next(found, None)


class Fault(NamedTuple):
    """What is wrong with the machine, the installation or the settings, and a command that shows it."""

    pattern: str  # in "Type: message"
    meaning: str
    command: str


_FAULTS = (
    Fault(
        r"shared memory|/dev/shm|</torch_\w+>|killed by signal: Bus",
        "The loader's workers ran out of shared memory. Give the container more (--shm-size), or use fewer.",
        "df -h /dev/shm",
    ),
    Fault(r"No space left on device|Disk quota exceeded|Not enough disk", "A disk is full.", "df -h . /tmp"),
    Fault(
        r"Too many open files|received 0 items of ancdata",
        "The process may open no more files. Raise its limit, or use fewer workers.",
        "ulimit -n",
    ),
    Fault(
        r"no kernel image is available|driver (?:version is insufficient|on your system is too old)"
        r"|no NVIDIA driver|[Nn]o CUDA(?:-capable device| GPUs)|not compiled with CUDA|invalid device ordinal"
        r"|ECC error|fallen off the bus|busy or unavailable|Duplicate GPU detected|nvrtc: error",
        "The GPU, its driver and this build of the framework do not fit together.",
        "nvidia-smi",
    ),
    Fault(
        r"(?i)address already in use|EADDRINUSE|^Rendezvous|socket has (?:timed out|failed)|Socket Timeout"
        r"|Timed out (?:initializing process group|after \d+ seconds waiting for clients)"
        r"|unhandled system error|ncclSystemError|process group has not been initialized|env:// rendezvous",
        "The ranks could not reach each other. Check the launcher's address and port, and that all start.",
        "python -m torch.utils.collect_env",
    ),
    Fault(
        r"^(?:ImportError|ModuleNotFoundError|PackageNotFoundError)|undefined symbol|DLL load failed"
        r"|cannot open shared object|module '[\w.]+' has no attribute|unexpected keyword argument"
        r"|binary incompatibility|Could not load libtorchcodec|Error building extension|Ninja is required",
        "A package is missing, or its release does not fit the code that uses it.",
        "python -m pip check",
    ),
    Fault(
        r"in loading state_dict|Weights only load failed|PytorchStreamReader failed|invalid load key"
        r"|Error while deserializing header|loaded state dict (?:contains|has)",
        "A checkpoint is damaged, or does not fit this model or this release.",
        "python -m pip list",
    ),
    Fault(
        r"^(?:ConnectionError|HTTPError|HfHubHTTPError|URLError|SSLError|ProxyError|MaxRetryError|gaierror"
        r"|GatedRepoError|RepositoryNotFoundError|LocalEntryNotFoundError|HFValidationError)"
        r"|couldn't connect to",
        "A download failed. Check the address, the token and the proxy.",
        "python -c 'import urllib.request as web; print(list(web.getproxies()))'",
    ),
    Fault(
        r"^PermissionError|Read-only file system",
        "The process may not use a file or folder, or another process holds it.",
        "ls -ld . /tmp",
    ),
    Fault(
        r"^(?:SyntaxError|IndentationError|NameError|MissingMandatoryValue|Config\w+(?:Error|Exception))"
        r"|Can't pickle|cannot pickle|Expected all tensors to be on the same device|bootstrapping phase"
        r"|required positional argument|not used by the HfArgumentParser|Attempting to unscale FP16"
        r"|Can't get attribute|Invalid option --|unrecognized arguments",
        "The code or its settings are wrong, whatever the clips.",
        "python -m pip list",
    ),
    Fault(
        r"CANCELLED AT|^KeyboardInterrupt|^SignalException: .*got signal: [12]\b",
        "The run was stopped from outside: by Ctrl-C, a closed terminal or the scheduler.",
        "",
    ),
)


def fault_in(error: Error) -> Fault | None:
    """None if a clip may be to blame."""
    said = f"{error.type}: {error.message[:2000]}"
    return next((each for each in _FAULTS if re.search(each.pattern, said)), None)
