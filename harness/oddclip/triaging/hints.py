"""What kinds of clip lie behind the back ends' usual errors, for a log that no case explains."""

import re

from oddclip.judge.verdict import Judgement, Verdict

_ALL_SHORT = " Padding hides it beside a longer clip, so it strikes when a whole batch is short."

# The first that matches wins.
HINTS = (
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
        r"|maximum size for tensor at dimension",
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
        r"device-side assert|index out of range in self|[Ll]abel values must",
        "An index out of range: a character outside the vocabulary, or a clip or transcript longer than "
        "the model's table of positions.",
    ),
    (
        r"Error opening|[Ff]ormat not recogni|RIFF|only PCM|[Ff]ailed to (?:open|decode|load audio)",
        "A file that the reader cannot decode: empty, cut short, not audio, or in an encoding that it lacks.",
    ),
    (
        r"division by zero|zero-size array|out of bounds for \w+ \d+ with size 0|non-zero size|of 0 elements"
        r"|empty (?:sequence|range|Tensor)|non-empty|rows == 0|negative dimension",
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
    (
        r"(?i)\bnan\b|not finite|non-?finite",
        "Digital silence, NaN samples in a float file, or a transcript with more labels than its clip has"
        " frames.",
    ),
    (
        r"Error running command",
        "No kind of clip in itself: this line hides the real exception, which is often a failed "
        "allocation. Try a smaller minibatch.",
    ),
)
_MEMORY = "A very long clip, or many long ones in a batch: every clip is padded to the longest."


def hint_for(judgement: Judgement) -> str | None:
    if judgement.verdict == Verdict.OOM:
        return _MEMORY
    return next((hint for pattern, hint in HINTS if re.search(pattern, judgement.message[:2000])), None)
