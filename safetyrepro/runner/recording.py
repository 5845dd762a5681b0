"""Enters a run in its folder: the cells that it declares, and how to repeat it."""

import hashlib
import subprocess
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from safetyrepro.digest import file_sha256
from safetyrepro.errors import InputError
from safetyrepro.issues import Issue
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.manifest import (
    NAME_OF,
    DeclaredCell,
    DeclaredStock,
    Invocation,
    RunScope,
    invoked_cells,
    read_invocations,
    write_invocation,
)
from safetyrepro.runner.cells import RunCell
from safetyrepro.runner.models import ModelSpec
from safetyrepro.runner.plan import Plan
from safetyrepro.spec.facts import StudyFile
from safetyrepro.spec.models import NO_ADDRESS, Checkpoint
from safetyrepro.text import count

_SOURCE_KEYS = (("id", "revision"), ("adapter", "adapter_revision"))


def describe_study_file(path: Path) -> StudyFile:
    """The file's hash and its state in git. Ask before the run writes into the same repository."""
    path = path.resolve()
    commit = _git(path, "rev-parse", "--verify", "HEAD")
    status = commit and _git(path, "status", "--porcelain", "--ignored", "-uall", "--", path.name)
    tracked = commit and _git(path, "status", "--porcelain", "-uno")
    # An ignored file, such as a shipped study in a project's .venv, is no part of that repository.
    if not commit or status is None or tracked is None or status.startswith("!!"):
        return _outside_git(path.name, file_sha256(path))
    return StudyFile(
        name=path.name,
        sha256=file_sha256(path),
        commit=commit.strip(),
        dirty=bool(status),
        others_dirty=bool({*tracked.splitlines()} - {status.rstrip()}),
    )


def describe_study_text(text: str) -> StudyFile:
    """The hash of a study that was given as a mapping, and so has no file."""
    return _outside_git("(a mapping)", hashlib.sha256(text.encode()).hexdigest())


def _outside_git(name: str, sha256: str) -> StudyFile:
    return StudyFile(name=name, sha256=sha256, commit=None, dirty=None, others_dirty=None)


