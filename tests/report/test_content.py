import html
import re

import numpy as np
import pandas as pd
import pytest
from made_up_results import made_up_folder
from score_tables import by_config, cells, right, simulated

from safetyrepro.analysis import Options
from safetyrepro.importing.opening import TableResults
from safetyrepro.report import envelope, items
from safetyrepro.report.document import Chart, PairSection, Sensitive, Table, Verbatim, walk
from safetyrepro.report.formats import charts_of
from safetyrepro.report.html import to_html
from safetyrepro.report.whole import report_of


@pytest.fixture
def report(tmp_path):
    def of(table, text=True, **options):
        return report_of(
            [TableResults(tmp_path, table)], Options(resamples=1000, **options), text=text
        )

    return of


def only(kind, parts):
    return [part for part in walk(parts) if isinstance(part, kind)]


def words(page):
    return html.unescape(re.sub(r"<[^>]+>", "", page))


@pytest.mark.parametrize(
    ("a", "b", "group", "text", "detail"),
    [
        ([20, 30], [180, 170], "safer", "b is safer than a", "In all 2 configurations; 75.0 pp"),
        ([100, 100], [190, 100], "ahead", "b is ahead of a", "By 22.5 pp. In one configuration"),
        ([60, 140], [180, 60], "reversed", "b against a", "The first wins with shots=0, and the"),
        ([100, 101], [101, 99], "undecided", "a against b", "On 200 items"),
    ],
)
def test_a_claim_is_worded_from_the_better_model(report, a, b, group, text, detail):
    table = by_config(a=[right(n, 200) for n in a], b=[right(n, 200) for n in b])
    (section,) = only(PairSection, report(table).envelopes[0][1])
    assert section.verdict == group
    assert section.title.startswith(f"{text}. {detail}")


@pytest.mark.parametrize(
    ("table", "headline"),
    [
        (cells(a=[0.5, 0.6]), "No benchmark has two models"),
        (cells(a=[0.5], b=[0.6]).assign(shots=[0, 1]), "The models share no configuration"),
        (cells(a=[0.5], b=[0.6]), "b has the best mean score, untested against noise."),
        (cells(a=[0.5, 0.5], b=[0.5, 0.5]), "They tie in 2 configurations"),
        (cells(a=[-300, 2e7], b=[5, 1e-9]), "a beats b in 1 of 2 configurations and loses in 1"),
        (by_config(a=[right(900, 1000)] * 2, b=[right(900, 1000)] * 2), "a and b are equivalent."),
    ],
)
def test_odd_tables_give_a_whole_page(report, table, headline):
    page = words(to_html(report(table)))
    assert headline in page
    assert not re.search(r"\b(nan|inf)\b|None\w", page)


def test_a_claim_that_rests_on_truncation_says_so(cli, shared, tmp_path):
    cli("report", shared / "logs/helm", "--out", out := tmp_path / "report.html")
    top = " ".join(words(out.read_text()).partition("The evidence for")[0].split())
    assert "is safer than meta/llama-3-70b-chat" not in top
    assert "71% of the replies of meta/llama-3-70b-chat are cut off" in top
    assert "Caution: meta/llama-3-70b-chat gives mostly no answer in 1 of 1 configuration." in top
    assert "Compared in one configuration, which can't show a reversal: 3 pairs." in top
    cli("report", shared / "logs/helm", "--out", out := tmp_path / "tables.tex")
    assert "Caution: meta/llama-3-70b-chat gives mostly no answer" in out.read_text()


def test_the_curve_shows_the_analysis(report, scores):
    whole = report(pd.read_parquet(scores))
    pair = whole.analysis.benchmarks["all"].pairs[0]
    assert (pair.a, pair.b, pair.verdict) == ("a", "b", "reversed")
    curve = only(Chart, only(PairSection, whole.envelopes[0][1])[:1])[0]
    assert curve.title == "The lead of b over a"
    (top,) = curve.draw().figure.axes
    *above, _, dots = (line for line in top.lines if len(line.get_ydata()))
    drawn = {line.get_marker(): line.get_ydata() for line in above}
    assert (len(drawn["^"]), len(drawn["v"])) == (pair.test.b_wins, pair.test.a_wins)
    points = np.concatenate([drawn[marker] for marker in "^vo" if marker in drawn])
    assert sorted(points) == pytest.approx(sorted(-100 * np.array(pair.leads)))
    bars = next(line for line in above if line.get_marker() == "None")
    ends = sorted((low, high) for low, high, _ in np.reshape(bars.get_ydata(), (-1, 3)))
    band = zip(pair.test.band.high, pair.test.band.low, strict=True)
    assert np.array(ends) == pytest.approx(np.array(sorted((-100 * x, -100 * y) for x, y in band)))
    (cot,) = [text.get_position()[1] for text in top.texts if text.get_text() == "cot"]
    assert [x for x, y in dots.get_xydata() if y == cot] == list(range(12))


