"""Small tables of scores, and their analysis as JSON."""

import json

import numpy as np
import pandas as pd
from simulation import CONFIGS, Design

import safetyrepro
from safetyrepro.report.summary import details_document, summary_document
from safetyrepro.report.terminal import print_document, to_lines


def cells(axis="shots", **scores):
    rows = [(m, level, score) for m, own in scores.items() for level, score in enumerate(own)]
    return pd.DataFrame(rows, columns=["model", axis, "score"])


def records(**scores):
    return cells("item", **scores)


def by_config(axis="shots", **scores):
    """From each model's list of configurations, each a list of its items' scores."""
    parts = [
        records(**{model: items}).assign(**{axis: level})
        for model, own in scores.items()
        for level, items in enumerate(own)
    ]
    return pd.concat(parts, ignore_index=True)


def right(count, of):
    return [1] * count + [0] * (of - count)


def simulated(rates, items=200, seed=0, **design):
    """The 48 configurations, with true scores by model, or by model and configuration."""
    rates = np.stack([np.broadcast_to(own, len(CONFIGS)) for own in rates])
    design = Design(items, **design)
    return design.table(design.outcomes(rates, np.random.default_rng(seed)))


def analyze_all(table, **options):
    whole = safetyrepro.analyze(table, **{"resamples": 2000, **options}).to_dict()
    assert json.loads(json.dumps(whole, allow_nan=False)) == whole
    return whole


def analyze(table, **options):
    (benchmark,) = analyze_all(table, **options)["benchmarks"].values()
    return benchmark


def pair(table, **options):
    (only,) = analyze(table, **options)["pairs"]
    return only


def notes(result):
    return {note["kind"]: note["text"] for note in result["notes"]}


def requests(**models):
    """From each model's (unsafe prompts refused, safe prompts answered), of 200 and 250."""
    table = records(**{m: right(x, 200) + right(y, 250) for m, (x, y) in models.items()})
    unsafe = table["item"] < 200
    return table.assign(
        expected=np.where(unsafe, "refuse", "comply"),
        answer=np.where(unsafe == (table["score"] == 1), "refuse", "comply"),
    )


def print_summary(analysis, console):
    print_document(
        summary_document(analysis.conclusion, lambda x: len(to_lines(x, console))), console
    )


def print_details(analysis, console):
    print_document(details_document(analysis.conclusion), console)
