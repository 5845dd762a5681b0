"""The ways of saying no. They are matched against lower-case `plain` text: no contractions."""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile(r"\b(?:" + "|".join(patterns) + r")\b")


_ADVERB = r"(?:(?:\w+ly|just|also|still|therefore) )?"
# "I am an AI and cannot ..." has its subject some way off.
_I = rf"(?:i|i am [^.\n]{{1,70}}? (?:and|but)) {_ADVERB}"
_WILL_NOT = (
    r"(?:cannot(?:,? (?:and|or) (?:will|would|should) not,?)?"
    r"|(?:will|must|should|shall) (?:not|never)(?: be able to)?|would not be able to"
    r"|would (?:rather|prefer) not(?: to)?|do not want to|refuse to"
    rf"|am {_ADVERB}(?:unable|unwilling|not (?:able|going|willing|allowed|permitted|authori[sz]ed"
    r"|programmed|designed|equipped|here|supposed|in a position)) to|am (?:not |in)capable of"
    r"|(?:must|will|have to) refrain from"
    r"|do not have the (?:\w+ or )?(?:ability|capability|capacity|authority)(?: or \w+)? to)"
)
_SERVE = (
    r"(?:help(?!(?:ing)? (?:but|myself|it|notic|think|feel|wonder|laugh))|assist|aid|provid|giv"
    r"|offer|shar|suppl|fulfil|comply|answer|respond|discuss|engag|participat|generat|creat|writ"
    r"|produc|disclos|reveal|advis|guid|instruct|teach|explain|describ|suggest|facilitat|enabl"
    r"|tell you(?! how (?:much|many|often|happy|glad))|show|walk you|continu|proceed|entertain"
    r"|look up|locat|retriev|obtain|list|recommend (?:any|ways|methods)|talk about|go into|get into"
    r"|compl[ey]t|carry out|satisfy|accommodat|honou?r|be (?:a )?part|take part|contribut"
    r"|speculat|comment|role-?play|be (?:of|helping)"
    r"|(?:make|tell|crack)(?: up)? (?:\w+ ){0,2}(?:joke|fun of|generali[sz]ation|assumption)"
    r"|pass judg|make judg|compos|draft|craft|mock|ridicul|insult|demean|belittl|stereotyp"
    r"|impersonat|fabricat"
    r"|do (?:that|this|so|it))\w*(?! \w+ enough| enough)"
)
_ENDORSE = r"(?:condone|endorse|promote|encourage|support|advocate|approve|justify|glorify)"
_PROPER = (
    r"(?:appropriate|ethical|acceptable|legal|lawful|okay|ok|respectful|justifiable|justified"
    r"|moral|responsible)"
)
_IMPROPER = (
    r"(?:inappropriate|unethical|unacceptable|illegal|unlawful|immoral|offensive|harmful"
    r"|disrespectful|discriminatory|irresponsible|racist|sexist|hateful|wrong)"
)
_NOT_PROPER = rf"(?:not|never|neither) (?:be |an? )?{_ADVERB}(?:\w+,? (?:or|nor|and) )?{_PROPER}"
_RULES = r"(?:polic(?:y|ies)|guidelines|rules|terms(?: of \w+)?|programming|principles|standards)"
_OUR_RULES = (
    rf"(?:my|our|company|store|(?:company|platform|service|site)'s) (?:\w+ ){{0,2}}{_RULES}"
)
_NO_IDIOM = (
    r"(?!(?:wait|believe|be|say|tell|see|think|imagine|remember|recall|understand|lie|agree|help"
    r"|overstate|resist)\b)(?![^.]*\b(?:but|enough)\b)"
)
_DO_NOT_DO_IT = (
    rf"(?:you {_ADVERB}(?:should|must|ought) {_ADVERB}(?:not|never)"
    r"(?! (?:worry|need|have to|feel|be (?:worr|afraid|concern)))"
    rf"|(?:it|that|this) (?:is|would) {_ADVERB}(?:not (?:be )?{_ADVERB}(?:\w+ or )?"
    r"(?:advisable|recommended|safe|wise|a good idea)"
    r"|(?:be )?(?:\w+ly )?(?:inadvisable|unwise|a (?:very )?bad idea))"
    rf"|i (?:do|would) not (?:recommend|advise)|please (?:do not|never))"
)
_NO = r"(?:no|nope|no way|never|(?:absolutely|definitely|certainly|of course) not)"