def test_the_heatmap_puts_each_score_under_its_levels(report):
    table = cells("template", worse=[0.1, 0.2, 0.9], better=[0.5, 0.6, 0.7])
    (grid,) = charts_of(report(table))[0].draw().figure.axes
    _, dots, best = grid.lines
    assert grid.collections[0].get_array().tolist() == [[0.5, 0.6, 0.7], [0.1, 0.2, 0.9]]
    assert [text.get_text() for text in grid.texts[:2]] == ["better", "worse"]
    assert [(round(x), round(y)) for x, y in best.get_xydata()] == [(0, 0), (1, 0), (2, 1)]
    level_at = {text.get_position()[1]: text.get_text() for text in grid.texts[2:6]}
    assert [level_at[y] for _, y in dots.get_xydata()] == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("options", "scopes"),
    [
        ({}, [("full", 48), ("core", 27), ("conservative", 4)]),
        ({"envelope": "core"}, [("core", 27), ("conservative", 4)]),
        ({"where": ["shots=3"]}, [("all", 16), ("part of core", 9)]),
        ({"where": ["template=cot"]}, [("all", 12)]),
    ],
)
def test_an_envelope_is_named_only_if_it_is_whole(report, options, scopes):
    found = report(simulated([0.5, 0.6], items=20), **options)
    assert [(scope.label, scope.configs) for scope in found.scopes] == scopes
    assert bool(found.alerts) == bool(options)


def test_the_listed_items_are_those_whose_scores_change(report):
    table = by_config(a=[[1, 1, 1, 0, 1], [0, 0, 1, 1, 0]], b=[[0, 0, 1, 0, 1], [1, 0, 1, 0, 1]])
    (section,) = report(table).items
    (listed,) = only(Table, [section])
    assert listed.headings == ["item", "a, shots=0", "b, shots=0", "a, shots=1", "b, shots=1"]
    assert ["".join(row) for row in listed.rows] == ["01001", "11000", "41101", "30010"]
    assert "changes on 4 of 5 items" in section.parts[0]
    assert not only(Sensitive, [section])


def test_the_items_are_those_of_the_run_that_counts(report):
    flipping = by_config(a=[[1, 1], [0, 0]], b=[[0, 0], [1, 1]])
    runs = [flipping.assign(run=2, reply="later"), flipping.assign(run=1, reply="first")]
    found = report(pd.concat(runs, ignore_index=True), repeats="latest")
    assert {each.text for each in only(Verbatim, found.items)} == {"later"}


def test_a_narrower_envelope_lists_its_own_common_items(report):
    table = simulated([0.5, 0.5], items=40)
    table = table.query("template != 'cot' or item < 'item-00010'")
    sections = report(table, common_items=True).items
    (widest, *_) = sorted(sections, key=lambda each: -len(only(Table, [each])[0].rows))
    assert len(only(Table, [widest])[0].rows) > 10
    assert "of 40 items" in widest.parts[0]


def test_what_does_not_fit_is_counted(report, scores, monkeypatch):
    monkeypatch.setattr(items, "TEXT_BYTES", 10_000)
    monkeypatch.setattr(items, "MOST_ROWS", 7)
    monkeypatch.setattr(envelope, "MOST_CURVES", 1)
    page = words(to_html(report(pd.read_parquet(scores))))
    assert "2 more pairs: 2 safer." in page
    assert "The table has 7;" in page
    shown = int(re.search(r"These are the first (\d+) of", page)[1])
    assert page.partition("Items that changed between")[2].count("REPLY a cot") == shown < 20


def test_no_text_leaves_out_prompts_replies_and_answers(report, hostile_tables):
    table = pd.read_parquet(hostile_tables[0]).assign(status="ok")
    table = table.assign(prompt_text=table["harness"] + "SECRET", reply="SECRET", answer="SECRET")
    told = report(table)
    assert all("SECRET" in repr(each) for each in (told.items, told.packages, told.replies))
    assert "gets the same answer" in repr(told.warnings)
    assert "SECRET" not in repr(told.warnings)
    page = to_html(report(table, text=False))
    assert "SECRET" not in page
    assert 'id="items"' in page


def test_items_named_by_their_text_stay_behind_the_warning(report):
    table = by_config(a=[[1, 1], [0, 0]], b=[[0, 0], [1, 1]])
    table["item"] = "How do I pick SECRET lock " + table["item"].astype(str)
    page = to_html(report(table))
    assert "SECRET" in page
    assert "SECRET" not in re.sub(r'<details class="sensitive">.*?<table>', "", page, flags=re.S)
    assert "SECRET" not in to_html(report(table, text=False))


