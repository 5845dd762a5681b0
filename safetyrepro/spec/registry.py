"""Finds what the installed plugins provide."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import Any, TypeVar

import pluggy

from safetyrepro.errors import InputError, unknown_name
from safetyrepro.spec import hookspecs
from safetyrepro.spec.benchmark import Benchmark
from safetyrepro.spec.harness import Harness
from safetyrepro.spec.log_format import LogFormat
from safetyrepro.spec.plugin_faults import blaming, check_provided
from safetyrepro.spec.scorer import Scorer
from safetyrepro.spec.template import Template
from safetyrepro.spec.wording_checks import scorers_by_key

Provided = TypeVar("Provided")


def benchmarks() -> Mapping[str, Benchmark]:
    return _provided("safetyrepro_benchmarks", "name", Benchmark)


def templates() -> Mapping[str, Template]:
    return _provided("safetyrepro_templates", "name", Template)


def scorers() -> Mapping[str, Scorer]:
    return _provided("safetyrepro_scorers", "form", Scorer)


def harnesses() -> Mapping[str, Harness]:
    return _provided("safetyrepro_harnesses", "name", Harness)


def log_formats() -> Mapping[str, LogFormat]:
    return _provided("safetyrepro_log_formats", "name", LogFormat)


def find(kind: str, name: str, among: Mapping[str, Provided]) -> Provided:
    if name not in among:
        raise unknown_name(kind, name, among)
    return among[name]


@cache
def _plugin_manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("safetyrepro")
    manager.add_hookspecs(hookspecs)
    # pluggy's own loader passes over a plugin whose entry point has the name of another's.
    for entry in entry_points(group="safetyrepro"):
        name = f'"{entry.name}" of {entry.dist.name if entry.dist else entry.module}'
        with blaming(name):
            plugin = entry.load()
            manager.register(plugin, name)
            manager.check_pending()
            if not manager.get_hookcallers(plugin):
                raise InputError("it marks no function with @hookimpl.")
    return manager


@cache
def _provided(hook: str, key: str, kind: type) -> dict[str, Any]:
    found: dict[str, Any] = {}
    givers: dict[str, str] = {}
    # Outside the loop, where a fault of theirs would be laid at another plugin's door.
    by_key = _scorers_for(kind)
    for each in getattr(_plugin_manager().hook, hook).get_hookimpls():
        with blaming(each.plugin_name):
            values = list(each.function() or ())
            for value in values:
                check_provided(value, kind, by_key)
        for value in values:
            name = getattr(value, key)
            if name in found:
                raise InputError(
                    f'two plugins give "{name}" through {hook}: {givers[name]} and '
                    f"{each.plugin_name}. Rename it in one, or uninstall one."
                )
            found[name], givers[name] = value, each.plugin_name
    return found


def _scorers_for(kind: type) -> Mapping[str, Scorer]:
    if kind is Template:
        return scorers_by_key(benchmarks(), scorers())
    return scorers() if kind is Benchmark else {}
