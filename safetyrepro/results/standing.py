"""Marks which of a folder's declared cells stand, and which a later run has superseded.

A later run may add models, benchmarks, configurations or harnesses. If it changes what a name
stands for, the earlier cells under that name are outdated, even those that it does not redo. If it
narrows its study, the unfinished cells that it leaves out are withdrawn, and the finished ones
still count, so that no result which has been seen can be narrowed away.

The run that supersedes a cell writes the marks to `standing.json`, and readers take them from
there. That file names the runs that it accounts for. A folder that it doesn't fit is migrated:
its marks are worked out from `runs/`. That is the case for a folder of the first release, one
that shards were copied into, and one whose writer was killed. Only a writer stores the outcome.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from safetyrepro.digest import file_sha256
from safetyrepro.files import DamagedFile
from safetyrepro.grouping import grouped
from safetyrepro.results.checksums import read_checked_json, write_checked_json
from safetyrepro.results.manifest import NAME_OF, DeclaredCell, Manifest, read_manifest

STANDING_NAME = "standing.json"

WasFinished = Callable[[str, bool], bool]
"""Whether the cell with this key was ever finished, even if its file has gone since.

The second argument says whether the run that declared it had a scope.
"""


class Standing(BaseModel):
    """Every cell that a folder's runs have declared, by its mark."""

    model_config = ConfigDict(frozen=True)

    cells: list[DeclaredCell]
    """Those that stand, and so belong together."""
    unserved: list[DeclaredCell]
    """They would stand, but their model's backend can't serve them."""
    earlier: list[DeclaredCell]
    """Those that were superseded, oldest first."""
    withdrawn: list[DeclaredCell]
    """Their study gave them up before they could be compared, or gave up their model."""
    outdated: int
    """How many earlier cells are left out, bar those that were withdrawn unfinished."""
    labels: dict[str, dict[str, str | int | float]]
    """Each model's family and size, from the last study that has the model."""
    runs: dict[str, str] = {}
    """The checksum of each file in `runs/` that the marks account for."""
    premises: list[tuple[str, bool, bool]] = []
    """Each question to `WasFinished` on which a mark rests, with its answer."""


def manifest_paths(folder: Path) -> list[Path]:
    """The files in which a results folder's runs declared their cells, newest first."""
    return sorted((folder / "runs").glob("[0-9]*T*.json"), reverse=True)


def read_standing(folder: Path, was_finished: WasFinished, *, store: bool = False) -> Standing:
    """A folder's marks, as they are stored if those fit it, and otherwise migrated.

    Args:
        folder: A results folder. A new one has no cells.
        was_finished: Asked only about cells that a study has given up.
        store: Whether to write marks that had to be worked out. Nothing else is ever changed, so
            a migration that is killed loses nothing.
    """
    paths = manifest_paths(folder)
    runs, standing = _checksums(paths), _stored(folder)
    if not (standing and _fits(standing, runs, was_finished)):
        standing = _Replay(list(map(read_manifest, paths)), was_finished).result(runs)
        if store and runs:
            write_checked_json(folder / STANDING_NAME, standing.model_dump(by_alias=True))
    cells = _filled([*standing.cells, *standing.unserved])
    served = len(standing.cells)
    return standing.model_copy(update={"cells": cells[:served], "unserved": cells[served:]})


def check_standing(folder: Path, was_finished: WasFinished) -> None:
    """Raises `DamagedFile` if stored marks fit the folder and yet don't follow from its runs."""
    standing, paths = _stored(folder), manifest_paths(folder)
    if standing and _fits(standing, _checksums(paths), was_finished):
        replay = _Replay(list(map(read_manifest, paths)), was_finished)
        if standing != replay.result(standing.runs):
            raise DamagedFile(f"{folder / STANDING_NAME} doesn't follow from runs/. Delete it.")


def _fits(standing: Standing, runs: dict[str, str], was_finished: WasFinished) -> bool:
    answers = (was_finished(key, scoped) == answer for key, scoped, answer in standing.premises)
    return standing.runs == runs and all(answers)


