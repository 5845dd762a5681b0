"""A spreadsheet's totals and failed formulas, which would pass for a model or a configuration."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from safetyrepro.analysis.table.columns import words_of
from safetyrepro.analysis.table.values import factorize, name_row
from safetyrepro.errors import InputError


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_SPREADS = _set("std sd stdev stddev stderr se sem ci variance deviation")
_TOTALS = _SPREADS - {"se", "sd", "ci"} | _set(
    "mean average averages avg total totals subtotal sum overall median "
    "gesamt summe mittelwert durchschnitt moyenne promedio"
)
# In a long table these are as likely to be levels: category=all, effort=max, language=sd.
_MARGINS = _SPREADS | _set("all min max minimum maximum best worst count")
_COMPARISONS = _set("diff difference delta gap spread range rank error")
_FILLERS = _set(
    "grand macro micro weighted standard dev of over across all the row rows model models "
    "score scores acc accuracy rate items runs seeds prompts templates configs"
)
# Settings whose levels are named for an operation, as in pooling=mean.
_OPERATIONS = ("pool", "norm", "reduc", "agg", "scoring", "metric", "stat", "effort", "ensembl")
_ERROR_VALUE = re.compile(r"\s*#(DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!|SPILL!|N/A)\s*")
_LONGEST_LABEL = 60


def refuse_summary_rows(table: pd.DataFrame, names: Iterable[str], *, wide: bool) -> None:
    for name in names:
        codes, distinct = factorize(table, name)
        operations = any(word.startswith(_OPERATIONS) for word in words_of(name))
        for code, label in enumerate(distinct):
            if not isinstance(label, str) or len(label) > _LONGEST_LABEL:
                continue
            if _ERROR_VALUE.fullmatch(label):
                problem = "is a spreadsheet's error value. Correct it."
            elif len(distinct) > 1 and not operations and _is_summary(name, label, wide=wide):
                problem = (
                    "looks like a summary of other rows. "
                    f"Remove the row, or give the {name} another name if it is a real one."
                )
            else:
                continue
            row = name_row(table.index, int(np.argmax(codes == code)))
            raise InputError(f'{row}: {name} "{label.strip()}" {problem}')


def passes_for_summary(name: str, label: str) -> bool:
    """For a name that is yet to be run, and that would stop the analysis afterwards."""
    return len(label) <= _LONGEST_LABEL and _is_summary(name, label, wide=False)


def refuse_summary_columns(models: Sequence[str]) -> None:
    for model in models:
        words = words_of(model)
        spread = len(words) > 1 and (words[-1] in _SPREADS | {"n"} or "ci" in words)
        if spread or _made_of(words, _TOTALS | _MARGINS | _COMPARISONS):
            raise InputError(
                f'column "{model}" looks like a summary, and would be ranked as a model. '
                "Remove it, or give it another name if it is a model."
            )


def _is_summary(name: str, label: str, *, wide: bool) -> bool:
    # Excel labels a subtotal "role Total".
    if name != "item" and label.rstrip().endswith((" Total", " Average")):
        return True
    words = words_of(label)
    return _made_of(words, _TOTALS) or (wide and _made_of(words, _MARGINS))


def _made_of(words: Sequence[str], known: frozenset[str]) -> bool:
    return not known.isdisjoint(words) and all(word in known or word in _FILLERS for word in words)
