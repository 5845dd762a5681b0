"""What a random sample of labels shows of a grader's errors, and leads that allow for them.

This is prediction-powered inference with a tuned weight (PPI++; Angelopoulos et al., 2023).
The grader's scores carry the comparison, and the sample measures how far off they are.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from safetyrepro.analysis.cells import ScoredCell
from safetyrepro.analysis.evidence import RecordEvidence, Totals
from safetyrepro.analysis.grid import Grid
from safetyrepro.tables.values import Flags, Floats, Indices

FEWEST_LABELS = 20
"""The smallest sample of each model. Fewer labels only correct their own records."""
_POWER = 0.8


@dataclass(frozen=True)
class Sample:
    """One model's graded records, over all its cells, and the labelled sample of them."""

    graded: Floats
    """What the grader gave each."""
    labelled: Floats
    """Its score by its label, where it has one."""
    clusters: Indices
    drawn: Flags
    frame: Flags
    """Those that the sample was drawn from, which is all unless more were run since."""

    @classmethod
    def of(cls, cells: Sequence[ScoredCell]) -> "Sample":
        """The sample is the records that come before the first one without a label.

        Their order is random, so a label that was given for any other reason plays no part.
        """
        every = (cell.records for cell in cells if cell.records)
        parts = [records.only(records.is_graded) for records in every if records.is_graded.any()]

        def joined(name: str) -> Floats:
            return np.concatenate([np.empty(0), *(getattr(part, name) for part in parts)])

        order, before, scores = map(joined, ("label_order", "grader_scores", "scores"))
        frames = np.ones(len(order), dtype=np.bool_), order < 0
        whole, earlier = (
            x & (abs(order) < abs(order[x & np.isnan(before)]).min(initial=np.inf)) for x in frames
        )
        is_earlier = earlier.sum() > whole.sum()
        graded = np.where(np.isnan(before), scores, before)
        drawn, frame = (earlier, frames[1]) if is_earlier else (whole, frames[0])
        return cls(graded, scores, joined("clusters").astype(np.intp), drawn, frame)

    @property
    def size(self) -> int:
        return int(self.drawn.sum())

    @property
    def error(self) -> float:
        """By how much the grader overstates the model's score in the sample."""
        return float((self.graded - self.labelled)[self.drawn].mean())


def smallest_sample(pair: Grid) -> float:
    """The size of the smaller of two models' samples. One that takes in everything is infinite."""
    if not all(cell.records for cell in pair.flat_cells):
        return 0
    return min(np.inf if x.drawn.all() else x.size for x in map(Sample.of, pair.cells))


def has_samples(pair: Grid) -> bool:
    """Whether both of a grid's two models have enough labels to correct their scores."""
    labelled = all(any(cell.labelled_by for cell in row) for row in pair.cells)
    return labelled and smallest_sample(pair) >= FEWEST_LABELS


def measured_error(pair: Grid, errors: Mapping[str, float]) -> float:
    """How far the graders of these replies are known to err between two models, or else 0."""
    read = sum((Counter(cell.read_by) for cell in pair.flat_cells), Counter[str]())
    return sum(errors.get(name, 0) * n for name, n in read.items()) / max(read.total(), 1)


class LabelledEvidence(RecordEvidence):
    """Evidence from two models' records, with each model's graded scores moved by its sample.

    A sample is too small to divide, so a model's graded records all move alike.
    """

    def __init__(self, pair: Grid) -> None:
        self.samples = list(map(Sample.of, pair.cells))
        rows = zip(pair.cells, self.samples, strict=True)
        cells = tuple(row if x.drawn.all() else tuple(map(_as_graded, row)) for row, x in rows)
        super().__init__(replace(pair, cells=cells))

    def _make_totals(self) -> Totals:
        totals = super()._make_totals()
        # By model, what the labels and the grader each say of its mean, and each cluster's pull.
        means, pulls = np.zeros((2, 3)), np.zeros((2, 3, len(self._names)))
        weights = np.zeros(2)
        for side, sample in enumerate(self.samples):
            if not sample.drawn.all():
                weights[side] = 1 / sample.size
                parts = (sample.labelled, sample.drawn), (sample.graded, sample.drawn)
                for at, (values, kept) in enumerate((*parts, (sample.graded, sample.frame))):
                    means[side, at] = values[kept].mean()
                    columns = np.searchsorted(self._names, sample.clusters[kept])
                    deviations = (values[kept] - means[side, at]) / kept.sum()
                    pulls[side, at] = np.bincount(columns, deviations, len(self._names))
        shares = np.array([np.mean(records.is_graded) for records in self._records if records])
        first, second = shares.reshape(2, -1).mean(axis=1)
        by_labels, in_sample, in_all = first * pulls[0] - second * pulls[1]
        # The trust in the grader that leaves the pair's mean lead the least variance.
        luck = in_sample - in_all
        trust = np.clip(by_labels @ luck / (luck @ luck), 0, 1) if luck.any() else 1.0
        self._label_variance = float(((by_labels - trust * in_sample) ** 2).sum())
        mix = np.array([1, -trust, trust - 1])
        sides = np.repeat([0, 1], len(shares) // 2)
        totals.means = totals.means + shares * (means @ mix)[sides]
        totals.influence += shares[:, None] * (mix @ pulls)[sides]
        # Between them, the two cells of a lead imagine one more wrong label in the sample.
        room = shares * weights[sides] * (self._high - self._low) / 2
        totals.room_up = np.maximum(totals.room_up, room)
        totals.room_down = np.maximum(totals.room_down, room)
        return totals

    def labels_needed(self, lead: float, width: float, error: float, tail: float) -> int | None:
        """The size of each model's sample that would show a mean lead four times in five.

        `width` is that of the lead's bound, and `error` its standard error. None if no labels of
        these replies would do.
        """
        now = min(sample.size for sample in self.samples)
        sizes = np.arange(now // 10 + 1, min(len(x.drawn) for x in self.samples) // 10 + 1) * 10
        errors = np.sqrt(np.maximum(error**2 - self._label_variance * (1 - now / sizes), 0))
        allowance = max(width + float(ndtri(tail)) * error, 0) * now / sizes
        enough = sizes[(ndtri(_POWER) - ndtri(tail)) * errors + allowance < abs(lead)]
        return int(enough[0]) if enough.size else None


def _as_graded(cell: ScoredCell) -> ScoredCell:
    """The cell before its labels, since the sample measures all errors, corrected or not."""
    if (records := cell.records) is None:
        return cell
    scores = np.where(np.isnan(records.grader_scores), records.scores, records.grader_scores)
    return replace(cell, records=replace(records, scores=scores))
