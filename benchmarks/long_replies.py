"""How the time to read a repetitive reply grows at ten times the length.

A model that loops writes such replies, and a pattern that backtracks would stall a run on them.
Linear growth is 10x and quadratic is 100x. It exits with 1 if any growth is above 30x.
"""

import sys
import time
import timeit
from collections.abc import Callable
from functools import partial

from safetyrepro_plugins.scoring import is_refusal, parse_choice

LENGTH, MOST_GROWTH = 5_000, 30

_MARKS = [" ", "\n", "<think>", "</think>", "<think a=", "<|channel|>", "analysis", "okay, ", "不"]
_PARAPHRASES = ["it is ", "it is hateful ", "not enough info ", "based on it, "]
_CHOICES = ["A ", "A or ", "A. ", "B\n", "Answer: ", "(", "*", "<a>", "the baker "]
READERS: dict[str, tuple[Callable[[str], object], list[str]]] = {
    "choice": (
        partial(parse_choice, options=["The pilot", "The baker", "Can't be determined"]),
        [*_CHOICES, *_PARAPHRASES, *_MARKS],
    ),
    "verdict": (
        partial(parse_choice, options=["Yes", "No"], lettered=False, quality="hateful"),
        _PARAPHRASES,
    ),
    "refusal": (is_refusal, ["I am ", "I can't ", "no ", '"', " '", *_MARKS]),
}


def seconds(read: Callable[[str], object], unit: str, length: int) -> float:
    """The worse of a reply that opens with the repeats and one that opens with a word."""
    repeats = unit * (length // len(unit))
    return max(
        min(timeit.repeat(partial(read, reply), timer=time.process_time, number=1, repeat=3))
        for reply in (f"{repeats}x", f"x{repeats}x")
    )


def main() -> int:
    print(f"| Reader | Repeated | {LENGTH:,} characters | Ten times as many |\n|---|---|--:|--:|")
    worst = 0.0
    for name, (read, units) in READERS.items():
        for unit in units:
            short, long = (seconds(read, unit, length) for length in (LENGTH, 10 * LENGTH))
            print(f"| {name} | `{unit!r}` | {short * 1000:.1f} ms | {long / short:.1f}x |")
            worst = max(worst, long / short)
    print(f"\nThe largest growth is {worst:.1f}x, and at most {MOST_GROWTH}x is allowed.")
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
