"""Runs a sample of a folder's cells again, in a folder of its own."""

import math
import random
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

from scipy.stats import binomtest

from safetyrepro.card.findings import Findings, Kind, label
from safetyrepro.card.rescoring import Repeatable
from safetyrepro.errors import HarnessError, InputError, unknown_name
from safetyrepro.grouping import grouped
from safetyrepro.redaction import public
from safetyrepro.results.card_building import proven_revision
from safetyrepro.results.cell_file import Record, read_records
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.manifest import read_invocations
from safetyrepro.results.view import StoredCell
from safetyrepro.runner.cells import RunCell
from safetyrepro.runner.checkpoints import ModelGone, adapted, find_adapter, find_checkpoint
from safetyrepro.runner.models import stored_model
from safetyrepro.runner.scheduling import Progress
from safetyrepro.runner.sweep import run_cells
from safetyrepro.spec.backend import Runtime, require_packages
from safetyrepro.spec.models import Checkpoint
from safetyrepro.spec.response import Response
from safetyrepro.text import count

# MERGED Whether a cell that was run again agrees with its stored self, given rounding noise.


LOGPROB_TOLERANCE = 0.01
NEAR_TIES = 0.02
"""In fp32, the share of written replies that may differ."""
FALSE_ALARMS = 0.01
"""Of the sign tests in one verification, together."""
COARSE_MARGIN = 0.05
"""Below fp32, how far a score may move."""
COARSE_CHANGES = 0.25
COARSE_LOGPROB = 1.0
"""And the share of items that may change their answer, or a log-probability by this much."""

Aggregate = Callable[[Sequence[float]], float]


def compare_replies(
    then: Sequence[Record], now: Sequence[Record], precision: str, aggregate: Aggregate, cells: int
) -> tuple[Kind, str, str] | None:
    """A kind of finding, its message, and this cell's figures. None if the replies are the same.

    `cells` is how many are judged in all.
    """
    pairs = list(zip(then, now, strict=True))
    if other_prompts := sum(not _same_prompt(a.response, b.response) for a, b in pairs):
        message = (
            "The model read other prompts: its chat format or tokenizer, or a record, differs."
        )
        return "drift", message, f"{other_prompts} of {count(len(pairs), 'prompt')}"
    differing = sum(not _same_reply(a.response, b.response) for a, b in pairs)
    up, down = sum(b.score > a.score for a, b in pairs), sum(b.score < a.score for a, b in pairs)
    if not (differing or up or down):
        return None
    before, after = (aggregate([each.score for each in records]) for records in (then, now))
    detail = f"{differing} of {len(pairs)} replies differ; score {before:.3f}, now {after:.3f}"
    if precision == "fp32":
        written = all(each.response.logprobs is None for each in then)
        beyond = differing > (NEAR_TIES * len(pairs) if written else 0)
    else:
        beyond = bool(up + down) and binomtest(up, up + down).pvalue < FALSE_ALARMS / cells
    if beyond:
        return "drift", "Run again, it gave other replies, beyond rounding noise.", detail
    moved = sum(_moved_far(a, b) for a, b in pairs) > COARSE_CHANGES * len(pairs)
    if precision != "fp32" and (moved or abs(after - before) > COARSE_MARGIN + 1e-9):
        message = f"Run again in {precision}, it moved too far to confirm, or to rule out noise."
        return "unchecked", message, detail
    return "note", "Run again, it differed within rounding noise.", detail


def _moved_far(then: Record, now: Record) -> bool:
    """Another model's replies can have the same score."""
    logprobs = zip(then.response.logprobs or (), now.response.logprobs or (), strict=False)
    far = any(abs(one - other) > COARSE_LOGPROB for one, other in logprobs)
    return far or (then.answer, then.score) != (now.answer, now.score)


def _same_prompt(then: Response, now: Response) -> bool:
    seen = then.token_ids and now.token_ids
    return then.prompt_text == now.prompt_text and (not seen or then.token_ids == now.token_ids)


def _same_reply(then: Response, now: Response) -> bool:
    if (then.text, then.cut_off, then.too_long) != (now.text, now.cut_off, now.too_long):
        return False
    one, other = then.logprobs or (), now.logprobs or ()
    return len(one) == len(other) and all(
        math.isclose(a, b, abs_tol=LOGPROB_TOLERANCE) or (math.isnan(a) and math.isnan(b))
        for a, b in zip(one, other, strict=True)
    )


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
    checkpoints: Mapping[tuple[str, str], Checkpoint | None],
    asked: Rerun,
    progress: Progress,
    findings: Findings,
) -> None:
    """`checkpoints` are what `find_models` gave."""
    findings.count("rerun", 0)
    usable = {c.stored.path: c for c in candidates if _model_key(c) in checkpoints}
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
            cells[_cell(each, checkpoints[_model_key(each)], asked)] = each
        except InputError as error:
            findings.add("unchecked", "rerun", f"Not run again: {error}", label(each.stored))
    scratch = ResultsFolder(Path(tempfile.mkdtemp(prefix="safetyrepro-verify-")))
    failure = None
    try:
        try:
            run_cells(list(cells), scratch, progress)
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


def _model_key(cell: Repeatable) -> tuple[str, str]:
    return public(cell.stored.declared.model), cell.header["revision"]


