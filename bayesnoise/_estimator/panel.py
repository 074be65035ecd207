"""Several voters, weighed by the flip floor on scores that never saw their own row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesnoise._base.types import Bools, Floats, Ints, Lambda
from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._estimator.crossfit import CrossFitted
from bayesnoise._estimator.floor import Floor
from bayesnoise._estimator.hypotheses import labels_of, sized_mixture, tuned_posterior
from bayesnoise._estimator.ridge import LANDMARKS, Ridge, Space
from bayesnoise._inputs.frames import select_columns
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import Table
from bayesnoise._posterior.posterior import Posterior

MAX_CELLS = 10**8

# Whether each ridge works on ranks, and the sharpness of its Gaussian kernel if it has one.
_RIDGES: dict[str, tuple[bool, float | None]] = {
    "linear on ranks": (True, None),
    "kernel on ranks": (True, 1.0),
    "kernel on values": (False, 1.0),
}


@dataclass(frozen=True)
class Settings:
    """The estimator's options, checked."""

    lam: Lambda
    models: dict[str, Any]
    max_rows: int

    def choose(self, rows: Ints, rng: np.random.Generator) -> Ints:
        """Return at most `max_rows` of these positions, in order."""
        return np.sort(rng.permutation(rows)[: self.max_rows])


@dataclass(frozen=True, eq=False)
class Panel:
    """The fitted voters and the floor.

    The posterior and the ridges learn from the rows in `learnt`. They score those by leave-one-out
    and any others as new rows, so that all of `held_out` is out of sample.
    """

    encoding: Encoding
    posterior: Posterior
    ridges: dict[str, Ridge]
    models: dict[str, CrossFitted]
    learnt: Ints
    held_out: Floats
    floor: Floor

    @classmethod
    def fit(
        cls, X: Any, table: Table, labels: Labels, settings: Settings, rng: np.random.Generator
    ) -> Panel:
        """Fit to the rows `X`, which `table` has read."""
        learnt = settings.choose(np.arange(len(table)), rng)
        rows, bits = table.take(learnt), labels.bits[learnt]
        encoding = Encoding.of(rows)
        if len(rows) * len(encoding.terms) > MAX_CELLS:
            raise ValueError(
                f"{len(rows):,} rows by {len(encoding.terms):,} numbers and categories pass the "
                f"limit of {MAX_CELLS:,} cells. Select fewer columns, or lower max_rows."
            )
        tally = sized_mixture(rows, encoding).tally(rows, labels_of(labels, learnt), rng=rng)
        posterior, votes = tuned_posterior(tally, settings.lam)

        ridges, columns = {}, [2 * votes - 1]
        landmarks = rows.take(rng.permutation(len(rows))[:LANDMARKS])
        for name, (ranked, sharpness) in _RIDGES.items():
            space = Space.of(rows, encoding, ranked=ranked)
            ridges[name], scores = Ridge.fit(space, sharpness, rows, bits, landmarks)
            columns.append(scores)
        held_out = np.empty((len(table), len(columns)))
        held_out[learnt] = np.column_stack(columns)
        if len(others := np.delete(np.arange(len(table)), learnt)):
            held_out[others] = _own_scores(posterior, ridges, table.take(others))

        models = {}
        for name, model in settings.models.items():
            seed = int(rng.integers(2**31))
            models[name], scores = CrossFitted.fit(model, X, table, labels, encoding, seed)
            held_out = np.column_stack([held_out, scores])
        floor = Floor.fit(held_out, labels.bits)
        return cls(encoding, posterior, ridges, models, learnt, held_out, floor)

    @property
    def voters(self) -> list[str]:
        """The name of each column of the scores."""
        return ["posterior vote", *self.ridges, *self.models]

    def clean_probability(self, X: Any) -> Floats:
        """Return the probability that each new row's clean label is the second."""
        schema = self.encoding.schema
        table = schema.read(X)
        given = select_columns(X, schema.names) if self.models else None
        theirs = [model.score(given, table) for model in self.models.values()]
        own = _own_scores(self.posterior, self.ridges, table)
        return self.floor.clean_probability(np.column_stack([own, *theirs]))

    def predict(self, X: Any) -> Bools:
        """Return where the second label is the likelier."""
        return self.clean_probability(X) > 0.5


def _own_scores(posterior: Posterior, ridges: dict[str, Ridge], table: Table) -> Floats:
    smooth = [ridge.score(table) for ridge in ridges.values()]
    return np.column_stack([2 * posterior.vote(table) - 1, *smooth])
