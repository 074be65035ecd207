"""The user's own scikit-learn models, fitted so that no row is scored by one that saw it.

Each fold gets a copy of the model, which learns from the other folds and scores that one. New rows
get the mean of the copies' scores.

A model's settings may name columns or labels, so it is first offered X and y as they came. But few
models take text or gaps, and some take only the labels 0, 1, ... If it refuses, it gets those.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Floats, Ints, TableLike
from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._estimator.groups import Folds
from bayesnoise._estimator.leaks import Leak
from bayesnoise._estimator.leaks.prefitted import OwnVerdict, find_prefitted
from bayesnoise._estimator.training import TrainingSet
from bayesnoise._inputs.frames import take_rows
from bayesnoise._inputs.table import Table


@dataclass(frozen=True, eq=False)
class CrossFitted:
    """One fitted copy of a model for each fold.

    Attributes
    ----------
    copies : tuple
        The fitted copies.
    encoding : Encoding or None
        How a table becomes the numbers that they take, or None if they take X as it is.
    classes : ndarray
        The labels in the coding that they were taught.
    leak : Leak or None
        What shows that the model was already fitted, if anything does.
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
        data: TrainingSet,
        folds: Folds,
        own: OwnVerdict,
        rng: np.random.Generator,
    ) -> tuple[CrossFitted, Floats]:
        """Return the copies, and each row's scores from the copy that did not see it.

        `own` serves only to tell whether the model was already fitted.
        """
        codes = data.targets.codes
        splits = folds.splits
        if any(len(np.unique(codes[seen])) < 2 for seen, _ in splits):
            raise ValueError(
                "models are cross-fitted, which needs at least two rows of each label."
            )
        seeded = _seeded(model, int(rng.integers(2**31)))
        refusals = []
        for form in _forms(data):
            try:
                copies, scores = _cross_fit(seeded, form, codes, splits)
                break
            except (ValueError, TypeError) as refusal:
                refusals.append(refusal)
        else:
            refusals[0].add_note(f"The {name} raised this. On numbers it raised {refusals[-1]!r}.")
            raise refusals[0]

        _, first_fold = splits[0]
        leak = find_prefitted(
            name,
            seeded,
            form,
            codes,
            scores=scores,
            first_fold=first_fold,
            second_copy=copies[1],
            own=own,
        )
        return cls(copies, form.encoding, form.classes, leak), scores

    def score(self, X: TableLike, table: Table) -> Floats:
        """Score new rows `X`, which `table` has read, as rows by classes."""
        rows = X if self.encoding is None else self.encoding.matrix(table)
        return np.mean([_score(copy, rows, self.classes) for copy in self.copies], axis=0)


@dataclass(frozen=True, eq=False)
class _Form:
    """The training set in one form that a model may take. `groups` is None if there are none."""

    X: TableLike
    encoding: Encoding | None
    classes: NDArray[Any]
    groups: Ints | None

    def fit(self, model: Any, rows: Ints, codes: Ints) -> Any:
        """Fit a copy of `model` to the rows at these positions, with the labels `codes`."""
        copy = clone(model)
        X = take_rows(self.X, rows)
        y = self.classes[codes]
        if self.groups is None:
            return copy.fit(X, y)
        if has_fit_parameter(copy, "groups"):
            return copy.fit(X, y, groups=self.groups[rows])
        if not _splits_by_group(copy):
            return copy.fit(X, y)
        with config_context(enable_metadata_routing=True):
            return copy.fit(X, y, groups=self.groups[rows])

    def score(self, fitted: Any, rows: Ints) -> Floats:
        """Score the rows at these positions."""
        return _score(fitted, take_rows(self.X, rows), self.classes)


def _forms(data: TrainingSet) -> Iterator[_Form]:
    """Yield the forms to offer a model, the user's own first."""
    groups = None if data.groups.are_single_rows else data.groups.codes
    codings = [data.targets.classes]
    numbered = np.arange(len(data.targets.classes))
    if data.targets.classes.tolist() != numbered.tolist():
        codings.append(numbered)
    for classes in codings:
        yield _Form(data.X, None, classes, groups)
    encoding = Encoding.of(data.table)
    matrix = encoding.matrix(data.table)
    for classes in codings:
        yield _Form(matrix, encoding, classes, groups)


def _splits_by_group(model: Any) -> bool:
    """Return whether a part of the model asks for groups, as ``cv=GroupKFold()`` does."""
    try:
        return bool(get_routing_for_object(model).consumes("fit", ["groups"]))
    except NotImplementedError:  # Models such as AdaBoost pass nothing on to their parts.
        return False


def _seeded(model: Any, seed: int) -> Any:
    """Return a clone with a seed wherever the user gave none."""
    seeds = {
        name: seed
        for name, value in model.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    }
    return clone(model).set_params(**seeds) if seeds else clone(model)


def _cross_fit(
    model: Any, form: _Form, codes: Ints, splits: list[tuple[Ints, Ints]]
) -> tuple[tuple[Any, ...], Floats]:
    """Return a fitted copy for each fold, and the scores that each gives to its fold."""
    copies = []
    scores = np.empty((len(codes), len(form.classes)))
    for seen, unseen in with_progress(splits, len(splits), f"Fitting {type(model).__name__}"):
        copy = form.fit(model, seen, codes[seen])
        scores[unseen] = form.score(copy, unseen)
        copies.append(copy)
    return tuple(copies), scores


def _score(model: Any, X: TableLike, classes: NDArray[Any]) -> Floats:
    """Return scores in [0, 1] as rows by `classes`, with 0 for a class that the model never saw."""
    known = np.asarray(getattr(model, "classes_", classes))
    if hasattr(model, "predict_proba"):
        scores = np.asarray(model.predict_proba(X))
    elif hasattr(model, "decision_function"):
        margins = model.decision_function(X)
        if margins.ndim == 1:  # With two classes, there is only the second one's margin.
            margins = np.column_stack([-margins, margins])
        scores = softmax(margins, axis=1)
    else:
        scores = np.asarray(model.predict(X))[:, None] == known
    if np.isnan(scores).any():
        raise ValueError(f"The model {model!r} in models gave a score of NaN.")
    if len(known) == len(classes):
        return scores.astype(float)
    is_same_class = known[:, None] == classes
    return scores @ is_same_class.astype(float)
