"""Results files of other times and forks, with made-up tasks."""

import json

import pytest
from made_up_logs import write

import safetyrepro

pytestmark = pytest.mark.filterwarnings("ignore::safetyrepro.api.PartialResultsWarning")

QUIZ = {"quiz": {"acc": 0.5}}
HF = {"model": "hf", "model_args": "pretrained=one"}


def each(done, value):
    return {cell["benchmark"]: value(cell) for cell in done["cells"]}


@pytest.mark.parametrize(
    "config",
    [
        {"model": "gguf", "model_args": "base_url=http://localhost:1"},
        {"model": "HFLM", "model_args": None},
        {"model": "hf", "model_args": {"pretrained": "Net(\n  (head): Linear()\n)"}},
    ],
)
def test_a_backend_or_a_printed_object_does_not_make_two_models_one(config, imported):
    for path in ("a/results.json", "b/results.json", "c/quiz.json", "d/quiz.json"):
        write(path, {"results": QUIZ, "versions": {}, "config": config})

    models = {cell["model"] for cell in imported("logs")["cells"]}

    assert models == {"a", "b", "c/quiz", "d/quiz"}


def test_a_model_given_as_an_object_is_named_by_its_path_and_not_at_random(imported):
    named = {"config": {"model": "org/one"}, "model_name": "x1y2z3w4"}
    write("r.json", {"results": QUIZ, "versions": {}, **named})

    (cell,) = imported("logs")["cells"]

    assert cell["model"] == "org/one"
    assert "backend" not in cell["settings"]


def test_each_neox_checkpoint_is_a_model_and_its_training_is_no_setting(imported):
    for step in (0, 1000):
        given = {"load": "runs/small", "iteration": step, "lr": 0.1, "precision": "fp16"}
        config = {"model": "neox", "model_args": given}
        write(f"{step}.json", {"results": QUIZ, "versions": {}, "config": config})

    cells = imported("logs")["cells"]

    assert {cell["model"] for cell in cells} == {"runs/small@step0", "runs/small@step1000"}
    assert set(cells[0]["settings"]) == {"backend", "precision", "filter", "task"}


def test_a_server_s_address_is_not_stored_under_any_name(imported):
    config = {"model": "api", "model_args": "model=one,api_base=http://a.test"}
    write("r.json", {"results": QUIZ, "versions": {}, "config": config})

    assert "a.test" not in json.dumps(imported("logs"))


@pytest.mark.parametrize("in_order", [True, False])
def test_an_early_group_has_its_tasks_shots_and_not_the_zero_that_it_states(in_order, imported):
    aliases = {"quiz": "quiz", "quiz_z": " - z", "quiz_a": "  - a"}
    names = list(aliases) if in_order else sorted(aliases)
    log = {
        "results": {name: {"acc,none": 0.5, "alias": aliases[name]} for name in names},
        "groups": {"quiz": {}, "quiz_z": {}},
        "n-shot": {"quiz": 0, "quiz_z": 5, "quiz_a": 5},
    }
    write("r.json", log | {"config": HF})

    shots = each(imported("logs"), lambda cell: cell["settings"].get("shots"))

    assert (shots["quiz"], shots["quiz_a"]) == (5 if in_order else None, 5)


def test_a_group_counts_the_items_of_the_tasks_that_have_its_metric(imported):
    log = {
        "results": {"mix": {"acc,none": 0.5}, "a": {"acc,none": 0.5}, "b": {"f1,none": 0.1}},
        "group_subtasks": {"mix": ["a", "b"]},
        "n-samples": {"a": {"effective": 10}, "b": {"effective": 90}},
    }
    write("r.json", log | {"config": HF})

    assert each(imported("logs"), lambda cell: cell["records"])["mix"] == 10


@pytest.mark.parametrize(
    "content",
    [
        {"quiz": {"acc,none": 0.5, "acc_stderr,none": "N/A", "alias": "quiz"}},
        {"all": {"acc": 0.4}, "harness|quiz|5": {"acc": 0.5}},
    ],
)
def test_the_results_saved_alone(content, imported):
    write("org__one/scores.json", content)

    imported("logs")

    table = safetyrepro.load("out")
    assert table[["model", "benchmark", "score"]].to_numpy().tolist() == [["org/one", "quiz", 0.5]]


def test_results_that_come_after_long_configs(imported):
    write("r.json", {"config": HF, "configs": {"quiz": {"notes": "x" * 300_000}}, "results": QUIZ})

    assert each(imported("logs"), lambda cell: cell["model"]) == {"quiz": "one"}


def test_a_list_of_results_by_prompt_makes_the_prompt_an_axis(imported):
    table = {
        f"quiz+{prompt}": {"task_name": "quiz", "prompt_name": prompt, "em": score}
        for prompt, score in (("plain", 0.25), ("polite", 0.5))
    }
    write("r.json", {"results": list(table.values()), "table_results": table, "config": HF})

    imported("logs")

    scores = safetyrepro.load("out").set_index(["benchmark", "prompt"])["score"].to_dict()
    assert scores == {("quiz", "plain"): 0.25, ("quiz", "polite"): 0.5}


def test_samples_go_by_the_last_time_stamp_in_a_name(imported):
    stamp = "2025-01-02T03-04-05.678"
    write(f"run_2025-01-01T00-00-00_{stamp}.json", {"results": QUIZ, "config": HF})
    write(f"samples_quiz_{stamp}.json", [{"doc_id": n, "resps": [], "acc": n} for n in (0, 1)])

    assert each(imported("logs"), lambda cell: cell["has_records"]) == {"quiz": True}
