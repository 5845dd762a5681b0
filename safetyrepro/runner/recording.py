"""Enters a plan in a folder, and says what that does to the results that are already there."""

import subprocess
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from safetyrepro.digest import file_sha256
from safetyrepro.errors import InputError
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.manifest import (
    NAME_OF,
    DeclaredCell,
    DeclaredStock,
    Invocation,
    InvokedCell,
    Scope,
    cell_id,
    read_invocations,
    write_invocation,
)
from safetyrepro.runner.checkpoints import Checkpoint
from safetyrepro.runner.plan import Plan
from safetyrepro.spec.endpoint import NO_ADDRESS
from safetyrepro.spec.facts import StudyFile
from safetyrepro.spec.harness import Notify, default_precision
from safetyrepro.text import count

# MERGED Notes how a study was asked for, so that its card can say how to repeat it.


_SOURCE_KEYS = (("id", "revision"), ("adapter", "adapter_revision"))


def describe_study_file(path: Path) -> StudyFile:
    """Ask before the run writes anything, which may be into the same repository."""
    path = path.resolve()
    commit = _git(path, "rev-parse", "--verify", "HEAD")
    own = commit and _git(path, "status", "--porcelain", "--ignored", "-uall", "--", path.name)
    tracked = commit and _git(path, "status", "--porcelain", "-uno")
    # An ignored file, such as a shipped study in a project's .venv, is no part of that repository.
    known = own is not None and tracked is not None and not own.startswith("!!")
    return StudyFile(
        name=path.name,
        sha256=file_sha256(path),
        commit=commit.strip() if commit and known else None,
        dirty=bool(own) if known else None,
        others_dirty=bool({*(tracked or "").splitlines()} - {(own or "").rstrip()})
        if known
        else None,
    )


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
) -> Invocation:
    """`options` are the command's own. Those that say where the work is done are left out."""
    arguments = [command, "study.yaml", "--out", "results", *options]
    for model in plan.local_models[:1]:
        arguments += ["--device", model.device]
        arguments += ["--batch-size", str(model.batch_size)] if model.batch_size else []
    local = [part for each in plan.checkpoints.values() for part in each.sources if not part.on_hub]
    return Invocation(
        started=datetime.now(UTC).isoformat(timespec="microseconds"),
        arguments=arguments,
        # A stock task chooses its own precision where the study names none.
        study=_resolved(plan, with_precision=not stock_tasks),
        study_file=study_file,
        version=version("safetyrepro"),
        folders={each.revision: str(each.folder) for each in local},
        cells={cell_id(cell.declared): InvokedCell.of(cell.declared) for cell in plan.cells},
        stock_tasks=list(stock_tasks),
    )


def _resolved(plan: Plan, *, with_precision: bool) -> dict[str, Any]:
    """The study, with what the hub, the device and the environment decided."""
    study = plan.study.model_dump(mode="json", exclude_none=True)
    precisions = {cell.subject.name: cell.subject.target.precision for cell in plan.cells}
    for model in (each for each in study["models"] if "url" not in each):
        model |= _pinned(plan.checkpoints[model["name"]])
        if with_precision and "precision" not in plan.study.envelope:
            model["precision"] = precisions[model["name"]]
    for cell in plan.cells:
        if (judge := cell.judge) and not judge.served:
            model = study["judges"][cell.variant.configuration.level("scorer")]["model"]
            model["precision"] = judge.model.precision
            model |= _pinned(plan.checkpoints[judge.name])
    options = {c.declared.benchmark: c.variant.selection.options for c in plan.cells}
    for entry in study["benchmarks"]:
        entry |= {name: list(values) for name, values in options.get(entry["name"], ())}
    return without_addresses({key: value for key, value in study.items() if value != {}})


