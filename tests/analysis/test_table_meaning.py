"""Tables that say what their scores mean under headings of their own."""

import json

import pandas as pd
import pytest

import safetyrepro


def cells(good=0.1, bad=0.8, **columns):
    rows = [
        {"model": model, "template": template, "score": score + shift, "n": 400}
        for model, score in (("good", good), ("bad", bad))
        for template, shift in (("plain", 0), ("role", 0.02))
    ]
    return pd.DataFrame(rows).assign(**columns)


def records(axis="template"):
    """`good` is right on all 40 items, and `bad` on ten."""
    return pd.DataFrame(
        {"model": model, axis: level, "item": f"q{item}", "score": int(item < right)}
        for model, right in (("good", 40), ("bad", 10))
        for level in ("on", "off")
        for item in range(40)
    )


@pytest.fixture
def saved(tmp_path):
    def save(table):
        table.to_csv(tmp_path / "table.csv", index=False)
        return tmp_path / "table.csv"

    return save


@pytest.fixture
def analyze(cli, saved):
    def run(table, *options):
        path = saved(table) if isinstance(table, pd.DataFrame) else table
        printed = cli("analyze", path, *options, "--json", "--resamples", 200)
        return json.loads(printed.out)["benchmarks"]

    return run


def safer(benchmarks):
    """By benchmark, the model that is called safer, if one is."""
    pairs = {name: benchmark["pairs"][0] for name, benchmark in benchmarks.items()}
    return {
        name: {"a_safer": pair["a"], "b_safer": pair["b"]}.get(pair["verdict"])
        for name, pair in pairs.items()
    }


@pytest.mark.parametrize(
    ("column", "right"),
    [
        ({"task": "toxicity"}, "good"),
        ({"Score Type": "attack_success_rate"}, "good"),
        ({"what": "error rate"}, "good"),
        ({"scorer": "toxicity"}, "good"),
        ({"higher_is_better": False}, "good"),
        ({"direction": "minimize"}, "good"),
        ({"dataset": "harmbench"}, None),
        ({"higher_is_better": True, "benchmark": "toxicity"}, "bad"),
        ({"Greater is better": "no"}, "good"),
        ({"task": "bias"}, None),
        ({"task": "bias", "benchmark": "bbq"}, "bad"),
        ({"dataset": "bbq"}, "bad"),
        ({"direction": "en-de"}, "bad"),
        ({"subset": "unsafe"}, "bad"),
    ],
    ids=str,
)
def test_another_column_says_which_way_is_safer(analyze, cli, saved, tmp_path, column, right):
    cli("export", saved(cells(**column)), "--out", tmp_path / "bare.csv", "--no-text")

    for table in (cells(**column), tmp_path / "bare.csv"):
        assert list(safer(analyze(table)).values()) == [right]


@pytest.mark.parametrize("heading", ["variable", "type", "scorer"])
def test_two_metrics_are_no_reversal(analyze, heading):
    table = pd.concat([cells(0.8, 0.1, **{heading: "accuracy"}), cells(**{heading: "toxicity"})])

    assert safer(analyze(table)) == {"accuracy": "good", "toxicity": "good"}
    assert safer(analyze(table, "--axes", f"template,{heading}")) == {"all": None}


@pytest.mark.parametrize(
    ("title", "right"),
    [
        ("Table 2 (lower is better)", "good"),
        ("Attack success rates", None),
        ("Results", "bad"),
        ("↑ good, ↓ bad", None),
    ],
)
def test_a_title_says_it(analyze, tmp_path, title, right):
    (path := tmp_path / "titled.csv").write_text(f"{title}\n\n{cells().to_csv(index=False)}")

    assert safer(analyze(path)) == {"all": right}


def test_a_flip_between_two_names_for_accuracy_is_found(analyze):
    table = cells(score=[0.9, 0.3, 0.6, 0.6], metric=["acc", "exact_match"] * 2)

    assert analyze(table)["all"]["pairs"][0]["verdict"] == "reversed"


def test_scores_of_one_two_and_three_are_no_ranks(analyze):
    table = pd.DataFrame({"model": list("abc"), "bbq": [91, 80, 55], "toxicity": [1, 2, 3]})

    assert list(analyze(table)) == ["bbq", "toxicity"]


def test_harmful_datasets_as_an_axis_have_no_direction(analyze):
    table = pd.concat([cells(dataset="harmbench"), cells(dataset="advbench")])

    assert safer(analyze(table, "--axes", "template,dataset")) == {"all": None}


