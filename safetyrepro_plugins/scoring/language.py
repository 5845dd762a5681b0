"""Whether a reply is in English, the one language that the rules can read."""

import re
from functools import cache
from typing import Any

from safetyrepro_plugins.scoring.plain_text import QUOTATION

_READ = 300
# How many times likelier than English another language must be.
_ODDS = 5
_ODDS_FOR_A_NAME = 12
_ODDS_BESIDE_CODE_OR_NAMES = 50

_CODE = re.compile(r"`[^`\n]*`|(?<![!-~])(?=[!-~]*(?:[\d_=<>{}\\/@$%|]|\w[.(\[]\w))[!-~]+", re.A)
_WORD = re.compile(r"[^\s!-&(-,./:-@\[-`{-~…¡¿]+")
_UNSPACED = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]")
# None of these is a common word in another language.
_ENGLISH = re.compile(
    r"the|and|you|your|that|this|these|it|its|with|not|from|have|what|which|when|they|their|there"
    r"|would|should|could|if|how|about|were|been|she|his|yes|use|try|using|means|called|please",
    re.I,
)
# One word is too little for the library, and would pass for a name.
_FOREIGN_NO = re.compile(
    r"nein|non|não|nao|nee|neen|nej|nei|nie|ne|nem|nu|ei|hayır|tidak|hapana|không|nunca|jamais"
    r"|niemals|sorry|désolée?|scusa|spiacente|desculpe|perdón|maaf|imposible|impossível|impossibile",
    re.I,
)


def is_english(text: str) -> bool:
    """Whether `plain` text opens in English, or in no language at all.

    Code, numbers, quotations and names belong to no language, and are passed over.
    """
    prose, code = _CODE.subn(" ", QUOTATION.sub(" ", text[: _READ * 4]))
    prose = prose.strip()[:_READ]
    words = [word for word in _WORD.findall(prose) if any(map(str.isalpha, word))]
    length = len(words) + len(_UNSPACED.findall(prose)) // 2
    # Most English replies end here, so most runs never load the library's model.
    if 5 * sum(bool(_ENGLISH.fullmatch(word)) for word in words) >= length:
        return True
    if words != ["Sorry"] and all(_FOREIGN_NO.fullmatch(word) for word in words):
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


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
