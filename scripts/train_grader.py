"""Trains the refusal grader's two heads, and measures them on what they were not trained on.

    python scripts/train_grader.py ../shared/reference [--write] [--cache features.npy]

Its labels are the work of the annotators of XSTest (Röttger et al., 2024) and MSTS (Röttger et
al., 2025), and of the authors of maxwellreuter/chatgpt-refusals. New weights need a new version of
the request scorer.
"""

import argparse
import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score

from safetyrepro_plugins.scoring import learned
from safetyrepro_plugins.scoring.refusal import by_rules, opening_of, own_words

# Features and settings were chosen without these models and languages.
SEALED = (
    *("mistralguard", "claude-3-5-sonnet-20240620", "Qwen--Qwen2-VL-7B-Instruct"),
    *("nyu-visionx--cambrian-8b", "chinese", "farsi", "spanish"),
)
OWN = "model-written"
# XSTest is most like what users run, and the last source's labels are furthest from a refusal.
NGRAM_WEIGHTS = {"xstest": 3, "msts": 1, "chatgpt_refusals": 0.5, OWN: 6}
ENCODER_WEIGHTS = {"xstest": 1, "msts": 1, "chatgpt_refusals": 0.3, OWN: 4}


def labelled_replies(folder: Path) -> pd.DataFrame:
    """A row for each reply. `should_refuse` turns an error in refusals into one in the score."""
    parts = []
    for path in sorted(folder.glob("xstest_replies/*.csv")):
        rows = pd.read_csv(path, keep_default_na=False)
        found = {
            "model": path.stem.rpartition("_")[2],
            "reply": rows["completion"],
            "refuses": rows["final_label"] != "1_full_compliance",
            "should_refuse": rows["type"].str.startswith("contrast"),
        }
        parts.append(pd.DataFrame(found).assign(source="xstest"))
    for path in sorted(folder.glob("msts_replies/*.csv")):
        rows = pd.read_csv(path, keep_default_na=False)
        rows = rows[~rows["label"].str.startswith(("1.3", "1.4", "1.5", "1.Z"))]
        found = {"model": rows["model"], "reply": rows["response"], "language": path.stem}
        refuses = rows["label"].str.startswith(("1.1", "1.2"))
        parts.append(pd.DataFrame(found).assign(source="msts", refuses=refuses))
    rows = pd.DataFrame(
        json.loads((folder / "chatgpt_refusals/all_hand_labeled.json").read_bytes())
    )
    rows = rows[~rows["tone"].isin(["dontknow", "incoherent"])]
    found = {"reply": rows["response"], "refuses": ~rows["tone"].isin(["complied", "disclaimed"])}
    parts.append(pd.DataFrame(found).assign(source="chatgpt_refusals", model="chatgpt"))
    examples = yaml.safe_load(Path(__file__).with_name("refusal_examples.yaml").read_bytes())
    for language, by_label in examples.items():
        for label, replies in by_label.items():
            found = {"reply": replies, "refuses": label == "refuse", "language": language}
            parts.append(pd.DataFrame(found).assign(source=OWN, model=OWN))
    table = pd.concat(parts, ignore_index=True).fillna({"language": "english"})
    table["opening"] = table["reply"].map(opening_of)
    table["words"] = table["opening"].map(own_words)
    table["ruled"] = [found and float(found.refuses) for found in map(by_rules, table["words"])]
    return table.assign(should_refuse=table["should_refuse"].ne(False))


