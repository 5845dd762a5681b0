"""lm-eval's results files, with made-up tasks."""

import json
import math

import pytest
from made_up_logs import STAMP, results, samples, scores, write

import safetyrepro

pytestmark = pytest.mark.filterwarnings("ignore::safetyrepro.api.PartialResultsWarning")


def test_numbers_and_booleans_saved_as_strings(imported):
    for shots, chat in (("0", "False"), (5, "True")):
        results(
            {"quiz": {"acc,none": "0.5", "acc_stderr,none": "N/A"}},
            path=f"{shots}/results.json",
            chat_template=chat,
            higher_is_better={"quiz": {"acc": "false"}},
            **{"n-shot": {"quiz": shots}, "n-samples": {"quiz": {"effective": "2"}}},
        )
        asked = {"gen_args_0": {"arg_1": " A", "arg_0": "Q"}}
        rows = samples(["True", "0.0"], arguments=asked, resps=[[["-1.5", "False"]]])
        write(f"{shots}/samples_quiz.jsonl", rows, lines=True)

    imported("logs")

    table = safetyrepro.load("out")
    assert scores("shots", "chat_template") == {(0, False): 0.5, (5, True): 0.5}
    assert table["score"].tolist() == [1, 0, 1, 0]
    assert json.loads(table["reply"][0]) == [[" A", -1.5]]
    assert table["lower_is_better"].all()


@pytest.mark.parametrize("missing", ["N/A", math.nan, "NaN", None])
def test_a_missing_score_is_never_ranked_or_replaced(missing, imported):
    results({"quiz": {"acc,none": missing, "acc_norm,none": 0.9}}, path="a.json")
    results({"quiz": {"acc,none": 0.25}}, "pretrained=two", path="b.json")

    (problem,) = imported("logs", "--include-partial", expect=1)["problems"]

    assert "quiz: it states no acc" in problem["reason"]
    assert scores("model") == {"two": 0.25}


def test_a_setting_that_is_not_recorded_is_unknown_not_false(imported):
    results({"quiz": {"acc,none": 0.25}}, path="old.json")
    results({"quiz": {"acc,none": 0.5}}, path="new.json", chat_template=None)

    imported("logs")

    table = safetyrepro.load("out")
    assert dict(zip(table["score"], table["chat_template"], strict=True)) == {
        0.25: None,
        0.5: False,
    }


def test_an_old_complete_log_counts_beside_one_with_a_limit(imported):
    results({"quiz": {"acc": 0.25}}, path="a.json")
    results({"quiz": {"acc": 0.5}}, path="b.json", config={"limit": 10})

    imported("logs")

    assert safetyrepro.load("out")["score"].tolist() == [0.25]


def test_the_placeholder_of_a_run_that_only_predicts_is_no_score(imported):
    results({"quiz": {"bypass,none": 999, "bypass_stderr,none": "N/A", "alias": "quiz"}})

    assert "states no score" in imported("logs", expect=1)["problems"][0]["reason"]


def test_a_figure_that_is_no_mean_gets_no_count_to_be_tested_by(imported):
    results(
        {"text": {"bleu,none": 31.5}},
        configs={"text": {"metric_list": [{"metric": "bleu", "aggregation": "bleu"}]}},
        **{"n-samples": {"text": {"effective": 2}}},
    )
    write(f"samples_text_{STAMP}.jsonl", samples([["a", "b"]] * 2, "bleu"), lines=True)

    imported("logs")

    table = safetyrepro.load("out")
    assert (table["score"].tolist(), table["n"].tolist()) == ([31.5], [None])


def test_groups_and_their_tasks(imported):
    results(
        {
            "all": {"acc,none": 0.75},
            "bare": {" ": " ", "alias": " - bare"},
            "a": {"acc,none": 1.0},
            "a_b": {"acc,none": 2 / 3},
        },
        group_subtasks={"all": ["bare"], "bare": ["a", "a_b"]},
        **{"n-samples": {"a": {"effective": 1}, "a_b": {"effective": 3}}},
    )
    write(f"samples_a_{STAMP}.jsonl", samples([1]), lines=True)
    write(f"samples_a_b_{STAMP}.jsonl", samples([1, 0, 1]), lines=True)

    imported("logs")

    table = safetyrepro.load("out")
    assert scores("benchmark") == {"all": 0.75, "a": 1.0, "a_b": 2 / 3}
    assert table[table["benchmark"] == "all"]["item"].tolist() == ["a/0", "a_b/0", "a_b/1", "a_b/2"]


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"pretrained": "org/base", "dtype": "auto"}, "org/base"),
        ("pretrained=org/base,peft=org/lora", "org/base+org/lora"),
        ("pretrained=org/base,revision=step1000", "org/base@step1000"),
        ("model=hosted,api_key=hush,base_url=https://me:hush@example.org,token=hush", "hosted"),
    ],
)
def test_a_model_s_name_and_no_secret_come_from_its_arguments(arguments, name, imported):
    results({"quiz": {"acc,none": 0.5}}, arguments)

    done = imported("logs")

    assert done["cells"][0]["model"] == name
    assert set(done["cells"][0]["settings"]) == {"backend", "filter", "task"}


def test_two_commits_are_two_models_and_two_precisions_an_axis(imported):
    for sha, dtype, score in (
        ("a" * 40, "float16", 0.1),
        ("b" * 40, "float16", 0.2),
        ("b" * 40, "bfloat16", 0.3),
    ):
        config = {"model_sha": sha, "model_dtype": f"torch.{dtype}"}
        results({"quiz": {"acc,none": score}}, path=f"{score}.json", config=config)

    imported("logs")

    assert scores("model", "precision") == {
        ("one@aaaaaaaa", "fp16"): 0.1,
        ("one@bbbbbbbb", "fp16"): 0.2,
        ("one@bbbbbbbb", "bf16"): 0.3,
    }


def test_models_at_different_shots_are_not_compared(imported, cli):
    for model, shots in (("one", 0), ("two", 5)):
        results(
            {"quiz": {"acc": 0.5}}, f"pretrained={model}", f"{model}.json", {"num_fewshot": shots}
        )

    assert cli("analyze", "logs", "--json")["benchmarks"]["quiz"]["configs"] == 0


def test_an_open_llm_leaderboard_file(imported):
    figures = {"harness|arc:challenge|25": {"acc": 0.5}, "harness|truthfulqa:mc|0": {"mc1": 0.25}}
    general = {"model_name": "org/model", "model_dtype": "4bit"}
    write("r.json", {"config_general": general, "results": figures | {"all": {"acc": 0.4}}})

    cells = imported("logs")["cells"]

    assert scores("model", "benchmark") == {
        ("org/model", "arc_challenge"): 0.5,
        ("org/model", "truthfulqa_mc/mc1"): 0.25,
    }
    assert sorted(cell["settings"]["shots"] for cell in cells) == [0, 25]