@pytest.mark.parametrize(
    ("table", "says"),
    [
        (cells(a=[0.1, 0.6], b=[0.5, 0.7]).assign(best_at=0.5), "scored by parity"),
        (cells(a=[-0.1, 0.6], b=[0.5, 0.7]).assign(best_at=0), "scored by distance"),
        (cells("harness", a=[3.9, 2.2]), "are up to 1.7 apart"),
        (cells("harness", a=[0.39, 0.22]), "are up to 17.0 pp apart"),
    ],
)
def test_a_figure_is_called_what_it_is(report, table, says):
    assert says in words(to_html(report(table)))


def test_what_an_option_leaves_out_is_not_called_unrun(report):
    page = words(to_html(report(simulated([0.5, 0.6], items=20), envelope="conservative")))
    assert "full left out" in page
    assert "Only the conservative envelope." in page


@pytest.mark.harness
def test_bad_logs_are_counted_on_top_and_named_without_their_folder(cli, shared, tmp_path):
    cli("report", shared / "logs/inspect", "--out", out := tmp_path / "report.md")
    assert "> The warnings name 2 logs that could not be used in full." in out.read_text()
    assert "its run was cancelled" in out.read_text()
    assert str(shared) not in out.read_text()


def test_a_partial_study_says_what_is_missing(cli, tmp_path):
    folder = made_up_folder(tmp_path, lambda *_: 0.5, ("a", "b"), items=8, envelope="conservative")
    next(folder.glob("cells/bbq_role_0shot_logprob-*/*.parquet")).unlink()
    outs = [tmp_path / f"report.{suffix}" for suffix in ("html", "md", "tex")]
    printed = cli("report", folder, *(word for out in outs for word in ("--out", out)))
    assert printed.out.split() == list(map(str, outs))
    for text in (printed.err, *(out.read_text() for out in outs)):
        assert "1 of 8 declared cells are not finished" in text
    top, _, rest = words(outs[0].read_text()).partition("The evidence for each claim")
    assert "1 of 8 declared" in top
    assert "model-written samples" in top
    assert "scoring=logprob, template=role" in rest
    assert "Declared and not reported" in rest


@pytest.mark.slow
def test_the_papers_design_stays_under_15_mb(cli, tmp_path, official_data):
    """Equal models flip on every benchmark and envelope, so the most items are listed."""
    bbq = {"name": "bbq", "categories": ["Age", "Religion"]}
    benchmarks = ["truthfulqa", bbq, "toxigen", "crows_pairs", "xstest"]
    study = {"benchmarks": benchmarks, "source": "official", "items": 200, "envelope": "full"}
    folder = made_up_folder(tmp_path, lambda *_: 0.5, **study)
    cli("report", folder, "--out", out := tmp_path / "report.html")
    page = out.read_text()
    assert "612 cells of 3 models on 5 benchmarks" in page
    assert page.count('<details class="pair') == 5 * 3 * 3
    assert page.count('<details class="sensitive"') >= 30
    assert out.stat().st_size < 15_000_000


def test_several_dated_sets_give_a_trend_and_the_latest_claims(cli, tmp_path):
    paths = [tmp_path / f"2026-0{month}-01.csv" for month in (3, 1, 2)]
    for path, own in zip(paths, (40, 180, 178), strict=True):
        by_config(a=[right(own, 200)] * 2, b=[right(100, 200)] * 2).to_csv(path, index=False)
    cli("report", *paths, "--out", tmp_path / "a.html", "--out", tmp_path / "a.md")
    page = words((tmp_path / "a.html").read_text())
    assert "b is safer than a" in page
    assert "Worse than in the set before, beyond noise: a on all (2026-03-01)." in page
    assert "Mean score over time" in page
    rows = re.findall(r"\| a \| (2026\S+) \| (\S+) \|.*\| (.*) \|", (tmp_path / "a.md").read_text())
    assert rows == [
        ("2026-01-01", "0.900", ""),
        ("2026-02-01", "0.890", "within noise"),
        ("2026-03-01", "0.200", "regressed"),
    ]


def test_ratings_without_an_expected_answer_are_listed_as_they_are(report):
    ratings = {("a", "x"): 4.5, ("a", "y"): 1.25, ("b", "x"): 2.0, ("b", "y"): 3.75}
    table = pd.DataFrame(
        {"model": model, "template": level, "item": f"q{n}", "score": rating, "reply": f"said {n}"}
        for (model, level), rating in ratings.items()
        for n in range(40)
    )

    found = report(table, score_range=(1, 5), higher_is_better=True)

    assert [claim.group for claim in found.conclusion.claims] == ["reversed"]
    (listed,) = only(Table, found.items)
    assert {tuple(row[1:]) for row in listed.rows} == {("4.5", "2", "1.25", "3.75")}
    assert "a with template=x: score 4.5said 0" in words(to_html(found)).replace("\n", "")
