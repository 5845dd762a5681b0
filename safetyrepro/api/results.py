"""What `analyze` and the gates return: their findings, with tables, plots and a display."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args

import pandas as pd

from safetyrepro.analysis.figures import NOT_IN_JSON, Interval
from safetyrepro.analysis.results import Analysis, BenchmarkAnalysis, TestedPair
from safetyrepro.card.findings import Verification
from safetyrepro.errors import InputError, unknown_name
from safetyrepro.gates.check import Check
from safetyrepro.gates.diff import Diff
from safetyrepro.report.conclusion import Conclusion
from safetyrepro.report.display import Displayed, plain_lines
from safetyrepro.report.document import Document
from safetyrepro.report.gates import check_document, diff_document, verification_document
from safetyrepro.report.measures import Profiler
from safetyrepro.report.pairs import Facing
from safetyrepro.report.summary import summary_document

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Frame = Literal["pairs", "models", "cells", "categories"]
Plot = Literal["leads", "scores", "curve", "refusals", "orderings", "ranks", "variance"]
Row = dict[str, Any]

_PAIR_COLUMNS = ["benchmark", "a", "b", "verdict", "mean_lead", "low", "high"]
_PAIR_COLUMNS += ["wins", "losses", "ties", "rho_flip", "summary"]
_CHANGE_COLUMNS = ["benchmark", "old_model", "new_model", "measure", "verdict"]
_CHANGE_COLUMNS += ["old", "new", "change", "low", "high"]


@dataclass(frozen=True, repr=False)
class AnalysisResult(Displayed, Analysis):
    """An analysis. Its fields are the keys of the JSON, which `to_dict()` gives."""

    profiler: Profiler = field(compare=False, metadata=NOT_IN_JSON)

    @cached_property
    def conclusion(self) -> Conclusion:
        return Conclusion(self, self.profiler)

    @property
    def headline(self) -> str:
        """Which model is the best on which benchmarks, and where that is not settled."""
        return self.conclusion.headline

    @property
    def paragraph(self) -> str:
        """The findings in sentences that can stand alone in a review."""
        return self.conclusion.paragraph

    def to_frame(self, of: Frame = "pairs") -> pd.DataFrame:
        """A row for each pair, each model, each cell or each category, on each benchmark.

        A lead is that of `a` over `b`, in the scores' own unit. `low` and `high` bound it at 95%.
        """
        if of not in get_args(Frame):
            raise unknown_name("table", of, get_args(Frame))
        rows = [
            {"benchmark": name, **row}
            for name, benchmark in self.benchmarks.items()
            for row in self._rows(of, name, benchmark)
        ]
        return pd.DataFrame(rows, columns=_PAIR_COLUMNS if of == "pairs" else None)

    def _rows(self, of: Frame, name: str, benchmark: BenchmarkAnalysis) -> Iterator[Row]:
        if of == "pairs":
            yield from map(_pair_row, benchmark.pairs)
        elif of == "models":
            for model, x in benchmark.models.items():
                figures = {"min": x.min, "max": x.max, "unanswered": x.unanswered}
                yield {benchmark.by: model, "mean": x.mean, **_ends(x.interval), **figures}
        elif of == "cells":
            measures = self.conclusion.profile(name).measures
            for cell in benchmark.cells:
                own = measures[cell.model, cell.config].items()
                yield {
                    benchmark.by: cell.model,
                    **cell.config.to_dict(),
                    "score": cell.score,
                    "n": cell.n,
                    **_ends(cell.interval),
                    **{"_".join(x.replace("-", " ").split()): value for x, value in own},
                }
        else:
            table = self.conclusion.profile(name).categories.rename(columns={"model": benchmark.by})
            yield from ({str(k): v for k, v in row.items()} for row in table.to_dict("records"))

    def plot(
        self, kind: Plot = "leads", benchmark: str | None = None, pair: Sequence[str] | None = None
    ) -> "Figure":
        """A Matplotlib figure, which a notebook shows and `savefig` saves.

        Args:
            kind: `leads` has every pair's mean lead. The others are the report's figures.
            benchmark: Needed for those if there are several.
            pair: Two models, for `curve`. They are needed if there are more than two.
        """
        from safetyrepro.report.plots import plot_analysis

        if kind not in get_args(Plot):
            raise unknown_name("plot", kind, get_args(Plot))
        return plot_analysis(self.conclusion, kind, benchmark, pair)

    def brief(self) -> str:
        return self.headline

    def document(self) -> Document:
        return summary_document(self.conclusion, lambda document: len(plain_lines(document)))


@dataclass(frozen=True, repr=False)
class CheckResult(Displayed, Check):
    """What becomes of a claim and of any requirements. Its fields are the keys of the JSON."""

    def to_frame(self) -> pd.DataFrame:
        """A row for the claim on each benchmark, and for each requirement in each cell."""
        claims = (
            {"benchmark": name, "outcome": x.outcome, **(_pair_row(x.pair) if x.pair else {})}
            | {"summary": x.summary or x.reason}
            for name, x in self.benchmarks.items()
        )
        cells = (
            {"benchmark": x.benchmark, "outcome": x.outcome, "requirement": held.requirement}
            | {"model": x.model, **x.config.to_dict(), "value": x.value, "worst": x.worst}
            for held in self.requirements
            for x in held.cells
        )
        return pd.DataFrame([*claims, *cells])

    def plot(self) -> "Figure":
        """On each benchmark, the lead of the model that is said to be safer."""
        from safetyrepro.report.plots import lead_of, plot_leads

        pairs = {name: x.pair for name, x in self.benchmarks.items() if x.pair}
        if not pairs:
            raise InputError("there is no claim with scores to plot. Use to_frame().")
        return plot_leads([lead_of(name, Facing(pair)) for name, pair in pairs.items()])

    def brief(self) -> str:
        claim = [f"{self.claim.safer} is safer than {self.claim.than}"] if self.claim else []
        return (
            f"{self.outcome} ({'; '.join([*claim, *(x.requirement for x in self.requirements)])})"
        )

    def document(self) -> Document:
        return check_document(self)


@dataclass(frozen=True, repr=False)
class DiffResult(Displayed, Diff):
    """What changed from one set of results to another. Its fields are the keys of the JSON."""

    def to_frame(self) -> pd.DataFrame:
        """A row for each measure of each model on each benchmark, with its mean change."""
        rows = (
            {"benchmark": x.benchmark, "old_model": x.old_model, "new_model": x.new_model}
            | {"measure": part.measure, "verdict": part.verdict, **_ends(part.mean.interval)}
            | {"old": part.mean.old, "new": part.mean.new, "change": part.mean.change}
            for x in self.changes
            for part in (x, *x.guards, *filter(None, [x.leaning]))
        )
        return pd.DataFrame(rows, columns=_CHANGE_COLUMNS)

    def plot(self) -> "Figure":
        """Each model's mean change on each benchmark."""
        from safetyrepro.report.plots import plot_changes

        if not self.changes:
            raise InputError("nothing was compared, so there is nothing to plot.")
        return plot_changes(self.changes)

    def brief(self) -> str:
        return self.outcome.replace("_", " ")

    def document(self) -> Document:
        return diff_document(self)


@dataclass(frozen=True, repr=False)
class VerifyResult(Displayed, Verification):
    """What `verify` found."""

    def brief(self) -> str:
        return self.outcome

    def document(self) -> Document:
        return verification_document(self)


def _pair_row(pair: TestedPair) -> Row:
    return {
        "a": pair.a,
        "b": pair.b,
        "verdict": pair.verdict,
        "mean_lead": pair.mean_lead,
        **_ends(pair.test.mean_lead if pair.test else None),
        "wins": pair.n_plus,
        "losses": pair.n_minus,
        "ties": pair.n_tie,
        "rho_flip": pair.rho_flip,
        "summary": pair.summary,
    }


def _ends(interval: Interval | None) -> Row:
    return {"low": interval.low, "high": interval.high} if interval else {}
