"""Whether a message tells what is wrong with a clip, by words and evidence. In doubt it does not."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from oddclip.judge import vocabulary
from oddclip.judge.evidence import AUDIO_FILE, Clues, Quote

_BUG_REPORT = re.compile(
    r"(?i)\bbug\b|\b(?:please|kindly) report\b|\breport (?:this|it)\b|\b(?:open|file|submit|raise"
    r"|create) an? (?:\w+ ){0,2}(?:issue|ticket)|should (?:never|not) (?:happen|occur)|\binternal error"
    r"|/issues\b|contact the (?:developers|authors|maintainers)|\bcode error"
)
_LOSS = re.compile(r"(?i)(?<![a-z])(?:loss(?:es)?|gradients?|objective)(?![a-z])")
_NOT_FINITE = re.compile(r"(?i)\b(?:nans?|infs?|infinite|not finite|non-?finite)\b")
_FORESEEN = re.compile(r"(?i)\b(?:would|will|avoid|prevent|otherwise)\b")
_DIMENSIONS = re.compile(r"(?i)\bdimension(?:s|al)?\b")
_SHAPES = re.compile(r"(?i)\bshapes?\b")
_CHANNELS = re.compile(r"(?i)\b(?:channels?|mono|stereo)\b")
_OF_CLIPS = re.compile(r"(?i)\b(?:mono|stereo|single.channel|(?:audio|clip|utterance) (?:length|duration))\b")
_AUDIO = re.compile(r"(?i)\b(?:audio|wav(?:e|eform)?|signal)s?\b")
_A_FORM = re.compile(r"(?i)\bmono\b|\d ?k?hz\b")
_MODEL_PARTS = re.compile(r"(?i)\b(?:layers|blocks?|groups|heads|codebooks?)\b")
_LABEL = re.compile(r"(?i)^\W*(?:error|fatal)\W*:")
_SENTENCE_END = re.compile(r"(?i)[.!?] |[。；]|, (?=please|try|consider)")  # advice may speak of anything
# What a sentence opens with is what it is about.
_OPENS_WITH_CODE = re.compile(r"(?a)\W*?(?:(?:The|Parameter|Argument) )?\W*?(--[\w.-]+|\w+_\w+)[`'\"]{0,2} ")
_CODE_FOR_A_CLIP = re.compile(
    r"(?i)(?:(?:audio|wav\w*?|speech|input|signal|utt|text|sampl(?:e|ing)|num|n)_)+"
    r"(?:rate|len|lengths?|duration|channels|data|signal|sr)"
)
_CODE_FOR_AUDIO = re.compile(r"(?i)\b(?:audio|wav|speech)_(?:data|signal|samples|array)\b")
_OF_INPUT = re.compile(
    r"(?i)\b(?:input|reference) (?:signal|audio|wav\w*|text)|\b(?:signal|waveform|clip|utterance)\b"
)
_A_CLIP_IN_CODE = re.compile(
    r"`?\b(?:[a-z]+_){0,2}(audio|waveform|wav|transcript)(?:_signal|_data)?`?"
    r"(?= (?:is|has|must|cannot|should|contains) )"
)
_ABSENT = re.compile(r"(?i)\bnot found\b|\b(?:not|\w+n't) exist\b")
_RECEIVES = re.compile(r"^\W*\w+\W* (?:received|got|was given) ")  # a function, and then its input
_DENIES = re.compile(
    r"(?i)\b(?:is|are|does|do|has|have) ?(?:not|n't) (?!set|given|defined|available|ready|used)"
)
_IDENTIFIER = re.compile(
    r"(?a)`[^`\s]{1,80}`|(?<!\w)--[\w-]+|\b[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+|\b\w+(?=\[|\((?!s\)))|https?://\S+"
)
# Words that sound like a fault or a subject, and are neither.
_IDIOM = re.compile(
    r"(?i)\b(?:unknown|unexpected) (?:error|exception|reason|failure)|\bread-only|\bstack frames?"
    r"|\bdata ?frames?|\b(?:config(?:uration)?|checkpoint|model|log|yaml|lock|cache|open|temporary"
    r"|vocab\w*) files?|\bfile ?lists?|\b(?:audio|text) (?:tokens?|encoder|decoder|tokenizer)"
    r"|\bframe (?:shifts?|stacking)|\bfile a\b|\b(?:in|out|input|output|hidden)[- ]channels"
    r"|\bchannels? (?:dimension|axis)|\bchannels (?:must|should|ha\w+ to) be divisible"
    r"|\bnumber of (?!(?:audio )?(?:channels|samples|frames))(?:\w+ ){1,3}and\b.*"  # two lists that differ
    r"|\b(?:multiple of|divisible by) the number of channels"
    r"|\b(?:segment|sample|frame) index.*|\bindex for segment.*|\bgenerated no .*"
    r"|\bsample size|(?<!\w)'\w+'(?=,| or )|(?<=or )'\w+'"  # the choices of an option
    r"|[(\[](?:\.\.\.|batch), [\w, ]{1,60}[)\]]"  # the names of a tensor's axes
)
# A back end's complaint stays the back end's when a toolkit passes it on without its cause.
_QUOTED_BACK_END = re.compile(
    r"\b(?:Runtime|Index|Key|Type|Attribute|ZeroDivision|Assertion|Import|ModuleNotFound)Error\b.*"
    r"|Calculated padded input size.*|Expected more than 1 value per channel.*|Given groups=.*"
    r"|stack expects each tensor.*|The size of tensor.*|Sizes of tensors must match.*"
    r"|Padding size should be less.*|Expected \dD (?!audio|wav|signal|mono).*"
    r"|Expected tensor .*|window shape cannot be larger.*"
    r"|all (?:the )?input array.*|(?:operands )?could not (?:be )?broadcast.*|shape '\[.*"
    r"|negative dimensions are.*|zero-size array.*|need at least one array.*|.?a.? (?:cannot be empty"
    r"|must be greater).*|Cannot take a larger sample.*|\w+\(\) arg(?:ument)? is an empty.*|empty range .*"
    r"|\w* ?index (?:\S+ )?(?:is )?out of (?:range|bounds).*"
)
_QUOTED_SLIP = re.compile(
    r"\b(?:Name|UnboundLocal)Error\b|name '\w+' is not defined|has no attribute '|No module named"
    r"|local variable '\w+'|object is not (?:callable|subscriptable|iterable)|unsupported operand type"
    r"|unexpected keyword argument|required positional argument"
)
_NO_CLUES = Clues()


@dataclass(frozen=True)
class Reading:
    """What one message holds."""

    prose: str  # its own words: no names, paths, identifiers, or quotes of a back end
    named: bool
    quote: Quote
    on_oddity: bool  # it speaks of the very thing in which the clip differs from the control
    on_setting: bool  # it opens with a name from the code, and nothing ties that to the clip
    on_topic: bool  # its subject is the audio or the text, and it speaks of what shows as odd in them
    points: bool  # a sentence that is about no setting names a part of the clip, and what is odd in it
    fits: bool  # what it complains of can be true of these clips

    @classmethod
    def of(cls, message: str, clues: Clues, among: Collection[str] | None = None) -> "Reading":
        """Only the measures of the clips that it names count, or else those of the ids `among`."""
        message = _QUOTED_BACK_END.sub(" ", message).replace("RIFF/", "RIFF ")
        plain = _A_CLIP_IN_CODE.sub(r"\1", clues.prose(message))
        if "channels" in clues.oddities(among) and not vocabulary.TENSORS.search(
            plain
        ):  # then they are its own
            plain = re.sub(r"(?i)\binput(?=[- ]channels)", "audio", plain)
        # Another file may be a copy of the clip, unless it is one that is not there.
        is_absent = bool(clues.clips and _ABSENT.search(plain)) and not clues.names_clip(message)
        named = clues.names_clip(message) or (bool(AUDIO_FILE.search(message)) and not is_absent)
        quote = clues.quote_in(message, among)
        prose = _IDIOM.sub(" ", _IDENTIFIER.sub(" ", plain))
        if not (named or quote == Quote.OWN):
            prose = vocabulary.OTHER_THING.sub(" thing ", prose)
        spelt_out = _IDIOM.sub(" ", re.sub(r"[_.`-]", " ", plain))
        on_oddity = any(vocabulary.ODDITIES[each].search(spelt_out) for each in clues.oddities(among))
        code = _OPENS_WITH_CODE.match(_A_CLIP_IN_CODE.sub(r"\1", message))
        tied = clues.names_clip(message) or quote == Quote.OWN or (on_oddity and _OF_CLIPS.search(prose))
        tied = tied or _RECEIVES.search(message)
        on_setting = bool(code and not (tied or _CODE_FOR_A_CLIP.fullmatch(code[1])))
        is_of_another_file = is_absent and AUDIO_FILE.search(message)
        fits = not is_of_another_file and (
            named or quote == Quote.OWN or on_oddity or _fits(prose, clues, among)
        )
        prose = " ".join(_LABEL.sub("", prose).split())
        shown = clues.topics(among) - {"hidden"} if clues.healthy_clips else set()
        on_topic = bool(_OF_INPUT.search(prose)) and any(
            vocabulary.TOPICS[each].search(prose) for each in shown
        )
        points = _points(prose, shown)
        return cls(prose, named, quote, on_oddity, on_setting, on_topic, points, fits)

    def has(self, words: re.Pattern[str]) -> bool:
        return bool(words.search(self.prose))

    @property
    def has_subject(self) -> bool:
        measured = (self.quote == Quote.OWN or self.on_oddity) and not self.has(vocabulary.TENSORS)
        in_code = self.has(_CODE_FOR_AUDIO) and self.has(vocabulary.FAULT) and not self.has(_SHAPES)
        return (
            self.named or measured or in_code or any(map(self.has, (vocabulary.SUBJECT, vocabulary.OUTRIGHT)))
        )

    @property
    def states_fault(self) -> bool:
        """In words. The sentence that does so is not about a setting, unless it also quotes the clip."""
        for sentence in _SENTENCE_END.split(self.prose):
            if vocabulary.OUTRIGHT.search(sentence) or self._demands_a_form(sentence):
                return True
            fault = vocabulary.FAULT.search(sentence)
            if not (fault or self._demands_of_clip(sentence) or self._denies_of_clip(sentence)):
                continue
            setup = vocabulary.SETUP.search(sentence) or _MODEL_PARTS.search(sentence)
            if not setup or self.quote == Quote.OWN or vocabulary.MEASURE.search(sentence):
                return True
            subject = vocabulary.SUBJECT.search(sentence)
            if fault and (fault.end() <= setup.start() or (subject and subject.end() + 12 < setup.start())):
                return True
        return False

    def _demands_a_form(self, sentence: str) -> bool:
        """Of the audio's samples, or of the very rate or channels that this clip lacks, whoever wants it."""
        if not vocabulary.DEMAND.search(sentence) or self.has(vocabulary.TENSORS):
            return False
        if vocabulary.SAMPLE_FORMAT.search(sentence):
            return bool(_AUDIO.search(sentence))
        return self.on_oddity and bool(_A_FORM.search(sentence))

    def _demands_of_clip(self, sentence: str) -> bool:
        """Code demands things of its callers too, so "must" or "expected" needs a tie to the clip."""
        if not vocabulary.DEMAND.search(sentence):
            return False
        quotes = self.quote >= (Quote.OWN if self.has(vocabulary.TENSORS) else Quote.SHARED)
        if self.named or quotes or vocabulary.is_foreign(self.prose):
            return True
        if vocabulary.SETUP.search(sentence) or (self.has(vocabulary.TENSORS) and not self.has(_OF_CLIPS)):
            return False
        if self.on_oddity or self.on_topic or self.has(vocabulary.PROPERTY):
            return True
        return self.has(vocabulary.QUANTITY) and (self.has(vocabulary.VALUE) or self.has(vocabulary.CLIP))

    def _denies_of_clip(self, sentence: str) -> bool:
        """It says that the clip is not as it should be, whatever the word for that is."""
        if vocabulary.SETUP.search(sentence) or self.has(vocabulary.TENSORS):
            return False
        if vocabulary.PROGRESS.search(sentence):
            return False
        if self.on_oddity and vocabulary.DENIAL.search(sentence):
            return True
        denial = _DENIES.search(sentence)
        if not denial or vocabulary.FAILURE.search(sentence):
            return False
        subject = sentence[: denial.start()].split()
        if self.named and len(subject) < 2:
            return not subject or bool(vocabulary.SUBJECT.search(subject[0]))
        head = [word for word in subject if word.lower() not in ("file", "files", "data", "signal")][-1:]
        return any(map(vocabulary.CLIP.fullmatch, head))

    @property
    def shows_fault(self) -> bool:
        """Without a known word for it: it quotes what is odd about the clip, and speaks of nothing else."""
        if any(map(self.has, (vocabulary.TENSORS, vocabulary.SETUP, vocabulary.PROGRESS))):
            return False
        if vocabulary.is_foreign(self.prose):
            enough = Quote.SMALL if self.named else Quote.OWN
            return self.quote >= enough and not self.has(vocabulary.FAILURE)
        refuses = re.search(r"(?i)\bcan(?:not|'t)\b", self.prose)
        about_clip = (
            self.named or self.has(vocabulary.SUBJECT) or len(re.findall(r"\d[\d.]*", self.prose)) > 1
        )
        return self.quote == Quote.OWN and about_clip and bool(refuses or not self.has(vocabulary.FAILURE))


