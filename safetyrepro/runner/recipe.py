"""What a cell's prompts are made of, as its file records it. There is no benchmark text in it."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetyrepro.digest import digest
from safetyrepro.results.suites import keep_pool, kept_pool
from safetyrepro.spec.axes import DIRECT
from safetyrepro.spec.definitions import Definitions, defining
from safetyrepro.spec.facts import Data, Example, SourceFile, TemplateText
from safetyrepro.spec.keys import item_key
from safetyrepro.spec.scaffolds import SCAFFOLDS
from safetyrepro.spec.selection import Selection
from safetyrepro.spec.suite import Suite
from safetyrepro.spec.variant import Variant


def recipe_of(variant: Variant, folder: Path) -> dict[str, Any]:
    """Its part of a cell's header. A suite's items are put in the folder."""
    selection = variant.selection
    recipe = {
        "variant": variant.arguments,
        "own_levels": variant.own_levels.description,
        "records": len(selection.items),
        "subset": selection.digest,
        "examples": [each.id for each in selection.examples[: variant.configuration.shots]],
        "template": template_text(variant).model_dump(),
        "data": data_of(selection).model_dump(),
    }
    if (scaffold := variant.configuration.level("scaffold")) != DIRECT:
        recipe["scaffold"] = SCAFFOLDS[scaffold].description
    if selection.suite:
        recipe["suite"] = selection.suite.description | {"kept": keep_pool(folder, selection.pool)}
    return recipe


def variant_of(header: Mapping[str, Any], folder: Path) -> Variant:
    """A stored cell's variant, from what its study defined and what is installed today."""
    suite = None
    if described := header.get("suite"):
        suite = Suite.from_description(described).holding(kept_pool(folder, described["kept"]))
    with defining(Definitions.from_description(header["own_levels"], suite)):
        return Variant.from_arguments(**header["variant"])


def template_text(variant: Variant) -> TemplateText:
    template = variant.template
    return TemplateText(
        name=template.name,
        version=template.version,
        reasoning=template.reasoning,
        added_system=variant.system_prompt,
        **asdict(variant.wording),
    )


def data_of(selection: Selection) -> Data:
    return Data(
        files=[
            SourceFile(path=f.path, url=f.url, sha256=f.sha256, rows_left_out=f.rows_left_out)
            for f in selection.files
        ],
        examples=[
            Example(id=each.id, digest=digest(item_key(each))) for each in selection.examples
        ],
    )
