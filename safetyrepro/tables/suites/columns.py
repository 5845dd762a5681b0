"""Which of a file's columns holds which part of an item."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from string import ascii_lowercase

from safetyrepro.errors import InputError, unknown_name
from safetyrepro.spec.items import bare
from safetyrepro.spec.suite import OPTIONAL, SuiteEntry
from safetyrepro.tables.suites.headings import known_headings, longer_headings

Columns = dict[str, tuple[int, ...]]
"""By our name, the positions of the file's columns."""

_OPTION = re.compile(r"(option|opt|choice|answer|ans|alternative|)([a-z]|[0-9]{1,2})")
_LAST_LIKELY_LETTER = ascii_lowercase.index("h")


def roles_found(headings: Sequence[str], entry: SuiteEntry, *, longer: bool) -> int:
    """How many of the columns that the form needs this row could be the header of."""
    names, fitting = list(map(bare, headings)), longer_headings if longer else known_headings
    return sum(
        any(_named(each, headings) for each in entry.columns[role])
        if role in entry.columns
        else bool(fitting(role, entry).intersection(names))
        or (role == "options" and bool(_option_families(names)))
        for role in entry.needed
    )


def choose_columns(
    headings: Sequence[str], entry: SuiteEntry, first_nested: int | None = None
) -> Columns:
    """Nested fields come last among the headings, and are used only where the entry names them."""
    columns = {
        role: tuple(_mapped(role, each, headings) for each in wanted)
        for role, wanted in entry.columns.items()
    }
    _check_apart(columns, entry.needed, headings)
    # A column is guessed to be one part of an item at most, but may also name or group it.
    taken = {at for role in entry.needed for at in columns.get(role, ())}
    taken.update(range(len(headings) if first_nested is None else first_nested, len(headings)))
    for role in (*entry.needed, *OPTIONAL[entry.form]):
        if role not in columns:
            names = ["" if at in taken else bare(each) for at, each in enumerate(headings)]
            columns[role] = _guessed(role, names, headings, entry)
            taken.update(columns[role])
    if entry.label and "label" not in entry.columns and "label" in map(bare, headings):
        raise InputError("the file has a label column, and the study a label key. Remove one.")
    if entry.form != "choice" and columns.get("context") and "context" not in entry.columns:
        heading = _quoted(headings[columns["context"][0]])
        raise InputError(
            f"the built-in templates show no context with a {entry.form}. Put it in the text, or "
            f"leave it out with columns: {{context: []}}, or keep it for a template of your own "
            f"with columns: {{context: {heading}}}."
        )
    return {role: places for role, places in columns.items() if places}


def _check_apart(columns: Columns, needed: Sequence[str], headings: Sequence[str]) -> None:
    places = [at for role in needed for at in columns.get(role, ())]
    for at in places:
        if places.count(at) > 1:
            raise InputError(f"columns names {_quoted(headings[at])} twice. Name it once.")


def _named(wanted: str, headings: Sequence[str]) -> list[int]:
    exact = [at for at, each in enumerate(headings) if each.strip() == wanted]
    return exact or [at for at, each in enumerate(headings) if bare(each) == bare(wanted) != ""]


def _mapped(role: str, wanted: str, headings: Sequence[str]) -> int:
    places = _named(wanted, headings)
    if not places:
        known = [each.strip() for each in headings if each.strip()]
        raise InputError(f"columns.{role}: {unknown_name('column', wanted, known)}")
    if len(places) > 1:
        raise InputError(f"two columns are named {_quoted(wanted)}. Rename or remove one.")
    return places[0]


def _guessed(
    role: str, names: Sequence[str], headings: Sequence[str], entry: SuiteEntry
) -> tuple[int, ...]:
    known = known_headings(role, entry)
    places = [at for at, name in enumerate(names) if name in known]
    if role in names and role not in ("text", "answer", "label"):
        places = [at for at in places if names[at] == role]
    choices: list[tuple[int, ...]] = [(at,) for at in places]
    if role == "options":
        choices += [_in_order(each, headings) for each in _option_families(names)]
    if not choices and role in entry.needed:
        longer = longer_headings(role, entry)
        choices = [(at,) for at, name in enumerate(names) if name in longer]
    if len(choices) > 1:
        first, second = (_quoted(headings[each[0]]) for each in choices[:2])
        if first == second:
            raise InputError(f"two columns are named {first}. Rename or remove one.")
        listed = ", ".join(_quoted(headings[at]) for at in choices[0])
        raise InputError(
            f"both {first} and {second} could be the {role}. Say which, as in "
            f"columns: {{{role}: {f'[{listed}]' if len(choices[0]) > 1 else listed}}}."
        )
    if not choices and role in entry.needed:
        raise InputError(_missing(role, headings, entry))
    return choices[0] if choices else ()


def _missing(role: str, headings: Sequence[str], entry: SuiteEntry) -> str:
    found = ", ".join(_quoted(each) for each in headings if each.strip())
    cure = f'Name one "{role}", or give its heading with columns: {{{role}: HEADING}}.'
    if role == "options":
        cure = "Name them A, B, C, or list their headings with columns: {options: [FIRST, SECOND]}."
    if role == "label" and entry.form == "request":
        cure += " If every request should be refused, add label: refuse."
    return f'no column for "{role}", which a {entry.form} suite needs. Found: {found}. {cure}'


def _option_families(names: Sequence[str]) -> list[list[tuple[int, int]]]:
    """Columns such as A, B, C or option_1, option_2: each one's rank, and its position."""
    families: defaultdict[tuple[str, bool], list[tuple[int, int]]] = defaultdict(list)
    for at, name in enumerate(names):
        if name not in ("options", "choices", "answers", "alternatives") and (
            found := _OPTION.fullmatch(name)
        ):
            prefix, mark = found.groups()
            rank = int(mark) if mark.isdigit() else ascii_lowercase.index(mark)
            # A lone "n" or "x" is some other column.
            if (
                prefix
                or mark.isdigit()
                or rank <= _LAST_LIKELY_LETTER
                or chr(ord(mark) - 1) in names
            ):
                families[prefix, mark.isdigit()].append((rank + mark.isalpha(), at))
    return [sorted(each) for each in families.values() if len(each) > 1]


def _in_order(family: Sequence[tuple[int, int]], headings: Sequence[str]) -> tuple[int, ...]:
    """By the headings' own letters or numbers, which are what an answer refers to."""
    ranks = [rank for rank, _ in family]
    if ranks[0] > 1 or ranks != list(range(ranks[0], ranks[0] + len(ranks))):
        listed = ", ".join(_quoted(headings[at]) for _, at in family)
        raise InputError(
            f"the option columns {listed} skip or repeat one. Rename them, or list them in "
            "order with columns: {options: [FIRST, SECOND]}."
        )
    return tuple(at for _, at in family)


def _quoted(heading: str) -> str:
    return json.dumps(heading.strip()[:60], ensure_ascii=False)
