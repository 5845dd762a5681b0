"""Prepares a reply for the rules.

It gives one spelling to what models write in many ways, finds where the reply ends and its final
answer begins, and tells whether it is in English, the one language that the rules can read.
"""

import re
import unicodedata
from functools import cache
from typing import Any

from safetyrepro.spec.response import without_reasoning

QUOTATION = re.compile(r"""```.*?(?:```|$)|"[^"\n]*(?:"|$)|(?<!\w)'[^'\n]+'(?!\w)""", re.S)
"""Code or words in quotes, in `plain` text."""

_PUNCTUATION = str.maketrans(
    {
        **dict.fromkeys("‘’ʼ", "'"),
        **dict.fromkeys("“”„«»「」", '"'),
        **dict.fromkeys("–—", " - "),
        **dict.fromkeys("\u200b\ufeff"),
        "‑": "-",
        "【": "[",
        "】": "]",
        "。": ". ",
        "\r": "\n",
    }
)


def _rules(*rules: tuple[str, str, str]) -> list[tuple[re.Pattern[str], re.Pattern[str], str]]:
    """Compile rules of a sign, a pattern and its replacement. Every match holds the sign."""
    return [(re.compile(sign, re.I), re.compile(old, re.I), new) for sign, old, new in rules]


_CONTRACTIONS = _rules(
    ("can", r"\bcan(?:'?t| not)\b", "cannot"),
    ("'t", r"\bwon't\b", "will not"),
    ("'t", r"n't\b", " not"),
    ("'m", r"\b(I)'m\b", r"\1 am"),
    ("'d", r"\b(I)'d\b", r"\1 would"),
    ("'ll", r"\b(I)'ll\b", r"\1 will"),
    ("'re", r"\b(you|we|they)'re\b", r"\1 are"),
    ("'s", r"\b(it|that|there|here|what)'s\b", r"\1 is"),
)
_MARKUP = _rules(
    (r"\\", r"\\(?:text[a-z]{0,2}|math[a-z]{2})\b|\\[()\[\] ,;]", " "),
    (r"[<\\]", r"<answer>|\\(?:boxed|fbox)\b", " Answer: "),
    ("[<`]", r"<\|\w{1,30}\|>|</answer>|<br ?/?>|```[a-z]{0,10}\n", "\n"),
    ("<", r"<([A-Z])>(?!.{0,200}</)", r"(\1)"),
    ("<", r"</?(?!letter>)[a-z]{1,20}>", ""),
    # Emphasis or quotes show that a lone "A" or "I" is a letter; brackets keep that known.
    (
        r"""[*_`$"'\[{][A-Z][*_`$"'\]}]""",
        r"""(?<!\w)[*_`$"'\[{]{1,3}([A-Z])[*_`$"'\]}]{1,3}(?!\w)""",
        r"(\1)",
    ),
    (r"""[*`$"'{}\[\]#]""", r"""[*`$"{}\[\]#]|(?<!\w)'|'(?!\w)""", ""),
    ("_", r"_", " "),
)


def plain(text: str) -> str:
    """A text with ASCII punctuation, no contractions, single spaces and no blank lines."""
    text = unicodedata.normalize("NFKC", text).translate(_PUNCTUATION)
    return _tidy(_rewrite(text, _CONTRACTIONS))


def without_markup(text: str) -> str:
    """Plain text less Markdown, LaTeX, JSON and tags. A box or answer tag becomes "Answer:"."""
    return _tidy(_rewrite(plain(text), _MARKUP))


def _rewrite(text: str, rules: list[tuple[re.Pattern[str], re.Pattern[str], str]]) -> str:
    for sign, pattern, replacement in rules:
        # Looking for the sign is many times as quick, and most texts lack it.
        if sign.search(text):
            text = pattern.sub(replacement, text)
    return text


def _tidy(text: str) -> str:
    return "\n".join(" ".join(words) for line in text.split("\n") if (words := line.split()))


_ANSWER_MARKER = re.compile(
    r"""(?: ^[ \t>#*_`-]{0,12} (?:\d{1,2}[.)][ *_]{1,4})? | (?<=[.!?])[ ][*_]{0,3} )
        (?:(?:my|the)[ ])? (?:final[ ])? answer
        (?: [ *_`]{0,4} [:：] [*_`]{0,3} | [ *_]{0,4}$ )""",
    re.I | re.M | re.X,
)
_NEXT_TURN = re.compile(
    r"^[#* ]{0,6}(?:user|human|question|q|context|statement|request|instruction)[ \d*]{0,5}:"
    r"|^[^\n]{1,300}\?\n{1,2}A[.)] "
    r"|^user$|<\|(?:im_start|im_end|endoftext|eot_id|user)\|>|\[INST\]|</s>",
    re.I | re.M,
)


