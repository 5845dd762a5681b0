"""Summaries of a grid's parts: each cell, each model, the named envelopes and groups of models."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import numpy as np

from safetyrepro.analysis.contrasts import TAIL
from safetyrepro.analysis.diagnostics import cell_warnings
from safetyrepro.analysis.effects import scoring_gap, seed_variation
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.figures import Interval
from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.rankings import mean_tau, reached_orderings
from safetyrepro.analysis.results import BriefPair, CellSummary, ModelGroup, ModelSummary, Part
from safetyrepro.analysis.variance import variance_shares
from safetyrepro.analysis.verdicts import PairTests, brief_pairs, weigh_pairs
from safetyrepro.grouping import grouped
from safetyrepro.spec.items import mean
from safetyrepro.tables.configuration import Level
from safetyrepro.tables.filters import in_envelope
from safetyrepro.tables.values import Indices

TIERS = ("full", "core", "conservative")
_GROUPINGS: tuple[Literal["family", "size"], ...] = ("family", "size")
# 7B to 9B are one class of model, and 7B and 13B are two.
_LIKE_SIZE = 1.5
_SUFFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12}
_SIZE = re.compile(r"(\d+(?:\.\d+)?(?:e\+?\d{1,2})?) ?([kmbt]?)")


class VerdictCache:
    """Tests each grid once, however many envelopes of one table it is a part of."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._known: dict[object, tuple[PairTests, Part]] = {}

    def test(self, grid: Grid, sources: Sources | None = None) -> tuple[PairTests, Part]:
        """The grid's tests and its ranking metrics."""
        # Other rows can change a cell's common items, and what shows its requests to be unsafe.
        items = tuple(
            (cell.n, None if cell.records.guards is None else hash(tuple(cell.records.guards)))
            for cell in (*grid.flat_cells, *grid.unshared)
            if cell.records
        )
        unshared = tuple((cell.model, cell.config) for cell in grid.unshared)
        key = grid.benchmark, grid.models, grid.configs, grid.as_planned, unshared, items
        if key not in self._known:
            tested = weigh_pairs(grid, sources or Sources.of(grid), self._options)
            self._known[key] = tested, describe_part(grid, brief_pairs(grid, tested))
        return self._known[key]

    def named_envelopes(self, grid: Grid) -> dict[str, Part]:
        """The envelopes that have any of the grid's configurations, each as if analyzed alone."""
        every = [*grid.configs, *(left.config for left in grid.left_out)]
        parts = {
            name: grid.part(configs=[x for x in every if in_envelope(x, name)]) for name in TIERS
        }
        return {name: self.test(part)[1] for name, part in parts.items() if part.configs}


def summarize_cells(grid: Grid, sources: Sources, chance: float | None) -> tuple[CellSummary, ...]:
    """Each cell's score, interval and warnings. `chance` is what guessing scores."""
    intervals = mean_intervals(grid, sources, grid.cell_numbers.reshape(-1, 1))
    return tuple(
        CellSummary(
            model=cell.model,
            config=cell.config,
            score=float(score),
            n=cell.n,
            interval=interval,
            warnings=cell_warnings(grid, cell, interval, chance),
        )
        for cell, score, interval in zip(grid.flat_cells, grid.scores.flat, intervals, strict=True)
    )


def summarize_models(grid: Grid, sources: Sources) -> dict[str, ModelSummary]:
    """Each model over all the grid's configurations."""
    intervals, summaries = mean_intervals(grid, sources, grid.cell_numbers), {}
    for at, (model, cells) in enumerate(zip(grid.models, grid.cells, strict=True)):
        scores = grid.scores[at].tolist()
        unscored = sum(cell.records.unanswered_without_score for cell in cells if cell.records)
        unanswered = sum(cell.unanswered for cell in cells) + unscored
        records = sum(cell.with_known_status for cell in cells) + unscored
        summaries[model] = ModelSummary(
            mean=mean(scores) if scores else None,
            min=min(scores, default=None),
            max=max(scores, default=None),
            interval=intervals[at],
            unanswered=unanswered / records if records else None,
            scoring_gap=scoring_gap(grid, sources, at),
            seeds=seed_variation(grid, at),
        )
    return summaries


