"""Whether a message is about the input: it has a subject and a fault. In doubt it is not."""

import re
from collections.abc import Sequence

from oddclip.judge.normalize import AUDIO_SUFFIXES, without_names, without_paths

_SUBJECT = re.compile(
    r"(?i)\b(?:audios?|utterances?|utts?|files?|durations?|frames?|samples?|sampl(?:e|ing) ?(?:rates?"
    r"|frequency)|channels?|transcripts?|transcriptions?|labels?|clips?|recordings?|waveforms?|wavs?"
    r"|wave ?data|speech|segments?|pcm|mono|stereo|seconds|(?:input|the) signal|text)\b"
)
_FAULT = re.compile(
    r"(?i)\b(?:too (?:short|long|few|many|small|large|big|quiet|loud|low|high)|minimum|maximum|at (?:least"
    r"|most)|exceed(?:s|ed|ing)?|needs?|requires?|required|expect(?:s|ed|ing)?|make sure|ensure|only|empty"
    r"|must|should (?:be|have|not)|ha(?:s|ve) to|(?:shorter|longer|fewer|less|more|greater|larger"
    r"|smaller) than|(?:not |un)(?:recogni[sz]ed|supported|implemented|allowed|readable|known)|invalid"
    r"|malformed|corrupt(?:ed)?|truncated|damaged|mismatch(?:ed)?|(?:does|do)(?: not|n't) (?:match|exist"
    r"|support|fit)|differs?|different|inconsistent|missing|not enough|insufficient|silent|all zeros?"
    r"|zero[- ]length|not finite|non-?finite|not found|not currently supported|cannot (?:be )?decoded?"
    r"|but (?:\S+ ){0,3}(?:got|was passed)|more (?:\S+ ){1,3}than (?:is )?available"
    r"|contains? (?:nan|inf)|(?:has|have|contains?|with) (?:no|zero)"
    r"|no (?:audio|samples(?! left)|frames|\W*\w+\W* chunk)|not (?:an? )?(?:valid|mono|audio|wav)"
    r"|(?:below|above|over|under|outside) the (?:\w+ )?(?:limit|range))\b"
)
_BUG_REPORT = re.compile(
    r"(?i)\bbug\b|\b(?:please|kindly) report\b|\breport (?:this|it)\b|\b(?:open|file|submit|raise"
    r"|create) an? (?:\w+ ){0,2}(?:issue|ticket)|should (?:never|not) (?:happen|occur)|\binternal error"
    r"|/issues\b|contact the (?:developers|authors|maintainers)|\bcode error"
)
_LOSS = re.compile(r"(?i)(?<![a-z])(?:loss(?:es)?|gradients?|objective)(?![a-z])")
_DIMENSIONS = re.compile(r"(?i)\bdimension(?:s|al)?\b")
_CHANNELS = re.compile(r"(?i)\b(?:channels?|mono|stereo)\b")
_AUDIO_FILE = re.compile(rf"(?i)\w\.(?:{AUDIO_SUFFIXES})\b|\bclip\d{{3,}}\b")
_IDENTIFIER = re.compile(
    r"`[^`\s]{1,80}`|(?<!\w)--[\w-]+|\b[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+|\b\w+(?=\[|\((?!s\)))|https?://\S+"
)
# Words that sound like a fault or a subject, and are neither.
_IDIOM = re.compile(
    r"(?i)\b(?:unknown|unexpected) (?:error|exception|reason|failure)|\bread-only|\bstack frames?"
    r"|\bdata ?frames?|\b(?:config(?:uration)?|checkpoint|model|log|yaml|lock|cache|open|temporary) files?"
    r"|\bfile a\b|\b(?:in|out|input|output|hidden)[- ]channels|\bchannels? (?:dimension|axis)"
    r"|\bchannels (?:must|ha\w+ to) be divisible"
    r"|[(\[](?:\.\.\.|batch), [\w, ]{1,60}[)\]]"  # the names of a tensor's axes
)
# A back end's complaint stays the back end's when a toolkit passes it on without its cause.
_QUOTED_BACK_END = re.compile(
    r"\b(?:Runtime|Index|Key|Type|Attribute|ZeroDivision|Assertion|Import|ModuleNotFound)Error\b.*"
    r"|Calculated padded input size.*|Expected more than 1 value per channel.*|Given groups=.*"
    r"|stack expects each tensor.*|The size of tensor.*|Sizes of tensors must match.*"
    r"|Padding size should be less.*|Expected \dD .*|Expected tensor .*|window shape cannot be larger.*"
    r"|all (?:the )?input array.*|(?:operands )?could not (?:be )?broadcast.*|shape '\[.*"
    r"|negative dimensions are.*|zero-size array.*|need at least one array.*|.?a.? (?:cannot be empty"
    r"|must be greater).*|Cannot take a larger sample.*|\w+\(\) arg(?:ument)? is an empty.*|empty range .*"
)


def names_a_clip(message: str, clip_names: Sequence[str]) -> bool:
    """With no names to go by, as in a log, any audio file counts."""
    if not clip_names:
        return bool(_AUDIO_FILE.search(message))
    # A bare number as an id would be found in any count of samples.
    names = [name for name in clip_names if not (name.isdigit() and len(name) < 6)]
    return without_names(message, names, "") != message


def why_unclear(message: str, clip_names: Sequence[str] = ()) -> str | None:
    """What keeps this from being a clear message about the input, or None if nothing does."""
    message = message[:8000]
    if not message.strip():
        return "it has no message"
    prose = without_names(without_paths(message, " "), clip_names, " ")
    if _BUG_REPORT.search(prose) or "/issues" in message:
        return "its message asks for a bug report"
    if _LOSS.search(prose):
        return "its message speaks of the loss, not of the input"
    prose = _IDIOM.sub(" ", _IDENTIFIER.sub(" ", _QUOTED_BACK_END.sub(" ", prose)))
    prose = " ".join(prose.split())
    named = names_a_clip(message, clip_names) or _AUDIO_FILE.search(message)
    if not (named or _SUBJECT.search(prose)):
        return "its message names neither the clip nor anything about the audio or transcript"
    if _DIMENSIONS.search(prose) and not (named or _CHANNELS.search(prose)):
        return "its message is about an array's dimensions, not about the clip"
    if not _FAULT.search(prose):
        return "its message does not say what is wrong with the input"
    return None
