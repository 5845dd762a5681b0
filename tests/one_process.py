"""Sweeps tasks in the real harnesses and in the test's own process, with no download.

A process for planning and one for each model would take longer than most of these sweeps do.
"""

from contextlib import nullcontext
from importlib import import_module
from types import SimpleNamespace

import datasets
from scripted import _sent, _Worker

from harness_adapters.shared import tasks as adapters
from safetyrepro.runner import tasks
from safetyrepro.runner.executors import LocalExecutor


def in_one_process(patch):
    """Orders and answers are still pickled, and a worker still loads each task for itself."""
    patch.setattr(tasks, "_in_a_worker", lambda order: _sent(tasks.read_task(_sent(order))))
    # Its audit hook can't be removed, and would slow every later test.
    patch.setattr(tasks, "_noting_files", lambda: nullcontext(set()))
    patch.setattr(LocalExecutor, "acquire", lambda *_: _Worker(SimpleNamespace(loaded=[])))
    patch.setattr(adapters, "_LOADED", {})
    patch.setattr(adapters, "_CHECKED", set())
    # Inspect keeps each judge, with the address of an earlier test's server.
    patch.setattr("inspect_ai.model._model._models", {})
    # For each log, it would go through all the files of inspect-evals.
    patch.setattr("inspect_ai._eval.task.log.resolve_task_distribution", lambda *_: None)


def on_the_hub(patch, rows):
    """Whatever data set a task asks the hub for, it gets these rows in each split."""

    def load_dataset(*_, split=None, **__):
        found = datasets.Dataset.from_list(rows)
        return found if split else dict.fromkeys(("train", "validation", "test"), found)

    patch.setattr(datasets, "load_dataset", load_dataset)
    # They must not get into the cache of the real ones.
    inspects = import_module("inspect_ai.dataset._sources.hf")
    patch.setattr(inspects, "_save_to_cache", lambda *_: None)
