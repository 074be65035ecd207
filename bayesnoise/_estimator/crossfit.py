"""The user's own scikit-learn models, fitted so that no row is scored by one that saw it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import clone, is_classifier

from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Floats, Ints, TableLike
from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._classes.mixture import distinct_names
from bayesnoise._estimator.groups import Groups
from bayesnoise._estimator.leaks import Leak
from bayesnoise._estimator.prefitted import find_prefitted, is_graded
from bayesnoise._estimator.validation import Targets
from bayesnoise._inputs.frames import take_rows
from bayesnoise._inputs.table import Table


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


def model_pairs(models: Any) -> list[tuple[str, Any]]:
    """Return the models that the user named, by a mapping or by pairs, without any check."""
    entries = list(models.items()) if isinstance(models, Mapping) else models
    if not isinstance(entries, list | tuple):
        return []
    return [entry for entry in entries if isinstance(entry, tuple)]


@dataclass(frozen=True, eq=False)
class CrossFitted:
    """One copy of a model for each fold. With an `encoding`, they take the table as numbers.

    `classes` is their coding of the labels. `leak` says so if the model was already fitted.
    """

    copies: tuple[Any, ...]
    encoding: Encoding | None
    classes: NDArray[Any]
    leak: Leak | None

    @classmethod
    def fit(
        cls,
        name: str,
        model: Any,
        X: TableLike,
        table: Table,
        targets: Targets,
        groups: Groups,
        rng: np.random.Generator,
    ) -> tuple[CrossFitted, Floats]:
        """Return the copies, and each row's scores from the copy that did not see its group."""
        codes = targets.codes
        folds = groups.folds(codes, rng)
        if any(len(np.unique(codes[seen])) < 2 for seen, _ in folds):
            raise ValueError(
                "models are cross-fitted, which needs at least two rows of each label, in "
                "different groups."
            )
        seeded = _seeded(model, int(rng.integers(2**31)))

        def attempt(
            rows: TableLike, encoding: Encoding | None, classes: NDArray[Any]
        ) -> tuple[CrossFitted, Floats]:
            def cross_predict(other_codes: Ints) -> Ints:
                return _cross_fit(seeded, rows, classes, other_codes, folds)[1].argmax(axis=1)

            copies, scores = _cross_fit(seeded, rows, classes, codes, folds)
            unseen = folds[0][1]
            fixed = is_graded(scores[unseen]) and np.allclose(
                scores[unseen], _score(copies[1], take_rows(rows, unseen), classes), 0, 1e-12
            )
            leak = find_prefitted(name, model, codes, scores.argmax(axis=1), cross_predict, fixed)
            return cls(copies, encoding, classes, leak), scores

        refusals = []
        for form in _forms(X, table, targets.classes):
            try:
                return attempt(*form)
            except (ValueError, TypeError) as refusal:
                refusals.append(refusal)
        refusals[0].add_note(f"The {name} raised this. On numbers it raised {refusals[-1]!r}.")
        raise refusals[0]

    def score(self, X: TableLike, table: Table) -> Floats:
        """Score new rows by the mean of the copies."""
        rows = X if self.encoding is None else self.encoding.matrix(table)
        return np.mean([_score(copy, rows, self.classes) for copy in self.copies], axis=0)


def _forms(
    X: TableLike, table: Table, classes: NDArray[Any]
) -> Iterator[tuple[TableLike, Encoding | None, NDArray[Any]]]:
    """Yield the rows and the classes to offer a model, the user's own first.

    A model's settings may name columns or labels, but few take text or gaps, and some only codes.
    """
    codings = [classes, np.arange(len(classes))]
    if classes.tolist() == codings[1].tolist():
        codings.pop()
    yield from ((X, None, coding) for coding in codings)
    encoding = Encoding.of(table)
    matrix = encoding.matrix(table)
    yield from ((matrix, encoding, coding) for coding in codings)


def _seeded(model: Any, seed: int) -> Any:
    """Return a clone with a seed wherever the user gave none."""
    seeds = {
        name: seed
        for name, value in model.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    }
    return clone(model).set_params(**seeds) if seeds else clone(model)


def _cross_fit(
    model: Any, X: TableLike, classes: NDArray[Any], codes: Ints, folds: list[tuple[Ints, Ints]]
) -> tuple[tuple[Any, ...], Floats]:
    copies, scores = [], np.empty((len(codes), len(classes)))
    for seen, unseen in with_progress(folds, len(folds), f"Fitting {type(model).__name__}"):
        copies.append(clone(model).fit(take_rows(X, seen), classes[codes[seen]]))
        scores[unseen] = _score(copies[-1], take_rows(X, unseen), classes)
    return tuple(copies), scores


def _score(model: Any, X: TableLike, classes: NDArray[Any]) -> Floats:
    """Return scores in [0, 1] as rows by `classes`, with 0 for a class that the model never saw."""
    known = np.asarray(getattr(model, "classes_", classes))
    if hasattr(model, "predict_proba"):
        scores = np.asarray(model.predict_proba(X))
    elif hasattr(model, "decision_function"):
        margins = model.decision_function(X)
        scores = softmax(np.column_stack([-margins, margins]) if margins.ndim == 1 else margins, 1)
    else:
        scores = np.asarray(model.predict(X))[:, None] == known
    if np.isnan(scores).any():
        raise ValueError(f"The model {model!r} in models gave a score of NaN.")
    if len(known) == len(classes):
        return scores.astype(float)
    return scores @ (known[:, None] == classes).astype(float)