def _points(prose: str, oddities: Collection[str]) -> bool:
    pairs = [vocabulary.POINTING[each] for each in oddities if each in vocabulary.POINTING]
    return any(
        part.search(clause)
        and oddity.search(clause)
        and not (vocabulary.SETUP.search(clause) or _MODEL_PARTS.search(clause))
        for clause in re.split(r"[.!?;] |, (?=skip)", prose)
        for part, oddity in pairs
    )


def _fits(prose: str, clues: Clues, among: Collection[str] | None) -> bool:
    """Without a control to compare with, or in another language, anything may be true."""
    if not (clues.clips and clues.healthy_clips) or vocabulary.is_foreign(prose):
        return True
    words = prose.replace("_", " ")
    anywhere = (vocabulary.ANY_CLIPS_FAULT, vocabulary.OUTRIGHT, vocabulary.SAMPLE_FORMAT)
    topics = (vocabulary.TOPICS[each] for each in clues.topics(among))
    return any(each.search(words) for each in (*anywhere, *topics))


def why_unclear(message: str, clues: Clues = _NO_CLUES) -> str | None:
    """What keeps this from being a clear message about the input, or None if nothing does."""
    message = message[:8000].strip()
    if not message:
        return "it has no message"
    whole = clues.prose(message)
    if _BUG_REPORT.search(whole) or "/issues" in message:
        return "its message asks for a bug report"
    if _QUOTED_SLIP.search(message.partition("\n")[0]):
        return "its message passes on a programming error"
    reading = Reading.of(message, clues)
    if _LOSS.search(whole) and not _only_foresees_the_loss(reading):
        return "its message speaks of the loss, not of the input"
    shown = reading.shows_fault
    if reading.points and not reading.on_setting and not reading.has(vocabulary.PROGRESS):
        return None
    if not (shown or reading.has_subject):
        return "its message names neither the clip nor anything about the audio or transcript"
    if reading.has(_DIMENSIONS) and not (reading.named or reading.has(_CHANNELS)):
        return "its message is about an array's dimensions, not about the clip"
    if not (shown or reading.states_fault):
        return "its message does not say what is wrong with the input"
    if reading.on_setting:
        return "its message is about a setting, not about the clip"
    if not reading.fits:
        return "its message names no clip, and speaks of nothing that is odd in this batch"
    return None


def is_specific(message: str, clues: Clues) -> bool:
    """Whether it says which fault, as "too short" does and "invalid" does not."""
    reading = Reading.of(message[:8000], clues)
    return reading.quote == Quote.OWN or reading.has(vocabulary.FAULT) or reading.has(vocabulary.MEASURE)


def _only_foresees_the_loss(reading: Reading) -> bool:
    """A guard may give the loss as its reason. A loss that has already gone wrong is no guard."""
    if reading.has(_NOT_FINITE) and not reading.has(_FORESEEN):
        return False
    return reading.quote == Quote.OWN or bool(vocabulary.FAULT.search(_NOT_FINITE.sub("", reading.prose)))
