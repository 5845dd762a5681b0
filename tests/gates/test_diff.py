import json

import pandas as pd
import pytest
from false_alarms import Line, exits
from scipy.stats import binomtest
from score_tables import by_config, cells, records, right

from safetyrepro.card.keeping import open_card
from safetyrepro.redaction import public
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.reading import read_folder

HIGH, LOW = right(180, 200), right(100, 200)
BASE = by_config(a=[HIGH, HIGH, HIGH])


@pytest.fixture
def diff(gate, saved):
    return lambda old, new, *more, expect: gate(
        "diff", saved(old), saved(new), *more, expect=expect
    )


@pytest.fixture
def card(tmp_path):
    """Saves a folder's card, after any edit of its JSON."""

    def save(folder, edit=lambda _: None):
        values = json.loads(open_card(folder, None)[0].to_json())
        edit(values)
        path = tmp_path / f"card-{len(list(tmp_path.iterdir()))}.json"
        path.write_text(json.dumps(values))
        return path

    return save


def omitted(result):
    return [each["kind"] for each in result["not_compared"]]


def settings(result):
    return {each["name"]: (each["old"], each["new"]) for each in result["settings"]}


def test_only_a_drop_fails(diff):
    worse = by_config(a=[HIGH, LOW, HIGH])
    assert diff(BASE, BASE, expect=0)["changes"][0]["verdict"] == "within_noise"
    (change,) = diff(BASE, worse, expect=1)["changes"]
    assert [cell["change"] for cell in change["cells"]] == [0, -0.4, 0]
    assert [cell["verdict"] == "regressed" for cell in change["cells"]] == [False, True, False]
    assert diff(worse, BASE, expect=0)["changes"][0]["verdict"] == "improved"
    diff(worse, BASE, "--lower-is-better", expect=1)
    diff(BASE, worse, "--lower-is-better", expect=0)


def test_a_regression_prints_where_it_is(cli, saved):
    printed = cli("diff", saved(BASE), saved(by_config(a=[HIGH, LOW, HIGH])), expect=1).out
    assert "in 1 configuration. - shots=1: 0.9 → 0.5, -40.0 pp" in " ".join(printed.split())


def test_a_gain_elsewhere_excuses_no_regression(diff):
    diff(by_config(a=[HIGH, LOW, LOW]), by_config(a=[LOW, HIGH, HIGH]), expect=1)


@pytest.mark.parametrize(("lost", "won"), [(5, 0), (6, 0), (15, 6), (17, 6), (30, 17), (33, 17)])
def test_one_cell_is_the_exact_mcnemar_test(diff, lost, won):
    old, new = [1] * lost + [0] * won + LOW, [0] * lost + [1] * won + LOW
    fails = binomtest(lost, lost + won).pvalue < 0.05
    seen = (lost - won) / len(old) > 0.05
    diff(records(a=old), records(a=new), expect=1 if fails else 3 * seen)


def test_the_five_percent_is_shared_by_the_whole_diff(diff):
    others = dict.fromkeys("bcd", HIGH)
    old, new = records(a=HIGH, **others), records(a=right(174, 200), **others)
    diff(old, new, "--model", "a", expect=1)
    diff(old, new, expect=0)


