"""Several annotators' labels, read from a wide table or the long form into one list of labels."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.types import Bools, Floats, Ints, TableLike
from bayesnoise._base.warnings import warn
from bayesnoise._inputs.cells import as_array, factorise, is_frame, is_sparse, pandas_index
from bayesnoise._inputs.classes import MISSING, gap_mask, read_classes, whole_as_integers
from bayesnoise._inputs.frames import column_names, split_columns
from bayesnoise._inputs.rows import compute_together, row_names
from bayesnoise._inputs.spelling import plain_value, spelled_alike
from bayesnoise._real_labels.annotators import near_misses
from bayesnoise._real_labels.annotators.near_misses import LONG_FORM, Cells

# The confusion matrices of one draw then take 160 MB.
MAX_CONFUSION_CELLS = 2 * 10**7

# Usual names for the columns of the long form. A wide table may call one annotator "rater", or
# "label", but hardly has both, and none is called "task" or "image_id".
_TASK_NAME = re.compile(r"task|item|.+[ _.-]id", re.IGNORECASE)
_WORKER_NAME = re.compile(r"worker|annotator|rater|coder|judge|user", re.IGNORECASE)
_LABEL_NAME = re.compile(r"label|rating|answer|response|verdict", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Annotations:
    """Every label given, sorted by row, then annotator, then class. A row may have none.

    Attributes
    ----------
    row, annotator, label : ndarray of int
        For each label given, its positions in `index`, `names` and `classes`.
    index, names : pandas.Index
        The user's names for the rows and for the annotators.
    classes : ndarray
        The classes in the user's coding.
    long_form : bool
        Whether the rows are the tasks of the long form, which have names but no positions.
    """

    row: Ints
    annotator: Ints
    label: Ints
    index: pd.Index
    names: pd.Index
    classes: NDArray[Any]
    long_form: bool = False

    def votes(self) -> Floats:
        """Return how many labels each row got of each class."""
        return _cross_table(self.row, self.label, len(self.index), len(self.classes))

    def usage(self) -> Floats:
        """Return how many labels each annotator gave of each class."""
        return _cross_table(self.annotator, self.label, len(self.names), len(self.classes))

    def overlapping(self) -> Bools:
        """Return whether each row was labelled by more than one annotator."""
        same_row = np.diff(self.row) == 0
        new_annotator = np.diff(self.annotator) != 0
        shared_rows = self.row[1:][same_row & new_annotator]
        return np.bincount(shared_rows, minlength=len(self.index)) > 0

    def single_class(self) -> Bools:
        """Return whether each annotator only ever gave one class, as a keyword rule does."""
        return np.count_nonzero(self.usage(), axis=1) == 1


def _cross_table(first: Ints, second: Ints, height: int, width: int) -> Floats:
    counts = np.bincount(first * width + second, minlength=height * width)
    return counts.reshape(height, width).astype(float)


def as_table(labels: TableLike) -> TableLike:
    """Return a vector of labels as one annotator's column, and a table as it is."""
    if hasattr(labels, "to_frame"):
        return labels.to_frame()
    if is_frame(labels) or is_sparse(labels) or isinstance(labels, dict):
        return labels
    cells = labels if isinstance(labels, np.ma.MaskedArray) else as_array("labels", labels)
    return cells[:, None] if cells.ndim == 1 else labels


def read_annotations(
    labels: TableLike,
    missing: Any = None,
    classes: ArrayLike | None = None,
    *,
    name: str = "labels",
) -> Annotations:
    """Read and check a table of rows by annotators, or the long form.

    `missing` marks gaps, and `name` is how messages refer to the table. Listing the `classes`
    vouches that the cells are labels, which turns off the checks that they are something else.
    """
    (labels,) = compute_together(**{name: labels})
    table = _read_table(name, labels)
    cells = _filled_cells(name, table, missing)
    if classes is None:
        _check_cells_are_labels(cells, table)

    # The distinct values stand for all the cells.
    known, codes = read_classes(name, cells.values, classes)
    cells = replace(cells, value=codes[cells.value], values=known)
    _check_size(name, len(cells.names), len(known))
    order = np.lexsort((cells.value, cells.row * len(cells.names) + cells.annotator))
    data = Annotations(
        row=cells.row[order],
        annotator=cells.annotator[order],
        label=cells.value[order],
        index=cells.index,
        names=cells.names,
        classes=known,
        long_form=table.long_form,
    )

    if table.long_form:
        near_misses.check_one_label_a_task(cells)
    else:
        near_misses.check_not_transposed(cells)
    if classes is None and data.overlapping().any():
        near_misses.check_shared_coding(cells, data.usage())
    return data


