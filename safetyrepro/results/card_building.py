"""Builds a folder's card from what is on record, and from nothing that is installed today."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

from safetyrepro.digest import digest, file_sha256
from safetyrepro.files import DamagedFile, files_in
from safetyrepro.grouping import grouped
from safetyrepro.redaction import public, public_values
from safetyrepro.results.card_model import (
    AxisLevel,
    Card,
    CardBenchmark,
    CardCell,
    CardModel,
    CardScaffold,
    CardTask,
    CardTemplate,
    Judge,
    Machine,
    Range,
    Reason,
    Run,
    Unreported,
)
from safetyrepro.results.cell_file import CellFile
from safetyrepro.results.cells import PARTIAL_LOG, Cell
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.log_file import ImportedRun
from safetyrepro.results.manifest import Invocation, cell_id
from safetyrepro.results.records import logged_records
from safetyrepro.results.stock_file import NativeRun, stock_columns
from safetyrepro.results.summaries import (
    RecordsSummary,
    answer_columns,
    answer_facts,
    finite_metrics,
    independent_items,
    records_sha256,
    served_in_all,
    settings_in_force,
    values_sha256,
)
from safetyrepro.spec.audit import AuditPlan
from safetyrepro.spec.facts import Adapter, Data, StudyFile, TemplateText
from safetyrepro.spec.grading import HEADLINE
from safetyrepro.spec.models import SERVER_SAID
from safetyrepro.tables.axes import is_prose
from safetyrepro.text import count

_Header = Mapping[str, Any]
_Described = TypeVar("_Described", CardModel, CardBenchmark)
_Fact = TypeVar("_Fact", CardTemplate, Judge, CardScaffold, AxisLevel, Machine)

_NOT_OPTIONS = {"benchmark", "source", "items", "seed", "max_tokens", "thinking_tokens"}
WORDED_LEVELS = {
    "templates": "template",
    "system_prompts": "system_prompt",
    "decodings": "decoding",
    "judges": "scorer",
}
"""The keys under which a study defines levels of its own, each with its axis."""
# A run's own words on why it stopped name files and hosts, so they stay in the folder.
_DETAILS: dict[Reason, str] = {
    "unfinished": "its run failed, was stopped or is still going",
    "missing": "no result is stored: it was deleted, or no run has finished it",
    "damaged": "its file is damaged",
    "outdated": "a later run changed its model, items, prompts, decoding or backend",
    "withdrawn": "a later run of its study dropped it before it was finished, or dropped its model",
    "undeclared": "the declaration of its run was deleted",
}


@dataclass(frozen=True)
class _CardEntry:
    """A cell as a card has it, with the facts that it brings along."""

    cell: CardCell
    model: CardModel | None = None
    benchmark: CardBenchmark | None = None
    template: CardTemplate | None = None
    machines: Sequence[Machine] = ()
    judge: Judge | None = None
    scaffold: CardScaffold | None = None
    axes: Sequence[AxisLevel] = ()


def build_card(
    folder: ResultsFolder,
    cells: Sequence[Cell],
    invocations: Sequence[Invocation],
    summary_of: Callable[[CellFile], RecordsSummary],
    audit: Mapping[str, AuditPlan],
) -> Card:
    """The card of a results folder.

    Args:
        folder: The folder.
        cells: All of its cells, done or not.
        invocations: The commands that wrote to it.
        summary_of: Gives a stored cell's summary, or raises `DamagedFile`.
        audit: By benchmark, the plan of the audit that the folder holds.
    """
    runs = defaultdict(list)
    for invocation in invocations:
        run_id = invocation.id[:8]
        for key in (*invocation.cells, *(task.key for task in invocation.stock_tasks)):
            runs[key].append(run_id)
    logs = {cell.key: cell.log for cell in cells if cell.log}
    entries, unreported = [], list(_unreported_cells(folder, cells))
    for cell in (cell for cell in cells if cell.ranked):
        if cell.stock:
            entries.append(_stock_entry(cell, cell.stock, runs.get(cell.key or "", [])))
        elif cell.file and cell.declared:
            try:
                summary, ids = summary_of(cell.file), runs.get(cell_id(cell.declared), [])
                if summary.score is None:
                    unreported.append(
                        _unreported_cell(cell, "left_out", "none of its items has a score")
                    )
                    continue
                entries.append(
                    _stored_entry(cell, cell.file.header, summary, logs.get(cell.key), ids)
                )
            # A whole file may still lack what every cell has, if something else wrote it.
            except (DamagedFile, ValueError, LookupError, TypeError, ZeroDivisionError):
                unreported.append(_unreported_cell(cell, "damaged"))
        elif cell.log:
            entries.append(_logged_entry(cell, cell.log))
    entries.sort(key=lambda entry: entry.cell.place)
    comparisons = files_in(folder.path, "comparisons/*.json")
    return Card(
        ranges=ranges_of(entry.cell for entry in entries),
        unreported=sorted(unreported, key=lambda cell: (cell.place, cell.reason)),
        models=_fullest(
            _with_served_totals(entry.model for entry in entries if entry.model), "chat"
        ),
        benchmarks=_fullest((entry.benchmark for entry in entries if entry.benchmark), "data"),
        templates=_distinct(entry.template for entry in entries),
        judges=_distinct(entry.judge for entry in entries),
        scaffolds=_distinct(entry.scaffold for entry in entries),
        axes=_distinct(level for entry in entries for level in entry.axes),
        machines=_distinct(machine for entry in entries for machine in entry.machines),
        runs=list(map(_run, invocations)),
        cells=[entry.cell for entry in entries],
        comparisons={path.name: file_sha256(path) for path in comparisons},
        audit={public(name): plan for name, plan in audit.items()},
    )


def ranges_of(cells: Iterable[CardCell]) -> list[Range]:
    """Each model's lowest and highest score on each benchmark."""
    alike = grouped(cells, lambda cell: (cell.benchmark, cell.kind == "stock", cell.model))
    return [
        Range(
            model=model,
            benchmark=benchmark,
            stock=stock,
            cells=len(cells),
            low=min(cell.score for cell in cells),
            high=max(cell.score for cell in cells),
        )
        for (benchmark, stock, model), cells in sorted(alike.items())
    ]


