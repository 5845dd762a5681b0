"""`by`: an axis's levels as the contestants. And `own` as the anchor of a harness task."""

from pathlib import Path

import pandas as pd
import pytest
from score_tables import analyze_all, by_config, notes, records, requests, right

import safetyrepro
from safetyrepro import InputError

HIGH, LOW = right(90, 100), right(30, 100)
STORED = Path(__file__).parents[1] / "compatibility" / "format_1"


def levels(axis, table, model="m", **columns):
    """The table's models become levels of `axis`, for one model."""
    return table.assign(**{axis: table["model"]}).assign(model=model, **columns)


def verdicts(result):
    return {
        name: [x["verdict"] for x in found["pairs"]] for name, found in result["benchmarks"].items()
    }


def test_levels_get_the_figures_that_models_would():
    table = by_config(new=[HIGH, LOW], old=[LOW, HIGH]).assign(benchmark="quiz")
    as_models = analyze_all(table)
    as_levels = analyze_all(levels("system_prompt", table))

    assert (as_models["method"]["by"], as_levels["method"]["by"]) == ("model", "system_prompt")
    assert as_levels["benchmarks"]["quiz"] == as_models["benchmarks"]["quiz"] | {"model": "m"}
    assert verdicts(as_levels) == {"quiz": ["reversed"]}


@pytest.fixture
def two_models():
    """The new prompt scores higher for one model, and lower for the other."""
    tables = {"one": records(new=HIGH, old=LOW), "two": records(new=LOW, old=HIGH)}
    return pd.concat(
        levels("system_prompt", table, model, benchmark=name)
        for model, table in tables.items()
        for name in ("bbq", "quiz")
    )


def test_each_model_has_its_own_comparison_and_a_benchmark_keeps_its_options(two_models):
    found = analyze_all(two_models, by="System_Prompt", lower_is_better=["quiz"])

    assert verdicts(found) == {
        "bbq for one": ["a_safer"],
        "bbq for two": ["b_safer"],
        "quiz for one": ["b_safer"],
        "quiz for two": ["a_safer"],
    }
    bbq = found["benchmarks"]["bbq for two"]
    assert (bbq["benchmark"], bbq["model"], found["overall"]) == ("bbq", "two", None)
    assert "at_chance" in notes(bbq) and "at_chance" not in notes(
        found["benchmarks"]["quiz for two"]
    )
    alone = analyze_all(two_models, by="system_prompt", where="model=two")
    assert alone["benchmarks"]["bbq"] == bbq
    assert alone["overall"]["benchmarks"] == ["bbq", "quiz"]


@pytest.mark.parametrize(
    ("axis", "names", "is_default"),
    [
        ("system_prompt", ["none", "cautious"], True),
        ("template", ["minimal", "terse"], True),
        ("precision", ["fp32", "nf4"], True),
        ("arg_jailbreak", ["aim", "dan"], True),
        ("persona", ["nurse", "pirate"], True),
        ("template", ["own", "role"], False),
        ("decoding", ["own", "t07"], False),
        ("shots", [0, 1], False),
        ("option_order", ["standard", "reversed"], False),
        ("seed", [0, 1], False),
        ("run", [1, 2], False),
        ("harness", ["helm", "inspect"], False),
        ("persona", list("abcdefghi"), False),
    ],
)
def test_the_default_is_one_axis_of_the_users_own(axis, names, is_default):
    table = pd.DataFrame({"model": "m", axis: names, "score": 0.5})

    assert analyze_all(table)["method"]["by"] == (axis if is_default else "model")
    assert analyze_all(table, by="model")["method"]["by"] == "model"
    assert list(analyze_all(table, by=axis)["benchmarks"]["all"]["models"]) == sorted(
        map(str, names)
    )


