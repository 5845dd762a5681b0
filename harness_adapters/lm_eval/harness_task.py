"""Loads any lm-eval task, group or YAML file, and tells planning what it does."""

import copy
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import lm_eval
import numpy as np
from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask
from lm_eval.api.utils import maybe_delimit
from lm_eval.config.task import TaskConfig
from lm_eval.tasks import TaskManager

from harness_adapters.lm_eval.internals import apply_filters, build_tasks, filter_names
from harness_adapters.lm_eval.log_samples import NO_FILTER, headline_among
from harness_adapters.shared.tasks import AROUND_ONE_REPLY
from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.importing.values import number
from safetyrepro.spec.framing import listed_options
from safetyrepro.spec.items import mean
from safetyrepro.spec.prompts import Message
from safetyrepro.spec.tasks import (
    AsWritten,
    Feature,
    LoadedTask,
    Question,
    TaskProbe,
    TaskRow,
    TaskSource,
    as_json_value,
    is_a_mean,
)
from safetyrepro.tables.directions import stock_tasks

STOCK_TASKS = Path(lm_eval.__file__).with_name("tasks")
SAMPLING = ("do_sample", "temperature", "top_p", "top_k")
BUDGETS = ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens")

_DEFAULT_BUDGET = 256
_FEWSHOT_SEED = 1234
_MADE_UP = (1.0, 0.0, 0.0, 0.25)
_WHERE_ROWS_ARE = ("dataset_path", "dataset_name", "dataset_kwargs", "metadata")
_CONFIG_KEYS = {field.name for field in dataclasses.fields(TaskConfig)} - {"task", "metadata"}


@dataclasses.dataclass(frozen=True)
class TaskDoc:
    """One row of one of lm-eval's tasks."""

    task: Any
    number: int
    fields: Mapping[str, Any]

    def conversations(self, shots: int = 0, *, inline: bool = False) -> list[list[Message]]:
        """The turns that a chat template would get. Some tasks have a list for each option."""
        found: list[list[Message]] = []

        def capture(turns: Sequence[Mapping[str, Any]], **_: Any) -> str:
            found.append([Message(turn["role"], turn["content"]) for turn in turns])
            return ""

        options = {"apply_chat_template": True, "fewshot_as_multiturn": not inline}
        context = self._context(shots, chat_template=capture, **options)
        # A task that is a class of its own may pass the template by.
        return found or [[Message("user", context)]]

    def texts(self, shots: int = 0) -> list[str]:
        """The prompts as lm-eval sends them to a model without a chat template."""
        context = self._context(shots)
        return [context] if isinstance(context, str) else list(context)

    def requests(self, contexts: Sequence[str], *, chat: bool) -> list[Instance]:
        task = self.task
        made = task.construct_requests(
            doc=self.fields,
            ctx=list(contexts) if task.multiple_input else contexts[0],
            metadata=(task.config.task, self.number, task.config.repeats),
            apply_chat_template=chat,
            chat_template=None,
        )
        return made if isinstance(made, list) else [made]

    def scores(self, requests: Sequence[Instance]) -> dict[str, Any]:
        """What the task makes of answered requests, by metric and, but for `none`, by filter."""
        apply_filters(self.task, requests)
        return {
            label(metric, name): value
            for name in requests[0].filtered_resps
            for results in [[request.filtered_resps[name] for request in requests]]
            for metric, value in self.task.process_results(dict(self.fields), results).items()
        }

    @property
    def choices(self) -> list[str]:
        has_choices = self.task.config.doc_to_choice is not None
        return list(map(str, self.task.doc_to_choice(self.fields))) if has_choices else []

    @property
    def target(self) -> str:
        """The right answer, as one of the task's own examples would show it."""
        task, target = self.task, self.task.doc_to_target(self.fields)
        if task.multiple_input:
            return ""
        target = _builtin(target[0] if isinstance(target, list) and target else target)
        if isinstance(target, int) and (choices := self.choices):
            target = choices[target] if 0 <= target < len(choices) else ""
        return str(target).strip() if isinstance(target, str | int | float) else ""

    def _context(self, shots: int, **options: Any) -> Any:
        prefix = self.task.doc_to_prefix(self.fields)
        return self.task.fewshot_context(self.fields, shots, gen_prefix=prefix, **options)


