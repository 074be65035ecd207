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
# Newton's method stops when it expects to gain less than half of this in log density.
_TOLERANCE = 0.03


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
            if slope @ slope < _TOLERANCE * max(1.0, peak - log_evidence):
                break
            step = root @ slope
            step /= max(1.0, np.abs(step / deviations).max())
            while (trial := evaluate(point + step))[0] < value and np.abs(step).max() > 1e-6:
                step /= 2
            point = point + step
            value, log_likelihood, before, after = trial
        scatter = np.linalg.qr(root[-len(self.free) :].T, mode="r").T
        return Mode(rate, point, log_likelihood, log_evidence, scatter, after.mean(axis=1))

    def evaluate(self, rate: float, point: Floats) -> tuple[float, Floats, Floats]:
        """Return the log likelihood, and the clean labels' probabilities before and after y."""
        weights, offsets, effects = self.split(point)
        before = softmax_of_scores(self.scores, weights, offsets)
        confusion = confusion_matrix(self.class_rates(rate, effects), self.destinations)
        after = before * confusion.take(self.labels, axis=1)
        likelihoods = after.sum(axis=0)
        after /= likelihoods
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
        rates = self.class_rates(rate, effects)[free]
        rate_slopes = (free[:, None] != self.labels) - rates[:, None]
        total_before, covariance_before = _moments(self.scores, before, free)
        gradient, covariance_after = _moments(self.scores, after, free, rate_slopes)

        last = voters + len(free)
        gradient[:last] -= total_before
        information = -covariance_after
        information[:last, :last] += covariance_before
        information[last:, last:] += np.diag(after.sum(axis=1)[free] * rates * (1 - rates))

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


def softmax_of_scores(scores: Floats, weights: Floats, offsets: Floats) -> Floats:
    """Return s as classes by rows, for scores of shape (voters, classes, rows)."""
    odds = np.einsum("v,vkn->kn", weights, scores, order="C")
    odds += offsets[:, None]
    odds -= odds.max(axis=0)
    # Rows keep their order far into the tail, and no probability is exactly 0.
    np.exp(np.maximum(odds, -300, out=odds), out=odds)
    odds /= odds.sum(axis=0)
    return odds


def confusion_matrix(rates: Floats, destinations: Floats) -> Floats:
    """Return T from r and d, or a stack of T from stacks of them."""
    rates = rates[..., None]
    return (1 - rates) * np.eye(destinations.shape[-1]) + rates * destinations


def _moments(
    scores: Floats, probabilities: Floats, free: Ints, rate_slopes: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return the mean and covariance of a vector f over each row's clean label, summed over rows.

    For the clean label k, f holds the scores of class k, an indicator for each `free` class and,
    if `rate_slopes` are given, those indicators times their classes' slopes.
    """
    voters, by_class = len(scores), [probabilities[free]]
    if rate_slopes is not None:
        by_class.append(by_class[0] * rate_slopes)
    weighted = scores * probabilities
    means = np.concatenate([weighted.sum(axis=1), *by_class])
    totals = means.sum(axis=1)

    # The upper triangle of the sum of E[f f']. Indicators of different classes multiply to 0.
    products = np.zeros((len(means), len(means)))
    offsets = voters + np.arange(len(free))
    products[:voters, :voters] = weighted.reshape(voters, -1) @ scores.reshape(voters, -1).T
    products[:voters, offsets] = weighted.sum(axis=2)[:, free]
    products[offsets, offsets] = totals[offsets]
    if rate_slopes is not None:
        rates = offsets + len(free)
        products[:voters, rates] = np.einsum("vkn,kn->vk", weighted[:, free], rate_slopes)
        products[offsets, rates] = totals[rates]
        products[rates, rates] = np.einsum("kn,kn->k", by_class[1], rate_slopes)
    return totals, np.triu(products) + np.triu(products, 1).T - means @ means.T
