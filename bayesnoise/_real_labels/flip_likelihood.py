"""The flip model's likelihood, and Laplace's method for it at one overall rate.

Row i has the clean label k with probability s_ik = softmax_k(w . scores_ik + b_k). That label flips
at the rate r_k, and then becomes j with probability d_kj. So the given label y_i has probability

    sum over k of s_ik T[k, y_i],    where T[k, k] = 1 - r_k and T[k, j] = r_k d_kj.

The odds r_k / (1 - r_k) are proportional to exp(spread * u_k), and their mean over the given labels
is the odds of the overall rate. With a spread of 0, every class flips at that rate.

The parameters are (log w, b, u), with independent normal priors. Positive weights matter: leaving a
row out moves a score slightly against its label, and a negative weight could read the label back.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from bayesnoise._base.types import Floats, Ints

# For scores that span about 1: the prior median of the sum of the weights, and the prior deviations
# of each log weight and of each offset.
TOTAL_WEIGHT, LOG_WEIGHT_SD, OFFSET_SD = 4.0, 1.5, 2.0

# Newton's method is cubic in the parameters, so further classes have b = 0 and the overall rate.
_MOST_FREE_CLASSES = 100
_MOST_STEPS = 40
# Newton's last step is taken on trust, once it expects to gain less than half the tolerance in log
# density. The tolerance grows with the rows, as the density becomes normal.
_LEAST_TOLERANCE, _MOST_TOLERANCE, _ROWS_AT_TOLERANCE_1 = 0.03, 1.0, 10_000


@dataclass(frozen=True, eq=False)
class Mode:
    """The most probable parameters at one overall rate, and the normal approximation there."""

    rate: float
    point: Floats
    log_likelihood: float
    log_evidence: float
    # These columns times standard normal numbers are a draw of u, less its mode.
    class_scatter: Floats
    shares: Floats


@dataclass(frozen=True, eq=False)
class FlipLikelihood:
    """The data and the fixed parts of the model.

    `scores` is voters by classes by rows, so that sums over a few classes run along whole rows of
    memory. `destinations` is d, with a diagonal of 0.
    """

    scores: Floats
    labels: Ints
    destinations: Floats
    spread: float

    @cached_property
    def label_shares(self) -> Floats:
        """Each given label's share of the rows."""
        return np.bincount(self.labels, minlength=len(self.destinations)) / len(self.labels)

    @cached_property
    def free(self) -> Ints:
        """The classes that have a b and a u of their own: the commonest."""
        return np.sort(np.argsort(-self.label_shares, kind="stable")[:_MOST_FREE_CLASSES])

    def prior(self) -> tuple[Floats, Floats]:
        """Return the prior means and deviations of (log w, b, u)."""
        voters = len(self.scores)
        sizes = [voters, len(self.free), len(self.free)]
        means = np.repeat([np.log(TOTAL_WEIGHT / voters), 0.0, 0.0], sizes)
        return means, np.repeat([LOG_WEIGHT_SD, OFFSET_SD, 1.0], sizes)

    def split(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        """Return w, the b of every class, and the u of the free classes."""
        voters, classes, _ = self.scores.shape
        offsets = np.zeros(classes)
        offsets[self.free], effects = np.split(point[voters:], 2)
        return np.exp(point[:voters]), offsets, effects

    def class_rates(self, rate: float | Floats, effects: Floats) -> Floats:
        """Return r for one overall rate and its u, or for a column of rates and a row of u each."""
        odds = np.exp(self.spread * effects)
        mean_odds = np.average(odds, axis=-1, weights=self.label_shares[self.free], keepdims=True)
        log_ratios = np.zeros((*effects.shape[:-1], len(self.destinations)))
        log_ratios[..., self.free] = np.log(odds / mean_odds)
        return expit(logit(rate) + log_ratios)

    def mode(self, rate: float, start: Floats, peak: float = -np.inf) -> Mode:
        """Find the mode by Newton's method, and integrate the parameters out around it.

        A mode whose evidence is far below `peak` hardly counts, and is found less precisely.
        """
        means, deviations = self.prior()

        def evaluate(point: Floats) -> tuple[float, float, Floats, Floats]:
            log_likelihood, before, after = self.evaluate(rate, point)
            penalty = (((point - means) / deviations) ** 2).sum() / 2
            return log_likelihood - penalty, log_likelihood, before, after

        rows = len(self.labels)
        tolerance = np.clip(rows / _ROWS_AT_TOLERANCE_1, _LEAST_TOLERANCE, _MOST_TOLERANCE)
        point = start
        value, log_likelihood, before, after = evaluate(point)
        for _ in range(_MOST_STEPS):
            gradient, information = self.derivatives(rate, point, before, after)
            # In units of the prior's deviations, the prior adds 1 to each curvature. A mixture's
            # log likelihood is not concave, and where it curves upwards only the prior counts.
            curvatures, axes = np.linalg.eigh(information * np.outer(deviations, deviations))
            curvatures = 1 + np.maximum(curvatures, 0)
            root = deviations[:, None] * axes / np.sqrt(curvatures)
            slope = (gradient - (point - means) / deviations**2) @ root
            log_evidence = value - np.log(curvatures).sum() / 2
            step = root @ slope
            step /= max(1.0, np.abs(step / deviations).max())
            gain = slope @ slope / 2
            if 2 * gain < max(tolerance, _LEAST_TOLERANCE * (peak - log_evidence)):
                point, log_evidence = point + step, log_evidence + gain
                break
            while (trial := evaluate(point + step))[0] < value and np.abs(step).max() > 1e-6:
                step /= 2
            point = point + step
            value, log_likelihood, before, after = trial
        scatter = np.linalg.qr(root[-len(self.free) :].T, mode="r").T
        return Mode(rate, point, log_likelihood, log_evidence, scatter, after.mean(axis=1))

    def evaluate(self, rate: float, point: Floats) -> tuple[float, Floats, Floats]:
        """Return the log likelihood, and the clean labels' probabilities before and after y."""
        weights, offsets, effects = self.split(point)
        before = clean_odds(self.scores, weights, offsets)
        before *= 1 / before.sum(axis=0)
        confusion = confusion_matrix(self.class_rates(rate, effects), self.destinations)
        after = confusion.take(self.labels, axis=1)
        after *= before
        likelihoods = after.sum(axis=0)
        after *= 1 / likelihoods
        return float(np.log(likelihoods).sum()), before, after

    def derivatives(
        self, rate: float, point: Floats, before: Floats, after: Floats
    ) -> tuple[Floats, Floats]:
        """Return the log likelihood's gradient and information in (log w, b, u).

        They are found in (w, b, logit r). There the information is what the clean labels would
        give, less what is lost by not seeing them (Louis, "Finding the observed information matrix
        when using the EM algorithm").
        """
        weights, _, effects = self.split(point)
        voters, free = len(self.scores), self.free
        last = voters + len(free)
        gradient, information = np.zeros(len(point)), np.zeros((len(point), len(point)))

        # In (w, b), a clean label's statistic f is its scores and an indicator for each class. The
        # gradient is the change in E[f] on seeing y, and the information is the fall in Cov[f].
        change = after - before
        weighted = self.scores * change
        means_before, means_after = self._means(before), self._means(after)
        gradient[:last] = means_after.sum(axis=1) - means_before.sum(axis=1)
        information[:last, :last] = means_after @ means_after.T - means_before @ means_before.T
        information[:voters, :voters] -= np.tensordot(weighted, self.scores, ([1, 2], [1, 2]))
        information[:voters, voters:last] -= weighted.sum(axis=2)[:, free]
        information[voters:last, voters:last] -= np.diag(gradient[voters:last])

        if self.spread:
            # In logit r, the statistic is the class's indicator times (flipped - r).
            rates = self.class_rates(rate, effects)[free]
            slopes = self._flipped - rates[:, None]
            means = means_after[voters:] * slopes
            gradient[last:] = means.sum(axis=1)
            information[:last, last:] = means_after @ means.T
            information[:voters, last:] -= np.einsum("vkn,kn->vk", self._free_scores, means)
            information[voters:last, last:] -= np.diag(gradient[last:])
            seen = means_after[voters:].sum(axis=1) * rates * (1 - rates)
            squares = np.einsum("kn,kn->k", means, slopes)
            information[last:, last:] = means @ means.T + np.diag(seen - squares)
        information = np.triu(information) + np.triu(information, 1).T

        odds = self.label_shares[free] * np.exp(self.spread * effects)
        odds /= odds.sum()
        jacobian = np.diag(np.append(weights, np.ones(2 * len(free))))
        jacobian[last:, last:] = self.spread * (np.eye(len(free)) - odds)
        information = jacobian.T @ information @ jacobian
        # The change of variables is curved, which adds the gradient times its second derivatives.
        information[:voters, :voters] -= np.diag(gradient[:voters] * weights)
        curvature = self.spread**2 * (np.diag(odds) - np.outer(odds, odds))
        information[last:, last:] += gradient[last:].sum() * curvature
        return gradient @ jacobian, information

    @cached_property
    def _flipped(self) -> Floats:
        """For each free class and row, 1 if that clean label would have had to flip."""
        return (self.free[:, None] != self.labels).astype(float)

    @cached_property
    def _free_scores(self) -> Floats:
        return self.scores.take(self.free, axis=1)

    def _means(self, probabilities: Floats) -> Floats:
        """Return each row's expected scores, above its probabilities of the free classes."""
        voters = len(self.scores)
        means = np.empty((voters + len(self.free), len(self.labels)))
        np.einsum("vkn,kn->vn", self.scores, probabilities, out=means[:voters])
        probabilities.take(self.free, axis=0, out=means[voters:], mode="clip")
        return means


def clean_odds(scores: Floats, weights: Floats, offsets: Floats) -> Floats:
    """Return s over each row's largest s, as classes by rows, for voters by classes by rows."""
    odds = np.einsum("v,vkn->kn", weights, scores, order="C")
    odds += offsets[:, None]
    odds -= odds.max(axis=0)
    # Rows keep their order far into the tail, and no probability is exactly 0.
    odds.clip(-300, 0, out=odds)
    return np.exp(odds, out=odds)


def confusion_matrix(rates: Floats, destinations: Floats) -> Floats:
    """Return T from r and d, or a stack of T from stacks of them."""
    rates = rates[..., None]
    return (1 - rates) * np.eye(destinations.shape[-1]) + rates * destinations
