"""All that a plugin needs. Every harness imports this as it starts, so its imports stay light."""

from safetyrepro.datafiles import DataFile
from safetyrepro.datafiles import fetch
from safetyrepro.errors import InputError
from safetyrepro.spec.axis import Axis
from safetyrepro.spec.axis import Level
from safetyrepro.spec.axis import Setup
from safetyrepro.spec.backend import Backend
from safetyrepro.spec.backend import Job
from safetyrepro.spec.backend import Runtime
from safetyrepro.spec.backend import Session
from safetyrepro.spec.benchmark import Benchmark
from safetyrepro.spec.benchmark import ItemPool
from safetyrepro.spec.benchmark import Metric
from safetyrepro.spec.benchmark import Options
from safetyrepro.spec.benchmark import Rows
from safetyrepro.spec.benchmark import share
from safetyrepro.spec.export_format import Exported
from safetyrepro.spec.export_format import ExportFormat
from safetyrepro.spec.harness import Harness
from safetyrepro.spec.items import Item
from safetyrepro.spec.items import Outcome
from safetyrepro.spec.log_format import LogFormat
from safetyrepro.spec.models import Model
from safetyrepro.spec.models import ModelEntry
from safetyrepro.spec.prompts import Message
from safetyrepro.spec.registry import hookimpl
from safetyrepro.spec.scorer import Scorer
from safetyrepro.spec.template import Template
from safetyrepro.spec.template import Wording
from safetyrepro.spec.scorer import JudgedScorer
from safetyrepro.spec.scorer import Reply
from safetyrepro.spec.scorer import Score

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
