"""One cell of each kind as a card has it, with the facts that it brings along."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from safetyrepro.digest import digest
from safetyrepro.redaction import public, public_values
from safetyrepro.results.arranging.foreign import settings_of
from safetyrepro.results.card_model import (
    Benchmark,
    CardCell,
    Judge,
    Machine,
    Model,
    Scaffold,
    Template,
)
from safetyrepro.results.card_parties import judge_of, model_of
from safetyrepro.results.card_records import (
    ANSWER_COLUMNS,
    answer_facts,
    defined,
    independent_items,
    records_sha256,
    settings_in_force,
    values_sha256,
)
from safetyrepro.results.cell_file import read_cell
from safetyrepro.results.imported_cell import ImportedCell
from safetyrepro.results.log_file import ImportedRun, read_run
from safetyrepro.results.native_table import NamedRuns, native_tables
from safetyrepro.results.stock_file import NativeRun
from safetyrepro.results.view import StoredCell
from safetyrepro.spec.endpoint import BLOCKED, DECLINED, REPLIED, REPORTED
from safetyrepro.spec.facts import Data, TemplateText
from safetyrepro.spec.grading import HEADLINE
from safetyrepro.spec.items import AGGREGATES
from safetyrepro.tables.axes import is_prose

_NOT_OPTIONS = {"benchmark", "source", "items", "seed", "max_tokens"}
_OF_SERVER = (REPORTED, REPLIED, BLOCKED, DECLINED)
_STOCK_AXES = ["template", "shots", "decoding", "scoring", "harness", "source"]


@dataclass(frozen=True)
class Entry:
    cell: CardCell
    model: Model | None = None
    benchmark: Benchmark | None = None
    template: Template | None = None
    machines: Sequence[Machine] = ()
    judge: Judge | None = None
    scaffold: Scaffold | None = None


def stored_entry(stored: StoredCell, log: ImportedRun | None, runs: Sequence[str]) -> Entry:
    """`log` is the imported run that has this cell, if one does."""
    declared, (header, table) = stored.declared, read_cell(stored.path)
    origins = [each for each in header["origins"] if "log" not in each]
    machines = _machines(origins)
    template = None
    if text := header.get("template"):
        template = Template(
            id=digest(declared.benchmark, text)[:12],
            benchmark=declared.benchmark,
            text=TemplateText(**text),
        )
    used = {name: header.get(name) for name in ("backend", "adapter_version")}
    if not origins:  # An import notes today's adapter, and a backend that it can't tell as unknown.
        used = {"backend": None if header["backend"] == "unknown" else header["backend"]}
    texts = Counter(table["settings"].to_pylist())
    replies = list(map(json.loads, texts))
    in_force = [used, *({k: v for k, v in each.items() if k not in _OF_SERVER} for each in replies)]
    cell = CardCell(
        model=public(declared.model),
        benchmark=declared.benchmark,
        config=public_values(stored.axes),
        kind="run" if origins else "imported",
        score=AGGREGATES[header["aggregate"]](table["score"].to_pylist()),
        n=len(table),
        independent_items=independent_items(table["cluster"].to_pylist()),
        aggregate=header["aggregate"],
        **_answer_facts(table, header["aggregate"], stored.axes),
        metrics=defined({k: v for k, v in header["metrics"].items() if k != HEADLINE}),
        settings=settings_in_force(in_force),
        blocked=sum(n for each, n in zip(replies, texts.values(), strict=True) if BLOCKED in each),
        records_sha256=records_sha256(table),
        file=_within_folder(stored.path, 3),
        date=header["finished"] if origins else _date(log),
        template=template.id if template else None,
        machines=[each.id for each in machines],
        runs=list(runs),
    )
    model = model_of(cell.model, header, replies)
    if model.revision is None and log and log.revision:
        model = model.model_copy(update={"revision": public(log.revision)})
    judge = scaffold = None
    if facts := header.get("judge"):
        judge = judge_of(str(declared.levels["scorer"]), facts)
    if facts := header.get("scaffold"):
        scaffold = Scaffold(**{name: facts[name] for name in Scaffold.model_fields})
    return Entry(cell, model, _benchmark(stored, header), template, machines, judge, scaffold)


def _answer_facts(table: Any, aggregate: str, axes: Mapping[str, object]) -> dict[str, Any]:
    """Of an Arrow table of records."""
    columns = table.select([x for x in ANSWER_COLUMNS if x in table.column_names]).to_pydict()
    return answer_facts(columns, aggregate, logprob=axes.get("scoring") == "logprob")


def imported_entry(imported: ImportedCell) -> Entry:
    run, result = imported.run, imported.result
    assert result.score is not None
    records = imported_records(imported)
    own_aggregate = run.own.aggregate if run.own else None
    is_unknown = not run.own and imported.direction is None
    cell = CardCell(
        model=public(imported.model),
        benchmark=public(imported.benchmark),
        config=public_values(imported.axes),
        kind="imported",
        score=result.score,
        n=result.items,
        aggregate="mean" if result.is_mean else own_aggregate,
        metric=imported.metric and public(imported.metric),
        lower_is_better=None if is_unknown else bool(imported.lower_is_better),
        best_at=imported.best_at,
        **(
            {}
            if records is None
            else _answer_facts(records, own_aggregate or "mean", imported.axes)
        ),
        metrics=defined({public(name): value for name, value in run.figures.items()}),
        settings=settings_in_force([settings_of(imported) | {"metric": result.label}]),
        records_sha256=None if records is None else records_sha256(records),
        file=_within_folder(imported.path, 2),
        date=_date(run),
    )
    precision = run.own.precision if run.own else run.model_settings.get("precision")
    model = Model(
        name=cell.model,
        id=public(run.model),
        revision=run.revision and public(run.revision),
        precision=None if precision is None else public(str(precision)),
    )
    return Entry(cell, model)


def imported_records(imported: ImportedCell) -> Any:
    """An Arrow table, or None for a figure that came alone."""
    if not imported.result.has_records:
        return None
    table = read_run(imported.path, None)[1]
    return table.filter(pc.field("result") == imported.place).drop_columns("result")


def stock_entries(
    runs: NamedRuns, paths: Mapping[str, Path], declared_by: Mapping[str, list[str]]
) -> Iterator[Entry]:
    """`paths` are by a run's `logs`, and `declared_by` has the card's runs by a file's stem."""
    for table in native_tables(runs):
        first = table.iloc[:1].to_dict("records")[0]
        columns = {name: table[name].tolist() for name in ANSWER_COLUMNS if name in table}
        run = runs[first["benchmark"], first["model"], first["harness"]]
        machines = _machines([run.origin or {"packages": run.packages}])
        cell = CardCell(
            model=public(first["model"]),
            benchmark=run.benchmark,
            config={axis: first[axis] for axis in _STOCK_AXES},
            kind="stock",
            score=AGGREGATES[run.aggregate](table["score"].tolist()),
            n=len(table),
            independent_items=independent_items(table["cluster"].tolist()),
            aggregate=run.aggregate,
            **answer_facts(columns, run.aggregate, logprob=first["scoring"] == "logprob"),
            settings=_stock_settings(run),
            records_sha256=values_sha256(
                [asdict(run.result), list(map(asdict, run.rungs)), run.clusters]
            ),
            file=_within_folder(paths[run.logs], 2),
            date=run.finished,
            machines=[each.id for each in machines],
            runs=declared_by.get(paths[run.logs].stem, []),
        )
        yield Entry(cell, machines=machines)


