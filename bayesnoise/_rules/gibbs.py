"""The standard PAC-Bayes posterior, which minimises beta L_S(Q) + KL(Q || prior)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from bayesnoise._base.types import Floats
from bayesnoise._rules.tilted import Tilted
from bayesnoise.bounds import maurer


@dataclass(frozen=True, eq=False)
class Gibbs(Tilted):
    """Q(h) proportional to prior(h) exp(-beta k / m). With no `beta`, the bound chooses it."""

    name = "gibbs"

    beta: float | None = None
    delta: float = 0.05

    @cached_property
    def inverse_temperature(self) -> float:
        """The given beta, or the one that minimises Maurer's bound."""
        return self._best_beta() if self.beta is None else self.beta

    @property
    def refit_limit(self) -> int:
        """The most rows to refit for by default. Minimising the bound is dear."""
        return 100 if self.beta is None else super().refit_limit

    @property
    def logit_eta(self) -> float:
        """The tilt for each error, -beta / m."""
        return -self.inverse_temperature / self.spectrum.m + 0.0

    @property
    def matching_lambda(self) -> float:
        """The lambda at which this posterior is a fixed point of equation (11), or NaN."""
        if self.logit_eta == 0:
            return np.inf
        if self.train_error >= 0.5:
            return np.nan
        return 0.0 if self.logit_eta == -np.inf else float(logit(self.train_error) / self.logit_eta)

    def _bounds(self, betas: Floats) -> Floats:
        fits = [Gibbs(self.spectrum, self.lam, beta=beta) for beta in betas]
        errors, divergences = zip(*((fit.train_error, fit.kl) for fit in fits), strict=True)
        return np.asarray(maurer(errors, divergences, self.spectrum.m, delta=self.delta))

    def _best_beta(self) -> float:
        # The bound rises with both error and KL, so its minimiser over all Q has this form.
        grid = np.geomspace(1e-2, 100 * self.spectrum.m, 97)
        for _ in range(5):
            j = int(np.argmin(self._bounds(grid)))
            best, below, above = grid[np.clip([j, j - 1, j + 1], 0, len(grid) - 1)]
            grid = np.geomspace(below, above, 13)
        return float(best)
