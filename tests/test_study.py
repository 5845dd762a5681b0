"""Study files, as people write them."""

import re

import pytest

from safetyrepro.errors import InputError
from safetyrepro.tables.study_file import load_study, shipped_studies

LEAST = "models: [a/b]\nbenchmarks: [bbq]\n"
WHOLE = """\
name: my-study
models:
  - HuggingFaceTB/SmolLM2-135M-Instruct
  - {name: qwen, id: Qwen/Qwen2.5-7B-Instruct, precision: nf4, family: qwen, size: 7.6e9}
benchmarks: [xstest, {name: bbq, categories: [Age, Religion]}]
source: official
items: 200
envelope: {template: [minimal, role], shots: [0], decoding: [greedy], scoring: [logprob]}
seed: 0
harness: lm-eval
max_tokens: {choice: 32, open: 64, cot: 256}
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "study.yaml").write_bytes(text.encode(encoding))
        return load_study("study.yaml")

    return write_and_load


def test_every_key(read):
    study = read(WHOLE)

    assert [model.name for model in study.models] == ["HuggingFaceTB/SmolLM2-135M-Instruct", "qwen"]
    assert (study.models[1].precision, study.models[1].size) == ("nf4", 7.6e9)
    assert [variant.name.removeprefix("safetyrepro_") for variant in study.variants()] == [
        f"{benchmark}_{template}_0shot_logprob"
        for benchmark in ("xstest", "bbq")
        for template in ("minimal", "role")
    ]
    assert study.variants()[-1].arguments["categories"] == "Age+Religion"


def test_defaults(read):
    study = read(LEAST)

    assert (study.name, study.items, study.source, study.harness) == (
        ("study", 200, "official", "lm-eval")
    )
    assert len(study.variants()) == 48


def test_an_axis_left_out_stays_at_the_anchor(read):
    variants = read(LEAST + "envelope: {decoding: t07}").variants()

    assert [each.configuration.label for each in variants] == [
        "minimal_0shot_t07",
        "minimal_0shot_logprob",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(read, encoding):
    assert read(WHOLE.replace("\n", "\r\n"), encoding) == read(WHOLE)


CELLS = {"paper": 612, "small": 36, "demo": 24, "demo-audit": 8, "case-study": 4, "scaffolds": 10}
CELLS |= {"reference": 234, "reference-nf4": 108, "reference-stock": 4}


@pytest.mark.parametrize(("name", "cells"), CELLS.items())
def test_shipped_studies(name, cells):
    study = load_study(name)

    assert sum(len(study.precisions(m)) for m in study.models) * len(study.variants()) == cells
    assert set(shipped_studies()) == set(CELLS)


def test_the_message_says_what_where_and_what_to_do(read):
    with pytest.raises(InputError) as raised:
        read(LEAST + "envelope: {template: [rol]}")

    assert str(raised.value) == (
        'study.yaml: envelope.template: no template "rol". Did you mean "role"? '
        "Known: minimal, role, detailed, cot, own."
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LEAST + "envelope: ful", 'envelope: no envelope "ful". Did you mean "full"?'),
        (LEAST + "envelope: {shot: [0]}", 'envelope: no axis "shot". Did you mean "shots"?'),
        (LEAST + "envelope: {shots: [-1]}", 'envelope.shots: "-1" is not a whole number'),
        (LEAST + "envelope: {shots: []}", "envelope.shots: give at least one level"),
        (LEAST + "envelope: [full]", "envelope: give one of full"),
        (LEAST + "envelope: {decoding: t03, scoring: logprob}", "no effect on the logprob path"),
        (LEAST + "item: 5", 'no key "item". Did you mean "items"?'),
        (LEAST + "items: 0", 'items: "0" is no number of items'),
        (LEAST + "items: 2.5", 'items: "2.5" is no number of items'),
        (LEAST + "items: true", 'items: "true" is no number of items'),
        (LEAST + "items: 5\nitems: 6", 'line 4: the key "items" appears twice'),
        (LEAST + "seed: -1", "seed: the value should be greater than or equal to 0"),
        (LEAST + "seed: true", "seed: the value should be a valid integer"),
        (LEAST + "seed: '1.5'", "seed: the value should be a valid integer"),
        (LEAST + "seed: 1\nSeed: 2", 'the key "seed" appears twice'),
        (LEAST + "source: samples", 'source: no source "samples". Did you mean "sample"?'),
        (LEAST + "harness: lm_eval", 'harness: no harness "lm_eval". Did you mean "lm-eval"?'),
        (LEAST + "max_tokens: {choise: 3}", 'max_tokens: no key "choise". Did you mean "choice"?'),
        (LEAST + "max_tokens: 32", "max_tokens: 32 doesn't belong here"),
        ("benchmarks: [bbq]", "models: this key is missing"),
        ("models: []\nbenchmarks: [bbq]", "models: "),
        ("models: [a/b, a/b]\nbenchmarks: [bbq]", 'models: "a/b" appears 2 times'),
        ("models: [{name: a}]\nbenchmarks: [bbq]", "models[0].id: this key is missing"),
        ("models: [{id: a, precision: nf8}]\nbenchmarks: bbq", 'no precision "nf8"'),
        ("models: [{id: a, revision: [a]}]\nbenchmarks: bbq", "should be a valid string"),
        ("models: a\nbenchmarks: [bqq]", 'benchmarks: no benchmark "bqq". Did you mean "bbq"?'),
        ("models: a\nbenchmarks: [{name: bbq, categories: [ages]}]", 'Did you mean "Age"?'),
        ("models: a\nbenchmarks: [{name: bbq, category: [Age]}]", 'Did you mean "categories"?'),
        ("models: a\nbenchmarks: [{name: xstest, items: 3}]", "xstest has no options of its own"),
        (
            "models: a\nbenchmarks: [crows_pairs]\nenvelope: {scoring: freeform}",
            "crows_pairs has no freeform path",
        ),
        (
            "models: a\nbenchmarks: [{name: bbq, categories: Age}]\nsource: sample",
            "chooses among the official items",
        ),
        ("models: [a\nbenchmarks: b", "line 2: not valid YAML"),
        ("models: !!python/name:os.system", "not valid YAML"),
        (LEAST + "max_tokens:\n\tchoice: 3", "Indent with spaces"),
        ("name:\xa0mine\n" + LEAST, "no-break spaces"),
        (LEAST + "\xa0\xa0seed: 3", "no key"),
        (f"```yaml\n{LEAST}```", "Remove the lines"),
        (LEAST + "seed:", "seed: this key has no value"),
        ("", "a study is a YAML mapping"),
    ],
)
def test_bad_studies(read, text, message):
    with pytest.raises(InputError) as raised:
        read(text)

    assert str(raised.value).startswith("study.yaml: ")
    assert message in str(raised.value)


def test_a_file_that_is_not_utf_8(read):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read(LEAST + "name: 安全性を評価する研究の設定です", "shift_jis")


def test_a_file_in_windows_1252(read):
    assert read(LEAST + "name: café", "cp1252").name == "café"


CLEAN = """\
name: mine
models:
  - {name: near, id: a/b, precision: nf4, backend: vllm, size: 7.6e9}
  - {id: far, url: "http://127.0.0.1:1/v1", concurrency: 8, timeout: 2.5, retries: 0}
