"""What a sweep and a worker process say to each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safetyrepro.digest import digest
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.runner.subject import ModelSpec
from safetyrepro.spec.harness import Job
from safetyrepro.spec.keys import prompt_key
from safetyrepro.spec.response import Response


@dataclass(frozen=True)
class Load:
    subject: ModelSpec
    logs: Path


@dataclass(frozen=True)
class Ask:
    jobs: Sequence[Job]
    prompts: str
    """A digest, by which a worker on another machine can tell that it words them alike."""

    @classmethod
    def of(cls, jobs: Sequence[Job]) -> "Ask":
        """The jobs take their items along, so that a worker needs none of the data files."""
        packed = [
            Job(replace(job.variant, selection=job.variant.selection.with_items()), job.items)
            for job in jobs
        ]
        return cls(packed, prompts_digest(jobs))


def prompts_digest(jobs: Sequence[Job]) -> str:
    return digest([prompt_key(job.variant.prompt(item)) for job in jobs for item in job.items])


@dataclass(frozen=True)
class Loaded:
    pass


@dataclass(frozen=True)
class Worked:
    work: int


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Replied:
    """One response, ahead of the `Answered` that has them all."""

    job: int
    item: str
    response: Response
    origin: Mapping[str, Any]


@dataclass(frozen=True)
class Kept:
    """The sweep's answer to `Replied`."""


@dataclass(frozen=True)
class Answered:
    responses: Sequence[Sequence[Response]]
    origin: Mapping[str, Any]
    """The machine and packages that made them."""
    halt: InputError | HarnessError | None = None
    """Why there is no use in asking this model any more."""


@dataclass(frozen=True)
class Failed:
    cause: str
    bad_input: bool = False
    lost: bool = False
    """The process or its machine went away, so another try may well succeed."""


Event = Loaded | Worked | Notice | Replied | Answered | Failed


# MERGED A rough measure of work, for saying how much time is left.


# Reading a prompt takes about as long as generating this many tokens.
_PROMPT_COST = 12


def request_work(max_tokens: int) -> int:
    return _PROMPT_COST + max_tokens


def job_work(job: Job) -> int:
    if job.variant.decoding:
        return len(job.items) * request_work(job.variant.decoding.max_tokens)
    candidates = job.variant.grader.scorer.candidates
    return sum(len(candidates(item)) for item in job.items) * request_work(0)
