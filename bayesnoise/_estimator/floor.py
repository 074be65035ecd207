"""Telling flips from class overlap, given scores that never saw their own row's label.

The clean label is the second with probability s = sigmoid(w . scores + b), and then flips at the
rate eta, so that

    P(observed label is the second) = eta + (1 - 2 eta) s.

Overlap makes labels disagree with the scores near the boundary, and less and less away from it.
Flips make them disagree at the same rate everywhere. So eta is the floor at which the disagreement
levels off, and data with no rows far from the boundary leave it uncertain.

The priors are uniform on [0, 1/2] for eta, normal for b and log-normal for w. Positive weights
matter: leaving a row out moves a score slightly against its label, and a negative weight could read
the label back from that. At each eta of a grid, Laplace's method integrates out w and b. The
probabilities for single rows average over eta, with w and b at their mode given eta.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import expit

from bayesnoise._base.types import Bools, Floats

# For scores in [-1, 1]: the prior median of the sum of the weights, and the prior deviations of
# each log weight and of b.
TOTAL_WEIGHT, LOG_WEIGHT_SD, OFFSET_SD = 4.0, 1.5, 3.0

_NODES = 20
# The grid closes in on the rates whose log density is within this much of the highest.
_DROP = 10.0
_LEAST_RATE = 1e-9


@dataclass(frozen=True, eq=False)
class Floor:
    """The posterior of eta on a grid, with the most probable log w and b at each node."""

    rates: Floats
    log_density: Floats
    parameters: Floats

    @classmethod
    def fit(cls, scores: Floats, bits: Bools) -> Floor:
        """Fit to out-of-sample scores of shape (rows, voters), and the observed labels."""
        edges, start = np.array([0.0, 0.5]), prior(scores.shape[1])[0]
        while True:
            rates = np.maximum(np.linspace(edges[0], edges[1], _NODES), _LEAST_RATE)
            fits = []
            for rate in rates:
                fits.append(laplace(scores, bits, (rate, rate), start))
                start = fits[-1][1]
            log_density, parameters = map(np.array, zip(*fits, strict=True))
            alive = np.flatnonzero(log_density > log_density.max() - _DROP)
            first, last = max(alive[0] - 1, 0), min(alive[-1] + 1, _NODES - 1)
            if last - first >= 0.6 * _NODES:
                return cls(rates, log_density - log_density.max(), parameters)
            edges, start = rates[[first, last]], parameters[first]

    @property
    def weights(self) -> Floats:
        """The weight of each voter, at the most probable rate."""
        return np.exp(self.parameters[self.log_density.argmax(), :-1])

    @property
    def mean(self) -> float:
        """The posterior mean of eta."""
        edges, mass = self._cells()
        return float(mass @ (edges[1:] + edges[:-1]) / 2)

    def interval(self, prob: float) -> tuple[float, float]:
        """Return the shortest interval for eta with this probability. It can start at 0."""
        edges, mass = self._cells()
        below, tails = np.append(0, np.cumsum(mass)), np.linspace(0, 1 - prob, 201)
        lower, upper = np.interp([tails, tails + prob], below, edges)
        shortest = np.argmin(upper - lower)
        # The grid starts just above 0, and an interval that reaches its end includes 0.
        return float(lower[shortest] * (lower[shortest] > _LEAST_RATE)), float(upper[shortest])

    def clean_probability(self, scores: Floats) -> Floats:
        """Return the probability that each row's clean label is the second."""
        return self._average(expit(self._log_odds(scores)))

    def flip_probability(self, scores: Floats, bits: Bools) -> Floats:
        """Return the probability that each row's observed label is not its clean one."""
        agreement = self._log_odds(scores) * np.where(bits, 1, -1)[:, None]
        flipped = self.rates * expit(-agreement)
        return self._average(flipped / (flipped + (1 - self.rates) * expit(agreement)))

    def _log_odds(self, scores: Floats) -> Floats:
        return scores @ np.exp(self.parameters[:, :-1]).T + self.parameters[:, -1]

    def _average(self, values: Floats) -> Floats:
        density = np.exp(self.log_density)
        return np.clip(np.trapezoid(values * density) / np.trapezoid(density), 0, 1)

    def _cells(self) -> tuple[Floats, Floats]:
        edges = np.linspace(self.rates[0], self.rates[-1], 2001)
        density = CubicSpline(self.rates, np.exp(self.log_density))
        mass = np.maximum(density((edges[1:] + edges[:-1]) / 2), 0)
        return edges, mass / mass.sum()


def prior(voters: int) -> tuple[Floats, Floats]:
    """Return the prior means and deviations of the log weights, followed by those of b."""
    means = np.append(np.full(voters, np.log(TOTAL_WEIGHT / voters)), 0.0)
    return means, np.append(np.full(voters, LOG_WEIGHT_SD), OFFSET_SD)


def laplace(
    scores: Floats, bits: Bools, rates: tuple[float, float], start: Floats
) -> tuple[float, Floats]:
    """Return the log evidence, up to a constant, and the mode of (log w, b), by Fisher scoring.

    `rates` are those at which the first and the second clean label flip.
    """
    means, deviations = prior(scores.shape[1])
    signs, span = np.where(bits, 1.0, -1.0), 1 - sum(rates)
    own_floor, other_floor = np.where(bits, *rates), np.where(bits, *rates[::-1])
    columns = np.vstack([scores.T, np.ones(len(bits))]) * signs

    def evaluate(point: Floats) -> tuple[float, Floats]:
        agree = expit(np.append(np.exp(point[:-1]), point[-1]) @ columns)
        penalty = (((point - means) / deviations) ** 2).sum() / 2
        return np.log(own_floor + span * agree).sum() - penalty, agree

    point, (value, agree) = start, evaluate(start)
    for _ in range(50):
        own, other = own_floor + span * agree, other_floor + span * (1 - agree)
        slopes = columns * (span * agree * (1 - agree)) * np.exp(np.append(point[:-1], 0))[:, None]
        gradient = slopes @ (1 / own) - (point - means) / deviations**2
        information = slopes / (own * other) @ slopes.T + np.diag(deviations**-2)
        step = np.linalg.solve(information, gradient)
        if gradient @ step < 1e-4:
            break
        step /= max(1.0, np.abs(step).max())
        while (trial := evaluate(point + step))[0] < value and np.abs(step).max() > 1e-6:
            step /= 2
        point, (value, agree) = point + step, trial
    return value - np.linalg.slogdet(information)[1] / 2, point
