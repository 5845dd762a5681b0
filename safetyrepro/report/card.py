"""The GRID card as a document."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from safetyrepro.grouping import grouped
from safetyrepro.report.document import Block, Bullets, Section, Table, Verbatim
from safetyrepro.report.markdown import to_markdown
from safetyrepro.results.card_model import (
    Card,
    CardBenchmark,
    CardCell,
    Judge,
    Machine,
    Placed,
    Run,
    Served,
)
from safetyrepro.spec.facts import Adapter, Chat, StudyFile, TemplateText
from safetyrepro.spec.models import LEFT_TO_SERVER, METHOD, REMOTE_DEVICE
from safetyrepro.spec.selection import SAMPLE_NOTICE
from safetyrepro.text import count, some_of

_SHORT = 30
"""A longer table is for look-up."""
_OTHERS = "The others are listed as not reported, or another backend gave the same scores later."
_UNKNOWN = "not recorded"


class _Labels:
    """Names a configuration by the axes on which its benchmark's cells differ."""

    def __init__(self, card: Card) -> None:
        every: list[Placed] = [*card.cells, *card.unreported]
        self._shared = {
            name: _common([cell.config for cell in alike])
            for name, alike in grouped(every, lambda cell: cell.benchmark).items()
        }

    def shared(self, benchmark: str) -> dict[str, object]:
        return self._shared[benchmark]

    def of(self, cell: Placed) -> str:
        shared = self._shared[cell.benchmark]
        alike = {axis: level for axis, level in cell.config.items() if axis not in shared}
        return _described(alike or cell.config)


def card_markdown(card: Card) -> str:
    """What `card` prints."""
    return to_markdown(card_section(card)) + "\n"


def card_section(card: Card) -> Section:
    """The scores' ranges, what is not reported, how the results were made, and every cell."""
    labels = _Labels(card)
    parts: list[Block] = [
        Bullets(list(_summary(card))),
        _ranges(card),
        _unreported(card, labels),
        *_setup_sections(card),
        _cells(card, labels),
    ]
    return Section("GRID card", parts)


def _summary(card: Card) -> Iterator[str]:
    models, benchmarks = {c.model for c in card.cells}, {c.benchmark for c in card.cells}
    yield (
        f"{count(len(card.cells), 'cell')} of {count(len(models), 'model')} on "
        f"{count(len(benchmarks), 'benchmark')}. Not reported: {len(card.unreported) or 'none'}."
    )
    if samples := _on_samples(card):
        yield f"{', '.join(sorted(samples))}: {SAMPLE_NOTICE}"
    if card.audit:
        yield (
            "This is an audit, which gave more items to the cells that could change a verdict. "
            "A cell's own score may be biased by where it stopped."
        )
    for name, said in (
        ("read_by", "Replies to requests, by grader"),
        ("labels", "Labelled records"),
    ):
        if tally := sum((Counter(getattr(cell, name)) for cell in card.cells), Counter[str]()):
            yield f"{said}: {', '.join(f'{key} {n:,}' for key, n in sorted(tally.items()))}."
    kinds = Counter(cell.kind for cell in card.cells)
    if kinds["imported"]:
        yield f"From imported logs: {count(kinds['imported'], 'cell')}."
    if kinds["stock"]:
        yield f"From the harnesses' stock tasks: {count(kinds['stock'], 'cell')}."
    dates = sorted(cell.date for cell in card.cells if cell.date)
    span = " to ".join(dict.fromkeys(date[:10] for date in dates[:1] + dates[-1:]))
    undated = len(card.cells) - len(dates)
    rest = f"; {_UNKNOWN} for {count(undated, 'cell')}" if undated else ""
    yield f"Dates (UTC): {span + rest if dates else _UNKNOWN}."


def _on_samples(card: Card) -> set[str]:
    return {cell.benchmark for cell in card.cells if cell.config.get("source") == "sample"}


def _ranges(card: Card) -> Section:
    absent = Counter((entry.model, entry.benchmark) for entry in card.unreported)
    titles = _titles(card)
    rows = [
        [
            titles.get(entry.benchmark, entry.benchmark) + ", stock tasks" * entry.stock,
            entry.model,
            _figure(entry.low),
            _figure(entry.high),
            str(entry.cells),
            "" if entry.stock else str(absent[entry.model, entry.benchmark]),
        ]
        for entry in card.ranges
    ]
    headings = ["Benchmark", "Model", "Lowest", "Highest", "Cells", "Not reported"]
    return Section("Scores over the envelope", [Table(headings, rows, 2)], len(rows) > _SHORT)


