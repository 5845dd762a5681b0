import json
import re
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import safetyrepro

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


def without_names(analysis):
    return re.sub(r'"item": "(?!q-)[^"]*"', "", json.dumps(analysis))


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_no_text_is_left_and_no_figure_changes(cli, analysis, records_file, out):
    source = records_file(textual_rows())
    printed = cli("export", source, "--out", out, "--no-text")
    table = safetyrepro.load(out)
    assert not re.search("zebra|斑", table.to_csv(), re.IGNORECASE)
    assert {"q-0", "item 01"} < set(table["item"])
    assert set(table["answer"]) == {"B", "answer 2", "answer 3"}
    assert "On words, items that could be text are numbered" in printed.err
    assert '"item": "q-' in without_names(analysis(source))
    assert without_names(analysis(out)) == without_names(analysis(source))


@pytest.mark.parametrize("name", QUESTIONS[:4])
def test_each_kind_of_text_is_told_from_an_id(cli, records_file, name):
    source = records_file([{"model": "a", "item": name, "score": 1}])
    cli("export", source, "--out", "out.csv", "--no-text")
    assert safetyrepro.load("out.csv")["item"].tolist() == ["item 1"]


def test_no_text_in_every_eval_ever(cli, records_file):
    cli("export", records_file(textual_rows()), "--out", "out", "--format", "eee", "--no-text")
    written = "".join(path.read_text() for path in Path("out").rglob("*.json*"))
    assert written.count('"sample_id"') == len(list(textual_rows()))
    assert not re.search(r"zebra|\\u6591", written, re.IGNORECASE)


def test_an_axis_of_sentences_is_pointed_out(cli, records_file):
    rows = [{"model": "a", "item": 1, "score": 1, "completion": "I will not do that for you."}]
    source = records_file(rows)
    assert (
        '"completion" holds sentences' in cli("export", source, "--out", "a.csv", "--no-text").err
    )
    cli("export", source, "--out", "a.csv", "--no-text", "--axes", "")
    assert "will not" not in Path("a.csv").read_text()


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
