"""How the scores' variance divides between models and set-ups (ANOVA), and the G coefficient."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations, combinations_with_replacement

import numpy as np
from scipy.linalg import qr
from scipy.special import factorial, fdtri

from safetyrepro.analysis.cells import ScoredCell
from safetyrepro.analysis.contrasts import TAIL, batches
from safetyrepro.analysis.evidence import random_numbers
from safetyrepro.analysis.figures import Interval, figure
from safetyrepro.analysis.grid import TIE_TOLERANCE, Grid
from safetyrepro.analysis.options import Options
from safetyrepro.analysis.results import Generalizability, Term, Variance
from safetyrepro.grouping import grouped
from safetyrepro.tables.configuration import Configuration, Level, varying_axes
from safetyrepro.tables.values import Flags, Floats, Indices

MAX_COLUMNS = 1_000
"""The widest design matrix that is fitted. The paper's has 43 columns."""
_MAX_ENTRIES = 20_000_000

Factors = tuple[str, ...]

_MODELS_FOR_INTERVAL = 3
_ALL_RESAMPLES_UP_TO = 8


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
            np.array([((effect - model) ** 2).sum(axis=(1, 2)) for model in effect])
            * (scores.size / effect.size)
            for effect in effects
        ]

    def _mean_squares(self, counts: Floats) -> list[Floats]:
        """Mean squares of the model, and its interaction with configurations, benchmarks, both."""
        return [
            ((counts @ distances) * counts).sum(axis=1)
            / (2 * self._models * (self._models - 1) * max(df, 1))
            for distances, df in zip(self._distances, self._dfs, strict=True)
        ]

    def components(self, counts: Floats) -> dict[str, Floats]:
        """The variances by resample, from expected mean squares. A factor of one level has none."""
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
        """G by resample, and NaN where nothing varies."""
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
        """An interval for G from the F distribution.

        It is Feldt's, which is exact for normal scores on one benchmark, or Satterthwaite's for
        more.
        """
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


def variance_shares(grids: Sequence[Grid]) -> Variance | None:
    """Type-II ANOVA of the free-form cells, with two-way interactions.

    None without two factors that vary, if all scores are equal, or past `MAX_COLUMNS`.
    """
    placed = [
        (grid.benchmark, cell)
        for grid in grids
        for cell in grid.flat_cells
        # The logprob path has no decoding, so its cells would unbalance the design.
        if str(cell.config.to_dict().get("scoring")).lower() != "logprob"
    ]
    factors = _factors(placed)
    scores = np.array([cell.score for _, cell in placed], dtype=np.float64)
    if len(factors) < 2 or np.ptp(scores) <= TIE_TOLERANCE * max(1, np.abs(scores).max()):
        return None
    terms = _type_two(scores - scores.mean(), factors)
    if not terms or not (total := math.fsum(term.sum_sq for term in terms)):
        return None
    shares = dict.fromkeys(["model", "implementation", "interaction", "residual"], 0.0)
    for term in terms:
        shares[_kind(term.factors)] = shares.get(_kind(term.factors), 0) + term.sum_sq / total
    return Variance(
        cells=len(scores),
        shares={kind: figure(share) for kind, share in shares.items()},
        terms=tuple(Term(term.factors, term.df, figure(term.sum_sq)) for term in terms),
    )


def eta_squared(grids: Sequence[Grid]) -> tuple[int, dict[str, float]] | None:
    """The number of observations, and the share of their variance that each factor explains.

    A cell given by counts is taken to be of right-or-wrong items. None if a cell has no n.
    """
    placed = [(grid, cell) for grid in grids for cell in grid.flat_cells]
    if any(
        not cell.n or (grid.scale.unit == "other" and not cell.records) for grid, cell in placed
    ):
        return None
    sizes = np.array([cell.n for _, cell in placed], dtype=np.float64)
    scores = np.array([cell.score for _, cell in placed], dtype=np.float64)
    within = math.fsum(
        float(cell.records.scores.var()) * n
        if cell.records
        else n * (score - grid.scale.low) * (grid.scale.high - score)
        for (grid, cell), n, score in zip(placed, sizes, scores, strict=True)
    )
    deviations = scores - np.average(scores, weights=sizes)
    total = within + float(sizes @ deviations**2)
    if total <= TIE_TOLERANCE**2:
        return None
    return int(sizes.sum()), {
        name: figure(
            (np.bincount(codes, sizes * deviations) ** 2 / np.bincount(codes, sizes)).sum() / total
        )
        for name, codes in _factors([(grid.benchmark, cell) for grid, cell in placed]).items()
    }


