"""Results as the datastore's files."""

import json
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from safetyrepro.analysis import Options
from safetyrepro.errors import InputError, located, unknown_name
from safetyrepro.export.eee.aggregate import Heading, aggregate
from safetyrepro.export.eee.cells import Scored, scored_cells
from safetyrepro.export.eee.facts import GivenFacts
from safetyrepro.export.eee.folder import ExportFolder
from safetyrepro.export.eee.instances import instance_lines
from safetyrepro.export.eee.naming import MODEL_ID, folder_of
from safetyrepro.export.eee.origins import Origins
from safetyrepro.export.eee.results import Entry
from safetyrepro.export.eee.values import SCHEMA_VERSION
from safetyrepro.importing.opening import with_facts
from safetyrepro.results.cells import Results
from safetyrepro.tables.rows import Rows
from safetyrepro.text import count, some_of

Files = Mapping[Heading, Sequence[Entry]]


def export_eee(
    results: Results, table: pd.DataFrame, folder: ExportFolder, options: Options, given: GivenFacts
) -> tuple[int, list[str]]:
    """How many cells were written, and notes. `table` is what is exported of the results' own."""
    with located(str(results.path)):
        scored = scored_cells(table, with_facts(options))
    _check_directions(scored)
    _check_model_ids(given, scored.rows)
    origins, rows = Origins(results), scored.rows
    declared = bool(options.unit or options.score_range)
    files: dict[Heading, list[Entry]] = {}
    for cell in scored.cells:
        entry = Entry(cell, origins.of(results.table.iloc[rows.positions[cell.rows]]), declared)
        files.setdefault(Heading.of(entry, given), []).append(entry)
    started = time.time_ns() // 1000
    with folder.replacing():
        for number, (heading, entries) in enumerate(files.items()):
            # The time is all that tells two files' ids apart.
            now = f"{(started + number) / 1e6:.6f}"
            _write_pair(folder, heading, entries, rows, given, now)
    return len(scored.cells), list(_notes(scored, files, given))


def _check_directions(scored: Scored) -> None:
    if unknown := sorted({each.grid.benchmark for each in scored.cells if not each.grid.directed}):
        raise InputError(
            "this format must say which way is better, and that is not known for "
            f"{some_of(unknown)}. Add --higher-is-better-on or --lower-is-better-on for each."
        )


def _check_model_ids(given: GivenFacts, rows: Rows) -> None:
    for name, id_ in given.model_ids.items():
        if name not in rows.model.levels:
            raise InputError(f"--model-id: {unknown_name('model', name, rows.model.levels)}")
        if not MODEL_ID.fullmatch(id_):
            raise InputError(f"--model-id {name}={id_}: write the id as DEVELOPER/MODEL.")


def _write_pair(
    folder: ExportFolder,
    heading: Heading,
    entries: Sequence[Entry],
    rows: Rows,
    given: GivenFacts,
    now: str,
) -> None:
    stem = f"{folder_of(heading.dataset, heading.model_id)}/{uuid.uuid4()}"
    run = {
        "schema_version": SCHEMA_VERSION,
        "evaluation_id": f"{heading.dataset}/{heading.model_id}/{now}",
    }
    content = {**run, "retrieved_timestamp": now, **aggregate(heading, entries, given)}
    if recorded := [each for each in entries if each.scored.cell.records]:
        run["model_id"] = heading.model_id
        lines = (line for each in recorded for line in instance_lines(each, rows, run))
        content["detailed_evaluation_results"] = {
            "format": "jsonl",
            "file_path": (name := f"{stem}_samples.jsonl"),
            "hash_algorithm": "sha256",
            "checksum": folder.write(name, lines),
            "total_rows": sum(len(each.scored.rows) for each in recorded),
        }
    folder.write(f"{stem}.json", [json.dumps(content, indent=2, allow_nan=False)])


def _notes(scored: Scored, files: Files, given: GivenFacts) -> Iterator[str]:
    if scored.without_score:
        yield f"Left out {count(scored.without_score, 'cell')} without a score."
    if nameless := sorted({each.name for each in files if "/" not in each.model_id}):
        yield (
            f"The developer of {some_of(nameless)} is unknown, and the datastore needs one. "
            "Give each with --model-id NAME=DEVELOPER/MODEL."
        )
    flags = {"--organization": given.organization, "--relationship": given.relationship}
    if missing := [flag for flag, value in flags.items() if not value]:
        yield f"Written as unknown: {' and '.join(missing)}. The datastore asks for both."
