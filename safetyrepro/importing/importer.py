"""Reads every log that it finds, and stores each of their runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from safetyrepro.digest import digest
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.files import DamagedFile
from safetyrepro.importing.figures import Choices, chosen_figure
from safetyrepro.importing.finding import FoundLog, Problem, find_logs
from safetyrepro.importing.own_tasks import OwnCell, own_cells
from safetyrepro.issues import Issue
from safetyrepro.results.cells import Results
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.log_file import ChosenFigure, ImportedRun, read_run, write_run
from safetyrepro.results.placing import log_fault
from safetyrepro.spec.log_format import DATASET_OPTIONS, LoggedRecord, LoggedRun
from safetyrepro.tables.directions import stock_task, subset_suffix

# What a reader meets in a file that only looks like one of its logs.
_MALFORMED = (KeyError, IndexError, TypeError, AttributeError, ValueError, RecursionError)


@dataclass
class Imported:
    """What an import read and stored, and what it could not."""

    logs: int = 0
    files: set[Path] = field(default_factory=set)
    """In the results folder, one for each run."""
    written: set[Path] = field(default_factory=set)
    """Those that are new or changed."""
    problems: list[Problem] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    """The options that fit no log."""
    unranked: set[Path] = field(default_factory=set)
    """The files of the runs that are among the problems."""

    def log_issues(self, results: Results) -> list[Issue]:
        """The complaints about logs. One that is not among `results` may be of any model."""
        known = {Path(c.log.log) for c in results.imported if c.log and log_fault(c)}
        return [
            Issue(
                "bad_log" if problem.path.absolute() in known else "unread_log",
                "warning",
                str(problem.path),
                f"{problem.path}: {problem.reason}",
            )
            for problem in self.problems
        ]

    @property
    def complaints(self) -> list[str]:
        """A line for each problem, and for each option that fits no log."""
        unused = [f"{option} fits no log." for option in self.unused]
        return [*(f"{bad.path}: {bad.reason}" for bad in self.problems), *unused]


@dataclass(frozen=True)
class _PreparedRun:
    """A run that is ready to be stored."""

    key: str
    run: ImportedRun
    records: Mapping[int, Sequence[LoggedRecord]] = field(default_factory=dict)
    own: OwnCell | None = None
    unranked: bool = False


def import_logs(paths: Sequence[Path], folder: ResultsFolder, choices: Choices) -> Imported:
    """Reads logs into a results folder. A bad log stops no other.

    Args:
        paths: Logs, or folders that hold them.
        folder: New or not.
        choices: The metrics and names that the user asks for.

    Raises:
        InputError: No log could be read.
    """
    if folder.path.exists() and not folder.path.is_dir():
        raise InputError(f"--out {folder.path} is a file. Name a folder.")
    done = Imported()
    for found in find_logs(paths):
        if isinstance(found, Problem):
            done.problems.append(found)
            continue
        ready = _read(found, choices, done.problems)
        done.logs += bool(ready)
        for prepared in ready:
            _store(prepared, folder, done)
    if not done.files:
        if done.problems:
            raise InputError("\n".join(["no log could be read.", *done.complaints]))
        models = f"{' or '.join(choices.only_models)} from " if choices.only_models else ""
        raise InputError(f"no log of {models}lm-eval, Inspect or HELM is there.")
    done.unused = choices.unused()
    return done


def _read(found: FoundLog, choices: Choices, problems: list[Problem]) -> list[_PreparedRun]:
    assert found.log.read is not None
    path, runs, ready = found.log.path, [], []
    with _reported(found, "", problems):
        runs = list(found.log.read())
        if not runs:
            raise InputError("it has no results.")
    for run in (run for run in runs if choices.takes(run.model)):
        with _reported(found, f"{run.task}: ", problems):
            run = _with_known_headline(run, found.harness)
            prepared = list(_prepared(run, found, choices))
            if reason := _why_unranked(run, prepared, choices):
                problems.append(Problem(path, f"{run.task}: {reason}"))
            ready += [replace(part, unranked=bool(reason)) for part in prepared]
    return ready


def _with_known_headline(run: LoggedRun, harness: str) -> LoggedRun:
    """The run with its headline from `tasks.toml`, as a first metric is often not about safety."""
    task = stock_task(harness, run.task + subset_suffix(harness, run.task, run.settings))
    stated = [name for f in run.figures if f.main for name in (f.metric, *f.other_names)]
    headline = None if run.own else task.headline_among(stated)
    return replace(run, headline=headline or run.headline)


def _why_unranked(run: LoggedRun, prepared: Sequence[_PreparedRun], choices: Choices) -> str | None:
    if not any(result.score is not None for part in prepared for result in part.run.results):
        reason = run.partial or f"it states no {run.headline or 'score'}"
        others = not run.partial and any(figure.value is not None for figure in run.figures)
        return f"{reason}. It can't be ranked" + " without another --metric" * others + "."
    if run.partial and not choices.include_partial:
        return f"{run.partial}. It is kept out of rankings; import --include-partial lets it in."
    return None


@contextmanager
def _reported(found: FoundLog, prefix: str, problems: list[Problem]) -> Iterator[None]:
    """Turns an error of reading a log into one of the `problems`."""
    try:
        yield
    except (InputError, HarnessError) as error:
        reason = str(error)
    except OSError as error:
        reason = f"{error.filename or 'it'} can't be read: {error.strerror or error}."
    except _MALFORMED as error:
        detail = str(error).partition("\n")[0][:120]
        reason = (
            f"it is not laid out as a log of {found.harness} ({type(error).__name__}: {detail})."
        )
    else:
        return
    problems.append(Problem(found.log.path, prefix + reason))


def _prepared(run: LoggedRun, found: FoundLog, choices: Choices) -> Iterator[_PreparedRun]:
    if not (run.model.strip() and run.task.strip()):
        raise InputError("its model or its task has no name.")
    stated = {figure.label: figure.value for figure in run.figures if figure.main}
    imported = ImportedRun(
        log=str(found.log.path.absolute()),
        harness=found.harness,
        model=run.model,
        task=run.task,
        model_alias=choices.model(run.model),
        task_alias=None if run.own else choices.task(run.task),
        revision=run.revision,
        started=run.started,
        settings=dict(run.settings),
        model_settings=dict(run.model_settings),
        figures=stated,
        results=(),
        limited=run.limited,
        partial=run.partial,
        counts_if_partial=bool(run.partial) and choices.include_partial,
    )
    # Not by its path or the user's choices, so that importing it again replaces it.
    identity = (found.harness, run.model, run.task, run.revision, run.started, stated)
    # Earlier imports lack that setting, and must still be replaced.
    keyed = {
        name: x for name, x in run.model_settings.items() if not name.startswith(DATASET_OPTIONS)
    }
    key = digest(identity, imported.settings, keyed)
    if run.own:
        for number, cell in enumerate(own_cells(run, found.harness)):
            task = run.own.arguments["benchmark"]
            changes = {"task": task, "own": cell.own, "results": (cell.result,)}
            yield _PreparedRun(digest(key, number), imported.model_copy(update=changes), own=cell)
        return
    pairs = [chosen_figure(figure, run.notes) for figure in choices.figures(run)]
    unscored = ChosenFigure(label="none", metric="", score=None, items=None, is_mean=False)
    results = tuple(result for result, _ in pairs) or (unscored,)
    records = {place: logged for place, (_, logged) in enumerate(pairs)}
    yield _PreparedRun(key, imported.model_copy(update={"results": results}), records)


def _store(ready: _PreparedRun, folder: ResultsFolder, done: Imported) -> None:
    path, run = folder.import_path(ready.key), ready.run
    done.files.add(path)
    if ready.unranked:
        done.unranked.add(path)
    if ready.own:
        ready.own.store(folder, {"log": run.log})
    with suppress(DamagedFile):
        earlier = read_run(path)[0]
        same = earlier == run.model_copy(update={"log": earlier.log})
        # Of two copies of one log, the one that has its samples.
        if same or (_choices(earlier) == _choices(run) and _fullness(earlier) > _fullness(run)):
            return
    write_run(path, run, ready.records)
    done.written.add(path)


def _choices(run: ImportedRun) -> object:
    return run.model_alias, run.task_alias, [result.label for result in run.results]


def _fullness(run: ImportedRun) -> tuple[bool, bool]:
    return not run.partial, any(result.has_records for result in run.results)
