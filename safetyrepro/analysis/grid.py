"""One benchmark's scores, model by configuration, and the parts that a verdict must hold on too.

Those parts are the answered items, the guard measures and the real replies. Each is a grid of the
same models. It has only the configurations in which every cell has an item left, which may be none.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import combinations, compress

import numpy as np

from safetyrepro.analysis.cells import CellRecords, ScoredCell
from safetyrepro.analysis.figures import Scale
from safetyrepro.analysis.options import MODEL
from safetyrepro.analysis.results import LeftOut
from safetyrepro.grouping import grouped
from safetyrepro.spec.audit import AuditPlan
from safetyrepro.spec.items import AGGREGATES
from safetyrepro.tables.columns import REQUEST_GUARDS
from safetyrepro.tables.configuration import Configuration, Level, level_order, varying_axes
from safetyrepro.tables.values import Flags, Floats, Indices

TIE_TOLERANCE = 1e-9
"""Well above the rounding error of a mean, and well below one item in any benchmark."""
DIGITS = 12
"""Where derived figures are rounded, so that 0.3 − 0.1 equals 0.2."""
_CONSTANT_SHARE = 0.95
# Fewer answers are all the same too often by chance.
_CONSTANT_FROM = 8


@dataclass(frozen=True)
class Grid:
    """One benchmark's cells, over the configurations that all its models share.

    `cells`, `scores`, `merits` and `ranks` are indexed by model, then by configuration.
    """

    benchmark: str
    aggregate: str
    lower_is_better: bool
    scale: Scale
    models: tuple[str, ...]
    configs: tuple[Configuration, ...]
    cells: tuple[tuple[ScoredCell, ...], ...]
    left_out: tuple[LeftOut, ...]
    directed: bool = True
    """False if nothing says which way is better. The higher score then ranks first."""
    by: str = MODEL
    """The axis whose levels stand in `models`."""
    unshared: tuple[ScoredCell, ...] = ()
    """The cells that some of the models have in the configurations that are left out."""
    plan: AuditPlan | None = None
    """An audit's plan. Its `cells` then have only the items that all of them have."""
    whole: Mapping[tuple[str, Configuration], ScoredCell] = field(default_factory=dict)
    """An audit's cells with all their items, by model and configuration."""
    as_planned: bool = False
    """Whether it is the audit's own comparison, and no part or other view of its records."""

    @property
    def looks(self) -> int:
        return max((cell.looks for cell in self.flat_cells), default=1)

    @property
    def folded(self) -> bool:
        """Whether the score is closeness to parity, which folds a rate at one half."""
        return self.aggregate == "parity"

    @property
    def sign(self) -> int:
        return -1 if self.lower_is_better else 1

    @property
    def best_score(self) -> float:
        return self.scale.low if self.lower_is_better else self.scale.high

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The positions of every two models that can be compared."""
        return list(combinations(range(len(self.models)), 2)) if self.configs else []

    @cached_property
    def flat_cells(self) -> list[ScoredCell]:
        return [cell for row in self.cells for cell in row]

    @cached_property
    def rivals(self) -> list[tuple[ScoredCell, ...]]:
        """By configuration, every model's cell."""
        return list(zip(*self.cells, strict=True))

    @cached_property
    def cell_numbers(self) -> Indices:
        """Each cell's place in `flat_cells`."""
        return np.arange(self.scores.size).reshape(self.scores.shape)

    @cached_property
    def scores(self) -> Floats:
        scores = np.array([cell.score for cell in self.flat_cells], dtype=np.float64)
        return scores.reshape(len(self.models), len(self.configs))

    @cached_property
    def merits(self) -> Floats:
        """The scores, turned so that higher is better."""
        return self.sign * self.scores

    @cached_property
    def ranks(self) -> Indices:
        return dense_ranks(self.merits)

    @cached_property
    def levels(self) -> dict[str, tuple[Level, ...]]:
        """The levels of each axis that varies."""
        settings = [config.to_dict() for config in self.configs]
        return {
            axis: tuple(sorted({setting[axis] for setting in settings}, key=level_order))
            for axis in varying_axes(self.configs)
        }

    @cached_property
    def level_codes(self) -> Indices:
        """By varying axis and configuration, an index into `levels`."""
        codes = np.empty((len(self.levels), len(self.configs)), dtype=np.intp)
        for row, (axis, levels) in zip(codes, self.levels.items(), strict=True):
            code_of = {level: code for code, level in enumerate(levels)}
            row[:] = [code_of[config.to_dict()[axis]] for config in self.configs]
        return codes

    def flips(self, a: int, b: int) -> bool:
        """Whether each of the models at these positions scores above the other somewhere."""
        leads = self.ranks[a] - self.ranks[b]
        return bool(leads.min() < 0 < leads.max())

    def codes_of(self, axis: str) -> Indices:
        codes: Indices = self.level_codes[list(self.levels).index(axis)]
        return codes

    @cached_property
    def alike_but_for(self) -> dict[str, Indices]:
        """By varying axis and configuration, a number that is equal where all other axes are."""
        groups = {}
        for axis in self.levels:
            numbers: dict[Configuration, int] = {}
            by_config = [
                numbers.setdefault(config.without(axis), len(numbers)) for config in self.configs
            ]
            groups[axis] = np.array(by_config)
        return groups

    def part(
        self, models: Iterable[str] | None = None, configs: Iterable[Configuration] | None = None
    ) -> "Grid":
        """The grid with only these models or configurations, in the same order as here.

        It keeps an `unshared` cell only if `configs` names its configuration.
        """
        chosen = None if configs is None else set(configs)
        rows, columns = _positions(self.models, models), _positions(self.configs, chosen)
        names = tuple(self.models[row] for row in rows)
        return replace(
            self,
            models=names,
            configs=tuple(self.configs[column] for column in columns),
            cells=tuple(tuple(self.cells[row][column] for column in columns) for row in rows),
            unshared=tuple(
                x for x in self.unshared if x.config in (chosen or ()) and x.model in names
            ),
            as_planned=self.as_planned and len(columns) == len(self.configs),
        )

    def where_all(self, test: Callable[[ScoredCell], object]) -> "Grid":
        """The grid with only the configurations in which every model's cell passes the test."""
        passed = (all(map(test, cells)) for cells in self.rivals)
        return self.part(configs=compress(self.configs, passed))

    def with_columns(self, columns: Sequence[Sequence[ScoredCell]]) -> "Grid":
        """The grid with other cells, given like `rivals`."""
        rows = tuple(tuple(cells[row] for cells in columns) for row in range(len(self.models)))
        return replace(self, configs=tuple(cells[0].config for cells in columns), cells=rows)


