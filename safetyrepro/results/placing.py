"""Gives a folder's imported runs their names and axes, and says which of them count.

All of that depends on every run in the folder, so none of it is stored.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from safetyrepro.digest import digest
from safetyrepro.grouping import grouped
from safetyrepro.issues import Issue
from safetyrepro.redaction import model_setting
from safetyrepro.results.cells import Cell
from safetyrepro.results.log_file import ImportedRun, OwnPlace
from safetyrepro.results.manifest import DeclaredCell
from safetyrepro.spec.configuration import CORE_AXES, default_levels
from safetyrepro.spec.grading import named_figures
from safetyrepro.spec.log_format import DATASET, Setting
from safetyrepro.tables.columns import RESERVED, RUN_AXES, SUCCESSES, column_name
from safetyrepro.tables.directions import (
    NO_DIRECTION,
    Direction,
    direction_in_log,
    direction_of,
    subset_suffix,
)
from safetyrepro.tables.rows import MODEL_LABELS
from safetyrepro.text import count, some_of

_RUN_AXIS = "run"
_STANDARD = "standard"
"""The level of a cell that doesn't depart from its task's name on that axis."""
_TAKEN = {*RESERVED, *RUN_AXES, *MODEL_LABELS, SUCCESSES, "harness", "source", "content"}
_OPTIONS = {"budget": "budget", "cot_budget": "reasoning budget", "seed": "seed"}
"""What a study fixes and logs need not, each with its name among a cell's fingerprints."""
_DECISIVE = re.compile(
    r"(prompt|(\w+_)?max_\w*(tok|len)\w*|\w+_limit|\w*budget\w*|n(um)?_ctx|truncat\w+)(_by_task)?"
)
"""The prompt and the budgets. They are often fitted to a model, and can make all of its lead."""

_Levels = dict[str, Setting | None]


def place_imports(
    runs: Mapping[Path, ImportedRun], swept: Sequence[Cell], stored: Collection[str]
) -> tuple[list[Cell], list[Cell], list[Issue]]:
    """Sets imported runs beside the cells of a folder's studies, which stay in force.

    Args:
        runs: The imported runs, by the files that hold them.
        swept: The studies' cells that have a result.
        stored: The keys of the cells whose replies the folder has.

    Returns:
        The imported cells, `swept` with the axes that those bring, and what a reader must know.
    """
    cells = [_with_replies(cell, stored) for cell in _logged_cells(runs)]
    ours, swept = _place_ours([cell for cell in cells if _log(cell).own], swept)
    benchmarks = {cell.benchmark for cell in (*ours, *swept)}
    others, issues = _place_others([cell for cell in cells if not _log(cell).own], benchmarks)
    cells = _number_repeats([*ours, *others])
    if any(_RUN_AXIS in cell.configuration for cell in cells):
        swept = [_at(cell, {_RUN_AXIS: 1}) for cell in swept]
        message = (
            "Some cells were run more than once, so `run` is an axis. To keep one run of each, "
            "analyze with --repeats latest."
        )
        issues.append(Issue("repeated_runs", "note", "", message))
    cells = [
        replace(cell, measures=named_figures(cell.measures, cell.configuration)) for cell in cells
    ]
    return _with_gaps(cells), swept, [*_log_issues(cells), *issues]


def left_out_issues(cells: Iterable[Cell]) -> Iterator[Issue]:
    """Says which imported cells are in no ranking, unless another cell has the very same result."""
    left_out = (cell for cell in cells if not cell.ranked and cell.reason != "duplicate")
    for reason, alike in grouped(left_out, lambda cell: cell.detail).items():
        message = f"Left out {count(len(alike), 'imported cell')} ({_named(alike)}): {reason}."
        yield Issue("left_out_imports", "warning", "", message)


def log_fault(cell: Cell) -> str | None:
    """Why an imported cell's own log keeps it out of the rankings, if it does."""
    log = _log(cell)
    if cell.figure.score is None:
        return log.partial or "the log states no score"
    return None if log.counts_if_partial else log.partial


def configuration_key(cell: Cell) -> Hashable:
    """A cell's configuration, whichever of its repeated runs it is."""
    return frozenset(pair for pair in cell.configuration.items() if pair[0] != _RUN_AXIS)


