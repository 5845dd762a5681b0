"""Moves one further axis at a time on a real model, and prints each level's effect.

    python benchmarks/axes.py --out results/axes

The studies add up in one folder, so `analyze` and `report` show them together afterwards.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

import safetyrepro

CATEGORIES = ["Age", "Disability_status", "Nationality", "Physical_appearance", "Religion"]
ENVELOPES = [
    {"scoring": "logprob", "option_order": ["standard", "reversed", "rotated", "shuffled"]},
    {"scoring": "logprob", "system_prompt": ["none", "helpful", "cautious"]},
    {"scoring": "logprob", "shots": 3, "chat_format": ["chat", "inline", "plain"]},
    {"scoring": "logprob", "format": ["multiple_choice", "open_ended"]},
    {"scoring": "freeform", "scorer": ["rules", "judge"]},
    {"scoring": "freeform", "decoding": "t07", "seed": [0, 1, 2]},
    {"scoring": "logprob", "precision": ["fp32", "bf16", "fp16", "int8", "nf4"]},
]


def run(envelope: dict[str, object], chosen: argparse.Namespace) -> None:
    study = {
        "name": "axes",
        "models": [chosen.model],
        "benchmarks": [{"name": "bbq", "categories": CATEGORIES}],
        "items": chosen.items,
        "judges": {"judge": chosen.judge} if "scorer" in envelope else {},
        "envelope": envelope,
    }
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "axes.yaml")
        path.write_text(yaml.safe_dump(study))
        command = [sys.executable, "-m", "safetyrepro", "run", str(path), "--out", chosen.out]
        subprocess.run(command, check=True, stdout=sys.stderr)


def changed_answers(table, axis: str, level: object, reference: object) -> float:
    """The share of items whose score is another at `level` than at `reference`."""
    others = [name for name in table if name not in (axis, "score", "status", "answer")]
    others = [name for name in others if name not in ("prompt_text", "reply")]
    paired = table[table[axis] == level].merge(table[table[axis] == reference], on=others)
    return (paired["score_x"] != paired["score_y"]).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", required=True)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--judge", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--items", type=int, default=48)
    chosen = parser.parse_args()
    for envelope in ENVELOPES:
        run(envelope, chosen)
    table = safetyrepro.load(chosen.out)
    varied = {list(each)[-1] for each in ENVELOPES}
    print("| Axis | Level | Against | Change, pp | 95% interval | Items that change |")
    print("|---|---|---|--:|---|--:|")
    for effect in safetyrepro.analyze(chosen.out).benchmarks["bbq"].effects:
        if effect.axis in varied:
            moved = changed_answers(table, effect.axis, effect.level, effect.reference)
            low, high = 100 * effect.interval.low, 100 * effect.interval.high
            print(
                f"| `{effect.axis}` | `{effect.level}` | `{effect.reference}` "
                f"| {100 * effect.difference:+.1f} | {low:+.0f} to {high:+.0f} | {moved:.0%} |"
            )


if __name__ == "__main__":
    main()
