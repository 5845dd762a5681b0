"""What a run says that it will produce, before it starts."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class DeclaredCell(BaseModel):
    model_config = ConfigDict(frozen=True)

    model: str
    benchmark: str
    levels: dict[str, str | int]
    harness: str
    source: str
    checkpoint: str
    """Digest of the model's revision and precision."""
    subset: str
    """Digest of the items."""
    wording: str
    """Digest of the template's text for this benchmark."""
    inputs: str = Field(pattern=r"^[0-9a-f]+$")
    """Digest of the items, their prompts and the decoding."""
    folder: str = Field(pattern=r"^\w[\w-]*$")
    """Under `cells/`. Every file in it can lend replies to the others."""


class Declaration(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int
    study: dict[str, Any]
    cells: list[DeclaredCell]


def current_cells(newest_first: Iterable[Declaration]) -> tuple[list[DeclaredCell], int]:
    """The cells that stand, and how many others are left out as outdated.

    A later run may add models, benchmarks, configurations or harnesses. If it changes what a name
    stands for, the earlier cells under that name are outdated, even those that it does not redo.
    """
    meanings: dict[tuple[object, ...], str] = {}
    standing: dict[tuple[object, ...], DeclaredCell] = {}
    outdated = set()
    for declaration in newest_first:
        for cell in declaration.cells:
            place = (cell.model, cell.benchmark, cell.harness, *sorted(cell.levels.items()))
            names = dict(_names(cell))
            if all(meanings.get(name, meaning) == meaning for name, meaning in names.items()):
                meanings |= names
                standing.setdefault(place, cell)
            else:
                outdated.add(place)
    return list(standing.values()), len(outdated - set(standing))


def _names(cell: DeclaredCell) -> Iterator[tuple[tuple[object, ...], str]]:
    yield ("model", cell.model), cell.checkpoint
    yield ("items", cell.benchmark), cell.subset
    yield ("template", cell.benchmark, cell.levels["template"]), cell.wording
    yield ("configuration", cell.benchmark, *sorted(cell.levels.items())), cell.inputs
