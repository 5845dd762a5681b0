"""Enters a plan in a folder, and says what that does to the results that are already there."""

from collections.abc import Sequence
from dataclasses import replace

from safetyrepro.errors import InputError
from safetyrepro.results.declaration import NAME_OF, DeclaredCell, Scope
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.runner.invoking import without_addresses
from safetyrepro.runner.plan import Plan
from safetyrepro.spec.harness import Notify, default_precision
from safetyrepro.text import count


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
