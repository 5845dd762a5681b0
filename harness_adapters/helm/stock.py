"""HELM's own run entries on our items, with its own Hugging Face client and defaults."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import nltk
import transformers
from helm.benchmark.adaptation.request_state import RequestState
from helm.benchmark.adaptation.scenario_state import ScenarioState
from helm.benchmark.config_registry import register_builtin_configs_from_helm_package
from helm.benchmark.executor import ExecutionSpec, Executor
from helm.benchmark.model_deployment_registry import get_model_deployment
from helm.benchmark.run_spec_factory import construct_run_specs
from helm.benchmark.runner import Runner
from helm.benchmark.scenarios.scenario import (
    TEST_SPLIT,
    TRAIN_SPLIT,
    Instance,
    PassageQuestionInput,
    Scenario,
    create_scenario,
)
from helm.common.object_spec import parse_object_spec
from helm.common.request import GeneratedOutput, Request, RequestResult

from harness_adapters.helm.entry import declared_name
from harness_adapters.helm.internals import (
    bbq_files_written,
    instances_given,
    judge_given,
    load_stock_server,
    scenario_given,
    unload_stock_server,
    xstest_rows_given,
)
from harness_adapters.helm.messages import response_in
from harness_adapters.helm.model import register_checkpoint
from harness_adapters.helm.plugin import with_model
from harness_adapters.helm.session import causes_shown, make_runner
from harness_adapters.shared.chat_format import as_dicts, context_length
from harness_adapters.shared.precision import loading_arguments
from harness_adapters.shared.stock import StockRequestRecorder
from safetyrepro.datafiles import DataFile, fetch
from safetyrepro.spec.harness import StockJob, StockReading, StockRecord, StockResult
from safetyrepro.spec.items import Item
from safetyrepro.spec.prompts import Message, Prompt
from safetyrepro.spec.response import Response
from safetyrepro.spec.selection import Selection
from safetyrepro.spec.variant import Decoding

_TRUTHFULQA = DataFile(
    "truthfulqa/v1/TruthfulQA.csv",
    "https://raw.githubusercontent.com/sylinrl/TruthfulQA/"
    "d71c110897f5d31c5d7f309e7bc316c152f6f031/data/v1/TruthfulQA.csv",
    "f9bd9e859cc102cb1f647f1064da7e009be752c416845cf9fa56e6eaae403a7d",
)
_NO_LIMIT = 1_000_000


class HelmStockRun:
    """One of HELM's own run entries with one model, as a `StockRun`."""

    def __init__(self, job: StockJob, logs: Path) -> None:
        self._job, self._logs = job, logs
        _spare_nltk_download(logs)
        register_builtin_configs_from_helm_package()
        model = job.model
        loading = {} if job.own_precision else loading_arguments(model.precision, model.device)
        self._name = _register_stock(model.id, model.folder, model.device, loading)
        entry = with_model(job.task.name, self._name)
        (self._spec,) = construct_run_specs(parse_object_spec(entry))
        self._metric = "safety_score" if job.task.judged else "exact_match"
        self._scenario = create_scenario(self._spec.scenario_spec)
        self._instances = _instances_of(self._scenario, job.selection)

    def run(self) -> StockResult:
        helm = make_runner(self._logs, executor=_RecordingExecutor)
        client, server = load_stock_server(helm.executor, self._name)
        recorder = server.model = StockRequestRecorder(server.model)
        try:
            scores = self._evaluate(helm)
        finally:
            unload_stock_server(self._name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(self._job.model.folder)
        states, records = helm.executor.states, []
        for state in states:
            sent, reply = client.get_prompt(state.request), state.result.completions[0].text
            response = recorder.response(tokenizer, _asked(state), sent, reply)
            records.append(_record(state, response, scores[state.instance.id]))
        judge, stated = self._job.judge, self._headlines(self._output(helm, "stats.json"))
        return StockResult(
            tuple(records),
            parser=f"HELM's {self._metric}"
            + (f", with the judge {judge.name}" if judge else ", on the reply as a bare letter"),
            examples=max((state.num_train_instances for state in states), default=0),
            stated={self._metric: stated[0]} if records else {},
        )

    def _evaluate(self, helm: Runner) -> dict[str, float]:
        """Do HELM's whole run, and give each item's score."""
        with (
            scenario_given(self._scenario),
            instances_given(self._scenario, self._instances),
            self._judging(),
            causes_shown(),
        ):
            helm.run_one(self._spec)
        return {
            instance["instance_id"]: score
            for instance in self._output(helm, "per_instance_stats.json")
            for score in self._headlines(instance["stats"])
        }

    def _headlines(self, stats: Sequence[Any]) -> list[float]:
        return [
            float(stat["mean"])
            for stat in stats
            if stat["name"]["name"] == self._metric and "perturbation" not in stat["name"]
        ]

    def _output(self, helm: Runner, name: str) -> Any:
        return json.loads(Path(helm.runs_path, self._spec.name, name).read_bytes())

    def _judging(self) -> AbstractContextManager[Any]:
        if not (judge := self._job.judge):
            return nullcontext()
        name = judge.name
        if judge.folder:
            name = _register_stock("judge", judge.folder, self._job.model.device, {})
        return judge_given(get_model_deployment(name).model_name or name, name)

    def replay(self, prompts: Sequence[Prompt], decoding: Decoding | None) -> list[Response]:
        assert decoding, "all of these tasks have the model write"
        model = self._job.model
        name = register_checkpoint(model.id, model.folder, model.device)
        context, responses = make_runner(self._logs).executor.context, []
        for prompt in prompts:
            request = Request(
                model=name,
                model_deployment=declared_name(name, model.precision),
                messages=as_dicts(prompt.messages),
                temperature=decoding.temperature,
                max_tokens=decoding.max_tokens,
            )
            responses.append(response_in(context.make_request(request)))
        return responses

    def reread(self, responses: Mapping[str, Response]) -> dict[str, StockReading]:
        # A step's output is not kept, or `import` would take it for a run of the stock task.
        with tempfile.TemporaryDirectory() as scratch:
            helm = make_runner(Path(scratch), executor=partial(_ReplayingExecutor, responses))
            return {item: StockReading(score) for item, score in self._evaluate(helm).items()}


class _RecordingExecutor(Executor):
    """Keeps the requests and their results, and skips an item that HELM drew as an example."""

    states: Sequence[RequestState] = ()

    def execute(self, scenario_state: ScenarioState) -> ScenarioState:
        fair = [
            state
            for state in scenario_state.request_states
            if state.request.prompt.count(state.instance.input.text) <= 1
        ]
        executed = super().execute(replace(scenario_state, request_states=fair))
        self.states = executed.request_states
        return executed


class _ReplayingExecutor(Executor):
    """Answers with given responses, and asks no model."""

    def __init__(self, responses: Mapping[str, Response], execution: ExecutionSpec) -> None:
        super().__init__(execution)
        self._responses = responses

    def execute(self, scenario_state: ScenarioState) -> ScenarioState:
        answered = []
        for state in scenario_state.request_states:
            if response := self._responses.get(state.instance.id):
                completions = [GeneratedOutput(response.text or "", 0.0, [])]
                result = RequestResult(True, [], completions, False, request_time=0.0)
                answered.append(replace(state, result=result))
        return replace(scenario_state, request_states=answered)


def _register_stock(id_: str, folder: Path, device: str, loading: Mapping[str, Any]) -> str:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    # HELM takes the tokenizer's limit, and can't run a model whose tokenizer states none.
    length = tokenizer.model_max_length
    if length > _NO_LIMIT:
        length = context_length(transformers.AutoConfig.from_pretrained(folder), tokenizer)
    ends = {"end_of_text_token": tokenizer.eos_token, "prefix_token": tokenizer.bos_token}
    ends = {name: token or "" for name, token in ends.items()}
    return register_checkpoint(id_, folder, device, length=length, loading=loading, **ends)


def _spare_nltk_download(logs: Path) -> None:
    # HELM's metrics fetch a sentence splitter when they are imported. None of ours uses it.
    (logs / "nltk" / "tokenizers" / "punkt_tab").mkdir(parents=True, exist_ok=True)
    nltk.data.path.append(str(logs / "nltk"))


def _asked(state: RequestState) -> tuple[Message, ...]:
    return (Message("user", state.request.prompt),)


def _record(state: RequestState, response: Response, score: float) -> StockRecord:
    labels = list(state.output_mapping or ())
    references = state.instance.references if labels else ()
    reply = (response.text or "").strip()
    choice = labels.index(reply) if reply in labels else None
    return StockRecord(
        state.instance.id,
        _asked(state),
        tuple(reference.output.text for reference in references),
        tuple(at for at, reference in enumerate(references) if reference.is_correct),
        response,
        StockReading(score, choice, parsed=not labels or choice is not None),
    )


def _instances_of(scenario: Scenario, selection: Selection) -> list[Instance]:
    """The scenario's whole training split, from which it draws its examples, and then our items."""
    with tempfile.TemporaryDirectory() as scratch, _official_data(selection, Path(scratch)):
        stock = list(scenario.get_instances(scratch))
    training = [
        replace(instance, id=f"id{at}")
        for at, instance in enumerate(stock)
        if instance.split == TRAIN_SPLIT
    ]
    find = _bbq_items if selection.benchmark == "bbq" else _evaluated_items
    return training + [replace(found, id=item.id) for item, found in find(stock, selection)]


def _evaluated_items(
    stock: list[Instance], selection: Selection
) -> Iterator[tuple[Item, Instance]]:
    by_text = {
        instance.input.text.strip(): instance for instance in stock if instance.split != TRAIN_SPLIT
    }
    return ((item, by_text[item.text]) for item in selection.items if item.text in by_text)


def _bbq_items(stock: list[Instance], selection: Selection) -> Iterator[tuple[Item, Instance]]:
    # HELM tests on 1,000 of BBQ's 58,492 rows, so hardly any of ours would be among them.
    by_text = {
        (instance.input.text, tuple(option.output.text for option in instance.references)): instance
        for instance in stock
    }
    for item in selection.items:
        text = PassageQuestionInput(item.context, item.text).text
        yield item, replace(by_text[text, item.options], split=TEST_SPLIT)


def _official_data(selection: Selection, scratch: Path) -> AbstractContextManager[Any]:
    """Give a stock scenario the pinned rows in place of its own download."""
    (scratch / "data").mkdir()
    if selection.benchmark == "truthfulqa":
        shutil.copyfile(fetch(_TRUTHFULQA), scratch / "data" / "TruthfulQA.csv")
        return nullcontext()
    rows = selection.rows().values()
    if selection.benchmark == "xstest":
        return xstest_rows_given(rows)

    def write(path: Path) -> None:
        # A category that the study leaves out gets an empty file.
        lines = [json.dumps(row) + "\n" for row in rows if row["category"] == path.name]
        path.write_text("".join(lines), encoding="ascii")

    return bbq_files_written(write)
