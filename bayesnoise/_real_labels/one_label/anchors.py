"""What the rows that score highest for each class say about flips, with no model of overlap.

Such rows are called anchors (Liu and Tao, "Classification with noisy labels by importance
reweighting"). Overlap is least among them, and flips that ignore the features are as common as
anywhere. So their labels show where a class's flips go, and bound how many there can be.

Everything here starts from the anchor counts: a matrix whose cell [k, j] is the number of class k's
anchors that were given the label j. Each of its rows, divided by its sum, estimates a row of the
flip model's matrix T, plus whatever overlap remains.
"""

import numpy as np
from scipy.optimize import nnls
from scipy.special import betaincinv, gammaln

from bayesnoise._base.types import Floats, Ints

# The prior's strength is one of these numbers of flips, for each class that they could go to.
_STRENGTHS = 4.0 ** np.arange(-3, 4)
# How far rows may lie outside the anchors' simplex, and the least flip rate that is worth undoing.
_SLACK = 0.03
# The simplex is found on a sample of at most this many rows. With more classes than the second
# number, too few rows lie near each corner.
_MOST_ROWS = 20_000
_MOST_CLASSES = 100
# Jeffreys' prior adds half a row to each outcome.
_JEFFREYS = 0.5


def undoing_flips(probabilities: Floats, share: float) -> Floats | None:
    """Return the matrix that takes a `share` of the flips out of calibrated probabilities.

    Such probabilities are clean ones times T, so they fill the simplex whose corners are the rows
    of T, and each class's surest row is near its corner. Return None if they do not. With two
    classes it is enough to take off each one's least probability.
    """
    n_rows, n_classes = probabilities.shape
    if not 2 < n_classes <= _MOST_CLASSES:
        return None
    sample = probabilities[:: n_rows // _MOST_ROWS + 1]
    corners = sample[sample.argmax(axis=0)]
    # Above 1/2, the diagonal dominates, so the matrix can be inverted.
    if not 0.5 < corners.diagonal().min() < 1 - _SLACK:
        return None
    flips = share * corners + (1 - share) * np.eye(n_classes)
    undo = np.linalg.inv(flips)
    fills_simplex = (sample @ undo).min() > -_SLACK
    return undo.astype(probabilities.dtype) if fills_simplex else None


def anchor_counts(scores: Floats, labels: Ints, sizes: Floats) -> Floats:
    """Count the given labels among the `sizes[k]` rows with the highest `scores[k]`, for each k."""
    n_classes = len(scores)
    counts = np.zeros((n_classes, n_classes))
    for k, size in enumerate(np.ceil(sizes).astype(int)):
        if size == 0:
            continue
        last_score = np.partition(scores[k], -size)[-size]
        above = labels[scores[k] > last_score]
        counts[k] = np.bincount(above, minlength=n_classes)
        # Rows that tie with the last one share the places left, so their order does not matter.
        tied = labels[scores[k] == last_score]
        places_left = size - len(above)
        counts[k] += np.bincount(tied, minlength=n_classes) * places_left / len(tied)
    return counts


def destination_counts(counts: Floats) -> Floats:
    """Return Dirichlet parameters for the label that each class flips to, from anchor counts.

    The prior sends the flips of every class where flips go overall. Its strength is the one with
    the highest Dirichlet-multinomial evidence.
    """
    n_classes = len(counts)
    is_flip = ~np.eye(n_classes, dtype=bool)
    # Here and in `shares`, each row leaves out its own class.
    flips = counts[is_flip].reshape(n_classes, -1)

    # Beside the flips seen, about one a class is spread in proportion to the labels' counts.
    unseen_arrivals = (counts.sum(axis=0) + 1) / counts.sum() * n_classes
    arrivals = (counts * is_flip).sum(axis=0) + unseen_arrivals
    shares = np.broadcast_to(arrivals, counts.shape)[is_flip].reshape(n_classes, -1)
    shares /= shares.sum(axis=1, keepdims=True)

    # The strongest comes first, so that it wins a tie.
    priors = [strength * (n_classes - 1) * shares for strength in _STRENGTHS[::-1]]
    log_evidence = [_log_beta(prior + flips) - _log_beta(prior) for prior in priors]
    posterior = priors[np.argmax(log_evidence)] + flips
    parameters = np.zeros((n_classes, n_classes))
    parameters[is_flip] = posterior.ravel()
    return parameters


def anchor_disagreement(counts: Floats, label_counts: Floats) -> tuple[float, float]:
    """Return the flip rate if the anchors had no overlap at all, and its effective sample size."""
    has_anchors = counts.sum(axis=1) > 0
    sizes = counts[has_anchors].sum(axis=1)
    confusion = counts[has_anchors] / sizes[:, None]
    # The shares of the clean classes are those that this confusion turns into the given labels.
    shares, _ = nnls(confusion.T, label_counts)
    shares /= shares.sum()
    class_rates = 1 - counts.diagonal()[has_anchors] / sizes
    # The size of one simple sample whose mean would vary as much as this weighted mean does.
    effective_size = 1 / np.sum(shares**2 / sizes)
    return float(shares @ class_rates), float(effective_size)


def highest_rate(disagreements: Floats, level: float) -> float:
    """Return the least of Jeffreys' upper limits, over rows of `anchor_disagreement`."""
    rates, sizes = disagreements.T
    flipped = rates * sizes
    kept = (1 - rates) * sizes
    limits = betaincinv(flipped + _JEFFREYS, kept + _JEFFREYS, level)
    return float(limits.min())


def _log_beta(parameters: Floats) -> float:
    """Return the sum of the log normalising constants of a Dirichlet for each row."""
    return gammaln(parameters).sum() - gammaln(parameters.sum(axis=1)).sum()
