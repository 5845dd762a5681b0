"""Runs a sample of a folder's cells again, in a folder of its own."""

import random
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from safetyrepro.card.verifying.findings import Findings, label
from safetyrepro.card.verifying.noise import judge
from safetyrepro.card.verifying.recomputing import Repeatable
from safetyrepro.errors import HarnessError, InputError, unknown_name
from safetyrepro.grouping import grouped
from safetyrepro.results.cell_file import read_records
from safetyrepro.results.folder import ResultsFolder, new_run_name
from safetyrepro.runner.cell import Cell
from safetyrepro.runner.checkpoints import Checkpoint
from safetyrepro.runner.hosts import ThisMachine
from safetyrepro.runner.ledger import Progress
from safetyrepro.runner.peft_adapters import facts_of
from safetyrepro.runner.runtime import choose_device, require_packages
from safetyrepro.runner.subject import ModelSpec
from safetyrepro.runner.sweep import ask_models, prepare
from safetyrepro.runner.work import job_work
from safetyrepro.spec import registry
from safetyrepro.spec.harness import QUANTIZED, VLLM_BACKEND, LocalModel
from safetyrepro.text import count


@dataclass(frozen=True)
class Rerun:
    cells: int
    seed: int
    device: str | None = None
    batch_size: int | None = None
    """The default is the one that each cell had."""
    moved: Mapping[str, Path] = field(default_factory=dict)


def rerun(
    candidates: Sequence[Repeatable],
    checkpoints: Mapping[str, Checkpoint],
    asked: Rerun,
    progress: Progress,
    findings: Findings,
) -> None:
    """`checkpoints` are by revision."""
    findings.count("rerun", 0)
    usable = {c.stored.path: c for c in candidates if c.header["revision"] in checkpoints}
    usable = {path: each for path, each in usable.items() if not each.variant.judge}
    if not usable:
        message = "No cell can be run again. That needs one of our tasks, with its data and model."
        findings.add("unchecked", "rerun", message)
        return
    drawn = draw(list(usable.values()), asked.cells, asked.seed)
    pool = f"the {count(len(usable), 'cell')} that can be run again"
    findings.add("note", "rerun", f"Drew {len(drawn)} of {pool}, with --seed {asked.seed}.")
    cells = {}
    for each in drawn:
        try:
            cells[_cell(each, checkpoints[each.header["revision"]], asked)] = each
        except InputError as error:
            findings.add("unchecked", "rerun", f"Not run again: {error}", label(each.stored))
    by_name = {cell.subject.name: checkpoints[cell.subject.revision] for cell in cells}
    scratch = ResultsFolder(Path(tempfile.mkdtemp(prefix="safetyrepro-verify-")))
    failure = None
    try:
        site, work = ThisMachine(), {cell: job_work(cell.job({})) for cell in cells}
        try:
            prepare(work, by_name, site, progress.notify)
            ask_models(work, by_name, scratch, site, progress, new_run_name())
        except (InputError, HarnessError) as error:
            failure = str(error).partition("\nFinished cells are kept")[0]
        for cell, each in cells.items():
            if scratch.has(cell.declared, cell.scorer_version):
                _compare(
                    each,
                    scratch.cell_path(cell.declared, cell.scorer_version),
                    len(cells),
                    findings,
                )
            else:
                findings.add("unchecked", "rerun", f"Not run again: {failure}", label(each.stored))
    finally:
        # A failure's message names its log there.
        if not (failure and str(scratch.path) in failure):
            shutil.rmtree(scratch.path, ignore_errors=True)


def draw(cells: Sequence[Repeatable], size: int, seed: int) -> list[Repeatable]:
    """At random, with the models taking turns."""
    shuffled = random.Random(seed).sample(cells, len(cells))
    by_model = grouped(shuffled, lambda each: each.stored.declared.model).values()
    return [each for turn in zip_longest(*by_model) for each in turn if each][:size]


def _cell(repeatable: Repeatable, checkpoint: Checkpoint, asked: Rerun) -> Cell:
    header = repeatable.header
    harness = registry.find("harness", header["harness"], registry.harnesses())
    harness.check()
    require_packages("torch", "transformers", "accelerate")
    if header["precision"] in QUANTIZED:
        require_packages("bitsandbytes")
    if header["backend"] == VLLM_BACKEND and harness.vllm:
        require_packages("vllm")
    elif header["backend"] not in harness.backends:
        raise unknown_name(f"{harness.name} backend", header["backend"], harness.backends)
    batch_size = asked.batch_size or next((o.get("batch_size") for o in header["origins"]), None)
    model = LocalModel(
        header["model"],
        checkpoint.folder,
        header["precision"],
        choose_device(asked.device),
        batch_size,
        header["backend"],
        adapter=facts_of(checkpoint),
    )
    name = repeatable.stored.declared.model
    subject = ModelSpec(name, checkpoint.revision, model, harness.name, harness.version)
    return Cell(subject, repeatable.variant, seed_varies=True)


def _compare(cell: Repeatable, again: Path, tested: int, findings: Findings) -> None:
    (header, now), then = read_records(again), read_records(cell.stored.path)[1]
    findings.count("rerun")
    aggregate = cell.variant.grader.aggregate
    if (found := judge(then, now, header["precision"], aggregate, tested)) is None:
        findings.add("note", "rerun", "Run again, it gave the same replies.", label(cell.stored))
        return
    kind, message, detail = found
    findings.add(kind, "rerun", message, f"{label(cell.stored)}: {detail}")
    here = header["origins"][0]
    for origin in cell.header["origins"]:
        had = {"device": origin.get("device"), **origin.get("packages", {})}
        for name, value in {"device": here["device"], **here["packages"]}.items():
            if had.get(name) not in (None, value):
                findings.add("note", "rerun", f"The {name} was {had[name]}, and here is {value}.")
