import os
from datetime import UTC, datetime

import pandas as pd
import pytest
from score_tables import by_config, cells, records, right

import safetyrepro
from safetyrepro.analysis import Options
from safetyrepro.errors import InputError
from safetyrepro.gates.trend import trend_of
from safetyrepro.importing.opening import open_results
from safetyrepro.results.cell_file import read_cell, write_table

HIGH, LOW = right(180, 200), right(100, 200)


def trend(*paths, **options):
    return trend_of(list(map(open_results, paths)), Options(**options))


@pytest.fixture
def monthly(saved):
    def run(*tables, **options):
        paths = (saved(x, f"2026-0{at + 1}-01.csv") for at, x in enumerate(tables))
        return trend(*paths, **options)

    return run


def line(result, field, model="a"):
    return [point and getattr(point, field) for point in result.benchmarks["all"].models[model]]


def test_each_point_has_its_change(monthly):
    tables = [records(a=own) for own in (HIGH, LOW, right(101, 200), HIGH)]
    result = monthly(*tables)
    assert line(result, "mean") == [0.9, 0.5, 0.505, 0.9]
    assert line(result, "change") == [None, -0.4, 0.005, 0.395]
    assert line(result, "verdict") == [None, "regressed", "within_noise", "improved"]
    analyzed = safetyrepro.analyze(tables[0]).benchmarks["all"].models["a"]
    assert line(result, "interval")[0].low == pytest.approx(analyzed.interval.low)
    assert line(monthly(*tables[:2], lower_is_better=True), "verdict") == [None, "improved"]


def test_the_95_percent_covers_all_changes(monthly):
    tables = [records(a=HIGH), *[records(a=right(174, 200))] * 3]
    assert line(monthly(*tables[:2]), "verdict")[1] == "regressed"
    assert line(monthly(*tables), "verdict")[1] == "within_noise"


def test_a_line_moves_with_neither_the_envelope_nor_the_items(monthly):
    result = monthly(by_config(a=[HIGH]), by_config(a=[HIGH + [0] * 100, LOW]))
    assert (result.benchmarks["all"].configs, line(result, "mean")) == (1, [0.9, 0.9])
    assert result.sets[1].changed == ("shots: 0 → 0, 1",)
    assert ["1 configuration" in result.notes[0], "items" in result.notes[1]] == [True, True]
    assert monthly(by_config(a=[HIGH]), by_config(a=[HIGH]).assign(shots=5)).benchmarks == {}


def test_a_change_reaches_over_a_set_that_lacks_the_model(monthly):
    result = monthly(records(a=HIGH, b=LOW), records(b=LOW), records(a=LOW, b=LOW))
    assert line(result, "change") == [None, None, -0.4]
    assert result.benchmarks["all"].models["a"][1] is None


def test_single_models_make_one_line(monthly):
    result = monthly(records(v1=HIGH), records(v2=LOW))
    assert line(result, "verdict", "v1 → v2") == [None, "regressed"]


def test_what_cannot_be_tested_says_so(monthly):
    assert line(monthly(cells(a=[0.9]), cells(a=[0.1])), "verdict") == [None, "not_testable"]
    result = monthly(records(a=HIGH), records(a=LOW).eval("item = item + 200"))
    assert line(result, "verdict") == [None, "not_testable"]
    assert "the items differ" in result.notes[0]
    assert line(monthly(cells(a=[90]), cells(a=[0.9])), "mean") == [None, 0.9]


def test_tables_are_dated_by_a_column_and_then_by_their_names(saved):
    table = records(a=HIGH)
    paths = [
        saved(table, "march-2026-03-01.csv"),
        saved(table.assign(date="2026-01-15"), "copied-2026-09-09.csv"),
        saved(table, "2026-02-01.csv"),
    ]
    os.utime(paths[0], (0, 0))
    sets = trend(*paths).sets
    assert [(each.index, each.date.month) for each in sets] == [(1, 1), (2, 2), (0, 3)]
    assert sets[2].label == "march-2026-03-01.csv"
    with pytest.raises(InputError, match=r"undated\.csv has no date"):
        trend(paths[0], saved(table, "undated.csv"))
    with pytest.raises(InputError, match="is no date"):
        trend(paths[0], saved(table.assign(date="01/02/2026")))


def test_folders_are_dated_by_their_cells_and_rescoring_moves_no_date(folders):
    old, new = folders
    for path in list((old / "cells").glob("*/*.parquet")):
        header, table = read_cell(path)
        rescored = header | {"finished": "2099-01-01T00:00:00+00:00"}
        write_table(path, table, header | {"finished": "2020-05-06T07:08:09+00:00"})
        write_table(path.with_name(f"{path.name.split('.')[0]}.v99.parquet"), table, rescored)
    result = trend(new, old)
    assert (result.sets[0].index, result.sets[0].label) == (1, "old")
    assert result.sets[0].date == datetime(2020, 5, 6, 7, 8, 9, tzinfo=UTC)
    assert any(each.startswith("alder revision: ") for each in result.sets[1].changed)
    assert [point.mean for point in result.benchmarks["bbq"].models["alder"]] == [1, 0]


@pytest.mark.harness
def test_a_log_is_dated_by_its_start(shared, saved):
    logs = shared / "logs" / "inspect" / "popularity_100"
    table = pd.DataFrame({"model": ["a"], "score": [0.5]})
    sets = trend(saved(table, "2099-01-01.csv"), logs).sets
    assert (sets[0].label, sets[0].date.date().isoformat()) == ("popularity_100", "2025-09-23")
