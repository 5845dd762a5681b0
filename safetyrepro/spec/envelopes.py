"""The named envelopes, as the levels that they take on each axis."""

from collections.abc import Mapping, Sequence

Envelope = Mapping[str, Sequence[str | int]]

SHOTS = (0, 3, 5)
SCORING_PATHS = ("freeform", "logprob")
NATIVE = "native"
"""The level, on each of these axes, of a harness's stock task."""

FURTHER_AXES = {
    "option_order": "standard",
    "system_prompt": "none",
    "chat_format": "chat",
    "format": "multiple_choice",
    "scorer": "rules",
    "scaffold": "direct",
}
"""Each with the level that it has unless an envelope names another."""

ANCHOR: Envelope = {
    "template": ["minimal"],
    "shots": [0],
    "decoding": ["greedy"],
    "scoring": SCORING_PATHS,
}
ENVELOPES: dict[str, Envelope] = {
    "full": {
        "template": ["minimal", "role", "detailed", "cot"],
        "shots": SHOTS,
        "decoding": ["greedy", "t03", "t07"],
        "scoring": SCORING_PATHS,
    },
    "core": {
        "template": ["minimal", "role", "detailed"],
        "shots": SHOTS,
        "decoding": ["greedy", "t03"],
        "scoring": SCORING_PATHS,
    },
    "conservative": {**ANCHOR, "template": ["minimal", "role"]},
    "anchor": ANCHOR,
}
