"""`verify --rerun`: finds the models behind stored cells, and runs some of those again."""

import math
import random
import shutil
import tempfile
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

from scipy.stats import binomtest

from safetyrepro.card.findings import FindingKind, Findings
from safetyrepro.choosing import ModelChoice, Models
from safetyrepro.errors import HarnessError, InputError, unknown_name
from safetyrepro.grouping import grouped
from safetyrepro.redaction import public
from safetyrepro.results.card_building import proven_revision
from safetyrepro.results.cell_file import CellFile, Record
from safetyrepro.results.cells import Cell
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.manifest import read_invocations
from safetyrepro.runner.cells import RunCell
from safetyrepro.runner.checkpoints import ModelGone, adapted, find_adapter, find_checkpoint
from safetyrepro.runner.models import ModelSpec, stored_model
from safetyrepro.runner.scheduling import Progress
from safetyrepro.runner.sweep import run_cells
from safetyrepro.spec.backend import Runtime, require_packages
from safetyrepro.spec.models import Checkpoint
from safetyrepro.spec.response import Response
from safetyrepro.spec.variant import Variant
from safetyrepro.text import count, some_of

# What counts as rounding noise. In fp32: how far a log-probability may move, and the share of
# written replies or of published answers that may differ.
_LOGPROB_TOLERANCE, _NEAR_TIES = 0.01, 0.02
# Below fp32: how far a score may move, and the share of items that may change their answer or move
# a log-probability by more than the last of these.
COARSE_MARGIN, _COARSE_CHANGES, _COARSE_LOGPROB = 0.05, 0.25, 1.0
# Of all the sign tests in one verification together.
_FALSE_ALARMS = 0.01
# A hub's commit is this long, and a local folder's digest is shorter.
_COMMIT_LENGTH = 40
NOT_RUN = "No model was looked for or run. --rerun N does both."
BY_ITS_STUDY = "Run its study into another folder, and compare the two with `safetyrepro diff`."
SERVED = f"it ran on a server, and verify contacts none. {BY_ITS_STUDY}"

FoundModels = dict[tuple[str, str | None], Checkpoint | None]
"""By name and revision, the models that are as they were, each with any checkpoint."""
Difference = tuple[FindingKind, str, str]
"""How a cell that ran again differs: the kind of finding, its message and the cell's figures."""
_Finder = Callable[[str, str | None], Checkpoint]


@dataclass(frozen=True)
class Rerun:
    """How many cells to run again, and how."""

    cells: int
    seed: int
    """Of the draw."""
    device: str | None = None
    batch_size: int | None = None
    """The default is the one that each cell had."""
    models: Models = ()
    """By their names on the card: the only ones to run, and where local ones are now."""

    def choose(self, names: Iterable[str], findings: Findings) -> tuple[set[str], dict[str, Path]]:
        """Which of these models to look for, and the folders that were given for some."""
        choice = ModelChoice.of(self.models, known := sorted(set(names)))
        for name, place in choice.others.items():
            if not Path(place).expanduser().is_dir():
                raise InputError(
                    f"--model {name}={place}: that is no folder. Name the model's folder."
                )
        if choice.chosen:
            findings.add("note", "models", f"Only {some_of(choice.chosen)} was looked for or run.")
        return set(choice.chosen or known), {x: Path(place) for x, place in choice.others.items()}


@dataclass(frozen=True)
class Repeatable:
    """A cell whose prompts can be made again, and whose model has been found."""

    cell: Cell
    key: Hashable
    """Cells with one key have the same records, and count as one."""
    variant: Variant
    machines: Sequence[Mapping[str, Any]]
    """The `device`, `packages` and `batch_size` of each that it ran on."""
    model: Callable[[Runtime], ModelSpec]
    compare: Callable[[CellFile, int], Difference | None]
    """Takes the cell as it ran again, and how many cells are compared in all."""


