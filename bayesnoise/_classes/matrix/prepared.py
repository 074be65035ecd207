"""A matrix of predictions under any log-likelihoods: the scores are one product with it."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesnoise._base.types import Bools, Floats, Ints, TableLike
from bayesnoise._classes.lists import PreparedList
from bayesnoise._classes.matrix.storage import Predictions
from bayesnoise._classes.matrix.tally import Member, Source
from bayesnoise._core.tally import Hypothesis

# A float holds the sum of this many keys of 32 bits exactly. More rows get smaller keys.
_EXACT_KEYS = 2**20


class PreparedMatrix(PreparedList):
    """Hypotheses with their predictions on the training rows."""

    rows: Predictions

    def __init__(self, source: Source, rows: Predictions, log_prior: Floats) -> None:
        self._source = source
        self.rows = rows
        self.log_prior = log_prior
        self.classes = source.classes

    def read(self, X: TableLike) -> Predictions:
        """Return what every hypothesis predicts on new rows."""
        return X if isinstance(X, Predictions) else self._source.predictions(X)

    def scores(self, u: Floats) -> Floats:
        """Multiply `u` by the matrix."""
        return self.rows.scores(u)

    def label_mass(self, X: TableLike, weights: Floats) -> Floats:
        """Add up the weight of the hypotheses that give each row each label."""
        return self.read(X).mass(weights[None])[0]

    def hypotheses(self, indices: Ints, rng: np.random.Generator) -> list[Hypothesis]:
        """Return the hypotheses at these positions."""
        return [Member(self._source, index) for index in indices.tolist()]

    def labels_of(self, indices: Ints) -> Bools:
        """Return these columns of the matrix, reading each only once."""
        columns = {index: self.rows.column(index) for index in set(indices.tolist())}
        labels = [columns[index] for index in indices.tolist()]
        return np.array(labels, bool).reshape(-1, self.m)

    def _identity(self) -> Iterator[Any]:
        yield from ("matrix", self.m, self.log_prior.astype(np.float32))
        yield [self._source.name(index) for index in range(len(self.log_prior))]
        # A checksum of each column, which works for any storage. Stored files hold its digest, so
        # the keys come from a stream that no version of NumPy can change.
        stream = hashlib.shake_128().digest(4 * self.m)
        keys = np.frombuffer(stream, "<u4") // (1 + self.m // _EXACT_KEYS)
        yield self.rows.scores(keys[None].astype(float))
