"""How the variance of the scores divides between the model and the way that it is evaluated."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import qr

from safetyrepro.analysis.cells import Cell
from safetyrepro.analysis.grid import TIE_TOLERANCE, Grid
from safetyrepro.analysis.results import Term, Variance, figure
from safetyrepro.grouping import grouped
from safetyrepro.tables.scores.configuration import Level, varying_axes

MAX_COLUMNS = 1_000
"""Of the design matrix. The paper's has 43."""
_MAX_ENTRIES = 20_000_000

Factors = tuple[str, ...]
Codes = NDArray[np.intp]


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


def _kind(factors: Factors) -> str:
    if len(factors) != 1:
        return "interaction" if factors else "residual"
    return factors[0] if factors[0] in ("model", "benchmark") else "implementation"


def _factors(placed: Sequence[tuple[str, Cell]]) -> dict[str, Codes]:
    """Of the model, the axes and the benchmark, those that vary."""
    columns: dict[str, list[Level]] = {"model": [cell.model for _, cell in placed]}
    by_benchmark = grouped(placed, lambda each: each[0]).values()
    # An axis that only tells benchmarks apart, as `source` may, would take their variance.
    within = {x for own in by_benchmark for x in varying_axes(cell.config for _, cell in own)}
    for axis in filter(within.__contains__, varying_axes(cell.config for _, cell in placed)):
        columns[axis] = [cell.config.to_dict()[axis] for _, cell in placed]
    columns["benchmark"] = [benchmark for benchmark, _ in placed]
    factors = {}
    for name, levels in columns.items():
        code_of = {level: code for code, level in enumerate(dict.fromkeys(levels))}
        if len(code_of) > 1:
            factors[name] = np.array([code_of[level] for level in levels])
    return factors


def _type_two(scores: NDArray[np.float64], factors: Mapping[str, Codes]) -> list[Term]:
    """A term's sum of squares is what it adds to all the terms that don't contain it.

    statsmodels' `anova_lm` gets there by Wald tests, which fail if a combination of levels is
    absent or nothing is left over. Comparing its fits gives the same figures, and holds there too.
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
        others = frozenset(each for each in terms if not set(term) <= set(each))
        (df, sum_sq), (df_with, sum_sq_with) = left_over(others), left_over(others | {term})
        found.append(Term(term, df - df_with, max(0, sum_sq - sum_sq_with) if df > df_with else 0))
    return [*found, Term((), *left_over(frozenset(terms)))]


def _columns(factors: Sequence[Codes]) -> NDArray[np.bool_]:
    """An indicator for each combination of levels, but for the factors' first."""
    columns = np.ones((len(factors[0]), 1), dtype=np.bool_)
    for codes in factors:
        indicators = codes[:, None] == np.arange(1, codes.max() + 1)
        columns = (columns[:, :, None] & indicators[:, None, :]).reshape(len(codes), -1)
    return columns


def _fit(scores: NDArray[np.float64], columns: Sequence[NDArray[np.bool_]]) -> tuple[int, float]:
    """The residual's degrees of freedom and sum of squares."""
    # Slow to import, and not every table needs it.
    from statsmodels.regression.linear_model import OLS

    design = np.hstack([np.ones((len(scores), 1)), *columns])
    triangle, order = qr(design, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(np.diag(triangle)) > TIE_TOLERANCE)
    if rank == len(scores):
        return 0, 0.0
    fit = OLS(scores, design[:, order[:rank]], hasconst=True).fit()
    return len(scores) - int(rank), float(fit.ssr)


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
