"""All the questions about one column, with their errors, found by sorting or by counting.

A question yields two stumps: one answers yes with the first label, and its negation. A family
stores the errors of the first. Weights come as an array of shape (r, questions, 2), with the two
stumps on the last axis, and prefix sums turn them into votes without any matrix of predictions.

Take the stump that answers yes with the first label. If no row answers yes, it errs on just the
rows that have the first label. Each row that turns to yes mends an error if it has the first label,
and adds one otherwise. So the errors k of all thresholds are a running sum along the sorted column.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.questions import Question, midpoints
from bayesnoise._inputs.parsing import MISSING, UNSEEN
from bayesnoise._inputs.table import Field

Runs = tuple[Ints, Ints, Ints]

# From this many rows on, sorting each label's values and merging the two runs beats one argsort.
_MERGED_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Thresholds:
    """Question j has its threshold between ``edges[j]`` and ``edges[j + 1]``.

    The threshold is the midpoint, or if `continuous`, uniform on that cell. `missing` is the
    answer that a missing value gives. A last edge of inf makes the question "is it present?".
    """

    column: int
    field: Field
    errors: Ints
    edges: Floats
    missing: bool
    continuous: bool

    def share(self) -> Floats:
        """Return each cell's part of a continuous prior on the threshold."""
        return np.diff(self.edges) / (self.edges[-1] - self.edges[0])

    def question(self, j: int, position: float = 0.5) -> Question:
        """Return question j, with a continuous threshold at `position` within its cell."""
        low, high = self.edges[j : j + 2].tolist()
        if self.continuous:
            # A threshold at `high` itself would belong to the next cell.
            value = min(low + position * (high - low), np.nextafter(high, low))
        else:
            value = _thresholds(self.edges[j : j + 2])[0]
        return Question(self.column, self.field, float(value), self.missing, (low, high))

    @property
    def cuts(self) -> Floats:
        """The numbers that define the questions."""
        return self.edges

    def runs(self, values: Floats) -> Runs:
        """Return an order of the rows, and where each question's yeses start and stop in it."""
        known = self._fill_missing(values)
        order = known.argsort()
        stops = known[order].searchsorted(self.edges[:-1], side="right")
        return order, np.zeros_like(stops), stops

    def mass(self, values: Floats, weights: Floats) -> Floats:
        """Return the weight behind each label for each value."""
        before, after = _sums_before_and_from(weights)
        # A row answers no to the questions before its place, and yes from there on.
        table = after + before[..., ::-1]
        size = len(self.errors)
        known = self._fill_missing(values)
        if not self.continuous:
            place = np.searchsorted(_thresholds(self.edges), known)
            return table[:, np.where(known == np.inf, size, place)]
        # Within its cell, a row answers no to the share of the thresholds that lie below it.
        known = np.clip(known, self.edges[0], self.edges[-1])
        cell = np.searchsorted(self.edges, known, side="right") - 1
        cell = np.minimum(cell, size - 1)
        width = self.edges[cell + 1] - self.edges[cell]
        below = ((known - self.edges[cell]) / width)[:, None]
        return table[:, cell] * (1 - below) + table[:, cell + 1] * below

    def _fill_missing(self, values: Floats) -> Floats:
        return np.where(np.isnan(values), -np.inf if self.missing else np.inf, values)


@dataclass(frozen=True, eq=False)
class Categories:
    """Question j asks whether the column's code is ``codes[j]``."""

    column: int
    field: Field
    errors: Ints
    codes: Ints

    def share(self) -> Floats:
        """Return each question's part of the column's prior."""
        return np.full(len(self.codes), 1 / len(self.codes))

    def question(self, j: int, position: float = 0.5) -> Question:
        """Return question j."""
        return Question(self.column, self.field, int(self.codes[j]))

    @property
    def cuts(self) -> Ints:
        """The numbers that define the questions."""
        return self.codes

    def runs(self, values: Ints) -> Runs:
        """Return an order of the rows, and where each question's yeses start and stop in it."""
        order = values.argsort()
        ordered = values[order]
        return order, ordered.searchsorted(self.codes), ordered.searchsorted(self.codes, "right")

    def mass(self, values: Ints, weights: Floats) -> Floats:
        """Return the weight behind each label for each code."""
        before, after = _sums_before_and_from(weights)
        levels = len(self.field.categories) - UNSEEN
        # A level that no question asks about answers no to all. Any other answers yes to its own.
        all_no = after[:, :1, ::-1]
        table = np.repeat(all_no, levels, axis=1)
        others = before[:, :-1] + after[:, 1:]
        table[:, self.codes - UNSEEN] = weights + others[..., ::-1]
        return table[:, values - UNSEEN]


