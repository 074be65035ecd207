"""From the weight behind each label to votes and predictions, in one way for every result.

A distribution Q over hypotheses puts the *mass* Q(h(x) = label) behind each of the two labels on a
row x. The *vote* is the second label's share of that mass, and the prediction is the label with
more. On a training row, the mass against the given label is Q(h errs on the row).
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.display import Summarised
from bayesnoise._base.types import Bools, Floats, TableLike
from bayesnoise._core.tally import Tally
from bayesnoise._inputs.labels import Labels

# A tally gets weightings in batches of about this many weightings times rows: 128 MB of floats.
_BATCH_CELLS = 2**24
# Two masses that differ by less than this share of their sum differ only by rounding.
_TIE = 1e-12


class Voter(Summarised, ABC):
    """A distribution Q over hypotheses, which labels new rows by their weighted vote."""

    @abstractmethod
    def _label_mass(self, X: TableLike) -> Floats:
        """Return the weight behind each label on each row, with shape (n, 2), on any scale."""

    @property
    @abstractmethod
    def _labels(self) -> Labels:
        """The training labels, which give the coding and break ties."""

    def vote(self, X: TableLike) -> Floats:
        """Return Q(h(x) = second label) for each row: the probability of the clean label."""
        return normalised(self._label_mass(X))[:, 1]

    def predict(self, X: TableLike) -> NDArray[Any]:
        """Return the majority vote in the user's labels. A tie goes to the commoner label."""
        return predicted_labels(self._label_mass(X), self._labels)


def normalised(mass: Floats) -> Floats:
    """Scale the two labels' masses on each row to sum to 1."""
    return mass / mass.sum(axis=-1, keepdims=True)


def predicted_labels(mass: Floats, labels: Labels) -> NDArray[Any]:
    """Return the label with more mass on each row, or else the commoner training label."""
    second_is_commoner = bool(labels.bits.mean() > 0.5)
    second_wins = majority(mass[:, 0], mass[:, 1], second_is_commoner)
    return labels.decode(second_wins)


def majority(first: Floats, second: Floats, second_wins_ties: Bools | bool) -> Bools:
    """Return where the second label has more mass. Differences within rounding are ties."""
    tied = np.abs(second - first) <= _TIE * (first + second)
    return np.where(tied, second_wins_ties, second > first)


def wrong_and_right(mass: Floats, bits: Bools) -> tuple[Floats, Floats]:
    """Split label masses on the training rows into those against and for each row's label."""
    first = mass[..., 0]
    second = mass[..., 1]
    wrong = np.where(bits, first, second)
    right = np.where(bits, second, first)
    return wrong, right


def batched_mass(tally: Tally, X: TableLike, weights: Floats) -> Floats:
    """Return the tally's label masses for weightings that run over the spectrum's counts."""
    step = batch_size(tally)
    masses = []
    for start in range(0, len(weights), step):
        q = tally.spectrum.spread_out(weights[start : start + step])
        masses.append(tally.label_mass(X, q))
    return np.concatenate(masses)


def batch_size(tally: Tally) -> int:
    """Return how many weightings to give a tally at once."""
    return max(1, _BATCH_CELLS // tally.spectrum.m)
