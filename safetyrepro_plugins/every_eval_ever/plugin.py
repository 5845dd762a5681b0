"""Offers Every Eval Ever to `export --format`."""

from typing import Any

from safetyrepro.plugin import Exported, ExportFormat, hookimpl


@hookimpl
def safetyrepro_export_formats() -> list[ExportFormat]:
    settings = ("organization", "relationship", "availability", "model_ids")
    return [ExportFormat("eee", _write, settings=settings)]


def _write(*arguments: Any, **settings: Any) -> Exported:
    # Every harness loads this plugin, and only an export needs pandas.
    from safetyrepro_plugins.every_eval_ever.export import write_datastore

    return write_datastore(*arguments, **settings)
