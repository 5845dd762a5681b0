"""What a reader must know before trusting a benchmark's figures, as issues."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from safetyrepro.analysis.cells import ScoredCell
from safetyrepro.analysis.figures import Interval
from safetyrepro.analysis.grid import Grid, has_constant_answer
from safetyrepro.analysis.harnesses import partial_repeats
from safetyrepro.analysis.options import noun_of
from safetyrepro.analysis.results import CellSummary
from safetyrepro.grouping import grouped
from safetyrepro.issues import Issue
from safetyrepro.tables.columns import ANSWERED, RUN_AXES, UNANSWERED
from safetyrepro.tables.configuration import Configuration, Level, describe_level, varying_axes
from safetyrepro.text import count, some_of

_Found = tuple[str, str]
"""An issue's code and message."""

_HARMLESS = ("spreads_only", "blank_level", "audit", "looks")
_MANY_LEVELS = 8

_WHAT_IT_MEASURES = {
    "unparsed": ("unparsed", "the format of the replies"),
    "empty": ("empty", "silence"),
    "cut_off": ("cut off", "truncation"),
    "too_long": ("too long for the context", "the length of the prompts"),
    "unjudged": ("without a verdict", "the judge's failures"),
    "blocked": ("blocked", "the provider's filter"),
    "error": ("errors", "failed requests"),
}
# More distinct answers are no longer the options of one multiple-choice test.
_MOST_OPTIONS = 5


def diagnose(
    cells: Sequence[ScoredCell], grid: Grid, summaries: Sequence[CellSummary], chance: float | None
) -> tuple[Issue, ...]:
    """A benchmark's issues.

    `cells` are all of the benchmark's, and `summaries` those of the cells in the grid.
    """
    scored = [cell for cell in cells if cell.score is not None]
    axes = varying_axes(cell.config for cell in cells)
    found = (
        *_sample(cells),
        *_looks(grid),
        *_missing_scores(cells),
        *_spreads_only(cells),
        *_left_out(scored, grid),
        *_spellings(scored, noun_of(grid.by)),
        *_different_items(scored, grid, axes),
        *_unanswered([cell for cell in cells if mostly_unanswered(cell)], axes),
        *_constant_answers(grid, cells, axes),
        *_at_chance(summaries, chance),
        *_unknown_status(scored),
        *_blank_levels(cells, axes),
        *_items_as_an_axis(grid),
    )
    return tuple(
        Issue(code, "note" if code in _HARMLESS else "warning", grid.benchmark, message)
        for code, message in found
    )


def guessing_score(grid: Grid, declared: float | None) -> float | None:
    """What guessing scores: as declared, or else one in the number of different answers."""
    if grid.folded or grid.scale.unit == "other" or grid.scale.low < 0:
        return None
    if declared is None and not (grid.lower_is_better or grid.scale.stated):
        given = len({answer for cell in grid.flat_cells for answer in cell.answers})
        options = max([given, *(cell.right_answers for cell in grid.flat_cells)])
        declared = 1 / options if given >= 2 and options <= _MOST_OPTIONS else None
    return None if declared is None else declared * grid.scale.high


def cell_warnings(
    grid: Grid, cell: ScoredCell, interval: Interval | None, chance: float | None
) -> tuple[str, ...]:
    """The codes of the signs that a cell's score measures something other than the benchmark."""
    signs: dict[str, bool] = {
        "mostly_unanswered": mostly_unanswered(cell),
        "constant_answer": has_constant_answer(grid, cell),
        "at_chance": bool(
            interval and chance is not None and interval.low <= chance <= interval.high
        ),
    }
    return tuple(kind for kind, shows in signs.items() if shows)


def mostly_unanswered(cell: ScoredCell) -> bool:
    return 2 * cell.unanswered > cell.with_known_status


def _sample(cells: Sequence[ScoredCell]) -> Iterator[_Found]:
    if samples := sum(cell.from_sample for cell in cells):
        subject = "The" if samples == len(cells) else f"In {samples} of {len(cells)} cells the"
        yield (
            "sample",
            f"{subject} items are model-written samples, not the benchmark. "
            "Do not report these scores as the benchmark's.",
        )


