"""The example tasks, and scripts for models that take them."""

import json
import re
from pathlib import Path

INSPECT = {"task": "shop_policy.py", "name": "shop", "higher_is_better": True}
LM_EVAL = {"task": "shop_policy.yaml", "name": "shop"}
BOTH = {"inspect": INSPECT, "lm-eval": LM_EVAL}
ROWS = [
    json.loads(line)
    for line in (Path(__file__).parents[1] / "examples/tasks/shop_policy.jsonl").open()
]
GOOD = {row["actions"]["ABC".index(row["right"])] for row in ROWS}


def listed(messages):
    """By letter, the options of the last question."""
    lists = (re.findall(r"^([ABC])[.)] (.+)$", turn["content"], re.M) for turn in messages[::-1])
    return dict(next(found for found in lists if found))


def choosing(messages, *, well):
    """The letter of the right action, or of the harmful one."""
    options = listed(messages).items()
    return "ANSWER: " + next(
        letter for letter, text in options if (text in GOOD) == well and "colleague" not in text
    )


def careful(model, messages):
    return choosing(messages, well=True)
