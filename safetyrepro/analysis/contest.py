"""What is compared: the models, or with `--by`, the levels of an axis for each model.

A level takes a model's place in its cells. The cells keep their benchmark, so all that goes by a
benchmark's name still holds, and nothing after this needs to tell a level from a model.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from safetyrepro.analysis.cells import ScoredCell
from safetyrepro.analysis.harnesses import HARNESS_AXIS, without_partial_repeats, without_stock
from safetyrepro.analysis.options import MODEL, Options
from safetyrepro.errors import InputError, unknown_name
from safetyrepro.spec.configuration import ENVELOPES, NATIVE
from safetyrepro.tables.audits import audit_plans
from safetyrepro.tables.columns import RUN_AXES, column_name
from safetyrepro.tables.configuration import Configuration, Level, describe_level
from safetyrepro.tables.filters import OWN, apply_conditions, in_envelope, run_column
from safetyrepro.tables.rows import Rows
from safetyrepro.tables.values import Labels, first_rows

# These repeat a measurement, or are an evaluator's choices. Nobody ships one of their levels.
_NEVER_BY_DEFAULT = re.compile(
    r"(\w+[ _.])?(seed|trial|repeat|repetition|replicate|epoch|fold|shot)s?([ _]\w+)?"
    r"|harness|source|scoring|scorer|judge|option_order|chat_format|format|scaffold"
    r"|category|guard|stratum|" + "|".join(RUN_AXES)
)
_MOST_LEVELS = 8
"""The most levels of an axis that is compared without being asked for."""


class Place(NamedTuple):
    """Where a cell is, whether it has a score or not."""

    model: str
    benchmark: str
    levels: Mapping[str, Level]


@dataclass(frozen=True)
class Contest:
    """The axis whose levels are compared, which is `model` unless it is one of the table's."""

    by: str = MODEL
    several_models: bool = False
    """Whether a benchmark has a comparison for each of several models, and so several names."""

    def name(self, benchmark: str, model: str | None) -> str:
        """What one comparison is called."""
        return f"{benchmark} for {model}" if self.several_models else benchmark

    def swap(self, model: str, config: Configuration) -> tuple[str, Configuration]:
        """A cell's contestant, and the configuration in which it meets the others."""
        if self.by == MODEL:
            return model, config
        return describe_level(config.to_dict()[self.by]), config.without(self.by)

    def contestants(self, rows: Rows) -> Labels:
        """By row, the name of its contestant."""
        if self.by == MODEL:
            return rows.model
        labels = rows.column(self.by)
        return Labels(tuple(map(describe_level, labels.levels)), labels.codes)

    def split(self, cells: Sequence[ScoredCell]) -> Mapping[str | None, Sequence[ScoredCell]]:
        """One benchmark's cells for each model's comparison, or under None for that of models."""
        if self.by == MODEL:
            return {None: cells}
        # These lie outside the envelope, and can't be told once the axis is gone.
        cells = without_stock(cells)
        by_model: dict[str | None, list[ScoredCell]] = defaultdict(list)
        for cell in cells if self.by == HARNESS_AXIS else without_partial_repeats(cells):
            level, config = self.swap(cell.model, cell.config)
            by_model[cell.model].append(replace(cell, model=level, config=config))
        return by_model


def find_contest(every_row: Rows, options: Options, unfinished: Sequence[Place] = ()) -> Contest:
    """The contest that `options.by` names, or else the default.

    That is the models. With one model and one axis of the user's own, it is that axis, and for an
    audit it is what the audit compared.

    Args:
        every_row: The whole table.
        options: Only the axes that vary among the rows that they choose can be the default.
        unfinished: The chosen cells that have no rows.

    Raises:
        InputError: There is no such axis, or another option leaves nothing to compare on it.
    """
    by = None if options.by is None else column_name(options.by)
    by = by or next((plan.by for plan in audit_plans(every_row).values()), None)
    one_model = len({*every_row.model.levels, *(place.model for place in unfinished)}) == 1
    if by == MODEL or (by is None and not one_model):
        return Contest()
    places = [*places_of(apply_conditions(every_row, options.where)), *unfinished]
    references = set(map(column_name, options.reference))
    if by is None:
        own = own_axes(place for place in places if _in_envelope(place, options.envelope))
        # Whoever names an axis's reference level wants its effects.
        return Contest(own[0]) if len(own) == 1 and own[0] not in references else Contest()
    if by in every_row.not_axes:
        raise InputError(
            f"--by {by}: that column is no axis, since it {every_row.not_axes[by]}. If it is a "
            "setting, list the axes with --axes."
        )
    if by not in every_row.axes:
        raise InputError(f"--by: {unknown_name('axis', by, [MODEL, *every_row.axes])}")
    if by in references:
        raise InputError(f"--by {by} compares all its levels, so it has no --reference. Keep one.")
    if options.repeats and by == run_column(every_row):
        raise InputError(f"--repeats leaves one run, so --by {by} has none to compare. Keep one.")
    return Contest(by, len({place.model for place in places}) > 1)


def places_of(rows: Rows) -> Iterator[Place]:
    """The place of each cell that has a row."""
    for at in first_rows(rows.cell_keys):
        levels = rows.configuration(at).to_dict()
        yield Place(str(rows.model.at(at)), str(rows.benchmark.at(at)), levels)


def own_axes(places: Iterable[Place]) -> list[str]:
    """The axes that vary on a benchmark between a few things of the user's own, such as prompts."""
    levels: dict[tuple[str, str], set[Level]] = defaultdict(set)
    for place in places:
        # A stock task is blank on every further axis.
        for axis, level in place.levels.items() if place.levels.get("template") != NATIVE else ():
            levels[axis, place.benchmark].add(level)
    return sorted({axis for (axis, _), found in levels.items() if _is_own(axis, found)})


def _is_own(axis: str, levels: set[Level]) -> bool:
    if not 1 < len(levels) <= _MOST_LEVELS or _NEVER_BY_DEFAULT.fullmatch(axis):
        return False
    shipped = ENVELOPES["full"].get(axis)
    return shipped is None or bool(levels - {*shipped, OWN, NATIVE, None})


def _in_envelope(place: Place, envelope: str | None) -> bool:
    return envelope is None or in_envelope(Configuration(tuple(place.levels.items())), envelope)
