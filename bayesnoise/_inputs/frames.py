"""Splitting any frame or array into named columns, and finding those columns again later."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.types import Ints, TableLike
from bayesnoise._inputs.cells import as_array, is_dask, is_frame, is_sparse, pandas_index

# A sparse matrix with more cells would take over 8 GB as floats.
MAX_DENSIFIED_CELLS = 10**9
# The dense matrix, and the table's own copy of it, each in floats.
_TABLE_CELL_BYTES = 16


@dataclass(frozen=True)
class RawColumn:
    """One column as it came: numbers, dates or Python objects."""

    values: NDArray[Any]
    categorical: bool = False


def column_names(X: TableLike, argument: str = "X") -> tuple[Hashable, ...] | None:
    """Return a frame's column names, which must be distinct, or None for an array."""
    if not is_frame(X):
        return None
    # In an Arrow table, `columns` holds the data.
    names = tuple(X.column_names if hasattr(type(X), "column_names") else X.columns)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"{argument} has duplicate column names: {some(repeated)}. Rename or drop them."
        )
    return names


def locate(
    names: Sequence[Hashable] | None,
    width: int,
    fitted_names: Sequence[Hashable] | None,
    fitted_width: int,
    wanted: Sequence[int],
) -> list[int]:
    """Find fitted columns among new ones: by name if both have names, or else by position."""
    if names is None or fitted_names is None:
        check_width(width, fitted_width)
        return list(wanted)
    position = {name: j for j, name in enumerate(names)}
    if absent := [fitted_names[j] for j in wanted if fitted_names[j] not in position]:
        raise ValueError(f"X lacks columns that the fit had: {some(absent)}. It has {some(names)}.")
    return [position[fitted_names[j]] for j in wanted]


def check_width(width: int, fitted_width: int) -> None:
    """Refuse new rows whose columns cannot be matched to the fitted ones by position."""
    if width != fitted_width:
        raise ValueError(
            f"X has {width} columns, but the fit had {fitted_width}. Pass the same columns, "
            "with one row for each example."
        )


def select_columns(X: TableLike, fitted_names: Sequence[Hashable] | None) -> Any:
    """Return a frame with just the fitted columns, in their order. An array passes through."""
    names = column_names(X)
    if names is None or fitted_names is None or names == tuple(fitted_names):
        return X
    width = len(fitted_names)
    found = locate(names, len(names), fitted_names, width, wanted=range(width))
    wanted = [names[j] for j in found]
    return X.select(wanted) if hasattr(type(X), "select") else X[wanted]


def take_rows(X: TableLike, positions: Ints) -> TableLike:
    """Return the rows at these positions, in the kind of container that `X` is."""
    if is_sparse(X):
        return X.tocsr()[positions]
    if isinstance(X, list | tuple):
        return [X[position] for position in positions]
    if pandas_index(X) is not None:
        return X.take(positions)
    if is_frame(X):
        return nw.from_native(X, eager_only=True)[positions, :].to_native()
    return np.asanyarray(X)[positions]


def as_matrix(X: TableLike) -> NDArray[Any]:
    """Return array-like `X` with two dimensions. A vector is one column."""
    if is_sparse(X):
        check_dense_size(X.shape, _TABLE_CELL_BYTES)
        X = X.toarray(order="F")
    matrix = as_array("X", X)
    if matrix.ndim == 0:
        raise TypeError(f"X must be an array or a data frame, got {type(X).__name__}.")
    if matrix.dtype.names:
        raise TypeError("X is a structured array. Pass pandas.DataFrame(X).")
    if matrix.ndim > 2:
        raise ValueError(f"X must have rows and columns, but has shape {matrix.shape}.")
    return matrix[:, None] if matrix.ndim == 1 else matrix


def split_columns(X: TableLike) -> tuple[tuple[Hashable, ...] | None, list[RawColumn], int]:
    """Return the names, the columns and the number of rows of `X`."""
    if is_dask(X):
        raise TypeError(
            "X is a Dask collection, which only Columns and Predictors take. Pass X.compute()."
        )
    if not is_frame(X):
        matrix = np.asfortranarray(as_matrix(X))  # Each column is then contiguous.
        return None, [RawColumn(column) for column in matrix.T], len(matrix)
    if hasattr(type(X), "collect"):
        raise TypeError("X is a lazy frame. Pass X.collect().")
    names = column_names(X)
    frame = nw.from_native(X, eager_only=True)
    return names, [_raw(series) for series in frame.iter_columns()], len(frame)


def check_dense_size(shape: tuple[int, ...], cell_bytes: int) -> None:
    """Refuse a sparse matrix that would take too much memory once it is dense."""
    cells = math.prod(shape)
    cause = f"X is sparse with shape {shape}, and would have to be made dense."
    if cells > MAX_DENSIFIED_CELLS:
        raise ValueError(
            f"{cause} The limit is {MAX_DENSIFIED_CELLS:,} cells: select fewer columns."
        )
    try:
        np.empty((cells, cell_bytes), np.uint8)  # Reserves the memory, and touches none of it.
    except MemoryError:
        raise ValueError(
            f"{cause} That takes {cells * cell_bytes / 1e9:.1f} GB, past the limit of this "
            "process's memory: select fewer columns."
        ) from None


def _raw(series: Any) -> RawColumn:
    """Return a narwhals series as an array of its own type, or else of Python objects."""
    dtype = series.dtype
    if dtype == nw.Datetime and dtype.time_zone is not None:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    # Integers with gaps would pass through floats, which can merge large ones unnoticed.
    has_integer_gaps = dtype.is_integer() and series.null_count() > 0
    numeric = dtype.is_numeric() and not has_integer_gaps
    if numeric or dtype in (nw.Boolean, nw.Datetime, nw.Duration):
        values = series.to_numpy()
        if values.dtype != object:
            return RawColumn(values)
    cells = np.fromiter(series.to_list(), dtype=object, count=len(series))
    return RawColumn(cells, categorical=dtype in (nw.Categorical, nw.Enum))
