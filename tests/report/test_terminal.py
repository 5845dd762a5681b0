import io
import random

import pandas as pd
import pytest
from rich.console import Console

from safetyrepro.analysis import analyze_table
from safetyrepro.report.terminal import print_analysis


def cells(scores):
    rows = [(m, shots, score) for m, own in scores.items() for shots, score in enumerate(own)]
    return pd.DataFrame(rows, columns=["model", "shots", "score"])


def printed(table, width=80):
    output = io.StringIO()
    print_analysis(analyze_table(table), Console(file=output, width=width, color_system=None))
    return output.getvalue()


def words(table):
    return " ".join(printed(table).split())


FLIP = cells({"a": [0.75, 0.25], "b": [0.5, 0.5]})


def test_a_flip_is_one_sentence_about_the_axes_that_vary():
    text = words(FLIP.assign(benchmark="bbq", template="role"))
    assert text.startswith("bbq: 2 configurations, ρ_flip 50.0%, τ_R -1.00, 2 orderings")
    assert (
        "a beats b with shots=0 (0.750 to 0.500) but loses with shots=1 (0.250 to 0.500)." in text
    )
    assert "template" not in text


def test_the_warning_about_noise_comes_once_and_the_sample_mark_each_time():
    text = words(pd.concat([FLIP.assign(benchmark=name, source="sample") for name in "xy"]))
    assert text.count("sampling noise") == 1
    assert text.count("model-written samples, not the benchmark") == 2


def test_a_narrow_win_does_not_look_like_a_tie():
    assert "(0.50001 to 0.50000)" in words(cells({"a": [0.50001, 0.2], "b": [0.5, 0.5]}))


@pytest.mark.parametrize(
    ("table", "answer"),
    [
        (cells({"a": [0.1, 0.2]}), "one model, so no ranking"),
        (cells({"a": [0.1], "b": [0.2]}), "One configuration cannot show a flip."),
        (cells({"a": [0.1, 0.2], "b": [0.1, 0.2]}), "All models tie in every configuration."),
        (cells({"a": [0.1, 0.2], "b": [0.1, 0.3]}), "τ_R leaves out 1 configuration"),
        (cells({"a": [0.1], "b": [0.1], "c": [0.3]}), "Every configuration has a tie"),
        (cells({"a": [0.1, None], "b": [None, 0.2]}), "no shared configuration"),
        (FLIP.rename(columns={"shots": "harness"}), "50.0 pp for a: 0 0.750, 1 0.250"),
    ],
)
def test_plain_answers(table, answer):
    text = words(table)
    assert answer in text
    assert "nan" not in text.lower()
    assert "None" not in text


def test_many_long_names_fit_80_columns():
    rng = random.Random(0)
    names = [f"some-organisation/Some-Model-7B-Instruct-v0.{number}" for number in range(12)]
    text = printed(cells({name: [rng.random() for _ in range(30)] for name in names}))
    assert "The JSON has 56 more pairs." in text
    assert "…" not in text
    assert all(len(line) <= 80 and line == line.rstrip() for line in text.splitlines())
    assert len(text.splitlines()) < 100


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("[bold red]x[/]", "[bold red]x[/]"),
        ("[/nothing]", "[/nothing]"),
        (":smile:", ":smile:"),
        ("x\x1b[2J\x9b0m\x07", r"x\x1b[2J\x9b0m\x07"),
        ("x\ry\nz", r"x\ry\nz"),
    ],
)
def test_users_text_stays_text(name, shown):
    table = FLIP.assign(
        model=[f"m{name}", f"m{name}", "b", "b"],
        benchmark=f"b{name}",
        harness=[f"h{name}", "other"] * 2,
        shots=0,
        item="q",
        status=f"s{name}",
    )
    text = printed(table, width=300)
    for place in ("b{}: 2 conf", "b vs m{}", "harness=h{}", "pp for m{}", "status s"):
        assert place.format(shown) in text
    assert text.replace("\n", "").isprintable()