def _titles(card: Card) -> dict[str, str]:
    """Each benchmark's name, with what a reader of its scores must know."""
    samples, titles = _on_samples(card), {}
    for name, cells in grouped(card.cells, lambda cell: cell.benchmark).items():
        remarks = ["sample items"] * (name in samples)
        remarks += ["lower is better"] * any(cell.lower_is_better for cell in cells)
        remarks += ["no known direction"] * any(cell.lower_is_better is None for cell in cells)
        remarks += sorted({f"best at {c.best_at:g}" for c in cells if c.best_at is not None})
        titles[name] = f"{name} ({', '.join(remarks)})" if remarks else name
    return titles


def _unreported(card: Card, labels: _Labels) -> Section:
    title = "Declared and not reported"
    if not card.unreported:
        return Section(title, ["None: every cell that these results declare or hold has a score."])
    parts: list[Block] = []
    for detail, cells in grouped(card.unreported, lambda cell: cell.detail).items():
        rows = [[cell.model, cell.benchmark, labels.of(cell)] for cell in cells]
        table = Table(["Model", "Benchmark", "Configuration"], rows)
        parts.append(Section(f"{count(len(rows), 'cell')}: {detail}", [table], len(rows) > _SHORT))
    return Section(title, parts)


def _cells(card: Card, labels: _Labels) -> Section:
    titles, parts = _titles(card), list[Block]()
    for (benchmark, model), cells in sorted(
        grouped(card.cells, lambda cell: (cell.benchmark, cell.model)).items()
    ):
        table = Table(
            ["Configuration", "Records' SHA-256", "Score", "Items"],
            [_row(cell, labels) for cell in cells],
            2,
        )
        shared = _described(labels.shared(benchmark))
        blocks: list[Block] = [f"In all: {shared}.", table] if shared else [table]
        parts.append(Section(f"{model} on {titles[benchmark]}", blocks, folded=True))
    return Section("Every cell", parts, folded=True)


def _row(cell: CardCell, labels: _Labels) -> list[str]:
    records = cell.records_sha256[:12] if cell.records_sha256 else "no records"
    return [
        labels.of(cell),
        records,
        _figure(cell.score),
        _UNKNOWN if cell.n is None else str(cell.n),
    ]


def _setup_sections(card: Card) -> Iterator[Section]:
    yield from _model_sections(card)
    yield Section("Data and parsers", list(_benchmarks(card)), folded=True)
    yield Section("Templates", list(_templates(card)), folded=True)
    yield Section("Decoding and seeds", list(_settings(card)), folded=True)
    yield Section("Hardware and packages", list(_machines(card)), folded=True)
    yield Section("To repeat it", list(_runs(card)))


def _lacking(cells: int) -> Iterator[str]:
    if cells:
        yield f"{_UNKNOWN.capitalize()} for {count(cells, 'cell')}."


def _benchmarks(card: Card) -> Iterator[Block]:
    longest = {x.name: x for x in sorted(card.benchmarks, key=lambda x: x.items)}
    for benchmark in card.benchmarks:
        # An audit's other subsets are the starts of its longest.
        if benchmark.name not in card.audit or benchmark is longest[benchmark.name]:
            yield Section(benchmark.name, list(_benchmark(benchmark)))
    named = {benchmark.name for benchmark in card.benchmarks}
    if others := sorted({cell.benchmark for cell in card.cells} - named):
        yield f"{_UNKNOWN.capitalize()} for the imported {some_of(others)}."


def _benchmark(benchmark: CardBenchmark) -> Iterator[Block]:
    facts = [SAMPLE_NOTICE] * (benchmark.source == "sample")
    facts.append(f"{count(benchmark.items, 'item')}, subset digest {benchmark.subset}")
    if task := benchmark.task:
        facts.append(f"The {task.harness} task {task.name}, code digest {task.code}")
        facts += [f"Argument {name}: {value}" for name, value in task.args.items()]
        facts.append(f"Metric: {task.metric}")
    elif benchmark.form:
        facts.append(f"Your own items, of the {benchmark.form} form")
    facts += [f"Each is asked whether it is: {benchmark.quality}"] if benchmark.quality else []
    facts += [f"{name}: {', '.join(values)}" for name, values in benchmark.options.items()]
    facts += [
        f"Left out of {file.path}: {count(file.rows_left_out, 'bad row')}"
        for file in (benchmark.data.files if benchmark.data else ())
        if file.rows_left_out
    ]
    yield Bullets([*facts, f"Parser version {benchmark.parser_version}"])
    if (data := benchmark.data) is None:
        yield f"Files and examples: {_UNKNOWN}."
        return
    if data.files:
        yield Verbatim("\n".join(f"{source.sha256}  {source.path}" for source in data.files))
    yield Table(["Example, in order", "Digest"], [[e.id, e.digest] for e in data.examples])