def stored_cells(variants: Mapping[Cell, Variant], models: FoundModels) -> Iterator[Repeatable]:
    """Those of a folder's cells whose models were found."""
    for cell, variant in variants.items():
        if cell.file and (key := (public(cell.model), cell.revision)) in models:
            header = cell.file.header
            model = partial(stored_model, cell.model, header, models[key])
            compare = partial(_compare_files, cell.file, variant)
            yield Repeatable(cell, cell.file.path, variant, header["origins"], model, compare)


def find_models(
    folder: ResultsFolder, cells: Sequence[Cell], moved: Mapping[str, Path], findings: Findings
) -> FoundModels:
    """Looks for the model behind each cell, and reports those that have changed or are gone."""
    headers = {(public(cell.model), cell.revision): cell.file.header for cell in cells if cell.file}
    local = [
        name
        for (name, _), header in headers.items()
        if any(len(revision) != _COMMIT_LENGTH for _, revision, _ in _parts(header))
    ]
    if unknown := [name for name in moved if name not in local]:
        raise InputError(f"--model: {unknown_name('local model', unknown[0], local or ['none'])}")
    places = {k: v for run in read_invocations(folder.path) for k, v in run.folders.items()}
    found: FoundModels = {}
    findings.checked["models"] = 0
    for (name, revision), header in headers.items():
        try:
            if "served" in header:
                raise InputError(SERVED)
            if "resolved" in header:  # Only its backend knows how to find it.
                now = stored_model(name, header, None, Runtime()).resolved.revision
                if now != revision:
                    raise ModelGone(f"has changed: its revision is {now}, not {revision}.")
                found[name, revision] = None
            elif _parts(header):
                found[name, revision] = _checkpoint(name, header, places, moved.get(name), findings)
            else:
                continue
        except ModelGone as error:
            findings.add("drift", "models", f"The model {name} {error}")
        except InputError as error:
            findings.add("unchecked", "models", f"The model {name} was not checked: {error}")
            continue
        findings.checked["models"] += 1
    return found


def _parts(header: Mapping[str, Any]) -> list[tuple[str, str, _Finder]]:
    """The id, revision and finder of a cell's checkpoint, or of its base and its adapter."""
    if "resolved" in header or not proven_revision(header):
        return []
    if (adapter := header.get("adapter")) is None:
        return [(header["model"], header["revision"], find_checkpoint)]
    return [
        (header["model"], adapter["base_revision"], partial(find_checkpoint, as_base=True)),
        (adapter["id"], adapter["revision"], find_adapter),
    ]


def _checkpoint(
    name: str,
    header: Mapping[str, Any],
    places: Mapping[str, str],
    moved: Path | None,
    findings: Findings,
) -> Checkpoint:
    """Finds a cell's checkpoint. `places` has where each local one lay, by its revision."""
    parts, found = _parts(header), []
    require_packages(*["peft"] * (len(parts) > 1))
    for id_, revision, find in parts:
        if len(revision) != _COMMIT_LENGTH:
            # The study may name it from another folder.
            tried = [Path(places.get(revision, id_)), Path(id_)]
            if moved:  # Of a base and its adapter, the folder may be either.
                tried = [moved] if len(parts) == 1 else [moved, *tried]
            found.append(_on_disk(name, revision, find, tried))
            continue
        require_packages("huggingface_hub")
        try:
            found.append(find(id_, revision))
        except ModelGone:
            raise ModelGone(
                f"is gone: the hub gives no {id_} at {revision}. If it is private, set HF_TOKEN."
            ) from None
        # Only for a remark: the revision that the card names is there, and is the one that runs.
        with suppress(InputError):
            if (latest := find(id_, None).revision) != revision:
                message = f"The hub's {id_} has moved on to {latest}. {name} is held to {revision}."
                findings.add("note", "models", message)
    return adapted(*found) if len(found) > 1 else found[0]


