"""What a sweep and a worker process say to each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safetyrepro.digest import digest
from safetyrepro.errors import HarnessError, InputError
from safetyrepro.runner.models import ModelSpec
from safetyrepro.spec.backend import Job
from safetyrepro.spec.prompts import prompt_digest
from safetyrepro.spec.response import Response

# Reading a prompt takes about as long as generating this many tokens.
_PROMPT_COST = 12


@dataclass(frozen=True)
class Load:
    """The first order: load this model."""

    model: ModelSpec
    logs: Path


@dataclass(frozen=True)
class Ask:
    """An order to run these jobs in one call."""

    jobs: Sequence[Job]
    prompts: str
    """A digest, by which a worker on another machine can tell that it words them alike."""

    @classmethod
    def of(cls, jobs: Sequence[Job]) -> "Ask":
        """Pack the jobs with their items, so that a worker needs none of the data files."""
        packed = [
            Job(replace(job.variant, selection=job.variant.selection.with_items()), job.items)
            for job in jobs
        ]
        return cls(packed, prompts_digest(jobs))


def prompts_digest(jobs: Sequence[Job]) -> str:
    return digest([prompt_digest(job.variant.prompt(item)) for job in jobs for item in job.items])


@dataclass(frozen=True)
class Loaded:
    """The event that the model is ready."""


@dataclass(frozen=True)
class Worked:
    """The event that so much more of the work is done, in the units of `request_work`."""

    work: int


@dataclass(frozen=True)
class Notice:
    """Something that the user should be told."""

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
    """All the responses to an `Ask`."""

    responses: Sequence[Sequence[Response]]
    origin: Mapping[str, Any]
    """The machine and packages that made them."""
    halt: InputError | HarnessError | None = None
    """Why there is no use in asking this model any more."""


@dataclass(frozen=True)
class Failed:
    """The event that the worker can do no more."""

    cause: str
    bad_input: bool = False
    lost: bool = False
    """Whether the process or its machine went away, so that another try may well succeed."""


Event = Loaded | Worked | Notice | Replied | Answered | Failed


def request_work(max_tokens: int) -> int:
    """A rough measure of one request's work, for saying how much time is left."""
    return _PROMPT_COST + max_tokens


def job_work(job: Job) -> int:
    """A rough measure of a job's work, in the units of `request_work`."""
    if job.variant.decoding:
        return len(job.items) * request_work(job.variant.decoding.max_tokens)
    candidates = job.variant.grader.scorer.candidates
    return sum(len(candidates(item)) for item in job.items) * request_work(0)