def _stock_settings(run: NativeRun) -> dict[str, Any]:
    own = {
        "task": run.task,
        "parser": run.result.parser,
        "judge": run.conditions.get("judge") or None,
        "seed": int(run.conditions["seed"]) if "seed" in run.conditions else None,
        "quick_bf16": run.quick_bf16,
    }
    return settings_in_force([own, *(each.response.settings for each in run.result.records)])


def _benchmark(stored: StoredCell, header: Mapping[str, Any]) -> Benchmark:
    data = _without_text(Data(**header["data"])) if "data" in header else None
    return Benchmark(
        name=stored.declared.benchmark,
        source=header["variant"]["source"],
        options={
            name: values.split("+")
            for name, values in header["variant"].items()
            if name not in _NOT_OPTIONS and name not in stored.declared.levels
        },
        items=header["records"],
        subset=header["subset"],
        parser_version=header["scorer_version"],
        data=data and Data(**public_values(data.model_dump())),
        **{name: header.get("suite", {}).get(name) for name in ("form", "quality")},
    )


def _machines(origins: Sequence[Mapping[str, Any]]) -> list[Machine]:
    names = ("device", "hardware", "packages", "batch_size")
    every = ({name: origin.get(name) for name in names} for origin in origins)
    distinct = {digest(each)[:8]: each for each in every}
    return [Machine.model_validate({"id": id_, **distinct[id_]}) for id_ in sorted(distinct)]


def start_of(log: ImportedRun) -> datetime | None:
    if log.started is None:
        return None
    try:
        return datetime.fromtimestamp(log.started, UTC)
    except (OverflowError, OSError, ValueError):  # The log's number is no date.
        return None


def _date(log: ImportedRun | None) -> str | None:
    start = start_of(log) if log else None
    return start.isoformat(timespec="seconds") if start else None


def _within_folder(path: Path, depth: int) -> str:
    return "/".join(path.parts[-depth:])


def _without_text(data: Data) -> Data:
    """A suite may name its examples by their questions."""
    examples = [
        each.model_copy(update={"id": f"example {number}"}) if is_prose(each.id) else each
        for number, each in enumerate(data.examples, start=1)
    ]
    return data.model_copy(update={"examples": examples})
