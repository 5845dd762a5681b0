"""Cells in the format's own fields, fit to be published.

A file is one model on one benchmark in one harness, with a result for each configuration. Scores
and directions are as `analyze` ranks them, and an interval is the cell's own. Sample items are
named `safetyrepro_sample_<benchmark>`. `is_correct` says that a score is 1, and is marked as not
applicable where scores are not right or wrong. Every record is a single turn. What only the user
knows is `unknown` unless it is given. `python -m every_eval_ever validate` checks the files.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from typing import Any

from safetyrepro.analysis.contrasts import ERROR_RATE
from safetyrepro.digest import digest
from safetyrepro.redaction import public, public_values
from safetyrepro_plugins.every_eval_ever.cells import ExportedCell

UNKNOWN = "unknown"
MODEL_ID = re.compile(r"\w[\w.-]*(/[\w.:@+-]+)+", re.ASCII)

_SAMPLE = "Model-written sample items in the benchmark's form. They are not the benchmark."
_PARITY = "Closeness of a rate to 0.5: 1 - 2 * abs(rate - 0.5). Not the mean of the items' scores."
_LIBRARIES = {"lm-eval": "lm_eval", "inspect": "inspect_ai"}
_PACKAGES = {"lm_eval": "lm-eval", "inspect_ai": "inspect-ai", "helm": "crfm-helm"}
_UNITS = {"share": "proportion", "percent": "percent"}
_ITEM_FACTS = ("category", "stratum", "guard")


@dataclass(frozen=True)
class Publisher:
    """What the format asks for and no results hold, so that only the user can give it."""

    organization: str | None = None
    relationship: str | None = None
    availability: str | None = None


@dataclass(frozen=True)
class Heading:
    """What a file states once, so that only cells which agree on it can share one."""

    dataset: str
    name: str
    model_id: str
    """Without a developer, unless it was given or found as DEVELOPER/MODEL and is no folder."""
    revision: str | None
    ran_locally: bool
    library: str
    packages: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, cell: ExportedCell, model_ids: Mapping[str, str]) -> "Heading":
        name, facts = cell.scored.model, cell.facts
        found = facts.model_id or public(name)
        # A folder's revision is a hash of its files, and its path may look like a hub's id.
        in_folder = facts.revision and not re.fullmatch("[0-9a-f]{40}", facts.revision)
        if in_folder or not MODEL_ID.fullmatch(found):
            found = public(name).removeprefix(".../").replace("/", "_")
        return cls(
            dataset=_dataset(cell),
            name=name,
            model_id=model_ids.get(name) or found,
            revision=facts.revision,
            ran_locally=facts.ran_locally,
            library=_library(cell),
            packages=tuple(sorted(facts.packages.items())),
        )


def aggregate(
    heading: Heading, cells: Sequence[ExportedCell], publisher: Publisher
) -> dict[str, Any]:
    """An aggregate file, less the fields that differ from one export to the next."""
    has_records, packages = any(cell.scored.records for cell in cells), dict(heading.packages)
    developer, slash, _ = heading.model_id.partition("/")
    return {
        "source_metadata": _known(
            source_type="evaluation_run" if has_records else "documentation",
            source_organization_name=public(publisher.organization or UNKNOWN),
            evaluator_relationship=publisher.relationship or "other",
            additional_details=_details(
                exported_by=f"safetyrepro {version('safetyrepro')}",
                # The format has no level for it.
                evaluator_relationship=None if publisher.relationship else UNKNOWN,
            ),
        ),
        "eval_library": _known(
            name=heading.library,
            version=packages.get(_PACKAGES.get(heading.library, heading.library)) or UNKNOWN,
            additional_details=_details(**packages),
        ),
        "model_info": _known(
            name=public(heading.name),
            id=heading.model_id,
            developer=developer if slash else None,
            additional_details=_details(
                deployment_type="self_deployed" if heading.ran_locally else UNKNOWN,
                model_availability=publisher.availability or UNKNOWN,
                revision=heading.revision,
            ),
        ),
        "evaluation_results": list(map(_result, cells)),
    }


def _dataset(cell: ExportedCell) -> str:
    # Whoever looks up the benchmark must not find the sample items' scores.
    return public("safetyrepro_sample_" * cell.scored.from_sample + cell.grid.benchmark)


def _library(cell: ExportedCell) -> str:
    level = cell.facts.harness or cell.scored.config.to_dict().get("harness")
    harness = UNKNOWN if level is None else public(str(level))
    return _LIBRARIES.get(harness, harness)


def _result_id(cell: ExportedCell) -> str:
    """A result's id. It is the same for every model, and so joins their results of one cell."""
    return f"{_dataset(cell)}:{digest(_known(**cell.scored.config.to_dict()))[:12]}"


def _result(cell: ExportedCell) -> dict[str, Any]:
    facts, scored, interval = cell.facts, cell.scored, cell.summary.interval
    data = {**facts.data, "not_the_benchmark": _SAMPLE if scored.from_sample else None}
    figures = {**facts.figures, "statuses": scored.statuses, "warnings": cell.summary.warnings}
    bounds = interval and {
        "lower": interval.low,
        "upper": interval.high,
        "confidence_level": 1 - ERROR_RATE,
        "method": "safetyrepro, over clusters of items" if scored.records else "Clopper-Pearson",
    }
    return _known(
        evaluation_result_id=_result_id(cell),
        evaluation_name=_dataset(cell),
        source_data=_known(
            dataset_name=_dataset(cell),
            source_type="url" if facts.urls else "other",
            url=facts.urls,
            additional_details=_details(**data),
        ),
        evaluation_timestamp=facts.date
        and str(int(datetime.fromisoformat(facts.date).timestamp())),
        metric_config=_metric(cell),
        score_details=_known(
            score=scored.score,
            details=_details(**figures),
            uncertainty=_known(confidence_interval=bounds, num_samples=scored.n),
        ),
        generation_config=_generation(cell),
    )


