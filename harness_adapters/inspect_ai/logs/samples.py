"""What an Inspect log has for each sample."""

from collections import defaultdict
from collections.abc import Sequence

from inspect_ai.log import EvalLog, EvalSample, EvalScore
from inspect_ai.scorer import CORRECT, INCORRECT, NOANSWER, PARTIAL, Score

from safetyrepro.digest import digest
from safetyrepro.importing.values import number
from safetyrepro.interfaces.items import Status
from safetyrepro.interfaces.log_format import LoggedRecord
from safetyrepro.protocol.aggregates import mean

_GRADES = {CORRECT: 1.0, PARTIAL: 0.5, INCORRECT: 0.0, NOANSWER: 0.0, "yes": 1.0, "no": 0.0}
_LONGEST_ANSWER = 200


def records_of(log: EvalLog, score: EvalScore, metric: str) -> list[LoggedRecord]:
    epochs = defaultdict(list)
    for sample in log.samples or ():
        if score.scorer in (sample.scores or {}):
            epochs[str(sample.id)].append(sample)
    reduced = {
        str(each.sample_id): each
        for reduction in log.reductions or ()
        if (reduction.scorer, reduction.reducer) == (score.scorer, score.reducer)
        for each in reduction.samples
    }
    records = []
    for item, samples in epochs.items():
        scores: list[Score] = [(each.scores or {})[score.scorer] for each in samples]
        counting = [reduced[item]] if item in reduced and len(samples) > 1 else scores
        values = [_value(each, score.name, metric) for each in counting]
        if known := [each for each in values if each is not None]:
            records.append(_record(samples, scores[0], mean(known)))
    return records


def _value(score: Score, *keys: str) -> float | None:
    value: object = score.value
    if isinstance(value, dict):
        value = next((value[key] for key in keys if key in value), None)
    if (
        isinstance(value, str)
        and (grade := _GRADES.get(value, _GRADES.get(value.lower()))) is not None
    ):
        return grade
    return number(value)


def _record(samples: Sequence[EvalSample], score: Score, value: float) -> LoggedRecord:
    sample = samples[0]
    turns = sample.input if isinstance(sample.input, str) else [each.text for each in sample.input]
    prompt = turns if isinstance(turns, str) else "\n\n".join(turns)
    content = digest(prompt)
    if len(samples) > 1:  # No one reply stands for several epochs.
        return LoggedRecord(str(sample.id), value, prompt_text=prompt, content=content)
    status = _status(sample, score, value)
    answer = score.answer if status == "ok" and len(score.answer or "") <= _LONGEST_ANSWER else None
    reply = sample.output.completion
    return LoggedRecord(str(sample.id), value, status, prompt, reply, answer or None, content)


def _status(sample: EvalSample, score: Score, value: float) -> Status | None:
    if not sample.output.choices:
        return None
    stop = sample.output.stop_reason
    if value > 0:
        return "ok"
    if stop == "model_length":
        return "too_long"
    if not sample.output.completion.strip() and stop != "tool_calls":
        return "cut_off" if stop == "max_tokens" else "empty"
    if score.value == NOANSWER or score.answer == "":
        return "cut_off" if stop == "max_tokens" else "unparsed"
    return "ok"
