"""Dawid and Skene's model by an EM that no row can use to confirm itself.

With q_i the probabilities of row i's true class, and v_i its vote shares, each step counts

    n_j[k, l]  =  sum of (q_ik + a v_ik) over the rows where annotator j said l  +  m theta_0[k, l]

where a is the *anchor*, theta_0 is the whole crowd's matrix against the vote, and m is 4 labels,
which fade as j gives more of its own. The 4 - m that have faded come back as labels that are right
as often as j is over all the classes. With K classes, the errors in each n_j[k, .] keep their sum,
but are spread as if 2 (K - 2) of the crowd's errors were among them. Then

    q_ik  is proportional to  pi_ik prod_j n_j[k, l_ij] / sum_l n_j[k, l]

with row i's own q left out of the counts. The prior pi_i holds the class shares or, given a model's
probabilities p, is softmax(t log p_i + c), with t and c fitted to q.

A row's only label cannot show an error, so it counts only as far as p is trusted. A voice that only
gives one class, as a keyword rule does, speaks by where it abstains: its count is divided by all
the rows of the class, and not by those that it labelled.

EM crawls where the labels say little. So after every two steps it leaps to where they are heading
(SQUAREM: Varadhan and Roland, 2008).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from bayesnoise._base.types import Floats
from bayesnoise._real_labels.annotators.dawid_skene import (
    confusion_counts,
    given_truth,
    plain_prior,
)
from bayesnoise._real_labels.annotators.voices import Voices

# EM stops when no count has more than this share of its standard error to go. A refit moves each
# count by a standard error or more, so it may stop sooner.
_TOLERANCE = 0.03
_REFIT_TOLERANCE = 0.3
_MOST_LEAPS = 50
# The crowd's matrix is worth so many labels to a new voice, and half as much after so many labels
# of each class. In a count that is mostly inferred, EM multiplies a pseudo-label many times over,
# and it would bias a busy expert or a rare class.
_POOLED_LABELS = 4
_FADING_LABELS = 50
# Right labels added to the crowd's own prior. Where no two labels meet, it is then taken to be 80%
# right on two classes. At the plain prior's 67%, a few unlucky checks would overturn good labels.
_BENEFIT_OF_DOUBT = 2
# Which wrong label a voice gives borrows this many of the crowd's errors for each class beyond two.
_POOLED_ERRORS = 2
# One leap stands for at most this many steps.
_LONGEST_STRIDE = 200
# The deviations of the normal priors on t, around 1, and on c, around 0.
_SLOPE_SD = 0.5
_SHIFT_SD = 1.0
# A model errs on the rows that annotators find hard, which EM would take for a reason to sharpen it
# further, however many rows there are. So the prior on t grows with the rows.
_SLOPE_PRECISION_PER_ROW = 0.1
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
    slowness : float
        The longest stride that EM called for. It is large where the labels say little.
    """

    proba: Floats
    log_prior: Floats
    log_likelihood: Floats
    confusion: Floats
    support: Floats
    shares: Floats
    line: Floats
    slowness: float = 1.0