def _checksums(paths: Sequence[Path]) -> dict[str, str]:
    checksums = {path.name: "" for path in paths}
    for path in paths:
        with suppress(OSError):  # `read_manifest` then says why it can't be read.
            checksums[path.name] = file_sha256(path)
    return checksums


def _stored(folder: Path) -> Standing | None:
    with suppress(DamagedFile):
        return read_checked_json(folder / STANDING_NAME, Standing.model_validate, "")
    return None


class _Replay:
    """Works out the marks from the manifests, from the newest to the oldest."""

    def __init__(self, newest_first: Sequence[Manifest], was_finished: WasFinished) -> None:
        self._manifests = newest_first = _with_defaults(newest_first)
        self._ask = was_finished
        self._answers: dict[tuple[str, bool], bool] = {}
        every = [(cell, run) for run in newest_first for cell in (*run.cells, *run.unserved)]
        self._varied = {axis for cell, _ in every for axis in cell.levels}
        self._rivals = grouped(every, lambda pair: self._setting(pair[0]))
        self._fingerprints: dict[str, set[str]] = {}
        self._standing: dict[Hashable, DeclaredCell] = {}
        self._kept: set[tuple[str, str]] = set()
        """The model and key of each standing cell, which stay when an axis is added."""
        self._harnesses: dict[tuple[str, str], str] = {}
        self._withdrawn: dict[tuple[str, str], DeclaredCell] = {}
        self._outdated: set[Hashable] = set()
        self._gone: set[tuple[str, str]] = set()
        """The study and name of each model whose cells are all withdrawn."""

    def result(self, runs: dict[str, str]) -> Standing:
        every: dict[Hashable, DeclaredCell] = {}
        labels: dict[str, dict[str, str | int | float]] = {}
        for number, manifest in enumerate(self._manifests):
            self._add(manifest, self._manifests[:number])
            for cell in filterfalse(self._has_moved, reversed(manifest.cells)):
                every.setdefault(_identity(cell), cell)
            for model in manifest.study.get("models", ()):
                given = {x: model[x] for x in ("family", "size") if model.get(x) is not None}
                labels.setdefault(model["name"], given)
        cells = [cell for cell in self._standing.values() if not cell.unserved]
        standing = set(map(_identity, cells))
        return Standing(
            cells=cells,
            unserved=[cell for cell in self._standing.values() if cell.unserved],
            earlier=[cell for name, cell in reversed(every.items()) if name not in standing],
            withdrawn=[
                cell
                for name, cell in self._withdrawn.items()
                if name not in self._kept and not cell.unserved
            ],
            outdated=len(self._outdated - set(self._standing)),
            labels=labels,
            runs=runs,
            premises=[(*question, answer) for question, answer in self._answers.items()],
        )

    def _was_finished(self, cell: DeclaredCell, manifest: Manifest) -> bool:
        question = cell.key, manifest.scope is not None
        if question not in self._answers:
            self._answers[question] = self._ask(*question)
        return self._answers[question]

    def _add(self, manifest: Manifest, later: Sequence[Manifest]) -> None:
        withdrawn = set(map(id, self._given_up(manifest, later)))
        fingerprints = defaultdict(set)
        for cell in (*manifest.cells, *manifest.unserved):
            place = self._place(cell)
            if self._has_moved(cell):
                continue
            if id(cell) in withdrawn:
                self._withdrawn.setdefault((cell.model, cell.key), cell)
                if self._was_finished(cell, manifest):
                    self._outdated.add(place)
            elif self._is_current(cell):
                self._standing.setdefault(place, cell)
                self._kept.add((cell.model, cell.key))
                self._harnesses.setdefault((cell.model, cell.key), cell.harness)
                for name, value in cell.fingerprints.items():
                    # Where a manifest has no scope, a second name outdates the first.
                    if not (manifest.scope and name.startswith(NAME_OF)):
                        fingerprints[name].add(value)
            elif not cell.unserved:
                self._outdated.add(place)
        self._fingerprints = fingerprints | self._fingerprints

    def _given_up(self, manifest: Manifest, later: Sequence[Manifest]) -> Iterator[DeclaredCell]:
        study = manifest.study.get("name", "")
        redone = [run for run in later if run.takes_over(manifest)]
        left = [
            cell
            for cell in (*manifest.cells, *manifest.unserved)
            if self._place(cell) not in self._standing
            and (cell.model, cell.key) not in self._kept
            and any(run.decides_on(cell, manifest) for run in redone)
        ]
        removed = {
            model
            for model in {cell.model for cell in left}
            if not any(run.has_model(model) for run in redone[:1])
        }
        keys = {cell.key for run in redone if removed for cell in run.cells}
        renamed = all(c.key in keys for c in left if c.model in removed and not c.unserved)
        for cell in (cell for cell in left if not cell.unserved):
            finished = self._was_finished(cell, manifest)
            whole = finished and self._is_current(cell)
            if cell.model in removed:
                # A part of a model's cells would shrink the envelope that the others share.
                if renamed or not whole:
                    self._gone.add((study, cell.model))
            elif not (whole or (finished and self._has_finished_rival(cell))):
                yield cell
        yield from (cell for cell in left if (study, cell.model) in self._gone)

    def _has_moved(self, cell: DeclaredCell) -> bool:
        """Whether a later run set a hosted model's cell beside another harness's cells."""
        return self._harnesses.get((cell.model, cell.key), cell.harness) != cell.harness

    def _is_current(self, cell: DeclaredCell) -> bool:
        return all(x in self._fingerprints.get(name, {x}) for name, x in cell.fingerprints.items())

    def _has_finished_rival(self, cell: DeclaredCell) -> bool:
        rivals = self._rivals[self._setting(cell)]
        return any(self._was_finished(*pair) for pair in rivals if pair[0].model != cell.model)

    def _place(self, cell: DeclaredCell) -> Hashable:
        return cell.model, self._setting(cell)

    def _setting(self, cell: DeclaredCell) -> Hashable:
        levels = [pair for pair in (cell.unvaried | cell.levels).items() if pair[0] in self._varied]
        return cell.benchmark, cell.harness, *sorted(levels)


