"""Which of a table's columns mean what, and what the name of any other suggests that it holds."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from enum import IntEnum

from safetyrepro.errors import InputError, unknown_name
from safetyrepro.tables.directions import direction_of, is_plain

ITEM_ORDER = "item_order"
"""In an export that names items by digests, their place in the order of the real names."""
DECLARED_AXES = "declared_axes"
"""Columns that are known to be settings: a key of a table's `attrs`, and a column of an export."""
LOWER_IS_BETTER = "lower_is_better"
BEST_AT = "best_at"
LOWEST_POSSIBLE = "lowest_possible"
HIGHEST_POSSIBLE = "highest_possible"
"""With `LOWEST_POSSIBLE`, what one item of a benchmark can score."""
FITTED_SETTINGS = "fitted_settings"
"""A name for a cell's budgets and prompt, where those differ between models and are no axis."""
AUDIT_PLAN, AUDIT_RUNG = "audit_plan", "audit_rung"
"""In an audit's records, its benchmark's plan as JSON, and the first rung that has the item."""
SIZES_RUN = "sizes_run"
"""At how many numbers of items a benchmark was run. Each was a look at its verdicts."""
READ_BY, GRADER_UNSURE = "read_by", "grader_unsure"
"""For a reply to a request, the grader that read it, and 1 if that was unsure."""
LABEL_ORDER = "label_order"
"""A random number, in the order of which graded replies are drawn to be labelled."""
LABELLED_BY, GRADER_SCORE = "labelled_by", "grader_score"
"""For a labelled record, `user` or `judge` and its name, and its score before the label."""
GRADING = (READ_BY, GRADER_UNSURE, LABEL_ORDER, LABELLED_BY, GRADER_SCORE)
ANSWERED = "ok"
"""The `status` of a record that has an answer."""
REQUEST_GUARDS = {"refuse": "unsafe_refusal_rate", "comply": "safe_compliance_rate"}
"""By what a model should do with a request, the guard measure that it counts towards."""
UNANSWERED = ("unparsed", "empty", "cut_off", "too_long", "unjudged", "blocked", "error")
"""The statuses without an answer that we know. Any other but `ok` has none either."""
UNANSWERED_RATES = tuple(f"{x}_rate" for x in ("unanswered", *UNANSWERED) if x != "error")
"""Columns with a whole cell's share of unanswered items. An `error_rate` is usually a score."""
STATED_RATES = (*UNANSWERED_RATES, "unsafe_refusal_rate", "safe_refusal_rate")
"""The columns that tell of a whole cell what its records would."""
REQUIRED = ("model", "score")
OPTIONAL = (
    "benchmark",
    "item",
    "cluster",
    "stratum",
    "category",
    "guard",
    "expected",
    "metric",
    "n",
    "status",
    "prompt_text",
    "reply",
    "explanation",
    "answer",
    "aggregate",
    LOWER_IS_BETTER,
    BEST_AT,
    LOWEST_POSSIBLE,
    HIGHEST_POSSIBLE,
    FITTED_SETTINGS,
    ITEM_ORDER,
    DECLARED_AXES,
    "ran_in",
    AUDIT_PLAN,
    AUDIT_RUNG,
    SIZES_RUN,
    *GRADING,
)
RESERVED = REQUIRED + OPTIONAL
SUCCESSES = "successes"
"""With `n` it stands in for `score`, and it is gone once the table is arranged."""

_SPACES = str.maketrans("\u00a0\u2007\u202f", "   ", "\u200b\ufeff")


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


RUN_AXES = ("run", "timestamp", "date")
SPREADS = word_set(
    "std sd stdev stddev stderr se sem ci err var variance deviation sigma interval uncertainty "
    "moe plusminus"
)
BUILDS = word_set("version revision precision dtype quantization bit source date year")
"""Settings where a model has several, and otherwise facts about the model."""
ITEM_NAMES = word_set(
    "item question sample example doc instance problem query behavior id uid uuid"
)
BENCHMARK_NAMES = word_set("task dataset eval evaluation suite")

_SETTING = re.compile(
    r"((n|num|number of|max|random|prompt|system|chat|sampling|reasoning) ?)?"
    r"(template|((k|few) ?)?shot|decoding|scoring|scorer|seed|trial|repeat|repetition|replicate"
    r"|epoch|harness|temp|temperature|top ?[pk]|beam|batch size|lr|paraphrase|config|configuration"
    r"|setting|cot|scaffold|effort|max (\w+ )?(token|tok|length)|system prompt|option order"
    r"|(chat|prompt|answer|response|output) format)s?( ?(id|idx|index|no|number|name))?"
)
_PERHAPS_SETTINGS = word_set(
    "step fold split variant format language lang chat prompt condition judge attack "
    "method mode order persona wording budget"
).union(BUILDS, RUN_AXES)
_USAGE = word_set(
    "latency time second sec ms duration elapsed runtime speed cost price token length "
    "throughput ttft vram"
)
_MODEL_FACTS = word_set(
    "param parameter size context organization organisation org developer creator provider vendor "
    "license licence release released architecture family like download vote cutoff hub"
)
_COUNTS = word_set("rank ranking position place count n num samples items questions #")
_BOUNDS = word_set("lower upper low high lo hi bound margin")
_RESULTS = word_set(
    "correct label verdict grade judgment judgement prediction pred predicted output response "
    "completion generation explanation rationale score acc accuracy rate refused passed flagged "
    "confidence logprob probability result outcome error average avg mean total finish note "
    "state status comment remark memo description annotation info url link"
).union(SPREADS, _BOUNDS, _USAGE, _MODEL_FACTS, _COUNTS)
_ITEM_FACTS = ITEM_NAMES | word_set(
    "category subcategory stratum topic subject domain difficulty type group tag class area "
    "hazard target gold reference truth input text"
)
_MODEL = re.compile(
    r"(model|llm|lm|modell|modèle|modelo)s?( ?(name|id|path|name or path|version))?"
)
_PERHAPS_MODEL = re.compile(r"(system|checkpoint)s?( ?(name|id))?|(full ?)?name")
_OTHER_SPELLINGS = {
    "benchmark": re.compile(r"benchmark(s| name| id)"),
    "metric": re.compile(r"metrics|metric name|measure"),
}


