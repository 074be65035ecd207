"""Exact draws of theta = logit(eta) from its prior, before any labels are seen."""

import numpy as np
from scipy.special import softmax

from bayesnoise._base.numerics import softplus
from bayesnoise._base.types import Floats
from bayesnoise._core.noise.prior import NoisePrior


class PriorSampler:
    """Integrates a prior on an unknown eta once, and then draws from it any number of times."""

    def __init__(self, prior: NoisePrior) -> None:
        # The prior is the posterior given no errors, with the likelihood divided out again.
        zero, self._sides = np.zeros(1), prior.sides
        self._panels = [side.panels(zero, lambda t: prior.m * softplus(t)) for side in prior.sides]
        self._shares = softmax([panels.log_total[0] for panels in self._panels])

    def __call__(self, n: int, rng: np.random.Generator) -> Floats:
        """Return `n` independent draws."""
        theta, second = np.empty(n), rng.random(n) >= self._shares[0]
        for side, panels, chosen in zip(self._sides, self._panels, (~second, second), strict=False):
            if chosen.any():
                theta[chosen] = side.sign * panels.draw(np.zeros(chosen.sum(), np.intp), rng)
        return theta