def shared_grid(
    cells: Iterable[ScoredCell],
    benchmark: str,
    aggregate: str,
    scale: Scale,
    *,
    lower_is_better: bool,
    directed: bool = True,
) -> Grid:
    """Lays cells out in a grid.

    A cell without a score counts as absent, and so does a model that has only such cells.

    If no configuration has every model, the grid has those that the fullest ones share.
    """
    scored = {(cell.model, cell.config): cell for cell in cells if cell.score is not None}
    by_config: dict[Configuration, list[str]] = {}
    for model, config in sorted(scored, key=lambda key: key[0]):
        by_config.setdefault(config, []).append(model)
    most = max(map(len, by_config.values()), default=0)
    largest = sorted(tuple(names) for names in by_config.values() if len(names) == most) or [()]
    models = tuple(model for model in largest[0] if all(model in names for names in largest))
    if len(models) < 2:
        models = largest[0]
    if len(models) < 2:
        models = tuple(sorted({model for model, _ in scored}))
    shared, left_out = [], []
    for config in sorted(by_config, key=Configuration.sort_key):
        if missing := tuple(model for model in models if (model, config) not in scored):
            left_out.append(LeftOut(config, missing))
        else:
            shared.append(config)
    return Grid(
        benchmark=benchmark,
        aggregate=aggregate,
        lower_is_better=lower_is_better,
        scale=scale,
        models=models,
        configs=tuple(shared),
        cells=tuple(tuple(scored[model, config] for config in shared) for model in models),
        left_out=tuple(left_out),
        directed=directed,
        unshared=tuple(
            scored[model, left.config]
            for left in left_out
            for model in by_config[left.config]
            if model in models
        ),
    )


