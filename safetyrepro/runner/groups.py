"""The unit of work, and how shards divide the units."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.runner.cell import Cell
from safetyrepro.runner.subject import ModelSpec
from safetyrepro.runner.work import job_work


@dataclass(frozen=True, eq=False)
class Group:
    """A subject's cells of one benchmark and template. They share prefixes, and run together."""

    subject: ModelSpec
    cells: tuple[Cell, ...]

    @property
    def label(self) -> str:
        return f"{self.subject.label}: {', '.join(self.cells[0].group)}"

    @property
    def key(self) -> str:
        """The same in every run that would ask for any of the same replies."""
        return digest(self.subject.key, self.cells[0].group)


def groups_of(cells: Iterable[Cell]) -> list[Group]:
    alike = defaultdict(list)
    for cell in cells:
        alike[cell.subject, cell.group].append(cell)
    return [Group(subject, tuple(members)) for (subject, _), members in alike.items()]


@dataclass(frozen=True)
class Shard:
    number: int
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        given = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
        if not given or not 1 <= int(given[1]) <= int(given[2]):
            raise InputError(
                f'--shard "{text}" is not I/N with I from 1 to N. Two shards are 1/2 and 2/2.'
            )
        return cls(int(given[1]), int(given[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def share_of(self, groups: Sequence[Group]) -> list[Group]:
        """Each group, largest first, goes to the shard with the least work so far.

        What is already stored plays no part, so shards agree whenever and wherever they start.
        """
        work = {group: sum(job_work(cell.job({})) for cell in group.cells) for group in groups}
        loads, own = [0] * min(self.count, len(groups)), set()
        for group in sorted(groups, key=work.__getitem__, reverse=True):
            lightest = loads.index(min(loads))
            loads[lightest] += work[group]
            if lightest == self.number - 1:
                own.add(group)
        return [group for group in groups if group in own]
