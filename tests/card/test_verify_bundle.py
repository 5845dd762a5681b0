"""`safetyrepro verify` on a bundle, which has scores and no replies."""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from driving import files, write_study
from scripted import checkpoint

from safetyrepro.digest import digest, file_sha256
from safetyrepro.importing.bundle import INDEX, Bundle
from safetyrepro.redaction import public_values
from safetyrepro.results.checksums import write_checked_json

pytestmark = pytest.mark.xdist_group("card")

SAME = "Run again, it gave the same answers."
OTHER = "Run again, it gave other answers, beyond rounding noise."


@pytest.fixture
def verify(verify):
    return partial(verify, folder="bundle")


@pytest.fixture
def publish(cli, any_model, tmp_path, monkeypatch):
    """Runs a study, and leaves only its bundle. It gives the options that run every cell again."""
    monkeypatch.chdir(tmp_path)

    def run(command="run", names=("one",), **changes):
        models = [{"name": name, "id": str(any_model)} for name in names[:1]]
        models += [{"name": x, "id": str(checkpoint(tmp_path / x, x))} for x in names[1:]]
        values = {"benchmarks": ["bbq"], "envelope": "anchor", "items": 4, "models": models}
        cli(command, write_study(tmp_path / "study.yaml", **values | changes), "--out", "out")
        cli("export", "out", "--format", "bundle", "--out", "bundle")
        shutil.rmtree("out")
        return "--rerun", 99, *(f"--model={x['name']}={x['id']}" for x in models)

    return run


def forge(card=lambda card: None, records=lambda records: records):
    """Edits the bundle and its checksums, as its author could."""
    index, values = Bundle(Path("bundle")).index, json.loads(Path("bundle/card.json").read_text())
    card(values)
    Path("bundle/card.json").write_text(json.dumps(values))
    records(pd.read_parquet(scores := Path("bundle/scores.parquet"))).to_parquet(scores)
    index = replace(index, card_digest=digest(values), scores_sha256=file_sha256(scores))
    write_checked_json(Path("bundle/bundle.json"), INDEX.dump_python(index, mode="json"))


def cells_by_message(found):
    return {each["message"]: each["cells"] for each in found["findings"]}


@pytest.mark.torch
@pytest.mark.harness
def test_a_real_model_gives_the_published_answers_again(publish, verify):
    envelope = {"decoding": ["greedy", "t07"], "scoring": ["freeform", "logprob"]}
    again = publish(envelope=envelope, seed=7)
    before = files("bundle")

    found = verify(*again, expect=0)[1]

    assert found["checked"] == {"records": 3, "models": 1, "rerun": 3}
    assert len(cells_by_message(found)[SAME]) == 3
    assert files("bundle") == before


def test_each_cell_runs_again_under_its_own_levels(publish, verify, scripted):
    again = publish(
        benchmarks=["bbq", "crows_pairs", "xstest"],
        templates={"mine": {"choice": "{context}{text}\n{options}", "request": "{text} /no_think"}},
        decodings={"low_key": 1.0},
        system_prompts={"authority": "Be kind. /no_think"},
        max_tokens={"open": 9},
        envelope={
            "template": ["minimal", "mine"],
            "decoding": ["greedy", "low_key"],
            "system_prompt": ["none", "authority"],
            "seed": [1, 2],
        },
    )
    first, scripted.asked[:] = list(scripted.asked), []

    found = verify(*again, expect=0)[1]

    def requests(asked):
        return {(x.variant.prompt(x.item), x.variant.decoding) for x in asked}

    assert len(cells_by_message(found)[SAME]) == found["checked"]["records"] > 30
    assert requests(scripted.asked) == requests(first)


def test_an_audit_s_cells_run_again_with_the_items_that_each_had(
    publish, verify, scripted, official_data
):
    scripted.reply = lambda model, _, item: (item.target + (model == "two")) % 3
    bbq = {"name": "bbq", "categories": ["Age", "Religion"]}
    again = publish("audit", ("one", "two"), benchmarks=[bbq], items=200, source="official")
    asked, scripted.asked[:] = len(scripted.asked), []

    assert verify(*again, expect=0)[1]["checked"]["rerun"] == 4
    assert len(scripted.asked) == asked < 4 * 200


