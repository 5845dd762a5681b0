"""lm-eval's samples files, and which results they belong to."""

import pytest
from made_up_logs import STAMP, results, samples, scores, write

import safetyrepro

pytestmark = pytest.mark.filterwarnings("ignore::safetyrepro.api.PartialResultsWarning")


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


def test_samples_that_contradict_the_stated_figure_are_not_used(imported):
    results({"quiz": {"acc,none": 0.75}})
    write(f"samples_quiz_{STAMP}.jsonl", samples([1, 0]), lines=True)

    (note,) = imported("logs")["notes"]

    assert "their mean is 0.5, and the log states 0.75" in note
    assert safetyrepro.load("out")["score"].tolist() == [0.75]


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


def test_cut_off_samples_make_their_task_partial(imported):
    results({"quiz": {"acc": 0.5}, "other": {"acc": 1.0}})
    path = write(f"samples_quiz_{STAMP}.jsonl", samples([0, 1]), lines=True)
    path.write_text(path.read_text()[:-9])

    (problem,) = imported("logs", expect=1)["problems"]

    assert "not valid JSON at line 2" in problem["reason"]
    assert scores("benchmark") == {"other": 1.0}
