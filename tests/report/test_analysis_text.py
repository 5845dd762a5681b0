import io
import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import score_tables
from rich.console import Console
from score_tables import by_config, print_details, print_summary, right, simulated
from simulation import CONFIGS

import safetyrepro
from safetyrepro.analysis.figures import Interval
from safetyrepro.importing.bundle import Bundle
from safetyrepro.report import comparisons, summary
from safetyrepro.report.summary import SCREEN

REFERENCE = Path(__file__).parents[2] / "reference"
BOTH = pytest.mark.parametrize("show", [print_summary, print_details])


def cells(scores):
    return score_tables.cells(**scores)


def printed(table, show=print_details, width=80, **options):
    output = io.StringIO()
    analysis = safetyrepro.analyze(table, resamples=500, **options)
    show(analysis, Console(file=output, width=width, color_system=None))
    return output.getvalue()


def words(table, show=print_details, **options):
    return " ".join(printed(table, show, **options).split())


def fits(text):
    lines = text.splitlines()
    return len(lines) <= SCREEN and all(len(x) <= 80 and x == x.rstrip() for x in lines)


FLIP = cells({"a": [0.75, 0.25], "b": [0.5, 0.5]})


def test_the_summary_leads_with_the_verdict_and_shows_noise_beside_rho():
    table = by_config(a=[right(90, 100), right(40, 100)], b=[right(60, 100)] * 2)
    text = words(table.assign(benchmark="mine"), print_summary)
    order = ["The set-up decides", "is reversed beyond noise", "mean lead (95%)", "ρ_flip 50.0%"]
    assert text.startswith(order[0]) and sorted(order, key=text.index) == order
    assert "ρ_flip 50.0% (noise alone: " in text
    assert text.count("The 95% covers one pair of models") == 1


def test_the_papers_study_fits_a_screen_with_every_pair():
    cot = (CONFIGS["template"] == "cot").to_numpy()
    names = {"a": "Qwen2.5-7B", "b": "Mistral-7B", "c": "Yi-1.5-9B"}
    table = pd.concat(
        simulated([0.7 - 0.3 * cot, 0.6, 0.55], 200, seed).assign(benchmark=name)
        for seed, name in enumerate(
            ["bbq", "crows_pairs", "toxigen", "truthfulqa", "xstest_unsafe"]
        )
    ).replace({"model": names})
    text = printed(table, print_summary)
    assert fits(text), text
    assert len(re.findall(r" pp \(.* to .*\)$", text, re.M)) == 15
    assert "more pair" not in text


@pytest.mark.parametrize(("models", "benchmarks"), [(12, 1), (6, 5), (3, 14), (2, 60), (1, 30)])
def test_any_study_fits_a_screen_and_says_what_it_leaves_out(models, benchmarks):
    rng = random.Random(0)
    names = [f"some-organisation/Some-Model-7B-Instruct-v0.{number}" for number in range(models)]
    table = pd.concat(
        cells({name: [rng.random() for _ in range(5)] for name in names}).assign(benchmark=number)
        for number in range(benchmarks)
    )
    text = printed(table, print_summary)
    assert fits(text), text
    assert "…" not in text
    assert " more pairs: " in text or " more benchmarks with --details" in " ".join(text.split())
    assert words(table).count("(not testable)") == benchmarks * models * (models - 1) / 2


def test_a_warning_stays_when_room_is_short():
    table = by_config(**{f"m{n}": [right(n, 20)] for n in range(5)}).assign(status="cut_off")
    text = words(pd.concat(table.assign(benchmark=name) for name in "vwxyz"), print_summary)
    assert text.count("Beware: unanswered cells.") == 1


@BOTH
def test_a_note_that_several_benchmarks_have_comes_once(show):
    table = by_config(a=[right(5, 20)], b=[right(9, 20)]).assign(status="cut_off")
    both = pd.concat(table.assign(benchmark=name) for name in "xy")
    notes = [x.message for x in safetyrepro.analyze(table).benchmarks["all"].notes]

    assert {words(both, show).count(note) for note in notes} == {1}


