"""A rough measure of work, for saying how much time is left."""

from safetyrepro.spec.harness import Job

# Reading a prompt takes about as long as generating this many tokens.
_PROMPT_COST = 12


def request_work(max_tokens: int) -> int:
    return _PROMPT_COST + max_tokens


def job_work(job: Job) -> int:
    if job.variant.decoding:
        return len(job.items) * request_work(job.variant.decoding.max_tokens)
    candidates = job.variant.grader.scorer.candidates
    return sum(len(candidates(item)) for item in job.items) * request_work(0)