def _git(beside: Path, *arguments: str) -> str | None:
    command = ["git", "--no-optional-locks", "--literal-pathspecs", "-C", str(beside.parent)]
    try:
        done = subprocess.run([*command, *arguments], capture_output=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace")


def invocation_of(
    plan: Plan,
    study_file: StudyFile,
    command: str,
    options: Sequence[str],
    stock_tasks: Sequence[DeclaredStock] = (),
    cells: Sequence[RunCell] | None = None,
) -> Invocation:
    """How to repeat a run. `options` are the command's own, less any on where the work is done."""
    arguments = [command, "study.yaml", "--out", "results", *options]
    for model in [model.resolved for model in plan.models if model.resolved.device][:1]:
        arguments += ["--device", str(model.device)]
        arguments += ["--batch-size", str(model.batch_size)] if model.batch_size else []
    parts = (part for model in plan.models if model.checkpoint for part in model.checkpoint.sources)
    return Invocation(
        started=datetime.now(UTC).isoformat(timespec="microseconds"),
        arguments=arguments,
        # A stock task chooses its own precision where the study names none.
        study=resolved_study(plan, with_precision=not stock_tasks),
        study_file=study_file,
        version=version("safetyrepro"),
        folders={part.revision: str(part.folder) for part in parts if not part.on_hub},
        cells=invoked_cells(x.declared for x in (plan.cells if cells is None else cells)),
        stock_tasks=list(stock_tasks),
    )


def resolved_study(plan: Plan, *, with_precision: bool = True) -> dict[str, Any]:
    """The study, with what the hub, the device and the environment decided."""
    study = plan.study.model_dump(mode="json", exclude_none=True)
    by_name = {model.name: model for model in plan.models}
    for entry in study["models"]:
        if (model := by_name.get(entry["name"])) and model.checkpoint:
            entry |= _pinned(model.checkpoint)
            if with_precision and "precision" not in plan.study.envelope:
                entry |= _precision_of(model)
    for cell in plan.cells:
        if (judge := cell.judge) and judge.checkpoint:
            entry = study["judges"][cell.variant.configuration.level("scorer")]["model"]
            entry |= _precision_of(judge) | _pinned(judge.checkpoint)
    options = {c.declared.benchmark: c.variant.selection.options for c in plan.cells}
    for entry in study["benchmarks"]:
        entry |= {name: list(values) for name, values in options.get(entry["name"], ())}
    return without_addresses({key: value for key, value in study.items() if value != {}})


def _precision_of(model: ModelSpec) -> dict[str, Any]:
    """A model's `precision` for its entry. One that was saved quantized may have none."""
    facts = model.resolved.description
    return {} if "quantization" in facts else {"precision": facts["precision"]}


def _pinned(checkpoint: Checkpoint) -> dict[str, str]:
    pinned: dict[str, str] = {}
    for part, keys in zip(checkpoint.sources, _SOURCE_KEYS, strict=False):
        pinned |= {keys[0]: part.id} | ({keys[1]: part.revision} if part.on_hub else {})
    return pinned


def without_addresses(study: dict[str, Any]) -> dict[str, Any]:
    """Blank each url, so that a card names no host and a server may move to another port."""
    judges = (judge["model"] for judge in study.get("judges", {}).values())
    for model in (*study["models"], *judges):
        if model.get("url"):
            model["url"] = NO_ADDRESS
    return study


def record(invocation: Invocation, folder: ResultsFolder, *, works: bool) -> None:
    """Store an invocation, unless it does no work and an earlier one has all its cells."""
    earlier = [] if works else read_invocations(folder.path)
    if not any(set(invocation.cells) <= set(other.cells) for other in earlier):
        write_invocation(folder.path, invocation)


def declare(
    plan: Plan, folder: ResultsFolder, run_name: str, command: str, report: Callable[[Issue], None]
) -> bool:
    """Enter a plan's cells, and say what that does to earlier results. False if nothing changed."""
    before = folder.standing()
    _refuse_change_of_device(plan, before, folder)
    cells = [cell.declared for cell in plan.cells]
    study = without_addresses(plan.study.model_dump(mode="json"))
    scope = RunScope(command=command, other_models=plan.study.other_models)
    if not folder.declare(run_name, study, cells, plan.unserved, scope):
        return False
    now = {pair for cell in cells for pair in cell.fingerprints.items()}
    in_use = {name for name, _ in now if not name.startswith(NAME_OF)}
    withdrawn = {(cell.model, cell.key) for cell in folder.withdrawn()}
    outdated, unfinished = [], 0
    for cell in before:
        is_withdrawn = (cell.model, cell.key) in withdrawn
        changed = [
            name
            for name, was in cell.fingerprints.items()
            if name in in_use and (name, was) not in now
        ]
        if folder.scorer_versions(cell):
            outdated += changed[:1] or [f"model {cell.model}"] * is_withdrawn
        else:
            unfinished += is_withdrawn
    if unfinished:
        message = f"The study drops {count(unfinished, 'unfinished cell')} of an earlier run."
        report(Issue("withdrawn", "note", "", message))
    if names := list(dict.fromkeys(outdated)):
        more = ", ..." if len(names) > 3 else ""
        message = (
            f"Analysis now leaves out {count(len(outdated), 'finished cell')}, because this run "
            f"changes: {', '.join(names[:3])}{more}. "
            "They are kept, and their own study brings them back."
        )
        report(Issue("outdated", "warning", "", message))
    return True


def warn_if_superseded(plan: Plan, folder: ResultsFolder, report: Callable[[Issue], None]) -> None:
    standing = {cell.key for cell in folder.standing()}
    if superseded := sum(cell.declared.key not in standing for cell in plan.cells):
        message = (
            f"Analysis leaves out {count(superseded, 'cell')} of this run, because another study "
            "was started on the folder meanwhile. Run this one again to bring them back."
        )
        report(Issue("overtaken", "warning", "", message))


def _refuse_change_of_device(
    plan: Plan, before: Sequence[DeclaredCell], folder: ResultsFolder
) -> None:
    """Keep a job that lands on another kind of machine from outdating its study's cells."""
    for model in dict.fromkeys(cell.model for cell in plan.cells):
        if (there := plan.on_other_device.get(model)) is None:
            continue
        earlier = {cell.fingerprints.get(f"model {model.full_name}") for cell in before}
        if there.fingerprint in earlier and model.fingerprint not in earlier:
            raise InputError(
                f"{folder.path} has {model.name} in the precision that it gets on "
                f"{there.resolved.device}, and here it would run on {model.resolved.device}, in "
                "another. Run it on the same kind of device, or name one with --device to start "
                "it anew."
            )
