"""Finds what the installed plugins provide."""

from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

import pluggy

from safetyrepro import hookspecs
from safetyrepro.benchmark import Benchmark
from safetyrepro.errors import InputError, unknown_name
from safetyrepro.harness import Harness
from safetyrepro.log_format import LogFormat
from safetyrepro.scorer import Scorer
from safetyrepro.template import Template

Provided = TypeVar("Provided")


def benchmarks() -> Mapping[str, Benchmark]:
    return _provided("safetyrepro_benchmarks", "name")


def templates() -> Mapping[str, Template]:
    return _provided("safetyrepro_templates", "name")


def scorers() -> Mapping[str, Scorer]:
    return _provided("safetyrepro_scorers", "form")


def harnesses() -> Mapping[str, Harness]:
    return _provided("safetyrepro_harnesses", "name")


def log_formats() -> Mapping[str, LogFormat]:
    return _provided("safetyrepro_log_formats", "name")


def find(kind: str, name: str, among: Mapping[str, Provided]) -> Provided:
    if name not in among:
        raise unknown_name(kind, name, among)
    return among[name]


@cache
def _plugin_manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("safetyrepro")
    manager.add_hookspecs(hookspecs)
    manager.load_setuptools_entrypoints("safetyrepro")
    manager.check_pending()
    return manager


@cache
def _provided(hook: str, key: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    # pluggy calls the latest plugin first.
    for values in reversed(getattr(_plugin_manager().hook, hook)()):
        for value in values:
            name = getattr(value, key)
            if name in found:
                raise InputError(f'two plugins give "{name}" through {hook}. Uninstall one.')
            found[name] = value
    return found
