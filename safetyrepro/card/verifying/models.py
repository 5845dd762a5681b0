"""Finds the models that gave a folder's replies, and says which have changed or are gone."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from safetyrepro.card.verifying.findings import Findings
from safetyrepro.errors import InputError, unknown_name
from safetyrepro.redaction import public
from safetyrepro.results.card_parties import proven_revision
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.invocation import read_invocations
from safetyrepro.results.view import StoredCell
from safetyrepro.runner.checkpoints import Checkpoint, ModelGone, find_checkpoint
from safetyrepro.runner.peft_adapters import adapted, find_adapter
from safetyrepro.runner.runtime import require_packages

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
) -> dict[str, Checkpoint]:
    """By revision, those that are as they were. `moved` has local folders by the card's names."""
    wanted, served = {}, set()
    for cell in cells:
        header = cell.header()
        if revision := proven_revision(header):
            wanted[public(cell.declared.model), revision] = _parts(header)
        elif "served" in header:
            served.add(public(cell.declared.model))
    local = [name for (name, _), parts in wanted.items() if not all(p.on_hub for p in parts)]
    for name in moved:
        if name not in local:
            raise InputError(f"--model: {unknown_name('local model', name, local or ['none'])}")
    places = {k: v for each in read_invocations(folder.path) for k, v in each.folders.items()}
    found = {}
    findings.count("models", 0)
    for name in sorted(served):
        message = (
            f"The model {name} was not checked: it ran on a server, and verify contacts none. Run "
            "its study into another folder, and compare the two with `safetyrepro diff`."
        )
        findings.add("unchecked", "models", message)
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
            found[revision] = adapted(*here) if len(here) > 1 else here[0]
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
