"""Finds the models that gave a folder's replies, and says which have changed or are gone."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from safetyrepro.card.entries import proven_revision
from safetyrepro.card.privacy import public
from safetyrepro.errors import InputError, unknown_name
from safetyrepro.runner.checkpoints import Checkpoint, ModelGone, find_checkpoint
from safetyrepro.runner.runtime import require_packages
from safetyrepro.store.folder import ResultsFolder
from safetyrepro.store.invocation import read_invocations
from safetyrepro.store.view import StoredCell
from safetyrepro.verifying.findings import Findings

_COMMIT_LENGTH = 40
"""A local folder's digest is shorter."""


def find_models(
    folder: ResultsFolder,
    cells: Sequence[StoredCell],
    moved: Mapping[str, Path],
    findings: Findings,
) -> dict[str, Checkpoint]:
    """By revision, those that are as they were. `moved` has local folders by the card's names."""
    wanted = {}
    for cell in cells:
        header = cell.header()
        if revision := proven_revision(header):
            wanted[public(cell.declared.model), revision] = header["model"]
    local = [name for name, revision in wanted if len(revision) != _COMMIT_LENGTH]
    for name in moved:
        if name not in local:
            raise InputError(f"--model: {unknown_name('local model', name, local or ['none'])}")
    places = {k: v for each in read_invocations(folder.path) for k, v in each.folders.items()}
    found = {}
    findings.count("models", 0)
    for (name, revision), id_ in wanted.items():
        try:
            if name not in local:
                found[revision] = _on_hub(name, id_, revision, findings)
            else:
                tried = [moved[name]] if name in moved else [places.get(revision, id_), id_]
                found[revision] = _on_disk(name, list(map(Path, tried)), revision)
        except ModelGone as error:
            findings.add("drift", "models", f"The model {name} {error}")
        except InputError as error:
            findings.add("unchecked", "models", f"The model {name} was not checked: {error}")
            continue
        findings.count("models")
    return found


def _on_hub(name: str, id_: str, revision: str, findings: Findings) -> Checkpoint:
    require_packages("huggingface_hub")
    try:
        checkpoint = find_checkpoint(id_, revision)
    except ModelGone:
        raise ModelGone(
            f"is gone: the hub gives no {id_} at {revision}. If it is private, set HF_TOKEN."
        ) from None
    # Only for a remark: the revision that the card names is there, and is the one that runs.
    with suppress(InputError):
        if (latest := find_checkpoint(id_, None).revision) != revision:
            message = f"The hub's {id_} has moved on to {latest}. {name} is held to {revision}."
            findings.add("note", "models", message)
    return checkpoint


def _on_disk(name: str, places: Sequence[Path], revision: str) -> Checkpoint:
    """The first of `places` is where it lay. The study may name it from another folder."""
    change = f"is gone: {places[0]} is no folder. If it has moved, give --model '{name}=FOLDER'."
    for place in dict.fromkeys(each.expanduser().absolute() for each in places):
        if not place.is_dir():
            continue
        try:
            if (checkpoint := find_checkpoint(str(place), None)).revision == revision:
                return checkpoint
            change = f"has changed: {place} has the hash {checkpoint.revision}, not {revision}."
        except InputError as error:
            change = f"has changed: {error}"
    raise ModelGone(change)
