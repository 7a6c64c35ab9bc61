"""Watches torch's CTC loss: which clips it sets to zero, and how many labels it learns from for each."""

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, List

MOST_ROWS = 4096


class Ctc(object):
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
