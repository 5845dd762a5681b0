"""A `run` or `compare` as it was asked for, under `invocations/`."""

from pathlib import Path
from typing import Any

from safetyrepro.digest import digest, fields_of
from safetyrepro.files import files_in
from safetyrepro.results.declaration import DeclaredCell
from safetyrepro.results.sealed_json import read_sealed, write_sealed
from safetyrepro.spec.facts import Facts, StudyFile


class DeclaredStock(Facts):
    model: str
    benchmark: str
    harness: str
    key: str


class InvokedCell(Facts):
    """Enough to name it, should its declaration be deleted."""

    model: str
    benchmark: str
    axes: dict[str, str | int]
    key: str

    @classmethod
    def of(cls, cell: DeclaredCell) -> "InvokedCell":
        return cls(model=cell.model, benchmark=cell.benchmark, axes=cell.axes, key=cell.key)


class Invocation(Facts):
    started: str
    arguments: list[str]
    study: dict[str, Any]
    study_file: StudyFile
    version: str
    folders: dict[str, str]
    """Where each local model lay, by its revision."""
    cells: dict[str, InvokedCell]
    """By `cell_id`."""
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
    return digest(cell.model, cell.key)


def write_invocation(folder: Path, invocation: Invocation) -> None:
    path = folder / "invocations" / f"{invocation.id}.json"
    if not path.exists():
        write_sealed(path, invocation.model_dump())


def read_invocations(folder: Path) -> list[Invocation]:
    """Oldest first."""
    cure = "Delete it; the card then lacks that run's command."
    paths = files_in(folder, "invocations/*.json")
    found = [read_sealed(path, Invocation.model_validate, cure) for path in paths]
    return sorted(found, key=lambda each: (each.started, each.id))