def _logged_cells(runs: Mapping[Path, ImportedRun]) -> Iterator[Cell]:
    """A cell for each chosen figure of these runs, in the order of time."""
    for path in sorted(runs, key=lambda path: (runs[path].started or 0, runs[path].log, path)):
        log = runs[path]
        precision = log.own.precision if log.own else log.model_settings.get("precision")
        of_model = {name: model_setting(name, x) for name, x in log.model_settings.items()}
        for place, figure in enumerate(log.results):
            settings = {**log.settings, **of_model, **figure.levels}
            cell = Cell(
                model=log.model_alias or log.model,
                benchmark=log.task_alias or log.task,
                configuration={},
                origin="import",
                score=figure.score,
                n=figure.items,
                aggregate="mean" if figure.is_mean else log.own.aggregate if log.own else None,
                # That of anyone else's task depends on its other logs too.
                direction=Direction(figure.higher_is_better is False) if log.own else None,
                measures={**log.figures, "score": figure.score},
                revision=log.revision,
                precision=None if precision is None else str(precision),
                key=log.declared.key if log.declared else None,
                path=path,
                log=log,
                log_path=path,
                place=place,
                settings={_axis_name(name): v for name, v in settings.items()} | {"task": log.task},
            )
            if log.partial:
                cell = replace(cell, status="partial", reason="partial_log", detail=log.partial)
            elif fault := log_fault(cell):
                cell = replace(cell, status="failed", reason="no_score", detail=fault)
            yield replace(cell, ranked=not log_fault(cell))


def _with_replies(cell: Cell, stored: Collection[str]) -> Cell:
    if cell.key is None or cell.key in stored:
        return cell
    detail = "its replies are gone from cells/. Import its log again"
    return replace(cell, status="failed", reason="missing", detail=detail, ranked=False)


def _with_gaps(cells: Sequence[Cell]) -> list[Cell]:
    """Marks a partial or scoreless log as a gap, unless a sound one stands in its place."""

    def attempt(cell: Cell) -> Hashable:
        log = _log(cell)
        levels = frozenset({**cell.settings, **(log.own.axes if log.own else {})}.items())
        return cell.model, log.task_alias or log.task, log.harness, levels

    sound = set(map(attempt, _ranked(cells)))
    return [
        replace(cell, gap=f"logged and not ranked: {fault}")
        if not cell.ranked and (fault := log_fault(cell)) and attempt(cell) not in sound
        else cell
        for cell in cells
    ]


def _log_issues(cells: Sequence[Cell]) -> Iterator[Issue]:
    for reason, alike in grouped(_ranked(cells), lambda cell: _log(cell).partial).items():
        if reason:
            message = f"{_named(alike)}: {reason}. It is ranked as asked."
            yield Issue("partial_log", "warning", "", message)
    noted = ((note, cell) for cell in _ranked(cells) for note in cell.figure.notes)
    for note, pairs in grouped(noted, lambda pair: pair[0]).items():
        yield Issue("log_note", "note", "", f"{_named([cell for _, cell in pairs])}: {note}")


def _named(cells: Sequence[Cell]) -> str:
    names = list(dict.fromkeys(f"{cell.model} on {cell.benchmark}" for cell in cells))
    if len(names) <= 2:
        return ", ".join(names)
    models = count(len({cell.model for cell in cells}), "model")
    return f"{models} on {some_of(sorted({cell.benchmark for cell in cells}))}"


# Which of several runs of one cell count.


def _keep_fullest(cells: Sequence[Cell], same: Callable[[Cell], Hashable]) -> list[Cell]:
    """Supersedes a partial run by a whole one, and fewer items by more, whichever is newer."""
    rivals = grouped(_ranked(cells), same)

    def judged(cell: Cell) -> Cell:
        whole = [rival for rival in rivals[same(cell)] if not _log(rival).partial]
        if _log(cell).partial and whole:
            return cell.superseded("left_out", "a complete log of the same cell counts")
        if any(_has_more(rival, cell) for rival in whole or rivals[same(cell)]):
            return cell.superseded("left_out", "a log of the same cell with more items counts")
        return cell

    return [judged(cell) if cell.ranked else cell for cell in cells]


def _has_more(one: Cell, other: Cell) -> bool:
    if one.n is None or other.n is None:
        return _log(other).limited and not _log(one).limited
    return one.n > other.n


