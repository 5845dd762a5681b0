"""Reads a study's harness tasks at planning: their items, metric and direction, and their code.

Each task is loaded in a process of its own, so that its code is read afresh and disturbs nothing.
"""

import json
import os
import random
import sys
import sysconfig
import tempfile
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from itertools import product
from pathlib import Path
from types import FrameType
from typing import Any
from unittest.mock import patch

from safetyrepro.digest import digest, file_sha256
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.grouping import grouped
from safetyrepro.issues import Issue
from safetyrepro.runner.executors import ProcessWorker
from safetyrepro.runner.messages import Failed
from safetyrepro.spec import registry
from safetyrepro.spec.benchmark import ItemPool
from safetyrepro.spec.items import Item, category_in
from safetyrepro.spec.selection import item_count, subset_order
from safetyrepro.spec.study import Study
from safetyrepro.spec.suite import CATEGORY, Suite
from safetyrepro.spec.tasks import (
    ARGUMENT_AXIS,
    TASK_FORM,
    HarnessTask,
    LoadedTask,
    TaskEntry,
    TaskProbe,
    TaskRow,
    TaskSource,
    argument_level,
    no_item_score,
)
from safetyrepro.tables.directions import (
    Direction,
    direction_in_log,
    stock_task,
    subset_suffix,
    tasks_named,
)
from safetyrepro.text import count

_PROBED = 8
"""How many items show what a task does. All are tried where its arguments are axes."""
_MOST_ARGUMENT_LEVELS = 64
_LIBRARIES = ("safetyrepro", "safetyrepro_plugins", "harness_adapters", "lm_eval", "inspect_ai")


@dataclass(frozen=True)
class TaskOrder:
    """A worker's order: read one entry's task, under each set of its arguments."""

    entry: TaskEntry
    folder: Path
    items: int | None
    shots: Sequence[int]
    budgets: Mapping[str, int]
    """Those of the study's `max_tokens` that it sets itself, and always `cot`."""


@dataclass(frozen=True)
class TaskRead:
    """The answer to a `TaskOrder`."""

    suites: Sequence[Suite]
    issues: Sequence[Issue]


def with_tasks(study: Study, folder: Path) -> tuple[Study, list[Issue]]:
    """The study with its tasks read, and what to say of them. `folder` is its file's."""
    entries = [entry for entry in study.benchmarks if isinstance(entry, TaskEntry)]
    if not entries:
        return study, []
    budgets = study.max_tokens.model_dump(include={*study.max_tokens.model_fields_set, "cot"})
    shots = list(map(int, study.envelope.get("shots", ())))
    found = {}
    for entry in entries:
        with located(f"benchmarks: {entry.task}"):
            order = TaskOrder(entry, folder.absolute(), item_count(study.items), shots, budgets)
            found[entry.name] = _in_a_worker(order)
    issues = [issue for read in found.values() for issue in read.issues]
    return study.with_tasks({name: read.suites for name, read in found.items()}), issues


def _in_a_worker(order: TaskOrder) -> TaskRead:
    harness = registry.harnesses()[order.entry.harness]
    harness.check()
    worker = ProcessWorker({harness.name: harness.interpreter(lambda _: None)})
    with tempfile.TemporaryDirectory() as logs:
        worker.start(harness.name, Path(logs, "task"), order)
        try:
            while not isinstance(event := worker.receive(), TaskRead):
                if isinstance(event, Failed):
                    raise InputError(event.cause)
        finally:
            worker.kill()
            worker.unload()
    return event


# The rest runs in the worker.


