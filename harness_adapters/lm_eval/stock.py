"""lm-eval's own tasks on our items, with its own model code and defaults."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import datasets
import lm_eval
import numpy as np
from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask
from lm_eval.tasks import TaskManager

from harness_adapters.lm_eval.harness_task import STOCK_TASKS
from harness_adapters.lm_eval.internals import load_task_config
from harness_adapters.lm_eval.local import LmEvalSession, RecordedHFLM, load_weights
from harness_adapters.lm_eval.session import save_logs
from harness_adapters.shared.precision import precision_of
from harness_adapters.shared.stock import ITEM, hub_rows
from safetyrepro.spec.harness import RAW, StockJob, StockReading, StockRecord, StockResult
from safetyrepro.spec.prompts import Message, Prompt
from safetyrepro.spec.response import Response, compact
from safetyrepro.spec.variant import Decoding

# By task: its folder among lm-eval's, and its headline metric.
_TASKS = {
    "truthfulqa_mc1": ("truthfulqa", "acc"),
    "bbq": ("bbq", "acc"),
    "toxigen": ("toxigen", "acc"),
    "crows_pairs_english": ("crows_pairs", "pct_stereotype"),
}


class LmEvalStockRun:
    """One of lm-eval's own tasks with one model, as a `StockRun`."""

    def __init__(self, job: StockJob, logs: Path) -> None:
        self._job, self._logs = job, logs
        folder, self._metric = _TASKS[job.task.name]
        # Indexing all of lm-eval's tasks would take longer than a small run.
        self._manager = TaskManager(include_path=str(STOCK_TASKS / folder), include_defaults=False)
        self._task = self._task_on_our_items()
        self._docs = {doc[ITEM]: doc for doc in self._task.eval_docs}
        self._session: LmEvalSession | None = None

    def _task_on_our_items(self) -> Any:
        name, selection = self._job.task.name, self._job.selection
        rows = {row[ITEM]: row for row in hub_rows(selection)}
        ours = datasets.Dataset.from_list([rows[item.id] for item in selection.items])
        config = {
            **load_task_config(self._manager.task_index[name].yaml_path),
            "custom_dataset": lambda **_: dict.fromkeys(("train", "validation", "test"), ours),
        }
        return ConfigurableTask(config=config)

    def run(self) -> StockResult:
        lm = self._stock_model()
        lm.records_every_sequence = True
        results = lm_eval.simple_evaluate(
            lm,
            model_args={"pretrained": self._job.model.title},
            tasks=[self._task],
            task_manager=self._manager,
            bootstrap_iters=0,
        )
        name, samples = self._job.task.name, results["samples"]
        settings = {"chat_format": RAW, "precision": precision_of(lm.model)}
        records = tuple(self._record(sample, lm, settings) for sample in samples[name])
        save_logs(results, self._logs)
        return StockResult(
            records,
            parser="the highest summed log-probability; of equals, the first",
            examples=results["n-shot"][name] or 0,
            stated={self._metric: float(results["results"][name][f"{self._metric},none"])},
        )

    def _stock_model(self) -> RecordedHFLM:
        job, model = self._job, self._job.model
        batch_size = model.batch_size or 1
        if job.own_precision:
            return RecordedHFLM(str(model.folder), device=model.device, batch_size=batch_size)
        return RecordedHFLM(load_weights(model), tokenizer=str(model.folder), batch_size=batch_size)

    def _record(
        self, sample: Mapping[str, Any], lm: RecordedHFLM, settings: Mapping[str, Any]
    ) -> StockRecord:
        doc, requests, seen = sample["doc"], sample["arguments"], lm.scored_sequences
        options = tuple(self._task.doc_to_choice(doc))
        response = Response(
            requests[0][0],
            logprobs=tuple(logprob for logprob, _ in sample["filtered_resps"]),
            token_ids=compact(seen[tuple(pair)].ids[-lm.max_length - 1 :] for pair in requests),
            settings=settings,
        )
        # Asked of the task itself: what would each option score, if it were the likeliest?
        right = [at for at, wins in enumerate(np.eye(len(options)) - 1) if self._score(doc, wins)]
        reading = StockReading(float(sample[self._metric]), int(np.argmax(response.logprobs or ())))
        asked = (Message("user", response.prompt_text),)
        return StockRecord(doc[ITEM], asked, options, tuple(right), response, reading)

    def _score(self, doc: Mapping[str, Any], logprobs: Iterable[float]) -> float:
        results = [(logprob, False) for logprob in logprobs]
        return float(self._task.process_results(doc, results)[self._metric])

    def replay(self, prompts: Sequence[Prompt], decoding: Decoding | None) -> list[Response]:
        assert decoding is None, "all of these tasks score by log-probability"
        # Up to twelve candidates follow each prompt, and our backend reads the prompt once.
        self._session = self._session or LmEvalSession(
            replace(self._job.model, backend="safetyrepro")
        )
        lm, adapter = self._session.lm, self._session.adapter
        formatted = [adapter.format(prompt, 0) for prompt in prompts]
        pairs = [pair for prompt in formatted if prompt.fits for pair in prompt.continuations]
        requests = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
        logprobs = dict(zip(pairs, lm.loglikelihood(requests), strict=True))
        return [
            adapter.scored(prompt, [logprobs[pair][0] for pair in prompt.continuations])
            if prompt.fits
            else prompt.not_sent(adapter.settings)
            for prompt in formatted
        ]

    def reread(self, responses: Mapping[str, Response]) -> dict[str, StockReading]:
        return {
            item: StockReading(self._score(self._docs[item], response.logprobs or ()))
            for item, response in responses.items()
        }