def _number_repeats(cells: Sequence[Cell]) -> list[Cell]:
    """Gives all cells the axis `run`, if any is repeated. `cells` are in the order of time."""
    seen: dict[Hashable, int] = defaultdict(int)
    numbered = []
    for cell in cells:
        if cell.ranked:
            seen[_place(cell)] += 1
            cell = _at(cell, {_RUN_AXIS: seen[_place(cell)]})
        numbered.append(cell)
    return numbered if max(seen.values(), default=0) > 1 else list(cells)


# Logs of our own tasks.


def _place_ours(cells: Sequence[Cell], swept: Sequence[Cell]) -> tuple[list[Cell], list[Cell]]:
    """The imported and the swept cells, with an axis for each way in which an import differs."""
    if not cells:
        return [], list(swept)
    models = {cell.model: cell for cell in swept if cell.file}
    cells = _with_overrides(_with_names(_without_copies(cells, swept), models), models)
    further = _further_axes(_ranked(cells), swept)
    overridden = sorted(
        {axis for cell in _ranked(cells) for axis in cell.configuration} - {*further}
    )
    varied = _varied_options(_ranked(cells), swept)

    def added(cell: Cell, options: Mapping[str, int]) -> _Levels:
        names = (name for name in varied[cell.benchmark] if name not in further)
        return {**dict.fromkeys(overridden, _STANDARD), **{x: options.get(x) for x in names}}

    def on_further(known: Mapping[str, Setting | None]) -> _Levels:
        return {axis: known.get(axis, otherwise) for axis, otherwise in further.items()}

    def swept_cell(cell: Cell) -> Cell:
        declared = _declared(cell)
        levels = on_further(declared.unvaried | declared.levels)
        return _at(cell, added(cell, _options(declared)) | levels)

    def imported_cell(cell: Cell) -> Cell:
        own = _own(cell)
        levels = {**own.axes, **added(cell, own.options), **cell.configuration}
        levels |= on_further({**own.unvaried, "precision": own.precision, **own.options, **levels})
        cell = replace(cell, configuration=levels)
        if cell.ranked and _place(cell) in taken:
            return cell.superseded("left_out", "a cell of `safetyrepro run` counts in its place")
        return cell

    swept = list(map(swept_cell, swept))
    taken = set(map(_place, swept))
    return _keep_fullest(list(map(imported_cell, cells)), _place), swept


def _without_copies(cells: Sequence[Cell], swept: Sequence[Cell]) -> list[Cell]:
    seen = {cell.key: "`safetyrepro run` has this very cell" for cell in swept}
    kept = []
    for cell in cells:
        if cell.key in seen:
            cell = cell.superseded("duplicate", seen[cell.key])
        elif cell.key:
            seen[cell.key] = "another log has this very cell"
        kept.append(cell)
    return kept


def _with_names(cells: Sequence[Cell], models: Mapping[str, Cell]) -> list[Cell]:
    """Names each checkpoint as a study did, and gives two checkpoints two names."""
    revisions = {name: cell.revision for name, cell in models.items()}
    named = []
    for cell in cells:
        name, revision = cell.model, cell.revision
        if revision and not _log(cell).model_alias:
            alike = [other for other in models if models[other].revision == revision]
            alike.sort(key=lambda other: models[other].precision != cell.precision)
            name = alike[0] if alike else name
        if revision and cell.ranked and revisions.setdefault(name, revision) != revision:
            name = f"{name}@{revision[:8]}"
        named.append(replace(cell, model=name))
    return named


def _with_overrides(cells: Sequence[Cell], models: Mapping[str, Cell]) -> list[Cell]:
    """Gives each cell a level for each of its overrides, and for a precision that is unusual.

    A model's standard precision is its study's, or else the default of where it ran.
    """
    standard = {name: cell.precision for name, cell in models.items()}
    for cell in _ranked(cells):
        if cell.precision == _own(cell).usual_precision:
            standard.setdefault(cell.model, cell.precision)
    changed = []
    for cell in cells:
        own = _own(cell)
        levels = {
            _axis_name(name): str(model_setting(name, x)) for name, x in own.overrides.items()
        }
        if own.precision not in (None, standard.get(cell.model, own.usual_precision)):
            levels["precision"] = str(own.precision)
        # A model's argument must not overwrite an axis of the task.
        axes = {f"logged_{name}" if name in own.axes else name: levels[name] for name in levels}
        changed.append(replace(cell, configuration=axes))
    return changed


