"""Watches torch's backward passes, updates and weights, since trainers hide NaN and clear gradients."""

import math
import os
import sys
import time

from .cuda import memory_facts
from .importing import when_imported
from .loop import Loop
from .record import flush
from .rows import Ctc, checksum

MYPY = False
if MYPY:
    from typing import Any, Dict, Iterable, List, Optional, Set, Tuple

    from .record import Record

# Halving from its default, a GradScaler's scale has long passed 1 after this many.
MOST_OVERFLOWS = 24
MOST_LOSSES = 64
# Each may be followed by a validation and a checkpoint, so waiting for more is dear.
MOST_EMPTY_EPOCHS = 3


class Watch(object):
    """One process's. Under a `goal` it ends a command that has shown enough; see runner/commands.py."""

    def __init__(self, record, orders):
        # type: (Record, Dict[str, Any]) -> None
        self.record = record
        self.goal = orders["goal"]
        self.fingerprints = orders["fingerprints"]
        self.device = orders["device"]
        self.usual_losses = orders["usual_losses"]  # a probe has its answer at the first loss that differs
        self.usual_inputs = orders["usual_inputs"]  # or sooner, at a first layer that is given another
        self.unmasked = orders["unmasked"]
        self.pid = os.getpid()
        self.publishes = False  # as it goes, since nobody will ask this process for its facts
        self.describe = dict  # type: Any  # more facts for the last word
        self.ranks = 1
        self.is_waiting = self.has_enough = False
        self.torch = None  # type: Any
        self.ctc = Ctc()
        self._begin_counting()

    def _begin_counting(self):
        # type: () -> None
        self.optimizers = []  # type: List[Any]
        self.counts = []  # type: List[int]  # of updates, for each optimizer
        self.norms = []  # type: List[float]
        self.overflows = []  # type: List[float]
        self.unapplied = []  # type: List[float]  # norms after the backward passes since the last update
        self.losses = []  # type: List[float]
        self.bad_loss = None  # type: Optional[float]
        self.last_graph = None  # type: Any
        self.leaves = {}  # type: Dict[int, Any]  # parameters that no optimizer holds
        self.loss_devices = set()  # type: Set[str]
        self.cpu_weights = {}  # type: Dict[int, Any]
        self.backwards = self.overdue = self.gradients = self.zeroed = self.wholly_zeroed = 0
        self.owes_update = self.is_scaling = False

    @property
    def updates(self):
        # type: () -> int
        return sum(self.counts)

    def attach(self, torch):
        # type: (Any) -> None
        self.torch = torch
        most_batches = self.goal and self.goal["most_batches"]
        self.loop = Loop(torch, self._review, self._compare, self.fingerprints, most_batches)
        self.loop.unmasked = self.unmasked
        when_imported("torch.utils.data", lambda _: self.loop.attach())
        self._watch_updates()
        self._watch_backward()
        self._watch_scaler()
        self.ctc.attach(torch, lambda: len(self.loop.round.rows) if self.loop.round else 0, self.fingerprints)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_the_parent)

    def _forget_the_parent(self):
        # type: () -> None
        """A forked child has a record of its own, and the judge adds the records up."""
        self._begin_counting()
        self.loop.clips = self.loop.validated = self.loop.inputs = 0
        self.loop.contours.clear()
        self.loop.layers.seen = []
        self.ctc.forget()

    def facts(self):
        # type: () -> Optional[Dict[str, Any]]
        if self.torch is None:
            return None
        # An overflow that a later update recovers from is how loss scaling works.
        norms = self.norms or self.overflows or self.unapplied
        if not norms and self.last_graph is not None:
            leaves = [leaf for leaf in _leaves(self.last_graph) if leaf.grad is not None]
            norms = [_norm(leaves)] if leaves else []
        worst = [norm for norm in norms if not _finite(norm)][:1] or norms
        weights, buffers = self._weights()
        return dict(
            self.loop.facts(),
            optimizers=list(self.counts),
            backwards=self.backwards,
            grad_norm=max(worst) if worst else None,
            losses=self.losses,
            bad_loss=self.bad_loss,
            bad_weights=self._not_finite(weights),
            bad_buffers=self._not_finite(buffers),
            on_gpu="cuda" in self.loss_devices,
            cpu_loss="cpu" in self.loss_devices,
            cpu_weights=sorted(weights.get(each, ["a parameter"])[0] for each in self.cpu_weights),
            saw_ctc=self.ctc.was_seen,
            ctc_labels=self.ctc.labels,
            zeroed=self.zeroed,
            wholly_zeroed=self.wholly_zeroed,
            gradients=self.gradients,
        )

    def publish(self):
        # type: () -> None
        if self.torch is not None and not self.has_enough and (self.publishes or os.getpid() != self.pid):
            self.record.tell_if_heard(training=self.facts(), **memory_facts())

    def _review(self, mid_batch=False):
        # type: (bool) -> None
        """`mid_batch`: another optimizer may still have its turn on this batch."""
        goal, loop = self.goal, self.loop
        if not goal or self.has_enough or (mid_batch and len(self.optimizers) > 1):
            return
        is_stuck = 0 < goal["most_barren"] < loop.barren or len(self.overflows) >= MOST_OVERFLOWS
        is_starved = goal["most_barren"] and any(each >= MOST_EMPTY_EPOCHS for each in loop.empty.values())
        if (
            is_stuck
            or is_starved
            or self.bad_loss is not None
            or not all(map(_finite, self.norms))
            or (goal["phase"] == "train" and loop.is_epoch_over and self._has_updated())
        ):
            self._stop()

    def _compare(self, layer_input):
        # type: (int) -> None
        if self.usual_inputs and self.ranks == 1 and layer_input not in self.usual_inputs:
            self._stop()

    def _has_updated(self):
        # type: () -> bool
        if self.goal["updates"]:
            made = max(self.counts) if self.counts else self.backwards
            return bool(made >= self.goal["updates"] and not (self.owes_update and self.counts))
        # A small dataset may never fill an accumulation, and its gradients have been seen all the same.
        gives_up = self.overdue >= self.goal["most_overdue"] and not self.overflows
        return bool(not self.owes_update or not self.optimizers or gives_up)

    def _stop(self):
        # type: () -> None
        flush()
        self.record.tell_if_heard(
            training=self.facts(), has_enough=True, **dict(self.describe(), **memory_facts())
        )
        self.has_enough = True
        while self.ranks == 1:  # a rank goes on, since its peers may still need it
            time.sleep(60)

    def _count_for(self, optimizer):
        # type: (Any) -> int
        if not any(each is optimizer for each in self.optimizers):
            self.optimizers.append(optimizer)
            self.counts.append(0)
        return [each is optimizer for each in self.optimizers].index(True)

    def _updated(self, optimizer, *_):
        # type: (Any, Any) -> None
        parameters = _parameters(optimizer)
        norm = _norm(parameters)
        if self.is_scaling and not _finite(norm):
            return  # a fused optimizer is called on overflow too, and skips the update itself
        self.counts[self._count_for(optimizer)] += 1
        self.norms.append(norm)
        self._fingerprint(each.grad for each in parameters)
        self.last_graph, self.unapplied, self.owes_update = None, [], False
        if not self.is_scaling:
            self.publish()
            self._review(mid_batch=True)

    def _watch_updates(self):
        # type: () -> None
        # After the update, not before: Lightning computes gradients inside it, in a closure.
        register = getattr(
            sys.modules.get("torch.optim.optimizer"), "register_optimizer_step_post_hook", None
        )
        if register is not None:
            register(self._updated)
        base = self.torch.optim.Optimizer
        construct = base.__init__

        def construct_and_watch(optimizer, *args, **kwargs):
            # type: (Any, Any, Any) -> None
            construct(optimizer, *args, **kwargs)
            self._count_for(optimizer)
            if register is None:
                self._watch_class(type(optimizer))

        base.__init__ = construct_and_watch

    def _watch_class(self, kind):
        # type: (Any) -> None
        if kind.__dict__.get("_oddclip_watched"):
            return
        update = kind.step

        def step(optimizer, *args, **kwargs):
            # type: (Any, Any, Any) -> Any
            returned = update(optimizer, *args, **kwargs)
            self._updated(optimizer)
            return returned

        step.__dict__.update(getattr(update, "__dict__", {}))
        kind.step = step
        kind._oddclip_watched = True

    def _watch_backward(self):
        # type: () -> None
        autograd = self.torch.autograd
        accumulate, differentiate = autograd.backward, autograd.grad

        def backward(tensors, *args, **kwargs):
            # type: (Any, Any, Any) -> Any
            is_loss = self._before_backward(tensors)
            returned = self._inside(accumulate, tensors, args, kwargs)
            if is_loss and (self.goal or not self.optimizers):
                held = [each for optimizer in self.optimizers for each in _parameters(optimizer)]
                self._after_backward([each.grad for each in held or self._remember(_leaves(tensors.grad_fn))])
            return returned

        def grad(outputs, *args, **kwargs):
            # type: (Any, Any, Any) -> Any
            inputs = args[0] if args else kwargs.get("inputs")
            wanted = list(inputs) if isinstance(inputs, (list, tuple)) else [inputs]
            # A penalty on the gradient of the audio, or a balancer of losses, is no training pass.
            of_weights = all(isinstance(each, self.torch.nn.Parameter) for each in wanted)
            is_loss = of_weights and not kwargs.get("retain_graph") and self._before_backward(outputs)
            returned = self._inside(differentiate, outputs, args, kwargs)
            if is_loss:
                self._remember(wanted)
                self._after_backward(list(returned))
            return returned

        autograd.backward, autograd.grad = backward, grad

    def _inside(self, function, first, args, kwargs):
        # type: (Any, Any, Any, Any) -> Any
        self.loop.depth += 1  # a checkpointed module runs forward again in there
        try:
            return function(first, *args, **kwargs)
        finally:
            self.loop.depth -= 1

    def _before_backward(self, tensor):
        # type: (Any) -> bool
        """Whether `tensor` is a loss."""
        if not (self.torch.is_tensor(tensor) and tensor.numel() == 1 and tensor.is_floating_point()):
            return False
        goal = self.goal
        if goal and goal["phase"] == "valid" and not self.has_enough:
            has_validated = self.loop.validated and (self.loop.is_epoch_over or self.loop.latest)
            if has_validated or 0 < goal["most_backwards"] <= self.backwards:
                self._stop()
        loss = float(tensor.detach())
        if not _finite(loss):
            self.bad_loss = loss
        if len(self.losses) < MOST_LOSSES:
            self.losses.append(loss)
        self.backwards += 1
        self.last_graph = tensor.grad_fn
        if self.device == "cuda":
            self._note_devices(tensor)
        if self.loop.backward():
            self.owes_update = True
            self._count_zeroed(tensor)
        else:
            self.overdue += 1
        self.ctc.zeroed.clear()
        if self.usual_losses and self.ranks == 1 and self.losses != self.usual_losses[: len(self.losses)]:
            self._stop()
        return True

    def _note_devices(self, loss):
        # type: (Any) -> None
        self.loss_devices.add(loss.device.type)
        for leaf in _leaves(loss.grad_fn):
            if isinstance(leaf, self.torch.nn.Parameter) and not leaf.is_cuda:
                self.cpu_weights[id(leaf)] = leaf

    def _after_backward(self, gradients):
        # type: (List[Any]) -> None
        self.unapplied.append(_norm_of(gradients))
        self._fingerprint(gradients)  # no update may follow, and a loss alone hides small changes
        self.publish()

    def _remember(self, parameters):
        # type: (List[Any]) -> List[Any]
        self.leaves.update((id(each), each) for each in parameters)
        return parameters

    def _watch_scaler(self):
        # type: () -> None
        for name in ("torch.amp.grad_scaler", "torch.cuda.amp.grad_scaler"):
            scaler = getattr(sys.modules.get(name), "GradScaler", None)
            if scaler is not None:
                break
        else:
            return
        update = scaler.step

        def step(instance, optimizer, *args, **kwargs):
            # type: (Any, Any, Any, Any) -> Any
            before, self.is_scaling = self.updates, instance.is_enabled()
            try:
                returned = update(instance, optimizer, *args, **kwargs)
            finally:
                self.is_scaling = False
            if self.updates == before:
                self.overflows.append(_norm(_parameters(optimizer)))
            self.publish()
            self._review(mid_batch=True)
            return returned

        scaler.step = step

    def _count_zeroed(self, loss):
        # type: (Any) -> None
        zeroed = list(self.ctc.zeroed.values())
        if any(zeroed):
            self.zeroed += max(zeroed)
            # Beside an attention or transducer loss, the clip may be learnt from all the same.
            if not _leaves(loss.grad_fn, "CtcLoss"):
                self.wholly_zeroed += min(zeroed)

    def _fingerprint(self, gradients):
        # type: (Iterable[Any]) -> None
        if self.fingerprints:
            try:
                self.gradients += sum(checksum(self.torch, each) for each in _dense(gradients))
            except TypeError:  # before torch 1.7, the norms must do
                self.fingerprints = False

    def _weights(self):
        # type: () -> Tuple[Dict[int, Any], Dict[int, Any]]
        """Parameters and buffers, each with its name, by identity."""
        held = [each for optimizer in self.optimizers for each in _parameters(optimizer)]
        weights = {id(each): ("a parameter", each) for each in held + list(self.leaves.values())}
        buffers = {}  # type: Dict[int, Any]
        for module in self.loop.modules.values() if self.backwards else ():
            for prefix, part in module.named_modules(prefix=type(module).__name__):
                for found, tensors in ((weights, part._parameters), (buffers, part._buffers)):
                    found.update((id(each), (prefix + "." + name, each)) for name, each in tensors.items())
        return weights, buffers

    def _not_finite(self, named):
        # type: (Dict[int, Any]) -> List[str]
        names = []
        for name, tensor in named.values():
            try:
                # A sum is quick, and finite only if every value is.
                is_suspect = tensor.is_floating_point() and not _finite(float(tensor.detach().sum()))
                if is_suspect and not self.torch.isfinite(tensor).all():
                    names.append(name)
            except Exception:
                continue  # None, or one that is lazy, sharded or on the meta device
        return sorted(names)


