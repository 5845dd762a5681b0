"""How large a benchmark may be. Every pair of models is compared in every configuration."""

from math import comb

from safetyrepro.errors import InputError

MAX_MODELS = 500
MAX_CONFIGS = 5_000
MAX_COMPARISONS = 2_000_000
"""Pairs of models × configurations."""
MAX_TOTALS = 100_000_000
"""Cells × clusters of items."""

_CURE = "Choose a part with --where, or list fewer axes with --axes."


def check_grid(models: int, configs: int) -> None:
    if models > MAX_MODELS:
        raise InputError(f"{models:,} models are more than the limit of {MAX_MODELS}. {_CURE}")
    if configs > MAX_CONFIGS:
        raise InputError(
            f"{configs:,} configurations are more than the limit of {MAX_CONFIGS:,}. {_CURE} "
            "If a column names the items, map it with --column item=NAME."
        )
    if comb(models, 2) * configs > MAX_COMPARISONS:
        raise InputError(
            f"{comb(models, 2):,} pairs of models in {configs:,} configurations are more than the "
            f"limit of {MAX_COMPARISONS:,} comparisons. {_CURE}"
        )


def check_clusters(cells: int, clusters: int) -> None:
    if cells * clusters > MAX_TOTALS:
        raise InputError(
            f"{cells:,} cells × {clusters:,} items or clusters are more than the limit of "
            f"{MAX_TOTALS:,}. Give an item the same name in every cell, or choose a part with "
            "--where."
        )
