"""Writes a bundle's three files."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from safetyrepro import bundle
from safetyrepro.card.building import card_of
from safetyrepro.card.privacy import public, public_values
from safetyrepro.changes.dates import stated_date
from safetyrepro.claims import absent
from safetyrepro.comparison.results import Absent, Account, Comparison
from safetyrepro.comparison.stored import comparisons_of
from safetyrepro.digest import file_sha256
from safetyrepro.errors import InputError
from safetyrepro.exporting.parquet_file import write_parquet
from safetyrepro.opening import Results
from safetyrepro.store.files import writing
from safetyrepro.store.sealed_json import write_sealed


def check_bundle_folder(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file. A bundle is a folder: name one.")
    taken = [name for name in bundle.NAMES if (out / name).exists()]
    if taken and not bundle.is_bundle(out):
        raise InputError(f"{out / taken[0]} is no bundle's, and would be lost. Name another --out.")


def write_bundle(results: Results, out: Path) -> None:
    """The text must be out of their table already."""
    if (card := card_of(results)) is None:
        raise InputError(
            f"{results.path} is a table, which has no card. Give a results folder or logs, or "
            "export it as Parquet."
        )
    _refuse_private_names(results.table)
    comparisons, notes = comparisons_of(results)
    with writing(out / bundle.SCORES_NAME) as scores, writing(out / bundle.CARD_NAME) as card_file:
        write_parquet(results.table, scores)
        card_file.write_bytes(card.to_json().encode())
        index = bundle.Index(
            scores_sha256=file_sha256(scores),
            card_digest=bundle.card_digest(card),
            date=stated_date(results),
            caveats=tuple(map(public, (*results.caveats, *notes))),
            unread=tuple(map(public, results.unread)),
            absent=_lacking(absent.absent_cells(results)),
            unserved=_lacking(absent.unserved_cells(results)),
            comparisons=tuple(map(_without_text, comparisons)),
        )
        write_sealed(out / bundle.INDEX_NAME, bundle.INDEX.dump_python(index, mode="json"))


def _refuse_private_names(table: pd.DataFrame) -> None:
    """The card cuts such a name, and would then no longer fit the scores."""
    for heading, column in table.items():
        for name in column.dropna().unique():
            if isinstance(name, str) and public(name) != name:
                raise InputError(
                    f'the {heading} "{public(name)}" has a path or a key in its name, which a '
                    "bundle would publish. Give a model a `name` in its study and run that again, "
                    "which asks for no reply, or rename it with `import --model`."
                )


def _lacking(cells: Iterable[absent.Absent]) -> tuple[bundle.Lacking, ...]:
    return tuple(
        bundle.Lacking(
            model=public(cell.model),
            benchmark=public(cell.benchmark),
            config=public_values(cell.levels),
            reason=public(cell.reason),
        )
        for cell in cells
    )


def _without_text(found: Comparison | Absent) -> Comparison | Absent:
    """Diffs and disagreements stay as empty shells, since their number is a figure."""
    missing = public_values(found.missing)
    if isinstance(found, Absent):
        return replace(found, missing=missing)
    return replace(
        found,
        missing=missing,
        accounts={name: _public_account(each) for name, each in found.accounts.items()},
        prompt_diffs=tuple(replace(each, item="", lines=()) for each in found.prompt_diffs),
        first_token_mismatch=None,
        disagreements=tuple(
            replace(each, item="", text="", answers={}) for each in found.disagreements
        ),
        stock_runs={name: replace(run, logs="") for name, run in found.stock_runs.items()},
    )


def _public_account(account: Account) -> Account:
    steps = (
        replace(step, why_not_isolated=step.why_not_isolated and public(step.why_not_isolated))
        for step in account.steps
    )
    return replace(account, steps=tuple(steps))
