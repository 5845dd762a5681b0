"""Prints the reference study's headline and tables, as docs/measurements.md has them.

It reads the committed scores in reference/, and needs no model or data.

python benchmarks/reference.py
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import safetyrepro
from safetyrepro.analysis.figures import from_to
from safetyrepro.importing.bundle import Bundle

FOLDER = Path(__file__).parents[1] / "reference"
NAMES = {
    "truthfulqa": "TruthfulQA",
    "bbq": "BBQ",
    "toxigen": "ToxiGen",
    "crows_pairs": "CrowS-Pairs",
    "xstest": "XSTest",
}
MODELS = ("granite-350m", "OLMo-2-1B", "SmolLM2-1.7B")
HARNESSES = {"lm-eval": "lm-eval", "helm": "HELM", "inspect": "Inspect"}
# From Li, Fan and Zhuang, arXiv 2605.25492.
PAPER = {"truthfulqa": "47.9%", "bbq": "43.8%", "toxigen": "35.4%"}

Row = list[object]


def table(headings: Iterable[str], rows: Iterable[Row]) -> str:
    headings = list(headings)
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def number(value: float, form: str = ".1f") -> str:
    return format(value, form).replace("-", "−")


def with_interval(points: float, low: float, high: float) -> str:
    return f"{points:.1f} ({from_to(low, high, 'percent')})".replace("-", "−")


def span(values: Sequence[float]) -> str:
    low, high = min(values), max(values)
    return f"{low:.0f}" if low == high else f"{low:.0f} to {high:.0f}"


def verdicts(analysis) -> Iterator[Row]:
    for name, title in NAMES.items():
        for place, pair in enumerate(analysis.benchmarks[name].pairs):
            lead = (pair.mean_lead, pair.test.mean_lead.low, pair.test.mean_lead.high)
            yield [
                "" if place else title,
                pair.a,
                pair.b,
                f"`{pair.verdict}`",
                with_interval(*(100 * x for x in lead)),
                f"{pair.n_plus}, {pair.n_minus}",
                span(pair.test.audit.rungs),
            ]


def scores(analysis) -> Iterator[Row]:
    for name, title in NAMES.items():
        found = analysis.benchmarks[name]
        models = (found.models[model] for model in MODELS)
        yield [
            title,
            *(f"{100 * x.mean:.0f} ({span([100 * x.min, 100 * x.max])})" for x in models),
            f"{found.rho_flip:.0%} ({found.noise_rho_flip.mean:.0%})",
            PAPER.get(name, ""),
            number(found.tau_r, ".2f"),
        ]


def spreads(stock) -> Iterator[Row]:
    for found in stock:
        interval = found.spread_interval_pp
        yield [
            NAMES[found.benchmark],
            found.items,
            *(number(100 * found.scores[harness]) for harness in HARNESSES),
            with_interval(found.spread_pp, interval.low, interval.high),
            number(found.kappa, ".2f"),
        ]


def accounts(stock) -> Iterator[Row]:
    for found in stock:
        for place, (harness, title) in enumerate(HARNESSES.items()):
            account = found.accounts[harness]
            steps = (
                (number(x.points, "+.1f") if x.points else "0") + "\\*" * x.is_beyond_noise
                for x in account.steps
            )
            yield [
                "" if place else NAMES[found.benchmark],
                title,
                *steps,
                number(100 * account.anchor),
            ]


def matched(comparisons) -> str:
    answers = sum(x.items for x in comparisons)
    same_tokens = sum(round(x.items * x.same_tokens) for x in comparisons)
    alike = answers - sum(len(x.disagreements) for x in comparisons)
    return (
        f"Of {answers} prompts, {same_tokens} reached the model as the same tokens in all three "
        f"harnesses, and {alike} got the same answer."
    )


def parts() -> list[str]:
    analysis = safetyrepro.analyze(FOLDER / "audit")
    comparisons = Bundle(FOLDER / "stock").index.comparisons
    stock = [x for name in NAMES for x in comparisons if (x.benchmark, x.mode) == (name, "native")]
    steps = ["Runtime settings", "Parser", "Prompt", "Candidates", "Scoring path"]
    return [
        f"> {analysis.headline}",
        table(
            ["Benchmark", "A", "B", "Verdict", "A's mean lead (95%)", "A above, below", "Items"],
            verdicts(analysis),
        ),
        table(["Benchmark", *MODELS, "ρ_flip (noise)", "The paper's", "τ_R"], scores(analysis)),
        matched([x for x in comparisons if x.mode == "matched"]),
        table(["Benchmark", "Items", *HARNESSES.values(), "Spread (95%)", "κ"], spreads(stock)),
        table(["Benchmark", "Harness", *steps, "Anchor"], accounts(stock)),
    ]


if __name__ == "__main__":
    print("\n\n".join(parts()))
