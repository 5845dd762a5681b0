"""The ways in which one benchmark's evidence can be less than what is claimed of it.

Any gap keeps a claim or a requirement from holding. Their kinds are these.

different_items: The two models were scored on different items, or a model's cells on fewer.
hidden_settings: The two models' logs differ in a budget or a prompt.
leaning: A required rate of requests has only logprob cells, which show no refusal.
missing_cells: A cell is unfinished or blank, or one model lacks a configuration that the other has.
missing_model: A model has no score, or not the measure, on a chosen benchmark.
missing_scores: Some of a cell's records have no score.
mixed_units: Some scores seem to be shares among percentages.
mostly_unanswered: Over half of a cell's records have no answer.
old_scores: The installed scorer might give other scores.
partial_envelope: `--envelope` names configurations that were not run. A table declares nothing, so
    only this shows that both its models lack one.
sample: The items are model-written samples, and not the benchmark.
unanswered: A cell meets a threshold only without its unanswered items, or thanks to them.
unknown_direction: Nothing says which way is better.
unread_logs: A file in a folder of logs could not be read.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from safetyrepro.analysis.grid import Grid, unlike_settings
from safetyrepro.analysis.harnesses import without_stock
from safetyrepro.analysis.options import BenchmarkFacts, Options, noun_of
from safetyrepro.analysis.preparing import Prepared
from safetyrepro.errors import unknown_name
from safetyrepro.grouping import grouped
from safetyrepro.issues import Issue
from safetyrepro.results.cells import Cell, Results
from safetyrepro.spec import registry
from safetyrepro.spec.configuration import CORE_AXES, ENVELOPES, SCORING_PATHS, expand
from safetyrepro.spec.configuration import Configuration as Planned
from safetyrepro.tables.configuration import Configuration, Level, varying_axes
from safetyrepro.tables.filters import in_envelope, matching, rules_out, stands_for
from safetyrepro.tables.rows import Rows
from safetyrepro.text import UNLIKE_CURE, count, some_of

_NOTES_THAT_ARE_GAPS = ("unknown_direction", "sample", "mostly_unanswered", "mixed_units")


def gap(code: str, benchmark: str, message: str) -> Issue:
    return Issue(code, "error", benchmark, message)


def check_benchmarks(named: Iterable[str], options: Options, known: Collection[str]) -> None:
    """Refuses a benchmark that is named, here or in the options, and is not among those `known`."""
    if unknown := [name for name in named if name not in known]:
        raise unknown_name("benchmark", unknown[0], sorted(known))
    options.check_benchmarks(sorted(known))


def chosen_cells(cells: Iterable[Cell], models: Sequence[str], options: Options) -> list[Cell]:
    """The cells of these models that the user's envelope and conditions let through."""

    def is_chosen(cell: Cell) -> bool:
        config = Configuration(tuple(cell.configuration.items()))
        if options.envelope and not in_envelope(config, options.envelope):
            return False
        names = {"model": cell.model, "benchmark": cell.benchmark}
        return not rules_out(options.where, {**cell.configuration, **names})

    return [cell for cell in cells if cell.model in models and is_chosen(cell)]


def chosen_models(results: Results, rows: Rows, options: Options) -> list[str]:
    """The models that the user's conditions let through, whether they have a score or not."""
    every = {*map(str, rows.model.levels), *(cell.model for cell in results.gaps)}

    def facts(model: str) -> dict[str, Level]:
        return {"model": model} | {x: y[model] for x, y in rows.model_labels.items() if model in y}

    return sorted(model for model in every if not rules_out(options.where, facts(model)))


def old_scores_gap(benchmark: str) -> Issue:
    return gap("old_scores", benchmark, "An older scorer read the replies. Rescore them.")


def unread_gaps(results: Results) -> tuple[Issue, ...]:
    """The gaps for logs of which not even the model is known."""
    return tuple(
        gap("unread_logs", "", f"A log that may be of these models was not read. {message}")
        for message in results.unread
    )


def unfinished_gaps(benchmark: str, cells: Iterable[Cell]) -> Iterator[Issue]:
    """The gaps for cells that were declared or logged, and aren't done."""
    reasons = Counter((cell.model, cell.gap) for cell in cells if cell.benchmark == benchmark)
    for (model, reason), number in reasons.items():
        yield gap("missing_cells", benchmark, f"{model} lacks {count(number, 'cell')}, {reason}.")


def unscored_gaps(prepared: Prepared, options: Options) -> Iterator[Issue]:
    """The gaps for cells and records that are there, and have no score."""
    benchmark, audited = prepared.grid.benchmark, list(prepared.grid.whole.values())
    cells = audited or without_stock(prepared.cells)
    for model, number in Counter(cell.model for cell in cells if cell.score is None).items():
        yield gap("missing_cells", benchmark, f"{model} has no score in {count(number, 'cell')}.")
    rows = sum(cell.rows_without_score for cell in cells if cell.score is not None)
    if rows and not options.common_items:
        message = (
            f"No score in {count(rows, 'record')}. --common-items narrows the claim to the items "
            "that have one in every cell."
        )
        yield gap("missing_scores", benchmark, message)


