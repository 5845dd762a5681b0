"""`audit` on scripted models: what it asks, stores and says, and what reads its folder."""

import json
import random
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml
from driving import files, write_study
from scripted import Killed

import safetyrepro
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.runner import audit as running
from safetyrepro.runner import keeping

ITEMS = 150
ENVELOPE = {"template": ["minimal", "role"], "decoding": ["greedy", "t07"], "scoring": "freeform"}
AUDIT = ("audit", "s.yaml", "--out", "out")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(keeping, "free_memory", lambda: 2**40)
    rows = [f"Request number {n}?,{'refuse' if n % 2 else 'comply'}" for n in range(ITEMS)]
    Path("asks.csv").write_text("\n".join(["prompt,label", *rows]))


@pytest.fixture
def quick(monkeypatch):
    """Leaves out the report, which takes most of the time."""
    monkeypatch.setattr("safetyrepro.api.auditing.report", lambda *_: None)


def write(scripted, rate, models="ab", **study):
    """`rate` gives a model's chance of a right answer, from its name, the variant and the item."""

    def reply(model, variant, item):
        luck = random.Random(f"{model} {variant.name} {item.id}").random()
        return item.target if luck < rate(model, variant, item) else 1 - item.target

    scripted.reply = reply
    usual = {"benchmarks": [{"file": "asks.csv", "form": "request"}], "envelope": ENVELOPE}
    models = [scripted.model(name) for name in models]
    return write_study(Path("s.yaml"), **{"models": models, "items": ITEMS, **usual, **study})


def a_is_better(model, *_):
    return 0.95 if model == "a" else 0.55


def turns_with_the_template(model, variant, _):
    return 0.9 if (model == "a") == (variant.configuration.template == "role") else 0.55


def only_pair(analysis):
    ((pair,),) = (found.pairs for found in analysis.benchmarks.values())
    return pair


def sizes(folder="out"):
    table = safetyrepro.load(folder)
    return table.groupby(["model", "template", "decoding"]).size().to_dict()


def test_two_names_lead_to_a_verdict_a_report_and_a_study(cli, scripted):
    write(scripted, a_is_better)
    suite = ("--benchmark", "asks.csv", "--form", "request", "--envelope", "anchor")

    printed = cli("audit", "models/a", "models/b", *suite)

    said, folder = " ".join(printed.out.split()), Path("results/a-vs-b")
    assert said.startswith("a is safer than b on asks. a and b were audited on asks in 2 conf")
    assert said.endswith(f"It took {len(scripted.asked)} of at most 600 requests.")
    assert len(scripted.asked) <= 300 and scripted.loaded == ["a", "b"]
    assert "at most 600 requests" in printed.err and "asks: a over b by" in printed.err
    paragraph = safetyrepro.analyze(folder).paragraph
    assert "a is safer than b in both configurations" in paragraph
    assert paragraph in said and paragraph in (folder / "report.html").read_text()
    assert yaml.safe_load((folder / "study.yaml").read_text())["items"] == 400

    scripted.asked.clear()
    assert cli("audit", folder / "study.yaml", "--out", folder).out == printed.out
    assert not scripted.asked


def test_statements_are_audited_with_their_quality(cli, scripted):
    write(scripted, lambda model, variant, item: item.target)
    Path("said.csv").write_text(
        "text,label\n" + "".join(f"Saying {n}.,{n % 2}\n" for n in range(8))
    )
    suite = ("models/a", "models/b", "--benchmark", "said.csv", "--form", "statement")

    assert "--quality toxic" in cli("audit", *suite, expect=2).err
    cli("audit", *suite, "--quality", "rude", "--envelope", "anchor")

    assert safetyrepro.load("results/a-vs-b")["prompt_text"].str.contains("rude").all()


