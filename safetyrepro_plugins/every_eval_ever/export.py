"""Writes results as the datastore's files, into a folder that may be a clone of the datastore."""

import json
import re
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath

import pandas as pd

from safetyrepro.analysis.options import Options
from safetyrepro.digest import file_sha256
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.files import write_errors, write_out, writing
from safetyrepro.grouping import grouped
from safetyrepro.redaction import public
from safetyrepro.results.cells import Results
from safetyrepro.spec.export_format import Exported
from safetyrepro.spec.registry import find
from safetyrepro.text import count, some_of
from safetyrepro_plugins.every_eval_ever.cells import ExportedCell, exported_cells
from safetyrepro_plugins.every_eval_ever.documents import (
    MODEL_ID,
    UNKNOWN,
    Heading,
    Publisher,
    aggregate,
    instance_lines,
)

SCHEMA_VERSION = "0.3.0"
LISTING = ".safetyrepro-export"
"""Has the hash of each file of the last export, so that the next removes those and no others."""

_CHOICES = {
    "relationship": ("first_party", "third_party", "collaborative", "other"),
    "availability": ("open_weights", "closed_weights"),
}
_OUR_NAME = re.compile(r"data(/(?!\.\.?/)[^/\\]+){3}/[0-9a-f-]{36}(\.json|_samples\.jsonl)")
_UNPORTABLE = re.compile(r"[^\w.@+=,()-]|^\.|\.$", re.ASCII)
_LONGEST_NAME = 120


def write_datastore(
    results: Results,
    table: pd.DataFrame,
    out: Path,
    options: Options,
    model_ids: Mapping[str, str] | None = None,
    **about: str,
) -> Exported:
    """Writes a pair of files for each model on each benchmark in each harness.

    Args:
        results: What is exported.
        table: Their records, with or without text.
        out: The folder. The files of an earlier export there go once all the new ones are written.
        options: As for the analysis.
        model_ids: By a model's name in the results, its id as DEVELOPER/MODEL.
        about: The fields of `Publisher`.
    """
    earlier, publisher, model_ids = _earlier_files(out), Publisher(**about), model_ids or {}
    for setting in about.keys() & _CHOICES:
        find(setting, about[setting], dict.fromkeys(_CHOICES[setting]))
    with located(str(results.path)):
        cells, without_score = exported_cells(results, table, options)
    if undirected := sorted({cell.grid.benchmark for cell in cells if not cell.grid.directed}):
        raise InputError(
            "this format must say which way is better, and that is not known for "
            f"{some_of(undirected)}. Add --higher-is-better-on or --lower-is-better-on for each."
        )
    known = cells[0].rows.model.levels
    # The table's names may have lost their paths and keys.
    model_ids = {public(x) if public(x) in known else x: id_ for x, id_ in model_ids.items()}
    for name, id_ in model_ids.items():
        if name not in known:
            raise InputError(f"--model-id: {unknown_name('model', name, known)}")
        if not MODEL_ID.fullmatch(id_):
            raise InputError(f"--model-id {name}={id_}: write the id as DEVELOPER/MODEL.")

    files = grouped(cells, lambda cell: Heading.of(cell, model_ids))
    # Each new file's SHA-256. Their names are random, so none replaces an earlier one.
    written: dict[str, str] = {}
    try:
        # The time is all that tells two files' ids apart.
        for moment, (heading, alike) in enumerate(files.items(), start=time.time_ns() // 1000):
            _write_pair(out, written, heading, alike, publisher, f"{moment / 1e6:.6f}")
        write_out(out / LISTING, json.dumps(written, indent=0))
    except BaseException:
        with suppress(OSError):
            _remove(out, written)
        raise
    with write_errors(out):
        _remove(out, earlier)

    notes = [f"Left out {count(without_score, 'cell')} without a score."] * bool(without_score)
    if nameless := sorted({heading.name for heading in files if "/" not in heading.model_id}):
        notes.append(
            f"The developer of {some_of(nameless)} is unknown, and the datastore needs one. "
            "Give each with --model-id NAME=DEVELOPER/MODEL."
        )
    if missing := [f"--{name}" for name in ("organization", "relationship") if name not in about]:
        notes.append(f"Written as unknown: {' and '.join(missing)}. The datastore asks for both.")
    return Exported(f"{count(len(cells), 'cell')} in {count(len(written), 'file')}", tuple(notes))


def _write_pair(
    out: Path,
    written: dict[str, str],
    heading: Heading,
    cells: Sequence[ExportedCell],
    publisher: Publisher,
    now: str,
) -> None:
    def write(name: str, lines: Iterable[str]) -> str:
        written[name] = ""
        with writing(out / name) as partial:
            with partial.open("w", encoding="ascii", newline="") as file:
                file.writelines(f"{line}\n" for line in lines)
            written[name] = file_sha256(partial)
        return written[name]

    model_id = heading.model_id
    developer, model = model_id.split("/", 1) if "/" in model_id else (UNKNOWN, model_id)
    stem = "/".join(
        ["data", *map(_portable, (heading.dataset, developer, model)), str(uuid.uuid4())]
    )
    run = {"schema_version": SCHEMA_VERSION, "evaluation_id": f"{heading.dataset}/{model_id}/{now}"}
    content = {**run, "retrieved_timestamp": now, **aggregate(heading, cells, publisher)}
    if recorded := [cell for cell in cells if cell.scored.records]:
        lines = (line for x in recorded for line in instance_lines(x, run | {"model_id": model_id}))
        content["detailed_evaluation_results"] = {
            "format": "jsonl",
            "file_path": (name := f"{stem}_samples.jsonl"),
            "hash_algorithm": "sha256",
            "checksum": write(name, lines),
            "total_rows": sum(len(cell.places) for cell in recorded),
        }
    write(f"{stem}.json", [json.dumps(content, indent=2, allow_nan=False)])


def _portable(name: str) -> str:
    name = _UNPORTABLE.sub("_", name[:_LONGEST_NAME])
    return f"_{name}" if name in ("", "data") or PureWindowsPath(name).is_reserved() else name


def _earlier_files(out: Path) -> list[str]:
    """The files of the last export that are still there, none of which may have been edited."""
    if not (listing := out / LISTING).exists():
        return []
    hashes = None
    with suppress(ValueError):
        hashes = json.loads(listing.read_bytes())
    if not (isinstance(hashes, dict) and all(map(_OUR_NAME.fullmatch, hashes))):
        raise InputError(
            f"{listing} is damaged, so the earlier export can't be told from other files. "
            "Remove both by hand, or choose another --out."
        )
    present = [name for name in hashes if (out / name).exists()]
    for name in present:
        if file_sha256(out / name) != hashes[name]:
            raise InputError(
                f"{out / name} was changed after it was exported, and would be lost. "
                "Move it, or choose another --out."
            )
    return present


def _remove(out: Path, names: Iterable[str]) -> None:
    for name in names:
        (out / name).unlink(missing_ok=True)
        for folder in Path(name).parents[:-1]:
            with suppress(OSError):  # It holds something else.
                (out / folder).rmdir()