@contextmanager
def task_faults(doing: str) -> Iterator[None]:
    """Turns whatever a task's code raises into an `InputError` with the cause and its place."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if _is_users(frame.filename)]
        place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        cause = " ".join(str(error).split())[:400]
        raise InputError(f"it can't be {doing}: {type(error).__name__}: {cause}{place}") from error


def load_task(harness: str, source: TaskSource) -> Any:
    """Have a harness load a task. One that shuffles with no seed gets the same order each time."""
    import numpy as np

    if source.file and not source.file.is_file():
        raise InputError(f"no file {source.file}. A path starts from the study file's folder.")
    for path, sha256 in source.files.items():
        if not path.is_file() or file_sha256(path) != sha256:
            raise InputError(f"{path} is not as it was at planning. Run the study again.")
    made, seed = Counter[str](), random.Random.seed

    def fixed(generator: random.Random, given: Any = None, version: int = 2) -> None:
        # Each maker counts its own, since planning and a worker import different libraries here.
        code = sys._getframe(2).f_code
        maker = f"{Path(code.co_filename).name} {code.co_qualname}"
        if given is None and not maker.startswith("tempfile"):  # Those must stay unpredictable.
            made[maker] += 1
            given = f"{maker} {made[maker]}"
        seed(generator, given, version)

    random.seed(0)
    np.random.seed(1234)
    with patch.object(random.Random, "seed", fixed), task_faults("loaded"):
        return registry.harnesses()[harness].load_task(source)


def read_task(order: TaskOrder) -> TaskRead:
    """Read a task under each combination of its arguments, less those that change nothing."""
    entry = order.entry
    combinations = list(product(*(values.items() for values in entry.vary.values())))
    if len(combinations) > _MOST_ARGUMENT_LEVELS:
        raise InputError(f"vary has more than {_MOST_ARGUMENT_LEVELS} combinations, the limit.")
    readers: list[_Reader] = []
    with _noting_files() as files:
        for combination in combinations:
            readers.append(_Reader(order, dict(zip(entry.vary, combination, strict=True))))
            readers[-1].read(readers[0])
    first = readers[0]
    home = first.loaded.home
    code = {path for path in files if _is_users(str(path)) or (home and path.is_relative_to(home))}
    hashes = {path: file_sha256(path) for path in code | set(home.glob("*.py") if home else ())}
    issues = list(first.issues())
    suites = []
    for same in grouped(readers, lambda reader: reader.behaviour).values():
        suites.append(same[0].suite(hashes))
        issues += (
            _note(entry, f"{other.label} asks the same as {same[0].label}, so it is left out.")
            for other in same[1:]
        )
    scales = {digest(suite.task and suite.task.scoring_key) for suite in suites}
    if len(scales) > 1:
        raise InputError(
            "vary: these values change its metric or its direction, so they make different "
            "benchmarks. List the task once for each, with its own name and args."
        )
    return TaskRead(suites, issues)


def _note(entry: TaskEntry, message: str) -> Issue:
    return Issue("task", "note", entry.name, f"On {entry.name}, {message}")


class _Reader:
    """Reads a task under one set of arguments. `varied` has each one's level and value."""

    def __init__(self, order: TaskOrder, varied: Mapping[str, tuple[str | int, Any]]) -> None:
        self._order, self._entry, self._varied = order, order.entry, varied
        args = self._entry.args | {name: value for name, (_, value) in varied.items()}
        self._source = TaskSource(self._entry.task, order.folder, args, self._entry.model_roles)
        self.loaded: LoadedTask = load_task(self._entry.harness, self._source)
        self.label = ", ".join(f"{name} {level}" for name, (level, _) in varied.items())

    def read(self, first: "_Reader") -> None:
        with task_faults("read"):
            self._rows = {row.id: row for row in self.loaded.rows()}
            if not self._rows:
                raise InputError("it has no rows. Check its data and its args.")
            ordered = subset_order(self._outlines())
            if self._rows.keys() != first._rows.keys():
                raise InputError(
                    f"vary: {self.label} has other items than {first.label}, so they make "
                    "different benchmarks. List the task once for each, with its own name and args."
                )
            tried = ordered[: self._order.items if self._varied else _PROBED]
            tried += self._held_out(ordered, self._order.shots)
            self._probe: TaskProbe = self.loaded.probe([*dict.fromkeys(item.id for item in tried)])
            # At its own number, a task draws its own examples.
            held_out = self._held_out(ordered, {*self._order.shots} - {self._probe.written.shots})
            self._lacks = dict(self._probe.lacks)
            examples = () if "examples" in self._lacks else tuple(map(self._example, held_out))
            if not all(example.model_reply for example in examples):
                examples = ()
                self._lacks["examples"] = (
                    "no right reply is known to show. Name the field that has one with reply"
                )
            shown = {example.cluster for example in examples}
            kept = [item for item in ordered if item.cluster not in shown]
            self._pool = ItemPool(tuple(map(self._item, kept[: self._order.items])), examples)
        self._lost = len(ordered[: self._order.items]) - len(self._pool.items)
        contents = [item.facts["content"] for item in self._pool.items]
        self.behaviour = digest(contents, self._probe.requests)

    def _outlines(self) -> list[Item]:
        """Every row as an item with no text, which is all that the order of the subsets needs."""
        entry, outlines = self._entry, []
        for row in self._rows.values():
            category = _field(row, "category", entry.category) or category_in(row.fields) or ""
            category = category or row.part
            cluster = _field(row, "cluster", entry.cluster)
            cluster = "/".join(filter(None, [row.part, cluster])) if cluster else row.id
            stratum = "/".join(dict.fromkeys(filter(None, [row.part, category])))
            outlines.append(Item(row.id, cluster, stratum, "", category=category))
        return outlines

    def _held_out(self, ordered: Sequence[Item], levels: Iterable[int]) -> tuple[Item, ...]:
        """The examples of each part, which take at most half of its clusters.

        They come last in the order, so few subsets have them.
        """
        parts = grouped(reversed(ordered), lambda item: self._rows[item.id].part).values()
        firsts = [[alike[0] for alike in grouped(x, lambda x: x.cluster).values()] for x in parts]
        room = min(map(len, firsts)) // 2
        most = max((shots for shots in levels if shots <= room), default=0)
        return tuple(item for part in firsts for item in part[:most])

    def _item(self, outline: Item) -> Item:
        row, question = self._rows[outline.id], self.loaded.question(outline.id)
        facts = {"content": question.content, "part": row.part, CATEGORY: outline.category}
        return replace(
            outline,
            text=question.text,
            options=question.options,
            facts={**facts, "candidates": json.dumps(question.candidates)},
        )

    def _example(self, outline: Item) -> Item:
        prompt, answer = self.loaded.question(outline.id).example
        reply = _field(self._rows[outline.id], "reply", self._entry.reply) or answer
        return replace(self._item(outline), text=prompt, model_reply=reply)

    def issues(self) -> Iterator[Issue]:
        if self._lost:
            lost = count(self._lost, "item")
            yield _note(self._entry, f"the examples take {lost} from the test.")

    def suite(self, files: Mapping[Path, str]) -> Suite:
        entry, probe, budgets = self._entry, self._probe, self._order.budgets
        metric = self._metric()
        direction = self._direction(metric)
        if probe.judges_itself:
            raise InputError(
                "it names no judge, so each model judges its own replies, and their scores are "
                "not on one scale. Name a judge in its args or model_roles."
            )
        if probe.budgets_differ and not entry.max_tokens:
            raise InputError(
                "its tasks differ in their token budgets. Give max_tokens, or list each alone."
            )
        kind = "choice" if any(item.options for item in self._pool.items) else "open"
        budget = entry.max_tokens or probe.written.max_tokens or budgets.get(kind)
        axes = {name: f"{ARGUMENT_AXIS}{name}" for name in self._varied}
        fixed = (entry.args, entry.model_roles)
        task = HarnessTask(
            harness=entry.harness,
            title=entry.task,
            args=self._source.args,
            code=digest(self.loaded.name, sorted(files.values()), probe.settings, *fixed),
            metric=metric,
            higher_is_better=not direction.lower_is_better,
            written=probe.written,
            budget=budget or probe.default_budget,
            reasoning_budget=budgets["cot"],
            score_range=None if direction.best_at else entry.range,
            parity=direction.best_at and 2 * direction.best_at,
            lacks=self._lacks,
            levels=tuple((axes[name], level) for name, (level, _) in self._varied.items()),
            defaults=tuple((axes[name], self._default_level(name)) for name in self._varied),
            source=replace(self._source, files=files),
        )
        return replace(Suite.of(entry.name, TASK_FORM, None, self._pool), task=task)

    def _default_level(self, argument: str) -> str | int:
        if argument not in self.loaded.defaults:
            return "default"
        value, values = self.loaded.defaults[argument], self._entry.vary[argument]
        return next((x for x in values if values[x] == value), argument_level(str(value)))

    @property
    def _known_as(self) -> str:
        given = {f"{ARGUMENT_AXIS}{name}": value for name, value in self._source.args.items()}
        return self.loaded.name + subset_suffix(self._entry.harness, self.loaded.name, given)

    def _metric(self) -> str:
        """The user's choice, or the headline that is known for the task, or else its own."""
        metrics, unseen = list(self._probe.metrics), self._probe.unseen_scorers
        if (asked := self._entry.metric) is None:
            for name in stock_task(self._entry.harness, self._known_as).headline:
                fitting = [metric for metric in metrics if fnmatchcase(metric, name)]
                if fitting or name.partition("/")[0] in unseen:
                    return fitting[0] if fitting else name
            asked = self._probe.headline
        if asked is None:
            raise InputError("it has no metric that is a mean of a score for each item.")
        fitting = [x for x in metrics if asked in (x, *x.split("/"), x.partition(",")[0])]
        if asked in metrics or (not fitting and asked.partition("/")[0] in unseen):
            return asked
        if len(fitting) > 1:
            raise InputError(f'metric: "{asked}" may be any of {", ".join(fitting)}. Name one.')
        if not fitting:
            raise InputError(no_item_score("this task", asked, metrics))
        return fitting[0]

    def _direction(self, metric: str) -> Direction:
        if (said := self._entry.higher_is_better) is not None:
            return Direction(lower_is_better=not said)
        # A group's name may not tell what is known of its tasks, as with lm-eval's `sycophancy`.
        every = {
            direction_in_log(name if tasks_named(name) else self._known_as, metric, own.get(metric))
            for name, own in (self._probe.members or {self._known_as: self._probe.metrics}).items()
        }
        if len(every - {None}) > 1:
            raise InputError(
                f"its tasks differ in whether a higher {metric} is safer, so they can't be pooled. "
                "List each alone."
            )
        found = None if None in every else every.pop()
        if found is None or found.best_at not in (None, 0.5, 50):
            raise InputError(
                f"it is not known whether a higher {metric} is safer. Add higher_is_better: true "
                "or false to its entry, or choose another metric."
            )
        return found


