"""Dawid and Skene's model of several annotators, and its fit by empirical Bayes.

Row i has a true class z_i, drawn with the shares pi. Annotator j has a confusion matrix theta_j,
and gives a row of class k the label l with probability theta_j[k, l], whatever the others say:

    P(z_i = k | labels, pi, theta)  is proportional to  pi[k] prod_j theta_j[k, label_ij]

Their EM algorithm ("Maximum likelihood estimation of observer error-rates using the EM algorithm",
1979) finds the pi and theta that maximise the likelihood with z summed out, and treats them as
known. That is empirical Bayes with a matrix in place of eta, and it is overconfident in the same
way: an error that an annotator was not seen to make becomes impossible.

In this folder, counts and matrices are laid out by annotator, given label and true class.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from bayesnoise._base.types import Floats
from bayesnoise._base.warnings import warn
from bayesnoise._real_labels.annotators.annotations import Annotations
from bayesnoise._real_labels.checks import Checks

# The labels that a prior on one row of a matrix is worth.
PRIOR_LABELS = 3
# EM stops when a step gains less than this log-likelihood for each label.
_TOLERANCE = 1e-6
_MAX_STEPS = 2000
# Added to every count, so that a class which an annotator never met has a uniform row.
_TINY = 1e-10


def plain_prior(classes: int) -> Floats:
    """Return a prior that leans to the diagonal, or else renamed classes would fit as well."""
    return np.eye(classes) + (PRIOR_LABELS - 1) / classes


def incidence(data: Annotations) -> sparse.csr_array:
    """Return how often each row (first axis) got each pair of an annotator and a label."""
    classes = len(data.classes)
    shape = (len(data.index), len(data.names) * classes)
    cells = (data.row, data.annotator * classes + data.label)
    return sparse.csr_array((np.ones(len(data.row)), cells), shape)


def confusion_counts(pairs: sparse.sparray, proba: Floats) -> Floats:
    """Return the expected counts of labels. `pairs` is the transpose of `incidence`."""
    classes = proba.shape[1]
    return (pairs @ proba).reshape(-1, classes, classes)


def given_truth(counts: Floats) -> Floats:
    """Normalise counts by given label and true class into P(given | true), on the same axes."""
    return counts / np.einsum("...lk->...k", counts)[..., None, :]


def likeliest_confusion(pairs: sparse.sparray, proba: Floats) -> Floats:
    """Return the matrices that make the labels likeliest, given the true classes' `proba`."""
    return given_truth(confusion_counts(pairs, proba) + _TINY)


def vote_shares(data: Annotations, checks: Checks) -> Floats:
    """Return each class's share of each row's labels. A checked row has only its true class."""
    votes = data.votes()
    votes[~votes.any(axis=1)] = votes.sum(axis=0)
    votes[checks.rows] = np.eye(len(data.classes))[checks.truth]
    return votes / votes.sum(axis=1, keepdims=True)


def fit_by_em(data: Annotations, checks: Checks) -> Floats:
    """Run EM from the vote shares, and return the probabilities of each row's true class."""
    rows = incidence(data)
    pairs = rows.T
    classes = len(data.classes)
    excluded = np.where(np.eye(classes, dtype=bool)[checks.truth], 0, -np.inf)
    proba = vote_shares(data, checks)
    previous = -np.inf
    for _ in range(_MAX_STEPS):
        confusion = likeliest_confusion(pairs, proba)
        shares = (np.einsum("ik->k", proba) + _TINY) / len(proba)

        log_joint = rows @ np.log(confusion).reshape(-1, classes)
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
    return proba
