"""Each row's log-likelihood under each clean label, as users bring it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Bools, Floats, TableLike
from bayesnoise._base.warnings import warn
from bayesnoise._inputs.cells import as_array, is_missing
from bayesnoise._inputs.frames import column_names
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.row_order import check_fixed_order
from bayesnoise._inputs.rows import row_index


def read_label_pair(classes: ArrayLike) -> NDArray[Any]:
    """Return two different labels, in the order given."""
    values = as_array("classes", classes)
    if values.shape != (2,) or any(map(is_missing, values)) or values[0] == values[1]:
        raise ValueError(f"classes must be two different labels, got {classes!r}.")
    labels = Labels.read(values)
    return frozen(labels.decode(labels.bits))


def fixed_index(name: str, rows: TableLike) -> Any:
    """Return the pandas index of some rows, if they have one. Refuse rows in no fixed order."""
    remedy = "Call .persist() on the frame, and take X and loglik from the result."
    check_fixed_order(name, rows, "X and loglik", remedy)
    return row_index(rows)


def read_loglik(loglik: ArrayLike, m: int, classes: NDArray[Any], largest: float) -> Floats:
    """Return a checked copy of shape (m, 2). Values past `largest` in size count as infinite."""
    values = _as_floats(loglik, m)
    if _names_classes_backwards(loglik, classes):
        values = values[:, ::-1]
    _refuse_rows(
        np.isnan(values).any(axis=1),
        fault="is NaN",
        remedy="Give a row with nothing observed 0 under both labels.",
    )
    _refuse_rows(
        (values > largest).any(axis=1),
        fault="is +inf, or too large to add up,",
        remedy="To make a label certain, give the other one -inf.",
    )
    _refuse_rows(
        (values < -largest).all(axis=1),
        fault="is -inf under both labels, so no hypothesis can explain what was seen,",
        remedy="Check the noise model, or drop those rows.",
    )
    if _looks_like_probabilities(values):
        warn(
            "loglik looks like probabilities: none is negative, and each row adds up to 1. Pass "
            "their logs, as in np.log(p). If these are logs, subtract 1 to silence this."
        )
    return frozen(values)


def _names_classes_backwards(loglik: ArrayLike, classes: NDArray[Any]) -> bool:
    names = list(column_names(loglik) or ())
    backwards = classes[::-1].tolist()
    # Polars and CSV files turn the name 1 into "1".
    return names == backwards or list(map(str, names)) == list(map(str, backwards))


def _refuse_rows(is_faulty: Bools, *, fault: str, remedy: str) -> None:
    rows = np.flatnonzero(is_faulty)
    if rows.size:
        raise ValueError(f"loglik {fault} on the rows at {some(rows)}. {remedy}")


def _looks_like_probabilities(values: Floats) -> bool:
    if values.min() < 0 or not np.allclose(values.sum(axis=1), 1):
        return False
    # Rows of 0 and 1, or of two halves, are also what people write as simple scores.
    return bool((values % 0.5).any())


def _as_floats(loglik: ArrayLike, m: int) -> Floats:
    values = as_array("loglik", loglik)
    if m == 0:
        raise ValueError("X has no rows.")
    if values.shape != (m, 2):
        hint = " It looks transposed: pass loglik.T." if values.shape == (2, m) else ""
        raise ValueError(
            f"loglik must have shape ({m}, 2), with a row for each row of X and a column for each "
            f"clean label, but has shape {values.shape}.{hint}"
        )
    if values.dtype.kind not in "iufO":
        raise TypeError(f"loglik must hold real log-likelihoods, but has the type {values.dtype}.")
    try:
        return np.array(values, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise TypeError(f"loglik must hold a number in every cell: {error}.") from error