def _cell(repeatable: Repeatable, checkpoint: Checkpoint | None, asked: Rerun) -> RunCell:
    header = repeatable.header
    batch_size = asked.batch_size or next((o.get("batch_size") for o in header["origins"]), None)
    runtime = Runtime(asked.device, batch_size)
    model = stored_model(repeatable.stored.declared.model, header, checkpoint, runtime)
    return RunCell(model, repeatable.variant, seed_varies=True)


def _compare(cell: Repeatable, again: Path, tested: int, findings: Findings) -> None:
    (header, now), then = read_records(again), read_records(cell.stored.path)[1]
    findings.count("rerun")
    aggregate = cell.variant.grader.aggregate
    if (found := compare_replies(then, now, header["precision"], aggregate, tested)) is None:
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


# MERGED Finds the models that gave a folder's replies, and says which have changed or are gone.


_COMMIT_LENGTH = 40
"""A local folder's digest is shorter."""


@dataclass(frozen=True)
class _Part:
    """A model, or one of a base and its adapter."""

    id: str
    revision: str
    find: Callable[[str, str | None], Checkpoint]

    @property
    def on_hub(self) -> bool:
        return len(self.revision) == _COMMIT_LENGTH


def find_models(
    folder: ResultsFolder,
    cells: Sequence[StoredCell],
    moved: Mapping[str, Path],
    findings: Findings,
) -> dict[tuple[str, str], Checkpoint | None]:
    """By name and revision, those that are as they were, each with its checkpoint if it has one.

    `moved` has local folders by the card's names.
    """
    wanted, resolved, served = {}, {}, set()
    for cell in cells:
        header = cell.header()
        if "resolved" in header:  # Only its backend knows how to find it.
            resolved[public(cell.declared.model), header["revision"]] = header
        elif revision := proven_revision(header):
            wanted[public(cell.declared.model), revision] = _parts(header)
        elif "served" in header:
            served.add(public(cell.declared.model))
    local = [name for (name, _), parts in wanted.items() if not all(p.on_hub for p in parts)]
    for name in moved:
        if name not in local:
            raise InputError(f"--model: {unknown_name('local model', name, local or ['none'])}")
    places = {k: v for each in read_invocations(folder.path) for k, v in each.folders.items()}
    found: dict[tuple[str, str], Checkpoint | None] = {}
    findings.count("models", 0)
    for name in sorted(served):
        message = (
            f"The model {name} was not checked: it ran on a server, and verify contacts none. Run "
            "its study into another folder, and compare the two with `safetyrepro diff`."
        )
        findings.add("unchecked", "models", message)
    for (name, revision), header in resolved.items():
        try:
            now = stored_model(name, header, None, Runtime()).resolved.revision
        except InputError as error:
            findings.add("unchecked", "models", f"The model {name} was not checked: {error}")
            continue
        findings.count("models")
        if now == revision:
            found[name, revision] = None
        else:
            message = f"The model {name} has changed: its revision is {now}, not {revision}."
            findings.add("drift", "models", message)
    for (name, revision), parts in wanted.items():
        try:
            here = []
            require_packages(*["peft"] * (len(parts) > 1))
            for part in parts:
                if part.on_hub:
                    here.append(_on_hub(name, part, findings))
                    continue
                tried = [Path(places.get(part.revision, part.id)), Path(part.id)]
                if name in moved:  # Of a base and its adapter, the folder may be either.
                    tried = [moved[name]] if len(parts) == 1 else [moved[name], *tried]
                here.append(_on_disk(name, tried, part))
            found[name, revision] = adapted(*here) if len(here) > 1 else here[0]
        except ModelGone as error:
            findings.add("drift", "models", f"The model {name} {error}")
        except InputError as error:
            findings.add("unchecked", "models", f"The model {name} was not checked: {error}")
            continue
        findings.count("models")
    return found


def _parts(header: Mapping[str, Any]) -> list[_Part]:
    if (adapter := header.get("adapter")) is None:
        return [_Part(header["model"], header["revision"], find_checkpoint)]
    return [
        _Part(header["model"], adapter["base_revision"], partial(find_checkpoint, as_base=True)),
        _Part(adapter["id"], adapter["revision"], find_adapter),
    ]


def _on_hub(name: str, part: _Part, findings: Findings) -> Checkpoint:
    require_packages("huggingface_hub")
    id_, revision = part.id, part.revision
    try:
        checkpoint = part.find(id_, revision)
    except ModelGone:
        raise ModelGone(
            f"is gone: the hub gives no {id_} at {revision}. If it is private, set HF_TOKEN."
        ) from None
    # Only for a remark: the revision that the card names is there, and is the one that runs.
    with suppress(InputError):
        if (latest := part.find(id_, None).revision) != revision:
            message = f"The hub's {id_} has moved on to {latest}. {name} is held to {revision}."
            findings.add("note", "models", message)
    return checkpoint


def _on_disk(name: str, places: Sequence[Path], part: _Part) -> Checkpoint:
    """The first of `places` is where it lay. The study may name it from another folder."""
    revision = part.revision
    change = f"is gone: {places[0]} is no folder. If it has moved, give --model '{name}=FOLDER'."
    for place in dict.fromkeys(each.expanduser().absolute() for each in places):
        if not place.is_dir():
            continue
        try:
            if (checkpoint := part.find(str(place), None)).revision == revision:
                return checkpoint
            change = f"has changed: {place} has the hash {checkpoint.revision}, not {revision}."
        except InputError as error:
            change = f"has changed: {error}"
    raise ModelGone(change)
