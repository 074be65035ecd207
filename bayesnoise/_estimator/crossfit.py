"""The user's own scikit-learn models, fitted so that no row is scored by one that saw it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import StratifiedKFold
from sklearn.utils import _safe_indexing

from bayesnoise._base.types import Floats
from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._classes.mixture import distinct_names
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import Table

_FOLDS = 5


def named_models(models: Any) -> dict[str, Any]:
    """Check a list, a list of (name, model) pairs or a mapping, and name each model."""
    if hasattr(models, "fit") or not isinstance(models, Iterable | None):
        raise TypeError("models must be a list of classifiers. Wrap a single one in a list.")
    entries = models.items() if isinstance(models, Mapping) else models or ()
    pairs = [e if isinstance(e, tuple) else (type(e).__name__, e) for e in entries]
    for _, model in pairs:
        if isinstance(model, type) or not (hasattr(model, "fit") and is_classifier(model)):
            raise TypeError(f"models must hold scikit-learn classifiers, but has {model!r}.")
    names = distinct_names(f"model {name}" for name, _ in pairs)
    return dict(zip(names, (model for _, model in pairs), strict=True))


@dataclass(frozen=True, eq=False)
class CrossFitted:
    """One copy of a model for each fold. With an `encoding`, they take the table as numbers."""

    copies: tuple[Any, ...]
    encoding: Encoding | None

    @classmethod
    def fit(
        cls, model: Any, X: Any, table: Table, labels: Labels, encoding: Encoding, seed: int
    ) -> tuple[CrossFitted, Floats]:
        """Return the copies, and each row's score from the copy that did not see it."""
        try:
            copies, scores = _cross_fit(model, X, labels, seed)
        except (ValueError, TypeError):
            # Few models take text or gaps. Any other cause raises again, with this error attached.
            copies, scores = _cross_fit(model, encoding.matrix(table), labels, seed)
            return cls(copies, encoding), scores
        return cls(copies, None), scores

    def score(self, X: Any, table: Table) -> Floats:
        """Score new rows by the mean of the copies."""
        rows = X if self.encoding is None else self.encoding.matrix(table)
        return np.mean([_score(copy, rows) for copy in self.copies], axis=0)


def _cross_fit(model: Any, X: Any, labels: Labels, seed: int) -> tuple[tuple[Any, ...], Floats]:
    y, rarer = labels.decode(labels.bits), np.bincount(labels.bits, minlength=2).min()
    if rarer < 2:
        raise ValueError("models are cross-fitted, which needs at least two rows of each label.")
    seeds = {
        name: seed
        for name, value in model.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    }
    copies, scores = [], np.empty(len(y))
    folds = StratifiedKFold(min(_FOLDS, rarer), shuffle=True, random_state=seed)
    for seen, unseen in folds.split(y, labels.bits):
        copies.append(clone(model).set_params(**seeds).fit(_safe_indexing(X, seen), y[seen]))
        scores[unseen] = _score(copies[-1], _safe_indexing(X, unseen))
    return tuple(copies), scores


def _score(model: Any, X: Any) -> Floats:
    """Return a score in [-1, 1] that is positive for the second label."""
    if hasattr(model, "predict_proba"):
        scores = 2 * model.predict_proba(X)[:, 1] - 1
    elif hasattr(model, "decision_function"):
        scores = np.tanh(model.decision_function(X))
    else:
        scores = np.where(model.predict(X) == model.classes_[1], 1.0, -1.0)
    if np.isnan(scores).any():
        raise ValueError(f"The model {model!r} in models gave a score of NaN.")
    return scores
