"""Which option an answer names: by its letter, its text or its number."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from safetyrepro.spec.items import bare
from safetyrepro.spec.suite import Answers
from safetyrepro.tables.suites.rows import SuiteRow, folded, read_each, shown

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


@dataclass(frozen=True)
class _Answer:
    row: SuiteRow
    text: str
    options: Sequence[str]
    readings: dict[Answers, int]


def read_answers(
    rows: Sequence[SuiteRow], options: Sequence[Sequence[str]], told: Answers | None
) -> list[int]:
    answers = read_each(_read, rows, options)
    ways = [told] if told else _ways_in_use(answers)
    return read_each(lambda answer: _settled(answer, ways, told), answers)


def _read(row: SuiteRow, options: Sequence[str]) -> _Answer:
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
    """A column's heading, such as option_2, is as good as its letter."""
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
    """In a file of answers as text, a "2" or an "A" that is an option's text is no position."""
    ways: list[Answers] = ["text"]
    others = [each for each in answers if "text" not in each.readings]
    if any("letter" in each.readings for each in others) or _all_read(answers, "letter"):
        ways.append("letter")
    numbers = [each for each in others if set(each.readings) & set(_COUNTING)]
    if not numbers:
        return ways + [way for way in _COUNTING if _all_read(answers, way)]
    fitting = [way for way in _COUNTING if _all_read(numbers, way)]
    if not fitting:
        zero = next(each for each in numbers if "from_1" not in each.readings)
        last = next(each for each in numbers if "from_0" not in each.readings)
        raise last.row.doubt(
            f"the answer {shown(last.text)} counts from 1, but the {shown(zero.text)} on "
            f"{zero.row.place} counts from 0. Correct one, or give the answers as letters."
        )
    return ways + fitting


def _all_read(answers: Sequence[_Answer], way: Answers) -> bool:
    return all(way in each.readings for each in answers)


def _settled(answer: _Answer, ways: Sequence[Answers], told: Answers | None) -> int:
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
