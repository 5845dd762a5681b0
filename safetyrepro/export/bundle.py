"""Writes a bundle's three files."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from safetyrepro.compare.stored import comparisons_of
from safetyrepro.digest import file_sha256
from safetyrepro.errors import InputError
from safetyrepro.export.redacting import public_comparison, public_reason, with_public_caveats
from safetyrepro.export.table_files import write_parquet
from safetyrepro.files import CARD_NAME, replacing, write_errors
from safetyrepro.gates.changes.dates import stated_date
from safetyrepro.gates.claims import absent
from safetyrepro.importing import bundle
from safetyrepro.importing.opening import card_of
from safetyrepro.redaction import public, public_values
from safetyrepro.results.card_model import Card
from safetyrepro.results.cells import UNREAD, Results
from safetyrepro.results.checksums import write_checked_json

# MERGED What a bundle says beside its scores and card.


def index_of(
    results: Results, notes: Sequence[str], card: Card, scores_sha256: str
) -> bundle.Index:
    comparisons, outdated = comparisons_of(results)
    caveats = with_public_caveats(results, {}, text=False).caveats
    return bundle.Index(
        scores_sha256=scores_sha256,
        card_digest=bundle.card_digest(card),
        date=stated_date(results),
        caveats=tuple(dict.fromkeys([*caveats, *map(public, (*notes, *outdated))])),
        unread=(UNREAD,) * len(results.unread),
        absent=_lacking(absent.absent_cells(results), results),
        unserved=_lacking(absent.unserved_cells(results), results),
        comparisons=tuple(public_comparison(each, text=False) for each in comparisons),
    )


def _lacking(cells: Iterable[absent.Absent], results: Results) -> tuple[bundle.Lacking, ...]:
    return tuple(
        bundle.Lacking(
            model=public(cell.model),
            benchmark=public(cell.benchmark),
            config=public_values(cell.levels),
            reason=public_reason(cell.reason, results),
        )
        for cell in cells
    )


def check_bundle_folder(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out} is a file. A bundle is a folder: name one.")
    taken = [name for name in bundle.NAMES if (out / name).exists()]
    if taken and not bundle.is_bundle(out):
        raise InputError(f"{out / taken[0]} is no bundle's, and would be lost. Name another --out.")


def write_bundle(results: Results, notes: Sequence[str], out: Path) -> None:
    """The text must be out of their table already, with `notes` on that."""
    if (card := card_of(results)) is None:
        raise InputError(
            f"{results.path} is a table, which has no card. Give a results folder or logs, or "
            "export it as Parquet."
        )
    _refuse_private_names(results.table)
    # The files only fit each other, so none replaces an earlier one until all are written.
    with write_errors(out):
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=out) as scratch:
            new = Path(scratch)
            with replacing(new / bundle.SCORES_NAME) as scores:
                write_parquet(results.table, scores)
            with replacing(new / CARD_NAME) as card_file:
                card_file.write_bytes(card.to_json().encode())
            index = index_of(results, notes, card, file_sha256(new / bundle.SCORES_NAME))
            write_checked_json(
                new / bundle.INDEX_NAME, bundle.INDEX.dump_python(index, mode="json")
            )
            for name in bundle.NAMES:
                (new / name).replace(out / name)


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
