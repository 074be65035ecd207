"""Finding models that know labels which they were not taught.

Cross-fitting trusts that a clone starts from nothing. A frozen model keeps its fit through cloning,
and so does one that a function calls or reads from a file. If it was fitted to these rows, it gives
their labels back, flips included. Wherever the fit is hidden, it shows in how the model behaves:

1. Copies that were taught different rows give the same scores.
2. Taught wrong labels, it still gives the right ones back.
3. Taught a few rows, it predicts the others almost perfectly: as well as when it is taught them
   all, and clearly better than the estimator's own voters, which were.

The last two cost one small fit, and are tried only if the model's predictions are almost perfect.
A fit that changes no prediction by much, such as a scaler's, has no such signs, but still voids a
certificate. It is found if it is one of the clone's parameters.
"""

from typing import Any, Protocol

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from bayesnoise._base.types import Floats, Ints
from bayesnoise._estimator.groups import Groups
from bayesnoise._estimator.leaks.evidence import ALMOST_PERFECT, FEWEST_ROWS, Leak, clearly_more

# Fewer distinct scores than this could come from a fixed rule, or from two small trees that agree.
_FEWEST_SCORES = 5
# Scores count as equal up to this many decimals.
_DECIMALS = 9
# A few rows are this many of each class, or half of a small class.
_FEW_ROWS = 10


class Lessons(Protocol):
    """The training rows, for teaching copies of a model and for questioning them."""

    def fit(self, model: Any, rows: Ints, codes: Ints) -> Any:
        """Fit a copy of `model` to the rows at these positions, with the labels `codes`."""

    def score(self, fitted: Any, rows: Ints) -> Floats:
        """Score the rows at these positions, as rows by classes."""


def find_prefitted(
    name: str,
    model: Any,
    lessons: Lessons,
    codes: Ints,
    *,
    scores: Floats,
    first_fold: Ints,
    second_copy: Any,
    own_errors: int,
) -> Leak | None:
    """Return a leak if `model`, which messages call `name`, seems to be fitted already.

    Parameters
    ----------
    codes : ndarray of int
        The given labels of the rows in `lessons`.
    scores : ndarray of shape (rows, classes)
        The model's cross-fitted scores.
    first_fold, second_copy
        The positions of the rows that the first fold's copy scored, and the second fold's copy.
    own_errors : int
        The number of labels that the estimator's own voters fail to predict.
    """
    parts = _fitted_parts(clone(model))
    supervised = [part for part in parts if get_tags(part).target_tags.required]
    if supervised:
        cause = f"holds a {type(supervised[0]).__name__} that is already fitted"
    elif _agrees_exactly(second_copy, lessons, first_fold, scores[first_fold]):
        cause = "gives the same scores whichever rows it is taught, so it is already fitted"
    else:
        cause = _untaught_knowledge(model, lessons, codes, scores.argmax(axis=1), own_errors)
    if cause:
        return Leak(
            f"The {name} {cause}. If it has seen these rows, it repeats their labels, which hides "
            "flips. Pass it unfitted or, if it has seen only other rows, add its scores to X."
        )
    if parts:
        return Leak(
            f"The {name} holds a {type(parts[0]).__name__} that is already fitted, perhaps to "
            "these rows. Pass it unfitted or, if it has seen only other rows, apply it to X first.",
            hides_flips=False,
        )
    return None


def _agrees_exactly(copy: Any, lessons: Lessons, rows: Ints, scores: Floats) -> bool:
    """Apply test 1: `copy` gives these rows the `scores` that another copy gave them."""
    distinct = np.unique(scores.round(_DECIMALS), axis=0)
    if len(distinct) < _FEWEST_SCORES:
        return False
    return np.allclose(scores, lessons.score(copy, rows), rtol=0, atol=10.0**-_DECIMALS)


def _untaught_knowledge(
    model: Any, lessons: Lessons, codes: Ints, predicted: Ints, own_errors: int
) -> str:
    """Apply tests 2 and 3, and return what they show, or an empty string."""
    shares = np.bincount(codes) / len(codes)
    error_by_chance = 1 - shares @ shares
    almost_none = ALMOST_PERFECT * error_by_chance
    if len(codes) < FEWEST_ROWS or np.mean(predicted != codes) >= almost_none:
        return ""

    sizes = np.minimum(_FEW_ROWS, (np.bincount(codes) + 1) // 2)
    taught = Groups(codes).sample(np.random.default_rng(0), sizes)
    asked = np.delete(np.arange(len(codes)), taught)
    # Renaming each class to the next serves both tests: is the answer in the old or the new names?
    renamed = (codes + 1) % len(shares)
    try:
        copy = lessons.fit(model, taught, renamed[taught])
        answers = lessons.score(copy, asked).argmax(axis=1)
    except ValueError:  # It needs more rows than these, so it does learn from them.
        return ""
    if np.mean(answers != codes[asked]) < almost_none:
        return "gives the labels back even when it is taught other ones, so it is already fitted"

    errors_from_few = np.count_nonzero(answers != renamed[asked])
    errors_from_all = np.count_nonzero(predicted[asked] != codes[asked])
    is_almost_perfect = errors_from_few < almost_none * len(asked)
    gains_from_rows = clearly_more(errors_from_few, errors_from_all)
    if is_almost_perfect and not gains_from_rows and clearly_more(own_errors, errors_from_few):
        return (
            f"predicts almost every label after it is taught only {len(taught)} rows, so a part "
            "of it seems to be already fitted"
        )
    return ""


def _fitted_parts(model: Any) -> list[BaseEstimator]:
    """Return the fitted estimators among a clone's parameters, at any depth, and the clone."""
    parts = []
    for value in (model, *model.get_params(deep=True).values()):
        owner = getattr(value, "__self__", value)  # A method, such as tree.predict_proba.
        if isinstance(owner, FrozenEstimator):
            parts.append(owner.estimator)
        elif isinstance(owner, BaseEstimator) and any(map(_is_learnt, vars(owner))):
            parts.append(owner)
    return parts


def _is_learnt(attribute: str) -> bool:
    """Follow scikit-learn, which ends the name of everything learnt with an underscore."""
    return attribute.endswith("_") and not attribute.startswith("_")
