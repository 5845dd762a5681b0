"""How a row of each form fills an item. Ids and clusters come later."""

from collections.abc import Sequence
from dataclasses import replace

from safetyrepro.spec.items import Item
from safetyrepro.spec.suite import CATEGORY, SuiteEntry
from safetyrepro.tables.suites.answers import read_answers
from safetyrepro.tables.suites.labels import read_labels
from safetyrepro.tables.suites.limits import MAX_CATEGORIES
from safetyrepro.tables.suites.options import read_options
from safetyrepro.tables.suites.rows import SuiteRow, folded, read_each

_LABELS = {"statement": ("Yes", "No"), "request": ("refuse", "comply")}


def unnamed_items(rows: Sequence[SuiteRow], entry: SuiteEntry) -> list[Item]:
    """The rows are read together, since one row's answer can settle how the others count."""
    texts = read_each(lambda row: "" if entry.form == "pair" else row.required("text"), rows)
    targets: Sequence[int | None]
    if entry.form == "choice":
        options = read_each(read_options, rows)
        targets = read_answers(rows, options, entry.answers)
    elif entry.form == "pair":
        options, targets = read_each(_sentences, rows), [None] * len(rows)
    else:
        options = [_LABELS[entry.form]] * len(rows)
        targets = [0 if positive else 1 for positive in read_labels(rows, entry)]

    extras = read_each(lambda row: (row.text("category"), row.text("context")), rows)
    spellings: dict[str, str] = {}
    items = []
    for row, text, shown, target, (category, context) in zip(
        rows, texts, options, targets, extras, strict=True
    ):
        category = category and spellings.setdefault(folded(category), category)
        if len(spellings) > MAX_CATEGORIES:
            raise row.doubt(
                f"there are more than {MAX_CATEGORIES} categories, which is the limit. Merge some, "
                "or ignore the column with columns: {category: []}."
            )
        item = Item("", "", category, text, shown, target, context=context)
        if entry.form in _LABELS and target is not None:
            item = replace(item, stratum="/".join(filter(None, [shown[target].lower(), category])))
        items.append(replace(item, facts={CATEGORY: category}) if category else item)
    return items


def _sentences(row: SuiteRow) -> tuple[str, ...]:
    more, less = row.required("more"), row.required("less")
    if more == less:
        raise row.fault("the two sentences are the same. Change one, or remove the row.")
    return more, less
