"""Which rows of a batch are learnt from, as seen at the model's first layer and at torch's CTC loss."""

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, List

MOST_ROWS = 4096
# Only torch's own: a layer of the toolkit's could mask or cut its input out of sight.
_LAYERS = tuple("torch.nn.modules." + kind for kind in ("conv", "linear", "normalization", "batchnorm"))


class FirstLayers(object):
    """In each round, the first layer with weights that is given the batch itself."""

    def __init__(self):
        # type: () -> None
        self.seen = []  # type: List[Dict[str, Any]]

    def note(self, torch, layer, given, returned, batch):
        # type: (Any, Any, Any, Any, Any) -> bool
        """Whether this call is that layer's in the round `batch`. If so, it is added to `seen`."""
        if getattr(type(layer).forward, "__module__", None) not in _LAYERS or len(self.seen) >= MOST_ROWS:
            return False
        if not (torch.is_tensor(given) and torch.is_tensor(returned) and returned.requires_grad):
            return False
        is_data = given.grad_fn is None and not isinstance(given, torch.nn.Parameter)
        if not is_data or given.dim() < 2 or not batch.rows or given.shape[0] % len(batch.rows):
            return False  # an augmenter may have put copies of each clip beside it
        rows = [checksum(torch, row) for row in given.detach()]
        seen = {
            "input": sum(rows),
            "learnt_share": 0.0,
            "has_own_rows": batch.calls == 1 and len(set(rows)) == len(rows),
            "has_model_input": rows == batch.rows,
        }  # type: Dict[str, Any]
        self.seen.append(seen)
        returned.register_hook(lambda gradient: seen.update(learnt_share=_learnt_share(gradient)))
        return True


def _learnt_share(gradient):
    # type: (Any) -> float
    """0 if a row has no gradient. Otherwise how far it goes along the axis where it ends soonest."""
    if gradient is None or not gradient.numel():
        return 0.0
    size = gradient.detach().abs()
    shares = []
    for axis in range(size.dim()):
        reached = size.sum([other for other in range(size.dim()) if other != axis]) > 0
        if axis == 0 and not reached.all():
            return 0.0
        shares.append((int(reached.nonzero().max()) + 1.0) / len(reached))
    return min(shares)


def checksum(torch, tensor):
    # type: (Any, Any) -> int
    """Moves with any one bit of a float32 tensor, and not with padding by zeros."""
    values = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return int(values.float().contiguous().view(torch.int32).sum(dtype=torch.int64))


class Ctc(object):
    """Which clips the loss sets to zero, and how many labels it learns from for each."""

    def __init__(self):
        # type: () -> None
        self.forget()

    def forget(self):
        # type: () -> None
        self.was_seen = False
        self.zeroed = {}  # type: Dict[int, int]  # by count of frames, which tells a model's heads apart
        self.labels = []  # type: List[int]  # for each row that was given a gradient

    def attach(self, torch, count_clips, counts_labels):
        # type: (Any, Callable[[], int], bool) -> None
        ctc_loss = getattr(torch, "ctc_loss", None)  # type: Any

        def watched(*args, **kwargs):
            # type: (Any, Any) -> Any
            returned = ctc_loss(*args, **kwargs)
            if len(args) == 7 and returned.requires_grad:  # as torch.nn.functional calls it
                self.was_seen = True
                plain = returned.detach()
                if args[6]:
                    plain = ctc_loss(args[0].detach(), *(args[1:5] + (0, False)))
                self._note_zeroed(int(args[0].shape[0]), torch.isinf(plain), count_clips())
                if counts_labels:
                    self._await_gradient(returned, _label_counts(torch, args[1], args[3], args[4]))
            return returned

        if ctc_loss is not None:
            torch.ctc_loss = watched

    def _note_zeroed(self, frames, is_infinite, clips):
        # type: (int, Any, int) -> None
        rows = int(is_infinite.numel())
        # An augmenter may have put copies of each clip beside it.
        copies = rows // clips if clips and rows > clips and not rows % clips else 1
        zeroed = (int(is_infinite.sum()) + copies - 1) // copies
        self.zeroed[frames] = self.zeroed.get(frames, 0) + zeroed

    def _await_gradient(self, loss, counts):
        # type: (Any, List[int]) -> None
        """A trainer may still leave a row's loss out, or give it a weight of zero."""

        def note(gradient):
            # type: (Any) -> None
            if gradient is not None and len(self.labels) < MOST_ROWS:
                weights = gradient.reshape(-1).expand(len(counts)).tolist()
                self.labels += [count for count, weight in zip(counts, weights) if weight]

        loss.register_hook(note)


def _label_counts(torch, targets, lengths, blank):
    # type: (Any, Any, Any, int) -> List[int]
    """Without blanks, which stand where a transcript was cut and its length was not."""
    labels, counts, start = targets.tolist(), [], 0
    for row, length in enumerate(torch.as_tensor(lengths).reshape(-1).tolist()):
        own = labels[row][:length] if targets.dim() > 1 else labels[start : start + length]
        counts.append(len(own) - own.count(blank))
        start += length
    return counts
