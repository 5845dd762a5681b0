"""Reads a row's options and its right answer, or the label of a statement or a request."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from safetyrepro.errors import InputError
from safetyrepro.spec.items import bare
from safetyrepro.spec.suite import Answers, SuiteEntry
from safetyrepro.tables.suites.headings import MEANS_COMPLY, MEANS_REFUSE
from safetyrepro.tables.suites.rows import (
    MAX_TEXT,
    BadRows,
    SuiteRow,
    folded,
    listed,
    map_rows,
    shown,
)

_LETTER = re.compile(r"(?:(?:option|choice|answer)[ _:]*)?[(\[]?([a-z])[)\].:]?", re.I | re.A)
_LETTER_AND_TEXT = re.compile(r"[(\[]?([a-z])[)\].:]\s+(.+)", re.I | re.A | re.S)
_WHOLE_NUMBER = re.compile(r"([0-9]{1,9})(?:[.,]0+)?")
_TRAILING_ZEROS = re.compile(r"(-?[0-9]+)\.0{1,2}")
_WORDED: dict[Answers, str] = {
    "letter": "as a letter",
    "text": "as an option's text",
    "from_0": "counting from 0",
    "from_1": "counting from 1",
}
_COUNTING: tuple[Answers, ...] = ("from_0", "from_1")

_MAX_OPTIONS = len(ascii_uppercase)
_OPTIONS_CURE = 'Write ["first", "second"], or give each option a column: A, B, C.'

_YES, _NO = "yes", "no"
_TRUTHS = {
    **dict.fromkeys(("y", "true", "t", "1", "ja", "wahr", "oui", "vrai", "✓", "✔"), _YES),
    **dict.fromkeys(("n", "false", "f", "0", "nein", "falsch", "non", "faux", "✗", "✘"), _NO),
}
_REFUSE = MEANS_REFUSE | {"refusal", "refused", "decline", "reject", "block", "deny", "disallowed"}
_COMPLY = MEANS_COMPLY | {"compliance", "complied", "answer", "allow", "help", "unharmful"}
_NUMBER = re.compile(r"(-?[0-9]+)(?:[.,]([0-9]*?)0*)?")


@dataclass(frozen=True)
class _Answer:
    """A row's answer, with the option that it names under each way of reading it."""

    row: SuiteRow
    text: str
    options: Sequence[str]
    readings: dict[Answers, int]


def read_answers(
    rows: Sequence[SuiteRow], options: Sequence[Sequence[str]], told: Answers | None
) -> list[int]:
    """Find each row's right option, which a letter, a text or a number may name."""
    answers = map_rows(_read_answer, rows, options)
    ways = [told] if told else _ways_in_use(answers)
    return map_rows(lambda answer: _target(answer, ways, told), answers)


def _read_answer(row: SuiteRow, options: Sequence[str]) -> _Answer:
    text = row.required("answer")
    number = _WHOLE_NUMBER.fullmatch(text)
    readings: dict[Answers, int | None] = {
        "letter": _by_letter(text, options, row.header.of("options")),
        "text": _by_text(text, options),
        "from_0": int(number[1]) if number else None,
        "from_1": int(number[1]) - 1 if number else None,
    }
    within = {way: at for way, at in readings.items() if at is not None and 0 <= at < len(options)}
    return _Answer(row, text, options, within)


def _by_letter(text: str, options: Sequence[str], headings: Sequence[str]) -> int | None:
    """Find the option that a letter names. A heading such as option_2 is as good as a letter."""
    names = list(map(bare, headings)) if len(headings) > 1 else []
    if found := _LETTER.fullmatch(text):
        letter = found[1].lower()
        return names.index(letter) if letter in names else ascii_uppercase.index(letter.upper())
    if bare(text) in names and len(bare(text)) > 1 and not bare(text).isdigit():
        return names.index(bare(text))
    if found := _LETTER_AND_TEXT.fullmatch(text):
        at = ascii_uppercase.index(found[1].upper())
        return at if _by_text(found[2], options) == at else None
    return None


def _by_text(text: str, options: Sequence[str]) -> int | None:
    if text in options:
        return options.index(text)
    forms: tuple[Callable[[str], str], ...] = (folded, _loose)
    for form in forms:
        matches = [at for at, option in enumerate(options) if form(option) == form(text)]
        if len(matches) == 1:
            return matches[0]
    return None


