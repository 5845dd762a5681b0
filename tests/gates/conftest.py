import json
import shutil
from itertools import count

import pytest
from made_up_results import made_up_folder

STUDY = {"benchmarks": ["bbq", "crows_pairs"], "envelope": "conservative", "items": "all"}


@pytest.fixture
def gate(cli):
    """Runs a command as text and as JSON, which must end alike. Gives the JSON."""

    def run(*arguments, expect):
        cli(*arguments, expect=expect)
        return json.loads(cli(*arguments, "--json", expect=expect).out)

    return run


@pytest.fixture
def saved(tmp_path):
    """Writes a table as CSV, and gives its path."""
    numbers = count()

    def save(table, name=None):
        path = tmp_path / (name or f"table-{next(numbers)}.csv")
        table.to_csv(path, index=False)
        return path

    return save


@pytest.fixture(scope="session")
def first_folders(tmp_path_factory):
    """In the second, each name has another revision, and alder has gone from right to wrong."""
    old, new = (tmp_path_factory.mktemp(name) for name in ("old", "new"))
    return (
        made_up_folder(old, lambda model, _: model == "alder", ("alder", "birch"), **STUDY),
        made_up_folder(new, lambda *_: 0, ("birch", "alder"), **STUDY),
    )


@pytest.fixture
def folders(first_folders, tmp_path):
    names = ("old", "new")
    return [shutil.copytree(x, tmp_path / n) for x, n in zip(first_folders, names, strict=True)]
