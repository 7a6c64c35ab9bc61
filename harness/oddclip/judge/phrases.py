"""The turns of phrase in which logs count, skip and blame clips."""

import re

from oddclip.judge import vocabulary

# What loggers put before a message: a level and a name, a time and a place, a warning's source.
PREFIX = re.compile(
    r"(?:(?:DEBUG|INFO|WARNING|ERROR|CRITICAL):[\w.]+:|\S+:\d+: \w*Warning: |(?:WARNING|LOG|ERROR) \(\S+\) "
    r"|\[[^\]]*\d:\d\d[^\]]*\]|\d{4}-\d\d-\d\d[ T][\d:,.]+|\(\w+(?::\d+)?\)|\[?(?:INFO|WARN(?:ING)?)\b\]?"
    r"|[ :|-])*"
)
CLAUSE_END = re.compile(r"[,;(，；]|[.!] ")
NEGATION = re.compile(r"(?i)(?:\b(?:not|never|without|nothing|none)|n't) (?:\w+ ){0,2}$|(?:未|没有?|不)$")
COUNT = re.compile(r"(?<![\w.])(\d{1,12}|no)(?![\w%]|\.\d)", re.IGNORECASE)
# A clip's measure, or the limit that it broke, is no count of clips.
MEASURE = re.compile(
    r"(?i)(?:\b(?:of|with|than|under|over|has|only) |[<>]=? ?)[\d.]+ ?(?:samples|frames)\b"
    r"|[\d.]+ samples long|[\d.]+ ?(?:frames|m?s|secs?|seconds|hours|k?hz)\b"
    r"|\b(?:index |(?:idx|start|end|offset|dur|len)\w*=)[\d.]+"
)
TALLY = re.compile(
    r"(?i)\b(?:kept|keeping|using|used|retained|accepted) (?:only )?(?P<a>\d+)(?: \w+){0,2}(?: of "
    r"| ?/ ?)(?:the )?(?P<b>\d+)|\b(?P<c>\d+)(?: (?:out )?of | ?/ ?)(?P<d>\d+)(?: \w+){0,2} (?:kept|passed"
    r"|remain\w*|usable|survived?|retained)\b|\bfrom (?P<f>\d+)(?: \w+)? to (?P<e>\d+)\b"
)
NONE = re.compile(r"(?i)(?<![\w.])(?:0|no|none)(?![\w.])")
ZERO = re.compile(r"(?i)(?<![\w.])(?:0|none)(?![\w.])")
NO_CLIPS = re.compile(
    r"(?i)(?<![\w.])(?:0|no)(?:(?: (?:out )?of | ?/ ?)\d+)? (?:\w+ )?"
    r"(?:utt\w*|clip|file|example|recording|segment|transcript|character|token|symbol|letter|word)s?\b"
)
SWALLOWED = re.compile(r"(?i)\b(?:suppressed|caught|swallowed) \w*(?:error|exception)\b")
KEPT = re.compile(r"(?i)\b(?:kept|total|used|loaded)\b")
# Work that can be skipped, and things that can be removed, while the clip trains.
OTHER_THINGS = re.compile(
    r"(?i)\b(?:augment\w*|perturb\w*|(?<!after )(?<!after text )normali[sz]\w*"
    r"|resampl\w*|validation|evaluation|sanity|calculation"
    r"|metrics?|updates?|punctuation|offset|noise|metadata|headers?|hidden|old|stale|existing|outdated|log"
    r"|lock|output)\b"
)
NOT_MADE = re.compile(
    r"(?i)\b(?:failed to|could ?n[o']t|cannot|can't|unable to|did not|error) (?:load|read|open|decod|pars"
    r"|comput|extract|align|process|us)|\b(?:load|read|decod)ing \w+ failed\b"
    r"|\bnot producing\b|\bno (?:\w+ )?(?:features|alignment|targets?)\b"
)
PARTS = re.compile(
    r"(?i)\b(?:characters?|tokens?|symbols?|letters?|words?|labels?|transcripts?|text|end|tail|last|beyond)\b"
)
MISFIT = re.compile(r"(?i)\b(?:is|are|was|were|audio|clip|utterance) too (?:short|long)\b")
BY_A_MEASURE = re.compile(r"(?i)ed (?:out )?(?:by|for|due to) (?:\w+ )?(?:duration|length)\W{1,3}[1-9]\d*$")
# In "skipping row 0", the number is a name.
NUMBERED = re.compile(
    r"(?i)\b(row|line|sample|item|example|utterance|utt|entry|segment|index|batch) [#\[]?\d+\b"
)
ADVICE = re.compile(
    r"(?i)(?<=[.!,;] )(?:please|try|consider|make sure|you (?:may|might|can)|traceback)\b[^.;]*"
)
SHARE = re.compile(r"(?<=\d) ?\([\d.]+ ?%\)")  # beside a count, as in "dropped 3 (1.5%) utterances"
SO_MANY = re.compile(r"(?<![\w.])[1-9]\d*(?:(?: (?:out )?of | ?/ ?)\d+)? (?:\w+ )?(\w+)")
UNFIT = re.compile(r"(?i)\b(?:missing|invalid|bad|failed)\b")
FILLERS = re.compile(r"(?i)\b(?:it|this|that|the|them|will|be|is|was|so|and|we|now|current|batch|warning)\b")
REASON = re.compile(r"(?i):|：|\b(?:because|since|as|due|that|which|from the)\b")
CONDITIONAL = re.compile(r"(?i)\b(?:if|may|might|checking|looking|searching|detecting|will)\b")
OF_CLIPS = re.compile(
    r"(?i)\W*(?:out )?(?:[1-9]\d* |(?:this|the|an?) )?(?:(?:bad|invalid|short|long) )?(\w+)"
)

