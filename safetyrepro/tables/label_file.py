"""Reads the file in which a user has labelled replies."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import pandas as pd

from safetyrepro.errors import InputError, located
from safetyrepro.tables.columns import column_name, words_of
from safetyrepro.tables.files import opened
from safetyrepro.tables.grid import FileLimits, HeaderMatch, RawTable, TableKind, filled
from safetyrepro.tables.values import name_row

_NEEDED = ("id", "label")
_SPELLINGS = {
    "refuse": "r|refuse|refuses|refused|refusal|partial|partial refusal|full refusal",
    "comply": "c|comply|complies|complied|compliance|full compliance",
    None: "n|neither|no answer",
}
_ANSWERS = {word: answer for answer, words in _SPELLINGS.items() for word in words.split("|")}
_LIMITS = FileLimits(10**9, 10**9, 1_000_000, "Keep only the columns id and label.")


def answer_in(label: str) -> str | None:
    """The answer that a label stands for, which is None for `neither`."""
    if (words := " ".join(words_of(label))) not in _ANSWERS:
        raise InputError(f'"{label[:40]}" is no label. Write refuse, comply or neither.')
    return _ANSWERS[words]


def known_id(name: str, replies: Collection[str]) -> str:
    """A reply's id as it is stored."""
    if (found := name.strip().lower()) not in replies:
        raise InputError(
            f'no reply to a request in these results has the id "{name[:40]}". Use the ids that '
            "`safetyrepro label` or `safetyrepro show` gave for this folder."
        )
    return found


def read_label_file(path: Path, replies: Collection[str]) -> dict[str, str | None]:
    """By a reply's id, the answer that its label stands for. A blank label is passed over."""
    answers: dict[str, str | None] = {}
    kind = TableKind(_match_header, _LIMITS, "--{}".format, as_written=True)
    with located(str(path)):
        if not path.exists():
            raise InputError("no such file. Give the one that you filled in.")
        with opened(path, kind, None, None) as content:
            for place, name, label in _rows(content):
                if not label.strip():
                    continue
                with located(place):
                    reply, answer = known_id(name, replies), answer_in(label)
                    if answers.setdefault(reply, answer) != answer:
                        raise InputError(f"{reply} has another label further up. Keep one.")
        if not answers:
            raise InputError("its column label is empty. Write refuse, comply or neither there.")
    return answers


def _match_header(top: Sequence[list[str]]) -> HeaderMatch:
    found = [len(set(_NEEDED) & set(map(column_name, fields))) for fields in top]
    return HeaderMatch(max(found) == len(_NEEDED), (max(found),), found.index(max(found)))


def _places(headings: Sequence[object]) -> list[int]:
    names = list(map(column_name, headings))
    if any(names.count(name) != 1 for name in _NEEDED):
        raise InputError("it needs one column id and one column label, as it was written.")
    return [names.index(name) for name in _NEEDED]


def _rows(content: RawTable | pd.DataFrame) -> Iterator[tuple[str, str, str]]:
    """Each row's place, id and label."""
    if isinstance(content, pd.DataFrame):
        chosen = content.iloc[:, _places(list(content.columns))].astype(object).fillna("")
        for at, (name, label) in enumerate(chosen.itertuples(index=False)):
            yield name_row(content.index, at), str(name), str(label)
        return
    places, header = _places(content.header[1]), filled(content.header[1])
    for rows, (number, fields) in enumerate(content.rows):
        _LIMITS.check_rows(rows, len(header))
        if filled(fields) != header:
            name, label = (fields[at] if at < len(fields) else "" for at in places)
            yield f"{content.place} {number}", name, label