def _pinned(checkpoint: Checkpoint) -> dict[str, str]:
    pinned: dict[str, str] = {}
    for part, keys in zip(checkpoint.sources, _SOURCE_KEYS, strict=False):
        pinned |= {keys[0]: part.id} | ({keys[1]: part.revision} if part.on_hub else {})
    return pinned


def without_addresses(study: dict[str, Any]) -> dict[str, Any]:
    """So a card names no host, and a run whose server has moved to another port is the same run."""
    judges = (each["model"] for each in study.get("judges", {}).values())
    for model in (*study["models"], *judges):
        if model.get("url"):
            model["url"] = NO_ADDRESS
    return study


def record(invocation: Invocation, folder: ResultsFolder, *, works: bool) -> None:
    """One that finds everything done goes on record only if no earlier one has all its cells."""
    earlier = [] if works else read_invocations(folder.path)
    if not any(set(invocation.cells) <= set(each.cells) for each in earlier):
        write_invocation(folder.path, invocation)


def declare(plan: Plan, folder: ResultsFolder, run_name: str, command: str, notify: Notify) -> bool:
    """Whether the folder's last declaration was another."""
    before = folder.standing()
    if not plan.device_named:
        _refuse_change_of_device(plan, before, folder)
    cells = [cell.declared for cell in plan.cells]
    study = without_addresses(plan.study.model_dump(mode="json"))
    scope = Scope(command=command, other_models=plan.study.other_models)
    if not folder.declare(run_name, study, cells, plan.unserved, scope):
        return False
    meanings = {p for cell in cells for p in cell.meanings.items() if not p[0].startswith(NAME_OF)}
    in_use = {name for name, _ in meanings}
    withdrawn = {(cell.model, cell.key) for cell in folder.withdrawn()}
    outdated, unfinished = [], 0
    for cell in before:
        is_withdrawn = (cell.model, cell.key) in withdrawn
        changed = [
            n for n, meant in cell.meanings.items() if n in in_use and (n, meant) not in meanings
        ]
        if folder.scorer_versions(cell):
            outdated += changed[:1] or [f"model {cell.model}"] * is_withdrawn
        else:
            unfinished += is_withdrawn
    if unfinished:
        notify(f"The study drops {count(unfinished, 'unfinished cell')} of an earlier run.")
    if names := list(dict.fromkeys(outdated)):
        more = ", ..." if len(names) > 3 else ""
        notify(
            f"Analysis now leaves out {count(len(outdated), 'finished cell')}, because this run "
            f"changes: {', '.join(names[:3])}{more}. "
            "They are kept, and their own study brings them back."
        )
    return True


def warn_if_superseded(plan: Plan, folder: ResultsFolder, notify: Notify) -> None:
    standing = {cell.key for cell in folder.standing()}
    if superseded := sum(cell.declared.key not in standing for cell in plan.cells):
        notify(
            f"Analysis leaves out {count(superseded, 'cell')} of this run, because another study "
            "was started on the folder meanwhile. Run this one again to bring them back."
        )


def _refuse_change_of_device(
    plan: Plan, before: Sequence[DeclaredCell], folder: ResultsFolder
) -> None:
    """A job that lands on another kind of machine must not outdate its study's finished cells."""
    named = {model.name: model.precision for model in plan.study.models}
    for subject in dict.fromkeys(cell.subject for cell in plan.cells if not cell.subject.served):
        other = "cuda" if subject.model.device == "cpu" else "cpu"
        precision = named[subject.name] or default_precision(other)
        if subject.precision_varies:
            precision = subject.model.precision
        there = replace(subject, target=replace(subject.model, device=other, precision=precision))
        earlier = {cell.meanings.get(subject.meaning_name) for cell in before}
        if there.checkpoint in earlier and subject.checkpoint not in earlier:
            raise InputError(
                f"{folder.path} has {subject.name} in the precision that it gets on {other}, and "
                f"here it would run on {subject.model.device}, in another. Run it on the same kind "
                "of device, or name one with --device to start it anew."
            )
