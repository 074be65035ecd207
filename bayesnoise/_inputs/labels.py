"""Labels of exactly two classes, as bits, and predictions in the same coding."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Bools, LabelsLike, TableLike
from bayesnoise._inputs.cells import as_array, factorise, is_dask, pandas_index
from bayesnoise._inputs.classes import label_vector, read_classes, refuse_gaps
from bayesnoise._inputs.dask import is_dask_frame
from bayesnoise._inputs.markers import suspected_marker
from bayesnoise._inputs.row_order import RowOrder, check_pairable, read_together
from bayesnoise._inputs.rows import check_pairing, check_same_order, row_index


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
    # The pandas index of the rows, if any, against which later inputs are checked.
    _index: Any = field(default=None, repr=False)

    @classmethod
    def read(cls, y: LabelsLike, X: TableLike = None) -> Labels:
        """Check and copy the labels `y`. If `X` is given, check that they pair with its rows."""
        if isinstance(y, Labels):
            return y
        if X is not None:
            check_pairable({"X": X, "y": y})
        row_order = None
        if is_dask_frame(X) and is_dask_frame(y):
            row_order, y = read_together(X, y)
        elif is_dask(y):
            y = y.compute()
        values = label_vector(y)
        if row_order is not None:
            check_same_order("y", row_index(y), row_order.index)
        elif X is not None:
            check_pairing(X, y, len(values))
        classes, bits = _read_bits(values, y)
        index = pandas_index(X) if pandas_index(y) is None else pandas_index(y)
        return cls(frozen(classes), frozen(bits), row_order, index)

    def check_order(self, name: str, values: Any) -> None:
        """Refuse a further input for the training rows whose index is theirs in another order."""
        check_same_order(name, pandas_index(values), self._index)

    def decode(self, bits: Any) -> NDArray[Any]:
        """Turn bits into the user's labels."""
        return self.classes[np.asarray(bits, dtype=np.intp)]

    def encode(self, values: Any, name: str = "The predictions") -> Bools:
        """Turn predicted labels into bits. Booleans pass: True stands for the second label."""
        return encode(self.classes, values, name)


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
    n_recognised = np.count_nonzero(bits) + np.count_nonzero(values == first)
    if n_recognised != values.size:
        distinct, _ = factorise(name, values.ravel())
        raise _miscoded(classes, distinct, name)
    return bits


def _miscoded(classes: NDArray[Any], found: list[Any], name: str) -> ValueError:
    """Return the error for predictions whose distinct values `found` are not the classes."""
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


def _read_bits(values: NDArray[Any], y: LabelsLike) -> tuple[NDArray[Any], Bools]:
    """Return the two classes of the labels `values`, and whether each row has the second."""
    classes, codes = read_classes("y", values)
    refuse_gaps("y", classes, codes)
    if len(classes) > 2:
        remedy = "Recode it as two labels."
        if marker := suspected_marker(classes.tolist()):
            remedy += f" If {marker.value!r} marks a missing label, drop those rows."
        raise ValueError(
            f"y must have two classes, but has {len(classes)} distinct values: {some(classes)}. "
            f"{remedy}"
        )
    if len(classes) == 1:
        classes, codes = read_classes("y", values, _complete_pair(classes, y))
    return classes, codes == 1


def _complete_pair(only: NDArray[Any], y: LabelsLike) -> NDArray[Any]:
    """Return both classes, where every row has the one in `only`."""
    # An Enum of polars lists its categories too, but its Categorical shares them between series.
    categories = getattr(getattr(y, "dtype", None), "categories", ())
    if hasattr(categories, "to_list") and len(categories) == 2:
        return np.array(sorted(categories.to_list()))
    if only.item() in (0, 1):
        return np.array([0, 1], only.dtype)
    raise ValueError(
        f"y has only one class, {some(only)}, so the other label is unknown. Code y as 0/1, as "
        "booleans or as a categorical with both labels."
    )