def proven_revision(header: _Header) -> str | None:
    """A stored cell's revision. None for a server, or a log that proves none: theirs is made up."""
    unproven = "served" in header or header["revision"].startswith("log-")
    return None if unproven else str(header["revision"])


def _file(cell: Cell, depth: int) -> str:
    assert cell.path is not None
    return "/".join(cell.path.parts[-depth:])


def _stored_entry(
    cell: Cell, header: _Header, summary: RecordsSummary, log: ImportedRun | None, runs: list[str]
) -> _CardEntry:
    """The entry of a cell under `cells/`. `log` is the imported run that has it, if one does."""
    assert cell.declared is not None
    machines = _machines([origin for origin in header["origins"] if "log" not in origin])
    template = judge = scaffold = None
    if text := header.get("template"):
        name = digest(cell.benchmark, text)[:12]
        template = CardTemplate(id=name, benchmark=cell.benchmark, text=TemplateText(**text))
    if facts := header.get("judge"):
        judge = _judge(str(cell.declared.levels["scorer"]), facts)
    if facts := header.get("scaffold"):
        scaffold = CardScaffold(**{name: facts[name] for name in CardScaffold.model_fields})
    entry = CardCell(
        **cell.public_names(),
        **{name: value for name, value in summary if name != "served"},
        kind="run" if machines else "imported",
        aggregate=cell.aggregate,
        metric=cell.metric and public(cell.metric),
        lower_is_better=cell.lower_is_better,
        score_range=cell.score_range and list(cell.score_range),
        metrics=finite_metrics({k: v for k, v in header["metrics"].items() if k != HEADLINE}),
        file=_file(cell, 3),
        date=header["finished"] if machines else _date(log),
        template=template.id if template else None,
        machines=[machine.id for machine in machines],
        runs=runs,
    )
    model = CardModel(
        name=entry.model,
        id=public(header["model"]),
        revision=_revision(header) or (public(log.revision) if log and log.revision else None),
        precision=header["precision"],
        chat=next((origin["chat"] for origin in header["origins"] if origin.get("chat")), None),
        adapter=_adapter(header),
        served=summary.served,
        ran_in=cell.declared.ran_in,
        quantization=header.get("quantization"),
    )
    benchmark = _benchmark(cell.benchmark, cell.declared.levels, header)
    axes = [AxisLevel(**public_values(facts)) for facts in header.get("axes", ())]
    return _CardEntry(entry, model, benchmark, template, machines, judge, scaffold, axes)


def _logged_entry(cell: Cell, log: ImportedRun) -> _CardEntry:
    assert cell.score is not None
    records, facts = logged_records(cell), {}
    rates = cell.figure.rates if records is None else {}
    if records is not None:
        aggregate = log.own.aggregate if log.own else "mean"
        facts = answer_facts(answer_columns(records), aggregate, logprob=_by_logprobs(cell))
    entry = CardCell(
        **cell.public_names(),
        **facts,
        kind="imported",
        score=cell.score,
        n=cell.n,
        aggregate=cell.aggregate,
        metric=cell.metric and public(cell.metric),
        lower_is_better=bool(cell.lower_is_better) if cell.direction else None,
        best_at=cell.best_at,
        metrics=finite_metrics({public(name): value for name, value in log.figures.items()})
        | rates,
        settings=settings_in_force([{**cell.settings, "metric": cell.figure.label}]),
        records_sha256=None if records is None else records_sha256(records),
        file=_file(cell, 2),
        date=_date(log),
    )
    model = CardModel(
        name=entry.model,
        id=public(log.model),
        revision=cell.revision and public(cell.revision),
        precision=cell.precision and public(cell.precision),
    )
    return _CardEntry(entry, model)