@dataclass(frozen=True, eq=False)
class _Table:
    """A user's table in either form, as a list of the cells that are not null."""

    row: Ints
    annotator: Ints
    values: NDArray[Any]
    index: pd.Index
    names: pd.Index
    n_cells: int  # With the null ones.
    long_form: bool


def _filled_cells(name: str, table: _Table, missing: Any) -> Cells:
    """Drop the cells that mark gaps, and number the distinct values of the others."""
    found, positions = factorise(name, table.values)
    is_label = ~gap_mask(found, missing)
    if not is_label.any():
        raise ValueError(f"{name} has no labels: every cell is a gap.")
    values = np.empty(len(found), table.values.dtype)
    values[positions] = table.values
    values = values[is_label]
    renumbered = np.where(is_label, np.cumsum(is_label) - 1, MISSING)[positions]
    filled = renumbered != MISSING
    if np.count_nonzero(filled) < table.n_cells:
        values = whole_as_integers(values)
    return Cells(
        name=name,
        row=table.row[filled],
        annotator=table.annotator[filled],
        value=renumbered[filled],
        index=table.index,
        names=table.names,
        values=values,
    )


def _check_cells_are_labels(cells: Cells, table: _Table) -> None:
    if not table.long_form:
        near_misses.check_not_long_form(cells)
        near_misses.check_no_header(cells)
        near_misses.check_not_counts(cells)
    near_misses.check_values_are_classes(cells)
    near_misses.check_for_gap_marker(cells, has_gaps=len(cells.row) < table.n_cells)
    near_misses.check_no_joined_tags(cells)


def _check_size(name: str, n_annotators: int, n_classes: int) -> None:
    size = n_annotators * n_classes**2
    if size > MAX_CONFUSION_CELLS:
        raise ValueError(
            f"{name} has {n_annotators:,} annotators and {n_classes:,} classes, whose "
            f"confusion matrices need {size:,} cells. The limit is {MAX_CONFUSION_CELLS:,}: merge "
            "the rare classes, or pool the annotators with few labels under one name."
        )


def _read_table(name: str, labels: TableLike) -> _Table:
    if is_sparse(labels):
        raise TypeError(
            f"{name} is a sparse matrix, in which a gap cannot be told from the class 0. Pass a "
            "frame with the columns task, worker and label."
        )
    if isinstance(labels, dict):
        labels = pd.DataFrame(labels)
    if is_frame(labels):
        return _read_frame(name, labels)
    matrix = labels if isinstance(labels, np.ma.MaskedArray) else as_array(name, labels)
    _check_shape(name, matrix.shape)
    n_rows, n_annotators = matrix.shape
    index = row_names(n_rows, **{name: labels})
    return _read_wide(np.asanyarray(matrix).T, index, pd.RangeIndex(n_annotators))


def _read_frame(name: str, frame: TableLike) -> _Table:
    names = column_names(frame, name) or ()
    index = pandas_index(frame)
    if index is not None and "worker" in index.names and names == ("label",):
        raise ValueError(f"{name} has its workers in the index. Pass {name}.reset_index().")
    _check_shape(name, frame.shape)
    if set(LONG_FORM) <= set(names):
        return _read_long(name, frame)
    if _names_suggest_long_form(names):
        raise ValueError(
            f"{name} has the columns {some(names)}. The long form needs the names "
            f"{some(LONG_FORM)}: rename them. A wide table must have only annotators as columns: "
            "move the rows' names to the index."
        )
    _, columns, n_rows = split_columns(frame)
    index = row_names(n_rows, **{name: frame})
    return _read_wide([column.values for column in columns], index, pd.Index(list(names)))