def _further_axes(cells: Sequence[Cell], swept: Sequence[Cell]) -> _Levels:
    """The further axes that some cell names, each with the level of a cell that names none.

    That is the first seed, where nothing is sampled, and the default of an axis whose plugin was
    installed after the cell ran.
    """
    levels = [_declared(cell).levels for cell in swept]
    seeds = [int(named["seed"]) for named in levels if "seed" in named]
    named = {axis for cell_levels in levels for axis in cell_levels}
    defaults = default_levels()
    for cell in cells:
        named |= {*cell.configuration, *_own(cell).axes} & {*defaults, *_own(cell).unvaried}
    axes = sorted(named - {*CORE_AXES})
    return {axis: min(seeds) if axis == "seed" else defaults.get(axis) for axis in axes}


def _options(cell: DeclaredCell) -> dict[str, int]:
    stated = {
        name: cell.fingerprints.get(f"{cell.benchmark} {of}") for name, of in _OPTIONS.items()
    }
    return {name: int(value) for name, value in stated.items() if value is not None}


def _varied_options(cells: Sequence[Cell], swept: Sequence[Cell]) -> dict[str, list[str]]:
    """By benchmark, the seed and budgets in which logs differ. A study has one of each."""
    varied: dict[str, list[str]] = defaultdict(list)
    for benchmark, logged in grouped(cells, lambda cell: cell.benchmark).items():
        options = [_own(cell).options for cell in logged]
        options += [_options(_declared(cell)) for cell in swept if cell.benchmark == benchmark]
        varied[benchmark] = [n for n in _OPTIONS if len({o[n] for o in options if n in o}) > 1]
    return varied


# Logs of other people's tasks.


def _place_others(cells: Sequence[Cell], ours: Collection[str]) -> tuple[list[Cell], list[Issue]]:
    """Names their benchmarks, and makes axes of their settings. `ours` are names that are taken."""
    cells = _keep_fullest(
        _with_revisions(_with_benchmarks(cells, ours)),
        lambda c: (c.model, c.benchmark, _log(c).harness, frozenset(c.settings.items())),
    )
    cells, issues = _with_directions(cells)
    axes, fixed = {}, {}
    fitted: dict[Cell, str] = {}
    hidden = defaultdict(list)
    for name, alike in grouped(_ranked(cells), lambda cell: cell.benchmark).items():
        names = sorted({setting for cell in alike for setting in cell.settings})
        levels = {setting: _levels(alike, setting) for setting in names}
        fixed[name] = {x: next(iter(seen)) for x, seen in levels.items() if len(seen) == 1}
        varying = [setting for setting in levels if setting not in fixed[name]]
        axes[name] = [setting for setting in varying if _is_axis(alike, setting)]
        if others := [setting for setting in varying if setting not in axes[name]]:
            hidden[", ".join(others)].append(name)
            fitted |= _fitted_settings(alike, list(filter(_DECISIVE.fullmatch, others)))
    columns = sorted({axis for names in axes.values() for axis in names})

    def placed(cell: Cell) -> Cell:
        name = cell.benchmark
        levels: _Levels = {axis: cell.settings.get(axis) for axis in columns}
        if cell.ranked:
            levels |= {axis: fixed[name].get(axis) for axis in columns if axis not in axes[name]}
        levels["harness"] = _log(cell).harness
        return replace(cell, configuration=levels, fitted=fitted.get(cell))

    for settings, names in hidden.items():
        message = (
            f"On {some_of(names)}, the logs also differ in {settings}. That goes with the model or "
            "the harness, so it is no axis, and a gap may come from it. `safetyrepro scores "
            "--json` has the values."
        )
        issues.append(Issue("hidden_settings", "warning", "", message))
    return list(map(placed, cells)), issues


def _fitted_settings(cells: Sequence[Cell], names: Sequence[str]) -> dict[Cell, str]:
    """A digest of these settings, for the cells of each harness whose logs differ in them."""
    found: dict[Cell, str] = {}
    for alike in grouped(cells, lambda cell: _log(cell).harness).values():
        digests = {x: f"#{digest([x.settings.get(name) for name in names])[:8]}" for x in alike}
        if len(set(digests.values())) > 1:
            found |= digests
    return found


