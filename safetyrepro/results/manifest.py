"""What a run puts on record before it starts.

Its manifest, under `runs/`, declares its cells. Its invocation, under `invocations/`, says how it
was asked for.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from safetyrepro.digest import digest, fields_of
from safetyrepro.errors import InputError
from safetyrepro.files import DamagedFile, check_version, files_in
from safetyrepro.results.checksums import read_checked_json, write_checked_json
from safetyrepro.spec.audit import AuditPlan
from safetyrepro.spec.configuration import ANCHOR
from safetyrepro.spec.facts import Facts, StudyFile
from safetyrepro.text import count

NAME_OF = "name of "
"""Begins the fingerprint that says what a checkpoint is called."""
WITHDRAWN = "the study was narrowed while it was unfinished"
_FINGERPRINT_KEYS = AliasChoices("fingerprints", "meanings")


class DeclaredCell(BaseModel):
    """A line of a manifest: a cell's names, and the keys of what it depends on."""

    model_config = ConfigDict(frozen=True)

    model: str
    benchmark: str
    levels: dict[str, str | int]
    unvaried: dict[str, str | int] = Field(default_factory=dict)
    """Where it stands on the other axes, for a folder in which some cell varies one."""
    harness: str
    ran_in: str | None = None
    """For a model that needs another harness than those that it is compared with, that harness."""
    source: str
    fingerprints: dict[str, str] = Field(
        validation_alias=_FINGERPRINT_KEYS, serialization_alias="meanings"
    )
    """What each name that the cell depends on stood for, such as a model's or a template's."""
    inputs: str = Field(pattern=r"^[0-9a-f]+$")
    """Digest of the items, their prompts and the decoding."""
    folder: str = Field(pattern=r"^\w[\w-]*$")
    """Under `cells/`. Every file in it can lend replies to the others."""
    unserved: str | None = None
    """Why its model's backend can't serve it. Such a cell is never run."""

    filled: dict[str, str | int] = Field(default_factory=dict, exclude=True)
    """Its level on each axis that only other cells of its folder name."""

    @property
    def key(self) -> str:
        """Cells with one key have the same records."""
        return f"{self.folder}/{self.inputs}"

    @property
    def axes(self) -> dict[str, str | int]:
        levels = self.levels | self.filled
        further = {axis: levels[axis] for axis in sorted(levels) if axis not in ANCHOR}
        core = {axis: level for axis, level in levels.items() if axis in ANCHOR}
        return {**core, **further, "harness": self.harness, "source": self.source}


class RunScope(BaseModel):
    """How much of its study a manifest speaks for."""

    model_config = ConfigDict(frozen=True)

    command: str
    other_models: list[str]
    """Those that the study has, and that --model left to another run."""


class AuditState(Facts):
    """What an audit's manifest has beside its cells."""

    plans: dict[str, AuditPlan]
    """By benchmark. They never change."""
    rungs: list[int]
    """For each cell in turn, its number of items."""


class Manifest(BaseModel):
    """A study, and the cells that one run of it declared."""

    model_config = ConfigDict(frozen=True)

    format_version: int
    study: dict[str, Any]
    cells: list[DeclaredCell]
    unserved: list[DeclaredCell] = Field(default_factory=list)
    scope: RunScope | None = None
    """Without one, it only adds to the earlier manifests."""
    audit: AuditState | None = None

    def takes_over(self, earlier: "Manifest") -> bool:
        """Whether it is the same command on the same study, which may have been edited."""
        if self.scope is None or self.study.get("name") != earlier.study.get("name"):
            return False
        return (earlier.scope or self.scope).command == self.scope.command

    def decides_on(self, cell: DeclaredCell, earlier: "Manifest") -> bool:
        """Whether it would have this earlier cell, if the study still wanted it."""
        if self.scope and cell.model in self.scope.other_models:
            return False
        # A run under --harness adds to the others. A new `harness` in the file replaces the old.
        replaced = cell.harness == earlier.study.get("harness") != self.study.get("harness")
        return replaced or cell.harness in self._harnesses

    def has_model(self, name: str) -> bool:
        others = self.scope.other_models if self.scope else []
        return name in (*others, *(model["name"] for model in self.study.get("models", ())))

    @cached_property
    def _harnesses(self) -> set[str]:
        return {cell.harness for cell in self.cells}