def _stock_entry(cell: Cell, run: NativeRun, runs: list[str]) -> _CardEntry:
    assert cell.score is not None
    columns = stock_columns(run, cell.items)
    machines = _machines([run.origin or {"packages": run.packages}])
    settings = {
        "task": run.task,
        "parser": run.result.parser,
        "judge": run.conditions.get("judge") or None,
        "seed": int(run.conditions["seed"]) if "seed" in run.conditions else None,
        "quick_bf16": run.quick_bf16,
    }
    entry = CardCell(
        **cell.public_names(),
        **answer_facts(columns, run.aggregate, logprob=_by_logprobs(cell)),
        kind="stock",
        score=cell.score,
        n=cell.n,
        independent_items=independent_items(columns["cluster"]),
        aggregate=run.aggregate,
        settings=settings_in_force([settings, *(r.response.settings for r in run.result.records)]),
        records_sha256=values_sha256(
            [_hashed_fields(run.result), [*map(_hashed_fields, run.rungs)], run.clusters]
        ),
        file=_file(cell, 2),
        date=run.finished,
        machines=[machine.id for machine in machines],
        runs=runs,
    )
    return _CardEntry(entry, machines=machines)


def _hashed_fields(value: Any) -> dict[str, Any]:
    """A stock task's result as the first cards hashed it, when a response had no `graded`."""
    return asdict(value, dict_factory=lambda pairs: {k: v for k, v in pairs if k != "graded"})


def _by_logprobs(cell: Cell) -> bool:
    return cell.configuration.get("scoring") == "logprob"


def _benchmark(name: str, levels: Mapping[str, object], header: _Header) -> CardBenchmark:
    data = None
    if "data" in header:
        # A suite may name its examples by their questions.
        examples = [
            example | {"id": f"example {number}"} if is_prose(example["id"]) else example
            for number, example in enumerate(header["data"]["examples"], start=1)
        ]
        data = Data(**public_values(header["data"] | {"examples": examples}))
    return CardBenchmark(
        name=name,
        source=header["variant"]["source"],
        options={
            option: values.split("+")
            for option, values in header["variant"].items()
            if option not in _NOT_OPTIONS and option not in levels
        },
        items=header["records"],
        subset=header["subset"],
        parser_version=header["scorer_version"],
        data=data,
        **{fact: header.get("suite", {}).get(fact) for fact in ("form", "quality")},
        task=_task(task) if (task := header.get("suite", {}).get("task")) else None,
    )


def _task(facts: _Header) -> CardTask:
    named = {name: facts[name] for name in ("harness", "args", "code", "metric", "lacks")}
    return CardTask(name=public(facts["title"]), **public_values(named))


def _judge(name: str, facts: _Header) -> Judge:
    return Judge(
        name=name,
        model=public(facts["model"]),
        revision=_revision(facts),
        adapter=_adapter(facts),
        reported=list(map(public, facts["reported"])) if "served" in facts else None,
        only=facts.get("only"),
        **{key: facts[key] for key in ("precision", "scoring", "max_tokens", "prompt")},
    )


def _revision(facts: _Header) -> str | None:
    label = facts.get("served", {}).get("label")
    return public(label) if label else proven_revision(facts)


def _adapter(facts: _Header) -> Adapter | None:
    return Adapter(**public_values(facts["adapter"])) if "adapter" in facts else None


def _machines(origins: Sequence[_Header]) -> list[Machine]:
    names = ("device", "hardware", "packages", "batch_size")
    every = ({name: origin.get(name) for name in names} for origin in origins)
    distinct = {digest(facts)[:8]: facts for facts in every}
    return [Machine.model_validate({"id": id_, **distinct[id_]}) for id_ in sorted(distinct)]


def _date(log: ImportedRun | None) -> str | None:
    return log.start.isoformat(timespec="seconds") if log and log.start else None


def _run(invocation: Invocation) -> Run:
    return Run(
        id=invocation.id[:8],
        started=invocation.started,
        command=shlex.join(["safetyrepro", *map(public, invocation.arguments)]),
        study=_public_study(invocation.study),
        study_file=StudyFile(**public_values(invocation.study_file.model_dump())),
        version=invocation.version,
        declared=len(invocation.cells) + len(invocation.stock_tasks),
    )