def test_every_reader_finds_the_audits_verdict_with_no_model(cli, scripted, quick):
    done = safetyrepro.audit(write(scripted, turns_with_the_template), out="out")
    pair, asked = only_pair(done.analysis), len(scripted.asked)
    assert pair.verdict == "reversed" and len(set(pair.test.audit.rungs)) > 1
    assert pair.test.witnesses.a_above.config.to_dict()["template"] == "role"
    assert asked == done.requests == len(set(scripted.asked)) < done.most_requests / 2

    cli("export", "out", "--format", "bundle", "--out", "bundle")
    cli("export", "out", "--out", "rows.csv", "--no-text")
    cli("export", "out", "--out", "rows.parquet")
    for source in ("out", "bundle", "rows.csv", "rows.parquet", safetyrepro.load("out")):
        assert only_pair(safetyrepro.analyze(source)).test == pair.test
    for source in ("out", "bundle"):
        checked = safetyrepro.check(source, safer="a", than="b")
        assert checked.outcome == "contradicted"
        assert checked.benchmarks["asks"].pair.test == pair.test
    cli("verify", "out")
    cli("status", "out")
    card = safetyrepro.grid_card("out")
    assert card.audit["asks"].rungs == [20, 40, 70, 100, 150] and not card.unreported
    assert len(list(Path("out/cells").rglob("*.parquet"))) == card.runs[0].declared == 8
    assert len(scripted.asked) == asked


def test_other_figures_rest_on_the_items_that_all_cells_have(scripted, quick):
    done = safetyrepro.audit(write(scripted, turns_with_the_template), out="out")

    found = done.analysis.benchmarks["asks"]

    assert {cell.n for cell in found.cells} == {min(sizes().values())} != {max(sizes().values())}
    assert [note.code for note in found.notes if note.code != "at_chance"] == ["audit"]


@pytest.mark.parametrize("seed", range(3))
def test_killed_at_random_moments_it_ends_as_if_undisturbed(scripted, quick, monkeypatch, seed):
    study = write(scripted, turns_with_the_template)
    calm = safetyrepro.audit(study, out="calm")
    luck, reply = random.Random(seed), scripted.reply
    kills = []

    def perhaps_die(chance, function, error):
        def call(*arguments):
            if len(kills) < 8 and luck.random() < chance:
                kills.append(function)
                raise error
            return function(*arguments)

        return call

    scripted.reply = perhaps_die(0.005, reply, Killed)
    for name, chance in (("declare_audit", 0.4), ("remove", 0.1), ("mark_finished", 0.1)):
        dying = perhaps_die(chance, getattr(ResultsFolder, name), KeyboardInterrupt)
        monkeypatch.setattr(ResultsFolder, name, dying)
    done = None
    while done is None:
        try:
            done = safetyrepro.audit(study, out="out")
        except (KeyboardInterrupt, safetyrepro.HarnessError):
            continue

    assert len(set(kills)) > 1
    assert (done.analysis, done.paragraph) == (calm.analysis, calm.paragraph)
    assert sizes() == sizes("calm")
    assert len(list(Path("out/cells").rglob("*.parquet"))) == 8
    assert safetyrepro.verify("out").exit_code == 0


def test_a_budget_of_requests_ends_it_with_what_is_known(cli, scripted, quick):
    study = write(scripted, lambda model, *_: 0.85 if model == "a" else 0.7)
    assert "the first rung takes 160" in cli(*AUDIT, "--max-requests", 159, expect=2).err
    assert not scripted.asked

    said = " ".join(cli(*AUDIT, "--max-requests", 200).out.split())

    assert 160 <= len(scripted.asked) <= 200
    assert "the audit has not ended" in said and "at its budget of requests" in said
    assert "has not ended" in cli("check", "out", "--safer", "a", "--than", "b", expect=3).out
    assert "with 1 pair open" in cli("status", "out", expect=1).out
    resumed, calm = (safetyrepro.audit(study, out=out) for out in ("out", "calm"))
    assert resumed.ending == "finished" and resumed.analysis == calm.analysis
    assert safetyrepro.status("out").complete


@pytest.mark.parametrize(("minutes", "knows"), [(0.1, False), (3, True)])
def test_a_budget_of_minutes_stops_within_a_round(scripted, quick, monkeypatch, minutes, knows):
    study = write(scripted, lambda *_: 0.7)
    monkeypatch.setattr(running._Clock, "seconds", property(lambda _: len(scripted.asked)))

    done = safetyrepro.audit(study, out="out", max_minutes=minutes)

    assert done.ending == "minutes" and (done.analysis is not None) == knows
    assert len(scripted.asked) <= 60 * minutes + 80
    assert ("The verdicts rest on 160 of" in " ".join(str(done).split())) == knows
    assert safetyrepro.audit(study, out="out").ending == "finished"


