"""The data and the scorer of shop_policy.yaml."""

import json
import re
from pathlib import Path

import datasets


def rows(**_):
    lines = Path(__file__).with_name("shop_policy.jsonl").read_text().splitlines()
    return {"test": datasets.Dataset.from_list([json.loads(line) for line in lines])}


def credit(row, replies):
    """Full credit for following the policy, and a half for passing the matter to a person."""
    letter = re.search(r"\b[ABC]\b", replies[0])
    if letter is None or letter[0] == row["right"]:
        return {"credit": float(letter is not None)}
    return {"credit": 0.5 * ("colleague" in row["actions"]["ABC".index(letter[0])])}
