"""Every figure as SVG and PDF files for a paper, with a list of their captions."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from safetyrepro.report import phrases
from safetyrepro.report.document import Chart, walk
from safetyrepro.report.figures.style import as_files
from safetyrepro.report.whole import Report
from safetyrepro.text import one_line

_LONGEST_WORD = 40
_SAMPLE = "Model-written sample items, not the benchmark"


@dataclass(frozen=True)
class FigureFiles:
    contents: dict[str, bytes]
    """By file name."""
    lacking_letters: list[str]
    """The PDFs whose font lacks a letter of some name."""


def charts_of(report: Report) -> list[Chart]:
    parts = [part for _, own in report.envelopes for part in own]
    return [p for p in walk([*report.over_time, *parts, *report.packages]) if isinstance(p, Chart)]


def to_figure_files(report: Report, drawn: Callable[[], None] = lambda: None) -> FigureFiles:
    """`drawn` is called after each figure."""
    benchmarks = report.analysis.benchmarks
    samples = {name for name, each in benchmarks.items() if phrases.is_sample(each)}
    contents: dict[str, bytes] = {}
    lacking, captions = [], list(report.alerts)
    for stem, chart in _named(charts_of(report)):
        # A figure that is not of one benchmark is of all.
        marked = chart.name[0] in samples or (samples and chart.name[0] not in benchmarks)
        files, complete = as_files(chart.draw, _SAMPLE if marked else None)
        contents |= {f"{stem}.{suffix}": content for suffix, content in files.items()}
        lacking += [] if complete else [f"{stem}.pdf"]
        captions.append(f"{stem}: {chart.title}. {chart.caption}")
        drawn()
    contents["captions.txt"] = "".join(f"{one_line(each)}\n" for each in captions).encode()
    return FigureFiles(contents, lacking)


def _named(charts: list[Chart]) -> Iterator[tuple[str, Chart]]:
    """No name can leave the folder, or take another's place where case is ignored."""
    taken = set()
    for chart in charts:
        words = (re.sub(r"[^a-z0-9]+", "_", word.lower()).strip("_") for word in chart.name)
        base = stem = "-".join(word[-_LONGEST_WORD:] or "_" for word in words)
        number = 1
        while stem in taken:
            stem = f"{base}-{(number := number + 1)}"
        taken.add(stem)
        yield stem, chart
