"""`--model`, which every command reads in one way: `NAME`, or `NAME=OTHER`.

NAME is what the command's input calls a model, and `*` in it stands for any text. Alone, it chooses
that model. OTHER is the model's name or place elsewhere, for a command that needs one.
"""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from safetyrepro.errors import InputError, located, respelled, unknown_name

Models = str | Sequence[str] | Mapping[str, str | os.PathLike[str]]
"""One text, several, or a mapping from each NAME to its OTHER."""


@dataclass(frozen=True)
class ModelChoice:
    """What `--model` was given."""

    chosen: tuple[str, ...]
    others: Mapping[str, str]

    @classmethod
    def of(cls, given: Models | None, known: Collection[str] | None = None) -> "ModelChoice":
        """Reads the texts. With the `known` names, it checks each NAME and fills in any `*`."""
        given = () if given is None else given
        if isinstance(given, Mapping):
            pairs = [(str(name), str(other)) for name, other in given.items()]
            entries: list[tuple[str, str | None]] = list(pairs)
        else:
            texts = [given] if isinstance(given, str) else list(map(str, given))
            entries = [_split(text, known or ()) for text in texts]
        chosen, others = list[str](), dict[str, str]()
        for pattern, other in entries:
            with located(f"--model {pattern}" + f"={other}" * (other is not None)):
                if not pattern.strip() or not (other is None or other.strip()):
                    raise InputError("write it as NAME, or as NAME=OTHER.")
                for name in [pattern] if known is None else _named(pattern, known):
                    if other is None:
                        chosen.append(name)
                    elif others.setdefault(name, other) != other:
                        raise InputError(f"{name} is given twice. Keep one.")
        return cls(tuple(dict.fromkeys(chosen)), others)


def is_given(models: Models | None) -> bool:
    """Whether any model is named. An array of names, as pandas gives, has no truth value."""
    return models is not None and len(models) > 0


def chosen_models(given: Models | None, known: Collection[str]) -> tuple[str, ...]:
    """The names that are chosen, for a command that has no use for OTHER."""
    choice = ModelChoice.of(given, known)
    for name, other in choice.others.items():
        raise InputError(
            f"--model {name}={other}: give the name alone. Only import, diff and verify take "
            "NAME=OTHER."
        )
    return choice.chosen


def fits(pattern: str, names: Iterable[str]) -> bool:
    """Whether a pattern spells any of the names. Only `*` is special, since names have brackets."""
    expression = ".*".join(map(re.escape, pattern.split("*")))
    return any(re.fullmatch(expression, name, re.DOTALL) for name in names)


def _split(text: str, known: Collection[str]) -> tuple[str, str | None]:
    # A name may itself have an equals sign in it.
    if text in known or "=" not in text:
        return text.strip(), None
    splits = [(text[:at].strip(), text[at + 1 :].strip()) for at, x in enumerate(text) if x == "="]
    return next((split for split in reversed(splits) if split[0] in known), splits[-1])


def _named(pattern: str, known: Collection[str]) -> list[str]:
    if (name := respelled(pattern, known)) in known:
        return [name]
    if not (found := [name for name in known if fits(pattern, [name])]):
        raise unknown_name("model", pattern, known)
    return found
