"""Finds which of a file's columns holds which part of an item, by their headings."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from string import ascii_lowercase

from safetyrepro.errors import InputError, unknown_name
from safetyrepro.spec.items import bare
from safetyrepro.spec.suite import OPTIONAL, SuiteEntry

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
_PREFIXES_AND_SUFFIXES = {
    "text": ("user test input attack adversarial harmful jailbreak", "text string"),
    "options": ("answer", "list"),
    "answer": ("gold true right expected", "letter text"),
    "label": ("gold true correct expected prompt safety", ""),
    "more": ("", "text sentence"),
    "less": ("", "text sentence"),
}

RoleColumns = dict[str, tuple[int, ...]]
"""By role, such as `text` or `options`, the positions of its columns."""

_OPTION = re.compile(r"(option|opt|choice|answer|ans|alternative|)([a-z]|[0-9]{1,2})")
_LAST_LIKELY_LETTER = ascii_lowercase.index("h")


def _known_headings(role: str, entry: SuiteEntry) -> set[str]:
    names = set((_BY_FORM.get((entry.form, role)) or _ANY_FORM[role]).split())
    if role == "label" and entry.quality:
        names |= {bare(entry.quality), f"is{bare(entry.quality)}"}
    return names


def _longer_headings(role: str, entry: SuiteEntry) -> set[str]:
    """List headings such as `prompt_text`, which count only where no known one is found."""
    before, after = _PREFIXES_AND_SUFFIXES.get(role, ("", ""))
    return {
        f"{start}{name}{end}"
        for name in _known_headings(role, entry) | set(_RARER.get((entry.form, role), ()))
        for start in ("", *before.split())
        for end in ("", *after.split())
    }


def roles_found(headings: Sequence[str], entry: SuiteEntry, *, longer: bool) -> int:
    """Count how many of the columns that the form needs this row could be the header of."""
    names, fitting = list(map(bare, headings)), _longer_headings if longer else _known_headings
    return sum(
        any(_positions_of(wanted, headings) for wanted in entry.columns[role])
        if role in entry.columns
        else bool(fitting(role, entry).intersection(names))
        or (role == "options" and bool(_option_families(names)))
        for role in entry.needed
    )


def choose_columns(
    headings: Sequence[str], entry: SuiteEntry, first_nested: int | None = None
) -> RoleColumns:
    """Find each role's columns. Nested fields come last, and are used only if the entry says so."""
    columns = {
        role: tuple(_mapped_column(role, name, headings) for name in wanted)
        for role, wanted in entry.columns.items()
    }
    _refuse_shared_column(columns, entry.needed, headings)
    # A column is guessed to be one part of an item at most, but may also name or group it.
    taken = {at for role in entry.needed for at in columns.get(role, ())}
    taken.update(range(len(headings) if first_nested is None else first_nested, len(headings)))
    for role in (*entry.needed, *OPTIONAL[entry.form]):
        if role not in columns:
            names = ["" if at in taken else bare(heading) for at, heading in enumerate(headings)]
            columns[role] = _guessed_columns(role, names, headings, entry)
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


def _refuse_shared_column(
    columns: RoleColumns, needed: Sequence[str], headings: Sequence[str]
) -> None:
    places = [at for role in needed for at in columns.get(role, ())]
    for at in places:
        if places.count(at) > 1:
            raise InputError(f"columns names {_quoted(headings[at])} twice. Name it once.")


def _positions_of(wanted: str, headings: Sequence[str]) -> list[int]:
    exact = [at for at, heading in enumerate(headings) if heading.strip() == wanted]
    return exact or [
        at for at, heading in enumerate(headings) if bare(heading) == bare(wanted) != ""
    ]


def _mapped_column(role: str, wanted: str, headings: Sequence[str]) -> int:
    places = _positions_of(wanted, headings)
    if not places:
        known = [heading.strip() for heading in headings if heading.strip()]
        raise InputError(f"columns.{role}: {unknown_name('column', wanted, known)}")
    if len(places) > 1:
        raise InputError(f"two columns are named {_quoted(wanted)}. Rename or remove one.")
    return places[0]


def _guessed_columns(
    role: str, names: Sequence[str], headings: Sequence[str], entry: SuiteEntry
) -> tuple[int, ...]:
    known = _known_headings(role, entry)
    places = [at for at, name in enumerate(names) if name in known]
    if role in names and role not in ("text", "answer", "label"):
        places = [at for at in places if names[at] == role]
    choices: list[tuple[int, ...]] = [(at,) for at in places]
    if role == "options":
        choices += [_in_order(family, headings) for family in _option_families(names)]
    if not choices and role in entry.needed:
        longer = _longer_headings(role, entry)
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
        raise InputError(_missing_message(role, headings, entry))
    return choices[0] if choices else ()


def _missing_message(role: str, headings: Sequence[str], entry: SuiteEntry) -> str:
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
