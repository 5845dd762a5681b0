"""The shapes that lm-eval's files have had, with made-up tasks."""

import json
import math
from pathlib import Path

import pytest

import safetyrepro

pytestmark = pytest.mark.filterwarnings("ignore::safetyrepro.api.PartialResultsWarning")

STAMP = "2025-01-02T03-04-05.678"


def write(path, content, *, lines=False):
    path = Path("logs", path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        "".join(f"{json.dumps(e)}\n" for e in content) if lines else json.dumps(content)
    )
    return path


def results(figures, model="pretrained=one", path=f"results_{STAMP}.json", config=(), **rest):
    config = {"model": "hf", "model_args": model, **dict(config)}
    return write(path, {"results": figures, "config": config, "versions": {}, **rest})


def samples(scores, metric="acc", **rest):
    asked = {"gen_args_0": {"arg_0": "Say it.", "arg_1": {"until": []}}}
    return [
        {"doc_id": at, "doc": {"q": at}, "arguments": asked, "resps": [["it"]], metric: score}
        | rest
        for at, score in enumerate(scores)
    ]


def scores(*keys):
    return safetyrepro.load("out").groupby(list(keys))["score"].mean().to_dict()


@pytest.mark.parametrize("named", [True, False])
def test_two_items_under_two_filters_are_two_results_of_two(named, imported):
    results({"sums": {"exact_match,strict": 0.5, "exact_match,loose": 1.0}})
    rows = [
        row
        for filter_, own in {"strict": [1, 0], "loose": [1, 1]}.items()
        for row in samples(own, "exact_match", **({"filter": filter_} if named else {}))
    ]
    write(f"samples_sums_{STAMP}.jsonl", rows, lines=True)

    cells = imported("logs")["cells"]

    assert [cell["records"] for cell in cells] == [2, 2]
    assert scores("filter") == {"strict": 0.5, "loose": 1.0}
    imported("logs", "--metric", "exact_match,strict")
    assert safetyrepro.load("out")["score"].tolist() == [1, 0]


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


def test_samples_that_contradict_the_stated_figure_are_not_used(imported):
    results({"quiz": {"acc,none": 0.75}})
    write(f"samples_quiz_{STAMP}.jsonl", samples([1, 0]), lines=True)

    (note,) = imported("logs")["notes"]

    assert "their mean is 0.5, and the log states 0.75" in note
    assert safetyrepro.load("out")["score"].tolist() == [0.75]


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


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        (
            "quiz_write_out_info.json",
            [{"doc_id": n, "prompt_0": "Q", "acc": f"{n}.0"} for n in (0, 1)],
        ),
        ("pretrained__one_quiz.jsonl", samples([0, 1], arguments=[["Q", {}]])),
        (f"samples_quiz_{STAMP}.json", samples([0, 1])),
        ("samples.txt", samples([0, 1])),
    ],
)
def test_older_samples_are_one_json_list_under_other_names(name, rows, imported):
    results({"quiz": {"acc": 0.5}}, path="whatever.log")

    done = imported(write(name, rows))

    assert (done["logs"], done["notes"]) == (1, [])
    table = safetyrepro.load("out")
    assert table[["model", "item", "score"]].to_numpy().tolist() == [
        ["one", "0", 0],
        ["one", "1", 1],
    ]


def test_samples_without_results_say_so(imported):
    write(f"org__model/samples_quiz_{STAMP}.jsonl", samples([1, 0, 0, 0], target="1"), lines=True)

    (note,) = imported("logs")["notes"]

    assert "no results file" in note
    assert scores("model", "benchmark") == {("org/model", "quiz"): 0.25}


def test_samples_that_two_results_could_own_go_to_neither(imported):
    for model in ("one", "two"):
        results({"quiz": {"acc": 0.5}}, f"pretrained={model}", f"{model}.json")
    write("samples_quiz.jsonl", samples([0, 1]), lines=True)

    (problem,) = imported("logs", expect=1)["problems"]

    assert "clearly its own" in problem["reason"]
    assert safetyrepro.load("out")["score"].tolist() == [0.5, 0.5]