@dataclass(frozen=True, eq=False)
class AnchoredModel:
    """The labels with log p, if there is a model, the `vote` v and the `anchor` a.

    `trust` is how far the model counts as a second opinion, from 0 to 1. `lean` is a refit's weight
    for each cell of the voices' own pseudo-labels.
    """

    voices: Voices
    log_model: Floats | None
    vote: Floats
    anchor: float
    trust: float = 1.0
    lean: Floats | float = 1.0

    def fit(self) -> Fit:
        """Run EM from the vote, with t = 1 and c = 0."""
        line = np.eye(self.voices.classes + 1)[0]
        return self._climb(self.vote, line, self._counted, _TOLERANCE)

    def refit(self, fit: Fit, rng: np.random.Generator) -> Fit:
        """Run EM on from `fit`, with an exponential weight for every row: a Bayesian bootstrap."""
        weights = rng.gamma(self.voices.rows) / self.voices.rows
        # The first moves hide a slow one, which is what carries a refit furthest.
        tolerance = _REFIT_TOLERANCE / np.sqrt(fit.slowness)
        # The pseudo-labels are reweighted too. Annotators tend to lean one way, so all alike.
        typical = _POOLED_LABELS * given_truth(self._crowd)
        other = replace(self, lean=rng.gamma(typical) / typical)
        return other._climb(fit.proba, fit.line, self._counted * weights, tolerance)

    def _climb(self, proba: Floats, line: Floats, weights: Floats, tolerance: float) -> Fit:
        slowness = 1.0
        for leap in range(_MOST_LEAPS):
            first = self._step(proba, line, weights)
            second = self._step(first.proba, first.line, weights)
            move = first.proba - proba
            change = second.proba - first.proba - move
            # If each move is f times the last, this is 1 / (1 - f): the moves to come, in all.
            stride = self._length(move) / max(self._length(change), np.finfo(float).eps)
            stride = np.clip(stride, 1, _LONGEST_STRIDE)
            slowness = max(slowness, stride)
            if stride * np.abs(_roots(second) - _roots(first)).max() < tolerance:
                break
            stride = min(stride, 2**leap)  # The first moves are too far out to be geometric.
            ahead = np.maximum(proba + 2 * stride * move + stride**2 * change, second.proba / 2)
            settled = self._step(ahead / ahead.sum(axis=1, keepdims=True), second.line, weights)
            proba = settled.proba
            line = settled.line
        return replace(second, slowness=slowness)

    def _step(self, proba: Floats, line: Floats, weights: Floats) -> Fit:
        """Take one step of EM. `weights` is what a row of each pattern counts for."""
        from bayesnoise._real_labels.annotators.kernels import log_likelihoods

        labels = self.voices.labels
        classes = self.voices.classes
        rows = (weights * self.voices.rows)[:, None]
        members = rows * (proba + self.anchor * self.vote)
        sizes = 1 + members.sum(axis=0)
        seen = confusion_counts(labels.T, members) + self._pseudo_labels
        said, kept = self._spread_errors(seen + self._own_labels(seen))
        labelled = np.einsum("jlk->jk", said)
        support = np.where(self.voices.abstains[:, None], sizes + _POOLED_LABELS, labelled)

        own = weights[:, None] * proba
        chances = np.repeat(support, classes, axis=0)
        counts = (said.reshape(-1, classes), kept.reshape(-1, classes), chances)
        log_likelihood = log_likelihoods(labels.indptr, labels.indices, labels.data, *counts, own)
        if self.log_model is None:
            # A floor, since one row added to each class would inflate a rare one many times over.
            log_prior = np.log(np.maximum(members.sum(axis=0) - own, 1))
        else:
            line = _improve_line(line, self.log_model, proba, rows)
            log_prior = line[0] * self.log_model + line[1:]

        proba = softmax(log_prior + log_likelihood, axis=1)
        confusion = said / support[:, None]
        return Fit(proba, log_prior, log_likelihood, confusion, support, sizes / sizes.sum(), line)

    def _own_labels(self, seen: Floats) -> Floats:
        """Return pseudo-labels that are right as often as the voice is over all the classes.

        Without them, a rare class can hardly be told from a commoner one that is often missed.
        """
        accuracy = (np.einsum("jkk->j", seen) / np.einsum("jlk->j", seen))[:, None, None]
        matrix = accuracy * np.eye(self.voices.classes) + (1 - accuracy) * self._crowds_errors
        strength = _POOLED_LABELS * (1 - self._newness) * ~self.voices.abstains
        return strength[:, None, None] * matrix * self.lean

    def _spread_errors(self, said: Floats) -> tuple[Floats, Floats]:
        """Return counts whose wrong labels are spread more as the crowd's are, and the share kept.

        With many classes most cells are empty, and one such cell would veto a row's true class.
        """
        classes = self.voices.classes
        is_error = ~np.eye(classes, dtype=bool)
        errors = np.einsum("jlk,lk->jk", said, is_error)[:, None]
        borrowed = _POOLED_ERRORS * max(classes - 2, 0) * ~self.voices.abstains[:, None, None]
        moved = is_error * (borrowed / (errors + borrowed + np.finfo(float).tiny))
        return said + moved * (errors * self._crowds_errors - said), 1 - moved

    def _length(self, move: Floats) -> float:
        return float(np.sqrt(np.einsum("i,ik,ik->", self.voices.rows, move, move)))

    @cached_property
    def _counted(self) -> Floats:
        """How far each pattern has a second opinion, from a voice or a model, from 0 to 1."""
        model = 0.0 if self.log_model is None else self.trust
        return np.clip(np.diff(self.voices.present.indptr) + model - 1, 0, 1)

    @cached_property
    def _crowd(self) -> Floats:
        """The whole crowd's counts against the vote, with their prior."""
        members = (self._counted * self.voices.rows)[:, None] * self.vote
        crowd = confusion_counts(self.voices.labels.T, members).sum(axis=0)
        crowd += plain_prior(self.voices.classes) + _BENEFIT_OF_DOUBT * np.eye(self.voices.classes)
        return crowd

    @cached_property
    def _crowds_errors(self) -> Floats:
        """The chance of each wrong label, given the true class and that the label is wrong."""
        errors = (self._crowd + 1) * (1 - np.eye(self.voices.classes))
        return given_truth(errors + np.finfo(float).tiny)

    @cached_property
    def _pseudo_labels(self) -> Floats:
        crowd = self._crowd
        # Divided by the rows of the class, a count stands for P(true | given), not the reverse.
        abstains = self.voices.abstains[:, None, None]
        centre = np.where(abstains, given_truth(crowd.T).T, given_truth(crowd))
        return _POOLED_LABELS * self._newness[:, None, None] * centre

    @cached_property
    def _newness(self) -> Floats:
        """1 for a voice with no counted label, falling to 0 as it gives more."""
        per_class = (self._counted * self.voices.rows) @ self.voices.present / self.voices.classes
        return 1 / (1 + per_class / _FADING_LABELS)


def _roots(fit: Fit) -> Floats:
    """Return twice the root of each count, which has a standard error of about 1."""
    return 2 * np.sqrt(fit.confusion * fit.support[:, None])


def _improve_line(line: Floats, log_model: Floats, proba: Floats, rows: Floats) -> Floats:
    """Take a Newton step for (t, c), in the regression of `proba` on log p."""
    classes = log_model.shape[1]
    fitted = softmax(line[0] * log_model + line[1:], axis=1)
    centred = log_model - (fitted * log_model).sum(axis=1, keepdims=True)
    residual = rows * (proba - fitted)
    expected = rows * fitted

    precision = np.append(_SLOPE_SD, np.full(classes, _SHIFT_SD)) ** -2
    precision[0] += _SLOPE_PRECISION_PER_ROW * rows.sum()
    gradient = np.append((residual * centred).sum(), residual.sum(axis=0))
    gradient -= precision * (line - np.eye(classes + 1)[0])
    slope = (expected * centred**2).sum()
    cross = (expected * centred).sum(axis=0)
    shift = np.diag(expected.sum(axis=0)) - expected.T @ fitted
    information = np.block([[slope, cross], [cross[:, None], shift]]) + np.diag(precision)

    move = np.linalg.solve(information, gradient)
    return line + move / max(1, np.abs(move).max() / _LONGEST_MOVE)
