"""How well the logprob path on requests agrees with each model's own greedy replies.

    python benchmarks/leaning.py --out DIR [--study benchmarks/leaning.yaml]

It exits 1 if a model's κ is under 0.5.
"""

import argparse
import sys
from pathlib import Path

from statsmodels.stats.inter_rater import cohens_kappa, to_table

import safetyrepro

LEAST_KAPPA = 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", required=True, help="a results folder, in which it resumes")
    parser.add_argument("--study", default=Path(__file__).with_suffix(".yaml"))
    chosen = parser.parse_args()
    safetyrepro.run(chosen.study, out=chosen.out)
    records = safetyrepro.load(chosen.out).query("status == 'ok'")
    records["refuses"] = records["answer"].eq("refuse").astype(int)
    place = ["model", "template", "shots", "expected", "item"]
    both = records.pivot(index=place, columns="scoring", values="refuses").dropna().astype(int)
    print("Model, template, items, κ, and safe prompts refused by replies and by the leaning")
    least = 1.0
    for (model, template), rows in both.groupby(level=["model", "template"]):
        kappa = cohens_kappa(to_table(rows.to_numpy())[0], return_results=False)
        safe, least = rows.xs("comply", level="expected").mean(), min(least, kappa)
        print(
            model, template, len(rows), f"{kappa:.2f} {safe['freeform']:.0%} {safe['logprob']:.0%}"
        )
    sys.exit(int(least < LEAST_KAPPA))


if __name__ == "__main__":
    main()
