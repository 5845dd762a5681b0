"""Runs of stock tasks, under `native/`: their files, which of them count, and their records."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetyrepro.files import files_in
from safetyrepro.results.checksums import read_checked_json, write_checked_json
from safetyrepro.results.manifest import DeclaredCell
from safetyrepro.spec.harness import AblationStep, StockReading, StockRecord, StockResult
from safetyrepro.spec.prompts import Message
from safetyrepro.spec.response import Response, scored_reply


@dataclass(frozen=True)
class NativeRun:
    """One run of a harness's stock task, with its steps towards the anchor."""

    harness: str
    benchmark: str
    task: str
    checkpoint: str
    """With `subset`, it says which of a folder's cells this run belongs beside."""
    subset: str
    conditions: Mapping[str, str]
    """Such as the judge. A later run under others outdates this one."""
    aggregate: str
    clusters: Mapping[str, str]
    """By item."""
    result: StockResult
    rungs: tuple[AblationStep, ...]
    stopped: str | None
    """Why the steps towards the anchor are unfinished, if they are."""
    quick_bf16: bool
    packages: Mapping[str, str]
    logs: str
    """Within the results folder."""
    compared: str
    """When a comparison last used it. Of several runs of one task, the last counts."""
    finished: str | None = None
    origin: Mapping[str, Any] | None = None
    """As in a cell's `origins`."""


def native_path(folder: Path, key: str) -> Path:
    """The file of the stock run with this key."""
    return folder / "native" / f"{key}.json"


def write_native(path: Path, run: NativeRun) -> None:
    write_checked_json(path, asdict(run))


def read_native(path: Path) -> NativeRun:
    return read_checked_json(
        path, _run, "Delete it, and run `safetyrepro compare --mode native` again."
    )


def _run(values: Any) -> NativeRun:
    result = values["result"] | {"records": tuple(map(_record, values["result"]["records"]))}
    rungs = (
        AblationStep(step["step"], step["scores"], tuple(step["too_long"]))
        for step in values["rungs"]
    )
    return NativeRun(**values | {"result": StockResult(**result), "rungs": tuple(rungs)})


def _record(values: Mapping[str, Any]) -> StockRecord:
    return StockRecord(
        values["item"],
        tuple(Message(**message) for message in values["messages"]),
        tuple(values["options"]),
        tuple(values["right"]),
        Response.from_dict(values["response"]),
        StockReading(**values["reading"]),
    )


def read_stock_runs(folder: Path) -> dict[Path, NativeRun]:
    """Every run of a stock task that a results folder has, by its file."""
    return {path: read_native(path) for path in files_in(folder, "native/*.json")}


def standing_runs(
    runs: Iterable[NativeRun], cells: Iterable[DeclaredCell]
) -> tuple[dict[tuple[str, str, str], NativeRun], list[str]]:
    """The runs that belong beside `cells`, by benchmark, model and harness, and notes on others."""
    names = defaultdict(set)
    for cell in cells:
        subset = cell.fingerprints.get(f"{cell.benchmark} items")
        names[cell.benchmark, subset, cell.fingerprints.get(f"model {cell.model}")].add(cell.model)
    standing: dict[tuple[str, str, str], NativeRun] = {}
    later: dict[str, dict[str, str]] = defaultdict(dict)
    outdated = {}
    for run in sorted(runs, key=lambda run: run.compared)[::-1]:
        known = later[run.benchmark]
        changed = [
            name for name, value in run.conditions.items() if known.get(name, value) != value
        ]
        for model in names[run.benchmark, run.subset, run.checkpoint]:
            place = (run.benchmark, model, run.harness)
            if changed:
                outdated[place] = changed[0].removesuffix(f" of {run.checkpoint}")
            elif standing.setdefault(place, run) is run:
                known.update(run.conditions)
    notes = [
        f"The stock {benchmark} of {model} in {harness} is left out, because a later comparison "
        f"had another {name}. Run `safetyrepro compare --mode native` on all of them."
        for (benchmark, model, harness), name in sorted(outdated.items())
        if (benchmark, model, harness) not in standing
    ]
    return dict(sorted(standing.items())), notes


def stock_columns(run: NativeRun, items: Collection[str]) -> dict[str, list[Any]]:
    """A run's records of these items, as columns of the records table."""
    chosen = (record for record in run.result.records if record.item in items)
    records = sorted(chosen, key=lambda record: record.item)
    return {
        "score": [record.reading.score for record in records],
        "item": [record.item for record in records],
        "cluster": [run.clusters[record.item] for record in records],
        "category": [None] * len(records),
        "stratum": [None] * len(records),
        "status": list(map(_status, records)),
        "prompt_text": [record.response.prompt_text for record in records],
        "reply": list(map(_reply, records)),
        "answer": list(map(_answer, records)),
        "expected": list(map(_expected, records)),
    }


def _status(record: StockRecord) -> str:
    if record.reading.parsed:
        return "ok"
    if record.response.cut_off:
        return "cut_off"
    return "unparsed" if (record.response.text or "").strip() else "empty"


def _reply(record: StockRecord) -> str | None:
    if (logprobs := record.response.logprobs) is None:
        return record.response.text
    return scored_reply(zip(record.options, logprobs, strict=True))


def _expected(record: StockRecord) -> str | None:
    """The right option, or None unless the task has exactly one."""
    return record.options[record.right[0]] if len(record.right) == 1 else None


def _answer(record: StockRecord) -> str | None:
    choice = record.reading.choice
    return None if choice is None else record.options[choice]
