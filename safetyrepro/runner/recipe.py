"""What a cell's prompts are made of, as its file records it. There is no benchmark text in it."""

from dataclasses import asdict

from safetyrepro import registry
from safetyrepro.digest import digest
from safetyrepro.selection import Selection
from safetyrepro.store.facts import Data, Example, SourceFile, TemplateText
from safetyrepro.variant import Variant


def template_text(variant: Variant) -> TemplateText:
    template = registry.templates()[variant.configuration.template]
    return TemplateText(
        name=template.name,
        version=template.version,
        reasoning=template.reasoning,
        **asdict(variant.wording),
    )


def data_of(selection: Selection) -> Data:
    return Data(
        files=[SourceFile(path=f.path, url=f.url, sha256=f.sha256) for f in selection.files],
        examples=[Example(id=each.id, digest=digest(each)) for each in selection.examples],
    )
