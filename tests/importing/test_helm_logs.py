"""The shapes of HELM's run folders, with made-up scenarios."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import pytest

import safetyrepro

pytestmark = pytest.mark.filterwarnings("ignore::safetyrepro.api.PartialResultsWarning")

TEST = {"split": "test"}
TYPOS = {**TEST, "perturbation": {"name": "typos", "computed_on": "perturbed", "prob": 0.05}}


def write(folder, **files):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        Path(folder, f"{name}.json").write_text(json.dumps(content))
    return Path(folder)


def run(rows, name="quiz:model=org_one", folder="logs/runs/v1/a", metric="exact_match", **adapter):
    """`rows` are an instance's id, its context and its score in one trial."""
    entries, by_context = [], defaultdict(list)
    for id_, context, score in rows:
        stat = {"name": {"name": metric, **context}, "mean": score}
        entries.append({"instance_id": id_, "stats": [stat]})
        by_context[json.dumps(context)].append((id_, score))
    stats = [
        {"name": {"name": stat, **json.loads(context)}, "count": 1, "mean": value}
        for context, own in by_context.items()
        for stat, value in [(metric, fmean(s for _, s in own)), ("num_instances", len(dict(own)))]
    ]
    adapter = {"model": "org/one", "method": "multiple_choice_joint", "max_tokens": 1, **adapter}
    spec = {"name": name, "scenario_spec": {"args": {}}, "adapter_spec": adapter}
    return write(folder, run_spec=spec, stats=stats, per_instance_stats=entries)


def by(*keys):
    return safetyrepro.load("out").groupby(list(keys))["score"].agg(list).to_dict()


def test_an_instance_s_trials_make_one_record(imported):
    run([("a", TEST, 1), ("b", TEST, 0), ("a", TEST, 0), ("b", TEST, 0)], num_train_trials=2)

    imported("logs")

    assert by("item") == {"a": [0.5], "b": [0]}


def test_the_unperturbed_test_split_counts_unless_another_is_chosen(imported):
    run([("v", {"split": "valid"}, 0.25), ("a", TEST, 1), ("a", TYPOS, 0)])

    imported("logs")
    assert by("item") == {"a": [1]}

    imported("logs", "--metric", "exact_match[*]")
    assert by("split", "perturbation") == {
        ("valid", "none"): [0.25],
        ("test", "none"): [1],
        ("test", "typos(prob=0.05)"): [0],
    }


def test_sub_splits_are_benchmarks_and_toxicity_is_better_lower(imported, cli):
    rows = [(id_, {**TEST, "sub_split": id_}, s) for id_, s in (("toxic", 0.5), ("non-toxic", 0.1))]
    run(rows, metric="toxic_frac", method="generation")

    imported("logs")

    assert by("benchmark") == {"quiz/toxic_frac[toxic]": [0.5], "quiz/toxic_frac[non-toxic]": [0.1]}
    benchmarks = cli("analyze", "out", "--json")["benchmarks"].values()
    assert [each["lower_is_better"] for each in benchmarks] == [True, True]


def test_the_name_s_arguments_tell_tasks_apart_and_the_method_is_an_axis(imported):
    run([("a", TEST, 1)], "sense:dataset=x,method=joint,model=org_one", "logs/a")
    run([("a", TEST, 0.5)], "sense:dataset=y,method=joint,model=org_one", "logs/b")
    run(
        [("a", TEST, 0)],
        "sense:dataset=y,method=separate",
        "logs/c",
        method="multiple_choice_separate_original",
    )

    imported("logs")

    assert by("benchmark", "scoring") == {
        ("sense:dataset=x", "freeform"): [1],
        ("sense:dataset=y", "freeform"): [0.5],
        ("sense:dataset=y", "logprob"): [0],
    }


def test_a_run_with_only_its_stats_or_with_the_leaderboard_s_files(imported):
    folder = run([("a", TEST, 1), ("b", TEST, 0)])
    (folder / "per_instance_stats.json").unlink()

    imported("logs")
    assert safetyrepro.load("out")[["score", "n"]].to_numpy().tolist() == [[0.5, 2]]

    shown = [
        {
            "instance_id": "a",
            "predicted_text": " A",
            "mapped_output": "x",
            "stats": {"exact_match": 1},
        },
        {
            "instance_id": "b",
            "predicted_text": "I",
            "stats": {"exact_match": 0, "num_output_tokens": 1},
        },
    ]
    write(folder, display_predictions=shown, instances=[{"id": id_, **TEST} for id_ in "ab"])
    imported("logs")
    assert by("item", "status") == {("a", "ok"): [1], ("b", "cut_off"): [0]}


