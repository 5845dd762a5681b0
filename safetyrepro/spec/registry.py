"""Finds what the installed plugins provide. The built-ins use these hooks and no others.

A plugin names a module under the `safetyrepro` entry-point group, and marks its functions:

    from safetyrepro.plugin import hookimpl

    @hookimpl
    def safetyrepro_benchmarks():
        return [MY_BENCHMARK]

A new type of plugin is a class with a `name`, a line in `HOOKS` and a function like `benchmarks`.
If the class has a `validate` method, that is called once, and raises `InputError` for a fault.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar

import pluggy

from safetyrepro.errors import InputError, unknown_name

if TYPE_CHECKING:
    from safetyrepro.spec.axis import Axis
    from safetyrepro.spec.backend import Backend
    from safetyrepro.spec.benchmark import Benchmark
    from safetyrepro.spec.export_format import ExportFormat
    from safetyrepro.spec.harness import Harness
    from safetyrepro.spec.log_format import LogFormat
    from safetyrepro.spec.scorer import Scorer
    from safetyrepro.spec.template import Template

HOOKS = {
    "safetyrepro_benchmarks": "Benchmark",
    "safetyrepro_templates": "Template",
    "safetyrepro_scorers": "Scorer",
    "safetyrepro_axes": "Axis",
    "safetyrepro_backends": "Backend",
    "safetyrepro_harnesses": "Harness",
    "safetyrepro_log_formats": "LogFormat",
    "safetyrepro_export_formats": "ExportFormat",
}
"""Each hook, with the class in `safetyrepro.plugin` of which it returns a list."""

hookimpl = pluggy.HookimplMarker("safetyrepro")
"""Marks a plugin's function, which has the name of one of the `HOOKS`."""

Provided = TypeVar("Provided")


class PluginError(InputError):
    """The error for a broken plugin. Going on without it would change a study without a word."""


def benchmarks() -> Mapping[str, "Benchmark"]:
    return _provided("safetyrepro_benchmarks")


def templates() -> Mapping[str, "Template"]:
    return _provided("safetyrepro_templates")


def scorers() -> Mapping[str, "Scorer"]:
    """The scorers, by the form of item that each scores."""
    return _provided("safetyrepro_scorers")


@cache
def axes() -> Mapping[str, "Axis"]:
    """The axes by name, in the order in which they apply."""
    found = _provided("safetyrepro_axes").values()
    return {axis.name: axis for axis in sorted(found, key=lambda axis: (axis.position, axis.name))}


def backends() -> Mapping[str, "Backend[Any]"]:
    return _provided("safetyrepro_backends")


def harnesses() -> Mapping[str, "Harness"]:
    return _provided("safetyrepro_harnesses")


def log_formats() -> Mapping[str, "LogFormat"]:
    return _provided("safetyrepro_log_formats")


def export_formats() -> Mapping[str, "ExportFormat"]:
    return _provided("safetyrepro_export_formats")


def find(kind: str, name: str, among: Mapping[str, Provided]) -> Provided:
    """Look a name up, or raise an error that suggests the nearest one."""
    if name not in among:
        raise unknown_name(kind, name, among)
    return among[name]


def check_name(name: str) -> None:
    """Refuse a name that could not be part of a task's name."""
    if not re.fullmatch("[a-z0-9_]+", name):
        raise InputError(
            f'the name "{name}" goes into task names, so it may have only lower-case letters, '
            'digits and "_".'
        )


@cache
def _plugin_manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("safetyrepro")
    # pluggy's own loader passes over a plugin whose entry point has the name of another's.
    for entry in entry_points(group="safetyrepro"):
        name = f'"{entry.name}" of {entry.dist.name if entry.dist else entry.module}'
        with blaming(name):
            plugin = entry.load()
            manager.register(plugin, name)
            if not (hooks := manager.get_hookcallers(plugin)):
                raise InputError("it marks no function with @hookimpl.")
            for hook in hooks:
                find("hook", hook.name, HOOKS)
    return manager


@cache
def _provided(hook: str) -> dict[str, Any]:
    # Found by name, so that the module of a plugin type may itself import this one.
    kind = resolve_name(f"safetyrepro.plugin:{HOOKS[hook]}")
    key = "form" if hook == "safetyrepro_scorers" else "name"
    caller = getattr(_plugin_manager().hook, hook, None)
    found: dict[str, Any] = {}
    givers: dict[str, str] = {}
    for implementation in caller.get_hookimpls() if caller else ():
        plugin = implementation.plugin_name
        with blaming(plugin):
            named = [
                (getattr(_checked(value, kind), key), value)
                for value in implementation.function() or ()
            ]
        for name, value in named:
            if name in found:
                raise PluginError(
                    f'two plugins give "{name}" through {hook}: {givers[name]} and {plugin}. '
                    "Rename it in one, or uninstall one."
                )
            found[name], givers[name] = value, plugin
    return found


def _checked(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise InputError(f"it gives a {type(value).__name__} in place of a {kind.__name__}.")
    if validate := getattr(value, "validate", None):
        validate()
    return value


@contextmanager
def blaming(plugin: str) -> Iterator[None]:
    """Turn any error raised inside into one line that names the plugin."""
    try:
        yield
    except PluginError:  # Another plugin's fault, met while this one's values were checked.
        raise
    except Exception as error:
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        cause = " ".join(str(error).split()).removesuffix(".")
        raise PluginError(
            f"the plugin {plugin} is broken: {kind}{cause}. Mend or uninstall it."
        ) from error
