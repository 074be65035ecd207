"""Small facts about containers and cells, found without importing pandas or Dask."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import TableLike

# Past this size, floats no longer hold every whole number.
LARGEST_EXACT_FLOAT = 2**53


def is_missing(value: Any) -> bool:
    """Return whether a cell is None, NaN, NaT or pandas' NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA refuses to be a bool.
        return True


def is_frame(X: TableLike) -> bool:
    """Return whether `X` has named columns."""
    if isinstance(X, np.ndarray):
        return False
    # A Dask series has `columns` too, but one dimension.
    return hasattr(type(X), "columns") and getattr(X, "ndim", 2) == 2


def is_dask(X: TableLike) -> bool:
    """Return whether `X` is a Dask collection."""
    return hasattr(type(X), "__dask_graph__") and X.__dask_graph__() is not None


def is_sparse(X: TableLike) -> bool:
    """Return whether `X` is a SciPy sparse matrix or array."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def pandas_index(X: TableLike) -> Any:
    """Return the index of a pandas frame or series, and None for anything else."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(X, pandas.DataFrame | pandas.Series):
        return X.index
    return None


def as_array(name: str, values: Any) -> NDArray[Any]:
    """Convert to an array without turning masked cells into data, or a list's NaN into text."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        cells = values.data.astype(object)
        cells[np.ma.getmaskarray(values)] = None
        return cells
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be rectangular, but its rows differ in length.") from error
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        return np.array(values, dtype=object)
    return array


def factorise(name: str, values: NDArray[Any]) -> tuple[list[Any], NDArray[np.intp]]:
    """Return the distinct cells of a vector, with None for missing, and each cell's position."""
    if values.dtype.kind in "biuf":
        distinct, codes = np.unique(values, return_inverse=True)
        return _none_for_missing(distinct.tolist()), codes
    seen: dict[Any, int] = {}
    try:
        positions = [seen.setdefault(value, len(seen)) for value in values.tolist()]
    except TypeError as error:
        raise TypeError(
            f"{name} holds cells that are not single values ({error}). "
            "Each argument must be a string, a number or a date."
        ) from error
    return _none_for_missing(seen), np.array(positions, np.intp)


def _none_for_missing(cells: Iterable[Any]) -> list[Any]:
    return [None if is_missing(cell) else cell for cell in cells]