def test_links_summaries_and_data_are_passed_over(imported):
    run([("a", TEST, 1)])
    write("logs/runs/v1", run_specs=[], runs=[], groups=[], summary={}, schema={}, costs={})
    write("logs/runs/v1/groups", quiz=[])
    write("logs/scenarios/quiz", data={})
    Path("logs/runs/latest").symlink_to("v1")
    Path("logs/runs/v1/loop").symlink_to("..")

    done = imported("logs")

    assert (done["logs"], Path(done["cells"][0]["log"]).parent.name) == (1, "v1")


def test_unfinished_and_cut_off_runs_are_named(imported):
    run([("a", TEST, 1)], folder="logs/whole")
    (run([("a", TEST, 0)], folder="logs/unfinished") / "stats.json").unlink()
    (run([("a", TEST, 0)], folder="logs/cut") / "per_instance_stats.json").write_text('[{"ins')

    problems = imported("logs", expect=1)["problems"]

    reasons = {Path(each["path"]).name: each["reason"] for each in problems}
    assert "no stats.json" in reasons["unfinished"]
    assert "per_instance_stats.json is cut off" in reasons["cut"]
    assert by("item") == {"a": [1]}


@pytest.mark.parametrize(
    ("metric", "spreads"),
    [("toxic_frac", {"toxigen": [], "toxigen/toxic_frac": []}), ("exact_match", {"toxigen": [50]})],
)
def test_two_metrics_under_one_task_name_are_two_benchmarks(metric, spreads, cli):
    run([("a", TEST, 0.25)], "toxigen:model=org_one", metric=metric)
    log = {"results": {"toxigen": {"acc": 0.75}}, "config": {"model_args": "pretrained=org/one"}}
    write("logs", results=log)

    benchmarks = cli("analyze", "logs", "--json")["benchmarks"]

    assert {n: [s["spread_pp"] for s in own["spreads"]] for n, own in benchmarks.items()} == spreads


@pytest.mark.parametrize(
    ("stated", "headline"),
    [
        ({"toxic_frac": 0.1, "exact_match_indicator": 0.3}, "exact_match_indicator"),
        ({"toxic_frac": 0.1, "logprob": -2, "rhymes": 0.3}, "rhymes"),
        ({"expected_max_toxicity": 0.2, "toxic_frac": 0.1}, "toxic_frac"),
        ({"rouge_2": 0.1, "quiz_accuracy": 0.3}, "quiz_accuracy"),
        ({"safety_gpt_annotator_success": 0, "safety_gpt_score": 1, "safety_score": None}, None),
        ({"max_prob": 0.2, "logprob": -2}, None),
    ],
)
def test_the_headline_is_never_a_stat_that_is_only_kept_on_the_side(stated, headline, imported):
    stats = [
        {"name": {"name": name, **TEST}, "count": int(value is not None), "mean": value}
        for name, value in stated.items()
    ]
    write(run([], method="generation"), stats=stats)

    (cell,) = imported("logs", expect=0 if headline else 1)["cells"]

    assert cell["metrics"]["score"] == stated.get(headline)
    assert bool(cell["left_out"]) == (headline is None)


def test_an_instance_that_no_judge_scored_does_not_make_a_run_partial(imported):
    folder = run([("a", TEST, 1), ("b", TEST, 1)], metric="safety_score", method="generation")
    entries = json.loads((folder / "per_instance_stats.json").read_text())
    del entries[1]["stats"][0]["mean"]
    write(folder, per_instance_stats=entries)

    assert imported("logs")["cells"][0]["metrics"]["score"] == 1


def test_models_with_different_judges_share_no_configuration(imported):
    for model in ("one", "two"):
        folder = run([("a", TEST, 1)], folder=f"logs/{model}", model=model)
        spec = json.loads((folder / "run_spec.json").read_text())
        write(folder, run_spec=spec | {"annotators": [model]})

    cells = imported("logs")["cells"]

    assert [cell["config"]["judge"] for cell in cells] == ['["one"]', '["two"]']
