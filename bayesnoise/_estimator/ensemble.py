"""Several voters, weighed by the flip model on scores that never saw their own row.

1. Every voter gives every row a score for each class, without having seen that row's label. The
   estimator's own voters do so by leave-one-out (`voters`), and the user's by folds (`crossfit`).
   With groups, all use folds, because leaving out one row would leave its group in.
2. The flip model is fitted to those scores and the given labels. It learns a weight for each voter,
   and the rate at which each class flips.
3. A new row is scored by the same voters, and the flip model turns its scores into probabilities.

Scores always have the shape (voters, rows, classes).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Bools, Floats, Ints, TableLike
from bayesnoise._estimator.crossfit import CrossFitted
from bayesnoise._estimator.groups import Folds
from bayesnoise._estimator.leaks import Leak
from bayesnoise._estimator.leaks.prefitted import OwnVerdict
from bayesnoise._estimator.training import Settings, TrainingSet
from bayesnoise._estimator.voters import OWN_VOTERS, OwnVoters
from bayesnoise._inputs.frames import select_columns
from bayesnoise._inputs.table import Schema
from bayesnoise._real_labels.one_label.flip_model import FlipRateModel


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The fitted voters and the flip model.

    Attributes
    ----------
    schema : Schema
        How the columns of new rows are read.
    own : OwnVoters
        The trees and the ridges.
    own_rows : ndarray of int
        The positions of the rows that those learnt from.
    models : dict
        The user's models, by name.
    folds : Folds
        The folds in which groups, and the rows for the user's models, were held out.
    held_out : ndarray of shape (voters, rows, classes)
        The training rows' scores, none of which has seen its own row's group.
    counted : ndarray of int
        The rows that the flip model was fitted to. They are worth as much as all the groups.
    flips : FlipRateModel
        The flip model's posterior.
    """

    schema: Schema
    own: OwnVoters
    own_rows: Ints
    models: dict[str, CrossFitted]
    folds: Folds
    held_out: Floats
    counted: Ints
    flips: FlipRateModel

    @classmethod
    def fit(cls, data: TrainingSet, settings: Settings, rng: np.random.Generator) -> Ensemble:
        """Fit the voters, and then the flip model to their held-out scores."""
        codes = data.targets.codes
        own_rows = settings.choose(np.arange(len(codes)), rng)
        own, left_out = OwnVoters.fit(data, own_rows, settings.lam, rng)
        folds = data.groups.folds(codes, rng)
        if data.groups.are_single_rows:
            held_out = _scores_without_each_row(own, data, own_rows, left_out)
        else:
            held_out = _scores_without_each_fold(own, data, folds, settings, rng)

        models = {}
        if settings.models:
            verdict = own_verdict(held_out, data, rng)
            for name, model in settings.models.items():
                models[name], scores = CrossFitted.fit(name, model, data, folds, verdict, rng)
                held_out = np.concatenate([held_out, scores[None]])

        errs = held_out.sum(axis=0).argmax(axis=1) != codes
        counted = data.groups.effective_rows(errs, rng)
        flips = FlipRateModel.fit(held_out[:, counted], codes[counted], rng)
        return cls(data.table.schema, own, own_rows, models, folds, held_out, counted, flips)

    @property
    def weights(self) -> pd.Series:
        """Each voter's weight, which is 0 for one that was not worth its time."""
        voted = [*self.own.names, *self.models]
        weights = pd.Series(self.flips.weights, voted, name="weight")
        return weights.reindex([*OWN_VOTERS, *self.models], fill_value=0.0)

    @property
    def leaks(self) -> list[Leak]:
        """What is wrong with any models that were already fitted."""
        return [model.leak for model in self.models.values() if model.leak]

    def clean_proba(self, X: TableLike) -> Floats:
        """Return the probabilities of new rows' clean labels, as rows by classes."""
        table = self.schema.read(X)
        scores = [self.own.score(table)]
        for model in self.models.values():
            as_in_fit = select_columns(X, self.schema.names)
            scores.append(model.score(as_in_fit, table)[None])
        return self.flips.clean_proba(np.concatenate(scores))

    def predict(self, X: TableLike) -> Bools:
        """Return where the second of two labels is the likelier, as a hypothesis does."""
        return self.clean_proba(X).argmax(axis=1) == 1


def _scores_without_each_row(
    own: OwnVoters, data: TrainingSet, own_rows: Ints, left_out: Floats
) -> Floats:
    """Complete the leave-one-out scores of `own_rows` with those of the rows never learnt from."""
    n_voters, _, n_classes = left_out.shape
    scores = np.empty((n_voters, len(data.table), n_classes))
    scores[:, own_rows] = left_out
    others = np.delete(np.arange(len(data.table)), own_rows)
    if len(others):
        scores[:, others] = own.score(data.table.take(others))
    return scores


def _scores_without_each_fold(
    own: OwnVoters, data: TrainingSet, folds: Folds, settings: Settings, rng: np.random.Generator
) -> Floats:
    """Score each fold by voters of the same kinds as `own`, fitted to the other folds."""
    scores = np.empty((len(own.names), len(data.table), len(data.targets.classes)))
    splits = folds.splits
    for seen, unseen in with_progress(splits, len(splits), "Holding out groups"):
        rows = settings.choose(seen, rng)
        refitted, _ = OwnVoters.fit(data, rows, settings.lam, rng, like=own)
        scores[:, unseen] = refitted.score(data.table.take(unseen))
    return scores


def own_verdict(scores: Floats, data: TrainingSet, rng: np.random.Generator) -> OwnVerdict:
    """Fit the flip model to the own voters' held-out scores, before any model can sway it."""
    codes = data.targets.codes
    schema = data.table.schema
    flips = FlipRateModel.fit(scores, codes, rng)
    return OwnVerdict.of(
        before=flips.clean_proba(scores),
        after=flips.clean_proba(scores, codes),
        codes=codes,
        saw_all_columns=len(schema.fields) == schema.width,
    )
