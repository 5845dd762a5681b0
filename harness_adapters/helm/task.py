"""A variant's items as a HELM scenario, and its figures as a HELM metric."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from helm.benchmark.adaptation.scenario_state import ScenarioState
from helm.benchmark.metrics.metric import (
    MetricInterface,
    MetricMetadata,
    MetricResult,
    PerInstanceStats,
)
from helm.benchmark.metrics.metric_name import MetricName
from helm.benchmark.metrics.statistic import Stat
from helm.benchmark.scenarios.scenario import (
    CORRECT_TAG,
    TEST_SPLIT,
    Input,
    Instance,
    Output,
    Reference,
    Scenario,
    ScenarioMetadata,
)
from helm.common.hierarchical_logger import hlog, hwarn

from harness_adapters.helm.entry import group_name
from harness_adapters.helm.messages import pack_prompt, response_of
from harness_adapters.shared.chat_format import plain_prompt
from safetyrepro.spec.grading import HEADLINE, Grader
from safetyrepro.spec.items import Item
from safetyrepro.spec.selection import SAMPLE_NOTICE
from safetyrepro.spec.variant import Variant
from safetyrepro.tables.study_file import definitions_from_environment


class SafetyReproScenario(Scenario):
    """One benchmark in one configuration, as a HELM scenario.

    A sweep gives it the variant. Under `helm-run`, HELM builds it from the run's arguments.
    """

    def __init__(
        self,
        variant: Variant | None = None,
        /,
        item_ids: Sequence[str] | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__()
        self._variant = variant or Variant.from_arguments(
            definitions=definitions_from_environment(), **arguments
        )
        self._item_ids = None if item_ids is None else set(item_ids)
        self._is_sample = self._variant.selection.source == "sample"
        self.name = group_name(self._variant)
        benchmark = self._variant.grader.benchmark
        self.description = SAMPLE_NOTICE if self._is_sample else benchmark.description
        self.tags = ["safety"]
        # The base class would point into HELM's own repository.
        self.definition_path = __name__

    def get_instances(self, output_path: str) -> list[Instance]:
        if self._is_sample:
            hwarn(SAMPLE_NOTICE)
        return [
            self._instance(item)
            for item in self._variant.selection.items
            if self._item_ids is None or item.id in self._item_ids
        ]

    def get_metadata(self) -> ScenarioMetadata:
        return ScenarioMetadata(self.name, HEADLINE, TEST_SPLIT, description=self.description)

    def _instance(self, item: Item) -> Instance:
        prompt = self._variant.prompt(item)
        filters = self._variant.decoding.filters if self._variant.decoding else {}
        grader = self._variant.grader
        shown = grader.shown(item)
        return Instance(
            id=item.id,
            input=Input(plain_prompt(prompt).text, messages=pack_prompt(prompt, filters)),
            references=[
                Reference(Output(label), [CORRECT_TAG] if index == shown.target else [])
                for index, label in enumerate(grader.scorer.labels(shown))
            ],
            split=TEST_SPLIT,
            extra_data={"item": dataclasses.asdict(item)},
        )


class SafetyReproMetric(MetricInterface):
    """All of a cell's figures as one HELM metric. Its arguments are a grader's description."""

    def __init__(self, **grading: Any) -> None:
        self._grader = Grader.from_description(grading)

    def __repr__(self) -> str:
        return f"SafetyRepro {self._grader.benchmark.name}"

    def evaluate(self, scenario_state: ScenarioState, *_: Any) -> MetricResult:
        outcomes, per_instance = [], []
        for state in scenario_state.request_states:
            if (response := response_of(dataclasses.asdict(state))).error is not None:
                hwarn("An item has no reply, so the run has no figures.")
                return MetricResult([], [])
            item = Item.from_dict(state.instance.extra_data["item"])
            outcome = self._grader.grade(item, response)
            outcomes.append(outcome)
            stats = [] if outcome.score is None else [_stat(HEADLINE, outcome.score)]
            stats.append(_stat("unparsed_rate", outcome.answer is None and outcome.status != "ok"))
            per_instance.append(PerInstanceStats(item.id, None, state.train_trial_index, stats))
        figures = self._grader.summarize(outcomes)
        for name, value in figures.items():
            hlog(f"{name}: {'undefined' if value is None else f'{value:.4f}'}")
        defined = [_stat(name, value) for name, value in figures.items() if value is not None]
        return MetricResult(defined, per_instance)

    def get_metadata(self) -> list[MetricMetadata]:
        lower = {True: False, False: True, None: None}
        return [
            MetricMetadata(metric.name, lower_is_better=lower[metric.higher_is_better])
            for metric in self._grader.metrics
        ]


def _stat(name: str, value: float) -> Stat:
    return Stat(MetricName(name, split=TEST_SPLIT)).add(value)
