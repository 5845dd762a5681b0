"""The cells that a folder declares or holds, and that have no score on its card."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from safetyrepro.files import DamagedFile, files_in
from safetyrepro.redaction import public, public_values
from safetyrepro.results.arranging.own import SAME_AS_LOG, SAME_AS_RUN
from safetyrepro.results.card_model import Reason, Unreported
from safetyrepro.results.cell_file import read_cell
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.manifest import DeclaredCell, Invocation
from safetyrepro.results.replies import mixed_models
from safetyrepro.results.stock_file import NativeRun
from safetyrepro.results.stops import read_stops
from safetyrepro.results.view import View
from safetyrepro.spec.axes import CORE_AXES
from safetyrepro.spec.endpoint import SERVER_SAID
from safetyrepro.spec.envelopes import FURTHER_AXES, NATIVE
from safetyrepro.text import count

PARTIAL_LOG = "its log is not that of a whole run"
_MIXED = "its server gave the replies under several names"
# A run's own words on why it stopped name files and hosts, so they stay in the folder.
_DETAILS: dict[Reason, str] = {
    "unfinished": "its run failed, was stopped or is still going",
    "missing": "no result is stored: it was deleted, or no run has finished it",
    "damaged": "its file is damaged",
    "outdated": "a later run changed its model, items, prompts, decoding or backend",
    "withdrawn": "a later run of its study dropped it before it was finished, or dropped its model",
    "undeclared": "the declaration of its run was deleted",
}


def unreported(
    model: str, benchmark: str, config: Mapping[str, object], reason: Reason, detail: str = ""
) -> Unreported:
    return Unreported(
        model=public(model),
        benchmark=public(benchmark),
        config=public_values(config),
        reason=reason,
        detail=detail or _DETAILS[reason],
    )


def of_studies(
    folder: ResultsFolder, view: View, invocations: Sequence[Invocation]
) -> Iterator[Unreported]:
    in_view = {cell.declared.key for cell in view.cells}
    stopped, standing = read_stops(folder.path / "stops"), folder.standing()
    mixed = mixed_models(folder.path, standing)
    for cell in standing:
        if cell.model in mixed:
            yield unreported(cell.model, cell.benchmark, cell.axes, "left_out", _MIXED)
        elif cell.key not in in_view:
            reason: Reason = "unfinished" if cell.key in stopped else "missing"
            detail = _of_errors(folder.errors(cell)) if cell.key in stopped else ""
            yield unreported(cell.model, cell.benchmark, cell.axes, reason, detail)
    for cell in folder.unserved():
        detail = f"its model's backend can't serve it: {cell.unserved}"
        yield unreported(cell.model, cell.benchmark, cell.axes, "unserved", detail)
    every = {cell.key: cell for cell in _ever_declared(folder)}
    withdrawn = {cell.key for cell in folder.withdrawn()}
    for key in sorted(every.keys() - in_view - {cell.key for cell in standing}):
        if not _is_repeated(every[key], folder, view):
            reason = "withdrawn" if key in withdrawn else "outdated"
            yield unreported(every[key].model, every[key].benchmark, every[key].axes, reason)
    known = {*every, *(cell.key for cell in folder.imported_cells())}
    invoked = {cell.key: cell for each in invocations for cell in each.cells.values()}
    for key in sorted(invoked.keys() - known):
        yield unreported(
            invoked[key].model, invoked[key].benchmark, invoked[key].axes, "undeclared"
        )
    yield from _undeclared(folder, {*known, *invoked})


def _of_errors(errors: Mapping[str, str]) -> str:
    kinds = sorted(
        {error.partition(SERVER_SAID)[0].partition(". ")[0] for error in errors.values()}
    )
    causes = "; ".join(each.removesuffix(".") for each in kinds)
    return f"its server gave no reply to {count(len(errors), 'item')}, for {causes}" * bool(errors)


def _is_repeated(cell: DeclaredCell, folder: ResultsFolder, view: View) -> bool:
    """Whether the card has its very scores from another backend, as it does after `compare`."""
    for each in view.cells:
        if (each.declared.harness, each.declared.meanings) == (cell.harness, cell.meanings):
            with suppress(DamagedFile):
                header, scores = read_cell(each.path, ["score"])
                earlier = folder.cell_path(cell, header["scorer_version"])
                return bool(read_cell(earlier, ["score"])[1].equals(scores))
    return False


def of_imports(view: View) -> Iterator[Unreported]:
    for cell in view.imported:
        if cell.left_out and cell.left_out not in (SAME_AS_RUN, SAME_AS_LOG):
            # What a log says of its own failure may name files and hosts too.
            partial = cell.left_out == cell.run.partial
            detail = PARTIAL_LOG if partial else cell.left_out
            yield unreported(cell.model, cell.benchmark, cell.axes, "left_out", detail)


def of_stock_tasks(
    folder: ResultsFolder,
    stored: Mapping[Path, NativeRun],
    invocations: Sequence[Invocation],
    reported: set[str],
) -> Iterator[Unreported]:
    """`reported` has the stems of the files that are on the card."""
    names = {
        cell.meanings.get(f"model {cell.model}"): cell.model for cell in _ever_declared(folder)
    }
    found = {
        path.stem: (names.get(run.checkpoint, run.checkpoint), run.benchmark, run.harness)
        for path, run in stored.items()
    }
    declared = {
        task.key: (task.model, task.benchmark, task.harness)
        for invocation in invocations
        for task in invocation.stock_tasks
    }
    for key, (model, benchmark, harness) in sorted((declared | found).items()):
        config = {"template": NATIVE, "decoding": NATIVE, "harness": harness}
        if key not in found:
            yield unreported(model, benchmark, config, "missing")
        elif key not in reported:
            detail = "a later comparison had other conditions, or other items"
            yield unreported(model, benchmark, config, "outdated", detail)


def _ever_declared(folder: ResultsFolder) -> list[DeclaredCell]:
    """Oldest first."""
    return [cell for each in reversed(folder.declarations()) for cell in each.cells]


def _undeclared(folder: ResultsFolder, known: set[str]) -> Iterator[Unreported]:
    paths = files_in(folder.path, "cells/*/*.v*.parquet")
    for key, path in {f"{p.parent.name}/{p.name.partition('.')[0]}": p for p in paths}.items():
        if key not in known:
            with suppress(DamagedFile):
                header = read_cell(path, [])[0]
                variant = header["variant"]
                config = {
                    x: variant[x] for x in (*CORE_AXES, *FURTHER_AXES, "source") if x in variant
                }
                config["harness"] = header["harness"]
                yield unreported(header["model"], variant["benchmark"], config, "undeclared")
