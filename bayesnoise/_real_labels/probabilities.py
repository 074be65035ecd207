"""A model's predicted probabilities as users bring them, and two signs that they will mislead."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment

from bayesnoise._base.checks import some
from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Floats, Ints, LabelsLike, TableLike
from bayesnoise._base.warnings import warn
from bayesnoise._inputs.cells import as_array, is_dask, is_sparse, pandas_index
from bayesnoise._inputs.frames import column_names
from bayesnoise._real_labels.inputs import read_labels

# Probabilities that were rounded to two decimals still pass.
_ROUNDING, _MOST_ROUNDING = 0.0051, 0.1
# A sample of this many rows shows either sign as well as all of them would.
_MOST_SCREENED = 50_000


def read_labels_and_probabilities(
    y: LabelsLike, probabilities: TableLike, classes: ArrayLike | None
) -> tuple[NDArray[Any], Ints, pd.Index, Floats]:
    """Return the classes, the codes of `y`, the rows' names, and a copy of the probabilities."""
    y, probabilities = (each.compute() if is_dask(each) else each for each in (y, probabilities))
    known, labels = read_labels(y, classes)
    matrix = _as_numbers(probabilities)
    _check_rows(matrix, len(labels), len(known))
    index = _shared_index(y, probabilities)
    if len(known) < 2:
        raise ValueError(
            f"y has only one class, {some(known)}. List the class of each column in classes=."
        )
    names = _column_names(probabilities)
    if matrix.shape[1] == 1 and len(known) == 2:
        first_is_named = names is not None and str(names[0]) == str(known[0])
        matrix = np.hstack([matrix, 1 - matrix] if first_is_named else [1 - matrix, matrix])
    elif matrix.shape[1] != len(known):
        raise ValueError(
            f"probabilities has the wrong width: {matrix.shape[1]} columns for the {len(known)} "
            f"classes {some(known)}. Give one column a class, of zeros if the model never saw it. "
            "If y lacks a class that has a column, list the class of each column in classes=."
        )
    elif names is not None:
        matrix = matrix[:, _column_order(names, known)]
    return known, labels, index, frozen(_normalised(matrix))


def _as_numbers(probabilities: TableLike) -> Floats:
    dense = probabilities.toarray() if is_sparse(probabilities) else probabilities
    cells = as_array("probabilities", dense)
    if cells.ndim not in (1, 2):
        raise ValueError(f"probabilities must be rows by classes, but has shape {cells.shape}.")
    if cells.dtype == object:
        cells = np.where(pd.isna(cells), np.nan, cells)
    try:
        matrix = cells.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"probabilities must hold only numbers ({error}). Pass what predict_proba returns."
        ) from error
    return matrix[:, None] if matrix.ndim == 1 else matrix


def _check_rows(matrix: Floats, rows: int, classes: int) -> None:
    if len(matrix) == rows:
        return
    if matrix.shape[1] == rows:
        raise ValueError(
            f"probabilities looks transposed: its shape is {matrix.shape}, and y has {rows} "
            f"labels in {classes} classes. Pass probabilities.T."
        )
    raise ValueError(
        f"The lengths differ: probabilities has {len(matrix)} rows and y has {rows} labels."
    )


def _shared_index(y: LabelsLike, probabilities: TableLike) -> pd.Index:
    index, other = pandas_index(y), pandas_index(probabilities)
    if index is None:
        return pd.RangeIndex(len(y))
    if other is not None and not index.equals(other):
        raise ValueError(
            "The index of probabilities does not match that of y. Use probabilities.loc[y.index] "
            "to pair the rows by index, or probabilities.to_numpy() to pair them by position."
        )
    return index


def _column_names(probabilities: TableLike) -> Sequence[Hashable] | None:
    """Return the columns' names. Those that pandas and polars make up for an array name nothing."""
    names = column_names(probabilities, "probabilities")
    if names is None:
        name = getattr(probabilities, "name", None)
        return [name] if isinstance(name, str) else None
    # A RangeIndex may also run backwards, as that of frame[[1, 0]] does.
    by_pandas = isinstance(probabilities.columns, pd.RangeIndex) and names[0] == 0
    by_polars = all(name == f"column_{j}" for j, name in enumerate(names))
    return None if by_pandas or by_polars else names


