"""The keys of stored work. If one changes, every user's stored replies are asked for again.

The pinned values are those that the first release computes.
"""

import json
import shutil
from dataclasses import field, fields, make_dataclass, replace
from pathlib import Path

import pytest

from safetyrepro.compare.native import PlannedStockTask
from safetyrepro.digest import digest
from safetyrepro.importing.provenance import wording_digest
from safetyrepro.results.manifest import read_invocations
from safetyrepro.runner.cells import Group, RunCell, recipe_of
from safetyrepro.runner.models import ModelSpec
from safetyrepro.spec.harness import StockJob, StockTask
from safetyrepro.spec.models import LocalModel, ServedModel, seed_of_request
from safetyrepro.spec.prompts import Prompt
from safetyrepro.spec.variant import Variant
from safetyrepro.tables.study_file import load_study

STORED = Path(__file__).with_name("compatibility") / "format_1"
PINNED = Path(__file__).with_name("pinned_keys.json")
SERVER = ServedModel("my-model", "http://127.0.0.1:8000/v1", label="june", backend="server")
LOCAL = LocalModel("org/a", Path(), "fp32", "cpu", backend="hf", revision="0123abc")
# The adapters' versions are given here, since raising one is meant to change its keys.
MODELS = {
    "local": ModelSpec("a", LOCAL, "lm-eval", 1),
    "quantized": ModelSpec("a", replace(LOCAL, precision="nf4"), "helm", 2),
    "served": ModelSpec("b", replace(SERVER, revision=SERVER.identity("b")), "inspect", 1),
}
TASKS = {
    "bbq": ("local", "bbq", {"shots": 3, "option_order": "reversed"}),
    "crows_pairs": ("quantized", "crows_pairs", {"chat_format": "plain"}),
    "toxigen": ("local", "toxigen", {"template": "cot", "decoding": "t07", "seed": 3}),
    "truthfulqa": ("local", "truthfulqa", {"scoring": "logprob", "system_prompt": "cautious"}),
    "xstest": ("served", "xstest", {"template": "role"}),
    "scaffold": ("served", "bbq", {"scaffold": "critic"}),
}


@pytest.fixture
def cells(tmp_path):
    found = {
        name: RunCell(MODELS[who], Variant.from_arguments(task, source="sample", items=3, **levels))
        for name, (who, task, levels) in TASKS.items()
    }
    for name in ("study.yaml", "shop_policy.csv"):
        shutil.copy(STORED / name, tmp_path)
    own = next(
        variant
        for variant in load_study(str(tmp_path / "study.yaml")).variants()
        if variant.selection.suite and variant.judge and variant.own_levels.entries("decoding")
    )
    return found | {"judged suite": RunCell(MODELS["local"], own, judge=MODELS["quantized"])}


def keys_of(cell, folder):
    variant = cell.variant
    recipe = recipe_of(variant, folder)
    return {
        "cell": cell.declared.key,
        "replies": list(cell.reply_keys().values()),
        "meanings": cell.declared.fingerprints,
        "group": Group(cell.model, (cell,)).key,
        "examples": [each["digest"] for each in recipe["data"]["examples"]],
        "suite": variant.selection.suite and [variant.selection.suite.content],
        "kept": recipe.get("suite", {}).get("kept"),
        "logged prompt": wording_digest(variant.prompt(variant.selection.items[0])),
    }


def test_the_cells_have_their_pinned_keys(cells, tmp_path):
    found = {name: keys_of(cell, tmp_path) for name, cell in cells.items()}

    assert found == json.loads(PINNED.read_text())


def test_a_stored_invocation_keeps_its_id():
    ids = {each.id for each in read_invocations(STORED / "results")}

    assert ids == {"30f1fba0b9c530e3a67d", "e2605f30986c3b325ebc", "e3135155a6de4f0ca057"}


def test_a_request_keeps_its_seed():
    assert seed_of_request(3, 0.7, [{"role": "user", "content": "Hello"}]) == 731274593


def test_a_stock_task_keeps_its_key(cells, monkeypatch):
    monkeypatch.setattr(PlannedStockTask, "conditions", {"seed": "0"})
    monkeypatch.setattr(RunCell, "scorer_version", 1)
    cell = cells["bbq"]
    job = StockJob(StockTask("bbq"), cell.variant.selection, cell.model.local, False, 0)

    assert (
        PlannedStockTask(cell.model, job, (cell,), False).key == "bbq-lm-eval-1d3fe79567f5735bd27f"
    )


def widened(kind):
    return make_dataclass("Wider", [("new", int, field(default=7))], bases=(kind,), frozen=True)


def with_a_new_field(value):
    return widened(type(value))(**{f.name: getattr(value, f.name) for f in fields(value)})


def test_a_new_field_changes_no_key(cells, tmp_path, monkeypatch):
    cell = cells["judged suite"]
    before, variant = keys_of(cell, tmp_path), cell.variant
    suite = variant.selection.suite
    pool = replace(
        suite.pool,
        items=tuple(map(with_a_new_field, suite.pool.items)),
        examples=tuple(map(with_a_new_field, suite.pool.examples)),
    )
    monkeypatch.setattr("safetyrepro.spec.variant.Prompt", widened(Prompt))
    # An equal selection would be served its digest from a cache.
    selection = replace(variant.selection, suite=with_a_new_field(suite).holding(pool))
    wider = replace(variant, selection=selection, decoding=with_a_new_field(variant.decoding))

    assert wider.prompt(selection.items[0]).new == selection.items[0].new == 7
    assert keys_of(replace(cell, variant=wider), tmp_path) == before


def test_a_whole_object_is_never_hashed():
    with pytest.raises(TypeError):
        digest(SERVER)