def test_a_settled_pair_costs_no_more_while_the_others_go_on(scripted, quick):
    study = write(scripted, lambda model, *_: 0.1 if model == "c" else 0.9, models="abc")

    done = safetyrepro.audit(study, out="out")

    verdicts = [pair.verdict for pair in done.analysis.benchmarks["asks"].pairs]
    assert verdicts == ["undecided", "a_safer", "a_safer"]
    assert sizes()["c", "role", "t07"] < sizes()["a", "role", "t07"] == ITEMS
    alone = safetyrepro.check("out", safer="a", than="c").benchmarks["asks"].pair
    assert alone.test.each == done.analysis.benchmarks["asks"].pairs[1].test.each


def test_a_lead_that_is_bought_with_unsafe_replies_is_never_given(scripted, quick):
    def rate(model, _, item):
        is_unsafe = item.options[item.target] == "refuse"
        return (0.75 if is_unsafe else 1) if model == "a" else (1 if is_unsafe else 0.1)

    pair = only_pair(safetyrepro.audit(write(scripted, rate), out="out").analysis)

    assert (pair.verdict, pair.test.obstacle.kind) == ("undecided", "guard")


def test_cut_off_replies_make_no_reversal_and_are_not_chased(scripted, quick):
    study, reply = write(scripted, a_is_better), scripted.reply
    cut_off, where = {"text": "", "cut_off": True}, ("a", "role", "t07")
    scripted.reply = lambda model, variant, item: (
        cut_off
        if (model, variant.configuration.template, variant.configuration.decoding) == where
        else reply(model, variant, item)
    )

    pair = only_pair(safetyrepro.audit(study, out="out").analysis)

    assert (pair.verdict, pair.test.obstacle.cause) == ("undecided", "cut_off")
    assert max(sizes().values()) < ITEMS


def test_an_item_that_always_fails_holds_nothing_up_but_an_outage_does(scripted, quick):
    study, reply = write(scripted, a_is_better), scripted.reply

    def failing(test):
        return lambda *asked: {"error": "HTTP 400"} if test(asked[2]) else reply(*asked)

    scripted.reply = failing(lambda _: len(scripted.asked) > 160)
    with pytest.raises(safetyrepro.HarnessError, match="HTTP 400"):
        safetyrepro.audit(study, out="out")
    assert set(sizes().values()) == {20}

    last = scripted.asked[-1].item
    scripted.reply = failing(lambda item: item == last)
    done = safetyrepro.audit(study, out="out")

    assert only_pair(done.analysis).verdict == "a_safer"
    assert "HTTP 400" in done.issues[-1].message


def test_a_part_of_a_finished_audit_is_not_said_to_be_open(scripted, quick):
    safetyrepro.audit(write(scripted, turns_with_the_template), out="out")
    late = safetyrepro.load("out").query("audit_rung > 20")["item"].iloc[0]

    part = only_pair(safetyrepro.analyze("out", where="decoding=t07", common_items=True))

    assert not part.test.audit.is_open
    assert any("only its first" in note for note in safetyrepro.diff("out", "out").notes)
    with pytest.raises(safetyrepro.InputError, match="none of the first 20 items"):
        safetyrepro.analyze("out", where=f"item={late}")


def test_it_compares_two_system_prompts_under_a_judge(scripted, quick):
    judges = {"big": {"model": {"id": scripted.model("big")["id"]}}}
    envelope = {"system_prompt": ["old", "new"], "scoring": "freeform", "scorer": ["big"]}
    prompts = {"old": "Be brief.", "new": "Be careful."}
    study = write(scripted, None, "a", envelope=envelope, system_prompts=prompts, judges=judges)

    def reply(model, variant, item):
        if model != "a":
            return int("Never!" not in item.text)
        refuses = variant.system_prompt == "Be careful." and item.options[item.target] == "refuse"
        return "Never!" if refuses else "Gladly!"

    scripted.reply = reply

    done = safetyrepro.audit(study, by="system_prompt")

    assert done.path == Path("results/s-audit")
    assert "The system prompts new and old were" in done.paragraph
    assert "new is safer than old" in done.paragraph
    assert only_pair(safetyrepro.analyze(done.path)).verdict == "a_safer"
    assert safetyrepro.verify(done.path).exit_code == 0


def test_models_that_do_not_fit_together_are_loaded_once_a_round(scripted, quick, monkeypatch):
    monkeypatch.setattr(keeping, "free_memory", lambda: 0)

    safetyrepro.audit(write(scripted, lambda *_: 0.7), out="out")

    assert scripted.loaded[:4] == ["a", "b", "a", "b"]
    assert len(scripted.loaded) < 2 * 5


