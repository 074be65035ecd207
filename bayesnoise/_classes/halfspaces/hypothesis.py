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

_TERMS_SHOWN = 6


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
    """The classifier that gives the second label where w.x + b > 0."""

    design: Design
    classes: NDArray[Any]
    weights: Floats

    def __call__(self, X: TableLike) -> NDArray[Any]:
        """Predict a label for each row."""
        scores = self.design.matrix(self.design.encoding.schema.read(X)) @ self.weights
        return self.classes[(scores > 0).astype(np.intp)]

    @property
    def features(self) -> tuple[Hashable, ...]:
        """The keys of the columns that it uses."""
        return self.design.features

    @property
    def coefficients(self) -> dict[str, float]:
        """The weight of each term, in the units of the user's own columns."""
        pairs = zip(self.design.encoding.terms, self.weights.tolist(), strict=False)
        return {str(term): weight / term.scale for term, weight in pairs}

    @property
    def intercept(self) -> float:
        """The constant that goes with `coefficients`."""
        if not self.design.intercept:
            return 0.0
        centres = [term.mean / term.scale for term in self.design.encoding.terms]
        return float(self.weights @ np.append(np.negative(centres), self.design.constant))

    def __repr__(self) -> str:
        terms = self.design.encoding.terms
        sway = np.abs(self.weights[: len(terms)]) * np.sqrt([term.variance for term in terms])
        shown = np.sort(np.argsort(-sway, kind="stable")[:_TERMS_SHOWN])
        # A column far from 0, such as a year, cancels leading digits against the constant.
        offset = max((abs(term.mean) / term.scale for term in terms), default=0.0)
        digits = 4 + int(np.log10(max(offset, 1.0)))
        weights = self.weights.tolist()
        parts = [f"{_signed(weights[j] / terms[j].scale, digits)} {terms[j]}" for j in shown]
        if len(terms) > len(shown):
            parts.append(f"+ ({len(terms) - len(shown)} smaller terms)")
        score = " ".join(parts).removeprefix("+ ") or "0"
        return f"{score} > {0.0 - self.intercept:.{digits}g} -> {self.classes[1]}"


def _signed(value: float, digits: int) -> str:
    return f"{'-' if value < 0 else '+'} {abs(value):.{digits}g}"