def _column_order(names: Sequence[Hashable], classes: NDArray[Any]) -> list[int]:
    # Polars and CSV files turn the name 1 into "1".
    position = {key: j for j, name in enumerate(names) for key in (name, str(name))}
    order = [position.get(label, position.get(str(label), -1)) for label in classes.tolist()]
    if -1 in order:
        raise ValueError(
            f"The columns of probabilities ({some(names)}) do not match the classes of y "
            f"({some(classes)}). Rename them, or pass probabilities.to_numpy() if they are in "
            "that order."
        )
    return order


def _normalised(matrix: Floats) -> Floats:
    totals = np.einsum("nk->n", matrix)
    if (gaps := np.flatnonzero(~np.isfinite(totals))).size:
        raise ValueError(
            f"probabilities has NaN or infinite values in the rows at {some(gaps)}. Give every "
            "row a probability for every class, and no logits or logarithms."
        )
    tolerance = min(_ROUNDING * matrix.shape[1], _MOST_ROUNDING)
    if matrix.min() < -1e-6:
        raise ValueError(
            "probabilities has values outside [0, 1]. Probabilities are never negative: if these "
            "are logits or logarithms, pass scipy.special.softmax(probabilities, axis=1), or "
            "expit(probabilities) for a single column."
        )
    if (uneven := np.flatnonzero(np.abs(totals - 1) > tolerance)).size:
        remedy = (
            "Apply scipy.special.softmax to logits, and divide other scores by their row's sum."
        )
        if np.allclose(matrix.sum(axis=0), 1, atol=tolerance):
            remedy = "Its columns do, so it looks transposed: pass probabilities.T."
        raise ValueError(
            f"Each row of probabilities must sum to 1, but the row at {uneven[0]} sums to "
            f"{totals[uneven[0]]:.3g}. {remedy}"
        )
    normalised = np.divide(matrix, totals[:, None], order="C")
    return np.clip(normalised, 0, 1, out=normalised)


def class_totals(labels: Ints, values: Floats) -> Floats:
    """Sum a table of rows by classes within each given label. The result is column by label."""
    classes = values.shape[1]
    return np.stack([np.bincount(labels, column, classes) for column in values.T])


def warn_if_misleading(classes: NDArray[Any], labels: Ints, probabilities: Floats) -> None:
    """Warn if the probabilities look in-sample, or their columns look permuted."""
    if len(labels) > _MOST_SCREENED:
        sample = np.random.default_rng(0).choice(len(labels), _MOST_SCREENED, replace=False)
        labels, probabilities = labels[sample], probabilities[sample]
    if _looks_in_sample(labels, probabilities):
        warn(
            "probabilities agree with y in almost every row, so they look in-sample. A model that "
            "has seen a label repeats it, and hides its errors. Use out-of-sample probabilities, "
            'as from cross_val_predict(model, X, y, method="predict_proba"). If they are, the '
            "features reveal no wrong labels."
        )
    elif (order := _better_order(labels, probabilities)) is not None:
        warn(
            f"The columns of probabilities look permuted. They are read as {some(classes)}, but "
            f"match y far better as {some(classes[order])}. Reorder them, or list the class of "
            "each column in classes=, as in classes=model.classes_."
        )


def _looks_in_sample(labels: Ints, probabilities: Floats) -> bool:
    """Test whether the model misses far fewer labels than it expects to, or next to none."""
    rows, predicted = np.arange(len(labels)), probabilities.argmax(axis=1)
    misses = np.count_nonzero(predicted != labels)
    expected = np.sum(1 - probabilities[rows, predicted])
    if expected >= max(10, 0.02 * len(rows)):
        return bool(misses < min(expected / 20, 0.01 * len(rows)))
    # A tree that has learnt the labels by heart gives exactly 1, but a network only comes near it.
    is_sure = len(rows) >= 30 and np.mean(probabilities[rows, labels] == 1) >= 0.99
    return bool(is_sure or (len(rows) >= 200 and misses <= 0.001 * len(rows)))


def _better_order(labels: Ints, probabilities: Floats) -> Ints | None:
    """Return the label that each column seems to be for, if that is clearly not its own."""
    totals = class_totals(labels, probabilities)
    _, order = linear_sum_assignment(totals, maximize=True)
    column = np.argsort(order)[labels]
    moved = np.flatnonzero(column != labels)
    if not moved.size:
        return None
    gains = probabilities[moved, column[moved]] - probabilities[moved, labels[moved]]
    is_clear = gains.mean() > 0.05 and gains.sum() > 4 * np.linalg.norm(gains)
    return order if is_clear else None
