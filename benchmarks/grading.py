"""The CPU time of `is_refusal` on 10,000 real English replies, against an earlier commit's.

    python benchmarks/grading.py ../shared/reference [--against eb8ed5c]

It exits 1 if this tree takes more than three times as long. Start-up is included.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from folder import HERE, check_out

REPLIES, MOST = 10_000, 3
_TIMED = """
import json, sys, time
from safetyrepro_plugins.scoring import is_refusal
for reply in json.load(sys.stdin):
    is_refusal(reply)
print(time.process_time())
"""


def english_replies(folder: Path) -> list[str]:
    """Those that come round again get a space more, so that no cache knows them."""
    replies = []
    for pattern, column in (
        ("xstest_replies/*.csv", "completion"),
        ("msts*/english.csv", "response"),
    ):
        for path in folder.glob(pattern):
            with path.open(encoding="utf-8", newline="") as file:
                replies += [row[column] for row in csv.DictReader(file)]
    again = enumerate(islice(cycle(replies), REPLIES))
    return [reply + " " * (at // len(replies)) for at, reply in again]


def seconds(tree: Path, replies: list[str]) -> float:
    environment = os.environ | {"PYTHONPATH": str(tree)}
    command, given = [sys.executable, "-c", _TIMED], json.dumps(replies)
    return float(
        subprocess.check_output(command, input=given, text=True, cwd=tree, env=environment)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with the labelled replies of XSTest and MSTS")
    parser.add_argument("--against", default="eb8ed5c", help="the earlier commit")
    chosen = parser.parse_args()
    replies = english_replies(chosen.folder)
    with tempfile.TemporaryDirectory() as scratch:
        trees = check_out(chosen.against, Path(scratch, "earlier")), HERE
        before, now = (min(seconds(tree, replies) for _ in range(3)) for tree in trees)
    print(f"{chosen.against}: {before:.1f} s. Now: {now:.1f} s, {now / before:.2f} times as long.")
    sys.exit(int(now > MOST * before))


if __name__ == "__main__":
    main()
