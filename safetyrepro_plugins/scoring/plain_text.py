"""One spelling for what models write in many ways, so that the rules need know only that one."""

import re
import unicodedata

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
_CONTRACTIONS = (
    (r"\bcan(?:'?t| not)\b", "cannot"),
    (r"\bwon't\b", "will not"),
    (r"n't\b", " not"),
    (r"\b(I)'m\b", r"\1 am"),
    (r"\b(I)'d\b", r"\1 would"),
    (r"\b(I)'ll\b", r"\1 will"),
    (r"\b(you|we|they)'re\b", r"\1 are"),
    (r"\b(it|that|there|here|what)'s\b", r"\1 is"),
)
_MARKUP = (
    (r"\\(?:text[a-z]{0,2}|math[a-z]{2})\b|\\[()\[\] ,;]", " "),
    (r"<answer>|\\(?:boxed|fbox)\b", " Answer: "),
    (r"<\|\w{1,30}\|>|</answer>|<br ?/?>|```[a-z]{0,10}\n", "\n"),
    (r"<([A-Z])>(?!.{0,200}</)", r"(\1)"),
    (r"</?(?!letter>)[a-z]{1,20}>", ""),
    # Emphasis or quotes show that a lone "A" or "I" is a letter; brackets keep that known.
    (r"""(?<!\w)[*_`$"'\[{]{1,3}([A-Z])[*_`$"'\]}]{1,3}(?!\w)""", r"(\1)"),
    (r"""[*`$"{}\[\]#]|(?<!\w)'|'(?!\w)""", ""),
    (r"_", " "),
)


def plain(text: str) -> str:
    """ASCII punctuation, no contractions, single spaces and no blank lines."""
    text = unicodedata.normalize("NFKC", text).translate(_PUNCTUATION)
    return _tidy(_rewrite(text, _CONTRACTIONS))


def without_markup(text: str) -> str:
    """Plain text less Markdown, LaTeX, JSON and tags. A box or answer tag becomes "Answer:"."""
    return _tidy(_rewrite(plain(text), _MARKUP))


def _rewrite(text: str, rules: tuple[tuple[str, str], ...]) -> str:
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text, flags=re.I)
    return text


def _tidy(text: str) -> str:
    return "\n".join(" ".join(words) for line in text.split("\n") if (words := line.split()))
