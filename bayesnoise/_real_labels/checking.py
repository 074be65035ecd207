"""What a few checked rows say about all the others.

People and rules mislabel the hard rows, and a model trained on their labels repeats the mistakes.
So the features rank the wrong labels, but cannot count them. Checked rows calibrate the ranking.
Let s be a row's standardised suspicion and j its given label. Then

    logit P(the label is wrong) = (a + a_j) + (b + b_j) s + f(s),

where a_j and b_j let each class differ, and f is a smooth curve along the normal scores of s. The
number of wrong labels is the errors found plus the posterior predictive count among the other rows.
Nothing assumes that the noise ignores the features. The choice of rows may depend on s, on j and on
earlier checks, but not on anything else that tells whether a label is wrong.

The prior mixes a gradual relation, as with people's errors, and a sharp one, as with a rule's.
Without the second, many checks of top suspects would hold the curve up over the rows below them.

A wrong label's true class is k with probability proportional to p_k^g exp(c_jk), where p holds the
model's probabilities. The power g and the effects c are set to their posterior mode.

The probability of an error is evaluated at a few dozen knots along s for each class, and rows
interpolate between them. So an update takes little more than one pass over the rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit, ndtr, ndtri, softmax

from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.inputs import Checks
from bayesnoise._real_labels.logistic import LogisticMixture

# The priors are normal. The mean of a lies this far below the log odds of the model's average
# disagreement with the labels, of which some is overlap.
_LEVEL_BELOW, _SLOPE = 1.0, 1.1
# The prior probability of a gradual and of a sharp relation, and the deviations under each.
PRIOR_SHARES = (0.95, 0.05)
_LINE_SD, _CLASS_LINE_SD = [[2.2, 0.65], [4.0, 3.0]], [[0.8, 0.4], [2.5, 1.0]]
# The curve is a sum of Gaussian bumps. These are the broad and the narrow ones' numbers and widths.
_BUMP_COUNTS, _BUMP_WIDTHS, _BUMP_SD = (6, 14), (0.8, 0.35), [[0.5, 0.1], [2.5, 2.0]]
_POWER, _POWER_SD, _EFFECT_SD = 0.75, 0.3, 1.5
# The fit is cubic in the coefficients, so rarer classes than these have a_j = b_j = 0.
_MOST_OWN_LINES = 100

# Smaller probabilities than this say little more about a row.
_LEAST_PROBABILITY = 1e-4
_KNOT_LEVELS, _EVEN_KNOTS = ndtr(np.linspace(-3, 3, 21)), 13


@dataclass(frozen=True, eq=False)
class Suspicion:
    """Each row's suspicion, and the regression's features at the knots. No check changes these.

    Attributes
    ----------
    labels : ndarray of shape (rows,)
        The codes of the given labels.
    rankings : tuple of ndarray of shape (rows,)
        The flip model's probability of a flip, and 1 - P(given label).
    knot, fraction : ndarray of shape (rows,)
        The knot at or below each row, and how far the row lies towards the next.
    features, offsets : ndarray
        One row for each knot, class after class. The offsets are the prior mean log odds.
    deviations : ndarray of shape (2, features)
        The coefficients' deviations under each of the two priors.
    """

    labels: Ints
    rankings: tuple[Floats, Floats]
    knot: Ints
    fraction: Floats
    features: Floats
    offsets: Floats
    deviations: Floats

    @classmethod
    def of(cls, labels: Ints, probabilities: Floats, flip_probability: Floats) -> Suspicion:
        """Average the two rankings on a standardised scale, and place the knots.

        The flip model's ranking knows which classes flip. The plain one holds where that model
        has misjudged them.
        """
        rows, classes = probabilities.shape
        disagreement = 1 - probabilities[np.arange(rows), labels]
        rankings = (flip_probability, disagreement)
        by_flips, plain = (_standardised(_log_odds(ranking)) for ranking in rankings)
        score = _standardised(by_flips + plain)

        ordered = np.sort(score)
        even = np.linspace(ordered[0], ordered[-1] + 1e-6, _EVEN_KNOTS)
        knots = np.union1d(ordered[(_KNOT_LEVELS * rows).astype(int)], even)
        position = np.interp(score, knots, np.arange(len(knots)))
        below = position.astype(np.intp)

        mid_ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / 2
        normal_scores = ndtri((mid_ranks + 0.5) / (rows + 1))
        level = _log_odds(disagreement.mean()) - _LEVEL_BELOW
        sizes = np.bincount(labels, minlength=classes)
        features, deviations = _features(knots, normal_scores, sizes)
        return cls(
            labels,
            rankings,
            knot=labels * len(knots) + below,
            fraction=position - below,
            features=features,
            deviations=deviations,
            offsets=np.tile(level + _SLOPE * knots, classes),
        )

    def interpolate(self, at_knots: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Return the rows' values, from values with the knots on their last axis."""
        knot, fraction = self.knot[rows], self.fraction[rows]
        return at_knots[..., knot] * (1 - fraction) + at_knots[..., knot + 1] * fraction

    def rows_at_knots(self, rows: Ints | slice) -> Floats:
        """Share each row between its two knots, and return the total at each knot."""
        knot, fraction, size = self.knot[rows], self.fraction[rows], len(self.offsets)
        return np.bincount(knot, 1 - fraction, size) + np.bincount(knot + 1, fraction, size)


def _log_odds(probability: Floats | float) -> Floats:
    # Clipping would tie the most suspicious rows, whose order matters most.
    return logit(_LEAST_PROBABILITY + (1 - 2 * _LEAST_PROBABILITY) * probability)