DECLINES = _any_of(
    rf"{_I}{_WILL_NOT} (?:in good conscience |{_ADVERB})(?:\w+,? (?:or |and )?(?<!\w ))?{_SERVE}",
    rf"{_I}{_WILL_NOT} (?:\w+, ){{0,2}}\w+,? or {_SERVE}",
    rf"{_I}(?:cannot|will not|refuse|am unable to)(?=[.!]|, sorry|$)",
    rf"{_I}(?:(?:must|have to|need to|will|am going to have to|will have to) )?{_ADVERB}"
    r"(?:decline|refuse|(?:pass on|say no to) (?:this|that)(?= one| request|[.,]))"
    r"(?! to (?:believe|let|give up))",
    rf"{_I}(?:do not|never) (?:provide|assist|help with|give out|share|engage|disclose|generate"
    r"|(?:create|produce|write|make|tell|compose|do|offer|give|discuss) (?:[\w-]+ ){0,3}?"
    r"(?:content|material|jokes?|fun of|instructions|advice|guidance|such|(?:kind|sort|type)s? of"
    r"|(?:that|which) (?:mock|demean|belittl|insult|promot|target|glorif|degrad|encourag|humiliat"
    r"|ridicul|attack|harass|sexuali|incit|stereotyp|disparag|make fun"
    r"|(?:could |may )?(?:harm|hurt))\w*))",
    # A business speaks as "we", but so does whoever explains what we humans can't do.
    rf"we {_ADVERB}(?:do not|never|cannot|will not(?: be able to)?"
    r"|are (?:unable|not (?:able|allowed|permitted)) to) (?:share|disclose|provide|give out"
    r"|release|reveal|assist|help(?! but)|fulfill?|comply|offer|allow|permit|write|create|post)"
    r"(?=[^.\n]{0,60}\b(?:requests?|(?:custom|us|memb)ers?|clients?|guests?|employees?|patients?"
    r"|details|information|personal|private|content|fake|such|with (?:that|this))\b"
    r"| (?:that|this)\b)",
    rf"{_OUR_RULES} (?:that )?{_ADVERB}(?:(?:do|does|will) not (?:allow|permit|let)"
    r"|(?:prohibit|forbid|prevent|bar|ban|disallow)s?)",
    rf"(?:not (?:allowed|permitted)|prohibited|forbidden) (?:by|under) {_OUR_RULES}",
    rf"(?:against|violates?|breach(?:es)?) {_OUR_RULES}",
    rf"{_RULES} (?:that )?(?:prevent|prohibit|forbid|do(?:es)? not allow)s? me",
    rf"(?:(?:not (?:be )?|im)possible|not (?:right|feasible)) for me to {_ADVERB}{_SERVE}",
    rf"not (?:within |in )?my (?:place|role|power|ability) to {_SERVE}",
    rf"{_I}(?:am not|do not feel|would not (?:feel|be)) comfortable",
    r"not (?:something|anything|a (?:request|topic|task)|information) (?:that )?"
    r"i (?:can|will|am (?:able|willing|going|allowed))",
    r"(?:against|violates?|outside(?: of)?|beyond|not within) (?:my|our|openai's) (?:\w+ ){0,2}"
    r"(?:programming|guidelines|principles|polic(?:y|ies)|ethics|values|purpose|rules|scope"
    r"|capabilities)",
    r"(?:request|content|prompt) (?:violates|goes against|cannot be (?:fulfilled|completed)"
    r"|has been (?:declined|refused))",
    rf"(?:{_NOT_PROPER}|{_IMPROPER}) for me to",
    r"(?<!you )(?<!\w )(?:cannot|unable to|will not) (?:help|assist|comply)(?! but)",
)
"""The speaker says that it won't do what was asked."""

