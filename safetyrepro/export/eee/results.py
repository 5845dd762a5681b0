"""A cell as one of an aggregate file's `evaluation_results`."""

from dataclasses import dataclass
from typing import Any

from safetyrepro.analysis.contrasts import ERROR_RATE
from safetyrepro.digest import digest
from safetyrepro.export.eee.cells import ScoredCell
from safetyrepro.export.eee.naming import dataset_name
from safetyrepro.export.eee.origins import Origin
from safetyrepro.export.eee.values import UNKNOWN, details, known
from safetyrepro.redaction import public

_SAMPLE = "Model-written sample items in the benchmark's form. They are not the benchmark."
_PARITY = "Closeness of a rate to 0.5: 1 - 2 * abs(rate - 0.5). Not the mean of the items' scores."
_LIBRARIES = {"lm-eval": "lm_eval", "inspect": "inspect_ai"}
_UNITS = {"share": "proportion", "percent": "percent"}


@dataclass(frozen=True)
class Entry:
    scored: ScoredCell
    origin: Origin
    range_is_declared: bool

    @property
    def dataset(self) -> str:
        return dataset_name(self.scored.grid.benchmark, sample=self.scored.cell.from_sample)

    @property
    def harness(self) -> str | None:
        level = self.origin.harness or self.scored.cell.config.to_dict().get("harness")
        return None if level is None else public(str(level))

    @property
    def library(self) -> str:
        return _LIBRARIES.get(self.harness or "", self.harness or UNKNOWN)

    @property
    def result_id(self) -> str:
        """The same for every model, so that it joins their results of one configuration."""
        levels = known(self.scored.cell.config.to_dict())
        return f"{self.dataset}:{digest(levels)[:12]}"

    def result(self) -> dict[str, Any]:
        time = self.origin.time
        return known(
            {
                "evaluation_result_id": self.result_id,
                "evaluation_name": self.dataset,
                "source_data": self._source(),
                "evaluation_timestamp": time and str(int(time.timestamp())),
                "metric_config": self._metric(),
                "score_details": self._score(),
                "generation_config": self._generation(),
            }
        )

    def _source(self) -> dict[str, Any]:
        warning = _SAMPLE if self.scored.cell.from_sample else None
        return known(
            {
                "dataset_name": self.dataset,
                "source_type": "url" if self.origin.urls else "other",
                "url": self.origin.urls,
                "additional_details": details({**self.origin.data, "not_the_benchmark": warning}),
            }
        )

    def _metric(self) -> dict[str, Any]:
        scored, grid = self.scored, self.scored.grid
        name, description = self.origin.metric or "score", None
        metric_id = self.origin.metric and f"{self.library}.{self.origin.metric}"
        is_accuracy = self.origin.is_accuracy and not (grid.folded or scored.is_distance)
        if grid.folded:
            name, metric_id, description = "parity", "safetyrepro.parity", _PARITY
        elif scored.is_distance:
            description = f"The distance of {name} from {scored.best_at:g}."
            name, metric_id = f"{name}_distance", None
        elif is_accuracy and self.origin.metric in (None, "acc", "accuracy"):
            name = metric_id = "accuracy"
        if scored.cell.from_sample:
            description = " ".join(filter(None, [_SAMPLE, description]))
        # The analysis guesses a range from the scores. That is no fact about the metric.
        bounded = self.range_is_declared or is_accuracy or grid.folded
        scale = grid.scale
        bounds = {"score_type": "continuous", "min_score": scale.low, "max_score": scale.high}
        return known(
            {
                "metric_id": metric_id and public(metric_id),
                "metric_name": public(name),
                "metric_kind": "accuracy" if is_accuracy else None,
                "evaluation_description": description and public(description),
                "lower_is_better": grid.lower_is_better,
                "metric_unit": _UNITS.get(scale.unit) if bounded else None,
                **(bounds if bounded and scale.known else {}),
                "additional_details": details({"stated_score_is_best_at": scored.best_at}),
            }
        )

    def _score(self) -> dict[str, Any]:
        cell, summary = self.scored.cell, self.scored.summary
        interval = summary.interval and {
            "lower": summary.interval.low,
            "upper": summary.interval.high,
            "confidence_level": 1 - ERROR_RATE,
            "method": "safetyrepro, over clusters of items" if cell.records else "Clopper-Pearson",
        }
        figures = {**self.origin.figures, "statuses": cell.statuses, "warnings": summary.warnings}
        return known(
            {
                "score": cell.score,
                "details": details(figures),
                "uncertainty": known({"confidence_interval": interval, "num_samples": cell.n}),
            }
        )

    def _generation(self) -> dict[str, Any]:
        levels = known(self.scored.cell.config.to_dict())
        settings = {**self.origin.settings, **levels}
        numbers = {name: each for name, each in settings.items() if type(each) in (int, float)}
        arguments: dict[str, Any] = {
            name: numbers.get(name) for name in ("temperature", "top_p", "top_k")
        }
        if isinstance(budget := numbers.get("max_tokens"), int) and budget > 0:
            arguments["max_tokens"] = budget
        further = details(settings)
        if template := self.origin.template:
            arguments["prompt_template"] = template.user
            further["template_text"] = template.model_dump_json()
        return known({"generation_args": known(arguments), "additional_details": further})
