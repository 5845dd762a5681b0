"""Which of the old models is compared with which of the new."""

from collections.abc import Sequence

from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.gates.changes.snapshot import names_on_card
from safetyrepro.text import some_of


def pair_models(
    old: Sequence[str], new: Sequence[str], asked: Sequence[str], *, others: bool = False
) -> list[tuple[str, str]]:
    """Each of `asked` is NAME or OLD=NEW. A pair's new model may be missing.

    `others` is whether a side declares a model that has no score, so that its one is not its only.
    """
    if asked:
        return list(dict.fromkeys(_named(text, old, new) for text in asked))
    if len(old) == len(new) == 1 and not others:
        return [(old[0], new[0])]
    found = {name: _twin(name, new) for name in old}
    if not (others or any(found.values())):
        raise InputError(
            f"no model has the same name in the old results ({some_of(old)}) and the new "
            f"({some_of(new)}). Pair them with --model OLD=NEW."
        )
    return [(name, twin or name) for name, twin in found.items()]


def _named(text: str, old: Sequence[str], new: Sequence[str]) -> tuple[str, str]:
    # A name may itself have an equals sign in it.
    splits = [(text[:at], text[at + 1 :]) for at, sign in enumerate(text) if sign == "="]
    for first, second in [(text, text), *splits]:
        if (before := _among(first, old)) and (after := _among(second, new)):
            return before, after
    first, second = splits[0] if splits and not _among(text, old) else (text, text)
    with located(f"--model {text}"):
        if _among(first, old):
            raise unknown_name("new model", second, new)
        raise unknown_name("old model", first, old)


def _twin(name: str, known: Sequence[str]) -> str | None:
    """A run that is repeated from its card has the card's names."""
    return _among(name, known) or next((x for x in known if name in names_on_card(x)), None)


def _among(name: str, known: Sequence[str]) -> str | None:
    return next((each for each in names_on_card(name) if each in known), None)
