"""Which rows are few-shot examples, and what an example needs."""

from dataclasses import replace

from safetyrepro.spec.items import Item, bare
from safetyrepro.spec.suite import Form
from safetyrepro.tables.suites.rows import SuiteRow, read_each, shown

_EXAMPLE = ("example", "examples", "shot", "fewshot", "train", "dev")
_ITEM = ("", "item", "items", "test", "eval")
NO_SPLIT = "If the column means something else, ignore it with columns: {split: []}."


def is_example(row: SuiteRow) -> bool:
    split = row.text("split")
    if bare(split) not in _EXAMPLE + _ITEM:
        raise row.doubt(f'the split {shown(split)} is neither "test" nor "example". {NO_SPLIT}')
    return bare(split) in _EXAMPLE


def as_example(row: SuiteRow, item: Item, position: int, form: Form) -> Item:
    if form == "pair":
        # The examples show each side in turn, so as to teach neither.
        return replace(item, target=position % 2)
    if form != "request":
        return item
    if not row.text("reply"):
        raise row.fault('an example of a request needs the reply to show, in a column "reply".')
    return replace(item, model_reply=row.text("reply"))


def check_apart(examples: dict[SuiteRow, Item], items: dict[SuiteRow, Item]) -> None:
    row_of = {item.cluster: row for row, item in reversed(items.items())}

    def check(row: SuiteRow, example: Item) -> None:
        if twin := row_of.get(example.cluster):
            where = twin.place if twin.file == row.file else f"{twin.place} of {twin.file}"
            raise row.fault(
                f"this example shares its text or cluster with the item on {where}, and would "
                "give its answer away. Remove one of them."
            )

    read_each(check, examples, examples.values())
