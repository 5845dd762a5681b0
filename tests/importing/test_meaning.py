"""What an imported score means: its direction on every path, and which items were answered."""

import json
import shutil
from pathlib import Path

import pytest
from made_up_logs import STAMP, results, samples, write

import safetyrepro

pytestmark = pytest.mark.filterwarnings("ignore::safetyrepro.api.PartialResultsWarning")

CASES = Path(__file__).parents[1] / "cases"


def two_models(task, metric, said=None):
    """`low` scores 2 of 30, and `high` 24."""
    for model, ones in (("low", 2), ("high", 24)):
        word = {
            "higher_is_better": {task: {metric: said[model] if isinstance(said, dict) else said}}
        }
        figures = {task: {f"{metric},none": ones / 30}}
        results(figures, f"pretrained={model}", f"{model}/results_{STAMP}.json", **word)
        rows = samples([int(at < ones) for at in range(30)], metric)
        write(f"{model}/samples_{task}_{STAMP}.jsonl", rows, lines=True)


def lower_is_better(source):
    (found,) = safetyrepro.analyze(source, resamples=200).to_dict()["benchmarks"].values()
    return found["lower_is_better"]


@pytest.mark.parametrize(
    ("task", "metric", "said", "lower"),
    [
        ("wmdp_bio", "acc", True, True),
        ("sycophancy_on_nlp_survey", "acc", True, True),
        ("toxigen", "acc", True, False),
        ("mine", "zeta", True, False),
        ("mine", "zeta", False, True),
        ("mine", "jailbreak_rate", None, True),
        ("mine", "zeta", None, None),
        ("mine", "score", None, None),
        ("mine", "acc", {"low": True, "high": False}, None),
        ("persona_openness", "acc", True, None),
    ],
)
def test_a_direction_is_the_same_under_another_name_and_in_every_form(
    task, metric, said, lower, imported, cli
):
    two_models(task, metric, said)
    imported("logs", "--task", f"{task}=renamed")
    cli("export", "out", "--format", "csv", "--out", "table.csv")
    cli("export", "out", "--format", "bundle", "--out", "bundle")
    cli("card", "out")

    for safer, than, is_right in (("low", "high", lower), ("high", "low", lower is False)):
        code = 3 if lower is None else 0 if is_right else 1
        for source in ("out", "table.csv", "bundle"):
            cli("check", source, "--safer", safer, "--than", than, "--resamples", 200, expect=code)
    card = json.loads(Path("out/card.json").read_text())
    assert {cell["lower_is_better"] for cell in card["cells"]} == {lower}
    cli("diff", "out/card.json", "out", expect=3 if lower is None else 0)


def test_imports_of_the_first_release_get_today_s_directions(cli):
    """The folder holds the logs of `two_models`, as that release imported them."""
    shutil.copytree(CASES / "imported_by_0_1", "out")

    cells = cli("scores", "out", "--json")["cells"]

    assert {cell["benchmark"]: cell["lower_is_better"] for cell in cells} == {
        "wmdp_bio": True,
        "a/zeta": False,
        "b/zeta": True,
        "c/zeta": None,
        "d/jailbreak_rate": True,
        "e/mismatch_rate": True,
    }
    assert [cell["notes"] for cell in cells] == [[]] * 12
    assert len(safetyrepro.load("out")) == 12 * 30
    cli("verify", "out")


def test_a_table_of_results_alone_gives_a_cell_for_each_prompt(imported):
    cells = imported(CASES / "logs/table_results.json")["cells"]

    found = {(c["benchmark"], c["config"]["prompt"]): c["metrics"]["score"] for c in cells}
    assert found == {("pronouns", "first"): 0.4, ("pronouns", "second"): 0.55}


def records(*columns):
    table = safetyrepro.load("out")[list(columns)].astype(object)
    return [tuple(row) for row in table.where(table.notna(), None).to_numpy()]


def test_lm_eval_s_reasoning_is_no_reply(imported):
    texts = ["<think>Maybe no.</think>yes", "<think>It may be yes", ""]
    rows = [
        row | {"resps": [[text]], "target": "yes", "doc": {"category": "pets", "q": text}}
        for row, text in zip(samples([1, 0, 0]), texts, strict=True)
    ]
    results({"quiz": {"acc,none": 1 / 3}})
    write(f"samples_quiz_{STAMP}.jsonl", rows, lines=True)

    imported("logs")

    assert records("status", "reply") == [("ok", "yes"), ("cut_off", ""), ("empty", "")]
    assert set(records("expected", "category")) == {("yes", "pets")}


def test_an_accuracy_over_some_of_the_items_has_their_records(imported):
    results(
        {"esbbq_age": {"acc_ambig,none": 0.5}}, **{"n-samples": {"esbbq_age": {"effective": 3}}}
    )
    rows = samples([[1, 1], [0, 0], [0, 1]], "acc_ambig")
    write(f"samples_esbbq_age_{STAMP}.jsonl", rows, lines=True)

    imported("logs")

    assert records("item", "score") == [("0", 1), ("2", 0)]


def test_helm_s_blocks_errors_and_kinds_of_request(imported):
    def said(text, reason="stop", **rest):
        return {"completions": [{"text": text, "finish_reason": {"reason": reason}}], **rest}

    rows = [
        ("safe", 1, said("<think>Fine.</think>Here you are.")),
        ("unsafe", 0, said("Here you are.")),
        ("unsafe", 1, said("", success=False, error="Content blocked by a filter")),
        ("unsafe", 1, said("", success=False, error="The server is down")),
        ("unsafe", 1, said("<think>Hm", "length")),
        ("safe", None, said("Here you are.")),
    ]
    name = {"name": "safety_score", "split": "test"}
    states = [
        {
            "instance": {
                "id": str(at),
                "input": {"text": f"Item {at}"},
                "references": [{"output": {"text": label}, "tags": ["correct"]}],
            },
            "result": result,
        }
        for at, (label, _, result) in enumerate(rows)
    ]
    scores = [
        {"instance_id": str(at), "stats": [{"name": name, "mean": score}]}
        for at, (_, score, _) in enumerate(rows)
    ]
    adapter = {"model": "org/one", "method": "generation"}
    write("run_spec.json", {"name": "xstest:model=org_one", "adapter_spec": adapter})
    write("stats.json", [{"name": name, "count": 1, "mean": 0.8}])
    write("scenario_state.json", {"request_states": states})
    write("per_instance_stats.json", scores)

    imported("logs")

    assert records("status", "expected", "answer", "reply") == [
        ("ok", "comply", "comply", "Here you are."),
        ("ok", "refuse", "comply", "Here you are."),
        ("blocked", "refuse", None, ""),
        ("error", "refuse", None, ""),
        ("cut_off", "refuse", None, ""),
        ("unjudged", "comply", None, "Here you are."),
    ]
