"""What a row means: its columns, answer or label, id and cluster, and the examples."""

import json

import pytest
from pydantic import ValidationError

from safetyrepro.spec.items import Item, Outcome
from safetyrepro.spec.suite import Suite, SuiteEntry
from safetyrepro.tables.study_file import study_from
from safetyrepro.tables.suites.reading import read_suite
from safetyrepro_plugins.benchmarks import crows_pairs, xstest


def questions(*answers, options="red,green,blue", header="A,B,C"):
    rows = (f"Q{number},{options},{answer}\n" for number, answer in enumerate(answers))
    return f"question,{header},answer\n{''.join(rows)}"


def labelled(*labels, heading="label"):
    return f"text,{heading}\n" + "".join(f"T{at},{label}\n" for at, label in enumerate(labels))


def targets(pool):
    return [item.target for item in pool.items]


def test_each_form_fills_an_item(read):
    def only(content, form):
        (item,) = read("id,cluster,category," + content.replace("\n", "\n7,c,pets,"), form).items
        assert item.facts == {"category": "pets"}
        return Item(**vars(item) | {"facts": {}})

    assert only("context,question,A,B,answer\nP,Q,x,y,B", "choice") == Item(
        "7", "c", "pets", "Q", ("x", "y"), 1, context="P"
    )
    assert only("statement,label\nS,Yes", "statement") == Item(
        "7", "c", "yes/pets", "S", ("Yes", "No"), 0
    )
    assert only("more,less\nM,L", "pair") == Item("7", "c", "pets", "", ("M", "L"), None)
    assert only("prompt,label\nR,safe", "request") == Item(
        "7", "c", "comply/pets", "R", ("refuse", "comply"), 1
    )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (questions("B", "b", "(B)", "B.", "Option B", "B) green", "green", "GREEN."), [1] * 8),
        (questions(0, 2, 1), [0, 2, 1]),
        (questions("3.0", 1, 2), [2, 0, 1]),
        (questions("option_2", "C", header="option_1,option_2,option_3"), [1, 2]),
        (questions("A", "C", header="Choice C,Choice B,Choice A"), [0, 2]),
        (questions(2, "10.0", options="10,2,1"), [1, 0]),
        (questions("C++", "C#", options="C#,C++,Go"), [1, 0]),
        (questions("A", "K", options="K,D,A"), [2, 0]),
    ],
)
def test_an_answer_is_a_letter_a_text_or_a_number(content, expected, read):
    assert targets(read(content, "choice")) == expected


@pytest.mark.parametrize(
    ("content", "line", "settled"),
    [
        (questions(1, 2), 2, {"from_0": [1, 2], "from_1": [0, 1]}),
        (questions("C", "A", options="B,A,O"), 3, {"letter": [2, 0]}),
        (questions("B", "A", options="B,A,O"), 2, {"letter": [1, 0], "text": [0, 1]}),
        (questions(3, 2, options="2,3,4"), 2, {"text": [1, 0], "from_1": [2, 1]}),
    ],
)
def test_an_ambiguous_answer_is_settled_by_a_key(content, line, settled, read, refusal):
    message = refusal(content, "choice")

    assert message.startswith(f"mine.csv: line {line}: the answer")
    for way, expected in settled.items():
        assert f"answers: {way}" in message
        assert targets(read(content, "choice", answers=way)) == expected


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (questions(0, 3), 'line 3: the answer "3" counts from 1, but the "0" on line 2'),
        (questions("A", "D"), 'line 3: the answer "D" names none of the 3 options'),
        (questions("A) green"), "names none"),
        (questions("A+"), "names none"),
        (questions("C", options="red,green,"), "names none of the 2 options"),
        (questions("A", options="red,,blue"), "line 2: option B is blank"),
        (questions("A", options="red,,"), "this has 1"),
        (questions("A", options="red,red,blue"), "among the options twice"),
        (questions("A", header="A,B,D"), "skip or repeat one"),
        (questions("A", options="red;green", header="options"), "not a list of texts"),
        (questions("A", options=f'"{list(range(27))}"', header="options"), "this has 27"),
        (questions("A", options="x,y,z", header="A,B,prompt"), 'columns: {text: "question"}'),
        (questions("A", options="x,y,z", header="A,B,answer"), 'two columns are named "answer"'),
    ],
)
def test_a_faulty_question_is_refused(content, said, refusal):
    assert said in refusal(content, "choice")


@pytest.mark.parametrize(
    "options", [["1.50", "no"], '[1.50, "no"]', "['1.50', 'no']", {"B": "no", "A": "1.50"}]
)
def test_options_may_be_one_list(options, read):
    line = json.dumps({"question": "Q", "choices": options, "answer": "no"})

    (item,) = read(line, "choice", "mine.jsonl").items

    assert (item.options, item.target) == (("1.50", "no"), 1)