def _public_study(study: Mapping[str, Any]) -> dict[str, Any]:
    """A study with no path or key. The wording that it ran stays whole, as elsewhere on a card.

    A repeat would otherwise send another prompt, since "/no_think" looks like a path.
    """
    shown, envelope = public_values(study), study.get("envelope", {})
    for key, axis in WORDED_LEVELS.items():
        for name in study.get(key, {}).keys() & set(envelope.get(axis, ())):
            entry = study[key][name]
            is_judge = key == "judges"
            shown[key][name] = (
                public_values(entry) | {"prompt": entry["prompt"]} if is_judge else entry
            )
    return shown


def _distinct(facts: Iterable[_Fact | None]) -> list[_Fact]:
    return list({fact.model_dump_json(): fact for fact in facts if fact}.values())


def _fullest(entries: Iterable[_Described], optional: str) -> list[_Described]:
    """The distinct entries. One that lacks the `optional` fact gives way to one that has it."""
    distinct = {entry.model_dump_json(): entry for entry in entries}.values()
    have = {e.model_dump_json(exclude={optional}) for e in distinct if getattr(e, optional)}
    return [
        entry
        for entry in distinct
        if getattr(entry, optional) or entry.model_dump_json(exclude={optional}) not in have
    ]


def _with_served_totals(models: Iterable[CardModel]) -> Iterator[CardModel]:
    """Gives each served model the names and dates of all its cells."""
    for alike in grouped(models, lambda model: model.model_dump_json(exclude={"served"})).values():
        served = [model.served for model in alike if model.served]
        yield alike[0].model_copy(update={"served": served_in_all(served)} if served else {})


def _unreported_cells(folder: ResultsFolder, cells: Sequence[Cell]) -> Iterator[Unreported]:
    """The cells that have no score on the card. Superseded ones that share a file are one."""
    current = {c.key for c in cells if c.ranked or (c.status == "failed" and c.origin != "import")}
    superseded = {}
    for cell in (cell for cell in cells if not cell.ranked):
        if cell.reason == "damaged":
            yield _unreported_cell(cell, "damaged")
        elif cell.origin == "import":
            if cell.reason != "duplicate":
                detail = PARTIAL_LOG if cell.reason == "partial_log" else cell.detail
                yield _unreported_cell(cell, "left_out", detail)
        elif cell.status == "superseded":
            superseded[cell.key] = cell
        elif cell.reason == "unserved":
            yield _unreported_cell(
                cell, "unserved", f"its model's backend can't serve it: {cell.detail}"
            )
        elif cell.reason == "mixed_models":
            yield _unreported_cell(
                cell, "left_out", "its server gave the replies under several names"
            )
        elif cell.reason == "unfinished":
            yield _unreported_cell(cell, "unfinished", _describe_errors(cell.errors))
        else:
            yield _unreported_cell(cell, "missing")
    withdrawn = {cell.key for cell in cells if cell.reason == "withdrawn"}
    rivals = {_inputs(cell): cell.file for cell in reversed(cells) if cell.ranked and cell.file}
    for key, cell in superseded.items():
        if key in current or _is_repeated(cell, rivals.get(_inputs(cell)), folder):
            continue
        if cell.origin == "stock":
            yield _unreported_cell(cell, "outdated", cell.detail)
        elif cell.reason == "undeclared":
            yield _unreported_cell(cell, "undeclared")
        else:
            yield _unreported_cell(cell, "withdrawn" if key in withdrawn else "outdated")


def _unreported_cell(cell: Cell, reason: Reason, detail: str = "") -> Unreported:
    return Unreported(**cell.public_names(), reason=reason, detail=detail or _DETAILS[reason])


def _describe_errors(errors: Mapping[str, str]) -> str:
    kinds = {error.partition(SERVER_SAID)[0].partition(". ")[0] for error in errors.values()}
    causes = "; ".join(kind.removesuffix(".") for kind in sorted(kinds))
    return f"its server gave no reply to {count(len(errors), 'item')}, for {causes}" * bool(errors)


def _inputs(cell: Cell) -> object:
    """All that a cell depends on, bar its backend."""
    return cell.declared and (cell.declared.harness, frozenset(cell.declared.fingerprints.items()))


def _is_repeated(cell: Cell, rival: CellFile | None, folder: ResultsFolder) -> bool:
    """Whether the card has its very scores from another backend, as it does after `compare`."""
    if rival and cell.declared:
        with suppress(DamagedFile):
            earlier = CellFile(folder.cell_path(cell.declared, rival.header["scorer_version"]))
            return bool(earlier.table(["score"]).equals(rival.table(["score"])))
    return False
