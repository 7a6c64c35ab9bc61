"""The machine's driver and GPUs, as NVML tells of them, and those that this run may use."""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from oddclip.environments.cuda import Version, cuda_version, dotted
from oddclip.errors import HarnessError
from oddclip.runtimes.facts import TorchBuild
from oddclip.runtimes.runtime import WORKER_FOLDER

ANSWER_SECONDS = 60
_ELSEWHERE = "use a machine with an NVIDIA GPU and its driver, or --device cpu"
_REMEDIES = {  # by NVML's status
    4: "let this user open /dev/nvidia*",
    9: f"load the driver's kernel module, {_ELSEWHERE}",
    18: "it was upgraded while it ran, so restart the machine",
}


@dataclass(frozen=True)
class Gpu:
    """A whole GPU, or a MIG instance of the GPU whose UUID is `parent`."""

    index: int  # as nvidia-smi numbers it; instances have their parent's
    uuid: str = ""
    name: str = "GPU"
    capability: Version | None = None
    memory: int | None = None
    mode: str = "shared"  # or exclusive, to one process at a time; or prohibited
    parent: str | None = None
    problem: str | None = None

    @property
    def label(self) -> str:
        return self.uuid if self.parent else f"GPU {self.index}"

    @property
    def obstacle(self) -> str | None:
        """Why nothing can run on it."""
        return self.problem or ("its compute mode is Prohibited" if self.mode == "prohibited" else None)

    def describe(self) -> str:
        facts = [
            self.name,
            self.capability and f"compute capability {dotted(self.capability)}",
            self.memory and f"{self.memory / 2**30:.0f} GiB",
            self.mode == "exclusive" and "one process at a time",
        ]
        return f"{self.label}: {self.obstacle or ', '.join(str(fact) for fact in facts if fact)}"


@dataclass(frozen=True)
class Driver:
    """NVML's answer to one Python, and that Python's `torch`."""

    is_installed: bool = True
    problem: str | None = None
    status: int = 0
    version: str = ""
    cuda_number: int = 0
    gpus: tuple[Gpu, ...] = ()
    torch: TorchBuild | None = None

    @property
    def cuda(self) -> Version | None:
        """The newest that it runs."""
        return cuda_version(self.cuda_number)

    def visible(self) -> list[Gpu]:
        """Those that CUDA_VISIBLE_DEVICES leaves, in its order. Raises HarnessError if there is none."""
        chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
        if chosen is None:
            return list(self.gpus)
        visible: list[Gpu] = []
        for name in chosen.split(","):
            # As CUDA reads the list: it ends at the first entry that names no device.
            if not (gpu := self._named(name.strip())) or gpu in visible:
                break
            visible.append(gpu)
        if not visible:
            names = ", ".join(gpu.uuid if gpu.parent else str(gpu.index) for gpu in self.gpus)
            raise HarnessError(
                f"--device cuda: CUDA_VISIBLE_DEVICES={chosen!r} leaves no GPU of this machine's "
                f"{len(self.gpus)}; unset it, or name one of {names}"
            )
        return visible

    def usable(self) -> list[Gpu]:
        """The visible GPUs on which something can run. Raises HarnessError if there is none."""
        visible = self.visible()
        if usable := [gpu for gpu in visible if not gpu.obstacle]:
            return usable
        obstacles = "; ".join(gpu.describe() for gpu in visible)
        raise HarnessError(f"--device cuda: no GPU can be used ({obstacles}); see what nvidia-smi says")

    def local_name(self, gpu: Gpu) -> str:
        """For CUDA_VISIBLE_DEVICES. Some trainers read only numbers, but CUDA skips odd GPUs as it counts."""
        return gpu.uuid if any(each.parent or each.obstacle for each in self.gpus) else str(gpu.index)

    def _named(self, name: str) -> Gpu | None:
        for gpu in self.gpus:
            if gpu.parent and name.startswith(f"MIG-{gpu.parent}/"):  # the older name of an instance
                return replace(gpu, uuid=name, memory=None)
            uuids = (gpu.uuid, gpu.parent or "") if name[:4] in ("GPU-", "MIG-") else ()
            if name == str(gpu.index) or any(uuid.startswith(name) for uuid in uuids):
                return gpu
        return None


def find_driver(python: Path | None = None) -> Driver:
    """A driver with at least one GPU, or else HarnessError.

    `python` asks, since it may be the only program with the driver's libraries on its path.
    """
    variables = frozenset(each for each in os.environ.items() if not each[0].startswith("PYTEST_"))
    driver = _ask(str(python or sys.executable), variables)
    if not driver.is_installed:
        raise HarnessError(
            "--device cuda: there is no GPU here (the NVIDIA driver's libnvidia-ml.so.1 does not load); "
            + _ELSEWHERE
        )
    if driver.problem:
        remedy = _REMEDIES.get(driver.status, "see what nvidia-smi says")
        raise HarnessError(f"--device cuda: the NVIDIA driver does not work ({driver.problem}); {remedy}")
    if not driver.gpus:
        raise HarnessError(
            f"--device cuda: there is no GPU here (driver {driver.version} lists none); {_ELSEWHERE}"
        )
    return driver


@functools.lru_cache(maxsize=8)
def _ask(python: str, variables: frozenset[tuple[str, str]]) -> Driver:
    """In a process of its own, because a call into a broken driver may never return."""
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                [python, "-B", WORKER_FOLDER / "machine.py"],
                env=dict(variables),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.DEVNULL,
            )
        except OSError as error:
            raise HarnessError(f"{python}: cannot start it ({error.strerror}); check --python") from error
        try:
            status = process.wait(ANSWER_SECONDS)
        except subprocess.TimeoutExpired:
            return Driver(problem=f"it gave no answer in {ANSWER_SECONDS} s")
        finally:
            process.kill()  # and no wait: stuck in the driver, it would outlive that too
        output.seek(0)
        try:
            return msgspec.json.decode(output.read().strip().rpartition(b"\n")[2], type=Driver)
        except msgspec.DecodeError:
            return Driver(problem=f"asking it through {python} ended with status {status}")


@contextmanager
def taking_turns(gpus: Sequence[Gpu]) -> Iterator[None]:
    """Waits until no other worker of this user, in any process, is on one of `gpus`."""
    with ExitStack() as locks:
        for uuid in sorted(gpu.uuid for gpu in gpus):
            import fcntl

            path = Path(tempfile.gettempdir(), f".oddclip-{os.getuid()}-{uuid.replace('/', '-')}.lock")
            try:
                lock = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            except OSError as error:
                raise HarnessError(f"{path}: cannot open it ({error.strerror}); set TMPDIR") from error
            locks.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
