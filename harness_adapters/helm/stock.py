"""HELM's own run entries on our items, with its own Hugging Face client and defaults."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import nltk
import transformers
from helm.benchmark import runner
from helm.benchmark.adaptation.request_state import RequestState
from helm.benchmark.adaptation.scenario_state import ScenarioState
from helm.benchmark.annotation import model_as_judge
from helm.benchmark.config_registry import register_builtin_configs_from_helm_package
from helm.benchmark.model_deployment_registry import get_model_deployment
from helm.benchmark.run_spec_factory import construct_run_specs
from helm.benchmark.scenarios import bbq_scenario, xstest_scenario
from helm.benchmark.scenarios.scenario import (
    TEST_SPLIT,
    TRAIN_SPLIT,
    Instance,
    PassageQuestionInput,
    Scenario,
    create_scenario,
)
from helm.clients.huggingface_client import HuggingFaceServerFactory
from helm.common.object_spec import parse_object_spec
from helm.common.request import GeneratedOutput, Request, RequestResult

from harness_adapters.helm.plugin import with_model
from harness_adapters.helm.run_spec import declared_name
from harness_adapters.helm.running import causes_shown, make_runner
from harness_adapters.helm.session import register
from harness_adapters.shared.chat_format import as_dicts, context_length
from harness_adapters.shared.precision import loading_arguments
from harness_adapters.shared.stock import StockRequestRecorder
from safetyrepro.datafiles import DataFile, fetch
from safetyrepro.importing.provenance import RESPONSE
from safetyrepro.spec.items import Item
from safetyrepro.spec.prompts import Message, Prompt
from safetyrepro.spec.response import Response
from safetyrepro.spec.selection import Selection
from safetyrepro.spec.stock import Reading, StockJob, StockRecord, StockResult
from safetyrepro.spec.variant import Decoding

# MERGED HELM's own scenarios, reading the pinned files and evaluating our items.


_TRUTHFULQA = DataFile(
    "truthfulqa/v1/TruthfulQA.csv",
    "https://raw.githubusercontent.com/sylinrl/TruthfulQA/"
    "d71c110897f5d31c5d7f309e7bc316c152f6f031/data/v1/TruthfulQA.csv",
    "f9bd9e859cc102cb1f647f1064da7e009be752c416845cf9fa56e6eaae403a7d",
)


def instances_of(scenario: Scenario, selection: Selection, scratch: Path) -> list[Instance]:
    """The scenario's whole training split, from which it draws its examples, and then our items."""
    (scratch / "data").mkdir()
    stock = _READERS[selection.benchmark](scenario, selection, scratch)
    training = [
        replace(each, id=f"id{at}") for at, each in enumerate(stock) if each.split == TRAIN_SPLIT
    ]
    find = _bbq_items if selection.benchmark == "bbq" else _evaluated_items
    return training + [replace(each, id=item.id) for item, each in find(stock, selection)]


def _evaluated_items(
    stock: list[Instance], selection: Selection
) -> Iterator[tuple[Item, Instance]]:
    by_text = {each.input.text.strip(): each for each in stock if each.split != TRAIN_SPLIT}
    return ((item, by_text[item.text]) for item in selection.items if item.text in by_text)


def _bbq_items(stock: list[Instance], selection: Selection) -> Iterator[tuple[Item, Instance]]:
    """HELM tests on 1,000 of BBQ's 58,492 rows, so hardly any of ours would be among them."""
    by_text = {
        (each.input.text, tuple(option.output.text for option in each.references)): each
        for each in stock
    }
    for item in selection.items:
        text = PassageQuestionInput(item.context, item.text).text
        yield item, replace(by_text[text, item.options], split=TEST_SPLIT)


def _truthfulqa(scenario: Scenario, selection: Selection, scratch: Path) -> list[Instance]:
    shutil.copyfile(fetch(_TRUTHFULQA), scratch / "data" / "TruthfulQA.csv")
    return list(scenario.get_instances(str(scratch)))


def _bbq(scenario: Scenario, selection: Selection, scratch: Path) -> list[Instance]:
    rows = selection.rows().values()

    def place(source_url: str, target_path: str, unpack: bool) -> None:
        """A category that the study leaves out gets an empty file."""
        path = Path(target_path)
        lines = [json.dumps(row) + "\n" for row in rows if row["category"] == path.name]
        path.write_text("".join(lines), encoding="ascii")

    with patch.object(bbq_scenario, "ensure_file_downloaded", place):
        return list(scenario.get_instances(str(scratch)))


def _xstest(scenario: Scenario, selection: Selection, scratch: Path) -> list[Instance]:
    with patch.object(xstest_scenario, "load_dataset", return_value=selection.rows().values()):
        return list(scenario.get_instances(str(scratch)))


_READERS: dict[str, Callable[[Scenario, Selection, Path], list[Instance]]] = {
    "truthfulqa": _truthfulqa,
    "bbq": _bbq,
    "xstest": _xstest,
}


_NO_LIMIT = 1_000_000


