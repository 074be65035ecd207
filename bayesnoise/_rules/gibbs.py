"""The standard PAC-Bayes posterior, which minimises beta L_S(Q) + KL(Q || prior).

The minimiser is Q(h) proportional to prior(h) exp(-beta k / m). That is the form of equation (11),
with theta = -beta / m. If beta is not given, it is chosen to minimise Maurer's bound, on a grid in
log beta that is refined around its best point.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from bayesnoise._base.types import Floats
from bayesnoise._rules.fit import DEAR_REFIT_LIMIT
from bayesnoise._rules.tilted import Tilted
from bayesnoise.bounds import maurer

# The first grid runs from a beta that leaves the prior as it is, to one that keeps only the fewest
# errors. Each refinement spreads its points over two cells of the last grid.
_LEAST_BETA = 1e-2
_MOST_NATS_AN_ERROR = 100
_FIRST_POINTS = 97
_REFINED_POINTS = 13
_GRIDS = 5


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
        return DEAR_REFIT_LIMIT if self.beta is None else super().refit_limit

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
        if self.logit_eta == -np.inf:
            return 0.0
        return float(logit(self.train_error) / self.logit_eta)

    def _bounds(self, betas: Floats) -> Floats:
        fits = [Gibbs(self.spectrum, self.lam, beta=beta) for beta in betas]
        errors = [fit.train_error for fit in fits]
        divergences = [fit.kl for fit in fits]
        return np.asarray(maurer(errors, divergences, self.spectrum.m, delta=self.delta))

    def _best_beta(self) -> float:
        # The bound rises with both error and KL, so its minimiser over all Q has this form.
        grid = np.geomspace(_LEAST_BETA, _MOST_NATS_AN_ERROR * self.spectrum.m, _FIRST_POINTS)
        for _ in range(_GRIDS):
            j = int(np.argmin(self._bounds(grid)))
            best = grid[j]
            below = grid[max(j - 1, 0)]
            above = grid[min(j + 1, len(grid) - 1)]
            grid = np.geomspace(below, above, _REFINED_POINTS)
        return float(best)
