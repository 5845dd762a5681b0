"""The ways in which one benchmark's evidence can be less than what is claimed of it.

Any gap keeps a claim from holding. docs/gates.md lists their codes.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from safetyrepro.analysis.grid import Grid
from safetyrepro.analysis.harnesses import without_stock
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.preparing import Prepared
from safetyrepro.issues import Issue
from safetyrepro.results.cells import Cell
from safetyrepro.spec import registry
from safetyrepro.spec.configuration import ENVELOPES, SCORING_PATHS, expand
from safetyrepro.tables.configuration import Configuration, varying_axes
from safetyrepro.tables.filters import in_envelope, matching, rules_out, stands_for
from safetyrepro.text import count, some_of

_NOTES_THAT_ARE_GAPS = ("unknown_direction", "sample", "mostly_unanswered", "mixed_units")


def gap(code: str, benchmark: str, message: str) -> Issue:
    return Issue(code, "error", benchmark, message)


def chosen_cells(cells: Iterable[Cell], models: Sequence[str], options: Options) -> list[Cell]:
    """The cells of these models that the user's envelope and conditions let through."""

    def is_chosen(cell: Cell) -> bool:
        config = Configuration(tuple(cell.configuration.items()))
        if options.envelope and not in_envelope(config, options.envelope):
            return False
        names = {"model": cell.model, "benchmark": cell.benchmark}
        return not rules_out(options.where, {**cell.configuration, **names})

    return [cell for cell in cells if cell.model in models and is_chosen(cell)]


def unfinished_gaps(benchmark: str, cells: Iterable[Cell]) -> Iterator[Issue]:
    """For the cells that were declared or logged, and aren't done."""
    reasons = Counter((cell.model, cell.gap) for cell in cells if cell.benchmark == benchmark)
    for (model, reason), number in reasons.items():
        yield gap("missing_cells", benchmark, f"{model} lacks {count(number, 'cell')}, {reason}.")


def unscored_gaps(prepared: Prepared, options: Options) -> Iterator[Issue]:
    """For the cells and records that are there, and have no score."""
    cells, benchmark = without_stock(prepared.cells), prepared.grid.benchmark
    for model, number in Counter(cell.model for cell in cells if cell.score is None).items():
        yield gap("missing_cells", benchmark, f"{model} has no score in {count(number, 'cell')}.")
    rows = sum(cell.rows_without_score for cell in cells if cell.score is not None)
    if rows and not options.common_items:
        message = (
            f"No score in {count(rows, 'record')}. --common-items narrows the claim to the items "
            "that have one in every cell."
        )
        yield gap("missing_scores", benchmark, message)


def grid_gaps(grid: Grid, narrowed: Sequence[Cell], options: Options) -> Iterator[Issue]:
    """For the configurations and items that the grid's two models don't share.

    The `narrowed` cells, which no backend serves or which their study withdrew, are no gap.
    """
    axes = varying_axes([*grid.configs, *(left.config for left in grid.left_out)])
    for model in grid.models:
        excused = [cell for cell in narrowed if cell.model == model]
        absent = (left.config for left in grid.left_out if model in left.missing_models)
        if lacking := [x for x in absent if not any(_lies_at(cell, x) for cell in excused)]:
            message = (
                f"{model} has no score in {count(len(lacking), 'configuration')} that the other "
                f"model has, such as {lacking[0].describe(axes)}."
            )
            yield gap("missing_cells", grid.benchmark, message)
    if options.envelope:
        yield from _envelope_gaps(grid, options.envelope, options.where)
    uneven = sum(
        one.records.items.tobytes() != other.records.items.tobytes()
        if one.records and other.records
        else bool(one.n and other.n) and one.n != other.n
        for one, other in zip(*grid.cells, strict=True)
    )
    if uneven:
        message = (
            f"The models were scored on different items in {count(uneven, 'configuration')}. "
            "With records, --common-items narrows the claim to those that both have."
        )
        yield gap("different_items", grid.benchmark, message)


def _lies_at(cell: Cell, config: Configuration) -> bool:
    return all(
        matching(level, [cell.configuration[axis]])
        for axis, level in config.settings
        if axis in cell.configuration and level is not None
    )


def _envelope_gaps(grid: Grid, envelope: str, where: Sequence[str]) -> Iterator[Issue]:
    known = registry.benchmarks().get(grid.benchmark.lower())
    paths = registry.scorers()[known.form].paths if known else SCORING_PATHS
    every = expand(ENVELOPES[envelope])
    wanted = [x for x in every if x.scoring in paths and not rules_out(where, x.levels)]
    shared = [{axis: stands_for(axis, x) for axis, x in config.settings} for config in grid.configs]
    lacking = [
        config.label
        for config in wanted
        if not any(
            all(matching(levels[axis], [level]) for axis, level in config.levels.items())
            for levels in shared
        )
    ]
    if lacking:
        message = (
            f"The models share {len(wanted) - len(lacking)} of the {len(wanted)} configurations "
            f"of the {envelope} envelope. Missing: {some_of(lacking)}."
        )
        yield gap("partial_envelope", grid.benchmark, message)


def sort_notes(notes: Iterable[Issue], grid: Grid) -> tuple[list[Issue], list[str]]:
    """Sorts the analysis's notes into those that are gaps, and the others that no gap repeats."""
    gaps, others = [], []
    for note in notes:
        # Shares beside another benchmark's percentages are no fault of this one's.
        blameless = note.code == "mixed_units" and grid.scale.unit != "percent"
        if note.code in _NOTES_THAT_ARE_GAPS and not blameless:
            gaps.append(gap(note.code, grid.benchmark, note.message))
        elif note.code not in ("left_out", "missing_scores") or not grid.configs:
            others.append(note.message)
    return gaps, others
