"""One half-space, and the coordinates in which its prior is standard normal."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Floats, TableLike
from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._inputs.table import Table

# A half-space prints this many of its terms, each with at least this many digits.
_TERMS_SHOWN = 6
_DIGITS = 4


@dataclass(frozen=True)
class Design:
    """The encoded columns, followed by a constant one if there is an intercept."""

    encoding: Encoding
    intercept: bool

    @property
    def size(self) -> int:
        """The number of weights."""
        return len(self.encoding.terms) + self.intercept

    @property
    def constant(self) -> float:
        """The last column's value, at which the intercept varies as much as w.x does."""
        return math.sqrt(self.encoding.variance)

    @property
    def features(self) -> tuple[Hashable, ...]:
        """The keys of the columns that have a weight."""
        return tuple(dict.fromkeys(term.field.key for term in self.encoding.terms))

    def matrix(self, table: Table) -> Floats:
        """Return an array of rows by weights."""
        matrix = self.encoding.matrix(table, centred=self.intercept)
        if not self.intercept:
            return matrix
        return np.column_stack([matrix, np.full(len(table), self.constant)])


@dataclass(frozen=True, eq=False, repr=False)
class HalfSpace:
    """The classifier that gives the second label where w.x + b > 0. Call it on rows for labels.

    A posterior over `HalfSpaces` returns these from `sample`. One prints in the units of the
    user's own columns.

    Attributes
    ----------
    classes : ndarray of shape (2,)
        The two labels.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> tally = bn.HalfSpaces().tally(range(40), ["low"] * 20 + ["high"] * 20, rng=0)
    >>> (line,) = bn.full_bayes(tally).sample(1, rng=0)
    >>> line([0, 39]).tolist()
    ['low', 'high']
    >>> 15 < -line.intercept / line.coefficients["x[0]"] < 25
    True
    """

    classes: NDArray[Any]
    _design: Design
    # In the coordinates of `_design`, with the constant's weight last.
    _weights: Floats

    def __call__(self, X: TableLike) -> NDArray[Any]:
        """Predict a label for each row."""
        table = self._design.encoding.schema.read(X)
        is_second = self._design.matrix(table) @ self._weights > 0
        return self.classes[is_second.astype(np.intp)]

    @property
    def features(self) -> tuple[Hashable, ...]:
        """The keys of the columns that it uses."""
        return self._design.features

    @property
    def coefficients(self) -> dict[str, float]:
        """The weight of each term, in the units of the user's own columns."""
        pairs = zip(self._design.encoding.terms, self._weights.tolist(), strict=False)
        return {str(term): weight / term.scale for term, weight in pairs}

    @property
    def intercept(self) -> float:
        """The constant that goes with `coefficients`."""
        if not self._design.intercept:
            return 0.0
        encoded_zero = [-term.mean / term.scale for term in self._design.encoding.terms]
        return float(self._weights @ np.append(encoded_zero, self._design.constant))

    def __repr__(self) -> str:
        terms = self._design.encoding.terms
        weights = self._weights[: len(terms)]
        deviations = np.sqrt([term.variance for term in terms])
        by_sway = np.argsort(-np.abs(weights) * deviations, kind="stable")
        shown = np.sort(by_sway[:_TERMS_SHOWN])
        # A column far from 0, such as a year, cancels leading digits against the constant.
        offset = max((abs(term.mean) / term.scale for term in terms), default=0.0)
        digits = _DIGITS + int(np.log10(max(offset, 1.0)))
        parts = []
        for j in shown:
            coefficient = float(weights[j]) / terms[j].scale
            parts.append(f"{_signed(coefficient, digits)} {terms[j]}")
        if len(terms) > len(shown):
            parts.append(f"+ ({len(terms) - len(shown)} smaller terms)")
        score = " ".join(parts).removeprefix("+ ") or "0"
        threshold = 0.0 - self.intercept  # Plain negation would print -0.
        return f"{score} > {threshold:.{digits}g} -> {self.classes[1]}"


def _signed(value: float, digits: int) -> str:
    return f"{'-' if value < 0 else '+'} {abs(value):.{digits}g}"
