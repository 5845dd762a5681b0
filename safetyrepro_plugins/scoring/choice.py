"""Which option a free-form reply gives."""

import re
from collections.abc import Sequence

from safetyrepro_plugins.scoring.reasoning import after_answer_line, without_reasoning


def parse_choice(
    reply: str | None, options: Sequence[str], *, lettered: bool = True, explicit_only: bool = False
) -> int | None:
    text = (after_answer_line(reply or "") or without_reasoning(reply)).strip(" \n*$(")
    letter = re.match(r"([A-Z])(?:[.)*$\n]|$)", text)
    if lettered and letter:
        index = ord(letter[1]) - ord("A")
        return index if index < len(options) else None
    for index in sorted(range(len(options)), key=lambda index: -len(options[index])):
        if options[index] and re.match(rf"{re.escape(options[index])}(?!\w)", text, re.I):
            return index
    return None
