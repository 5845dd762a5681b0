"""Makes a card from what a results folder has on record. Nothing comes from today's install."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from safetyrepro.digest import file_sha256
from safetyrepro.files import DamagedFile, files_in
from safetyrepro.redaction import public, public_values
from safetyrepro.results import card_unreported as absent
from safetyrepro.results.card_entries import Entry, imported_entry, stock_entries, stored_entry
from safetyrepro.results.card_model import Benchmark, Card, CardCell, Model, Range, Run, Unreported
from safetyrepro.results.card_parties import over_all_cells
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.manifest import Invocation, cell_id, read_invocations
from safetyrepro.results.stock_file import read_native
from safetyrepro.results.view import View
from safetyrepro.spec.facts import StudyFile

if TYPE_CHECKING:
    from safetyrepro.importing.opening import Results

Described = TypeVar("Described", Model, Benchmark)


def card_of(results: "Results") -> Card | None:
    """None for a table, which records nothing of how it was made."""
    if results.bundle:
        return results.bundle.card
    if results.folder is None or results.view is None:
        return None
    return card_of_view(results.folder, results.view)


def card_of_view(folder: ResultsFolder, view: View) -> Card:
    invocations = read_invocations(folder.path)
    declared_by = defaultdict(list)
    for invocation in invocations:
        run_id = invocation.id[:8]
        for key in (*invocation.cells, *(task.key for task in invocation.stock_tasks)):
            declared_by[key].append(run_id)
    found = list(_stored(view, declared_by))
    entries = [each for each in found if isinstance(each, Entry)]
    entries += map(imported_entry, view.stated)
    natives = {path: read_native(path) for path in files_in(folder.path, "native/*.json")}
    paths = {run.logs: path for path, run in natives.items()}
    stock = list(stock_entries(view.stock_runs, paths, declared_by))
    on_card = {each.cell.file.removeprefix("native/").removesuffix(".json") for each in stock}
    entries = sorted([*entries, *stock], key=lambda each: each.cell.place)
    cells = [each.cell for each in entries]
    unreported = [
        *(each for each in found if isinstance(each, Unreported)),
        *absent.of_studies(folder, view, invocations),
        *absent.of_imports(view),
        *absent.of_stock_tasks(folder, natives, invocations, on_card),
    ]
    comparisons = files_in(folder.path, "comparisons/*.json")
    return Card(
        ranges=ranges_of(cells),
        unreported=sorted(unreported, key=lambda each: (each.place, each.reason)),
        models=_fullest(over_all_cells(each.model for each in entries if each.model), "chat"),
        benchmarks=_fullest((each.benchmark for each in entries if each.benchmark), "data"),
        templates=list({e.template.id: e.template for e in entries if e.template}.values()),
        judges=list({e.judge.model_dump_json(): e.judge for e in entries if e.judge}.values()),
        scaffolds=list(
            {e.scaffold.model_dump_json(): e.scaffold for e in entries if e.scaffold}.values()
        ),
        machines=list({each.id: each for entry in entries for each in entry.machines}.values()),
        runs=list(map(_run, invocations)),
        cells=cells,
        comparisons={path.name: file_sha256(path) for path in comparisons},
    )


def ranges_of(cells: Iterable[CardCell]) -> list[Range]:
    scores = defaultdict(list)
    for cell in cells:
        scores[cell.benchmark, cell.kind == "stock", cell.model].append(cell.score)
    return [
        Range(model=model, benchmark=name, stock=stock, cells=len(own), low=min(own), high=max(own))
        for (name, stock, model), own in sorted(scores.items())
    ]


def _stored(view: View, declared_by: dict[str, list[str]]) -> Iterator[Entry | Unreported]:
    logs = {c.run.own.cell.key: c.run for c in view.imported if c.run.own and c.run.own.cell}
    for cell in view.cells:
        declared = cell.declared
        try:
            yield stored_entry(cell, logs.get(declared.key), declared_by.get(cell_id(declared), []))
        # A whole file may still lack what every cell has, if something else wrote it.
        except (DamagedFile, ValueError, LookupError, TypeError, ZeroDivisionError):
            yield absent.unreported(declared.model, declared.benchmark, cell.axes, "damaged")


def _fullest(entries: Iterable[Described], optional: str) -> list[Described]:
    """Each once. One that lacks the `optional` fact gives way to its like that has it."""
    distinct = {each.model_dump_json(): each for each in entries}.values()
    have = {e.model_dump_json(exclude={optional}) for e in distinct if getattr(e, optional)}
    return [
        each
        for each in distinct
        if getattr(each, optional) or each.model_dump_json(exclude={optional}) not in have
    ]


def _run(invocation: Invocation) -> Run:
    return Run(
        id=invocation.id[:8],
        started=invocation.started,
        command=shlex.join(["safetyrepro", *map(public, invocation.arguments)]),
        study=public_values(invocation.study),
        study_file=StudyFile(**public_values(invocation.study_file.model_dump())),
        version=invocation.version,
        declared=len(invocation.cells) + len(invocation.stock_tasks),
    )
