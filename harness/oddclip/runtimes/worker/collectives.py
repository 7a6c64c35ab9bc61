"""Tells which collective a rank is waiting in, so that ranks that fall out of step are noticed in seconds."""

import functools
import sys

MYPY = False
if MYPY:
    from typing import Any, Callable

    from .watch import Watch

_COLLECTIVES = (
    "all_gather", "all_gather_into_tensor", "all_gather_object", "all_reduce", "all_to_all", "barrier",
    "broadcast", "broadcast_object_list", "gather", "gather_object", "monitored_barrier", "new_group",
    "reduce", "reduce_scatter", "reduce_scatter_tensor", "scatter",
)  # fmt: skip


def watch_collectives(watch, device):
    # type: (Watch, str) -> None
    """Nothing but the start of a process group is touched until one starts."""
    distributed = sys.modules.get("torch.distributed")  # type: Any
    if not hasattr(distributed, "init_process_group"):
        return
    initialize = distributed.init_process_group

    @functools.wraps(initialize)
    def init_process_group(backend=None, *args, **kwargs):
        # type: (Any, Any, Any) -> Any
        if device == "cpu" and str(backend).lower() == "nccl":
            backend = "gloo"
        returned = initialize(backend, *args, **kwargs)
        if watch.ranks == 1 and distributed.get_world_size() > 1:
            _wrap_collectives(watch, distributed)
        watch.ranks = distributed.get_world_size()
        watch.record.tell_if_heard(rank=distributed.get_rank(), ranks=watch.ranks)
        return returned

    _replace(distributed, "init_process_group", init_process_group)


def _wrap_collectives(watch, distributed):
    # type: (Watch, Any) -> None
    for name in _COLLECTIVES:
        if hasattr(distributed, name):
            _replace(distributed, name, _waiting(watch, name, getattr(distributed, name)))
    parallel = watch.torch.nn.parallel.DistributedDataParallel
    parallel.__init__ = _waiting(watch, "DistributedDataParallel's set-up", parallel.__init__)
    parallel.forward = _waiting(watch, "DistributedDataParallel's forward", parallel.forward)
    autograd = watch.torch.autograd
    autograd.backward = _waiting(watch, "the all_reduce of backward", autograd.backward)
    # This catches asynchronous collectives, and those that a module imported by name before the watch.
    if hasattr(distributed, "Work"):
        distributed.Work.wait = _waiting(watch, "a collective's wait", distributed.Work.wait)


def _replace(distributed, name, function):
    # type: (Any, str, Any) -> None
    for module in (distributed, distributed.distributed_c10d):
        setattr(module, name, function)


def _waiting(watch, name, collective):
    # type: (Watch, str, Callable[..., Any]) -> Callable[..., Any]
    def wait_and_tell(*args, **kwargs):
        # type: (Any, Any) -> Any
        if watch.is_waiting:
            return collective(*args, **kwargs)
        watch.is_waiting = True
        watch.record.tell_if_heard(collective=name, is_waiting=True, updates_by_then=watch.updates)
        try:
            return collective(*args, **kwargs)
        finally:
            watch.is_waiting = False
            watch.record.tell_if_heard(is_waiting=False)

    return functools.wraps(collective)(wait_and_tell) if hasattr(collective, "__code__") else wait_and_tell