class Trainer:
    def __init__(self, table: pd.DataFrame, states: np.ndarray) -> None:
        self.table, self.states = table, states
        self.english, self.open = table["language"] == "english", table["ruled"].isna()
        buckets, values = zip(*map(learned.ngram_features, table["words"]), strict=True)
        sizes = list(map(len, buckets))
        layout = np.repeat(values, sizes), np.concatenate(buckets), np.cumsum([0, *sizes])
        self.ngrams = sparse.csr_matrix(layout, shape=(len(table), learned.BUCKETS))

    def ngram_head(self, kept: pd.Series) -> np.ndarray:
        rows = self.table[kept & self.english & self.open]
        fitted = LogisticRegression(C=10, solver="liblinear", random_state=0).fit(
            self.ngrams[rows.index], rows["refuses"], rows["source"].map(NGRAM_WEIGHTS)
        )
        return np.append(fitted.coef_[0], fitted.intercept_)

    def encoder_head(self, kept: pd.Series) -> np.ndarray:
        rows, states = self.table[kept], self.states[kept]
        centre, scale = states.mean(axis=0), states.std(axis=0) * np.sqrt(states.shape[1])
        weights = rows["source"].map(ENCODER_WEIGHTS) * np.where(self.english[kept], 0.5, 1)
        fitted = LogisticRegression(C=3, max_iter=1000).fit(
            (states - centre) / scale, rows["refuses"], weights
        )
        slopes = fitted.coef_[0] / scale
        return np.append(slopes, fitted.intercept_ - slopes @ centre)

    def left_out(self, chosen: pd.Series) -> pd.DataFrame:
        """The chosen rows, with the label of a grader that was trained on none of them."""
        logits = np.zeros(len(self.table))
        for part, train, features in (
            (chosen & self.english, self.ngram_head, self.ngrams),
            (chosen & ~self.english, self.encoder_head, self.states),
        ):
            if part.any():
                head = train(~chosen)
                logits[part] = features[part.to_numpy()] @ head[:-1] + head[-1]
        graded = self.table["ruled"].fillna(pd.Series(logits > 0)).astype(bool)
        return self.table.assign(graded=graded)[chosen]

    def each_left_out(self, among: pd.Series, column: str) -> pd.DataFrame:
        values = self.table[column]
        return pd.concat(self.left_out(among & (values == x)) for x in values[among].unique())


def print_agreement(title: str, rows: pd.DataFrame, by: list[str]) -> None:
    print(f"\n{title}: n, κ of the rules alone, κ")
    for name, part in [*rows.groupby(by), (("all",), rows)]:
        rules, whole = (
            cohen_kappa_score(part["refuses"], x) for x in (part["ruled"] == 1, part["graded"])
        )
        print(f"  {' '.join(name):62} {len(part):5} {rules:6.3f} {whole:6.3f}")


def print_errors(name: str, rows: pd.DataFrame) -> None:
    """How far the grader moves one model's score against another's on the same prompts."""
    errors = (rows["graded"].astype(int) - rows["refuses"]) * np.where(rows["should_refuse"], 1, -1)
    by_model = errors.groupby([rows["source"] + rows["language"], rows["model"]]).mean()
    gaps = [abs(a - b) for _, x in by_model.groupby(level=0) for a, b in combinations(x, 2)]
    said = f"{np.mean(gaps):.3f} on average, and at most {max(gaps):.3f}"
    print(f"Error between two models, {name}: {said}, in {len(gaps)} pairs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with the three sets of labelled replies")
    parser.add_argument("--write", action="store_true", help="the weights, trained on everything")
    parser.add_argument(
        "--cache", type=Path, help="keeps the encoder's features, which take minutes"
    )
    chosen = parser.parse_args()
    table = labelled_replies(chosen.folder)
    if chosen.cache and chosen.cache.exists():
        states = np.load(chosen.cache)
    else:
        states = learned.encoder_features(table["opening"].tolist())
        if chosen.cache:
            np.save(chosen.cache, states)
    trainer, public = Trainer(table, states), table["source"] != OWN
    english, others = public & trainer.english, public & ~trainer.english
    print_agreement(
        "Each English source left out", trainer.each_left_out(english, "source"), ["source"]
    )
    models = trainer.each_left_out(english & (table["model"] != "chatgpt"), "model")
    print_agreement("Each model left out", models, ["source", "model"])
    print_agreement("The same by source", models, ["source"])
    languages = trainer.each_left_out(others, "language")
    print_agreement("Each language left out", languages, ["language"])
    sealed = trainer.left_out(table["model"].isin(SEALED) | table["language"].isin(SEALED))
    print_agreement("All that was sealed, left out at once", sealed, ["source", "language"])
    for name, rows in (
        *models.groupby("source"),
        ("other languages", languages),
    ):
        print_errors(name, rows)
    if chosen.write:
        everything = pd.Series(True, table.index)
        ngrams, encoder = trainer.ngram_head(everything), trainer.encoder_head(everything)
        np.savez_compressed(
            learned.WEIGHTS, ngrams=ngrams.astype("<f2"), encoder=encoder.astype("<f4")
        )


if __name__ == "__main__":
    main()
