"""The flip model's likelihood, and Laplace's method for it at one overall rate.

Row i has the clean label k with probability s_ik = softmax_k(w . scores_ik + b_k). That label flips
at the rate r_k, and then becomes j with probability d_kj. So the given label y_i has probability

    sum over k of s_ik T[k, y_i],    where T[k, k] = 1 - r_k and T[k, j] = r_k d_kj.

The odds r_k / (1 - r_k) are proportional to exp(spread * u_k), and their mean over the given labels
is the odds of the overall rate. With a spread of 0, every class flips at that rate.

The parameters are (log w, b, u), with independent normal priors. Positive weights matter: leaving a
row out moves a score slightly against its label, and a negative weight could read the label back.

At a fixed overall rate, Newton's method finds the mode of those parameters. With H the curvature of
the log posterior there, in units of the prior's deviations, Laplace's method gives

    log evidence = log likelihood - |distance from the prior's mean|^2 / 2 - log det(H) / 2.

In this module, `before` is s, and `after` is the same probability once y_i has been seen. Both are
arrays of classes by rows. A `point` is the vector (log w, b, u), and u is called the `effects`.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from bayesnoise._base.types import Floats, Ints

# For scores that span about 1: the prior median of the sum of the weights, and the prior deviations
# of each log weight and of each offset.
TOTAL_WEIGHT = 4.0
LOG_WEIGHT_SD = 1.5
OFFSET_SD = 2.0
# Each u is standard normal, since the spread sets its scale.
_EFFECT_SD = 1.0

# Newton's method is cubic in the parameters, so further classes have b = 0 and the overall rate.
_MOST_FREE_CLASSES = 100
# A few steps are usual. This many, or halving one to this length, ends a search that is stuck.
_MOST_STEPS = 40
_SHORTEST_STEP = 1e-6
# Newton's last step is taken on trust, once it expects to gain less than half the tolerance in log
# density. The tolerance grows with the rows, as the density becomes normal.
_LEAST_TOLERANCE = 0.03
_MOST_TOLERANCE = 1.0
_ROWS_AT_TOLERANCE_1 = 10_000
# Log odds stop here. Rows keep their order far into the tail, and no probability is exactly 0.
_LEAST_LOG_ODDS = -300


@dataclass(frozen=True, eq=False)
class Mode:
    """The most probable parameters at one overall rate, and the normal approximation there.

    `class_scatter` times standard normal numbers is a draw of u, less its mode. `shares` holds the
    expected share of each clean class.
    """

    rate: float
    point: Floats
    log_likelihood: float
    log_evidence: float
    class_scatter: Floats
    shares: Floats


@dataclass(frozen=True, eq=False)
class _Visit:
    """A point that Newton's method has tried. The log posterior lacks its constant."""

    point: Floats
    log_likelihood: float
    log_posterior: float
    before: Floats
    after: Floats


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
        commonest_first = np.argsort(-self.label_shares, kind="stable")
        return np.sort(commonest_first[:_MOST_FREE_CLASSES])

    def prior(self) -> tuple[Floats, Floats]:
        """Return the prior means and deviations of (log w, b, u)."""
        n_voters = len(self.scores)
        sizes = [n_voters, len(self.free), len(self.free)]
        means = np.repeat([np.log(TOTAL_WEIGHT / n_voters), 0.0, 0.0], sizes)
        deviations = np.repeat([LOG_WEIGHT_SD, OFFSET_SD, _EFFECT_SD], sizes)
        return means, deviations

    def split(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        """Return w, the b of every class, and the u of the free classes."""
        n_voters, n_classes, _ = self.scores.shape
        weights = np.exp(point[:n_voters])
        free_offsets, effects = np.split(point[n_voters:], 2)
        offsets = np.zeros(n_classes)
        offsets[self.free] = free_offsets
        return weights, offsets, effects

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

        def visit(point: Floats) -> _Visit:
            log_likelihood, before, after = self.evaluate(rate, point)
            distances = (point - means) / deviations
            log_posterior = log_likelihood - np.sum(distances**2) / 2
            return _Visit(point, log_likelihood, log_posterior, before, after)

        by_rows = len(self.labels) / _ROWS_AT_TOLERANCE_1
        tolerance = np.clip(by_rows, _LEAST_TOLERANCE, _MOST_TOLERANCE)
        here = visit(start)
        point = start
        for _ in range(_MOST_STEPS):
            gradient, information = self.derivatives(rate, point, here.before, here.after)
            root, log_determinant = _covariance_root(information, deviations)
            log_evidence = here.log_posterior - log_determinant / 2

            # Along the columns of `root` the curvature is 1, so Newton's step is the slope itself.
            prior_gradient = (means - point) / deviations**2
            slope = (gradient + prior_gradient) @ root
            expected_gain = float(slope @ slope) / 2
            step = root @ slope
            # No parameter moves by more than its prior's deviation.
            step /= max(1.0, np.abs(step / deviations).max())
            if 2 * expected_gain < max(tolerance, _LEAST_TOLERANCE * (peak - log_evidence)):
                point = point + step
                log_evidence += expected_gain
                break

            there = visit(point + step)
            while there.log_posterior < here.log_posterior and np.abs(step).max() > _SHORTEST_STEP:
                step /= 2
                there = visit(point + step)
            here = there
            point = there.point

        # The last rows of `root` belong to u. A square matrix with the same product serves as well.
        effects_root = root[-len(self.free) :]
        class_scatter = np.linalg.qr(effects_root.T, mode="r").T
        shares = here.after.mean(axis=1)
        return Mode(rate, point, here.log_likelihood, log_evidence, class_scatter, shares)

    def evaluate(self, rate: float, point: Floats) -> tuple[float, Floats, Floats]:
        """Return the log likelihood, and the clean labels' probabilities before and after y."""
        weights, offsets, effects = self.split(point)
        before = clean_odds(self.scores, weights, offsets)
        before *= 1 / before.sum(axis=0)
        confusion = confusion_matrix(self.class_rates(rate, effects), self.destinations)
        # Bayes' rule: after_ki is proportional to T[k, y_i] s_ik.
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
        w, b, r = self._blocks
        wb = slice(w.start, b.stop)
        gradient = np.zeros(len(point))
        # Only the upper triangle is filled at first.
        information = np.zeros((len(point), len(point)))

        # In (w, b), a clean label's statistic f is its scores and an indicator for each class. The
        # gradient is the change in E[f] on seeing y, and the information is the fall in
        # Cov[f] = E[f f'] - E[f] E[f]'.
        means_before = self._means(before)
        means_after = self._means(after)
        gradient[wb] = means_after.sum(axis=1) - means_before.sum(axis=1)
        information[wb, wb] = means_after @ means_after.T - means_before @ means_before.T
        # The rise in E[f f'], block by block.
        weighted_scores = self.scores * (after - before)
        information[w, w] -= np.tensordot(weighted_scores, self.scores, ([1, 2], [1, 2]))
        information[w, b] -= weighted_scores.sum(axis=2)[:, self.free]
        information[b, b] -= np.diag(gradient[b])

        if self.spread:
            # In logit r_k, the statistic g is the indicator of class k times (flipped - r_k).
            rates = self.class_rates(rate, effects)[self.free]
            residuals = self._flipped - rates[:, None]
            class_after = means_after[b]
            means_of_g = class_after * residuals
            gradient[r] = means_of_g.sum(axis=1)
            # Between f and g, the information is -Cov[f, g] after y.
            information[wb, r] = means_after @ means_of_g.T
            information[w, r] -= np.einsum("vkn,kn->vk", self._free_scores, means_of_g)
            information[b, r] -= np.diag(gradient[r])
            # Known clean labels would give a binomial's information, of which Cov[g] is lost.
            binomial = class_after.sum(axis=1) * rates * (1 - rates)
            squares_of_g = np.einsum("kn,kn->k", means_of_g, residuals)
            information[r, r] = means_of_g @ means_of_g.T + np.diag(binomial - squares_of_g)

        information = np.triu(information) + np.triu(information, 1).T
        return self._change_variables(gradient, information, weights, effects)

    def _change_variables(
        self, gradient: Floats, information: Floats, weights: Floats, effects: Floats
    ) -> tuple[Floats, Floats]:
        """Turn derivatives in (w, b, logit r) into those in (log w, b, u), by the chain rule."""
        w, _, r = self._blocks
        # logit r_k = logit rate + spread u_k - log(mean odds), and that mean has these parts.
        parts = self.label_shares[self.free] * np.exp(self.spread * effects)
        parts /= parts.sum()
        jacobian = np.eye(len(gradient))
        jacobian[w, w] = np.diag(weights)
        jacobian[r, r] = self.spread * (np.eye(len(parts)) - parts)
        information = jacobian.T @ information @ jacobian

        # The change of variables is curved, which adds the gradient times its second derivatives.
        information[w, w] -= np.diag(gradient[w] * weights)
        curvature = self.spread**2 * (np.diag(parts) - np.outer(parts, parts))
        information[r, r] += gradient[r].sum() * curvature
        return gradient @ jacobian, information

    @cached_property
    def _blocks(self) -> tuple[slice, slice, slice]:
        """Where the weights, the offsets and the classes' rates lie in a point or a gradient."""
        first_offset = len(self.scores)
        first_rate = first_offset + len(self.free)
        return slice(0, first_offset), slice(first_offset, first_rate), slice(first_rate, None)

    @cached_property
    def _flipped(self) -> Floats:
        """For each free class and row, 1 if that clean label would have had to flip."""
        return (self.free[:, None] != self.labels).astype(float)

    @cached_property
    def _free_scores(self) -> Floats:
        return self.scores.take(self.free, axis=1)

    def _means(self, probabilities: Floats) -> Floats:
        """Return E[f] for each row: its expected scores, above its free classes' probabilities."""
        w, b, _ = self._blocks
        means = np.empty((b.stop, len(self.labels)))
        np.einsum("vkn,kn->vn", self.scores, probabilities, out=means[w])
        # No position is out of range, but in any other mode NumPy would write through a buffer.
        probabilities.take(self.free, axis=0, out=means[b], mode="clip")
        return means


def _covariance_root(information: Floats, deviations: Floats) -> tuple[Floats, float]:
    """Return R such that R R' is the normal approximation's covariance, and log det(H)."""
    scaled = information * np.outer(deviations, deviations)
    curvatures, axes = np.linalg.eigh(scaled)
    # In units of its deviations, the prior adds 1 to each curvature. A mixture's log likelihood is
    # not concave, and where it curves upwards only the prior counts.
    curvatures = 1 + np.maximum(curvatures, 0)
    root = deviations[:, None] * axes / np.sqrt(curvatures)
    return root, np.log(curvatures).sum()


def clean_odds(scores: Floats, weights: Floats, offsets: Floats) -> Floats:
    """Return s over each row's largest s, as classes by rows, for voters by classes by rows."""
    log_odds = np.einsum("v,vkn->kn", weights, scores, order="C")
    log_odds += offsets[:, None]
    log_odds -= log_odds.max(axis=0)
    log_odds.clip(_LEAST_LOG_ODDS, 0, out=log_odds)
    return np.exp(log_odds, out=log_odds)


def confusion_matrix(rates: Floats, destinations: Floats) -> Floats:
    """Return T from r and d, or a stack of T from stacks of them."""
    rates = rates[..., None]
    return (1 - rates) * np.eye(destinations.shape[-1]) + rates * destinations
