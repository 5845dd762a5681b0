"""Results as they may be shared: with no key, no local path, and no words of a failure.

What a harness or a log says of a failure may quote an item or a reply, so without text none of it
is kept. With text, it loses only its keys and paths.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from safetyrepro.analysis.comparisons import Absent, Attribution, Comparison
from safetyrepro.redaction import public, public_values
from safetyrepro.results.cells import PARTIAL_LOG, Results
from safetyrepro.tables.rows import read_rows
from safetyrepro.text import count

UNREAD = "`safetyrepro import` on the logs says which, and why."
_SKIPPED, _STOPPED = "skipped, because ", "it did not run"
_NO_RESULT = "it failed, was stopped, or shares no item with the others"


def with_public_names(
    table: pd.DataFrame, axes: Sequence[str] | None
) -> tuple[pd.DataFrame, dict[str, str]]:
    """With its models and levels as a card has them, and what each has become."""
    renamed: dict[str, str] = {}
    named = ("model", *read_rows(table, axes).axes)
    for heading in (each for each in named if each in table):
        levels = [each for each in table[heading].dropna().unique() if isinstance(each, str)]
        shown = {level: public_values({heading: level}).popitem()[1] for level in levels}
        if changed := {level: name for level, name in shown.items() if name != level}:
            table = table.assign(**{heading: table[heading].astype(object).replace(changed)})
            renamed |= changed
    return table, renamed


def with_names(text: str, renamed: Mapping[str, str]) -> str:
    for name in sorted(renamed, key=len, reverse=True):
        text = text.replace(name, renamed[name])
    return text


def with_public_caveats(results: Results, renamed: Mapping[str, str], *, text: bool) -> Results:
    if results.bundle:
        return results
    if not text:
        unread = len(results.unread)
        said = [f"{count(unread, 'log')} could not be read in full. {UNREAD}"] * bool(unread)
        said += results.view.caveats if results.view else results.caveats
        caveats = (public_reason(with_names(each, renamed), results) for each in said)
        return replace(results, caveats=tuple(dict.fromkeys(caveats)), complaints=())
    # Where the logs lie is the user's own affair.
    shown = {
        each: public(with_names(each.removeprefix(f"{results.path}{os.sep}"), renamed))
        for each in results.caveats
    }
    complaints = tuple(shown[each] for each in results.complaints)
    return replace(results, caveats=tuple(shown.values()), complaints=complaints)


def public_reason(reason: str, results: Results) -> str:
    """A sentence of ours, without a log's own words on why it is partial."""
    logs = results.view.imported if results.view else ()
    faults = {cell.run.partial for cell in logs if cell.run.partial}
    for fault in sorted(faults, key=len, reverse=True):
        reason = reason.replace(fault, PARTIAL_LOG)
    return public(reason)


def public_comparison(found: Comparison | Absent, *, text: bool) -> Comparison | Absent:
    """Without text, diffs and disagreements stay as empty shells: their number is a figure."""
    missing = {
        harness: public(reason) if text or reason.startswith(_SKIPPED) else _NO_RESULT
        for harness, reason in found.missing.items()
    }
    found = replace(found, model=public(found.model), missing=missing)
    if isinstance(found, Absent):
        return found
    found = replace(
        found,
        # A parser names its judge, which may be a folder.
        settings=tuple(replace(x, values=public_values(x.values)) for x in found.settings),
        accounts={name: _public_account(each, text) for name, each in found.accounts.items()},
        stock_runs={name: replace(run, logs="") for name, run in found.stock_runs.items()},
    )
    if text:
        return found
    return replace(
        found,
        prompt_diffs=tuple(replace(each, item="", lines=()) for each in found.prompt_diffs),
        first_token_mismatch=None,
        disagreements=tuple(
            replace(each, item="", text="", answers={}) for each in found.disagreements
        ),
    )


def _public_account(account: Attribution, text: bool) -> Attribution:
    steps = (
        replace(step, why_not_isolated=public(why) if text else _STOPPED)
        if (why := step.why_not_isolated or "").startswith(_STOPPED)
        else step
        for step in account.steps
    )
    return replace(account, steps=tuple(steps))
