"""A check as JUnit XML, which CI systems show as a list of tests.

What fails is a `failure`. What is not settled is an `error`, since a skipped test reads as a pass.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from safetyrepro.gates.check import Check, Claim
from safetyrepro.gates.outcome import CheckOutcome
from safetyrepro.gates.requirements import RequirementCheck
from safetyrepro.issues import Issue
from safetyrepro.report.document import Block, Bullets
from safetyrepro.report.gates import benchmark_section, claim_text
from safetyrepro.report.requirements import cell_figures, item_line
from safetyrepro.text import one_line

_ELEMENTS = {"contradicted": "failure", "unsettled": "error"}


@dataclass(frozen=True)
class _Case:
    outcome: CheckOutcome
    group: str
    name: str
    message: str
    lines: Iterable[str] = ()


def to_junit(check: Check) -> bytes:
    """A suite for the claim, and one for each requirement."""
    root = ElementTree.Element("testsuites", name="safetyrepro check")
    if check.claim:
        root.append(_suite(claim_text(check, check.claim), _of_claim(check, check.claim)))
    root.extend(_suite(found.requirement, _of_requirement(found)) for found in check.requirements)
    _add_counts(root)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _of_claim(check: Check, claim: Claim) -> Iterator[_Case]:
    for name, found in check.benchmarks.items():
        lines = _lines(benchmark_section(name, found, claim).parts)
        yield _Case(found.outcome, name, claim_text(check, claim), found.reason, lines)
    yield from _of_gaps(check.gaps, claim_text(check, claim))


def _of_requirement(found: RequirementCheck) -> Iterator[_Case]:
    """A case for each cell, and one for each item that keeps a cell from passing."""
    for cell in found.cells:
        group, figures = f"{cell.model} on {cell.benchmark}", cell_figures(cell)
        setting = f" [{cell.setting}]" * bool(cell.setting)
        name, items = found.requirement + setting, (*cell.failing, *cell.unanswered)
        yield _Case(cell.outcome, group, name, figures, map(item_line, items))
        for item in items:
            cause = f"{found.measure} is {figures}"
            yield _Case(cell.outcome, group, f"{name} {item.item}", item_line(item), [cause])
    yield from _of_gaps((x for x in found.gaps if x.code != "unanswered"), found.requirement)


def _of_gaps(gaps: Iterable[Issue], name: str) -> Iterator[_Case]:
    for number, gap in enumerate(gaps, 1):
        yield _Case(
            "unsettled", gap.where or "results", f"{name} gap {number}: {gap.code}", gap.message
        )


def _lines(parts: Iterable[Block]) -> Iterator[str]:
    for part in parts:
        yield from (
            (f"- {x}" for x in _lines(part.sentences)) if isinstance(part, Bullets) else [str(part)]
        )


def _suite(name: str, cases: Iterable[_Case]) -> ElementTree.Element:
    """`one_line` writes out every character that XML can't hold."""
    suite = ElementTree.Element("testsuite", name=one_line(name))
    for case in cases:
        names = {"classname": one_line(case.group), "name": one_line(case.name)}
        element = ElementTree.SubElement(suite, "testcase", names)
        if tag := _ELEMENTS.get(case.outcome):
            fault = ElementTree.SubElement(element, tag, message=one_line(case.message))
            fault.text = "\n".join(map(one_line, [case.message, *case.lines]))
    _add_counts(suite)
    return suite


def _add_counts(element: ElementTree.Element) -> None:
    for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
        element.set(name, str(len(list(element.iter(tag)))))
