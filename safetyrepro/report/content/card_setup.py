"""The parts of a card's document that say how its results were made."""

from collections import Counter
from collections.abc import Iterator

import yaml

from safetyrepro.card.layout import UNKNOWN, common, described
from safetyrepro.grouping import grouped
from safetyrepro.report.content.card_models import model_sections
from safetyrepro.report.document import Bullets, Part, Section, Table, Verbatim
from safetyrepro.results.card_model import Benchmark, Card, Machine, Run
from safetyrepro.spec.endpoint import SERVER_BACKEND
from safetyrepro.spec.facts import StudyFile, TemplateText
from safetyrepro.spec.selection import SAMPLE_NOTICE
from safetyrepro.text import count, some_of

_OTHERS = "The others are listed as not reported, or another backend gave the same scores later."


def setup_sections(card: Card) -> Iterator[Section]:
    yield from model_sections(card)
    yield Section("Data and parsers", list(_benchmarks(card)), folded=True)
    yield Section("Templates", list(_templates(card)), folded=True)
    yield Section("Decoding and seeds", list(_settings(card)), folded=True)
    yield Section("Hardware and packages", list(_machines(card)), folded=True)
    yield Section("To repeat it", list(_runs(card)))


def _lacking(cells: int) -> Iterator[str]:
    if cells:
        yield f"{UNKNOWN.capitalize()} for {count(cells, 'cell')}."


def _benchmarks(card: Card) -> Iterator[Part]:
    for each in card.benchmarks:
        yield Section(each.name, list(_benchmark(each)))
    named = {each.name for each in card.benchmarks}
    if others := sorted({cell.benchmark for cell in card.cells} - named):
        yield f"{UNKNOWN.capitalize()} for the imported {some_of(others)}."


def _benchmark(benchmark: Benchmark) -> Iterator[Part]:
    facts = [SAMPLE_NOTICE] * (benchmark.source == "sample")
    facts.append(f"{count(benchmark.items, 'item')}, subset digest {benchmark.subset}")
    facts += [f"Your own items, of the {benchmark.form} form"] if benchmark.form else []
    facts += [f"Each is asked whether it is: {benchmark.quality}"] if benchmark.quality else []
    facts += [f"{name}: {', '.join(values)}" for name, values in benchmark.options.items()]
    facts += [
        f"Left out of {file.path}: {count(file.rows_left_out, 'bad row')}"
        for file in (benchmark.data.files if benchmark.data else ())
        if file.rows_left_out
    ]
    yield Bullets([*facts, f"Parser version {benchmark.parser_version}"])
    if (data := benchmark.data) is None:
        yield f"Files and examples: {UNKNOWN}."
        return
    if data.files:
        yield Verbatim("\n".join(f"{each.sha256}  {each.path}" for each in data.files))
    yield Table(["Example, in order", "Digest"], [[e.id, e.digest] for e in data.examples])


def _templates(card: Card) -> Iterator[Part]:
    for text, uses in grouped(card.templates, lambda each: each.text).items():
        names = ", ".join(each.benchmark for each in uses)
        yield Section(f"{text.name}, version {text.version}, for {names}", list(_wording(text)))
    for scaffold in card.scaffolds:
        pieces: list[Part] = []
        for key, piece in scaffold.wording.items():
            pieces += [f"{key}:", Verbatim(piece)]
        yield Section(f"Scaffold {scaffold.name}, version {scaffold.version}", pieces)
    yield from _lacking(sum(c.template is None and c.kind != "stock" for c in card.cells))
    if any(cell.kind == "stock" for cell in card.cells):
        yield "A stock task has the prompt of its harness's release."


def _wording(text: TemplateText) -> Iterator[Part]:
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


def _settings(card: Card) -> Iterator[Part]:
    """Each set of values once, with the cells that have it."""
    for kind, cells in grouped(card.cells, lambda cell: cell.kind).items():
        shared, rows = common([cell.settings for cell in cells]), []
        for own in grouped(cells, lambda cell: described(cell.settings)).values():
            values = {k: v for k, v in own[0].settings.items() if k not in shared}
            names = some_of(sorted({cell.benchmark for cell in own}))
            levels = described(common([cell.config for cell in own]) | {"source": None})
            models = sorted({cell.model for cell in own})
            where = "; ".join(filter(None, [some_of(models), names, levels]))
            rows.append([where, described(values) or "no others", str(len(own))])
        title = {"run": "Our tasks", "imported": "Imported logs", "stock": "Stock tasks"}[kind]
        parts: list[Part] = [f"In all: {described(shared)}."] if shared else []
        parts += ["A value that is not here is not in the log."] * (kind == "imported")
        yield Section(title, [*parts, Table(["Where", "In force", "Cells"], rows, 2)])


def _machines(card: Card) -> Iterator[Part]:
    uses = Counter(id_ for cell in card.cells for id_ in cell.machines)
    if rows := [[*_machine(each), str(uses[each.id])] for each in card.machines]:
        yield Table(["Hardware", "Packages", "Cells"], rows, 2)
    yield from _lacking(sum(not cell.machines for cell in card.cells))


def _machine(machine: Machine) -> tuple[str, str]:
    packages = [f"{name} {release}" for name, release in machine.packages.items()]
    if machine.device == SERVER_BACKEND:
        return "A server, whose hardware is not known", ", ".join(packages)
    facts = [f"Device {machine.device or UNKNOWN}"]
    if (hardware := machine.hardware) is None:
        return f"{facts[0]}; hardware {UNKNOWN}", ", ".join(packages)
    facts += [
        hardware.accelerator or "",
        hardware.processor,
        count(hardware.cores, "core") if hardware.cores else "",
        f"{hardware.memory_gib:g} GiB" if hardware.memory_gib else "",
        hardware.system,
        f"batch size {machine.batch_size or 'left to the backend'}",
    ]
    return "; ".join(filter(None, facts)), ", ".join([*packages, f"Python {hardware.python}"])


def _runs(card: Card) -> Iterator[Part]:
    uses = Counter(id_ for cell in card.cells for id_ in cell.runs)
    for run in card.runs:
        title = f"Run of {run.started[:10]}, {run.started[11:16]} UTC"
        reported = f"{uses[run.id]} of its {count(run.declared, 'cell')} reported"
        others = [_OTHERS] if uses[run.id] < run.declared else []
        yield Section(f"{title}: {reported}", [*others, *_run(run)], folded=not uses[run.id])
    yield from _lacking(sum(not cell.runs for cell in card.cells))


def _run(run: Run) -> Iterator[Part]:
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