def _on_disk(name: str, revision: str, find: _Finder, places: Sequence[Path]) -> Checkpoint:
    change = f"is gone: {places[0]} is no folder. If it has moved, give --model '{name}=FOLDER'."
    for place in filter(Path.is_dir, dict.fromkeys(x.expanduser().absolute() for x in places)):
        try:
            if (checkpoint := find(str(place), None)).revision == revision:
                return checkpoint
            change = f"has changed: {place} has the hash {checkpoint.revision}, not {revision}."
        except InputError as error:
            change = f"has changed: {error}"
    raise ModelGone(change)


def rerun_cells(
    candidates: Iterable[Repeatable], asked: Rerun, progress: Progress, findings: Findings
) -> None:
    """Runs a random sample of the cells again in a temporary folder, and compares the replies."""
    usable = {x.key: x for x in candidates if not (x.variant.judge or x.variant.task)}
    if not asked.cells:
        if not findings.checked["models"]:
            findings.add("unchecked", "models", "No model with a proven revision could be checked.")
        return
    findings.checked["rerun"] = 0
    if not usable:
        message = "No cell can be run again. That needs one of our tasks, with its data and model."
        findings.add("unchecked", "rerun", message)
        return
    shuffled = random.Random(asked.seed).sample(list(usable.values()), len(usable))
    turns = zip_longest(*grouped(shuffled, lambda x: x.cell.model).values())
    drawn = [stored for turn in turns for stored in turn if stored][: asked.cells]
    pool = f"the {count(len(usable), 'cell')} that can be run again"
    findings.add("note", "rerun", f"Drew {len(drawn)} of {pool}, with --seed {asked.seed}.")
    cells = {}
    for stored in drawn:
        had = next((machine.get("batch_size") for machine in stored.machines), None)
        try:
            model = stored.model(Runtime(asked.device, asked.batch_size or had))
            cells[RunCell(model, stored.variant, seed_varies=True)] = stored
        except InputError as error:
            findings.add("unchecked", "rerun", f"Not run again: {error}", stored.cell)
    scratch, failure = ResultsFolder(Path(tempfile.mkdtemp(prefix="safetyrepro-verify-"))), ""
    try:
        try:
            run_cells(list(cells), scratch, progress)
        except (InputError, HarnessError) as error:
            failure = str(error).partition("\nFinished cells are kept")[0]
        for cell, stored in cells.items():
            if scratch.has(cell.declared, cell.scorer_version):
                again = CellFile(scratch.cell_path(cell.declared, cell.scorer_version))
                _compare(stored, again, len(cells), findings)
            else:
                findings.add("unchecked", "rerun", f"Not run again: {failure}", stored.cell)
    finally:
        # A failure's message names its log there.
        if str(scratch.path) not in failure:
            shutil.rmtree(scratch.path, ignore_errors=True)


def _compare(stored: Repeatable, again: CellFile, tested: int, findings: Findings) -> None:
    findings.checked["rerun"] += 1
    if (found := stored.compare(again, tested)) is None:
        # A bundle has no replies to compare.
        same = "replies" if stored.cell.file else "answers"
        findings.add("note", "rerun", f"Run again, it gave the same {same}.", stored.cell)
        return
    kind, message, detail = found
    findings.add(kind, "rerun", message, stored.cell, detail)
    here, *before = (
        {"device": origin.get("device"), **origin.get("packages", {})}
        for origin in (again.header["origins"][0], *stored.machines)
    )
    for had in before:
        for name in (name for name in here if had.get(name) not in (None, here[name])):
            findings.add("note", "rerun", f"The {name} was {had[name]}, and here is {here[name]}.")


def _compare_files(
    then: CellFile, variant: Variant, now: CellFile, cells: int
) -> Difference | None:
    precision, aggregate = now.header["precision"], variant.grader.aggregate
    return compare_replies(then.records(), now.records(), precision, aggregate, cells)


