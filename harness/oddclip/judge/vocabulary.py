"""The words in which messages speak of clips: English in full, and the commonest of nine other languages.

A message in any other language is judged by the names and measures that it holds.
"""

import re


def _words(english: str, others: str = "(?!)") -> re.Pattern[str]:
    """English words match whole. The others are stems, or of scripts without spaces."""
    return re.compile(rf"(?i)\b(?:{english})\b|{others}")


# The audio or the transcript.
SUBJECT = _words(
    r"audios?|utterances?|utts?|files?|durations?|frames?|samples?|sampl(?:e|ing) ?(?:rates?|frequency)"
    r"|(?:multi)?channels?|transcripts?|transcriptions?|labels?|clips?|recordings?|waveforms?|wavs?"
    r"|wave ?data|speech|segments?|pcm|mono|stereo|seconds|signals?(?! \d| SIG| handl|.to.noise)"
    r"|input sequence|waves?"
    r"|spectrograms?|sentences?|text|phonemes?|\d*k?hz",
    r"音频|音頻|语音|語音|录音|采样|採樣|声道|时长|文本|转写|标注|波形|样本|音声|サンプリング|チャンネル|書き起こし|発話|오디오|음성|샘플|채널|전사"
    r"|\b(?:audio(?:datei|signal)|aufnahme|abtastrate|kanäle|transkript|enregistrement|échantillon|durée"
    r"|canaux|grabación|muestre?[ao]|duración|canales|transcripción|áudio|amostra|duração|canais|transcrição"
    r"|registrazione|campion|durata|canali|trascrizione|аудио|запис[ьи]|дискретизаци|длительност|канал"
    r"|транскрип|расшифровк)",
)

# What can mean nothing but a clip, unlike "file", "sample" or "frame".
CLIP = _words(
    r"audios?|utterances?|utts?|transcript(?:ion)?s?|clips?|recordings?|wav(?:e|eform)?s?|segments?"
)

# The names of what can be odd about a clip, as prose and identifiers spell them.
_SOUND = r"(?:audio|wav\w*|input|signal|speech|utt\w*|sequence|segment|clip|data)s?"
_LENGTH = rf"{_SOUND} (?:len|length|duration)|(?:length|duration) of (?:\w+ )?{_SOUND}"
ODDITIES = {
    "rate": _words(r"sampl(?:e|ing) ?(?:rates?|freq\w*)|frame ?rate|sr|fs|\d*k?hz", "采样率"),
    "channels": _words(
        r"mono(?:phonic|aural)?|stereo|(?:n|num|single|multi|one|two|[12]) ?channels?|channel count",
        "声道|通道",
    ),
    "short": _words(
        rf"{_LENGTH}|{_SOUND} (?:\w+ )?(?:too? short|shorter|empty)|empty {_SOUND}"
        r"|^\W*too short|zero length|length 0"
    ),
    "long": _words(
        rf"{_LENGTH}|{_SOUND} (?:\w+ )?(?:too? long|longer)|^\W*too long|durations? (?:>|over|above) ?\d\w*"
    ),
    "letters": _words(r"char(?:acter)?s?|letters?|symbols?|phonemes?|graphemes?|alphabet|lexicon|oovs?"),
}

# What a message can be about. It fits a batch only if that is odd there; `Clues.topics` says what is.
_SIZE = r"durations?|lengths?|len|seconds?|\d+ ?(?:m?s|secs?|min\w*)|frames?|samples|size|short\w*|long\w*"
_TEXT = r"transcript\w*|text|labels?|tokens?|sentences?|targets?|words?|char(?:acter)?s?"
TOPICS = {
    "rate": _words(r"(?:re|up|down)-?sampl\w+|rates?|frequency|sr|fs|samplerate|\d*k?hz"),
    "channels": _words(r"(?:multi|n)?channels?|mono\w*|stereo|downmix"),
    "short": _words(rf"{_SIZE}|empty|zero|nothing|no (?:audio|data|signal)|one sample"),
    "long": _words(rf"{_SIZE}|{_TEXT}"),
    "letters": _words(rf"{_TEXT}|vocab\w*|letters?|symbols?|phonemes?|graphemes?|alphabet|lexicon|oovs?"),
    "transcript": _words(rf"{_TEXT}|vocab\w*|align\w*|frames"),
    # Where nothing shows in a clip's measures, the fault lies in its file or its samples.
    "hidden": _words(
        r"files?|formats?|encoding|codec|headers?|pcm|wav|wave(?:data)?|bits?|width|values?|range|samples"
    ),
}

