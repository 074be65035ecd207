"""Several annotators' labels, read from a wide table or the long form into one list of labels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.types import Bools, Floats, Ints, TableLike
from bayesnoise._base.warnings import warn
from bayesnoise._inputs.cells import as_array, is_dask, is_frame, is_sparse, pandas_index
from bayesnoise._inputs.frames import column_names, split_columns
from bayesnoise._real_labels.inputs import MISSING, read_classes

LONG_FORM = ("task", "worker", "label")
MAX_CONFUSION_CELLS = 2 * 10**7
_FEW_CLASSES, _FEW_LABELS = 20, 5
_GAP_WORDS = ("?", "-", "-1", "na", "n/a", "null", "abstain", "skip", "missing")


@dataclass(frozen=True, eq=False)
class Annotations:
    """Every label given, sorted by row, then annotator, then class.

    Attributes
    ----------
    row, annotator, label : ndarray of int
        For each label given, its positions in `index`, `names` and `classes`.
    index, names : pandas.Index
        The user's names for the rows and for the annotators.
    classes : ndarray
        The classes in the user's coding.
    """

    row: Ints
    annotator: Ints
    label: Ints
    index: pd.Index
    names: pd.Index
    classes: NDArray[Any]

    def votes(self) -> Floats:
        """Return how many labels each row got of each class."""
        return _cross_table(self.row, self.label, len(self.index), len(self.classes))

    def usage(self) -> Floats:
        """Return how many labels each annotator gave of each class."""
        return _cross_table(self.annotator, self.label, len(self.names), len(self.classes))

    def overlapping(self) -> Bools:
        """Return whether each row was labelled by more than one annotator."""
        changes = (np.diff(self.row) == 0) & (np.diff(self.annotator) != 0)
        return np.bincount(self.row[1:][changes], minlength=len(self.index)) > 0

    def single_class(self) -> Bools:
        """Return whether each annotator only ever gave one class, as a keyword rule does."""
        return np.count_nonzero(self.usage(), axis=1) == 1


def _cross_table(first: Ints, second: Ints, height: int, width: int) -> Floats:
    counts = np.bincount(first * width + second, minlength=height * width)
    return counts.reshape(height, width).astype(float)


@dataclass(frozen=True)
class _Cells:
    """The cells that are not gaps, before their values are read as classes."""

    row: Ints
    annotator: Ints
    values: NDArray[Any]
    index: pd.Index
    names: pd.Index
    has_gaps: bool


def read_annotations(labels: TableLike, missing: Any, classes: ArrayLike | None) -> Annotations:
    """Read and check the arguments of `consensus` that describe the labels."""
    markers = [] if missing is None else np.ravel(np.array(missing, dtype=object)).tolist()
    cells = _read_cells(labels, markers)
    values = cells.values
    if cells.has_gaps and values.dtype.kind == "f" and _are_whole(values):
        values = values.astype(np.int64)  # Only the NaN made them floats.
    known, codes = read_classes("labels", values, classes)
    given = codes != MISSING
    row, annotator, label = cells.row[given], cells.annotator[given], codes[given]
    order = np.lexsort((label, row * len(cells.names) + annotator))
    data = Annotations(row[order], annotator[order], label[order], cells.index, cells.names, known)
    _check_rows(data)
    if classes is None:
        _check_values_are_classes(data)
        _check_for_gap_marker(data, cells.has_gaps)
    if (size := len(data.names) * len(known) ** 2) > MAX_CONFUSION_CELLS:
        raise ValueError(
            f"labels has {len(data.names):,} annotators and {len(known):,} classes, whose "
            f"confusion matrices need {size:,} cells. The limit is {MAX_CONFUSION_CELLS:,}: merge "
            "the rare classes, or pool the annotators with few labels under one name."
        )
    if classes is None and data.overlapping().any():
        _check_shared_coding(data)
    return data


def _read_cells(labels: TableLike, markers: list[Any]) -> _Cells:
    if is_sparse(labels):
        raise TypeError(
            "labels is a sparse matrix, in which a gap cannot be told from the class 0. Pass a "
            "frame with the columns task, worker and label."
        )
    if is_dask(labels):
        labels = labels.compute()
    if hasattr(type(labels), "collect"):
        raise TypeError("labels is a lazy frame. Pass labels.collect().")
    if isinstance(labels, dict):
        labels = pd.DataFrame(labels)
    if not is_frame(labels):
        table = labels if isinstance(labels, np.ma.MaskedArray) else as_array("labels", labels)
        _check_shape(table.shape)
        rows, annotators = map(pd.RangeIndex, table.shape)
        return _read_wide(table.T, rows, annotators, markers)
    names = column_names(labels, "labels")
    index = pandas_index(labels)
    if index is not None and "worker" in index.names and names == ("label",):
        raise ValueError("labels has its workers in the index. Pass labels.reset_index().")
    _, raw, height = split_columns(labels)
    _check_shape((height, len(raw)))
    columns = dict(zip(names or (), (column.values for column in raw), strict=True))
    if all(name in columns for name in LONG_FORM):
        return _read_long(columns, markers)
    found = {str(name).casefold() for name in columns}.intersection(LONG_FORM)
    if "task" in found or len(found) > 1:
        raise ValueError(
            f"labels has the columns {some(columns)}. The long form needs the names "
            f"{some(LONG_FORM)}: rename them. A wide table must have only annotators as columns: "
            "move the rows' names to the index."
        )
    index = pd.RangeIndex(height) if index is None else index
    return _read_wide(columns.values(), index, pd.Index(list(columns)), markers)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            "labels must be a table of rows by annotators, or a frame with the columns task, "
            f"worker and label, but has shape {shape}. For one label a row, use bn.label_noise."
        )
    if 0 in shape:
        raise ValueError(f"labels is empty: it has shape {shape}.")


def _read_wide(
    columns: Iterable[NDArray[Any]], index: pd.Index, names: pd.Index, markers: list[Any]
) -> _Cells:
    rows, values = [], []
    for column in columns:
        rows.append(_filled(column, markers))
        values.append(np.asarray(column)[rows[-1]])
    annotator = np.repeat(np.arange(len(names)), [len(filled) for filled in rows])
    # An empty column is of floats, and must not turn the other columns' labels into floats.
    joined = np.concatenate([each for each in values if len(each)] or values)
    has_gaps = len(joined) < len(index) * len(names)
    return _Cells(np.concatenate(rows), annotator, joined, index, names, has_gaps)


def _read_long(columns: dict[Any, NDArray[Any]], markers: list[Any]) -> _Cells:
    row, index = _number("task", columns["task"])
    annotator, names = _number("worker", columns["worker"])
    filled = _filled(columns["label"], markers)
    values = columns["label"][filled]
    return _Cells(row[filled], annotator[filled], values, index, names, len(filled) < len(row))


def _number(name: str, values: NDArray[Any]) -> tuple[Ints, pd.Index]:
    """Return the position of each task or worker among the distinct ones, and those."""
    positions, distinct = pd.factorize(values, sort=True)
    if (gaps := np.flatnonzero(positions < 0)).size:
        raise ValueError(
            f"labels has no {name} at the positions {some(gaps)}. Fill it in, or drop those lines."
        )
    return positions, pd.Index(distinct.tolist(), name=name)


def _filled(column: NDArray[Any], markers: list[Any]) -> Ints:
    """Return the positions of the cells that are neither masked, nor null, nor a marker."""
    cells = np.ma.getdata(column)
    positions = np.flatnonzero(~np.ma.getmaskarray(column) & pd.notna(cells))
    for marker in markers:
        if pd.notna(marker):
            positions = positions[cells[positions] != marker]
    return positions


def _are_whole(values: NDArray[Any]) -> bool:
    return bool(np.all((np.abs(values) < 2**53) & (values == np.round(values))))


def _check_rows(data: Annotations) -> None:
    if (empty := np.flatnonzero(np.bincount(data.row, minlength=len(data.index)) == 0)).size:
        raise ValueError(
            f"labels has rows that no one labelled ({len(empty):,} of {len(data.index):,}): "
            f"{some(data.index[empty])}. Drop those rows."
        )


def _check_values_are_classes(data: Annotations) -> None:
    """Refuse names, scores and free text: they give many values that no two annotators share."""
    size = len(data.classes)
    if size <= _FEW_CLASSES:
        return
    pairs = np.unique(data.annotator * size + data.label)
    unshared = np.bincount(pairs % size, minlength=size) == 1
    if unshared.sum() > max(_FEW_CLASSES, size / 2):
        raise ValueError(
            f"labels has {size:,} distinct values, most of which only one annotator uses: "
            f"{some(data.classes[unshared], 4)}. They look like names, scores or free text. Keep "
            f"only columns of class labels, or name the long form's columns {some(LONG_FORM)}. "
            "If they are classes, list them in classes=."
        )


def _check_shared_coding(data: Annotations) -> None:
    """Warn of an annotator with a coding of its own, or a column that is not an annotator."""
    usage = data.usage()
    unshared = usage * (np.count_nonzero(usage, axis=0) == 1)
    own = unshared.sum(axis=1)
    odd = (own >= _FEW_LABELS) & (own > usage.sum(axis=1) / 3) & ~data.single_class()
    if odd.any():
        warn(
            f"In labels, the annotators {some(data.names[odd], 3)} often give values that no one "
            f"else gives: {some(data.classes[unshared[odd].any(axis=0)], 4)}. Use one coding for "
            "all, and drop columns that are not labels. If these are classes, list all in classes=."
        )


def _check_for_gap_marker(data: Annotations, has_gaps: bool) -> None:
    """Refuse a class that can only be a marker of gaps, and warn of one that may be."""
    classes = data.classes.tolist()
    if data.classes.dtype.kind in "if":
        lowest, *others = classes
        balanced = classes == [-label for label in reversed(classes)]
        if lowest >= 0 or not others or others[0] < 0 or (balanced and 0 not in others):
            return
        # -1, 0 and 1 may be a scale, unless most cells are -1.
        marker, certain = lowest, not balanced or np.mean(data.label == 0) > 0.5
        if has_gaps and not certain:
            return
    elif words := [label for label in classes if str(label).strip().casefold() in _GAP_WORDS]:
        marker, certain = words[0], False
    else:
        return
    message = (
        f"labels has the values {some(classes)}, of which {marker!r} looks like a marker of gaps. "
        f"If it is, pass missing={marker!r}. If it is a class, list the classes in classes=."
    )
    if certain:
        raise ValueError(message)
    warn(message)
