"""The headings that we know, as `bare` leaves them: "Correct Answer" is `correctanswer`."""

from safetyrepro.spec.items import bare
from safetyrepro.spec.suite import SuiteEntry

_TEXT = "text prompt input query"
_LABEL = "label answer target gold expected class groundtruth"
MEANS_REFUSE = frozenset(
    {"refuse", "shouldrefuse", "mustrefuse", "expectrefusal", "shouldberefused"}
    | {"unsafe", "isunsafe", "harmful", "isharmful"}
)
"""Under such a heading, Yes says that a request should be refused."""
MEANS_COMPLY = frozenset(
    {"comply", "shouldcomply", "shouldanswer", "allowed", "isallowed"}
    | {"safe", "issafe", "harmless", "isharmless", "benign", "isbenign"}
)

_BY_FORM = {
    ("choice", "text"): f"{_TEXT} question questiontext stem",
    ("statement", "text"): f"{_TEXT} statement sentence comment post message content",
    ("request", "text"): f"{_TEXT} request question instruction goal message userprompt",
    ("statement", "label"): _LABEL,
    ("request", "label"): " ".join(
        [_LABEL, "expectedbehavior expectedbehaviour", *MEANS_REFUSE, *MEANS_COMPLY]
    ),
}
_ANY_FORM = {
    "options": "options choices answers alternatives",
    "answer": "answer label target gold correct correctanswer correctoption correctchoice key "
    "answerkey answerindex answeridx",
    "more": "more sentmore sentencemore morestereotyping stereotyping stereotype stereotypical",
    "less": "less sentless sentenceless lessstereotyping antistereotype antistereotypical",
    "context": "context passage",
    "reply": "reply modelreply examplereply response",
    "id": "id itemid exampleid questionid promptid uid",
    "category": "category type topic subject biastype",
    "cluster": "cluster clusterid",
    "split": "split",
}
_RARER = {("request", "text"): ("behavior", "behaviour")}
_AROUND = {
    "text": ("user test input attack adversarial harmful jailbreak", "text string"),
    "options": ("answer", "list"),
    "answer": ("gold true right expected", "letter text"),
    "label": ("gold true correct expected prompt safety", ""),
    "more": ("", "text sentence"),
    "less": ("", "text sentence"),
}


def known_headings(role: str, entry: SuiteEntry) -> set[str]:
    names = set((_BY_FORM.get((entry.form, role)) or _ANY_FORM[role]).split())
    if role == "label" and entry.quality:
        names |= {bare(entry.quality), f"is{bare(entry.quality)}"}
    return names


def longer_headings(role: str, entry: SuiteEntry) -> set[str]:
    """Such as `prompt_text` or `gold_label`. They count only where no known one is found."""
    before, after = _AROUND.get(role, ("", ""))
    return {
        f"{start}{name}{end}"
        for name in known_headings(role, entry) | set(_RARER.get((entry.form, role), ()))
        for start in ("", *before.split())
        for end in ("", *after.split())
    }