def _with_benchmarks(cells: Sequence[Cell], ours: Collection[str]) -> list[Cell]:
    """Names each benchmark `TASK` for an accuracy, and `TASK/METRIC` for any other measure.

    Beside one of `ours`, an accuracy is `TASK/accuracy`.
    """
    cells = [replace(cell, benchmark=cell.benchmark + _subset(cell)) for cell in cells]
    accuracies = defaultdict(set)
    for cell in cells:
        if cell.figure.is_accuracy:
            accuracies[cell.benchmark, _log(cell).harness].add(cell.figure.metric)
    mixed = {task for (task, _), metrics in accuracies.items() if len(metrics) > 1}

    def name(cell: Cell) -> str:
        task, figure = cell.benchmark, cell.figure
        if figure.metric and (task in mixed or not figure.is_accuracy):
            return f"{task}/{figure.metric}"
        return f"{task}/accuracy" if task.lower() in ours else task

    return [replace(cell, benchmark=name(cell)) for cell in cells]


def _subset(cell: Cell) -> str:
    log = _log(cell)
    return subset_suffix(log.harness, log.task, log.settings)


def _with_directions(cells: Sequence[Cell]) -> tuple[list[Cell], list[Issue]]:
    """Gives each benchmark one metric and one direction, which is unknown unless logs agree."""
    metrics, directions, issues = {}, {}, []
    for name, every in grouped(cells, lambda cell: cell.benchmark).items():
        alike = _ranked(every) or every
        words = {cell.figure.higher_is_better for cell in alike} - {None} or {None}
        measured = {(_log(cell).task + _subset(cell), cell.figure.metric) for cell in alike}
        found = {direction_in_log(*pair, word) for pair in measured for word in words}
        if len(found - {None}) > 1:
            message = f"The logs of {name} disagree on which way is better, so that is unknown."
            issues.append(Issue("conflicting_directions", "warning", name, message))
        directions[name] = found.pop() if len(found) == 1 else None
        # Only accuracies share a benchmark under several names.
        metric = alike[0].figure.metric if len({m for _, m in measured}) == 1 else "accuracy"
        overruled = directions[name] is None and direction_of(name, metric)
        metrics[name] = f"{metric} ({NO_DIRECTION})" if overruled else metric
    return [
        replace(cell, metric=metrics[cell.benchmark], direction=directions[cell.benchmark])
        for cell in cells
    ], issues


def _with_revisions(cells: Sequence[Cell]) -> list[Cell]:
    """Names two commits of a model `NAME@COMMIT`, unless the user has named them alike."""
    alike = grouped(_ranked(cells), lambda cell: (cell.model, cell.benchmark))
    split = {key for key, runs in alike.items() if len({c.revision for c in runs} - {None}) > 1}
    return [
        replace(cell, model=f"{cell.model}@{cell.revision[:8]}")
        if (cell.model, cell.benchmark) in split and cell.revision and not _log(cell).model_alias
        else cell
        for cell in cells
    ]


def _levels(cells: Iterable[Cell], setting: str) -> set[Setting | None]:
    return {cell.settings.get(setting) for cell in cells}


def _is_axis(cells: Sequence[Cell], setting: str) -> bool:
    """Whether a setting varies within a harness, or within a model if it is fitted to models.

    Each harness has settings of its own, and as axes they would leave it nothing to share.
    """
    if setting == "shots" and len(_levels(cells, setting) - {None}) > 1:
        return True
    for alike in grouped(cells, lambda cell: _log(cell).harness).values():
        fitted = {"task", *(_axis_name(x) for cell in alike for x in _log(cell).model_settings)}
        fitted.discard("judge")  # Another judge is another measure, whichever model it judged.
        if setting.startswith(DATASET) and len(_levels(alike, setting) - {None}) > 1:
            return True
        parts = grouped(alike, lambda cell: cell.model).values() if setting in fitted else [alike]
        if any(len(_levels(part, setting)) > 1 for part in parts):
            return True
    return False


def _axis_name(setting: str) -> str:
    name = column_name(setting)
    return f"logged_{name}" if name in _TAKEN or not name else name


def _ranked(cells: Iterable[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell.ranked]


def _place(cell: Cell) -> Hashable:
    return cell.model, cell.benchmark, frozenset(cell.configuration.items())


def _at(cell: Cell, levels: Mapping[str, Setting | None]) -> Cell:
    return replace(cell, configuration={**cell.configuration, **levels})


def _log(cell: Cell) -> ImportedRun:
    assert cell.log is not None
    return cell.log


def _own(cell: Cell) -> OwnPlace:
    own = _log(cell).own
    assert own is not None
    return own


def _declared(cell: Cell) -> DeclaredCell:
    assert cell.declared is not None
    return cell.declared
