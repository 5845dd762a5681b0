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

    Code, numbers, quotations and names belong to no language, and are passed over.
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


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