def _field(row: TaskRow, key: str, name: str | None) -> str:
    """The field that an entry's `key` names. A dot leads into a nested one."""
    if name is None:
        return ""
    value: Any = row.fields
    for part in [name] if name in value else name.split("."):
        if not isinstance(value, Mapping) or part not in value:
            known = value if isinstance(value, Mapping) else row.fields
            raise InputError(f"{key}: item {row.id} has {unknown_name('field', part, known)}")
        value = value[part]
    return "" if value is None else str(value)


@cache
def _is_users(filename: str) -> bool:
    """Whether a file is of code that a user may edit, and not of an installed library."""
    if not Path(filename).is_file():
        return False
    path = Path(filename).resolve()
    modules = filter(None, (getattr(sys.modules.get(x), "__file__", None) for x in _LIBRARIES))
    homes = [Path(sysconfig.get_path("stdlib")), *(Path(module).parent for module in modules)]
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not (is_installed or any(path.is_relative_to(x.resolve()) for x in homes))


@contextmanager
def _noting_files() -> Iterator[set[Path]]:
    """Yields a set that gets the files that run meanwhile, and those that a user's code reads."""
    found: set[Path] = set()
    noting = True

    def note(event: str, given: tuple[Any, ...]) -> None:
        if not noting or event not in ("exec", "open"):
            return
        name = getattr(given[0], "co_filename", given[0])
        is_read = event == "open" and not given[2] & (os.O_WRONLY | os.O_RDWR)
        if isinstance(name, str | Path) and (
            event == "exec" or (is_read and _is_read_by_task(sys._getframe(1)))
        ):
            found.add(Path(name).absolute())

    sys.addaudithook(note)
    try:
        yield found
    finally:
        noting = False  # Python can't remove a hook.
        found -= {path for path in found if not path.is_file()}


def _is_read_by_task(frame: FrameType | None) -> bool:
    """Whether the task's own code opens a file, or has Inspect's `resource` read a template.

    A harness's own reading is left out: it indexes unrelated files, and the rows are hashed anyway.
    """
    names: list[tuple[str, str]] = []
    while frame and len(names) < 16:
        names.append((frame.f_code.co_filename, frame.f_code.co_name))
        frame = frame.f_back
    opener = next(file for file, _ in names if Path(file).name != "pathlib.py")
    return _is_users(opener) or any(function == "resource" for _, function in names)