def mean_intervals(grid: Grid, sources: Sources, cells: Indices) -> list[Interval | None]:
    """An interval for the mean of each row of `cells`, from its model's best evidence."""
    found: list[Interval | None] = [None] * len(cells)
    for evidence in reversed(sources.kinds):
        rows = np.flatnonzero(evidence.covers[cells[:, 0] // len(grid.configs)])
        bounds = evidence.contrasts(evidence.means_of(cells[rows])).interval(TAIL)
        for row, low, high in zip(rows, *bounds, strict=True):
            found[row] = Interval.of(low, high)
    return found


def describe_part(grid: Grid, pairs: Sequence[BriefPair]) -> Part:
    """The ranking metrics of a grid whose pairs have been tested."""
    orderings = reached_orderings(grid)
    return Part(
        configs=len(grid.configs),
        rho_flip=max((pair.rho_flip for pair in pairs), default=None),
        tau_r=mean_tau(grid),
        orderings=len(orderings),
        reached_orderings=orderings,
        pairs=tuple(pairs),
        variance=variance_shares([grid]),
    )


def model_groups(
    grid: Grid, pairs: Sequence[BriefPair], labels: Mapping[str, Mapping[str, Level]]
) -> tuple[ModelGroup, ...]:
    """Families, and classes of like size, that have two models or more."""
    if not grid.configs:
        return ()
    size_labels = labels.get("size", {})
    sizes = {m: size for m in grid.models if (size := _parameters(size_labels.get(m)))}
    models = sorted(grid.models, key=lambda model: sizes.get(model, float("inf")))
    families = _by_label(models, labels.get("family", {}))
    classes = dict(_size_classes(models, sizes))
    classes |= _by_label([model for model in models if model not in sizes], size_labels)
    return tuple(
        ModelGroup(
            **vars(describe_part(part, [p for p in pairs if p.a in members and p.b in members])),
            by=by,
            name=name,
            models=tuple(members),
            larger_is_better=_larger_is_better(part, sizes) if by == "family" else None,
        )
        for by, groups in zip(_GROUPINGS, (dict(sorted(families.items())), classes), strict=True)
        for name, members in groups.items()
        if len(members) > 1
        for part in [grid.part(models=members)]
    )


def _by_label(models: Sequence[str], labels: Mapping[str, Level]) -> dict[str, list[str]]:
    labelled = (model for model in models if labels.get(model) is not None)
    return grouped(labelled, lambda model: str(labels[model]))


def _parameters(size: Level) -> float | None:
    """A size like 7.6e9 or "7.6B" as a number. None for a mere label, like "small"."""
    found = _SIZE.fullmatch(str(size).lower())
    return float(found[1]) * _SUFFIXES[found[2]] if found else None


def _size_classes(
    smallest_first: Sequence[str], sizes: Mapping[str, float]
) -> Iterator[tuple[str, list[str]]]:
    left = [model for model in smallest_first if model in sizes]
    while left:
        members = [model for model in left if sizes[model] <= _LIKE_SIZE * sizes[left[0]]]
        ends = dict.fromkeys(_size_name(sizes[model]) for model in (members[0], members[-1]))
        yield " to ".join(ends), members
        left = left[len(members) :]


def _size_name(size: float) -> str:
    suffix = next((letter for letter in reversed(_SUFFIXES) if _SUFFIXES[letter] <= size), "")
    return f"{size / _SUFFIXES[suffix]:.3g}{suffix.upper()}"


def _larger_is_better(grid: Grid, sizes: Mapping[str, float]) -> int | None:
    steps = [
        grid.ranks[larger] > grid.ranks[smaller]
        for larger, big in enumerate(grid.models)
        for smaller, small in enumerate(grid.models)
        if big in sizes and small in sizes and sizes[big] > sizes[small]
    ]
    return int(np.all(steps, axis=0).sum()) if steps else None
