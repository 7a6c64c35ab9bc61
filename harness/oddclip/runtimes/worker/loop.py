"""Follows a training loop from outside: its loaders, its batches, its first epoch and its validation.

A *round* is what the model is given between two fetches or backward passes. Its clips are the first axis of
the first float tensor that enters a module. A round that ends in a backward pass trained; one that ran
without gradients, or in evaluation mode, validated.
"""

from .rows import FirstLayers, checksum

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, List, Optional, Set


def intercept_modules(torch):
    # type: (Any) -> Any
    """Has each call of a module seen by the `loop` of the function that is returned, once that is set.

    The worker does this before it forks: changing the class copies a page for each subclass.
    """
    call = torch.nn.Module.__call__
    if "_oddclip_call" in vars(torch.nn.Module):
        return vars(torch.nn.Module)["_oddclip_call"]

    def forward(*args, **kwargs):
        # type: (Any, Any) -> Any
        loop = vars(forward)["loop"]
        if loop is None:
            return call(*args, **kwargs)
        inward = int(not loop.depth and loop.enter(args[0], (args[1:], kwargs)))
        training = [each for each in args[0].modules() if each.training] if inward and loop.unmasked else []
        for each in training:
            each.training = False
        loop.depth += inward
        try:
            returned = call(*args, **kwargs)
        finally:
            loop.depth -= inward
            for each in training:
                each.training = True
        if loop.fingerprints and len(args) == 2 and loop.round and not loop.round.has_first_layer:
            loop.leave(args[0], args[1], returned)
        return returned

    vars(forward)["loop"] = None
    torch.nn.Module.__call__ = torch.nn.Module._oddclip_call = forward
    return forward


class Pass(object):
    """One iteration over a DataLoader."""

    def __init__(self, iterator):
        # type: (Any) -> None
        self.fetched = self.trained = 0
        try:
            self.length = len(iterator)  # type: Optional[int]
        except Exception:
            self.length = None  # a stream

    @property
    def is_spent(self):
        # type: () -> bool
        return self.length is not None and self.fetched >= self.length


class Round(object):
    def __init__(self, module, with_gradients):
        # type: (Any, bool) -> None
        self.module = module
        self.with_gradients = with_gradients
        self.evaluates = not (with_gradients and module.training)
        self.rows = []  # type: List[int]  # a checksum for each clip, or 0 where none is needed
        self.contours = []  # type: List[int]
        self.calls = 0  # of `module`
        self.has_first_layer = False