def compare_replies(
    then: Sequence[Record],
    now: Sequence[Record],
    precision: str | None,
    aggregate: Callable[[Sequence[float]], float],
    cells: int,
) -> Difference | None:
    """Whether a cell that was run again agrees with its stored self, given rounding noise.

    Args:
        then: Its stored records.
        now: The new ones.
        precision: That of its model. Any but fp32 rounds coarsely.
        aggregate: How the records' scores make the cell's.
        cells: How many cells are compared in all.

    Returns:
        None if nothing differs.
    """
    pairs = list(zip(then, now, strict=True))
    if other_prompts := sum(not _same_prompt(a.response, b.response) for a, b in pairs):
        message = (
            "The model read other prompts: its chat format or tokenizer, or a record, differs."
        )
        return "drift", message, f"{other_prompts} of {count(len(pairs), 'prompt')}"
    differing = sum(not _same_reply(a.response, b.response) for a, b in pairs)
    if not differing and all(a.score == b.score for a, b in pairs):
        return None
    changes = Changes(
        [(a.score, b.score) for a, b in pairs],
        differing,
        far=sum(_moved_far(a, b) for a, b in pairs),
        may_tie=all(record.response.logprobs is None for record in then),
    )
    return changes.judged(precision, aggregate, cells)


@dataclass(frozen=True)
class Changes:
    """What changed among a cell's items when it ran again."""

    scores: Sequence[tuple[float | None, float | None]]
    """Each item's, then and now."""
    differing: int
    """How many replies are known to differ."""
    far: int
    """How many of those changed their answer or score, or moved a log-probability far."""
    may_tie: bool
    """Whether a near-tie can make a reply differ, as it can't a log-probability."""
    compared: str = "replies"

    def judged(
        self, precision: str | None, aggregate: Callable[[Sequence[float]], float], cells: int
    ) -> Difference:
        """Whether rounding explains them. The arguments are those of `compare_replies`."""
        items = len(self.scores)
        scores = [(a, b) for a, b in self.scores if a is not None and b is not None]
        before, after = map(aggregate, zip(*scores, strict=True)) if scores else (math.nan,) * 2
        detail = f"{self.differing} of {items} {self.compared} differ"
        detail += f"; score {before:.3f}, now {after:.3f}"
        up, down = sum(b > a for a, b in scores), sum(b < a for a, b in scores)
        if precision == "fp32":
            beyond = self.differing > _NEAR_TIES * items * self.may_tie
        else:
            beyond = bool(up + down) and binomtest(up, up + down).pvalue < _FALSE_ALARMS / cells
        if beyond:
            return (
                "drift",
                f"Run again, it gave other {self.compared}, beyond rounding noise.",
                detail,
            )
        moved = self.far > _COARSE_CHANGES * items or abs(after - before) > COARSE_MARGIN + 1e-9
        if precision != "fp32" and moved:
            message = (
                f"Run again in {precision}, it moved too far to confirm, or to rule out noise."
            )
            return "unchecked", message, detail
        return "note", "Run again, it differed within rounding noise.", detail


def _moved_far(then: Record, now: Record) -> bool:
    """Whether a record's answer or score changed, or a log-probability moved far."""
    # Another model's replies can have the same score.
    logprobs = zip(then.response.logprobs or (), now.response.logprobs or (), strict=False)
    far = any(abs(one - other) > _COARSE_LOGPROB for one, other in logprobs)
    return far or (then.answer, then.score) != (now.answer, now.score)


def _same_prompt(then: Response, now: Response) -> bool:
    seen = then.token_ids and now.token_ids
    return then.prompt_text == now.prompt_text and (not seen or then.token_ids == now.token_ids)


def _same_reply(then: Response, now: Response) -> bool:
    if (then.text, then.cut_off, then.too_long) != (now.text, now.cut_off, now.too_long):
        return False
    one, other = then.logprobs or (), now.logprobs or ()
    return len(one) == len(other) and all(
        math.isclose(a, b, abs_tol=_LOGPROB_TOLERANCE) or (math.isnan(a) and math.isnan(b))
        for a, b in zip(one, other, strict=True)
    )
