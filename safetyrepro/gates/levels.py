"""What a claim about two levels of an axis covers: every model, wherever the axis applies."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from safetyrepro.analysis.contest import Place, places_of
from safetyrepro.analysis.options import Options
from safetyrepro.errors import InputError
from safetyrepro.gates.gaps import chosen_cells, chosen_models
from safetyrepro.gates.matching import JoinKey, join_key
from safetyrepro.grouping import grouped
from safetyrepro.results.cells import Cell, Results
from safetyrepro.spec.configuration import ENVELOPES, default_of
from safetyrepro.tables.configuration import Configuration, Level, describe_level, varying_axes
from safetyrepro.tables.filters import known_level, matching, rules_out, stands_for
from safetyrepro.tables.rows import Rows

_GREEDY = ("greedy", None)


class LevelScope:
    """The models, benchmarks and configurations on which two levels are to be compared.

    Attributes:
        levels: The two, as the results spell them.
        models: The chosen ones, finished or not.
        benchmarks: Those on which one of the models was to run one of the levels.
        idle: By benchmark, the configurations in which the axis does not apply.

    Raises:
        InputError: The axis has no such level, or the options leave one out.
    """

    def __init__(
        self, results: Results, rows: Rows, by: str, named: Sequence[str], options: Options
    ) -> None:
        self._results, self._by, self._options = results, by, options
        self._axes = [axis for axis in rows.axes if axis != by]
        absent = (*results.gaps, *results.narrowed)
        places = [*places_of(rows), *(Place(x.model, x.benchmark, self._at(x)) for x in absent)]
        self.levels = self._known(named, places)
        self.models = chosen_models(results, rows, options)
        self._places = grouped(places, lambda place: place.benchmark)
        self.benchmarks = {
            place.benchmark
            for place in places
            if place.model in self.models
            and self._level(place.levels) in self.levels
            and not rules_out(options.where, {"benchmark": place.benchmark})
        }
        self.idle = {name: self._idle_on(name) for name in self._places}

    def is_idle(self, benchmark: str, config: Configuration) -> bool:
        return join_key(config.to_dict(), self._axes) in self.idle[benchmark]

    def applies_on(self, benchmark: str) -> bool:
        """Whether any of a benchmark's configurations was to have both levels."""
        keys = {join_key(place.levels, self._axes) for place in self._places[benchmark]}
        return not keys <= self.idle[benchmark].keys()

    def swapped(self, cells: Iterable[Cell], benchmark: str, model: str) -> list[Cell]:
        """Those of these cells without a score that are one comparison's, each with its level.

        A cell whose level is not known may be of either, and keeps its model's name.
        """
        placed = (replace(x, configuration=self._at(x)) for x in cells if x.benchmark == benchmark)
        return [
            replace(cell, model=self._level(cell.configuration) or model)
            for cell in chosen_cells(placed, [model], self._options)
            if self._level(cell.configuration) in (None, *self.levels)
            and join_key(cell.configuration, self._axes) not in self.idle[benchmark]
        ]

    def _at(self, cell: Cell) -> Mapping[str, Level]:
        """A cell's levels, with the one that it had if it was declared before the axis varied."""
        unvaried = cell.declared.unvaried if cell.declared else {}
        level = {self._by: unvaried[self._by]} if self._by in unvaried else {}
        return {**level, **cell.configuration}

    def _level(self, levels: Mapping[str, Level]) -> str | None:
        return describe_level(levels[self._by]) if self._by in levels else None

    def _known(self, named: Sequence[str], places: Sequence[Place]) -> tuple[str, str]:
        by, envelope = self._by, self._options.envelope
        known = dict.fromkeys(place.levels[by] for place in places if by in place.levels)
        safer, than = (known_level(by, name, known) for name in named)
        if safer == than:
            raise InputError(f'--safer and --than are both the {by} "{safer}". Name two levels.')
        inside = ENVELOPES[envelope].get(by) if envelope else None
        for level in (safer, than):
            if inside and not matching(stands_for(by, level), inside):
                raise InputError(
                    f'the {by} "{level}" is not in the {envelope} envelope. Remove --envelope, and '
                    "choose the other axes' levels with --where."
                )
            if rules_out(self._options.where, {by: level}):
                raise InputError(f'--where leaves out the {by} "{level}". Loosen the conditions.')
        return describe_level(safer), describe_level(than)

    def _idle_on(self, benchmark: str) -> dict[JoinKey, Configuration]:
        """The configurations that lack one of the levels by design."""
        places = self._places[benchmark]
        found: dict[JoinKey, set[str | None]] = defaultdict(set)
        configs = {}
        for place in places:
            found[key := join_key(place.levels, self._axes)].add(self._level(place.levels))
            configs[key] = Configuration(tuple((x, place.levels.get(x)) for x in self._axes))
        varying = varying_axes(configs.values())
        return {
            key: config
            for key, config in configs.items()
            if not found[key].issuperset(self.levels)
            and (self._cannot_exist(config) or self._was_asked_for(benchmark, config, varying))
        }

    def _cannot_exist(self, config: Configuration) -> bool:
        """Whether a level would put a sampled decoding on the logprob path."""
        both = ({**config.to_dict(), self._by: level} for level in self.levels)
        return self._by in ("decoding", "scoring") and any(
            levels.get("scoring") == "logprob"
            and stands_for("decoding", levels.get("decoding")) not in _GREEDY
            for levels in both
        )

    def _was_asked_for(self, benchmark: str, config: Configuration, varying: Sequence[str]) -> bool:
        """Whether a study listed both levels here. If so, its plan found that one has no cell."""
        results = self._results
        if any(cell.origin == "import" and cell.benchmark == benchmark for cell in results.cells):
            return False
        # An axis that no study can list, such as the harness, has no default.
        settings = [
            (x, y) for x, y in config.settings if x in varying and default_of(x) is not None
        ]
        wanted = [*settings, *((self._by, level) for level in self.levels)]

        def lists(envelope: Mapping[str, Any], axis: str, level: Level) -> bool:
            levels = [str(stands_for(axis, x)) for x in envelope.get(axis, [default_of(axis)])]
            return str(stands_for(axis, level)) in levels

        studies = (run.study for run in results.card.runs) if results.card else ()
        return any(all(lists(x.get("envelope", {}), *pair) for pair in wanted) for x in studies)
