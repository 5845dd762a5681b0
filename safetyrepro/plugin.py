"""All that a package needs in order to add benchmarks, templates or scorers. See `hookspecs`."""

from safetyrepro.datafiles import DataFile, fetch
from safetyrepro.spec.benchmark import Benchmark, ItemPool, Metric, Options, Rows, share
from safetyrepro.spec.hookspecs import hookimpl
from safetyrepro.spec.items import Item, Outcome
from safetyrepro.spec.scorer import Scorer
from safetyrepro.spec.template import Template, Wording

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
