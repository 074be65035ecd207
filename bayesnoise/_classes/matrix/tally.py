"""The tally of any class that yields a matrix of predictions."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Bools, Floats, Ints, TableLike
from bayesnoise._classes.matrix.storage import Predictions
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import ListedTally
from bayesnoise._inputs.labels import Labels


class Source(Protocol):
    """Turns a user's rows into predictions."""

    @property
    def classes(self) -> NDArray[Any]:
        """The two labels."""

    def name(self, index: int) -> str:
        """Return how a hypothesis prints."""

    def predictions(self, X: TableLike) -> Predictions:
        """Return what every hypothesis predicts."""

    def column(self, X: TableLike, index: int) -> Bools:
        """Return what one hypothesis predicts."""


@dataclass(frozen=True, repr=False)
class Member:
    """One hypothesis of the list."""

    source: Source
    index: int

    def __call__(self, X: TableLike) -> NDArray[Any]:
        """Predict a label for each row."""
        is_read = isinstance(X, Predictions)
        bits = X.column(self.index) if is_read else self.source.column(X, self.index)
        return self.source.classes[bits.astype(int)]

    def __repr__(self) -> str:
        return self.source.name(self.index)


class MatrixTally(ListedTally):
    """Hypotheses with their predictions on the training rows."""

    def __init__(
        self, source: Source, rows: Predictions, labels: Labels, log_prior: Floats
    ) -> None:
        if len(rows) != len(labels.bits):
            raise ValueError(
                f"The lengths differ: X has {len(rows)} rows and y has {len(labels.bits)} labels."
            )
        self.source = source
        self.rows = rows
        self.labels = labels
        self.log_prior = log_prior
        self.errors = frozen(rows.errors(labels.bits))
        self.spectrum = Spectrum.from_errors(
            self.errors, len(rows), log_prior, independence="promised"
        )

    def hypothesis(self, index: int) -> Member:
        return Member(self.source, index)

    def weighted_mass(self, X: TableLike, weights: Floats) -> Floats:
        rows = X if isinstance(X, Predictions) else self.source.predictions(X)
        return rows.mass(weights)

    def positives(self) -> Ints:
        # A hypothesis predicts the second label wherever it disagrees with the first.
        return self.rows.errors(np.zeros_like(self.labels.bits))
