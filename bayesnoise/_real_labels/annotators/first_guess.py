"""The default consensus before any check: it leans on the vote as far as the model misfits.

1. Count each voice once (`voices`), and run EM with no anchor (`anchored`).
2. Weigh the voices, and measure the misfit r with its standard error s (`misfit`). The misfit that
   is *proven* is m = max(0, r - s - 0.004).
3. Run EM again, anchored to the weighted vote with a = min(1, m / 0.1) / 2.
4. The *doubt* is d = min(1, m / 0.05). With probability 0.7 d, a row's n labels count as
   n / (1 + rho (n - 1)) independent ones, as in a cluster sample, with rho uniform on (0, 1).
5. The matrices are not known exactly. Refits under a Bayesian bootstrap of the rows show how that
   moves each row's log-probabilities.

Without three voices on a row, the labels can neither test the model nor identify it. The doubt is
then 1, and a light anchor keeps EM from drifting. Keyword rules cannot test it either. They get the
full anchor, and so do annotators who never disagree, since nothing shows that they are not right.

A model's probabilities p enter as p^w, and as w votes, where w is 1 unless they barely agree with
the labels. The anchor makes up for what they then fail to identify.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from bayesnoise._base.threads import run_tasks
from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.annotators.anchored import AnchoredModel, Fit
from bayesnoise._real_labels.annotators.annotations import Annotations
from bayesnoise._real_labels.annotators.misfit import Misfit, measure_misfit, weigh_voices
from bayesnoise._real_labels.annotators.voices import Voices, find_voices

# The prior's pull on the matrices leaves up to this much misfit even where the model is true.
_MISFIT_OF_NO_FAULT = 0.004
# The misfits at which the doubt and the anchor are full. Real crowds have about 0.02 to 0.15.
_FULL_DOUBT = 0.05
_FULL_ANCHOR = 0.1
# The anchor at its fullest, and where it only has to hold a model that is not identified.
_HEAVY_ANCHOR = 0.5
_LIGHT_ANCHOR = 0.03
# A model has full weight from this correlation with the labels on.
_FULL_TRUST = 0.25
# The chance of tempering at full doubt, and the midpoints of a grid for rho.
_MOST_TEMPERED = 0.7
_RHO = (np.arange(8) + 0.5) / 8
# Added to a model's probabilities, so that a class which it rules out can still be true.
_LEAST_PROBABILITY = 1e-3
# A variance from this many refits makes a 95% interval cover about 93%, if it is all that counts.
_REFITS = 20
# A probability this near to 0 or 1 gets no wobble, which spares most of the work on clear rows.
_SETTLED = 1e-4


@dataclass(frozen=True, eq=False)
class FirstGuess:
    """The consensus before checks. Its rows are the patterns of `voices`.

    Attributes
    ----------
    model : ndarray of shape (rows, classes), or None
        A model's probabilities.
    weights : ndarray
        Each voice's weight, from 0 to 1.
    proba, tempered : ndarray of shape (rows, classes)
        The probabilities of each row's true class, and what they would be if always tempered.
    wobble : ndarray of shape (refits, rows, classes)
        Times independent standard normals, these add up to the error in the log-probabilities that
        comes from not knowing the matrices.
    doubt, leeway : float
        From 0 to 1: the misfit that the labels prove, and that which they cannot exclude, r + s.
    """

    voices: Voices
    model: Floats | None
    weights: Floats
    misfit: Misfit
    proba: Floats
    tempered: Floats
    wobble: NDArray[Any]
    doubt: float
    leeway: float


def first_guess(
    data: Annotations, pattern: Ints, model: Floats | None, rng: np.random.Generator
) -> FirstGuess:
    """Fit the default rule. With a `model`'s probabilities, each row is its own `pattern`."""
    voices = find_voices(data, pattern)
    log_model = None
    ballot: Floats | float = 0.0
    trust = 1.0
    if model is not None:
        trust = _trust(voices, model)
        log_model = np.asfortranarray(trust * np.log(model + _LEAST_PROBABILITY))
        ballot = trust * model
    members = np.bincount(voices.voice).astype(float)
    anchored = AnchoredModel(voices, log_model, _vote(voices, members, ballot), 0, trust)
    fit = anchored.fit()
    misfit = measure_misfit(voices, fit)
    # A model that is not trusted cannot show that a voice is guessing.
    weights = np.maximum(weigh_voices(voices, fit), misfit.untested * (1 - trust))

    excess = misfit.correlation - _MISFIT_OF_NO_FAULT
    proven = max(0, excess - misfit.error)
    least = max(misfit.untested, float(voices.is_contested))
    doubt = min(1, max(proven / _FULL_DOUBT, least))
    leeway = min(1, max((excess + misfit.error) / _FULL_DOUBT, least))
    if anchor := _anchor(voices, weights, trust, proven, misfit.untested):
        vote = _vote(voices, weights * members**misfit.untested, ballot)
        anchored = AnchoredModel(voices, log_model, vote, anchor, trust)
        fit = anchored.fit()

    tempered = _temper(fit, voices.present @ weights)
    proba = fit.proba + _MOST_TEMPERED * doubt * (tempered - fit.proba)
    if model is None:
        _fill_unlabelled(proba, voices)
        _fill_unlabelled(tempered, voices)

    # The doubt stands for all that the model does not know, and so takes over from the refits.
    generators = rng.spawn(_REFITS if doubt < 1 else 0)
    moves = run_tasks(partial(_move, anchored, fit), generators, title="Refitting")
    wobble = np.reshape(moves, (len(moves), *proba.shape))
    wobble *= (1 - doubt) / np.sqrt(_REFITS)
    return FirstGuess(voices, model, weights, misfit, proba, tempered, wobble, doubt, leeway)


