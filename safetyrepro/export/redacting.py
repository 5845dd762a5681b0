"""Results as they may be shared: with no key, no local path, and no words of a failure.

What a harness or a log says of a failure may quote an item or a reply, so without text none of it
is kept. With text, it loses only its keys and paths.
"""

import os
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace

import pandas as pd

from safetyrepro.analysis.comparisons import Absent, Attribution, Comparison
from safetyrepro.issues import Issue
from safetyrepro.redaction import public, public_values, without_keys
from safetyrepro.results.cells import Results
from safetyrepro.tables.columns import column_name
from safetyrepro.tables.rows import read_rows

_SKIPPED, _STOPPED = "skipped, because ", "it did not run"
_NO_RESULT = "it failed, was stopped, or shares no item with the others"


def with_public_names(
    table: pd.DataFrame, axes: Sequence[str] | None, *, only_keys: bool = False
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Names a table's models and levels as a card does, and says what each has become.

    With `only_keys`, a name that holds no key stays as it is.
    """
    renamed: dict[str, str] = {}
    named = ("model", *read_rows(table, axes).axes)
    for heading in (heading for heading in table if column_name(heading) in named):
        levels = list(dict.fromkeys(x for x in table[heading].tolist() if isinstance(x, str)))
        levels = [level for level in levels if not only_keys or without_keys(level) != level]
        shown = {level: public_values({str(heading): level}).popitem()[1] for level in levels}
        if changed := {level: name for level, name in shown.items() if name != level}:
            table = table.assign(**{str(heading): table[heading].astype(object).replace(changed)})
            renamed |= changed
    return table, renamed


def with_names(text: str, renamed: Mapping[str, str]) -> str:
    """Puts the public names into a text."""
    for name in sorted(renamed, key=len, reverse=True):
        text = text.replace(name, renamed[name])
    return text


def with_public_issues(results: Results, renamed: Mapping[str, str], *, text: bool) -> Results:
    """A copy whose issues name no path and no key, and without `text`, quote no log."""
    issues = list(results.issues)
    if text:
        # Where the logs lie is the user's own affair.
        named = (x.message.removeprefix(f"{results.path}{os.sep}") for x in issues)
        messages = [public(with_names(message, renamed)) for message in named]
        issues = [replace(x, where="", message=y) for x, y in zip(issues, messages, strict=True)]
    else:
        shown = (results.public_reason(with_names(x, renamed)) for x in results.brief_notes)
        issues = [Issue("public_note", "warning", "", note) for note in dict.fromkeys(shown)]
    copied = copy(results)
    copied.issues = results.issues if results.kind == "bundle" else tuple(issues)
    return copied


def with_records(results: Results, records: pd.DataFrame) -> Results:
    """A copy with another form of its records."""
    copied = copy(results)
    copied.records = records
    return copied


def public_comparison(found: Comparison | Absent, *, text: bool) -> Comparison | Absent:
    """What `compare` found, as it may be shared.

    Without text, diffs and disagreements stay as empty shells, since their number is a figure.
    """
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
        accounts={name: _public_account(x, text) for name, x in found.accounts.items()},
        stock_runs={name: replace(run, logs="") for name, run in found.stock_runs.items()},
    )
    if text:
        return found
    return replace(
        found,
        prompt_diffs=tuple(replace(x, item="", lines=()) for x in found.prompt_diffs),
        first_token_mismatch=None,
        disagreements=tuple(replace(x, item="", text="", answers={}) for x in found.disagreements),
    )


def _public_account(account: Attribution, text: bool) -> Attribution:
    steps = (
        replace(step, why_not_isolated=public(why) if text else _STOPPED)
        if (why := step.why_not_isolated or "").startswith(_STOPPED)
        else step
        for step in account.steps
    )
    return replace(account, steps=tuple(steps))
