"""What a step is given, and what it may return."""

import operator
import os
import resource
import signal
import subprocess

from . import wire

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Mapping, Optional, Sequence

KEYS = ("loss", "grad_norm", "used")


class Clip(object):
    """One clip of a batch: a private audio file at `path`, and what is known of it.

    `samples` counts one channel, `duration` is in seconds, and `extra` holds a manifest's other columns.
    """

    def __init__(self, folder, values):
        # type: (str, Mapping[str, Any]) -> None
        self.id = values["id"]  # type: str
        self.path = os.path.join(folder, values["file"])  # type: str
        self.text = values["text"]  # type: str
        self.speaker = values["speaker"]  # type: str
        self.samples = values["samples"]  # type: int
        self.sample_rate = values["sample_rate"]  # type: int
        self.channels = values["channels"]  # type: int
        self.duration = self.samples / float(self.sample_rate) if self.sample_rate else 0.0
        self.extra = values["extra"]  # type: Dict[str, Any]

    def __repr__(self):
        # type: () -> str
        return "Clip({0!r}, samples={1})".format(self.id, self.samples)


class Output(object):
    """What a program printed."""

    def __init__(self, stdout, stderr):
        # type: (str, str) -> None
        self.stdout = stdout
        self.stderr = stderr


class ProgramError(Exception):
    """A program that `Batch.run` started has failed."""

    def __init__(self, program, returncode, stdout, stderr):
        # type: (str, int, str, str) -> None
        Exception.__init__(self, program, returncode, stdout, stderr)
        self.program = program
        self.returncode = returncode
        self.stdout = stdout
        self.stderr = stderr

    def __str__(self):
        # type: () -> str
        ending = signal_name(-self.returncode) if self.returncode < 0 else "status %d" % self.returncode
        return "{0} ended with {1}:\n{2}".format(self.program, ending, self.stderr[-4000:])


class Batch(object):
    """The one argument of a step. Import it for type annotations only: a step runs without oddclip.

    Train on `clips`, on `device`, with `options`. random, numpy and torch are already seeded with `seed`.
    `workdir` is an empty folder, and `shared` is the one that the toolkit's setup filled.
    `manifest` is None, except where `check` has rows in the format that the toolkit declares for `clips`.

    Where `phase` is "valid", train on the `healthy` clips and then validate on `clips`. Under --ranks, each
    copy has its `rank` of `ranks`, torchrun's variables, and all the clips.
    """

    def __init__(self, staging, request):
        # type: (str, Mapping[str, Any]) -> None
        folder = os.path.join(staging, request["folder"])
        self.clips = [Clip(os.path.join(folder, "clips"), each) for each in request["clips"]]
        healthy = request.get("healthy", ())
        self.healthy = [Clip(os.path.join(folder, "healthy"), each) for each in healthy]
        manifest = request.get("manifest")
        self.manifest = os.path.join(folder, manifest) if manifest else None  # type: Optional[str]
        self.rank = request.get("rank", 0)  # type: int
        self.ranks = request.get("ranks") or 1  # type: int
        self._phase = request.get("phase", "train")  # type: str
        self.was_phase_read = False
        self.options = request["options"]  # type: Dict[str, Any]
        self.device = request["device"]  # type: str
        self.seed = request["seed"]  # type: int
        self.workdir = os.path.join(folder, "work")
        self.shared = os.path.join(staging, "shared")

    @property
    def phase(self):
        # type: () -> str
        self.was_phase_read = True  # a step that never asks would pass "valid" by training
        return self._phase

    def run(self, argv, stdin=None, env=None, memory=None, cwd=None):
        # type: (Sequence[Any], Any, Optional[Mapping[str, Any]], Optional[int], Optional[str]) -> Output
        """Runs a program to its end. `env` adds variables; `memory` caps its address space, in bytes."""
        if hasattr(argv, "split"):
            raise TypeError("batch.run takes a list of arguments, not one string")
        arguments = [each if isinstance(each, bytes) else str(each) for each in argv]
        variables = dict(os.environ)
        variables.update((name, str(value)) for name, value in (env or {}).items())

        def prepare():
            # type: () -> None
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            if memory:
                resource.setrlimit(resource.RLIMIT_AS, (int(memory), int(memory)))

        pipe = subprocess.PIPE
        process = subprocess.Popen(
            arguments, stdin=pipe, stdout=pipe, stderr=pipe, env=variables, cwd=cwd, close_fds=True,
            preexec_fn=prepare if memory or wire.PYTHON_2 else None,
        )  # fmt: skip
        stdout, stderr = process.communicate(wire.to_bytes(stdin or b""))
        # Its stdout is data, which names every clip, so only its stderr counts as its log.
        logged = stderr
        while logged:
            logged = logged[os.write(2, logged) :]
        output = Output(_native(stdout), _native(stderr))
        if process.returncode:
            program = os.path.basename(_native(arguments[0]))
            raise ProgramError(program, process.returncode, output.stdout, output.stderr)
        return output


def signal_name(number):
    # type: (int) -> str
    aliases = ("SIGIOT", "SIGCLD", "SIGPOLL")
    for name in sorted(dir(signal)):
        is_signal = name.startswith("SIG") and "_" not in name and name not in aliases
        if is_signal and getattr(signal, name) == number:
            return name
    return "signal %d" % number


def _native(data):
    # type: (Any) -> Any
    return data if wire.PYTHON_2 else wire.to_text(data)


def read_returned(value, clip_ids):
    # type: (Any, List[str]) -> Dict[str, Any]
    """Plain numbers, or a `problem` that says what is wrong."""
    values = value if isinstance(value, dict) else {"loss": value}
    if "loss" not in values or any(key not in KEYS for key in values):
        found = ", ".join(sorted(str(key) for key in values)) or "none"
        return {"problem": "returned a dict whose keys are %s; give loss, and grad_norm or used" % found}
    facts = _read_used(values.get("used"), clip_ids)
    for key in ("loss", "grad_norm"):
        number = values.get(key)  # type: Any
        if number is None and (key != "loss" or facts.get("used") == 0):
            continue
        try:
            facts[key] = float(number.detach() if hasattr(number, "detach") else number)
        except Exception:
            return {"problem": "returned %s as its %s; return one number" % (repr(number)[:80], key)}
    return facts


def _read_used(used, clip_ids):
    # type: (Any, List[str]) -> Dict[str, Any]
    if used is None:
        return {}
    if isinstance(used, (list, tuple, set, frozenset)):
        tagged = {each.rpartition("-")[0]: each for each in clip_ids}  # results show ids without their tags
        named = [each if each in clip_ids else tagged.get(str(each)) for each in used]
        if None not in named:
            left_out = [each for each in clip_ids if each not in named]
            return {"used": len(clip_ids) - len(left_out), "left_out": left_out}
    else:
        try:
            if not isinstance(used, bool) and 0 <= operator.index(used) <= len(clip_ids):
                return {"used": int(operator.index(used))}
        except TypeError:
            pass
    wanted = "a count from 0 to %d, or the ids of the clips" % len(clip_ids)
    return {"problem": "returned %s as used; give %s" % (repr(used)[:80], wanted)}
