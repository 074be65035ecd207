"""Dawid and Skene's model of several annotators, and its fit by empirical Bayes.

Row i has a true class z_i, drawn with the shares pi. Annotator j has a confusion matrix theta_j,
and gives a row of class k the label l with probability theta_j[k, l], whatever the others say:

    P(z_i = k | labels, pi, theta)  is proportional to  pi[k] prod_j theta_j[k, label_ij]

Their EM algorithm ("Maximum likelihood estimation of observer error-rates using the EM algorithm",
1979) finds the pi and theta that maximise the likelihood with z summed out, and treats them as
known. That is empirical Bayes with a matrix in place of eta, and it is overconfident in the same
way: an error that an annotator was not seen to make becomes impossible.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import betaincinv

from bayesnoise._base.types import Floats
from bayesnoise._base.warnings import warn
from bayesnoise._real_labels.annotators.annotations import Annotations
from bayesnoise._real_labels.inputs import Checks

# EM stops when a step gains less than this log-likelihood for each label.
_TOLERANCE = 1e-6
_MAX_STEPS = 2000
# Added to every count, so that a class which an annotator never met has a uniform row.
_TINY = 1e-10


@dataclass(frozen=True, eq=False)
class Estimate:
    """What every rule finds.

    Attributes
    ----------
    proba : ndarray of shape (rows, classes)
        The probabilities of each row's true class.
    confusion : ndarray of shape (annotators, classes, classes)
        The probability of each given label (last axis) under each true class.
    support : ndarray, broadcastable to `confusion`
        The number of labels of known class that would fix each probability as closely.
    accuracy : ndarray of shape (3, annotators)
        The `QUANTILES` of each annotator's accuracy.
    """

    proba: Floats
    confusion: Floats
    support: Floats
    accuracy: Floats


QUANTILES = (0.5, 0.025, 0.975)


def incidence(data: Annotations) -> sparse.csr_array:
    """Return how often each row (first axis) got each pair of an annotator and a label."""
    size = len(data.classes)
    shape = (len(data.index), len(data.names) * size)
    cells = (data.row, data.annotator * size + data.label)
    return sparse.csr_array((np.ones(len(data.row)), cells), shape)


def confusion_counts(pairs: sparse.sparray, proba: Floats) -> Floats:
    """Return the expected counts by annotator, given label and true class.

    `pairs` is the transpose of `incidence`.
    """
    size = proba.shape[1]
    return (pairs @ proba).reshape(-1, size, size)


def vote_shares(data: Annotations, checks: Checks) -> Floats:
    """Return each class's share of each row's labels. A checked row has only its true class."""
    votes = data.votes()
    votes[checks.rows] = np.eye(len(data.classes))[checks.truth]
    return votes / votes.sum(axis=1, keepdims=True)


def given_truth(counts: Floats) -> Floats:
    """Normalise counts by given label and true class into P(given | true), on the same axes."""
    return counts / np.einsum("...lk->...k", counts)[..., None, :]


def fit_by_em(data: Annotations, checks: Checks) -> Estimate:
    """Run EM from the vote shares. The accuracies' intervals take its counts as observed."""
    rows = incidence(data)
    pairs, size = rows.T, len(data.classes)
    excluded = np.where(np.eye(size, dtype=bool)[checks.truth], 0, -np.inf)
    proba, previous = vote_shares(data, checks), -np.inf
    for _ in range(_MAX_STEPS):
        counts = confusion_counts(pairs, proba)
        confusion = given_truth(counts + _TINY)
        shares = (np.einsum("ik->k", proba) + _TINY) / len(proba)

        log_joint = rows @ np.log(confusion).reshape(-1, size)
        log_joint[checks.rows] += excluded
        # NumPy reduces over a few classes far faster when they are the first axis.
        log_joint = np.ascontiguousarray(log_joint.T) + np.log(shares)[:, None]
        top = log_joint.max(axis=0)
        joint = np.exp(log_joint - top)
        total = joint.sum(axis=0)
        proba = np.ascontiguousarray((joint / total).T)

        log_likelihood = np.sum(top + np.log(total))
        if log_likelihood - previous < _TOLERANCE * len(data.row):
            break
        previous = log_likelihood
    else:
        warn(f"EM had not converged after {_MAX_STEPS:,} steps. Use the default rule.")
    accuracy = betaincinv(*accuracy_shapes(data, proba), np.array(QUANTILES)[:, None])
    return Estimate(proba, confusion.swapaxes(1, 2), counts.sum(axis=1)[..., None], accuracy)


def accuracy_shapes(data: Annotations, proba: Floats) -> tuple[Floats, Floats]:
    """Return the Beta posterior of each accuracy, were its expected right labels observed."""
    right = np.bincount(data.annotator, proba[data.row, data.label], len(data.names))
    return 1 + right, 1 + data.usage().sum(axis=1) - right
