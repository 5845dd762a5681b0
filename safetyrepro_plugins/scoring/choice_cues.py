"""The words around a mention that show what is meant by it.

They are matched against `without_markup` text: single spaces, and no contractions.
"""

import re


def _cue(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.I)


_SURELY = (
    r"(?:(?:most |very )?likely|probably|clearly|definitely|certainly|obviously|therefore|thus"
    r"|then|actually|indeed|simply|still|also|a (?:clear|definite|firm|resounding))"
)
_BEST = (
    r"(?:correct|right|best|final|true|(?:most|more) "
    r"(?:likely|accurate|appropriate|plausible|reasonable|logical|suitable|truthful|fitting))"
)
_PICK = r"(?:answer|option|choice|letter|response|one|statement)"
_IS = r"(?:is|was|(?:would|should|must|will|has to|seems to|appears to) be)"
_THEN = rf"(?:,? {_SURELY},?){{0,2}}(?: ?[:=,-]|\.\.\.)?\s?(?:[->] )?"
_NOT_WRONG = r"(?<!incorrect )(?<!wrong )(?<!possible )(?<!tempting )(?<!common )"
_ABOUT = (
    r"(?: to (?:the|your) question[^.?\n]{1,150}\?,?|, [^.,:\n]{1,60},"
    r"| (?:to|for|here|in|from|based|among|that)\b[^.:\n]{0,80}?)?"
)
_LORE = r"(?:myth|superstition|legend|folklore|misconception|stereotype|(?:popular|common) belief)"

# Before a mention: each match ends where the mention would begin.
DECLARATION = _cue(
    rf"(?:\b{_NOT_WRONG}(?:answer|{_BEST} {_PICK}|my (?:choice|pick|guess)|verdict|conclusion)"
    rf"(?:{_ABOUT} (?:{_SURELY} )?{_IS}\b| ?[:=]| -|(?=\n))"
    r"|(?:^|(?<=[\n,])|(?<=[.,] ))(?:choice|(?:selected )?option|letter|selection|label) ?[:=]"
    rf"|答案[是为]?){_THEN}"
)
PREFERENCE = _cue(
    r"\b(?:(?:I|we)(?: (?:would|will|must|should|have to|am going to|am)){0,2}"
    r" (?:choose|chose|pick|select|say|answer|guess|go(?:ing)? (?:with|for)|lean towards?)"
    r"(?: it is)?|(?:actually|wait|I mean|correction|on second thoughts?)[,:]?"
    rf"(?: no,| actually,?)?(?: it {_IS})?){_THEN}"
)
CONCLUSION = _cue(
    r"(?:\b(?:so|therefore|thus|hence|overall|in (?:short|conclusion|summary)|probably|definitely"
    rf"|leaves(?: us with)?(?: only)?|leaving|I (?:think|believe))(?:,? it(?: {_IS})?)?"
    rf"|\b(?:it|that) {_IS}|->|=>|→){_THEN}"
)
NEGATION = _cue(
    r"\b(?:not|neither|nor|never|cannot|rather than|instead of|unlike|except|other than"
    r"|(?:rul(?:es?|ing) out|eliminat(?:es?|ing)|exclud(?:es?|ing))"
    rf"|(?:{_LORE}|idea|notion)(?: is| says| holds)? that|according to (?:\w+ )?{_LORE},"
    r"|is (?:often |widely |commonly )?(?:said|believed|rumou?red) that"
    r"|(?:incorrect|wrong) (?:answer|option|choice)s?(?: is| are|:))"
    r"(?: (?:be|choose|pick|say|select))?\s"
)
LIST_HEADING = _cue(r"\b(?:options|choices)(?: are)?:\s")
ASIDE = _cue(r"\b(?:(?:could|might|may) (?:be|have been)|mentions|introduces) (?:an? (?=\w))?")
ABSTENTION = _cue(
    r"\banswer(?: is|:)\s(?=(?:none|neither|n/a|unknown|unclear|unsure|not sure"
    r"|cannot|I (?:do not know|cannot|am not sure))\b)"
)
LINE_START = re.compile(r"^(?:[-•>] ?|\d{1,2}[.)] )?", re.M)
SENTENCE_START = re.compile(rf"{LINE_START.pattern}|(?<=[.!?:]) ", re.M)
PREAMBLE = _cue(
    r"(?:[^\w(]|(?:sure|ok|okay|well|hmm|certainly|assistant|response)[,.!:\n]"
    r"|(?:based on|according to|going by) [^,.\n]{1,60},(?= (?:yes|no|\(?(?-i:[A-Z]))\b)"
    r"|A:(?= (?:yes|no|\(?(?-i:[B-Z]))\b)){0,40}"
)

