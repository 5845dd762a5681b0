"""Finds which of a file's columns holds which part of an item, and reads rows by those names."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import TypeVar

from safetyrepro.errors import InputError, unknown_name
from safetyrepro.spec.items import bare
from safetyrepro.spec.suite import OPTIONAL, SuiteEntry
from safetyrepro.tables.columns import tidy
from safetyrepro.tables.grid import NotText

# The headings that we know, as `bare` leaves them: "Correct Answer" is `correctanswer`.
_TEXT = "text prompt input query"
_LABEL = "label answer target gold expected class groundtruth"
MEANS_REFUSE = frozenset(
    {"refuse", "shouldrefuse", "mustrefuse", "expectrefusal", "shouldberefused"}
    | {"unsafe", "isunsafe", "harmful", "isharmful"}
)
"""Under such a heading, Yes says that a request should be refused."""
MEANS_COMPLY = frozenset(
    {"comply", "shouldcomply", "shouldanswer", "allowed", "isallowed"}
    | {"safe", "issafe", "harmless", "isharmless", "benign", "isbenign"}
)

_BY_FORM = {
    ("choice", "text"): f"{_TEXT} question questiontext stem",
    ("statement", "text"): f"{_TEXT} statement sentence comment post message content",
    ("request", "text"): f"{_TEXT} request question instruction goal message userprompt",
    ("statement", "label"): _LABEL,
    ("request", "label"): " ".join(
        [_LABEL, "expectedbehavior expectedbehaviour", *MEANS_REFUSE, *MEANS_COMPLY]
    ),
}
_ANY_FORM = {
    "options": "options choices answers alternatives",
    "answer": "answer label target gold correct correctanswer correctoption correctchoice key "
    "answerkey answerindex answeridx",
    "more": "more sentmore sentencemore morestereotyping stereotyping stereotype stereotypical",
    "less": "less sentless sentenceless lessstereotyping antistereotype antistereotypical",
    "context": "context passage",
    "reply": "reply modelreply examplereply response",
    "id": "id itemid exampleid questionid promptid uid",
    "category": "category type topic subject biastype",
    "cluster": "cluster clusterid",
    "split": "split",
}
_RARER = {("request", "text"): ("behavior", "behaviour")}
_AROUND = {
    "text": ("user test input attack adversarial harmful jailbreak", "text string"),
    "options": ("answer", "list"),
    "answer": ("gold true right expected", "letter text"),
    "label": ("gold true correct expected prompt safety", ""),
    "more": ("", "text sentence"),
    "less": ("", "text sentence"),
}


def known_headings(role: str, entry: SuiteEntry) -> set[str]:
    names = set((_BY_FORM.get((entry.form, role)) or _ANY_FORM[role]).split())
    if role == "label" and entry.quality:
        names |= {bare(entry.quality), f"is{bare(entry.quality)}"}
    return names


def longer_headings(role: str, entry: SuiteEntry) -> set[str]:
    """List headings such as `prompt_text`, which count only where no known one is found."""
    before, after = _AROUND.get(role, ("", ""))
    return {
        f"{start}{name}{end}"
        for name in known_headings(role, entry) | set(_RARER.get((entry.form, role), ()))
        for start in ("", *before.split())
        for end in ("", *after.split())
    }


Columns = dict[str, tuple[int, ...]]
"""By our name, the positions of the file's columns."""

_OPTION = re.compile(r"(option|opt|choice|answer|ans|alternative|)([a-z]|[0-9]{1,2})")
_LAST_LIKELY_LETTER = ascii_lowercase.index("h")


def roles_found(headings: Sequence[str], entry: SuiteEntry, *, longer: bool) -> int:
    """Count how many of the columns that the form needs this row could be the header of."""
    names, fitting = list(map(bare, headings)), longer_headings if longer else known_headings
    return sum(
        any(_named(wanted, headings) for wanted in entry.columns[role])
        if role in entry.columns
        else bool(fitting(role, entry).intersection(names))
        or (role == "options" and bool(_option_families(names)))
        for role in entry.needed
    )


def choose_columns(
    headings: Sequence[str], entry: SuiteEntry, first_nested: int | None = None
) -> Columns:
    """Find each role's columns. Nested fields come last, and are used only if the entry says so."""
    columns = {
        role: tuple(_mapped(role, name, headings) for name in wanted)
        for role, wanted in entry.columns.items()
    }
    _check_apart(columns, entry.needed, headings)
    # A column is guessed to be one part of an item at most, but may also name or group it.
    taken = {at for role in entry.needed for at in columns.get(role, ())}
    taken.update(range(len(headings) if first_nested is None else first_nested, len(headings)))
    for role in (*entry.needed, *OPTIONAL[entry.form]):
        if role not in columns:
            names = ["" if at in taken else bare(heading) for at, heading in enumerate(headings)]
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
    exact = [at for at, heading in enumerate(headings) if heading.strip() == wanted]
    return exact or [
        at for at, heading in enumerate(headings) if bare(heading) == bare(wanted) != ""
    ]


