"""A table as a matrix of centred numbers, for the models that need distances or dot products."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Floats
from bayesnoise._classes.questions import single_precision_twin
from bayesnoise._inputs.parsing import MISSING
from bayesnoise._inputs.table import Field, Schema, Table

# Values that differ by less than this share of their size are one value, rounded in different ways.
# Both are a few units in the last place.
_DOUBLE_ROUNDING = 2.0**-46
_SINGLE_ROUNDING = 2.0**-21
# A difference, such as (x + 0.2) - x, strays further, but only to a few values for each power of 2.
_CANCELLATION = 2.0**-36
_FEW_VALUES = 32
# Past these, single and double precision start to skip whole numbers.
_LARGEST_WHOLE_SINGLE = 2**24
_LARGEST_WHOLE_DOUBLE = 2**53
# No standardised value is larger, so that sums of them stay finite.
_FARTHEST = 1e150


@dataclass(frozen=True)
class Term:
    """One column of the matrix: (value - centre) / scale.

    The value is a number, with `mean` in place of a missing one, or else 1 where a column has the
    category `level` and 0 elsewhere.
    """

    column: int
    field: Field
    level: int | None
    mean: float
    scale: float
    variance: float

    def values(self, cells: NDArray[Any], centred: bool) -> Floats:
        """Encode the cells of the term's column."""
        if self.level is None:
            values = np.where(np.isnan(cells), self.mean, cells)
        elif self.field.kind == "category":
            values = cells == self.level
        else:
            values = np.isnan(cells)
        with np.errstate(over="ignore"):
            scaled = np.clip(values / self.scale, -_FARTHEST, _FARTHEST)
        return scaled - self.mean / self.scale if centred else scaled

    def __str__(self) -> str:
        if self.level is None:
            return self.field.label
        level = "missing" if self.level == MISSING else self.field.categories[self.level]
        return f"[{self.field.label} is {level}]"


@dataclass(frozen=True)
class Encoding:
    """Standardised numbers, with an indicator for each category and for missing values.

    Indicators keep a scale of 1, since standardising would blow up the rare ones. A term that does
    not vary beyond rounding is left out, so constant and empty columns change nothing.
    """

    schema: Schema
    terms: tuple[Term, ...]

    @classmethod
    def of(cls, table: Table) -> Encoding:
        """Take the means, scales and categories from these rows."""
        terms: list[Term] = []
        for column, field in enumerate(table.schema.fields):
            terms += _terms(column, field, table.columns[column])
        return cls(table.schema, tuple(terms))

    @property
    def variance(self) -> float:
        """The total variance of the terms, or 1 if there are none."""
        return sum(term.variance for term in self.terms) or 1.0

    def matrix(self, table: Table, *, centred: bool = True) -> Floats:
        """Return an array of rows by terms."""
        matrix = np.empty((len(self.terms), len(table)))
        for row, term in zip(matrix, self.terms, strict=True):
            row[:] = term.values(table.columns[term.column], centred)
        return matrix.T


def _varies(values: Floats) -> bool:
    """Return whether the values differ by more than rounding, which standardising would blow up."""
    if not len(values) or values.min() == values.max():
        return False
    size = np.abs(values).max()
    spread = values.max() / size - values.min() / size
    if spread > _SINGLE_ROUNDING:
        return True
    with np.errstate(over="ignore"):
        is_single = np.array_equal(values, values.astype(np.float32))
    is_whole = np.array_equal(values, np.round(values))
    if is_whole and size <= (_LARGEST_WHOLE_SINGLE if is_single else _LARGEST_WHOLE_DOUBLE):
        return True  # These are exact.
    if is_single or spread <= _DOUBLE_ROUNDING:
        return False
    distinct = set(np.unique(values).tolist())
    if len(distinct) > _FEW_VALUES:
        return True
    # One number may have come in two precisions.
    are_twins = any({value, single_precision_twin(value)} == distinct for value in distinct)
    return spread > _CANCELLATION and not are_twins


def _terms(column: int, field: Field, cells: NDArray[Any]) -> Iterator[Term]:
    """Yield a column's number, if it has one that varies, and then its indicators."""
    if field.kind == "category":
        levels, counts = np.unique(cells[cells >= MISSING], return_counts=True)
        shares = dict(zip(levels.tolist(), (counts / len(cells)).tolist(), strict=True))
    else:
        present = cells[~np.isnan(cells)]
        shares = {MISSING: 1 - len(present) / len(cells)}
        if _varies(present):
            unit = np.abs(present).max()  # Squares of the raw values could overflow.
            in_units = present / unit
            mean = float(unit * in_units.mean())
            scale = float(max(unit * in_units.std(), np.finfo(float).smallest_subnormal))
            # The missing ones take the mean, and so add nothing to the variance.
            yield Term(column, field, None, mean, scale, variance=1 - shares[MISSING])
    for level, share in shares.items():
        if 0 < share < 1:
            yield Term(column, field, level, mean=share, scale=1.0, variance=share * (1 - share))