def _anchor(voices: Voices, weights: Floats, trust: float, proven: float, untested: float) -> float:
    told = weights * voices.usage().sum(axis=1)
    is_rule_or_bloc = voices.abstains | (np.bincount(voices.voice) > 1)
    blind = untested * max(told[is_rule_or_bloc].sum() / max(told.sum(), 1), 1 - trust)
    heavy = _HEAVY_ANCHOR * min(1, max(proven / _FULL_ANCHOR, blind))
    return max(heavy, _LIGHT_ANCHOR * untested)


def _trust(voices: Voices, model: Floats) -> float:
    """Return a model's weight, from 0 to 1, by its correlation with the labels.

    If the two are unrelated, either could be the useless one. It is then taken to be the model.
    """
    votes = voices.votes(np.ones(len(voices.abstains)))
    labelled = votes.any(axis=1)
    shares = votes[labelled] / votes[labelled].sum(axis=1, keepdims=True)
    one, other = (each - each.mean(axis=0) for each in (shares, model[labelled]))
    spread = np.linalg.norm(one) * np.linalg.norm(other) + np.finfo(float).eps
    return float(np.clip(np.vdot(one, other) / spread / _FULL_TRUST, 0, 1) ** 2)


def _vote(voices: Voices, weights: Floats, ballot: Floats | float) -> Floats:
    """Return each class's share of the weighted vote, to which a model adds its `ballot`."""
    votes = voices.votes(weights) + ballot + np.finfo(float).eps
    # NumPy reduces over a few classes far faster when each has its own stretch of memory.
    return np.asfortranarray(votes / votes.sum(axis=1, keepdims=True))


def _temper(fit: Fit, labels: Floats) -> Floats:
    """Return the tempered probabilities, averaged over rho. `labels` is each row's weighted n."""
    others = np.maximum(labels - 1, 0)[:, None]
    tempered = np.zeros_like(fit.proba)
    for rho in _RHO:
        tempered += softmax(fit.log_prior + fit.log_likelihood / (1 + rho * others), axis=1)
    return tempered / len(_RHO)


def _fill_unlabelled(proba: Floats, voices: Voices) -> None:
    """Give the rows that no one labelled the class shares of the others."""
    labelled = np.diff(voices.present.indptr) > 0
    proba[~labelled] = np.average(proba, axis=0, weights=voices.rows * labelled)


def _move(anchored: AnchoredModel, fit: Fit, rng: np.random.Generator) -> NDArray[np.float32]:
    """Return how far one refit moves the log-probabilities."""
    other = anchored.refit(fit, rng)
    # For a small move this is the log of the ratio. It is bounded where a rare class all but dies.
    move = 2 * (other.proba - fit.proba) / (other.proba + fit.proba + np.finfo(float).tiny)
    move *= fit.proba * (1 - fit.proba) > _SETTLED
    return move.astype(np.float32)
