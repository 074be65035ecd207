"""The model of the true labels behind several models' predictions, or several judges' verdicts.

Let f_im be what model m predicts for row i, and share_ik the fraction of the models that predict
class k. A class's support is its share or, with a given label y_i, (2 share + [k = y_i]) / 3. The
favourite is the class with the most. With [..] an indicator, the log odds that k is true are

    (a + a_system) share_ik  +  b [k = y_i]  +  sum over m of (c_m + c_mk) [f_im = k]
    +  d_k  +  d_(k, favourite)  +  d_(k, system)  +  (e_l + e_lk) [k is the favourite],

where l is the level of the favourite's support, and each set of c sums to 0 over the models. The
priors are below, and `calibration` fits the coefficients to the sampled checks.

Each model has terms of its own because the scores are about each model. Without them, the draws
would take a model to be right just as often as the others' votes suggest, with no doubt about it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.calibration import Design, Prior, Term, commonest_first

_SHARE = Prior(4.0, 3.0)  # a, for two classes
# The mean of a grows by this times log(classes - 1). A factor of 1 would offset the number of rival
# classes, and the rest offsets their random effects, which make the likeliest of them likelier.
_RIVALS = 1.5
# A judge can be more reliable on one system than on another.
_SHARE_BY_SYSTEM = Prior(0.0, 0.75)
_GIVEN_LABEL = Prior(1.5, 2.0)  # b
_MODEL_DEVIATION = 0.6  # c_m and c_mk
# Heavy tails let checks prove one model right against all the others, or a class nearly absent.
_MODEL_TAILS = 3
_PREVALENCE = Prior(0.0, 1.0, tails=1)  # d_k
_CLASS = Prior(0.0, 1.0)  # The other two kinds of d.
_FAVOURITE = Prior(0.0, 1.0)  # e_l and e_lk
# The levels of support. The last is unanimity, where errors that all models share are hidden.
_SUPPORT_CUTS = (0.6, 0.8, 1 - 1e-6)
_LEVELS = len(_SUPPORT_CUTS) + 1
# The fit is cubic in the coefficients, so only the commonest favourites get terms of their own.
_MOST_OWN_CLASSES = 10
_MOST_MODEL_CLASS_PAIRS = 600


@dataclass(frozen=True, eq=False)
class Votes:
    """What models or judges said of each row, as codes with -1 for a gap.

    Attributes
    ----------
    predictions : ndarray of shape (rows, models)
    given : ndarray of shape (rows,), or None
        The noisy labels, if there are any.
    system : ndarray of shape (rows,), or None
        The judged system that produced each row, numbered from 0, if there are any.
    """

    classes: NDArray[Any]
    index: pd.Index
    predictions: Ints
    given: Ints | None = None
    system: Ints | None = None

    @property
    def guess(self) -> Ints:
        """The given label, or else the favourite."""
        return self._favourite if self.given is None else self.given

    @cached_property
    def doubt(self) -> Floats:
        """The share of the support that the guess lacks."""
        return 1 - self._support[np.arange(len(self.guess)), self.guess]

    @cached_property
    def pattern(self) -> Ints:
        """A number for each row, which is equal for rows that the model cannot tell apart."""
        extras = [column for column in (self.given, self.system) if column is not None]
        table = np.ascontiguousarray(np.column_stack([self.predictions, *extras]), np.int16)
        as_bytes = table.view(f"V{table.itemsize * table.shape[1]}").ravel()
        return np.unique(as_bytes, return_inverse=True)[1]

    def design(self, rows: Ints) -> Design:
        """Return the terms for some rows."""
        classes = len(self.classes)
        predictions = self.predictions[rows]
        each_class = np.tile(np.arange(classes), (len(rows), 1))
        share = self._share[rows]
        favourite = self._favourite[rows]
        level = np.digitize(self._support[rows, favourite], _SUPPORT_CUTS)
        own_classes = min(classes, _MOST_OWN_CLASSES)
        rank = self._rank[favourite]
        own_level = np.where(rank >= 0, rank * _LEVELS + level, -1)

        share_prior = replace(_SHARE, mean=_SHARE.mean + _RIVALS * np.log(classes - 1))
        terms = [
            Term.numeric(share, share_prior),
            self._model_term(predictions),
            Term.indicator(each_class, classes, _PREVALENCE, by=each_class, levels=classes),
            Term.indicator(favourite, classes, _FAVOURITE, by=level, levels=_LEVELS),
            Term.indicator(
                favourite, classes, _FAVOURITE, by=own_level, levels=own_classes * _LEVELS
            ),
        ]
        if self.given is not None:
            terms.append(Term.indicator(self.given[rows], classes, _GIVEN_LABEL))
        if self.system is not None:
            system = self.system[rows, None]
            pair = system * classes + each_class
            pairs = self._systems * classes
            terms.append(Term.indicator(each_class, classes, _CLASS, by=pair, levels=pairs))
            terms.append(
                Term.indicator(
                    each_class,
                    classes,
                    _SHARE_BY_SYSTEM,
                    by=system,
                    levels=self._systems,
                    times=share,
                )
            )
        # With two classes, the terms above already span this one.
        if classes > 2:
            both_own = (rank[:, None] >= 0) & (self._rank >= 0)
            pair = np.where(both_own, rank[:, None] * own_classes + self._rank, -1)
            terms.append(
                Term.indicator(each_class, classes, _CLASS, by=pair, levels=own_classes**2)
            )
        return Design(np.zeros((len(rows), classes)), terms)

    def weighted_votes(self, weights: Floats) -> Floats:
        """Return the total weight of the models that predict each class, rows by classes."""
        # A gap has the code -1, so it lands in a last column, which is dropped.
        totals = np.zeros((len(self.predictions), len(self.classes) + 1))
        rows = np.arange(len(totals))
        for column, weight in zip(self.predictions.T, weights, strict=True):
            totals[rows, column] += weight
        return totals[:, :-1]

    def _model_term(self, predictions: Ints) -> Term:
        """Return the term whose coefficients are the sums c_m + c_mk."""
        models = predictions.shape[1]
        slot = np.where(self._rank < self._classes_by_model, self._rank + 1, 0)
        by = slot[predictions] * models + np.arange(models)
        levels = models * (1 + self._classes_by_model)
        classes = len(self.classes)
        return Term.indicator(predictions, classes, self._model_prior, by=by, levels=levels)

    @cached_property
    def _model_prior(self) -> Prior:
        """The first slot holds c_m alone, and each later one adds the c_mk of one class."""
        models = self.predictions.shape[1]
        centring = np.eye(models) - 1 / models
        slots = np.eye(1 + self._classes_by_model)
        slots[:, 0] = 1
        return Prior(0.0, _MODEL_DEVIATION, np.kron(slots, centring), _MODEL_TAILS)

    @property
    def _classes_by_model(self) -> int:
        """How many classes have c_mk. With two, d_k and c_m already span them."""
        classes = len(self.classes)
        affordable = _MOST_MODEL_CLASS_PAIRS // self.predictions.shape[1]
        return min(classes, _MOST_OWN_CLASSES, affordable) if classes > 2 else 0

    @cached_property
    def _share(self) -> Floats:
        votes = self.weighted_votes(np.ones(self.predictions.shape[1]))
        return votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)

    @cached_property
    def _support(self) -> Floats:
        if self.given is None:
            return self._share
        return (2 * self._share + np.eye(len(self.classes))[self.given]) / 3

    @cached_property
    def _favourite(self) -> Ints:
        return self._support.argmax(axis=1)

    @cached_property
    def _rank(self) -> Ints:
        return commonest_first(self._favourite, len(self.classes), _MOST_OWN_CLASSES)

    @cached_property
    def _systems(self) -> int:
        return 0 if self.system is None else int(self.system.max()) + 1