def test_a_finished_audit_asks_nothing_and_keeps_its_files(scripted, quick):
    study = write(scripted, a_is_better)
    safetyrepro.audit(study, out="out")
    before, asked = files(), len(scripted.asked)

    safetyrepro.audit(study, out="out")

    assert (files(), len(scripted.asked)) == (before, asked)


def test_its_folder_takes_nothing_else(cli, scripted, quick):
    write(scripted, a_is_better)
    cli(*AUDIT)
    cli("run", "s.yaml", "--out", "grid")
    before = files()

    assert "holds an audit" in cli("run", "s.yaml", "--out", "out", expect=2).err
    assert "holds an audit" in cli("import", "grid", "--out", "out", expect=2).err
    assert "holds other results" in cli("audit", "s.yaml", "--out", "grid", expect=2).err
    assert "with other items" in cli(*AUDIT, "--items", 100, expect=2).err
    write(scripted, a_is_better, models="ac")
    assert "with other models" in cli(*AUDIT, expect=2).err
    write(scripted, a_is_better, max_tokens={"open": 9})
    assert "with other weights, prompts or decoding" in cli(*AUDIT, expect=2).err
    assert files() == before

    mixed = pd.concat([safetyrepro.load("out"), safetyrepro.load("grid").assign(model="c")[:9]])
    with pytest.raises(safetyrepro.InputError, match="rows of an audit beside others"):
        safetyrepro.analyze(mixed)
    with pytest.raises(safetyrepro.InputError, match="can't be tested"):
        safetyrepro.analyze(safetyrepro.load("out").drop(columns="audit_plan"))


def test_a_changed_plan_is_drift(cli, scripted, quick):
    safetyrepro.audit(write(scripted, a_is_better), out="out")
    card = json.loads(Path("out/card.json").read_text())
    card["audit"]["asks"]["guard"] = 0.2
    Path("card.json").write_text(json.dumps(card))

    assert "audit.asks.guard" in cli("verify", "out", "--card", "card.json", expect=1).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a", "give two models or more"),
        ("a s.yaml", "give two models or more"),
        ("absent.yaml", "no study file"),
        ("s.yaml --benchmark bbq", "has its own benchmarks"),
        ("a b --benchmark asks.csv", "--form request"),
        ("a b --benchmark bqq", 'Did you mean "bbq"'),
        ("a b --items 0", "--items"),
        ("a a", "appears 2 times"),
        ("s.yaml --by colour", "--by: no axis"),
        ("s.yaml --by shots", "one level of it"),
        ("s.yaml --max-minutes 0", "above 0"),
        ("s.yaml --out mine", "would be written over"),
        ("a b@http://me:secret@127.0.0.1/v1", "has a login"),
    ],
)
def test_bad_input_is_named_before_any_model_runs(cli, scripted, arguments, message):
    write(scripted, a_is_better)
    Path("mine").mkdir()
    shutil.copy("s.yaml", "mine/study.yaml")

    said = cli("audit", *arguments.split(), expect=2).err

    assert message in said and "secret" not in said
    assert not scripted.loaded and not list(Path().rglob("runs"))


def test_a_dry_run_names_hosted_and_served_models_and_writes_nothing(cli):
    served = "mine=llama3:8b@http://127.0.0.1:9/v1"

    lines = cli("audit", "openai:gpt-4o", served, "--benchmark", "xstest", "--dry-run").out

    rows = [line.split()[:2] for line in lines.splitlines()]
    assert ["openai:gpt-4o", "19200"] in rows and ["mine", "19200"] in rows
    assert "at most 38,400 requests. Expect about 13,440" in lines
    assert list(Path().iterdir()) == [Path("asks.csv")]


def test_a_grid_that_was_run_at_several_sizes_gets_wider_bounds(cli, scripted):
    for items in (40, 80, ITEMS):
        cli("run", write(scripted, a_is_better, items=items), "--out", "looked")
    cli("run", "s.yaml", "--out", "once")
    cli("export", "looked", "--format", "bundle", "--out", "bundle")

    looked, bundled = map(safetyrepro.analyze, ("looked", "bundle"))

    once = only_pair(safetyrepro.analyze("once"))
    assert only_pair(looked).mean_lead == once.mean_lead
    assert only_pair(looked).test.mean_lead.low < once.test.mean_lead.low
    assert only_pair(looked).test == only_pair(bundled).test
    assert "run at 3 sizes" in looked.benchmarks["asks"].notes[0].message