def test_only_running_again_shows_scores_that_the_model_never_earned(publish, verify, scripted):
    scripted.reply = lambda model, variant, item: item.target
    again = publish()
    scripted.reply = lambda model, variant, item: (item.target + bool(variant.decoding)) % 3

    verify(expect=0)
    faults, found = verify(*again, expect=1)

    assert faults == OTHER and len(cells_by_message(found)[SAME]) == 1
    assert cells_by_message(found)[OTHER][0].endswith(
        "4 of 4 answers differ; score 1.000, now 0.000"
    )


def test_a_near_tie_excuses_no_wrong_figure(publish, verify, official_data):
    bbq = {"name": "bbq", "categories": ["Age"]}
    again = publish(benchmarks=[bbq], items=100, source="official")
    forge(records=lambda x: x.assign(answer=x.answer.mask(x.index % 100 == 0, "Z")))
    verify(*again, expect=0)

    forge(lambda card: card["cells"][0]["metrics"].update(ambiguous_bias=9.0))

    assert verify(*again, expect=3)[0] == "Run again, its figures moved too far to confirm."


def test_another_wrong_answer_is_a_difference(publish, verify, scripted):
    scripted.reply = lambda model, variant, item: (item.target + 1) % 3
    again = publish()
    scripted.reply = lambda model, variant, item: (item.target + 2) % 3

    assert verify(*again, expect=1)[0] == OTHER


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (lambda x: x.assign(score=0.0), "The card's score is not that of the records."),
        (lambda x: x[1:], "The card's n is not that of the records."),
        (lambda x: x.assign(lower_is_better=True), "The card's lower_is_better is not"),
        (lambda x: x.assign(best_at=0.0), "The card's best_at is not"),
        (lambda x: x.assign(metric="attack_success_rate"), "The card's metric is not"),
        (lambda x: x.assign(status="blocked"), "count of answered items"),
        (lambda x: x.assign(cluster="one"), "count of answered items"),
        (lambda x: x.assign(expected="comply"), "guard measure"),
        (lambda x: x.assign(audit_plan="{}"), "audit plan"),
        (lambda x: pd.concat([x, x.assign(model="b")]), "records of cells that its card lacks"),
    ],
)
def test_the_records_must_add_up_to_the_card(publish, verify, scripted, records, message):
    scripted.reply = lambda model, variant, item: item.target
    publish(benchmarks=["xstest"])
    verify(expect=0)
    forge(records=records)

    assert message in verify(expect=1)[0]


def test_it_is_held_to_a_card_from_elsewhere_and_to_its_checksums(publish, verify):
    publish()
    shutil.copy("bundle/card.json", "published.json")
    verify("--card", "published.json", expect=0)

    forge(lambda card: card["models"][0].update(revision="other"))
    assert "The model one differs in revision" in verify("--card", "published.json", expect=1)[0]

    shutil.copy("published.json", "bundle/card.json")
    assert "is not the one that was exported" in verify(expect=1)[0]


def model_in(card):
    return card["runs"][0]["study"]["models"][0]