class Loop(object):
    """`review` is called wherever the loop could be ended without cutting a batch short.

    `compare` is given the checksum of what enters each round's first layer.
    """

    def __init__(self, torch, review, compare, fingerprints, most_batches):
        # type: (Any, Callable[[], None], Callable[[int], None], bool, Optional[int]) -> None
        self.torch = torch
        self.review = review
        self.compare = compare
        self.fingerprints = fingerprints
        self.most_batches = most_batches
        self.unmasked = False  # whether the model is called in evaluation mode, which turns its masks off
        self.depth = 0  # above 0 inside a fetch, a forward or a backward pass
        self.modules = {}  # type: Dict[int, Any]  # the outermost ones, whose weights are looked at later
        self.latest = None  # type: Optional[Pass]
        self.epoch = None  # type: Optional[Pass]
        self.round = None  # type: Optional[Round]
        self.layers = FirstLayers()
        self.seen = set()  # type: Set[int]
        self.contours = set()  # type: Set[int]  # of the waveforms that trained in the first epoch
        self.clips = self.batches = self.validated = self.inputs = 0
        self.barren = self.most_barren = 0  # passes and rounds since the last backward pass
        self.empty = {}  # type: Dict[int, int]  # for each dataset, passes without a batch since then
        self.is_epoch_over = self.is_endless = False

    def attach(self):
        # type: () -> None
        intercept_modules(self.torch).loop = loop = self
        iterator_class = getattr(self.torch.utils.data.dataloader, "_BaseDataLoaderIter", None)
        if iterator_class is not None:
            advance = iterator_class.__next__
            iterator_class.__next__ = lambda iterator: loop.fetch(iterator, advance)

    def facts(self):
        # type: () -> Dict[str, Any]
        open_rows = self.round.rows if self.round and self.round.evaluates and self.batches else []
        return {
            "clips": None if self.is_endless else self.clips,
            "batches": self.batches,
            "validated": self.validated + len(open_rows),
            "most_barren": max(self.most_barren, self.barren),
            "inputs": self.inputs,
            "contours": list(self.contours),
            "first_layers": self.layers.seen,
        }

    def fetch(self, iterator, advance):
        # type: (Any, Callable[[Any], Any]) -> Any
        if self.depth:  # a loader of noise inside the model, or one that another loader reads
            return advance(iterator)
        self.review()
        current = getattr(iterator, "_oddclip_pass", None) or self._begin_pass(iterator)
        self.depth += 1
        try:
            batch = advance(iterator)
        except StopIteration:
            current.length = current.fetched
            if not current.fetched:
                dataset = id(getattr(iterator, "_dataset", None))
                self.empty[dataset] = self.empty.get(dataset, 0) + 1
            self._check_epoch()
            self.review()
            raise
        finally:
            self.depth -= 1
        if current.is_spent:  # persistent workers keep one iterator for every epoch
            current = self._begin_pass(iterator)
        current.fetched += 1
        self._close_round()
        self.latest = current
        if self.epoch is not None and self.epoch is not current and self.epoch.is_spent:
            self.is_epoch_over = True
        return batch

    def enter(self, module, arguments):
        # type: (Any, Any) -> bool
        """Whether this call holds the batch. If not, a call within it may."""
        self.modules[id(module)] = module
        tensor = self._first_float(arguments, 0)
        # weight_norm calls a module on the weights while the model is being built.
        if tensor is None or isinstance(tensor, self.torch.nn.Parameter):
            return False
        with_gradients = self.torch.is_grad_enabled()
        if self.round and self.round.module is module and self.round.with_gradients != with_gradients:
            self._close_round()
        if self.round is None:
            self.review()
            self.round = Round(module, with_gradients)
        if self.round.module is module:
            if not self.round.evaluates:
                self.barren += 1
            self.round.calls += 1
            self.round.rows += self._rows(tensor)
            self.round.contours += self._contours(tensor)
        if not (with_gradients and module.training):
            self.round.evaluates = self.round.evaluates or not with_gradients
        elif self.round.module is not module:
            self.round.evaluates = False  # the first module was a frozen front end
        return True

    def leave(self, module, given, returned):
        # type: (Any, Any, Any) -> None
        assert self.round is not None
        try:
            self.round.has_first_layer = self.layers.note(self.torch, module, given, returned, self.round)
        except Exception:
            return  # a tensor without data, as under tracing
        if self.round.has_first_layer:
            self.compare(self.layers.seen[-1]["input"])

    def backward(self):
        # type: () -> bool
        """Ends the round as one that trained. Returns whether it belongs to the first epoch."""
        rows, contours = (self.round.rows, self.round.contours) if self.round else ([], [])
        self.round = None
        self.most_barren, self.barren = max(self.most_barren, self.barren), 0
        self.empty.clear()
        self.inputs += sum(rows)
        if not self.batches:
            self.epoch = self.latest
        if self.epoch is None:
            # Without a loader, an epoch is over when only clips come that were seen before.
            fresh = [row for row in rows if not row or row not in self.seen]
            self.is_epoch_over = self.is_epoch_over or (bool(rows) and not fresh)
            self.seen.update(rows)
            rows = fresh
        elif self.epoch is not self.latest:
            self.is_epoch_over = True
        elif self.epoch.trained >= self.epoch.fetched:
            return True  # another loss on the same batch, as in a GAN
        if self.is_epoch_over:
            return False
        self.clips += len(rows)
        self.contours.update(contours)
        self.batches += 1
        if self.epoch is not None:
            self.epoch.trained += 1
        self._check_epoch()
        if not self.is_epoch_over and self.most_batches and self.batches >= self.most_batches:
            self.is_epoch_over = self.is_endless = True
        return True

    def _begin_pass(self, iterator):
        # type: (Any) -> Pass
        self.barren += 1
        iterator._oddclip_pass = begun = Pass(iterator)
        return begun

    def _check_epoch(self):
        # type: () -> None
        if self.epoch is not None and self.epoch.is_spent and self.epoch.trained >= self.epoch.fetched:
            self.is_epoch_over = True

    def _close_round(self):
        # type: () -> None
        # What evaluates before the first batch has trained is a sanity check, or a constructor's dummy.
        if self.round and self.round.evaluates and self.batches:
            self.validated += len(self.round.rows)
        self.round = None

    def _first_float(self, value, depth):
        # type: (Any, int) -> Any
        """The first with a batch axis, or failing that a single waveform."""
        if self.torch.is_tensor(value):
            return value if value.dim() and (value.is_floating_point() or value.is_complex()) else None
        items = value if isinstance(value, (list, tuple)) else ()  # type: Any
        if hasattr(type(value), "keys") and hasattr(type(value), "values"):
            items = list(value.values())
        found = [self._first_float(item, depth + 1) for item in (items[:64] if depth < 5 else ())]
        tensors = sorted((each for each in found if each is not None), key=lambda each: each.dim() < 2)
        return tensors[0] if tensors else None

    def _rows(self, tensor):
        # type: (Any) -> List[int]
        batch = tensor.detach() if tensor.dim() > 1 else tensor.detach()[None]
        if self.fingerprints or (self.latest is None and self.most_batches):
            try:
                return [checksum(self.torch, row) for row in batch]
            except Exception:
                pass  # a tensor without data, as under tracing
        return [0] * int(batch.shape[0])

    def _contours(self, tensor):
        # type: (Any) -> List[int]
        """For each waveform, a checksum of where it rises, which no gain or normalisation moves."""
        batch = tensor.detach() if tensor.dim() > 1 else tensor.detach()[None]
        if not self.fingerprints or sum(size > 1 for size in batch.shape[1:]) != 1:
            return []
        try:
            rises = [(row[1:] > row[:-1]).nonzero() + 1 for row in batch.flatten(1)]
            return [int((each * each).sum()) for each in rises]
        except Exception:
            return []  # complex, or without data
