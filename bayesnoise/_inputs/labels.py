"""Binary labels in the user's coding."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Bools, LabelsLike, TableLike
from bayesnoise._inputs.cells import as_array, factorise, is_blank, is_dask, pandas_index
from bayesnoise._inputs.dask import RowOrder, check_ordered, is_dask_frame, read_together


@dataclass(frozen=True, eq=False)
class Labels:
    """The training labels as bits, with the way back to the user's coding.

    Attributes
    ----------
    classes : ndarray of shape (2,)
        The two labels in sorted order. Votes are for the second.
    bits : ndarray of bool, shape (m,)
        True where a row has the second label.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> labels = bn.Labels.read(["yes", "no", "yes"])
    >>> labels.bits.tolist(), labels.decode([False, True]).tolist()
    ([True, False, True], ['no', 'yes'])
    """

    classes: NDArray[Any]
    bits: Bools
    # If X and y were Dask frames: the order in which X's rows came along with these labels.
    _row_order: RowOrder | None = field(default=None, repr=False)

    @classmethod
    def read(cls, y: LabelsLike, X: TableLike = None) -> Labels:
        """Check and copy the labels `y`. If `X` is given, check that they pair with its rows."""
        if isinstance(y, Labels):
            return y
        row_order = None
        if is_dask_frame(X) and is_dask_frame(y):
            row_order, y = read_together(X, y)
        elif X is not None:
            check_ordered(X, y)
        y = y.compute() if is_dask(y) else y
        values = label_vector(y)
        if X is not None:
            _check_pairing(X, y, len(values), row_order)
        classes = _two_classes(values, y)
        return cls(frozen(classes), frozen(np.asarray(values == classes[1], dtype=bool)), row_order)

    def decode(self, bits: Any) -> NDArray[Any]:
        """Turn bits into the user's labels."""
        return self.classes[np.asarray(bits, dtype=np.intp)]

    def encode(self, values: Any, name: str = "The predictions") -> Bools:
        """Turn predicted labels into bits. Booleans pass: True stands for the second label."""
        return encode(self.classes, values, name)


def label_vector(y: LabelsLike) -> NDArray[Any]:
    """Return `y` as a vector with at least one label."""
    values = as_array("y", y.compute() if is_dask(y) else y)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"y must hold one label a row, but has shape {values.shape}.")
    if len(values) == 0:
        raise ValueError("y is empty: there are no rows to learn from.")
    return values


def encode(classes: NDArray[Any], values: Any, name: str) -> Bools:
    """Turn predictions coded as `classes`, or as booleans, into bits."""
    values = as_array(name, values)
    if values.dtype == bool:
        return values
    if values.dtype == object:
        distinct, _ = factorise(name, values.ravel())
        if None in distinct:
            raise _miscoded(classes, distinct, name)
        if all(isinstance(value, bool | np.bool_) for value in distinct):
            return values.astype(bool)
    first, second = classes.tolist()
    bits = np.asarray(values == second)
    if np.count_nonzero(bits) + np.count_nonzero(values == first) != values.size:
        raise _miscoded(classes, factorise(name, values.ravel())[0], name)
    return bits


def _miscoded(classes: NDArray[Any], found: list[Any], name: str) -> ValueError:
    if None in found:
        return ValueError(f"{name}: a prediction is missing (NaN). Each row needs one.")
    strange = [value for value in found if value not in classes.tolist()]
    if any(isinstance(value, float) and not value.is_integer() for value in strange):
        return ValueError(
            f"{name}: found probabilities or scores ({some(strange, 3)}) where predicted labels "
            "belong. Threshold them first, as in P > 0.5."
        )
    return ValueError(
        f"{name}: the values {some(found)} are coded unlike y, whose labels are {some(classes)}. "
        f"Use the labels of y, or booleans with True for {some(classes[1:])}."
    )


def _two_classes(values: NDArray[Any], y: LabelsLike) -> NDArray[Any]:
    found, _ = factorise("y", values)
    present = [value for value in found if not is_blank(value)]
    if len(present) < len(found):
        raise ValueError(
            f"y has a missing label (NaN, None or blank) beside the values {some(present)}. "
            "Drop those rows."
        )
    if len(found) > 2:
        raise ValueError(
            f"y must have two classes, but has {len(found)} distinct values: {some(found)}. "
            "Recode it as two labels."
        )
    if len(found) == 1:
        found = _complete_pair(found[0], y)
    if len({str(value).strip().casefold() for value in found}) == 1:
        raise ValueError(f"y has the values {some(found)}, which are one label spelled two ways.")
    try:
        classes = np.array(sorted(found), None if values.dtype.kind in "OUS" else values.dtype)
        return classes.reshape(2)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"y must hold strings, numbers or booleans of one type, but has {some(found)}."
        ) from error


def _complete_pair(only: Any, y: LabelsLike) -> list[Any]:
    # An Enum of polars lists its categories too, but its Categorical shares them between series.
    categories = getattr(getattr(y, "dtype", None), "categories", ())
    own = hasattr(categories, "to_list")
    declared = list(categories) if own else []
    if len(declared) == 2:
        return declared
    if only in (0, 1):
        return [type(only)(0), type(only)(1)]
    raise ValueError(
        f"y has only one class, {only!r}, so the other label is unknown. Code y as 0/1, as "
        "booleans or as a categorical with both labels."
    )


def _check_pairing(X: TableLike, y: LabelsLike, m: int, row_order: RowOrder | None) -> None:
    shape = getattr(X, "shape", None)
    if shape is None and hasattr(X, "__len__") and not isinstance(X, dict):
        shape = (len(X),)
    if shape and isinstance(shape[0], int) and shape[0] != m:
        hint = " It looks transposed: rows must be examples." if shape[1:] == (m,) else ""
        raise ValueError(f"The lengths differ: X has {shape[0]} rows and y has {m} labels.{hint}")
    if row_order is not None:
        check_same_order("y", y.index, row_order.index)
    elif (index := _row_index(y)) is not None:
        check_same_order("y", index, X.index.compute() if is_dask_frame(X) else _row_index(X))


def _row_index(X: TableLike) -> Any:
    """Return a pandas object's index, or the coordinate of an xarray's first dimension."""
    return X.indexes.get(X.dims[0]) if hasattr(type(X), "to_dataset") else pandas_index(X)


def check_same_order(name: str, index: Any, rows: Any) -> None:
    """Refuse a pandas index that is the index of the rows in another order."""
    if rows is None or index is None or rows.equals(index):
        return
    if rows.nlevels == index.nlevels and index.isin(rows).all() and rows.isin(index).all():
        raise ValueError(
            f"{name} has the index of X in another order, so the pairing of rows and labels is "
            "ambiguous. Use .loc[X.index] to pair by index, or .to_numpy() to pair by position."
        )