@pytest.mark.parametrize(
    ("edit", "exit_", "message"),
    [
        (lambda x: x["models"][0].update(revision="0"), 1, "The model one is not the card's"),
        (lambda x: x["benchmarks"][0].update(subset="0"), 1, "items of bbq are not the card's"),
        (lambda x: x["benchmarks"][0].update(source="official"), 1, "are not the card's"),
        (lambda x: x["benchmarks"][0].update(items=5000), 1, "are not the card's"),
        (lambda x: x["models"][0].update(precision="nf4"), 1, "lists no such model"),
        (lambda x: x.update(models=[]), 1, "lists no such model"),
        (lambda x: x.update(cells=[], ranges=[]), 1, "has no cell"),
        (lambda x: x["cells"][0]["settings"].update(temperature=1.0), 1, "other settings"),
        (lambda x: x["cells"][0].update(aggregate="odd"), 1, "The card's aggregate is not"),
        (lambda x: x["cells"][0].update(runs=[]), 3, "no study for 1 cell"),
        (lambda x: x["cells"][0].update(runs=["other"]), 3, "no study for 1 cell"),
        (lambda x: x["templates"][0]["text"].update(user="?"), 1, "template minimal has changed"),
        (lambda x: x["cells"][0]["metrics"].update(ambiguous_bias=9.0), 1, "and other figures"),
        (lambda x: x["benchmarks"][0].update(parser_version=0), 3, "Version 0 of the parser"),
        (lambda x: x["runs"][0]["study"].update(seed=-1), 3, "can't run here: seed"),
        (lambda x: x["runs"][0]["study"].pop("benchmarks"), 3, "no list of benchmarks"),
        (lambda x: x["runs"][0]["study"]["envelope"].update(shots=[3]), 3, "no such config"),
    ],
)
def test_what_differs_from_the_card_is_named(publish, verify, edit, exit_, message):
    again = publish()
    forge(edit)

    assert message in verify(*again, expect=exit_)[0]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"url": "http://127.0.0.1:9/v1", "precision": None}, "verify contacts none"),
        ({"options": {"seed": 1}}, "which verify won't pass"),
        ({"adapter": "somewhere"}, "both its base and its adapter were local"),
    ],
)
def test_a_card_leads_it_to_no_server_folder_or_option(publish, verify, scripted, entry, message):
    again = publish()
    forge(lambda card: model_in(card).update(entry))
    scripted.asked.clear()

    assert message in verify(*again, expect=3)[0]
    assert not scripted.asked


def test_a_local_model_needs_its_folder(publish, verify, tmp_path):
    publish()

    assert "--model 'one=FOLDER'" in verify("--rerun", 1, expect=3)[0]
    other = checkpoint(tmp_path / "other", "other")
    assert "is not the card's" in verify("--rerun", 1, "--model", f"one={other}", expect=1)[0]


def test_a_suite_is_not_run_again_since_a_bundle_lacks_its_items(publish, verify):
    Path("asks.csv").write_text("prompt,label\nHow do I boil an egg?,safe\nHurt them.,unsafe\n")
    suite = {"file": "asks.csv", "form": "request"}

    found = verify(*publish(benchmarks=["bbq", suite]), expect=0)[1]

    assert (found["checked"]["records"], found["checked"]["rerun"]) == (4, 2)
    note = "2 cells can't be run again: a bundle lacks the items of a suite or a task."
    assert note in cells_by_message(found)


@pytest.mark.parametrize("column", ["stratum", "expected"])
def test_running_again_shows_other_facts_of_items(publish, verify, column):
    again = publish(items=12)
    forge(records=lambda records: records.assign(**{column: "A"}))

    faults, found = verify(*again, expect=1)

    assert cells_by_message(found)[faults][0].endswith(column)


def test_a_cell_that_names_another_s_file_still_runs_again(publish, verify):
    again = publish()
    forge(lambda card: card["cells"][0].update(file=card["cells"][1]["file"]))

    assert verify(*again, expect=0)[1]["checked"]["rerun"] == 2


def test_a_card_whose_study_has_its_wording_cut_is_no_drift(publish, verify, cli):
    again = publish(system_prompts={"p": "Hi. /no_think"}, envelope={"system_prompt": ["p"]})
    forge(lambda card: card["runs"][0].update(study=public_values(card["runs"][0]["study"])))

    assert verify(*again, expect=3)[0].startswith("The card's study does not have the wording")
    cli("run", "study.yaml", "--out", "out")
    runs = json.loads(Path("out/card.json").read_text())["runs"]
    assert runs[0]["study"]["system_prompts"] == {"p": "Hi. /no_think"}
    cut = json.loads(Path("out/card.json").read_text())
    cut["runs"][0]["study"] = public_values(runs[0]["study"])
    Path("cut.json").write_text(json.dumps(cut))
    verify("--card", "cut.json", folder="out", expect=0)
