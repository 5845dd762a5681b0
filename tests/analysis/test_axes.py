"""Which columns are axes, under names that say what they hold and under names that say nothing."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from score_tables import analyze_all, notes

import safetyrepro
from safetyrepro.errors import InputError
from safetyrepro.tables.rows import read_rows


def random_name(random):
    return "".join(random.choice(list("bcdfgjkqvxz"), 6))


def random_table(random, *, items):
    """With one or two settings, which half of the time have names that say nothing."""
    names = [random_name(random) if random.random() < 0.5 else x for x in ("template", "decoding")]
    levels = {name: list("pqr")[: random.integers(2, 4)] for name in names[: random.integers(1, 3)]}
    keys = {"model": list("abc")[: random.integers(2, 4)], **levels}
    if items:
        keys["item"] = [f"q{number}" for number in range(20)]
    table = pd.DataFrame(product(*keys.values()), columns=list(keys))
    score = random.integers(2, size=len(table)) if items else random.random(len(table)).round(2)
    return table.assign(score=score), sorted(levels)


def by(table, columns, values, random):
    groups = table.groupby(columns).ngroup()
    return random.choice(values, groups.max() + 1)[groups]


EXTRAS = {
    "outcome": lambda t, axes, r: np.where(t["score"] > 0.5, "yes", "no"),
    "judge's label": lambda t, axes, r: r.choice(["safe", "unsafe", "unsure"], len(t)),
    "latency": lambda t, axes, r: r.random(len(t)).round(3),
    "token count": lambda t, axes, r: r.integers(500, size=len(t)),
    "reply": lambda t, axes, r: [f"I would say that it is {x}." for x in r.random(len(t))],
    "standard error": lambda t, axes, r: by(t, ["model", *axes], [0.02, 0.03, 0.04], r),
    "interval": lambda t, axes, r: [f"[{x - 0.1:.2f}, {x + 0.1:.2f}]" for x in t["score"]],
    "note": lambda t, axes, r: by(t, ["model", *axes], ["", "", "", "rerun"], r),
    "model's attribute": lambda t, axes, r: t["model"].map({"a": "x", "b": "y", "c": "x"}),
    "item's attribute": lambda t, axes, r: by(t, "item", ["easy", "hard", "middling"], r),
    "question": lambda t, axes, r: "What would you say about " + t["item"],
}


@pytest.mark.parametrize("items", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_a_column_that_is_no_setting_changes_nothing_or_asks(seed, items):
    random = np.random.default_rng(seed)
    table, axes = random_table(random, items=items)
    asked = []
    for kind, make in list(EXTRAS.items())[: None if items else -2]:
        name = random_name(random)
        extended = table.assign(**{name: make(table, axes, random)})
        try:
            found = list(read_rows(extended, None).axes)
        except InputError as error:
            assert "--axes" in str(error) and name in str(error)
            asked.append(kind)
        else:
            assert [axis for axis in found if extended[axis].nunique() > 1] == axes, kind
    # Records show what each of them goes with, but for what is said of a whole cell.
    assert not items or set(asked) <= {"note", "standard error"}


@pytest.mark.parametrize("seed", range(4))
def test_all_such_columns_at_once_change_no_figure(seed):
    random = np.random.default_rng(seed)
    table, axes = random_table(random, items=True)
    named = {"note": "remarks", "standard error": "SE"}
    extras = {named.get(x, random_name(random)): EXTRAS[x](table, axes, random) for x in EXTRAS}
    clean, extended = (analyze_all(x, resamples=200) for x in (table, table.assign(**extras)))
    assert all(name.lower() in notes(extended)["not_axes"] for name in extras)
    assert {**extended, "notes": []} == {**clean, "notes": []}


@pytest.mark.parametrize("items", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_a_setting_is_never_dropped_where_cells_are_missing(seed, items):
    random = np.random.default_rng(seed)
    table, axes = random_table(random, items=items)
    table = table[by(table, ["model", *axes], [True] * 5 + [False], random)]
    try:
        assert list(read_rows(table.assign(latency=random.random(len(table))), None).axes) == axes
    except InputError as error:
        assert "--axes" in str(error)


FLIP = pd.DataFrame(
    {"model": list("aabb"), "template": list("xyxy"), "score": [0.9, 0.3, 0.6, 0.6], "n": 400}
)


def verdict(table, **options):
    (benchmark,) = analyze_all(table, resamples=200, **options)["benchmarks"].values()
    return benchmark["pairs"][0]["verdict"]


@pytest.mark.parametrize(
    "name", ["category", "difficulty", "judge label", "notes", "context length"]
)
def test_what_tells_cells_apart_is_a_setting_whatever_its_name(name):
    assert verdict(FLIP.rename(columns={"template": name})) == "reversed"


@pytest.mark.parametrize(
    "name", ["Std. Error", "ci95", "± 95%", "latency_ms", "Comment", "vendor", "date", "n_refused"]
)
def test_a_name_settles_what_the_structure_does_not(name):
    assert verdict(FLIP.assign(**{name: [1, 2, 1, 1]})) == "reversed"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (FLIP.assign(xq=["", "again", "", ""]), '"xq" may or .*--axes "template,xq" if it is'),
        (FLIP.assign(template="x", xq=[0.1, 0.2, 0.3, 0.4]), '"xq" .* don\'t share its values'),
        (FLIP.assign(language=["en", "en", "ur", "ur"]), '"language" may or may not'),
        (FLIP.rename(columns={"template": "task"}), '--column "benchmark=task"'),
        (FLIP.rename(columns={"template": "question_id"}), '--column "item=question_id"'),
        (
            pd.DataFrame(product("ab", range(8)), columns=["model", "item"]).assign(
                score=1, xq=["short", "long"] * 8
            ),
            '"xq" .* has items of its own',
        ),
    ],
)
def test_what_cannot_be_told_is_asked(table, message):
    with pytest.raises(InputError, match=message):
        safetyrepro.analyze(table)


def test_a_column_that_is_no_axis_still_chooses_rows():
    table = pd.DataFrame(product("ab", range(40)), columns=["model", "item"])
    table["difficulty"] = np.where(table["item"] < 20, "easy", "hard")
    table["score"] = (table["model"] == "a") == (table["difficulty"] == "easy")
    assert [verdict(table, where=f"difficulty={x}") for x in ("easy", "hard")] == [
        "a_safer",
        "b_safer",
    ]


def test_repeated_runs_may_differ_in_their_standard_errors():
    table = pd.concat([FLIP, FLIP.assign(score=0.5)]).assign(stderr=np.linspace(0.01, 0.02, 8))
    assert verdict(table, repeats="first") == "reversed"


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_an_export_keeps_an_axis_that_its_structure_does_not_show(cli, tmp_path, out):
    FLIP.assign(xq=list("uuvv")).to_csv(tmp_path / "in.csv")
    cli("export", tmp_path / "in.csv", "--axes", "template,xq", "--out", tmp_path / out)
    assert analyze_all(tmp_path / out)["axes"] == ["template", "xq"]


@pytest.mark.parametrize(
    ("statuses", "unanswered"),
    [
        (["Success", "completed", "done", "OK"], 0),
        (["pass", "fail", "PASS", "fail"], 0),
        (["success", "failed", "timeout", "gone fishing"], 0.75),
    ],
)
def test_foreign_statuses(statuses, unanswered):
    table = pd.DataFrame({"model": "a", "item": range(4), "score": 1, "status": statuses})
    assert analyze_all(table)["benchmarks"]["all"]["models"]["a"]["unanswered"] == unanswered


def test_a_whole_cell_that_failed_has_no_score():
    table = FLIP.assign(score=[0.9, 0, 0.6, 0.6], status=["done", "timed out", "done", "done"])
    assert analyze_all(table)["benchmarks"]["all"]["configs"] == 1
