"""The name that a server gave its model, under `servers/`, to which later replies are held."""

from collections.abc import Collection, Iterable
from pathlib import Path

from safetyrepro.digest import digest
from safetyrepro.errors import InputError
from safetyrepro.results.declaration import DeclaredCell
from safetyrepro.results.sealed_json import read_sealed, write_sealed


def reported_names(folder: Path, model: str) -> list[str]:
    """`model` is its key. It has several only if folders were copied together."""
    cure = "Give the model a new `revision` label, to start it anew."
    paths = (folder / "servers").glob(f"{model}-*.json")
    return sorted(read_sealed(path, lambda values: str(values["name"]), cure) for path in paths)


def hold_to_one_name(folder: Path, model: str, names: Collection[str]) -> InputError | None:
    """The fault, if replies under these names can't join those that are stored."""
    if not names:
        return None
    earlier = reported_names(folder, model)
    if len(every := dict.fromkeys([*earlier, *sorted(names)])) > 1:
        return another_model(*list(every)[:2])
    for name in () if earlier else every:
        write_sealed(folder / "servers" / f"{model}-{digest(name)}.json", {"name": name})
    return None


def mixed_models(folder: Path, cells: Iterable[DeclaredCell]) -> dict[str, str]:
    """By name, why a model's cells can't count. Shards in folders of their own had no one name."""
    models = {cell.model: cell.meanings.get(f"model {cell.model}") for cell in cells}
    return {
        model: f"its replies are from several models ({', '.join(names)}). Give it a new "
        "`revision` label, and run it again"
        for model, key in models.items()
        if key and len(names := reported_names(folder, key)) > 1
    }


def another_model(earlier: str, now: str) -> InputError:
    return InputError(
        f'the server called its model "{earlier}", and now "{now}". The two are not mixed. Serve '
        "the first again, or give the model a new `revision` label to start it anew."
    )