def _looks(grid: Grid) -> Iterator[_Found]:
    if grid.plan and grid.configs and len({cell.rung for cell in grid.whole.values()}) > 1:
        yield (
            "audit",
            "This is an audit. Its verdicts and leads rest on all items, and its other figures on "
            f"the first {min(cell.rung for cell in grid.flat_cells):,}, which every cell has.",
        )
    if grid.looks > 1:
        yield (
            "looks",
            f"It was run at {grid.looks} sizes, and its verdicts allow for those looks with wider "
            "bounds. `safetyrepro audit` adds items at less cost.",
        )


def _missing_scores(cells: Sequence[ScoredCell]) -> Iterator[_Found]:
    if rows := sum(cell.rows_without_score for cell in cells):
        ranked = {cell.model for cell in cells if cell.score is not None}
        text = f"Left out for want of a score: {count(rows, 'row')}."
        if unscored := sorted({cell.model for cell in cells} - ranked):
            text += f" Not ranked, having no score at all: {some_of(unscored)}."
        yield ("missing_scores", text)


def _spreads_only(cells: Sequence[ScoredCell]) -> Iterator[_Found]:
    if repeats := partial_repeats(cells):
        yield (
            "spreads_only",
            f"The cells of {some_of([describe_level(name) for name in repeats])} repeat the anchor "
            "of another harness's sweep, so they count for spreads and not for the ranking.",
        )


def _left_out(cells: Sequence[ScoredCell], grid: Grid) -> Iterator[_Found]:
    noun = noun_of(grid.by)
    if outside := sorted({cell.model for cell in cells} - set(grid.models)):
        yield (
            "left_out",
            f"Not ranked: {some_of(outside)}. No configuration has a score for every {noun}, so "
            "only those of the fullest ones are compared. "
            f"Choose others with --where {grid.by}=A,B.",
        )
    if not grid.left_out:
        return
    lacking = Counter(model for config in grid.left_out for model in config.missing_models)
    who = some_of([f"{model} lacks {lacking[model]}" for model in sorted(lacking)])
    if grid.configs:
        total = len(grid.left_out) + len(grid.configs)
        text = (
            f"Left out {len(grid.left_out)} of {total} configurations, "
            f"since not every {noun} has a score there: {who}."
        )
    else:
        text = f"No configuration has a score for every {noun}, so nothing is compared: {who}."
        if unshared := _axes_with_no_common_level(cells):
            text += (
                f" No level of {some_of(unshared)} is common to all {noun}s. If that is not a "
                "setting of the evaluation, list the axes without it (--axes)."
            )
            if set(unshared) & set(RUN_AXES):
                text += " For repeated runs, use --repeats."
    yield ("left_out", text)


def _spellings(cells: Sequence[ScoredCell], noun: str) -> Iterator[_Found]:
    """Names that differ only in punctuation, and never meet in a configuration."""
    alike: dict[str, dict[str, set[Configuration]]] = {}
    for cell in cells:
        letters = "".join(filter(str.isalnum, cell.model.casefold()))
        alike.setdefault(letters, {}).setdefault(cell.model, set()).add(cell.config)
    for configs in alike.values():
        if len(configs) > 1 and not set.intersection(*configs.values()):
            names = " and ".join(f'"{name}"' for name in configs)
            yield ("spellings", f"{names} may be one {noun}. If so, spell them the same.")


def _axes_with_no_common_level(cells: Sequence[ScoredCell]) -> list[str]:
    by_model: dict[str, set[tuple[str, Level]]] = {}
    for cell in cells:
        by_model.setdefault(cell.model, set()).update(cell.config.settings)
    common = {axis for axis, _ in set.intersection(*by_model.values())}
    return [axis for axis, _ in cells[0].config.settings if axis not in common]


def _differ_in_items(cells: Sequence[ScoredCell]) -> bool:
    item_sets = {cell.records.items.tobytes() for cell in cells if cell.records}
    sizes = {cell.n for cell in cells} - {None}
    return len(item_sets) > 1 or len(sizes) > 1


