"""Which of the cells that a folder's runs have declared belong together.

A later run may add models, benchmarks, configurations or harnesses. If it changes what a name
stands for, the earlier cells under that name are outdated, even those that it does not redo. If it
narrows its study, the unfinished cells that it leaves out are withdrawn, and the finished ones
still count, so that no result which has been seen can be narrowed away.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

from safetyrepro.grouping import grouped
from safetyrepro.results.manifest import NAME_OF, DeclaredCell, Manifest

WasFinished = Callable[[DeclaredCell, Manifest], bool]
"""Whether a cell of that declaration was ever finished, even if its file has gone since."""


@dataclass(frozen=True)
class Standing:
    cells: list[DeclaredCell]
    unserved: list[DeclaredCell]
    withdrawn: list[DeclaredCell]
    """Their study gave them up before they could be compared, or gave up their model."""
    outdated: int
    """How many earlier cells are left out, bar those that were withdrawn unfinished."""


def standing_of(newest_first: Sequence[Manifest], was_finished: WasFinished) -> Standing:
    return _Walk(newest_first, was_finished).result()


class _Walk:
    """Goes from the newest declaration to the oldest."""

    def __init__(self, newest_first: Sequence[Manifest], was_finished: WasFinished) -> None:
        self._declarations, self._was_finished = newest_first, was_finished
        every = [(cell, each) for each in newest_first for cell in (*each.cells, *each.unserved)]
        self._varied = {axis for cell, _ in every for axis in cell.levels}
        self._rivals = grouped(every, lambda pair: self._setting(pair[0]))
        self._meanings: dict[str, set[str]] = {}
        self._standing: dict[Hashable, DeclaredCell] = {}
        self._kept: set[tuple[str, str]] = set()
        """The model and key of each standing cell, which stay when an axis is added."""
        self._withdrawn: dict[tuple[str, str], DeclaredCell] = {}
        self._outdated: set[Hashable] = set()
        self._gone: set[tuple[str, str]] = set()
        """The study and name of each model whose cells are all withdrawn."""

    def result(self) -> Standing:
        for number, declaration in enumerate(self._declarations):
            self._add(declaration, self._declarations[:number])
        cells = _filled(list(self._standing.values()))
        return Standing(
            [cell for cell in cells if not cell.unserved],
            [cell for cell in cells if cell.unserved],
            [c for key, c in self._withdrawn.items() if key not in self._kept and not c.unserved],
            len(self._outdated - set(self._standing)),
        )

    def _add(self, declaration: Manifest, later: Sequence[Manifest]) -> None:
        withdrawn = set(map(id, self._given_up(declaration, later)))
        meanings = defaultdict(set)
        for cell in (*declaration.cells, *declaration.unserved):
            place = self._place(cell)
            if id(cell) in withdrawn:
                self._withdrawn.setdefault((cell.model, cell.key), cell)
                if self._was_finished(cell, declaration):
                    self._outdated.add(place)
            elif self._is_current(cell):
                self._standing.setdefault(place, cell)
                self._kept.add((cell.model, cell.key))
                for name, meaning in cell.meanings.items():
                    # Where a declaration has no scope, a second name outdates the first.
                    if not (declaration.scope and name.startswith(NAME_OF)):
                        meanings[name].add(meaning)
            elif not cell.unserved:
                self._outdated.add(place)
        self._meanings = meanings | self._meanings

    def _given_up(self, declaration: Manifest, later: Sequence[Manifest]) -> Iterator[DeclaredCell]:
        study = declaration.study.get("name", "")
        redone = [each for each in later if each.takes_over(declaration)]
        left = [
            cell
            for cell in (*declaration.cells, *declaration.unserved)
            if self._place(cell) not in self._standing
            and (cell.model, cell.key) not in self._kept
            and any(each.decides_on(cell, declaration) for each in redone)
        ]
        removed = {
            model
            for model in {cell.model for cell in left}
            if not any(each.has_model(model) for each in redone[:1])
        }
        keys = {cell.key for each in redone if removed for cell in each.cells}
        renamed = all(c.key in keys for c in left if c.model in removed and not c.unserved)
        for cell in (each for each in left if not each.unserved):
            finished = self._was_finished(cell, declaration)
            whole = finished and self._is_current(cell)
            if cell.model in removed:
                # A part of a model's cells would shrink the envelope that the others share.
                if renamed or not whole:
                    self._gone.add((study, cell.model))
            elif not (whole or (finished and self._has_finished_rival(cell))):
                yield cell
        yield from (cell for cell in left if (study, cell.model) in self._gone)

    def _is_current(self, cell: DeclaredCell) -> bool:
        return all(each in self._meanings.get(name, {each}) for name, each in cell.meanings.items())

    def _has_finished_rival(self, cell: DeclaredCell) -> bool:
        rivals = self._rivals[self._setting(cell)]
        return any(self._was_finished(*pair) for pair in rivals if pair[0].model != cell.model)

    def _place(self, cell: DeclaredCell) -> Hashable:
        return cell.model, self._setting(cell)

    def _setting(self, cell: DeclaredCell) -> Hashable:
        levels = [pair for pair in (cell.unvaried | cell.levels).items() if pair[0] in self._varied]
        return cell.benchmark, cell.harness, *sorted(levels)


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
