"""Dawid and Skene's model by an EM that no row can use to confirm itself.

With q_i the probabilities of row i's true class, and v_i its vote shares, each step counts

    n_j[k, l]  =  sum of (q_ik + a v_ik) over the rows where annotator j said l  +  3 theta_0[k, l]

where theta_0 is the whole crowd's matrix, and a is the *anchor* to the vote. Then

    q_ik  is proportional to  pi_ik prod_j n_j[k, l_ij] / sum_l n_j[k, l]

with row i's own q left out of the counts. The prior pi_i holds the class shares or, given a model's
probabilities p, is softmax(t log p_i + c), with t and c fitted to q.

A row's only label cannot show an error, so without p it is not counted. A voice that only gives one
class, as a keyword rule does, speaks by where it abstains: its count is divided by all the rows of
the class, and not by those that it labelled.

EM crawls where the labels say little. So after every two steps it leaps to where they are heading
(SQUAREM: Varadhan and Roland, 2008).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from bayesnoise._base.types import Floats
from bayesnoise._real_labels.annotators.dawid_skene import (
    PRIOR_LABELS,
    confusion_counts,
    given_truth,
    plain_prior,
)
from bayesnoise._real_labels.annotators.voices import Voices

# EM stops when no count has more than this share of its standard error to go, or after these leaps.
_TOLERANCE = 0.03
_MAX_LEAPS = 50
# One leap stands for at most this many steps.
_LONGEST_STRIDE = 200
# The deviations of the normal priors on t, around 1, and on c, around 0.
_SLOPE_SD = 0.5
_SHIFT_SD = 1.0
# Newton's method can overshoot from afar, so neither t nor c moves by more than this in a step.
_LONGEST_MOVE = 0.5


@dataclass(frozen=True, eq=False)
class Fit:
    """Where EM stopped. Its rows are the patterns of `Voices`.

    Attributes
    ----------
    proba, log_prior, log_likelihood : ndarray of shape (rows, classes)
        q, and the logarithms of its two factors, each up to a constant of the row.
    confusion : ndarray of shape (voices, classes, classes)
        The chance of each given label (second axis) under each true class (last axis).
    support : ndarray of shape (voices, classes)
        The count behind each column of `confusion`.
    shares : ndarray
        The class shares of the counted rows.
    line : ndarray
        t, then c.
    """

    proba: Floats
    log_prior: Floats
    log_likelihood: Floats
    confusion: Floats
    support: Floats
    shares: Floats
    line: Floats


def fit_anchored(
    voices: Voices,
    log_model: Floats | None,
    start: Floats,
    anchor: Floats | float = 0.0,
    weights: Floats | float = 1.0,
    line: Floats | None = None,
    tolerance: float = _TOLERANCE,
) -> Fit:
    """Run EM from the probabilities `start`, and from `line`, or else from t = 1 and c = 0.

    `log_model` is log p, `anchor` is a v, and `weights` is what each row of a pattern counts for.
    """
    counted = (np.diff(voices.present.indptr) + (log_model is not None)) > 1
    line = np.eye(voices.classes + 1)[0] if line is None else line
    step = _Step(voices, log_model, anchor, (counted * weights)[:, None], line)
    # NumPy reduces over a few classes far faster when each has its own stretch of memory.
    fit = step(np.asfortranarray(start))
    for cycle in range(_MAX_LEAPS):
        second = step(fit.proba)
        third = step(second.proba)
        first_move = second.proba - fit.proba
        change = third.proba - second.proba - first_move
        # If each move is f times the last, this is 1 / (1 - f): the moves to come, in all.
        stride = _length(first_move, voices) / max(_length(change, voices), np.finfo(float).eps)
        stride = np.clip(stride, 1, _LONGEST_STRIDE)
        if stride * np.abs(_roots(third) - _roots(second)).max() < tolerance:
            break
        stride = min(stride, 2**cycle)  # The first moves are too far out to be geometric.
        ahead = fit.proba + 2 * stride * first_move + stride**2 * change
        ahead = np.maximum(ahead, third.proba / 2)
        fit = step(ahead / ahead.sum(axis=1, keepdims=True))
    return third


def _length(move: Floats, voices: Voices) -> float:
    return float(np.sqrt(np.einsum("i,ik,ik->", voices.rows, move, move)))


def _roots(fit: Fit) -> Floats:
    """Return twice the root of each count, which has a standard error of about 1."""
    return 2 * np.sqrt(fit.confusion * fit.support[:, None])


@dataclass
class _Step:
    """One step of EM. `each` is what a row of each pattern counts for, as a column."""

    voices: Voices
    log_model: Floats | None
    anchor: Floats | float
    each: Floats
    line: Floats

    def __call__(self, proba: Floats) -> Fit:
        from bayesnoise._real_labels.annotators.kernels import log_likelihoods

        labels = self.voices.labels
        rows = self.each * self.voices.rows[:, None]
        members = rows * (proba + self.anchor)
        sizes = 1 + members.sum(axis=0)
        said, chances = _smooth(self.voices, confusion_counts(labels.T, members), sizes)

        own = self.each * proba
        counts = (said.reshape(-1, len(sizes)), chances.reshape(-1, len(sizes)))
        log_likelihood = log_likelihoods(labels.indptr, labels.indices, labels.data, *counts, own)
        if self.log_model is None:
            log_prior = np.log(sizes - own)
        else:
            self.line = _improve_line(self.line, self.log_model, proba, rows)
            log_prior = self.line[0] * self.log_model + self.line[1:]

        proba = softmax(log_prior + log_likelihood, axis=1)
        confusion = said / chances
        shares = sizes / sizes.sum()
        return Fit(proba, log_prior, log_likelihood, confusion, chances[:, 0], shares, self.line)


def _smooth(voices: Voices, counts: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Return the counts with the crowd's pseudo-labels, and what to divide each by."""
    crowd = counts.sum(axis=0) + plain_prior(voices.classes)
    abstains = voices.abstains[:, None, None]
    # Divided by the rows of the class, a count stands for P(true | given), not P(given | true).
    centre = np.where(abstains, given_truth(crowd.T).T, given_truth(crowd))
    said = counts + PRIOR_LABELS * centre
    labelled = np.einsum("jlk->jk", said)[:, None]
    chances = np.where(abstains, sizes + PRIOR_LABELS, labelled)
    return said, np.repeat(chances, voices.classes, axis=1)


def _improve_line(line: Floats, log_model: Floats, proba: Floats, rows: Floats) -> Floats:
    """Take a Newton step for (t, c), in the regression of `proba` on log p."""
    classes = log_model.shape[1]
    fitted = softmax(line[0] * log_model + line[1:], axis=1)
    centred = log_model - (fitted * log_model).sum(axis=1, keepdims=True)
    residual = rows * (proba - fitted)
    expected = rows * fitted

    precision = np.append(_SLOPE_SD, np.full(classes, _SHIFT_SD)) ** -2
    gradient = np.append((residual * centred).sum(), residual.sum(axis=0))
    gradient -= precision * (line - np.eye(classes + 1)[0])
    slope = (expected * centred**2).sum()
    cross = (expected * centred).sum(axis=0)
    shift = np.diag(expected.sum(axis=0)) - expected.T @ fitted
    information = np.block([[slope, cross], [cross[:, None], shift]]) + np.diag(precision)

    move = np.linalg.solve(information, gradient)
    return line + move / max(1, np.abs(move).max() / _LONGEST_MOVE)