# Pointing at one item of the data without naming it.
ITEM = r"(?:item|sample|example|entry|row|cut|utterance|utt|clip|segment|recording|audio|batch)"
_SKIP = r"(?:skip(?:ping|ped)?|drop(?:ping|ped)?|discard(?:ing|ed)?|ignor(?:e|ing|ed))"
ONE_ITEM = re.compile(
    rf"(?i)\b(?:{ITEM} (?:(?:at )?(?:index|idx)[ =])?#?\d+\b|(?:this|the current) {ITEM}\b)"
)
SKIPS_ONE = re.compile(rf"(?i)\b{_SKIP} (?:(?:bad|invalid) )?{ONE_ITEM.pattern[4:]}")
ENDS_IN_A_SKIP = re.compile(rf"(?i)(?<=[.,;:!-] ){_SKIP}(?: it)?[.! ]*$")
A_CLIP = re.compile(rf"{vocabulary.CLIP.pattern}|\bsignal\b")
ALARM = re.compile(
    r"(?i)\b(?:very|unusually|suspicious\w*|found|detected|received|but|drop\w*|skip\w*)\b|[<>]"
)
# "n_fft=1024 is too large for this signal" blames the setting, and its library goes on with the clip.
BLAMES_A_SETTING = re.compile(r"\W*\w+_\w+=\S+ is too (?:large|big|small)\b")

# Counting what was lost.
_LOST = r"(?<!-)(?:skipped|dropped|discarded|removed|excluded|rejected|filtered(?: out)?|omitted|failed)"
LOST_COUNT = re.compile(
    rf"(?i)\b{_LOST}(?: for)?[ :=]+[1-9]\d*(?![\w.])|\b{_LOST}\b[^:.,]*[:=] ?[1-9]\d*\W*$(?<![.]\d)"
)
OTHER_COUNTS = re.compile(
    r"(?i)\b(?:columns?|fields?|urls?|steps?|layers?|times|attempts?|retr\w+|code|status)\b"
)
NONE_PASSED = re.compile(
    rf"(?i)\bno (?:\w+ ){{0,2}}(?:{ITEM}|file)s (?:passed|survived|(?:left|remain\w*) after)"
)

# What a skip may be about, and why it may be no loss.
NO_DATA = re.compile(r"(?i)\b(?:files?|lines?|messages?|updat\w+|export\w*)\b")
THE_AUDIO = re.compile(r"(?i)\b(?:load|read|open|decod)\w* (?:the )?(?:audio|wav|waveform|clip)\b")
AN_INDEX = re.compile(r"(?i)\b(?:index|idx)[ =]\d")
AN_ITEM = re.compile(r"(?i)\b(?:item|sample|example|entry|row|cut|sentence|text)\b")
DONE_BEFORE = re.compile(r"(?i)\balready (?:ha(?:s|ve)|exist|processed|done|computed)")
IDLE = re.compile(r"(?i)\b(?:already|previous\w*|disabl\w+|enabl\w+|loss|grad(?:ient)?s?)\b")

# A line that names no clip and has none of these is not read further.
SIGNS_OF_LOSS = (vocabulary.LEAVING, vocabulary.CUTTING, TALLY, MISFIT, SO_MANY)
SIGNS_OF_FAULT = (vocabulary.FAULT, vocabulary.DEMAND, ALARM, NOT_MADE, NONE_PASSED, LOST_COUNT)