Family = Thresholds | Categories


def threshold_families(
    column: int, field: Field, values: Floats, bits: Bools, bounds: tuple[float, float] | None
) -> list[Family]:
    """Return the thresholds on a column, once for each way that missing values can go."""
    ordered, is_second = _sort_with_labels(values, bits)
    is_last = np.ones(len(ordered), bool)
    is_last[:-1] = ordered[1:] != ordered[:-1]
    edges = ordered[is_last]
    second_count = int(np.count_nonzero(bits))

    # errors[j] is for the first j distinct values answering yes, and missing values answering no.
    changes = 2 * is_second.view(np.int8) - 1
    errors = np.full(len(edges) + 1, len(bits) - second_count, np.int32)
    errors[1:] += changes.cumsum(dtype=np.int32)[is_last]
    # If the missing values answered yes too, the errors would be the rows with the second label.
    change_of_missing = second_count - errors[-1]

    if bounds is not None:
        low, high = bounds
        start = np.searchsorted(edges, low, "right")
        stop = np.searchsorted(edges, high)
        cells = np.r_[low, edges[start:stop], high]
        inside = errors[start : stop + 1]
        return [
            Thresholds(column, field, inside, cells, missing=False, continuous=True),
            Thresholds(
                column, field, inside + change_of_missing, cells, missing=True, continuous=True
            ),
        ]
    between = errors[1:-1]
    if len(ordered) == len(values):
        return [Thresholds(column, field, between, edges, missing=False, continuous=False)]
    with_presence = np.append(edges, np.inf)
    return [
        Thresholds(column, field, errors[1:], with_presence, missing=False, continuous=False),
        Thresholds(
            column, field, between + change_of_missing, edges, missing=True, continuous=False
        ),
    ]


def category_families(
    column: int, field: Field, values: Ints, bits: Bools, *, declared: bool
) -> list[Family]:
    """Return a question for each category, and one for missing values."""
    first = _level_counts(values[~bits], field)
    second = _level_counts(values[bits], field)
    codes = np.arange(MISSING, len(field.categories))
    if not declared:
        codes = codes[(first + second)[codes - UNSEEN] > 0]
        if len(codes) == 1:  # A question that every row answers alike is no stump.
            codes = codes[:0]
    errors = (second - first)[codes - UNSEEN] + first.sum()
    return [Categories(column, field, errors.astype(np.int32), codes)]


def _sort_with_labels(values: Floats, bits: Bools) -> tuple[Floats, Bools]:
    """Return the values that are not missing in increasing order, and their labels."""
    if len(values) < _MERGED_ROWS:
        order = values.argsort()
        order = order[: values[order].searchsorted(np.nan)]
        return values[order], bits[order]
    runs = [np.compress(chosen, values) for chosen in (~bits, bits)]
    for run in runs:
        run.sort()
    first, second = (run[: np.searchsorted(run, np.nan)] for run in runs)
    both = np.concatenate([first, second])
    order = np.argsort(both, kind="stable")
    return both[order], order >= len(first)


def _thresholds(edges: Floats) -> Floats:
    return np.where(edges[1:] == np.inf, np.inf, midpoints(edges[:-1], edges[1:]))


def _level_counts(codes: Ints, field: Field) -> Ints:
    return np.bincount(codes - UNSEEN, minlength=len(field.categories) - UNSEEN)


def _sums_before_and_from(weights: Floats) -> tuple[NDArray[Any], NDArray[Any]]:
    # Two running sums, since a total minus a prefix would lose the small values.
    shape = (len(weights), weights.shape[1] + 1, 2)
    before = np.zeros(shape)
    after = np.zeros(shape)
    np.cumsum(weights, axis=1, out=before[:, 1:])
    np.cumsum(weights[:, ::-1], axis=1, out=after[:, -2::-1])
    return before, after
