"""The labels and their counts as the sampler's kernels read them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._real_labels.annotators.annotations import Annotations


class Counts(NamedTuple):
    """Counts of labels and rows, with one column for each true class.

    Attributes
    ----------
    said : ndarray of shape (annotators * classes, classes)
        How often each annotator gave each label.
    chances : ndarray of shape (annotators + 1, classes)
        How often each annotator gave any label. The last line is the number of rows.
    """

    said: Floats
    chances: Floats

    @classmethod
    def of(cls, said: Floats, rows: Floats) -> Counts:
        """Return the counts, from those by annotator, label and true class, and those of rows."""
        return cls(said.reshape(-1, len(rows)), np.vstack([said.sum(axis=1), rows]))


class Layout(NamedTuple):
    """Where each label is counted.

    Attributes
    ----------
    starts : ndarray
        The labels of row i are those from ``starts[i]`` to ``starts[i + 1]``.
    pair, annotator : ndarray
        Each label's line in `Counts.said` and in `Counts.chances`.
    pool : ndarray
        The line of `Counts.chances` by which each label's count is divided.
    repeats : ndarray of shape (labels, 2)
        The earlier labels of the row by the same annotator: those of the same class, and all.
        They belong to the row's class whichever it is, and so they add to its counts.
        It is empty if no one labelled a row twice.
    counted, checked : ndarray of bool
        Whether each row is in the counts, and whether its class is known.
    """

    starts: Ints
    pair: Ints
    annotator: Ints
    pool: Ints
    repeats: Floats
    counted: Bools
    checked: Bools

    @classmethod
    def of(cls, data: Annotations, counted: Bools, checked: Bools, over_rows: Bools) -> Layout:
        """Lay the labels out. The counts of annotators `over_rows` are divided by the rows'."""
        annotators, size = len(data.names), len(data.classes)
        visit = data.row * annotators + data.annotator
        repeats = np.column_stack([_earlier(visit * size + data.label), _earlier(visit)])
        repeats[over_rows[data.annotator], 1] = 0  # A row is one row, however often labelled.
        return cls(
            starts=np.searchsorted(data.row, np.arange(len(data.index) + 1)),
            pair=(data.annotator * size + data.label).astype(np.uint32),
            annotator=data.annotator.astype(np.uint32),
            pool=np.where(over_rows[data.annotator], annotators, data.annotator).astype(np.uint32),
            repeats=repeats.astype(float) if repeats.any() else np.empty((0, 2)),
            counted=counted,
            checked=checked,
        )


def _earlier(keys: Ints) -> Ints:
    """Return how many equal keys come before each of these sorted ones."""
    return np.arange(len(keys)) - np.searchsorted(keys, keys)
