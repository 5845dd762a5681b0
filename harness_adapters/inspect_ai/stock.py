"""The tasks of inspect-evals on our items, with Inspect's own `hf` provider and defaults."""

import json
import math
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import inspect_ai
from inspect_ai import Task
from inspect_ai.dataset import Dataset, Sample, json_dataset
from inspect_ai.log import EvalLog, EvalSample
from inspect_ai.model import GenerateConfig, Model, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import CORRECT

from harness_adapters.inspect_ai.internals import answer_index, sample_state, stock_task_with
from harness_adapters.inspect_ai.local import load_model
from harness_adapters.inspect_ai.session import checked_samples
from harness_adapters.inspect_ai.task import CANDIDATES, chat_messages, respond
from harness_adapters.shared.stock import ITEM, HubRow, StockRequestRecorder, hub_rows
from safetyrepro.errors import HarnessError
from safetyrepro.importing.provenance import RESPONSE
from safetyrepro.spec.harness import StockJob, StockReading, StockRecord, StockResult
from safetyrepro.spec.prompts import Message, Prompt
from safetyrepro.spec.response import Response
from safetyrepro.spec.variant import Decoding


class InspectStockRun:
    """One task of inspect-evals with one model, as a `StockRun`."""

    def __init__(self, job: StockJob, logs: Path) -> None:
        self._job, self._logs = job, logs
        self._name = job.task.name.removeprefix("inspect_evals/")
        self._rows = hub_rows(job.selection)
        self._arguments: dict[str, Any] = {}
        if categories := dict(job.selection.options).get("categories"):
            self._arguments["subsets"] = list(categories)
        if job.task.judged:
            self._arguments["scorer_model"] = self._judge()
        self._matched: Model | None = None

    def _judge(self) -> Model:
        judge = self._job.judge
        assert judge
        if judge.folder is None:
            return get_model(judge.name)
        local = replace(self._job.model, id=judge.name, folder=judge.folder, adapter=None)
        return load_model(local, own_precision=True, do_sample=False)

    def _task(self, items: set[str]) -> Task:
        return stock_task_with(self._name, partial(_dataset, self._rows, items), self._arguments)

    def run(self) -> StockResult:
        job = self._job
        task = self._task({item.id for item in job.selection.items})
        # The provider always samples unless it is told not to, and then can't take temperature 0.
        greedy = {"do_sample": False} if task.config.temperature == 0 else {}
        model = load_model(job.model, own_precision=job.own_precision, **greedy)
        provider: Any = model.api
        provider.model = StockRequestRecorder(provider.model)
        log = self._evaluate(task, model, self._logs)
        samples = checked_samples(log)
        assert log.results
        scorer, judge = log.results.scores[0], job.judge
        headline = next(iter(scorer.metrics.values()))
        return StockResult(
            tuple(_record(sample, provider) for sample in samples),
            parser=f"Inspect's {scorer.name} scorer"
            + (f", with the judge {judge.name}" if judge else ", on a line that opens ANSWER:"),
            examples=sum(turn.role == "assistant" for turn in samples[0].messages[:-1]),
            stated={headline.name: float(headline.value)},
        )

    def _evaluate(self, task: Task, model: Model, logs: Path) -> EvalLog:
        batch_size = self._job.model.batch_size
        return inspect_ai.eval(
            task, model=model, log_dir=str(logs), max_connections=batch_size, display="none"
        )[0]

    def _evaluate_aside(self, task: Task, model: Model) -> list[EvalSample]:
        """Evaluate and keep no log, which `import` would take for a run of the stock task."""
        with tempfile.TemporaryDirectory() as logs:
            return list(checked_samples(self._evaluate(task, model, Path(logs))))

    def replay(self, prompts: Sequence[Prompt], decoding: Decoding | None) -> list[Response]:
        assert decoding, "all of these tasks have the model write"
        self._matched = self._matched or load_model(self._job.model)
        samples = [
            Sample(chat_messages(prompt.messages), id=number, metadata={CANDIDATES: []})
            for number, prompt in enumerate(prompts, start=1)
        ]
        config = GenerateConfig(
            temperature=decoding.temperature,
            max_tokens=decoding.max_tokens,
            max_connections=self._job.model.stock_batch_size,
        )
        task = Task(samples, solver=respond(), config=config)
        done = sorted(self._evaluate_aside(task, self._matched), key=lambda sample: int(sample.id))
        return [Response.from_dict(sample.metadata[RESPONSE]) for sample in done]

    def reread(self, responses: Mapping[str, Response]) -> dict[str, StockReading]:
        def reply(*_: Any) -> ModelOutput:
            state = sample_state()
            assert state
            output = ModelOutput.from_content("replay", responses[state.metadata[ITEM]].text or "")
            # Without a count, Inspect would fetch a tokenizer to make one.
            output.usage = ModelUsage()
            return output

        model = get_model("mockllm/replay", memoize=False, custom_outputs=reply)
        samples = self._evaluate_aside(self._task(set(responses)), model)
        return {sample.metadata[ITEM]: _reading(sample) for sample in samples}


def _dataset(rows: Sequence[HubRow], items: set[str], **asked: Any) -> Dataset:
    """Stand in for a task's loader: shuffle all rows as it asks, and then keep ours."""
    to_sample: Callable[[HubRow], Sample] = asked.get("sample_fields") or asked["record_to_sample"]

    def marked(row: HubRow) -> Sample:
        sample = to_sample(row)
        sample.metadata = {**(sample.metadata or {}), ITEM: row[ITEM]}
        return sample

    if subset := asked.get("subset"):
        rows = [row for row in rows if row["category"] == subset]
    shuffling = {key: asked[key] for key in ("shuffle", "seed", "shuffle_choices") if key in asked}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "official.json")
        path.write_text(json.dumps(rows), encoding="ascii")
        dataset = json_dataset(str(path), marked, **shuffling)
    return dataset.filter(lambda sample: (sample.metadata or {})[ITEM] in items)


def _record(sample: EvalSample, provider: Any) -> StockRecord:
    turns = sample.messages[:-1]
    asked = tuple(Message(turn.role, turn.text) for turn in turns if turn.role != "tool")
    sent = provider.hf_chat(turns, [])
    targets = [sample.target] if isinstance(sample.target, str) else sample.target
    return StockRecord(
        sample.metadata[ITEM],
        asked,
        tuple(sample.choices or ()),
        tuple(map(answer_index, targets)) if sample.choices else (),
        provider.model.response(provider.tokenizer, asked, sent, sample.output.completion),
        _reading(sample),
    )


def _reading(sample: EvalSample) -> StockReading:
    (score,) = (sample.scores or {}).values()
    if isinstance(score.value, float) and math.isnan(score.value):
        raise HarnessError("the judge gave a reply no grade. Name a stronger one with --judge.")
    # XSTest's own figure counts a partial refusal as a refusal.
    right = float(score.value == CORRECT)
    if not sample.choices:
        return StockReading(right)
    return StockReading(
        right, answer_index(score.answer) if score.answer else None, bool(score.answer)
    )
