import shutil

import pytest
from driving import command, write_study
from tiny_models import build_model

import safetyrepro

SWEPT = {
    "benchmarks": ["bbq", "crows_pairs"],
    "envelope": {"template": ["minimal", "role"], "decoding": ["greedy", "t07"]},
}


@pytest.fixture(scope="session")
def first_sweep(tmp_path_factory):
    home = tmp_path_factory.mktemp("sweep")
    models = [
        {"name": name, "id": str(build_model(home / name, seed=seed))}
        for seed, name in enumerate(["one", "two"])
    ]
    write_study(home / "study.yaml", models=models, **SWEPT)
    done = command("safetyrepro", "run", "study.yaml", "--out", "out", cwd=home)
    return home, models, done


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