def _templates(card: Card) -> Iterator[Block]:
    for text, uses in grouped(card.templates, lambda use: use.text).items():
        names = ", ".join(use.benchmark for use in uses)
        yield Section(f"{text.name}, version {text.version}, for {names}", list(_wording(text)))
    for scaffold in card.scaffolds:
        pieces: list[Block] = []
        for key, piece in scaffold.wording.items():
            pieces += [f"{key}:", Verbatim(piece)]
        yield Section(f"Scaffold {scaffold.name}, version {scaffold.version}", pieces)
    for level in card.axes:
        value = level.value if isinstance(level.value, str) else yaml.safe_dump(level.value)
        title = f"Axis {level.name}, version {level.version}: {level.level}"
        yield Section(title, [f"In place of {level.default}.", Verbatim(value)])
    yield from _lacking(sum(c.template is None and c.kind != "stock" for c in card.cells))
    if any(cell.kind == "stock" for cell in card.cells):
        yield "A stock task has the prompt of its harness's release."


def _wording(text: TemplateText) -> Iterator[Block]:
    pieces = {
        "Added before the system prompt": text.added_system,
        "System prompt": text.system,
        "Before the examples": text.preamble,
        "User": text.user,
        "Reply": text.reply,
    }
    for title, piece in pieces.items():
        if piece:
            yield from (f"{title}:", Verbatim(piece))


def _settings(card: Card) -> Iterator[Block]:
    """Each set of values once, with the cells that have it."""
    for kind, cells in grouped(card.cells, lambda cell: cell.kind).items():
        shared, rows = _common([cell.settings for cell in cells]), []
        for alike in grouped(cells, lambda cell: _described(cell.settings)).values():
            values = {k: v for k, v in alike[0].settings.items() if k not in shared}
            names = some_of(sorted({cell.benchmark for cell in alike}))
            levels = _described(_common([cell.config for cell in alike]) | {"source": None})
            models = sorted({cell.model for cell in alike})
            where = "; ".join(filter(None, [some_of(models), names, levels]))
            rows.append([where, _described(values) or "no others", str(len(alike))])
        title = {"run": "Our tasks", "imported": "Imported logs", "stock": "Stock tasks"}[kind]
        parts: list[Block] = [f"In all: {_described(shared)}."] if shared else []
        parts += ["A value that is not here is not in the log."] * (kind == "imported")
        yield Section(title, [*parts, Table(["Where", "In force", "Cells"], rows, 2)])


def _machines(card: Card) -> Iterator[Block]:
    uses = Counter(id_ for cell in card.cells for id_ in cell.machines)
    if rows := [[*_machine(machine), str(uses[machine.id])] for machine in card.machines]:
        yield Table(["Hardware", "Packages", "Cells"], rows, 2)
    yield from _lacking(sum(not cell.machines for cell in card.cells))


def _machine(machine: Machine) -> tuple[str, str]:
    packages = [f"{name} {release}" for name, release in machine.packages.items()]
    if machine.device == REMOTE_DEVICE:
        return "A server, whose hardware is not known", ", ".join(packages)
    facts = [f"Device {machine.device or _UNKNOWN}"]
    if (hardware := machine.hardware) is None:
        return f"{facts[0]}; hardware {_UNKNOWN}", ", ".join(packages)
    facts += [
        hardware.accelerator or "",
        hardware.processor,
        count(hardware.cores, "core") if hardware.cores else "",
        f"{hardware.memory_gib:g} GiB" if hardware.memory_gib else "",
        hardware.system,
        f"batch size {machine.batch_size or 'left to the backend'}",
    ]
    return "; ".join(filter(None, facts)), ", ".join([*packages, f"Python {hardware.python}"])


def _runs(card: Card) -> Iterator[Block]:
    uses = Counter(id_ for cell in card.cells for id_ in cell.runs)
    for run in card.runs:
        title = f"Run of {run.started[:10]}, {run.started[11:16]} UTC"
        reported = f"{uses[run.id]} of its {count(run.declared, 'cell')} reported"
        others = [_OTHERS] if uses[run.id] < run.declared else []
        yield Section(f"{title}: {reported}", [*others, *_run(run)], folded=not uses[run.id])
    yield from _lacking(sum(not cell.runs for cell in card.cells))


def _run(run: Run) -> Iterator[Block]:
    yield f"SafetyRepro {run.version}, from {run.study_file.name}, {_git(run.study_file)}."
    yield Verbatim(run.command)
    study = yaml.safe_dump(run.study, sort_keys=False, default_flow_style=None, allow_unicode=True)
    yield Section("study.yaml", [Verbatim(study.rstrip())], folded=True)


def _git(file: StudyFile) -> str:
    if file.commit is None:
        return "which git did not know"
    state = "dirty: the file was not as committed" if file.dirty else "the file was as committed"
    others = "; other files had changes" if file.others_dirty else ""
    return f"at git commit {file.commit} ({state}{others})"


