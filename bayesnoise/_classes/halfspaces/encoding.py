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
_DOUBLE_ROUNDING, _SINGLE_ROUNDING = 2.0**-46, 2.0**-21
# A difference, such as (x + 0.2) - x, strays further, but only to a few values for each power of 2.
_CANCELLATION, _FEW_VALUES = 2.0**-36, 32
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
        else:
            values = cells == self.level if self.field.kind == "category" else np.isnan(cells)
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
        columns = enumerate(zip(table.schema.fields, table.columns, strict=True))
        return cls(table.schema, tuple(t for j, pair in columns for t in _terms(j, *pair)))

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
        single = np.array_equal(values, values.astype(np.float32))
    # Whole numbers are exact up to the size at which floats start to skip them.
    whole = np.array_equal(values, np.round(values))
    if whole and size <= (2**24 if single else 2**53):
        return True
    if single or spread <= _DOUBLE_ROUNDING:
        return False
    distinct = np.unique(values).tolist()
    if len(distinct) > _FEW_VALUES:
        return True
    twins = any({value, single_precision_twin(value)} == set(distinct) for value in distinct)
    return spread > _CANCELLATION and not twins


def _terms(column: int, field: Field, cells: NDArray[Any]) -> Iterator[Term]:
    if field.kind == "category":
        levels, counts = np.unique(cells[cells >= MISSING], return_counts=True)
        shares = dict(zip(levels.tolist(), (counts / len(cells)).tolist(), strict=True))
    else:
        present = cells[~np.isnan(cells)]
        shares = {MISSING: 1 - len(present) / len(cells)}
        if _varies(present):
            unit = np.abs(present).max()  # Squares of the raw values could overflow.
            mean, scale = unit * (present / unit).mean(), unit * (present / unit).std()
            scale = max(scale, np.finfo(float).smallest_subnormal)
            yield Term(column, field, None, float(mean), float(scale), 1 - shares[MISSING])
    for level, share in shares.items():
        if 0 < share < 1:
            yield Term(column, field, level, share, 1.0, share * (1 - share))