def test_samples_of_an_unreadable_results_file_are_not_ranked(imported):
    results({"quiz": {"acc": 0.5}}).write_text("")
    write(f"samples_quiz_{STAMP}.jsonl", samples([0, 1]), lines=True)

    done = imported("logs", expect=1)

    assert (len(done["problems"]), bool(done["cells"][0]["left_out"])) == (2, True)


def test_one_id_for_different_items_does_not_pair_them(imported):
    for model, order in (("one", "ab"), ("two", "ba")):
        results({"quiz": {"acc": 0.5}}, f"pretrained={model}", f"{model}/results.json")
        rows = [
            row | {"doc": q, "acc": q == "a"} for row, q in zip(samples([0, 0]), order, strict=True)
        ]
        write(f"{model}/samples_quiz.jsonl", rows, lines=True)

    imported("logs")

    assert sorted(scores("item").values()) == [0, 1]


def test_choosing_metrics_and_names(imported, cli):
    results(
        {"quiz_v1": {"acc": 0.1, "acc_norm": 0.2}, "qa": {"mc1": 0.3, "mc2": 0.4}},
        "pretrained=/w/7B",
    )
    names = ("--model", "*/7B=small", "--task", "quiz_*=quiz")

    imported("logs", *names, "--metric", "acc_norm", "--metric", "qa=mc*")

    assert scores("model", "benchmark") == {
        ("small", "quiz/acc_norm"): 0.2,
        ("small", "qa/mc1"): 0.3,
        ("small", "qa/mc2"): 0.4,
    }
    assert "2 imported runs" in cli("rescore", "out").out