def _parameters(optimizer):
    # type: (Any) -> List[Any]
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _leaves(graph, barrier="\0"):
    # type: (Any, str) -> List[Any]
    """The tensors that `graph` gives a gradient, other than through a node with `barrier` in its name."""
    seen, waiting = {graph}, [graph] if graph is not None else []
    while waiting:
        parent = waiting.pop()
        for node, _ in () if barrier in type(parent).__name__ else parent.next_functions:
            if node is not None and node not in seen:
                seen.add(node)
                waiting.append(node)
    return [node.variable for node in seen if hasattr(node, "variable")]


def _dense(gradients):
    # type: (Iterable[Any]) -> List[Any]
    present = [each.detach() for each in gradients if each is not None]
    return [each.coalesce().values() if each.is_sparse else each for each in present]


def _norm(parameters):
    # type: (Iterable[Any]) -> float
    return _norm_of(each.grad for each in parameters)


def _norm_of(gradients):
    # type: (Iterable[Any]) -> float
    dense = _dense(gradients)
    # fsum, since the order of a graph's leaves is not the same in every run.
    total = math.fsum(float(each.norm()) ** 2 for each in dense)
    if total == 0 or not _finite(total):
        # Squares can leave single precision's range while every gradient is within it.
        total = sum(float(each.abs().double().pow(2).sum()) for each in dense)
    return math.sqrt(total)


def _finite(number):
    # type: (float) -> bool
    return not (math.isnan(number) or math.isinf(number))