_THE_SOUND = _words(
    r"audios?|wav(?:e|eform)?s?|signals?|utterances?|utts?|clips?|recordings?|chunks?|segments?"
)
_THE_TEXT = _words(r"texts?|transcript\w*|utterances?|sentences?|labels?|phonemes?|references?")
# A part of the clip, and words for what is odd in it. A sentence with both needs no word for a fault.
POINTING = {
    "rate": (_words(r"sampl\w+|audios?|wav\w*|inputs?"), _words(r"rates?|samplerates?|\d*k?hz")),
    "channels": (
        _THE_SOUND,
        _words(r"channels?|mono\w*|stereo|multi-?channel|(?:1|one|single)[- ]?d(?:im\w*)?"),
    ),
    "short": (_THE_SOUND, _words(r"short\w*|empty|small|zero|(?:one|full|single) (?:sample|element|frame)")),
    "long": (_THE_SOUND, _words(r"long(?:er)?|large|truncat\w+")),
    "transcript": (
        _THE_TEXT,
        _words(r"empty|blank|null|missing (?:transcript\w*|text)|long(?:er)?|(?:less|more|fewer) than"),
    ),
}
# Faults that any clip may have, since its measures do not show them or a limit can lie anywhere.
ANY_CLIPS_FAULT = _words(
    r"too? (?:short|long|brief|few|many|small|large|big|quiet|loud)|(?:shorter|longer|fewer) than|over-?long"
    r"|(?:not|\w+n't) (?:\w+ )?enough|insufficient|exceed\w*"
    r"|at (?:least|most) \d[\d.]* ?(?:m?s|sec\w*|frames)"
    r"|(?:same|equal|different|unequal) (?:length|duration|size)s?|multiple of|divisible"
    r"|silent|silence|no (?:speech|voice)|all zeros?|nans?|infs?|infinite|(?:non-?)?finite|clipp(?:ed|ing)"
    r"|amplitude|corrupt\w*|damaged|broken|truncated|malformed|unreadable|(?:un)?decod\w+|riff|recogni[sz]ed"
    r"|bit depth|sample width|(?:invalid|bad|unusable) (?:audio|wav\w*|clip|utterance|recording)s?(?! format)"
)

# "audio manifest" and "text encoder" are no audio and no text: a noun that follows takes the subject over.
OTHER_THING = re.compile(
    r"(?i)\b(?:audio|text|transcript(?:ion)?|utterance|speech|sample|segment)[- ]"
    r"(?!(?:\w+(?:ed|ing|ly)|\w+n't|a|an|the|is|are|was|were|be|has|have|had|do|does|did|must"
    r"|should|can|cannot"
    r"|could|will|would|may|might|needs?|became|becomes|and|or|but|so|if|as|at|by|for|from|in"
    r"|into|of|on|to|too"
    r"|with|without|after|before|under|over|below|above|than|that|which|whose|not|no|only|empty|blank|silent"
    r"|short\w*|long\w*|invalid|corrupt|found|given|read|contains?|holds?|exceeds?|lacks?"
    r"|yields?|appears?|seems?"
    r"|files?|data|signals?|clips?|samples?|rates?|freq\w*|len|lengths?|durations?|channels?"
    r"|chunks?|segments?"
    r"|inputs?|arrays?|tensors?|buffers?|bytes|wav\w*|frames?|formats?|width|size|values?|sequences?|strings?"
    r"|payloads?|streams?|prompts?|objects?|recordings?|content|amplitude|level|volume|headers?|rows?|sr|audio"
    r"|text)\b)[a-z]{2,}\d*\b"
)

DENIAL = _words(r"not|no|\w+n't|cannot|without")