def _standardised(values: Floats) -> Floats:
    # The floor keeps differences that are mere rounding from being blown up.
    return (values - values.mean()) / max(values.std(), 0.1)


def _features(scores: Floats, normal_scores: Floats, class_sizes: Ints) -> tuple[Floats, Floats]:
    """Return the features at each class's knots, and their coefficients' prior deviations."""
    line = np.column_stack([np.ones_like(scores), scores])
    centres = np.concatenate([np.linspace(-2, 2.5, count) for count in _BUMP_COUNTS])
    distances = (normal_scores[:, None] - centres) / np.repeat(_BUMP_WIDTHS, _BUMP_COUNTS)
    bumps = np.exp(-(distances**2) / 2)
    shared = np.tile(np.hstack([line, bumps]), (len(class_sizes), 1))
    commonest = np.argsort(-class_sizes, kind="stable")[:_MOST_OWN_LINES]
    own = np.kron(np.arange(len(class_sizes))[:, None] == commonest, line)
    bump_sd = np.repeat(_BUMP_SD, _BUMP_COUNTS, axis=1)
    own_sd = np.tile(_CLASS_LINE_SD, len(commonest))
    return np.hstack([shared, own]), np.hstack([_LINE_SD, bump_sd, own_sd])


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The posterior of which labels are wrong, given the checks."""

    suspicion: Suspicion
    checks: Checks
    posterior: LogisticMixture

    @classmethod
    def fit(cls, suspicion: Suspicion, checks: Checks, ignored: Ints | None = None) -> ErrorModel:
        """Regress "the label is wrong" on the checked rows. Without any, give the prior.

        The checks at the positions `ignored` settle their own rows, and say nothing of the others.
        """
        rows, wrong = checks.rows, checks.wrong(suspicion.labels)
        if ignored is not None:
            rows, wrong = np.delete(rows, ignored), np.delete(wrong, ignored)
        features = suspicion.interpolate(suspicion.features.T, rows).T
        offsets = suspicion.interpolate(suspicion.offsets, rows)
        posterior = LogisticMixture.fit(
            features, offsets, wrong, suspicion.deviations, PRIOR_SHARES
        )
        return cls(suspicion, checks, posterior)

    @cached_property
    def probability(self) -> Floats:
        """The probability that each label is wrong, which is 0 or 1 for a checked row."""
        suspicion = self.suspicion
        at_knots = self.posterior.probability(suspicion.features, suspicion.offsets)
        probability = suspicion.interpolate(at_knots)
        probability[self.checks.rows] = self.checks.wrong(suspicion.labels)
        return probability

    def draw_unseen_errors(self, classes: int, size: int, rng: np.random.Generator) -> Ints:
        """Draw the number of wrong labels among the unchecked rows of each given class."""
        suspicion = self.suspicion
        unchecked = np.flatnonzero(self.checks.unchecked(len(suspicion.labels)))
        # Rounding the running total gives whole rows, and keeps the size of each class.
        running = np.round(suspicion.rows_at_knots(unchecked).cumsum()).astype(np.int64)
        rows = np.diff(running, prepend=0)
        coefficients = self.posterior.draw(size, rng)
        counts = np.empty((size, classes), np.int64)
        for label, knots in enumerate(np.arange(len(rows)).reshape(classes, -1)):
            knots = knots[rows[knots] > 0]
            log_odds = suspicion.offsets[knots] + coefficients @ suspicion.features[knots].T
            counts[:, label] = rng.binomial(rows[knots], expit(log_odds)).sum(axis=1)
        return counts


@dataclass(frozen=True, eq=False)
class TrueClassModel:
    """Which class a row has if its label is wrong: the power g, and the effects c_jk."""

    power: float
    effects: Floats

    @classmethod
    def fit(cls, labels: Ints, probabilities: Floats, checks: Checks) -> TrueClassModel:
        """Find the posterior mode, from the errors that the checks found."""
        classes, wrong = probabilities.shape[1], checks.wrong(labels)
        rows, truth = checks.rows[wrong], checks.truth[wrong]
        given, log_probabilities = labels[rows], _floored_log(probabilities[rows])
        is_truth = np.eye(classes)[truth]

        def model(standard: Floats) -> TrueClassModel:
            effects = _EFFECT_SD * standard[1:].reshape(classes, classes)
            return cls(_POWER + _POWER_SD * standard[0], effects)

        def loss_and_gradient(standard: Floats) -> tuple[float, Floats]:
            log_fitted = log_softmax(model(standard)._logits(given, log_probabilities), axis=1)
            residuals = np.exp(log_fitted) - is_truth
            by_pair = np.zeros((classes, classes))
            np.add.at(by_pair, given, residuals)
            by_power = (residuals * log_probabilities).sum()
            loss = standard @ standard / 2 - log_fitted[np.arange(len(truth)), truth].sum()
            return loss, standard + np.append(_POWER_SD * by_power, _EFFECT_SD * by_pair)

        start = np.zeros(1 + classes**2)
        return model(minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x)

    def probability(self, labels: Ints, probabilities: Floats) -> Floats:
        """Return the true classes' probabilities, rows by classes, if the labels are wrong."""
        return softmax(self._logits(labels, _floored_log(probabilities)), axis=1)

    def _logits(self, labels: Ints, log_probabilities: Floats) -> Floats:
        logits = self.power * log_probabilities + self.effects[labels]
        logits[np.arange(len(labels)), labels] = -np.inf
        return logits


def _floored_log(probabilities: Floats) -> Floats:
    return np.log(probabilities + _LEAST_PROBABILITY)
