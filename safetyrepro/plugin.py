"""All that a package needs in order to add benchmarks, templates or scorers. See `hookspecs`."""

from safetyrepro.datafiles import DataFile, fetch
from safetyrepro.hookspecs import hookimpl
from safetyrepro.interfaces.benchmark import Benchmark, ItemPool, Metric, Options, Rows, share
from safetyrepro.interfaces.items import Item, Outcome
from safetyrepro.interfaces.scorer import Scorer
from safetyrepro.interfaces.template import Template, Wording

__all__ = [
    "Benchmark",
    "DataFile",
    "Item",
    "ItemPool",
    "Metric",
    "Options",
    "Outcome",
    "Rows",
    "Scorer",
    "Template",
    "Wording",
    "fetch",
    "hookimpl",
    "share",
]