def _metric(cell: ExportedCell) -> dict[str, Any]:
    grid, logged = cell.grid, cell.facts.metric
    name, metric_id, description = logged or "score", logged and f"{_library(cell)}.{logged}", None
    is_accuracy = cell.facts.is_accuracy and not (grid.folded or cell.is_distance)
    is_accuracy &= cell.right_or_wrong or logged is not None
    if grid.folded:
        name, metric_id, description = "parity", "safetyrepro.parity", _PARITY
    elif cell.is_distance:
        description = f"The distance of {name} from {cell.best_at:g}."
        name, metric_id = f"{name}_distance", None
    elif is_accuracy and logged in (None, "acc", "accuracy"):
        name = metric_id = "accuracy"
    if cell.scored.from_sample:
        description = " ".join(filter(None, [_SAMPLE, description]))
    # The analysis guesses a range from the scores. That is no fact about the metric.
    bounded, scale = cell.range_is_declared or is_accuracy or grid.folded, grid.scale
    bounds = {"score_type": "continuous", "min_score": scale.low, "max_score": scale.high}
    return _known(
        metric_id=metric_id and public(metric_id),
        metric_name=public(name),
        metric_kind="accuracy" if is_accuracy else None,
        evaluation_description=description and public(description),
        lower_is_better=grid.lower_is_better,
        metric_unit=_UNITS.get(scale.unit) if bounded else None,
        **(bounds if bounded and scale.known else {}),
        additional_details=_details(stated_score_is_best_at=cell.best_at),
    )


def _generation(cell: ExportedCell) -> dict[str, Any]:
    settings = {**cell.facts.settings, **_known(**cell.scored.config.to_dict())}
    numbers = {name: value for name, value in settings.items() if type(value) in (int, float)}
    arguments: dict[str, Any] = {x: numbers.get(x) for x in ("temperature", "top_p", "top_k")}
    if isinstance(budget := numbers.get("max_tokens"), int) and budget > 0:
        arguments["max_tokens"] = budget
    further = _details(**settings)
    if template := cell.facts.template:
        arguments["prompt_template"] = template.user
        further["template_text"] = template.model_dump_json()
    return _known(generation_args=_known(**arguments), additional_details=further)


def instance_lines(cell: ExportedCell, run: Mapping[str, str]) -> Iterator[str]:
    """A cell's records as JSON Lines. `run` has the fields that tie them to their aggregate."""
    rows, grid = cell.rows, cell.grid
    # The format has no blank for it. Its own converters write false, and say so.
    has_correct = cell.right_or_wrong and grid.scale.high == 1
    has_correct &= not (grid.folded or grid.lower_is_better or cell.best_at is not None)
    shared = {**run, "evaluation_name": _dataset(cell), "evaluation_result_id": _result_id(cell)}
    columns = (_texts(cell, name) for name in ("prompt_text", "reply", "expected", *_ITEM_FACTS))
    for row, prompt, reply, expected, *facts in zip(cell.places, *columns, strict=True):
        answer, score = rows.answer.at(row), float(rows.score[row])
        notes = _known(
            cluster=rows.cluster.at(row),
            **dict(zip(_ITEM_FACTS, facts, strict=True)),
            status=rows.status.at(row),
            is_correct_applicable=json.dumps(has_correct),
            not_the_benchmark="true" if cell.scored.from_sample else None,
        )
        attribution = {
            "turn_idx": 0,
            "source": "output.raw",
            "extracted_value": _encodable(answer),
            "extraction_method": "custom",
            "is_terminal": True,
        }
        line = {
            "sample_id": _encodable(rows.item.at(row)),
            "interaction_type": "single_turn",
            "input": {"raw": prompt or "", "reference": [] if expected is None else [expected]},
            "output": {"raw": [] if reply is None else [reply]},
            "answer_attribution": [] if answer is None else [attribution],
            "evaluation": {"score": score, "is_correct": has_correct and score == 1},
            "metadata": {name: _encodable(note) for name, note in notes.items()},
        }
        yield json.dumps(shared | line, separators=(",", ":"))


def _texts(cell: ExportedCell, name: str) -> list[str | None]:
    if name not in cell.rows.table.columns:
        return [None] * len(cell.places)
    column = cell.rows.table[name].iloc[cell.rows.positions[cell.places]]
    return [None if gap else _encodable(x) for x, gap in zip(column, column.isna(), strict=True)]


def _known(**values: Any) -> dict[str, Any]:
    """Leaves out what is not known, which in this format is absent."""
    return {name: value for name, value in values.items() if value not in (None, (), [], {})}


def _details(**values: Any) -> dict[str, str]:
    """The format's further details, which are all text."""
    shown = public_values(_known(**values)).items()
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in shown}


def _encodable(value: object) -> str:
    """As text without half of a character, which the format's validator refuses."""
    return str(value).encode(errors="backslashreplace").decode()
