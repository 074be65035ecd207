"""The labels as the default rule counts them: each independent voice once, and each pattern once.

Dawid and Skene's model takes every label as fresh evidence. A copied column and a worker's second
look at a row are not. So annotators who copy one another form one *voice*, and the m labels that a
voice gave a row have the weight 1 / m each.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._real_labels.annotators.annotations import Annotations
from bayesnoise._real_labels.annotators.copies import merge_copies, once_each


@dataclass(frozen=True, eq=False)
class Voices:
    """The weight of each voice's labels in each distinct row.

    Attributes
    ----------
    labels : sparse array of shape (patterns, voices * classes)
        The weight with which the voice said the class. A voice's weights in a row sum to 1.
    present : sparse array of shape (patterns, voices)
        Whether the voice labelled the row.
    pattern : ndarray of int
        Each row's line in those arrays. Rows with the same labels share a line.
    rows : ndarray
        How many rows have each pattern.
    voice : ndarray of int
        Each annotator's voice.
    abstains : ndarray of bool
        Whether each voice only ever gives one class, as a keyword rule does.
    is_contested : bool
        Whether near copies were merged on the word of only two others, which nothing can test.
    """

    labels: sparse.csr_array
    present: sparse.csr_array
    pattern: Ints
    rows: Floats
    voice: Ints
    abstains: Bools
    is_contested: bool

    @property
    def classes(self) -> int:
        """The number of classes."""
        return int(self.labels.shape[1]) // len(self.abstains)

    def usage(self) -> Floats:
        """Return how many labels each voice gave of each class."""
        return (self.rows @ self.labels).reshape(-1, self.classes)

    def votes(self, weights: Floats) -> Floats:
        """Return the total weight of the voices that said each class, in each pattern."""
        ballots = weights[:, None, None] * np.eye(self.classes)
        return self.labels @ ballots.reshape(-1, self.classes)


def find_patterns(data: Annotations) -> Ints:
    """Return a number for each row, shared by those with the same labels from the same people.

    Each pair of an annotator and a label gets a fixed random 64-bit key, and a row their sum.
    """
    pairs = len(data.names) * len(data.classes)
    keys = np.random.default_rng(0).integers(2**64, size=pairs, dtype=np.uint64)
    sums = np.zeros(len(data.index), np.uint64)
    np.add.at(sums, data.row, keys[data.annotator * len(data.classes) + data.label])
    return pd.factorize(sums)[0]


def find_voices(data: Annotations, pattern: Ints) -> Voices:
    """Merge copies and repeats, and keep one row of each `pattern`."""
    _, first, rows = np.unique(pattern, return_index=True, return_counts=True)
    labels, present = once_each(data, np.arange(len(data.names)))
    voice, is_contested = merge_copies(data, labels, present)
    if voice.max() + 1 < len(voice):
        labels, present = once_each(data, voice)

    usage = labels.sum(axis=0).reshape(-1, len(data.classes))
    abstains = np.count_nonzero(usage, axis=1) == 1
    return Voices(
        labels[first], present[first], pattern, rows.astype(float), voice, abstains, is_contested
    )
