"""All the checks of one folder, in order. None of them writes to it."""

from pathlib import Path

from safetyrepro.card.against_card import check_against, check_ranges, joined
from safetyrepro.card.findings import Findings, label
from safetyrepro.card.keeping import shard_cards
from safetyrepro.card.rerun import Rerun, find_models, rerun
from safetyrepro.card.rescoring import Recomputer, check_others
from safetyrepro.errors import InputError
from safetyrepro.files import CARD_NAME
from safetyrepro.importing.bundle import is_bundle
from safetyrepro.importing.opening import card_of_view
from safetyrepro.results.card_model import read_card
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.runner.scheduling import Progress
from safetyrepro.spec.backend import choose_device, require_packages

_QUICK_CELLS = 50


def verify_folder(
    folder: ResultsFolder, published: Path | None, again: Rerun | None, progress: Progress
) -> Findings:
    if not folder.exists() and is_bundle(folder.path):
        raise InputError(
            f"{folder.path} is a bundle, which has no replies to check. Give the results folder "
            f"that it came from, with --card {folder.path / CARD_NAME}."
        )
    if not folder.exists():
        raise InputError(
            f"{folder.path} is not a results folder. Give the --out folder of safetyrepro run, "
            "compare or import."
        )
    if again and again.device:
        require_packages("torch")
        choose_device(again.device)
    findings, own = Findings(), folder.path / CARD_NAME
    card = read_card(published or own) if published or own.exists() else None
    shards = [] if published else list(map(read_card, shard_cards(folder.path)))
    try:
        view = folder.current()
        now = card_of_view(folder, view)
    except InputError as error:
        if card is None:
            raise
        findings.add("drift", "card", f"The folder can't be read, so nothing holds: {error}")
        return findings
    if card is None:
        message = (
            f"There is no {own} to check against. Give a published one with --card, or run the "
            "study again, which writes one."
        )
        findings.add("unchecked", "card", message)
    else:
        check_ranges(card, findings)
        standing = {cell.key for cell in folder.standing()}
        check_against(joined(card, shards, now, standing), now, findings)
    if now.unreported:
        message = f"Declared and not reported: {len(now.unreported)}. The card lists them."
        findings.add("note", "card", message)

    on_card, whole = {cell.file for cell in now.cells}, []
    for cell in view.cells:
        if cell.path.relative_to(folder.path).as_posix() in on_card:
            whole.append(cell)
        else:
            findings.add("drift", "scores", "Its file is damaged.", label(cell))
    if len(whole) > _QUICK_CELLS:
        progress.notify(f"Scoring the replies of {len(whole)} cells again.")
    repeatable = list(filter(None, map(Recomputer(findings).check, whole)))
    check_others(view, findings)

    if again is None:
        findings.add("note", "models", "No model was looked for or run. --rerun N does both.")
        return findings
    checkpoints = find_models(folder, whole, again.moved, findings)
    if not findings.checked["models"] and not again.cells:
        findings.add("unchecked", "models", "No model with a proven revision could be checked.")
    if again.cells:
        rerun(repeatable, checkpoints, again, progress, findings)
    return findings
