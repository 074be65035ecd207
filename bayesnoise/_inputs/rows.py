"""Pairing the rows of several inputs, and naming them.

Inputs are paired by position. Their rows are named by their pandas index, or by their positions if
none has one. Indexes that contradict the positions are refused, and never aligned silently.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bayesnoise._base.checks import some
from bayesnoise._base.types import LabelsLike, TableLike
from bayesnoise._inputs.cells import is_dask, pandas_index
from bayesnoise._inputs.dask import compute_in_one_pass, is_dask_frame
from bayesnoise._inputs.row_order import check_pairable

if TYPE_CHECKING:
    import pandas as pd


def compute_together(**inputs: Any) -> list[Any]:
    """Return the inputs in memory, with their rows in one order. Keywords name them in messages."""
    for name, values in inputs.items():
        if hasattr(type(values), "collect"):
            raise TypeError(f"{name} is a lazy frame. Pass {name}.collect().")
    given = {name: values for name, values in inputs.items() if values is not None}
    lazy = {name: values for name, values in given.items() if is_dask(values)}
    if not lazy:
        return list(inputs.values())
    if len(given) > 1:
        check_pairable(given)
    return list((inputs | compute_in_one_pass(lazy)).values())


def row_names(n_rows: int, /, **inputs: Any) -> pd.Index:
    """Return the names of the rows that some inputs share. Keywords name them in messages.

    The index 0, 1, 2, ... is what pandas gives rows without names, so it yields to another.
    """
    import pandas as pd

    positions = pd.RangeIndex(n_rows)
    indexes = {name: row_index(values) for name, values in inputs.items()}
    indexes = {name: index for name, index in indexes.items() if index is not None}
    named = {name: index for name, index in indexes.items() if not index.equals(positions)}
    if not named:
        return next(iter(indexes.values()), positions)
    owner, names = next(iter(named.items()))
    for name, index in indexes.items():
        if len(index) != n_rows:
            raise ValueError(f"The lengths differ: {name} has {len(index)} rows, not {n_rows}.")
        if name in named and index.equals(names):
            continue
        if name in named or _is_reordering(index, names):
            first, second = sorted([owner, name], key=list(inputs).index)
            raise ValueError(
                f"The index of {second} does not match that of {first}: it has "
                f"{some(indexes[second], 3)} for {some(indexes[first], 3)}, in another order or "
                f"with other names. Use {second}.loc[{first}.index] to pair the rows by index, or "
                f"{second}.to_numpy() to pair them by position."
            )
    return names


def row_index(rows: TableLike) -> Any:
    """Return the index of a pandas or Dask object, an xarray's first coordinate, or None."""
    if is_dask_frame(rows):
        return rows.index.compute()
    if hasattr(type(rows), "to_dataset"):
        return rows.indexes.get(rows.dims[0])
    return pandas_index(rows)


def check_pairing(X: TableLike, y: LabelsLike, n_rows: int) -> None:
    """Refuse `n_rows` labels `y` whose number or index shows that they are not for `X`."""
    shape = getattr(X, "shape", None)
    if shape is None and hasattr(X, "__len__") and not isinstance(X, dict):
        shape = (len(X),)
    # The height of a Dask collection may be lazy, or NaN. It is checked when the rows are read.
    if shape and isinstance(shape[0], int) and shape[0] != n_rows:
        hint = " It looks transposed: rows must be examples." if shape[1:] == (n_rows,) else ""
        raise ValueError(
            f"The lengths differ: X has {shape[0]} rows and y has {n_rows} labels.{hint}"
        )
    index = row_index(y)
    if index is not None:
        check_same_order("y", index, row_index(X))


def check_same_order(name: str, index: Any, rows: Any) -> None:
    """Refuse a pandas index that is `rows`, the index of X, in another order."""
    if rows is not None and index is not None and _is_reordering(index, rows):
        raise ValueError(
            f"{name} has the index of X in another order, so the pairing of rows and labels is "
            "ambiguous. Use .loc[X.index] to pair by index, or .to_numpy() to pair by position."
        )


def _is_reordering(index: pd.Index, other: pd.Index) -> bool:
    if index.equals(other) or index.nlevels != other.nlevels:
        return False
    return bool(index.isin(other).all() and other.isin(index).all())
