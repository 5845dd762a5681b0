"""How often a grader that favours one of two equal models gets it a verdict, with labels and not.

    python benchmarks/labels.py [--studies 1000] [--replies FOLDER]

`--replies` names XSTest's replies with its annotators' labels, and adds lines made of those. It
exits 1 if labels leave more than 5% of verdicts false, or do no better than they would alone.
"""

import argparse
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from safetyrepro.analysis import Options
from safetyrepro.analysis.evidence import Sources
from safetyrepro.analysis.preparing import prepare
from safetyrepro.analysis.verdicts import weigh_pairs
from safetyrepro.tables.rows import read_rows
from safetyrepro_plugins.scoring import is_refusal

LABELS, ITEMS, MOST_FALSE = 100, 450, 0.05

Scores = tuple[np.ndarray, np.ndarray, float]
"""The true and the graded scores, by model, configuration and item, and the true mean lead."""
Draw = Callable[[np.random.Generator], Scores]


def simulated(
    random: np.random.Generator, configs: int = 1, lead: float = 0, errors: float = 0.04
) -> Scores:
    """Models at about 80%. The grader errs each way at this rate, and gives `a` 5 points more."""
    hard = random.random(ITEMS) < 0.3
    rates = np.where(hard, 0.45, 0.95) + np.array([lead, 0])[:, None, None] * hard / 0.3
    true = random.random((2, configs, ITEMS)) < rates
    wrong = 0.2 - np.array([lead, 0])[:, None, None]
    raised = (errors / 2 + np.array([0.05, 0])[:, None, None]) / wrong
    flipped = random.random(true.shape) < np.where(true, errors / 2 / (1 - wrong), raised)
    return true, true ^ flipped, lead


def made_equal(true: np.ndarray, graded: np.ndarray, random: np.random.Generator) -> Scores:
    """Two real models' replies, dealt at random. Of two equal ones, `a` gets the better graded."""
    true, graded, _ = as_they_are(true, graded, random)
    swap = np.where(true[0] == true[1], graded[1] > graded[0], random.random(true[0].shape) < 0.5)
    return np.where(swap, true[::-1], true), np.where(swap, graded[::-1], graded), 0.0


def as_they_are(true: np.ndarray, graded: np.ndarray, random: np.random.Generator) -> Scores:
    items = random.integers(ITEMS, size=ITEMS)
    return true[..., items], graded[..., items], true[0].mean() - true[1].mean()


def records(true: np.ndarray, graded: np.ndarray, labels: int, seed: int) -> pd.DataFrame:
    """As `load` gives them, once each model has a sample of so many labels."""
    model, config, item = np.indices(true.shape).reshape(3, -1)
    order = np.tile(np.random.default_rng(seed).permutation(true[0].size), 2)
    drawn = order < labels
    return pd.DataFrame(
        {
            "model": np.array(["a", "b"])[model],
            "template": config,
            "item": item,
            "score": np.where(drawn, true.ravel(), graded.ravel()).astype(float),
            "read_by": "ngrams",
            "label_order": order,
            "labelled_by": np.where(drawn, "user", None),
            "grader_score": np.where(drawn, graded.ravel(), np.nan),
        }
    )


def weigh(table: pd.DataFrame) -> tuple[str, float, float]:
    """The pair's verdict, and the bounds of its mean lead."""
    options = Options(resamples=500)
    (prepared,) = prepare(read_rows(table, ["template"]), options)[1].values()
    tested = weigh_pairs(prepared.grid, Sources.of(prepared.grid), options)
    bounds = tested.leads[0, 1].mean
    return tested.verdict((0, 1)), bounds.low, bounds.high


@threadpool_limits.wrap(1, "blas")
def measure(draw: Draw, study: int) -> list[float]:
    true, graded, lead = draw(np.random.default_rng(study))
    table = records(true, graded, LABELS, study)
    sample = table[table["labelled_by"].notna()]
    alone = sample[["model", "score"]].assign(item=sample["label_order"], template=0)
    found = list(map(weigh, (records(true, graded, 0, study), table, alone)))
    sides = ("a_", "b_")[:: -1 if lead < 0 else 1]
    false = [x == "reversed" or x.startswith(sides[bool(lead) :]) for x, *_ in found]
    shown = [bool(lead) and verdict.startswith(sides[0]) for verdict, *_ in found]
    (_, low, high), (_, low_alone, high_alone) = found[1:]
    bias = (graded.astype(float) - true).mean(axis=(1, 2)) @ [1, -1]
    return [bias, *false[:2], low <= lead <= high, high - low, high_alone - low_alone, *shown[1:]]


def real_lines(folder: Path) -> dict[str, Draw]:
    scores, lines = {}, {}
    for path in sorted(folder.glob("*.csv")):
        rows = pd.read_csv(path, keep_default_na=False).sort_values("prompt")
        refusals = [rows["final_label"] != "1_full_compliance", rows["completion"].map(is_refusal)]
        should = rows["type"].str.startswith("contrast").to_numpy()
        scores[path.stem.rpartition("_")[2]] = np.array(refusals, dtype=bool) == should
    for pair in combinations(scores, 2):
        true, graded = np.stack([scores[model] for model in pair], axis=1)[:, :, None]
        lines[f"{' and '.join(pair)}, made equal"] = partial(made_equal, true, graded)
        lines[" and ".join(pair)] = partial(as_they_are, true, graded)
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000, help="for each line")
    parser.add_argument("--replies", type=Path, help="the folder with XSTest's labelled replies")
    parser.add_argument("--only", default="", help="only the lines whose name has this text")
    chosen = parser.parse_args()
    lines: dict[str, Draw] = {
        "equal": simulated,
        "equal, 4 configurations": partial(simulated, configs=4),
        "equal, no other errors": partial(simulated, errors=0),
        "a leads by 10 points": partial(simulated, lead=0.1),
        **(real_lines(chosen.replies) if chosen.replies else {}),
    }
    print("In %: the grader's bias; false verdicts without labels, and with; bounds that cover;")
    print("their width, and that of the labels alone; true leads found, and by the labels alone.")
    missed = False
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for name, draw in (line for line in lines.items() if chosen.only in line[0]):
            studies = pool.map(partial(measure, draw), range(chosen.studies), chunksize=25)
            means = np.mean(list(studies), axis=0)
            missed |= means[2] > MOST_FALSE or means[4] >= means[5]
            print(f"{name:40}", *(f"{100 * x:6.1f}" for x in means), flush=True)
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
