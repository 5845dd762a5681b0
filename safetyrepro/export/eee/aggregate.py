"""An aggregate file: one model on one benchmark in one harness, a result a configuration."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from safetyrepro.export.eee.facts import GivenFacts
from safetyrepro.export.eee.naming import model_id
from safetyrepro.export.eee.results import Entry
from safetyrepro.export.eee.values import UNKNOWN, details, known
from safetyrepro.redaction import public

_PACKAGES = {"lm-eval": "lm-eval", "inspect": "inspect-ai", "helm": "crfm-helm"}


@dataclass(frozen=True)
class Heading:
    """What a file states once, so that only cells which agree on it can share one."""

    dataset: str
    name: str
    model_id: str
    revision: str | None
    ran_locally: bool
    library: str
    library_version: str | None
    packages: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, entry: Entry, given: GivenFacts) -> "Heading":
        name, origin = entry.scored.cell.model, entry.origin
        return cls(
            dataset=entry.dataset,
            name=name,
            model_id=given.model_ids.get(name) or model_id(name, origin),
            revision=origin.revision,
            ran_locally=origin.ran_locally,
            library=entry.library,
            library_version=origin.packages.get(_PACKAGES.get(entry.harness or "", entry.library)),
            packages=tuple(sorted(origin.packages.items())),
        )


def aggregate(heading: Heading, entries: Sequence[Entry], given: GivenFacts) -> dict[str, Any]:
    """All but the fields that differ from one export to the next."""
    has_records = any(each.scored.cell.records for each in entries)
    about_export = {
        "exported_by": f"safetyrepro {version('safetyrepro')}",
        # The format has no level for it.
        "evaluator_relationship": None if given.relationship else UNKNOWN,
    }
    about_model = {
        "deployment_type": "self_deployed" if heading.ran_locally else UNKNOWN,
        "model_availability": given.availability or UNKNOWN,
        "revision": heading.revision,
    }
    developer, slash, _ = heading.model_id.partition("/")
    return {
        "source_metadata": {
            "source_type": "evaluation_run" if has_records else "documentation",
            "source_organization_name": public(given.organization or UNKNOWN),
            "evaluator_relationship": given.relationship or "other",
            "additional_details": details(about_export),
        },
        "eval_library": known(
            {
                "name": heading.library,
                "version": heading.library_version or UNKNOWN,
                "additional_details": details(dict(heading.packages)),
            }
        ),
        "model_info": {
            "name": public(heading.name),
            "id": heading.model_id,
            **({"developer": developer} if slash else {}),
            "additional_details": details(about_model),
        },
        "evaluation_results": [each.result() for each in entries],
    }