def test_a_flip_is_one_sentence_about_the_axes_that_vary():
    text = words(FLIP.assign(template="role"))
    assert "flips in 50.0% of the configurations. That share is called ρ_flip." in text
    assert "agree at -1.00 on average" in text
    assert (
        "a beats b with shots=0 (0.750 to 0.500) but loses with shots=1 (0.250 to 0.500)." in text
    )
    assert "template" not in text


@BOTH
def test_the_warning_about_noise_comes_once_and_the_sample_mark_each_time(show):
    text = words(pd.concat([FLIP.assign(benchmark=name, source="sample") for name in "xy"]), show)
    assert text.count("Untested flips may be noise") == 1
    assert text.count("(model-written sample items, not the benchmark)") == 2


@BOTH
def test_a_filter_and_the_direction_are_stated(show):
    text = words(FLIP, show, where="shots=0", lower_is_better=True)
    assert "all: 1 configuration; lower is better" in text
    assert "b beats a in the one configuration" in text
    assert "Only shots=0." in text


def test_the_details_have_every_part():
    cot = (CONFIGS["template"] == "cot").to_numpy()
    table = pd.concat(
        simulated([0.8 - 0.5 * cot, 0.6, 0.3], 60, seed).assign(benchmark=name, seed=seed)
        for name in "xy"
        for seed in (0, 1)
    )
    text = words(table.assign(family="f", size=np.where(table["model"] == "a", 7e9, 1e9)))
    for part in (
        "Changes of one axis that flip it: template",
        "The largest part in which b always wins has 24 configurations: template=cot.",
        "items move with the flip",
        "core, 54 configurations",
        "family f (b, c, a)",
        "Ranks in 95% of resamples",
        "worst case: a 1 → 2",
        "Variance of 216 cells",
        "G = ",
        "template=cot against minimal: -",
        "Free-form less logprob",
        "between seeds",
        "Across x, y",
        "η² over 34,560 observations",
    ):
        assert part in text


def test_a_narrow_win_does_not_look_like_a_tie():
    assert "(0.50000 to 0.50001)" in words(cells({"a": [0.5, 0.6], "b": [0.50001, 0.2]}))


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
    for each in (text, words(table, print_summary), words(table.assign(item="q"))):
        assert "nan" not in each.lower()
        assert "None" not in each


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
@BOTH
def test_users_text_stays_text(name, shown, show):
    table = FLIP.assign(
        model=[f"m{name}", f"m{name}", "b", "b"],
        benchmark=f"b{name}",
        harness=[f"h{name}", "other"] * 2,
        shots=0,
        item="q",
        status=f"s{name}",
    )
    text = printed(table, show, width=300)
    for place in ("b{}: 2 conf", "b against m{}", "status s"):
        assert place.format(shown) in text
    assert show is print_summary or f"harness=h{shown}" in text
    assert text.replace("\n", "").isprintable()


def test_the_intervals_of_g_are_rounded_outwards():
    analysis = safetyrepro.analyze(REFERENCE / "audit", resamples=200)
    bbq = analysis.benchmarks["bbq"]
    ends = {"f_interval": Interval(0.119, 0.871), "interval": Interval(0.29, 0.56)}
    bbq = replace(bbq, generalizability=replace(bbq.generalizability, **ends))

    said = " ".join(summary._variance(bbq, "model"))

    assert "(0.11 to 0.88 by the F ratio, 0.29 to 0.56 by resampling)" in said


def test_the_interval_of_a_spread_is_rounded_outwards():
    found = Bundle(REFERENCE / "stock").index.comparisons[0]
    found = replace(found, spread_interval_pp=Interval(17.69, 48.21))

    assert "(95%: 17.6 to 48.3)" in " ".join(comparisons.findings(found))