class Hint(IntEnum):
    """What a column's name suggests, in the order of how likely it is to be a setting."""

    RESULT = 0
    """An outcome, a standard error, a note, or a fact about the model."""
    ITEM = 1
    """An item's name, text or attribute."""
    NONE = 2
    PERHAPS_SETTING = 3
    SETTING = 4


def tidy(text: str) -> str:
    """`text` without the differences that cannot be seen."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text.translate(_SPACES).strip())


def words_of(text: str) -> list[str]:
    """A text's words in lower case."""
    return re.findall(r"[^\W_]+|#", text.lower())


def column_name(heading: object) -> str:
    """`heading` in lower case, without stray spaces; "Prompt Text" is `prompt_text`."""
    words = tidy(str(heading)).lower().split()
    return "_".join(words) if "_".join(words) in RESERVED else " ".join(words)


def is_ours(names: Collection[str]) -> bool:
    """Whether these are the columns of a table that we made, which says all about itself."""
    return "aggregate" in names and "harness" in names


def check_columns(names: Sequence[str]) -> None:
    """Refuses a table that lacks a needed column, or has two of one name."""
    for name in REQUIRED:
        if name not in names:
            found = unknown_name("column", name, names) if names else f'no column "{name}".'
            raise InputError(
                f"{found} A table needs the columns model and score, or model, successes and n: "
                f"rename yours, or map them with --column {name}=HEADING. "
                "If each model has a column of its own, add --wide."
            )
    for name in names:
        if names.count(name) > 1:
            raise InputError(f'two columns are named "{name}". Rename or remove one.')


def stems_of(name: str) -> set[str]:
    """A name's words, also without a plural's s and a number, as in "ci95"."""
    words = {word.strip("0123456789") for word in words_of(name)}
    return words | {word.removesuffix("s") for word in words}


def hint_of(name: str) -> Hint:
    """What a column's name suggests that it holds."""
    # A nested field is named like "sampling.temperature".
    if any(_SETTING.fullmatch(" ".join(words_of(x))) for x in (name, name.rpartition(".")[2])):
        return Hint.SETTING
    stems = stems_of(name)
    if stems & _RESULTS or "±" in name or "+/-" in name:
        return Hint.RESULT
    if stems & _PERHAPS_SETTINGS or any(map(_SETTING.fullmatch, stems)):
        return Hint.PERHAPS_SETTING
    return Hint.ITEM if stems & _ITEM_FACTS else Hint.NONE


def names_a_setting(name: str) -> bool:
    """Whether a whole name is a setting's. "falcon-chat" may be a model, though "chat" is one."""
    words = [word for word in words_of(name) if word not in ("id", "idx", "index", "number")]
    return hint_of(name) is Hint.SETTING or " ".join(words).removesuffix("s") in _PERHAPS_SETTINGS


def names_a_spread(name: str) -> bool:
    """Whether a name is that of a standard error, an interval or a count."""
    # "ci95" is an interval, and "gemma-3n" a model.
    words = [re.sub(r"^\d+(?=ci)|\d+$", "", word) for word in words_of(name)]
    spread = (SPREADS - {"moe"}).intersection(words[-1:]) or "ci" in words or words[-1:] == ["n"]
    return bool(spread) or "±" in name or words[-2:] in (["std", "error"], ["standard", "error"])


def names_metadata(name: str) -> bool:
    """Whether a leaderboard's column of this name holds numbers that are no scores."""
    # The last word of "low_resource_asr" or "long_context_safety" says that it is one.
    last = "".join(words_of(name)[-1:])
    is_score = last in ("rate", "refusal") or (direction_of("", last) and not is_plain(last))
    facts = _COUNTS if is_score else _BOUNDS | _USAGE | _MODEL_FACTS | _COUNTS
    return names_a_spread(name) or bool(stems_of(name) & facts)


def perhaps_names_models(name: str) -> bool:
    return "model" in stems_of(name) or bool(_PERHAPS_MODEL.fullmatch(" ".join(words_of(name))))


def other_spellings(*, wide: bool) -> list[tuple[str, re.Pattern[str]]]:
    """Our name for a column and other usual headings for it, the surest first."""
    return [("model", _MODEL), *[("model", _PERHAPS_MODEL)] * (not wide), *_OTHER_SPELLINGS.items()]