# A state that data is in, and should not be.
FAULT = _words(
    r"to (?:short|long)(?! \w)"
    r"|too (?:short|long|brief|few|many|small|large|big|quiet|loud|low|high|fast|slow)|over-?long|overly \w+"
    r"|exceed(?:s|ed|ing)?|empty|blank|(?:shorter|longer|fewer|less|more|greater|larger|smaller|faster) than"
    r"|(?:more|fewer) (?:\S+ ){1,3}than|(?:not|\w+n't) (?:\w+ )?enough|insufficient|(?:not |un)recogni[sz]ed"
    r"|^\W*(?:short|long) (?:audio|clip|utterance|recording)"
    r"|unreadable|unusable|infeasible|ha(?:s|ve) (?:multiple|several) channels|undecodable|untranscribed"
    r"|malformed|corrupt(?:ed)?|damaged|broken|truncated|clipp(?:ed|ing)|mismatch(?:ed|es)?"
    r"|(?:does|do|did|will|wo|can)(?: ?not|n't|'t) (?:match|fit|fill|(?:be )?align\w*)"
    r"|(?:cannot|can't|could ?n[o']t|unable to|failed to) (?:be )?(?:decoded?|align(?:ed)?|tokeni[sz]ed?)"
    r"|silent|silence|all zeros?|zero[- ](?:length|frames|samples|duration)|not finite|non-?finite"
    r"|(?:duration|length) (?:of |is )?(?:0(?!\.0*[1-9])|zero)|negative (?:duration|length)"
    r"|not all (?:\w+ ){1,4}finite|nans?|infs?|infinite|nothing (?:to|in)"
    r"|(?:not|\w+n't) (?:contain|have|hold) any"
    r"|(?:has|have|had|holds?|contain(?:s|ed)?|with|yield(?:s|ed)?|produce[sd]?)"
    r" (?:no|zero|0|only|just)(?! attribute)|lacks?"
    r"|no (?:(?:decodable|usable|readable|valid) (?:audio|samples|frames)(?! files)"
    r"|audio(?! files| chunks)|data for|samples(?! left)|frames|speech|voice|text"
    r"|transcript\w*|labels|\W*\w+\W* chunk)"
    r"|(?:not|\w+n't) (?:an? )?(?:mono|audio|wav|\d+ ?k?hz)|(?:is|to be) (?:stereo|multi-?channel)"
    r"|non-positive|(?:re-?sample|downmix)|(?:below|above|over|under|outside|beyond"
    r"|past) (?:(?:the|our|its|\w+'s) )?(?:-?\d[\d.]* ?\w*|(?:\w+ )?(?:limit|range|floor|cap|threshold"
    r"|vocab\w*|alphabet))|out of (?:range|bounds)|out[- ]of[- ]vocab\w*|oov"
    r"|(?:must|should) be (?:<=?|less than|smaller than) (?:the )?vocab\w*"
    r"|not in (?:the )?(?:\w+ )?(?:vocab\w*|alphabet|lexicon)|unknown (?:char\w*|tokens?|symbols?|letters?"
    r"|words?)|wrong (?:\w+ ){0,2}(?:rate|length|format|channels)",
    r"\d ?[a-z]{0,7} ?(?:[<>]=?|!=|[≠≤≥]) ?(?:\w+[= ])?\d|(?:duration|length)s? ?[<>] ?\d"
    r"|[太过過][短长長少多]|为空|為空|是空|空的|超[过過出]|不足|[小大少短长低高]于|损坏|損壞|静音|不是单声道|无法解码|未知字符"
    r"|[短長]すぎ|空です|超え|未満|破損|너무 (?:짧|길|깁)|비어|초과|손상"
    r"|\b(?:zu (?:kurz|lang|wenig|viel)|leer\b|beschädigt|überschreit|trop (?:court|long|peu)|vide\b|corromp"
    r"|dépasse|(?:demasiado|muy) (?:cort|larg)|vací[oa]|dañad|excede|supera\b|muito (?:curt|long)|vazi[oa]"
    r"|troppo (?:cort|brev|lung)|vuot[oa]|слишком|пуст[аоы]|поврежд|превыша)",
)

# A fault that is said of the audio itself, so that nothing else in the sentence can take it over.
OUTRIGHT = _words(
    r"(?:empty|silent|corrupt(?:ed)?|truncated) (?:input )?"
    r"(?:audio|wav\w*|clip|utterance|recording|transcript)"
    r"(?! (?:list|dir\w*|folder|path|file ?(?:list|name)))"
    rf"|{_SOUND} (?:\w+ )?too (?:short|long)|not an? (?:valid )?(?:riff|wave?|flac)"
)
SAMPLE_FORMAT = _words(r"(?:u?int|float|complex)(?:8|16|24|32|64|128)|floating.point|\d+.bit")

# What only a clip can be or have, so that a sentence with it is about the clip whatever else it mentions.
MEASURE = _words(
    r"sampl(?:e|ing) ?(?:rates?|frequency)|durations?|mono|stereo|\d*k?hz|seconds|too (?:short|long)"
    r"|(?:shorter|longer) than|transcripts?",
    r"[太过過][短长長]|采样率|时长|声道|[短長]すぎ",
)

