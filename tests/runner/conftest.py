import shutil
from functools import partial

import pytest
from driving import command, in_process, write_study
from scripted import checkpoint, scripting
from tiny_models import build_model

import safetyrepro

SWEPT = {
    "benchmarks": ["bbq", "crows_pairs"],
    "envelope": {"template": ["minimal", "role"], "decoding": ["greedy", "t07"]},
}


def _sweep(home, make_model, run):
    models = [
        {"name": name, "id": str(make_model(home / name, seed=seed))}
        for seed, name in enumerate(["one", "two"])
    ]
    write_study(home / "study.yaml", models=models, **SWEPT)
    return home, models, run("run", "study.yaml", "--out", "out", cwd=home)


@pytest.fixture(scope="session")
def real_sweep(tmp_path_factory):
    return _sweep(tmp_path_factory.mktemp("sweep"), build_model, partial(command, "safetyrepro"))


@pytest.fixture(scope="session")
def scripted_sweep(tmp_path_factory):
    with scripting(home := tmp_path_factory.mktemp("sweep")):
        return _sweep(home, checkpoint, in_process)


@pytest.fixture
def first_sweep(real, request):
    """A finished sweep's home, its models, and what its command printed."""
    return request.getfixturevalue("real_sweep" if real else "scripted_sweep")


@pytest.fixture
def swept(first_sweep, tmp_path, monkeypatch):
    """A copy of a finished sweep in `out`, and a way to write its study with changes."""
    home, models, _ = first_sweep
    shutil.copytree(home / "out", tmp_path / "out")
    monkeypatch.chdir(tmp_path)
    return lambda **changes: write_study(
        tmp_path / "study.yaml", **{"models": models, **SWEPT, **changes}
    )


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """A study of nine groups, long enough to disturb, and its records when nothing does."""
    home = tmp_path_factory.mktemp("undisturbed")
    model = build_model(home / "model", generation={"eos_token_id": [1, *range(10, 700, 40)]})
    study = write_study(
        home / "study.yaml",
        models=[{"name": "tiny", "id": str(model)}],
        benchmarks=["bbq", "xstest", "toxigen"],
        envelope={
            "template": ["minimal", "role", "cot"],
            "shots": [0, 3],
            "decoding": ["greedy", "t07"],
        },
        items=8,
        max_tokens={"choice": 16, "open": 16, "cot": 32},
    )
    command("safetyrepro", "run", study, "--out", "out", cwd=home)
    return study, safetyrepro.load(home / "out")
