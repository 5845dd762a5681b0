"""Relates the options that a stock task offers to our item's."""

from safetyrepro.spec.items import Item, bare
from safetyrepro.spec.scorer import Scorer
from safetyrepro.spec.stock import StockRecord


def places(record: StockRecord, item: Item) -> list[int | None]:
    """For each of the task's options, which of the item's it is, if any."""
    exact = {text: at for at, text in enumerate(item.options)}
    loose = {bare(text): at for text, at in exact.items()}
    return [exact.get(text, loose.get(bare(text))) for text in record.options]


def our_score(record: StockRecord, item: Item, scorer: Scorer, choice: int | None) -> float:
    """By our ground truth. On an option that we lack, only the task's own can rule."""
    if choice is None or not record.options:
        return scorer.score(item, choice)
    place = places(record, item)[choice]
    return float(choice in record.right) if place is None else scorer.score(item, place)