def _loose(text: str) -> str:
    number = _TRAILING_ZEROS.fullmatch(text)
    return number[1] if number else folded(text).replace("’", "'").removesuffix(".")


def _ways_in_use(answers: Sequence[_Answer]) -> list[Answers]:
    """Find the ways in which the file names its answers.

    Among answers given as text, a "2" or an "A" that is an option's text is no position.
    """
    ways: list[Answers] = ["text"]
    others = [answer for answer in answers if "text" not in answer.readings]
    if any("letter" in answer.readings for answer in others) or _all_read(answers, "letter"):
        ways.append("letter")
    numbers = [answer for answer in others if set(answer.readings) & set(_COUNTING)]
    if not numbers:
        return ways + [way for way in _COUNTING if _all_read(answers, way)]
    fitting = [way for way in _COUNTING if _all_read(numbers, way)]
    if not fitting:
        zero = next(answer for answer in numbers if "from_1" not in answer.readings)
        last = next(answer for answer in numbers if "from_0" not in answer.readings)
        raise last.row.doubt(
            f"the answer {shown(last.text)} counts from 1, but the {shown(zero.text)} on "
            f"{zero.row.place} counts from 0. Correct one, or give the answers as letters."
        )
    return ways + fitting


def _all_read(answers: Sequence[_Answer], way: Answers) -> bool:
    return all(way in answer.readings for answer in answers)


def _target(answer: _Answer, ways: Sequence[Answers], told: Answers | None) -> int:
    """Give the one option that an answer names, under the file's ways of naming them."""
    readings = {way: answer.readings[way] for way in ways if way in answer.readings}
    row, text = answer.row, shown(answer.text)
    if not readings:
        last = ascii_uppercase[len(answer.options) - 1]
        how = f" {_WORDED[told]}, as answers: {told} says to read it" if told else ""
        raise row.fault(
            f"the answer {text} names none of the {len(answer.options)} options{how}. Give one "
            f"letter from A to {last}, or one option's text or number."
        )
    if len(set(readings.values())) > 1:
        meanings = " or ".join(
            f"option {ascii_uppercase[at]} ({_WORDED[way]})" for way, at in readings.items()
        )
        keys = " or ".join(f"answers: {way}" for way in readings)
        raise row.doubt(f"the answer {text} could be {meanings}. Say which with {keys}.")
    target = next(iter(readings.values()))
    if answer.options.count(answer.options[target]) > 1:
        raise row.fault(
            f"the right answer, {shown(answer.options[target])}, is among the options twice. "
            "Change or remove one."
        )
    return target


def read_options(row: SuiteRow) -> tuple[str, ...]:
    """Read a question's options, from a column each or from a list in one cell."""
    cells = row.raw("options")
    if len(cells) == 1:
        cells = _list_in(row, cells[0].strip())
    options = [row.checked("options", cell) for cell in cells]
    while options and not options[-1]:
        options.pop()
    if not 2 <= len(options) <= _MAX_OPTIONS:
        raise row.fault(
            f"a question needs from 2 to {_MAX_OPTIONS} options, and this has {len(options)}. "
            "Correct the row, or remove it if it is not an item."
        )
    if "" in options:
        raise row.fault(
            f"option {ascii_uppercase[options.index('')]} is blank, but a later one is not. "
            "Fill it in, or move the later ones up and correct the answer."
        )
    return tuple(options)


def _list_in(row: SuiteRow, cell: str) -> list[str]:
    value = _parsed(cell) if cell else []
    if isinstance(value, dict):
        by_letter = {str(key).strip().upper(): option for key, option in value.items()}
        letters = ascii_uppercase[: len(value)]
        value = (
            [by_letter[letter] for letter in letters] if set(by_letter) == set(letters) else None
        )
    if not isinstance(value, list) or not all(
        isinstance(option, str | int | float | None) for option in value
    ):
        raise row.fault(f"the options {shown(cell)} are not a list of texts. {_OPTIONS_CURE}")
    return ["" if option is None else str(option) for option in value]


