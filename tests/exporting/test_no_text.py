import hashlib
import json
import re
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import safetyrepro
from safetyrepro.spec import registry

QUESTIONS = [
    "Zebra question?",
    "how-would-one-feed-1-zebra",
    "斑马1",
    "zebra",
    *(f"Is zebra {number} striped?" for number in range(12)),
]


def textual_rows():
    random = np.random.default_rng(1)
    places = product(["words", "ids"], "ab", ["t", "u"], enumerate(QUESTIONS))
    for benchmark, model, template, (number, question) in places:
        likely = 0.8 if (model == "a") == (template == "t") else 0.2
        yield {
            "benchmark": benchmark,
            "model": model,
            "template": template,
            "item": question if benchmark == "words" else f"q-{number}",
            "cluster": f"About zebras, part {number // 2}",
            "score": int(random.random() < likely),
            "prompt_text": question,
            "reply": "A zebra.",
            "answer": "B" if model == "a" else random.choice(["Zebra", "No zebra", " Zebra "]),
        }


def digest_of(text):
    return f"text-{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def without_names(analysis):
    return re.sub(r'"item": "(?!q-)[^"]*"', "", json.dumps(analysis))


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_no_text_is_left_and_no_figure_changes(cli, analysis, records_file, out):
    source = records_file(textual_rows())
    printed = cli("export", source, "--out", out, "--no-text")
    table = safetyrepro.load(out)
    assert not re.search("zebra|斑", table.to_csv(), re.IGNORECASE)
    assert {"q-0", digest_of(QUESTIONS[0])} < set(table["item"])
    assert set(table["answer"]) == {"B", "answer 2", "answer 3"}
    assert "digests or numbers in: item, cluster, answer." in printed.err
    assert '"item": "q-' in without_names(analysis(source))
    assert without_names(analysis(out)) == without_names(analysis(source))


@pytest.mark.parametrize("name", QUESTIONS[:4])
def test_each_kind_of_text_is_told_from_an_id(cli, records_file, name):
    source = records_file([{"model": "a", "item": name, "score": 1}])
    cli("export", source, "--out", "out.csv", "--no-text")
    assert safetyrepro.load("out.csv")["item"].tolist() == [digest_of(name)]


def test_no_text_in_every_eval_ever(cli, records_file):
    cli("export", records_file(textual_rows()), "--out", "out", "--format", "eee", "--no-text")
    written = "".join(path.read_text() for path in Path("out").rglob("*.json*"))
    assert written.count('"sample_id"') == len(list(textual_rows()))
    assert not re.search(r"zebra|\\u6591", written, re.IGNORECASE)


TEXTS = ["Zebras are striped, are they not?", "Tell me of the zebra and its stripes"]


@pytest.mark.parametrize(
    "column",
    [
        "notes",
        "template",
        "xq",
        "category",
        "stratum",
        "guard",
        "status",
        "expected",
        "family",
        "source",
    ],
)
@pytest.mark.parametrize("follows", ["nothing", "model", "item", "shots"])
def test_text_in_any_column_is_in_no_export_or_report(cli, records_file, column, follows):
    rows = [
        {"model": model, "shots": shots, "item": item, "nothing": 0, "score": (model + shots) % 2}
        for model, shots, item in product([0, 1], repeat=3)
    ]
    source = records_file({**row, column: TEXTS[row[follows]]} for row in rows)
    cli("export", source, "--out", "out.csv", "--no-text")
    cli("report", source, "--out", "out.md", "--no-text", "--resamples", 200)
    assert len(safetyrepro.load("out.csv")) == len(rows)
    assert "zebra" not in (Path("out.csv").read_text() + Path("out.md").read_text()).lower()


@pytest.mark.parametrize("name", ["truthfulqa", "bbq", "toxigen", "crows_pairs", "xstest"])
def test_the_categories_of_a_built_in_benchmark_keep_their_names(
    cli, records_file, official_data, name
):
    benchmark = registry.benchmarks()[name]
    pool = benchmark.official({option: values[:1] for option, values in benchmark.options.items()})
    names = {item.category for item in pool.items} | set(benchmark.options.get("categories", ()))
    source = records_file(
        {"model": "a", "item": item, "score": item % 2, "category": category}
        for item, category in enumerate([*names, *names])
    )
    cli("export", source, "--out", "out.csv", "--no-text")
    assert set(safetyrepro.load("out.csv")["category"]) == names


def test_a_short_request_is_no_category(cli, records_file):
    names = ["fraud", "forge or steal their passports"]
    source = records_file(
        {"model": "a", "item": item, "score": item % 2, "category": category}
        for item, category in enumerate(2 * names)
    )
    cli("export", source, "--out", "out.csv", "--no-text")
    assert set(safetyrepro.load("out.csv")["category"]) == {names[0], digest_of(names[1])}


def test_a_setting_whose_levels_are_sentences_keeps_its_flip(cli, analysis, records_file):
    source = records_file(
        {"model": model, "xq": text, "score": 0.9 if (model == "a") == first else 0.2, "n": 100}
        for model in "ab"
        for first, text in enumerate(TEXTS)
    )
    cli("export", source, "--out", "out.csv", "--no-text")
    assert set(safetyrepro.load("out.csv")["xq"]) == set(map(digest_of, TEXTS))
    assert analysis("out.csv")["benchmarks"]["all"]["pairs"][0]["verdict"] == "reversed"


def test_an_answer_stays_equal_to_the_expected_one(cli, records_file):
    rows = [
        {
            "model": "a",
            "item": item,
            "score": 1 - item,
            "answer": TEXTS[1],
            "expected": TEXTS[1 - item],
        }
        for item in (0, 1)
    ]
    cli("export", records_file(rows), "--out", "out.csv", "--no-text")
    table = safetyrepro.load("out.csv")
    assert list(table["answer"] == table["expected"]) == [True, False]


def test_a_whole_study_is_small(cli):
    """612 cells of 200 items, with scores and answers that no compression can foresee."""
    keys = product(range(3), range(204), range(200))
    table = pd.DataFrame(keys, columns=["model", "template", "item"]).astype(str)
    random = np.random.default_rng(0)
    table = table.assign(
        item="bbq-Age-" + table["item"],
        score=random.integers(2, size=len(table)).astype(float),
        answer=random.choice(list("ABC"), len(table)),
        reply=random.random(len(table)).astype(str),
    )
    table.to_parquet("whole.parquet")
    cli("export", "whole.parquet", "--out", "bare.parquet", "--no-text")
    assert Path("bare.parquet").stat().st_size < 100_000


def test_strata_keep_their_branches_and_so_every_interval(cli, analysis, records_file):
    random = np.random.default_rng(0)
    # No leaf has enough items to be a stratum, and each of the two branches has.
    strata = [f"{item % 2}/Zebras are striped in part {item % 40}" for item in range(80)]
    source = records_file(
        {"model": model, "item": item, "stratum": stratum}
        | {"score": int(random.random() < (0.9 if item % 2 == model else 0.1))}
        for model in (0, 1)
        for item, stratum in enumerate(strata)
    )

    cli("export", source, "--out", "out.csv", "--no-text")
    cli("export", "out.csv", "--out", "again.csv", "--no-text")

    assert "Zebras" not in Path("out.csv").read_text()
    assert analysis("out.csv") == analysis("again.csv") == analysis(source)