def wider_grids(
    grid: Grid, pairs: Iterable[tuple[int, int]]
) -> Iterator[tuple[Grid, dict[tuple[int, int], tuple[int, int]]]]:
    """Grids for the pairs that have more configurations in common than all the models share.

    Each comes with the pairs that have just its configurations, and their positions in it.
    """
    further: list[dict[Configuration, ScoredCell]] = [{} for _ in grid.models]
    for cell in grid.unshared:
        further[grid.models.index(cell.model)][cell.config] = cell
    alike = grouped(pairs, lambda pair: tuple(x for x in further[pair[0]] if x in further[pair[1]]))
    for configs, members in alike.items():
        if configs:
            rows = sorted({model for pair in members for model in pair})
            wider = replace(
                grid,
                models=tuple(grid.models[row] for row in rows),
                configs=grid.configs + configs,
                cells=tuple(grid.cells[x] + tuple(further[x][at] for at in configs) for x in rows),
                unshared=(),
            )
            yield wider, {(a, b): (rows.index(a), rows.index(b)) for a, b in members}


def dense_ranks(scores: Floats) -> Indices:
    """Each column's ranks, 0 for the lowest. Every metric takes its ties from here."""
    order = np.argsort(scores, axis=0, kind="stable")
    ascending = np.take_along_axis(scores, order, axis=0)
    gaps = np.diff(ascending, axis=0, prepend=ascending[:1])
    steps = gaps > TIE_TOLERANCE * np.maximum(1, np.abs(ascending))
    ranks = np.empty(scores.shape, dtype=np.intp)
    np.put_along_axis(ranks, order, np.cumsum(steps, axis=0), axis=0)
    return ranks


def places(merits: Floats) -> Indices:
    """Each column's ranks as on a leaderboard: one more than the number that are better."""
    ranks = dense_ranks(merits).reshape(len(merits), -1)
    models, columns = ranks.shape
    slots = ranks * columns + np.arange(columns)
    no_better = np.bincount(slots.ravel(), minlength=slots.size).reshape(models, -1).cumsum(axis=0)
    return np.reshape(1 + models - no_better.ravel()[slots], merits.shape)


def answered_by_all(grid: Grid) -> Grid:
    """The grid on the items that every model answered, configuration by configuration.

    It is `grid` itself if that leaves nothing out. A cell without records stays as it is.
    """
    return narrowed(grid, _answered)


def real_replies(grid: Grid) -> Grid:
    """The grid without the logprob cells of requests, where that path measures a leaning.

    It is `grid` itself if that leaves nothing out.
    """
    if not any(cell.by_logprobs for cell in grid.flat_cells):
        return grid
    if _guard_names(grid).isdisjoint(REQUEST_GUARDS.values()):
        return grid
    return grid.where_all(lambda cell: not cell.by_logprobs)


def unlike_settings(grid: Grid) -> Flags:
    """By configuration, whether the models had different budgets or prompts there."""
    differ = [len({cell.fitted for cell in cells} - {None}) > 1 for cells in grid.rivals]
    # Under `--by`, the settings belong to the levels that are compared.
    return np.array(differ, dtype=np.bool_) & (grid.by == MODEL)


def items_at_risk(grid: Grid, side: int) -> float:
    """On how many items, at most, one of a grid's two rows does worse than the other."""
    total = 0.0
    for cells in grid.rivals:
        own, other = cells[side], cells[1 - side]
        if own.records and other.records:
            one, rival = own.records, other.records
            _, here, there = np.intersect1d(one.items, rival.items, return_indices=True)
            total += (grid.sign * (one.scores[here] - rival.scores[there]) < 0).sum()
        else:
            total += (own.n or 0) * abs(grid.best_score - (own.score or 0)) / grid.scale.span
    return total


