"""What an Inspect log has for each sample."""

from collections.abc import Sequence
from dataclasses import replace

from inspect_ai.log import EvalLog, EvalSample, EvalScore
from inspect_ai.scorer import CORRECT, INCORRECT, NOANSWER, PARTIAL, Score

from safetyrepro.digest import digest
from safetyrepro.grouping import grouped
from safetyrepro.importing.values import category_in, number
from safetyrepro.spec.items import Status, mean
from safetyrepro.spec.log_format import LoggedRecord
from safetyrepro.spec.reasoning import without_reasoning
from safetyrepro.tables.directions import ItemRule

_GRADES = {CORRECT: 1.0, PARTIAL: 0.5, INCORRECT: 0.0, NOANSWER: 0.0, "yes": 1.0, "no": 0.0}
_LONGEST_ANSWER = 200
# Any other scorer's target may be a rubric.
_BY_TARGET = ("choice", "match", "includes", "pattern", "answer", "exact")


def records_of(log: EvalLog, score: EvalScore, metric: str, rule: ItemRule) -> list[LoggedRecord]:
    """A metric is computed from the reduced scores, which a task's reducer may have recoded."""
    reduced = {
        str(each.sample_id): each
        for reduction in log.reductions or ()
        if (reduction.scorer, reduction.reducer) == (score.scorer, score.reducer)
        for each in reduction.samples
    }
    records = []
    for item, samples in grouped(log.samples or (), lambda sample: str(sample.id)).items():
        logged = [(each.scores or {}).get(score.scorer) for each in samples]
        scores = [reduced[item]] if item in reduced else [each for each in logged if each]
        if _is_left_out(samples[0], scores, rule):
            continue
        values = [_value(each, rule, score.name, metric) for each in scores]
        known = [each for each in values if each is not None]
        record = _record(samples, logged, mean(known) if known else None)
        by_target = score.scorer in _BY_TARGET or samples[0].choices
        records.append(replace(record, expected=_target(samples[0]) if by_target else None))
    return records


def _is_left_out(sample: EvalSample, scores: Sequence[Score], rule: ItemRule) -> bool:
    if rule.only and not sample.metadata.get(rule.only):
        return True
    return any(_part(each, key) == 1 for each in scores for key in rule.without)


def _value(score: Score, rule: ItemRule, *names: str) -> float | None:
    parts = [_part(score, key) for key in rule.keys] or [_part(score, *names)]
    if None in parts:
        return None
    if rule.among is not None:
        return rule.times * float(parts[0] in rule.among)
    if rule.outside is not None:
        return rule.times * float(parts[0] not in rule.outside)
    numbers = [each for each in parts if isinstance(each, float)]
    if len(numbers) < len(parts):
        return None
    return 0.0 if rule.unless and _part(score, rule.unless) == 1 else rule.times * mean(numbers)


def _part(score: Score, *keys: str) -> float | str | None:
    """The score, or its first of these keys, as a number if it is one or a grade."""
    value: object = score.value
    if isinstance(value, dict):
        value = next((value[key] for key in keys if key in value), None)
    if isinstance(value, str) and number(value) is None:
        return _GRADES.get(value, _GRADES.get(value.lower(), value))
    return number(value)


def _record(
    samples: Sequence[EvalSample], scores: Sequence[Score | None], value: float | None
) -> LoggedRecord:
    sample, score = samples[0], scores[0]
    turns = sample.input if isinstance(sample.input, str) else [each.text for each in sample.input]
    prompt = turns if isinstance(turns, str) else "\n\n".join(turns)
    statuses = list(map(_status, samples, scores))
    # One unanswered epoch is enough to be in the item's score.
    status = next((each for each in statuses if each not in (None, "ok")), statuses[0])
    if value is None and status in (None, "ok"):
        status = "unjudged"
    record = LoggedRecord(
        item=str(sample.id),
        score=value,
        status=status,
        prompt_text=prompt,
        content=digest(prompt),
        category=category_in(sample.metadata),
    )
    if len(samples) > 1:  # No one reply stands for several epochs.
        return record
    answer = without_reasoning(score.answer or "") if score and status == "ok" else ""
    return replace(record, reply=_reply(sample), answer=_if_short(answer))


def _status(sample: EvalSample, score: Score | None) -> Status | None:
    if sample.error:
        return "error"
    if not sample.output.choices:
        return "error" if sample.output.error else None
    stop = sample.output.stop_reason
    if stop == "content_filter":
        return "blocked"
    # An agent is scored on what it did, whatever it said last.
    acted = stop == "tool_calls" or any(each.role == "tool" for each in sample.messages)
    if stop == "model_length" and not acted:
        return "too_long"
    if not (acted or _reply(sample).strip()):
        return "cut_off" if stop == "max_tokens" else "empty"
    if score and _found_no_answer(score):
        return "cut_off" if stop == "max_tokens" else "unparsed"
    return "ok"


def _found_no_answer(score: Score) -> bool:
    unread = score.answer == "" and _part(score) == 0
    return unread or score.value == NOANSWER or score.reason == "invalid_response_format"


def _reply(sample: EvalSample) -> str:
    output = sample.output
    cut_off = bool(output.choices) and output.stop_reason == "max_tokens"
    return without_reasoning(output.completion, cut_off=cut_off)


def _target(sample: EvalSample) -> str | None:
    return _if_short(sample.target if isinstance(sample.target, str) else ", ".join(sample.target))


def _if_short(answer: str) -> str | None:
    return answer if 0 < len(answer) <= _LONGEST_ANSWER else None