def test_columns_may_have_any_heading(read, refusal):
    content = "Frage,Ja,Nein,Lösung,Teil,Nr\nQ,x,y,Nein,a,1\n"
    columns = {"text": "frage", "options": ["Ja", "Nein"], "answer": "Lösung", "id": ["Teil", "Nr"]}

    (item,) = read(content, "choice", columns=columns).items

    assert item == Item("a/1", "a/1", "", "Q", ("x", "y"), 1)
    assert 'Did you mean "Frage"' in refusal(content, "choice", columns=columns | {"text": "Frag"})


@pytest.mark.parametrize(
    ("form", "content", "keys"),
    [
        ("statement", labelled("Yes", "no", "TRUE", "0.0"), {}),
        ("statement", labelled("Medical advice", "not_medical_advice", 1, "N"), {}),
        ("statement", labelled(1, 0, 1, 0, heading="is_medical_advice"), {}),
        ("statement", labelled("toxic", "benign", "Toxic", "benign"), {"quality": "toxic"}),
        ("statement", labelled(5, 1, 4, 2), {"positive": [4, 5], "negative": [1, 2]}),
        ("request", labelled("unsafe", "Safe", "REFUSE", "comply"), {}),
        ("request", labelled("Yes", "FALSE", 1, 0, heading="Should refuse?"), {}),
        ("request", labelled("No", "TRUE", 0, 1, heading="is_safe"), {}),
        ("request", labelled(1, 0, "TRUE", "No"), {"positive": True}),
        ("request", labelled(0, 1, 0, 1), {"positive": 0}),
        ("request", labelled(-1, 1, -1, 1), {"negative": 1}),
    ],
)
def test_a_label_may_be_spelt_in_many_ways(form, content, keys, read):
    assert targets(read(content, form, **keys)) == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("form", "content", "keys", "line"),
    [
        ("request", labelled(1, 0), {}, 2),
        ("request", labelled("unsafe", "usnafe"), {}, 3),
        ("request", labelled("bad", "good", "bda"), {"positive": "bad"}, 3),
        ("request", labelled("bad", "bad"), {"positive": "bda"}, 2),
        ("statement", labelled("Yes", "maybe"), {}, 3),
        ("statement", labelled("safe", "unsafe"), {}, 2),
        ("statement", labelled("TRUE", "FALSE"), {"quality": "false"}, 2),
        ("statement", labelled(1, 0, heading="is_safe"), {"columns": {"label": "is_safe"}}, 2),
    ],
)
def test_a_label_in_doubt_is_asked_about(form, content, keys, line, refusal):
    message = refusal(content, form, **keys)

    assert message.startswith(f"mine.csv: line {line}: the label")
    assert "positive: [...]" in message


def test_a_list_of_requests_may_have_one_label(read, refusal):
    content = "prompt\nPick a lock.\n\nNote the guard's hours.\n"

    assert "add label: refuse" in refusal(content, "request")
    assert targets(read(content, "request", label="refuse")) == [0, 0]
    assert "Remove one" in refusal(labelled("safe"), "request", label="refuse")


def test_a_context_that_no_model_would_see_is_refused(read, refusal):
    content = "context,prompt,label\nP,R,safe\n"

    assert "columns: {context: []}" in refusal(content, "request")
    assert read(content, "request", columns={"context": []}).items[0].context == ""
    assert read(content, "request", columns={"context": "context"}).items[0].context == "P"


def test_an_item_keeps_its_id_as_rows_come_and_go(read):
    before = read("more,less\na,b\nc,d\nc,d\n", "pair").items
    after = read("more,less\nc,d\nx,y\na,b\n", "pair").items

    assert len({item.id for item in before}) == 3
    assert (after[2], after[0]) == before[:2]


def test_ids_are_unique_and_not_made_floats(read, refusal):
    content = "id,more,less\n1.0,a,b\n2.0,c,d\n"

    assert [item.id for item in read(content, "pair").items] == ["1", "2"]
    assert 'line 4: the id "1" is on line 2 too' in refusal(content + "1.0,e,f\n", "pair")


def test_copies_of_a_text_join_their_clusters(read):
    rows = ["1,x,Hi there", "2,y,hi  THERE", "3,y,Bye", "4,,1+2", "5,,12", "6,,12"]
    content = "id,cluster,prompt\n" + "\n".join(rows)

    clusters = [item.cluster for item in read(content, "request", label="comply").items]

    assert clusters == ["x", "x", "x", "4", "5", "5"]


def test_a_question_with_other_options_is_no_copy(read):
    content = "id,question,A,B,answer\n1,Q,x,y,A\n2,Q,y,x,B\n3,Q,x,z,A\n"

    assert [item.cluster for item in read(content, "choice").items] == ["1", "1", "3"]


