"""Finding models that know labels which they were not taught.

Cross-fitting trusts that a clone starts from nothing. A frozen model keeps its fit through cloning,
and so does one that a function calls or reads from a file. If it was fitted to these rows, it gives
their labels back, flips included. Wherever the fit is hidden, it shows in how the model behaves:

1. Copies that were taught different rows give the same scores.
2. Taught wrong labels, it still gives the right ones back.
3. Taught only a few rows whose labels the estimator's own voters agree with, it predicts almost all
   the others, even those that the voters are sure were flipped. A sound model could learn such
   exceptions, but only from examples of them.

The last two share one more fit, which is made only if the model's predictions are almost perfect.

A fit that changes no prediction by much, such as a scaler's, has no such signs, but still voids a
certificate. It is found if it is one of the clone's parameters.
"""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._estimator.leaks.evidence import ALMOST_PERFECT, FEWEST_ROWS, Leak, clearly_more

# Fewer distinct scores than this could come from a fixed rule, or from two small trees that agree.
_FEWEST_SCORES = 5
# Scores count as equal up to this many decimals.
_DECIMALS = 9
# The extra fit takes this share of each class: the rows nearest a boundary, where the columns say
# least, so that the model must lean on whatever else it has.
_HARDEST = 0.1
# A flip is sure above this probability.
_SURE = 0.8


@dataclass(frozen=True, eq=False)
class OwnVerdict:
    """What the estimator's own voters make of each given label, having never seen it."""

    proba_of_label: Floats
    is_agreed: Bools
    is_sure_flip: Bools

    @classmethod
    def of(cls, before: Floats, after: Floats, codes: Ints, *, saw_all_columns: bool) -> Self:
        """Take the clean labels' probabilities `before` and `after` seeing the given `codes`."""
        rows = np.arange(len(codes))
        is_agreed = before.argmax(axis=1) == codes
        # A column of free text or of IDs may explain to a model what looks like a flip here.
        is_sure_flip = (after[rows, codes] < 1 - _SURE) & saw_all_columns
        return cls(before[rows, codes], is_agreed, is_sure_flip)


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
    own: OwnVerdict,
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
    own : OwnVerdict
        What the model is compared with.
    """
    parts = _fitted_parts(clone(model))
    supervised = [part for part in parts if get_tags(part).target_tags.required]
    if supervised:
        cause = f"holds a {type(supervised[0]).__name__} that is already fitted"
    elif _agrees_exactly(second_copy, lessons, first_fold, scores[first_fold]):
        cause = "gives the same scores whichever rows it is taught, so it is already fitted"
    else:
        cause = _untaught_knowledge(model, lessons, codes, scores.argmax(axis=1), own)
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
    model: Any, lessons: Lessons, codes: Ints, predicted: Ints, own: OwnVerdict
) -> str:
    """Apply tests 2 and 3, and return what they show, or an empty string."""
    if not _reproduces(predicted, codes):
        return ""
    # Repeated up to the usual number of rows, since a penalty would flatten a fit to so few.
    taught = np.resize(_hardest_agreed_rows(codes, own), len(codes))
    asked = np.delete(np.arange(len(codes)), taught)
    # Renaming each class to the next serves both tests: is the answer in the old or the new names?
    renamed = (codes + 1) % (codes.max() + 1)
    answers = np.full(len(codes), -1)
    try:
        copy = lessons.fit(model, taught, renamed[taught])
        answers[asked] = lessons.score(copy, asked).argmax(axis=1)
    except ValueError:  # It needs more rows than these, so it does learn from them.
        return ""
    if _reproduces(answers[asked], codes[asked]):
        return "gives the labels back even when it is taught other ones, so it is already fitted"
    if _reproduces(answers[asked], renamed[asked]) and _repeats_flips(answers, renamed, own):
        return (
            "predicts labels that look flipped at random, without being taught any of them, so a "
            "part of it seems to be already fitted"
        )
    return ""


def _reproduces(predicted: Ints, codes: Ints) -> bool:
    """Return whether predictions match the labels almost perfectly."""
    if len(codes) < FEWEST_ROWS:
        return False
    shares = np.bincount(codes) / len(codes)
    error_by_chance = 1 - shares @ shares
    return bool(np.mean(predicted != codes) < ALMOST_PERFECT * error_by_chance)


def _repeats_flips(predicted: Ints, codes: Ints, own: OwnVerdict) -> bool:
    """Return whether predictions match the label on clearly most of the sure flips."""
    matches = (predicted == codes)[own.is_sure_flip]
    return clearly_more(matches.sum(), (~matches).sum())


def _hardest_agreed_rows(codes: Ints, own: OwnVerdict) -> Ints:
    """Return the rows of each class whose label the own voters agree with most narrowly."""
    chosen = []
    for code in np.unique(codes):
        is_member = codes == code
        # The rows that they disagree with come last, and serve only if a class has too few others.
        difficulty = np.where(own.is_agreed, own.proba_of_label, np.inf)[is_member]
        hardest_first = np.flatnonzero(is_member)[np.argsort(difficulty, kind="stable")]
        chosen.append(hardest_first[: int(np.ceil(_HARDEST * len(hardest_first)))])
    return np.sort(np.concatenate(chosen))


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