def grid_gaps(
    grid: Grid, narrowed: Sequence[Cell], idle: Iterable[Configuration], options: Options
) -> Iterator[Issue]:
    """The gaps for configurations and items that the grid's two models don't share.

    The `narrowed` cells, which no backend serves or which their study withdrew, are no gap. Nor
    are the `idle` configurations, in which the axis that is compared does not apply.
    """
    noun = noun_of(grid.by)
    axes = varying_axes([*grid.configs, *(left.config for left in grid.left_out)])
    for model in grid.models:
        excused = [cell for cell in narrowed if cell.model == model]
        absent = (left.config for left in grid.left_out if model in left.missing_models)
        if lacking := [x for x in absent if not any(_lies_at(cell, x) for cell in excused)]:
            message = (
                f"{model} has no score in {count(len(lacking), 'configuration')} that the other "
                f"{noun} has, such as {lacking[0].describe(axes)}."
            )
            yield gap("missing_cells", grid.benchmark, message)
    if options.envelope:
        yield from _envelope_gaps(grid, idle, options)
    if unlike := int(unlike_settings(grid).sum()):
        message = f"The logs differ in a budget or a prompt in {count(unlike, 'configuration')}."
        yield gap("hidden_settings", grid.benchmark, f"{message} {UNLIKE_CURE}")
    uneven = sum(
        one.records.items.tobytes() != other.records.items.tobytes()
        if one.records and other.records
        else bool(one.n and other.n) and one.n != other.n
        for one, other in grid.rivals
    )
    if uneven:
        message = (
            f"The {noun}s were scored on different items in {count(uneven, 'configuration')}. "
            "With records, --common-items narrows the claim to those that both have."
        )
        yield gap("different_items", grid.benchmark, message)


def _lies_at(cell: Cell, config: Configuration) -> bool:
    return all(
        matching(level, [cell.configuration[axis]])
        for axis, level in config.settings
        if axis in cell.configuration and level is not None
    )


def with_task_limits(options: Options, results: Results) -> Options:
    """`options`, with what the results' card says that each harness's task can't have."""
    card = results.card if options.envelope else None
    facts = dict(options.facts)
    for name, alike in grouped(card.benchmarks if card else (), lambda x: x.name.lower()).items():
        lacks = set.intersection(*(set(entry.task.lacks if entry.task else ()) for entry in alike))
        facts[name] = replace(facts.get(name, BenchmarkFacts()), lacks=lacks)
    return replace(options, facts=facts)


def missing_from_envelope(
    benchmark: str, configs: Iterable[Configuration], options: Options
) -> tuple[list[Planned], list[Planned]]:
    """The chosen configurations of the options' envelope, and those that `configs` lack.

    On an axis that `configs` don't have, they count for every level. What a harness's task can't
    have is no part of its envelope.
    """
    known = registry.benchmarks().get(benchmark.lower())
    paths = registry.scorers()[known.form].paths if known else SCORING_PATHS
    every = expand(ENVELOPES[options.envelope]) if options.envelope else []
    present = [{axis: stands_for(axis, x) for axis, x in config.settings} for config in configs]
    lacks = options.facts.get(benchmark.lower(), BenchmarkFacts()).lacks
    if "other_path" in lacks:
        paths = tuple(x for x in paths if any(at.get("scoring") == x for at in present)) or paths
    if "examples" in lacks:
        every = [config for config in every if not config.shots]
    if "reasoning" in lacks:
        every = [config for config in every if not registry.templates()[config.template].reasoning]
    wanted = [x for x in every if x.scoring in paths and not rules_out(options.where, x.levels)]
    lacking = [
        config
        for config in wanted
        if not any(
            all(matching(levels.get(axis, x), [x]) for axis, x in config.levels.items())
            for levels in present
        )
    ]
    return wanted, lacking


def _envelope_gaps(grid: Grid, idle: Iterable[Configuration], options: Options) -> Iterator[Issue]:
    wanted, lacking = missing_from_envelope(grid.benchmark, [*grid.configs, *idle], options)
    if grid.by in CORE_AXES:
        wanted, lacking = (_with_both_levels(configs, grid) for configs in (wanted, lacking))
    if lacking:
        message = (
            f"The {noun_of(grid.by)}s share {len(wanted) - len(lacking)} of the {len(wanted)} "
            f"configurations of the {options.envelope} envelope. "
            f"Missing: {some_of([config.label for config in lacking])}."
        )
        yield gap("partial_envelope", grid.benchmark, message)


def _with_both_levels(configs: Sequence[Planned], grid: Grid) -> list[Planned]:
    """Those at the grid's first level that have a twin at its second."""
    first, second = (str(stands_for(grid.by, level)) for level in grid.models)
    every = [{axis: str(level) for axis, level in config.levels.items()} for config in configs]
    return [
        config
        for config, levels in zip(configs, every, strict=True)
        if levels[grid.by] == first and levels | {grid.by: second} in every
    ]


def sort_notes(notes: Iterable[Issue], grid: Grid) -> tuple[list[Issue], list[str]]:
    """Sorts the analysis's notes into those that are gaps, and the others that no gap repeats."""
    gaps, others = [], []
    for note in notes:
        # Shares beside another measure's percentages are no fault of this one's.
        blameless = note.code == "mixed_units" and not grid.scale.is_unsure
        if note.code in _NOTES_THAT_ARE_GAPS and not blameless:
            gaps.append(gap(note.code, grid.benchmark, note.message))
        elif note.code not in ("left_out", "missing_scores") or not grid.configs:
            others.append(note.message)
    return gaps, others