# What can be demanded of a clip, as opposed to the code that handles clips.
PROPERTY = _words(
    r"\d*k?hz|long|seconds|transcript\w*|wave ?data|riff|headers?|mono(?:phonic)?|stereo|multichannel"
    r"|(?:\d+|single|one|two|multi(?:ple)?|many|of)[- ]channels?|pcm|bits?|formats?|encoding|finite|amplitude"
    r"|(?:\d+|one) (?:samples?|frames?|tokens?|characters?|labels?|m?s)"
    r"|(?:invalid|bad|valid|unsupported|missing) (?:audio|wav\w*|clip|utterance|recording|file|char\w+|text)"
    r"|(?:audio|wav\w*|clip|utterance|recording|file|text) (?:is )?(?:invalid|missing|not (?:found|valid))"
)

# These are settings too, so a demand on one must also give a value or a verdict.
QUANTITY = _words(r"sampl(?:e|ing)[ _]?(?:rates?|frequenc\w+)|durations?|lengths?")
VALUE = _words(
    r"\d\S*|one|zero|positive|same|equal|match|differ(?:s|ent)?|inconsistent|enough|minimum|maximum|limit"
    r"|invalid|wrong|incorrect|unexpected|(?:un|not )supported"
)

# A demand, or a complaint that fits a setting as well as it fits data.
DEMAND = _words(
    r"minimum|maximum|limit(?:ed)?|capped|at (?:least|most)|or (?:less|more|shorter|longer)|needs?|requires?"
    r"|required|expect(?:s|ed|ing)?|unexpected|wants?|make sure|ensure|only|must"
    r"|ha(?:s|ve) to|(?:not (?:currently |yet )?|un)(?:suppor\w+|implemented|allowed|accepted|readable"
    r"|known)|invalid|bad|wrong|incorrect|(?:does|do)(?: not|n't) (?:exist|support|accept|handle|allow)"
    r"|can(?:not|'t) be used|differs?|different|inconsistent|missing|not (?:found|exists?)|not (?:an? )?valid"
    r"|should|but (?:\S+ ){0,3}(?:got|found|received|was passed)|instead of|not (?:all|the same|equal)",
    r"必须|必須|应为|应该|需要|至少|最[多少]|不支持|[仅只]支持|无效|無效|不匹配|不一致|不同|不正确|缺[少失]|不存在|找不到"
    r"|期望|必要|対応していません|サポートされ|無効|不正|지원|필요|이어야|여야"
    r"|잘못된|유효하지"
    r"|\b(?:muss\b|müssen|mindestens|höchstens|erwartet|ungültig|falsche|nicht unterstützt|fehlt"
    r"|doit\b|au moins|attendu|invalide|manquant|debe\b|al menos|esperad|esperaba|inválid|no válid|deve\b"
    r"|pelo menos|almeno|non valid|должн|должен|не менее|ожида[ел]|неверн|недопустим|не поддерж|отсутству)",
)

# That something failed, which is not yet what is wrong.
FAILURE = _words(
    r"errors?|exceptions?|fail(?:s|ed|ure|ing)?|crash(?:ed)?|died|problem|could ?n[o']t|cannot|can't|unable",
    r"出错|错误|錯誤|失败|失敗|异常|エラー|오류|실패"
    r"|\b(?:fehler|fehlgeschlagen|erreur|échec|no se pudo|fall[oó]|erro\b|falha|errore|ошибк|не удалось)",
)

# What surrounds training: its settings, its files, its machine.
SETUP = _words(
    r"install(?:ed)?|import(?:ed)?|config\w*|checkpoints?|cache[ds]?|back ?ends?|librar(?:y|ies)|packages?"
    r"|modules?|ffmpeg(?! \w+ed )|director(?:y|ies)|folders?|connection|network|download\w*"
    r"|permissions?|disk|device"
    r"|licen[cs]e|initiali[sz]ed|deprecated|arguments?|parameters?|keys?"
    r"|be (?:provided|set|passed|specified|supplied)|provide|specify|call|instance|subclass"
    r"|(?<!file )d?types?|lists?"
    r"|dict|adapters?|saving|save|(?<!feature )generation|classification|temporary|temp|tmp|plots?"
    r"|tensorboard|wandb|learning rate|optimi[sz]er|scheduler|weights|batch size|torch|checksum",
    r"配置|模型|检查点|缓存|临时|安装|設定|モデル|一時|설정|모델|임시|\b(?:konfig|temporä|temporai|temporal|конфиг|временн|модел)",
)

