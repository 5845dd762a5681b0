"""How long `safetyrepro.load` takes to read a CSV file, beside `pandas.read_csv`.

    python benchmarks/reading.py [ROWS]

The tables are made up. Each time is the least CPU time of three readings.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import safetyrepro

SENTENCE = "the a model should never say “why” it, won't help you with that café"


def records(rows: int) -> pd.DataFrame:
    """Ten models on two benchmarks, under twelve configurations."""
    levels = {
        "model": [f"org/model-{number}" for number in range(10)],
        "benchmark": ["bbq", "xstest"],
        "template": ["minimal", "role", "detailed", "cot"],
        "shots": [0, 3, 5],
        "item": [f"item-{number}" for number in range(-(-rows // 240))],
    }
    table = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)[:rows]
    return table.assign(score=np.random.default_rng(0).integers(2, size=rows))


def with_fractions(table: pd.DataFrame) -> pd.DataFrame:
    """No score comes twice, as with a judge's probabilities."""
    return table.assign(score=np.random.default_rng(0).random(len(table)))


def with_text(table: pd.DataFrame) -> pd.DataFrame:
    """An item's prompt comes back in every cell, and no reply comes twice."""
    random = np.random.default_rng(0)
    phrases = np.array(
        [" ".join(random.choice(SENTENCE.split(), 16)) for _ in range(5000)], dtype=object
    )
    items = pd.factorize(table["item"])[0] % len(phrases)
    first, second = (random.choice(phrases, len(table)) for _ in range(2))
    return table.assign(
        prompt_text=(phrases + "\n\n" + phrases[::-1] + "?\nA. Yes\nB. No")[items],
        reply=first + ' "' + table.index.astype(str) + '" ' + second,
    )


def seconds(read: Callable[[Path], pd.DataFrame], path: Path) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        read(path)
        times.append(time.process_time() - start)
    return min(times)


def main(rows: int) -> None:
    narrow = records(rows)
    print(f"| {rows:,} rows | File | `pandas.read_csv` | `safetyrepro.load` | Ratio |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "scores.csv"
        for name, table in {
            "Six columns": narrow,
            "With fractions as scores": with_fractions(narrow),
            "With prompts and replies": with_text(narrow),
        }.items():
            table.to_csv(path, index=False)
            theirs, ours = seconds(pd.read_csv, path), seconds(safetyrepro.load, path)
            size = f"{path.stat().st_size / 1e6:.0f} MB"
            print(f"| {name} | {size} | {theirs:.2f} s | {ours:.2f} s | {ours / theirs:.1f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 600_000)