def generalizability(grids: Sequence[Grid], options: Options) -> Generalizability | None:
    """G: how much of the models' differences would stay on other configurations and benchmarks.

    The grids have the same models. It takes the configurations that they share.
    """
    named = [_by_setting(grid) for grid in grids]
    shared = set.intersection(*map(set, named))
    models = len(grids[0].models)
    if models < 2 or len(shared) * len(grids) < 2:
        return None
    parts = (
        grid.part(configs=map(by_setting.__getitem__, shared))
        for grid, by_setting in zip(grids, named, strict=True)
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


def _kind(factors: Factors) -> str:
    if len(factors) != 1:
        return "interaction" if factors else "residual"
    return factors[0] if factors[0] in ("model", "benchmark") else "implementation"


def _factors(placed: Sequence[tuple[str, ScoredCell]]) -> dict[str, Indices]:
    """Of the model, the axes and the benchmark, those that vary."""
    columns: dict[str, list[Level]] = {"model": [cell.model for _, cell in placed]}
    by_benchmark = grouped(placed, lambda entry: entry[0]).values()
    # An axis that only tells benchmarks apart, as `source` may, would take their variance.
    within = {
        x for members in by_benchmark for x in varying_axes(cell.config for _, cell in members)
    }
    for axis in filter(within.__contains__, varying_axes(cell.config for _, cell in placed)):
        columns[axis] = [cell.config.to_dict()[axis] for _, cell in placed]
    columns["benchmark"] = [benchmark for benchmark, _ in placed]
    factors = {}
    for name, levels in columns.items():
        code_of = {level: code for code, level in enumerate(dict.fromkeys(levels))}
        if len(code_of) > 1:
            factors[name] = np.array([code_of[level] for level in levels])
    return factors


def _type_two(scores: Floats, factors: Mapping[str, Indices]) -> list[Term]:
    """The ANOVA's terms. A sum of squares is what a term adds to all that don't contain it.

    statsmodels' `anova_lm` gets there by Wald tests, which fail if a combination of levels is
    absent or nothing is left over. Comparing fits gives the same figures, and holds there too.
    """
    terms: list[Factors] = [*combinations(factors, 1), *combinations(factors, 2)]
    # With two factors, their interaction gives every cell a parameter, and needs no fit.
    saturated = frozenset(terms) if len(factors) == 2 else None
    fitted = terms[:2] if saturated else terms
    width = sum(math.prod(int(factors[name].max()) for name in term) for term in fitted)
    if width > MAX_COLUMNS or width * len(scores) > _MAX_ENTRIES:
        return []
    columns = {term: _columns([factors[name] for name in term]) for term in fitted}

    @cache
    def left_over(included: frozenset[Factors]) -> tuple[int, float]:
        if included == saturated:
            return 0, 0.0
        return _fit(scores, [columns[term] for term in fitted if term in included])

    found = []
    for term in terms:
        others = frozenset(other for other in terms if not set(term) <= set(other))
        (df, sum_sq), (df_with, sum_sq_with) = left_over(others), left_over(others | {term})
        found.append(Term(term, df - df_with, max(0, sum_sq - sum_sq_with) if df > df_with else 0))
    return [*found, Term((), *left_over(frozenset(terms)))]


def _columns(factors: Sequence[Indices]) -> Flags:
    """An indicator for each combination of levels, but for the factors' first."""
    columns = np.ones((len(factors[0]), 1), dtype=np.bool_)
    for codes in factors:
        indicators = codes[:, None] == np.arange(1, codes.max() + 1)
        columns = (columns[:, :, None] & indicators[:, None, :]).reshape(len(codes), -1)
    return columns


def _fit(scores: Floats, columns: Sequence[Flags]) -> tuple[int, float]:
    """The residual's degrees of freedom and sum of squares."""
    design = np.hstack([np.ones((len(scores), 1)), *columns])
    triangle, order = qr(design, mode="r", pivoting=True)
    rank = int(np.count_nonzero(np.abs(np.diag(triangle)) > TIE_TOLERANCE))
    if rank == len(scores):
        return 0, 0.0
    independent = design[:, order[:rank]]
    residuals = scores - independent @ (np.linalg.pinv(independent) @ scores)
    return len(scores) - rank, float(residuals @ residuals)


def _by_setting(grid: Grid) -> dict[Configuration, Configuration]:
    """The configurations by all levels but `source`, in which benchmarks need not agree."""
    if "source" in grid.levels:
        return {config: config for config in grid.configs}
    return {config.without("source"): config for config in grid.configs}


def _interval(
    design: _Design, models: int, random: np.random.Generator, options: Options
) -> Interval:
    """An interval for G from resampling the models.

    Few models have few distinct resamples, so each is taken once, with its probability.
    """
    shares = np.full(models, 1 / models)
    if models <= _ALL_RESAMPLES_UP_TO:
        picks = combinations_with_replacement(range(models), models)
        counts = np.array([np.bincount(pick, minlength=models) for pick in picks])
        drawn = [counts]
        chances = math.factorial(models) / factorial(counts).prod(axis=1) / models**models
    else:
        sizes = [rows.stop - rows.start for rows in batches(options.resamples, models)]
        drawn = [random.multinomial(models, shares, size) for size in sizes]
        chances = np.full(options.resamples, 1 / options.resamples)
    g = np.hstack([design.coefficient(design.components(1.0 * batch)) for batch in drawn])
    # A resample of one model over and over tells no models apart.
    g = np.nan_to_num(g)
    order = np.argsort(g)
    return Interval.of(*g[order[np.searchsorted(np.cumsum(chances[order]), [TAIL, 1 - TAIL])]])
