"""From the weight behind each label to votes and predictions, in one way for every result."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.display import Summarised
from bayesnoise._base.types import Bools, Floats, TableLike
from bayesnoise._core.tally import Tally
from bayesnoise._inputs.labels import Labels

_BATCH_CELLS = 2**24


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
    return labels.decode(majority(mass[:, 0], mass[:, 1], second_is_commoner))


def majority(first: Floats, second: Floats, second_wins_ties: Bools | bool) -> Bools:
    """Return where the second label has more mass. Differences within rounding are ties."""
    tied = np.abs(second - first) <= 1e-12 * (first + second)
    return np.where(tied, second_wins_ties, second > first)


def wrong_and_right(mass: Floats, bits: Bools) -> tuple[Floats, Floats]:
    """Split label masses on the training rows into those against and for each row's label."""
    first, second = mass[..., 0], mass[..., 1]
    return np.where(bits, first, second), np.where(bits, second, first)


def batched_mass(tally: Tally, X: TableLike, weights: Floats) -> Floats:
    """Return the tally's label masses for weightings that run over the spectrum's counts."""
    spectrum = tally.spectrum
    step = batch_size(tally)
    batches = (weights[start : start + step] for start in range(0, len(weights), step))
    return np.concatenate([tally.label_mass(X, spectrum.spread_out(batch)) for batch in batches])


def batch_size(tally: Tally) -> int:
    """Return how many weightings to give a tally at once."""
    return max(1, _BATCH_CELLS // tally.spectrum.m)
