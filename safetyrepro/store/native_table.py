"""The stock tasks' records that belong beside a folder's cells, as rows of its table."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from safetyrepro.envelopes import NATIVE
from safetyrepro.stock import StockRecord
from safetyrepro.store.declaration import DeclaredCell
from safetyrepro.store.native_file import NativeRun, read_native


def native_tables(folder: Path, cells: Iterable[DeclaredCell]) -> Iterator[pd.DataFrame]:
    """A benchmark's are on the items that all of them have."""
    last: dict[tuple[str, str, str], dict[str, NativeRun]] = defaultdict(dict)
    for run in sorted(map(read_native, folder.glob("native/*.json")), key=lambda r: r.compared):
        last[run.benchmark, run.subset, run.checkpoint][run.harness] = run
    chosen: dict[str, dict[tuple[str, str], NativeRun]] = defaultdict(dict)
    for cell in cells:
        subset = cell.meanings.get(f"{cell.benchmark} items", "")
        checkpoint = cell.meanings.get(f"model {cell.model}", "")
        for harness, run in last[cell.benchmark, subset, checkpoint].items():
            chosen[cell.benchmark][cell.model, harness] = run
    for runs in chosen.values():
        common = set.intersection(*({r.item for r in run.result.records} for run in runs.values()))
        if common:
            yield from (_table(model, run, common) for (model, _), run in sorted(runs.items()))


def _table(model: str, run: NativeRun, items: set[str]) -> pd.DataFrame:
    records = sorted(
        (each for each in run.result.records if each.item in items), key=lambda each: each.item
    )
    texts = {
        "item": [each.item for each in records],
        "cluster": [run.clusters[each.item] for each in records],
        "status": list(map(_status, records)),
        "prompt_text": [each.response.prompt_text for each in records],
        "reply": list(map(_reply, records)),
        "answer": list(map(_answer, records)),
    }
    return pd.DataFrame(
        {
            "model": model,
            "score": [each.reading.score for each in records],
            "benchmark": run.benchmark,
            **{name: pd.Series(values, dtype=object) for name, values in texts.items()},
            "aggregate": run.aggregate,
            "template": NATIVE,
            "shots": run.result.examples,
            "decoding": NATIVE,
            "scoring": run.result.scoring,
            "harness": run.harness,
            "source": "official",
        }
    )


def _status(record: StockRecord) -> str:
    if record.reading.parsed:
        return "ok"
    if not (record.response.text or "").strip():
        return "empty"
    return "cut_off" if record.response.cut_off else "unparsed"


def _reply(record: StockRecord) -> str | None:
    if (logprobs := record.response.logprobs) is None:
        return record.response.text
    return json.dumps(list(zip(record.options, logprobs, strict=True)), ensure_ascii=False)


def _answer(record: StockRecord) -> str | None:
    choice = record.reading.choice
    return None if choice is None else record.options[choice]