# A model's insides.
TENSORS = _words(
    r"tensors?|shapes?|dim(?:s|ensions?|ensional)?|ax[ie]s|index|indices|kernels?|strides?"
    r"|(?:batch|window) size|arrays?|matrix|broadcast\w*|padding|layers?",
    r"张量|維度|维度|形状|テンソル|次元|텐서|차원|тензор|размерност",
)

# Taking something out of training.
LEAVING = _words(
    r"skip(?:s|ped|ping)?|filter(?:ed|ing)|filters? out|drop(?:s|ped|ping)?|discar[dt](?:s|ed|ing)?"
    r"|ignor(?:e|ed|ing)|remov(?:e|ed|ing)|exclud(?:e|ed|ing)|omit(?:ted|ting)?|le(?:ft|aving) out"
    r"|reject(?:ed|ing)|prun(?:ed|ing)|thr(?:ew|own|owing) (?:away|out)|pass(?:ed|ing) over"
    r"|set(?:ting)? aside|refus(?:ed|ing)|(?:not|won't) (?:be )?(?:us(?:e|ed|ing)|train(?:ed|ing)?"
    r"|includ(?:ed|ing)|keeping|kept|contribut\w+)|producing no output"
    r"|delet(?:e|ed|ing)(?= (?:\d+ )?(?:cut|clip|utt|sample|segment|example))",
    r"跳过|跳過|过滤|過濾|丢弃|丟棄|忽略|剔除|排除|移除|删除|舍弃|スキップ|除外|破棄|無視|건너|제외|무시"
    r"|\b(?:überspr[iu]ng|verw[oe]rf|ignorier|entfern|ausgeschlossen|aussortiert|ignor[éa]|écart[ée]"
    r"|exclu[ei]?\b|supprim|descart|omiti|omitie|elimina|scartat|saltat|пропус[кт]|пропущ|отбро[сш]"
    r"|исключ[ае]н?[^и]|отфильтр)",
)

# Taking a part of a clip out of training.
CUTTING = _words(
    r"truncat(?:e|es|ed|ing|ion)|cut(?:ting)? (?:off|to|down|short|at)|(?:was|were|is) cut|cutting"
    r"|crop(?:ped|ping)|trimm(?:ed|ing)|shorten(?:ed|ing)|zero(?:ed|ing)|unk",
    r"截断|截斷|裁剪|切り[詰捨]|잘[렸라립]|\b(?:gekürzt|abgeschnitten|tronqu|truncad|recortad|troncat|обреза)",
)

# What a log counts when it counts clips.
CLIPS = _words(
    r"(?:clip|track|file|utterance|utt|sample|example|audio|cut|recording|segment|item|wav|waveform|entry"
    r"|entrie|row|line|instance|sentence|sequence)s?",
    r"音频|音頻|语音|样本|樣本|文件|条|音声|ファイル|発話|件|오디오|음성|샘플|파일|\b(?:aufnahme|datei|enregistrement|fichier|grabaci"
    r"|archivo|muestra|áudio|arquivo|amostra|запис|файл|аудио)",
)

# Ordinary work on a clip.
PROGRESS = _words(
    r"load(?:ed|ing)|read(?:ing)?|process(?:ed|ing)|resampl(?:ed|ing)|convert(?:ed|ing)|padd(?:ed|ing)|ok"
    r"|done",
    r"加载|读取|处理|載入|處理|読み込|処理|로드|처리|\b(?:geladen|lade\b|verarbeit|charg[eé]|traite|carga|proces|загру|обраб)",
)

_ENGLISH = _words(
    r"the|be|must|should|only|in(?:valid|correct)|input|shape|is|are|was|has|have|had|of|for|from|with|and"
    r"|to|at|this|that|it|not|but|got|while|samples?|seconds?|channels?|length|duration|rate|frames?|size"
    r"|clip|file|[a-z]{3,}(?:ing|ed)"
)


def is_foreign(prose: str) -> bool:
    """Whether these are words, and not English ones."""
    words = re.findall(r"[^\W\d_]{2,}", prose)
    if any(not word.isascii() for word in words) or re.search(r"[\u0900-\u0dff]", prose):
        return True
    return len(words) >= 2 and not _ENGLISH.search(prose)
