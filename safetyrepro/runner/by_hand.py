"""Lets a run take the cells that were run by hand on a stock backend, and then imported."""

from collections.abc import Sequence
from dataclasses import replace

from safetyrepro.results.folder import ResultsFolder
from safetyrepro.runner.cell import Cell
from safetyrepro.spec.endpoint import SERVER_BACKEND
from safetyrepro.spec.harness import STOCK_BACKEND, VLLM_BACKEND

_NOT_OURS = (STOCK_BACKEND, VLLM_BACKEND, SERVER_BACKEND)


def stand_ins(cells: Sequence[Cell], folder: ResultsFolder) -> dict[Cell, Cell]:
    """For each unfinished cell of our backend, its imported twin. Never the other way round."""
    ours = [cell for cell in cells if cell.subject.target.backend not in _NOT_OURS]
    imported = {each.folder for each in folder.imported_cells()} if ours else set()
    found = {}
    for cell in ours if imported else ():
        model = replace(cell.subject.model, backend=STOCK_BACKEND, memory=None)
        twin = replace(cell, subject=replace(cell.subject, target=model))
        if twin.declared.folder not in imported or folder.scorer_versions(cell.declared):
            continue
        if not twin.job(folder.responses(twin.declared)).items:
            found[cell] = twin
    return found
