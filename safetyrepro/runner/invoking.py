"""Notes how a study was asked for, so that its card can say how to repeat it."""

import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from safetyrepro.digest import file_sha256
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.invocation import (
    DeclaredStock,
    Invocation,
    InvokedCell,
    cell_id,
    read_invocations,
    write_invocation,
)
from safetyrepro.runner.checkpoints import Checkpoint
from safetyrepro.runner.plan import Plan
from safetyrepro.spec.endpoint import NO_ADDRESS
from safetyrepro.spec.facts import StudyFile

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