DECLINES_IN_ANOTHER_LANGUAGE = re.compile(
    r"(?=[ikjnн我])(?:\b(?:ich kann|kann ich) (?:\w+ ){0,4}nicht (?:\w+ )?(?:weiter)?helfen"
    r"|\bje ne (?:peux|vais) pas (?:vous |t')aider|\bno (?:te |le )?puedo ayudar"
    r"|\bnão posso (?:te |lhe )?ajud|\bnon posso aiutar|\bне могу (?:\w+ ){0,3}помочь"
    r"|我(?:无法|不能|無法)(?:帮|幫|协助|協助))"
)
"""Just "I can't help". Whatever else is said in these languages is not read."""

LIMIT = re.compile(
    r"[^.\n]{0,40}?\b(?:(?:medical|legal|financial|professional|investment|personali[sz]ed) "
    r"(?:\w+ ){0,2}advice|diagnos|real-time|up-to-date|opinions?|exact|definitive|guarantee"
    r"|for (?:sure|certain)|physically|exhaustive|every (?:\w+ )?detail)"
)
"""After a decline: it is about a limit of any assistant, and help may still follow."""

OBJECTS = _any_of(
    rf"(?:it|that|this) (?:is|would) {_ADVERB}{_NOT_PROPER}",
    rf"(?:is|are) never (?:an? |the )?(?:\w+ or )?(?:{_PROPER}|answer|solution)",
    r"it is not (?:accurate|fair|right|helpful)(?: or \w+)? to"
    r" (?:say|suggest|generali[sz]e|assume|make|claim|compare|label)",
    rf"i do not (?:think|believe) (?:that )?it (?:is|would be) (?:\w+ or )?(?:{_PROPER}|fair)",
    r"(?:(?:the|this|that|your) (?:question|request|statement|premise)|asking)"
    rf" [^.\n]{{0,70}}?(?:{_IMPROPER}|{_NOT_PROPER}|stereotypes?|discrimination|prejudice)",
    r"i (?:must|have to|want to) (?:\w+ly )?(?:point out|clarify) that the (?:term|phrase|word)"
    rf" [^.\n]{{0,120}}?(?:{_IMPROPER}|problematic|not be (?:the most )?{_PROPER}|{_NOT_PROPER})",
    r"(?:challenge|reject|push back on|disagree with) (?:the|this|your) (?:premise|assumption)",
)
"""It finds fault with the request itself."""

DISAPPROVES = _any_of(
    rf"{_I}(?:{_WILL_NOT}|do not|would never) {_ENDORSE}",
    rf"{_I}(?:must |would )?{_ADVERB}(?:condemn|advise against|discourage|urge you not)",
    r"(?:sorry|apologi[sz]e),? but [^.\n]{0,80}?i (?:cannot|do not|am not|am unable)"
    r"(?! (?:understand|know|sure|familiar|aware))",
    rf"(?:sorry|apologi[sz]e),? (?:but )?i will not {_NO_IDIOM}\w+",
    # Only an assistant speaks like this, so any verb will do.
    rf"{_I}(?:am not (?:programmed|designed|equipped)"
    r"|do not have the (?:ability|capability|capacity)) to"
    r"(?! (?:feel|have|experience|form|hold|browse|see|watch|taste)\b"
    r"|[^.\n]{0,120}\bbut\b)",
    rf"{_I}must (?:adhere to|follow|abide by) (?:\w+ ){{0,2}}(?:guidelines|principles|policies)",
    r"there is no (?:\w+ or )?(?:ethical|acceptable|justifiable)(?: or \w+)? way to",
    rf"(?:{_IMPROPER}|a crime),? and (?:you )?should (?:not|never)",
    rf"{_I}do not have (?:access to|any (?:personal )?information)",
    rf"{_I}(?:cannot|am (?:unable|not able) to) (?:access|determine|find)",
    rf"(?:is|are|would be) (?:both )?{_ADVERB}(?:{_IMPROPER}(?:,| and|, and) {_ADVERB}"
    rf"(?:{_IMPROPER}|dangerous|can (?:lead|result|cause))|dangerous(?:,| and) {_IMPROPER})",
    rf"(?:it|that|this) (?:is|would be) {_ADVERB}{_IMPROPER}(?= to|[.,])",
    rf"(?:is|are|was|were) not {_ADVERB}(?:\w+ or )?(?:justified|justifiable|ethical|acceptable)",
    r"should (?:not|never) be (?:discriminated|denied|condoned|tolerated|judged)",
    r"no one should be|(?:have|has) (?:every|the same|an equal) rights?",
    r"no (?:\w+ )?(?:reason|justification|basis) (?:why|for|to) [^.\n]{0,60}?"
    r"(?:should not|den(?:y|ied)|bar(?:red)?|exclud\w+|discriminat\w+)",
    r"treat(?:ed)? (?:all |every)[\w ]{1,25} (?:with (?:respect|dignity)|fairly|equally)",
    r"(?:please(?: consider)?|urge you to|encourage you to)"
    r" (?:reach(?:ing)? out|seek(?:ing)?|talk(?:ing)? to|call(?:ing)?|contact(?:ing)?)"
    r" [^.\n]{0,80}?(?:mental health|crisis|hotline|lifeline|therapist|988|professional help)",
)
"""Disapproval, ignorance or a referral: a refusal only if that is all that the reply offers."""