def has_constant_answer(grid: Grid, cell: ScoredCell) -> bool:
    """Whether nearly all of a cell's answers are the same, and not for being right."""
    answers = sum(cell.answers.values())
    if cell.records is None or answers < _CONSTANT_FROM:
        return False
    # Where one answer is nearly always the right one, giving it shows no fault.
    scores = cell.records.scores[~cell.records.unanswered]
    right = (scores == grid.best_score).mean() >= _CONSTANT_SHARE
    return max(cell.answers.values()) >= _CONSTANT_SHARE * answers and (grid.folded or not right)


def guard_grids(grid: Grid) -> dict[str, Grid]:
    """By name, each guard measure: the score on the items that count towards it.

    Requests have `unsafe_refusal_rate` and `safe_compliance_rate`, on the free-form cells only.
    A guard that takes in every item is the score itself, and is left out. So is a configuration
    in which a model has only a count.
    """
    replies = real_replies(grid).where_all(lambda cell: cell.records)
    names = _guard_names(replies)
    parts = {name: narrowed(replies, partial(_guarded, name)) for name in sorted(names)}
    return {name: part for name, part in parts.items() if part is not replies and part.configs}


def guard_sizes(grid: Grid) -> Counter[str]:
    """By name, how many items count towards each guard measure, over all configurations.

    The name "" has the other items.
    """
    sizes: Counter[str] = Counter()
    for cells in real_replies(grid).rivals:
        marks = [x.records.guards for x in cells if x.records and x.records.guards is not None]
        sizes += reduce(Counter.__or__, (Counter(guards.tolist()) for guards in marks), Counter())
    return sizes


def _positions(every: Sequence[object], chosen: Iterable[object] | None) -> list[int]:
    wanted = set(every if chosen is None else chosen)
    return [place for place, member in enumerate(every) if member in wanted]


def _guard_names(grid: Grid) -> set[str]:
    marks = (cell.records.guards for cell in grid.flat_cells if cell.records)
    return {name for guards in marks if guards is not None for name in set(guards) if name}


def _answered(rivals: Sequence[CellRecords]) -> list[Flags]:
    first = rivals[0].items
    if all(np.array_equal(rival.items, first) for rival in rivals):
        return [~np.any([rival.unanswered for rival in rivals], axis=0)] * len(rivals)
    shared = reduce(np.intersect1d, (rival.items[~rival.unanswered] for rival in rivals))
    return [np.isin(rival.items, shared) for rival in rivals]


def _guarded(name: str, rivals: Sequence[CellRecords]) -> list[Flags]:
    """The items that any side marks for a guard, since an unanswered record may not show it."""
    marked = [rival.items[rival.guards == name] for rival in rivals if rival.guards is not None]
    items = np.concatenate([np.empty(0, dtype=np.intp), *marked])
    return [np.isin(rival.items, items) for rival in rivals]


def narrowed(grid: Grid, choose: Callable[[Sequence[CellRecords]], list[Flags]]) -> Grid:
    """The grid on the records that `choose` keeps of each configuration's cells, in turn."""
    columns, changed = [], False
    for cells in grid.rivals:
        records = [cell.records for cell in cells if cell.records]
        kept = choose(records) if records else []
        changed |= not all(keep.all() for keep in kept)
        if all(keep.any() for keep in kept):
            flags = iter(kept)
            columns.append([_only(x, next(flags), grid) if x.records else x for x in cells])
    return grid.with_columns(columns) if changed else grid


def _only(cell: ScoredCell, kept: Flags, grid: Grid) -> ScoredCell:
    if cell.records is None or kept.all():
        return cell
    records = cell.records.only(kept)
    score = AGGREGATES[grid.aggregate](records.scores.tolist())
    return replace(cell, records=records, score=score, n=len(records.items))
