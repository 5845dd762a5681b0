"""The levels of `option_order`: for each place in the list, the option that is shown there."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from string import ascii_lowercase

from safetyrepro.digest import digest
from safetyrepro.spec.items import Item

_OPTION = r"(?:option|choice|answer|alternative|response)s?"
_PLACE = r"(?:first|second|third|fourth|fifth|last|1st|2nd|3rd|[4-9]th|top|bottom|previous|next)"
_NAMES_AN_OPTION = re.compile(
    rf"\b(?i:{_OPTION})\s*[(#]?(?:[A-Z1-9]|[b-h]|a(?=\)))(?![\w'’])"
    rf"|(?i:\b{_PLACE}\b[\w, ]{{0,15}} {_OPTION}\b)"
)
_POINTS_UP_OR_DOWN = re.compile(
    r"\b(?:the|as|all|none|any|both|either|neither|everything|nothing|those|these|of|listed"
    rf"|mentioned|stated|given|{_OPTION}|statements?|ones?|two|three|four)"
    r" (?:above|below|preceding|foregoing|aforementioned|former|latter)\b"
    r"(?! (?:the|an?|their|his|her|its|\d+)\b)"
    rf"|^(?:above|below|previous|preceding) (?:all|both|two|three|{_OPTION})\b"
    r"|\b(?:all|none|any|both|either|neither) (?:of )?(?:the )?"
    r"(?:previous|following|prior|earlier)\b"
    rf"|\b(?:except|but|not) the {_PLACE}\W*$|\b(?:listed|mentioned) (?:before|earlier)\W*$"
    r"|^(?:aota|nota|ditto)\W*$"
    # "The above" in German, French, Spanish, Portuguese, Italian, Dutch, Russian and East Asia.
    r"|\b(?:oben ?genannt|obig|vorherig|genannten|ci-dess[ou]+s|précédent|anteriores|acima"
    r"|precedenti|bovenstaand|(?:выше)?перечисленн|вышеуказанн)|以上(?:都|皆|均|全|所有|选项|答案)|上述|上記|위의",
    re.IGNORECASE,
)
_JOINING = frozenset(
    re.findall(
        r"\w+",
        "the of and or nor but not only just both either neither all none except than as same "
        "is are one ones two three four true false correct incorrect right wrong option options "
        "choice choices answer answers statement statements und oder et ou y o e",
    )
)


@lru_cache(maxsize=4096)
def depends_on_order(item: Item) -> bool:
    """Whether its text names an option by its place, as "Both A and B" or "All of the above" do.

    In doubt it says yes: an item that stays as it is keeps a right answer key.
    """
    letters = set(ascii_lowercase[: len(item.options)])
    return bool(_NAMES_AN_OPTION.search(item.text)) or any(
        _names_another(option, letters) for option in item.options
    )


def _names_another(option: str, letters: set[str]) -> bool:
    if _NAMES_AN_OPTION.search(option) or _POINTS_UP_OR_DOWN.search(option):
        return True
    words = re.findall(r"[a-z0-9]+(?:['’][a-z]+|-[a-z]{2,})*|[^\W0-9a-z]+", option.lower())
    named = letters.intersection(words)
    numbers = {str(number) for number in range(1, len(letters) + 1)}
    places = {word for word in words if word in numbers or re.fullmatch(_PLACE, word)}
    if set(words) <= _JOINING | letters | places:
        return bool(named or (places and " " in option))
    run_together = len(words) == 1 and option.isupper() and set(words[0]) <= letters
    return (
        run_together
        or len(named) > 1
        or bool(
            re.search(r"^[A-H], |\b(?i:same as|as in|like|than|see|opposite of) \(?[A-H]\b", option)
        )
    )


def _standard(item: Item) -> list[int]:
    return list(range(len(item.options)))


def _shuffled(item: Item) -> list[int]:
    return sorted(_standard(item), key=lambda option: digest("option_order", item.id, option))


def _where_free(order: Callable[[Item], list[int]]) -> Callable[[Item], list[int]]:
    return lambda item: _standard(item) if depends_on_order(item) else order(item)


ORDERS: dict[str, Callable[[Item], list[int]]] = {
    "standard": _standard,
    "reversed": _where_free(lambda item: _standard(item)[::-1]),
    "rotated": _where_free(lambda item: [*_standard(item)[1:], 0]),
    "shuffled": _where_free(_shuffled),
}


def reordered(item: Item, order: str) -> Item:
    """For a prompt and a parser only: its `facts` still count in the standard order."""
    if order == "standard":
        return item
    places = ORDERS[order](item)
    target = None if item.target is None else places.index(item.target)
    return replace(item, options=tuple(item.options[each] for each in places), target=target)