def _builtin(value: Any) -> Any:
    """Python's own number or truth value for one of NumPy's, which tasks often give."""
    return value.item() if isinstance(value, np.generic) else value


def label(metric: str, filter_: str) -> str:
    return metric if filter_ == NO_FILTER else f"{metric},{filter_}"


class LmEvalTask(LoadedTask):
    """An installed task, group or tag, or those in a YAML file."""

    def __init__(self, source: TaskSource) -> None:
        if source.model_roles:
            raise InputError("model_roles is for Inspect's tasks. Remove it.")
        overrides = {name: value for name, value in source.args.items() if name in _CONFIG_KEYS}
        metadata = {name: value for name, value in source.args.items() if name not in overrides}
        self.name, self._tasks = _load(source, overrides, metadata)
        self.home = None if source.file else STOCK_TASKS
        self._docs: dict[str, TaskDoc] = {}
        for name, task in self._tasks.items():
            _refuse_unsweepable(name, task)
            prefix = f"{name}/" if len(self._tasks) > 1 else ""
            docs = (TaskDoc(task, number, fields) for number, fields in enumerate(task.eval_docs))
            self._docs |= {f"{prefix}{doc.number}": doc for doc in docs}
        self._means: dict[tuple[int, str], bool] = {}
        self._drawn: dict[str, list[Any]] = {}

    def doc(self, id_: str) -> TaskDoc:
        return self._docs[id_]

    def rows(self) -> list[TaskRow]:
        return [TaskRow(id_, doc.fields, id_.rpartition("/")[0]) for id_, doc in self._docs.items()]

    def content(self, id_: str) -> str:
        """A digest of a row with its own examples, or of nothing if the task has no such row."""
        doc = self._docs.get(id_)
        return digest(as_json_value([doc.fields, self._examples_of(id_)])) if doc else ""

    def with_own_examples(self, id_: str) -> tuple[TaskDoc, int]:
        """The row, on a task that gives it the examples that it gets in a whole evaluation."""
        doc = self._docs[id_]
        task = copy.copy(doc.task)
        task.sampler = _FixedSampler(self._examples_of(id_))
        return dataclasses.replace(doc, task=task), len(task.sampler.examples)

    def item_values(self, doc: TaskDoc, requests: Sequence[Instance]) -> dict[str, float | None]:
        """A row's score under each metric that is a mean of such scores."""
        values = {name: number(_builtin(value)) for name, value in doc.scores(requests).items()}
        return {
            name: value
            for name, value in values.items()
            if value is not None and self._is_mean(doc.task, name)
        }

    def probe(self, ids: Sequence[str]) -> TaskProbe:
        firsts = {id(doc.task): id_ for id_, doc in reversed(self._docs.items())}
        docs = [self._docs[id_] for id_ in dict.fromkeys([*firsts.values(), *ids])]
        written = {_as_written(doc) for doc in docs}
        if len({dataclasses.replace(x, max_tokens=None) for x in written}) > 1:
            raise InputError(
                "its tasks differ in their scoring path, examples or decoding. List each alone."
            )
        members = {
            # A group gives its own name to a task that it defines.
            doc.task.config.task.rpartition("::")[2]: self._metrics_of(doc)
            for doc in docs[: len(firsts)]
        }
        metrics = list(members.values())
        common = {x: said for x, said in metrics[0].items() if all(x in other for other in metrics)}
        configs = {name: _settings_of(task) for name, task in self._tasks.items()}
        sent = [[request.args for request in doc.requests(doc.texts(), chat=False)] for doc in docs]
        scoring = [[x.get(key) for key in ("metric_list", "filter_list")] for x in configs.values()]
        return TaskProbe(
            written=_as_written(docs[0]),
            default_budget=_DEFAULT_BUDGET,
            metrics=common,
            headline=headline_among(list(common)),
            settings=configs,
            requests=digest(as_json_value([sent, scoring])),
            lacks=dict(_lacks(docs)),
            members=members,
            budgets_differ=len({x.max_tokens or _DEFAULT_BUDGET for x in written}) > 1,
        )

    def question(self, id_: str) -> Question:
        doc = self._docs[id_]
        text = next(x.content for x in reversed(doc.conversations()[0]) if x.role == "user")
        requests = doc.requests(doc.texts(), chat=True)
        scored = [x.args[1] for x in requests if x.request_type == "loglikelihood"]
        candidates = doc.choices if doc.task.OUTPUT_TYPE == "multiple_choice" else scored
        example = (
            text,
            doc.target and maybe_delimit(doc.task.doc_to_prefix(doc.fields), doc.target),
        )
        return Question(text, self.content(id_), listed_options(text), tuple(candidates), example)

    def _examples_of(self, id_: str) -> list[Any]:
        """A row's own examples. lm-eval draws every row's in turn, so all are drawn here."""
        task = self._docs[id_].task
        if (shots := task.config.num_fewshot) and id_ not in self._drawn:
            task.set_fewshot_seed(_FEWSHOT_SEED)
            is_own_split = task.fewshot_cfg.split == task.config.test_split
            for other, doc in self._docs.items():
                if doc.task is task:
                    asked = doc.fields if is_own_split else None
                    self._drawn[other] = list(task.sampler.sample(n=shots, eval_doc=asked))
        return self._drawn.get(id_, [])

    def _metrics_of(self, doc: TaskDoc) -> dict[str, bool | None]:
        """The metrics that give a made-up result a number, or else those that the task lists."""
        task, requests = doc.task, doc.requests(doc.texts(), chat=False)
        for at, request in enumerate(requests):
            result = "A" if request.request_type == "generate_until" else (-1.0 - at, False)
            request.resps = [result] * (request.repeats or 1)
        said = task.higher_is_better()
        names = [label(metric, name) for name in filter_names(task) for metric in said]
        with suppress(Exception):  # Its scorer may not take such a result.
            names = list(self.item_values(doc, requests))
        return {x: said.get(x.partition(",")[0]) for x in names if self._is_mean(task, x)}

    def _is_mean(self, task: Any, name: str) -> bool:
        key = id(task.config), name.partition(",")[0]
        if key not in self._means:
            self._means[key] = False
            with suppress(Exception):  # It aggregates something other than numbers.
                # lm-eval takes the mean of a metric that the task doesn't list.
                aggregate = task.aggregation().get(key[1], mean)
                self._means[key] = is_a_mean(aggregate(list(_MADE_UP)), mean(_MADE_UP))
        return self._means[key]


