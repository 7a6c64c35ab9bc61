"""Watches torch's backward passes and updates, since trainers hide NaN and clear gradients."""

import math
import sys

MYPY = False
if MYPY:
    from typing import Any, Dict, Iterable, List, Optional


class Watch(object):
    def __init__(self):
        # type: () -> None
        self.torch = None  # type: Any
        self.updates = 0
        self.norms = []  # type: List[float]
        self.overflows = []  # type: List[float]
        self.bad_loss = None  # type: Optional[float]
        self.last_graph = None  # type: Any

    def attach(self, torch):
        # type: (Any) -> None
        if not hasattr(torch, "optim") or not hasattr(torch, "autograd"):
            return
        self.torch = torch
        self._watch_updates()
        self._watch_backward()
        self._watch_scaler()

    def facts(self):
        # type: () -> Optional[Dict[str, Any]]
        if self.torch is None:
            return None
        # An overflow that a later update recovers from is how loss scaling works.
        norms = self.norms or self.overflows
        if not norms and self.last_graph is not None:
            leaves = [leaf for leaf in _leaves(self.last_graph) if leaf.grad is not None]
            norms = [_norm(leaves)] if leaves else []
        worst = [norm for norm in norms if not _finite(norm)][:1] or norms
        return {
            "updates": self.updates,
            "grad_norm": max(worst) if worst else None,
            "bad_loss": self.bad_loss,
        }

    def _updated(self, optimizer, *_):
        # type: (Any, Any) -> None
        self.updates += 1
        self.norms.append(_norm(_parameters(optimizer)))
        self.last_graph = None

    def _watch_updates(self):
        # type: () -> None
        # After the update, not before: Lightning computes gradients inside it, in a closure.
        module = sys.modules.get("torch.optim.optimizer")
        register = getattr(module, "register_optimizer_step_post_hook", None)
        if register is not None:
            register(self._updated)
            return
        base = self.torch.optim.Optimizer
        construct = base.__init__

        def construct_and_watch(optimizer, *args, **kwargs):
            # type: (Any, Any, Any) -> None
            construct(optimizer, *args, **kwargs)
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
        differentiate = self.torch.autograd.backward

        def backward(tensors, *args, **kwargs):
            # type: (Any, Any, Any) -> Any
            if self.torch.is_tensor(tensors) and tensors.numel() == 1 and tensors.is_floating_point():
                loss = float(tensors.detach())
                if not _finite(loss):
                    self.bad_loss = loss
                self.last_graph = tensors.grad_fn
            return differentiate(tensors, *args, **kwargs)

        self.torch.autograd.backward = backward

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
            before = self.updates
            returned = update(instance, optimizer, *args, **kwargs)
            if self.updates == before:
                self.overflows.append(_norm(_parameters(optimizer)))
            elif instance.is_enabled() and not _finite(self.norms[-1]):
                # A fused optimizer is called on overflow too, and skips the update itself.
                self.overflows.append(self.norms.pop())
                self.updates -= 1
            return returned

        scaler.step = step


def _parameters(optimizer):
    # type: (Any) -> List[Any]
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _leaves(graph):
    # type: (Any) -> List[Any]
    seen, waiting = {graph}, [graph]
    while waiting:
        for node, _ in waiting.pop().next_functions:
            if node is not None and node not in seen:
                seen.add(node)
                waiting.append(node)
    return [node.variable for node in seen if hasattr(node, "variable")]


def _norm(parameters):
    # type: (Iterable[Any]) -> float
    gradients = [each.grad.detach() for each in parameters if each.grad is not None]
    dense = [each.coalesce().values() if each.is_sparse else each for each in gradients]
    total = sum(float(each.norm()) ** 2 for each in dense)
    if total == 0 or not _finite(total):
        # Squares can leave single precision's range while every gradient is within it.
        total = sum(float(each.abs().double().pow(2).sum()) for each in dense)
    return math.sqrt(total)


def _finite(number):
    # type: (float) -> bool
    return not (math.isnan(number) or math.isinf(number))