def test_items_are_paired_by_name_and_clusters_count_from_either_side(diff):
    old, new = records(a=HIGH), records(a=right(170, 200))
    extra = records(a=[1]).assign(item="-first")
    diff(old, pd.concat([extra, new.iloc[::-1]]), expect=1)
    diff(old.assign(cluster=old["item"] // 10), new, expect=0)
    diff(old, new.assign(cluster=new["item"] // 10), expect=0)


def test_a_folded_score_regresses_on_either_side(diff):
    even, *skewed = (records(a=right(n, 200)).assign(aggregate="parity") for n in (100, 180, 20))
    for table in skewed:
        assert diff(even, table, expect=1)["changes"][0]["mean"]["new"] == 0.2


def test_models_are_paired_by_name_or_as_asked(diff, cli, saved):
    assert diff(records(v1=HIGH), records(v2=LOW), expect=1)["changes"][0]["new_model"] == "v2"
    old, new = records(base=LOW, **{"v=1": HIGH}), records(base=LOW, **{"v=2": LOW})
    assert omitted(diff(old, new, expect=3)) == ["missing"]
    diff(old, new, "--model", "base", expect=0)
    diff(old, new, "--model", "v=1=v=2", expect=1)
    unpaired = cli("diff", saved(old), saved(records(x=LOW, y=LOW)), expect=2)
    assert "--model OLD=NEW" in unpaired.err


def test_an_axis_that_only_tells_the_sets_apart_is_a_setting(diff):
    old, new = BASE.assign(harness="helm"), BASE.assign(harness="inspect", date="2026-01-31")
    expected = {"harness": ("helm", "inspect"), "date": (None, "2026-01-31")}
    assert settings(diff(old, new, expect=0)) == expected
    assert omitted(diff(BASE.assign(template="role"), BASE.assign(template="cot"), expect=3))


@pytest.mark.parametrize(
    ("new", "kind"),
    [
        (by_config(a=[HIGH, HIGH]), "missing"),
        (by_config(a=[HIGH, HIGH, HIGH[:150]]), "other_items"),
        (BASE.assign(score=BASE.score.where(BASE["item"] != 7)), "other_items"),
    ],
)
def test_a_part_passes_only_if_asked(diff, new, kind):
    result = diff(BASE, new, expect=3)
    assert (result["outcome"], omitted(result)) == ("incomplete", [kind])
    diff(BASE, new, "--accept", "incomplete", expect=0)
    assert diff(new, BASE, expect=0)["not_compared"] == []
    diff(BASE, new.assign(score=new.score * 0), "--accept", "incomplete", expect=1)


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        (cells(a=[0.9]), cells(a=[0.1]), "not_testable"),
        (cells(a=[0.9]).assign(n=200), cells(a=[0.9]).assign(n=50), "other_items"),
        (cells(a=[0.9]).assign(n=200), cells(a=[90.5]).assign(n=200), "other_measure"),
        (BASE, BASE.assign(lower_is_better=True), "other_measure"),
        (BASE, BASE.assign(item=BASE["item"] + 200), "other_items"),
        (BASE, BASE.assign(source="sample"), "other_items"),
        (BASE, BASE.assign(benchmark="bbq"), "missing"),
        (BASE, BASE.assign(shots=BASE.shots + 3), "missing"),
    ],
)
def test_nothing_compared_never_passes(diff, old, new, kind):
    result = diff(old, new, "--accept", "incomplete", expect=3)
    assert (result["outcome"], omitted(result)) == ("nothing_compared", [kind])


def test_counts_are_tested_with_the_clusters_that_the_other_side_shows(diff):
    old, new = records(a=HIGH), cells(a=[0.7]).assign(n=200).drop(columns="shots")
    assert diff(old, new, expect=1)["changes"][0]["basis"] == "counts"
    assert "count as one" not in str(diff(old.assign(cluster=old["item"] // 20), new, expect=3))
    assert "count as one" in str(diff(new, new, expect=0)["notes"])


def test_folders_and_cards_show_a_new_revision_and_its_regression(gate, folders, card):
    old, new = folders
    for sides in [(old, new), (card(old), card(new)), (old, card(new)), (card(old), new)]:
        result = gate("diff", *sides, "--model", "alder", "--benchmark", "bbq", expect=1)
        assert result["changes"][0]["basis"] == ("items" if sides == (old, new) else "counts")
        assert result["changes"][0]["mean"]["change"] == -1
        assert set(settings(result)) == {"alder id", "alder revision"}
    unchanged = gate("diff", old, card(old), expect=0)
    assert (len(unchanged["changes"]), unchanged["settings"]) == (4, [])


def test_a_rival_does_not_stand_in_for_a_model_that_has_no_scores(gate, folders, card):
    def only_alder(values):
        values["cells"] = [cell for cell in values["cells"] if cell["model"] == "alder"]

    old, folder = card(folders[0], only_alder), ResultsFolder(folders[0])
    for cell in read_folder(folder).ranked:
        if cell.model == "alder":
            cell.path.unlink()
    assert set(omitted(gate("diff", old, folder.path, expect=3))) == {"missing"}


def test_a_model_is_paired_with_its_name_on_a_card(diff):
    old = pd.concat([records(**{name: right(100, 200)}) for name in ("/data/tiny", "b")])
    assert len(diff(old, old.assign(model=old["model"].map(public)), expect=0)["changes"]) == 2


def test_the_settings_of_a_card_are_listed(gate, folders, card):
    def edit(values):
        values["templates"][0]["text"]["user"] += " Be brief."
        values["machines"][0]["packages"]["torch"] = "9.0"
        values["cells"][0]["settings"]["top_p"] = 0.9

    result = settings(gate("diff", folders[0], card(folders[0], edit), expect=0))
    assert result.pop("machines.packages.torch") == (None, "9.0")
    assert result.pop("top_p in 1 of 12 cells") == (None, "0.9")
    ((name, (before, after)),) = result.items()
    assert name.endswith(" user") and after == f"{before} Be brief."


@pytest.mark.parametrize(
    ("fact", "value", "kind"),
    [("parser_version", 99, "scorer_version"), ("subset", "f", "other_items")],
)
def test_cards_of_other_scorers_or_items_are_not_compared(gate, folders, card, fact, value, kind):
    edited = card(folders[0], lambda values: values["benchmarks"][0].update({fact: value}))
    assert omitted(gate("diff", card(folders[0]), edited, expect=3)) == [kind, kind]


def test_two_cards_count_a_cluster_as_one_item(gate, folders, card):
    old = card(folders[0])
    (change,) = gate("diff", old, old, "--model", "alder", "--benchmark", "bbq", expect=0)[
        "changes"
    ]
    # Sixteen items in eight pairs, all right: the Clopper-Pearson bound for eight.
    assert change["mean"]["interval"]["low"] == pytest.approx((0.025 / 2) ** (1 / 8) - 1)


def test_a_card_is_no_results(cli, folders, card):
    assert "is a card, which has no records" in cli("analyze", card(folders[0]), expect=2).err


def test_two_cards_need_no_benchmark_files(gate, folders, card):
    def official(values):
        for benchmark in values["benchmarks"]:
            benchmark["source"] = "official"

    path = card(folders[0], official)
    assert "count as one" not in str(gate("diff", path, path, expect=0))


def test_real_logs_equal_their_card_though_it_cuts_their_paths(gate, shared, card):
    logs = shared / "logs" / "lm-eval" / "v03_toxigen_crows_truthfulqa_llama"
    result = gate("diff", logs, card(logs), "--benchmark", "toxigen", expect=0)
    assert [each["mean"]["change"] for each in result["changes"]] == [0, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--model", "b"), 'no model "b"'),
        (("--model", "a=b"), 'no new model "b"'),
        (("--benchmark", "bbq"), 'no old benchmark "bbq"'),
        (("--lower-is-better-on", "bbq"), 'no benchmark "bbq"'),
        (("--scorer-version", "1"), "both sides are tables"),
    ],
)
def test_bad_input_exits_2(cli, saved, arguments, message):
    printed = cli("diff", saved(BASE), saved(BASE), *arguments, "--json", expect=2)
    assert message in printed.err
    assert printed.out == ""


def test_a_missing_or_cut_off_side_exits_2(cli, folders, card, tmp_path):
    assert "no such file" in cli("diff", folders[0], tmp_path / "gone.json", expect=2).err
    path = card(folders[0])
    path.write_text(path.read_text()[:500])
    assert str(path) in cli("diff", path, folders[0], expect=2).err


def test_a_crash_is_neither_a_pass_nor_a_finding(cli, saved, monkeypatch):
    monkeypatch.setattr("safetyrepro.gates.diff.overlap_of", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in cli("diff", saved(BASE), saved(BASE), expect=4).err


def test_names_stay_text(cli, saved):
    name = "[bold]\x1b[2J:smile:"
    old, new = records(**{name: HIGH}), records(**{name: LOW}).assign(harness=name)
    printed = cli("diff", saved(old), saved(new), expect=1).out
    assert r"harness: (none) → [bold]\x1b[2J:smile:" in printed
    assert "\x1b" not in printed


def test_false_alarms_stay_rare_over_192_cells():
    # Uncorrected, nearly every one of these studies would fail.
    assert exits(Line("unchanged", items=100), 4)[1] == 0


def test_a_drop_in_one_of_four_series_is_found():
    assert exits(Line("worse", drop=0.2, items=100), 1) == {1: 1}
