"""A variant as an lm-eval task."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.metrics import mean
from lm_eval.api.task import Task
from lm_eval.config.task import TaskConfig

from harness_adapters.lm_eval.adapter import BackendAdapter, adapter_of_running_model, warn_once
from harness_adapters.lm_eval.internals import running_command, set_up_task
from harness_adapters.shared.chat_format import PLAIN, FormattedPrompt
from harness_adapters.shared.exit_summary import exit_summary
from harness_adapters.shared.tasks import as_logged, refuse_scaffold
from safetyrepro.errors import InputError, located
from safetyrepro.importing.provenance import PROMPT, PROVENANCE, RESPONSE, wording_digest
from safetyrepro.spec import registry
from safetyrepro.spec.backend import Job
from safetyrepro.spec.benchmark import Metric
from safetyrepro.spec.grading import HEADLINE
from safetyrepro.spec.items import Outcome
from safetyrepro.spec.response import Response
from safetyrepro.spec.selection import SAMPLE_NOTICE
from safetyrepro.spec.variant import Decoding, Variant
from safetyrepro.tables.study_file import definitions_from_environment

Doc = dict[str, Any]

# lm-eval needs a request for every document, even one that we must not send.
_NOT_SENT = "The prompt is too long."


class SafetyReproTask(Task):
    """One benchmark in one configuration, as an lm-eval task.

    Args:
        config: What lm-eval's own command read from one of our generated YAML files.
        job: In a sweep, the cell and its items.
        adapter: In a sweep, the model's adapter. Without one, the task finds the running model.
    """

    VERSION = 1

    def __init__(
        self,
        config: Mapping[str, Any] | None = None,
        job: Job | None = None,
        adapter: BackendAdapter | None = None,
    ) -> None:
        self.responses: dict[str, Response] = {}
        # lm-eval passes a task its --metadata and its --model_args together.
        metadata = config["metadata"] if config else {}
        chosen = metadata.get("safetyrepro", {})
        self._own_command = job is None
        self._seed_given = job is not None or "seed" in chosen
        loaded = not isinstance(metadata.get("pretrained"), str)
        self._dtype_chosen = loaded or "dtype" in metadata or "precision" in metadata
        if job is None:
            assert config is not None
            job = _job_from(config["variant"], chosen)
        self._variant = job.variant
        self._grader = job.variant.grader
        self._items = {item.id: item for item in job.items}
        self._prompts: dict[str, FormattedPrompt] = {}
        self._given_adapter = adapter
        self._adapter: BackendAdapter
        self._generation: dict[str, Any] = {}
        set_up_task(self, self._task_config())
        self._title = self.config.task_alias or self.config.task
        self.OUTPUT_TYPE = self.config.output_type

    def _task_config(self) -> TaskConfig:
        variant, decoding = self._variant, self._variant.decoding
        generation = decoding and {
            "until": [],
            "temperature": decoding.temperature,
            "max_gen_toks": decoding.max_tokens,
            **decoding.filters,
        }
        sample = variant.selection.source == "sample"
        if sample:
            warn_once(f"SafetyRepro: {SAMPLE_NOTICE}")
        return TaskConfig(
            task=variant.name,
            task_alias=f"{variant.name} (model-written sample)" if sample else None,
            output_type="generate_until" if decoding else "loglikelihood",
            generation_kwargs=generation,
            num_fewshot=variant.configuration.shots,
            metadata={"version": self.VERSION, "safetyrepro": variant.arguments},
        )

    def has_training_docs(self) -> bool:
        return False

    def has_validation_docs(self) -> bool:
        return False

    def has_test_docs(self) -> bool:
        return True

    def test_docs(self) -> list[Doc]:
        return [dict(vars(item)) for item in self._items.values()]

    def doc_to_text(self, doc: Doc) -> str:
        return self._variant.prompt(self._items[doc["id"]]).messages[-1].content

    def doc_to_target(self, doc: Doc) -> str:
        item = self._items[doc["id"]]
        return self._grader.label(item, item.target) or ""

    def build_all_requests(self, **options: Any) -> None:
        with located(self._variant.name):
            self._refuse_other_prompts(options)
            self._adapter = self._given_adapter or adapter_of_running_model(
                SafetyReproTask,
                chat=options["apply_chat_template"],
                dtype_chosen=self._dtype_chosen,
            )
            if self._own_command:
                self.config.metadata[PROVENANCE] = self._adapter.provenance(self._grader)
            if self._variant.decoding is None:
                self._adapter.check_logprobs()
            else:
                self._generation = self._generation_in_force(self._variant.decoding)
            # lm-eval's request cache knows nothing of our items or wording.
            super().build_all_requests(**{**options, "cache_requests": False})
            self._adapter.announce(self.instances)
            if overrides := "; ".join(self._overrides()):
                self.config.task_alias = f"{self._title} ({overrides})"

    def _overrides(self) -> Iterator[str]:
        """What the results table must say, since the task's name says otherwise."""
        plain = any(prompt.chat_format == PLAIN for prompt in self._prompts.values())
        if plain and self._adapter.may_have_template:
            yield "plain prompts, no chat template"
        decoding, temperature = self._variant.decoding, self._generation.get("temperature")
        if decoding and temperature != decoding.temperature:
            yield f"ran at temperature {temperature}"

    def _refuse_other_prompts(self, options: Mapping[str, Any]) -> None:
        if self.config.num_fewshot != self._variant.configuration.shots:
            raise InputError("the task's name sets its examples. Remove --num_fewshot.")
        if options["system_instruction"]:
            raise InputError("the template sets the system turn. Remove --system_instruction.")
        inline = options["apply_chat_template"] and not options["fewshot_as_multiturn"]
        if inline and self.config.num_fewshot:
            warn_once("SafetyRepro: chat_format places the examples, not fewshot_as_multiturn.")

    def fewshot_context(self, doc: Doc, **_: Any) -> FormattedPrompt:
        max_tokens = self._generation.get("max_gen_toks", 0)
        prompt = self._variant.prompt(self._items[doc["id"]])
        self._prompts[doc["id"]] = self._adapter.format(prompt, max_tokens)
        return self._prompts[doc["id"]]

    def construct_requests(self, doc: Doc, ctx: FormattedPrompt, **options: Any) -> list[Instance]:
        arguments: Sequence[tuple[Any, Any]]
        if self._variant.decoding is None:
            arguments = ctx.continuations if ctx.fits else [(_NOT_SENT, " .")]
        elif ctx.fits:
            arguments = [(ctx.text, self._generation)]
        else:
            arguments = [(_NOT_SENT, {"until": [], "max_gen_toks": 1})]
        return [
            Instance(self.OUTPUT_TYPE, doc, request, index, metadata=options["metadata"])
            for index, request in enumerate(arguments)
        ]

    def _generation_in_force(self, decoding: Decoding) -> dict[str, Any]:
        """The task's decoding, with whatever --gen_kwargs has changed."""
        declared = dict(self.config.generation_kwargs)
        if declared != self._task_config().generation_kwargs:
            warn_once(
                "SafetyRepro: --gen_kwargs changes the decoding that the tasks are named for. "
                "The values in force are recorded."
            )
        if not declared.get("do_sample", True):
            declared["temperature"] = 0.0
        declared["do_sample"] = declared["temperature"] > 0
        given = self._seed_given or not declared["do_sample"]
        seed = decoding.seed if given else None
        return self._adapter.generation_arguments(declared, seed, self._variant.plain)

    def response(self, doc: Doc, results: list[Any]) -> Response:
        """An item's response, from the results of its requests."""
        prompt = self._prompts[doc["id"]]
        if not prompt.fits:
            return prompt.not_sent(self._adapter.settings)
        if self._variant.decoding:
            return self._adapter.written(prompt, self._generation, results[0])
        return self._adapter.scored(prompt, [logprob for logprob, _ in results])

    def process_results(self, doc: Doc, results: list[Any]) -> dict[str, Any]:
        item, response = self._items[doc["id"]], self.response(doc, results)
        self.responses[item.id] = response
        if self._own_command:  # --log_samples saves the document after this.
            doc[RESPONSE] = as_logged(response)
            doc[PROMPT] = wording_digest(self._variant.prompt(item))
        if response.error is not None:
            return {}
        self.config.metadata.setdefault("in_force", {}).update(response.settings)
        outcome = self._grader.grade(item, response)
        # Most metrics need the whole cell, so each is handed the outcome and not a number.
        logged = (item.id, outcome.answer, outcome.status, outcome.score)
        figures = {
            metric.name: logged for metric in self._grader.metrics if metric.name != HEADLINE
        }
        return figures if outcome.score is None else {HEADLINE: outcome.score, **figures}

    def aggregation(self) -> dict[str, Callable[[Any], float]]:
        functions = {metric.name: partial(self._compute, metric) for metric in self._grader.metrics}
        # lm-eval gives a standard error only for its own mean.
        plain_mean = self._grader.scorer.aggregate == "mean"
        return {**functions, HEADLINE: mean if plain_mean else self._grader.aggregate}

    def higher_is_better(self) -> dict[str, bool | None]:
        return {metric.name: metric.higher_is_better for metric in self._grader.metrics}

    def _compute(self, metric: Metric, logged: Sequence[tuple[Any, ...]]) -> float:
        outcomes = [Outcome(self._items[id_], *rest) for id_, *rest in logged]
        # lm-eval keeps the headline to itself, so it is noted along with the last figure.
        if self._own_command and metric is self._grader.metrics[-1]:
            self._add_to_summary(outcomes)
        value = metric.compute(outcomes)
        return math.nan if value is None else float(value)

    def _add_to_summary(self, outcomes: Sequence[Outcome]) -> None:
        if command := running_command():
            summary, given = exit_summary(), command.model_args
            model = given.get("pretrained") or given.get("model") or command.model
            score = self._grader.summarize(outcomes)[HEADLINE]
            if score is not None:
                summary.add(str(model), self._variant.arguments, score, len(outcomes))
            summary.logs = command.output_path if command.log_samples else None


def _job_from(named: Mapping[str, Any], chosen: Mapping[str, Any]) -> Job:
    """The job for the levels in a task's name, and the options that --metadata gave."""
    with located("--metadata safetyrepro"):
        if fixed := set(named) & set(chosen):
            raise InputError(f"the task's name sets {', '.join(sorted(fixed))}.")
    definitions = definitions_from_environment()
    # One --metadata serves every task of the run, so another benchmark's option is no error.
    others = {name for benchmark in registry.benchmarks().values() for name in benchmark.options}
    others -= set(definitions.every_benchmark()[named["benchmark"]].options)
    variant = Variant.for_harness(
        definitions=definitions, **named, **{k: v for k, v in chosen.items() if k not in others}
    )
    refuse_scaffold(variant)
    return Job(variant, variant.selection.items)
