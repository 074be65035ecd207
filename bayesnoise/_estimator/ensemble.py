"""Several voters, weighed by the flip model on scores that never saw their own row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Bools, Floats, Ints, Lambda, TableLike
from bayesnoise._estimator.crossfit import CrossFitted
from bayesnoise._estimator.groups import Groups
from bayesnoise._estimator.leaks import Leak
from bayesnoise._estimator.validation import Targets
from bayesnoise._estimator.voters import OWN_VOTERS, OwnVoters
from bayesnoise._inputs.frames import select_columns
from bayesnoise._inputs.table import Schema, Table
from bayesnoise._real_labels.flip_model import FlipRateModel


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
class Ensemble:
    """The fitted voters and the flip model.

    `held_out` has the scores as voters by rows by classes, and none has seen its own row's group.
    The flip model is fitted to the rows in `counted`, which are worth as much as all the groups.
    """

    schema: Schema
    own: OwnVoters
    models: dict[str, CrossFitted]
    held_out: Floats
    counted: Ints
    flips: FlipRateModel

    @classmethod
    def fit(
        cls,
        X: TableLike,
        table: Table,
        targets: Targets,
        groups: Groups,
        settings: Settings,
        rng: np.random.Generator,
    ) -> Ensemble:
        """Fit to the rows `X`, which `table` has read."""
        everything = np.arange(len(table))
        learnt = settings.choose(everything, rng)
        own, left_out = OwnVoters.fit(table, targets, learnt, settings.lam, rng)
        held_out = np.empty((len(own.names), len(table), len(targets.classes)))
        if groups.are_single_rows:
            held_out[:, learnt] = left_out
            if len(others := np.delete(everything, learnt)):
                held_out[:, others] = own.score(table.take(others))
        else:  # Leaving out one row would leave its group in.
            folds = groups.folds(targets.codes, rng)
            for seen, unseen in with_progress(folds, len(folds), "Holding out groups"):
                refit, _ = OwnVoters.fit(
                    table, targets, settings.choose(seen, rng), settings.lam, rng, like=own
                )
                held_out[:, unseen] = refit.score(table.take(unseen))

        models = {}
        for name, model in settings.models.items():
            models[name], scores = CrossFitted.fit(name, model, X, table, targets, groups, rng)
            held_out = np.concatenate([held_out, scores[None]])
        counted = groups.effective_rows(held_out.sum(axis=0).argmax(axis=1) != targets.codes, rng)
        flips = FlipRateModel.fit(held_out[:, counted], targets.codes[counted], rng)
        return cls(table.schema, own, models, held_out, counted, flips)

    @property
    def weights(self) -> pd.Series:
        """Each voter's weight, which is 0 for one that was not worth its time."""
        weights = pd.Series(self.flips.weights, [*self.own.names, *self.models], name="weight")
        return weights.reindex([*OWN_VOTERS, *self.models], fill_value=0.0)

    @property
    def leaks(self) -> list[Leak]:
        """What is wrong with any models that were already fitted."""
        return [model.leak for model in self.models.values() if model.leak]

    def clean_proba(self, X: TableLike) -> Floats:
        """Return the probabilities of new rows' clean labels, as rows by classes."""
        table = self.schema.read(X)
        given = select_columns(X, self.schema.names) if self.models else None
        theirs = [model.score(given, table)[None] for model in self.models.values()]
        return self.flips.clean_proba(np.concatenate([self.own.score(table), *theirs]))

    def predict(self, X: TableLike) -> Bools:
        """Return where the second of two labels is the likelier, as a hypothesis does."""
        return self.clean_proba(X).argmax(axis=1) == 1
