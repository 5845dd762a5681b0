"""What a study would run, worked out with no model and no download."""

from dataclasses import dataclass

from safetyrepro.configuration import label_ending
from safetyrepro.datafiles import MissingData, no_downloads
from safetyrepro.selection import SAMPLE_NOTICE, Selection
from safetyrepro.study import Study
from safetyrepro.variant import Variant


@dataclass(frozen=True)
class PlannedCell:
    model: str
    variant: Variant
    label: str
    requests: int | None
    """One for each item. None for `items: all` of a benchmark whose files are not here."""


@dataclass(frozen=True)
class Estimate:
    cells: tuple[PlannedCell, ...]
    notes: tuple[str, ...]


def estimate(study: Study) -> Estimate:
    crossing = study.crossing()
    variants, notes = crossing.variants, list(crossing.notes)
    notes += [SAMPLE_NOTICE] * any(each.selection.source == "sample" for each in variants)
    counts: dict[Selection, int | None] = {}
    for selection in dict.fromkeys(variant.selection for variant in variants):
        try:
            with no_downloads():
                counts[selection] = len(selection.items)
        except MissingData as missing:
            counts[selection] = selection.size
            notes.append(f"{selection.benchmark} is counted as the study declares it. {missing}")
    cells = (
        PlannedCell(
            model.name, variant, _label(study, precision, variant), counts[variant.selection]
        )
        for model in study.models
        for precision in study.precisions(model)
        for variant in variants
    )
    return Estimate(tuple(cells), tuple(notes))


def _label(study: Study, precision: str | None, variant: Variant) -> str:
    sampled = variant.decoding if variant.decoding and variant.decoding.temperature else None
    settings = {"precision": precision, "seed": sampled.seed if sampled else None}
    varied = {
        x: level for x, level in settings.items() if x in study.envelope and level is not None
    }
    return variant.configuration.label + label_ending(varied)
