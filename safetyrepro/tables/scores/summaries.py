"""A spreadsheet's totals and failed formulas, which would pass for a model or a configuration."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from safetyrepro.errors import InputError
from safetyrepro.tables.scores.columns import words_of
from safetyrepro.tables.scores.configuration import Level, describe_level
from safetyrepro.tables.scores.headings import word_set
from safetyrepro.tables.scores.values import Labels, group_numbers, name_row

_MEANS = (
    "mean average averages avg overall all total gesamt mittelwert durchschnitt moyenne promedio"
)
_STATISTICS = {
    "mean": _MEANS.split(),
    "sum": ["sum", "total", "totals", "subtotal", "summe", "gesamt"],
    "median": ["median"],
    "min": ["min", "minimum", "best", "worst"],
    "max": ["max", "maximum", "best", "worst"],
    "std": ["std", "sd", "stdev", "stddev", "deviation"],
}
"""With the words that may label each."""
_SUMMARIES = frozenset(word for words in _STATISTICS.values() for word in words)
_FILLERS = word_set(
    "grand macro micro weighted standard dev of over across the row rows model models benchmarks "
    "tasks score scores acc accuracy rate items runs seeds prompts templates configs"
)
_ERROR_VALUE = re.compile(r"#(DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!|SPILL!|N/A)")
_LONGEST_LABEL = 60


def names_a_summary(label: str) -> bool:
    words = set(words_of(label))
    return bool(words & _SUMMARIES) and words <= _SUMMARIES | _FILLERS


def refuse_summaries(
    index: "pd.Index[int]",
    keys: Mapping[str, Labels],
    score: NDArray[np.float64],
    n: NDArray[np.float64],
) -> None:
    """A name alone proves nothing, since a model may be called "average": the rows must show it."""
    for name, labels in keys.items():
        suspects = [level for level in labels.levels if _may_be_a_summary(level)]
        if not suspects:
            continue
        plain = ~labels.where(suspects.__contains__)
        others = [each for other, each in keys.items() if other != name]
        for level in suspects:
            own = labels.codes == labels.levels.index(level)
            if _ERROR_VALUE.fullmatch(str(level)):
                problem = "is a spreadsheet's error value. Correct it."
            elif plain.any() and (
                (level is not None and any(_blank_only_in(own, plain, each) for each in others))
                or _sums_up(str(level or "total"), own, plain, others, score, n)
            ):
                problem = (
                    "looks like a summary of other rows. "
                    f"Remove it, or give the {name} another name if it is a real one."
                )
            else:
                continue
            row = name_row(index, int(own.argmax()))
            raise InputError(f'{row}: {name} "{describe_level(level)}" {problem}')


def _may_be_a_summary(level: Level) -> bool:
    if not isinstance(level, str):
        return level is None
    # Excel labels a subtotal "role Total".
    return len(level) <= _LONGEST_LABEL and bool(
        names_a_summary(level)
        or level.endswith((" Total", " Average"))
        or _ERROR_VALUE.fullmatch(level)
    )


def _blank_only_in(own: NDArray[np.bool_], plain: NDArray[np.bool_], labels: Labels) -> bool:
    blank = labels.blank()
    return bool(blank[own].all() and not blank[plain].any())


def _sums_up(
    label: str,
    own: NDArray[np.bool_],
    plain: NDArray[np.bool_],
    others: list[Labels],
    score: NDArray[np.float64],
    n: NDArray[np.float64],
) -> bool:
    """Whether every `own` row has the statistic that `label` names, of the `plain` rows like it."""
    own, plain = own & ~np.isnan(score), plain & ~np.isnan(score)
    # A grand total is named in several columns, and sums over them all.
    alike = [each for each in others if np.isin(each.codes[own], each.codes[plain]).any()]
    groups = group_numbers([Labels.constant(None, len(score)), *alike])
    peers = pd.DataFrame({"score": score, "n": n, "successes": score * n})[plain]
    grouped = peers.groupby(groups[plain])
    # Scores that are all equal have themselves as their mean, whatever the rows are.
    if not (grouped["score"].nunique().reindex(groups[own]) > 1).any():
        return False
    known = score[~np.isnan(score)]
    decimals = next((x for x in range(6) if np.allclose(known, known.round(x), 0, 1e-9)), 6)
    rounding = min(10.0**-decimals, 0.01 if np.abs(score[plain]).max() <= 1 else 1) * 0.999
    named = [name for name, words in _STATISTICS.items() if set(words) & set(words_of(label))]
    candidates = [grouped["score"].agg(name) for name in named]
    if "mean" in named:
        candidates.append(grouped["successes"].sum() / grouped["n"].sum())
    if "std" in named:
        candidates.append(grouped["score"].std(ddof=0))
    return any(np.allclose(x.reindex(groups[own]), score[own], 0, rounding) for x in candidates)
