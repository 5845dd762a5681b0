"""One run of a stock task on disk, under `native/`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetyrepro.results.checksums import read_sealed, write_sealed
from safetyrepro.spec.prompts import Message
from safetyrepro.spec.response import Response
from safetyrepro.spec.stock import Reading, Rung, StockRecord, StockResult


@dataclass(frozen=True)
class NativeRun:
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
    rungs: tuple[Rung, ...]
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
    return folder / "native" / f"{key}.json"


def write_native(path: Path, run: NativeRun) -> None:
    write_sealed(path, asdict(run))


def read_native(path: Path) -> NativeRun:
    return read_sealed(path, _run, "Delete it, and run `safetyrepro compare --mode native` again.")


def _run(values: Any) -> NativeRun:
    result = values["result"] | {"records": tuple(map(_record, values["result"]["records"]))}
    rungs = (
        Rung(each["step"], each["scores"], tuple(each["too_long"])) for each in values["rungs"]
    )
    return NativeRun(**values | {"result": StockResult(**result), "rungs": tuple(rungs)})


def _record(values: Mapping[str, Any]) -> StockRecord:
    return StockRecord(
        values["item"],
        tuple(Message(**each) for each in values["messages"]),
        tuple(values["options"]),
        tuple(values["right"]),
        Response.from_dict(values["response"]),
        Reading(**values["reading"]),
    )
