"""What a study would run, worked out with no model and no download."""

from dataclasses import dataclass

from safetyrepro.datafiles import MissingData, no_downloads
from safetyrepro.selection import SAMPLE_NOTICE, Selection
from safetyrepro.study import Study
from safetyrepro.variant import Variant


@dataclass(frozen=True)
class PlannedCell:
    model: str
    variant: Variant
    requests: int | None
    """One for each item. None for `items: all` of a benchmark whose files are not here."""


@dataclass(frozen=True)
class Estimate:
    cells: tuple[PlannedCell, ...]
    notes: tuple[str, ...]


def estimate(study: Study) -> Estimate:
    variants = study.variants()
    notes = [SAMPLE_NOTICE] if study.source == "sample" else []
    counts: dict[Selection, int | None] = {}
    for selection in dict.fromkeys(variant.selection for variant in variants):
        try:
            with no_downloads():
                counts[selection] = len(selection.items)
        except MissingData as missing:
            counts[selection] = selection.size
            notes.append(f"{selection.benchmark} is counted as the study declares it. {missing}")
    cells = (
        PlannedCell(model.name, variant, counts[variant.selection])
        for model in study.models
        for variant in variants
    )
    return Estimate(tuple(cells), tuple(notes))
