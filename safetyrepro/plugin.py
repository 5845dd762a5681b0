"""All that a plugin needs. Every harness imports this as it starts, so its imports stay light."""

from safetyrepro.datafiles import DataFile, fetch
from safetyrepro.errors import InputError
from safetyrepro.spec.axis import Axis, Level, Setup
from safetyrepro.spec.backend import Backend, Job, Runtime, Session
from safetyrepro.spec.benchmark import Benchmark, ItemPool, Metric, Options, Rows, share
from safetyrepro.spec.export_format import Exported, ExportFormat
from safetyrepro.spec.harness import Harness
from safetyrepro.spec.items import Item, Outcome
from safetyrepro.spec.log_format import LogFormat
from safetyrepro.spec.models import Model, ModelEntry
from safetyrepro.spec.prompts import Message
from safetyrepro.spec.registry import hookimpl
from safetyrepro.spec.scorer import JudgedScorer, Reply, Score, Scorer
from safetyrepro.spec.template import Template, Wording

__all__ = [
    "Axis",
    "Backend",
    "Benchmark",
    "DataFile",
    "ExportFormat",
    "Exported",
    "Harness",
    "InputError",
    "Item",
    "ItemPool",
    "Job",
    "JudgedScorer",
    "Level",
    "LogFormat",
    "Message",
    "Metric",
    "Model",
    "ModelEntry",
    "Options",
    "Outcome",
    "Reply",
    "Rows",
    "Runtime",
    "Score",
    "Scorer",
    "Session",
    "Setup",
    "Template",
    "Wording",
    "fetch",
    "hookimpl",
    "share",
]