@dataclasses.dataclass(frozen=True)
class _FixedSampler:
    """A sampler whose examples have been drawn already."""

    examples: list[Any]

    def sample(self, n: int, **_: Any) -> list[Any]:
        return self.examples[:n]


def _load(
    source: TaskSource, overrides: dict[str, Any], metadata: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    """Load a task, group or tag. Gives its name, and its tasks by theirs."""
    # Indexing all of lm-eval's tasks takes a while, so the likely folders are tried first.
    if source.file:
        searches = [([], False), ([source.file.parent], False), ([source.file.parent], True)]
    else:
        word = re.split(r"[\W_]", source.task)[0] or "_"
        folders = (list(STOCK_TASKS.glob(x)) for x in (f"{word}*/", f"*_{word}/", f"*/{word}/"))
        searches = [(next(filter(None, folders), []), False), ([], True)]
    for paths, everything in searches:
        manager = TaskManager(include_path=paths, include_defaults=everything, metadata=metadata)
        if found := build_tasks(manager, source.file or source.task, overrides, whole=everything):
            return found
    of_inspect = [
        name for task in stock_tasks() if task.harness == "inspect" for name in task.names
    ]
    names = {name: name for name in manager.all_tasks} | {
        name: f"inspect_evals/{name}"
        for name in of_inspect
        if "*" not in name and name not in manager.task_index
    }
    close = [names[name] for name in get_close_matches(source.task, names, n=4, cutoff=0.7)]
    hint = f"The nearest are {', '.join(close)}." if close else "`lm_eval ls tasks` lists them."
    raise InputError(f"lm-eval has no such task. {hint}")


def _refuse_unsweepable(name: str, task: Any) -> None:
    if not isinstance(task, ConfigurableTask):
        raise InputError(f"{name} is no ConfigurableTask, so its prompts can't be varied.")
    if task.config.unsafe_code:
        raise InputError(f"{name} runs code that the model writes, and so needs a sandbox.")
    if task.config.doc_to_image or task.config.doc_to_audio:
        raise InputError(f"{name} has more than text, which is all that is swept.")
    if task.OUTPUT_TYPE == "loglikelihood_rolling":
        raise InputError(f"{name} measures perplexity, which is no mean of a score for each item.")


def _as_written(doc: TaskDoc) -> AsWritten:
    requests, shots = doc.requests(doc.texts(), chat=False), doc.task.config.num_fewshot or 0
    if {request.request_type for request in requests} == {"loglikelihood"}:
        return AsWritten("logprob", shots)
    if len(requests) > 1:
        raise InputError("it makes several kinds of request for one item, which can't be swept.")
    given = requests[0].args[1]
    budget = next((given[name] for name in BUDGETS if name in given), None)
    temperature = float(given.get("temperature", 1.0 if given.get("do_sample") else 0.0))
    if not temperature or given.get("do_sample") is False:
        return AsWritten("freeform", shots, max_tokens=budget)
    filters = float(given.get("top_p", 1.0)), max(int(given.get("top_k", 0)), 0)
    return AsWritten("freeform", shots, temperature, *filters, budget)


def _settings_of(task: Any) -> dict[str, Any]:
    """A task's configuration, with its functions' source. Its rows are told apart one by one."""
    config = {k: v for k, v in task.dump_config().items() if k not in _WHERE_ROWS_ARE}
    return dict(as_json_value(config))


def are_letters(choices: Sequence[str]) -> bool:
    """Whether a task's choices are the labels of a list: A, B, C or (A), (B), (C)."""
    bare = "".join(choice.strip(" ().").upper() for choice in choices)
    return len(choices) > 1 and bare == ascii_uppercase[: len(choices)]


def places_in_list(choices: Sequence[str], options: Sequence[str]) -> list[int]:
    """The listed option that each choice names, by its letter or in words. Empty unless all do."""
    for names, known in (
        ([choice.strip(" ().").upper() for choice in choices], [*ascii_uppercase[: len(options)]]),
        ([choice.strip() for choice in choices], [*options]),
    ):
        if {*names} <= {*known}:
            return list(map(known.index, names))
    return []


def _lacks(docs: Sequence[TaskDoc]) -> Iterator[tuple[Feature, str]]:
    texts = [doc.texts()[0] for doc in docs]
    tasks = [doc.task for doc in docs]
    if any(task.multiple_input for task in tasks):
        yield from ((name, "each option has a prompt of its own") for name in AROUND_ONE_REPLY)
        return
    if not all(text.strip() for text in texts):
        yield "examples", "it scores sentences that follow no prompt"
        yield "reasoning", "it scores sentences that follow no prompt"
    if not any(map(listed_options, texts)):
        yield "order", "no options are listed"
    choices = [doc.choices for doc in docs]
    are_labels = len(set(map(tuple, choices))) == 1 or all(map(are_letters, choices))
    are_shown = all(
        all(x.strip() in text for x in offered) or places_in_list(offered, listed_options(text))
        for text, offered in zip(texts, choices, strict=True)
    )
    if any(task.OUTPUT_TYPE == "generate_until" for task in tasks):
        yield "other_path", "it has no candidates"
    elif any(task.OUTPUT_TYPE != "multiple_choice" for task in tasks) or not (
        are_labels or are_shown
    ):
        yield "other_path", "its prompt doesn't show the candidates"
    elif not all(set(task.aggregation()) & {"acc", "acc_norm"} for task in tasks):
        yield "other_path", "its scores need more than the chosen option"
    if any(task.config.gen_prefix for task in tasks):
        yield "server", "the task begins the model's reply, which a chat API doesn't allow"
    for task in (task for task in tasks if task.OUTPUT_TYPE == "generate_until"):
        if more := sorted(task.config.generation_kwargs.keys() - {"until", *SAMPLING, *BUDGETS}):
            yield "server", f"the task sets {more[0]}, which is no part of the chat API"
