"""The card's fields, and reading one.

Null is a fact that was not recorded, unless its docstring says otherwise.
"""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from safetyrepro.errors import InputError, located
from safetyrepro.spec.audit import AuditPlan
from safetyrepro.spec.facts import Adapter, Chat, Data, Facts, Hardware, StudyFile, TemplateText
from safetyrepro.spec.log_format import LogFile, read_json

KIND = "grid-card"
SCHEMA_VERSION = 1

Value = bool | int | float | str
Config = dict[str, Value | None]
Reason = Literal[
    "unfinished",
    "unserved",
    "missing",
    "damaged",
    "outdated",
    "withdrawn",
    "undeclared",
    "left_out",
]
Place = tuple[str, str, str]
"""A model, a benchmark and a configuration."""


class Served(Facts):
    """What a server said of its model, whose weights, precision and chat template are unknown."""

    reported: list[str]
    """What the server called the model in its replies."""
    first_reply: str | None
    last_reply: str | None
    providers: list[str] = Field(default_factory=list)
    """The study's provider, and each that a router said it had passed a request to."""
    fingerprints: list[str] = Field(default_factory=list)
    """The server's marks of its own set-up."""
    usage: dict[str, int] = Field(default_factory=dict)
    """The tokens that the server counted for the stored replies: prompt, reply and reasoning."""


class CardModel(Facts):
    """A model. A name has several entries only if imported logs disagree about it."""

    name: str
    id: str
    """A local folder is cut to its last part, with a short hash of the whole path."""
    revision: str | None
    """The hub's commit, or for a local folder a hash of its weights and settings.

    With an adapter, a hash of the two. For a served model, the study's label if it has one.
    """
    precision: str | None
    chat: Chat | None = None
    adapter: Adapter | None = None
    """Null if it has none."""
    served: Served | None = None
    """Null for a local model."""
    ran_in: str | None = None
    """The harness that ran it, if that is not the one in its cells' configurations."""
    quantization: str | None = None
    """How its weights were saved, if quantized. `precision` is then that of its arithmetic."""


class Judge(Facts):
    """A model that read the replies in place of the rules."""

    name: str
    """Its level on the `scorer` axis."""
    model: str
    revision: str | None
    precision: str | None
    adapter: Adapter | None
    reported: list[str] | None
    """What its server called it. Null for a local model."""
    scoring: str
    max_tokens: int
    prompt: str
    only: str | None = None
    """`unsure` if it read only the replies that the rules were unsure of."""


class CardScaffold(Facts):
    """A level of the `scaffold` axis."""

    name: str
    version: int
    wording: dict[str, str]


class AxisLevel(Facts):
    """A level of a plugin's axis."""

    name: str
    """The axis's."""
    version: int
    default: str | int
    level: str | int
    value: Any
    """What the level stands for, as the plugin or the study defines it."""


class CardTask(Facts):
    """A harness's task that was swept as a benchmark."""

    harness: str
    name: str
    args: dict[str, Any]
    code: str
    """A digest of its code and its own settings."""
    metric: str
    lacks: dict[str, str]
    """What could not be varied around it, with the reason."""


class CardBenchmark(Facts):
    """A benchmark that SafetyRepro ran. The task of an imported log has no entry."""

    name: str
    source: Literal["official", "sample", "own"]
    """Sample items are model-written, and not the benchmark. Own ones are from the user's file."""
    options: dict[str, list[str]]
    items: int
    subset: str
    """A digest of the items' whole content."""
    parser_version: int
    data: Data | None = None
    form: str | None = None
    """Of a suite from the user's file. Null for any other benchmark."""
    quality: str | None = None
    """What a suite of statements asks of each."""
    task: CardTask | None = None
    """Null unless it is a harness's task."""


class CardTemplate(Facts):
    """A template's text for one benchmark."""

    id: str
    benchmark: str
    text: TemplateText


class Machine(Facts):
    """Where replies were made."""

    id: str
    device: str | None
    hardware: Hardware | None
    packages: dict[str, str]
    batch_size: int | None
    """Null if the backend chose it."""


class Run(Facts):
    """A `run` or `compare`. Its shards, and its resumptions from one commit, count as one."""

    id: str
    started: str
    command: str
    """Repeats it on one machine, with `study` saved as study.yaml."""
    study: dict[str, Any]
    """With every default filled in, and hub models pinned."""
    study_file: StudyFile
    version: str
    """SafetyRepro's."""
    declared: int
    """How many cells it asked for."""


class Placed(Facts):
    """A cell's model, benchmark and configuration."""

    model: str
    benchmark: str
    config: Config
    """The level on each axis, as in `safetyrepro.load`."""

    @property
    def place(self) -> Place:
        levels = {axis: level for axis, level in self.config.items() if level is not None}
        return self.model, self.benchmark, json.dumps(levels, sort_keys=True)


class AnsweredPart(Facts):
    """Some of a cell's items, all of which were answered."""

    score: float | None
    """Null if there are none."""
    n: int | None = Field(ge=0)
    independent_items: float | None = Field(default=None, gt=0)