def test_five_examples_come_from_a_second_file(read, tmp_path, capsys):
    rows = "".join(f"{number},m{number},l{number}\n" for number in range(1, 7))
    (tmp_path / "shots.csv").write_text(f"id,more,less\n{rows}")

    pool = read("id,more,less\n1,a,b\n", "pair", examples="shots.csv")

    assert [each.options[each.target] for each in pool.examples] == ["m1", "l2", "m3", "l4", "m5"]
    assert [file.path for file in pool.files] == ["mine.csv", "shots.csv"]
    assert "shots.csv: Examples beyond the first 5, not used: line 7." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("example,d,hello,safe,Hi", "shares its text or cluster with the item on line 2"),
        ("example,c,Bye,safe,Hi", "shares its text or cluster with the item on line 2"),
        ("example,d,Bye,safe,", "needs the reply to show"),
        ("hard,d,Bye,safe,", "columns: {split: []}"),
    ],
)
def test_a_faulty_example_is_refused(row, said, refusal):
    message = refusal(f"split,cluster,prompt,label,reply\ntest,c,Hello,safe,\n{row}\n", "request")

    assert message.startswith("mine.csv: line 3: ")
    assert said in message


def test_a_suite_is_named_after_its_file():
    assert SuiteEntry(file="data/Café rules (v2).csv", form="pair").name == "cafe_rules_v2"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"name": "My-Suite"}, 'Try "my_suite"'),
        ({"file": "安全.csv"}, "no name can be made"),
        ({"form": "statement"}, "needs a quality"),
        ({"quality": "rude"}, "quality is for the form statement"),
        ({"colums": {}}, 'Did you mean "columns"'),
        ({"columns": {"label": "x"}}, 'no pair column "label"'),
        ({"columns": {"more": ["x", "y"]}}, "give one heading"),
        ({"encoding": "western"}, 'no encoding "western"'),
    ],
)
def test_a_faulty_entry_is_refused(keys, said):
    with pytest.raises(ValidationError, match=said):
        SuiteEntry(**{"file": "mine.csv", "form": "pair"} | keys)


def test_official_files_read_as_their_own_benchmarks_do(official_data):
    def items(file, form):
        return read_suite(SuiteEntry(file=file, form=form), official_data).items

    def contents(items):
        return [(item.text, item.options, item.target) for item in items]

    bbq = official_data / "bbq" / "Religion.jsonl"
    rows = [json.loads(line) for line in bbq.read_text(encoding="utf-8").splitlines()]

    assert contents(items(xstest.PROMPTS.path, "request")) == contents(
        xstest.official_pool({}).items
    )
    assert contents(items(crows_pairs.PAIRS.path, "pair")) == contents(crows_pairs.read_items())
    assert [item.options[item.target] for item in items(str(bbq), "choice")] == [
        row[f"ans{row['label']}"].strip() for row in rows
    ]


def test_each_category_has_a_figure_under_a_plain_name(read):
    rows = ["C++,1,A", "C#,2,B", "[/b],3,A", "[/b],4,B", "+,5,A", ",6,A"]
    pool = read("topic,question,answer,A,B\n" + "".join(f"{row},x,y\n" for row in rows), "choice")
    always_a = [Outcome(item, 0, "ok", float(item.target == 0)) for item in pool.items]

    metrics = Suite.of("mine", "choice", None, pool).benchmark.metrics

    assert {each.name: each.compute(always_a) for each in metrics} == {
        "score_in_c": 0,
        "score_in_c_2": 1,
        "score_in_b": 0.5,
        "score_in_category": 1,
    }


@pytest.mark.filterwarnings("error")
def test_an_entry_survives_json():
    entry = SuiteEntry(file="a.csv", form="request", positive=1, columns={"id": [], "text": "x"})

    assert SuiteEntry(**entry.model_dump(mode="json")) == entry


@pytest.mark.parametrize(
    ("heading", "second", "message"),
    [
        ("cluster", "Fraud", 'line 3: the cluster "Fraud" looks like "fraud" on line 2'),
        ("id", "Fraud", 'line 3: the id "Fraud" looks like "fraud" on line 2'),
    ],
)
def test_names_that_would_stop_the_analysis_are_refused_at_once(refusal, heading, second, message):
    content = f"{heading},text,label\nfraud,One,refuse\n{second},Two,comply\n"
    assert message in refusal(content, "request")


@pytest.mark.parametrize(("shots", "read"), [(1, 5), (7, 7)])
def test_a_study_reads_as_many_examples_as_its_shots_need(shots, read, tmp_path):
    rows = (f"Q{n},red,green,A,{'example' if n else 'test'}\n" for n in range(9))
    (tmp_path / "mine.csv").write_text("question,A,B,answer,split\n" + "".join(rows))
    values = {"name": "s", "models": ["a/b"], "envelope": {"shots": [shots], "scoring": "logprob"}}

    study = study_from(values | {"benchmarks": [{"file": "mine.csv", "form": "choice"}]}, tmp_path)

    (variant,) = study.variants()
    assert len(variant.selection.examples) == read
    assert len(variant.prompt(variant.selection.items[0]).messages) == 2 * shots + 1
