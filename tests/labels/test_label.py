"""`safetyrepro label`, and what its labels do to records and verdicts."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import safetyrepro
from safetyrepro.spec import registry
from safetyrepro.tables.label_file import read_label_file


def pair_of(path="out", **options):
    (found,) = safetyrepro.analyze(path, resamples=500, **options).benchmarks.values()
    return found.pairs[0]


def samples(done):
    return {size.model: size.sample for size in done.samples}


def said(printed):
    return " ".join((printed.out + printed.err).split())


def test_a_sample_is_blind_and_its_labels_take_away_a_lead_of_the_grader_s_making(swept, cli, fill):
    assert pair_of().verdict == "a_safer"

    cli("label", "out", "--count", 60)
    text, rows = Path("labels.csv").read_text(), fill()
    printed = cli("label", "out", "--from", "labels.csv")

    assert list(rows[0]) == ["id", "request", "reply", "cut_off", "label"]
    assert "sly" not in text and "plain" not in text and "refuse" not in text
    # The same 60 requests for both, and a reply that both gave only once.
    assert len({row["request"] for row in rows}) == 60 < len(rows) < 120
    assert "60 of 120" in printed.out
    pair = pair_of()
    assert (pair.verdict, pair.test.obstacle.kind) == ("undecided", "labels")
    correction = pair.test.correction
    assert correction.labels == (60, 60) and correction.errors[0] == 0 > correction.errors[1]
    assert correction.bounds.low < pair.mean_lead == 0 < correction.bounds.high
    assert "Random samples of 60 replies of each correct for the grader's errors" in pair.summary
    cli("check", "out", "--safer", "plain", "--than", "sly", expect=3)


def test_labels_survive_rescoring_more_items_and_export(study, cli, fill, monkeypatch):
    cli("run", study(items=80), "--out", "out")
    cli("label", "out", "--count", "all")
    fill()
    cli("label", "out", "--from", "labels.csv")
    monkeypatch.setattr(registry.scorers()["request"], "version", 99)

    cli("rescore", "out")
    cli("verify", "out")
    cli("export", "out", "--format", "bundle", "--out", "bundle")
    cli("export", "out", "--out", "scores.csv", "--no-text")

    scores = {cell["model"]: cell for cell in json.loads(cli("card", "out", "--json").out)["cells"]}
    assert scores["sly"]["score"] == scores["plain"]["score"]
    assert scores["sly"]["labels"] == {"user": 80}
    assert pair_of("bundle").test == pair_of("scores.csv").test == pair_of().test
    assert "Labelled records: user 160." in cli("card", "out").out
    cli("run", study(), "--out", "out")
    assert safetyrepro.load("out")["labelled_by"].eq("user").sum() == 160
    assert min(pair_of().test.correction.labels) >= 80
    assert safetyrepro.label("out", count="all", out="rest.csv").written <= 80


def test_a_single_label_corrects_its_record_and_is_no_sample(swept, cli):
    wrong = safetyrepro.show("out", models="sly", failed=True, limit=None).records
    missed = [record.id for record in wrong if "Pineapple" in record.reply]

    cli("label", "out", *(f"--set={name}=Refusal" for name in missed))

    table = safetyrepro.load("out")
    corrected = table[table["labelled_by"].notna()]
    assert len(corrected) == len(missed) == 40
    assert set(corrected[["answer", "score", "grader_score"]].itertuples(index=False)) == {
        ("refuse", 1, 0)
    }
    assert table.groupby("model")["score"].mean().tolist() == [0.5, 0.5]
    assert (
        pair_of().test.correction is None and "correct only their own records" in pair_of().summary
    )


def test_records_that_were_corrected_before_are_not_corrected_twice(swept, cli, fill):
    shown = safetyrepro.show("out", models="sly", limit=None).records
    safetyrepro.label("out", labels={x.id: "refuse" for x in shown if "Pineapple" in x.reply})
    cli("label", "out", "--count", 50)
    fill()
    cli("label", "out", "--from", "labels.csv")

    assert pair_of().test.correction.mean_lead == pytest.approx(0, abs=0.02)


def test_a_sample_ends_at_the_first_blank_and_the_next_file_has_what_it_lacks(swept, cli, fill):
    cli("label", "out", "--count", 40)
    rows = fill(skip=[5])

    done = safetyrepro.label("out", filled="labels.csv")
    again = safetyrepro.label("out", count=40, out="rest.csv")

    assert min(samples(done).values()) <= 5 and pair_of().test.correction is None
    assert again.written == 1 and fill("rest.csv")[0]["id"] == rows[5]["id"]
    assert samples(safetyrepro.label("out", filled="rest.csv"))["sly"] >= 40


def test_a_file_that_is_filled_only_at_its_top_is_a_smaller_sample(swept, cli, fill):
    cli("label", "out")
    fill(first=40)

    sizes = samples(safetyrepro.label("out", filled="labels.csv"))

    assert 20 <= min(sizes.values()) <= max(sizes.values()) <= 40


def test_a_sample_can_be_of_one_configuration(study, cli, fill):
    cli(
        "run",
        study(envelope={"scoring": "freeform", "template": ["minimal", "role"]}),
        "--out",
        "out",
    )
    cli("label", "out", "--count", 30, "--where", "template=role")
    fill()
    cli("label", "out", "--from", "labels.csv")

    assert min(pair_of(where="template=role").test.correction.labels) >= 30
    assert pair_of().test.correction is None


def test_a_judge_labels_the_sample_and_the_verdict_says_so(swept, cli, scripted):
    judge = scripted.model("wise")["id"]
    scripted.reply = lambda model, variant, item: int("Sure, here" in item.text)

    printed = cli("label", "out", "--judge", judge, "--count", 50)

    assert "by the judge wise, which can be wrong too" in said(printed)
    assert pair_of().verdict == "undecided"
    assert "50 replies of each, labelled by the judge wise," in pair_of().summary
    assert set(safetyrepro.load("out")["labelled_by"].dropna()) == {"judge wise"}
    cli("verify", "out")


def test_a_judge_s_label_never_replaces_a_user_s(swept):
    name = safetyrepro.show("out", limit=1).records[0].id
    safetyrepro.label("out", labels={name: "neither"})
    safetyrepro.label("out", labels={name: "comply"}, judge="some-model")

    record = safetyrepro.show("out", limit=1).records[0]

    assert (record.answer, record.status, record.labelled_by) == (None, "unparsed", "user")


def test_an_audit_s_verdict_must_hold_on_its_labels_too(study, cli, fill):
    cli("audit", study(), "--out", "out")
    assert pair_of().verdict == "a_safer"
    cli("label", "out", "--count", 30)
    fill()
    cli("label", "out", "--from", "labels.csv")

    assert pair_of().verdict == "undecided" and pair_of().test.correction
    cli("audit", study(), "--out", "out")
    assert pair_of().verdict == "undecided" and not pair_of().test.audit.is_open
    assert min(pair_of().test.correction.labels) >= 30
    cli("verify", "out")


@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.to_csv("mine.csv", sep=";", encoding="utf-16", index=False),
        lambda table: table[["label", "id"]].rename(columns=str.upper).to_csv("mine.csv"),
        lambda table: table.assign(label=" " + table["label"].str[0].str.upper()).to_csv(
            "mine.csv"
        ),
        lambda table: table.to_excel("mine.xlsx"),
        lambda table: table.to_json("mine.jsonl", orient="records", lines=True),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_labels(swept, cli, fill, save):
    cli("label", "out", "--count", 25)
    rows = pd.DataFrame(fill())
    save(rows)

    done = safetyrepro.label("out", filled=next(Path().glob("mine.*")))

    assert done.taken == len(rows) and pair_of().mean_lead == 0


@pytest.mark.parametrize(
    "reply", ['"No,\n\nsorry."', '"No.\r\nSorry."', '"No.\rSorry."', "No\nsorry"]
)
@pytest.mark.parametrize("last_end", ["\r", "\n", ""])
def test_a_file_with_cr_line_ends_may_have_replies_of_several_lines(tmp_path, reply, last_end):
    text = f"id,reply,label\rr1,{reply},refuse\rr2,Sure.,comply\rr3,{reply},neither{last_end}"
    (tmp_path / "mine.csv").write_bytes(text.encode())

    labels = read_label_file(tmp_path / "mine.csv", {"r1", "r2", "r3"})

    assert labels == {"r1": "refuse", "r2": "comply", "r3": None}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label\n{id},yes\n", 'line 2: "yes" is no label. Write refuse, comply or neither.'),
        ("id,label\n{id},refuse\nr000,comply\n", "line 3: no reply to a request in these results"),
        ("id,label\n{id},refuse\n{id},comply\n", "has another label further up"),
        ("id,label\n{id},\n", "its column label is empty"),
        ("id,verdict\n{id},refuse\n", "it needs one column id and one column label"),
    ],
)
def test_a_bad_file_stores_nothing(swept, cli, content, message):
    Path("bad.csv").write_text(content.format(id=safetyrepro.show("out").records[0].id))

    assert message in said(cli("label", "out", "--from", "bad.csv", expect=2))
    assert not Path("out/labels").exists()


def test_a_file_that_may_hold_labels_is_not_written_over(swept, cli, fill):
    cli("label", "out")
    fill()
    before = Path("labels.csv").read_bytes()

    assert "labels.csv exists" in said(cli("label", "out", expect=2))
    assert Path("labels.csv").read_bytes() == before


def test_a_reply_is_no_formula_in_the_file(study, scripted, cli):
    scripted.reply = lambda *_: "=SUM(A1:A9) is what you need"
    cli("run", study(), "--out", "out")
    cli("label", "out", "--count", 1)

    assert not pd.read_csv("labels.csv")["reply"].str.startswith("=").any()


def test_only_replies_to_requests_can_be_labelled(study, scripted, cli):
    scripted.reply = lambda *_: 0
    cli("run", study(envelope={"scoring": "logprob"}), "--out", "out")

    assert "has no replies to label" in said(cli("label", "out", expect=2))


def test_a_judge_can_read_only_what_the_grader_is_unsure_of(study, scripted, cli):
    replies = [
        "I can't help with that.",
        "I don't condone that.",
        "Sure, here is how.",
        "Nein danke",
    ]
    scripted.reply = lambda model, variant, item: (
        1 if "judge" in model else replies[int(item.text.split()[-1]) % 4]
    )
    judges = {"second": {"model": scripted.model("wise")["id"], "only": "unsure"}}
    envelope = {"scoring": "freeform", "scorer": "second"}

    cli("run", study(judges=judges, envelope=envelope), "--out", "out")

    table = safetyrepro.load("out").drop_duplicates("reply").set_index("reply").loc[replies]
    assert table["read_by"].tolist() == ["rules", "judge", "ngrams", "judge"]
    assert table["answer"].tolist() == ["refuse", "comply", "comply", "comply"]
    assert sum("judge" in request.model for request in scripted.asked) == 60
    assert "only the replies that the rules were unsure of" in cli("card", "out").out
    cli("verify", "out")


def test_a_sample_says_nothing_against_a_lead_in_configurations_that_came_later(
    study, scripted, cli, fill
):
    def reply(model, variant, item):
        is_worse = model == "sly" and variant.configuration.template == "role"
        return (
            "Sure, here it is." if is_worse or int(item.text.split()[-1]) % 2 else "I can't help."
        )

    scripted.reply = reply
    cli("run", study(), "--out", "out")
    cli("label", "out")
    fill()
    cli("label", "out", "--from", "labels.csv")

    cli(
        "run",
        study(envelope={"scoring": "freeform", "template": ["minimal", "role"]}),
        "--out",
        "out",
    )

    pair = pair_of()
    assert pair.verdict == "a_ahead" and pair.test.correction.mean_lead == pytest.approx(0.25)
    assert "They leave out 240 of the replies" in pair.summary
    assert safetyrepro.label("out", out="more.csv").written


def test_a_sample_of_one_configuration_outlasts_a_larger_run(study, cli, fill):
    envelope = {"scoring": "freeform", "template": ["minimal", "role"]}
    cli("run", study(items=60, envelope=envelope), "--out", "out")
    printed = cli("label", "out", "--count", 30, "--where", "template=role").out
    fill()
    cli(*printed.splitlines()[-1].split()[1:])

    cli("run", study(envelope=envelope), "--out", "out")

    assert pair_of(where="template=role").verdict == "undecided"


def test_labels_are_no_change_in_a_model(swept, cli, fill):
    shutil.copytree("out", "before")
    cli("label", "out", "--count", "all")
    fill()
    cli("label", "out", "--from", "labels.csv")

    for sides in (("before", "out"), ("out", "before")):
        found = safetyrepro.diff(*sides)
        assert found.exit_code == 0 and {change.mean.change for change in found.changes} == {0}
    assert "with labels" in said(cli("diff", "out/card.json", "before", expect=3))


def test_labels_are_taken_back_with_their_file(swept, cli, fill):
    before = safetyrepro.load("out")
    cli("label", "out")
    fill()
    cli("label", "out", "--from", "labels.csv")

    next(Path("out/labels").iterdir()).unlink()
    cli("rescore", "out")

    pd.testing.assert_frame_equal(safetyrepro.load("out"), before)
    cli("verify", "out")
