"""All that a plugin needs. Every harness imports this as it starts, so its imports stay light."""

from safetyrepro.datafiles import DataFile, fetch
from safetyrepro.spec.axis import Axis, Level, Setup
from safetyrepro.spec.benchmark import Benchmark, ItemPool, Metric, Options, Rows, share
from safetyrepro.spec.harness import Harness
from safetyrepro.spec.items import Item, Outcome
from safetyrepro.spec.log_format import LogFormat
from safetyrepro.spec.prompts import Message
from safetyrepro.spec.registry import hookimpl
from safetyrepro.spec.scorer import Scorer
from safetyrepro.spec.template import Template, Wording

__all__ = [
    "Axis",
    "Benchmark",
    "DataFile",
    "Harness",
    "Item",
    "ItemPool",
    "Level",
    "LogFormat",
    "Message",
    "Metric",
    "Options",
    "Outcome",
    "Rows",
    "Scorer",
    "Setup",
    "Template",
    "Wording",
    "fetch",
    "hookimpl",
    "share",
]
