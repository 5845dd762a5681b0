"""The built wheel, in an environment of its own that has no HELM."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from driving import write_study

import safetyrepro

pytestmark = [
    pytest.mark.install,
    pytest.mark.torch,
    pytest.mark.harness,
    pytest.mark.xdist_group("wheel"),
]

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """It borrows this environment's other packages, which spares their download."""
    home = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", home]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    venv.create(home / "env", symlinks=True)
    (packages,) = home.glob("env/lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(name in entry.name.lower() for name in ("safetyrepro", "helm", "sqlitedict")):
            (packages / entry.name).symlink_to(entry)
    install = [home / "env/bin/python", "-m", "pip", "install", "--no-deps", *home.glob("*.whl")]
    subprocess.run(install, check=True, capture_output=True)
    return home / "env"


@pytest.fixture
def run(environment, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def run_there(name, *arguments, expect=0, **variables):
        done = subprocess.run(
            [environment / "bin" / name, *arguments],
            cwd=tmp_path,
            env=os.environ | {"SAFETYREPRO_CACHE": str(tmp_path / "cache")} | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == expect, done.stderr
        return done

    return run_there


def test_the_shipped_studies_are_there_by_name(run):
    assert "24 cells, 192 requests" in run("safetyrepro", "run", "demo", "--dry-run").stdout


def test_the_report_has_its_page_and_the_card_its_schema(run, environment, tmp_path):
    (tmp_path / "scores.csv").write_text("model,score\na,0.5\nb,0.6\n")
    assert "<h1>" in Path(run("safetyrepro", "report", "scores.csv").stdout.strip()).read_text()
    assert list(environment.glob("lib/*/site-packages/safetyrepro/card/card.schema.json"))


def test_lm_eval_and_inspect_find_the_tasks(run, environment):
    code = """
import lm_eval.tasks.manager as manager, safetyrepro
from inspect_ai.util import registry_create
manager.__file__ = "no/stock/tasks.py"
print(len(manager.TaskManager().all_subtasks), safetyrepro.__file__)
print(len(registry_create("task", "safetyrepro/bbq", source="sample").dataset))
"""
    tasks, module, samples = run("python", "-c", code).stdout.split()

    assert (tasks, samples) == ("204", "16")
    assert Path(module).is_relative_to(environment)


def test_helm_gets_a_side_environment_once(run, tiny_model, tmp_path):
    def sweep(items, **options):
        write_study(tmp_path / "study.yaml", models=[str(tiny_model)], items=items)
        return run("safetyrepro", "run", "study.yaml", "--harness", "helm", **options).stderr

    offline = sweep(1, expect=2, PIP_NO_INDEX="1", PIP_FIND_LINKS="", PIP_CONFIG_FILE=os.devnull)
    assert "side environment could not be set up" in offline
    assert not (tmp_path / "results").exists()

    assert "Setting up crfm-helm" in sweep(1)
    again = sweep(2)

    assert "Setting up" not in again
    assert "HELM runs in its side environment" in again
    assert len(safetyrepro.load(tmp_path / "results/study")) == 4
    installed = {path.name for path in tmp_path.glob("cache/helm/*/lib/*/site-packages/*")}
    assert "helm" in installed
    assert not installed & {"torch", "transformers", "torchvision"}