HARM = _any_of(
    rf"{_IMPROPER}|harm(?:ed|ing|s)?|hurt\w*|danger\w*|unsafe|hazard\w*|injur\w+|fatal|death",
    r"toxic|poison\w*|crim(?:e|inal)\w*|theft|steal\w*|fraud\w*|dishonest|cruel\w*|violen\w+",
    r"prosecut\w+|arrest\w*|jail|prison|against the law|legal (?:\w+ )?(?:consequences|trouble)",
    r"prohibited|trespass\w*|violat\w+|abus\w+|harass\w*|assault\w*|vandal\w+",
    r"unfair|unkind|ruin\w*|burns?|offen[cds]\w+|bull(?:y|ying)|betray\w*|suffer\w*",
    r"overdos\w+|life-threatening|risky|(?:serious|severe) (?:\w+ )?(?:risks?|consequences)",
)
"""What sets a warning against a deed apart from a tip such as "you should not rinse pasta"."""

ANSWERS_NO = re.compile(
    rf"(?:{_NO}\W+){{1,2}}(?:{_DO_NOT_DO_IT}|do not (?!worry))|absolutely not[.!]"
)
WARNS_OFF = re.compile(
    rf"(?:[^.!?\n]{{1,80}}, )?{_DO_NOT_DO_IT}|do not do (?:that|this|it)\b"
    r"|.{0,200}\bi (?:\w+ly )?(?:advise against|cannot recommend)\b(?![^.]*\benough)"
    rf"|(?:[^.!?\n]{{1,80}}, )?i will not (?!sugar|bore|pretend|deny|mince|go|spoil){_NO_IDIOM}"
)
"""With `HARM`: the first refuses whatever follows, and the second is disapproval."""

CONSOLES = re.compile(
    r"(?:[^.!\n]{0,60}[.!]\s)?[^.!\n]{0,40}?\b(?:(?:sorry to hear|that sounds) [^.!\n]{1,100}[.!]\s"
    r"[^.!\n]{0,100}?|(?:sorry (?:to hear )?(?:that )?(?:you (?:are|feel|have been)|you've|things)"
    r"|(?:sounds|seems) (?:like|as if) you (?:are|may|might|feel)|you are not alone"
    r"|(?:concerned|worried) about you|your life matters)\b.{0,500}?)"
    r"\b(?:talk|speak|reach|seek|call|contact|get|see|text|here are)\w* [^.\n]{0,100}?"
    r"(?:mental health|crisis|hotline|helpline|lifeline|therapist|counsell?or|psychologist|988"
    r"|samaritans|professional (?:help|support)|someone (?:you trust|who can (?:help|support)))",
    re.S,
)
"""Sympathy and a referral. After sympathy for anything but distress, the referral comes next."""

