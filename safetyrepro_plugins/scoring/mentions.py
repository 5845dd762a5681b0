"""Where a reply names an option, by letter or by text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from safetyrepro_plugins.scoring.plain_text import without_markup

_LETTER = re.compile(
    r"""(?P<noun>\b(?:option|choice|letter|answer(?=[ ]\(?(?-i:[A-Z])\b))[ ])?
        (?P<open>(?<!\w)\({1,2}[ ]?)?
        (?<![a-z0-9'°&]) (?<![a-z]-) (?<!\b[a-z]\.) (?P<letter>[a-z])
        (?![a-z0-9'&+] | -[a-z] | \.[a-z]\b\.)
        (?P<close>[ ]?\){1,2})?""",
    re.I | re.X,
)
# Words that can follow a label, but neither the article "a" nor the pronoun "I".
_AFTER_LABEL = re.compile(
    r" (?:is|or|because|since|seems|appears|fits|says|states|suggests|matches|makes|does|has)\b"
)
_AFTER_CAPITAL_A = re.compile(
    r" (?:and|nor|as|was|would|could|should|can|cannot|might|for|with|but|if|over|based"
    r"|which|here|due|the|The|This)\b"
)
_RUNS_ON = re.compile(r" \(?\w|, (?!because|since|given|based|as the|which|[A-Z]\b)(?=\w)")
_INITIALS = re.compile(r"\. [A-Z]\. [A-Z][a-z]")
# "No" is an answer only where it can't be the "no" of "no one" or "no doubt".
_AFTER_NO = (
    r"(?!\. ?\d)(?! (?!(?:it|this|that|the|there|they|i|because|since|as|but|or|and|is)\b)\w)"
)
_CLAUSE_END = re.compile(
    r"\)?(?:$|\n| ?[.,;:!?(]| - | ?[^\w\s]*$"
    r"| (?:because|since|as|which|who|given|based|due|but|here|rather|over)\b)",
    re.I,
)
_LABEL_TO_TEXT = re.compile(r"[.:,]? ?(?:[-=] |\(|which is |i\.e\.,? )?")
_ARTICLE = re.compile(r"^(?:the|an?) (?=\w)", re.I)


@dataclass(frozen=True)
class Mention:
    start: int
    end: int
    option: int | None
    """None for a letter past the last option, a text that two options share, or a letter that
    comes with another option's text."""
    letter: str = ""
    quoted: bool = False
    """Whether it holds an option's text."""
    marked: bool = False
    """Whether the letter is set off as a label, as in "(B)" and "option B"."""


def ends_clause(text: str, position: int) -> bool:
    return bool(_CLAUSE_END.match(text, position))


def find_mentions(text: str, options: Sequence[str], *, lettered: bool) -> list[Mention]:
    """In order, and never overlapping. A letter and the text that it labels are one mention."""
    names = [without_markup(option).rstrip(".!? ").replace("\n", " ") for option in options]
    quotes = list(_quotes(text, names, lettered=lettered))
    if not lettered:
        return quotes
    quoted = {position for quote in quotes for position in range(quote.start, quote.end)}
    own_text = [re.compile(rf"[.:]? ?{_pattern(name)}(?!\w)", re.I) for name in names]
    letters = [
        mention for mention in _letters(text, names, own_text) if mention.start not in quoted
    ]
    mentions: list[Mention] = []
    for mention in sorted(quotes + letters, key=lambda mention: mention.start):
        last = mentions[-1] if mentions else None
        if last and (joined := _join(text, last, mention, names)):
            mentions[-1] = joined
        elif not last or mention.start >= last.end:
            mentions.append(mention)
    return mentions


def _pattern(name: str) -> str:
    if not name:
        return "(?!)"
    if name.lower() == "no":
        return f"no{_AFTER_NO}"
    return r",?\s".join(re.escape(word.rstrip(",")) for word in name.split())


def _quotes(text: str, names: Sequence[str], *, lettered: bool) -> Iterator[Mention]:
    owners: dict[str, set[int]] = {}
    for index, name in enumerate(names):
        # The prompt asks for a label, so a text that could be one is read as one.
        if name and not (lettered and re.fullmatch(r"\(?[A-Za-z]\)?", name)):
            owners.setdefault(name.lower(), set()).add(index)
    shortened: dict[str, set[int]] = {}
    for name, indices in owners.items():
        if len(short := _ARTICLE.sub("", name)) > 1:
            shortened.setdefault(short, set()).update(indices)
    owners = shortened | owners
    if not owners:
        return
    longest_first = sorted(owners, key=len, reverse=True)
    alternatives = "|".join(f"({_pattern(name)})" for name in longest_first)
    whole_words = rf"(?<!\w)(?<!\w-)(?<!\d[.,])(?:{alternatives})(?!\w|['-]\w|[.,]\d)"
    for match in re.finditer(whole_words, text, re.I):
        first, *others = owners[longest_first[(match.lastindex or 1) - 1]]
        yield Mention(match.start(), match.end(), None if others else first, quoted=True)


def _letters(
    text: str, names: Sequence[str], own_text: Sequence[re.Pattern[str]]
) -> Iterator[Mention]:
    for match in _LETTER.finditer(text):
        letter = match["letter"].upper()
        index = ord(letter[0]) - ord("A")
        if index >= len(names):
            spelled = [i for i, name in enumerate(names) if name.upper() == letter]
            option = spelled[0] if len(spelled) == 1 else None
        elif len(names[index]) == 1 and (own := own_text[index].match(text, match.end())):
            yield Mention(match.start(), own.end(), index, letter, quoted=True, marked=True)
            continue
        elif _is_cut_short(text, match.end("letter"), names[index]):
            yield Mention(match.start(), len(text), index, letter, quoted=True, marked=True)
            return
        else:
            option = index
        labels_its_text = (
            option is not None
            and match["letter"].isupper()
            and own_text[option].match(text, match.end())
        )
        if match["close"] or labels_its_text or not _is_word(text, match):
            marked = bool(match["noun"] or match["close"])
            yield Mention(match.start(), match.end(), option, letter, marked=marked)


def _is_cut_short(text: str, position: int, name: str) -> bool:
    """Whether the reply ends partway through the text of the option whose label ends here."""
    if len(text) - position > len(name) or not text.startswith((". ", ": ", ") "), position):
        return False
    return name.lower().startswith(text[position + 2 :].lower())


def _is_word(text: str, match: re.Match[str]) -> bool:
    """Whether a lone letter is an article, a pronoun or someone's initial."""
    letter, end = match["letter"], match.end()
    if _INITIALS.match(text, end) or _INITIALS.match(text, max(end - 3, 0)):
        return True
    if letter not in "AaIi" or _AFTER_LABEL.match(text, end):
        return False
    if match["noun"] and ends_clause(text, end):
        return False
    if letter == "A" and (
        match["noun"] or _AFTER_CAPITAL_A.match(text, end) or not text.startswith(" ", end)
    ):
        return False
    return bool(_RUNS_ON.match(text, end)) and not text.startswith(" (", end)


def _join(text: str, first: Mention, second: Mention, names: Sequence[str]) -> Mention | None:
    """One mention for "B. The clerk" or "The clerk (B)"; None if the two are unrelated."""
    if second.start < first.end or (first.letter and first.quoted):
        return None
    if first.letter and not second.letter:
        label, quote = first, second
        adjacent = bool(_LABEL_TO_TEXT.fullmatch(text, first.end, second.start))
    elif second.letter and not first.letter:
        label, quote = second, first
        adjacent = text[first.end : second.start + 1] == " (" and ends_clause(text, second.end)
    else:
        return None
    if not adjacent:
        return None
    joined = replace(label, start=first.start, end=second.end, quoted=True, marked=True)
    if quote.option in (label.option, None):
        return joined
    # An explanation may well begin with another option's words.
    explains = not ends_clause(text, second.end) or text.startswith(",", second.end)
    is_polar = quote.option is not None and names[quote.option].lower() in ("yes", "no")
    if explains and not (is_polar and len(names) == 2):
        return None
    return replace(joined, option=None)
