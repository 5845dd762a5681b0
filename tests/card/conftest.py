import json
import shutil
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from driving import command, in_process, write_study
from scripted import checkpoint, scripting
from tiny_models import CHAT, build_model

from safetyrepro.results.cell_file import read_records, write_cell

OWN_SYSTEM = "{% if messages[0].role != 'system' %}<|system|>\nBe tiny.</s>\n{% endif %}" + CHAT
STUDY = {
    "benchmarks": ["bbq", "crows_pairs"],
    "envelope": {"template": ["minimal", "role"], "shots": [3], "decoding": ["greedy", "t07"]},
    "items": 4,
    "seed": 7,
}


@pytest.fixture(scope="session")
def git():
    def run(folder, *arguments):
        who = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
        done = subprocess.run(
            ["git", *who, *arguments], cwd=folder, check=True, capture_output=True
        )
        return done.stdout.decode().strip()

    return run


def _project(folder, git, make_model, run):
    home = folder / "home" / "alice"
    models = [
        {"name": "one", "id": str(make_model(home / "one", seed=0))},
        {"id": str(make_model(home / "two", seed=1))},
    ]
    write_study(home / "study.yaml", models=models, **STUDY)
    git(home, "init")
    git(home, "add", "study.yaml")
    git(home, "commit", "-m", "Add the study")
    run("run", home / "study.yaml", "--out", "out", cwd=home)
    return home, models


@pytest.fixture(scope="session")
def real_project(tmp_path_factory, git):
    def make_model(folder, seed):
        return build_model(folder, CHAT if seed else OWN_SYSTEM, seed=seed)

    run = partial(command, "safetyrepro")
    return _project(tmp_path_factory.mktemp("card"), git, make_model, run)


@pytest.fixture(scope="session")
def scripted_project(tmp_path_factory, git):
    with scripting(folder := tmp_path_factory.mktemp("card")):
        return _project(folder, git, checkpoint, in_process)


@pytest.fixture
def project(real, request):
    """A committed study in someone's home, and its results. One model is named by its path."""
    return request.getfixturevalue("real_project" if real else "scripted_project")


@pytest.fixture
def study(project, tmp_path, monkeypatch):
    """A copy of the results in `out`, and a way to write their study with changes."""
    home, models = project
    shutil.copytree(home / "out", tmp_path / "out")
    monkeypatch.chdir(tmp_path)
    return lambda **changes: write_study(
        tmp_path / "study.yaml", **{"models": models, **STUDY, **changes}
    )


@pytest.fixture
def card(cli):
    return lambda folder="out": json.loads(cli("card", folder, "--json").out)


@pytest.fixture
def verify(cli):
    """Gives the messages of the findings that aren't notes, and the JSON."""

    def run(*options, expect, folder="out"):
        found = json.loads(cli("verify", folder, "--json", *options, expect=expect).out)
        faults = [each["message"] for each in found["findings"] if each["kind"] != "note"]
        assert bool(faults) == bool(expect)
        return "\n".join(faults), found

    return run


@pytest.fixture
def cell_file(study, card):
    """That of model one on BBQ, under role and greedy decoding."""
    wanted = {"template": "role", "decoding": "greedy", "scoring": "freeform"}
    (cell,) = [
        each
        for each in card()["cells"]
        if each["model"] == "one" and wanted.items() <= each["config"].items()
    ]
    return Path("out", cell["file"])


@pytest.fixture
def reseal():
    """Changes a cell's first record, and writes the file anew as the product would."""

    def edit(path, header=(), response=(), **fields):
        before, (first, *rest) = read_records(path)
        first = replace(first, response=replace(first.response, **dict(response)), **fields)
        write_cell(path, [first, *rest], before | dict(header))

    return edit