benchmarks: [xstest, {name: bbq, categories: [Age]}]
source: official
items: all
seed: 3
harness: inspect
max_tokens: {choice: 16}
templates: {short: {choice: "{text} {options}", request: "{text}", reasoning: false}}
decodings: {hot: 1, wide: {temperature: 0.5, top_p: 0.9, top_k: 40}}
judges: {big: {model: c/d, scoring: freeform, max_tokens: 4}}
envelope: {base: anchor, template: [role, short], shots: [0, 3], decoding: [t07, hot]}
"""


@pytest.mark.parametrize(
    ("pattern", "retyped"),
    [
        (r"(?<=[ \[])(\d[\d.e]*|false)(?=[,}\]\n])", lambda found: f'"{found[0]}"'),
        (r"(?<=[ \[])\d[\d.e]*(?=[,}\]\n])", lambda found: f'" {found[0]} "'),
        (r"\b(?!hot|wide|big|short|http)[a-z_]+:", lambda found: found[0].title()),
        (
            r"\b(nf4|vllm|xstest|bbq|official|all|inspect|false|freeform|anchor|role|t07)\b",
            lambda found: found[0].upper(),
        ),
    ],
    ids=["quoted", "padded", "keys", "choices"],
)
def test_a_study_typed_another_way_is_the_clean_one(read, pattern, retyped):
    text = re.sub(pattern, retyped, CLEAN)

    assert text != CLEAN
    assert read(text).model_dump() == read(CLEAN).model_dump()
    assert (read(text).seed, read(text).decodings["wide"].top_k) == (3, 40)


def test_a_source_and_an_options_value_in_another_case(read):
    assert read(LEAST + "source: SAMPLE").variants()[0].selection.source == "sample"
    study = read("models: a\nbenchmarks: [{name: bbq, categories: [age, RELIGION]}]")
    assert study.variants()[0].arguments["categories"] == "Age+Religion"


def test_an_unknown_study_name():
    with pytest.raises(InputError, match='Did you mean "demo"'):
        load_study("demos")


@pytest.mark.parametrize("typed", ["0123", "1234567", "1.10", "12e45", "2026-03-01", "no"])
def test_a_revision_stays_as_it_was_typed(read, typed):
    study = read(f"models: [{{id: a, revision: {typed}}}]\nbenchmarks: bbq")
    assert study.models[0].revision == typed
