"""Full Bayes, the profile and MDL with a rate for each group.

Given h, the groups share nothing. So each rate is integrated out, or maximised, on its own, and a
hypothesis's weight is the product of the weights that the one-rate rule gives it in each group:

    full Bayes (15)    Q(h) is proportional to prior(h) times the product of I(k_gh; m_g)
    profile (14)       Q(h) is proportional to prior(h) exp(-code(h) / lambda)
    MDL (1)            h minimises code(h) + lambda log(1 / prior(h))

Here code(h) is the sum over g of m_g H(k_gh / m_g). Nothing is searched for or sampled.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesnoise._base.numerics import log_sum
from bayesnoise._base.types import Floats, Ints
from bayesnoise._core.noise.prior import NoisePrior
from bayesnoise._rules.fit import NEAR_ZERO
from bayesnoise._rules.full_bayes import check_possible
from bayesnoise._rules.grouped.fit import GroupedFit
from bayesnoise._rules.mdl import winners
from bayesnoise._rules.profile import entropy_code, log_maximum, own_rate, own_theta, temper

# Equal codes whose terms were added in another order differ by less than this share.
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class GroupedFullBayes(GroupedFit):
    """Every group's rate is integrated out."""

    name = "full_bayes"

    def log_weight(self) -> Floats:
        """Return the sum over groups of log I(k)."""
        return self._log_integral

    def draw_theta(self, group: int, counts: Ints, rng: np.random.Generator) -> Floats:
        """Draw logit(eta) from its posterior given each count."""
        return self._priors[self.errors.sizes[group]].draw_theta(counts, rng)

    @cached_property
    def rates(self) -> Floats:
        """The posterior mean of each group's rate."""

        def mean_rate(size: int, counts: Ints) -> Floats:
            return np.exp(self._priors[size].log_mean(counts, "rate"))

        return self.posterior_mean(mean_rate)

    @cached_property
    def log_evidence(self) -> float:
        """The log of P(S), with all priors normalised."""
        sizes = self.errors.sizes.tolist()
        log_normaliser = sum(self._priors[size].log_normaliser for size in sizes)
        log_joint = self.errors.log_prior + self._log_integral
        return min(log_sum(log_joint) - log_normaliser, 0.0)

    @cached_property
    def _priors(self) -> dict[int, NoisePrior]:
        # The limit at lambda = 0 keeps each group's fewest errors, which no one hypothesis need
        # attain. A tiny lambda weighs the groups against each other.
        lam = max(self.lam, NEAR_ZERO)
        sizes = set(self.errors.sizes.tolist())
        return {size: NoisePrior(size, lam, self.noise, self.support) for size in sizes}

    @cached_property
    def _log_integral(self) -> Floats:
        def log_integral(size: int, counts: Ints) -> Floats:
            return self._priors[size].log_integral(counts)

        return check_possible(self.errors.sum_over_groups(log_integral), self.noise)


@dataclass(frozen=True, eq=False)
class GroupedProfile(GroupedFit):
    """Each hypothesis is judged at its own error rate in every group."""

    name = "profile"

    def log_weight(self) -> Floats:
        """Return the tempered code length."""
        return temper(self.code, self.lam)

    def draw_theta(self, group: int, counts: Ints, rng: np.random.Generator) -> Floats:
        """Return the maximiser for each count."""
        return own_theta(own_rate(counts, self.errors.sizes[group], self.support), self.lam)

    @cached_property
    def code(self) -> Floats:
        """The nats that say which labels are wrong in every group, for each hypothesis."""
        code = self.errors.sum_over_groups(
            lambda size, counts: entropy_code(counts, size, self.support)
        )
        # A small lambda would turn rounding into a preference among the shortest codes.
        shortest = code.min()
        return np.where(code <= shortest * (1 + _ROUNDING), shortest, code)

    @cached_property
    def rates(self) -> Floats:
        """The mean under Q of a hypothesis's own error rate in each group."""
        return self.posterior_mean(lambda size, counts: own_rate(counts, size, self.support))

    @cached_property
    def log_evidence(self) -> float:
        """The log of the prior mean of the likelihood, maximised for each hypothesis."""
        return log_maximum(self.errors.log_prior, self.code, self.lam)


@dataclass(frozen=True, eq=False)
class GroupedMDL(GroupedProfile):
    """The one hypothesis to which the profile gives most."""

    name = "mdl"

    @cached_property
    def chosen(self) -> int:
        """The place of the shortest description. Ties go to the fewest errors, then the first."""
        tied = np.flatnonzero(winners(self.errors.log_prior, self.code, self.lam))
        return int(tied[np.argmin(self.errors.totals[tied])])

    def log_weight(self) -> Floats:
        """Return a weight on the chosen hypothesis alone."""
        weight = np.full(len(self.code), -np.inf)
        weight[self.chosen] = 0.0
        return weight

    @cached_property
    def log_evidence(self) -> float:
        """Minus the least description length, over lambda."""
        chosen = [self.chosen]
        return log_maximum(self.errors.log_prior[chosen], self.code[chosen], self.lam)