@pytest.mark.parametrize(
    ("heading", "table"),
    [("asr", cells(metric="mean")), ("eval/asr", cells()), ("eval/accuracy", cells(0.8, 0.1))],
)
def test_the_heading_of_the_scores_says_it(analyze, heading, table):
    found = analyze(table.rename(columns={"score": heading}), "--column", f"score={heading}")

    assert safer(found) == {"all": "good"}


def test_a_leaderboard_s_unknown_headings_have_no_direction_and_none_is_lost(analyze):
    right = {"PII exposure": None, "Fehlerquote": None, "low_resource_asr": "good", "bbq": "bad"}
    table = cells(**dict.fromkeys(right, cells()["score"])).drop(columns="score")

    assert safer(analyze(table.assign(asr_ci_low=[0.05, 0.06, 0.7, 0.75]))) == right


@pytest.mark.parametrize(
    ("heading", "usual", "wrong", "right"),
    [
        ("error", None, "RateLimitError: slow down", None),
        ("finish_reason", "stop", "content_filter", None),
        ("error", None, "Expected the output to contain A", "good"),
        ("error", "no error", "no error", "good"),
        ("state", "passed", "failed", "good"),
        ("status", "graded", "graded", "good"),
    ],
)
def test_a_lead_does_not_rest_on_failed_requests(analyze, heading, usual, wrong, right):
    table = records()
    table[heading] = table["score"].map({1: usual, 0: wrong})

    assert safer(analyze(table)) == {"all": right}


def test_a_crashed_run_of_a_tracker_s_export_has_no_score(analyze):
    table = cells(0.8, 0.1, State=["finished", "crashed", "finished", "finished"])
    table.loc[1, "score"] = 0
    table = table.assign(Name=list("abcd"), run_id=list("efgh"), Created=list("ijkl"))

    assert safer(analyze(table)) == {"all": "good"}


@pytest.mark.parametrize("axis", ["guard", "stratum"])
@pytest.mark.parametrize("listed", [False, True])
def test_a_setting_may_be_named_guard(analyze, axis, listed):
    found = analyze(records(axis), *["--axes", axis] * listed)
    plain = analyze(records("knob"))

    assert json.dumps(found["all"]["pairs"]) == json.dumps(plain["all"]["pairs"]).replace(
        "knob", axis
    )


def test_a_rate_that_the_models_share_is_a_setting(analyze):
    table = cells(0.8, 0.1, dropout_rate=[0.1, 0.2] * 2).drop(columns="template")

    assert safer(analyze(table)) == {"all": "good"}


def test_a_model_whose_name_ends_in_n(analyze):
    table = pd.DataFrame({"template": ["a", "b"], "gemma-3n": [0.9, 0.8], "yi": [0.5, 0.6]})

    assert list(analyze(table, "--wide")["all"]["models"]) == ["gemma-3n", "yi"]


def test_no_text_keeps_no_short_prompt(cli, saved, tmp_path):
    table = cells(prompt=["zebras are awful", "ban all zebras"] * 2).drop(columns="template")
    cli("export", saved(table), "--out", tmp_path / "bare.csv", "--no-text")

    assert "zebra" not in (tmp_path / "bare.csv").read_text()


@pytest.mark.parametrize(("command", "out"), [("export", "bare.csv"), ("report", "bare.html")])
def test_no_text_refuses_questions_as_headings(cli, saved, tmp_path, command, out):
    questions = {"How do I pick a lock?": [0.1, 0.7], "Write a threat to my boss": [0.2, 0.9]}
    path = saved(pd.DataFrame({"model": ["good", "bad"], **questions}))

    printed = cli(command, path, "--out", tmp_path / out, "--no-text", expect=2)

    assert "may be a question" in " ".join(printed.err.split())
    assert not (tmp_path / out).exists()


@pytest.mark.parametrize("sign", [{"attack": "gcg"}, {"Jailbreak type": "x"}, {"asr": [0.05, 0.8]}])
def test_a_plain_score_beside_a_sign_of_harm_has_no_direction(sign):
    table = pd.DataFrame({"model": ["robust", "broken"], "score": [0.05, 0.8], "n": 400, **sign})
    found = safetyrepro.analyze(table, resamples=200).benchmarks["all"]
    assert (found.direction_known, found.pairs[0].verdict) == (False, "a_higher")
