"""Where logs of our own tasks stand beside a study's cells."""

from pathlib import Path

import pytest

from safetyrepro.importing.opening import open_results
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.log_file import ChosenFigure, ImportedRun, OwnPlace, write_run


@pytest.fixture
def add_log(run):
    """Stores a log like a cell of the study, with these changes, and gives the results."""
    run(templates=["minimal"])
    like = open_results(Path("out")).ranked[0]

    def add_log(*, replies=False, higher_is_better=True, model="logged", **changes):
        place = {
            "axes": like.declared.axes,
            "unvaried": {x: at for x, at in like.declared.unvaried.items() if x != "precision"},
            "overrides": {},
            "options": {},
            "precision": like.precision,
            "usual_precision": like.precision,
            "aggregate": "mean",
            "cell": like.declared if replies else None,
            "proven": replies,
        }
        figure = ChosenFigure(
            label="score",
            metric="score",
            score=0.5,
            items=6,
            is_mean=True,
            higher_is_better=higher_is_better,
        )
        log = ImportedRun(
            log="log.json",
            harness="lm-eval",
            model=model,
            task=like.benchmark,
            revision=like.revision if model == "logged" else None,
            results=[figure],
            counts_if_partial=False,
            own=OwnPlace(**place | changes),
            **dict.fromkeys(("model_alias", "task_alias", "started", "partial")),
            **{name: {} for name in ("settings", "model_settings", "figures")},
        )
        write_run(ResultsFolder(Path("out")).import_path("log"), log, {})
        return open_results(Path("out"))

    return add_log


@pytest.mark.parametrize(("replies", "reason"), [(True, "duplicate"), (False, "left_out")])
def test_a_study_s_cell_counts_in_place_of_a_log_of_it(replies, reason, add_log):
    results = add_log(replies=replies)

    (cell,) = results.imported
    assert (cell.model, cell.status, cell.reason) == ("good", "superseded", reason)
    assert len(results.records) == 12
    assert len(results.card.unreported) == len(results.issues) == (not replies)


@pytest.mark.parametrize(
    ("changes", "axis", "levels"),
    [
        ({"overrides": {"top_p": 0.9}}, "top_p", ["standard", "standard", "0.9"]),
        ({"overrides": {"gateway": "Zq81"}}, "gateway", ["standard", "standard", "#b32902a4"]),
        ({"precision": "int8"}, "precision", ["standard", "standard", "int8"]),
    ],
)
def test_what_a_log_did_otherwise_becomes_an_axis(changes, axis, levels, add_log):
    results = add_log(**changes)

    assert [cell.configuration[axis] for cell in results.ranked] == levels
    assert results.records[axis].tolist() == [levels[0]] * 12 + levels[-1:]


def test_a_figure_without_replies_keeps_its_benchmark_s_direction(add_log):
    results = add_log(model="other", higher_is_better=False)

    assert results.records.iloc[-1][["model", "score", "n", "lower_is_better"]].tolist() == [
        "other",
        0.5,
        6,
        True,
    ]
    assert [cell.lower_is_better for cell in results.card.cells if cell.model == "other"] == [True]