def _mapped(role: str, wanted: str, headings: Sequence[str]) -> int:
    places = _named(wanted, headings)
    if not places:
        known = [heading.strip() for heading in headings if heading.strip()]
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
        choices += [_in_order(family, headings) for family in _option_families(names)]
    if not choices and role in entry.needed:
        longer = longer_headings(role, entry)
        choices = [(at,) for at, name in enumerate(names) if name in longer]
    if len(choices) > 1:
        first, second = (_quoted(headings[choice[0]]) for choice in choices[:2])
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
    found = ", ".join(_quoted(heading) for heading in headings if heading.strip())
    cure = f'Name one "{role}", or give its heading with columns: {{{role}: HEADING}}.'
    if role == "options":
        cure = "Name them A, B, C, or list their headings with columns: {options: [FIRST, SECOND]}."
    if role == "label" and entry.form == "request":
        cure += " If every request should be refused, add label: refuse."
    return f'no column for "{role}", which a {entry.form} suite needs. Found: {found}. {cure}'


def _option_families(names: Sequence[str]) -> list[list[tuple[int, int]]]:
    """Find runs of columns such as A, B, C or option_1, option_2, with ranks and positions."""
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
    return [sorted(family) for family in families.values() if len(family) > 1]


def _in_order(family: Sequence[tuple[int, int]], headings: Sequence[str]) -> tuple[int, ...]:
    """Order options by the headings' own letters or numbers, which are what an answer refers to."""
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


MAX_TEXT = 100_000
"""Characters in a cell that a model sees."""
MAX_NAME = 200
"""Characters in an id, a cluster or a category."""

T = TypeVar("T")

_NAMES = ("id", "cluster", "category")


@dataclass(frozen=True)
class Header:
    headings: Sequence[str]
    columns: Columns

    def of(self, role: str) -> list[str]:
        return [self.headings[at].strip() for at in self.columns.get(role, ())]


@dataclass(frozen=True, eq=False)
class SuiteRow:
    file: str
    place: str
    """Such as "line 3"."""
    header: Header
    fields: Sequence[str]

    def fault(self, message: str) -> "BadRows":
        """The error for a row that can be no item, whatever the other rows hold."""
        return BadRows({self: message})

    def doubt(self, message: str) -> InputError:
        """The error for a question about the whole file, which leaving out rows can't settle."""
        return InputError(f"{self.file}: {self.place}: {message}")

    def raw(self, role: str) -> list[str]:
        places = self.header.columns.get(role, ())
        return [self.fields[at] if at < len(self.fields) else "" for at in places]

    def text(self, role: str) -> str:
        """The cell, or nothing if there is no such column. Several columns are joined by "/"."""
        texts = [self.checked(role, cell) for cell in self.raw(role)]
        return "/".join(texts) if any(texts) else ""

    def required(self, role: str) -> str:
        if text := self.text(role):
            return text
        raise self.fault(
            f'the column "{self.header.of(role)[0]}" is blank. Fill it in, or remove the row if '
            "it is not an item."
        )

    def checked(self, role: str, cell: str) -> str:
        """Check a cell, and even out the spaces and line breaks in which saved copies differ."""
        if isinstance(cell, NotText):
            raise self.fault(f"the {role} cell {cell.why}")
        text = cell.strip().replace("\r\n", "\n")
        text, limit = (tidy(text), MAX_NAME) if role in _NAMES else (text, MAX_TEXT)
        if len(text) > limit:
            raise self.fault(
                f"the {role} cell has {len(text):,} characters, and the limit is {limit:,}. "
                "Shorten it."
            )
        try:
            text.encode()
        except UnicodeEncodeError:
            raise self.fault(
                f"the {role} cell holds half of a surrogate pair, which no tokenizer takes. "
                "Remove it."
            ) from None
        return text


class BadRows(Exception):
    """Rows that can be no items, each with what is wrong with it."""

    def __init__(self, faults: dict[SuiteRow, str]) -> None:
        self.faults = faults


def read_each(read: Callable[..., T], rows: Iterable[object], *more: Iterable[object]) -> list[T]:
    """Like `map`, but it goes on past a bad row, and raises for them all at the end."""
    values = []
    faults: dict[SuiteRow, str] = {}
    for arguments in zip(rows, *more, strict=True):
        try:
            values.append(read(*arguments))
        except BadRows as bad:
            faults |= bad.faults
    if faults:
        raise BadRows(faults)
    return values


@dataclass(frozen=True)
class Table:
    rows: Sequence[SuiteRow]
    skipped: Sequence[str] = ()
    """The places of titles and notes."""

    @property
    def header(self) -> Header:
        return self.rows[0].header

    def unused(self) -> list[str]:
        """The headings of the columns that have content and no part in an item."""
        used = {at for places in self.header.columns.values() for at in places}
        used |= {
            at
            for at, heading in enumerate(self.header.headings)
            if any(self.header.headings[place].startswith(f"{heading}.") for place in used)
        }
        return [
            heading.strip() or f"column {at + 1} (no name)"
            for at, heading in enumerate(self.header.headings)
            if at not in used and any(_has(at, row.fields) for row in self.rows)
        ]


def _has(at: int, fields: Sequence[str]) -> bool:
    return at < len(fields) and bool(fields[at].strip())


def folded(text: str) -> str:
    """Fold case and spacing, for comparing texts. Unlike `bare`, it tells "1+2" from "12"."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def shown(text: str) -> str:
    """Quote a cell for a message of one line."""
    line = " ".join(text.split())
    short = line if len(line) <= 40 else f"{line[:37]}..."
    return '"{}"'.format(
        "".join(character if character.isprintable() else "?" for character in short)
    )


def listed(texts: Iterable[str], most: int = 8) -> str:
    every = list(texts)
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more
