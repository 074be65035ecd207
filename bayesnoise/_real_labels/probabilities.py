"""A model's predicted probabilities as users bring them, and two signs that they will mislead."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment

from bayesnoise._base.checks import some
from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Floats, Ints, LabelsLike, TableLike
from bayesnoise._base.warnings import warn
from bayesnoise._inputs.cells import as_array, is_sparse, pandas_index
from bayesnoise._inputs.classes import read_labels
from bayesnoise._inputs.frames import column_names
from bayesnoise._inputs.rows import compute_together, row_names
from bayesnoise._inputs.spelling import spelled_alike, spelling
from bayesnoise._real_labels.annotators.annotations import Annotations, read_annotations

# Probabilities that were rounded to two decimals still pass: each may be off by this much,
_ROUNDING = 0.0051
# and their sum by this much, however many classes there are.
_MOST_ROUNDING = 0.1
# One minus a probability in single precision can be this far below zero.
_NEGATIVE_ROUNDING = -1e-6
# A sample of this many rows shows either sign as well as all of them would.
_MOST_SCREENED = 50_000
# A model should expect this many misses, and on this share of the rows, for their lack to tell.
_FEWEST_EXPECTED = 10
_LEAST_EXPECTED_SHARE = 0.02
# In sample, it then makes under this part of them, and misses under this share of the rows.
_PART_OF_EXPECTED = 1 / 20
_FEW_MISSES = 0.01
# A model that expects no misses needs this many rows to be suspect, if it is sure of each label,
_FEWEST_SURE_ROWS = 30
# and this many if it only misses next to none, which is this share.
_FEWEST_UNMISSED_ROWS = 200
_NEXT_TO_NO_MISSES = 0.001
# Another order of the columns must add this much to the probability of the labels that it moves,
_LEAST_GAIN = 0.05
# and that must be this many standard errors.
_LEAST_Z = 4


def read_labels_and_probabilities(
    y: LabelsLike, probabilities: TableLike, classes: ArrayLike | None
) -> tuple[NDArray[Any], Ints, pd.Index, Floats]:
    """Return the classes, the codes of `y`, the rows' names, and a copy of the probabilities."""
    y, probabilities = compute_together(y=y, probabilities=probabilities)
    known, labels = read_labels(y, classes)
    matrix = read_probabilities(probabilities, known, len(labels))
    index = row_names(len(labels), y=y, probabilities=probabilities)
    return known, labels, index, matrix


def read_annotations_and_probabilities(
    labels: TableLike, probabilities: TableLike | None, missing: Any, classes: ArrayLike | None
) -> tuple[Annotations, Floats | None]:
    """Return annotators' labels, and a copy of the probabilities for the same rows, if given.

    A wide table pairs with the probabilities by position. The long form pairs by task, and a task
    that has probabilities but no line becomes a row without labels.
    """
    labels, probabilities = compute_together(labels=labels, probabilities=probabilities)
    data = read_annotations(labels, missing, classes)
    if probabilities is None:
        return data, None
    if data.long_form:
        data = _on_rows_of(probabilities, data)
    n_rows = len(data.index)
    matrix = read_probabilities(probabilities, data.classes, n_rows, of="labels")
    if not data.long_form:
        data = replace(data, index=row_names(n_rows, labels=labels, probabilities=probabilities))
    return data, matrix


def read_probabilities(
    probabilities: TableLike, classes: NDArray[Any], n_rows: int, *, of: str = "y"
) -> Floats:
    """Return a checked copy, of rows by `classes`. `of` is how messages refer to the labels."""
    matrix = _as_numbers(probabilities)
    _check_rows(matrix, n_rows, len(classes), of)
    if len(classes) < 2:
        raise ValueError(
            f"{of} has only one class, {some(classes)}. List the class of each column in classes=."
        )
    names = _column_names(probabilities)
    if matrix.shape[1] == 1 and len(classes) == 2:
        is_for_first = names is not None and spelling(names[0]) == spelling(classes[0])
        matrix = np.hstack([matrix, 1 - matrix] if is_for_first else [1 - matrix, matrix])
    elif matrix.shape[1] != len(classes):
        raise ValueError(
            f"probabilities has the wrong width: {matrix.shape[1]} columns for the {len(classes)} "
            f"classes {some(classes)}. Give one column a class, of zeros if the model never saw "
            f"it. If {of} lacks a class that has a column, list the class of each column in "
            "classes=."
        )
    elif names is not None:
        matrix = matrix[:, _column_order(names, classes, of)]
    return frozen(_normalised(matrix))