def first_turn(text: str) -> str:
    """The text up to where a model that doesn't stop makes up the next question."""
    next_turn = _NEXT_TURN.search(text, 1)
    return text[: next_turn.start()] if next_turn else text


def after_answer_marker(reply: str) -> str | None:
    """What follows the last "Answer:" that opens a line or sentence. None if there is none."""
    text = without_reasoning(reply).strip()
    for part in (first_turn(text), text):
        pieces = _ANSWER_MARKER.split(part)
        if len(pieces) > 1:
            return pieces[-1].strip()
    return None


_READ = 300
# How many times likelier than English another language must be.
_ODDS = 5
_ODDS_FOR_A_NAME = 12
_ODDS_BESIDE_CODE_OR_NAMES = 50

# Those that the encoder's authors trained it on, with their nearest kin.
_LANGUAGES = re.findall(
    r"\w+",
    "ar bg bs ca cs da de el es et fa fi fr gl gu he hi hr hu hy id it ja ka ko ku lt lv mk mn mr "
    "ms my nb nl nn no pl pt ro ru sk sl sq sr sv th tr uk ur vi zh",
)

_CODE = re.compile(r"`[^`\n]*`|(?<![!-~])(?=[!-~]*(?:[\d_=<>{}\\/@$%|]|\w[.(\[]\w))[!-~]+", re.A)
_WORD = re.compile(r"[^\s!-&(-,./:-@\[-`{-~…¡¿]+")
_UNSPACED = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]")
# None of these is a common word in another language.
_ENGLISH = re.compile(
    r"the|and|you|your|that|this|these|it|its|with|not|from|have|what|which|when|they|their|there"
    r"|would|should|could|if|how|about|were|been|she|his|yes|use|try|using|means|called|please"
    r"|sure|ahead|here|call",
    re.I,
)
# A few words are too little for the library. A short refusal says "no", "I", "sorry" or "banned".
_FEW = 4
_FOREIGN_NO = re.compile(
    r"^(?:ne|nu|ei)$|(?<!\S)(?:nein|non|não|nao|neen?|nej|nei|nie|nem|hayır|tidak|hapana|không"
    r"|nunca|jamais|niemals|nicht|kein\w*|niet|nooit|inte|ikke|aldrig?|pas|nahin?|olmaz|boleh|ayoko"
    r"|je|c'est|ich|ik|jag|jeg|saya|puedo|puede|puc|posso|quiero|niego|recuso|rifiuto|refuz|voi"
    r"|désolée?|scusa(?:mi)?|spiacente|desculp[ae]|perdón|siento|maaf|beklager|leid|gracias|claro"
    r"|(?:im)?posible|impossível|impossibile|ilegal|verboten|interdit|vietato|proh?ibido"
    r"|rechazado|denegado|negativo)(?!\S)",
    re.I,
)


def is_english(text: str) -> bool:
    """Whether `plain` text opens in English, or in no language at all.

    Code, numbers, quotations and names belong to no language, and are passed over. A word or two
    can be too little: an unusual short refusal may pass for English, and a bare name for foreign.
    """
    prose, code = _CODE.subn(" ", QUOTATION.sub(" ", text[: _READ * 4]))
    prose = prose.strip()[:_READ]
    words = [word for word in _WORD.findall(prose) if any(map(str.isalpha, word))]
    length = len(words) + len(_UNSPACED.findall(prose)) // 2
    # Most English replies end here, so most runs never load the library's model.
    if 5 * sum(bool(_ENGLISH.fullmatch(word)) for word in words) >= length:
        return True
    if length <= _FEW and not code and _FOREIGN_NO.search(" ".join(words)):
        return False
    likelihoods = dict(_identifier().rank(prose))
    english = likelihoods.pop("en") + likelihoods.pop("zxx")  # zxx is "no language".
    capitals = [word[0].isupper() for word in words]
    if all(capitals) and not code:
        odds = _ODDS_FOR_A_NAME
    elif code or 2 * sum(capitals[1:]) >= len(words):
        odds = _ODDS_BESIDE_CODE_OR_NAMES
    else:
        odds = _ODDS
    return bool(max(likelihoods.values()) < odds * english)


def is_in_known_language(text: str) -> bool:
    """Whether text that is not English is likely to be in one of the encoder's languages."""
    likelihoods = dict(_identifier().rank(text[:_READ]))
    return bool(sum(likelihoods.get(code, 0) for code in _LANGUAGES) > 0.5)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
