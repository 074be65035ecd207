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
from scipy.sparse.csgraph import connected_components

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._real_labels.annotators.annotations import Annotations

# Copies are sought among this many annotators, the busiest, since every pair is compared.
_MOST_COMPARED = 200
# Two annotators who never disagree are copies if each disagrees this often with its closest
# peer, on as many rows. With fewer, two good annotators among weak ones would pass for copies.
_MISSING_DISAGREEMENTS = 20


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
    """

    labels: sparse.csr_array
    present: sparse.csr_array
    pattern: Ints
    rows: Floats
    voice: Ints
    abstains: Bools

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
    voice = _merge_copies(labels, present, data.single_class())
    if voice.max() + 1 < len(voice):
        labels, present = once_each(data, voice)

    usage = labels.sum(axis=0).reshape(-1, len(data.classes))
    abstains = np.count_nonzero(usage, axis=1) == 1
    return Voices(labels[first], present[first], pattern, rows.astype(float), voice, abstains)


def once_each(data: Annotations, voice: Ints) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return `Voices.labels` and `Voices.present` for every row, given each annotator's `voice`."""
    classes = len(data.classes)
    voices = voice.max() + 1
    speaker = voice[data.annotator]
    ones = np.ones(len(speaker))
    repeats = sparse.csr_array((ones, (data.row, speaker)), (len(data.index), voices))
    weight = 1 / repeats[data.row, speaker]
    cells = (data.row, speaker * classes + data.label)
    labels = sparse.csr_array((weight, cells), (len(data.index), voices * classes))
    return labels, repeats.sign()


def _merge_copies(labels: sparse.csr_array, present: sparse.csr_array, abstains: Bools) -> Ints:
    """Return each annotator's voice.

    Two annotators are copies if they never disagree, although each often does with its next
    closest peer. Rules that give one class can only disagree by abstaining, so that counts.
    """
    annotators = len(abstains)
    classes = labels.shape[1] // annotators
    given = present.sum(axis=0)
    busiest = np.argsort(-given, kind="stable")[:_MOST_COMPARED]
    shared = _products(present[:, busiest])
    agreed = sum(_products(labels[:, busiest * classes + k]) for k in range(classes))

    either = given[busiest, None] + given[busiest] - shared
    compared = np.where(abstains[busiest, None] | abstains[busiest], either, shared)
    differs = ~np.isclose(agreed, compared, rtol=1e-9)
    rate = np.where(differs, 1 - agreed / np.maximum(compared, 1), np.inf)
    closest = np.nan_to_num(rate.min(axis=1), posinf=0)  # With no peer, nothing shows a copy.
    expected = compared * np.minimum.outer(closest, closest)

    one, other = busiest[np.argwhere(~differs & (expected >= _MISSING_DISAGREEMENTS))].T
    copies = sparse.coo_array((np.ones(len(one)), (one, other)), (annotators, annotators))
    return connected_components(copies, directed=False)[1].astype(np.intp)


def _products(columns: sparse.csr_array) -> Floats:
    return (columns.T @ columns).toarray()
