"""The functions that fill, list and check a results folder without sweeping a study."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from safetyrepro.analysis import Options
from safetyrepro.analysis.rounds import next_round
from safetyrepro.api import Silent, StrPath, as_paths, at_least, listed, public, warn_of
from safetyrepro.api.results import VerifyResult
from safetyrepro.card.keeping import update_card
from safetyrepro.card.rerun import Rerun
from safetyrepro.card.verify import verify_folder
from safetyrepro.card.verify_bundle import verify_bundle
from safetyrepro.choosing import ModelChoice, Models, chosen_models, is_given
from safetyrepro.errors import InputError
from safetyrepro.importing import importer
from safetyrepro.importing.bundle import is_bundle
from safetyrepro.importing.figures import Choices
from safetyrepro.importing.finding import Problem
from safetyrepro.importing.importer import Imported
from safetyrepro.importing.opening import with_facts
from safetyrepro.report.folders import Scores, Status
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.reading import read_folder
from safetyrepro.runner.checkpoints import choose_device
from safetyrepro.runner.rescore import Rescored
from safetyrepro.runner.rescore import rescore as rescore_folder
from safetyrepro.runner.scheduling import Progress
from safetyrepro.spec.backend import require_packages


@public()
def import_logs(
    paths: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    metrics: str | Sequence[str] = (),
    models: Models | None = None,
    tasks: Mapping[str, str] | None = None,
    include_partial: bool = False,
) -> Imported:
    """Read logs of lm-eval, Inspect and HELM into a results folder. `.problems` has the bad ones.

    Args:
        paths: Logs, or folders that hold them.
        out: The results folder, new or not.
        metrics: In place of each task's headline, like `["acc_norm", "truthfulqa_mc=mc2"]`.
        models: A list of the only ones to read, or a mapping of new names by the logged ones.
            In a logged name, `*` stands for any text.
        tasks: New names for tasks, likewise.
        include_partial: Rank cancelled and incomplete logs too.

    Raises:
        InputError: No log could be read.
    """
    choice = ModelChoice.of(models)
    choices = Choices(
        listed(metrics or ()), choice.others, tasks or {}, include_partial, choice.chosen
    )
    folder = ResultsFolder(Path(out))
    folder.refuse_audit()
    done = importer.import_logs(as_paths(paths), folder, choices)
    update_card(folder, lambda note: done.problems.append(Problem(folder.path, note)))
    return done


@public()
def status(path: StrPath) -> Status:
    """What is not finished in a results folder: cells, with the reason, or an audit's pairs."""
    results = read_folder(folder := ResultsFolder(Path(path)))
    found = Status.of(results)
    if found.declared and not found.unfinished:
        results.require_finished()  # The cells may have no scorer version in common.
        if (manifest := folder.audit()) and manifest.audit:
            (by,) = {plan.by for plan in manifest.audit.plans.values()}
            pairs = next_round(results.records, with_facts(Options(by=by))).pairs
            found = replace(found, open_pairs=[pair for pair in pairs if pair.is_open])
    warn_of(issue.message for issue in results.issues if issue.code == "outdated_cells")
    return found


@public()
def scores(path: StrPath, *, models: Models = (), scorer_version: int | None = None) -> Scores:
    """Every cell's figures: the headline score, the benchmark's own, and unparsed rates.

    `scorer_version` gives the scores from before any later version.
    """
    results = read_folder(ResultsFolder(Path(path)), scorer_version)
    results.require_finished()
    if any(cell.reason == "damaged" for cell in results.cells):
        results.require_scores()
    warn_of(results.own_notes)
    cells = Scores.of(results).cells
    chosen = chosen_models(models, sorted({cell.model for cell in cells}))
    return Scores([cell for cell in cells if not chosen or cell.model in chosen])


@public()
def rescore(path: StrPath) -> Rescored:
    """Score a folder's stored replies with today's parsers, and keep the earlier scores too.

    No model runs. `.refused` counts the cells that were left as they were, by the reason.
    """
    folder, notes = ResultsFolder(Path(path)), list[str]()
    done = rescore_folder(folder)
    if done.cells:
        update_card(folder, notes.append)
    warn_of(notes)
    return done


@public()
def verify(
    path: StrPath,
    *,
    card: StrPath | None = None,
    rerun: int | None = None,
    seed: int | None = None,
    models: Models | None = None,
    device: str | None = None,
    batch_size: int | None = None,
    progress: Progress | None = None,
) -> VerifyResult:
    """Check results against their card, their stored replies and their models.

    Args:
        path: A results folder, or a bundle, which has no replies.
        card: A published card's JSON. The default is the results' own.
        rerun: Also check the models, and run this many cells again.
        seed: Of the draw of those cells. The default is a new one.
        models: By their names on the card, a list of the only ones to check, or a mapping to the
            folders in which local ones are now.
        device: For the cells that run again.
        batch_size: For the same. The default is the one that each had.
        progress: Is told how far the cells that run again are.
    """
    given = {
        "--seed": seed,
        "--model": is_given(models) or None,
        "--device": device,
        "--batch-size": batch_size,
    }
    for option, value in given.items():
        if rerun is None and value is not None:
            raise InputError(f"{option} is for running cells again. Add --rerun N, or remove it.")
    at_least(0, rerun=rerun)
    at_least(1, batch_size=batch_size)
    # A draw that no one can foresee keeps an author from minding only the cells that will be run.
    seed = random.randrange(10**6) if seed is None else seed
    chosen = () if models is None else models
    again = None if rerun is None else Rerun(rerun, seed, device, batch_size, chosen)
    published = None if card is None else Path(card)
    if device:
        require_packages("torch")
        choose_device(device)
    has_replies = ResultsFolder(Path(path)).exists() or not is_bundle(Path(path))
    check = verify_folder if has_replies else verify_bundle
    return VerifyResult(**vars(check(Path(path), published, again, progress or Silent())))