def _on_rows_of(probabilities: TableLike, data: Annotations) -> Annotations:
    """Return the long form's labels, with the rows of the probabilities as their rows."""
    index = pandas_index(probabilities)
    if index is None:
        index = pd.RangeIndex(len(_as_numbers(probabilities)))
    advice = "With the long form, pass probabilities as a pandas frame whose index is the tasks."
    if not index.is_unique:
        repeated = index[index.duplicated()]
        raise ValueError(f"probabilities has several rows for {some(repeated, 3)}. {advice}")
    positions = index.get_indexer(data.index)
    if (positions < 0).any():
        absent = data.index[positions < 0]
        raise ValueError(f"probabilities has no row for the tasks {some(absent, 3)}. {advice}")
    row = positions[data.row]
    order = np.argsort(row, kind="stable")
    return replace(
        data,
        row=row[order],
        annotator=data.annotator[order],
        label=data.label[order],
        index=index.rename("task") if index.names == [None] else index,
    )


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


def _check_rows(matrix: Floats, n_rows: int, n_classes: int, of: str) -> None:
    if len(matrix) == n_rows:
        return
    if matrix.shape[1] == n_rows:
        raise ValueError(
            f"probabilities looks transposed: its shape is {matrix.shape}, and {of} has {n_rows} "
            f"rows in {n_classes} classes. Pass probabilities.T."
        )
    raise ValueError(
        f"The lengths differ: probabilities has {len(matrix)} rows and {of} has {n_rows}."
    )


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


def _column_order(names: Sequence[Hashable], classes: NDArray[Any], of: str) -> list[int]:
    """Return the position of each class's column."""
    # Polars and CSV files turn the name 1 into "1". Classes spelled alike need their exact names.
    key = str if spelled_alike(classes.tolist()) else _spelling_of_name
    position = {key(name): j for j, name in enumerate(names)}
    keys = [key(label) for label in classes.tolist()]
    if not set(keys) <= set(position):
        raise ValueError(
            f"The columns of probabilities ({some(names)}) do not match the classes of {of} "
            f"({some(classes)}). Rename them, or pass probabilities.to_numpy() if they are in "
            "that order."
        )
    return [position[each] for each in keys]


def _spelling_of_name(name: Hashable) -> Hashable:
    return spelling(str(name))


def _normalised(matrix: Floats) -> Floats:
    """Return a copy whose rows sum to exactly 1. Refuse rows that are not probabilities."""
    totals = np.einsum("nk->n", matrix)  # Faster than sum, for short rows.
    if (gaps := np.flatnonzero(~np.isfinite(totals))).size:
        raise ValueError(
            f"probabilities has NaN or infinite values in the rows at {some(gaps)}. Give every "
            "row a probability for every class, and no logits or logarithms."
        )
    tolerance = min(_ROUNDING * matrix.shape[1], _MOST_ROUNDING)
    if matrix.min() < _NEGATIVE_ROUNDING:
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
        labels = labels[sample]
        probabilities = probabilities[sample]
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
    n_rows = len(labels)
    rows = np.arange(n_rows)
    predicted = probabilities.argmax(axis=1)
    misses = np.count_nonzero(predicted != labels)
    expected = np.sum(1 - probabilities[rows, predicted])
    if expected >= max(_FEWEST_EXPECTED, _LEAST_EXPECTED_SHARE * n_rows):
        return bool(misses < min(_PART_OF_EXPECTED * expected, _FEW_MISSES * n_rows))
    # A tree that has learnt the labels by heart gives exactly 1, but a network only comes near it.
    sure_share = np.mean(probabilities[rows, labels] == 1)
    is_sure = n_rows >= _FEWEST_SURE_ROWS and sure_share >= 1 - _FEW_MISSES
    never_misses = n_rows >= _FEWEST_UNMISSED_ROWS and misses <= _NEXT_TO_NO_MISSES * n_rows
    return bool(is_sure or never_misses)


def _better_order(labels: Ints, probabilities: Floats) -> Ints | None:
    """Return the label that each column seems to be for, if that is clearly not its own."""
    totals = class_totals(labels, probabilities)
    _, order = linear_sum_assignment(totals, maximize=True)
    column = np.argsort(order)[labels]  # Each row's column, in that order.
    moved = np.flatnonzero(column != labels)
    if not moved.size:
        return None
    gains = probabilities[moved, column[moved]] - probabilities[moved, labels[moved]]
    standard_error = np.linalg.norm(gains)  # Of their sum, if neither order were better.
    is_clear = gains.mean() > _LEAST_GAIN and gains.sum() > _LEAST_Z * standard_error
    return order if is_clear else None