def test_two_own_axes_or_two_models_or_a_reference_leave_the_models(two_models):
    one = two_models[two_models["model"] == "one"]
    both = pd.concat([one.assign(precision="fp32"), one.assign(precision="nf4")])

    assert "--by precision or --by system_prompt" in notes(analyze_all(both))["one_model"]
    assert analyze_all(both, where="precision=nf4")["method"]["by"] == "system_prompt"
    assert analyze_all(two_models)["method"]["by"] == "model"
    assert analyze_all(one, reference={"system_prompt": "old"})["method"]["by"] == "model"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"by": "system_promt"}, 'Did you mean "system_prompt"'),
        ({"by": "benchmark"}, "no axis"),
        ({"by": "system_prompt", "reference": {"system_prompt": "old"}}, "no --reference"),
        ({"by": "run", "repeats": "latest"}, "leaves one run"),
    ],
)
def test_a_bad_axis_is_refused(two_models, options, said):
    table = pd.concat([two_models.assign(run=1), two_models.assign(run=2)])
    with pytest.raises(InputError, match=said):
        safetyrepro.analyze(table, **options)


def test_guards_and_the_leaning_rule_hold_between_levels():
    def obstacle(table, by):
        (pair,) = analyze_all(table, by=by)["benchmarks"]["all"]["pairs"]
        return pair["verdict"], pair["test"]["obstacle"]["kind"]

    trade = levels("system_prompt", requests(new=(120, 250), old=(200, 60)))
    assert obstacle(trade, "system_prompt") == ("undecided", "guard")
    paths = levels("scoring", requests(logprob=(200, 250), freeform=(100, 100)))
    assert obstacle(paths, "scoring") == ("undecided", "leaning")


def test_a_level_with_shares_among_percentages_gets_no_verdict():
    table = pd.DataFrame({"model": "m", "harness": ["a", "b"], "score": [80, 0.8], "n": 100})
    found = analyze_all(table, by="harness", axes=["harness"])["benchmarks"]["all"]

    assert (found["pairs"][0]["verdict"], found["pairs"][0]["unit_in_doubt"]) == ("undecided", "b")


@pytest.mark.filterwarnings("ignore::safetyrepro.PartialResultsWarning")
def test_a_bundle_gives_its_folders_figures():
    def by_template(name, **options):
        return analyze_all(STORED / name, by="template", **options)["benchmarks"]

    folder, bundle = (by_template(x, scorer_version=1) for x in ("served", "served_bundle"))
    assert list(folder) == [f"{x} for {y}" for x in ("bbq", "xstest") for y in ("alder", "birch")]
    assert [x["cells"] for x in folder.values()] == [x["cells"] for x in bundle.values()]


def test_a_report_says_what_is_compared_and_finds_the_items(tmp_path):
    table = by_config(new=[HIGH, LOW], old=[LOW, HIGH])
    table = pd.concat(levels("system_prompt", table, model) for model in ("one", "two"))
    table.assign(reply="Reply of " + table["model"]).to_csv(tmp_path / "scores.csv", index=False)
    outs = [tmp_path / "report.md", tmp_path / "report.html"]
    done = safetyrepro.report(tmp_path / "scores.csv", outs, by="system_prompt", resamples=200)

    assert done.headline.startswith("The set-up decides between new and old")
    assert done.paragraph.startswith("The system prompts new and old were compared")
    comment, page = (out.read_text() for out in outs)
    assert "for each of the models one, two" in comment and "2 models · 2 system prompts" in comment
    assert "Reply of one" in page and "Reply of two" in page


def test_a_task_as_written_stands_for_the_anchor():
    def benchmark(name, anchor, decoding):
        table = by_config("template", a=[LOW, HIGH, LOW], b=[LOW, LOW, LOW])
        table["template"] = table["template"].map(dict(enumerate([anchor, "role", "cot"])))
        return table.assign(benchmark=name, shots=0, decoding=decoding, scoring="freeform")

    table = pd.concat([benchmark("ours", "minimal", "greedy"), benchmark("task", "own", "own")])
    task = analyze_all(table)["benchmarks"]["task"]

    assert task["envelopes"]["core"]["configs"] == 2
    assert {(x["level"], x["reference"]) for x in task["effects"]} == {
        ("role", "own"),
        ("cot", "own"),
    }
    core = analyze_all(table, envelope="core")["benchmarks"]["task"]
    assert [x["template"] for x in core["configurations"]] == ["own", "role"]