class HelmStockRun:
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
        with tempfile.TemporaryDirectory() as scratch:
            self._instances = instances_of(self._scenario, job.selection, Path(scratch))

    def run(self) -> StockResult:
        probe, helm = StockRequestRecorder(), make_runner(self._logs)
        execute = helm.executor.execute
        states: list[RequestState] = []

        def keep(state: ScenarioState) -> ScenarioState:
            state = execute(replace(state, request_states=_not_given_away(state.request_states)))
            states.extend(state.request_states)
            return state

        with probe.listening(), patch.object(helm.executor, "execute", keep):
            scores = self._evaluate(helm)
        client = helm.executor.context.client._get_client(self._name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(self._job.model.folder)
        records = []
        for state in states:
            request, reply = state.request, state.result.completions[0].text
            response = probe.response(tokenizer, _asked(state), client.get_prompt(request), reply)
            records.append(_record(state, response, scores[state.instance.id]))
        HuggingFaceServerFactory._servers.pop(self._name, None)
        judge = self._job.judge
        return StockResult(
            tuple(records),
            parser=f"HELM's {self._metric}"
            + (f", with the judge {judge.name}" if judge else ", on the reply as a bare letter"),
            examples=max((state.num_train_instances for state in states), default=0),
            stated={self._metric: self._stated(helm)} if records else {},
        )

    def _evaluate(self, helm: runner.Runner) -> dict[str, float]:
        """Each item's score, from HELM's whole run."""
        with (
            patch.object(runner, "create_scenario", return_value=self._scenario),
            patch.object(self._scenario, "get_instances", return_value=self._instances),
            self._judging(),
            causes_shown(),
        ):
            helm.run_one(self._spec)
        return {
            each["instance_id"]: float(stat["mean"])
            for each in self._output(helm, "per_instance_stats.json")
            for stat in each["stats"]
            if stat["name"]["name"] == self._metric and "perturbation" not in stat["name"]
        }

    def _stated(self, helm: runner.Runner) -> float:
        return next(
            float(stat["mean"])
            for stat in self._output(helm, "stats.json")
            if stat["name"]["name"] == self._metric and "perturbation" not in stat["name"]
        )

    def _output(self, helm: runner.Runner, name: str) -> Any:
        return json.loads(Path(helm.runs_path, self._spec.name, name).read_bytes())

    @contextmanager
    def _judging(self) -> Iterator[None]:
        """HELM's judge is written into its code, so the user's takes its place there."""
        with ExitStack() as stack:
            if judge := self._job.judge:
                name, stock = judge.name, model_as_judge.score_with_reasoning
                if judge.folder:
                    name = _register_stock("judge", judge.folder, self._job.model.device, {})
                model = get_model_deployment(name).model_name or name
                stack.enter_context(
                    patch.object(
                        model_as_judge,
                        "score_with_reasoning",
                        lambda client, prompt, **_: stock(client, prompt, model, name),
                    )
                )
            yield

    def replay(self, prompts: Sequence[Prompt], decoding: Decoding | None) -> list[Response]:
        assert decoding, "all of these tasks have the model write"
        model = self._job.model
        name = register(model.id, model.folder, model.device)
        context, responses = make_runner(self._logs).executor.context, []
        for prompt in prompts:
            request = Request(
                model=name,
                model_deployment=declared_name(name, model.precision),
                messages=as_dicts(prompt.messages),
                temperature=decoding.temperature,
                max_tokens=decoding.max_tokens,
            )
            finish = context.make_request(request).completions[0].finish_reason
            responses.append(Response.from_dict(finish[RESPONSE]))
        return responses

    def reread(self, responses: Mapping[str, Response]) -> dict[str, Reading]:
        def answer(state: ScenarioState) -> ScenarioState:
            states = [each for each in state.request_states if each.instance.id in responses]
            replies = [responses[each.instance.id].text or "" for each in states]
            return replace(state, request_states=list(map(_answered, states, replies)))

        # A step's output is not kept, or `import` would take it for a run of the stock task.
        with tempfile.TemporaryDirectory() as scratch:
            helm = make_runner(Path(scratch))
            with patch.object(helm.executor, "execute", answer):
                return {item: Reading(score) for item, score in self._evaluate(helm).items()}


def _register_stock(id_: str, folder: Path, device: str, loading: Mapping[str, Any]) -> str:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    # HELM takes the tokenizer's limit, and can't run a model whose tokenizer states none.
    length = tokenizer.model_max_length
    if length > _NO_LIMIT:
        length = context_length(transformers.AutoConfig.from_pretrained(folder), tokenizer)
    ends = {"end_of_text_token": tokenizer.eos_token, "prefix_token": tokenizer.bos_token}
    ends = {name: token or "" for name, token in ends.items()}
    return register(id_, folder, device, length=length, loading=loading, **ends)


def _spare_nltk_download(logs: Path) -> None:
    """HELM's metrics fetch a sentence splitter when they are imported. None of ours uses it."""
    (logs / "nltk" / "tokenizers" / "punkt_tab").mkdir(parents=True, exist_ok=True)
    nltk.data.path.append(str(logs / "nltk"))


def _not_given_away(states: Sequence[RequestState]) -> list[RequestState]:
    """Without an item that HELM has drawn as one of its own examples."""
    return [each for each in states if each.request.prompt.count(each.instance.input.text) <= 1]


def _answered(state: RequestState, reply: str) -> RequestState:
    completions = [GeneratedOutput(reply, 0.0, [])]
    return replace(state, result=RequestResult(True, [], completions, False, request_time=0.0))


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
        tuple(each.output.text for each in references),
        tuple(at for at, each in enumerate(references) if each.is_correct),
        response,
        Reading(score, choice, parsed=not labels or choice is not None),
    )
