"""G: how much of the models' differences would stay on other configurations and benchmarks."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import fdtri
from scipy.stats import multinomial

from safetyrepro.analysis.grid import TIE_TOLERANCE, Grid
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.results import Generalizability, Interval, figure
from safetyrepro.analysis.uncertainty.evidence import TAIL, batches
from safetyrepro.analysis.uncertainty.sources import random_numbers
from safetyrepro.analysis.uncertainty.tails import Floats
from safetyrepro.tables.scores.configuration import Configuration

_MODELS_FOR_INTERVAL = 3
_ALL_RESAMPLES_UP_TO = 8


def generalizability(grids: Sequence[Grid], options: Options) -> Generalizability | None:
    """The grids have the same models. It takes the configurations that they share."""
    named = [_by_setting(grid) for grid in grids]
    shared = set.intersection(*map(set, named))
    models = len(grids[0].models)
    if models < 2 or len(shared) * len(grids) < 2:
        return None
    parts = (
        grid.part(configs=map(own.__getitem__, shared))
        for grid, own in zip(grids, named, strict=True)
    )
    design = _Design(np.stack([part.scores for part in parts], axis=-1))
    components = design.components(np.ones((1, models)))
    (g,) = design.coefficient(components)

    interval = None
    if models >= _MODELS_FOR_INTERVAL and not np.isnan(g):
        name = grids[0].benchmark if len(grids) == 1 else ""
        interval = _interval(design, models, random_numbers(options.seed, name, "models"), options)
    return Generalizability(
        g=None if np.isnan(g) else figure(g),
        interval=interval,
        f_interval=None if np.isnan(g) else design.f_interval(),
        components={name: figure(values[0]) for name, values in components.items()},
        configs=len(shared),
        benchmarks=len(grids),
    )


def _by_setting(grid: Grid) -> dict[Configuration, Configuration]:
    """Where a benchmark's items come from is no part of the set-up that benchmarks share."""
    if "source" in grid.levels:
        return {config: config for config in grid.configs}
    return {config.without("source"): config for config in grid.configs}


def _interval(
    design: "_Design", models: int, random: np.random.Generator, options: Options
) -> Interval:
    """Few models have few distinct resamples, so each is taken once, with its probability."""
    shares = np.full(models, 1 / models)
    if models <= _ALL_RESAMPLES_UP_TO:
        picks = combinations_with_replacement(range(models), models)
        counts = np.array([np.bincount(each, minlength=models) for each in picks])
        drawn, chances = [counts], multinomial.pmf(counts, models, shares)
    else:
        sizes = [rows.stop - rows.start for rows in batches(options.resamples, models)]
        drawn = [random.multinomial(models, shares, size) for size in sizes]
        chances = np.full(options.resamples, 1 / options.resamples)
    g = np.hstack([design.coefficient(design.components(1.0 * each)) for each in drawn])
    # A resample of one model over and over tells no models apart.
    g = np.nan_to_num(g)
    order = np.argsort(g)
    return Interval.of(*g[order[np.searchsorted(np.cumsum(chances[order]), [TAIL, 1 - TAIL])]])


class _Design:
    """Scores by model, configuration and benchmark, with every factor random."""

    def __init__(self, scores: Floats) -> None:
        self._models, self._configs, self._benchmarks = scores.shape
        configs, benchmarks = self._configs - 1, self._benchmarks - 1
        self._dfs = [1, configs, benchmarks, configs * benchmarks]
        self._nothing = (TIE_TOLERANCE * max(1, np.abs(scores).max())) ** 2
        scores = scores - scores.mean(axis=0)
        means = scores.mean(axis=(1, 2), keepdims=True)
        by_config = scores.mean(axis=2, keepdims=True) - means
        by_benchmark = scores.mean(axis=1, keepdims=True) - means
        effects = [means, by_config, by_benchmark, scores - means - by_config - by_benchmark]
        # A resample's sums of squares follow from the distances between the models' effects.
        self._distances = [
            squareform(pdist(effect.reshape(self._models, -1), "sqeuclidean"))
            * (scores.size / effect.size)
            for effect in effects
        ]

    def _mean_squares(self, counts: Floats) -> list[Floats]:
        """Of the model, and of its interaction with configurations, benchmarks and both."""
        return [
            ((counts @ distances) * counts).sum(axis=1)
            / (2 * self._models * (self._models - 1) * max(df, 1))
            for distances, df in zip(self._distances, self._dfs, strict=True)
        ]

    def components(self, counts: Floats) -> dict[str, Floats]:
        """By resample, from the expected mean squares. A factor with one level has none."""
        configs, benchmarks = self._configs, self._benchmarks
        model, by_config, by_benchmark, residual = self._mean_squares(counts)
        found = {"model": (model - by_config - by_benchmark + residual) / (configs * benchmarks)}
        if configs > 1:
            found["model_config"] = (by_config - residual) / benchmarks
        if benchmarks > 1:
            found["model_benchmark"] = (by_benchmark - residual) / configs
        if configs > 1 and benchmarks > 1:
            found["model_config_benchmark"] = residual
        return found

    def coefficient(self, components: dict[str, Floats]) -> Floats:
        """NaN where nothing varies."""
        levels = {
            "model": 1,
            "model_config": self._configs,
            "model_benchmark": self._benchmarks,
            "model_config_benchmark": self._configs * self._benchmarks,
        }
        parts = [np.maximum(values, 0) / levels[name] for name, values in components.items()]
        total = np.sum(parts, axis=0)
        g: Floats = parts[0] / np.where(total > self._nothing, total, np.nan)
        return g

    def f_interval(self) -> Interval:
        """Feldt's, which is exact for normal scores on one benchmark. Satterthwaite's for more."""
        squares = np.ravel(self._mean_squares(np.ones((1, self._models))))
        model, by_config, by_benchmark, residual = squares
        error = max(by_config, residual) + max(by_benchmark, residual) - residual
        signal = model - (by_config + by_benchmark - residual) + error
        if error <= self._nothing or signal <= 0:
            return Interval.of(*[signal > 0] * 2)
        dfs = (self._models - 1) * np.maximum(self._dfs[1:], 1)
        df = 1 / ((squares[1:] / error) ** 2 / dfs).sum()
        quantiles = fdtri(self._models - 1, max(df, 1), [1 - TAIL, TAIL])
        return Interval.of(*np.clip(1 - quantiles * error / signal, 0, 1))
