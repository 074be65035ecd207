"""Metrics as functions of counts, so that one call scores every model in every draw.

With T_k the rows that are truly of class k, P_k those predicted as k, and H_k the hits, which are
both:

    accuracy = sum H_k / sum T_k,     recall_k = H_k / T_k,
    precision_k = H_k / P_k,          F1_k = 2 H_k / (T_k + P_k).

As in scikit-learn, 0 / 0 is 0, a macro average is over the classes that are true or predicted, and
balanced accuracy is the mean recall of the true classes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.types import Floats, Ints

MetricFunction: TypeAlias = Callable[[NDArray[Any], NDArray[Any]], float]

ONE_CLASS = ("precision", "recall", "f1")
NAMES = ("accuracy", "balanced_accuracy", *ONE_CLASS, *(f"{name}_macro" for name in ONE_CLASS))


@dataclass(frozen=True, eq=False)
class Counts:
    """Weighted counts of rows in each draw. They are added to in place.

    Attributes
    ----------
    true : ndarray of shape (classes, draws)
    hits : ndarray of shape (classes, models, draws)
    predicted : ndarray of that shape, or None
        The accuracies do without it.
    confusion : ndarray of shape (predicted, true, models, draws), or None
        Only a user's function needs this much.
    """

    true: Floats
    hits: Floats
    predicted: Floats | None
    confusion: Floats | None

    def add(self, predictions: Ints, truth: Floats) -> None:
        """Count rows with these predictions, rows by models, and `truth`: by classes by draws."""
        self.true[:] += truth.sum(axis=0)
        weight = None if self.predicted is None else truth.sum(axis=1)
        for k in range(len(self.true)):
            says_k = np.equal(predictions.T, k).astype(truth.dtype)
            self.hits[k] += says_k @ truth[:, k]
            if self.predicted is not None and weight is not None:
                self.predicted[k] += says_k @ weight
            if self.confusion is not None:
                self.confusion[k] += says_k @ truth.transpose(1, 0, 2)

    def add_drawn_row(self, truth: Ints, predictions: Ints, weight: Floats) -> None:
        """Count one row that differs from draw to draw. `predictions` are models by draws."""
        model, draw = np.indices(predictions.shape)
        self.true[truth, np.arange(len(truth))] += weight
        self.hits[predictions, model, draw] += weight * (predictions == truth)
        if self.predicted is not None:
            self.predicted[predictions, model, draw] += weight
        if self.confusion is not None:
            self.confusion[predictions, truth, model, draw] += weight


@dataclass(frozen=True, eq=False)
class Metric:
    """One of `NAMES`, or a user's `function`. `positive` is the code of a one-class metric's."""

    name: str
    classes: NDArray[Any]
    positive: int | None = None
    function: MetricFunction | None = None

    @property
    def title(self) -> str:
        """The metric in words."""
        words = self.name if self.function else self.name.replace("f1", "F1").replace("_", " ")
        if self.positive is not None:
            return f"{words} for class {some([self.classes[self.positive]])}"
        return f"macro {words.removesuffix(' macro')}" if words.endswith(" macro") else words

    @cached_property
    def higher_is_better(self) -> bool:
        """False for a loss: a function that gives wrong predictions more than right ones."""
        if self.function is None:
            return True
        # A guess that makes every kind of error once, against the truth itself.
        truth = np.repeat(self.classes, len(self.classes))
        guess = np.tile(self.classes, len(self.classes))
        return not _score(self.function, truth, guess) > _score(self.function, truth, truth)

    def no_counts(self, models: int, draws: int) -> Counts:
        """Return zeros for the counts that this metric needs."""
        classes = len(self.classes)
        shape = (classes, models, draws)
        predicted = np.zeros(shape) if self.name.startswith(ONE_CLASS) else None
        confusion = np.zeros((classes, *shape)) if self.function else None
        return Counts(np.zeros((classes, draws)), np.zeros(shape), predicted, confusion)

    def __call__(self, counts: Counts, rows: int) -> Floats:
        """Return the scores, models by draws, of a table of so many `rows`."""
        if self.function is not None and counts.confusion is not None:
            return _call_on_rows(self.function, self.classes, counts.confusion, rows)
        true = np.broadcast_to(counts.true[:, None], counts.hits.shape)
        if self.name == "accuracy":
            return counts.hits.sum(axis=0) / true.sum(axis=0)
        if counts.predicted is None:  # Balanced accuracy.
            return _ratio(counts.hits, true).mean(axis=0, where=true > 0)

        if self.name.startswith("precision"):
            by_class = _ratio(counts.hits, counts.predicted)
        elif self.name.startswith("recall"):
            by_class = _ratio(counts.hits, true)
        else:
            by_class = _ratio(2 * counts.hits, true + counts.predicted)
        if self.positive is not None:
            return by_class[self.positive]
        return by_class.mean(axis=0, where=true + counts.predicted > 0)


def _ratio(hits: Floats, totals: Floats) -> Floats:
    return hits / np.where(totals > 0, totals, 1)


def _call_on_rows(
    function: MetricFunction, classes: NDArray[Any], confusion: Floats, rows: int
) -> Floats:
    """Spell out each confusion matrix as a table of that many rows, and score that table."""
    predicted, true = (codes.ravel() for codes in np.indices(confusion.shape[:2]))
    scores = np.empty(confusion.shape[2:])
    for model, draw in np.ndindex(scores.shape):
        cells = confusion[:, :, model, draw].ravel()
        repeats = np.round(cells * rows / cells.sum()).astype(int)
        rows_true = classes[true].repeat(repeats)
        rows_predicted = classes[predicted].repeat(repeats)
        scores[model, draw] = _score(function, rows_true, rows_predicted)
    return scores


def _score(function: MetricFunction, true: NDArray[Any], predicted: NDArray[Any]) -> float:
    try:
        score = function(true, predicted)
    except TypeError as error:
        raise TypeError(
            "metric must be a function of (y_true, y_pred), such as sklearn.metrics.f1_score, and "
            f"not a scorer of a model. Called so, it raised: {error}"
        ) from error
    if np.ndim(score) or not np.isfinite(score):
        raise ValueError(f"metric must return one finite number, but returned {score!r}.")
    return score


def name_of(function: MetricFunction) -> str:
    """Return a function's name, also through `functools.partial`."""
    return getattr(getattr(function, "func", function), "__name__", "score")