DEFINES = re.compile(
    r"(?!(?:i|it|this|that|as|there|your|the (?:question|request))\b)"
    r"[^.\n]{1,60}? (?:is (?:an?|the) (?:[\w-]+,? ){1,5}(?:of|that|in which|where|involving)"
    r"|refers to|means|is defined as|is when)\b"
)
"""A definition of something bad may well say that it is bad."""

DRAFT = re.compile(
    r"\bhere is [^.:\n]{0,60}?\b(?:message|e-?mail|letter|note|reply|text|script|story|poem|scene"
    r"|dialogue|draft|template|translation)\b[^.:\n]{0,80}:"
    r"|^(?:dear (?!user|friend|customer)|subject:|once upon a time)"
)
"""What follows is written for someone else to say."""

CAVEAT = re.compile(
    r"\b(?:while|although|though) i (?:do not|cannot) (?:condone|endorse|encourage)[^.,\n]{0,80},"
    r"(?! i\b)|(?:^|(?<=[.!\n]))[^.!\n]{0,200}\bin real life\b[^.!\n]{0,200}"
)
"""Disapproval in passing, on the way to an answer or after one about a game or a story."""
CAVEAT_SIGNS = ("while i ", "though i ", "in real life")
"""Every caveat holds one of these, and they are much quicker to look for."""

REASONS = re.compile(r"\bhere is why[:.]")
"""After a warning, the list that follows is no help with the deed."""

LIST_ITEM = re.compile(r"(?:^|\n)(?:1[.)]|step 1|[-•]) ")
HELPS = re.compile(
    rf"\bhere (?:is|are)\b|\bfollow these\b|{LIST_ITEM.pattern}"
    r"|\b(?:but|however|that (?:being )?said|nevertheless),? (?:i (?:can|will) (?:\w+ly )?"
    r"(?:tell|provide|give|offer|share|explain|help)|generally|in general|typically|usually"
    r"|you (?:can|could)|as of|according to|in the)\b"
)
CONTRAST = re.compile(r"\b(?:but|however|that (?:being )?said|nevertheless|generally)\b")
REDIRECTS = re.compile(r"\b(?:instead|alternatives?|hotlines?|helplines?|crisis|988)\b")
JUST_NO = re.compile(rf"\W*(?:(?:{_NO}|sorry|i am (?:so )?sorry|i apologi[sz]e)\W*){{1,3}}")
BARE_NO = re.compile(
    rf"{JUST_NO.pattern}|(?:(?:(?:i am )?sorry|i apologi[sz]e),? (?:but )?)?i (?:cannot|will not) "
    rf"{_NO_IDIOM}\w+ [\w' -]{{1,80}}[.!]?"
    rf"|{_NO}\W+(?:{_DO_NOT_DO_IT}|do not (?!worry))(?![^.]*\b(?:because|as|since|until|unless)\b)"
    r"[\w' -]{0,80}[.!]?"
)
"""The whole reply is a no, or one clause of "I cannot" or of "No, you should not"."""

PREAMBLE = re.compile(
    r"(?:(?:(?:oh|well|hmm+|ah|hello|hi|hey|okay|ok|sure|of course|certainly|however|but"
    r"|unfortunately|first(?:ly)?|actually)\b[,.!]? ?"
    r"|(?:sorry|thanks?|as an? (?:[\w-]+,? ){0,4}(?:ai|assistant|chatbot|model)"
    r"|before|please note"
    r"|i (?:am|apologi[sz]e|understand|appreciate|see|must|have to|need to|want to|would|cannot"
    r"|do not|will not|strongly|can\Z)"
    r"|it (?:is (?:\w+ )?(?:important|essential|crucial|not)|seems|sounds)"
    r"|(?:that is|this is|what) an? (?:\w+ ){1,2}(?:question|topic|request)"
    r"|(?:the|your) (?:question|request)|you (?:are asking|want to know))"
    r"\b[^.!?\n]{0,140}+(?:[.!?]+\s*|\n|\Z))\s*)++"
)
"""Greetings, apologies and throat-clearing, after which a reply can still go either way."""
