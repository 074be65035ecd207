"""Several voters, weighed by the flip floor on scores that never saw their own row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesnoise._base.types import Bools, Floats, Ints, Lambda, TableLike
from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._estimator.crossfit import CrossFitted
from bayesnoise._estimator.floor import Floor
from bayesnoise._estimator.groups import Groups
from bayesnoise._estimator.hypotheses import labels_of, sized_mixture, tuned_posterior
from bayesnoise._estimator.leaks import Leak
from bayesnoise._estimator.ridge import LANDMARKS, Ridge, Space
from bayesnoise._inputs.frames import select_columns
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import Schema, Table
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
class OwnVoters:
    """The posterior and the ridges, which have learnt from the rows in `learnt`."""

    posterior: Posterior
    ridges: dict[str, Ridge]
    learnt: Ints

    @classmethod
    def fit(
        cls, table: Table, labels: Labels, learnt: Ints, lam: Lambda, rng: np.random.Generator
    ) -> tuple[OwnVoters, Floats]:
        """Return the voters, and their leave-one-out scores of the rows in `learnt`."""
        rows, bits = table.take(learnt), labels.bits[learnt]
        encoding = Encoding.of(rows)
        if len(rows) * len(encoding.terms) > MAX_CELLS:
            raise ValueError(
                f"{len(rows):,} rows by {len(encoding.terms):,} numbers and categories pass the "
                f"limit of {MAX_CELLS:,} cells. Select fewer columns, or lower max_rows."
            )
        tally = sized_mixture(rows, encoding).tally(rows, labels_of(labels, learnt), rng=rng)
        posterior, votes = tuned_posterior(tally, lam)

        ridges, columns = {}, [2 * votes - 1]
        landmarks = rows.take(rng.permutation(len(rows))[:LANDMARKS])
        for name, (ranked, sharpness) in _RIDGES.items():
            space = Space.of(rows, encoding, ranked=ranked)
            ridges[name], scores = Ridge.fit(space, sharpness, rows, bits, landmarks)
            columns.append(scores)
        return cls(posterior, ridges, learnt), np.column_stack(columns)

    def score(self, table: Table) -> Floats:
        """Score new rows, with one column for each voter."""
        smooth = [ridge.score(table) for ridge in self.ridges.values()]
        return np.column_stack([2 * self.posterior.vote(table) - 1, *smooth])


@dataclass(frozen=True, eq=False)
class Panel:
    """The fitted voters and the floor. No score in `held_out` has seen its own row's group.

    The floor is fitted to the rows in `counted`, which are worth as much as all the groups.
    """

    schema: Schema
    own: OwnVoters
    models: dict[str, CrossFitted]
    held_out: Floats
    counted: Ints
    floor: Floor

    @classmethod
    def fit(
        cls,
        X: TableLike,
        table: Table,
        labels: Labels,
        groups: Groups,
        settings: Settings,
        rng: np.random.Generator,
    ) -> Panel:
        """Fit to the rows `X`, which `table` has read."""
        everything = np.arange(len(table))
        own, left_out = OwnVoters.fit(
            table, labels, settings.choose(everything, rng), settings.lam, rng
        )
        held_out = np.empty((len(table), left_out.shape[1]))
        if groups.are_single_rows:
            held_out[own.learnt] = left_out
            if len(others := np.delete(everything, own.learnt)):
                held_out[others] = own.score(table.take(others))
        else:  # Leaving out one row would leave its group in.
            for seen, unseen in groups.folds(labels.bits.astype(int), rng):
                refit, _ = OwnVoters.fit(
                    table, labels, settings.choose(seen, rng), settings.lam, rng
                )
                held_out[unseen] = refit.score(table.take(unseen))

        models = {}
        for name, model in settings.models.items():
            models[name], scores = CrossFitted.fit(name, model, X, table, labels, groups, rng)
            held_out = np.column_stack([held_out, scores])
        counted = groups.effective_rows((held_out.sum(axis=1) > 0) != labels.bits, rng)
        floor = Floor.fit(held_out[counted], labels.bits[counted])
        return cls(table.schema, own, models, held_out, counted, floor)

    @property
    def voters(self) -> list[str]:
        """The name of each column of the scores."""
        return ["posterior vote", *self.own.ridges, *self.models]

    @property
    def leaks(self) -> list[Leak]:
        """What is wrong with any models that were already fitted."""
        return [model.leak for model in self.models.values() if model.leak]

    def clean_probability(self, X: TableLike) -> Floats:
        """Return the probability that each new row's clean label is the second."""
        table = self.schema.read(X)
        given = select_columns(X, self.schema.names) if self.models else None
        theirs = [model.score(given, table) for model in self.models.values()]
        return self.floor.clean_probability(np.column_stack([self.own.score(table), *theirs]))

    def predict(self, X: TableLike) -> Bools:
        """Return where the second label is the likelier."""
        return self.clean_probability(X) > 0.5
