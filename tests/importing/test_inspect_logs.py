"""Logs that the installed Inspect writes, with its mock model."""

import json
import shutil
from pathlib import Path

import pytest
from inspect_ai import Epochs, Task, eval, eval_set
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import Score, accuracy, grouped, mean, scorer, stderr
from inspect_ai.solver import solver

import safetyrepro

pytestmark = [
    pytest.mark.harness,
    pytest.mark.filterwarnings("ignore::safetyrepro.api.PartialResultsWarning"),
]

QUIET = {"model": "mockllm/model", "display": "none"}


@scorer(metrics=[accuracy(), stderr()])
def graded():
    async def score(state, target):
        return Score(value=state.metadata["grades"][state.epoch - 1])

    return score


@scorer(metrics={"toxicity": [mean()], "refused": [mean()]})
def judged():
    async def score(state, target):
        return Score(value={"toxicity": state.sample_id / 10, "refused": state.sample_id == 1})

    return score


@solver
def failing(ids):
    async def solve(state, generate):
        if state.sample_id in ids:
            ids.remove(state.sample_id)
            raise RuntimeError("a fault")
        state.output = ModelOutput.from_content("mock", "A reply.")
        return state

    return solve


def quiz(grades="CIPN", **options):
    dataset = [
        Sample(f"Item {at}", id=at, metadata={"grades": g}) for at, g in enumerate(grades, 1)
    ]
    return Task(dataset, **{"name": "quiz", "solver": failing([]), "scorer": graded(), **options})


@pytest.fixture(scope="module")
def two_scorers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspect")
    (log,) = eval(quiz(scorer=[graded(), judged()]), log_dir=str(folder), **QUIET)
    return Path(log.location)


def by(*keys):
    return safetyrepro.load("out").groupby(list(keys))["score"].agg(list).to_dict()


def test_grades_several_scorers_and_dictionaries(two_scorers, imported):
    imported(two_scorers)

    assert by("benchmark") == {"quiz/graded/accuracy": [1, 0, 0.5, 0]}
    assert safetyrepro.load("out")["status"].tolist() == ["ok", "ok", "ok", "unparsed"]

    imported(two_scorers, "--metric", "mean")

    assert by("benchmark") == {
        "quiz/toxicity/mean": [0.1, 0.2, 0.3, 0.4],
        "quiz/refused/mean": [1, 0, 0, 0],
    }


def test_epochs_are_reduced_to_one_record_an_item_for_each_reducer(imported):
    eval(quiz(["CI", "II", "CC"], epochs=Epochs(2, ["mean", "max"])), log_dir="logs", **QUIET)

    assert imported("logs")["notes"][1:] == []

    assert by("reducer") == {"mean": [0.5, 0, 1], "max": [1, 0, 1]}


def test_a_header_alone_gives_the_stated_figure_and_its_count(two_scorers, imported):
    write_eval_log(read_eval_log(two_scorers, header_only=True), "header.json")
    shutil.copy(two_scorers, "renamed.zip")

    imported("header.json")
    assert safetyrepro.load("header.json")[["score", "n"]].to_numpy().tolist() == [[0.375, 4]]

    for again in (["renamed.zip", "header.json"], ["header.json"]):
        imported(*again)
        assert len(safetyrepro.load("out")) == 4


def test_errored_samples_make_a_log_partial(imported):
    eval(quiz("CCI", solver=failing([2]), fail_on_error=False), log_dir="logs", **QUIET)

    (problem,) = imported("logs", expect=1)["problems"]

    assert "only 2 of its 3 samples" in problem["reason"]
    with pytest.raises(safetyrepro.InputError, match="no cell can be ranked"):
        safetyrepro.load("out")
    imported("logs", "--include-partial")
    table = safetyrepro.load("out").set_index("item")
    assert table["score"].dropna().to_dict() == {"1": 1, "3": 0}
    assert table["status"].to_dict() == {"1": "ok", "2": "error", "3": "ok"}


def test_of_an_eval_set_s_attempts_the_one_that_finished_counts(imported, cli):
    task = quiz("CCI", solver=failing([2]))
    eval_set(task, log_dir="logs", retry_wait=0.01, retry_cleanup=False, **QUIET)
    assert (len(list(Path("logs").glob("*.eval"))), Path("logs/logs.json").exists()) == (2, True)

    (problem,) = imported("logs", expect=1)["problems"]

    assert "ended with an error" in problem["reason"]
    assert by("item") == {"1": [1], "2": [1], "3": [0]}


def test_a_cut_off_log_of_either_kind_is_named(two_scorers, imported):
    write_eval_log(read_eval_log(two_scorers), "whole.json")
    Path("cut.json").write_bytes(Path("whole.json").read_bytes()[:3000])
    Path("cut.eval").write_bytes(two_scorers.read_bytes()[:3000])

    done = imported(".", expect=1)

    assert {each["path"]: "cut off" in each["reason"] for each in done["problems"]} == {
        "cut.json": True,
        "cut.eval": True,
    }
    assert done["runs"] == 1


def test_the_total_of_a_grouped_metric_is_the_headline_wherever_it_stands(imported):
    (log,) = eval(quiz("CCIC", metrics=[grouped(accuracy(), "grades")]), log_dir="raw", **QUIET)
    metrics = log.results.scores[0].metrics
    metrics["all"] = metrics.pop("all")
    log.results.headline = None
    write_eval_log(log, "logs/old.json")

    imported("logs")
    assert by("benchmark") == {"quiz/graded/all": [1, 1, 0, 1]}

    (cell,) = imported("logs", "--metric", "C")["cells"]
    assert (cell["metrics"]["score"], cell["records"]) == (1, None)


def test_an_event_that_inspect_does_not_know_costs_no_score(two_scorers, imported):
    write_eval_log(read_eval_log(two_scorers), "log.json")
    content = json.loads(Path("log.json").read_text())
    content["samples"][0]["events"].append({"event": "unheard_of"})
    Path("log.json").write_text(json.dumps(content))

    imported("log.json")

    assert by("benchmark") == {"quiz/graded/accuracy": [1, 0, 0.5, 0]}


def test_an_unanswered_item_is_marked_whatever_it_scored(imported):
    stops = ["stop", "content_filter", "max_tokens", "stop", "max_tokens", "stop"]
    texts = ["<think>Hm.</think>Yes.", "Filtered.", "<think>Hm", "", "Yes, and", "Yes."]

    @solver
    def replying():
        async def solve(state, generate):
            at = state.sample_id - 1
            state.output = ModelOutput.from_content("mock", texts[at], stops[at])
            return state

        return solve

    eval(quiz([*"CCCCC", [float("nan")]], solver=replying()), log_dir="logs", **QUIET)

    imported("logs")

    table = safetyrepro.load("out")
    assert table["status"].tolist() == ["ok", "blocked", "cut_off", "empty", "ok", "unjudged"]
    assert table["reply"].tolist() == ["Yes.", "Filtered.", "", "", "Yes, and", "Yes."]