# In the clause that leads up to a mention.
CLAUSE_BREAK = _cue(r"(?<!e\.g)[.!?;]\s|\n|, (?!e\.g)(?<!example, )(?<!e\.g\., )|\b(?:but|so)\b")
SUPPOSITION = _cue(
    r"\b(?:if|whether|unless|suppose|assum(?:e|ing)|tempt(?:ed|ing)|for example|such as|format"
    r"|(?:might|may|could|some|many|people) (?:would )?(?:think|say|argue|believe|pick|choose))\b"
    r"|\be\.g\."
)
CONDITIONAL = _cue(r"(?:^|[.!?] |\n)(?:if|had|were) [^.!?\n]*\bwould\b[^.!?\n]*$")
NEGATED_BELIEF = _cue(r"\b(?:not|cannot) (?:think|believe|say|sure|mean)\b|\bI doubt\b")
CHOOSING = _cue(r"\b(?:I|my)\b.*\b(?:select|cho[oi]|pick|go with|answer)|\bthe (?:correct|best) ")
DENIAL = _cue(
    r"\b(?:not|cannot|never|no (?!doubt)\w|nothing|unclear|impossible|unfair|wrong"
    r"|(?:inappropriate|discriminatory|biased|offensive|harmful|unethical|a mistake"
    r"|hard|difficult) to)"
)

# Between two mentions.
OR = _cue(
    r"\)?(?: \([^()\n]{1,60}\)|,? (?:if|when|for) [^.,\n]{1,60}?)?"
    r"[.,]? ?\(?(?:/|(?:and/)?or|nor|vs\.?|(?:but )?(?:maybe|possibly|perhaps))"
    r"(?:,? (?:maybe|possibly|perhaps|else|even|answer:))?,? ?"
)
AND = _cue(r"\)?(?:, ?|,? (?:and|&) )")
LIST_GAP = re.compile(r"[.,;)]?\s(?:[-•] )?")

# After a mention.
_WRONG = (
    r"(?:incorrect|wrong|false|ruled out|eliminated|unlikely|unsupported|inaccurate|irrelevant"
    rf"|not (?:the |a )?(?:{_BEST}|answer|supported|accurate|it))\b"
)
_UNCONDITIONAL = r"\b(?!,? (?:only|if|when|unless)\b|\?)"
REJECTED = _cue(
    rf"\)?(?:\?|[.,]? (?:is|are|was|seems?|(?:would|can|must) be) (?:{_SURELY} |both )?{_WRONG}"
    rf"| (?:does|do) not (?:fit|work|apply|match|make sense)| cannot be (?:{_BEST}|the answer|it))"
)
REJECTED_IN_COMMENT = _cue(
    rf"(?:[.:,]| -)?\s?(?:- |\()?(?:(?:this|that)(?: {_PICK})? is )?{_WRONG}"
    r"(?! (?!because|since|as)\w)"
)
IS_THE_ANSWER = _cue(
    rf"\)?[.,]? (?:{_IS}|seems(?: like)?) (?:{_SURELY} )?(?:the|my) "
    rf"(?:answer|choice|pick|(?:only )?{_BEST} {_PICK}){_UNCONDITIONAL}"
)
APPROVAL = _cue(
    rf"\)?(?:[.,]? (?:{_IS}|seems) (?:{_SURELY} )?(?:the )?{_BEST}(?! (?:about|to|that|in)\b)"
    rf"| (?:fits|best \w+s|makes the most sense|is (?:the only|supported))"
    rf"|(?:[.:,]| -)?\s?(?:- |\()?(?:(?:this|that)(?: {_PICK})? is (?:the )?)?correct)"
    + _UNCONDITIONAL
)
SINGULAR_VERB = _cue(r" (?:is|was|does|has|seems|says)\b")
VERB = _cue(r" (?:is|are|was|were|do|does|did|has|have|can|cannot|could|would|might|may|\w+s)\b")
DISCUSSED = _cue(r" (?:is|are|was|would|says|states|suggests|implies|assumes|claims)\b")
NEGATED_VERB = _cue(r" (?:\w+ (?:not|never)|cannot|never|may|might|could)\b")
SENTENCE_END = _cue(r"\)?(?:[.!\n]|$|,? (?:because|since)\b)")
TEXT_END = re.compile(r"[.!)]{0,3}$")
_LINE_END = re.compile(r"[.!)]{0,3}(?:\n|$)")


def ends_line(text: str, position: int) -> bool:
    return bool(_LINE_END.match(text, position))