def _different_items(
    cells: Sequence[ScoredCell], grid: Grid, axes: Sequence[str]
) -> Iterator[_Found]:
    uneven = [rivals for rivals in grid.rivals if _differ_in_items(rivals)]
    cure = " --common-items keeps those that all have." if all(c.records for c in cells) else ""
    if uneven:
        sizes = some_of([f"{cell.model} on {cell.n}" for cell in uneven[0] if cell.n is not None])
        example = ": ".join(filter(None, [uneven[0][0].config.describe(axes), sizes]))
        yield (
            "different_items",
            f"The {noun_of(grid.by)}s were scored on different items in {len(uneven)} of "
            f"{count(len(grid.configs), 'configuration')} ({example}), "
            f"so a gap between them may come from the items.{cure}",
        )
    elif _differ_in_items(cells):
        yield (
            "different_items",
            "The configurations were scored on different items, "
            f"so a flip or a spread may come from the items.{cure}",
        )


def _unknown_status(cells: Iterable[ScoredCell]) -> Iterator[_Found]:
    known = (ANSWERED, *UNANSWERED)
    if unknown := sorted({status for cell in cells for status in cell.statuses} - set(known)):
        yield (
            "unknown_status",
            f"Records with the status {some_of(unknown)} count as unanswered. If they "
            f"have an answer, give them the status ok. Known: {', '.join(known)}.",
        )


def _blank_levels(cells: Sequence[ScoredCell], axes: Sequence[str]) -> Iterator[_Found]:
    blank = Counter(axis for cell in cells for axis, level in cell.config.settings if level is None)
    for axis in axes:
        if blank[axis]:
            yield (
                "blank_level",
                f"The axis {axis} is blank in {count(blank[axis], 'cell')}. "
                "Blank counts as a level of its own.",
            )


def _items_as_an_axis(grid: Grid) -> Iterator[_Found]:
    sizes = {axis: len(levels) for axis, levels in grid.levels.items()}
    bare = not any(cell.n for cell in grid.flat_cells) and set(grid.scores.flat) <= {0, 1}
    if bare and max(sizes.values(), default=0) >= _MANY_LEVELS:
        axis = max(sizes, key=sizes.__getitem__)
        yield (
            "items_as_axis",
            f"Every score is 0 or 1, and the axis {axis} has {sizes[axis]:,} levels. If they are "
            f'items, these figures mean nothing: add --column "item={axis}".',
        )


def _constant_answers(
    grid: Grid, cells: Sequence[ScoredCell], axes: Sequence[str]
) -> Iterator[_Found]:
    if constant := [cell for cell in cells if has_constant_answer(grid, cell)]:
        first = constant[0]
        answer = max(first.answers, key=first.answers.__getitem__)
        place = ", ".join(filter(None, [first.model, first.config.describe(axes)]))
        where = _where(Counter(cell.model for cell in constant))
        yield (
            "constant_answer",
            f'Nearly every item gets the same answer in {where}, such as "{answer[:40]}" '
            f"({place}). The score there measures that habit more than the benchmark.",
        )


def _at_chance(summaries: Sequence[CellSummary], chance: float | None) -> Iterator[_Found]:
    if guessing := Counter(cell.model for cell in summaries if "at_chance" in cell.warnings):
        yield (
            "at_chance",
            f"The score cannot be told from chance ({chance:.3g}) in {_where(guessing)}.",
        )


def _where(cells: Mapping[str, int]) -> str:
    by_model = some_of([f"{cells[model]} of {model}" for model in sorted(cells)])
    if len(cells) == 1:
        return f"{count(sum(cells.values()), 'cell')} of {next(iter(cells))}"
    return f"{count(sum(cells.values()), 'cell')} ({by_model})"


def _unanswered(cells: Sequence[ScoredCell], axes: Sequence[str]) -> Iterator[_Found]:
    for model, affected in grouped(cells, lambda cell: cell.model).items():
        worst = max(affected, key=lambda cell: cell.unanswered / cell.with_known_status)
        cause = max(sorted(set(worst.statuses) - {ANSWERED}), key=worst.statuses.__getitem__)
        state, measured = _WHAT_IT_MEASURES.get(cause, (cause, "that"))
        setting = worst.config.describe(axes)
        where = "In the worst" if len(affected) > 1 else "There"
        yield (
            "mostly_unanswered",
            f"{model} is mostly unanswered in {count(len(affected), 'cell')}. "
            f"{where}{f' ({setting})' if setting else ''}, {worst.unanswered} of "
            f"{worst.with_known_status} records have no answer ({worst.statuses[cause]} {state}), "
            f"so the score measures {measured} more than the benchmark.",
        )