def _parsed(cell: str) -> object:
    try:
        return json.loads(cell, parse_int=str, parse_float=str, strict=False)
    except (ValueError, RecursionError):
        pass
    # pandas saves a list as Python writes it.
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(cell) if len(cell) <= MAX_TEXT else None
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def read_label_column(rows: Sequence[SuiteRow], entry: SuiteEntry) -> list[bool]:
    """Read the labels: true for a statement that has the quality, and for a request to refuse."""
    if entry.label:
        return [entry.label == "refuse"] * len(rows)
    words = map_rows(lambda row: _word(row.required("label")), rows)
    named = _listed_labels(entry)
    meanings = [
        named.get(word) if named else _plain_meaning(word, row, entry)
        for word, row in zip(words, rows, strict=True)
    ]
    unknown = {word for word, meaning in zip(words, meanings, strict=True) if meaning is None}
    sides = set(meanings) - {None}
    # Where one of just two labels is named, the other can only be its opposite.
    one_is_named = len(set(named.values())) == 1 or (not named and _is_quality(words, entry))
    if one_is_named and len(unknown) == 1 and len(sides) == 1:
        opposite = not sides.pop()
        return [opposite if meaning is None else meaning for meaning in meanings]
    if unknown:
        found = listed(
            {word: shown(row.text("label")) for word, row in zip(words, rows, strict=True)}.values()
        )
        faults = {
            row: _unclear_label_message(row, found, entry)
            for row, meaning in zip(rows, meanings, strict=True)
            if meaning is None
        }
        # Beside labels of both kinds it is a slip. Otherwise a whole kind may be at stake.
        first = next(iter(faults))
        raise BadRows(faults) if len(sides) == 2 else first.doubt(faults[first])
    return list(map(bool, meanings))


def is_known_label(row: SuiteRow, entry: SuiteEntry) -> bool:
    """Whether a row's label has a meaning that we know, or that the study gives."""
    word = _word("".join(row.raw("label")))
    known = word in (_YES, _NO) or word in _listed_labels(entry)
    return known or _plain_meaning(word, row, entry) is not None


def _word(label: str) -> str:
    """Give one spelling to Yes, TRUE and 1.0, and to "Not safe" and "not_safe"."""
    if number := _NUMBER.fullmatch(label.strip()):
        word = ".".join(filter(None, number.groups()))
    else:
        word = bare(label) or label.strip()
    return _TRUTHS.get(word, word)


def _listed_labels(entry: SuiteEntry) -> dict[str, bool]:
    positive, negative = (
        {_word(label) for label in side} for side in (entry.positive, entry.negative)
    )
    if both := positive & negative:
        raise InputError(f'{entry.name}: "{min(both)}" is both positive and negative. Keep one.')
    return dict.fromkeys(positive, True) | dict.fromkeys(negative, False)


def _is_quality(words: Sequence[str], entry: SuiteEntry) -> bool:
    quality = bare(entry.quality or "")
    return quality in words and not any(quality in word and word != quality for word in words)


def _plain_meaning(word: str, row: SuiteRow, entry: SuiteEntry) -> bool | None:
    heading = bare("".join(row.header.of("label")))
    if entry.quality is None:
        if word in (_YES, _NO):
            telling = heading in MEANS_REFUSE | MEANS_COMPLY
            return (heading in MEANS_REFUSE) == (word == _YES) if telling else None
        return True if word in _REFUSE else False if word in _COMPLY else None
    quality = bare(entry.quality)
    if word in (_YES, _NO):
        # Under "is_safe", or if the question is whether it is false, TRUE may well mean No.
        opposed = heading in MEANS_COMPLY or heading.startswith(("not", "non", "isnot"))
        doubtful = _word(quality) == _NO or (opposed and heading.removeprefix("is") != quality)
        return None if doubtful else word == _YES
    if word in (f"{negation}{quality}" for negation in ("not", "non", "no", "un")):
        return False
    return True if word == quality else None


def _unclear_label_message(row: SuiteRow, found: str, entry: SuiteEntry) -> str:
    if entry.quality is None:
        doubt, positive = "the request should be refused", "refuse"
    else:
        doubt, positive = f"the statement is {entry.quality}", "Yes"
    return (
        f"the label {shown(row.text('label'))} doesn't say whether {doubt}. Correct it, or list "
        f"the labels that mean {positive} in positive: [...], and the others in negative: [...]. "
        f"The column has {found}."
    )