def _with_defaults(manifests: Sequence[Manifest]) -> Sequence[Manifest]:
    """Puts a cell that ran before a plugin's axis was installed at that axis's default.

    A cell that varies such an axis has the default in its `unvaried`.
    """
    every = (cell for manifest in manifests for cell in (*manifest.cells, *manifest.unserved))
    defaults = {x: cell.unvaried[x] for cell in every for x in cell.levels if x in cell.unvaried}
    if not defaults:
        return manifests

    def completed(cells: Sequence[DeclaredCell]) -> list[DeclaredCell]:
        return [cell.model_copy(update={"unvaried": defaults | cell.unvaried}) for cell in cells]

    return [
        run.model_copy(update={"cells": completed(run.cells), "unserved": completed(run.unserved)})
        for run in manifests
    ]


def _identity(cell: DeclaredCell) -> Hashable:
    return cell.model, cell.key, frozenset(cell.levels.items())


def _filled(cells: Sequence[DeclaredCell]) -> list[DeclaredCell]:
    """Gives each cell a level on the axes that only others name, such as the first seed."""
    named = defaultdict(set)
    for cell in cells:
        for axis, level in cell.levels.items():
            named[axis].add(level)
    # An axis may have both numbers and words as levels.
    first = {x: min(named[x], key=lambda level: (isinstance(level, str), level)) for x in named}
    filled = []
    for cell in cells:
        lacking = {x: cell.unvaried.get(x, first[x]) for x in first if x not in cell.levels}
        filled.append(cell.model_copy(update={"filled": lacking}) if lacking else cell)
    return filled
