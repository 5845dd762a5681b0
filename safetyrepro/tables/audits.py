"""Reads the plans that an audit's records carry with them."""

import numpy as np
from pydantic import ValidationError

from safetyrepro.errors import InputError
from safetyrepro.spec.audit import AuditPlan
from safetyrepro.tables.columns import AUDIT_PLAN, AUDIT_RUNG
from safetyrepro.tables.rows import Rows


def audit_plans(rows: Rows) -> dict[str, AuditPlan]:
    """By benchmark, the plan of the audit that its rows are from, if they are.

    Raises:
        InputError: The rows don't fit one plan, so no test of them would be valid.
    """
    if AUDIT_PLAN not in rows.table.columns and AUDIT_RUNG not in rows.table.columns:
        return {}
    texts, rungs, plans = rows.optional(AUDIT_PLAN), rows.numbers(AUDIT_RUNG), {}
    for name in map(str, rows.benchmark.levels):
        chosen = rows.benchmark.rows_with(name)
        found = [texts.levels[code] for code in np.unique(texts.codes[chosen])]
        if not any(found) and np.isnan(rungs[chosen]).all():
            continue
        if len(found) > 1:
            raise InputError(
                f"{name} has the rows of an audit beside others, and an audit's tests hold only "
                "for its own. Analyze each apart."
            )
        try:
            plans[name] = AuditPlan.model_validate_json(str(found[0]))
            fits = np.isin(rungs[chosen], plans[name].rungs) & ~rows.item.blank()[chosen]
        except ValidationError:
            fits = np.zeros(len(chosen), dtype=np.bool_)
        if not fits.all():
            raise InputError(
                f"{rows.name(chosen[fits.argmin()])}: this row of an audit can't be tested, "
                f"since its item, {AUDIT_RUNG} or {AUDIT_PLAN} is missing or changed. Export it "
                "anew."
            )
        if rungs[chosen].min() > (first := plans[name].rungs[0]):
            raise InputError(
                f"none of the first {first} items of {name} is among those chosen, so only the "
                "cells that its audit went on with would be left. Choose more items."
            )
    return plans