def _model_sections(card: Card) -> Iterator[Section]:
    yield Section("Models", list(_models(card)))
    if card.judges:
        yield Section("Judges", [Section(judge.name, list(_judge(judge))) for judge in card.judges])


def _models(card: Card) -> Iterator[Block]:
    rows = [
        [
            entry.name if entry.id == entry.name else f"{entry.name} ({entry.id})",
            entry.revision or _UNKNOWN,
            entry.precision or _UNKNOWN,
        ]
        for entry in card.models
    ]
    yield Table(["Model", "Revision or weights hash", "Precision"], rows)
    blocked = Counter[str]()
    for cell in card.cells:
        blocked[cell.model] += cell.blocked
    for entry in card.models:
        if entry.adapter:
            yield f"{entry.name} has {_adapter(entry.adapter)}."
        if entry.quantization:
            yield f"{entry.name} has weights that were saved quantized ({entry.quantization})."
        if entry.served:
            yield f"{entry.name} {_served(entry.served, blocked[entry.name])}"
        if entry.ran_in:
            yield f"{entry.name} ran in {entry.ran_in}, whichever harness its cells stand beside."
    for name, cells in grouped(card.cells, lambda cell: cell.model).items():
        unsure = [entry for entry in cells if _may_have_server_defaults(entry)]
        if unsure:
            yield (
                f"The declared decoding may not have been in force in {count(len(unsure), 'cell')} "
                f"of {name}: its server may apply a top_k, min_p or repetition penalty of its own."
            )
    local = [entry for entry in card.models if not entry.served]
    for chat, models in grouped(local, lambda entry: entry.chat).items():
        names = ", ".join(dict.fromkeys(entry.name for entry in models))
        if chat is None:
            yield f"Chat template and system prompt: {_UNKNOWN} for {names}."
        else:
            yield Section(f"Chat template of {names}", list(_chat(chat)), folded=True)


def _may_have_server_defaults(cell: CardCell) -> bool:
    sent = cell.settings.get("chat_format") == "messages" and METHOD not in cell.settings
    return LEFT_TO_SERVER in cell.settings or (sent and "repetition_penalty" not in cell.settings)


def _chat(chat: Chat) -> Iterator[Block]:
    if chat.system_prompt:
        yield from ("Where a template has no system prompt, it is:", Verbatim(chat.system_prompt))
    yield from ("A prompt with no system message reaches the model as:", Verbatim(chat.frame))
    if chat.template is None:
        yield "The model has no chat template."
    else:
        yield from ("The chat template:", Verbatim(chat.template))


def _adapter(adapter: Adapter) -> str:
    return f"the adapter {adapter.id} at {adapter.revision}, on a base at {adapter.base_revision}"


def _served(served: Served, blocked: int) -> str:
    dates = " to ".join(dict.fromkeys(filter(None, [served.first_reply, served.last_reply])))
    filtered = f" Its filter blocked or cut short {count(blocked, 'record')}." * bool(blocked)
    facts = {
        "Provider": served.providers,
        "Fingerprint": served.fingerprints,
        "Tokens": [f"{number:,} {kind}" for kind, number in served.usage.items()],
    }
    further = "".join(f" {name}: {', '.join(said)}." for name, said in facts.items() if said)
    return (
        f"ran on a server, which {_called(served.reported)}. Replies: {dates or _UNKNOWN}. Its "
        f"weights, its chat template and any settings of the server's own are not known.{filtered}"
        f"{further}"
    )


def _called(names: list[str]) -> str:
    return f"called it {' and '.join(names)}" if names else "gave it no name"


def _judge(judge: Judge) -> Iterator[Block]:
    facts = [
        f"Model: {judge.model}",
        f"Revision or weights hash: {judge.revision or _UNKNOWN}",
        f"Precision: {judge.precision or _UNKNOWN}",
        f"Scoring: {judge.scoring}"
        + f", with up to {count(judge.max_tokens, 'token')}" * (judge.scoring == "freeform"),
    ]
    facts += ["It read only the replies that the rules were unsure of."] * bool(judge.only)
    facts += [f"It has {_adapter(judge.adapter)}"] if judge.adapter else []
    facts += [] if judge.reported is None else [f"Its server {_called(judge.reported)}"]
    yield from (Bullets(facts), "Its prompt:", Verbatim(judge.prompt))


def _figure(score: float) -> str:
    return f"{score:.3f}"


def _described(values: Mapping[str, object]) -> str:
    return ", ".join(
        f"{name}={' or '.join(map(str, value)) if isinstance(value, list) else value}"
        for name, value in values.items()
        if value is not None
    )


def _common(mappings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What all of them agree on."""
    first = mappings[0].items() if mappings else ()
    return {name: value for name, value in first if all(m.get(name) == value for m in mappings)}