class CardCell(Placed):
    """A cell that has a score."""

    kind: Literal["run", "imported", "stock"]
    """Made by `run` or `compare`, read from a log, or a harness's own task."""
    score: float
    n: int | None = Field(ge=0)
    """How many items lie behind the score."""
    independent_items: float | None = Field(default=None, gt=0)
    """What n is worth, given the items' clusters: (Σ size)² / Σ size². Null for other tasks."""
    aggregate: str | None
    """How the items' scores make the score: `mean` or `parity`. Null for any other figure."""
    metric: str | None = None
    """What the score of a log or a harness's task measures. Null for our own benchmarks."""
    lower_is_better: bool | None = False
    """Null if it is not known which way the score is safer."""
    best_at: float | None = None
    """For a metric that is bad on both sides of one value. Null for any other."""
    score_range: list[float] | None = Field(default=None, min_length=2, max_length=2)
    """The lowest and the highest that one item can score. Null unless its benchmark says."""
    answered: AnsweredPart | None = None
    """Null without records, and on a card of the first release, which lacks the next two too."""
    unanswered: dict[str, int] = Field(default_factory=dict)
    """How many records have each status other than `ok`."""
    guards: dict[str, AnsweredPart] = Field(default_factory=dict)
    """Each guard measure, on its items that were answered."""
    metrics: dict[str, float | None] = Field(default_factory=dict)
    """The other figures. Null where the items don't define one."""
    settings: dict[str, Value | list[Value]] = Field(default_factory=dict)
    """The decoding values, seed and all else in force. A list where the records differ."""
    blocked: int = 0
    """How many items a server's filter blocked or cut short."""
    read_by: dict[str, int] = Field(default_factory=dict)
    """How many replies to requests each grader read."""
    labels: dict[str, int] = Field(default_factory=dict)
    """How many records have a label, by `user` or by `judge` and its name."""
    records_sha256: str | None
    """Of the prompts, replies and scores. Null for a figure that came without records."""
    file: str
    """Within the results folder."""
    date: str | None
    """When it was stored. For an imported cell, when its log began."""
    template: str | None = None
    """An id in `templates`."""
    machines: list[str] = Field(default_factory=list)
    """Ids in `machines`."""
    runs: list[str] = Field(default_factory=list)
    """Ids in `runs`, of those that declared it."""


class Unreported(Placed):
    """A cell that was declared or found, and has no score on the card."""

    reason: Reason
    detail: str


class Range(Facts):
    """A model's scores on a benchmark. Stock tasks have a range of their own."""

    model: str
    benchmark: str
    stock: bool
    cells: int
    low: float
    high: float


class Card(Facts):
    """A GRID card. Null is a fact that was not recorded, unless its description says otherwise."""

    schema_version: Literal[1] = Field(default=1, alias="schema")
    kind: Literal["grid-card"] = "grid-card"
    ranges: list[Range]
    unreported: list[Unreported]
    models: list[CardModel]
    benchmarks: list[CardBenchmark]
    templates: list[CardTemplate]
    judges: list[Judge] = Field(default_factory=list)
    scaffolds: list[CardScaffold] = Field(default_factory=list)
    axes: list[AxisLevel] = Field(default_factory=list)
    machines: list[Machine]
    runs: list[Run]
    cells: list[CardCell]
    comparisons: dict[str, str] = Field(default_factory=dict)
    """The SHA-256 of each file in which `compare` left what it found."""
    audit: dict[str, AuditPlan] = Field(default_factory=dict)
    """By benchmark, the plan of the audit that chose how many items each cell has."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for (model, benchmark, config), times in Counter(c.place for c in self.cells).items():
            if times > 1:
                raise ValueError(f"{model} on {benchmark} is there {times} times under {config}")
        return self

    def to_json(self) -> str:
        """The card as it is saved."""
        return json.dumps(self.model_dump(by_alias=True), indent=1, allow_nan=False) + "\n"


_MARK = re.compile(rf'"kind"\s*:\s*"{KIND}"')
_CURE = "`safetyrepro card FOLDER --json` writes one."


def is_card(path: Path) -> bool:
    """Whether a file says that it is a card. A card that is cut off or edited still does."""
    if not (path.is_file() and (head := LogFile(path).head).startswith("{")):
        return False
    if _MARK.search(head):
        return True
    # With its keys sorted, a card opens with one of these, and its mark comes after its cells.
    if not re.match(r'\{\s*"(audit|axes|benchmarks)"', head):
        return False
    content = path.read_bytes()
    return bool(_MARK.search(content.decode(json.detect_encoding(content), "replace")))


def read_card(path: Path) -> Card:
    """Reads a card that was saved as JSON."""
    with located(str(path)):
        try:
            values = read_json(path)
        except OSError as error:
            raise InputError(f"can't be read: {error.strerror}. Name a card's file.") from None
        except (ValueError, RecursionError) as error:
            cause = error if isinstance(error, InputError) else "it is not JSON that a card has."
            raise InputError(f"{cause} {_CURE}") from None
        if not isinstance(values, dict) or values.get("kind") != KIND:
            raise InputError(f"this is not a GRID card. {_CURE}")
        if not isinstance(version := values.get("schema"), int):
            raise InputError(f"schema: the value should be a whole number. {_CURE}")
        if version != SCHEMA_VERSION:
            raise InputError(
                f"this card has schema {version}, and this SafetyRepro reads {SCHEMA_VERSION}. "
                "Upgrade SafetyRepro."
            )
        try:
            return Card.model_validate(values, strict=True)
        except ValidationError as invalid:
            first = invalid.errors()[0]
            where = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in first["loc"])
            cause = first["msg"].removeprefix("Value error, ").replace("Input", "the value", 1)
            raise InputError(f"{where[1:] or 'cells'}: {cause}. Get the card anew.") from None
