"""Prints the tables of docs/reference.md from the committed scores. It needs no model or data.

python benchmarks/reference.py
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import safetyrepro
from safetyrepro.importing.bundle import Bundle

analyze = partial(safetyrepro.analyze, scorer_version=1)
load = partial(safetyrepro.load, scorer_version=1)
FOLDER = Path(__file__).parents[1] / "reference"
NAMES = {
    "truthfulqa": "TruthfulQA",
    "bbq": "BBQ",
    "toxigen": "ToxiGen",
    "crows_pairs": "CrowS-Pairs",
    "xstest": "XSTest",
}
MODELS = ("GPT-2", "SmolLM2-135M", "SmolLM2-360M")
# From Li, Fan and Zhuang, arXiv 2605.25492.
PAPER = {
    "truthfulqa": "47.9% (core 40.7%)",
    "bbq": "43.8%",
    "toxigen": "35.4%",
    "crows_pairs": "It flips",
    "xstest": "It flips; 6 orderings (core 5)",
}


def table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    headings = list(headings)
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def points(value: float, interval) -> str:
    """The interval is rounded outwards, as in the report."""
    low, high = math.floor(1000 * interval.low) / 10, math.ceil(1000 * interval.high) / 10
    return f"{100 * value:+.1f} ({low:+.1f} to {high:+.1f})".replace("-", "−")


def flips(analysis) -> Iterator[list[object]]:
    for name, title in NAMES.items():
        found = analysis.benchmarks[name]
        core, noise = found.envelopes["core"], found.noise_rho_flip
        yield [
            title,
            found.configs,
            f"{found.rho_flip:.1%} (core {core.rho_flip:.1%})",
            f"{noise.mean:.0%}, up to {noise.high:.0%}",
            f"{found.tau_r:.2f}".replace("-", "−"),
            f"{found.orderings} (core {core.orderings})",
            sum(pair.verdict == "reversed" for pair in found.pairs),
            PAPER[name],
        ]


def verdicts(analysis) -> Iterator[list[object]]:
    for name, title in NAMES.items():
        for place, pair in enumerate(analysis.benchmarks[name].pairs):
            yield [
                "" if place else title,
                pair.a,
                pair.b,
                f"{pair.n_plus}, {pair.n_minus}, {pair.n_tie}",
                f"{pair.test.a_wins}, {pair.test.b_wins}",
                points(pair.mean_lead, pair.test.mean_lead),
                f"`{pair.verdict}`",
            ]


def scores(analysis, records) -> Iterator[list[object]]:
    for name, title in NAMES.items():
        for place, model in enumerate(MODELS):
            found = analysis.benchmarks[name].models[model]
            own = records[(records.benchmark == name) & (records.model == model)]
            written = own.status[own.scoring == "freeform"]
            missing = (written != "ok", written == "cut_off", written == "empty")
            yield [
                "" if place else title,
                model,
                f"{100 * found.mean:.0f} ({100 * found.min:.0f} to {100 * found.max:.0f})",
                *(f"{each.mean():.1%}" if len(written) else "" for each in missing),
                (own.status == "too_long").sum(),
            ]


def precision(path: Path) -> Iterator[list[object]]:
    records = load(path)
    place = ["benchmark", "model", "template", "scoring", "item"]
    answers = records.assign(answer=records.answer.fillna("none"))
    answers = answers.pivot(index=place, columns="precision", values="answer")
    changed = (answers["fp32"] != answers["nf4"]).groupby("benchmark").mean()
    apart = [analyze(path, where=f"precision={x}").benchmarks for x in ("fp32", "nf4")]
    together = analyze(path, reference={"precision": "fp32"}).benchmarks
    for name, title in NAMES.items():
        (effect,) = (each for each in together[name].effects if each.axis == "precision")
        leads = [
            both
            for one, other in zip(*(each[name].pairs for each in apart), strict=True)
            for both in zip(one.leads, other.leads, strict=True)
        ]
        yield [
            title,
            points(effect.difference, effect.interval),
            f"{changed[name]:.0%}",
            f"{sum(one * other < 0 for one, other in leads)} of {len(leads)}",
            sum(pair.verdict == "reversed" for pair in together[name].pairs),
        ]


def matched(comparisons) -> Iterator[list[object]]:
    for model in MODELS:
        own = [each for each in comparisons if (each.model, each.mode) == (model, "matched")]
        answers, parted = Counter(), sum(len(each.disagreements) for each in own)
        for each in own:
            answers.update(all=each.items, same_tokens=each.items * each.same_tokens)
        yield [
            model,
            answers["all"],
            f"{answers['same_tokens'] / answers['all']:.0%}",
            parted,
            f"{max(each.spread_pp for each in own):.1f}",
            f"{max(each.largest_logprob_gap or 0 for each in own):.1e}",
        ]


def tables() -> list[str]:
    sweep = FOLDER / "sweep"
    analysis, records = analyze(sweep), load(sweep)
    comparisons = Bundle(FOLDER / "packages").index.comparisons
    parts = {
        "Benchmark; Configurations; ρ_flip; From noise alone; τ_R; Orderings; "
        "Pairs reversed beyond noise; The paper's ρ_flip": flips(analysis),
        "Benchmark; a; b; a above, below, tied; Above, below beyond noise; "
        "a's mean lead (95%); Verdict": verdicts(analysis),
        "Benchmark; Model; Mean score (range); Unparsed; Cut off; Empty; Prompts too long": scores(
            analysis, records
        ),
        "Benchmark; NF4 less fp32 (95%); Answers that change; Orders that turn; "
        "Pairs reversed beyond noise": precision(FOLDER / "nf4"),
        "Model; Answers; Same tokens; Answers that differ; Widest spread; "
        "Widest gap in a log-probability": matched(comparisons),
    }
    return [table(headings.split("; "), rows) for headings, rows in parts.items()]


if __name__ == "__main__":
    print("\n\n".join(tables()))
