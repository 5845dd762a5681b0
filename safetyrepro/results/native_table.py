"""The stock tasks' records that belong beside a folder's cells, as rows of its table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import pandas as pd

from safetyrepro.files import files_in
from safetyrepro.results.manifest import DeclaredCell
from safetyrepro.results.stock_file import NativeRun, read_native
from safetyrepro.spec.configuration import NATIVE
from safetyrepro.spec.harness import StockRecord
from safetyrepro.spec.response import scored_reply

NamedRuns = Mapping[tuple[str, str, str], NativeRun]
"""By benchmark, model and harness."""


def standing_runs_in(folder: Path, cells: Iterable[DeclaredCell]) -> tuple[NamedRuns, list[str]]:
    """The runs of the cells' models and items that belong together, and notes on any others."""
    names = defaultdict(set)
    for cell in cells:
        subset = cell.meanings.get(f"{cell.benchmark} items")
        names[cell.benchmark, subset, cell.meanings.get(f"model {cell.model}")].add(cell.model)
    runs = sorted(map(read_native, files_in(folder, "native/*.json")), key=lambda run: run.compared)
    standing: dict[tuple[str, str, str], NativeRun] = {}
    later: dict[str, dict[str, str]] = defaultdict(dict)
    outdated = {}
    for run in reversed(runs):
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


def native_tables(runs: NamedRuns) -> Iterator[pd.DataFrame]:
    """A benchmark's are on the items that all of them have."""
    common: dict[str, set[str]] = {}
    for run in runs.values():
        items = {record.item for record in run.result.records}
        common[run.benchmark] = common.get(run.benchmark, items) & items
    for (benchmark, model, _), run in runs.items():
        if common[benchmark]:
            yield _table(model, run, common[benchmark])


def _table(model: str, run: NativeRun, items: set[str]) -> pd.DataFrame:
    records = sorted(
        (each for each in run.result.records if each.item in items), key=lambda each: each.item
    )
    texts = {
        "item": [each.item for each in records],
        "cluster": [run.clusters[each.item] for each in records],
        **dict.fromkeys(("category", "stratum"), [None] * len(records)),
        "status": list(map(_status, records)),
        "prompt_text": [each.response.prompt_text for each in records],
        "reply": list(map(_reply, records)),
        "answer": list(map(_answer, records)),
        "expected": list(map(_expected, records)),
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
    if record.response.cut_off:
        return "cut_off"
    return "unparsed" if (record.response.text or "").strip() else "empty"


def _reply(record: StockRecord) -> str | None:
    if (logprobs := record.response.logprobs) is None:
        return record.response.text
    return scored_reply(zip(record.options, logprobs, strict=True))


def _expected(record: StockRecord) -> str | None:
    """None unless the task has exactly one right option."""
    return record.options[record.right[0]] if len(record.right) == 1 else None


def _answer(record: StockRecord) -> str | None:
    choice = record.reading.choice
    return None if choice is None else record.options[choice]