def _names_suggest_long_form(names: tuple[Hashable, ...]) -> bool:
    texts = [str(name).strip() for name in names]
    has_task = any(map(_TASK_NAME.fullmatch, texts))
    has_worker = any(map(_WORKER_NAME.fullmatch, texts))
    has_label = any(map(_LABEL_NAME.fullmatch, texts))
    return has_task or (has_worker and has_label and len(names) >= len(LONG_FORM))


def _check_shape(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"{name} must be a table of rows by annotators, or a frame with the columns task, "
            f"worker and label, but has shape {shape}. For one label a row, use bn.label_noise."
        )
    if 0 in shape:
        raise ValueError(f"{name} is empty: it has shape {shape}.")


def _read_wide(columns: Iterable[NDArray[Any]], index: pd.Index, names: pd.Index) -> _Table:
    rows = []
    values = []
    for column in columns:
        filled = _not_null(column)
        rows.append(filled)
        values.append(np.asarray(column)[filled])
    annotator = np.repeat(np.arange(len(names)), [len(filled) for filled in rows])
    # An empty column is of floats, and must not turn the other columns' labels into floats.
    values = [each for each in values if len(each)] or values
    kinds = {each.dtype.kind for each in values}
    have_common_type = len(kinds) == 1 or kinds <= set("biuf")
    joined = np.concatenate(values, dtype=None if have_common_type else object)
    n_cells = len(index) * len(names)
    return _Table(np.concatenate(rows), annotator, joined, index, names, n_cells, long_form=False)


def _read_long(name: str, frame: TableLike) -> _Table:
    lines = nw.from_native(frame, eager_only=True)
    row, index = _number(name, lines["task"])
    annotator, names = _number(name, lines["worker"])
    _, (column,), n_lines = split_columns(lines.select("label").to_native())
    filled = _not_null(column.values)
    values = column.values[filled]
    return _Table(row[filled], annotator[filled], values, index, names, n_lines, long_form=True)


def _number(name: str, column: nw.Series[Any]) -> tuple[Ints, pd.Index]:
    """Return the position of each task or worker among the distinct ones, and those."""
    # Through a list, time stamps stay time stamps, and categories lose their order.
    cells = column.to_numpy() if column.dtype.is_numeric() else column.to_list()
    keys = pd.Index(cells, tupleize_cols=False)
    positions, distinct = keys.factorize(sort=True)
    is_blank = np.zeros(len(distinct), bool)
    if distinct.dtype.kind == "O":
        is_blank = gap_mask(distinct.tolist())
    gaps = np.flatnonzero(np.append(is_blank, True)[positions])  # A null has the position -1.
    if gaps.size:
        raise ValueError(
            f"{name} has no {column.name} at the positions {some(gaps)}. Fill it in, or drop "
            "those lines."
        )
    if distinct.dtype.kind == "O":
        _check_one_spelling(name, column.name, distinct.tolist())
    return positions, distinct.rename(column.name)


def _check_one_spelling(name: str, role: str, keys: list[Hashable]) -> None:
    """Refuse a task or a worker that has two names, as after two exports were joined."""
    if alike := spelled_alike(keys, _plain_name):
        raise ValueError(
            f"{name} has the {role}s {alike[0]!r} and {alike[1]!r}, which are one name written in "
            f"two ways. Give the column {role} one type, without spaces around the names. If they "
            f"do differ, number the {role}s."
        )
    # Short generated names can differ in case alone.
    if alike := spelled_alike(keys, lambda key: str(key).casefold()):
        warn(
            f"{name} has the {role}s {alike[0]!r} and {alike[1]!r}, which differ only in case and "
            f"count as two. Spell each name in one way. If they do differ, number the {role}s."
        )


def _plain_name(key: Hashable) -> Hashable:
    value = plain_value(key)
    # As names, 1.1 and 1.10 are different sections.
    is_whole = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
    return value if is_whole else str(key).strip()


def _not_null(column: NDArray[Any]) -> Ints:
    """Return the positions of the cells that are neither masked nor null."""
    return np.flatnonzero(~np.ma.getmaskarray(column) & pd.notna(np.ma.getdata(column)))
