"""What a run says that it will produce, before it starts."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from safetyrepro.analysis.wording import count
from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.protocol.envelopes import ANCHOR
from safetyrepro.store.files import DamagedFile, check_version


class DeclaredCell(BaseModel):
    model_config = ConfigDict(frozen=True)

    model: str
    benchmark: str
    levels: dict[str, str | int]
    unvaried: dict[str, str | int] = Field(default_factory=dict)
    """Where it stands on the other axes, for a folder in which some cell varies one."""
    harness: str
    source: str
    meanings: dict[str, str]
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


class Declaration(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int
    study: dict[str, Any]
    cells: list[DeclaredCell]
    unserved: list[DeclaredCell] = Field(default_factory=list)


def current_cells(newest_first: Sequence[Declaration]) -> tuple[list[DeclaredCell], int]:
    """The cells that stand, and how many others are left out as outdated.

    A later run may add models, benchmarks, configurations or harnesses. If it changes what a name
    stands for, the earlier cells under that name are outdated, even those that it does not redo.
    """
    standing, outdated = _standing(newest_first)
    return [cell for cell in standing if not cell.unserved], outdated


def unserved_cells(newest_first: Sequence[Declaration]) -> list[DeclaredCell]:
    return [cell for cell in _standing(newest_first)[0] if cell.unserved]


def _standing(newest_first: Sequence[Declaration]) -> tuple[list[DeclaredCell], int]:
    later: dict[str, set[str]] = {}
    standing: dict[tuple[object, ...], DeclaredCell] = {}
    outdated = set()
    runs = [[*each.cells, *each.unserved] for each in newest_first]
    varied = {axis for cells in runs for cell in cells for axis in cell.levels}
    for cells in runs:
        own = defaultdict(set)
        for cell in cells:
            levels = [p for p in (cell.unvaried | cell.levels).items() if p[0] in varied]
            place = (cell.model, cell.benchmark, cell.harness, *sorted(levels))
            if all(each in later.get(name, {each}) for name, each in cell.meanings.items()):
                standing.setdefault(place, cell)
                for name, meaning in cell.meanings.items():
                    own[name].add(meaning)
            elif not cell.unserved:
                outdated.add(place)
        later = own | later
    return _filled(list(standing.values())), len(outdated - set(standing))


def _filled(cells: Sequence[DeclaredCell]) -> list[DeclaredCell]:
    """As a logprob cell counts as greedy, a cell that samples nothing counts as the first seed."""
    named = defaultdict(set)
    for cell in cells:
        for axis, level in cell.levels.items():
            named[axis].add(level)
    first = {axis: min(levels) for axis, levels in named.items()}
    filled = []
    for cell in cells:
        lacking = {x: cell.unvaried.get(x, first[x]) for x in first if x not in cell.levels}
        filled.append(cell.model_copy(update={"filled": lacking}) if lacking else cell)
    return filled


def model_labels(newest_first: Iterable[Declaration]) -> dict[str, dict[str, str | float]]:
    """Each model's family and size, from the last study that has the model."""
    labels: dict[str, dict[str, str | float]] = {}
    for declaration in newest_first:
        for model in declaration.study.get("models", ()):
            given = {key: model[key] for key in ("family", "size") if model.get(key) is not None}
            labels.setdefault(model["name"], given)
    return labels


def outdated_notice(cells: int) -> str:
    return (
        f"{cells} earlier cells are left out, because a later run changed their model, items, "
        "prompts or decoding."
    )


def unserved_notes(reasons: Iterable[tuple[str, str | None]]) -> Iterator[str]:
    """`reasons` has each such cell's model, and why."""
    for (model, why), cells in Counter(reasons).items():
        yield f"{model} can't run {count(cells, 'cell')}, left out of the shared envelope: {why}."


def read_declaration(path: Path) -> Declaration:
    try:
        values = json.loads(path.read_bytes())
        check_version(path, values["format_version"])
        # A changed level would put a cell's figure under another configuration.
        if values.pop("digest") != digest(values):
            raise ValueError(path)
        return Declaration.model_validate(values)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise DamagedFile(
            f"{path} is damaged. Delete it and run its study again; finished cells are kept."
        ) from None
