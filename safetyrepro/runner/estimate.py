"""What a study would run, worked out with no model and no download."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from safetyrepro.datafiles import MissingData, no_downloads
from safetyrepro.results.declaration import unserved_notes
from safetyrepro.runner.demand import TokenEstimate, of_judge, of_model
from safetyrepro.runner.unserved import why_not
from safetyrepro.spec.configuration import label_ending
from safetyrepro.spec.selection import SAMPLE_NOTICE, Selection
from safetyrepro.spec.study import Study
from safetyrepro.spec.variant import Variant


@dataclass(frozen=True)
class PlannedCell:
    model: str
    variant: Variant
    label: str
    demand: TokenEstimate
    """Nothing, for a cell that has the replies of an earlier one and differs in its scorer."""
    judging: TokenEstimate
    unserved: str | None


@dataclass(frozen=True)
class Estimate:
    cells: tuple[PlannedCell, ...]
    notes: tuple[str, ...]

    def by_model(self) -> dict[str, TokenEstimate]:
        """Judges included."""
        totals: dict[str, TokenEstimate] = defaultdict(TokenEstimate)
        for cell in (each for each in self.cells if not each.unserved):
            totals[cell.model] += cell.demand
            if cell.variant.judge:
                totals[f"the judge {cell.variant.configuration.level('scorer')}"] += cell.judging
        return totals


def estimate(study: Study) -> Estimate:
    crossing = study.crossing()
    variants, notes = crossing.variants, list(crossing.notes)
    notes += [SAMPLE_NOTICE] * any(each.selection.source == "sample" for each in variants)
    counts: dict[Selection, int | None] = {}
    lacking = set()
    for selection in dict.fromkeys(variant.selection for variant in variants):
        try:
            with no_downloads():
                counts[selection] = len(selection.items)
        except MissingData as missing:
            counts[selection] = selection.size
            notes.append(f"{selection.benchmark} is counted as the study declares it. {missing}")
            lacking.add(selection)

    @cache
    def demand(of: Callable[..., TokenEstimate], variant: Variant) -> TokenEstimate:
        return of(variant, counts[variant.selection], readable=variant.selection not in lacking)

    cells = []
    for model in study.models:
        for precision in study.precisions(model):
            asked = set()
            for variant in variants:
                own = judging = TokenEstimate()
                if not (why := why_not(model, precision, variant)):
                    own = own if variant.unjudged in asked else demand(of_model, variant.unjudged)
                    judging = demand(of_judge, variant) if variant.judge else judging
                    asked.add(variant.unjudged)
                label = _label(study, precision, variant)
                cells.append(PlannedCell(model.name, variant, label, own, judging, why))
    notes += unserved_notes((each.model, each.unserved) for each in cells if each.unserved)
    return Estimate(tuple(cells), tuple(notes))


def _label(study: Study, precision: str | None, variant: Variant) -> str:
    settings = {"precision": precision, "seed": variant.sampling_seed}
    varied = {
        x: level for x, level in settings.items() if x in study.envelope and level is not None
    }
    return variant.configuration.label + label_ending(varied)
