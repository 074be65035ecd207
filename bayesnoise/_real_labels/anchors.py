"""What the rows that score highest for each class say about flips, with no model of overlap.

Such rows are called anchors (Liu and Tao, "Classification with noisy labels by importance
reweighting"). Overlap is least among them, and flips that ignore the features are as common as
anywhere. So their labels show where a class's flips go, and bound how many there can be.
"""

import numpy as np
from scipy.optimize import nnls
from scipy.special import betaincinv, gammaln

from bayesnoise._base.types import Floats, Ints

# The prior's strength is one of these numbers of flips, for each class that they could go to.
_STRENGTHS = 4.0 ** np.arange(-3, 4)
# How far rows may lie outside the anchors' simplex, and the least flip rate that is worth undoing.
_SLACK = 0.03
_MOST_ROWS, _MOST_CLASSES = 20_000, 100


def undoing_flips(probabilities: Floats, share: float) -> Floats | None:
    """Return the matrix that takes a `share` of the flips out of calibrated probabilities.

    Such probabilities are clean ones times T, so they fill the simplex whose corners are the rows
    of T, and each class's surest row is near its corner. Return None if they do not. With two
    classes it is enough to take off each one's least probability.
    """
    some = probabilities[:: len(probabilities) // _MOST_ROWS + 1]
    if not 2 < (classes := some.shape[1]) <= _MOST_CLASSES:
        return None
    corners = some[some.argmax(axis=0)]
    if not 0.5 < corners.diagonal().min() < 1 - _SLACK:
        return None
    undo = np.linalg.inv(share * corners + (1 - share) * np.eye(classes))
    return undo.astype(probabilities.dtype) if (some @ undo).min() > -_SLACK else None


def anchor_counts(scores: Floats, labels: Ints, sizes: Floats) -> Floats:
    """Count the given labels among the `sizes[k]` rows with the highest `scores[k]`, for each k."""
    classes = len(scores)
    counts = np.zeros((classes, classes))
    for k, size in enumerate(np.ceil(sizes).astype(int)):
        if size:
            # Rows that tie with the last one share its place, so the rows' order does not matter.
            last = np.partition(scores[k], -size)[-size]
            above, tied = labels[scores[k] > last], labels[scores[k] == last]
            counts[k] = np.bincount(above, minlength=classes)
            counts[k] += np.bincount(tied, minlength=classes) * (size - len(above)) / len(tied)
    return counts


def destination_counts(counts: Floats) -> Floats:
    """Return Dirichlet parameters for the label that each class flips to, from anchor counts.

    The prior sends the flips of every class where flips go overall. Its strength is the one with
    the highest Dirichlet-multinomial evidence.
    """
    classes = len(counts)
    elsewhere = ~np.eye(classes, dtype=bool)
    flips = counts[elsewhere].reshape(classes, -1)
    arrivals = (counts * elsewhere).sum(axis=0) + (counts.sum(axis=0) + 1) / counts.sum() * classes
    shares = (arrivals * elsewhere)[elsewhere].reshape(classes, -1)
    shares /= shares.sum(axis=1, keepdims=True)

    def log_beta(parameters: Floats) -> float:
        return gammaln(parameters).sum() - gammaln(parameters.sum(axis=1)).sum()

    priors = [strength * (classes - 1) * shares for strength in _STRENGTHS[::-1]]
    prior = max(priors, key=lambda prior: log_beta(prior + flips) - log_beta(prior))
    parameters = np.zeros((classes, classes))
    parameters[elsewhere] = (prior + flips).ravel()
    return parameters


def anchor_disagreement(counts: Floats, label_counts: Floats) -> tuple[float, float]:
    """Return the flip rate if the anchors had no overlap at all, and its effective sample size."""
    seen = counts.sum(axis=1) > 0
    sizes = counts[seen].sum(axis=1)
    confusion = counts[seen] / sizes[:, None]
    # The shares of the clean classes are those that this confusion turns into the given labels.
    shares = nnls(confusion.T, label_counts)[0]
    shares /= shares.sum()
    rate = shares @ (1 - counts.diagonal()[seen] / sizes)
    return float(rate), float(1 / (shares**2 / sizes).sum())


def highest_rate(disagreements: Floats, level: float) -> float:
    """Return the least of Jeffreys' upper limits, over rows of `anchor_disagreement`."""
    rates, sizes = disagreements.T
    return float(betaincinv(rates * sizes + 0.5, (1 - rates) * sizes + 0.5, level).min())