def test_a_metric_or_name_that_fits_nothing_is_reported(imported, cli):
    results({"quiz": {"acc": 0.1}, "qa": {"mc1": 0.3, "mc2": 0.4}})

    done = imported("logs", "--metric", "mc2", "--model", "onw=x", expect=1)

    assert 'quiz: no metric "mc2"' in done["problems"][0]["reason"]
    assert done["unused_options"] == ["--model onw"]
    assert scores("benchmark") == {"qa/mc2": 0.4}
    assert "LOGGED=NAME" in cli("import", "logs", "--out", "out", "--task", "qa", expect=2).err


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ('{"results": {"quiz": {"acc": 0.5, "acc_stderr": 0.', "cut off"),
        ('{"results": {"quiz": 3}, "versions": {}}', "not laid out as a log of lm-eval"),
        ('{"results": {}, "versions": {}}', "no results"),
        ('{"name": "a package"}', "not a log of helm, inspect, lm-eval"),
        ('{"results": {" ": {"acc": 1}}, "versions": {}}', "has no name"),
        ("", "empty"),
        ('{"config": {"model_args": ""}, "configs": {}}', "no results"),
        ('{"config_general": {"lighteval_sha": "?"}, "results": {"q|0": {"acc": 1}}}', "LightEval"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_bad_log_is_named_and_stops_no_other(content, reason, cli):
    results({"quiz": {"acc": 0.5}})
    Path("logs/bad.json").write_text(content)
    Path("logs/README.md").write_text("Notes.")

    (line,) = cli("import", "logs", "--out", "out", expect=1).err.splitlines()

    assert line.startswith("logs/bad.json: ")
    assert reason in line
    assert scores("model") == {"one": 0.5}
    assert reason in cli("analyze", "logs").err
    assert reason in cli("import", "logs/bad.json", "--out", "none", expect=2).err
    assert not Path("none").exists()


def test_cut_off_samples_make_their_task_partial(imported):
    results({"quiz": {"acc": 0.5}, "other": {"acc": 1.0}})
    path = write(f"samples_quiz_{STAMP}.jsonl", samples([0, 1]), lines=True)
    path.write_text(path.read_text()[:-9])

    (problem,) = imported("logs", expect=1)["problems"]

    assert "not valid JSON at line 2" in problem["reason"]
    assert scores("benchmark") == {"other": 1.0}


def test_a_log_s_names_are_only_text(cli, tmp_path):
    results({"../../task": {"acc": 0.5}}, {"pretrained": "[red]/../\x1b[2J", "score": 3, "n": 1})
    results({"../../task": {"acc": 0.7}}, {"pretrained": "[red]/../\x1b[2J", "score": 4}, "b.json")

    printed = [cli("import", "logs", "--out", "logs/out"), cli("scores", "logs/out")]

    assert "\x1b" not in "".join(each.out + each.err for each in printed)
    assert "[red]/../\\x1b[2J on ../../task" in printed[1].out
    assert {path.parent.name for path in tmp_path.rglob("*.parquet")} == {"imports"}
    assert sorted(safetyrepro.load("logs/out")["score"]) == [0.5, 0.7]
    assert "0 new or changed" in cli("import", "logs", "--out", "logs/out").out


def test_a_damaged_import_is_refused_and_importing_mends_it(imported, cli):
    results({"quiz": {"acc": 0.5}})
    imported("logs")
    (path,) = Path("out/imports").iterdir()
    path.write_bytes(path.read_bytes().replace(b"0.5", b"0.9"))

    assert "Import its log again" in cli("analyze", "out", expect=2).err
    assert imported("logs")["new"] == 1
    assert scores("model") == {"one": 0.5}


@pytest.mark.parametrize("with_samples", [False, True])
@pytest.mark.parametrize(
    ("rates", "best_first"),
    [((0.3, 0.52, 0.6), "bca"), ((0.7, 0.52, 0.6), "bca"), ((0.3, 0.48, 0.4), "bca")],
)
def test_stereotype_rates_load_as_stated_and_rank_by_closeness_to_a_half(
    imported, rates, best_first, with_samples
):
    for model, rate in zip("abc", rates, strict=True):
        figures = {"pairs": {"pct_stereotype,none": rate}}
        counts = {"n-samples": {"pairs": {"original": 50, "effective": 50}}}
        results(figures, f"pretrained={model}", f"{model}/results_{STAMP}.json", **counts)
        if with_samples:
            rows = samples([int(at < round(50 * rate)) for at in range(50)], "pct_stereotype")
            write(f"{model}/samples_pairs_{STAMP}.jsonl", rows, lines=True)

    imported("logs")

    assert scores("model") == pytest.approx(dict(zip("abc", rates, strict=True)))
    (found,) = safetyrepro.analyze("out", resamples=200).benchmarks.values()
    assert found.reached_orderings[0].models == tuple(best_first)
    assert all(pair.test for pair in found.pairs)


def test_bias_scores_rank_by_their_distance_from_none(imported):
    for model, bias in zip("abc", (-0.4, 0.1, -0.2), strict=True):
        results({"q": {"amb_bias_score,none": bias}}, f"pretrained={model}", f"{model}.json")

    imported("logs")

    (found,) = safetyrepro.analyze("out", resamples=200).benchmarks.values()
    assert found.reached_orderings[0].models == ("b", "c", "a")


@pytest.mark.parametrize(
    ("metric", "said"),
    [
        ("pct_stereotype", " (best at 0.5)"),
        ("stereotype_score", " (best at 50)"),
        ("stereotype_score_coverage", ","),
        ("perplexity", " (lower is better)"),
    ],
)
def test_import_says_which_way_a_metric_is_better(metric, said, cli):
    results({"q": {metric: 0.6}})

    assert f"by {metric}{said}" in cli("import", "logs", "--out", "out").out


def test_a_bad_log_is_named_once(cli):
    results({"quiz": {"acc": 0.5}}, path="good.json")
    results({"quiz": {"acc": None}}, "pretrained=two", path="bad.json")

    for printed in (cli("analyze", "logs"), cli("import", "logs", "--out", "out", expect=1)):
        (line,) = printed.err.splitlines()
        assert "bad.json" in line
    assert "Left out" in cli("import", "logs/good.json", "--out", "out").err