def outdated_notice(cells: int) -> str:
    """The note that says how many cells a later run has outdated."""
    return (
        f"{cells} earlier cells are left out, because a later run changed their model, items, "
        "prompts or decoding, or dropped the model."
    )


def unserved_notes(reasons: Iterable[tuple[str, str | None]]) -> Iterator[str]:
    """Says how many cells each model can't run, from each such cell's model and reason."""
    for (model, why), cells in Counter(reasons).items():
        lacks = "lacks" if why == WITHDRAWN else "can't run"
        yield f"{model} {lacks} {count(cells, 'cell')}, left out of the shared envelope: {why}."


def harness_notes(cells: Iterable[DeclaredCell]) -> Iterator[str]:
    """Names each model that is compared with those of another harness than its own."""
    for model, own, others in dict.fromkeys((x.model, x.ran_in, x.harness) for x in cells):
        if own:
            yield f"{model} runs in {own}, which reaches its provider, beside {others}'s cells."


def read_manifest(path: Path) -> Manifest:
    """Reads a file of `runs/`."""
    try:
        values = json.loads(path.read_bytes())
        check_version(path, values["format_version"])
        # A changed level would put a cell's figure under another configuration.
        if values.pop("digest") != digest(values):
            raise ValueError(path)
        return Manifest.model_validate(values)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise DamagedFile(
            f"{path} is damaged. Delete it and run its study again; finished cells are kept."
        ) from None


class DeclaredStock(Facts):
    """A stock task that a comparison asked for."""

    model: str
    benchmark: str
    harness: str
    key: str


class InvokedCell(Facts):
    """A cell's names and key, which outlast its manifest."""

    model: str
    benchmark: str
    axes: dict[str, str | int]
    key: str

    @classmethod
    def of(cls, cell: DeclaredCell) -> "InvokedCell":
        return cls(model=cell.model, benchmark=cell.benchmark, axes=cell.axes, key=cell.key)


class Invocation(Facts):
    """A `run`, `audit` or `compare` as it was asked for."""

    started: str
    arguments: list[str]
    study: dict[str, Any]
    study_file: StudyFile
    version: str
    folders: dict[str, str]
    """Where each local model lay, by its revision."""
    cells: dict[str, InvokedCell]
    """By `cell_id`. An audit stores none, since its manifest says where they stand."""
    stock_tasks: list[DeclaredStock]

    @property
    def command(self) -> str:
        return self.arguments[0]

    @property
    def id(self) -> str:
        """The same for its shards, and for a resumption from the same commit."""
        file = fields_of(self.study_file, "name", "sha256", "commit", "dirty", "others_dirty")
        named = ("model", "benchmark", "key")
        cells = {id_: fields_of(cell, *named, "axes") for id_, cell in self.cells.items()}
        stock = [fields_of(task, *named, "harness") for task in self.stock_tasks]
        asked = fields_of(self, "arguments", "study", "version")
        return digest(asked | {"study_file": file, "cells": cells, "stock_tasks": stock})


def cell_id(cell: DeclaredCell) -> str:
    """A cell's name in an invocation."""
    return digest(cell.model, cell.key)


def invoked_cells(cells: Iterable[DeclaredCell]) -> dict[str, InvokedCell]:
    return {cell_id(cell): InvokedCell.of(cell) for cell in cells}


def write_invocation(folder: Path, invocation: Invocation) -> None:
    path = folder / "invocations" / f"{invocation.id}.json"
    if not path.exists():
        write_checked_json(path, invocation.model_dump())


def read_invocations(folder: Path) -> list[Invocation]:
    """A results folder's invocations, oldest first."""
    cure = "Delete it; the card then lacks that run's command."
    paths = files_in(folder, "invocations/*.json")
    found = [read_checked_json(path, Invocation.model_validate, cure) for path in paths]
    return sorted(found, key=lambda invocation: (invocation.started, invocation.id))
