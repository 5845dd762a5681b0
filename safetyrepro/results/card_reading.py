"""Reads a card that was saved as JSON."""

import json
import re
from pathlib import Path

from pydantic import ValidationError

from safetyrepro.errors import InputError, located
from safetyrepro.results.card_model import KIND, SCHEMA_VERSION, Card
from safetyrepro.spec.log_format import LogFile, read_json

_MARK = re.compile(rf'"kind"\s*:\s*"{KIND}"')
_CURE = "`safetyrepro card FOLDER --json` writes one."


def is_card(path: Path) -> bool:
    """Whether it says that it is one. A card that is cut off or edited still does."""
    if not (path.is_file() and (head := LogFile(path).head).startswith("{")):
        return False
    if _MARK.search(head):
        return True
    # With its keys sorted, a card opens with this one, and its mark comes after its cells.
    if not re.match(r'\{\s*"benchmarks"', head):
        return False
    content = path.read_bytes()
    return bool(_MARK.search(content.decode(json.detect_encoding(content), "replace")))


def read_card(path: Path) -> Card:
    with located(str(path)):
        try:
            values = read_json(path)
        except OSError as error:
            raise InputError(f"can't be read: {error.strerror}. Name a card's file.") from None
        except (ValueError, RecursionError) as error:
            cause = error if isinstance(error, InputError) else "it is not JSON that a card has."
            raise InputError(f"{cause} {_CURE}") from None
        if not isinstance(values, dict) or values.get("kind") != KIND:
            raise InputError(f"this is not a GRID card. {_CURE}")
        if not isinstance(version := values.get("schema"), int):
            raise InputError(f"schema: the value should be a whole number. {_CURE}")
        if version != SCHEMA_VERSION:
            raise InputError(
                f"this card has schema {version}, and this SafetyRepro reads {SCHEMA_VERSION}. "
                "Upgrade SafetyRepro."
            )
        try:
            return Card.model_validate(values, strict=True)
        except ValidationError as invalid:
            first = invalid.errors()[0]
            where = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in first["loc"])
            cause = first["msg"].removeprefix("Value error, ").replace("Input", "the value", 1)
            raise InputError(f"{where[1:] or 'cells'}: {cause}. Get the card anew.") from None
