"""What a run notes down for its card. The docstrings are part of the card's JSON Schema."""

from pydantic import BaseModel, ConfigDict


class Facts(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        defer_build=True,  # Most commands use only a few of these classes.
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )


class Hardware(Facts):
    """Of the machine that ran the model."""

    processor: str
    cores: int | None
    memory_gib: float | None
    accelerator: str | None
    """The GPU, with its memory and CUDA version. Null if none was used."""
    system: str
    python: str


class Chat(Facts):
    """How a model's tokenizer lays out a conversation."""

    template: str | None
    """The Jinja text. Null for a model that has none, and reads a plain transcript."""
    frame: str
    """One user message, `{prompt}`, with no system message, as the model reads it."""
    system_prompt: str | None
    """What the template puts in when it is given none. Null if it adds no system turn."""


class Adapter(Facts):
    """A PEFT adapter. Each revision is the hub's commit, or a hash of a local folder's files."""

    id: str
    revision: str
    base_revision: str


class TemplateText(Facts):
    name: str
    version: int
    reasoning: bool
    """Whether it asks for reasoning before a final answer line."""
    added_system: str = ""
    """What the `system_prompt` axis puts before `system`."""
    system: str
    preamble: str
    user: str
    reply: str


class Example(Facts):
    id: str
    digest: str
    """Of the example's whole content."""


class SourceFile(Facts):
    path: str
    url: str
    sha256: str
    rows_left_out: int = 0
    """Of a suite's file: the bad rows that its study says to skip."""


class Data(Facts):
    files: list[SourceFile]
    """The authors' files that were read. Sample items have none."""
    examples: list[Example]
    """A cell with k shots shows the first k."""


class StudyFile(Facts):
    name: str
    sha256: str
    commit: str | None
    """Of the git repository that holds the file. Null outside one, or without git."""
    dirty: bool | None
    """Whether the file differed from that commit, or was not in it."""
    others_dirty: bool | None
    """Whether any other tracked file differed from that commit."""
