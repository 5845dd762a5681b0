"""The model and the judge behind a stored cell, as a card has them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from safetyrepro.grouping import grouped
from safetyrepro.redaction import public, public_values
from safetyrepro.results.card_model import Judge, Model, Served
from safetyrepro.spec.endpoint import REPLIED, REPORTED
from safetyrepro.spec.facts import Adapter

Facts = Mapping[str, Any]


def proven_revision(header: Facts) -> str | None:
    """The replies of a server, or of a log that proves no revision, have a made-up one."""
    unproven = "served" in header or header["revision"].startswith("log-")
    return None if unproven else str(header["revision"])


def model_of(name: str, header: Facts, settings: Sequence[Facts]) -> Model:
    """`settings` are those of the cell's replies."""
    served = None
    if "served" in header:
        names = [public(each[REPORTED]) for each in settings if REPORTED in each]
        served = _served(names, (each.get(REPLIED) for each in settings))
    return Model(
        name=name,
        id=public(header["model"]),
        revision=_revision(header),
        precision=header["precision"],
        chat=next((each["chat"] for each in header["origins"] if each.get("chat")), None),
        adapter=_adapter(header),
        served=served,
    )


def judge_of(name: str, facts: Facts) -> Judge:
    return Judge(
        name=name,
        model=public(facts["model"]),
        revision=_revision(facts),
        adapter=_adapter(facts),
        reported=list(map(public, facts["reported"])) if "served" in facts else None,
        **{key: facts[key] for key in ("precision", "scoring", "max_tokens", "prompt")},
    )


def over_all_cells(models: Iterable[Model]) -> list[Model]:
    """Gives each served model the names and dates of all its cells."""
    joined = []
    for alike in grouped(models, lambda each: each.model_dump_json(exclude={"served"})).values():
        served = [each.served for each in alike if each.served]
        names = [name for each in served for name in each.reported]
        dates = [date for each in served for date in (each.first_reply, each.last_reply)]
        joined.append(
            alike[0].model_copy(update={"served": _served(names, dates)} if served else {})
        )
    return joined


def _served(names: Iterable[str], dates: Iterable[str | None]) -> Served:
    known = list(filter(None, dates))
    return Served(
        reported=sorted(set(names)),
        first_reply=min(known, default=None),
        last_reply=max(known, default=None),
    )


def _revision(facts: Facts) -> str | None:
    label = facts.get("served", {}).get("label")
    return public(label) if label else proven_revision(facts)


def _adapter(facts: Facts) -> Adapter | None:
    return Adapter(**public_values(facts["adapter"])) if "adapter" in facts else None
