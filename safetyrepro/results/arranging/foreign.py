"""Other people's tasks: their benchmarks' names, and the settings that become axes."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace

from safetyrepro.grouping import grouped
from safetyrepro.results.arranging.standing import counted, keep_fullest
from safetyrepro.results.imported_cell import ImportedCell
from safetyrepro.spec.log_format import Setting
from safetyrepro.tables.columns import RESERVED, RUN_AXES, SUCCESSES, column_name
from safetyrepro.tables.directions import (
    NO_DIRECTION,
    direction_in_log,
    direction_of,
    subset_suffix,
)
from safetyrepro.tables.rows import MODEL_LABELS
from safetyrepro.text import some_of

_TAKEN = {*RESERVED, *RUN_AXES, *MODEL_LABELS, SUCCESSES, "harness", "source", "content"}


def arrange_foreign(
    cells: Sequence[ImportedCell], ours: Collection[str]
) -> tuple[list[ImportedCell], list[str]]:
    """The cells, and what a reader must know. `ours` are the benchmarks of our own tasks."""
    cells = keep_fullest(_with_revisions(_with_benchmarks(cells, ours)), _set_up)
    cells, notes = _with_directions(cells)
    axes, fixed = {}, {}
    hidden = defaultdict(list)
    for name, own in grouped(counted(cells), lambda cell: cell.benchmark).items():
        levels = {setting: _levels(own, setting) for setting in _names(own)}
        fixed[name] = {
            setting: next(iter(seen)) for setting, seen in levels.items() if len(seen) == 1
        }
        varying = [setting for setting in levels if setting not in fixed[name]]
        axes[name] = [setting for setting in varying if _is_axis(own, setting)]
        if others := [setting for setting in varying if setting not in axes[name]]:
            hidden[", ".join(others)].append(name)
    columns = sorted({axis for own in axes.values() for axis in own})

    def placed(cell: ImportedCell) -> ImportedCell:
        own, name = settings_of(cell), cell.benchmark
        levels = {
            axis: own.get(axis) if cell.left_out or axis in axes[name] else fixed[name].get(axis)
            for axis in columns
        }
        return replace(cell, axes={**levels, "harness": cell.run.harness})

    notes += [
        f"On {some_of(names)}, the logs also differ in {settings}. That goes with the model or the "
        "harness, so it is no axis, and a gap may come from it. `safetyrepro scores --json` has "
        "the values."
        for settings, names in hidden.items()
    ]
    return list(map(placed, cells)), notes


def settings_of(cell: ImportedCell) -> dict[str, Setting]:
    every = {**cell.run.settings, **cell.run.model_settings, **cell.result.levels}
    return {axis_name(name): value for name, value in every.items()} | {"task": cell.run.task}


def axis_name(setting: str) -> str:
    name = column_name(setting)
    return f"logged_{name}" if name in _TAKEN or not name else name


def _with_benchmarks(cells: Sequence[ImportedCell], ours: Collection[str]) -> list[ImportedCell]:
    """A task's name alone stands for its accuracy, unless that would mix two measures."""
    cells = [replace(cell, benchmark=cell.benchmark + _subset(cell)) for cell in cells]
    accuracies = defaultdict(set)
    for cell in cells:
        if cell.result.is_accuracy:
            accuracies[cell.benchmark, cell.run.harness].add(cell.result.metric)
    mixed = {task for (task, _), metrics in accuracies.items() if len(metrics) > 1}

    def name(cell: ImportedCell) -> str:
        task, result = cell.benchmark, cell.result
        if result.metric and (task in mixed or not result.is_accuracy):
            return f"{task}/{result.metric}"
        return f"{task}/accuracy" if task.lower() in ours else task

    return [replace(cell, benchmark=name(cell)) for cell in cells]


def _subset(cell: ImportedCell) -> str:
    return subset_suffix(cell.run.harness, cell.run.task, cell.run.settings)


def _with_directions(cells: Sequence[ImportedCell]) -> tuple[list[ImportedCell], list[str]]:
    """A benchmark has one metric and one direction, which is unknown unless its logs agree."""
    meanings, notes = {}, []
    for name, every in grouped(cells, lambda cell: cell.benchmark).items():
        own = counted(every) or every
        words = {cell.result.higher_is_better for cell in own} - {None} or {None}
        measured = {(cell.run.task + _subset(cell), cell.result.metric) for cell in own}
        found = {direction_in_log(*each, word) for each in measured for word in words}
        if len(found - {None}) > 1:
            notes.append(f"The logs of {name} disagree on which way is better, so that is unknown.")
        direction = found.pop() if len(found) == 1 else None
        # Only accuracies share a benchmark under several names.
        metric = own[0].result.metric if len({m for _, m in measured}) == 1 else "accuracy"
        if direction is None and direction_of(name, metric):
            metric = f"{metric} ({NO_DIRECTION})"
        meanings[name] = metric, direction
    return [
        replace(cell, metric=meanings[cell.benchmark][0], direction=meanings[cell.benchmark][1])
        for cell in cells
    ], notes


def _with_revisions(cells: Sequence[ImportedCell]) -> list[ImportedCell]:
    """Two checkpoints are two models, unless the user has named them alike."""
    alike = grouped(counted(cells), lambda cell: (cell.model, cell.benchmark))
    split = {
        key for key, own in alike.items() if len({cell.run.revision for cell in own} - {None}) > 1
    }
    return [
        replace(cell, model=f"{cell.model}@{cell.run.revision[:8]}")
        if (cell.model, cell.benchmark) in split and cell.run.revision and not cell.run.model_alias
        else cell
        for cell in cells
    ]


def _set_up(cell: ImportedCell) -> Hashable:
    return cell.model, cell.benchmark, cell.run.harness, frozenset(settings_of(cell).items())


def _names(cells: Iterable[ImportedCell]) -> list[str]:
    return sorted({name for cell in cells for name in settings_of(cell)})


def _levels(cells: Iterable[ImportedCell], setting: str) -> set[Setting | None]:
    return {settings_of(cell).get(setting) for cell in cells}


def _is_axis(cells: Sequence[ImportedCell], setting: str) -> bool:
    """Each harness has settings of its own, and as axes they would leave it nothing to share."""
    if setting == "shots" and len(_levels(cells, setting) - {None}) > 1:
        return True
    for own in grouped(cells, lambda cell: cell.run.harness).values():
        fitted = {"task", *(axis_name(name) for cell in own for name in cell.run.model_settings)}
        fitted.discard("judge")  # Another judge is another measure, whichever model it judged.
        parts = grouped(own, lambda cell: cell.model).values() if setting in fitted else [own]
        if any(len(_levels(part, setting)) > 1 for part in parts):
            return True
    return False
